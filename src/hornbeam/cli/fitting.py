"""What both training commands do: bin a table, run the rounds in view of the user, and save."""

import contextlib
import copy
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import Callback, CallbackEnv
from hornbeam.api.dataset import Dataset
from hornbeam.api.text_choice import text_positions, with_text
from hornbeam.cli.labels import Labelling
from hornbeam.columns.column import Array
from hornbeam.columns.files import FileTable
from hornbeam.columns.schema import Schema
from hornbeam.runtime import log

# A file's reader has dealt with these, so that training must not.
READER_PARAMETERS = ("categorical_feature", "header")


def dataset_of(
    table: FileTable, label: Array | None, reference: Dataset | None = None, text: Any = None
) -> Dataset:
    return Dataset(
        table.source,
        label,
        reference,
        weight=table.weight,
        group=table.group,
        init_score=table.init_score,
        position=table.position,
        text_feature=text,
        # A file's source holds no rows, so there is nothing to free.
        free_raw_data=False,
    )


def validation_schema(table: FileTable, text: Iterable[str], init: Booster | None) -> Schema:
    """The training file's columns, with those that are text, here or to `init`, kept as text."""
    inherited = [f.name for f in init._inputs.features if f.kind == "text"] if init else []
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


def save(booster: Booster, path: str, values: Mapping[str, Any], labelling: Labelling) -> None:
    labelling.store(booster._forest)
    by_gain = values.get("saved_feature_importance_type") == 1
    booster.save_model(path, importance_type="gain" if by_gain else "split")


def snapshots(path: str, values: Mapping[str, Any], labelling: Labelling) -> list[Callback]:
    """A callback that saves the model every `snapshot_freq` rounds, if that is set."""
    period = values.get("snapshot_freq", 0)

    def snapshot(env: CallbackEnv) -> None:
        if (env.iteration + 1) % period == 0:
            so_far = copy.copy(env.model)  # `save` stores the labelling in it
            save(so_far, f"{path}.snapshot_iter_{env.iteration + 1}", values, labelling)

    return [snapshot] if period > 0 else []
