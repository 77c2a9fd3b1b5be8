"""How many cores this process can keep busy."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def usable_cores() -> int:
    """The cores that it may run on, or fewer if a container's CPU quota pays for fewer."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, cpu_quota() or allowed or 1)


@functools.cache
def cpu_quota(root: str = "/") -> int | None:
    """The least quota of this process's cgroups and their parents, rounded up to whole cores."""
    try:
        memberships = Path(root, "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return None
    return min(_quotas(Path(root, "sys/fs/cgroup"), memberships), default=None)


def _quotas(mount: Path, memberships: list[str]) -> Iterator[int]:
    for membership in memberships:
        _, controllers, name = membership.split(":", 2)
        if not controllers:  # cgroup v2
            top, files = mount, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            top, files = mount / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container may see its own group at the top, under the name that it has on the host.
        group = PurePosixPath(name.lstrip("/"))
        for folder in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # no such file, or a quota of "max"
                text = " ".join((top / folder / file).read_text() for file in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield math.ceil(quota / period)
