"""Metrics of the order within queries: NDCG and mean average precision, at each of `eval_at`.

Rows with equal scores count as the average over all their orders. A query with nothing relevant
scores 1, and weighs the mean of its rows' weights.
"""

from abc import abstractmethod

import numpy as np

from hornbeam.boosting.metrics.base import Metric
from hornbeam.boosting.objectives.labels import require_grades
from hornbeam.boosting.objectives.lambdarank import row_gains
from hornbeam.boosting.objectives.queries import Queries, end_of_tie, fill_dcg
from hornbeam.boosting.statistics.sums import column_sums, total_weight
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array, kernel


@kernel
def _fill_means(values: Array, rows: Array, offsets: Array, out: Array) -> None:
    for q in range(len(out)):
        total = 0.0
        for i in range(offsets[q], offsets[q + 1]):
            total += values[rows[i]]
        out[q] = total / (offsets[q + 1] - offsets[q])


@kernel
def _fill_average_precision(
    scores: Array, ranked: Array, offsets: Array, relevant: Array, cutoffs: Array, out: Array
) -> None:
    for q in range(len(offsets) - 1):
        rows = ranked[offsets[q] : offsets[q + 1]]
        all_hits = 0
        for i in range(len(rows)):
            all_hits += relevant[rows[i]]
        total = 0.0
        place = tie_start = tie_end = hits_before = tie_hits = 0
        for c in range(len(cutoffs)):
            while place < min(cutoffs[c], len(rows)):
                if place == tie_end:
                    tie_start, tie_end = place, end_of_tie(scores, rows, place)
                    hits_before, tie_hits = hits_before + tie_hits, 0
                    for i in range(tie_start, tie_end):
                        tie_hits += relevant[rows[i]]
                # The chance of a hit here, times the hits so far that are expected if it is one.
                size = tie_end - tie_start
                hits = hits_before + 1 + (place - tie_start) * (tie_hits - 1) / max(size - 1, 1)
                total += tie_hits / size * hits / (place + 1)
                place += 1
            out[q, c] = total / min(all_hits, place) if all_hits else 1.0


class _QueryMetric(Metric):
    higher_is_better = True

    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(name, config, targets, comm)
        self.names = [f"{name}@{cutoff}" for cutoff in config.eval_at]
        self._cutoffs = np.array(config.eval_at, np.int64)
        self._queries = queries = Queries(targets, f"metric {name}", comm)
        self._ranked = np.empty_like(queries.rows)
        self.query_weight = None
        if self.weight is not None:
            queries.order_by(self.weight)
            self.query_weight = np.empty(queries.count)
            _fill_means(self.weight, queries.rows, queries.offsets, self.query_weight)
        self._total_weight = total_weight(self.query_weight, queries.count, comm)

    def evaluate(self, raw_scores: Array, threads: int) -> list[float]:
        totals = column_sums(self.by_query(raw_scores, threads), self.query_weight, self.comm)
        return [total / self._total_weight for total in totals]

    def by_query(self, raw_scores: Array, threads: int) -> Array:
        """A row for each of this rank's queries, and a column for each cutoff."""
        values = np.empty((self._queries.count, len(self._cutoffs)))
        self._queries.rank(raw_scores[0], self._ranked, threads)

        def fill(offsets: Array, span: slice) -> None:
            self._judge(raw_scores[0], offsets, span, values[span])

        self._queries.run_spans(fill, threads, grain=1 << 14)
        return values

    @abstractmethod
    def _judge(self, scores: Array, offsets: Array, span: slice, out: Array) -> None:
        """Fill `out` for the queries of `span`, whose rows have been ranked."""


class Ndcg(_QueryMetric):
    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(name, config, targets, comm)
        require_grades(self.label, len(config.label_gain), f"metric {name}", comm)
        self._gain = row_gains(config, self.label)
        self._queries.order_by(self._gain)
        best = self._queries.best_dcg(self._gain, self._cutoffs)
        self._hopeless = best <= 0
        self._best = np.where(self._hopeless, 1.0, best)

    def _judge(self, scores: Array, offsets: Array, span: slice, out: Array) -> None:
        discounts = self._queries.discounts
        fill_dcg(scores, self._ranked, offsets, self._gain, discounts, self._cutoffs, out)
        out[:] = np.where(self._hopeless[span], 1.0, out / self._best[span])


class MeanAveragePrecision(_QueryMetric):
    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(name, config, targets, comm)
        self._relevant = self.label > 0.5

    def _judge(self, scores: Array, offsets: Array, span: slice, out: Array) -> None:
        _fill_average_precision(scores, self._ranked, offsets, self._relevant, self._cutoffs, out)
