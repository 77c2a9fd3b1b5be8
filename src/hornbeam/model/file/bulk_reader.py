"""Reading and checking hundreds of trees at once, a key at a time.

It takes only intact trees, written as Hornbeam and LightGBM write them. Anything else raises
`IrregularError`, and is left to `tree_text.read_tree`, which reads it or says what is wrong.
"""

import itertools

import numpy as np

from hornbeam.model.file.fields import INT32_MAX
from hornbeam.model.file.number_lists import POWERS_OF_TEN, locate_keys, read_floats, read_integers
from hornbeam.model.file.tree_text import MOST_ROWS
from hornbeam.model.tree import ARRAYS, CATEGORICAL, MISSING_MASK, LinearLeaves, Tree
from hornbeam.model.tree_table import TreeTable, starts_of
from hornbeam.runtime.kernel import Array, kernel

_KEYS = (
    "Tree", "num_leaves", "num_cat", *ARRAYS, "is_linear", "leaf_const", "num_features",
    "leaf_features", "leaf_coeff", "shrinkage",
)  # fmt: skip
_KEY_BYTES = np.array([list(f"{key}=".ljust(20).encode()) for key in _KEYS], np.uint8)


class IrregularError(Exception):
    """The text is damaged, or only unusual."""


def _require(condition: object) -> None:
    if not condition:
        raise IrregularError


