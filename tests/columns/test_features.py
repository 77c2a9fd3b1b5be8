import datetime
import decimal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from hornbeam.columns.features import as_features
from hornbeam.columns.schema import Feature, Schema, merge_schemas
from hornbeam.columns.vectors import as_vector
from hornbeam.errors import DataError, DataTypeError, HornbeamWarning, ParameterError
from tests.columns.tables import assert_same_features, dense

NAN = np.nan
COLUMNS = {
    "size, cm": [1.5, None, 1e9 + 0.5],
    "count": [3, 1, None],
    "city": ["oslo", None, "bern"],
    "ok": [True, False, None],
    "day": [datetime.date(1970, 1, 2), None, datetime.date(1969, 12, 31)],
}
EXPECTED = [[1.5, 3, 1, 1, 86400], [NAN, 1, -1, 0, NAN], [1e9 + 0.5, NAN, 0, NAN, -86400]]
LIBRARIES = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow chunks": lambda columns: pa.Table.from_batches(pa.table(columns).to_batches(1)),
    "arrow reader": lambda columns: pa.table(columns).to_reader(),
}
CATEGORY_TYPES = {
    "object": lambda values: pd.Series(values, dtype=object),
    "category": lambda values: pd.Series(values, dtype="category"),
    "reordered": lambda v: pd.Series(pd.Categorical(v, sorted(set(v) - {None}, reverse=True))),
    "polars": pl.Series,
    "arrow": pa.array,
    "dictionary chunks": lambda values: pa.chunked_array(
        pa.array([value], pa.array(values).type).dictionary_encode("encode") for value in values
    ),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_same_features(library):
    source = as_features(LIBRARIES[library](COLUMNS))
    kinds = [feature.kind for feature in source.schema.features]
    assert kinds == ["number", "number", "category", "boolean", "date"]
    assert source.schema.names == list(COLUMNS)
    assert source.schema.features[2].categories == ("bern", "oslo")
    np.testing.assert_array_equal(dense(source), EXPECTED)


@pytest.mark.parametrize("library", LIBRARIES)
def test_columns_are_matched_by_name(library):
    schema = as_features(COLUMNS).schema
    shuffled = {"extra": [1, 2, 3], **dict(reversed(COLUMNS.items()))}
    source = as_features(LIBRARIES[library](shuffled), schema=schema)
    np.testing.assert_array_equal(dense(source), EXPECTED)


def test_a_missing_column_is_named():
    schema = as_features({"width": [1], "height": [2]}).schema
    with pytest.raises(DataError, match=r"lacks the column 'height'.*Did you mean 'heigth'"):
        as_features({"width": [1], "heigth": [2]}, schema=schema)


@pytest.mark.parametrize("kind", CATEGORY_TYPES)
@pytest.mark.parametrize("values", [("a", "b", "c", "z"), (10, 20, 30, 99), (0.5, 1.0, 2.5, 9.5)])
def test_categories_are_matched_by_value(kind, values):
    a, b, c, unseen = values
    schema = as_features(pd.DataFrame({"x": pd.Categorical([c, a, b], [b, unseen, c, a])})).schema
    assert schema.features[0].categories == (a, b, c)
    later = as_features({"x": CATEGORY_TYPES[kind]([c, unseen, None, b])}, schema=schema)
    assert dense(later).ravel().tolist() == [2, -1, -1, 1]


@pytest.mark.filterwarnings("ignore:.*look the same", "ignore:.*holds 'A'")
def test_spacing_matters_only_where_the_model_knows_both_forms():
    schema = as_features({"x": ["New York", "a", " a"]}).schema
    later = as_features({"x": [" New\N{NO-BREAK SPACE}York", " a", "a", "A"]}, schema=schema)
    assert dense(later).ravel().tolist() == [1, 0, 2, -1]


def test_polars_category_types_are_categories():
    values = ["b", "a", None]
    for dtype in (pl.Categorical, pl.Enum(["z", "b", "a"])):
        frame = pl.DataFrame({"x": pl.Series(values, dtype=dtype)})
        assert_same_features(as_features(frame), as_features({"x": values}))


def test_numpy_at_predict_time_is_matched_by_value_or_refused():
    frame = pd.DataFrame({"n": [0.5, 1.5], "zip": pd.Categorical([9000, 10]), "city": ["b", "a"]})
    source = as_features(frame)
    assert_same_features(as_features(frame.to_numpy(), schema=source.schema), source)
    with pytest.raises(DataTypeError, match=r"'city' holds numbers \(1.0 in row 0\).* such as 'a'"):
        as_features(np.array([[0.5, 9000, 1]]), schema=source.schema)
    numeric = as_features(frame[["n", "zip"]]).schema
    for matrix in (np.array, scipy.sparse.csr_array):
        later = as_features(matrix([[2.0, 9000], [3, 0]]), schema=numeric)
        assert dense(later).tolist() == [[2, 1], [3, -1]]


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        ([1.5], ["big"]),
        (["007"], [7]),
        (pd.Categorical([7]), ["seven"]),
        (pd.Categorical([0.1]), np.float32([0.1])),
        ([datetime.date(2024, 1, 1)], [19723]),
        ([datetime.date(2024, 1, 1)], ["19723"]),
        ([1], [datetime.date(2024, 1, 1)]),
    ],
)
def test_a_column_that_changed_type_is_refused(trained, later):
    with pytest.raises(DataTypeError, match=r"Column 'x' (holds|must hold)"):
        as_features({"x": later}, schema=as_features({"x": trained}).schema)


