import json
import math

import pytest

from hornbeam.columns.schema import Feature, Schema, merge_schemas
from hornbeam.errors import DataError, ModelFileError


def one(*args):
    return Schema((Feature("a", *args),))


def test_json_keeps_names_and_values_exactly():
    schema = Schema(
        (
            Feature("size, cm", alias="größe t:1"),
            Feature("a[0]", "category", (-math.inf, 0.1, 2**63, "", "007", "line\nbreak")),
            Feature("flag", "category", (False, True)),
            Feature("level", "ordinal", ("low", "high")),
            Feature("code", "category"),
        ),
        loose_categories=(("x", "y"),),
    )
    again = Schema.from_json(json.loads(json.dumps(schema.to_json(), allow_nan=False)))
    assert repr(again) == repr(schema)


@pytest.mark.parametrize(
    "features",
    [
        None,
        [3],
        [{"kind": "number"}],
        [{"name": "a", "kind": "colour"}],
        [{"name": "a", "kind": []}],
        [{"name": "a", "kind": "number", "categories": [1]}],
        [{"name": "a", "kind": "ordinal"}],
        [{"name": "a", "kind": "category", "categories": ["x", "x"]}],
        [{"name": "a", "kind": "category", "categories": [["x"]]}],
        [{"name": "a", "kind": "number"}] * 2,
    ],
)
def test_damaged_json_is_refused(features):
    with pytest.raises(ModelFileError):
        Schema.from_json({"named": True, "features": features})


def test_merging_unites_categories_and_lets_empty_shards_give_way():
    shards = [one("empty"), one("category", ("b", "c")), one("category", ("a", "c"))]
    assert merge_schemas(shards) == one("category", ("a", "b", "c"))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (Schema((Feature("b"),)), "Rank 0 and rank 2 .* 'a' on one and 'b'"),
        (one("category", ("x",)), "'a' holds number values on rank 0 but category .* rank 2"),
    ],
)
def test_merging_names_the_ranks_that_differ(other, message):
    with pytest.raises(DataError, match=message):
        merge_schemas([one(), one(), other])
