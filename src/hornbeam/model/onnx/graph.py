"""An ONNX graph under construction, whose values can be combined as arrays are."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from hornbeam.runtime.kernel import Array

_ML_DOMAIN = "ai.onnx.ml"
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
# The first version of the ML operators whose trees give doubles, and those that came with it.
_OPSETS = {"": 21, _ML_DOMAIN: 5}
_IR_VERSION = 10

# A Python float stands for a double, and an int for an int64.
Operand: TypeAlias = "Value | Array | float | list[int]"


@dataclass(frozen=True)
class Value:
    """A tensor of the graph."""

    graph: "Graph"
    name: str

    def apply(self, operator: str, *others: Operand, **attributes: Any) -> "Value":
        return self.graph.apply(operator, self, *others, **attributes)

    def cast(self, dtype: DTypeLike) -> "Value":
        return self.apply("Cast", to=_tensor_type(dtype))

    def where(self, if_true: Operand, if_false: Operand) -> "Value":
        return self.apply("Where", if_true, if_false)

    def look_up(self, table: Array) -> "Value":
        """`table[self]`."""
        return self.graph.apply("Gather", table, self)

    def columns(self, positions: Array | list[int]) -> "Value":
        return self.apply("Gather", np.asarray(positions, np.int64), axis=1)

    def place_among(self, keys: Array) -> "Value":
        """For a column of integers, a vector of their places in `keys`; `len(keys)` if absent."""
        return self.apply("Squeeze", [1]).apply(
            "LabelEncoder",
            keys_tensor=keys,
            values_tensor=np.arange(len(keys)),
            default_tensor=np.array([len(keys)]),
        )

    def __add__(self, other: Operand) -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self.apply("Sub", other)

    def __rsub__(self, other: float) -> "Value":
        return self.graph.apply("Sub", other, self)

    def __mul__(self, other: Operand) -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> "Value":
        return self.apply("Div", other)

    def __rtruediv__(self, other: float) -> "Value":
        return self.graph.apply("Div", other, self)

    def __floordiv__(self, other: int) -> "Value":
        return (self - self % other) / other  # ONNX divides integers towards zero

    def __mod__(self, other: Operand) -> "Value":
        return self.apply("Mod", other)

    def __abs__(self) -> "Value":
        return self.apply("Abs")

    def __and__(self, other: "Value") -> "Value":
        return self.apply("And", other)

    def __lt__(self, other: float) -> "Value":
        return self.apply("Less", other)

    def __gt__(self, other: float) -> "Value":
        return self.apply("Greater", other)


class Graph:
    """No value of its own takes one of the `input_names`."""

    def __init__(self, input_names: Iterable[str]) -> None:
        self._taken = set(input_names)
        self._numbers = itertools.count()
        self._constants: dict[tuple[str, tuple[int, ...], bytes], Value] = {}
        self._model = helper.make_model(
            helper.make_graph([], "hornbeam", [], []),
            producer_name="hornbeam",
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        )

    @property
    def model(self) -> onnx.ModelProto:
        return self._model

    def add_input(self, name: str, dtype: DTypeLike, width: int = 1) -> Value:
        """A matrix. The type `object` stands for strings."""
        self._model.graph.input.append(_declared(name, dtype, [width]))
        return Value(self, name)

    def add_output(
        self, name: str, value: Value, dtype: DTypeLike, row_shape: Sequence[int]
    ) -> None:
        name = self._free(name)
        self._model.graph.node.append(helper.make_node("Identity", [value.name], [name]))
        self._model.graph.output.append(_declared(name, dtype, row_shape))

    def apply(self, operator: str, *operands: Operand, **attributes: Any) -> Value:
        """The operator's first result. An attribute that is an array becomes a tensor."""
        results = [self._fresh() for _ in range(2 if operator == "TopK" else 1)]
        node = helper.make_node(
            operator,
            [self._value(operand).name for operand in operands],
            results,
            domain=_ML_DOMAIN if operator in _ML_OPERATORS else "",
            **{
                key: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
                for key, value in attributes.items()
            },
        )
        self._model.graph.node.append(node)
        return Value(self, results[0])

    def side_by_side(self, matrices: Sequence[Value]) -> Value:
        return matrices[0] if len(matrices) == 1 else self.apply("Concat", *matrices, axis=1)

    def _value(self, operand: Operand) -> Value:
        if isinstance(operand, Value):
            return operand
        array = np.asarray(operand)
        key = array.dtype.str, array.shape, array.tobytes()
        if key not in self._constants or array.dtype.hasobject:
            self._constants[key] = Value(self, name := self._fresh())
            self._model.graph.initializer.append(numpy_helper.from_array(array, name))
        return self._constants[key]

    def _fresh(self) -> str:
        return self._free(f"hornbeam_{next(self._numbers)}")

    def _free(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        return name


def _tensor_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _declared(name: str, dtype: DTypeLike, row_shape: Sequence[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _tensor_type(dtype), ["rows", *row_shape])
