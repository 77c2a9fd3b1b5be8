"""Building HTML and SVG so that whatever is not markup stays text."""

import html
from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias


class Markup(str):
    """Text that is already HTML. Any other string is escaped where it goes into an element."""


Content: TypeAlias = str | Iterable["Content"]


def joined(*children: Content) -> Markup:
    return Markup("".join(map(_escaped, children)))


def _escaped(content: Content) -> str:
    if not isinstance(content, str):
        return joined(*content)
    return content if isinstance(content, Markup) else html.escape(content)


def tag(name: str, /, *children: Content, **attributes: str | float) -> Markup:
    """`name` may end in classes, as in "div.card". In an attribute's name, _ stands for -."""
    element, *classes = name.split(".")
    pairs = ({"class": " ".join(classes)} if any(classes) else {}) | attributes
    spelled = "".join(
        f' {key.replace("_", "-")}="{html.escape(v) if isinstance(v, str) else f"{v:.5g}"}"'
        for key, v in pairs.items()
    )
    return Markup(f"<{element}{spelled}>{joined(*children)}</{element}>")


def notebook_table(caption: str, rows: Sequence[Sequence[str]], right: Collection[int]) -> str:
    """The first row has the headings."""
    lines = (
        tag(
            "tr",
            (
                tag(
                    "td" if n else "th",
                    cell,
                    style=f"text-align:{'right' if at in right else 'left'}",
                )
                for at, cell in enumerate(row)
            ),
        )
        for n, row in enumerate(rows)
    )
    # The classes stop notebooks from typesetting names that hold dollar signs.
    return tag("div.tex2jax_ignore.mathjax_ignore", tag("p", caption), tag("table", lines))
