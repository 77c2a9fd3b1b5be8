"""The sizes that kernels and their launches must agree on."""

THREADS = 256  # in a block of any kernel but `build_histograms`
WARPS = THREADS // 32
TILE = 2048  # rows that one block partitions or selects from
GROUP = 32  # bytes of a row that one block builds histograms from
BUILD_THREADS = 512
BUILD_SHARED_BYTES = 3 * 256 * GROUP * 4


def blocks_for(count: int, per_block: int = THREADS) -> int:
    return -(-count // per_block)
