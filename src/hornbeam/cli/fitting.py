"""What both training commands do: bin a table, run the rounds in view of the user, and save."""

import contextlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import Callback, CallbackEnv
from hornbeam.api.dataset import Dataset
from hornbeam.columns.files import FileTable
from hornbeam.columns.files.datasets import refuse_rows
from hornbeam.columns.schema import Schema
from hornbeam.errors import DataError
from hornbeam.model.model import Model
from hornbeam.runtime import log
from hornbeam.tasks.task import Labels
from hornbeam.training.recipes.text import text_names, text_positions, with_text

# A file's reader has dealt with these, so that training must not.
READER_PARAMETERS = ("categorical_feature", "header")


def labelled(table: FileTable, labels: Labels) -> FileTable:
    """The table with its classes numbered as in `labels`. Errors name the line."""
    what = f"The label column {table.label_name!r}"
    if labels.classes is None:
        if table.classes is not None:
            raise DataError(
                f"{what} of {table.file.pattern} holds text, such as {table.classes[0]!r}, "
                "but the objective needs numbers."
            )
        return table
    numbers = labels.encode(table.label, table.classes)
    if (numbers < 0).any():
        value = table.label[numbers.argmin()].item()
        value = table.classes[int(value)] if table.classes else value
        refuse_rows(table.file, numbers < 0, f"{what} has {value!r}, which is not a known class,")
    return replace(table, label=numbers, classes=labels.classes)


def dataset_of(table: FileTable, reference: Dataset | None = None) -> Dataset:
    # A file's source holds no rows, so there is nothing to free.
    return Dataset(table, reference=reference, free_raw_data=False)


def validation_schema(table: FileTable, text: Iterable[str], init: Model | None) -> Schema:
    """The training file's columns, with those that are text, here or to `init`, kept as text."""
    inherited = text_names(init)
    schema = table.source.schema
    return with_text(schema, text_positions([*text, *inherited], schema))


@contextlib.contextmanager
def progress_bar(title: str, rounds: int, shown: bool) -> Iterator[Callback]:
    """A callback that moves a bar on standard error, if that is a terminal."""
    if not (shown and sys.stderr.isatty()):
        yield lambda env: None
        return
    from tqdm import tqdm

    def advance(env: CallbackEnv) -> None:
        for _, metric, value, *_ in (env.evaluation_result_list or [])[:1]:
            bar.set_postfix_str(f"{metric} {value:.5g}", refresh=False)
        bar.update()

    def above_bar(prefix: str) -> Any:
        return lambda message: bar.write(f"hornbeam: {prefix}{message}", file=sys.stderr)

    with tqdm(desc=title, total=rounds, unit=" rounds", leave=False, dynamic_ncols=True) as bar:
        log.redirect(log.Sink(above_bar(""), above_bar("warning: ")))
        try:
            yield advance
        finally:
            log.redirect(None)


def save(booster: Booster, path: str, values: Mapping[str, Any]) -> None:
    by_gain = values.get("saved_feature_importance_type") == 1
    booster.save_model(path, importance_type="gain" if by_gain else "split")


def snapshots(path: str, values: Mapping[str, Any]) -> list[Callback]:
    """A callback that saves the model every `snapshot_freq` rounds, if that is set."""
    period = values.get("snapshot_freq", 0)

    def snapshot(env: CallbackEnv) -> None:
        if (env.iteration + 1) % period == 0:
            save(env.model, f"{path}.snapshot_iter_{env.iteration + 1}", values)

    return [snapshot] if period > 0 else []