def test_a_column_of_nulls_fits_any_feature():
    schema = as_features(COLUMNS).schema
    for null in (None, NAN):
        source = as_features({name: [null] for name in COLUMNS}, schema=schema)
        np.testing.assert_array_equal(dense(source), [[NAN, NAN, -1, NAN, NAN]])


def test_ordered_categories_keep_their_order():
    levels = pd.Categorical(["high", None, "low"], ["low", "mid", "high"], ordered=True)
    source = as_features(pd.DataFrame({"x": levels}))
    assert not source.schema.features[0].is_categorical
    np.testing.assert_array_equal(dense(source).ravel(), [2, NAN, 0])
    assert dense(as_features({"x": ["mid"]}, schema=source.schema)).item() == 1


def test_an_instant_is_the_same_in_every_unit_and_zone():
    instant = pd.Series(pd.to_datetime(["2024-05-01 12:00:00.123"]))
    forms = {unit: instant.dt.as_unit(unit) for unit in ("ms", "us", "ns")}
    forms["zoned"] = instant.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    assert set(dense(as_features(pd.DataFrame(forms))).ravel()) == {1714564800.123}


def test_dates_as_categories_match_plain_dates():
    days = pd.to_datetime(["2024-01-02", "2024-01-01"])
    schema = as_features(pd.DataFrame({"x": pd.Categorical(days)})).schema
    assert dense(as_features({"x": list(days.date)}, schema=schema)).ravel().tolist() == [1, 0]


def test_renamed_features_still_find_their_columns():
    frame = pd.DataFrame({"a": [1.0], "b": [2.0]})
    schema = as_features(frame, feature_name=["x", "y"]).schema
    assert schema.names == ["x", "y"]
    for later in (frame[["b", "a"]], {"y": [2], "x": [1]}, pd.DataFrame([[1, 2]])):
        assert dense(as_features(later, schema=schema)).tolist() == [[1, 2]]


def test_a_model_from_lightgbm_finds_its_names_and_categories():
    features = (Feature("my_city", "category"), Feature("n"), Feature("level"))
    schema = Schema(features, loose_categories=(("z", "a"), ("low", "high")))
    frame = pd.DataFrame({"level": pd.Categorical(["high"]), "n": [5], "my city": ["z"]})
    assert dense(as_features(frame, schema=schema)).tolist() == [[0, 5, 1]]


def test_shards_are_recoded_to_the_merged_schema():
    shards = [as_features({"n": [1, 2], "x": ["c", None]}), as_features({"n": [3], "x": ["a"]})]
    merged = merge_schemas([shard.schema for shard in shards])
    rows = np.vstack([dense(as_features(shard, schema=merged)) for shard in shards])
    assert rows.tolist() == [[1, 1], [2, -1], [3, 0]]


@pytest.mark.parametrize("choice", [[1], ["b"], "1", "name:b", (np.int64(1),)])
def test_categorical_feature_makes_numbers_codes(choice):
    source = as_features(np.array([[1, 7]]), feature_name=["a", "b"], categorical_feature=choice)
    assert source.schema.features == (Feature("a"), Feature("b", "category"))
    assert dense(source).tolist() == [[1, 7]]


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "f4", ">f8", "g", "O"])
def test_any_real_dtype(dtype):
    matrix = np.asfortranarray([[0, 1], [1, 1], [0, 0]]).astype(dtype)
    source = as_features(matrix)
    assert not source.schema.named
    assert dense(source).tolist() == [[0, 1], [1, 1], [0, 0]]
    assert all(part.dtype.isnative for part in next(source.batches()).parts)


def test_masked_cells_are_missing_and_blocks_are_stacked():
    masked = np.ma.array([[1, 2]], mask=[[False, True]])
    np.testing.assert_array_equal(dense(as_features([masked, np.ones((1, 2))])), [[1, NAN], [1, 1]])


