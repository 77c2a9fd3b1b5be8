"""A test that takes `card` runs twice: on the emulator, and on a GPU if there is one."""

import gc
import os
import shutil
import zlib

import pytest

from hornbeam.backends.cuda import gpu as devices
from hornbeam.errors import DeviceError
from tests.backends.cuda.emulator.device import ORDERS, EmulatedGpu


class EmulatedCard:
    def __init__(self, order):
        self.gpu = EmulatedGpu(order)
        self.launched, self.to_device = self.gpu.launched, self.gpu.to_device

    def open(self, requested=-1, local_rank=0):
        return self.gpu

    def bytes_in_use(self):
        gc.collect()
        return self.gpu.capacity - self.gpu.free_bytes()


class RealCard:
    def __init__(self, monkeypatch):
        self.open = devices.open_gpu
        try:
            self.open()
        except DeviceError as error:
            pytest.skip(str(error))
        import cupy

        self.to_device, self.launched, self._sizes = cupy.asarray, [], []
        launch, empty = devices.Gpu.launch, devices.Gpu.empty

        def noted_launch(gpu, name, blocks, *arguments, **options):
            self.launched += [name.split(".")[1]] * bool(blocks)
            launch(gpu, name, blocks, *arguments, **options)

        def noted_empty(gpu, shape, dtype):
            array = empty(gpu, shape, dtype)
            gpu._runtime.memsetAsync(array.data.ptr, 0xA5, array.nbytes, gpu._stream.ptr)
            self._sizes.append(array.nbytes)
            return array

        monkeypatch.setattr(devices.Gpu, "launch", noted_launch)
        monkeypatch.setattr(devices.Gpu, "empty", noted_empty)

    def bytes_in_use(self):
        """All that was ever taken: the device's own figure moves with other processes."""
        return sum(self._sizes)


def _install(card, monkeypatch):
    monkeypatch.setattr(devices, "open_gpu", card.open)
    return card


@pytest.fixture
def emulated(request, monkeypatch):
    """Tests take turns at the thread orders, unless they name one or HORNBEAM_THREAD_ORDER does."""
    if shutil.which("g++") is None:
        pytest.skip("the emulator needs g++")
    in_turn = ORDERS[zlib.crc32(request.node.name.encode()) % len(ORDERS)]
    order = getattr(request, "param", os.environ.get("HORNBEAM_THREAD_ORDER", in_turn))
    return _install(EmulatedCard(order), monkeypatch)


@pytest.fixture
def real(monkeypatch):
    return _install(RealCard(monkeypatch), monkeypatch)


@pytest.fixture(
    params=[
        pytest.param("emulated", marks=pytest.mark.cuda_emulated),
        pytest.param("real", marks=pytest.mark.gpu),
    ]
)
def card(request):
    return request.getfixturevalue(request.param)
