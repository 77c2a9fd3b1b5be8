"""Line and bar charts as inline SVG. The page's style sheet gives the colours."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hornbeam.model.summary import Curve, Series, Shape
from hornbeam.report.markup import Content, Markup, tag
from hornbeam.runtime.display import printable

_WIDTH, _LEFT, _RIGHT, _TOP = 320, 50, 308, 8
_LETTER = 6.2  # about as wide as one of an axis's


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: dict[float, str]

    @staticmethod
    def over(values: Iterable[float], percent: bool = False) -> "Axis":
        """From one round number to another, in at most six steps."""
        finite = [value for value in values if abs(value) < 1e300] or [0.0]
        low, high = min(finite), max(finite)
        if high - low <= max(1e-9 * abs(high), 1e-300):
            high = low + (abs(low) or 1.0) / 10
        unit = 10.0 ** math.floor(math.log10((high - low) / 6))
        for step in (unit * factor for factor in (1, 2, 5, 10, 20)):
            first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
            if last - first <= 6:
                break
        ticks = {at * step: _tick(at * step, step, percent) for at in range(first, last + 1)}
        return Axis(first * step, last * step, ticks)

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


def _tick(value: float, step: float, percent: bool) -> str:
    if percent:
        return f"{value * 100:z.6g}%"
    for size, letter in ((1e12, ""), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if step >= size / 2 and value:
            return f"{value / size:,.6g}{letter}" if letter else f"{value:.3g}"
    return f"{value:z,.7g}"


class Plot:
    """Marks on two axes. `tone` is the number of a series' colour."""

    def __init__(self, x: Axis, y: Axis, bottom: float) -> None:
        self._x, self._y, self._bottom = x, y, bottom
        self.marks: list[Markup] = []
        for value, text in y.ticks.items():
            height = self.y(value)
            self.marks += [
                tag("path.grid", d=f"M{_LEFT} {height}H{_RIGHT}"),
                tag("text.end", text, x=_LEFT - 6, y=height + 4),
            ]

    def x(self, value: float) -> float:
        return round(_LEFT + self._x.share(value) * (_RIGHT - _LEFT), 1)

    def y(self, value: float) -> float:
        return round(self._bottom - self._y.share(value) * (self._bottom - _TOP), 1)

    def _points(self, xs: Iterable[float], ys: Iterable[float]) -> list[tuple[float, float]]:
        pairs = zip(xs, ys, strict=False)
        return [(self.x(x), self.y(y)) for x, y in pairs if math.isfinite(x + y)]

    def line(self, kind: str, xs: Iterable[float], ys: Iterable[float]) -> None:
        """`kind` is the element and its classes."""
        self.marks.append(tag(kind, points=" ".join(f"{x},{y}" for x, y in self._points(xs, ys))))

    def dots(self, kind: str, xs: Iterable[float], ys: Iterable[float]) -> None:
        self.marks += (tag(f"circle.{kind}", cx=x, cy=y, r=3) for x, y in self._points(xs, ys))

    def bars(self, xs: Sequence[float], ys: Iterable[float]) -> None:
        width = 0.8 * abs(self.x(xs[1]) - self.x(xs[0])) if len(xs) > 1 else 20
        for x, y in self._points(xs, ys):
            top, base = sorted((y, self.y(0)))
            self.marks.append(
                tag("rect.bar", x=x - width / 2, y=top, width=width, height=base - top)
            )

    def x_labels(self, top: float, slanted: bool = False) -> None:
        for value, text in self._x.ticks.items():
            x = self.x(value)
            if slanted:
                turn = f"rotate(-35 {x + 4:g} {top + 10:g})"
                self.marks.append(tag("text.end", text, x=x + 4, y=top + 10, transform=turn))
            else:
                x = min(x, _WIDTH - len(text) * _LETTER / 2)
                self.marks.append(tag("text", text, x=x, y=top + 15))

    def svg(self, height: float, description: str) -> Markup:
        box = f"0 0 {_WIDTH} {height:g}"
        return tag("svg", self.marks, viewBox=box, role="img", aria_label=description)


