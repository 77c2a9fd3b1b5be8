"""Many trees whose arrays lie end to end, as a file is read and as prediction wants them.

Making and joining fourteen small arrays for each tree takes longer than reading or using a model of
small trees does. So a table's trees cut out an array only when they are asked for it.
"""

import dataclasses
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from hornbeam.model.tree import ARRAYS, LinearLeaves, Tree
from hornbeam.runtime.kernel import Array


def starts_of(sizes: Array | Sequence[int]) -> Array:
    """Where each of some consecutive runs starts, and lastly where they end."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


@dataclasses.dataclass(eq=False)
class TreeTable:
    """For each of `ARRAYS`, all the trees' values and where each tree's start."""

    arrays: dict[str, tuple[Array, Array]]

    def trees(self, shrinkage: list[float], linear: list[LinearLeaves | None]) -> list[Tree]:
        trees: list[Tree] = []
        for index, rate in enumerate(shrinkage):
            tree = _TreeInTable.__new__(_TreeInTable)
            tree.table, tree.index, tree.shrinkage, tree.linear = self, index, rate, linear[index]
            trees.append(tree)
        return trees


class _TreeInTable(Tree):
    """`dataclasses.replace` gives one that has all its arrays, and no table."""

    table: TreeTable | None = None
    index: int

    def _fields(self) -> tuple[Any, ...]:
        return tuple(getattr(self, field.name) for field in dataclasses.fields(Tree))

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree, self._fields()

    def scaled(self, rate: float) -> Tree:
        return Tree(*self._fields()).scaled(rate)  # which copies `vars`, so needs all the arrays


class _ArrayInTable:
    """An attribute of `_TreeInTable`, which the tree keeps once it has been read."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, tree: _TreeInTable, owner: type) -> Array:
        if tree is None or tree.table is None:
            raise AttributeError(self._name)
        values, starts = tree.table.arrays[self._name]
        own = values[starts.item(tree.index) : starts.item(tree.index + 1)]
        setattr(tree, self._name, own)
        return own


for _name in ARRAYS:
    setattr(_TreeInTable, _name, _ArrayInTable(_name))


class JoinedTrees:
    """Any trees' arrays end to end. Neighbours in a table are taken from it in one piece."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self._trees = trees
        # For each run of trees: their table if any, the first's index in it, and its place here.
        self._runs: list[tuple[TreeTable | None, int, int]] = [(None, 0, 0)]
        table, following = None, 0
        for place, tree in enumerate(trees):
            if type(tree) is _TreeInTable and tree.table is not None:
                if tree.table is not table or tree.index != following:
                    self._runs.append((tree.table, tree.index, place))
                table, following = tree.table, tree.index + 1
            elif table is not None:
                self._runs.append((None, 0, place))
                table = None
        self._stops = [place for _, _, place in self._runs[1:]] + [len(trees)]

    def values(self, name: str, dtype: type) -> Array:
        pieces: list[Array] = [np.empty(0, dtype)]
        for (table, index, place), stop in zip(self._runs, self._stops, strict=True):
            if table is None:
                pieces += map(operator.attrgetter(name), self._trees[place:stop])
            else:
                values, starts = table.arrays[name]
                pieces.append(values[starts[index] : starts[index + stop - place]])
        return np.concatenate(pieces).astype(dtype, copy=False)

    def starts(self, name: str) -> Array:
        """Where each tree's values start, and lastly where they end."""
        sizes = np.empty(len(self._trees), np.int64)
        for (table, index, place), stop in zip(self._runs, self._stops, strict=True):
            if table is None:
                arrays = map(operator.attrgetter(name), self._trees[place:stop])
                sizes[place:stop] = np.fromiter(map(len, arrays), np.int64, stop - place)
            else:
                starts = table.arrays[name][1][index : index + stop - place + 1]
                sizes[place:stop] = starts[1:] - starts[:-1]
        return starts_of(sizes)
