"""`hornbeam predict`: a row of predictions for each row of a file, batch by batch."""

import argparse
import itertools
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hornbeam.api.booster import Booster
from hornbeam.cli import settings
from hornbeam.cli.labels import Labelling
from hornbeam.cli.reading import FILE_HELP, add_reader_arguments, read_options
from hornbeam.columns.column import Array
from hornbeam.columns.features import MemorySource
from hornbeam.columns.files import ReadOptions, open_features, open_file
from hornbeam.columns.files.formats import expand
from hornbeam.columns.source import Batch
from hornbeam.columns.writers import output_format, write_csv, write_table
from hornbeam.errors import ParameterError
from hornbeam.params.names import MULTICLASS_OBJECTIVES
from hornbeam.runtime.files import atomic_write

_REPLACED = {
    "data": "FILE",
    "input_model": "--model",
    "output_result": "--output",
    "num_iterations": "num_iteration_predict=",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=FILE_HELP)
    settings.add_settings_argument(parser, "predict_contrib=true")
    add("--model", default="model.txt", metavar="FILE", help="the model (default: model.txt)")
    add("--output", metavar="FILE", help="CSV, or as the name says (default: standard output)")
    add("--keep", action="append", default=[], metavar="COLUMN", help="a column to copy, as an ID")
    add_reader_arguments(parser)


def run(args: argparse.Namespace) -> None:
    values, options = settings.parse_settings(args.settings), read_options(args)
    settings.refuse_replaced(values, _REPLACED)
    booster = Booster(model_file=args.model)
    to_file = args.output not in (None, "-")
    if to_file:
        settings.check_output(args.output, [*expand(args.file), Path(args.model)])
    kept = _kept_columns(args.file, args.keep, options)
    tables = _tables(booster, values, predictions(booster, args.file, values, options), kept)
    first = next(tables)
    batches = (batch for table in itertools.chain([first], tables) for batch in table.to_batches())
    reader = pa.RecordBatchReader.from_batches(first.schema, batches)
    if not to_file:
        write_csv(sys.stdout.buffer, reader)
    elif _names_a_format(args.output):
        write_table(args.output, reader)
    else:
        with atomic_write(args.output) as file:
            write_csv(file, reader)


def predictions(
    booster: Booster, pattern: str, values: Mapping[str, Any], options: ReadOptions
) -> Iterator[Array]:
    """For each batch of the file, at least one, a matrix with a row of results for each row."""
    schema, labelling = booster._inputs, Labelling.of(booster._forest)
    label = labelling.column if labelling else booster._forest.label_index
    source = open_features(pattern, schema, {"label_column": label, **values}, options)
    chosen = {name: value for name, value in values.items() if name != "data"}
    no_rows = Batch(0, (np.empty((0, 1)),) * len(schema.features))
    for batch in source.batches() if source.num_rows else [no_rows]:
        result = booster.predict(MemorySource(schema, batch.num_rows, (batch,)), **chosen)
        result = result.toarray() if hasattr(result, "toarray") else result
        if isinstance(result, list):
            result = np.hstack([part.toarray() for part in result])
        yield result[:, np.newaxis] if result.ndim == 1 else result


def _names_a_format(path: str) -> bool:
    try:
        output_format(path)
    except ParameterError:
        return False
    return True


def _kept_columns(pattern: str, names: list[str], options: ReadOptions) -> dict[str, Any]:
    if not names:
        return {}
    file = open_file(pattern, options)
    positions = [file.position(name) for name in names]
    batches = [batch.columns for batch in file.raw_batches(positions)]
    return {
        file.names[position]: pa.chunked_array(
            [columns[index] for columns in batches], file.stored_type(position) or pa.string()
        )
        for index, position in enumerate(positions)
    }


def _tables(
    booster: Booster, values: Mapping[str, Any], results: Iterator[Array], kept: dict[str, Any]
) -> Iterator[Any]:
    start = 0
    for result in results:
        columns = [(name, cells.slice(start, len(result))) for name, cells in kept.items()]
        columns += _named_columns(booster, values, result)
        yield pa.table([cells for _, cells in columns], [name for name, _ in columns])
        start += len(result)


def _named_columns(
    booster: Booster, values: Mapping[str, Any], result: Array
) -> list[tuple[str, Any]]:
    forest = booster._forest
    labelling = Labelling.of(forest)
    classes = (labelling and labelling.classes) or tuple(range(max(2, forest.num_class)))
    suffixes = [f"_{value}" for value in classes] if forest.trees_per_round > 1 else [""]
    objective = forest.objective.partition(" ")[0]
    leading = []
    if values.get("predict_leaf_index"):
        names = [f"tree_{index}" for index in range(result.shape[1])]
    elif values.get("predict_contrib"):
        names = [name + end for end in suffixes for name in (*booster.feature_name(), "(expected)")]
    elif values.get("predict_raw_score"):
        names = [f"score{end}" for end in suffixes]
    elif objective in ("binary", *MULTICLASS_OBJECTIVES):
        is_binary = objective == "binary"
        best = (result[:, 0] > 0.5).astype(np.int64) if is_binary else result.argmax(axis=1)
        leading = [("prediction", pa.array(classes).take(best))]
        names = [f"probability_{value}" for value in classes[is_binary:]]
    else:
        names = [f"prediction{end}" for end in suffixes]
    return leading + list(zip(names, map(pa.array, result.T), strict=True))
