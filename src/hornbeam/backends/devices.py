"""From `device_type` to the code that serves it. The CUDA package is loaded only when asked for."""

from functools import partial
from typing import TYPE_CHECKING, Any

from hornbeam.backends.protocol import Backend, Setup
from hornbeam.columns.matrices import as_device_array
from hornbeam.columns.source import FeatureSource
from hornbeam.data.bin_rows import bin_rows
from hornbeam.data.bins import Bins
from hornbeam.data.find_bins import Surveyor
from hornbeam.data.rows import BinnedRows
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import thread_count

if TYPE_CHECKING:
    from hornbeam.model.scoring.predict import Walker


def surveyor_for(config: Config, local_rank: int) -> Surveyor | None:
    if config.device_type == "cpu":
        return None
    from hornbeam.backends.cuda import edges, gpu

    return partial(edges.survey, gpu.open_gpu(config.gpu_device_id, local_rank), config)


def bin_rows_on(
    config: Config, local_rank: int, source: FeatureSource, bins: Bins
) -> tuple[BinnedRows, Array]:
    threads = thread_count(config.num_threads)
    if config.device_type == "cpu":
        return bin_rows(source, bins, threads)
    from hornbeam.backends.cuda import gpu, rows

    return rows.bin_rows(gpu.open_gpu(config.gpu_device_id, local_rank), source, bins, threads)


def make_backend(config: Config, setup: Setup) -> Backend:
    if config.device_type == "cpu":
        from hornbeam.backends.cpu.backend import CpuBackend

        return CpuBackend(setup)
    from hornbeam.backends.cuda import backend, gpu

    return backend.CudaBackend(gpu.open_gpu(setup.device, setup.rank), setup)


def walker_for(data: Any, device_type: str | None, device: int, threads: int) -> "Walker | None":
    """What predicts on a GPU if that is asked for or, with no `device_type`, `data` is on one."""
    on_gpu = None if device_type == "cpu" else as_device_array(data)
    if device_type != "cuda" and on_gpu is None:
        return None
    from hornbeam.backends.cuda import gpu, predict

    card = gpu.open_gpu(on_gpu.device.id if device < 0 and on_gpu is not None else device)
    # Making sparse rows dense would cost more than scoring them.
    return None if hasattr(data, "tocsr") else partial(predict.walk_forest, card, threads)
