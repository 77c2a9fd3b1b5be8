"""Each column's part in a row's score: its SHAP value, and its share of linear terms."""

from dataclasses import replace

import numpy as np

from hornbeam.columns.features import MemorySource
from hornbeam.columns.source import Batch
from hornbeam.features.stage import dense
from hornbeam.model.file.feature_infos import parse_feature_info
from hornbeam.model.model import Model
from hornbeam.model.scoring.predict import predict
from hornbeam.model.tree import Tree
from hornbeam.report.rows import averaged_rounds
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import thread_count

_CELLS_AT_ONCE = 1 << 22


class Contributions:
    """SHAP is defined for constant leaves. What a linear leaf adds to its constant value goes to
    its features, in proportion to how far each one's term moves over its range in training.
    """

    def __init__(self, model: Model) -> None:
        forest, self._model = model.forest, model
        self._linear = [(at, tree) for at, tree in enumerate(forest.trees) if tree.linear]
        self._forest, self._ranges = forest, np.ones(forest.num_features)
        if self._linear:
            self._forest = replace(forest, trees=[_with_constant_leaves(t) for t in forest.trees])
            for at, info in enumerate(map(parse_feature_info, forest.feature_infos)):
                if info is not None and 0 < info.high - info.low < np.inf:
                    self._ranges[at] = info.high - info.low
        cells = model.task.outputs * (forest.num_features + 1) + len(forest.trees) * bool(
            self._linear
        )
        self.rows_at_once = max(1, _CELLS_AT_ONCE // cells)

    def of(self, batch: Batch) -> Array:
        """(rows, outputs, inputs + 1) for a batch of inputs. The last is the mean score."""
        pipeline, forest, threads = self._model.pipeline, self._forest, thread_count(0)
        for stage in pipeline.stages:
            batch = stage.apply(batch)
        matrix = np.hstack([dense(part) for part in batch.parts], dtype=np.float64)
        source = MemorySource(forest.schema, batch.num_rows, (Batch(batch.num_rows, (matrix,)),))
        values = predict(forest, source, kind="contrib", threads=threads)
        values = values.reshape(batch.num_rows, forest.trees_per_round, -1)
        if self._linear:
            leaves = predict(forest, source, kind="leaf", threads=threads)
            for at, tree in self._linear:
                self._add_terms(tree, leaves[:, at], matrix, values[:, at % forest.trees_per_round])
        return pipeline.by_input(values) / averaged_rounds(forest)

    def _add_terms(self, tree: Tree, leaf: Array, matrix: Array, out: Array) -> None:
        assert tree.linear is not None
        linear, counts = tree.linear, np.diff(tree.linear.offsets)[leaf]
        row = np.repeat(np.arange(len(leaf)), counts)
        term = np.arange(len(row)) + (linear.offsets[leaf] - np.cumsum(counts) + counts)[row]
        feature, coefficient = linear.features[term], linear.coefficients[term]
        output = linear.constant[leaf] + np.bincount(
            row, coefficient * matrix[row, feature], len(leaf)
        )
        added = np.where(np.isnan(output), 0.0, output - tree.leaf_value[leaf])
        reach = np.abs(coefficient) * self._ranges[feature] + np.finfo(float).tiny
        np.add.at(out, (row, feature), added[row] * (reach / np.bincount(row, reach)[row]))


def _with_constant_leaves(tree: Tree) -> Tree:
    if tree.linear is None:
        return tree
    has_terms = np.diff(tree.linear.offsets) > 0
    values = np.where(has_terms, tree.leaf_value, tree.linear.constant)
    return replace(tree, leaf_value=values, linear=None)
