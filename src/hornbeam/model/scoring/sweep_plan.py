"""Trees recast so that every split is a comparison of bytes.

A *coder* turns a column's values into small integers: a number becomes its rank among the
thresholds that the trees use on that column, and a category stays its code. A *plane* is a byte for
each row, looked up from the codes in a table. One numeric plane serves 255 thresholds that treat
missing values alike, and one categorical plane holds the answers of 8 splits, a bit each. Either
way a row goes right if `(byte & mask) > limit`. In the end the top bits of bytes and limits are
flipped, so that a comparison of signed bytes, which is all that AVX2 has, gives the same answer.

Every row of a tree starts with label 0. Split `i` concerns the rows that have its `parent` label,
and gives label `i + 1` to those that go right. A label must fit a byte, so only a tree's first 255
splits are swept. `exits` says which node each label stands for in the end.
"""

import numpy as np

from hornbeam.model.scoring.intrinsics import choose
from hornbeam.model.scoring.packed import PackedTrees
from hornbeam.model.tree import CATEGORICAL, DEFAULT_LEFT, MISSING_MASK, MISSING_NONE, MISSING_ZERO
from hornbeam.model.tree_table import starts_of
from hornbeam.runtime.hashing import draw_bits
from hornbeam.runtime.intrinsics import float_bits, lowest_bit
from hornbeam.runtime.kernel import Array, kernel

STEP = np.dtype([("slot", "u4"), ("mask", "u1"), ("limit", "u1"), ("parent", "u1")], align=True)
# `size` counts thresholds or categories. Code `size + 1` is NaN, or for a categorical coder any
# value outside the sets; `size + 2` is zero.
CODER = np.dtype([("column", "u8"), ("first", "u8"), ("size", "u8"), ("categorical", "u8")])
# Before `tree` is swept, `slot` is filled with a plane.
FILL = np.dtype([("tree", "i8"), ("slot", "u8"), ("coder", "u8"), ("table", "u8")])

MOST_STEPS = 255
_BYTE_RANKS = 255


def table_bytes(packed: PackedTrees) -> float:
    """About how much memory a plan's categorical tables would take."""
    sets = np.flatnonzero(packed.decision_types & CATEGORICAL)
    columns, widest = packed.splits["column"][sets], np.zeros(len(packed.features))
    np.maximum.at(widest, columns, packed.splits["threshold"][sets])
    return float(widest[columns].sum()) / 8


