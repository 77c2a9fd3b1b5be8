"""Sets of rows as one bit for each row of the table, 64 to a word.

Dividing a list takes a step for each of its rows, though a split often takes only a few of them
away. Dividing a mask takes a step for 64 rows of a dense column, or for each sparse entry.
"""

import numpy as np

from hornbeam.backends.cpu.columns import Columns
from hornbeam.backends.cpu.partition import Rule, first_not_below, goes_left, in_set
from hornbeam.backends.cpu.vectors import (
    HAS_AVX2,
    HAS_AVX512,
    SET_WORDS,
    WORD,
    add_where,
    bits_in_byte_set,
    bits_in_set,
    bits_outside,
    write_bit_numbers,
)
from hornbeam.data.rows import SPARSE, WIDE
from hornbeam.runtime.intrinsics import count_bits, lowest_bit
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel, subkernel

_TILE_WORDS = 1024
# A set of categories that is longer than this is quicker to look up row by row.
_MOST_SET_WORDS = 8 * SET_WORDS
# In uint32: a tile of words, and then a copy of the set, as bits or as a byte for any bin.
DIVIDE_SCRATCH = 2 * _TILE_WORDS + 2**16 // 4
_FEW_BITS = 4
# With this many of a word's rows, looking up all 64 is quicker than finding those.
_MANY_BITS = 14
_ZERO, _ONE, _WORD = np.uint64(0), np.uint64(1), np.uint64(WORD)


@kernel
def fill_masks(selected: Array, mask: Array, others: Array) -> int:
    """Make masks of the rows that are `selected`, as uint8, and of the others. Count the first."""
    count = 0
    for word in range(len(mask)):
        row, bits, every = WORD * word, _ZERO, ~_ZERO
        if row + WORD <= len(selected):
            bits = bits_outside(selected, row, 0, 1)
        else:
            every >>= np.uint64(row + WORD - len(selected))
            for bit in range(len(selected) - row):
                bits |= np.uint64(selected[row + bit]) << np.uint64(bit)
        mask[word], others[word], count = bits, every ^ bits, count + count_bits(bits)
    return count


