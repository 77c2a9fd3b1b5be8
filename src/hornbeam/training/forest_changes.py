"""A growing forest as a series of changes, each about as large as the trees that it adds.

A change is JSON fields and the bytes of some arrays. DART rescales old trees in every round, so
for those the factor is kept and not the tree.
"""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hornbeam.boosting.modes import Rescaling, scaled_on_grid
from hornbeam.model.forest import Forest
from hornbeam.model.tree import ARRAYS, LinearLeaves, Tree

_TREE_TYPES = [getattr(Tree.constant(0), name).dtype.newbyteorder("<") for name in ARRAYS]
_LINEAR_TYPES = {"constant": "<f8", "offsets": "<i4", "features": "<i4", "coefficients": "<f8"}


@dataclass
class ForestChanges:
    """The forest as the changes so far give it. `take` makes the next one and `apply` reads it."""

    trees: list[Tree] = field(default_factory=list)
    parameters: dict[str, str] = field(default_factory=dict)
    _state: dict[str, Any] = field(default_factory=dict)  # without DART's weights
    _weights: Any = field(default_factory=lambda: np.empty(0))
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
        places = list(range(len(known), len(trees)))
        if trees[: len(known)] != known:
            places[:0] = [
                at for at, tree in enumerate(trees[: len(known)]) if tree is not known[at]
            ]
        state: dict[str, Any] = dict(forest.state)
        weights = np.array(state["dart"]["weights"] if "dart" in state else (), "<f8")
        if "dart" in state:
            state["dart"] = state["dart"] | {"weights": []}
        kept = self._weights[: len(weights)]
        moved = np.append(
            np.flatnonzero(weights[: len(kept)] != kept), np.arange(len(kept), len(weights))
        )
        arrays = [moved.astype("<i4"), weights[moved]]
        for place in places:
            arrays += _arrays_of(trees[place])
        fields = {
            "num_trees": len(trees),
            "num_weights": len(weights),
            "rescalings": self._rescalings,
            "trees": [[at, trees[at].shrinkage, trees[at].linear is not None] for at in places],
            "lengths": list(map(len, arrays)),
        }
        if state != self._state:
            fields["state"] = self._state = copy.deepcopy(state)
        if forest.parameters != self.parameters:
            changed = {k: v for k, v in forest.parameters.items() if self.parameters.get(k) != v}
            fields["parameters"] = changed
            self.parameters = dict(forest.parameters)
        self.trees, self._weights, self._rescalings = list(trees), weights, []
        return fields, b"".join(array.tobytes() for array in arrays)

    def apply(self, fields: dict[str, Any], data: bytes) -> None:
        """The trees are not checked. Raises ValueError, TypeError or LookupError for nonsense."""
        lengths, offset = iter(fields["lengths"]), 0

        def read(dtype: Any) -> Any:
            nonlocal offset
            array = np.frombuffer(data, dtype, next(lengths, len(data) + 1), offset)
            offset += array.nbytes
            return array.astype(array.dtype.newbyteorder("="))

        for factor, grid, places in fields["rescalings"]:
            for place in places:
                self.trees[place] = scaled_on_grid(self.trees[place], factor, grid)
        moved, values = read("<i4"), read("<f8")
        self._weights = np.append(self._weights, np.zeros(len(moved)))[: fields["num_weights"]]
        self._weights[moved] = values
        for place, shrinkage, is_linear in fields["trees"]:
            arrays = dict(zip(ARRAYS, map(read, _TREE_TYPES), strict=True))
            linear = LinearLeaves(*map(read, _LINEAR_TYPES.values())) if is_linear else None
            self.trees[place : place + 1] = [Tree(**arrays, shrinkage=shrinkage, linear=linear)]
        del self.trees[fields["num_trees"] :]
        self._state = fields.get("state", self._state)
        self.parameters |= fields.get("parameters", {})


def _arrays_of(tree: Tree) -> list[Any]:
    pairs = zip(ARRAYS, _TREE_TYPES, strict=True)
    arrays = [np.asarray(getattr(tree, name), dtype) for name, dtype in pairs]
    if tree.linear is not None:
        arrays += [np.asarray(getattr(tree.linear, n), dtype) for n, dtype in _LINEAR_TYPES.items()]
    return arrays
