"""The report's page: one HTML file, with no script and nothing to fetch."""

import math
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources

import numpy as np

import hornbeam
from hornbeam.model.model import Model
from hornbeam.model.summary import Confusion, Estimate, Summary
from hornbeam.report.charts import Axis, CurveStyle, curve_chart, legend, shape_chart
from hornbeam.report.markup import Content, Markup, joined, tag
from hornbeam.report.wording import figures, measured_on, term_of, verdict
from hornbeam.runtime.display import counted, printable
from hornbeam.tasks.catalogue import Kind
from hornbeam.training.assessment.columns import MOST_ROWS

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_COLUMNS_SHOWN, _TILES = 15, 4
_TILE_METRICS = (
    *("auc", "average_precision", "accuracy", "logloss", "f1", "mcc", "quantile", "coverage"),
    *("r2", "rmse", "mae", "concordance", "nll", "ndcg"),
)
# fmt: off
_STYLES = {
    "roc": CurveStyle(
        "Hits and false alarms (ROC)", "Higher is better. The dashed line is chance.",
        "false alarms", "cases found", shares="xy", diagonal=True),
    "calibration": CurveStyle(
        "Calibration", "On the dashed line, a probability can be trusted.",
        "predicted probability", "how often it happened", "dots", "xy", diagonal=True),
    "gains": CurveStyle(
        "Working down the list", "Starting with the rows that are rated highest.",
        "rows looked at", "cases found", shares="xy", diagonal=True),
    "fit": CurveStyle(
        "Predicted and actual", "Dashed is perfect. The band holds 80% of rows.",
        "predicted", "actual", "dots", diagonal=True),
    "residuals": CurveStyle(
        "Errors (residuals)", "The outer bars hold all larger errors too.",
        "actual less predicted", "rows", "bars", "y"),
    "coverage": CurveStyle(
        "Calibration", "On the dashed line, a quantile can be trusted.",
        "quantile", "labels at or below it", "dots", "xy", diagonal=True),
    "ndcg": CurveStyle(
        "Quality of the first results", "1 is the best possible order.",
        "results looked at", "NDCG", "dots"),
    "places": CurveStyle(
        "Relevance by place", "A good model puts the most relevant rows first.",
        "place in the results", "average label", "bars"),
    "survival": CurveStyle(
        "Survival by predicted risk", "The rows in thirds. The further apart, the better.",
        "time", "no event yet", shares="y"),
}
# fmt: on
_UNITS = {
    "probability": "probability",
    "score": "score",
    "risk": "relative risk",
    "time": "time to the event",
}


