"""A growing forest as a series of changes, each about as large as the trees that it adds.

A change is JSON fields and the bytes of some arrays. DART rescales old trees in every round, so
for those the factor is kept and not the tree.
"""

import copy
import io
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np

from hornbeam.boosting.modes import Rescaling, scaled_on_grid
from hornbeam.model.forest import Forest
from hornbeam.model.tree import ARRAYS, LinearLeaves, Tree
from hornbeam.runtime.kernel import Array

_TREE_TYPES = {name: getattr(Tree.constant(0), name).dtype.newbyteorder("<") for name in ARRAYS}
_LINEAR_TYPES = {"constant": "<f8", "offsets": "<i4", "features": "<i4", "coefficients": "<f8"}


@dataclass
class ForestChanges:
    """The forest as the changes so far give it. `take` makes the next one and `apply` reads it."""

    trees: list[Tree] = field(default_factory=list)
    parameters: dict[str, str] = field(default_factory=dict)
    _state: dict[str, Any] = field(default_factory=dict)  # without DART's weights
    _weights: Array = field(default_factory=lambda: np.empty(0))
    _rescalings: list[tuple[float, int, list[int]]] = field(default_factory=list)

    @property
    def state(self) -> Any:
        if "dart" not in self._state:
            return self._state
        return self._state | {"dart": self._state["dart"] | {"weights": self._weights.tolist()}}

    def note(self, rescaling: Rescaling) -> None:
        """Follow a round of DART. Trees that changed in any other way are stored whole."""
        places = []
        for place, old, new in rescaling.trees:
            if place < len(self.trees) and self.trees[place] is old:
                self.trees[place] = new
                places.append(place)
        if places:
            self._rescalings.append((rescaling.factor, rescaling.grid, places))

    def take(self, forest: Forest) -> tuple[dict[str, Any], bytes]:
        """What has changed in `forest` since the last call."""
        known, trees = self.trees, forest.trees
        del known[len(trees) :]
        places = list(range(len(known), len(trees)))
        known += trees[len(known) :]
        if known != trees:
            places[:0] = [at for at, tree in enumerate(trees) if tree is not known[at]]
            known[:] = trees
        changed = [trees[place] for place in places]
        fields: dict[str, Any] = {
            "num_trees": len(trees),
            "trees": [[at, trees[at].shrinkage, *_sizes_of(trees[at])] for at in places],
        }
        arrays = _joined(changed, _TREE_TYPES)
        arrays += _joined([tree.linear for tree in changed if tree.linear], _LINEAR_TYPES)
        state: dict[str, Any] = dict(forest.state)
        if "dart" in state:
            weights = np.array(state["dart"]["weights"], "<f8")
            state["dart"] = state["dart"] | {"weights": []}
            moved = np.flatnonzero(weights != _resized(self._weights, len(weights))).astype("<i4")
            arrays += [moved, weights[moved]]
            fields |= {"weights": [len(weights), len(moved)], "rescalings": self._rescalings}
            self._weights = weights
        self._rescalings = []
        if state != self._state:
            fields["state"] = self._state = copy.deepcopy(state)
        if forest.parameters != self.parameters:
            given = forest.parameters.items()
            fields["parameters"] = {k: v for k, v in given if self.parameters.get(k) != v}
            self.parameters = dict(given)
        return fields, b"".join([array.tobytes() for array in arrays])

    def apply(self, fields: dict[str, Any], data: bytes) -> None:
        """The trees are not checked. Raises ValueError, TypeError or LookupError for nonsense."""
        stream = io.BytesIO(data)

        def read(dtype: Any, count: int) -> Array:
            array = np.frombuffer(stream.read(count * np.dtype(dtype).itemsize), dtype, count)
            return array.astype(array.dtype.newbyteorder("="))

        def read_each(types: dict[str, Any], lengths: list[dict[str, int]]) -> list[Any]:
            by_name = [[read(types[name], each[name]) for each in lengths] for name in types]
            return [dict(zip(types, arrays, strict=True)) for arrays in zip(*by_name, strict=True)]

        for factor, grid, places in fields.get("rescalings", ()):
            for place in places:
                self.trees[place] = scaled_on_grid(self.trees[place], factor, grid)
        lengths = [_lengths(*sizes) for _, _, *sizes in fields["trees"]]
        plain = read_each(_TREE_TYPES, lengths)
        linear = iter(read_each(_LINEAR_TYPES, [each for each in lengths if "features" in each]))
        for (place, shrinkage, *_, terms), arrays in zip(fields["trees"], plain, strict=True):
            leaves = None if terms is None else LinearLeaves(**next(linear))
            self.trees[place : place + 1] = [Tree(**arrays, shrinkage=shrinkage, linear=leaves)]
        del self.trees[fields["num_trees"] :]
        count, num_moved = fields.get("weights", (len(self._weights), 0))
        self._weights, moved = _resized(self._weights, count), read("<i4", num_moved)
        self._weights[moved] = read("<f8", num_moved)
        self._state = fields.get("state", self._state)
        self.parameters |= fields.get("parameters", {})


def _sizes_of(tree: Tree) -> tuple[int, int, int, int | None]:
    terms = None if tree.linear is None else len(tree.linear.features)
    return tree.num_leaves, len(tree.cat_boundaries), len(tree.cat_threshold), terms


def _lengths(leaves: int, boundaries: int, words: int, terms: int | None) -> dict[str, int]:
    """Of each array of a tree with these sizes."""
    lengths = {name: leaves if name.startswith("leaf_") else leaves - 1 for name in ARRAYS}
    lengths |= {"cat_boundaries": boundaries, "cat_threshold": words}
    if terms is not None:
        lengths |= {"constant": leaves, "offsets": leaves + 1}
        lengths |= {"features": terms, "coefficients": terms}
    return lengths


def _joined(owners: list[Any], types: dict[str, Any]) -> list[Array]:
    """For each name, that array of all the owners, end to end."""
    columns = zip(*map(attrgetter(*types), owners), strict=True)
    return [
        np.concatenate(arrays, dtype=t) for arrays, t in zip(columns, types.values(), strict=False)
    ]


def _resized(weights: Array, count: int) -> Array:
    return np.append(weights[:count], np.zeros(max(0, count - len(weights))))
