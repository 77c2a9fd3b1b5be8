"""LightGBM's command line: `hornbeam config=train.conf task=train|predict|refit key=value ...`."""

import argparse
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import log_evaluation
from hornbeam.api.training import train
from hornbeam.cli import fitting, settings, workers
from hornbeam.cli.predict import predictions
from hornbeam.cli.reading import add_reader_arguments, read_options
from hornbeam.columns.files import ReadOptions, open_table
from hornbeam.columns.files.formats import expand
from hornbeam.comm import Communicator
from hornbeam.errors import ParameterError
from hornbeam.params import Config
from hornbeam.params.parsing import derive_config
from hornbeam.runtime import log
from hornbeam.runtime.files import atomic_write
from hornbeam.tasks.task import Labels
from hornbeam.training.labels import shared_classes
from hornbeam.training.run import check_job
from hornbeam.training.shares import read_share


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
    config = derive_config(values)
    check_job(values, comm, None)
    read = partial(read_share, comm=workers.readers(values, comm))
    init = Booster(model_file=config.input_model) if config.input_model else None
    # A model may have numbered its classes. New rows must follow.
    known = init.model.task.labels if init else Labels()
    options = replace(options, model=init.model.inputs if init else None)
    table = open_table(config.data, values, options=options, read=read, words=known.are_words)
    known = known if init else Labels(shared_classes(table.classes, workers.readers(values, comm)))
    rows = fitting.dataset_of(replace(fitting.labelled(table, known), label_names=()))
    valid = {"training": rows} if config.is_provide_training_metric else {}
    schema = fitting.validation_schema(table, (), init.model if init else None)
    for number, pattern in enumerate(config.valid, start=1):
        part = open_table(
            pattern, values, schema=schema, options=options, read=read, words=known.are_words
        )
        valid[f"valid_{number}"] = fitting.dataset_of(fitting.labelled(part, known), rows)
    logs = bool(valid) and config.verbosity > 0
    snapshots = fitting.snapshots(output, values) if comm.rank == 0 else []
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
        fitting.save(booster, output, values)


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
    model = booster.model
    table = open_table(
        values["data"], values, schema=model.inputs, options=options,
        usual_label=model.forest.label_index, words=model.task.labels.are_words,
    )  # fmt: skip
    refitted = booster.refit(
        replace(fitting.labelled(table, model.task.labels), label_names=()),
        None,
        values.get("refit_decay_rate", Config.refit_decay_rate),
        dataset_params=_without_reader_parameters(values),
    )
    fitting.save(refitted, output, values)
