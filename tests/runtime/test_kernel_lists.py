import pickle

from numba import types

from hornbeam.runtime.kernel import inline, kernel
from hornbeam.runtime.kernel_key import kernel_key
from tools import kernel_lists


def scaler(factor):
    @inline
    def scale(x):
        return x * factor

    @kernel
    def scaled(x):
        return scale(x)

    return scaled


def test_a_listed_closure_comes_back_as_the_same_kernel():
    double, triple = scaler(2), scaler(3)
    used = kernel_lists.kernels_used([lambda: double(1), lambda: triple(1.0), lambda: double(5)])
    assert used == [(double, (types.int64,)), (triple, (types.float64,))]
    loaded = pickle.loads(kernel_lists.dumps(used))
    assert [kernel_key(*each) for each in loaded] == [kernel_key(*each) for each in used]
    assert [scaled(7) for scaled, _ in loaded] == [14, 21]
