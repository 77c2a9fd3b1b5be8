"""A plain, slow learner: one leaf at a time, sums taken straight from the rows.

It shares the bins and the rounding of gradients with the package, and none of its kernels.
"""

import math
from dataclasses import dataclass

import numpy as np


@dataclass
class Leaf:
    rows: np.ndarray
    output: float
    depth: int = 0
    lower: float = -math.inf
    upper: float = math.inf


@dataclass
class Split:
    gain: float
    feature: int
    left_bins: list
    l2: float


def fixed_point(values):
    unit = 2.0 ** (math.frexp(np.abs(values).max())[1] - 29)
    return np.floor(values / unit + 0.5).astype(np.int64), unit


class ReferenceTree:
    """`splits` lists (feature, gain, left rows) in order; `leaves` is in LightGBM's numbering."""

    def __init__(self, data, grad, hess, rows, config):
        self.bins, self.c = data.bins, config
        self.columns = [data.column(f).astype(int) for f in range(data.num_features)]
        self.grad, self.hess = np.zeros((2, data.num_rows), np.int64)
        self.grad[rows], self.grad_unit = fixed_point(grad[rows])
        self.hess[rows], self.hess_unit = fixed_point(hess[rows])
        self.directions = config.monotone_constraints or [0] * data.num_features
        self.constrained = config.max_delta_step or config.path_smooth or any(self.directions)
        self.leaves, self.splits = [Leaf(rows, self.clipped_step(rows, config.lambda_l2))], []
        best = [self.best_split(self.leaves[0])]
        while len(self.leaves) < config.num_leaves and any(best):
            number = max(range(len(best)), key=lambda i: (best[i].gain if best[i] else 0, -i))
            left, right = self.children(self.leaves[number], best[number])
            self.splits.append((best[number].feature, best[number].gain, len(left.rows)))
            self.leaves[number], best[number] = left, self.best_split(left)
            self.leaves.append(right)
            best.append(self.best_split(right))

    def sums(self, rows):
        grad = int(self.grad[rows].sum()) * self.grad_unit
        hess = int(self.hess[rows].sum()) * self.hess_unit
        return grad - max(-self.c.lambda_l1, min(grad, self.c.lambda_l1)), hess

    def clipped_step(self, rows, l2):
        grad, hess = self.sums(rows)
        limit = self.c.max_delta_step or math.inf
        return max(-limit, min(-grad / (hess + l2), limit))

    def output(self, rows, l2, parent):
        output = self.clipped_step(rows, l2)
        if self.c.path_smooth:
            trust = len(rows) / self.c.path_smooth
            output = (output * trust + parent.output) / (trust + 1)
        return max(parent.lower, min(output, parent.upper))

    def gain(self, rows, l2, parent):
        grad, hess = self.sums(rows)
        if not self.constrained:
            return grad * grad / (hess + l2)
        output = self.output(rows, l2, parent)
        return -(2 * grad * output + (hess + l2) * output * output)

    def large_enough(self, rows):
        least_hess = max(self.c.min_sum_hessian_in_leaf, 0 if self.c.lambda_l2 else 1e-300)
        return len(rows) >= max(self.c.min_data_in_leaf, 1) and self.sums(rows)[1] >= least_hess

    def sides(self, leaf, feature, left_bins):
        goes_left = np.isin(self.columns[feature][leaf.rows], left_bins)
        return leaf.rows[goes_left], leaf.rows[~goes_left]

    def candidates(self, leaf, feature):
        """Sets of left bins with their L2 penalty, in the order that settles ties."""
        c, missing = self.c, int(self.bins.counts[feature]) - 1
        column = self.columns[feature][leaf.rows]
        if not self.bins.categorical[feature]:
            for threshold in sorted({0, *column[column < missing]}):
                yield list(range(threshold + 1)), c.lambda_l2
                yield [*range(threshold + 1), missing], c.lambda_l2
        elif missing + 1 <= c.max_cat_to_onehot:
            yield from (([number], c.lambda_l2) for number in range(missing))
        else:
            yield from (
                (bins, c.lambda_l2 + c.cat_l2) for bins in self.category_sets(leaf, feature)
            )

    def category_sets(self, leaf, feature):
        c, ratios = self.c, []
        for number in range(self.bins.counts[feature] - 1):
            rows = self.sides(leaf, feature, [number])[0]
            if len(rows) >= max(c.cat_smooth, 1):
                grad = int(self.grad[rows].sum()) * self.grad_unit
                ratios.append((grad / (self.sums(rows)[1] + c.cat_smooth), number))
        order = [number for _, number in sorted(ratios)]
        for ranked in (order, order[::-1]):
            last_size = 0
            for count in range(1, min(c.max_cat_threshold, (len(order) + 1) // 2) + 1):
                left, right = self.sides(leaf, feature, ranked[:count])
                group = min(len(left) - last_size, len(right))
                if self.large_enough(left) and group >= c.min_data_per_group:
                    last_size = len(left)
                    yield ranked[:count]

    def best_split(self, leaf):
        if 0 < self.c.max_depth <= leaf.depth:
            return None
        own = self.gain(leaf.rows, self.c.lambda_l2, leaf)
        floor = own + abs(own) * 2.0**-48 + self.c.min_gain_to_split
        best = None
        for feature, direction in enumerate(self.directions):
            most, found = floor, None
            for left_bins, l2 in self.candidates(leaf, feature):
                left, right = self.sides(leaf, feature, left_bins)
                if not (self.large_enough(left) and self.large_enough(right)):
                    continue
                if direction * (self.output(left, l2, leaf) - self.output(right, l2, leaf)) > 0:
                    continue
                gain = self.gain(left, l2, leaf) + self.gain(right, l2, leaf)
                if gain > most:
                    most, found = gain, Split(gain - floor, feature, left_bins, l2)
            if found and (best is None or found.gain > best.gain):
                best = found
        return best

    def children(self, leaf, split):
        left, right = (
            Leaf(rows, self.output(rows, split.l2, leaf), leaf.depth + 1, leaf.lower, leaf.upper)
            for rows in self.sides(leaf, split.feature, split.left_bins)
        )
        if direction := self.directions[split.feature]:
            low, high = (left, right) if direction > 0 else (right, left)
            low.upper = high.lower = (left.output + right.output) / 2
        return left, right
