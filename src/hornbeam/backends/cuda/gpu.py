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

from hornbeam.backends.cuda.geometry import GROUP, STRIP_SHARED_BYTES, THREADS, SharedMemory
from hornbeam.backends.cuda.placement import default_gpu
from hornbeam.backends.cuda.sources import OPTIONS, program_text
from hornbeam.errors import DeviceError, ParameterError
from hornbeam.runtime.kernel import Array

DeviceArray: TypeAlias = Any

_OR_CPU = "or leave out the CUDA option to work on the CPU"
_CUPY = "pip install 'cupy-cuda12x[ctk]' (or cupy-cuda13x, for a driver from 580 on)"


def open_gpu(requested: int = -1, local_rank: int = 0) -> "Gpu":
    """GPU `requested` or, if that is -1, the one that falls to this rank of its host."""
    try:
        import cupy
    except ImportError as error:
        raise DeviceError(
            f"Using a GPU needs CuPy, which could not be imported ({error}). Install it with "
            f"{_CUPY}, {_OR_CPU}."
        ) from error
    try:
        count, current = cupy.cuda.runtime.getDeviceCount(), cupy.cuda.runtime.getDevice()
    except RuntimeError as error:
        raise DeviceError(
            f"No usable NVIDIA GPU was found ({error}). Check nvidia-smi and CUDA_VISIBLE_DEVICES, "
            "and that the driver suits CuPy (cupy-cuda12x needs 525 or later, and cupy-cuda13x "
            f"580), {_OR_CPU}."
        ) from error
    if requested >= count:
        raise ParameterError(f"gpu_device_id is {requested}, but the GPUs are 0 to {count - 1}.")
    return Gpu(cupy, requested if requested >= 0 else default_gpu(count, current, local_rank))


def _check_architecture(index: int, capability: int, cuda_version: int) -> None:
    """`capability` is 75 for compute capability 7.5, and `cuda_version` 13000 for CUDA 13.0."""
    has = f"GPU {index} has compute capability {capability / 10:.1f}"
    if capability < 70:
        raise DeviceError(
            f"{has}, and the kernels use warp instructions that came with 7.0. Use a newer GPU, "
            f"such as a T4, {_OR_CPU}."
        )
    if capability < 75 and cuda_version >= 13000:
        raise DeviceError(
            f"{has}, which CUDA 13 cannot compile for. Replace cupy-cuda13x with "
            f"'cupy-cuda12x[ctk]', {_OR_CPU}."
        )


@functools.cache
def _module(cupy: Any, program: str) -> Any:
    return cupy.RawModule(code=program_text(program), options=OPTIONS)


@functools.cache
def _kernel(cupy: Any, device: int, name: str, most_shared: int) -> Any:
    program, function = name.split(".")
    try:
        kernel = _module(cupy, program).get_function(function)
    except cupy.cuda.compiler.CompileException as error:
        raise DeviceError(f"NVRTC could not compile {program} for GPU {device}: {error}") from error
    except RuntimeError as error:
        raise DeviceError(
            f"The GPU's kernels could not be built or loaded: {error}. If NVRTC is missing, it "
            f"comes with {_CUPY}."
        ) from error
    if most_shared:
        kernel.max_dynamic_shared_size_bytes = most_shared
    return kernel


class Gpu:
    """One user's handle on a device. Entering it makes the device current, and can be nested."""

    def __init__(self, cupy: Any, index: int) -> None:
        self._cupy, self._runtime = cupy, cupy.cuda.runtime
        self.index = index
        self._outer_devices: list[int] = []
        self._stream: Any = None
        device = cupy.cuda.Device(index)
        _check_architecture(
            index, int(device.compute_capability), self._runtime.runtimeGetVersion()
        )
        attributes = device.attributes
        self.processors: int = attributes["MultiProcessorCount"]
        self.shared_memory = SharedMemory(
            attributes["MaxSharedMemoryPerBlockOptin"],
            attributes["MaxSharedMemoryPerMultiprocessor"],
            attributes.get("ReservedSharedMemoryPerBlock", 0),
        )
        self._most_shared = min(self.shared_memory.per_block, GROUP * STRIP_SHARED_BYTES)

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
            kernel = _kernel(self._cupy, self.index, name, self._most_shared if shared else 0)
            values = [a.base if type(a) is np.ndarray else a for a in arguments]
            kernel((blocks,), (threads,), tuple(values), shared_mem=shared)

    def wait(self) -> None:
        self._stream.synchronize()
