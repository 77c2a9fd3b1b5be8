"""Bar and line charts: feature importance, metric curves and a feature's thresholds."""

from typing import Any

import numpy as np

from hornbeam.api.errors import ArgumentTypeError
from hornbeam.errors import ParameterError
from hornbeam.plotting.canvas import LITERAL, axes, booster_of, finish, number, optional
from hornbeam.runtime import log

_SECONDS_A_DAY = 86_400
_CALENDAR_SECONDS = 5e10  # from 1970; with its margins, the axis must stay after the year 1


class _NotRecordedError(ParameterError, KeyError):
    __str__ = ParameterError.__str__  # KeyError would put the message in quotes


def plot_importance(
    booster: Any,
    ax: Any = None,
    height: float = 0.2,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    title: str | None = "Feature importance",
    xlabel: str | None = "Feature importance",
    ylabel: str | None = "Features",
    importance_type: str = "auto",
    max_num_features: int | None = None,
    ignore_zero: bool = True,
    figsize: tuple[float, float] | None = None,
    dpi: int | None = None,
    grid: bool = True,
    precision: int | None = 3,
    **kwargs: Any,
) -> Any:
    """A bar for each feature, the most important on top. `kwargs` go to `Axes.barh`."""
    model = booster_of(booster)
    if importance_type == "auto":
        importance_type = getattr(booster, "importance_type", "split")
    importance, names = model.feature_importance(importance_type), model.feature_name()
    shown = [
        at for at in np.argsort(importance, kind="stable") if importance[at] or not ignore_zero
    ]
    if max_num_features is not None and max_num_features > 0:
        shown = shown[-max_num_features:]
    if not shown:
        raise ParameterError("The model has no splits, so no feature has any importance.")
    values, places = importance[shown], np.arange(len(shown))
    ax = axes(ax, figsize, dpi)
    bars = ax.barh(places, values, height=height, **kwargs)
    texts = [number(value, precision if importance_type == "gain" else 0) for value in values]
    ax.bar_label(bars, texts, padding=3, bbox={"fc": ax.get_facecolor(), "ec": "none", "pad": 1})
    ax.set_yticks(places, [names[at] for at in shown], **LITERAL)
    room = 1.04 + 0.025 * len(texts[-1])  # for the longest bar's number
    limits = xlim or (0, (values.max() or 1) * room), ylim or (-1, len(shown))
    return finish(ax, limits, (title, xlabel, ylabel), {"@importance_type@": importance_type}, grid)


def plot_split_value_histogram(
    booster: Any,
    feature: int | str,
    bins: Any = None,
    ax: Any = None,
    width_coef: float = 0.8,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    title: str | None = "Split value histogram for feature with @index/name@ @feature@",
    xlabel: str | None = "Feature split value",
    ylabel: str | None = "Count",
    figsize: tuple[float, float] | None = None,
    dpi: int | None = None,
    grid: bool = True,
    **kwargs: Any,
) -> Any:
    """How often the model splits `feature` at each value. `kwargs` go to `Axes.bar`."""
    model = booster_of(booster)
    counts, edges = model.get_split_value_histogram(feature, bins)
    if not counts.any():
        raise ParameterError(f"The model never splits on feature {feature!r}.")
    ax = axes(ax, figsize, dpi)
    schema = model.model.forest.schema
    kind = schema.features[
        schema.names.index(feature) if isinstance(feature, str) else feature
    ].kind
    if kind in ("date", "timestamp") and np.abs(edges).max() < _CALENDAR_SECONDS:
        dates = optional("matplotlib.dates")
        edges = dates.date2num(np.datetime64(0, "s")) + edges / _SECONDS_A_DAY
        ax.xaxis_date()
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    ax.bar((edges[:-1] + edges[1:]) / 2, counts, width=width_coef * np.diff(edges), **kwargs)
    ax.yaxis.set_major_locator(optional("matplotlib.ticker").MaxNLocator(integer=True))
    fill = {
        "@index/name@": "name" if isinstance(feature, str) else "index",
        "@feature@": str(feature),
    }
    return finish(ax, (xlim, ylim), (title, xlabel, ylabel), fill, grid)


def plot_metric(
    booster: Any,
    metric: str | None = None,
    dataset_names: list[str] | None = None,
    ax: Any = None,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    title: str | None = "Metric during training",
    xlabel: str | None = "Iterations",
    ylabel: str | None = "@metric@",
    figsize: tuple[float, float] | None = None,
    dpi: int | None = None,
    grid: bool = True,
) -> Any:
    """A curve for each dataset, from an estimator or from the dict of `record_evaluation`."""
    history = booster.evals_result_ if hasattr(type(booster), "evals_result_") else booster
    if not isinstance(history, dict):
        raise ArgumentTypeError(
            "plot_metric needs an estimator, or the dict that record_evaluation filled in training."
        )
    names = list(history if dataset_names is None else dataset_names)
    if not names or isinstance(dataset_names, str):
        raise ParameterError("There is nothing to plot: give a list of one or more evaluated sets.")
    recorded = list(_recorded(history, names[0], "dataset"))
    if metric is None:
        metric = recorded[-1]
        if len(recorded) > 1:
            log.warning(f"Plotting {metric!r}. Choose another of {recorded} with metric=.")
    curves = [_recorded(_recorded(history, name, "dataset"), metric, "metric") for name in names]
    ax = axes(ax, figsize, dpi)
    lines = [ax.plot(curve, label=name)[0] for curve, name in zip(curves, names, strict=True)]
    for text in ax.legend(lines, names).get_texts():
        text.set(**LITERAL)
    ax.xaxis.set_major_locator(optional("matplotlib.ticker").MaxNLocator(integer=True))
    return finish(ax, (xlim, ylim), (title, xlabel, ylabel), {"@metric@": metric}, grid)


def _recorded(history: dict[str, Any], name: str, what: str) -> Any:
    if name not in history:
        raise _NotRecordedError(f"No {what} {name!r} was recorded. There are {list(history)}.")
    return history[name]
