"""Drawing one tree: with Matplotlib alone, or as a graphviz graph."""

import io
from typing import Any

import numpy as np

from hornbeam.errors import ParameterError
from hornbeam.plotting.canvas import LITERAL, axes, booster_of, optional
from hornbeam.plotting.outline import Node, outline

_MONOTONE_FILL = {0: "white", 1: "#d9f2d9", -1: "#f9dcdc"}
_LEAF_FILL = "#e8eef7"
_FONT_POINTS = 9
_LARGEST_INCHES = 100


def _fill(node: Node) -> str:
    return _LEAF_FILL if node.is_leaf else _MONOTONE_FILL[node.monotone]


def _pen(node: Node) -> tuple[str, int]:
    return ("blue", 3) if node.on_path else ("black", 1)


def _is_horizontal(orientation: str) -> bool:
    if orientation not in ("horizontal", "vertical"):
        raise ParameterError(f"orientation must be horizontal or vertical, but is {orientation!r}.")
    return orientation == "horizontal"


def create_tree_digraph(
    booster: Any,
    tree_index: int = 0,
    show_info: list[str] | None = None,
    precision: int | None = 3,
    orientation: str = "horizontal",
    example_case: Any = None,
    max_category_values: int = 10,
    **kwargs: Any,
) -> Any:
    """A `graphviz.Digraph` of one tree; `kwargs` go to its constructor.

    `show_info` picks from split_gain, internal_value, internal_weight, internal_count, leaf_weight,
    leaf_count and data_percentage. The path of `example_case`, a table of one row, is blue. Splits
    on a rising monotone feature are green, and on a falling one red.
    """
    model = booster_of(booster)
    nodes = outline(model, tree_index, show_info, precision, example_case, max_category_values)
    graphviz = optional("graphviz")
    graph = graphviz.Digraph(**kwargs)
    direction = "LR" if _is_horizontal(orientation) else "TB"
    graph.attr("graph", nodesep="0.05", ranksep="0.3", rankdir=direction)
    for node in nodes:
        colour, width = _pen(node)
        pen = {"color": colour, "penwidth": str(width)}
        # graphviz expands backslash escapes and entities even in a label that is not HTML.
        lines = (line.replace("\\", "\\\\").replace("&", "&amp;") for line in node.lines)
        shape = "ellipse" if node.is_leaf else "rectangle"
        label = graphviz.nohtml("\\n".join(lines))
        graph.node(node.name, label, shape=shape, style="filled", fillcolor=_fill(node), **pen)
        if node.parent is not None:
            graph.edge(node.parent.name, node.name, node.answer, **pen)
    return graph


def plot_tree(
    booster: Any,
    ax: Any = None,
    tree_index: int = 0,
    figsize: tuple[float, float] | None = None,
    dpi: int | None = None,
    show_info: list[str] | None = None,
    precision: int | None = 3,
    orientation: str = "horizontal",
    example_case: Any = None,
    **kwargs: Any,
) -> Any:
    """Draw one tree, as `create_tree_digraph` describes. By default the figure is sized to fit it.

    Matplotlib does the drawing, unless there are `kwargs` for graphviz, whose `dot` then does.
    """
    most = kwargs.pop("max_category_values", 10)
    if kwargs:
        graph = create_tree_digraph(
            booster, tree_index, show_info, precision, orientation, example_case, most, **kwargs
        )
        ax = axes(ax, figsize, dpi)
        ax.imshow(optional("matplotlib.image").imread(io.BytesIO(graph.pipe(format="png"))))
    else:
        nodes = outline(booster_of(booster), tree_index, show_info, precision, example_case, most)
        places, extent = _layout(nodes, _is_horizontal(orientation))
        inches = np.clip(extent * _FONT_POINTS / 72 + 0.3, 2, _LARGEST_INCHES)
        ax = axes(ax, figsize or tuple(inches), dpi)
        _draw(ax, nodes, places, extent)
    ax.axis("off")
    return ax


def _layout(nodes: list[Node], horizontal: bool) -> tuple[dict[str, Any], Any]:
    """Each node's centre and the size of the whole, in font heights, with y growing downwards."""
    widths = [0.62 * max(map(len, node.lines)) + 2 for node in nodes]
    heights = [1.25 * len(node.lines) + 1.4 for node in nodes]
    along, across, gap = (widths, heights, 7) if horizontal else (heights, widths, 3)
    levels = np.zeros(max(node.depth for node in nodes) + 1)
    np.maximum.at(levels, [node.depth for node in nodes], along)
    centres = np.cumsum(levels + gap) - levels / 2 - gap
    # Leaves stand side by side, far enough apart for the splits that sit between them.
    pitch = max(size / (1 if n.is_leaf else 2) for n, size in zip(nodes, across, strict=True))
    leaves = [node.name for node in nodes if node.is_leaf]
    offsets = {name: [(slot + 0.5) * pitch] for slot, name in enumerate(leaves)}
    places = {}
    for node in reversed(nodes):
        offset = float(np.mean(offsets[node.name]))
        if node.parent is not None:
            offsets.setdefault(node.parent.name, []).append(offset)
        places[node.name] = np.array([centres[node.depth], offset])[:: 1 if horizontal else -1]
    extent = np.array([(levels + gap).sum() - gap, len(leaves) * pitch])
    return places, extent[:: 1 if horizontal else -1]


def _draw(ax: Any, nodes: list[Node], places: dict[str, Any], extent: Any) -> None:
    ax.set(xlim=(0, extent[0]), ylim=(extent[1], 0), xticks=[], yticks=[])
    if ax.figure.get_layout_engine() is not None:
        ax.figure.draw_without_rendering()  # settles the size of the axes
    points = min(ax.get_window_extent().size * 72 / ax.figure.dpi / extent)
    text = {"ha": "center", "va": "center", "in_layout": False, **LITERAL}
    for node in nodes:
        colour, width = _pen(node)
        place, width_points = places[node.name], min(points, 12) * (0.03 + 0.06 * width)
        shape = "round" if node.is_leaf else "square"
        box = {"boxstyle": f"{shape},pad=0.4", "fc": _fill(node), "ec": colour, "lw": width_points}
        ax.text(*place, "\n".join(node.lines), size=min(points, 14), bbox=box, zorder=4, **text)
        if node.parent is not None:
            start = places[node.parent.name]
            ax.plot(*np.transpose([start, place]), color=colour, linewidth=width_points)
            plain = {"boxstyle": "square,pad=0.1", "fc": "white", "ec": "none"}
            size = 0.8 * min(points, 14)
            ax.text(*(start + place) / 2, node.answer, size=size, bbox=plain, **text)
