"""A node's cumulative histogram: from a thread's cells, or from its parent's less its sibling's.

Below, `narrow` is as in `histogram`, and a cell's two words are a pair of numbers or of vectors.
"""

import numpy as np

from hornbeam.backends.cpu.blocks import Blocks
from hornbeam.backends.cpu.histogram import add_to_cell, read_cell, write_cell
from hornbeam.backends.cpu.packing import (
    PAIR,
    UNPACKED,
    Histogram,
    read_sums,
    unpack,
    words_in,
    write_sums,
)
from hornbeam.runtime.intrinsics import prefetch_near
from hornbeam.runtime.kernel import Array, Record, Scalar, inline, subkernel
from hornbeam.runtime.simd import (
    WIDTH,
    last_lane,
    load_like,
    running_sums,
    store,
    unzip,
    zeros,
)

# Cells at the end of a thread's own, for the running sums of a bundle's codes.
SPARE_CELLS = 260
# The bins of a feature with two values; the third is the missing bin.
TWO_VALUED = 3
# A store that misses the cache holds up all later ones, so its line is fetched this far ahead.
_BINS_AHEAD = 6 * WIDTH


@inline
def _put(row: Array, place: Scalar, value: Scalar, adding: bool) -> None:
    store(row, place, value + load_like(row, place, value) if adding else value)


@inline
def _put_cell(
    target: tuple[Histogram, int, bool],
    place: Scalar,
    cell: tuple[Scalar, Scalar],
    narrow: bool | None,
) -> None:
    """`target` is the histogram, the form of the cells, and whether to add to what it holds."""
    (words, form, hessian), cell_form, adding = target
    if form == UNPACKED:
        sums = unpack(cell[0], cell[1], PAIR if narrow is None else cell_form, hessian)
        _put(words[0], place, sums[0], adding)
        _put(words[1], place, sums[1], adding)
        _put(words[2], place, sums[2], adding)
        return
    _put(words[0], place, cell[0], adding)
    if narrow is None:
        _put(words[1], place, cell[1], adding)


@inline
def _take_cells(cells: Array, cell: Scalar, narrow: bool | None) -> tuple[Scalar, Scalar]:
    """WIDTH cells from `cell` on, which are left zero."""
    start = 2 * cell if narrow is None else cell
    low = load_like(cells, start, zeros())
    store(cells, start, zeros())
    if narrow is not None:
        return low, zeros()
    high = load_like(cells, start + WIDTH, zeros())
    store(cells, start + WIDTH, zeros())
    return unzip(low, high)  # type: ignore[no-any-return]


