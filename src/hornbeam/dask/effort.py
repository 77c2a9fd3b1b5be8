"""With `effort`, a Dask estimator blends models as `hornbeam.fit` does."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hornbeam.api.booster import Booster
from hornbeam.comm import Communicator
from hornbeam.errors import ParameterError
from hornbeam.runtime.kernel import Array
from hornbeam.sklearn.inputs import Rows, checked_label
from hornbeam.sklearn.model import LGBMModel
from hornbeam.training.fitting.fit import fit_tables

_OF_COLUMNS = ("feature_name", "categorical_feature", "text_feature")


def check_arguments(train: Rows, others: list[Rows], arguments: Mapping[str, Any]) -> None:
    """`arguments` are those of `fit` that hold no rows."""
    given = {"init_score": train.init_score, **arguments}
    for name, value in given.items():
        if value is not None and name not in (*_OF_COLUMNS, "eval_metric", "eval_at"):
            raise ParameterError(f"With effort, fit does not take {name}. Leave one of them out.")
    if len(others) > 1 or any(each.X is train.X for each in others):
        raise ParameterError("With effort, eval_set may have one set, other than the training set.")


def blend(
    model: LGBMModel,
    effort: str,
    sets: list[Rows],
    row_id: Array,
    arguments: Mapping[str, Any],
    comm: Communicator,
) -> None:
    """Fit a local estimator to this rank's rows: the training set, and perhaps one to measure."""
    train, *others = sets
    model._study_labels(checked_label(train.y, model)[0], None, None)
    model.__dict__["_eval_at"] = arguments.get("eval_at")
    params, functions = model._job(arguments.get("eval_metric"))
    if functions:
        raise ParameterError("With effort, eval_metric must be a metric's name, not a function.")
    columns = {"text_feature": model.text_feature}
    columns |= {name: arguments[name] for name in _OF_COLUMNS if arguments.get(name) is not None}
    table = model._table(replace(train, class_weight=model.class_weight), row_id=row_id, **columns)
    if isinstance(name := getattr(train.y, "name", None), str) and not table.label_names:
        table = replace(table, label_names=(name,))
    tables = [table, *(model._table(each, columns["text_feature"]) for each in others)]
    model._Booster, model._evals_result = Booster._of(fit_tables(tables, effort, params, comm)), {}
