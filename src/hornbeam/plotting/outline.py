"""A tree as captioned nodes, from which both Matplotlib and graphviz draw it."""

from dataclasses import dataclass
from typing import Any

from hornbeam.api.booster import Booster
from hornbeam.columns.matching import spell_seconds
from hornbeam.columns.schema import TEMPORAL_KINDS, Feature
from hornbeam.errors import DataError, ParameterError
from hornbeam.model.tree import CATEGORICAL, DEFAULT_LEFT, MISSING_MASK, Tree
from hornbeam.plotting.canvas import number

_SPLIT_FACTS = ("split_gain", "internal_value", "internal_weight", "internal_count")
_FACTS = (*_SPLIT_FACTS, "leaf_weight", "leaf_count", "data_percentage")
_LAST_DATE = 253_402_300_799  # the end of the year 9999, in seconds


class _NoSuchTreeError(ParameterError, IndexError):
    pass


@dataclass
class Node:
    name: str
    lines: list[str]
    parent: "Node | None"
    answer: str  # to the parent's question
    is_leaf: bool
    monotone: int = 0
    on_path: bool = False

    @property
    def depth(self) -> int:
        return len(self.lineage()) - 1

    def lineage(self) -> list["Node"]:
        chain = [self]
        while chain[-1].parent is not None:
            chain.append(chain[-1].parent)
        return chain


def outline(
    booster: Booster,
    tree_index: int,
    show_info: list[str] | None,
    precision: int | None,
    example_case: Any,
    max_category_values: int,
) -> list[Node]:
    """The nodes in preorder, "yes" before "no"."""
    forest = booster._current.forest
    if not -len(forest.trees) <= tree_index < len(forest.trees):
        raise _NoSuchTreeError(
            f"tree_index is {tree_index}, but the model has {len(forest.trees)} trees."
        )
    if unknown := set(show_info or ()) - set(_FACTS):
        raise ParameterError(f"show_info has {sorted(unknown)}. Choose from {', '.join(_FACTS)}.")
    tree, nodes = forest.trees[tree_index], []
    reached = _leaf_reached(booster, tree_index, example_case)
    pending: list[tuple[int, Node | None, str]] = [(0 if tree.num_leaves > 1 else ~0, None, "")]
    while pending:
        index, parent, answer = pending.pop()
        facts = _facts(tree, index, show_info or [], precision)
        if index < 0:
            output = _output(tree, ~index, forest.schema.names, precision)
            node = Node(f"leaf{~index}", [*output, *facts], parent, answer, True)
            for step in node.lineage() if ~index == reached else ():
                step.on_path = True
        else:
            used = tree.split_feature[index]
            lines = _question(
                tree, index, forest.schema.features[used], precision, max_category_values
            )
            node = Node(f"split{index}", [*lines, *facts], parent, answer, False)
            node.monotone = forest.monotone_constraints[used] if forest.monotone_constraints else 0
            yes, no = _answers(int(tree.decision_type[index]))
            pending += [(tree.right_child[index], node, no), (tree.left_child[index], node, yes)]
        nodes.append(node)
    return nodes


def _leaf_reached(booster: Booster, tree_index: int, example_case: Any) -> int | None:
    if example_case is None:
        return None
    leaves = booster.predict(example_case, num_iteration=-1, pred_leaf=True)
    if len(leaves) != 1:
        raise DataError(f"example_case must have one row, but has {len(leaves)}.")
    return int(leaves[0, tree_index])


def _output(tree: Tree, leaf: int, names: list[str], precision: int | None) -> list[str]:
    if (linear := tree.linear) is None:
        return [f"leaf {leaf}: {number(tree.leaf_value[leaf], precision)}"]
    own = slice(*linear.offsets[leaf : leaf + 2])
    terms = (
        f"{'-' if slope < 0 else '+'} {number(abs(slope), precision)} * {names[feature]}"
        for feature, slope in zip(linear.features[own], linear.coefficients[own], strict=True)
    )
    return [f"leaf {leaf}: {number(linear.constant[leaf], precision)}", *terms]


def _answers(decision: int) -> tuple[str, str]:
    if decision & CATEGORICAL or not decision & MISSING_MASK:
        return "yes", "no"
    return ("yes, missing", "no") if decision & DEFAULT_LEFT else ("yes", "no, missing")


def _question(
    tree: Tree, split: int, feature: Feature, precision: int | None, most: int
) -> list[str]:
    threshold = float(tree.threshold[split])
    if tree.decision_type[split] & CATEGORICAL:
        codes = tree.left_categories(split)
        values = [_category(feature, int(code)) for code in codes[:most]]
        more = [f"and {len(codes) - most} more"] if len(codes) > most else []
        rows = [", ".join(values[at : at + 4]) for at in range(0, len(values), 4)]
        return [f"{feature.name} is one of", *rows, *more]
    if threshold >= 1e300:
        return [f"{feature.name} is present"]
    if feature.kind == "boolean" and 0 <= threshold < 1:
        return [f"{feature.name} is false"]
    if feature.kind == "ordinal" and threshold >= 0:
        return [f"{feature.name} ≤ {_category(feature, int(threshold))}"]
    if feature.kind in TEMPORAL_KINDS and -_LAST_DATE / 5 < threshold < _LAST_DATE:
        return [f"{feature.name} ≤ {spell_seconds(feature.kind, threshold)}"]
    return [f"{feature.name} ≤ {number(threshold, precision)}"]


def _category(feature: Feature, code: int) -> str:
    known = feature.categories or ()
    return str(known[code] if code < len(known) else code)


def _facts(tree: Tree, index: int, wanted: list[str], precision: int | None) -> list[str]:
    at = index if index >= 0 else ~index
    counts = tree.internal_count if index >= 0 else tree.leaf_count
    facts = []
    for name in _FACTS:
        if name == "data_percentage" and name in wanted:
            facts.append(f"{counts[at] / max(tree.leaf_count.sum(), 1):.2%} of data")
        elif name in wanted and (name in _SPLIT_FACTS) == (index >= 0):
            what = name.partition("_")[2]
            digits = 0 if what == "count" else precision
            facts.append(f"{what}: {number(getattr(tree, name)[at], digits)}")
    return facts