@inline
def _accumulate(
    cells: Array, cell: int, bins: slice, target: tuple[Histogram, int, bool], narrow: bool | None
) -> None:
    words, form, _ = target[0]
    count, firsts, seconds = bins.stop - bins.start, zeros(), zeros()
    for group in range(np.uint64(count) // np.uint64(WIDTH)):
        step = np.int64(group) * WIDTH
        taken, place = _take_cells(cells, cell + step, narrow), bins.start + step
        firsts, seconds = running_sums(taken[0], firsts), running_sums(taken[1], seconds)
        prefetch_near(words[0], place + _BINS_AHEAD)
        if narrow is None or form == UNPACKED:
            prefetch_near(words[1], place + _BINS_AHEAD)
        if form == UNPACKED:
            prefetch_near(words[2], place + _BINS_AHEAD)
        _put_cell(target, place, (firsts, seconds), narrow)
    first, second = last_lane(firsts), last_lane(seconds)
    for i in range(count & -WIDTH, count):
        own = read_cell(cells, cell + i, narrow)
        first, second = first + own[0], second + own[1]
        write_cell(cells, cell + i, (0, 0), narrow)
        _put_cell(target, bins.start + i, (first, second), narrow)


@inline
def _accumulate_bundled(
    cells: Array,
    member: Record,
    decode: Array,
    feature: Record,
    target: tuple[Histogram, int, bool],
    narrow: bool | None,
) -> None:
    """With the codes in the order of their bins, each bin is one of the running sums."""
    sums = cells[len(cells) - 2 * SPARE_CELLS :]
    order, ends = decode[member.decode :], decode[member.decode + member.codes :]
    first = second = 0
    for i in range(member.codes):
        own = read_cell(cells, member.cell + order[i], narrow)
        first, second = first + own[0], second + own[1]
        write_cell(sums, i + 1, (first, second), narrow)
    write_cell(sums, 0, (0, 0), narrow)
    for i in range(feature.num_bins):
        _put_cell(target, feature.offset + i, read_cell(sums, ends[i], narrow), narrow)


@inline
def _add_zeros(
    cells: Array, cell: int, count: int, zero_bin: int, total: tuple[int, int], narrow: bool | None
) -> None:
    """What a sparse feature's `count` cells lack of the `total` belongs to its zero bin."""
    first, second = total
    for i in range(count):
        own = read_cell(cells, cell + i, narrow)
        first, second = first - own[0], second - own[1]
    add_to_cell(cells, cell + zero_bin, (first, second), narrow)


@inline
def _clear(cells: Array, cell: int, count: int, narrow: bool | None) -> None:
    size = 2 if narrow is None else 1
    for at in range(np.uint64(size * cell), np.uint64(size * (cell + count))):
        cells[at] = 0


@subkernel
def move_cells(
    cells: Array,
    total: tuple[int, int],
    packed: Blocks,
    block: Record,
    features: Array,
    target: tuple[Histogram, int, bool],
    narrow: bool | None,
) -> None:
    """Put a block's cells into a histogram, and leave them zero. See `_put_cell` for `target`."""
    for number in range(np.uint64(block.first_member), np.uint64(block.stop_member)):
        member = packed.members[number]
        feature, cell = features[np.uint64(member.feature)], member.cell
        if member.codes:
            if feature.active:
                _accumulate_bundled(cells, member, packed.decode, feature, target, narrow)
            _clear(cells, cell, member.codes * member.last, narrow)
            continue
        if block.stride == 0:
            # The loops of a two-valued feature unroll, given their length as a constant.
            if feature.num_bins == TWO_VALUED:
                _add_zeros(cells, cell, TWO_VALUED, feature.zero_bin, total, narrow)
                _accumulate(cells, cell, slice(cell, cell + TWO_VALUED), target, narrow)
                continue
            _add_zeros(cells, cell, feature.num_bins, feature.zero_bin, total, narrow)
        if feature.active:
            bins = slice(feature.offset, feature.offset + feature.num_bins)
            _accumulate(cells, cell, bins, target, narrow)
        else:
            _clear(cells, cell, feature.num_bins, narrow)


@inline
def _subtract_at(
    own: Histogram, parent: Histogram, sibling: Histogram, place: Scalar, like: Scalar
) -> None:
    whole, part = read_sums(parent, place, like), read_sums(sibling, place, like)
    write_sums(own, place, (whole[0] - part[0], whole[1] - part[1], whole[2] - part[2]))


@inline
def _subtract_bins(
    own: Histogram, parent: Histogram, sibling: Histogram, start: Scalar, stop: Scalar
) -> None:
    if sibling.form == parent.form == own.form:
        for word in range(words_in(own.form)):
            whole, part = own.words[word, start:stop], sibling.words[word, start:stop]
            for i in range(len(whole)):
                whole[i] -= part[i]
        return
    rest = stop - (stop - start) % WIDTH
    for place in range(start, rest, WIDTH):
        _subtract_at(own, parent, sibling, place, zeros())
    for place in range(rest, stop):
        _subtract_at(own, parent, sibling, place, 0)


@subkernel
def subtract(
    own: Histogram,
    parent: Histogram,
    sibling: Histogram,
    members: Array,
    wanted: tuple[int, int],
    features: Array,
) -> None:
    """Subtract the `wanted` range of features among `members`, neighbours in one sweep.

    `own` and `parent` are the same memory.
    """
    start = stop = 0
    for i in range(len(members) + 1):
        offset, size = -1, 0
        if i < len(members):
            feature = features[np.uint64(members[i].feature)]
            if not (feature.active and wanted[0] <= members[i].feature < wanted[1]):
                continue
            offset, size = feature.offset, feature.num_bins
        if offset != stop:
            _subtract_bins(own, parent, sibling, start, stop)
            start = offset
        stop = offset + size
