"""One tree's block of the model file. Kernels trust a tree, so reading checks all of it."""

import itertools
from collections.abc import Sequence

import numpy as np

from hornbeam.model.file.fields import INT32_MAX, Fields, spaced
from hornbeam.model.tree import ARRAYS, CATEGORICAL, MISSING_MASK, LinearLeaves, Tree
from hornbeam.model.tree_table import starts_of
from hornbeam.runtime.kernel import Array

MOST_ROWS = 2**61


def write_tree(tree: Tree, index: int, spelled: Sequence[str] | None = None) -> str:
    """`spelled` is the text of each of `ARRAYS`, if the caller has it."""
    spelled = spelled or [spaced(getattr(tree, name)) for name in ARRAYS]
    num_sets = len(tree.cat_boundaries) - 1
    lines = [f"Tree={index}", f"num_leaves={tree.num_leaves}", f"num_cat={num_sets}"]
    names = ARRAYS if num_sets else ARRAYS[:-2]
    lines += [f"{name}={text}" for name, text in zip(names, spelled, strict=False)]
    lines.append(f"is_linear={int(tree.linear is not None)}")
    if (linear := tree.linear) is not None:
        terms = [slice(*ends) for ends in itertools.pairwise(linear.offsets.tolist())]
        lines += [
            f"leaf_const={spaced(linear.constant)}",
            f"num_features={spaced(np.diff(linear.offsets))}",
            "leaf_features=" + "".join(f"{spaced(linear.features[leaf])}  " for leaf in terms),
            "leaf_coeff=" + "".join(f"{spaced(linear.coefficients[leaf])}  " for leaf in terms),
        ]
    lines.append(f"shrinkage={repr(float(tree.shrinkage)).removesuffix('.0')}")
    return "\n".join(lines) + "\n\n\n"


def read_tree(fields: Fields, num_features: int) -> Tree:
    leaves = fields.integer("num_leaves", 1)
    splits = leaves - 1
    leaf_value = fields.floats("leaf_value", leaves, finite=True)

    # Files from before LightGBM 3 have no weights, and a tree of one leaf may have none.
    def weights(key: str, count: int) -> Array:
        return fields.floats(key, count) if fields.text(key, "") else np.zeros(count)

    boundaries, words = _category_sets(fields)
    tree = Tree(
        split_feature=fields.integers("split_feature", splits, 0, num_features - 1),
        split_gain=fields.floats("split_gain", splits),
        threshold=fields.floats("threshold", splits),
        decision_type=fields.integers("decision_type", splits, 0, MISSING_MASK - 1, np.int8),
        left_child=fields.integers("left_child", splits, -leaves, splits - 1),
        right_child=fields.integers("right_child", splits, -leaves, splits - 1),
        leaf_value=leaf_value,
        leaf_weight=weights("leaf_weight", leaves),
        leaf_count=fields.integers("leaf_count", leaves, 0, MOST_ROWS, np.int64)
        if splits or fields.text("leaf_count", "")
        else np.zeros(1, np.int64),
        internal_value=fields.floats("internal_value", splits),
        internal_weight=weights("internal_weight", splits),
        internal_count=fields.integers("internal_count", splits, 0, MOST_ROWS, np.int64),
        cat_boundaries=boundaries,
        cat_threshold=words,
        shrinkage=float(fields.floats("shrinkage", 1)[0]),
        linear=_linear_leaves(fields, leaves, num_features),
    )
    if splits:
        _check_thresholds(tree, fields)
        _check_shape(tree, fields)
    return tree


def _category_sets(fields: Fields) -> tuple[Array, Array]:
    count = fields.integer("num_cat", 0)
    if not count:
        return np.zeros(1, np.int32), np.empty(0, np.uint32)
    boundaries = fields.integers("cat_boundaries", count + 1, 0, INT32_MAX)
    if boundaries[0] or (np.diff(boundaries) < 0).any():
        raise fields.error("cat_boundaries", "must start at 0 and never fall")
    words = fields.integers("cat_threshold", int(boundaries[-1]), 0, 2**32 - 1, np.uint32)
    return boundaries, words


def _linear_leaves(fields: Fields, leaves: int, num_features: int) -> LinearLeaves | None:
    if "is_linear" not in fields and "leaf_const" not in fields:
        return None
    if not fields.integer("is_linear", 0, 1):
        return None
    offsets = starts_of(fields.integers("num_features", leaves, 0, num_features))
    return LinearLeaves(
        constant=fields.floats("leaf_const", leaves, finite=True),
        offsets=offsets.astype(np.int32),
        features=fields.integers("leaf_features", int(offsets[-1]), 0, num_features - 1),
        coefficients=fields.floats("leaf_coeff", int(offsets[-1]), finite=True),
    )


def _check_thresholds(tree: Tree, fields: Fields) -> None:
    if np.isnan(tree.threshold).any():
        raise fields.error("threshold", "holds NaN")
    chosen = tree.threshold[tree.decision_type & CATEGORICAL != 0]
    num_sets = len(tree.cat_boundaries) - 1
    bad = chosen[(chosen < 0) | (chosen >= num_sets) | (chosen != np.floor(chosen))]
    if len(bad):
        raise fields.error("threshold", f"names category set {bad[0]:g}, but there are {num_sets}")


def _check_shape(tree: Tree, fields: Fields) -> None:
    """Every node but the root must have exactly one parent, and be reached from the root."""
    seen = {0}
    for key in ("left_child", "right_child"):
        for child in getattr(tree, key).tolist():
            if child in seen:
                node = f"split {child}" if child >= 0 else f"leaf {~child}"
                raise fields.error(key, f"leads to {node} a second time, making a cycle or a join")
            seen.add(child)
    if len(tree.preorder()) != len(seen):
        raise fields.error("left_child", "and right_child make a cycle apart from the root")
