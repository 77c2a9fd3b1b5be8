"""`fit`: one call from a table to a model, with nothing to tune."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hornbeam.boosting.growth.strategies import holders_of_rows
from hornbeam.columns.frames import open_frame
from hornbeam.columns.table import Table
from hornbeam.comm import Communicator, single
from hornbeam.errors import ParameterError
from hornbeam.model.model import Model
from hornbeam.model.scoring.predict import prepare_for_batches
from hornbeam.params import Config
from hornbeam.runtime import log
from hornbeam.runtime.display import printable
from hornbeam.training.agreement import failing_together
from hornbeam.training.fitting.arguments import checked_keywords, open_rows
from hornbeam.training.fitting.ensemble import fit_request
from hornbeam.training.fitting.request import Request

_METRICS_SHOWN = 3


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
    `valid` is a table to measure on in place of folds: like `data`, or a pair `(X, y)`; for
    ranking, `(X, y, groups)`.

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
        held, queries = _validation_rows(valid, table, label, weight, readers)
        request = Request(table, held, groups, time, is_boolean, queries)
        model = fit_request(request, effort, values, team)
    if values.get("verbosity", 1) > 0 and team.rank == 0:
        for line in results_of(model):
            log.notice(line)
    prepare_for_batches(model.forest)
    return model


def results_of(model: Model) -> Iterator[str]:
    """The main metrics on the held-out rows, and whatever casts doubt on them."""
    if summary := model.summary:
        shown = summary.metrics[:_METRICS_SHOWN]
        scores = (
            f"{each.name} {each.value:.4g} (a constant: {each.constant:.4g})" for each in shown
        )
        yield f"On {summary.title}: {', '.join(scores)}"
        yield from (f"Note: {printable(warning, 400)}" for warning in summary.warnings)


def fit_tables(
    tables: Sequence[Table], effort: str, params: Mapping[str, Any], comm: Communicator
) -> Model:
    """For Spark and Dask: the training table, and perhaps one to measure on. Collective."""
    with failing_together(comm):
        request = Request(tables[0], tables[1] if len(tables) > 1 else None)
        return fit_request(request, effort, checked_keywords(params), comm)


def _validation_rows(
    valid: Any, table: Table, label: Any, weight: Any, comm: Communicator
) -> tuple[Table | None, Any]:
    """The table, and any groups that came with it."""
    if valid is None:
        return None, None
    if isinstance(valid, list) and len(valid) == 1:  # as scikit-learn's `eval_set` is given
        valid = valid[0] if isinstance(valid[0], tuple) else valid
    elif isinstance(valid, list) and valid and all(isinstance(each, tuple) for each in valid):
        raise ParameterError(f"fit measures on one table, but valid has {len(valid)}.")
    if isinstance(valid, int | float):
        raise ParameterError("valid must be a table. Without it, fit holds out rows itself.")
    if isinstance(valid, tuple | list) and len(valid) in (2, 3) and not _are_records(valid):
        rows, labels, *groups = valid
        frame = open_frame(rows)
        own = weight if isinstance(weight, str) and frame and weight in frame.names else None
        return open_rows(rows, labels, own, comm)[0], groups[0] if groups else None
    names = label if isinstance(label, str | int) else list(table.label_names)
    if names == []:
        raise ParameterError("The label is not a column's name, so valid must be a pair (X, y).")
    try:
        return open_rows(valid, names, weight if isinstance(weight, str) else None, comm)[0], None
    except ParameterError as error:
        raise ParameterError(f"In valid: {error}") from error


def _are_records(items: Sequence[Any]) -> bool:
    return all(isinstance(item, Mapping) for item in items)
