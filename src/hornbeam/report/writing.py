"""`Report`: measuring a model for its page, and writing the page."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.columns.files import ReadOptions
from hornbeam.columns.matching import listed, with_levels
from hornbeam.errors import DataError, writing
from hornbeam.model.model import Model
from hornbeam.report.markup import tag
from hornbeam.report.page import render
from hornbeam.report.rows import Fields, Rows, raw_scores, read_labelled
from hornbeam.runtime.files import atomic_write
from hornbeam.training.summary import summarise

_UNSEEN_SHARE = 0.01


@dataclass(frozen=True)
class Report:
    """A page that has been written. A notebook shows it."""

    path: Path
    warnings: tuple[str, ...]
    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        style = "width:100%;height:720px;border:0"
        return tag("iframe", srcdoc=self.html, sandbox="", style=style, title="Model report")


def write_report(
    model: Model,
    path: str | os.PathLike[str],
    data: Any,
    fields: Fields,
    options: ReadOptions | None = None,
) -> Report:
    summary, label = model.summary, model.task.labels.names
    if data is not None:
        labelled = read_labelled(model, data, fields, options)
        rows, label = labelled.rows, labelled.label_names or label
        scores, choices = raw_scores(model, rows.inputs), summary.choices if summary else ()
        summary = summarise(model, rows.inputs, labelled.targets, scores, rows.title, choices)
        summary = replace(summary, warnings=(*summary.warnings, *_unseen_values(model, rows)))
    elif fields.label is not None:
        raise DataError("A label needs its rows. Give the report data too.")
    page = render(model, summary, label)
    with writing(path), atomic_write(path) as file:
        file.write(page.encode())
    return Report(Path(path), summary.warnings if summary else (), page)


def _unseen_values(model: Model, rows: Rows) -> Iterator[str]:
    features = rows.inputs.schema.features
    coded = [at for at, feature in enumerate(features) if feature.categories]
    for position, original in rows.originals(coded).items():
        feature, column = features[position], with_levels(original)
        if model.inputs.lightgbm_input and original.levels is None:
            continue  # to LightGBM's models, plain numbers are codes
        levels = column.levels or ()
        counts = np.bincount(column.values[column.values >= 0], minlength=len(levels))
        counts *= np.array([feature.code_of(level) < 0 for level in levels], bool)
        if (share := counts.sum() / rows.inputs.num_rows) >= _UNSEEN_SHARE:
            commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
            yield (
                f"Column {listed([feature.name])} has values that the model has never seen in "
                f"{share:.0%} of the rows: {listed([str(levels[at]) for at in commonest], 3)}. "
                "It reads them as missing."
            )
