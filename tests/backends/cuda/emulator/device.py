"""The emulator's stand-in for `hornbeam.backends.cuda.gpu.Gpu`.

As on a real device, work is only queued until something waits for it, and new memory holds junk.
"""

import ctypes
import math
import threading
import weakref
from types import SimpleNamespace

import numpy as np

from hornbeam.backends.cuda.geometry import THREADS, SharedMemory
from hornbeam.backends.cuda.sources import program_text
from tests.backends.cuda.emulator import build

ORDERS = ("forward", "backward", "shuffled")
MOST_BLOCKS = 2**31 - 1
MOST_THREADS = 1024
MOST_ARGUMENT_BYTES = 4096
SHARED_MEMORY = {
    "V100": SharedMemory(96 << 10, 96 << 10, 0),
    "T4": SharedMemory(64 << 10, 64 << 10, 0),
    "A100": SharedMemory(163 << 10, 164 << 10, 1 << 10),
    "L4": SharedMemory(99 << 10, 100 << 10, 1 << 10),  # and A10
    "H100": SharedMemory(227 << 10, 228 << 10, 1 << 10),
}

_libc = ctypes.CDLL(None)
_libc.malloc.restype = ctypes.c_void_p
_libc.malloc.argtypes = _libc.free.argtypes = [ctypes.c_size_t]
# The fibres are global, so ranks that are threads take turns.
_lock = threading.RLock()


class LaunchError(Exception):
    pass


class _Entry(ctypes.Structure):
    _fields_ = (
        ("call", ctypes.c_void_p),
        ("most_threads", ctypes.c_int),
        ("count", ctypes.c_int),
        ("sizes", ctypes.POINTER(ctypes.c_int)),
    )


class EmulatedArray:
    """What the package uses of a CuPy array. Only kernels and `get` can see its values."""

    device = SimpleNamespace(id=0)

    def __init__(self, card, view):
        self._card, self._view = card, view
        self.data = SimpleNamespace(ptr=view.ctypes.data)
        for name in ("shape", "strides", "dtype", "size", "nbytes", "ndim"):
            setattr(self, name, getattr(view, name))

    def __len__(self):
        return self.shape[0]

    def __getitem__(self, index):
        self._card.wait()
        return EmulatedArray(self._card, self._view[index])

    @property
    def T(self):
        return EmulatedArray(self._card, self._view.T)

    def copy(self):
        return self._card.to_device(self.get())

    def get(self):
        self._card.wait()
        return self._view.copy()


# The input door knows device arrays by their library.
EmulatedArray.__module__ = "cupy"


class EmulatedGpu:
    index = 0

    def __init__(self, order="shuffled", capacity=8 << 30, processors=3):
        self.order, self.capacity, self.processors = order, capacity, processors
        self.shared_memory = SHARED_MEMORY["L4"]
        self.used = self.allocations = 0
        self.launched = []
        self._queue, self._released, self._blocks = [], [], {}
        self._entered = threading.local()

    def __enter__(self):
        self._entered.depth = getattr(self._entered, "depth", 0) + 1
        return self

    def __exit__(self, *exception):
        self._entered.depth -= 1

    def free_bytes(self):
        self.wait()
        return self.capacity - self.used

    def release_cached_memory(self):
        pass

    def empty(self, shape, dtype):
        assert self._entered.depth, "the device is not current"
        size = math.prod(shape) * np.dtype(dtype).itemsize
        assert self.used + size <= self.capacity, "more was allocated than had been planned"
        self.used, self.allocations = self.used + size, self.allocations + 1
        return EmulatedArray(self, self._allocate(size, size).view(dtype).reshape(shape))

    def pinned(self, count, dtype):
        return self._allocate(count * np.dtype(dtype).itemsize, 0).view(dtype)

    def to_device(self, array):
        with self:
            device = self.empty(array.shape, array.dtype)
        device._view[...] = array
        return device

    def adopt(self, array):
        return array

    def copy(self, target, source, size):
        if not size:
            return
        if not self._is_ours(target, size):
            self.wait()
            ctypes.memmove(target, source, size)
            return
        if not self._is_ours(source, size):
            source = ctypes.string_at(source, size)
        self._enqueue(ctypes.memmove, target, source, size)

    def clear(self, target, size):
        if size:
            assert self._is_ours(target, size)
            self._enqueue(ctypes.memset, target, 0, size)

    def launch(self, name, blocks, *arguments, threads=THREADS, shared=0):
        if blocks:
            program, kernel = name.split(".")
            self.launch_from(program_text(program), kernel, blocks, arguments, threads, shared)

    def launch_from(self, text, kernel, blocks, arguments, threads, shared):
        with _lock:
            entry = _Entry.in_dll(build.program(text), f"entry_{kernel}")
        if not 0 < blocks <= MOST_BLOCKS or type(blocks) is not int:
            raise LaunchError(f"{kernel}: {blocks!r} blocks")
        if threads % 32 or not 0 < threads <= min(entry.most_threads, MOST_THREADS):
            raise LaunchError(f"{kernel}: {threads} threads in a block")
        if shared > self.shared_memory.per_block:
            raise LaunchError(f"{kernel}: {shared} bytes of shared memory")
        values = [_by_value(argument) for argument in arguments]
        sizes = [-value.nbytes if value.dtype.kind == "f" else value.nbytes for value in values]
        if sizes != entry.sizes[: entry.count] or sum(map(abs, sizes)) > MOST_ARGUMENT_BYTES:
            raise LaunchError(f"{kernel}: arguments of {sizes} bytes")
        self.launched.append(kernel)
        self._enqueue(self._run, kernel, entry, blocks, threads, shared, values)

    def wait(self):
        with _lock:
            released, self._released = self._released, []
            queue, self._queue = self._queue, []
            for function, arguments in queue:
                function(*arguments)
            for start, counted in released:
                del self._blocks[start]
                self.used -= counted
                _libc.free(start)

    def _enqueue(self, function, *arguments):
        assert self._entered.depth, "the device is not current"
        with _lock:
            self._queue.append((function, arguments))

    def _run(self, kernel, entry, blocks, threads, shared, values):
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        order = ORDERS.index(self.order)
        fault = build.runtime().launch(
            ctypes.byref(entry), blocks, threads, shared, pointers, order
        )
        if fault:
            raise LaunchError(f"{kernel}: {fault.decode()}")

    def _allocate(self, size, counted):
        start = _libc.malloc(max(size, 1))
        ctypes.memset(start, 0xA5, size)
        memory = (ctypes.c_uint8 * size).from_address(start)
        with _lock:
            self._blocks[start] = size
        # Like cudaFree, this takes effect after the work that is already queued.
        weakref.finalize(memory, lambda: self._released.append((start, counted)))
        return np.frombuffer(memory, np.uint8)

    def _is_ours(self, at, size):
        with _lock:
            for start, length in self._blocks.items():
                if start <= at < start + length:
                    assert at + size <= start + length, "a copy runs past its buffer"
                    return True
        return False


def _by_value(argument):
    if type(argument) in (int, float):
        return np.array([argument], np.int64 if type(argument) is int else np.float64)
    assert argument.shape == (1,) and argument.dtype.names, f"{argument!r} is not a struct"
    return argument.base.copy()
