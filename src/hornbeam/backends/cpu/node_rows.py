"""Which rows each node of the growing tree holds.

Every node owns a segment of two arrays, with a place for each of its rows. A small node lists its
rows there in `numbers`. A large one is a mask, kept at one end of its segment of `spare`; it has
room for a mask at each end, and those become its children's.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.cpu.columns import Columns
from hornbeam.backends.cpu.masks import divide_mask, list_mask
from hornbeam.backends.cpu.packing import MAX_PACKED_ROWS
from hornbeam.backends.cpu.partition import SCRATCH_BYTES, Rule, divide, put_back
from hornbeam.backends.cpu.vectors import WORD
from hornbeam.backends.records import LISTING_SLACK, record
from hornbeam.runtime.intrinsics import lowest_bit
from hornbeam.runtime.kernel import Array, Record, inline, kernel, subkernel

SEGMENT = record(
    start="i8",
    stop="i8",
    mask="i8",  # where its mask begins among the words of `spare`, or LISTED
    # The words of the mask that count. The others may hold anything.
    first_word="i8",
    stop_word="i8",
)
LISTED = -1
assert LISTING_SLACK >= WORD


class NodeRows(NamedTuple):
    numbers: Array  # uint32, ascending within a node
    spare: Array  # as long again
    words: Array  # the same memory as uint64
    segments: Array  # SEGMENT per node
    scratch: Array  # uint32, a row per thread
    mask_words: int
    least_masked: int  # a node is a mask from this many rows on

    @staticmethod
    def allocate(count: int, nodes: int, threads: int) -> "NodeRows":
        words, mask_words = np.empty(-(-count // 2), np.uint64), -(-count // WORD)
        # Two masks take the room of a sixteenth of the rows, and a place each to align to a word.
        return NodeRows(
            np.empty(count, np.uint32),
            words.view(np.uint32),
            words,
            np.zeros(nodes, SEGMENT),
            np.empty((threads, MAX_PACKED_ROWS + 1), np.uint32),
            mask_words,
            4 * mask_words + 2,
        )


@inline
def set_root(rows: NodeRows, mask: Array, count: int) -> None:
    """Give node 0 the `count` rows of `mask`."""
    root, is_mask = rows.segments[0], count >= rows.least_masked
    root.start, root.stop, root.mask = 0, count, 0 if is_mask else LISTED
    root.first_word, root.stop_word, size = 0, len(mask) if is_mask else 0, 0
    for word in range(len(mask)):
        bits = mask[word]
        if is_mask:
            rows.words[word] = bits
        while bits and not is_mask:
            rows.numbers[size] = WORD * word + np.int64(lowest_bit(bits))
            bits, size = bits & (bits - np.uint64(1)), size + 1


@inline
def piece_of(segment: Record, piece: int, pieces: int) -> tuple[int, int]:
    """A range of places in `numbers` or, for a mask, of words."""
    start, stop = segment.start, segment.stop
    if segment.mask != LISTED:
        start, stop = segment.first_word, segment.stop_word
    return start + (stop - start) * piece // pieces, start + (stop - start) * (piece + 1) // pieces


@inline
def next_rows(rows: NodeRows, mask: int, at: int, stop: int, thread: int) -> tuple[Array, int]:
    """Up to MAX_PACKED_ROWS rows of the piece at:stop, and where the rest of it begins."""
    if mask == LISTED:
        end = min(at + MAX_PACKED_ROWS, stop)
        return rows.numbers[at:end], end
    size, end = list_mask(rows.words[mask:], at, stop, rows.scratch[thread, :MAX_PACKED_ROWS])
    return rows.scratch[thread, :size], end


@inline
def _child_masks(rows: NodeRows, parent: Record) -> tuple[int, int]:
    return (parent.start + 1) // 2, parent.stop // 2 - rows.mask_words


@inline
def divide_piece(
    task: Record,
    rows: NodeRows,
    parent: Record,
    columns: Columns,
    rule: Rule,
    categories: Array,
    thread: int,
) -> None:
    """Divide the task's piece within `spare`, and note in the task how many rows go each way."""
    start, stop = piece_of(parent, task.piece, task.pieces)
    scratch = rows.scratch[thread]
    if parent.mask == LISTED:
        flags = scratch.view(np.uint8)[:SCRATCH_BYTES]
        own, out = rows.numbers[start:stop], rows.spare[start:stop]
        task.lefts = divide(own, columns, rule, categories, flags, out)
        task.rights = stop - start - task.lefts
        return
    left, right = _child_masks(rows, parent)
    task.lefts, task.rights = divide_mask(
        rows.words[parent.mask :],
        (start, stop),
        columns,
        rule,
        categories,
        scratch,
        rows.words[left:],
        rows.words[right:],
    )


