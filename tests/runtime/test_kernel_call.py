import numpy as np
import pytest

from hornbeam.runtime.kernel import kernel
from hornbeam.runtime.kernel_call import ask, bind, invoke, with_leading


@kernel
def store(out, pair, index, values):
    if index < 0:
        raise IndexError("below zero")
    out[index] = pair[0] * values[index] + pair[1]


@kernel
def store_from(call, index, values):
    for later in range(index, len(values)):
        invoke(call, (later, values))


def test_a_kernel_calls_another_by_its_address_and_passes_on_its_errors():
    out, values = np.zeros(4), np.arange(4.0)
    call = bind(store, (out, (2, 0.5)), (0, values))
    store_from(call, 1, values)
    assert out.tolist() == [0, 2.5, 4.5, 6.5]
    with pytest.raises(IndexError, match="below zero"):
        store_from(call, -1, values)


@kernel
def is_above(least, value):
    return value > least


@kernel
def count_above(call, values):
    count = 0
    for value in values:
        count += ask(call, (value,))
    return count


def test_a_kernel_gets_another_s_answer():
    assert count_above(bind(is_above, (1.5,), (0.0,)), np.arange(5.0)) == 3


def test_python_calls_a_kernel_with_its_leading_arguments():
    out, values = np.zeros(2), np.ones(2)
    with_leading(store, (out, (2, 0.5)), (0, values))(0, values)
    assert out.tolist() == [2.5, 0]
