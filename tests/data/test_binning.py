import json

import numpy as np
import pytest
import scipy.sparse

from hornbeam.data.binned import BinnedData
from hornbeam.data.bins import ZERO_TOLERANCE
from hornbeam.data.rows import SPARSE, count_entries
from hornbeam.errors import DataError
from tests.tables import CATEGORICAL, binned, mixed_table

AWKWARD = [0.0, -0.0, 1e-40, -1e-40, 1e-34, np.inf, -np.inf, np.nan, 1.0, np.nextafter(1, 2), 1e308]


def plain_bins(values, bins, feature):
    own = bins.of(feature)
    if bins.categorical[feature]:
        return [own.tolist().index(v) if v in own else len(own) for v in np.trunc(values)]
    values = np.where(np.abs(values) <= ZERO_TOLERANCE, 0, values)
    values = values if bins.use_missing else np.where(np.isnan(values), 0, values)
    missing = np.isnan(values) | ((values == 0) & bins.zero_as_missing)
    return np.where(missing, len(own), np.searchsorted(own, values)).tolist()


def columns(data):
    return [data.column(feature).tolist() for feature in range(data.num_features)]


@pytest.mark.parametrize("max_bin", [2, 5, 6, 7, 15, 16, 17, 255, 256, 4095, 4096, 5000])
@pytest.mark.parametrize("rules", [{}, {"zero_as_missing": True}, {"use_missing": False}], ids=str)
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_every_value_lands_in_its_bin(max_bin, rules, form):
    x, _ = mixed_table(6000, seed=max_bin)
    x[: len(AWKWARD), 0] = x[-len(AWKWARD) :, 5] = AWKWARD
    x[:3, 3] = np.nan, -1, 1000
    data = binned(form(x), CATEGORICAL, max_bin=max_bin, min_data_in_bin=1, **rules)
    assert columns(data) == [plain_bins(x[:, f], data.bins, f) for f in range(x.shape[1])]
    assert data.bins_in_use[[0, 1, 2, 5]].max() <= max_bin
    x[:, 0] = np.resize(data.bins.of(0), len(x))
    on_edges = binned(form(x), CATEGORICAL, reference=data)
    assert on_edges.column(0).tolist() == plain_bins(x[:, 0], data.bins, 0)


def test_each_of_few_values_has_its_own_bin_however_awkward():
    values = np.array([-np.inf, -1e308, -1e-34, 0, 1, np.nextafter(1, 2), 1e308, np.inf])
    assert binned(values[:, None], min_data_in_bin=1).column(0).tolist() == list(range(8))


def test_bins_hold_about_equal_numbers_of_rows_beside_a_heavy_value():
    values = np.concatenate([np.random.default_rng(0).normal(size=9900), np.full(5000, 0.5)])
    counts = np.sort(np.bincount(binned(values[:, None], max_bin=100).column(0)))
    assert len(counts) == 100
    assert 5000 <= counts[-1] < 5060
    assert counts[0] >= 50 and counts[-2] <= 110


@pytest.mark.parametrize("dtype", ["f2", "f4", "i1", "u8", "?", ">f8"])
@pytest.mark.parametrize("order", "CF")
def test_any_real_dtype_and_order(dtype, order):
    x = np.random.default_rng(0).integers(0, 9, (500, 40)).astype(dtype, order=order)
    assert columns(binned(x)) == columns(binned(x.astype(float)))


@pytest.mark.parametrize("code", [1.5, 2**24, np.inf])
def test_a_category_code_must_be_a_small_whole_number(code):
    with pytest.raises(DataError, match="'Column_0' holds"):
        binned(np.array([[1.0], [code]]), [0])


@pytest.fixture(scope="module")
def data():
    data = binned(
        scipy.sparse.csr_array(mixed_table(700)[0]), CATEGORICAL, max_bin=300, min_data_in_bin=1
    )
    assert set(data.rows.storage) == {0, 1, SPARSE}
    return data


def test_taking_rows_and_joining_features(data):
    rows = np.array([699, 3, 3, 250, 0, *range(400, 500)])
    assert columns(data.take(rows)) == [np.take(column, rows).tolist() for column in columns(data)]
    backwards = data.take(np.arange(700)[::-1])
    joined = data.beside(backwards)
    assert columns(joined) == columns(data) + columns(backwards)
    assert columns(BinnedData.from_arrays(joined.schema, joined.to_arrays())) == columns(joined)


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("bin_offsets", 1, 0),
        ("bin_offsets", -1, 10**6),
        ("bin_values", 1, -np.inf),
        ("storage", 0, 7),
        ("storage", 2, SPARSE),
        ("narrow", (0, 5), 255),
        ("wide", (0, 5), 60_000),
        ("row_starts", 9, 10**6),
        ("entries", 0, 0),
        ("entries", 0, 10**6),
    ],
)
def test_stored_arrays_that_would_mislead_a_kernel_are_refused(data, name, place, value):
    arrays = {key: array.copy() for key, array in data.to_arrays().items()}
    arrays[name][place] = value
    with pytest.raises(DataError, match="damaged"):
        BinnedData.from_arrays(data.schema, arrays)


def edges_with_forced(tmp_path, values, forced, max_bin):
    (path := tmp_path / "bins.json").write_text(
        json.dumps([{"feature": 0, "bin_upper_bound": forced}])
    )
    return binned(values[:, None], max_bin=max_bin, forcedbins_filename=str(path)).bins.of(0)


def test_bins_between_forced_edges_are_even(tmp_path):
    edges = edges_with_forced(tmp_path, np.arange(100.0), [19, 39, 59, 79], 10)
    assert np.bincount(edges.searchsorted(np.arange(100.0))).tolist() == [10] * 10


@pytest.mark.parametrize("seed", range(8))
def test_forced_edges_are_kept_and_the_other_bins_shared_by_rows(tmp_path, seed):
    random = np.random.default_rng(seed)
    values, forced = random.normal(size=3000), (random.normal(size=seed + 1) * 2).tolist()
    edges = edges_with_forced(tmp_path, values, forced, 40)
    assert len(edges) == 40
    assert set(forced) <= set(edges)
    assert np.bincount(edges.searchsorted(values)).max() <= 3000 / (40 - len(forced)) + 1


@pytest.mark.parametrize("params", [{}, {"zero_as_missing": True}, {"use_missing": False}], ids=str)
def test_rare_columns_get_the_bins_that_each_gets_alone(params):
    random = np.random.default_rng(0)
    x = random.choice([-2.5, 1, 3, 7, np.nan], (300, 60)) * random.integers(1, 4, (300, 60))
    x[random.random(x.shape) > np.linspace(0, 0.4, 60)] = 0
    x[:, 30] = np.abs(x[:, 30]) // 1
    together = binned(scipy.sparse.csr_array(x), [30], **params).bins
    for feature in range(60):
        alone = binned(x[:, [feature]], [0] * (feature == 30), **params).bins
        assert together.of(feature).tolist() == alone.of(0).tolist()
        assert together.density[feature] == np.count_nonzero(x[:, feature]) / 300


@pytest.mark.parametrize("size", [0, 5, 1 << 20])
def test_entries_are_counted_by_bin(size):
    entries = np.random.default_rng(0).integers(0, 90, size, np.uint32)
    assert np.array_equal(count_entries(entries, 100, 3), np.bincount(entries, minlength=100))
