"""Reduction operations.

An operation combines two equally shaped arrays of *elements*, which lie along the first axis.
It must be associative and deterministic, and must treat each element by itself, because a large
reduction hands it a slice of the elements at a time. The left operand always comes from the lower
ranks, unless the operation is declared commutative.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from hornbeam.comm.arrays import Array, assign
from hornbeam.errors import DataError, DataTypeError, ParameterError


class Op:
    """`Op(lambda left, right: left @ right, commutative=False)`.

    `function` returns the combined elements, in the operands' shape. The operands are read-only
    and valid only during the call, which may be made on another thread. Ranks check that they
    were given operations of the same `name` and commutativity.
    """

    def __init__(
        self,
        function: Callable[[Array, Array], Any],
        commutative: bool = False,
        *,
        name: str = "user-defined",
    ) -> None:
        if not callable(function):
            raise ParameterError(f"Op needs a function of (left, right), not {function!r}")
        self.function = function
        self.commutative = bool(commutative)
        self.name = name

    def __repr__(self) -> str:
        return f"{self.name} ({'' if self.commutative else 'non-'}commutative)"

    def check(self, dtype: np.dtype[Any]) -> None:
        """Refuse a dtype that this operation cannot combine."""

    def combine(self, left: Array, right: Array, out: Array) -> None:
        """Store `left op right` in `out`, which may be one of the operands."""
        result = np.asarray(self.function(_read_only(left), _read_only(right)))
        if result.shape != out.shape:
            raise DataError(
                f"the operation returned shape {result.shape} for operands of shape {out.shape}; "
                "it must combine them element by element along the first axis"
            )
        if result.dtype != out.dtype:
            _check_conversion(result, out.dtype)
        assign(out, result)


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def _check_conversion(result: Array, dtype: np.dtype[Any]) -> None:
    """Floats may be rounded to the operands' precision; nothing else may change its value."""
    if result.dtype.kind == dtype.kind and dtype.kind in "fc":
        return
    is_integer = result.dtype.kind in "iu" and dtype.kind in "iu"
    if result.dtype.names == dtype.names and (
        is_integer or np.can_cast(result.dtype, dtype, "same_kind")
    ):
        if dtype.names:
            for name in dtype.names:
                _check_conversion(result[name], dtype[name].base)
            return
        if result.dtype == dtype or np.array_equal(result.astype(dtype), result):
            return
    raise DataTypeError(
        f"the operation returned {result.dtype} values that do not fit its operands' {dtype}; "
        "reduce an array of a wider dtype"
    )


class BuiltinOp(Op):
    """A NumPy ufunc. It writes in place, and integers wrap as they do in NumPy."""

    def __init__(self, name: str, ufunc: np.ufunc, kinds: str) -> None:
        super().__init__(ufunc, commutative=True, name=name)
        self._ufunc = ufunc
        self._kinds = kinds

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name

    def check(self, dtype: np.dtype[Any]) -> None:
        if dtype.kind not in self._kinds:
            fix = "use LOR or convert to integers" if dtype.kind == "b" else "define an Op for it"
            raise DataTypeError(f"{self.name} cannot combine values of dtype {dtype}; {fix}")

    def combine(self, left: Array, right: Array, out: Array) -> None:
        self._ufunc(left, right, out=out)


SUM: Op = BuiltinOp("SUM", np.add, "iufcm")
PROD: Op = BuiltinOp("PROD", np.multiply, "iufc")
MIN: Op = BuiltinOp("MIN", np.minimum, "biufmM")
MAX: Op = BuiltinOp("MAX", np.maximum, "biufmM")
LAND: Op = BuiltinOp("LAND", np.logical_and, "biu")
LOR: Op = BuiltinOp("LOR", np.logical_or, "biu")
LXOR: Op = BuiltinOp("LXOR", np.logical_xor, "biu")
BAND: Op = BuiltinOp("BAND", np.bitwise_and, "biu")
BOR: Op = BuiltinOp("BOR", np.bitwise_or, "biu")
BXOR: Op = BuiltinOp("BXOR", np.bitwise_xor, "biu")
