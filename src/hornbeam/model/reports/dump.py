"""A forest as plain Python values, in the layouts of `dump_model` and `trees_to_dataframe`."""

from typing import Any

from hornbeam.model.file.feature_infos import parse_feature_info
from hornbeam.model.file.pandas_categories import pandas_categorical
from hornbeam.model.forest import Forest
from hornbeam.model.reports.inspection import importance_of
from hornbeam.model.tree import CATEGORICAL, DEFAULT_LEFT, MISSING_MASK, MISSING_NAMES, Tree

_LARGEST = 1e300  # stands for infinity, which JSON cannot spell
_DIRECTIONS = {True: "left", False: "right", None: None}


def dump_model(
    forest: Forest,
    start_round: int = 0,
    num_rounds: int | None = None,
    importance_type: str = "split",
) -> dict[str, Any]:
    trees, names = forest.trees_of(start_round, num_rounds), forest.schema.names
    infos = zip(names, map(parse_feature_info, forest.feature_infos), strict=False)
    importance = zip(names, importance_of(trees, len(names), importance_type), strict=True)
    return {
        "name": "tree",
        "version": "v4",
        "num_class": forest.num_class,
        "num_tree_per_iteration": forest.trees_per_round,
        "label_index": forest.label_index,
        "max_feature_idx": len(names) - 1,
        **({"objective": forest.objective} if forest.objective else {}),
        "average_output": forest.average_output,
        "feature_names": names,
        "monotone_constraints": list(forest.monotone_constraints),
        "feature_infos": {
            name: {
                "min_value": _finite(info.low),
                "max_value": _finite(info.high),
                "values": info.values,
            }
            for name, info in infos
            if info
        },
        "tree_info": [
            {
                "tree_index": index,
                "num_leaves": tree.num_leaves,
                "num_cat": len(tree.cat_boundaries) - 1,
                "shrinkage": float(tree.shrinkage),
                "tree_structure": _structure(tree),
            }
            for index, tree in enumerate(trees, max(start_round, 0) * forest.trees_per_round)
        ],
        "feature_importances": {
            name: int(min(value, _LARGEST)) for name, value in importance if value >= 1
        },
        "pandas_categorical": pandas_categorical(forest.schema),
    }


def node_rows(forest: Forest) -> list[dict[str, Any]]:
    """A record for each split and leaf, each tree in preorder."""
    names = forest.schema.names
    rows = []
    for index, tree in enumerate(forest.trees):
        for node, parent, depth in tree.preorder():
            is_split = node >= 0
            facts = _split(tree, node) if is_split else _leaf(tree, ~node)
            prefix = "internal" if is_split else "leaf"
            rows.append(
                {
                    "tree_index": index,
                    "node_depth": depth + 1,
                    "node_index": _label(index, node),
                    "left_child": _label(index, tree.left_child[node]) if is_split else None,
                    "right_child": _label(index, tree.right_child[node]) if is_split else None,
                    "parent_index": _label(index, parent) if depth else None,
                    "split_feature": names[facts["split_feature"]] if is_split else None,
                    "split_gain": facts.get("split_gain"),
                    "threshold": facts.get("threshold"),
                    "decision_type": facts.get("decision_type"),
                    "missing_direction": _DIRECTIONS[facts.get("default_left")],
                    "missing_type": facts.get("missing_type"),
                    "value": facts[f"{prefix}_value"],
                    "weight": facts.get(f"{prefix}_weight"),
                    "count": facts[f"{prefix}_count"] if tree.num_leaves > 1 else None,
                }
            )
    return rows


def _label(tree: int, node: int) -> str:
    return f"{tree}-S{node}" if node >= 0 else f"{tree}-L{~node}"


def _finite(value: float) -> float:
    return max(min(value, _LARGEST), -_LARGEST)


def _structure(tree: Tree) -> dict[str, Any]:
    leaves = [_leaf(tree, leaf) for leaf in range(tree.num_leaves)]
    splits = [_split(tree, split) for split in range(tree.num_leaves - 1)]
    for key in ("left_child", "right_child"):
        for split, child in zip(splits, getattr(tree, key).tolist(), strict=True):
            split[key] = splits[child] if child >= 0 else leaves[~child]
    return (splits or leaves)[0]


def _split(tree: Tree, split: int) -> dict[str, Any]:
    decision = int(tree.decision_type[split])
    return {
        "split_index": split,
        "split_feature": int(tree.split_feature[split]),
        "split_gain": _finite(float(tree.split_gain[split])),
        "threshold": "||".join(map(str, tree.left_categories(split).tolist()))
        if decision & CATEGORICAL
        else _finite(float(tree.threshold[split])),
        "decision_type": "==" if decision & CATEGORICAL else "<=",
        "default_left": bool(decision & DEFAULT_LEFT),
        "missing_type": MISSING_NAMES[decision & MISSING_MASK],
        "internal_value": float(tree.internal_value[split]),
        "internal_weight": float(tree.internal_weight[split]),
        "internal_count": int(tree.internal_count[split]),
    }


def _leaf(tree: Tree, leaf: int) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "leaf_index": leaf,
        "leaf_value": float(tree.leaf_value[leaf]),
        "leaf_weight": float(tree.leaf_weight[leaf]),
        "leaf_count": int(tree.leaf_count[leaf]),
    }
    if tree.num_leaves == 1:
        del facts["leaf_index"], facts["leaf_weight"]
    if (linear := tree.linear) is not None:
        terms = slice(linear.offsets[leaf], linear.offsets[leaf + 1])
        facts["leaf_const"] = float(linear.constant[leaf])
        facts["leaf_features"] = linear.features[terms].tolist()
        facts["leaf_coeff"] = linear.coefficients[terms].tolist()
    return facts
