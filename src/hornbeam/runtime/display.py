"""Text for the terminal."""

import unicodedata
from collections.abc import Collection, Sequence


def printable(text: object, limit: int = 40) -> str:
    """A user's text on one line, shortened, with nothing in it that a terminal would obey."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text)[: limit + 1])
    return shown if len(shown) <= limit else shown[: limit - 3] + "..."


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def aligned(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> list[str]:
    """Rows as lines of a table; the columns in `right` line up on the right."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(index: int, cell: str) -> str:
        gap = " " * (widths[index] - _width(cell))
        return gap + cell if index in right else cell + gap

    return ["  ".join(padded(*item) for item in enumerate(row)).rstrip() for row in rows]


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))