def test_numbers_are_not_copied():
    matrix = np.zeros((600_000, 2))
    column = matrix.ravel()[:100_000]
    tables = [matrix[::2], pd.DataFrame(matrix, copy=False), pa.table({"a": column})]
    tables.append(pd.DataFrame({"a": column, "b": "text"}, copy=False))
    for table in tables:
        assert np.shares_memory(next(as_features(table).batches()).parts[0], matrix)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "bsr"])
def test_sparse_stays_sparse(layout):
    matrix = scipy.sparse.random(9, 7, 0.3, layout, random_state=0)
    (part,) = next(as_features(matrix).batches()).parts
    assert isinstance(part, scipy.sparse.csr_array)
    np.testing.assert_array_equal(part.toarray(), matrix.toarray())


def test_unsorted_sparse_rows_are_put_in_order_in_a_copy():
    matrix = scipy.sparse.csr_array(([1.0, 2, 4], [2, 0, 2], [0, 3]), shape=(1, 3))
    (part,) = next(as_features(matrix).batches()).parts
    assert (part.indices.tolist(), part.data.tolist()) == ([0, 2], [2, 5])
    assert matrix.indices.tolist() == [2, 0, 2]


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("indices", [0, 1, 3], r"entry 2 is in \w+ 3 of 3"),
        ("indices", [0, -1, 2], "entry 1"),
        ("indptr", [0, 2, 1, 3], r"decreases at \w+ 1"),
        ("indptr", [0, 1, 2, 9], "ends at 9"),
        ("indptr", [1, 1, 2, 3], "starts at 1"),
        ("indptr", [0, 3], "2 entries"),
        ("data", [1.0], "1 values"),
    ],
)
def test_malformed_sparse_is_refused(layout, field, value, message):
    matrix = scipy.sparse.eye_array(3, format=layout)
    setattr(matrix, field, np.array(value))
    with pytest.raises(DataError, match=message):
        as_features(matrix)


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (np.ones(3), {}, DataError, "2 dimensional"),
        (np.ones((3, 0)), {}, DataError, "no columns"),
        (None, {}, DataTypeError, "NoneType"),
        ([[1, 2], [3]], {}, DataError, "1 in row 1"),
        (np.ones((1, 1), complex), {}, DataTypeError, "complex"),
        ({"a": [1, "x"]}, {}, DataTypeError, r"'a' mixes numbers .* \('x' in row 1\)"),
        ({"a": [1], "b": [1, 2]}, {}, DataError, "'b' has 2 rows"),
        (pa.table({"a": [[1]]}), {}, DataTypeError, "'a' is of type list"),
        (pl.LazyFrame({"a": [1]}), {}, DataTypeError, "collect"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, DataError, "several columns named 'a'"),
        (np.ones((1, 2)), {"schema": Schema.numbered(3)}, DataError, r"\(2\).*\(3\)"),
        (np.ones((1, 2)), {"feature_name": ["a"]}, ParameterError, "1 names"),
        (np.ones((1, 2)), {"feature_name": ["a", "a"]}, ParameterError, "'a' twice"),
        (np.ones((1, 2)), {"categorical_feature": [2]}, ParameterError, "0 to 1"),
        ({"city": [1]}, {"categorical_feature": ["cty"]}, ParameterError, "mean 'city'"),
    ],
)
def test_bad_input_is_named(data, options, error, message):
    with pytest.raises(error, match=message):
        as_features(data, **options)


def test_numbers_held_as_text_by_one_word_are_pointed_out():
    with pytest.warns(HornbeamWarning, match="'x' is text .* all but 'oops' are numbers"):
        as_features({"x": [*map(str, range(100)), "oops"]})


@pytest.mark.parametrize("make", [list, tuple, pd.Series, pl.Series, pa.array, pd.DataFrame])
def test_vectors_keep_every_digit_and_nulls_become_nan(make):
    np.testing.assert_array_equal(as_vector(make([1e9 + 0.1, None]), "label"), [1e9 + 0.1, NAN])
    assert as_vector(make([2**62 + 1]), "row_id").tolist() == [2**62 + 1]


def test_vectors_of_other_types():
    assert as_vector(pd.Categorical([10, 5]), "label").tolist() == [10, 5]
    assert as_vector([decimal.Decimal("0.3")], "label").tolist() == [0.3]
    assert as_vector(np.array([[True], [False]]), "label").tolist() == [1, 0]
    with pytest.raises(DataTypeError, match=r"label holds text \('1' in row 1\)"):
        as_vector([None, "1"], "label")
    with pytest.raises(DataError, match=r"weight must have one value a row.*\(2, 2\)"):
        as_vector(np.ones((2, 2)), "weight")


def test_numpy_input_loads_no_table_library():
    program = (
        "import sys; from hornbeam.columns.features import as_features;"
        "from hornbeam.columns.vectors import as_vector;"
        "as_features([[1.0]]); as_vector([1], 'label');"
        "print({'pyarrow', 'pandas', 'duckdb', 'narwhals'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
