"""New leaf values for a model's trees, from another table."""

from collections.abc import Mapping
from typing import Any

from hornbeam.boosting.refit import refit
from hornbeam.columns.features import as_features
from hornbeam.columns.table import Table
from hornbeam.comm import single
from hornbeam.errors import DataError, ParameterError
from hornbeam.model.forest import Forest
from hornbeam.model.model import Model
from hornbeam.params import parse_params, parse_values
from hornbeam.training.derive import outcomes_for, training_view
from hornbeam.training.labels import choose_numbering, targets_of


def refit_model(
    model: Model, table: Table, params: Mapping[str, Any], overrides: Mapping[str, Any]
) -> Model:
    """`params` are the model's own. Both are checked values under their main names."""
    if not model.forest.objective:
        raise ParameterError("A model with a custom objective cannot be refitted.")
    config, comm = (
        parse_params({**params, **objective_values(model.forest), **overrides}),
        single(),
    )
    rows = table.source
    if table.feature_name is not None and not isinstance(table.feature_name, str):
        rows = as_features(rows, feature_name=table.feature_name)
    view = model.pipeline.read(rows)
    if not view.num_rows:
        raise DataError("The data has no rows.")
    targets, labels = targets_of(table, view.num_rows, comm)
    if labels is None:
        raise DataError("refit needs the rows' labels. Pass them as label.")
    numbering = choose_numbering(labels, targets.label, config, model.task, comm)
    targets = numbering.apply(targets, labels.classes)
    if model.pipeline.uses_labels:
        outcomes = outcomes_for(targets, numbering.labels, config, comm)
        view = training_view(model.pipeline, view, outcomes, comm)
    forest = refit(model.forest, view, targets, config, comm)
    if table.label_index is not None:
        forest.label_index = table.label_index
    return model._with(forest, numbering.labels)


def objective_values(forest: Forest) -> dict[str, Any]:
    """What the objective line says, which holds even for a file with no parameter block."""
    name, *settings = forest.objective.split()
    pairs = dict(each.replace("sqrt", "reg_sqrt:1").partition(":")[::2] for each in settings)
    return parse_values({"objective": name, **pairs})
