"""No GPU, or too small a one, is a plain error."""

import re
import sys
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from hornbeam.backends.cuda import gpu, memory
from hornbeam.backends.cuda.backend import plan_training
from hornbeam.backends.cuda.geometry import build_shape
from hornbeam.backends.protocol import Setup
from hornbeam.boosting.growth.replay import max_nodes
from hornbeam.columns import cast
from hornbeam.data.binned import BinnedData
from hornbeam.data.bins import Bins
from hornbeam.data.rows import BinnedRows
from hornbeam.errors import DeviceError, ParameterError
from tests.backends.cuda.emulator.device import SHARED_MEMORY, EmulatedGpu
from tests.tables import fit, mixed_table

USES = {
    "train": lambda x, y: fit({"device_type": "gpu"}, x, y, 1),
    "predict": lambda x, y: fit({}, x, y, 1).predict(x[:2], device_type="cuda"),
    "cast": lambda x, y: cast(np.arange(0), pa.string(), device="cuda"),
}


def fake_cupy(count, capability="90", version=13000):
    def get_count():
        if not count:
            raise RuntimeError("cudaErrorInsufficientDriver")
        return count

    runtime = SimpleNamespace(
        getDeviceCount=get_count, getDevice=lambda: 0, runtimeGetVersion=lambda: version
    )
    attributes = {
        "MultiProcessorCount": 40,
        "MaxSharedMemoryPerBlockOptin": 65536,
        "MaxSharedMemoryPerMultiprocessor": 65536,
    }
    device = SimpleNamespace(compute_capability=capability, attributes=attributes)
    return SimpleNamespace(cuda=SimpleNamespace(runtime=runtime, Device=lambda index: device))


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("cupy", "advice"),
    [(None, "pip install 'cupy-cuda12x"), (fake_cupy(0), "InsufficientDriver.*nvidia-smi")],
)
def test_nothing_falls_back_to_the_cpu(monkeypatch, use, cupy, advice):
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    with pytest.raises(DeviceError, match=advice):
        USES[use](*mixed_table(100))


def test_each_rank_takes_its_own_gpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", fake_cupy(3))
    monkeypatch.setattr(gpu, "Gpu", lambda cupy, index: index)
    assert [gpu.open_gpu(-1, rank) for rank in range(5)] == [0, 1, 2, 0, 1]
    assert gpu.open_gpu(2, 1) == 2
    with pytest.raises(ParameterError, match="gpu_device_id is 3, but the GPUs are 0 to 2"):
        gpu.open_gpu(3)


@pytest.mark.parametrize(
    ("assigned", "visible", "count", "expected"),
    [("2", "", 4, 2), ("5", "4,5", 2, 1), ("GPU-b", "GPU-a,GPU-b", 2, 1), ("3", "", 1, 0)],
)
def test_sparks_assignment_comes_before_the_rank(monkeypatch, assigned, visible, count, expected):
    task = SimpleNamespace(resources=lambda: {"gpu": SimpleNamespace(addresses=[assigned])})
    spark = SimpleNamespace(TaskContext=SimpleNamespace(get=lambda: task))
    monkeypatch.setitem(sys.modules, "pyspark", spark)
    monkeypatch.setitem(sys.modules, "cupy", fake_cupy(count))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert [gpu.open_gpu(-1, rank).index for rank in (0, 1)] == [expected] * 2


@pytest.mark.parametrize(
    ("capability", "version", "reason"),
    [("60", 12090, "6.0.*warp instructions"), ("70", 13000, "7.0, which CUDA 13 cannot")],
)
def test_an_old_gpu_is_refused_with_the_true_reason(monkeypatch, capability, version, reason):
    monkeypatch.setitem(sys.modules, "cupy", fake_cupy(1, capability, version))
    with pytest.raises(DeviceError, match=reason):
        gpu.open_gpu()


@pytest.mark.parametrize(("capability", "version"), [("70", 12090), ("75", 12000), ("75", 13000)])
def test_a_v100_or_a_t4_is_taken(monkeypatch, capability, version):
    monkeypatch.setitem(sys.modules, "cupy", fake_cupy(1, capability, version))
    assert gpu.open_gpu().shared_memory == SHARED_MEMORY["T4"]


def test_blocks_are_planned_from_the_devices_shared_memory():
    planned = {name: build_shape(each).groups_per_processor for name, each in SHARED_MEMORY.items()}
    assert planned == {"V100": 1, "T4": 0.5, "A100": 1, "L4": 1, "H100": 2}


@pytest.mark.cuda_emulated
def test_what_does_not_fit_is_refused_with_both_figures_and_what_just_fits_trains(emulated):
    x, y = mixed_table(3000)
    params = {"num_leaves": 20, "max_bin": 31}
    emulated.gpu.capacity = memory.RESERVE + 400_000
    with pytest.raises(DeviceError, match=r"Training needs .* bytes") as refusal:
        fit(params | {"device_type": "cuda"}, x, y, 1)
    assert "build_histograms" not in emulated.launched
    needed, free = (
        int(n.replace(",", "")) for n in re.findall(r"\d+,[\d,]+", str(refusal.value))[:2]
    )
    del refusal
    emulated.bytes_in_use()
    emulated.gpu.capacity += needed - free
    cuda = fit(params | {"device_type": "cuda"}, x, y, 1)
    assert cuda.model_to_string() == fit(params, x, y, 1).model_to_string()


def planned_bytes(rows, features, leaves, capacity):
    offsets, flags = np.arange(features + 1) * 256, np.zeros(features, bool)
    bins = Bins(offsets, np.empty(0), flags, np.empty(0), np.empty(0), True, False)
    narrow, wide = np.broadcast_to(np.uint8(0), (features, rows)), np.empty((0, rows), np.uint16)
    stored = BinnedRows(
        flags.view("i1"), np.arange(features), narrow, wide, offsets[:0], offsets[:0]
    )
    keys = np.broadcast_to(np.int64(0), rows)
    data = BinnedData(None, bins, stored, flags)
    setup = Setup(data, 1, keys, None, None, max_nodes(leaves - 1), 3 * leaves - 1, 1, -1, 0)
    plan = plan_training(EmulatedGpu(capacity=capacity), setup)
    return sum(part.size for part in plan.values()), plan["histograms"].shape[0]


def test_the_largest_shape_fits_an_80_gb_card_beside_its_float32_table():
    free = 79 * 10**9 - 2_750_000 * 2748 * 4
    total, slots = planned_bytes(2_750_000, 2748, 1024, free)
    assert 2 * 2**32 < total < free and slots >= 900


def test_the_histogram_pool_is_bounded():
    total, slots = planned_bytes(1000, 2748, 100_000, 16 * 10**9)
    assert total < 9 * 10**9 and 4 < slots < 500


@pytest.mark.gpu
def test_a_failed_allocation_is_a_device_error(real):
    with pytest.raises(DeviceError, match="reported a fault"), gpu.open_gpu() as device:
        device.empty((1 << 42,), np.uint8)
