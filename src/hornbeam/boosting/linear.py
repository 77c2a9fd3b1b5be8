"""Linear leaves: in each leaf, a ridge regression on the numeric features of its path."""

from dataclasses import replace

import numpy as np

from hornbeam.boosting.statistics.leaf_sums import leaf_sums
from hornbeam.columns.source import FeatureSource
from hornbeam.comm import LOR, SUM, Communicator
from hornbeam.data.bins import ZERO_TOLERANCE
from hornbeam.data.rows import to_host
from hornbeam.model.tree import CATEGORICAL, LinearLeaves, Tree
from hornbeam.runtime.kernel import Array, kernel

# A feature of which the earlier ones leave less than this share unexplained adds only noise.
_COLLINEAR = 1e-10
# A feature that is infinite in a leaf, or too large to square, gets no slope there.
_TOO_LARGE = 1e100


def path_terms(tree: Tree) -> list[list[int]]:
    """For each leaf, the numeric features that are split on above it."""
    above: dict[int, set[int]] = {-1: set()}
    terms: list[list[int]] = [[] for _ in range(tree.num_leaves)]
    for node, parent, _ in tree.preorder():
        if node < 0:
            terms[~node] = sorted(above[parent])
        elif tree.decision_type[node] & CATEGORICAL:
            above[node] = above[parent]
        else:
            above[node] = above[parent] | {int(tree.split_feature[node])}
    return terms


def _gather(source: FeatureSource, terms: Array, leaf_of_row: Array) -> Array:
    """(terms, rows): each row's values of its own leaf's features; 0 where `terms` is -1."""
    values = np.zeros((terms.shape[1], len(leaf_of_row)))
    start = 0
    for batch in source.batches():
        wanted, first = terms[leaf_of_row[start : start + batch.num_rows]], 0
        for part in batch.parts:
            rows, places = np.nonzero((wanted >= first) & (wanted < first + part.shape[1]))
            if len(rows):
                values[places, start + rows] = to_host(part[rows, wanted[rows, places] - first])
            first += part.shape[1]
        start += batch.num_rows
    values[np.abs(values) <= ZERO_TOLERANCE] = 0
    return values


@kernel
def _solve(system: Array, solution: Array) -> None:
    """Gaussian elimination of a symmetric system whose last column is its right-hand side.

    LAPACK's order of operations depends on the processor. A collinear unknown is left at 0.
    """
    size = len(solution)
    for i in range(size):
        solution[i] = system[i, i] * _COLLINEAR
    for i in range(size):
        if not system[i, i] > solution[i]:
            system[i, i] = np.inf
        for below in range(i + 1, size):
            factor = system[i, below] / system[i, i]
            for j in range(below, size + 1):
                system[below, j] -= factor * system[i, j]
    for i in range(size - 1, -1, -1):
        rest = system[i, size]
        for j in range(i + 1, size):
            rest -= system[i, j] * solution[j]
        solution[i] = rest / system[i, i]


def fit_linear_leaves(
    tree: Tree,
    terms: list[list[int]],
    source: FeatureSource,
    leaf_of_row: Array,
    gradients: tuple[Array, Array],
    ridge: float,
    comm: Communicator,
    threads: int,
    in_bag: Array | bool = True,
) -> Tree:
    """One Newton step on each leaf's `terms`, from the rows `in_bag`. Leaf -1 is no leaf."""
    leaves, width = tree.num_leaves, max(map(len, terms))
    padded = np.array([own + [-1] * (width - len(own)) for own in terms], np.int64)
    values = _gather(source, padded.reshape(leaves, width), leaf_of_row)
    places, rows = np.nonzero((np.abs(values) > _TOO_LARGE) & (leaf_of_row >= 0))
    unfit = np.zeros((width, leaves), bool)
    unfit[places, leaf_of_row[rows]] = True
    if (unfit := comm.allreduce(unfit, LOR)).any():
        values[unfit[:, leaf_of_row]] = 0
    leaf_of_row = np.where(np.isfinite(values).all(axis=0) & in_bag, leaf_of_row, -1)
    values[:, leaf_of_row < 0] = 0
    counts = comm.allreduce(np.bincount(leaf_of_row + 1, minlength=leaves + 1)[1:], SUM)

    # Centring keeps features such as timestamps from vanishing in their own squares.
    means = leaf_sums(values, leaf_of_row, leaves, comm, threads) / np.maximum(counts, 1)
    design = np.vstack([np.ones(len(leaf_of_row)), values - means[:, leaf_of_row]])
    grad, hess = gradients
    systems = np.zeros((leaves, width + 1, width + 2))
    for i, column in enumerate(design):
        products = np.vstack([design[i:] * (column * hess), -column * grad])
        systems[:, i, i:] = leaf_sums(products, leaf_of_row, leaves, comm, threads).T
        systems[:, i, i] += ridge if i else 0

    constant, features, coefficients, offsets = tree.leaf_value.copy(), [], [], [0]
    solution = np.empty(width + 1)
    for leaf, own in enumerate(terms):
        _solve(systems[leaf], solution)
        if counts[leaf] > len(own) > 0 and np.isfinite(solution).all():
            constant[leaf] = solution[0]
            for feature, slope, mean in zip(own, solution[1:], means[:, leaf], strict=False):
                if slope:
                    constant[leaf] -= slope * mean
                    features.append(feature)
                    coefficients.append(slope)
        offsets.append(len(features))
    arrays = (
        np.array(offsets, np.int32),
        np.array(features, np.int32),
        np.array(coefficients, float),
    )
    return replace(tree, linear=LinearLeaves(constant, *arrays))
