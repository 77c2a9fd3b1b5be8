"""Queries: the groups of rows that ranking objectives and metrics put in order.

Nothing may depend on the order in which a query's rows were given. So rows are first put in an
order of their own, and rows with equal scores count as the average over all their orders.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hornbeam.boosting.statistics.quantiles import order_key
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets, raise_together
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel
from hornbeam.runtime.pool import run_ranges
from hornbeam.runtime.portable_math import LOG2_E, log_of
from hornbeam.runtime.team import Part, TeamKernel, share, span_of, team_kernel, threads_for

# Up to this length, counting the rows ahead of each row is the fastest sort.
_RUN = 256
_LANES = 8
_ROWS_PER_THREAD = 1 << 10
# Queries differ in length, which a few parts for each thread even out.
_PARTS_PER_THREAD = 4
# For each thread. With long queries a row takes microseconds, and Ctrl-C must not wait for all.
_ROWS_IN_A_CALL = 1 << 16


def _count_greater_code(typing_context: Any, keys: Any, count: Any, first: Any, out: Any) -> Any:
    """`out[i] = sum(keys[:count] > keys[i])` for the eight i from `first`, as one vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, target = (
            context.make_array(signature.args[i])(context, builder, arguments[i]).data
            for i in (0, 3)
        )
        vector = ir.VectorType(ir.IntType(64), _LANES)

        def lanes(data: Any) -> Any:
            return builder.bitcast(builder.gep(data, [arguments[2]]), vector.as_pointer())

        own, zeros = builder.load(lanes(source), align=8), vector([0] * _LANES)
        total = cgutils.alloca_once_value(builder, zeros)
        with cgutils.for_range(builder, arguments[1]) as loop:
            key = builder.load(builder.gep(source, [loop.index]))
            other = builder.insert_element(zeros, key, ir.IntType(32)(0))
            other = builder.shuffle_vector(
                other, zeros, ir.VectorType(ir.IntType(32), _LANES)(None)
            )
            greater = builder.zext(builder.icmp_signed(">", other, own), vector)
            builder.store(builder.add(builder.load(total), greater), total)
        builder.store(builder.load(total), lanes(target), align=8)

    return types.none(keys, types.int64, types.int64, out), generate


_count_greater = intrinsic(_count_greater_code)


@team_kernel
def _sort_queries(
    part: Part, values: Array, rows: Array, offsets: Array, runs: Array, merges: Array, out: Array
) -> None:
    """A stable sort of each query's rows by falling value.

    A thread's `runs` are (3, _RUN), and its `merges` (2, 2, longest): keys and rows, twice over.
    """
    run_work, work = runs[part.thread], merges[part.thread]
    keys, ahead, equals_placed = run_work[0], run_work[1], run_work[2]
    first_query, stop_query = span_of(part, len(offsets) - 1)
    for q in range(first_query, stop_query):
        own = rows[offsets[q] : offsets[q + 1]]
        size = len(own)
        for start in range(0, size, _RUN):
            run = own[start : start + _RUN]
            for i in range(len(run)):
                keys[i], equals_placed[i] = order_key(values[run[i]]), 0
            for i in range(0, len(run), _LANES):
                _count_greater(keys, len(run), i, ahead)
            for i in range(len(run)):
                first = np.uint64(ahead[i])
                place = np.uint64(start + ahead[i] + equals_placed[first])
                equals_placed[first] += 1
                work[0, 0, place], work[0, 1, place] = keys[i], run[i]
        side, width = 0, _RUN
        while width < size:
            source, target = work[side], work[1 - side]
            for start in range(0, size, 2 * width):
                middle, stop = min(start + width, size), min(start + 2 * width, size)
                left, right = start, middle
                for i in range(start, stop):
                    from_right = left == middle or (
                        right < stop and source[0, right] > source[0, left]
                    )
                    at = right if from_right else left
                    target[0, i], target[1, i] = source[0, at], source[1, at]
                    left, right = left + 1 - from_right, right + from_right
            side, width = 1 - side, 2 * width
        ranked = out[offsets[q] : offsets[q + 1]]
        for i in range(size):
            ranked[i] = work[side, 1, i]


