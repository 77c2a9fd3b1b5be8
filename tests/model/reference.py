"""Plain, slow statements of what prediction means."""

import itertools
import math
from fractions import Fraction

import numpy as np

ZERO = float(np.float32(1e-35))


def child(tree, split, row):
    value = float(row[tree.split_feature[split]])
    if abs(value) <= ZERO:
        value = 0.0
    decision = int(tree.decision_type[split])
    missing = ("none", "zero", "nan")[decision >> 2]
    if decision & 1:
        index = int(tree.threshold[split])
        words = tree.cat_threshold[tree.cat_boundaries[index] : tree.cat_boundaries[index + 1]]
        code = int(value) if math.isfinite(value) else -1
        left = 0 <= code < 32 * len(words) and int(words[code // 32]) >> code % 32 & 1
    else:
        if math.isnan(value) and missing != "nan":
            value = 0.0
        takes_default = math.isnan(value) or (missing == "zero" and value == 0)
        left = decision & 2 if takes_default else value <= tree.threshold[split]
    return int(tree.left_child[split] if left else tree.right_child[split])


def leaf_of(tree, row):
    node = 0 if tree.num_leaves > 1 else ~0
    while node >= 0:
        node = child(tree, node, row)
    return ~node


def leaves(trees, rows):
    return np.array([[leaf_of(tree, row) for tree in trees] for row in rows.tolist()])


def raw_scores(trees, classes, rows, start=0.0):
    scores = np.zeros((classes, len(rows))) + start
    for index, (tree, found) in enumerate(zip(trees, leaves(trees, rows).T, strict=True)):
        scores[index % classes] += tree.leaf_value[found]
    return scores


def expected_output(tree, row, known, node):
    """The mean output over the training rows' ways through splits on features not in `known`."""
    if node < 0:
        return tree.leaf_value[~node]
    if tree.split_feature[node] in known:
        return expected_output(tree, row, known, child(tree, node, row))
    children = tree.left_child[node], tree.right_child[node]
    counts = [tree.internal_count[c] if c >= 0 else tree.leaf_count[~c] for c in children]
    outputs = [expected_output(tree, row, known, c) for c in children]
    return np.average(outputs, weights=counts if sum(counts) else None)


def shapley_values(trees, row):
    """Shapley's definition, over every subset of the features; lastly the mean output."""
    width = len(row)
    subsets = [
        frozenset(s) for n in range(width + 1) for s in itertools.combinations(range(width), n)
    ]
    worth = {
        known: sum(expected_output(t, row, known, 0 if t.num_leaves > 1 else ~0) for t in trees)
        for known in subsets
    }
    values = [
        sum(
            (worth[known | {feature}] - worth[known]) / (width * math.comb(width - 1, len(known)))
            for known in subsets
            if feature not in known
        )
        for feature in range(width)
    ]
    return np.array([*values, worth[frozenset()]])


def exact_path_values(tree, row):
    """One tree's Shapley values, leaf by leaf in fractions, for paths too long for subsets."""
    values = [Fraction(0)] * len(row)

    def visit(node, path):
        if node >= 0:
            feature, taken = int(tree.split_feature[node]), child(tree, node, row)
            cover, follows = path.get(feature, (1, 1))
            for below in (int(tree.left_child[node]), int(tree.right_child[node])):
                count = tree.internal_count[below] if below >= 0 else tree.leaf_count[~below]
                share = Fraction(int(count), int(tree.internal_count[node]))
                visit(below, path | {feature: (cover * share, follows * (below == taken))})
            return
        by_size = np.array([Fraction(1)])  # the leaf's weight, summed over known sets of each size
        for cover, follows in path.values():
            by_size = np.append(by_size * cover, 0) + np.append(0, by_size * follows)
        for feature, (cover, follows) in path.items():
            total, carried = 0, 0
            for size in range(len(path)):
                carried = (by_size[size] - follows * carried) / cover
                total += carried / (len(path) * math.comb(len(path) - 1, size))
            values[feature] += total * (follows - cover) * Fraction(tree.leaf_value[~node])

    visit(0, {})
    return np.array(values, float)
