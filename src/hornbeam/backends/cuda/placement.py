"""Which GPU a rank takes when `gpu_device_id` does not say."""

import os
import sys

from hornbeam.errors import DeviceError


def default_gpu(count: int, current: int, local_rank: int) -> int:
    """The one that Spark gave this task, or else the one `local_rank` places after the current."""
    assigned = _assigned_by_spark()
    if assigned is None:
        return (current + local_rank) % count
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").replace(" ", "").split(",")
    if assigned in visible[:count]:
        return visible.index(assigned)
    if assigned.isdecimal() and int(assigned) < count:
        return int(assigned)
    if count == 1:  # the task is confined to its own
        return 0
    raise DeviceError(
        f"Spark gave this task the GPU {assigned}, which is not among the {count} that it sees. "
        "Mend the discovery script or CUDA_VISIBLE_DEVICES, or set gpu_device_id."
    )


def _assigned_by_spark() -> str | None:
    pyspark = sys.modules.get("pyspark")
    task = pyspark and pyspark.TaskContext.get()
    gpus = task and task.resources().get("gpu")
    return str(gpus.addresses[0]) if gpus and gpus.addresses else None