@inline
def end_of_tie(scores: Array, ranked: Array, start: Scalar) -> Scalar:
    """The first place after `start` whose score is another."""
    stop = start + 1
    while stop < len(ranked) and scores[ranked[stop]] == scores[ranked[start]]:
        stop += 1
    return stop


@kernel
def fill_dcg(
    scores: Array,
    ranked: Array,
    offsets: Array,
    gain: Array,
    discounts: Array,
    cutoffs: Array,
    out: Array,
) -> None:
    """Each query's discounted cumulative gain at each of the rising `cutoffs`."""
    for q in range(len(offsets) - 1):
        rows = ranked[offsets[q] : offsets[q + 1]]
        total = mean_gain = 0.0
        place = tie_end = 0
        for c in range(len(cutoffs)):
            while place < min(cutoffs[c], len(rows)):
                if place == tie_end:
                    tie_end = end_of_tie(scores, rows, place)
                    mean_gain = 0.0
                    for i in range(place, tie_end):
                        mean_gain += gain[rows[i]]
                    mean_gain /= tie_end - place
                total += mean_gain * discounts[place]
                place += 1
            out[q, c] = total


class Queries:
    """One rank's queries, without the rows of weight zero and the queries that then have none.

    `rows[offsets[q]:offsets[q + 1]]` are query q's rows.
    """

    def __init__(self, targets: Targets, user: str, comm: Communicator) -> None:
        offsets = targets.group_offsets
        fault = f"The {user} needs queries. Give their sizes as Dataset(..., group=...)."
        raise_together(fault if offsets is None and targets.num_rows else None, comm)
        counted = np.ones(targets.num_rows, bool) if targets.weight is None else targets.weight > 0
        self.rows = np.flatnonzero(counted).astype(np.uint64)
        self.ignored_rows = np.flatnonzero(~counted)
        if offsets is None:
            offsets = np.zeros(1, np.int64)
        self.offsets = np.unique(offsets - self.ignored_rows.searchsorted(offsets))
        self.count = len(self.offsets) - 1
        self.longest = int(np.diff(self.offsets).max(initial=0))
        self.discounts = 1.0 / (log_of(np.arange(self.longest) + 2) * LOG2_E)

    def order_by(self, values: Array) -> None:
        """Put each query's rows in order of falling value; equal rows keep their order."""
        ranked = np.empty_like(self.rows)
        self.rank(values, ranked, 1)
        self.rows = ranked

    def rank(self, scores: Array, ranked: Array, threads: int) -> None:
        """Write each query's rows into `ranked`, best score first."""
        threads = self.busy_threads(threads)
        runs = np.empty((threads, 3, _RUN), np.int64)
        merges = np.empty((threads, 2, 2, self.longest), np.int64)
        self.share(_sort_queries, threads, scores, self.rows, self.offsets, runs, merges, ranked)

    def busy_threads(self, threads: int) -> int:
        return threads_for(len(self.rows), _ROWS_PER_THREAD, min(threads, self.count))

    def share(self, compiled: TeamKernel, threads: int, *arguments: Any) -> None:
        """For a kernel whose parts are spans of the queries."""
        calls = 1 + len(self.rows) // (_ROWS_IN_A_CALL * threads)
        share(compiled, threads, _PARTS_PER_THREAD * threads * calls, *arguments, calls=calls)

    def run_spans(self, task: Callable[[Array, slice], None], threads: int, grain: int) -> None:
        """Call `task(offsets, queries)` on runs of queries that hold about `grain` rows or more."""

        def run(start: int, stop: int) -> None:
            first, last = self.offsets.searchsorted((start, stop)).tolist()
            task(self.offsets[first : last + 1], slice(first, last))

        run_ranges(run, len(self.rows), threads, grain)

    def best_dcg(self, gain: Array, cutoffs: Array) -> Array:
        """(queries, cutoffs). The rows must be in order of `gain`."""
        best = np.empty((self.count, len(cutoffs)))
        fill_dcg(gain, self.rows, self.offsets, gain, self.discounts, cutoffs, best)
        return best
