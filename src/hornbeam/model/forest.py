"""`Forest`: a model's trees, and the rest of what LightGBM's part of the model file holds."""

import copy
from dataclasses import dataclass, field, replace
from typing import TypedDict

from hornbeam.columns.schema import Schema
from hornbeam.model.tree import Tree
from hornbeam.tasks.survival import BaselineHazard


class DartState(TypedDict):
    first: int  # the first round that may be dropped
    grid: int  # leaf values are multiples of 2 to this power
    weights: list[float]  # of each round since


class TrainingState(TypedDict, total=False):
    """What further training needs besides the trees, to go on exactly."""

    dart: DartState
    objective_state: list[float]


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
    state: TrainingState = field(default_factory=lambda: TrainingState(), repr=False)
    baseline: BaselineHazard | None = field(default=None, repr=False)  # of a Cox model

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
            state=copy.deepcopy(self.state),
        )
