"""The bound that spares most gains from being worked out never hides the best split."""

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.backends.cpu.backend import CpuBackend
from hornbeam.runtime.kernel import kernel
from hornbeam.runtime.simd import (
    EXACT_BELOW,
    WIDTH,
    as_floats,
    flag_bits,
    greatest,
    load_like,
    zeros,
)
from tests.backends.contract import Case


@kernel
def convert(integers, addend, out):
    values = as_floats(load_like(integers, 0, zeros()) + addend)
    for lane in range(WIDTH):
        same = (values >= out[lane]) & (values <= out[lane])
        if not flag_bits(same) >> np.uint64(lane) & np.uint64(1):
            return np.nan
    return greatest(-max(values, -5) / 2, values > -9)


def test_vectors_hold_integers_exactly():
    integers = np.array([EXACT_BELOW - 4, -EXACT_BELOW - 2, 0, -1, -10, 2**32, -(2**31), 1])
    assert convert(integers, 3, (integers + 3).astype(float)) == 2.5
    assert np.isnan(convert(integers, 2, (integers + 3).astype(float)))


@pytest.mark.parametrize(
    ("grad_scale", "hess_scale", "params"),
    [
        (1e-155, 1e-150, {}),
        (1e130, 1e130, {}),
        (1e-50, 1e50, {}),
        (1, 1e-40, {"lambda_l2": 1e50}),
        (1, 1, {"lambda_l1": 30}),
        (1, 1, {"max_delta_step": 0.01}),
    ],
)
def test_gradients_of_any_scale_give_the_reference_tree(grad_scale, hess_scale, params):
    case = Case(CpuBackend, num_leaves=4, max_bin=31, min_sum_hessian_in_leaf=0, **params)
    case.grad, case.hess = case.grad * grad_scale, case.hess * hess_scale
    case.backend.write_gradients(case.grad, case.hess)
    assert case.check_against_reference().tree.num_leaves == 4


def test_a_large_common_gradient_does_not_hide_small_gains():
    case = Case(CpuBackend, num_leaves=4, max_bin=31)
    case.grad = case.grad + 1e5 * case.hess
    case.backend.write_gradients(case.grad, case.hess)
    assert case.check_against_reference().tree.num_leaves == 4


def test_a_node_whose_sums_are_too_large_for_the_vectors():
    x = (np.arange(5 * 2**20) % 20).astype(np.uint8)[:, None]
    y = np.where(x[:, 0] > 16, 0.98, 0.99)
    params = {"boost_from_average": False, "learning_rate": 1, "num_leaves": 2}
    model = hb.train(params, hb.Dataset(x, y), 1)
    assert model.predict(x[:20]) == pytest.approx(y[:20])
