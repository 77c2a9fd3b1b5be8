"""The training rows as the histogram kernel reads them.

Dense features are stored row by row, in blocks of columns whose histogram fits the cache. A
block's row is its byte columns (each a feature or a bundle), then its 16-bit columns, which hold
the numbers of cells. The sparse features form further blocks: see `sparse_rows`.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hornbeam.backends.cpu.bundles import Bundle, bundle_features
from hornbeam.backends.cpu.sparse_rows import SparseRows, sparse_rows
from hornbeam.backends.records import record
from hornbeam.data.bins import Bins
from hornbeam.data.rows import NARROW, SPARSE, WIDE, BinnedRows
from hornbeam.runtime.kernel import Array, inline, kernel
from hornbeam.runtime.memory import aligned_empty
from hornbeam.runtime.pool import run_ranges

# Cells for each byte column. At exactly 256 all columns' first bins would share one cache set.
COLUMN_CELLS = 260
_BLOCK_COLUMNS = 32
# The last few columns are not worth a block, for which every row is fetched again.
MAX_BLOCK_COLUMNS = 48
_BLOCK_CELLS = 1 << 14
# So much of a row is read at once, however short it is.
HEAD_BYTES = 16
# Up to this many rows, threads share out the columns: moving histograms between cores would take
# longer than reading every row's gradient twice.
_FEW_ROWS = 1 << 17
_LEAST_THREAD_COLUMNS = 3
# Every sparse block visits every row of a node, which pays only if the block has many bins.
_LEAST_SPARSE_BINS, _MOST_SPARSE_BLOCKS = 1 << 11, 8
_MOST_COPIED_ENTRIES = 1 << 23

BLOCK = record(
    start="i8",  # in `Blocks.data`; or which of the sparse blocks it is
    stride="i8",  # bytes in a row; 0 for a sparse block
    narrow="i8",
    wide="i8",
    first_column="i8",
    first_member="i8",
    stop_member="i8",
    cells="i8",  # in its histogram
    used_columns="i8",  # how many byte columns this tree needs: see `Blocks.used`
)
MEMBER = record(
    feature="i8",
    cell="i8",  # where its column's cells begin in the block's histogram
    column="i8",
    codes="i8",  # how many its bundle has, or 0 if it has a column to itself
    decode="i8",  # where its part of `Blocks.decode` begins
    last="i8",  # whether it is its bundle's last
)


class Blocks(NamedTuple):
    blocks: Array  # BLOCK
    members: Array  # MEMBER per feature, block by block
    used: Array  # uint8 per column: each block's list of the byte columns that this tree needs
    # uint16, for each bundled feature: its bundle's codes in the order of its bins, and then for
    # each bin how many codes stand for it or a lower one.
    decode: Array
    data: Array  # uint8
    data_wide: Array  # the same memory as uint16
    sparse: SparseRows


@kernel
def _interleave(column: Array, added: int, out: Array, start: int, stride: int) -> None:
    at = np.uint64(start)
    for value in column:
        out[at] = value + added
        at += np.uint64(stride)


def _group(sizes: list[int], parts: int) -> list[range]:
    """Cut columns of these sizes in cells into blocks: if they are enough, a multiple of `parts`.

    A full block's row is half a cache line.
    """
    starts = set()
    if parts > 1 and len(sizes) >= _LEAST_THREAD_COLUMNS * parts:
        count = parts * -(-len(sizes) // (parts * _BLOCK_COLUMNS))
        starts = {len(sizes) * part // count for part in range(1, count)}
    bounds, held = [0], 0
    for index, size in enumerate(sizes):
        full = index - bounds[-1] >= _BLOCK_COLUMNS and len(sizes) - bounds[-1] > MAX_BLOCK_COLUMNS
        if full or index in starts or held >= _BLOCK_CELLS or held + size > 2**16:
            bounds.append(index)
            held = 0
        held += size
    return [range(a, b) for a, b in pairwise([*bounds, len(sizes)]) if b > a]


def _group_sparse(features: list[int], bins: Bins, parts: int) -> list[list[int]]:
    """Up to `parts` runs of the features, with about as many bins each."""
    counts = bins.counts[features].astype(np.int64)
    total = int(counts.sum())
    parts = max(1, min(parts, total // _LEAST_SPARSE_BINS, _MOST_SPARSE_BLOCKS))
    cuts = (counts.cumsum() - counts).searchsorted(np.arange(parts + 1) * total // parts).tolist()
    return [features[a:b] for a, b in pairwise(cuts) if b > a]


def _decoding(meanings: Array, num_bins: int) -> list[int]:
    ends = np.bincount(meanings, minlength=num_bins).cumsum()
    return [*np.argsort(meanings, kind="stable").tolist(), *ends.tolist()]


def _alone(features: list[int], columns: Array) -> list[Bundle]:
    return [Bundle([f], own, np.empty((1, 0))) for f, own in zip(features, columns, strict=True)]


def pack_rows(
    rows: BinnedRows, bins: Bins, threads: int, tree_threads: int, low_memory: bool = False
) -> Blocks:
    """`threads` do the packing, and `tree_threads` will sum the blocks.

    With `low_memory` no bins are copied, and a member's `column` counts the narrow columns of
    `rows` and then the wide ones.
    """
    narrow, wide, sparse = (
        np.flatnonzero(rows.storage == kind).tolist() for kind in (NARROW, WIDE, SPARSE)
    )
    if low_memory:
        columns = _alone(narrow, rows.narrow)
    else:
        columns = bundle_features(narrow, rows.narrow, bins.counts, threads)
    sizes = [COLUMN_CELLS] * len(columns) + bins.counts[wide].tolist()
    columns += _alone(wide, rows.wide)

    members: list[tuple[int, ...]] = []
    decode: list[int] = []
    blocks, cells, size = [], [], 0
    parts = tree_threads if rows.num_rows <= _FEW_ROWS else 1
    for group in _group(sizes, parts):
        first_member, cell = len(members), 0
        for index in group:
            bundle = columns[index]
            codes = bundle.bins.shape[1] if len(bundle.features) > 1 else 0
            for feature, meanings in zip(bundle.features, bundle.bins, strict=True):
                last = feature == bundle.features[-1]
                members.append((feature, cell, index, codes, len(decode), last))
                decode += _decoding(meanings, bins.counts[feature]) if codes else []
            cells.append(cell)
            cell += sizes[index]
        num_wide = sum(columns[index].codes.itemsize == 2 for index in group)
        num_narrow = len(group) - num_wide
        stride = num_narrow + (num_narrow % 2 + 2 * num_wide if num_wide else 0)
        layout = size, stride, num_narrow, num_wide, group.start
        blocks.append((*layout, first_member, len(members), cell, 0))
        size += -(-stride * rows.num_rows // 64) * 64
    may_copy = not low_memory and len(rows.entries) <= _MOST_COPIED_ENTRIES
    runs = _group_sparse(sparse, bins, parts if may_copy else 1) if sparse else []
    for number, run in enumerate(runs):
        layout = number, 0, 0, 0, len(cells)
        blocks.append((*layout, len(members), len(members) + len(run), bins.total, 0))
        members += [(feature, bins.offsets[feature], len(cells), 0, 0, 1) for feature in run]
    bounds = [0, *(int(bins.offsets[run[0]]) for run in runs[1:]), bins.total]

    data = aligned_empty(0 if low_memory else size + HEAD_BYTES, np.uint8)
    packed = Blocks(
        np.array(blocks, BLOCK),
        np.array(members, MEMBER),
        np.zeros(len(cells), np.uint8),
        np.array(decode, np.uint16),
        data,
        data.view(np.uint16),
        sparse_rows(rows, bounds, threads, low_memory),
    )
    if not low_memory:
        _fill(packed, [bundle.codes for bundle in columns], cells, rows.num_rows, threads)
    return packed


def additions_by_block(packed: Blocks, num_rows: int) -> Array:
    """How many cells the average row adds to."""
    blocks, starts = packed.blocks, packed.sparse.starts
    additions = (blocks["narrow"] + blocks["wide"]).astype(float)
    if starts.size:
        additions[blocks["stride"] == 0] = (starts[:, -1] - starts[:, 0]) / max(num_rows, 1)
    return additions  # type: ignore[no-any-return]


def bins_by_block(packed: Blocks, bins: Bins) -> Array:
    counts = bins.counts[packed.members["feature"]].astype(np.int64)
    return np.add.reduceat(counts, packed.blocks["first_member"])


def _fill(
    packed: Blocks, columns: list[Array], cells: list[int], num_rows: int, threads: int
) -> None:
    def fill_range(first: int, last: int) -> None:
        for start, stride, narrow, wide, first_column, *_ in packed.blocks.tolist():
            height = (1 << 19) // max(stride, 1)
            for row in range(first, last, height):
                for j in range(narrow + wide):
                    piece = columns[first_column + j][row : min(row + height, last)]
                    corner = start + row * stride
                    if j < narrow:
                        _interleave(piece, 0, packed.data, corner + j, stride)
                    else:
                        place = (corner + stride) // 2 - (narrow + wide - j)
                        _interleave(
                            piece, cells[first_column + j], packed.data_wide, place, stride // 2
                        )

    run_ranges(fill_range, num_rows, threads)


@inline
def list_used_columns(packed: Blocks, features: Array) -> None:
    """Note which byte columns hold a feature that this tree may use."""
    for block in packed.blocks:
        block.used_columns, last = 0, -1
        for member in packed.members[block.first_member : block.stop_member]:
            column = member.column - block.first_column
            if features[member.feature].active and last < column < block.narrow:
                packed.used[block.first_column + block.used_columns] = last = column
                block.used_columns += 1
