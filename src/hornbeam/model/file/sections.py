"""Cutting a model file into its header, its trees and what follows them."""

import codecs
import re
from typing import NamedTuple

from hornbeam.errors import ModelFileError
from hornbeam.model.file.fields import Lines, damaged, numbered_lines
from hornbeam.model.file.tree_blocks import TreeBlocks

_FIRST_TREE = re.compile(rb"^[ \t]*Tree=", re.MULTILINE)
_END = b"end of trees"


class Sections(NamedTuple):
    content: bytes  # the whole file, with no byte-order mark and with plain line ends
    header: Lines
    trees: TreeBlocks
    footer: Lines
    last_line: int


def sections_of(text: str | bytes) -> Sections:
    content = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    content = content.removeprefix(codecs.BOM_UTF8)
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    end = _end_of_trees(content)
    first = _FIRST_TREE.search(content, 0, end)
    start = first.start() if first else end
    header = numbered_lines(content[:start], 1)
    if not header or header[0][1] != "tree":
        lines = header or numbered_lines(content, 1)
        number, found = (lines[0][0], repr(lines[0][1][:40])) if lines else (1, "nothing")
        raise ModelFileError(
            f"Line {number} holds {found}, but a model starts with 'tree'. Use a file written by "
            "save_model, in Hornbeam or LightGBM."
        )
    if end == len(content):
        last_line = content.rstrip(b" \t\n").count(b"\n") + 1
        raise damaged(last_line, "the file is cut short before 'end of trees'")
    trees = TreeBlocks(content, start, end)
    rest = numbered_lines(content[end:], trees.line_after)
    return Sections(content, header, trees, rest[1:], rest[-1][0])


def _end_of_trees(content: bytes) -> int:
    """Where the line `end of trees` starts, or the length of a file that lacks it."""
    at = len(content)
    while (at := content.rfind(_END, 0, at)) >= 0:
        start, stop = content.rfind(b"\n", 0, at) + 1, content.find(b"\n", at)
        if content[start : stop if stop >= 0 else None].strip(b" \t") == _END:
            return start
        at = start
    return len(content)
