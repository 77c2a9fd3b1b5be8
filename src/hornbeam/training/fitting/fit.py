"""`fit`: one call from a table to a model, with nothing to tune."""

from dataclasses import replace
from typing import Any

from hornbeam.boosting.growth.strategies import holders_of_rows
from hornbeam.columns.table import Table
from hornbeam.comm import Communicator, single
from hornbeam.errors import ParameterError
from hornbeam.model.model import Model
from hornbeam.model.scoring.predict import prepare_for_batches
from hornbeam.params import Config
from hornbeam.training.agreement import failing_together
from hornbeam.training.fitting.ensemble import fit_request
from hornbeam.training.fitting.request import Request, checked_keywords, open_rows


def fit(
    data: Any,
    label: Any = None,
    *,
    effort: str = "default",
    weight: Any = None,
    groups: Any = None,
    time: Any = None,
    valid: Any = None,
    text_feature: Any = None,
    categorical_feature: Any = "auto",
    row_id: Any = None,
    comm: Communicator | None = None,
    **params: Any,
) -> Model:
    """Train a few kinds of model in folds, and blend them by how well they do on unseen rows.

    `data` is any table, or the path of a file. `label`, `weight`, `groups` and `time` each name a
    column of it or hold a value for each row; `label` may be several columns.

    `effort` is "fast", "default" or "best". It counts work and not time, so the model is the same
    on any machine, and with `comm` on any number of ranks that each pass their own rows.

    A group's rows stay in one fold; for a ranking objective, groups are the queries. With `time`,
    or rows that are sorted by a date, the latest rows are held out; `time=False` prevents that.
    `valid` is a table to measure on in place of folds: like `data`, or a pair `(X, y)`.

    Other keywords are parameters, such as `objective` or `monotone_constraints`, and bind every
    member of the blend.
    """
    team = comm or single()
    with failing_together(team):
        values = checked_keywords(params)
        readers = holders_of_rows(values.get("tree_learner", Config.tree_learner), team)
        table, is_boolean = open_rows(data, label, weight, readers)
        table = replace(
            table, row_id=row_id, text_feature=text_feature, categorical_feature=categorical_feature
        )
        held = None if valid is None else _validation_table(valid, table, label, weight, readers)
        model = fit_request(Request(table, held, groups, time, is_boolean), effort, values, team)
    prepare_for_batches(model.forest)
    return model


def _validation_table(
    valid: Any, table: Table, label: Any, weight: Any, comm: Communicator
) -> Table:
    if isinstance(valid, tuple) and len(valid) == 2:
        return open_rows(*valid, None, comm)[0]
    names = label if isinstance(label, str | int) else list(table.label_names)
    if names == []:
        raise ParameterError("The label is not a column's name, so valid must be a pair (X, y).")
    return open_rows(valid, names, weight if isinstance(weight, str) else None, comm)[0]
