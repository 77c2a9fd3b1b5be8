"""All the trees of a model file: in bulk where they are many, and else one by one."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from hornbeam.model.file.bulk_reader import BulkFields, IrregularError, read_trees
from hornbeam.model.file.fields import Fields, Lines, numbered_lines, spaced_each
from hornbeam.model.file.tree_text import read_tree, write_tree
from hornbeam.model.tree import ARRAYS, Tree
from hornbeam.model.tree_table import JoinedTrees
from hornbeam.runtime.pool import run_tasks, thread_count

# Below these sizes, loading kernels or Arrow would take longer than it saves.
_BULK_BYTES = 1 << 17
_BULK_TREES = 256
# What is handled at a time stays in the processor's cache.
_PIECE_BYTES = 1 << 21
_PIECE_TREES = 1024


class _Piece:
    """Some whole trees of the file, which begin at line `first_line`."""

    def __init__(self, text: memoryview, first_line: int, in_bulk: bool) -> None:
        self._text, self._first_line = text, first_line
        characters = np.frombuffer(text, np.uint8)
        line_ends = np.flatnonzero(characters == ord("\n"))
        self.line_after = first_line + len(line_ends)
        self._fields = None
        if in_bulk:
            with contextlib.suppress(IrregularError):
                self._fields = BulkFields(characters, line_ends)
        self.num_trees = self._fields.num_trees if self._fields else len(self._blocks())

    def read_in_bulk(self, num_features: int) -> list[Tree] | None:
        if self._fields:
            with contextlib.suppress(IrregularError):
                return read_trees(self._fields, num_features)
        return None

    def read_one_by_one(self, first_index: int, num_features: int) -> list[Tree]:
        return [
            read_tree(Fields(block, f"tree {index}", block[0][0]), num_features)
            for index, block in enumerate(self._blocks(), first_index)
        ]

    def _blocks(self) -> list[Lines]:
        blocks: list[Lines] = []
        for entry in numbered_lines(bytes(self._text), self._first_line):
            if entry[1].startswith("Tree="):
                blocks.append([])
            blocks[-1].append(entry)
        return blocks


class TreeBlocks:
    """The trees in the lines `content[start:stop]`, counted but not yet checked."""

    def __init__(self, content: bytes, start: int, stop: int) -> None:
        self.line_after = content.count(b"\n", 0, start) + 1
        self._pieces: list[_Piece] = []
        in_bulk = stop - start >= _BULK_BYTES
        while start < stop:
            end = content.find(b"\nTree=", start + _PIECE_BYTES, stop) + 1 or stop
            self._pieces.append(_Piece(memoryview(content)[start:end], self.line_after, in_bulk))
            start, self.line_after = end, self._pieces[-1].line_after

    def __len__(self) -> int:
        return sum(piece.num_trees for piece in self._pieces)

    def read(self, num_features: int) -> list[Tree]:
        pieces = self._pieces
        in_bulk = run_tasks(
            lambda index: pieces[index].read_in_bulk(num_features), len(pieces), thread_count(0)
        )
        trees: list[Tree] = []
        for piece, found in zip(pieces, in_bulk, strict=True):
            trees += found or piece.read_one_by_one(len(trees), num_features)
        return trees


def write_trees(trees: Sequence[Tree], first_index: int = 0) -> list[str]:
    """Each tree's block."""
    spelled = _spelled_arrays(trees) if len(trees) >= _BULK_TREES else [None] * len(trees)
    return [
        write_tree(tree, index, texts)
        for index, (tree, texts) in enumerate(zip(trees, spelled, strict=True), first_index)
    ]


def _spelled_arrays(trees: Sequence[Tree]) -> Iterator[Sequence[str]]:
    for first in range(0, len(trees), _PIECE_TREES):
        some = JoinedTrees(trees[first : first + _PIECE_TREES])
        by_key = (
            spaced_each(some.values(key, getattr(trees[0], key).dtype), some.starts(key))
            for key in ARRAYS
        )
        yield from zip(*by_key, strict=True)
