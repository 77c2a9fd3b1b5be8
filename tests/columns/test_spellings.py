"""The quick outline of values rules out nothing that a reading accepts."""

import numpy as np
import pyarrow as pa

from hornbeam.columns.files import spellings

VALUES = [
    *("12", "-1,5", "+.5E-3", "1 234\u00a0567", "\u22127", "-Infinity", "inf", "12,50,000"),
    *("$5", "US$ 5", "(€1.200,50)", "5 %", "kr. 12", "12 zł", "CHF 1'200", "$-", "$inf"),
    *("2020-01-31", "Mon, 3rd Feb 2020", "March 3, 2020 4:05 pm UTC", "Q1 2020", "sep-21"),
    *("4:05 AM", "23:59:59.5", "TRUE", "false"),
]


def test_the_outline_changes_no_form(monkeypatch):
    random, pieces = np.random.default_rng(0), [*VALUES, *"cex-( \n"]
    mixed = ["".join(random.choice(pieces, 2)) for _ in range(150)]
    cells = [pa.array([text], pa.large_string()) for text in (*VALUES, *mixed, "c1", "word")]
    outlined = [spellings.forms(cell)[0] for cell in cells]
    assert all(outlined[: len(VALUES)])
    assert not spellings.matches(pa.array(["c1", "word"]), spellings._VALUE_OUTLINE).any()
    monkeypatch.setattr(spellings, "_VALUE_OUTLINE", "(?s:.*)")
    assert [spellings.forms(cell)[0] for cell in cells] == outlined