class BulkFields:
    """The lines of consecutive trees. A key's values come end to end, `counts[i]` of tree `i`."""

    def __init__(self, text: Array, line_ends: Array) -> None:
        self._text = text
        starts = np.full((len(_KEYS), len(line_ends) // 4 + 1), -1)
        self.num_trees = locate_keys(text, line_ends, _KEY_BYTES, starts)
        _require(self.num_trees > 0)
        self._starts = dict(zip(_KEYS, starts[:, : self.num_trees], strict=True))
        self.one_each = np.ones(self.num_trees, np.int64)

    def has(self, key: str) -> Array:
        """For each tree, whether it has the key."""
        return np.asarray(self._starts[key] >= 0)

    def has_values(self, key: str) -> Array:
        found: Array = self.has(key) & (self._text[self._starts[key]] != ord("\n"))
        return found

    def integers(
        self, key: str, counts: Array, low: int, high: int, dtype: type = np.int64
    ) -> Array:
        starts, values = self._lines(key, counts), np.empty(counts.sum(), np.int64)
        _require(read_integers(self._text, starts, counts, values))
        _require(not len(values) or (low <= values.min() and values.max() <= high))
        return values.astype(dtype, copy=False)

    def floats(self, key: str, counts: Array, *, finite: bool = False) -> Array:
        starts, values = self._lines(key, counts), np.empty(counts.sum())
        unread = np.empty((len(values), 2), np.int64)
        num_unread = read_floats(self._text, starts, counts, POWERS_OF_TEN, values, unread)
        _require(num_unread >= 0)
        if num_unread:
            text = self._text.data
            try:
                rest = [float(text[start:stop]) for start, stop in unread[:num_unread].tolist()]
            except ValueError:
                raise IrregularError from None
            values[np.isnan(values)] = rest
            _require(not finite or np.isfinite(rest).all())
        return values

    def _lines(self, key: str, counts: Array) -> Array:
        """Where each tree's values start. The text's last line break stands in for a lost line."""
        _require(counts.sum() <= len(self._text))
        return np.where(self.has(key), self._starts[key], len(self._text) - 1)


def read_trees(fields: BulkFields, num_features: int) -> list[Tree]:
    leaves = fields.integers("num_leaves", fields.one_each, 1, INT32_MAX)
    splits = leaves - 1
    leaf_value = fields.floats("leaf_value", leaves, finite=True)

    def weights(key: str, counts: Array) -> Array:
        present = fields.has_values(key)
        values = np.zeros(counts.sum())
        values[np.repeat(present, counts)] = fields.floats(key, counts * present)
        return values

    threshold = fields.floats("threshold", splits)
    decision_type = fields.integers("decision_type", splits, 0, MISSING_MASK - 1, np.int8)
    left = fields.integers("left_child", splits, -INT32_MAX, INT32_MAX, np.int32)
    right = fields.integers("right_child", splits, -INT32_MAX, INT32_MAX, np.int32)
    _require(_are_trees(splits, left, right, np.empty(2 * leaves.max(), np.int32)))
    num_sets = fields.integers("num_cat", fields.one_each, 0, INT32_MAX)
    _require(not np.isnan(threshold).any())
    categorical = np.flatnonzero(decision_type & CATEGORICAL)
    chosen, limit = threshold[categorical], np.repeat(num_sets, splits)[categorical]
    _require(((chosen >= 0) & (chosen < limit) & (chosen == np.floor(chosen))).all())

    by_split, by_leaf = starts_of(splits), starts_of(leaves)
    arrays = (
        (fields.integers("split_feature", splits, 0, num_features - 1, np.int32), by_split),
        (fields.floats("split_gain", splits), by_split),
        (threshold, by_split),
        (decision_type, by_split),
        (left, by_split),
        (right, by_split),
        (leaf_value, by_leaf),
        (weights("leaf_weight", leaves), by_leaf),
        (fields.integers("leaf_count", leaves, 0, MOST_ROWS), by_leaf),
        (fields.floats("internal_value", splits), by_split),
        (weights("internal_weight", splits), by_split),
        (fields.integers("internal_count", splits, 0, MOST_ROWS), by_split),
        *_category_sets(fields, num_sets),
    )
    return TreeTable(dict(zip(ARRAYS, arrays, strict=True))).trees(
        fields.floats("shrinkage", fields.one_each).tolist(),
        _linear_leaves(fields, leaves, num_features),
    )


def _slices(counts: Array) -> list[slice]:
    return list(itertools.starmap(slice, itertools.pairwise(starts_of(counts).tolist())))


def _category_sets(fields: BulkFields, num_sets: Array) -> list[tuple[Array, Array]]:
    """All the trees' `cat_boundaries` and `cat_threshold`, and where each tree's start."""
    listed = fields.integers("cat_boundaries", num_sets + (num_sets > 0), 0, INT32_MAX)
    boundaries = np.zeros((num_sets + 1).sum(), np.int32)
    boundaries[np.repeat(num_sets > 0, num_sets + 1)] = listed
    starts = starts_of(num_sets + 1)
    falls = np.diff(boundaries, append=0) < 0
    falls[starts[1:] - 1] = False
    _require(not falls.any() and not boundaries[starts[:-1]].any())
    num_words = boundaries[starts[1:] - 1].astype(np.int64)
    words = fields.integers("cat_threshold", num_words, 0, 2**32 - 1, np.uint32)
    return [(boundaries, starts), (words, starts_of(num_words))]


def _linear_leaves(
    fields: BulkFields, leaves: Array, num_features: int
) -> list[LinearLeaves | None]:
    said = fields.has("is_linear") | fields.has("leaf_const")
    is_linear = np.zeros(len(leaves), np.int64)
    is_linear[said] = fields.integers("is_linear", said.astype(np.int64), 0, 1)
    if not is_linear.any():
        return [None] * len(leaves)
    counts = leaves * is_linear
    offsets = starts_of(fields.integers("num_features", counts, 0, num_features))
    terms = np.diff(offsets[starts_of(counts)])
    constant = fields.floats("leaf_const", counts, finite=True)
    features = fields.integers("leaf_features", terms, 0, num_features - 1, np.int32)
    coefficients = fields.floats("leaf_coeff", terms, finite=True)
    return [
        LinearLeaves(
            constant[own],
            (offsets[own.start : own.stop + 1] - own_terms.start).astype(np.int32),
            features[own_terms],
            coefficients[own_terms],
        )
        if own.stop > own.start
        else None
        for own, own_terms in zip(_slices(counts), _slices(terms), strict=True)
    ]


@kernel
def _are_trees(split_counts: Array, left: Array, right: Array, scratch: Array) -> bool:
    """Whether in each tree every node but the root has one parent, and the root leads to all."""
    first = 0
    for splits in split_counts:
        # `scratch` first marks the nodes seen, from leaf `splits` up to the last split.
        for node in range(2 * splits + 1):
            scratch[node] = 0
        scratch[splits + 1] = 1
        for split in range(first, first + splits):
            for child in (left[split], right[split]):
                if not -splits - 1 <= child < splits or scratch[child + splits + 1]:
                    return False
                scratch[child + splits + 1] = 1
        # Then it lists the splits reached.
        scratch[0], reached, done = 0, min(splits, 1), 0
        while done < reached:
            split = first + scratch[done]
            for child in (left[split], right[split]):
                scratch[reached] = child
                reached += child >= 0
            done += 1
        if reached != splits:
            return False
        first += splits
    return True