def mask_of(selected: Array) -> Array:
    mask = np.zeros(-(-len(selected) // WORD), np.uint64)
    mask.view(np.uint8)[: -(-len(selected) // 8)] = np.packbits(selected, bitorder="little")
    return mask


@inline
def _padded_set(rule: Rule, categories: Array, narrow: bool, padded: Array) -> int:
    """Copy the set, and return its length in SET_WORDS; or -1 if vectors cannot look it up."""
    size = 0
    for i in range(len(categories) if rule.categorical else 0):
        size = i + 1 if categories[i] else size
    if rule.categorical and (size > len(padded) or not (HAS_AVX2 if narrow else HAS_AVX512)):
        return -1
    parts = max(1, -(-size // SET_WORDS))
    for i in range(parts * SET_WORDS if rule.categorical else 0):
        padded[i] = categories[i] if i < size else 0
    return parts


@inline
def _look_up_bytes(
    mask: Array, first: int, column: Array, categories: Array, table: Array, flags: Array
) -> None:
    """For whole words, where vectors cannot look up the set."""
    for number in range(np.uint64(32 * len(categories))):
        table[number] = in_set(number, categories)
    for i in range(len(mask)):
        row, bits, found = np.uint64(first + i) * _WORD, mask[i], _ZERO
        if count_bits(bits) >= _MANY_BITS:
            for bit in range(WORD - 1, -1, -1):
                found = found + found + table[column[row + np.uint64(bit)]]
            bits = _ZERO
        while bits:
            found |= np.uint64(table[column[row + lowest_bit(bits)]]) << lowest_bit(bits)
            bits &= bits - _ONE
        flags[i] = found


@subkernel
def _flag_dense(
    mask: Array, first: int, column: Array, rule: Rule, categories: Array, scratch: Array
) -> None:
    flags, padded = scratch[: 2 * _TILE_WORDS].view(np.uint64), scratch[2 * _TILE_WORDS :]
    narrow = column.itemsize == 1
    parts = _padded_set(rule, categories, narrow, padded[:_MOST_SET_WORDS])
    whole_words, done = len(column) // WORD - first, 0
    # A table of bytes has to be worth its making.
    if parts < 0 and len(mask) > 2 * len(categories):
        done = min(whole_words, len(mask))
        _look_up_bytes(mask[:done], first, column, categories, padded.view(np.uint8), flags)
    # The usual kind of split has a loop to itself, as choosing takes longer than comparing.
    if not rule.categorical:
        done = min(whole_words, len(mask))
        for i in range(done):
            row = np.uint64(first + i) * _WORD
            flags[i] = bits_outside(column, row, rule.first_right, rule.num_right)
    for i in range(done, len(mask)):
        row, found = np.uint64(first + i) * _WORD, _ZERO
        if i >= whole_words or parts < 0:
            bits = mask[i]
            while bits:
                bit = lowest_bit(bits)
                found |= np.uint64(goes_left(np.uint32(column[row + bit]), rule, categories)) << bit
                bits &= bits - _ONE
        elif narrow:
            found = bits_in_byte_set(column, row, padded)
        else:
            found = bits_in_set(column, row, padded, parts)
        flags[i] = found


@inline
def _flag_sparse(first: int, columns: Columns, rule: Rule, categories: Array, flags: Array) -> None:
    holders, end = columns.rows, columns.starts[rule.feature + 1]
    start = first_not_below(holders, columns.starts[rule.feature], end, WORD * first)
    stop = first_not_below(holders, start, end, WORD * (first + len(flags)))
    usual = goes_left(np.uint32(rule.zero_bin), rule, categories)
    found = untouched = ~_ZERO if usual else _ZERO
    for i in range(len(flags)):
        flags[i] = untouched
    # The word being filled stays in a register: reading it back would make each entry wait.
    before = _ZERO
    for entry in range(np.uint64(start), np.uint64(stop)):
        row = np.uint64(holders[entry])
        word = row // _WORD - np.uint64(first)
        unusual = goes_left(np.uint32(columns.bins[entry]), rule, categories) != usual
        found = untouched ^ (found ^ untouched) * np.uint64(word == before)
        found ^= np.uint64(unusual) << row % _WORD
        flags[word], before = found, word


@inline
def flag_left(
    tile: Array, first: int, columns: Columns, rule: Rule, categories: Array, scratch: Array
) -> None:
    """Begin `scratch` with words in which the rows of `tile` are set if they go left.

    The tile is at most _TILE_WORDS of a mask, from word `first` on. `scratch` is uint32, of
    DIVIDE_SCRATCH or more.
    """
    storage, column = columns.storage[rule.feature], columns.column[rule.feature]
    if storage == SPARSE:
        _flag_sparse(first, columns, rule, categories, scratch[: 2 * len(tile)].view(np.uint64))
    elif storage == WIDE:
        _flag_dense(tile, first, columns.wide[column], rule, categories, scratch)
    else:
        _flag_dense(tile, first, columns.narrow[column], rule, categories, scratch)


@subkernel
def divide_mask(
    mask: Array,
    words: tuple[int, int],
    columns: Columns,
    rule: Rule,
    categories: Array,
    scratch: Array,
    left: Array,
    right: Array,
) -> tuple[int, int]:
    """Write the range `words` of `left` and `right`, either of which may be `mask` itself.

    Return how many rows each gets. `scratch` is as for `flag_left`.
    """
    flags, lefts, rights = scratch[: 2 * _TILE_WORDS].view(np.uint64), 0, 0
    for first in range(words[0], words[1], _TILE_WORDS):
        tile = mask[first : min(first + _TILE_WORDS, words[1])]
        flag_left(tile, first, columns, rule, categories, scratch)
        for i in range(len(tile)):
            word, to_left, to_right = np.uint64(first + i), tile[i] & flags[i], tile[i] & ~flags[i]
            left[word], right[word] = to_left, to_right
            lefts, rights = lefts + count_bits(to_left), rights + count_bits(to_right)
    return lefts, rights


@subkernel
def list_mask(mask: Array, word: int, stop: int, out: Array) -> tuple[int, int]:
    """List the rows of the words from `word` on, up to `stop` or until `out` is nearly full.

    Return the number of rows, and the word to go on from. What lies past the rows is spoilt.
    """
    size = 0
    while word < stop and size + WORD <= len(out):
        bits, row, at = mask[np.uint64(word)], np.uint64(word) * _WORD, np.uint64(size)
        count = count_bits(bits)
        size, word = size + count, word + 1
        if count > _FEW_BITS:
            write_bit_numbers(bits, row, out, at)
            continue
        # Writing a few rows too many is cheaper than a wrong guess at where the loop ends.
        while True:
            for _ in range(_FEW_BITS):
                out[at] = row + lowest_bit(bits)
                bits, at = bits & (bits - _ONE), at + _ONE
            if not bits:
                break
    return size, word


@inline
def add_to_mask(mask: Array, first: int, stop: int, value: Scalar, scores: Array) -> None:
    """Add `value` to the scores of the rows in the words first:stop."""
    for word in range(first, stop):
        bits, row = mask[np.uint64(word)], np.uint64(word) * _WORD
        if WORD * (word + 1) <= len(scores):
            add_where(bits, value, scores, row)
            continue
        while bits:
            scores[row + lowest_bit(bits)] += value
            bits &= bits - _ONE
