"""The kernels that a first training will ask for, so that other cores can compile them meanwhile.

`compile_plan.jsonl` has a line for each, in the order of use. `make compile-plan` records it. An
entry that is out of date costs time and nothing else: a kernel is only ever found by its digest.
"""

import functools
import json
import pkgutil
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

FILE = Path(__file__).with_suffix(".jsonl")


class PlannedKernel(NamedTuple):
    name: str  # module:function
    kilobytes: int  # of compiled code, as a measure of how long it takes
    arguments: list[Any]  # their types, as `encode` gives them

    def resolve(self) -> tuple[Any, tuple[Any, ...]]:
        """The kernel, and its arguments' Numba types."""
        return pkgutil.resolve_name(self.name), tuple(map(decode, self.arguments))


@functools.cache
def read_plan() -> list[PlannedKernel]:
    return [PlannedKernel(*json.loads(line)) for line in FILE.read_text().splitlines()]


def encode(kind: Any) -> Any:
    """A Numba type as JSON. Records and named tuples are named by where they are defined."""
    if isinstance(kind, types.Array):
        return f"{encode(kind.dtype)} {kind.ndim} {kind.layout} {'rw' if kind.mutable else 'ro'}"
    if isinstance(kind, types.BaseNamedTuple):
        home = kind.instance_class
        return {f"{home.__module__}:{home.__qualname__}": [*map(encode, kind)]}
    if isinstance(kind, types.BaseTuple):
        return [*map(encode, kind)]
    if isinstance(kind, types.Record):
        return min(
            f"{module_name}:{name}"
            for module_name, module in list(sys.modules.items())
            if module_name.startswith("hornbeam.")
            for name, value in vars(module).items()
            if isinstance(value, np.dtype) and value.names and numba.from_dtype(value) == kind
        )
    return "boolean" if kind == types.boolean else str(kind)


def decode(value: Any) -> Any:
    if isinstance(value, dict):
        [(name, members)] = value.items()
        return types.BaseTuple.from_types([*map(decode, members)], pkgutil.resolve_name(name))
    if isinstance(value, list):
        return types.BaseTuple.from_types([*map(decode, value)])
    if " " in value:
        element, ndim, layout, access = value.split()
        return types.Array(decode(element), int(ndim), layout, readonly=access == "ro")
    return numba.from_dtype(pkgutil.resolve_name(value)) if ":" in value else getattr(types, value)
