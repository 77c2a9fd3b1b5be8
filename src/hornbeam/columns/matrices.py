"""Two-dimensional arrays, dense, sparse or on a device, checked once so that kernels trust them."""

from typing import Any

import numpy as np

from hornbeam.columns.column import Array, as_array, library_of, native_numbers
from hornbeam.errors import DataError, DataTypeError

_DLPACK_CUDA = (2, 13)  # Device memory and managed memory.


def as_matrix(data: Any) -> Any:
    """A NumPy array, CSR array or CuPy array. Only a NumPy one may hold other than numbers."""
    if library_of(data) == "scipy":
        return _as_csr(data)
    matrix = as_device_array(data)
    if matrix is None:
        matrix = data if isinstance(data, np.ndarray) else as_host_array(data, "The data")
    if matrix.ndim == 0:
        raise DataTypeError(
            f"Cannot read features from a {type(data).__name__}. Pass a NumPy array, a SciPy "
            "matrix, or a pandas, Polars or Arrow table."
        )
    _check_two_dimensions(matrix.shape)
    if matrix.dtype.kind not in "biuf":
        if not isinstance(matrix, np.ndarray):
            raise DataTypeError(f"The data is of type {matrix.dtype}. Use real numbers.")
        return np.asarray(matrix)
    return native_numbers(matrix) if isinstance(matrix, np.ndarray) else matrix


def as_device_array(data: Any) -> Any:
    """A CuPy view of an array that lives on a GPU, or None."""
    library = library_of(data)
    if library:
        return data if library == "cupy" else None
    through_dlpack = hasattr(data, "__dlpack_device__")
    if through_dlpack and data.__dlpack_device__()[0] not in _DLPACK_CUDA:
        return None
    if not through_dlpack and not hasattr(data, "__cuda_array_interface__"):
        return None
    try:
        import cupy
    except ImportError:
        raise DataTypeError(
            "The data is on a GPU, and reading it needs CuPy: pip install 'cupy-cuda12x[ctk]'."
        ) from None
    return cupy.from_dlpack(data) if through_dlpack else cupy.asarray(data)


def as_host_array(data: Any, what: str) -> Array:
    if hasattr(data, "__dlpack__") and not hasattr(data, "__array__"):
        return np.from_dlpack(data)
    try:
        return as_array(data)
    except ValueError:
        lengths = [len(row) if hasattr(row, "__len__") else 1 for row in data]
        row = next((row for row, length in enumerate(lengths) if length != lengths[0]), None)
        if row is None:
            raise DataTypeError(f"{what} must have a single value in each cell.") from None
        raise DataError(
            f"{what} has {lengths[0]} values in row 0 but {lengths[row]} in row {row}."
        ) from None


def _check_two_dimensions(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise DataError(
            f"The data must be 2 dimensional, rows by features, but has shape {shape}. Reshape "
            "your data: .reshape(1, -1) makes one row, and .reshape(-1, 1) one feature."
        )


def _as_csr(matrix: Any) -> Any:
    import scipy.sparse

    _check_two_dimensions(matrix.shape)
    if matrix.dtype.kind not in "biuf":
        raise DataTypeError(f"The sparse matrix is of type {matrix.dtype}. Use real numbers.")
    # SciPy's conversions trust the indices too, so the checks come first.
    if matrix.format in ("csr", "csc", "bsr"):
        _check_compressed(matrix)
    elif matrix.format == "coo":
        for indices, size, axis in zip(matrix.coords, matrix.shape, ("row", "column"), strict=True):
            if len(indices) != len(matrix.data):
                raise _malformed(matrix, f"{len(matrix.data)} values, {len(indices)} {axis}s")
            _check_range(matrix, indices, size, axis)
    rows = matrix.tocsr()
    stored = int(rows.indptr[-1])
    # A new object, because SciPy remembers that a matrix was in order after it is changed.
    buffers = native_numbers(rows.data[:stored]), rows.indices[:stored], rows.indptr
    result = scipy.sparse.csr_array(tuple(map(np.ascontiguousarray, buffers)), shape=rows.shape)
    if not result.has_canonical_format:
        result = result.copy()
        result.sum_duplicates()
    return result


def _check_compressed(matrix: Any) -> None:
    block = getattr(matrix, "blocksize", (1, 1))
    axes = [("row", matrix.shape[0] // block[0]), ("column", matrix.shape[1] // block[1])]
    (outer, count), (inner, size) = axes[::-1] if matrix.format == "csc" else axes
    starts, indices = matrix.indptr, matrix.indices
    if any(array.dtype.kind != "i" or array.ndim != 1 for array in (starts, indices)):
        raise _malformed(matrix, "indptr and indices must be vectors of signed integers")
    if len(starts) != count + 1:
        raise _malformed(matrix, f"indptr has {len(starts)} entries for {count} {outer}s")
    if starts[0] != 0:
        raise _malformed(matrix, f"indptr starts at {starts[0]}, not 0")
    if (falls := starts[1:] < starts[:-1]).any():
        raise _malformed(matrix, f"indptr decreases at {outer} {np.argmax(falls)}")
    if len(indices) != len(matrix.data) or starts[-1] > len(indices):
        raise _malformed(
            matrix,
            f"indptr ends at {starts[-1]}, with {len(indices)} indices and "
            f"{len(matrix.data)} values",
        )
    _check_range(matrix, indices[: starts[-1]], size, inner)


def _check_range(matrix: Any, indices: Array, size: int, axis: str) -> None:
    if len(indices) and (indices.min() < 0 or indices.max() >= size):
        entry = int(np.argmax((indices < 0) | (indices >= size)))
        raise _malformed(matrix, f"entry {entry} is in {axis} {indices[entry]} of {size}")


def _malformed(matrix: Any, fault: str) -> DataError:
    return DataError(
        f"The {matrix.format.upper()} matrix is malformed: {fault}. Build it again from its values."
    )
