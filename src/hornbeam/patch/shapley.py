"""The Shapley values that `pred_contrib` does not give: interactions, and against a background.

A tree is a sum over its leaves, and a leaf is a product with one factor for each feature on its
path. If the feature is known, the factor is 1 or 0, by whether the row follows the path at that
feature's splits. If not, it is the share of training rows that do (path-dependent), or whether a
background row does (interventional). The Shapley values of a product have a closed form. Rows that
follow a path at the same features share their values, so each such pattern is worked out once.

Results are by the model's input columns, and have a last axis for its outputs.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import beta

from hornbeam.errors import ParameterError
from hornbeam.model import tree as bits
from hornbeam.model.model import Model
from hornbeam.model.scoring.quadrature import gauss_legendre
from hornbeam.model.tree import Tree
from hornbeam.runtime.kernel import Array


class _Leaf(NamedTuple):
    output: int
    value: float
    follows: Array  # for each row and each feature on the path, whether the row follows it
    fractions: Array  # for each such feature, the share of training rows that do
    columns: Array  # the inputs that those features come from
    shares: Array  # how much of each feature's credit goes to each of `columns`


def interactions(model: Model, rows: Array) -> Array:
    """Path-dependent interaction values of transformed rows: (rows, columns, columns, outputs)."""
    width = len(model.feature_names)
    total = np.zeros((model.forest.trees_per_round, width, width, len(rows)))
    for leaf in _leaves(model, rows):
        patterns, pattern_of_row, _ = _distinct(leaf.follows)
        values = leaf.shares.T @ _product_interactions(patterns, leaf.fractions) @ leaf.shares
        by_pair = leaf.value * values.transpose(1, 2, 0)
        total[leaf.output, leaf.columns[:, None], leaf.columns] += by_pair[..., pattern_of_row]
    return total.T


def _product_interactions(known: Array, unknown: Array) -> Array:
    """A value is an integral, over the chance that each other feature is known, of a polynomial."""
    chances, weights = gauss_legendre(len(unknown) // 2 + 1)
    gains = (known - unknown)[..., None]
    factors = unknown[:, None] + gains * chances
    relative = np.divide(gains, factors, out=np.zeros_like(factors), where=factors > 0)
    weighted = relative * (factors.prod(axis=1) * weights)[:, None]
    pairs: Array = weighted @ relative.transpose(0, 2, 1) / 2
    diagonal = np.arange(len(unknown))
    pairs[:, diagonal, diagonal] += weighted.sum(axis=2) - pairs.sum(axis=2)
    return pairs


def interventional(model: Model, rows: Array, background: Array) -> Array:
    """Mean SHAP values against each background row, both transformed: (rows, columns, outputs)."""
    total = np.zeros((model.forest.trees_per_round, len(model.feature_names), len(rows)))
    for leaf in _leaves(model, np.vstack([rows, background])):
        own, pattern_of_row, _ = _distinct(leaf.follows[: len(rows)])
        other, _, counts = _distinct(leaf.follows[len(rows) :])
        # A pair reaches the leaf if the features that only the row follows are all known, those
        # that only the background follows are all unknown, and there is none that neither follows.
        must_know, must_not = own @ (1 - other).T, (1 - own) @ other.T
        weight = ((1 - own) @ (1 - other).T == 0) * counts * leaf.value / len(background)
        credit = (weight * beta(np.maximum(must_know, 1), must_not + 1)) @ (1 - other)
        blame = (weight * beta(must_know + 1, np.maximum(must_not, 1))) @ other
        values = (own * credit - (1 - own) * blame) @ leaf.shares
        total[leaf.output, leaf.columns] += values.T[:, pattern_of_row]
    return total.T


def expected_values(model: Model, background: Array | None = None) -> Array:
    """Each output's mean raw score, over the background or else over the training rows."""
    total = np.zeros(model.forest.trees_per_round)
    rows = np.empty((0, len(model.pipeline.origins))) if background is None else background
    for position, tree in enumerate(model.forest.trees):
        if background is None:
            counts = tree.leaf_count if tree.num_leaves > 1 else None
            total[position % len(total)] += np.average(tree.leaf_value, weights=counts)
            continue
        for value, path in _paths(tree, rows):
            reached = np.all([follows for follows, _ in path.values()], axis=0)
            total[position % len(total)] += value * reached.mean()
    return total


def _distinct(follows: Array) -> tuple[Array, Array, Array]:
    """The distinct rows as floats, each row's position among them, and their counts."""
    packed = np.ascontiguousarray(np.packbits(follows, axis=1))
    _, first, inverse, counts = np.unique(
        packed.view(f"V{packed.shape[1]}")[:, 0],
        return_index=True, return_inverse=True, return_counts=True,
    )  # fmt: skip
    return follows[first].astype(np.float64), inverse, counts


def _leaves(model: Model, rows: Array) -> Iterator[_Leaf]:
    origins, outputs = model.pipeline.origins, model.forest.trees_per_round
    for position, tree in enumerate(model.forest.trees):
        if tree.linear is not None and len(tree.linear.features):
            raise ParameterError("SHAP values are not defined for linear trees.")
        for value, path in _paths(tree, rows) if tree.num_leaves > 1 else ():
            follows, fractions = (np.array(each) for each in zip(*path.values(), strict=True))
            columns, shares = _shares([origins[feature] for feature in path])
            yield _Leaf(position % outputs, value, follows.T, fractions, columns, shares)


def _shares(origins: Sequence[tuple[int, ...]]) -> tuple[Array, Array]:
    columns = sorted({column for own in origins for column in own})
    shares = [[(column in own) / len(own) for column in columns] for own in origins]
    return np.array(columns), np.array(shares)


_Path = dict[int, tuple[Array, float]]  # by feature: which rows follow, and the training share


def _paths(tree: Tree, rows: Array) -> Iterator[tuple[float, _Path]]:
    """Each leaf's value and path."""
    pending: list[tuple[int, _Path]] = [(0 if tree.num_leaves > 1 else ~0, {})]
    while pending:
        node, path = pending.pop()
        if node < 0:
            yield float(tree.leaf_value[~node]), path
            continue
        feature = int(tree.split_feature[node])
        left = _goes_left(tree, node, rows[:, feature])
        follows, fraction = path.get(feature, (True, 1.0))
        for child, side in (
            (int(tree.left_child[node]), left),
            (int(tree.right_child[node]), ~left),
        ):
            count = tree.leaf_count[~child] if child < 0 else tree.internal_count[child]
            share = count / max(tree.internal_count[node], 1)
            pending.append((child, {**path, feature: (follows & side, fraction * share)}))


def _goes_left(tree: Tree, split: int, values: Array) -> Array:
    decision, is_nan = int(tree.decision_type[split]), np.isnan(values)
    if decision & bits.CATEGORICAL:
        return np.isin(np.trunc(values), tree.left_categories(split))
    is_zero = is_nan | (np.abs(values) <= bits.ZERO_THRESHOLD)
    left: Array = np.where(is_zero, 0.0, values) <= tree.threshold[split]
    if kind := decision & bits.MISSING_MASK:
        left[is_nan if kind == bits.MISSING_NAN else is_zero] = decision & bits.DEFAULT_LEFT
    return left
