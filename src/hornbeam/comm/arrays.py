"""Between the caller's arrays and the plain bytes that travel.

Collectives work in C-ordered buffers and meet the caller's memory only through `assign`, so
strides and overlap are NumPy's to handle. Records need more care: the bytes between their fields
may be junk, or may be another view's fields, so they are neither read nor written.
"""

import json
import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import CommError, DataTypeError, ParameterError

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]

NO_BYTES = memoryview(bytearray())


def as_array(value: Any) -> Array:
    if type(value) is not np.ndarray:
        if isinstance(value, np.ndarray) and isinstance(value, np.ma.MaskedArray):
            raise DataTypeError("a mask cannot travel between ranks; pass array.filled(value)")
        value = np.asarray(value)
    array: Array = value
    if array.dtype.hasobject:
        raise DataTypeError(
            f"values of dtype {array.dtype} are Python objects, which cannot travel between "
            "ranks; use numbers, fixed-width strings or records, or allgather_json"
        )
    return array


def blank(shape: Shape, dtype: DType) -> Array:
    """An array to fill. The padding of records is zero, so that no stale memory is sent."""
    return np.zeros(shape, dtype) if dtype.names else np.empty(shape, dtype)


def assign(target: Array, source: Array) -> None:
    """`target[...] = source`, writing fields only. The two may overlap."""
    if not target.dtype.names:
        target[...] = source
        return
    if np.may_share_memory(target, source):
        source = source.copy()
    for name in target.dtype.names:
        assign(target[name], source[name])


def snapshot(array: Array) -> Array:
    """A C-ordered copy with zero padding."""
    if not array.dtype.names:
        return array.copy()
    copy = blank(array.shape, array.dtype)
    assign(copy, array)
    return copy


def is_plain(array: Array) -> bool:
    """Whether every byte of the array's span is its own, in C order."""
    flags = array.flags
    return flags.c_contiguous and flags.aligned and not array.dtype.names


def bytes_of(array: Array) -> memoryview:
    """The memory of a C-ordered array; `memoryview` itself refuses dates and empty arrays."""
    return array.ravel().view(np.uint8).data if array.size and array.itemsize else NO_BYTES


def check_out(out: Any, shape: Shape, dtype: DType) -> None:
    if not isinstance(out, np.ndarray) or not out.flags.writeable:
        raise ParameterError("out= must be a writable NumPy array")
    if out.shape != shape or (out.dtype != dtype and not np.can_cast(dtype, out.dtype, "equiv")):
        raise ParameterError(
            f"out= has shape {out.shape} and dtype {out.dtype}, "
            f"but the result has shape {shape} and dtype {dtype}"
        )


def deliver(result: Array, out: Array | None) -> Array:
    """The result, in `out` if the caller gave one."""
    if out is None or out is result:
        return result
    assign(out, result)
    return out


@lru_cache(maxsize=256)
def dtype_name(dtype: DType) -> str:
    """Text that is equal exactly when two dtypes lay out their bytes alike."""
    return str(_decode_dtype(_encode_dtype(dtype)))


@lru_cache(maxsize=256)
def encode_layout(shape: Shape, dtype: DType) -> bytes:
    return json.dumps([shape, _encode_dtype(dtype)]).encode()


@lru_cache(maxsize=256)
def decode_layout(text: bytes, num_bytes: int) -> tuple[Shape, DType]:
    """The shape and dtype that a peer gives for `num_bytes` of data, checked against that size."""
    try:
        lengths, encoded = json.loads(text)
        shape, dtype = tuple(lengths), _decode_dtype(encoded)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise CommError(f"a message has an unreadable layout: {error}") from error
    is_shape = all(type(length) is int and length >= 0 for length in shape)
    if dtype.hasobject or not is_shape or math.prod(shape) * dtype.itemsize != num_bytes:
        raise CommError(f"a message of {num_bytes} bytes cannot be {dtype} of shape {shape}")
    return shape, dtype


def _encode_dtype(dtype: DType) -> Any:
    if dtype.subdtype:
        return [_encode_dtype(dtype.base), dtype.shape]
    if dtype.fields is None or dtype.names is None:
        return dtype.str
    return {
        "names": dtype.names,
        "formats": [_encode_dtype(dtype[name]) for name in dtype.names],
        "offsets": [dtype.fields[name][1] for name in dtype.names],
        "itemsize": dtype.itemsize,
    }


def _decode_dtype(encoded: Any) -> DType:
    if isinstance(encoded, list):
        base, shape = encoded
        encoded = (_decode_dtype(base), tuple(shape))
    elif isinstance(encoded, dict):
        encoded = {**encoded, "formats": [_decode_dtype(f) for f in encoded.get("formats", ())]}
    dtype: DType = np.dtype(encoded)
    return dtype