@inline
def _describe(
    child: Record, start: int, count: int, mask: int, parent: Record, words: Array
) -> None:
    first, stop = parent.first_word, parent.stop_word
    # In a sorted table a node's rows lie together, and only that stretch is to be shared out.
    while mask != LISTED and not words[mask + first]:
        first += 1
    while mask != LISTED and not words[mask + stop - 1]:
        stop -= 1
    child.start, child.stop, child.mask = start, start + count, mask
    child.first_word, child.stop_word = first, stop


@subkernel
def move_piece(
    task: Record, expansion: Record, divided: Array, rows: NodeRows, thread: int
) -> None:
    """Give the children this piece's rows, given the DIVIDE tasks of all the pieces."""
    parent, left_at, lefts, rights_before = rows.segments[expansion.parent], 0, 0, 0
    for piece in range(task.pieces):
        lefts += divided[piece].lefts
        left_at += divided[piece].lefts if piece < task.piece else 0
        rights_before += divided[piece].rights if piece < task.piece else 0
    starts, counts = (
        (parent.start, parent.start + lefts),
        (lefts, parent.stop - parent.start - lefts),
    )
    places, masks = (starts[0] + left_at, starts[1] + rights_before), _child_masks(rows, parent)
    first, stop = piece_of(parent, task.piece, task.pieces)
    if parent.mask == LISTED:
        outs = rows.numbers[places[0] :], rows.numbers[places[1] :]
        put_back(rows.spare[first:stop], divided[task.piece].lefts, outs[0], outs[1])
    for side in range(2):
        stays_mask = counts[side] >= rows.least_masked
        at, place = first, places[side]
        while parent.mask != LISTED and not stays_mask and at < stop:
            some, at = next_rows(rows, masks[side], at, stop, thread)
            for i in range(len(some)):
                rows.numbers[np.uint64(place + i)] = some[i]
            place += len(some)
        if task.piece == 0:
            child = rows.segments[expansion.right if side else expansion.left]
            mask = masks[side] if stays_mask else LISTED
            _describe(child, starts[side], counts[side], mask, parent, rows.words)


@kernel
def list_leaves(
    nodes: Array, rows: NodeRows, pending: Array, leaf_nodes: Array, out: Array, starts: Array
) -> None:
    """Fill a `LeafRows`, whose `out` has LISTING_SLACK to spare. `pending` is scratch.

    A leaf that was expanded on a wrong guess has its rows in the unexpanded nodes below it.
    """
    size = starts[0] = 0
    for leaf in range(len(leaf_nodes)):
        pending[0], waiting = leaf_nodes[leaf], 1
        while waiting:
            waiting -= 1
            left, segment = nodes[pending[waiting]].left, rows.segments[pending[waiting]]
            if left >= 0:
                pending[waiting], pending[waiting + 1], waiting = left, left + 1, waiting + 2
                continue
            own = out[size:]
            size += segment.stop - segment.start
            if segment.mask != LISTED:
                list_mask(rows.words[segment.mask :], segment.first_word, segment.stop_word, own)
                continue
            numbers = rows.numbers[segment.start : segment.stop]
            for i in range(len(numbers)):
                own[i] = numbers[i]
        starts[leaf + 1] = size
