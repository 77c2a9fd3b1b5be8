"""From the arguments of `Booster.refit` to the refitted forest."""

from typing import Any

import numpy as np

from hornbeam.api.row_fields import as_field
from hornbeam.api.sources import open_data
from hornbeam.api.text import TextColumns
from hornbeam.boosting.refit import refit
from hornbeam.columns.features import as_features
from hornbeam.comm import single
from hornbeam.data.targets import make_targets
from hornbeam.errors import DataError, ParameterError
from hornbeam.model.forest import Forest
from hornbeam.params import parse_params, parse_values


def refit_forest(
    forest: Forest,
    params: dict[str, Any],
    options: dict[str, Any],
    data: Any,
    fields: dict[str, Any],
    feature_name: Any,
) -> Forest:
    """`params` are the model's own, and `options` override them."""
    if not forest.objective:
        raise ParameterError("A model with a custom objective cannot be refitted.")
    overrides = parse_values(options)
    values = {**parse_values(params), **_objective_values(forest), **overrides}
    text = TextColumns.of(forest)
    inputs = text.inputs(forest.schema)
    has_label = fields["label"] is not None
    table, found, _ = open_data(data, overrides, inputs, has_label, usual_label=forest.label_index)
    if not np.isscalar(feature_name) and feature_name is not None:
        table = as_features(table, feature_name=feature_name)
    source = text.read(table, forest.schema)
    if not source.num_rows:
        raise DataError("The data has no rows.")
    found |= {name: as_field(name, given) for name, given in fields.items() if given is not None}
    if found.get("label") is None:
        raise DataError("refit needs the rows' labels. Pass them as label.")
    targets = make_targets(source.num_rows, **found)
    return refit(forest, source, targets, parse_params(values), single())


def _objective_values(forest: Forest) -> dict[str, Any]:
    """What the objective line says, which holds even for a file with no parameter block."""
    name, *settings = forest.objective.split()
    pairs = dict(each.replace("sqrt", "reg_sqrt:1").partition(":")[::2] for each in settings)
    return parse_values({"objective": name, **pairs})