@dataclass(frozen=True)
class CurveStyle:
    title: str
    caption: str
    x_title: str
    y_title: str
    marks: str = "line"  # or "dots", which are joined too, or "bars"
    shares: str = ""  # which of "x" and "y" are percentages
    diagonal: bool = False


def curve_chart(curve: Curve, style: CurveStyle) -> Content:
    series, band = curve.series, curve.series[1:] if curve.kind == "fit" else ()
    xs, ys = ([v for each in series for v in getattr(each, axis)] for axis in "xy")
    if style.marks == "bars" and len(xs) > 1:
        xs += [xs[0] - (xs[1] - xs[0]) / 2, xs[-1] + (xs[1] - xs[0]) / 2]
    ys += [0.0] * ("y" in style.shares or style.marks == "bars")
    if style.diagonal and not band:
        xs = ys = xs + ys
    x, y = Axis.over(xs, "x" in style.shares), Axis.over(ys, "y" in style.shares)
    plot = Plot(x, y, 208)
    plot.x_labels(208)
    if len(band) == 2:
        plot.line("polygon.band", band[0].x + band[1].x[::-1], band[0].y + band[1].y[::-1])
        series = series[:1]
    if style.diagonal and (ends := (max(x.low, y.low), min(x.high, y.high)))[0] < ends[1]:
        plot.line("polyline.ideal", ends, ends)
    for tone, each in enumerate(series):
        _draw(plot, each, style.marks, f"tone{tone}")
    plot.marks += [
        tag("text.title", style.x_title, x=(_LEFT + _RIGHT) / 2, y=242),
        tag("text.title", style.y_title, transform="translate(9 108) rotate(-90)"),
    ]
    return plot.svg(248, style.title), legend([each.name for each in series])


def _draw(plot: Plot, series: Series, marks: str, tone: str) -> None:
    if marks == "bars":
        plot.bars(series.x, series.y)
        return
    plot.line(f"polyline.{tone}", series.x, series.y)
    if marks == "dots":
        plot.dots(f"solid.{tone}", series.x, series.y)


def legend(names: Sequence[str]) -> Content:
    keys = (tag(f"span.key.tone{tone}", printable(name)) for tone, name in enumerate(names))
    return tag("p.legend", keys) if len(names) > 1 else ""


def shape_chart(shape: Shape, y: Axis, name: str) -> Markup:
    """Bins stand at equal distances, above bars that show how many rows each has."""
    count, ordered, room = len(shape.bins), shape.ordered, _RIGHT - _LEFT
    labels = [printable(text, 19 if ordered else 13) for text in shape.bins]
    # How many bins each label reaches to either side. They are placed from the last one back.
    reach = [(len(text) + 1.5) * _LETTER * count / room / 2 for text in labels]
    shown: list[int] = []
    for at in reversed(range(count)):
        if not (ordered and shown) or shown[-1] - at >= reach[at] + reach[shown[-1]]:
            shown.append(at)
    slanted = not ordered and any(a + b > 1 for a, b in itertools.pairwise(reach))
    plot = Plot(Axis(-0.5, count - 0.5, {at: labels[at] for at in shown}), y, 140)
    for at, share in enumerate(shape.shares):
        height, width = 1 + 15 * share / (max(shape.shares) or 1), min(0.8 * room / count, 24)
        tip = tag("title", f"{shape.bins[at]}: {share:.1%} of the rows")
        left = plot.x(at) - width / 2
        plot.marks.append(tag("rect.rows", tip, x=left, y=162 - height, width=width, height=height))
    plot.x_labels(162, slanted)
    for tone, trend in enumerate(shape.trends):
        plot.line(f"polyline.tone{tone}", range(ordered), trend.predicted)
        for at in range(ordered * (ordered > 1), count):
            plot.line(f"polyline.tone{tone}", (at - 0.25, at + 0.25), [trend.predicted[at]] * 2)
        plot.dots(f"hollow.tone{tone}", range(count), trend.observed)
    return plot.svg(222 if slanted else 184, f"Predictions by {name}")
