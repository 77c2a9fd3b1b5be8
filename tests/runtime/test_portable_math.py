import hashlib
import math
from decimal import Decimal, localcontext

import numpy as np
import pytest

from hornbeam.runtime.hashing import stream, uniforms
from hornbeam.runtime.kernel import kernel
from hornbeam.runtime.portable_math import exp_of, expm1, log1p, log_of, softplus


@kernel
def _fill_others(x, out):
    for i in range(len(x)):
        out[0, i], out[1, i], out[2, i] = log1p(x[i]), expm1(x[i]), softplus(x[i])


def others(x):
    _fill_others(np.array(x, float), out := np.empty((3, len(x))))
    return out


def worst_ulps(values, results, true_function):
    with localcontext(prec=70):
        truths = [true_function(Decimal(x)) for x in values]
        return max(
            abs(Decimal(result) - truth) / Decimal(math.ulp(float(truth)))
            for result, truth in zip(results, truths, strict=True)
        )


def test_exp_is_within_one_ulp():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-745, 709.7, 2000), rng.normal(size=2000)])
    assert worst_ulps(x, exp_of(x), Decimal.exp) < 1


def test_log_is_within_one_ulp():
    rng = np.random.default_rng(1)
    x = np.concatenate([np.exp(rng.uniform(-744, 709, 1000)), rng.uniform(0.5, 2, 2000)])
    assert worst_ulps(x, log_of(x), Decimal.ln) < 1


def test_the_others_are_within_three_ulps():
    rng = np.random.default_rng(2)
    x = np.concatenate([10 ** rng.uniform(-20, 2, 500), -(10 ** rng.uniform(-20, 0, 500))])
    truths = [lambda d: (1 + d).ln(), lambda d: d.exp() - 1, lambda d: (1 + d.exp()).ln()]
    for results, truth in zip(others(x), truths, strict=True):
        assert worst_ulps(x, results, truth) < 3


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_special_values():
    x = np.array([0.0, -0.0, 1.0, -1.0, 5e-324, 1e308, -1e308, 710, -746, np.inf, -np.inf, np.nan])
    results = [exp_of(x), log_of(x), *others(x)]
    truths = [np.exp(x), np.log(x), np.log1p(x), np.expm1(x), np.logaddexp(0, x)]
    np.testing.assert_allclose(results, truths, rtol=5e-16)


def test_vector_and_scalar_code_agree():
    x = np.random.default_rng(3).uniform(0, 30, 300)
    for function in (exp_of, log_of):
        assert function(x).tolist() == [float(function(value)) for value in x]


def test_the_bits_never_change():
    """Models depend on them, on every processor."""
    x = uniforms(stream(0, "test"), np.arange(5000)) * 40
    results = np.stack([exp_of(x - 20), log_of(x), *others(x - 0.5)])
    assert hashlib.sha256(results.astype("<f8").tobytes()).hexdigest()[:16] == "5de815b8f00f577c"
