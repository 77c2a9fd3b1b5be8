"""`fit` gives the CPU's file."""

from tests.fit.tables import fit, orders


def test_fit(card):
    x, y = orders(200)
    settings = {"num_iterations": 2, "num_leaves": 4, "max_bin": 15}
    assert fit(x, y, device_type="cuda", **settings)._text() == fit(x, y, **settings)._text()
    assert "build_histograms" in card.launched
