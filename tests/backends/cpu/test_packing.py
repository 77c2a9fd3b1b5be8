"""Every form of a bin holds the same sums, and so gives the same trees."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

import hornbeam as hb
from hornbeam.backends.cpu.backend import CpuBackend
from hornbeam.backends.cpu.packing import (
    EQUAL,
    MAX_PACKED_ROWS,
    PAIR,
    QUANTIZED,
    QUANTIZED_LIMIT,
    UNPACKED,
    Histogram,
    count_at,
    read_sums,
    write_sums,
)
from hornbeam.backends.protocol import FIXED_POINT_BITS, Setup
from hornbeam.runtime.kernel import kernel
from hornbeam.runtime.simd import WIDTH, zeros
from tests.backends.contract import Case, random_params
from tests.tables import fit, mixed_table, trees_text


@kernel
def convert(source, target, by_vectors, counts):
    for place in range(WIDTH):
        if by_vectors:
            write_sums(target, 0, read_sums(source, 0, zeros()))
        else:
            write_sums(target, place, read_sums(source, place, 0))
        counts[place] = count_at(target, place)


@pytest.mark.parametrize("by_vectors", [False, True])
@pytest.mark.parametrize("form", [UNPACKED, PAIR, EQUAL, QUANTIZED])
def test_the_most_extreme_sums_come_back(form, by_vectors):
    limit = QUANTIZED_LIMIT if form == QUANTIZED else 1 << FIXED_POINT_BITS
    counts = np.array([MAX_PACKED_ROWS] * 4 + [1, 1, 0, 77])
    hess_signs = 1 if form == EQUAL else np.array([1, 1, -1, -1, -1, 1, 1, 0])
    sums = np.array(
        [counts * limit * [1, -1, 1, -1, 0, -1, 1, 1], counts * limit * hess_signs, counts]
    )
    packed, back, seen = np.zeros_like(sums), np.zeros_like(sums), np.zeros(WIDTH, np.int64)
    convert(Histogram(sums, UNPACKED, limit), Histogram(packed, form, limit), by_vectors, seen)
    assert np.array_equal(seen, counts)
    convert(Histogram(packed, form, limit), Histogram(back, UNPACKED, limit), by_vectors, seen)
    assert np.array_equal(back, sums)


@pytest.mark.parametrize("hessians", ["equal", "different", "all but one equal", "negative"])
@pytest.mark.parametrize("seed", range(6))
def test_packed_histograms_give_the_reference_tree(seed, hessians):
    def make_backend(setup):
        return CpuBackend(replace(setup, equal_hessians=True, shares_histograms=False))

    case = Case(make_backend, seed=seed, sparse=seed % 2, **random_params(seed))
    if hessians != "different":
        case.hess[:] = 0.7
    if hessians in ("all but one equal", "negative"):
        case.hess[1, case.eligible.argmax()] = 0.69 if hessians != "negative" else -0.7
    case.backend.write_gradients(case.grad, case.hess)
    case.check_against_reference()


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"low_memory": True},
        {"objective": "fair"},
        {"use_quantized_grad": True},
        {"use_quantized_grad": True, "num_grad_quant_bins": QUANTIZED_LIMIT - 1},
    ],
    ids=str,
)
def test_nodes_on_both_sides_of_the_limit_give_the_trees_of_unpacked_ones(params, monkeypatch):
    x, signal = mixed_table(3 * MAX_PACKED_ROWS)
    table, params = (scipy.sparse.csr_array(x), signal), params | {"max_bin": 300}
    packed = [trees_text(fit(params | {"num_threads": count}, *table, 2)) for count in (1, 3)]
    plain = {"equal_hessians": False, "shares_histograms": True}
    monkeypatch.setattr(
        "hornbeam.boosting.backend_setup.Setup", lambda **rest: Setup(**rest | plain)
    )
    monkeypatch.setattr("hornbeam.backends.cpu.row_gradients.QUANTIZED_LIMIT", 0)
    assert packed == [trees_text(fit(params, *table, 2))] * 2


@pytest.mark.parametrize("rows", [MAX_PACKED_ROWS, MAX_PACKED_ROWS + 1])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_gradients_in_the_largest_packed_node(rows, sign):
    x = (np.arange(rows) < 25).astype(float)[:, None]
    y = sign * np.where(x[:, 0], 0.5, np.nextafter(1, 0))
    params = {"boost_from_average": False, "learning_rate": 1, "num_threads": 1}
    assert hb.train(params, hb.Dataset(x, y), 1).predict(x[24:26]).tolist() == [sign / 2, sign]


@pytest.mark.parametrize("columns", [*range(1, 19), 33, 48])
@pytest.mark.parametrize("bins", [200, 300])
def test_every_width_of_a_block_sums_its_first_and_last_column(columns, bins):
    random = np.random.default_rng(columns)
    x = np.column_stack([random.permutation(1200) % bins for _ in range(columns)])
    params = {"max_bin": 400, "num_leaves": 2, "learning_rate": 1, "num_threads": 1}
    for y in (x[:, 0] > 150, x[:, -1] > 150):
        assert abs(hb.train(params, hb.Dataset(x, y), 1).predict(x) - y).max() < 1e-8
