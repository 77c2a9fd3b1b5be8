"""`hornbeam predict`: a row of predictions for each row of a file, batch by batch."""

import argparse
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hornbeam.api.booster import Booster
from hornbeam.cli import settings
from hornbeam.cli.output import add_model_argument, check_output, write_rows
from hornbeam.cli.reading import FILE_HELP, add_reader_arguments, read_options
from hornbeam.columns.column import Array
from hornbeam.columns.features import MemorySource
from hornbeam.columns.files import ReadOptions, TableFile, open_features
from hornbeam.columns.files.lightgbm_style import open_for_schema
from hornbeam.columns.source import Batch
from hornbeam.errors import ParameterError
from hornbeam.params.config import as_text
from hornbeam.tasks.catalogue import Kind, LabelRule

_REPLACED = {
    "data": "FILE",
    "input_model": "--model",
    "output_result": "--output",
    "num_iterations": "num_iteration_predict=",
}
_NOT_WITH_TIMES = (
    *("predict_leaf_index", "predict_contrib"),
    *("start_iteration_predict", "num_iteration_predict"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=FILE_HELP)
    settings.add_settings_argument(parser, "predict_contrib=true")
    add_model_argument(parser)
    add("--output", metavar="FILE", help="CSV, or as the name says (default: standard output)")
    add("--keep", action="append", default=[], metavar="COLUMN", help="a column to copy, as an ID")
    add(
        "--times",
        type=_times,
        metavar="T1,T2",
        help="with a survival model, add the probability of no event by each of these times",
    )
    add_reader_arguments(parser)


def _times(text: str) -> list[float]:
    return [float(time) for time in text.split(",")]


def run(args: argparse.Namespace) -> None:
    values, options = settings.parse_settings(args.settings), read_options(args)
    settings.refuse_replaced(values, _REPLACED)
    booster = Booster(model_file=args.model)
    check_output(args)
    kept = {}
    if args.keep:
        table = open_for_schema(args.file, values, options, booster.model.inputs)
        kept = _kept_columns(table, args.keep)
    if args.times and any(values.get(name) for name in _NOT_WITH_TIMES):
        raise ParameterError("--times needs the whole model, and its plain predictions.")
    results = predictions(booster, args.file, values, options, args.times or ())
    tables = _tables(booster, values, results, kept, args.times or ())
    first = next(tables)
    batches = (batch for table in itertools.chain([first], tables) for batch in table.to_batches())
    reader = pa.RecordBatchReader.from_batches(first.schema, batches)
    write_rows(args.output, reader)


def predictions(
    booster: Booster,
    pattern: str,
    values: Mapping[str, Any],
    options: ReadOptions,
    times: Sequence[float] = (),
) -> Iterator[Array]:
    """For each batch of the file, at least one, a matrix with a row of results for each row.

    Its last columns are the probabilities of surviving `times`.
    """
    schema, label = booster.model.inputs, booster.model.forest.label_index
    source = open_features(pattern, schema, {"label_column": label, **values}, options)
    chosen = {name: value for name, value in values.items() if name != "data"}
    no_rows = Batch(0, (np.empty((0, 1)),) * len(schema.features))
    for batch in source.batches() if source.num_rows else [no_rows]:
        result = booster.predict(rows := MemorySource(schema, batch.num_rows, (batch,)), **chosen)
        if times:
            result = np.column_stack([result, booster.predict_survival(rows, times)])
        result = result.toarray() if hasattr(result, "toarray") else result
        if isinstance(result, list):
            result = np.hstack([part.toarray() for part in result])
        yield result[:, np.newaxis] if result.ndim == 1 else result


def _kept_columns(file: TableFile, names: list[str]) -> dict[str, Any]:
    positions = [file.position(name) for name in names]
    batches = [batch.columns for batch in file.raw_batches(positions)]
    return {
        file.names[position]: pa.chunked_array(
            [columns[index] for columns in batches], file.stored_type(position) or pa.string()
        )
        for index, position in enumerate(positions)
    }


def _tables(
    booster: Booster,
    values: Mapping[str, Any],
    results: Iterator[Array],
    kept: dict[str, Any],
    times: Sequence[float],
) -> Iterator[Any]:
    start = 0
    for result in results:
        columns = [(name, cells.slice(start, len(result))) for name, cells in kept.items()]
        plain, survival = np.hsplit(result, [result.shape[1] - len(times)])
        columns += _named_columns(booster, values, plain)
        columns += zip((f"survival_{as_text(time)}" for time in times), survival.T, strict=True)
        yield pa.table([cells for _, cells in columns], [name for name, _ in columns])
        start += len(result)


def _named_columns(
    booster: Booster, values: Mapping[str, Any], result: Array
) -> list[tuple[str, Any]]:
    task = booster.model.task
    suffixes = [f"_{name}" for name in task.output_names] or [""]
    leading = []
    if values.get("predict_leaf_index"):
        names = [f"tree_{index}" for index in range(result.shape[1])]
    elif values.get("predict_contrib"):
        names = [name + end for end in suffixes for name in (*booster.feature_name(), "(expected)")]
    elif values.get("predict_raw_score"):
        names = [f"score{end}" for end in suffixes]
    elif task.classes and task.spec.labels is not LabelRule.PROBABILITY:
        is_binary = task.spec.kind is Kind.BINARY
        leading = [("prediction", pa.array(task.decode(result[:, 0] if is_binary else result)))]
        # A classifier that met one class has a second, which has no name.
        classes = [*task.classes, "(other)"][: max(2, task.outputs)]
        names = [f"probability_{value}" for value in classes[is_binary:]]
    elif task.is_multilabel:
        decided = zip(suffixes, task.decode(result).T, strict=True)
        leading = [(f"prediction{end}", pa.array(own)) for end, own in decided]
        names = [f"probability{end}" for end in suffixes]
    else:
        names = [f"prediction{end}" for end in suffixes]
    return leading + list(zip(names, map(pa.array, result.T), strict=True))
