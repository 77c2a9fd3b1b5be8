"""Trees recast so that every split is a comparison of bytes.

A *coder* turns a column's values into small integers: a number becomes its rank among the
thresholds that the trees use on that column, and a category stays its code. A *plane* is a byte for
each row, looked up from the codes in a table. One numeric plane serves 255 thresholds that treat
missing values alike, and one categorical plane holds the answers of 8 splits, a bit each. Either
way a row goes right if `(byte & mask) > limit`.

Every row of a tree starts with label 0. Split `i` concerns the rows that have its `parent` label,
and gives label `i + 1` to those that go right. A label must fit a byte, so only a tree's first 255
splits are swept. `exits` says which node each label stands for in the end.
"""

import numpy as np

from hornbeam.model.scoring.packed import PackedTrees
from hornbeam.model.tree import DEFAULT_LEFT, MISSING_MASK, MISSING_NONE, MISSING_ZERO
from hornbeam.model.tree_table import starts_of
from hornbeam.runtime.kernel import Array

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
    splits = packed.splits[packed.splits["categorical"]]
    widest = np.zeros(len(packed.features))
    np.maximum.at(widest, splits["column"], splits["threshold"])
    return float(widest[splits["column"]].sum()) / 8


class SweepPlan:
    def __init__(self, packed: PackedTrees) -> None:
        self._packed = packed
        counts = _swept_counts(packed)
        self.step_starts = starts_of(counts)
        self._tree = np.repeat(np.arange(len(counts)), counts)
        self._number = np.arange(len(self._tree)) - self.step_starts[self._tree]
        swept = packed.split_starts[self._tree] + self._number
        self._splits = packed.splits[swept]
        self._decision_types = packed.decision_types[swept]
        self.steps = np.zeros(len(swept), STEP)
        self.is_deep = counts < packed.split_counts
        self._assign_labels(counts)

        self.num_slots = 0
        self._coders: list[tuple[int, int, int, bool]] = []
        self._fills: list[tuple[int, int, int, int]] = []
        self._thresholds, self._tables = [np.empty(0)], [np.empty(0, np.uint8)]
        self._num_thresholds = self._table_bytes = 0
        key = 2 * self._splits["column"].astype(np.int64) + self._splits["categorical"]
        order = np.argsort(key, kind="stable")
        keys, firsts = np.unique(key[order], return_index=True)
        for group, members in zip(keys.tolist(), np.split(order, firsts)[1:], strict=True):
            (self._add_categorical if group % 2 else self._add_numeric)(group // 2, members)
        self.coders = np.array(self._coders, CODER)
        self.fills = np.array(sorted(self._fills), FILL)
        self.thresholds = np.concatenate(self._thresholds)
        self.tables = np.concatenate(self._tables)
        del self._thresholds, self._tables, self._splits, self._fills

    def _assign_labels(self, counts: Array) -> None:
        packed, tree = self._packed, self._tree
        children = self._splits["children"]
        number = children - packed.split_starts[tree, None]
        is_swept = (children >= 0) & (number < counts[tree, None])
        child_step = number + self.step_starts[tree, None]

        # A split's rows bear the label made by its nearest ancestor that they left to the right.
        made, heir_of = np.zeros(len(tree), np.int64), np.arange(len(tree))
        made[child_step[is_swept[:, 1], 1]] = self._number[is_swept[:, 1]] + 1
        heir_of[child_step[is_swept[:, 0], 0]] = np.flatnonzero(is_swept[:, 0])
        for _ in range(MOST_STEPS.bit_length()):
            heir_of = heir_of[heir_of]
        self.steps["parent"] = made[heir_of]

        first_label = self.step_starts + np.arange(len(counts) + 1)
        labels = np.stack([made[heir_of], self._number + 1], axis=1) + first_label[tree, None]
        self.exits = np.empty(first_label[-1], np.int32)
        self.exits[first_label[:-1]] = packed.roots
        self.exits[labels[~is_swept]] = children[~is_swept]
        self.exit_values = packed.leaf_values[np.where(self.exits < 0, ~self.exits, 0)]

    def _add_plane(self, tree: int, slot: int, table: Array) -> None:
        self._fills.append((tree, slot, len(self._coders) - 1, self._table_bytes))
        self._tables.append(table)
        self._table_bytes += len(table)

    def _add_numeric(self, column: int, members: Array) -> None:
        thresholds, rank = np.unique(self._splits["threshold"][members], return_inverse=True)
        self._coders.append((column, self._num_thresholds, len(thresholds), False))
        self._thresholds.append(thresholds)
        self._num_thresholds += len(thresholds)

        rule = self._decision_types[members] & (MISSING_MASK | DEFAULT_LEFT)
        rule[rule == DEFAULT_LEFT] = MISSING_NONE
        planes, plane_of = np.unique(rank // _BYTE_RANKS * 16 + rule, return_inverse=True)
        self.steps["slot"][members] = self.num_slots + plane_of
        self.steps["mask"][members] = 0xFF
        self.steps["limit"][members] = rank % _BYTE_RANKS

        ranks = np.arange(len(thresholds) + 3)
        ranks[-2:] = np.searchsorted(thresholds, 0.0)
        for plane in planes.tolist():
            table = np.minimum(np.maximum(ranks - plane // 16 * _BYTE_RANKS, 0), 0xFF)
            default = 0 if plane & DEFAULT_LEFT else 0xFF
            if plane & MISSING_MASK != MISSING_NONE:
                table[-2] = default
            if plane & MISSING_MASK == MISSING_ZERO:
                table[-1] = default
            self._add_plane(0, self.num_slots, table.astype(np.uint8))
            self.num_slots += 1

    def _add_categorical(self, column: int, members: Array) -> None:
        splits, tree = self._splits[members], self._tree[members]
        size = int(splits["threshold"].max())
        self._coders.append((column, 0, size, True))

        # Planes come into use in order and then are done with, so they take turns in a few slots.
        slots = int(np.bincount(tree).max()) // 8 + 2
        place = np.arange(len(members))
        self.steps["slot"][members] = self.num_slots + place // 8 % slots
        self.steps["mask"][members] = 1 << place % 8

        tables = np.full(((len(members) + 7) // 8, size + 2), 0xFF, np.uint8)
        word = np.arange(size // 32)
        for bit in range(8):
            sets = splits[bit::8, None]
            present = 32 * word < sets["threshold"]
            words = np.zeros(present.shape, "<u4")
            words[present] = self._packed.words[(sets["first_word"] + word)[present]]
            left = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")
            tables[: len(sets), :size] ^= left * np.uint8(1 << bit)
        for plane, table in enumerate(tables):
            self._add_plane(int(tree[8 * plane]), self.num_slots + plane % slots, table)
        self.num_slots += slots


def _swept_counts(packed: PackedTrees) -> Array:
    """How many splits of each tree are swept: none, if a child is numbered before its parent."""
    children = packed.splits["children"]
    backward = (children >= 0) & (children < np.arange(len(children))[:, None])
    counts: Array = np.minimum(packed.split_counts, MOST_STEPS)
    counts[packed.tree_of_split[backward.any(axis=1)]] = 0
    return counts