class SweepPlan:
    def __init__(self, packed: PackedTrees) -> None:
        self._packed = packed
        num_trees, most = len(packed.trees), int(np.minimum(packed.split_counts, MOST_STEPS).sum())
        self.step_starts, self.steps = np.zeros(num_trees + 1, np.int64), np.zeros(most, STEP)
        self.exits = np.empty(most + num_trees, np.int32)
        self.exit_values = np.zeros(most + num_trees)
        split_of_step = np.empty(most, np.int32)
        labels = np.empty(MOST_STEPS + 1, np.uint8)  # the last is for children that are not swept
        _label_rows(
            packed.splits, packed.split_starts, packed.roots, packed.leaf_values, self.step_starts,
            self.steps, split_of_step, self.exits, self.exit_values, labels,
        )  # fmt: skip
        self.is_deep = np.diff(self.step_starts) < packed.split_counts
        self.steps = self.steps[: self.step_starts[-1]]
        split_of_step = split_of_step[: len(self.steps)]

        self.num_slots = self._table_bytes = 0
        self._coders: list[Array] = []
        self._fills: list[Array] = []
        self._tables: list[Array] = []
        self._add_numeric(split_of_step)
        steps = np.flatnonzero(packed.decision_types[split_of_step] & CATEGORICAL)
        columns = packed.splits["column"][split_of_step[steps]]
        for column in np.unique(columns).tolist():
            members = steps[columns == column]
            self._add_categorical(column, members, packed.splits.take(split_of_step[members]))
        self.coders, fills = np.concatenate(self._coders), np.concatenate(self._fills)
        self.fills = fills.take(np.argsort(fills["tree"], kind="stable"))
        self.tables = np.concatenate(self._tables) ^ 0x80
        self.steps["limit"] ^= self.steps["mask"] & 0x80
        del self._coders, self._fills, self._tables

    def _add_planes(
        self, trees: Array | int, slots: Array, coders: Array | int, starts: Array, tables: Array
    ) -> None:
        """`tables` are the planes' tables end to end, and `starts` says where each begins."""
        fills = _records(FILL, trees, self.num_slots + slots, coders, self._table_bytes + starts)
        self._fills.append(fills)
        self._tables.append(tables)
        self._table_bytes += len(tables)

    def _add_numeric(self, split_of_step: Array) -> None:
        """Trees use the same few tests again and again, so each test is worked out once."""
        packed = self._packed
        test_of_step, examples = np.empty((2, len(split_of_step)), np.int32)
        places = np.zeros(2 << len(split_of_step).bit_length(), np.int32)
        count = _number_tests(
            packed.splits, packed.decision_types, split_of_step, places, test_of_step, examples
        )
        examples = examples[:count]
        threshold, column = packed.splits["threshold"][examples], packed.splits["column"][examples]
        order = np.argsort(threshold)
        order = order[np.argsort(column[order], kind="stable")]
        threshold, column = threshold[order], column[order]
        new_coder, new_threshold = np.ones((2, count), np.bool_)
        new_coder[1:] = column[1:] != column[:-1]
        new_threshold[1:] = new_coder[1:] | (threshold[1:] != threshold[:-1])
        coder, place = np.cumsum(new_coder) - 1, np.cumsum(new_threshold) - 1
        self.thresholds, firsts = threshold[new_threshold], place[new_coder]
        sizes, rank = np.diff(firsts, append=len(self.thresholds)), place - firsts[coder]
        self._coders.append(_records(CODER, column[new_coder], firsts, sizes, 0))

        rule = packed.decision_types[examples[order]] & (MISSING_MASK | DEFAULT_LEFT)
        rule[rule == DEFAULT_LEFT] = MISSING_NONE
        lowest = rank - rank % _BYTE_RANKS
        key = (firsts[coder] + lowest) * 16 + rule
        _, planes, plane_of = np.unique(key, return_index=True, return_inverse=True)
        slots, limits = np.zeros(count + 1, np.uint32), np.zeros(count + 1, np.uint8)
        slots[order], limits[order] = plane_of, rank - lowest
        self.steps["slot"] = slots.take(test_of_step)
        self.steps["limit"] = limits.take(test_of_step)
        self.steps["mask"] = 0xFF

        coder, rule, lowest = coder[planes], rule[planes], lowest[planes]
        lengths = sizes[coder] + 3
        starts = starts_of(lengths)
        ranks = np.arange(starts[-1]) - np.repeat(starts[:-1] + lowest, lengths)
        negative = starts_of(self.thresholds < 0)
        zero = (negative[firsts + sizes] - negative[firsts])[coder] - lowest
        default, missing = np.where(rule & DEFAULT_LEFT, 0, 0xFF), rule & MISSING_MASK
        ranks[starts[1:] - 2] = np.where(missing != MISSING_NONE, default, zero)
        ranks[starts[1:] - 1] = np.where(missing == MISSING_ZERO, default, zero)
        tables = np.minimum(np.maximum(ranks, 0), 0xFF).astype(np.uint8)
        self._add_planes(0, np.arange(len(planes)), coder, starts[:-1], tables)
        self.num_slots += len(planes)

    def _add_categorical(self, column: int, members: Array, splits: Array) -> None:
        tree = np.searchsorted(self.step_starts, members, "right") - 1
        size, coder = int(splits["threshold"].max()), sum(map(len, self._coders))
        self._coders.append(np.array([(column, 0, size, True)], CODER))

        # Planes come into use in order and then are done with, so they take turns in a few slots.
        slots = int(np.bincount(tree).max()) // 8 + 2
        place = np.arange(len(members))
        self.steps["slot"][members] = self.num_slots + place // 8 % slots
        self.steps["mask"][members] = 1 << place % 8

        planes = np.arange((len(members) + 7) // 8)
        tables = np.full((len(planes), size + 2), 0xFF, np.uint8)
        _clear_left_bits(splits, self._packed.words, tables)
        self._add_planes(tree[::8], planes % slots, coder, planes * (size + 2), tables.ravel())
        self.num_slots += slots


def _records(dtype: np.dtype[np.void], *fields: Array | int) -> Array:
    records = np.empty(len(np.asarray(fields[1])), dtype)
    for name, values in zip(dtype.names or (), fields, strict=True):
        records[name] = values
    return records


@kernel
def _label_rows(
    splits: Array, split_starts: Array, roots: Array, leaf_values: Array, step_starts: Array,
    steps: Array, split_of_step: Array, exits: Array, exit_values: Array, labels: Array,
) -> None:  # fmt: skip
    """Choose each tree's swept splits: none, if a child is numbered before its parent."""
    for tree in range(len(roots)):
        first, first_step = split_starts[tree], step_starts[tree]
        count = min(split_starts[tree + 1] - first, MOST_STEPS)
        for index in range(first, split_starts[tree + 1]):
            left, right = splits[index].children[0], splits[index].children[1]
            if min(np.uint32(left), np.uint32(right)) < index:
                count = 0
        step_starts[tree + 1] = first_step + count

        # A label's last node to be written here is the one that it stands for in the end.
        first_label = first_step + tree
        exits[first_label], labels[0] = roots[tree], 0
        for number in range(count):
            steps[first_step + number].parent = labels[number]
            split_of_step[first_step + number] = first + number
            for side in range(2):
                child = splits[first + number].children[side]
                label = number + 1 if side else np.int64(labels[number])
                exits[first_label + label] = child
                swept = np.uint64(child - first) < np.uint64(count)
                labels[choose(swept, child - first, MOST_STEPS)] = label
        for label in range(first_label, first_label + count + 1):
            if exits[label] < 0:
                exit_values[label] = leaf_values[~exits[label]]


@kernel
def _number_tests(
    splits: Array, decision_types: Array, split_of_step: Array, places: Array,
    test_of_step: Array, examples: Array,
) -> int:  # fmt: skip
    """Number the distinct numeric tests, with an example split of each; categorical ones get -1.

    `places` is an empty hash table, whose length is a power of two.
    """
    count, mask = 0, np.uint64(len(places) - 1)
    for step in range(len(split_of_step)):
        index = split_of_step[step]
        split, decision = splits[index], decision_types[index]
        test_of_step[step] = -1
        if split.categorical:
            continue
        place = draw_bits(float_bits(split.threshold), 16 * split.column + decision) & mask
        while places[place]:
            example = examples[places[place] - 1]
            same = splits[example].column == split.column and decision_types[example] == decision
            if same and splits[example].threshold == split.threshold:
                break
            place = place + np.uint64(1) & mask
        if not places[place]:
            examples[count] = index
            count += 1
            places[place] = count
        test_of_step[step] = places[place] - 1
    return count


@kernel
def _clear_left_bits(splits: Array, words: Array, tables: Array) -> None:
    """Split `i` owns bit `i % 8` of table `i // 8`."""
    for index in range(len(splits)):
        for place in range(np.int64(splits[index].threshold) // 32):
            word = np.uint64(words[splits[index].first_word + place])
            while word:
                tables[index // 8, 32 * place + lowest_bit(word)] ^= 1 << index % 8
                word &= word - np.uint64(1)
