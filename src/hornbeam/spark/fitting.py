"""What each rank of a Spark fit does with its rows.

Besides the features, they have the columns label, weight, init_score, row_id, group and held_out,
as far as those were asked for. A label of several columns is in label0, label1 and so on.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import record_evaluation
from hornbeam.api.dataset import Dataset
from hornbeam.api.training import train
from hornbeam.columns.table import Table, plain_classes
from hornbeam.comm import Communicator
from hornbeam.errors import DataError, ParameterError
from hornbeam.launch.reports import warnings_to_report
from hornbeam.params import parse_values
from hornbeam.spark.features import Features, as_matrix
from hornbeam.tasks.catalogue import SPECS, Kind
from hornbeam.tasks.task import Classes
from hornbeam.training.fitting.fit import fit_tables
from hornbeam.training.labels import shared_classes


@dataclass(frozen=True)
class Fitted:
    booster: Booster
    evals_result: dict[str, Any]
    warnings: list[str]


@dataclass(frozen=True)
class Fit:
    params: dict[str, Any]  # under their main names
    features: Features
    sources: dict[str, str]  # the user's name for each column besides the features
    text_feature: Any
    has_classes: bool
    label_columns: tuple[str, ...] = ()  # the user's names, if there are several
    effort: str | None = None  # None for one model, as from `train`
    is_boolean: bool = False  # whether the label is

    def __call__(self, comm: Communicator, shard: Any) -> Fitted | None:
        rows, params = shard.read_all(), self.params
        if parse_values({"tree": params.get("tree_learner")}).get("tree_learner") == "feature":
            rows = _all_rows(rows, comm)
        for field, name in self.sources.items():
            _check_present(rows[field], name)
        sets = [rows]
        if "held_out" in self.sources:
            sets = [rows.filter(pc.invert(rows["held_out"])), rows.filter(rows["held_out"])]
            self._check_both_have_rows(comm.allreduce(np.array([len(each) for each in sets])))
        classes = None
        if self.has_classes and self.label_columns:
            params = _for_classes(params, 2, self.label_columns[0])
        elif self.has_classes:
            own = sets[0]["label"].unique().to_pylist()
            _check_classes(own, self.sources["label"])
            classes = shared_classes(plain_classes(sorted(own)), comm) or ()
            params = _for_classes(params, len(classes), self.sources["label"])
        tables = [self._table(each, classes, comm) for each in sets]
        del rows, sets
        history: dict[str, Any] = {}
        with warnings_to_report(comm.rank) as said:
            if self.effort is None:
                train_set, *valid_sets = map(Dataset, tables)
                del tables
                booster = train(
                    params, train_set, valid_sets=valid_sets, valid_names=["validation"],
                    callbacks=[record_evaluation(history)], comm=comm,
                )  # fmt: skip
            else:
                named = [self._named(each) for each in tables]
                booster = Booster._of(fit_tables(named, self.effort, params, comm))
        return Fitted(booster, history, said) if comm.rank == 0 else None

    def _named(self, table: Table) -> Table:
        """With the label as `hornbeam.fit` would find it in the frame."""
        if self.is_boolean and table.classes:
            table = replace(table, classes=tuple(map(bool, table.classes)))
        return replace(table, label_names=self.label_columns or (self.sources["label"],))

    def _check_both_have_rows(self, counts: Any) -> None:
        if not counts.all():
            raise DataError(
                f"Column {self.sources['held_out']!r} is {'false' if counts[0] else 'true'} in "
                "every row. It must be true in the validation rows, and false in the others."
            )

    def _table(self, rows: Any, classes: Classes | None, comm: Communicator) -> Table:
        table = self.features.read(rows)
        if self.features.is_vector:
            width = max(comm.allgather_json(table.shape[1]))
            table = table if len(rows) else np.empty((0, width))
        fields = {name: rows[name] for name in self.sources if name != "held_out"}
        if names := self.label_columns:
            fields["label"] = pa.table([rows[f"label{at}"] for at in range(len(names))], names)
        elif classes is not None:
            fields["label"] = _class_numbers(fields["label"], classes)
        if "group" in fields:
            fields["group"] = _query_sizes(fields["group"])
        if "init_score" in fields and pa.types.is_nested(fields["init_score"].type):
            fields["init_score"] = as_matrix(fields["init_score"], self.sources["init_score"])
        return Table(table, classes=classes, text_feature=self.text_feature, **fields)


def _all_rows(rows: Any, comm: Communicator) -> Any:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_table(rows)
    shares = comm.allgather(np.frombuffer(sink.getvalue(), np.uint8))
    tables = [pa.ipc.open_stream(pa.py_buffer(share)).read_all() for share in shares]
    return pa.concat_tables([table for table in tables if len(table)])


def _check_present(column: Any, name: str) -> None:
    if pc.any(pc.is_null(column, nan_is_null=True)).as_py():
        raise DataError(f"Column {name!r} has nulls or NaN. Fill them in, or drop those rows.")


def _check_classes(labels: list[Any], name: str) -> None:
    """Measurements would each become a class, with a tree of its own in every round."""
    for label in labels:
        if isinstance(label, float) and not label.is_integer():
            raise DataError(
                f"Column {name!r} has the label {label}, but classes are whole numbers, booleans "
                "or text. To predict a number, use HornbeamRegressor."
            )


def _for_classes(params: dict[str, Any], count: int, label: str) -> dict[str, Any]:
    params = {"objective": "multiclass" if count > 2 else "binary", **params}
    objective = parse_values({"objective": params["objective"]})["objective"]
    if SPECS[objective].kind is Kind.MULTICLASS:
        return {**params, "num_class": max(count, 2)}
    if count > 2 or SPECS[objective].kind is not Kind.BINARY:
        raise ParameterError(
            f"Objective {objective} gives no probabilities for the {count} classes of column "
            f"{label!r}. Leave objective unset."
        )
    return params


def _class_numbers(labels: Any, classes: Classes) -> Any:
    numbers = pc.index_in(labels, pa.array(classes, labels.type))
    if numbers.null_count:
        stranger = labels.filter(numbers.is_null())[0].as_py()
        raise DataError(f"A validation row has the label {stranger!r}, and no training row has.")
    return numbers


def _query_sizes(queries: Any) -> Any:
    if not len(queries):
        return np.empty(0, np.int64)
    starts = np.flatnonzero(np.asarray(pc.not_equal(queries[1:], queries[:-1]))) + 1
    return np.diff([0, *starts, len(queries)])
