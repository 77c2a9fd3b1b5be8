import pandas as pd
import pytest

from hornbeam.columns.features import as_features
from hornbeam.columns.files import open_features, open_table
from hornbeam.errors import HornbeamWarning
from tests.columns.tables import AWKWARD, dense

pytestmark = pytest.mark.filterwarnings("error")
SCHEMA = as_features({"x": ["New York", "Zürich", "Leeds", "12", "user1234"]}).schema


def test_another_letter_case_in_a_file():
    schema = open_table(AWKWARD / "case_train.csv", {"label_column": "name:price"}).source.schema
    with pytest.warns(HornbeamWarning, match="'city' holds 'york'|'city' holds 'YORK'.* 'York'"):
        assert dense(open_features(AWKWARD / "case_predict.csv", schema)).tolist() == [
            [2],
            [-1],
            [-1],
        ]


@pytest.mark.parametrize(
    ("value", "known"),
    [
        ("NEW YORK", "New York"),
        ("new_york", "New York"),
        ("New  York.", "New York"),
        ("New Yrok", "New York"),
        ("Zurich", "Zürich"),
        ("12.0", "12"),
        ("012", "12"),
    ],
)
def test_a_value_that_nearly_is_a_known_one(value, known):
    with pytest.warns(HornbeamWarning, match=f"holds '{value}', .* knows '{known}'"):
        assert dense(as_features({"x": [value]}, schema=SCHEMA)).item() == -1


def test_a_few_new_values_are_no_news():
    as_features({"x": ["Paris"]}, schema=SCHEMA)
    as_features({"x": ["user1235", "13"] * 5 + ["Leeds"] * 90 + [None] * 90}, schema=SCHEMA)
    as_features(pd.DataFrame({"x": pd.Categorical(["Leeds"], ["Leeds", "LEEDS"])}), schema=SCHEMA)


def test_many_unseen_rows_are_counted_over_a_whole_file_once(write, batching):
    source = open_features(write("x\n" + "Leeds\n" * 300 + "Paris\nRome\n" * 100), SCHEMA)
    with pytest.warns(HornbeamWarning, match="such as 'Paris', 'Rome', in 200 of 500") as caught:
        dense(source), dense(source)
    assert len(caught) == 1


def test_many_unseen_numbers():
    schema = as_features(pd.DataFrame({"x": pd.Categorical([10, 20])})).schema
    with pytest.warns(HornbeamWarning, match="in 6 of 6 rows"):
        as_features({"x": [0, 1] * 3}, schema=schema)
