"""A whole model: its trees, and everything else that the model file holds."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any

from hornbeam.columns.schema import Schema
from hornbeam.model.tree import Tree


@dataclass(eq=False, kw_only=True)
class Forest:
    """Tree `i` belongs to round `i // trees_per_round` and adds to score `i % trees_per_round`.

    Callers may append, remove and replace items of `trees` at any time.
    """

    trees: list[Tree] = field(default_factory=list, repr=False)
    trees_per_round: int = 1
    num_class: int = 1
    objective: str = ""  # such as "binary sigmoid:1"; empty for a custom objective
    average_output: bool = False
    label_index: int = 0  # the label's column in the training file, and so in others like it
    schema: Schema = field(default_factory=lambda: Schema.numbered(0), repr=False)
    feature_infos: list[str] = field(default_factory=list, repr=False)
    monotone_constraints: list[int] = field(default_factory=list, repr=False)
    parameters: dict[str, str] = field(default_factory=dict, repr=False)
    extras: dict[str, Any] = field(default_factory=dict, repr=False)  # plain JSON values
    # What prediction made of recently used ranges of rounds. It checks them against `trees`.
    compiled: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def num_rounds(self) -> int:
        return len(self.trees) // self.trees_per_round

    @property
    def num_features(self) -> int:
        return len(self.schema.features)

    def trees_of(self, start_round: int = 0, num_rounds: int | None = None) -> list[Tree]:
        """The trees of a range of rounds, clipped to the model. No positive count means all."""
        first = max(start_round, 0) * self.trees_per_round
        if num_rounds is None or num_rounds <= 0:
            return self.trees[first:]
        return self.trees[first : first + num_rounds * self.trees_per_round]

    def copy(self) -> "Forest":
        return replace(
            self,
            trees=list(self.trees),
            feature_infos=list(self.feature_infos),
            monotone_constraints=list(self.monotone_constraints),
            parameters=dict(self.parameters),
            extras=copy.deepcopy(self.extras),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "compiled": {}}
