"""Metrics in words, and numbers as they are shown."""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.model.summary import Estimate, Series, Summary
from hornbeam.runtime.display import counted


class Term(NamedTuple):
    title: str
    meaning: str
    is_share: bool = False


_OWN_LOSS = "The loss that training made small. Lower is better."
_TERMS = {
    "auc": Term("AUC", "How often a case is rated above a non-case."),
    "average_precision": Term("Average precision", "Precision, averaged over all thresholds."),
    "logloss": Term("Log loss", "Punishes confident errors. Lower is better."),
    "brier": Term("Brier score", "Squared error of probability. Lower is better."),
    "accuracy": Term("Accuracy", "How often the likeliest class is right.", True),
    "precision": Term("Precision", "Of the rows rated over 50%, the true cases.", True),
    "recall": Term("Recall", "Of the true cases, those rated over 50%.", True),
    "f1": Term("F1", "Precision and recall in one, from 0 to 1."),
    "mcc": Term("MCC", "Correlation with the true class. 0 is chance."),
    "r2": Term("R²", "The share of the label's variance that the model explains."),
    "rmse": Term("Typical error (RMSE)", "In the label's unit. Large errors count most."),
    "mae": Term("Average error (MAE)", "In the label's unit. All errors count alike."),
    "quantile": Term("Pinball loss", "How far the quantiles are off. Lower is better."),
    "coverage": Term("Coverage", "How many labels fall within the predicted range.", True),
    "nll": Term("Negative log-likelihood", "How surprising the labels are. Lower is better."),
    "concordance": Term("Concordance", "How often the earlier of two events was seen as riskier."),
    "mape": Term("Relative error (MAPE)", "The error as a share of the label.", True),
}


def term_of(name: str) -> Term:
    if name.startswith("ndcg@"):
        cutoff = name.removeprefix("ndcg@")
        results = "result is" if cutoff == "1" else f"{cutoff} results are"
        return Term(f"NDCG@{cutoff}", f"How good a query's first {results}. 1 is the best order.")
    return _TERMS.get(name) or Term(f"{name.capitalize()} loss", _OWN_LOSS)


def number(value: float, like: float | None = None, digits: int = 3) -> str:
    """With as many decimals as give `like`, or else the value itself, that many digits."""
    if not math.isfinite(value):
        return "-"
    size = abs(like if like and math.isfinite(like) else value) or 1.0
    if not 1e-5 <= size < 1e12:
        return f"{value:.{digits}g}"
    return f"{value:z,.{max(digits - 1 - math.floor(math.log10(size)), 0)}f}"


def figures(estimate: Estimate, percent: bool = False) -> tuple[str, str, str]:
    """The value, its interval and the constant's, with the same decimals."""
    values = estimate.value, estimate.low, estimate.high, estimate.constant
    if percent and term_of(estimate.name).is_share:
        shown = [f"{value:.1%}" if math.isfinite(value) else "-" for value in values]
    else:
        like = 0.5 if estimate.higher_is_better else estimate.value
        shown = [number(value, like, 3 if abs(like) < 1 else 4) for value in values]
    return shown[0], "-" if math.isnan(estimate.low) else f"{shown[1]} to {shown[2]}", shown[3]


def verdict(summary: Summary) -> str:
    """The result in a sentence or two, for a reader who knows no metric."""
    found = {each.name: each for each in summary.metrics if not each.target}
    defined = {name: each for name, each in found.items() if math.isfinite(each.value)}
    if any(each.target for each in summary.metrics):
        return _of_several(defined)
    if (auc := defined.get("auc")) and summary.confusions:
        no, *_, yes = summary.confusions[0].classes
        return (
            f"Given one “{yes}” and one “{no}”, the model tells which is which {auc.value:.0%} of "
            f"the time. A guess would be right half the time.{_of_first_tenth(summary)}"
        )
    if right := defined.get("accuracy"):
        return (
            f"The model picks the right class for {right.value:.1%} of the rows. Always picking "
            f"the commonest would be right for {right.constant:.1%}."
        )
    if order := defined.get("concordance"):
        return (
            f"Given two rows, the model tells whose event comes first {order.value:.0%} of the "
            "time. A guess would be right half the time."
        )
    if best := defined.get("ndcg@10"):
        return (
            f"The model's first ten results for a query are {best.value:.0%} as good as the best "
            f"possible ten. A random order reaches {best.constant:.0%}."
        )
    sentences = []
    if error := defined.get("mae"):
        value, _, constant = figures(error)
        sentences.append(
            f"Predictions are off by {value} on average. With no model, they would be off by "
            f"{constant}."
        )
    if (inside := defined.get("coverage")) and (levels := _series(summary, "coverage")):
        due, held = levels.x[-1] - levels.x[0], "The predicted range holds"
        if len(levels.x) == 1:
            due, held = levels.x[0], "The prediction is at or above"
        sentences.append(f"{held} {inside.value:.0%} of the labels, where {due:.0%} is the aim.")
    return " ".join(sentences)


def _of_several(found: dict[str, Estimate]) -> str:
    if auc := found.get("auc"):
        return (
            "On average over its targets, the model tells a row with the outcome from one without "
            f"{auc.value:.0%} of the time. A guess would be right half the time."
        )
    if share := found.get("r2"):
        explained = max(share.value, 0)
        return f"On average, the model explains {explained:.0%} of the variance of its targets."
    return ""


def _series(summary: Summary, kind: str) -> Series | None:
    found = (each for curve in summary.curves if curve.kind == kind for each in curve.series)
    return next((each for each in found if each.x), None)


def _of_first_tenth(summary: Summary) -> str:
    if (gains := _series(summary, "gains")) is None:
        return ""
    share = float(np.interp(0.1, gains.x, gains.y))
    return f" The 10% of rows that it rates highest hold {share:.0%} of all “{gains.name}”."


def measured_on(title: str, num_rows: int) -> str:
    is_counted = f"{num_rows:,}" in title.split()
    return f"Measured on {title}" + ("" if is_counted else f" ({counted(num_rows, 'row')})")
