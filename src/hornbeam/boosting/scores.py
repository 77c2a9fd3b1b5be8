"""The raw scores of the training and validation sets, which a backend holds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from hornbeam.backends.protocol import Backend, HostBackend, Setup
from hornbeam.backends.records import BRANCH, BinnedTree, category_words
from hornbeam.boosting.linear.design import Design, add_outputs, design_to_score, make_design
from hornbeam.boosting.linear.raw_features import RawFeatures, raw_features
from hornbeam.boosting.linear.terms import Terms
from hornbeam.boosting.statistics.leaf_rows import RowsOfLeaves
from hornbeam.boosting.training_set import TrainingSet
from hornbeam.columns.source import FeatureSource
from hornbeam.comm import Communicator
from hornbeam.data.binned import BinnedData
from hornbeam.errors import DataError
from hornbeam.model.forest import Forest
from hornbeam.model.scoring.predict import add_raw_scores, predict
from hornbeam.model.tree import (
    CATEGORICAL,
    DEFAULT_LEFT,
    MISSING_MASK,
    MISSING_NAN,
    MISSING_ZERO,
    Tree,
)
from hornbeam.runtime.kernel import Array

_LEAVES_AT_ONCE = 1 << 22
_MOST_KEPT_OUTPUTS = 1 << 25  # 256 MiB


def in_bins(tree: Tree, data: BinnedData) -> BinnedTree | None:
    """The same tree over binned rows, or None if its splits cut through a bin.

    `data` has all the features that it splits on.
    """
    bins = data.bins
    branches = np.zeros(tree.num_leaves - 1, BRANCH)
    categories = np.zeros((len(branches), category_words(bins)), np.uint32)
    splits = (
        data.subset.numbers.searchsorted(tree.split_feature),
        tree.threshold,
        tree.decision_type,
        tree.left_child,
        tree.right_child,
    )
    for i, (feature, value, decision, left, right) in enumerate(
        zip(*(a.tolist() for a in splits), strict=True)
    ):
        own, missing = bins.of(feature), decision & MISSING_MASK
        if (
            bool(decision & CATEGORICAL) != bins.categorical[feature]
            or 0 <= left <= i
            or 0 <= right <= i
        ):
            return None
        if decision & CATEGORICAL:
            codes = tree.left_categories(i)
            numbers = np.flatnonzero(np.isin(own, codes))
            if len(numbers) < len(codes):
                return None
            np.bitwise_or.at(categories[i], numbers >> 5, (1 << (numbers & 31)).astype(np.uint32))
            branches[i] = feature, 0, 0, left, right
            continue
        number = min(int(own.searchsorted(value)), len(own) - 1)
        same_missing = (missing == MISSING_ZERO) == bins.zero_as_missing
        if (
            own[number] != value
            or not same_missing
            or (missing == MISSING_NAN and not bins.use_missing)
        ):
            return None
        missing_left = bool(decision & DEFAULT_LEFT) if missing else value >= 0
        branches[i] = feature, number, missing_left, left, right
    return BinnedTree(branches, categories, tree.leaf_value)


class Scores:
    def __init__(
        self, backend: Backend, setup: Setup, parts: list[TrainingSet], kept: Array | None
    ) -> None:
        """The backend holds the training set already, with the features that are `kept`."""
        self.backend, self.parts, self.data, self.kept = backend, parts, setup.data, kept
        self._host = backend if isinstance(backend, HostBackend) else None
        self._outputs, self._threads = setup.outputs, setup.threads
        for part in parts[1:]:
            backend.add_rows(part.data.only_features(kept))
        # Keyed on the thresholds, which a rescaled tree shares; the entry keeps that id taken.
        self._binned: dict[int, tuple[Array, BinnedTree | None]] = {}
        self._kept_outputs: dict[int, WeakKeyDictionary[Tree, Array]]
        self._kept_outputs = defaultdict(WeakKeyDictionary)
        self._raw: dict[int, RawFeatures] = {}
        self._design: tuple[Array, Design] | None = None

    def add_part(self, part: TrainingSet) -> int:
        self.parts.append(part)
        return self.backend.add_rows(part.data.only_features(self.kept))

    def reset(self, row_set: int) -> None:
        """Go back to the user's `init_score`, or to zero."""
        part = self.parts[row_set]
        start = part.targets.init_score
        shape = self._outputs, part.data.num_rows
        self.backend.write_scores(row_set, np.zeros(shape) if start is None else start)

    def remember(self, tree: Tree, binned: BinnedTree | None) -> None:
        self._binned[id(tree.threshold)] = tree.threshold, binned

    def design_for(
        self, tree: Tree, terms: Terms, rows: RowsOfLeaves, in_bag: Array | None, comm: Communicator
    ) -> Design:
        """What to fit linear leaves to. Until the next, it also serves to add the tree."""
        weight, earlier = self.parts[0].targets.weight, self._design and self._design[1]
        self._design = None
        given = self.raw_features(0), terms, rows, in_bag, weight
        design = make_design(*given, comm, self._threads, earlier)
        self._design = tree.threshold, design
        return design

    def raw_features(self, row_set: int) -> RawFeatures:
        if row_set not in self._raw:
            self._raw[row_set] = raw_features(self.source(row_set))
        return self._raw[row_set]

    def _in_bins(self, tree: Tree) -> BinnedTree | None:
        if id(tree.threshold) not in self._binned:
            self.remember(tree, in_bins(tree, self.data))
        binned = self._binned[id(tree.threshold)][1]
        return binned and BinnedTree(binned.branches, binned.categories, tree.leaf_value)

    def add_tree(self, row_set: int, output: int, tree: Tree) -> None:
        binned = self._in_bins(tree)
        if binned is not None and tree.linear is None:
            self.backend.add_tree(row_set, output, binned)
            return
        host = self._host
        scores = host.own_scores(row_set) if host else self.backend.read_scores(row_set).copy()
        self._add_from_features(row_set, tree, scores[output])
        if not host:
            self.backend.write_scores(row_set, scores)

    def _add_from_features(self, row_set: int, tree: Tree, scores: Array) -> None:
        if row_set == 0 and tree.linear and self._design and self._design[0] is tree.threshold:
            add_outputs(self._design[1], tree, scores, self._threads)
        elif tree.linear and (binned := self._in_bins(tree)) is not None:
            raw, leaves = self.raw_features(row_set), self.backend.find_leaves(row_set, binned)
            design = design_to_score(raw, tree.linear, leaves, self._threads)
            add_outputs(design, tree, scores, self._threads)
        else:
            add_raw_scores([tree], 1, self.source(row_set), scores[None], self._threads)

    def add_everywhere(self, output: int, tree: Tree) -> None:
        for row_set in range(len(self.parts)):
            self.add_tree(row_set, output, tree)

    def add_rounds(self, row_set: int, trees: Sequence[Tree]) -> None:
        """Add whole rounds, in order."""
        source = self.parts[row_set].source
        if source is None or not trees:
            for index, tree in enumerate(trees):
                self.add_tree(row_set, index % self._outputs, tree)
            return
        scores = self.backend.read_scores(row_set).copy()
        add_raw_scores(list(trees), self._outputs, source, scores, self._threads)
        self.backend.write_scores(row_set, scores)

    def add_rounds_again(self, row_set: int, trees: Sequence[Tree]) -> None:
        """`add_rounds` for trees that will be added many times: their outputs are kept if few."""
        rows, known = [part.data.num_rows for part in self.parts], self._kept_outputs[row_set]
        if self.parts[row_set].source is None or len(trees) * sum(rows) > _MOST_KEPT_OUTPUTS:
            known.clear()
            self.add_rounds(row_set, trees)
            return
        scores = self.backend.read_scores(row_set).copy()
        for index, tree in enumerate(trees):
            if (outputs := known.get(tree)) is None:
                outputs = np.full(rows[row_set], -0.0)
                self._add_from_features(row_set, tree, outputs)
                # Dropped trees count too, and replaced ones for as long as a round can be undone.
                if len(known) * sum(rows) < _MOST_KEPT_OUTPUTS:
                    known[tree] = outputs
            scores[index % self._outputs] += outputs
        self.backend.write_scores(row_set, scores)

    def find_leaves(self, tree: Tree) -> Array:
        """The leaf of each training row."""
        if (binned := self._in_bins(tree)) is not None:
            return self.backend.find_leaves(0, binned)
        return next(leaves_of([tree], self.source(0), self._threads))

    def selected_rows(self, tree: Tree, leaf_nodes: Array) -> RowsOfLeaves:
        """Those that a tree has just been grown on, leaf by leaf."""
        if self._host:
            return self._host.list_leaves(leaf_nodes)
        return np.where(self.backend.read_selection(), self.find_leaves(tree), np.int32(-1))

    def source(self, row_set: int) -> FeatureSource:
        source = self.parts[row_set].source
        if source is None:
            raise DataError(
                "Linear trees, and trees trained on other bins, need the raw features, which this "
                "Dataset no longer has. Build it from the table with free_raw_data=False."
            )
        return source


def leaves_of(trees: list[Tree], source: FeatureSource, threads: int) -> Iterator[Array]:
    """Each row's leaf, tree by tree. The table is read once for many trees."""
    at_once = max(1, _LEAVES_AT_ONCE // max(source.num_rows, 1))
    for first in range(0, len(trees), at_once):
        forest = Forest(trees=trees[first : first + at_once], schema=source.schema)
        for leaves in predict(forest, source, kind="leaf", threads=threads).T:
            yield leaves.astype(np.int32)
