"""The thin layer that allocates, copies and launches. Tests swap it for an emulator.

Work is queued on the calling thread's current CuPy stream, and so follows whatever the user has
queued there. All of it happens inside `with gpu:`.
"""

import functools
import math
from types import TracebackType
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from hornbeam.backends.cuda.geometry import BUILD_SHARED_BYTES, THREADS
from hornbeam.backends.cuda.sources import OPTIONS, program_text
from hornbeam.errors import DeviceError, ParameterError
from hornbeam.runtime.kernel import Array

DeviceArray: TypeAlias = Any

_OR_CPU = "or leave out the CUDA option to work on the CPU"


def open_gpu(requested: int = -1, rank: int = 0) -> "Gpu":
    """GPU `requested` or, if that is -1, the one `rank` places after the current one."""
    try:
        import cupy
    except ImportError as error:
        raise DeviceError(
            f"Using a GPU needs CuPy, which could not be imported ({error}). Install it with "
            f"pip install 'hornbeam[cuda]', {_OR_CPU}."
        ) from error
    try:
        count, current = cupy.cuda.runtime.getDeviceCount(), cupy.cuda.runtime.getDevice()
    except RuntimeError as error:
        raise DeviceError(
            f"No usable NVIDIA GPU was found ({error}). Install a driver for CUDA "
            f"13 (580 or later) and check nvidia-smi and CUDA_VISIBLE_DEVICES, {_OR_CPU}."
        ) from error
    if requested >= count:
        raise ParameterError(f"gpu_device_id is {requested}, but the GPUs are 0 to {count - 1}.")
    return Gpu(cupy, requested if requested >= 0 else (current + rank) % count)


@functools.cache
def _module(cupy: Any, program: str) -> Any:
    return cupy.RawModule(code=program_text(program), options=OPTIONS)


@functools.cache
def _kernel(cupy: Any, device: int, name: str, shares: bool) -> Any:
    program, function = name.split(".")
    try:
        kernel = _module(cupy, program).get_function(function)
    except (RuntimeError, cupy.cuda.compiler.CompileException) as error:
        raise DeviceError(
            f"The GPU's kernels could not be compiled: {error}. They need NVRTC, which comes "
            "with pip install 'hornbeam[cuda]'."
        ) from error
    if shares:
        kernel.max_dynamic_shared_size_bytes = BUILD_SHARED_BYTES
    return kernel


class Gpu:
    """One user's handle on a device. Entering it makes the device current, and can be nested."""

    def __init__(self, cupy: Any, index: int) -> None:
        self._cupy, self._runtime = cupy, cupy.cuda.runtime
        self.index = index
        self._outer_devices: list[int] = []
        self._stream: Any = None
        attributes = cupy.cuda.Device(index).attributes
        self.processors: int = attributes["MultiProcessorCount"]
        if attributes["MaxSharedMemoryPerBlockOptin"] < BUILD_SHARED_BYTES:
            raise DeviceError(
                f"GPU {index} has too little shared memory. Use one of compute capability 8.0 "
                f"or later, {_OR_CPU}."
            )

    def __enter__(self) -> "Gpu":
        self._outer_devices.append(self._runtime.getDevice())
        self._runtime.setDevice(self.index)
        stream = self._cupy.cuda.get_current_stream()
        if self._stream is not None and stream.ptr != self._stream.ptr:
            self._stream.synchronize()
        self._stream = stream
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        if (outer := self._outer_devices.pop()) != self.index:
            self._runtime.setDevice(outer)
        if error is None:
            return
        cuda = self._cupy.cuda
        faults = cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError
        if isinstance(error, (*faults, cuda.memory.OutOfMemoryError)):
            raise DeviceError(f"GPU {self.index} reported a fault: {error}") from error

    def free_bytes(self) -> int:
        return int(self._runtime.memGetInfo()[0])

    def release_cached_memory(self) -> None:
        """Give the device back what CuPy holds on to for arrays that are gone."""
        self._cupy.get_default_memory_pool().free_all_blocks()

    def empty(self, shape: tuple[int, ...], dtype: npt.DTypeLike) -> DeviceArray:
        """Outside CuPy's pool, so that the memory is free again as soon as the array is gone."""
        cuda = self._cupy.cuda
        memory = cuda.Memory(math.prod(shape) * np.dtype(dtype).itemsize)
        return self._cupy.ndarray(shape, dtype, cuda.MemoryPointer(memory, 0))

    def pinned(self, count: int, dtype: npt.DTypeLike) -> Array:
        """Host memory that kernels can address, and that copies do not wait for."""
        size = max(count * np.dtype(dtype).itemsize, 1)
        return np.frombuffer(self._cupy.cuda.alloc_pinned_memory(size), dtype, count)

    def adopt(self, array: DeviceArray) -> DeviceArray:
        """A user's array, copied over if it lives on another GPU."""
        if array.device.id == self.index:
            return array
        array.device.synchronize()
        return array.copy()

    def copy(self, target: int, source: int, size: int) -> None:
        """Host memory that is not pinned has been read, or written, when this returns."""
        if size:
            runtime = self._runtime
            runtime.memcpyAsync(target, source, size, runtime.memcpyDefault, self._stream.ptr)

    def clear(self, target: int, size: int) -> None:
        if size:
            self._runtime.memsetAsync(target, 0, size, self._stream.ptr)

    def launch(
        self, name: str, blocks: int, *arguments: Any, threads: int = THREADS, shared: int = 0
    ) -> None:
        """Queue "program.kernel". Arguments are ints (64 bits), floats and structs."""
        if blocks:
            kernel = _kernel(self._cupy, self.index, name, shared > 0)
            values = [a.base if type(a) is np.ndarray else a for a in arguments]
            kernel((blocks,), (threads,), tuple(values), shared_mem=shared)

    def wait(self) -> None:
        self._stream.synchronize()
