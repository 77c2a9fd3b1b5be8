"""Refusing a result that cannot fit.

Linux grants almost any allocation and kills the process when the pages are touched, so the size
is compared with what is left first. Elsewhere the allocator's own MemoryError is relied on.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

# A smaller result is not worth the reading of several files.
_UNCHECKED_BYTES = 1 << 24

# For each version of control groups: its folder, then the names of limit, use and page cache.
_GROUP_LAYOUTS = {
    "": ("", "memory.max", "memory.current", "inactive_file"),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def require_memory(needed: int, what: str) -> None:
    if needed > _UNCHECKED_BYTES and (left := available_memory()) is not None and needed > left:
        raise MemoryError(
            f"{what} needs {needed:,} bytes of memory, and {left:,} are available. "
            "Stream it with cast_batches, or cast fewer rows."
        )


def available_memory(root: Path = Path("/")) -> int | None:
    """The least room left on the machine and in any container that holds this process."""
    rooms = []
    with contextlib.suppress(OSError, KeyError):
        machine = _read_counters(root / "proc/meminfo")
        rooms.append(1024 * (machine["MemAvailable:"] + machine["SwapFree:"]))
        rooms.extend(_group_rooms(root))
    return max(0, min(rooms)) if rooms else None


def _group_rooms(root: Path) -> Iterator[int]:
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if controller not in _GROUP_LAYOUTS:
            continue
        mount, limit, use, cache = _GROUP_LAYOUTS[controller]
        own = Path(name.lstrip("/"))
        for group in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / mount / group
            # A group may be hidden from a container, or have the limit "max".
            with contextlib.suppress(OSError, ValueError, KeyError):
                room = int((folder / limit).read_text()) - int((folder / use).read_text())
                yield room + _read_counters(folder / "memory.stat")[cache]


def _read_counters(path: Path) -> dict[str, int]:
    return {words[0]: int(words[1]) for words in map(str.split, path.read_text().splitlines())}
