"""Many outputs give the CPU's model file, byte for byte."""

import pytest

from tests.boosting.modes import MODES, SHAREABLE, SHARED
from tests.outputs.jobs import WEIGHT, X, job
from tests.tables import fit


@pytest.mark.parametrize(
    ("name", "params"),
    [
        *((name, SHARED) for name in SHAREABLE),
        *((name, {}) for name in ("labels", "quantiles", "normal", "cox", "aft")),
        ("targets", MODES["bagging"]),
        ("multiclass", SHARED | MODES["goss"]),
        ("targets", SHARED | MODES["linear"]),
    ],
)
def test_the_model_and_its_predictions(card, name, params):
    params, label = job(name, max_bin=63, **params)
    cpu, cuda = (
        fit(params | {"device_type": device}, X, label, 3, weight=WEIGHT)
        for device in ("cpu", "cuda")
    )
    assert cuda.model_to_string() == cpu.model_to_string()
    assert (cuda.predict(X, device_type="cuda") == cpu.predict(X)).all()
    assert "build_histograms" in card.launched
