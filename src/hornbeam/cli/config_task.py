"""LightGBM's command line: `hornbeam config=train.conf task=train|predict|refit key=value ...`."""

import argparse
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import log_evaluation
from hornbeam.api.training import train
from hornbeam.cli import fitting, settings, workers
from hornbeam.cli.labels import Labelling
from hornbeam.cli.predict import predictions
from hornbeam.cli.reading import add_reader_arguments, read_options
from hornbeam.cli.shares import read_share
from hornbeam.columns.files import FileTable, ReadOptions, open_table
from hornbeam.columns.files.formats import expand
from hornbeam.comm import Communicator
from hornbeam.errors import ParameterError
from hornbeam.params import Config, parse_params
from hornbeam.runtime import log
from hornbeam.runtime.files import atomic_write


def add_arguments(parser: argparse.ArgumentParser) -> None:
    settings.add_settings_argument(parser, "config=train.conf num_leaves=63")
    workers.add_argument(parser)
    add_reader_arguments(parser)


def run(args: argparse.Namespace) -> None:
    workers.run_on_ranks(run_rank, args)


def run_rank(args: argparse.Namespace, comm: Communicator) -> None:
    values = workers.with_threads(settings.parse_settings(args.settings), comm)
    task = values.get("task", Config.task)
    if task != "train" and comm.size > 1:
        raise ParameterError(f"task={task} runs in one process. Only training has workers.")
    for name in ("data",) if task == "train" else ("data", "input_model"):
        if not values.get(name):
            raise ParameterError(f"task={task} needs {name}=FILE.")
    written = "output_result" if task == "predict" else "output_model"
    output = values.get(written) or getattr(Config, written)
    read = [values["data"], *(values.get("valid", ()) if task == "train" else ())]
    inputs = [path for pattern in read for path in expand(pattern)]
    if task == "predict" and Path(values["input_model"]).exists():
        inputs.append(Path(values["input_model"]))
    if comm.rank == 0:
        settings.check_output(output, inputs)
    if task == "train":
        _train(comm, values, read_options(args), output)
    else:
        {"predict": _predict, "refit": _refit}[task](values, read_options(args), output)
    if values.get("verbosity", Config.verbosity) > 0:
        log.notice(f"Saved {output}.")


def _without_reader_parameters(values: Mapping[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in values.items() if k not in fitting.READER_PARAMETERS}


def _train(comm: Communicator, values: dict[str, Any], options: ReadOptions, output: str) -> None:
    config = parse_params(values)
    read = partial(read_share, comm=workers.readers(values, comm))
    table = open_table(config.data, values, options=options, read=read)
    init = Booster(model_file=config.input_model) if config.input_model else None
    labelling = _labelling(table, init)
    rows = fitting.dataset_of(table, labelling.encode(table))
    valid = {"training": rows} if config.is_provide_training_metric else {}
    schema = fitting.validation_schema(table, (), init)
    for number, pattern in enumerate(config.valid, start=1):
        part = open_table(pattern, values, schema=schema, options=options, read=read)
        valid[f"valid_{number}"] = fitting.dataset_of(part, labelling.encode(part), rows)
    logs = bool(valid) and config.verbosity > 0
    snapshots = fitting.snapshots(output, values, labelling) if comm.rank == 0 else []
    callbacks = [*snapshots, *[log_evaluation(config.metric_freq)] * logs]
    shows_bar = not logs and config.verbosity >= 0 and comm.rank == 0
    with fitting.progress_bar("training", config.num_iterations, shows_bar) as advance:
        booster = train(
            _without_reader_parameters(values),
            rows,
            config.num_iterations,
            valid_sets=list(valid.values()),
            valid_names=list(valid),
            init_model=init,
            callbacks=[advance, *callbacks],
            comm=comm,
        )
    if comm.rank == 0:
        fitting.save(booster, output, values, labelling)


def _labelling(table: FileTable, model: Booster | None) -> Labelling:
    """A model from `hornbeam train` may have renumbered its classes. New rows must follow."""
    known = Labelling.of(model._forest) if model else None
    return Labelling(table.label_index or 0, known.classes if known else None)


def _predict(values: dict[str, Any], options: ReadOptions, output: str) -> None:
    booster = Booster(model_file=values["input_model"])
    layout = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t")
    with atomic_write(output) as file:
        for result in predictions(booster, values["data"], values, options):
            table = pa.table(list(result.T), [str(index) for index in range(result.shape[1])])
            text = pa.BufferOutputStream()
            pyarrow.csv.write_csv(table, text, layout)
            file.write(text.getvalue())


def _refit(values: dict[str, Any], options: ReadOptions, output: str) -> None:
    booster = Booster(model_file=values["input_model"])
    schema, column = booster._inputs, booster._forest.label_index
    table = open_table(values["data"], values, schema=schema, options=options, usual_label=column)
    labelling = _labelling(table, booster)
    refitted = booster.refit(
        table.source,
        labelling.encode(table),
        values.get("refit_decay_rate", Config.refit_decay_rate),
        weight=table.weight,
        group=table.group,
        init_score=table.init_score,
        dataset_params=_without_reader_parameters(values),
    )
    fitting.save(refitted, output, values, labelling)
