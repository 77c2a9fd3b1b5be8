"""The text of each CUDA program, and the layouts that it shares with Python.

Nothing is declared twice. Constants and the grower's records go from Python into the programs, and
the structs that kernels take as arguments are read from their C declarations.
"""

import functools
import re
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.backends import protocol, records
from hornbeam.backends.cuda import geometry
from hornbeam.data import bins, rows
from hornbeam.runtime.kernel import Array

KERNELS = Path(__file__).with_name("kernels")
# A fused multiply-add rounds once where the CPU rounds twice.
OPTIONS = ("--std=c++17", "--fmad=false")

_STRUCT = re.compile(r"^struct (?:alignas\(\d+\) )?(\w+) \{(.*?)\};", re.M | re.S)
_INTEGERS = {
    "u8": ("unsigned char", "u1"),
    "u16": ("unsigned short", "u2"),
    "i32": ("int", "i4"),
    "u32": ("unsigned", "u4"),
    "i64": ("long long", "i8"),
    "u64": ("unsigned long long", "u8"),
}
_SCALARS = {name: np.dtype(code) for name, (_, code) in _INTEGERS.items()} | {
    "double": np.dtype("f8")
}
_RECORDS = {
    name.title(): getattr(records, name) for name in ("NODE", "SPLIT", "FEATURE", "RULES", "BRANCH")
}
_CONSTANTS = {
    geometry: "THREADS WARPS TILE GROUP BUILD_THREADS BUILD_BLOCKS STRIP_SHARED_BYTES",
    protocol: "FIXED_POINT_BITS IMPORTANCE_SHIFT IMPORTANCE_DIGIT_BITS",
    records: "NOT_NEEDED FROM_SIBLING UNDECIDED",
    rows: "NARROW WIDE",
    bins: "ZERO_TOLERANCE",
}


def _prelude() -> str:
    lines = [f"typedef {spelling} {name};" for name, (spelling, _) in _INTEGERS.items()]
    for module, names in _CONSTANTS.items():
        lines += [f"constexpr auto {name} = {getattr(module, name)!r};" for name in names.split()]
    type_names = {dtype: name for name, dtype in _SCALARS.items()}
    for name, dtype in _RECORDS.items():
        fields = " ".join(f"{type_names[dtype[field]]} {field};" for field in dtype.names)
        lines.append(f"struct {name} {{ {fields} }};")
    return "\n".join(lines)


@functools.cache
def program_text(program: str) -> str:
    """`kernels/PROGRAM.cu` with its includes written out, so that a cache key covers them."""
    included: set[str] = set()

    def expand(name: str) -> str:
        if name in included:
            return ""
        included.add(name)
        text = (KERNELS / name).read_text(encoding="utf-8")
        return re.sub(r'^#include "(.+)"$', lambda found: expand(found[1]), text, flags=re.M)

    return "\n".join([_prelude(), expand("common.cuh"), expand(f"{program}.cu")])


@functools.cache
def _declarations() -> dict[str, str]:
    text = "".join(path.read_text(encoding="utf-8") for path in KERNELS.glob("*.cu*"))
    return dict(re.findall(_STRUCT, re.sub("//.*", "", text)))


@functools.cache
def layout(name: str) -> np.dtype[Any]:
    """The dtype of a C type. A pointer is an int64 address."""
    if name.endswith("*"):
        return np.dtype(np.int64)
    if name in _SCALARS or name in _RECORDS:
        known: np.dtype[Any] = (_SCALARS | _RECORDS)[name]
        return known
    fields = [field.split() for field in _declarations()[name].split(";")[:-1]]
    return np.dtype([(field[-1], layout(field[-2])) for field in fields], align=True)


def address(array: Any) -> int:
    """Where a device array or a pinned host array starts; null for None."""
    if array is None:
        return 0
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def struct(name: str, **fields: Any) -> Array:
    """One struct, to pass to a kernel by value. Fields that are left out are zero."""
    # Its `base` is plain bytes, which CuPy passes much faster than a record.
    value = np.zeros(1, (np.void, layout(name).itemsize)).view(layout(name))
    for field, given in fields.items():
        value[field] = given
    return value
