"""The sizes that kernels and their launches must agree on."""

from dataclasses import dataclass

THREADS = 256  # in a block of any kernel but `build_histograms`
WARPS = THREADS // 32
TILE = 2048  # rows that one block partitions or selects from
GROUP = 32  # bytes of a row that one block builds histograms from
BUILD_THREADS = 512
BUILD_BLOCKS = 2  # the most that a processor's registers hold
STRIP_SHARED_BYTES = 3 * 256 * 4  # the histogram of one byte of a row


@dataclass(frozen=True)
class SharedMemory:
    """A device's limits, in bytes."""

    per_block: int
    per_processor: int
    reserved: int  # what the system takes for each block

    def blocks_that_fit(self, size: int) -> int:
        """How many blocks that use `size` bytes each a processor can hold."""
        return self.per_processor // (size + self.reserved)


@dataclass(frozen=True)
class BuildShape:
    """How histograms are built on a device."""

    kernel: str
    blocks_per_group: int
    shared_bytes: int
    groups_per_processor: float  # at one time


def build_shape(shared: SharedMemory) -> BuildShape:
    """A block takes a whole group if it has the shared memory, and else half of one."""
    parts = 1 if shared.per_block >= GROUP * STRIP_SHARED_BYTES else 2
    kernel = "histograms.build_histograms" if parts == 1 else "histograms.build_half_histograms"
    size = GROUP // parts * STRIP_SHARED_BYTES
    return BuildShape(kernel, parts, size, min(BUILD_BLOCKS, shared.blocks_that_fit(size)) / parts)


def blocks_for(count: int, per_block: int = THREADS) -> int:
    return -(-count // per_block)
