"""A summary of a model for people: text in a terminal, and tables in a notebook."""

import html
from collections import Counter
from dataclasses import dataclass

import numpy as np

from hornbeam.columns.schema import Feature
from hornbeam.features.pipeline import Pipeline
from hornbeam.model.forest import Forest
from hornbeam.model.reports.inspection import feature_importance
from hornbeam.tasks.task import Task

_FEATURES_SHOWN = 15
_CLASSES_SHOWN = 10
_NAME_WIDTH = 40
_BAR_WIDTH = 20
_HEADINGS = ("feature", "kind", "splits", "gain")
_SETTINGS = ("boosting", "learning_rate", "num_leaves", "min_data_in_leaf")


@dataclass(frozen=True, repr=False)
class Description:
    facts: dict[str, str]
    features: list[tuple[str, str, int, float]]  # name, kind, splits, share of all gain
    remark: str

    def __repr__(self) -> str:
        width = max(map(len, self.facts))
        lines = [f"{key:<{width}}  {_printable(value)}" for key, value in self.facts.items()]
        if self.features:
            table = [(*_HEADINGS, "")]
            for name, kind, splits, share in self.features:
                bar = "#" * round(_BAR_WIDTH * share / (self.features[0][3] or 1))
                table.append(
                    (_shortened(_printable(name)), kind, f"{splits:,}", f"{share:.1%}", bar)
                )
            a, b, c, d = (max(len(row[column]) for row in table) for column in range(4))
            lines.append("")
            lines += [f"{n:<{a}}  {k:<{b}}  {s:>{c}}  {g:>{d}}  {bar}" for n, k, s, g, bar in table]
        return "\n".join(line.rstrip() for line in [*lines, self.remark]).rstrip()

    def _repr_html_(self) -> str:
        facts = "".join(
            f"<tr>{_cell(key, 'th')}{_cell(value)}</tr>" for key, value in self.facts.items()
        )
        rows = "".join(
            f"<tr>{_cell(name)}{_cell(kind)}<td>{splits:,}</td><td>{share:.1%}</td>"
            f'<td><meter value="{share:.4f}" max="{self.features[0][3] or 1:.4f}"></meter></td>'
            "</tr>"
            for name, kind, splits, share in self.features
        )
        headings = "".join(_cell(heading, "th") for heading in (*_HEADINGS, ""))
        features = f"<table><tr>{headings}</tr>{rows}</table>" if rows else ""
        # The classes stop notebooks from typesetting names that hold dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table>{facts}</table>{features}'
            f"<p>{html.escape(self.remark)}</p></div>"
        )


def describe(forest: Forest, pipeline: Pipeline, task: Task) -> Description:
    features = pipeline.inputs.features
    kinds = Counter(feature.kind for feature in features)
    by_kind = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
    facts = {
        "objective": forest.objective or "custom",
        "trees": f"{len(forest.trees):,}",
        "features": f"{len(features):,} ({by_kind})",
    }
    if derived := forest.num_features - len(features):
        facts["features"] += f", and {derived:,} derived from them"
    if task.labels.names:
        facts["label"] = ", ".join(task.labels.names)
    if classes := task.labels.classes:
        listed = ", ".join(_shortened(str(value)) for value in classes[:_CLASSES_SHOWN])
        facts["classes"] = listed + f", ... ({len(classes):,})" * (len(classes) > _CLASSES_SHOWN)
    if forest.trees_per_round > 1:
        facts["trees"] += f" ({forest.num_rounds:,} rounds of {forest.trees_per_round})"
    if forest.average_output:
        facts["trees"] += ", averaged"
    if any(tree.linear is not None for tree in forest.trees):
        facts["trees"] += ", with linear leaves"
    if forest.trees:
        facts["leaves"] = _spread([tree.num_leaves for tree in forest.trees])
        facts["depth"] = _spread([max(node[2] for node in t.preorder()) for t in forest.trees])
        facts["training rows"] = f"{int(forest.trees[0].leaf_count.sum()):,} in the first tree"
    if settings := [
        f"{key}={forest.parameters[key]}" for key in _SETTINGS if key in forest.parameters
    ]:
        facts["parameters"] = ", ".join(settings)

    splits, gain = feature_importance(forest, "split"), feature_importance(forest, "gain")
    splits, gain = pipeline.by_input(splits), pipeline.by_input(np.minimum(gain, 1e300))
    used = np.argsort(-gain, kind="stable")[: np.count_nonzero((splits > 0) | (gain > 0))]
    shown = [
        (features[i].name, _kind(features[i]), int(splits[i]), float(gain[i] / gain.sum()))
        for i in used[:_FEATURES_SHOWN]
    ]
    left_out = {"more used": len(used) - len(shown), "never used": len(features) - len(used)}
    remark = ", ".join(f"{count:,} {what}" for what, count in left_out.items() if count)
    return Description(facts, shown, f"({remark})" if remark else "")


def _kind(feature: Feature) -> str:
    values = feature.categories
    return feature.kind if values is None else f"{feature.kind} ({len(values):,})"


def _spread(values: list[int]) -> str:
    low, high = min(values), max(values)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}, mean {np.mean(values):,.1f}"


def _printable(text: str) -> str:
    """`text` with line breaks and terminal controls spelled out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _shortened(text: str) -> str:
    return text if len(text) <= _NAME_WIDTH else text[: _NAME_WIDTH - 3] + "..."


def _cell(text: str, tag: str = "td") -> str:
    return f'<{tag} style="text-align:left">{html.escape(_printable(text))}</{tag}>'
