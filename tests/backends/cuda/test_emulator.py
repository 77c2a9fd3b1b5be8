"""The emulator catches the faults that it is there to catch."""

import subprocess
import sys

import numpy as np
import pytest

from hornbeam.backends.cuda.sources import address, program_text
from tests.backends.cuda.emulator import build
from tests.backends.cuda.emulator.device import ORDERS, EmulatedGpu, LaunchError

pytestmark = [pytest.mark.cuda_emulated, pytest.mark.usefixtures("emulated")]

FAULTY = """
KERNEL rotate(i32* out, i64 with_barrier) {
  DYNAMIC_SHARED(i32, cells);
  cells[threadIdx.x] = threadIdx.x;
  if (with_barrier) __syncthreads();
  out[threadIdx.x] = cells[threadIdx.x < 32 ? threadIdx.x : threadIdx.x - 32];
}
KERNEL part_of_a_block(i64 unused) { if (threadIdx.x < 32) __syncthreads(); }
KERNEL part_of_a_warp(i64 unused) { if (lane() < 5) from_lane(1, 0); }
"""


def run(gpu, kernel, *arguments, threads=64, shared=256):
    with gpu:
        gpu.launch_from(program_text("binning") + FAULTY, kernel, 1, arguments, threads, shared)
        gpu.wait()


def rotated(order, with_barrier, size=64):
    gpu = EmulatedGpu(order)
    out = gpu.to_device(np.zeros(size, np.int32))
    run(gpu, "rotate", address(out), with_barrier)
    return out.get().tolist()


def test_a_missing_barrier_shows_under_some_order():
    expected = [*range(32), *range(32)]
    assert all(rotated(order, 1) == expected for order in ORDERS)
    assert rotated("forward", 0) == expected != rotated("backward", 0)


@pytest.mark.parametrize(
    ("kernel", "arguments", "options", "message"),
    [
        ("part_of_a_block", [0], {}, "some threads of a block"),
        ("part_of_a_warp", [0], {}, "some lanes of a warp"),
        ("rotate", [0, 0], {"threads": 512}, "512 threads"),
        ("rotate", [0, 0], {"shared": 100 << 10}, "shared memory"),
        ("rotate", [0, 0.5], {}, "arguments"),
        ("rotate", [0], {}, "arguments"),
    ],
)
def test_bad_launches_are_refused(kernel, arguments, options, message):
    with pytest.raises(LaunchError, match=message):
        run(EmulatedGpu(), kernel, *arguments, **options)


@pytest.mark.skipif(not build.SANITIZED, reason="make test-cuda-emulated loads the sanitizer")
def test_a_write_past_a_buffer_is_caught():
    code = f"from {__name__} import rotated; rotated('forward', 1, size=63)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode != 0 and "heap-buffer-overflow" in done.stderr