def render(model: Model, summary: Summary | None, label: Sequence[str]) -> str:
    """Without a summary, the page has only what the trees tell."""
    names = ", ".join(printable(name, 60) for name in label[:4]) + ", ..." * (len(label) > 4)
    verb = "Ranking by" if model.task.spec.kind is Kind.RANKING else "Predicting"
    title = f"{verb} “{names}”" if names else f"A {model.task.spec.kind.value} model"
    gain = np.minimum(model.feature_importance("gain"), 1e300)
    shares = (gain / (gain.sum() or 1)).tolist()
    body: list[Content] = [tag("p.kicker", "Model report"), tag("h1", title)]
    if summary is None:
        advice = "This model holds no results. Give the report labelled rows to have it measured."
        body += [tag("p.verdict", advice), _importance(model, shares)]
    else:
        body += [_overview(model, summary), _results(summary), _importance(model, shares)]
        body += [_shapes(model, summary), _data(model, summary)]
    body += [_making(model, summary), tag("footer.note", f"Hornbeam {hornbeam.__version__}")]
    head = [
        Markup(
            f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        ),
        Markup('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("title", title),
        tag("style", Markup(resources.files(__package__).joinpath("style.css").read_text("utf-8"))),
    ]
    page = tag("html", tag("head", head), tag("body", tag("main", body)), lang="en")
    return f"<!DOCTYPE html>\n{page}\n"


def _section(title: str, note: str, *content: Content) -> Markup:
    return tag("section", tag("h2", title), tag("p.note", note) if note else "", content)


def _table(headings: Sequence[tuple[str, str]], rows: Iterable[Sequence[Content]]) -> Markup:
    """A heading is its text, and the classes of its column's cells."""
    lines = [tag("tr", (tag(f"th.{kind}", text) for text, kind in headings))]
    for row in rows:
        cells = zip(headings, row, strict=True)
        lines.append(tag("tr", (tag(f"td.{kind}", cell) for (_, kind), cell in cells)))
    return tag("div.card.scroll", tag("table", lines))


def _list(sentences: Iterable[str]) -> Markup:
    return tag("ul", (tag("li", sentence) for sentence in sentences))


def _overview(model: Model, summary: Summary) -> Iterator[Content]:
    yield tag("p.verdict", verdict(summary))
    source = measured_on(summary.title, summary.num_rows) + "."
    if summary.metrics and (stored := model.summary) and stored is not summary:
        main = summary.metrics[0]
        for earlier in (each for each in stored.metrics[:1] if each.name == main.name):
            source += f" On the rows held out in training, {term_of(main.name).title} was "
            source += f"{figures(earlier, True)[0]}."
    yield tag("p.note", source)
    overall = [each for each in summary.metrics if not each.target]
    chosen = [each for each in overall if each.name.partition("@")[0] in _TILE_METRICS]
    yield tag("div.tiles", map(_tile, chosen[:_TILES]))
    if summary.warnings:
        yield tag("div.card.warnings", tag("h3", "Worth a look"), _list(summary.warnings))


def _tile(estimate: Estimate) -> Markup:
    value, _, constant = figures(estimate, True)
    title, note = term_of(estimate.name).title, f"{constant} with no model"
    return tag("div.card", tag("h3", title), tag("p.figure", value), tag("p.note", note))


def _results(summary: Summary) -> Markup:
    cards = []
    for curve in (curve for curve in summary.curves if curve.kind in _STYLES and curve.series):
        style, target = _STYLES[curve.kind], curve.series[0].name
        title = style.title + f": {target}" * (curve.kind in ("fit", "residuals") and bool(target))
        cards.append(_figure(title, style.caption, curve_chart(curve, style)))
    cards += map(_confusion, summary.confusions)
    rows = [
        (
            term_of(each.name).title + f", {each.target}" * bool(each.target),
            *figures(each, True),
            "" if each.target else term_of(each.name).meaning,
        )
        for each in summary.metrics
    ]
    headings = [
        ("Metric", ""),
        *((text, "number") for text in ("Model", "95% interval", "No model")),
    ]
    note = (
        "“No model” is the best that one prediction for all rows can do. The interval says how "
        "far a result might move on other rows like these."
    )
    if any(each.target for each in summary.metrics):
        note += " A metric that names no target is the mean over all of them."
    table = _table([*headings, ("What it means", "aside")], rows)
    return _section("How well it does", note, tag("div.flow", cards, table))


def _figure(title: str, caption: str, chart: Content, wide: bool = False) -> Markup:
    return tag("figure.card" + ".wide" * wide, tag("h3", title), tag("p.note", caption), chart)


def _confusion(confusion: Confusion) -> Markup:
    names = [printable(name, 20) for name in confusion.classes]
    above, beside = ("predicted ", "actually ") if len(names) == 2 else ("", "")
    lines = [tag("tr", tag("th"), (tag("th", above + name) for name in names))]
    for actual, counts in enumerate(confusion.counts):
        cells = [tag("th", beside + names[actual])]
        for said, count in enumerate(counts):
            share = count / (sum(counts) or 1)
            text = f"{count:,.{0 if count > 100 or count % 1 == 0 else 1}f}"
            kind, shade = "td" + ".right" * (said == actual), f"--share:{3 + 52 * share:.0f}%"
            percent = tag("small", f"{share:.1%}") if count else ""
            cells.append(tag(kind, text, percent, style=shade))
        lines.append(tag("tr", cells))
    table = tag("div.scroll", tag("table.confusion" + ".few" * (len(names) == 2), lines))
    caption = "A line for each actual class, and a column for each predicted one."
    if names[-1].endswith(" others)"):
        caption += " The last cell also holds the mistakes among those others."
    return _figure("Right and wrong (confusion)", caption, table, wide=len(names) > 4)


def _importance(model: Model, shares: list[float]) -> Markup:
    used = sorted((at for at, share in enumerate(shares) if share > 0), key=lambda at: -shares[at])
    names = model.feature_names
    rows = [
        (
            printable(names[at]),
            tag("div", style=f"width:{shares[at] / shares[used[0]]:.1%}"),
            f"{shares[at]:.1%}",
        )
        for at in used[:_COLUMNS_SHOWN]
    ]
    note = (
        f"Each column's share of what the trees gained in training. They use {len(used):,} of "
        f"{counted(len(shares), 'column')}."
    )
    table = _table([("Column", ""), ("", "meter"), ("Share", "number")], rows) if rows else ""
    return _section("What it relies on", note, table)


def _shapes(model: Model, summary: Summary) -> Content:
    if not summary.shapes or not (first := summary.shapes[0].trends):
        return ""
    trends = [trend for shape in summary.shapes for trend in shape.trends]
    values = [value for trend in trends for value in trend.predicted + trend.observed]
    scale = Axis.over(values, summary.unit == "probability")
    cards = []
    for shape in summary.shapes:
        feature = model.inputs.features[shape.position]
        name = printable(feature.name, 60) + ", by its length" * (feature.kind == "text")
        cards.append(tag("figure.card", tag("h3", name), shape_chart(shape, scale, name)))
    of = f" of {first[0].name}" if len(first) == 1 and first[0].name else ""
    note = (
        f"Lines are the average predicted {_UNITS.get(summary.unit, 'value')}{of} among rows with "
        f"about that value{', and circles what really happened' * bool(first[0].observed)}. Grey "
        "bars count the rows. This shows what goes together, not what causes what."
    )
    keys = legend([trend.name for trend in first])
    return _section("How predictions vary with each column", note, keys, tag("div.cards", cards))


def _data(model: Model, summary: Summary) -> Markup:
    features = model.inputs.features
    rows = [
        (
            printable(features[each.position].name),
            features[each.position].kind,
            each.typical,
            f"{each.distinct:,}",
            f"{share:.1%}" if math.isfinite(share := sum(each.shares[-1:])) and share else "-",
        )
        for each in summary.profiles
    ]
    headings = [("Column", ""), ("Kind", "aside"), ("Mostly", "")]
    note = "A range holds 90% of the values. A category that the model does not know is missing."
    if summary.num_rows > MOST_ROWS:
        note += f" The columns are described from about {MOST_ROWS:,} of the rows."
    if len(rows) < len(features):
        note += f" These are the {len(rows):,} most important of {len(features):,} columns."
    table = _table([*headings, ("Distinct", "number"), ("Missing", "number")], rows)
    return _section("The data", note, table)


def _making(model: Model, summary: Summary | None) -> Markup:
    facts = model.describe().facts
    lines = (
        tag("tr", tag("td", key.capitalize()), tag("td", printable(value, 400)))
        for key, value in facts.items()
    )
    choices = tag("div.card", _list(summary.choices)) if summary and summary.choices else ""
    return _section("How it was made", "", joined(choices, tag("div.card", tag("table", lines))))
