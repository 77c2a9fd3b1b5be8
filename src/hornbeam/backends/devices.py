"""From `device_type` to the code that serves it. The CUDA package is loaded only when asked for."""

from hornbeam.backends.protocol import Backend, Setup
from hornbeam.columns.source import FeatureSource
from hornbeam.data.bin_rows import bin_rows
from hornbeam.data.bins import Bins
from hornbeam.data.rows import BinnedRows
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import thread_count


def bin_rows_on(
    config: Config, rank: int, source: FeatureSource, bins: Bins
) -> tuple[BinnedRows, Array]:
    return bin_rows(source, bins, thread_count(config.num_threads))


def make_backend(config: Config, setup: Setup) -> Backend:
    from hornbeam.backends.cpu.backend import CpuBackend

    return CpuBackend(setup)
