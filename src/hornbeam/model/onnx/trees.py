"""A forest's raw scores in ONNX, by `TreeEnsemble` nodes that only compare with thresholds.

Runtimes expand a split on a set of categories into one split for each member, copying the subtree
each time. So a set is looked up beforehand, into a column of its own that holds 0 for left and 1
for right. The trees are cut into groups, to bound the number of such columns alive at once.
"""

import functools
import operator
from collections.abc import Iterator, Sequence

import numpy as np

from hornbeam.model.onnx.graph import Value
from hornbeam.model.scoring.packed import PackedTrees
from hornbeam.model.tree import CATEGORICAL, MISSING_MASK, MISSING_ZERO, ZERO_THRESHOLD, Tree
from hornbeam.runtime.kernel import Array

_SETS_IN_A_GROUP = 256
_LINEAR_TREES_IN_A_GROUP = 32
_ABOVE_ZERO = float(np.nextafter(ZERO_THRESHOLD, 1))
_AT_OR_BELOW, _SUM = 0, 1  # ONNX's numbers for this test, and this way to combine trees
_NAN_TURNS_RIGHT = 0b10000


def raw_scores(features: Value, num_features: int, trees: Sequence[Tree], outputs: int) -> Value:
    """Of shape (rows, outputs), for `features` of shape (rows, num_features)."""
    features = (abs(features) < _ABOVE_ZERO).where(0.0, features)
    trees = trees or [Tree.constant(0.0)] * outputs
    scores = (
        _scores_of(features, PackedTrees(trees[group], num_features), group.start, outputs)
        for group in _groups(trees)
    )
    return functools.reduce(operator.add, scores)


def _groups(trees: Sequence[Tree]) -> Iterator[slice]:
    start = sets = linear = 0
    for stop, tree in enumerate(trees, 1):
        sets += len(tree.cat_boundaries) - 1
        linear += tree.linear is not None
        full = sets >= _SETS_IN_A_GROUP or (linear and stop - start >= _LINEAR_TREES_IN_A_GROUP)
        if full or stop == len(trees):
            yield slice(start, stop)
            start, sets, linear = stop, 0, 0


def _scores_of(features: Value, packed: PackedTrees, first_tree: int, outputs: int) -> Value:
    num_trees = len(packed.trees)
    tree_of_leaf = np.repeat(np.arange(num_trees), packed.split_counts + 1)
    targets = (first_tree + np.arange(num_trees)) % outputs
    if packed.linear is None:
        return _ensemble(features, packed, packed.leaf_values, targets[tree_of_leaf], outputs)

    linear, numbers = packed.linear, np.arange(len(tree_of_leaf), dtype=np.float64)
    leaves = _ensemble(features, packed, numbers, tree_of_leaf, num_trees).cast(np.int64)
    # A leaf that has fewer terms than others reads the rest from an added column of zeros.
    padded = features.columns(packed.features).apply("Pad", [0, 0, 0, 1])
    total, sizes = leaves.look_up(linear.constant), np.diff(linear.offsets)
    missing = None
    for term in range(sizes.max()):
        place = np.where(term < sizes, linear.offsets[:-1] + term, -1)
        columns = leaves.look_up(np.append(linear.features, len(packed.features))[place])
        values = padded.apply("GatherElements", columns, axis=1)
        total += values * leaves.look_up(np.append(linear.coefficients, 0.0)[place])
        is_nan = values.apply("IsNaN")
        missing = is_nan if missing is None else is_nan.apply("Or", missing)
    if missing is not None:
        total = missing.where(leaves.look_up(packed.leaf_values), total)
    by_output = [
        total.columns(np.flatnonzero(targets == output)).apply("ReduceSum", [1])
        for output in range(outputs)
    ]
    return features.graph.side_by_side(by_output)


def _ensemble(
    features: Value, packed: PackedTrees, weights: Array, targets: Array, num_targets: int
) -> Value:
    """For each target, the sum of the `weights` of its leaves that a row reaches."""
    splits = packed.splits
    matrix, columns = _tested_columns(features, packed)
    thresholds = np.where(splits["categorical"], 0.5, splits["threshold"])
    nan_left = splits["turns"] & _NAN_TURNS_RIGHT == 0

    # A tree must have a split, so a lone leaf gets one that leads to it both ways.
    roots, lone = packed.roots.copy(), packed.roots < 0
    children = np.vstack([splits["children"], np.column_stack([roots[lone]] * 2)])
    roots[lone] = np.arange(len(splits), len(children))
    extra = 0, int(lone.sum())
    nodes = np.where(children < 0, ~children, children)
    return matrix.apply(
        "TreeEnsemble",
        n_targets=num_targets,
        aggregate_function=_SUM,
        tree_roots=roots.tolist(),
        nodes_modes=np.full(len(children), _AT_OR_BELOW, np.uint8),
        nodes_featureids=np.pad(columns, extra).tolist(),
        nodes_splits=np.pad(thresholds, extra),
        nodes_missing_value_tracks_true=np.pad(nan_left, extra).astype(int).tolist(),
        nodes_truenodeids=nodes[:, 0].tolist(),
        nodes_trueleafs=(children[:, 0] < 0).astype(int).tolist(),
        nodes_falsenodeids=nodes[:, 1].tolist(),
        nodes_falseleafs=(children[:, 1] < 0).astype(int).tolist(),
        leaf_targetids=targets.tolist(),
        leaf_weights=weights,
    )


def _tested_columns(features: Value, packed: PackedTrees) -> tuple[Value, Array]:
    """`features` and after them the columns worked out for splits; and each split's column."""
    feature = packed.features[packed.splits["column"]]
    is_set = packed.decision_types & CATEGORICAL != 0
    parts, columns, width = [features], feature.astype(np.int64), packed.num_features

    zero_is_missing = ~is_set & (packed.decision_types & MISSING_MASK == MISSING_ZERO)
    if zero_is_missing.any():
        chosen, places = np.unique(feature[zero_is_missing], return_inverse=True)
        values = features.columns(chosen)
        parts.append(values.apply("Equal", 0.0).where(np.nan, values))
        columns[zero_is_missing], width = width + places, width + len(chosen)

    for position in np.unique(feature[is_set]).tolist():
        chosen = is_set & (feature == position)
        turns, places = _turns(features.columns([position]), packed.splits[chosen], packed.words)
        parts.append(turns)
        columns[chosen], width = width + places, width + int(places.max()) + 1
    return features.graph.side_by_side(parts), columns


def _turns(codes: Value, splits: Array, words: Array) -> tuple[Value, Array]:
    """A column for each distinct set of these splits, and each split's place among them."""
    sets: dict[bytes, int] = {}
    places = [
        sets.setdefault(words[first : first + int(bits) // 32].astype("<u4").tobytes(), len(sets))
        for first, bits in splits[["first_word", "threshold"]].tolist()
    ]
    members = [
        np.flatnonzero(np.unpackbits(np.frombuffer(each, np.uint8), bitorder="little"))
        for each in sets
    ]
    # The table has a row for each code that is in some set, and a last one for any other value.
    known = np.unique(np.concatenate([[0], *members]))
    table = np.ones((len(known) + 1, len(sets)), np.uint8)
    for column, left in enumerate(members):
        table[np.searchsorted(known, left), column] = 0
    whole = ((codes > -1.0) & (codes < known[-1] + 1.0)).where(codes, -1.0).cast(np.int64)
    return whole.place_among(known).look_up(table).cast(np.float64), np.array(places)
