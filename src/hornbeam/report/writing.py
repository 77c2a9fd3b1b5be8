"""`Report`: measuring a model for its page, and writing the page."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.columns.files import ReadOptions
from hornbeam.columns.inputs import is_path
from hornbeam.columns.matching import listed, with_levels
from hornbeam.errors import ParameterError, writing
from hornbeam.model.model import Model
from hornbeam.model.summary import Summary
from hornbeam.report.markup import tag
from hornbeam.report.page import render
from hornbeam.report.rows import Fields, Labelled, Rows, raw_scores, read_labelled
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
    if not is_path(path):
        raise ParameterError('The page\'s path comes first, as in report("report.html", data).')
    summary, label = model.summary, model.task.labels.names
    if data is not None:
        labelled = read_labelled(model, data, fields, options)
        summary, label = _measured(model, labelled), labelled.label_names or label
    else:
        fields.refuse_without_rows()
    page = render(model, summary, label)
    with writing(path), atomic_write(path) as file:
        file.write(page.encode())
    return Report(Path(path), summary.warnings if summary else (), page)


def _measured(model: Model, labelled: Labelled) -> Summary:
    rows, shares, warnings = labelled.rows, {}, []
    for position, share, values in _unseen_values(model, rows):
        shares[position] = share
        if share >= _UNSEEN_SHARE:
            warnings.append(
                f"Column {listed([model.feature_names[position]])} has values that the model has "
                f"never seen in {share:.0%} of the rows: {listed(values, 3)}. It reads them as "
                "missing."
            )
    scores, choices = raw_scores(model, rows.inputs), model.summary.choices if model.summary else ()
    summary = summarise(model, rows.inputs, labelled.targets, scores, rows.title, choices, shares)
    return replace(summary, warnings=(*summary.warnings, *warnings))


def _unseen_values(model: Model, rows: Rows) -> Iterator[tuple[int, float, list[str]]]:
    """For each category column: its position, their share of the rows, and the values by count."""
    features = model.inputs.features
    coded = [at for at, feature in enumerate(features) if feature.categories]
    for position, original in rows.originals(coded).items():
        if model.inputs.lightgbm_input and original.levels is None:
            continue  # to LightGBM's models, plain numbers are codes
        column = with_levels(original)
        levels = column.levels or ()
        counts = np.bincount(column.values[column.values >= 0], minlength=len(levels))
        counts *= np.array([features[position].code_of(level) < 0 for level in levels], bool)
        commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        yield position, counts.sum() / len(column.values), [str(levels[at]) for at in commonest]
