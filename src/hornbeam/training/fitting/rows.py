"""The rows of a `fit`: binned once, and given their derived features fold by fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hornbeam.comm import Communicator
from hornbeam.features.stage import ColumnReader
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array
from hornbeam.training.derive import Recipe, extend, reader_of
from hornbeam.training.fitting.trials import Split
from hornbeam.training.prepared import Prepared
from hornbeam.training.recipes.statistics import Outcomes


@dataclass(frozen=True)
class Part:
    """Some rows, and a way to read the features that no label went into."""

    rows: Prepared
    read: ColumnReader

    @staticmethod
    def of(rows: Prepared) -> "Part":
        assert rows.view is not None
        return Part(rows, reader_of(rows.view))

    def take(self, chosen: Array) -> "Part":
        return Part(self.rows.take(chosen), lambda position: self.read(position)[chosen])


@dataclass(frozen=True)
class Fold:
    """Whatever is derived for a fold is fitted to its training rows alone."""

    train: Part
    outcomes: Outcomes  # of the training rows
    held: Part | None

    @property
    def split(self) -> Split:
        return Split(self.train.rows, self.held.rows if self.held else None)

    def extended(self, recipes: Sequence[Recipe], config: Config, comm: Communicator) -> "Fold":
        if not recipes:
            return self
        train, held = self.train, self.held
        rows, extension = extend(train.rows, recipes, train.read, self.outcomes, config, comm)
        if held is not None:
            held = replace(held, rows=extension.applied(held.rows, held.read, config, comm))
        return Fold(replace(train, rows=rows), self.outcomes, held)

    def holding_out(self, is_held: Array) -> "Fold":
        kept = np.flatnonzero(~is_held)
        held = self.train.take(np.flatnonzero(is_held))
        return Fold(self.train.take(kept), self.outcomes.take(kept), held)
