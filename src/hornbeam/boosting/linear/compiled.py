"""Linear leaves fitted, shrunk and added to the scores inside the grower's kernel.

The steps are those of `revise_leaves`, whose Python takes as long as a small table's tree does.
"""

from typing import NamedTuple, cast

import numpy as np

from hornbeam.backends.protocol import CompiledBackend, HostBackend, PointwiseLoss
from hornbeam.backends.records import LISTING_SLACK, LeafRows, TreeTables
from hornbeam.boosting.growth.assemble import (
    FEATURE,
    LEAF_NODE,
    LEAF_VALUE,
    LEFT,
    RIGHT,
    Shrinkage,
    TreeStore,
)
from hornbeam.boosting.linear.design import (
    BLOCK,
    NO_BAG,
    NO_WEIGHT,
    Design,
    add_leaf_outputs,
    fill_leaf,
    place_matrices,
    threads_of,
)
from hornbeam.boosting.linear.fit import Fit, fit_leaf, room_by_thread
from hornbeam.boosting.linear.raw_features import RawFeatures
from hornbeam.boosting.linear.terms import Terms, find_parents, keep_terms, list_paths
from hornbeam.model.tree import LinearLeaves, Tree
from hornbeam.runtime.jobs import empty_jobs
from hornbeam.runtime.kernel import Array, inline
from hornbeam.runtime.kernel_call import KernelCall, invoke
from hornbeam.runtime.team import Part, muster, run_job, team_kernel, write

# Memory is set aside for the worst case. Larger trees take too long for Python's part to matter.
MOST_LEAVES, MOST_TERMS = 256, 64
_GRADIENTS, _FILL, _FIT, _ADD = range(4)


class _Room(NamedTuple):
    """For the tree at hand."""

    design: Design
    fit: Fit
    parents: Array
    depths: Array
    flags: Array  # bool per term
    used: Terms  # those that have a slope, which are moved to the front of `fit.slopes`
    leaf_values: Array


class _Fitted(NamedTuple):
    """The LinearLeaves of a series, end to end."""

    first_terms: Array  # per tree, and then where the last one's end
    constants: Array  # in the places of the store's leaves
    offsets: Array  # likewise, but with one more for each tree
    features: Array
    coefficients: Array


@inline
def _order_by_size(counts: Array, leaves: Array) -> None:
    for leaf in range(len(counts)):
        place = leaf
        while place > 0 and counts[leaves[place - 1]] < counts[leaf]:
            leaves[place], place = leaves[place - 1], place - 1
        leaves[place] = leaf


@inline
def _fill_design(room: _Room, terms: Terms, team: Array, job: Array, threads: int) -> None:
    """As `make_design`."""
    design, count = room.design, len(terms.offsets) - 1
    counts, value_starts = design.fitted_counts[:count], design.value_starts[:count]
    while True:
        place_matrices(terms.offsets, design.listed.starts, value_starts, counts)
        _order_by_size(counts, design.largest_first)
        size = terms.offsets[count]
        for term in range(size):
            room.flags[term] = False
        run_job(team, job, threads, (0, count, count))  # flags the terms that are too large
        for term in range(size):
            room.flags[term] = not room.flags[term]
        if keep_terms(terms, room.flags, terms) == size:
            return


@inline
def _shrink(room: _Room, terms: Terms, rate: float) -> None:
    fit, count = room.fit, len(terms.offsets) - 1
    for leaf in range(count):
        fit.constants[leaf] *= rate
    used = 0
    for term in range(terms.offsets[count]):
        room.flags[term] = fit.slopes[term] != 0
        fit.slopes[used] = fit.slopes[term] * rate
        used += room.flags[term]
    keep_terms(terms, room.flags, room.used)


@inline
def _note(room: _Room, number: int, start: int, count: int, fitted: _Fitted) -> None:
    first, used = fitted.first_terms[number], room.used
    for leaf in range(count):
        fitted.constants[start + leaf] = room.fit.constants[leaf]
        fitted.offsets[start + number + leaf + 1] = used.offsets[leaf + 1]
    for term in range(used.offsets[count]):
        fitted.features[first + term] = used.features[term]
        fitted.coefficients[first + term] = room.fit.slopes[term]
    fitted.offsets[start + number], fitted.first_terms[number + 1] = 0, first + used.offsets[count]


@team_kernel
def _finish_tree(
    part: Part,
    nodes: Array,
    store: TreeStore,
    request: Array,
    list_leaves: KernelCall,
    work: tuple[Array, Array, int],
    room: _Room,
    fitted: _Fitted,
) -> None:
    """A part is a tree of the store. `work` is a team, the jobs on `room`, and their threads."""
    (team, jobs, threads), design, fit = work, room.design, room.fit
    start, stop = store.extents[part.number].start, store.extents[part.number].stop
    count, splits, numbers = stop - start, slice(start, stop - 1), store.numbers
    parents, depths = room.parents[: 2 * count - 1], room.depths[: 2 * count - 1]
    terms = Terms(design.terms.offsets[: count + 1], design.terms.features)
    find_parents(numbers[LEFT, splits], numbers[RIGHT, splits], parents, depths)
    list_paths(parents, numbers[FEATURE, splits], store.decisions[splits], terms)
    invoke(list_leaves, (numbers[LEAF_NODE, start:stop], design.listed.rows, design.listed.starts))
    _fill_design(room, terms, team, jobs[_FILL], threads)

    limit = request[0].limit
    for leaf in range(count):
        room.leaf_values[leaf] = store.floats[LEAF_VALUE, start + leaf]
        fit.constants[leaf] = min(
            max(nodes[numbers[LEAF_NODE, start + leaf]].output, -limit), limit
        )
    for term in range(terms.offsets[count]):
        fit.spreads[term] = fit.slopes[term] = 0.0
    run_job(team, jobs[_GRADIENTS], 1, (0, 1, 1))
    run_job(team, jobs[_FIT], threads, (0, count, count))
    _shrink(room, terms, request[0].rate)
    run_job(team, jobs[_ADD], 1, (0, count, count))
    _note(room, part.number, start, count, fitted)


def widest_leaf(store: TreeStore, raw: RawFeatures) -> int:
    """The most terms that one can have."""
    return min(store.most_leaves - 1, raw.width)


def _make_room(rows: int, leaves: int, widest: int, ridge: float) -> _Room:
    def per_leaf(dtype: type) -> Array:
        return np.empty(leaves, dtype)

    def make_terms() -> Terms:
        return Terms(np.empty(leaves + 1, np.int32), np.empty(leaves * widest, np.int32))

    listed = LeafRows(np.empty(rows + LISTING_SLACK, np.uint32), np.empty(leaves + 1, np.int64))
    counts, value_starts, order = (per_leaf(np.int64) for _ in range(3))
    design = Design(
        make_terms(), listed, counts, value_starts, np.empty(rows * widest), widest, order
    )
    (grad, hess), (means, spreads, slopes) = np.empty((2, rows)), np.empty((3, leaves * widest))
    return _Room(
        design,
        Fit(grad, hess, ridge, np.inf, means, spreads, slopes, per_leaf(float)),
        np.empty(2 * leaves, np.int64),
        np.empty(2 * leaves, np.int64),
        np.empty(leaves * widest, bool),
        make_terms(),
        per_leaf(float),
    )


def _make_fitted(store: TreeStore, widest: int) -> _Fitted:
    trees, places = len(store.extents), len(store.branches)
    return _Fitted(
        np.zeros(trees + 1, np.int64),
        np.empty(places),
        np.empty(places + trees, np.int32),
        np.empty(places * widest, np.int32),
        np.empty(places * widest),
    )


class CompiledLinearLeaves:
    """A `Finisher`, for one process's CPU, one output, and trees that are grown on every row."""

    def __init__(
        self,
        backend: CompiledBackend,
        loss: PointwiseLoss,
        raw: RawFeatures,
        store: TreeStore,
        ridge: float,
        threads: int,
    ) -> None:
        scores, widest = cast(HostBackend, backend).own_scores(0)[0], widest_leaf(store, raw)
        self._backend, self._jobs = backend, empty_jobs(4)
        self._room = room = _make_room(len(scores), store.most_leaves, widest, float(ridge))
        self._fitted, design, fit = _make_fitted(store, widest), room.design, room.fit
        self._threads = threads_of(design, threads)
        self._by_thread = room_by_thread(widest, self._threads)
        gradients = scores, loss.label, loss.weight, loss.class_constants(0), fit.grad, fit.hess
        model = room.leaf_values, fit.constants, room.used, fit.slopes
        adding = design, model, scores, np.empty((1, 2, BLOCK))
        write(loss.fill_kernel, self._jobs[_GRADIENTS], gradients)
        write(fill_leaf, self._jobs[_FILL], (design, raw, NO_BAG, NO_WEIGHT, room.flags))
        write(add_leaf_outputs, self._jobs[_ADD], adding)
        self._arguments = gradients, raw, adding  # which the jobs do not keep alive
        self._limit: float | None = None  # of the job that fits

    def write_job(self, job: Array, tables: TreeTables, store: TreeStore, request: Array) -> None:
        work = muster(self._threads), self._jobs, self._threads
        listing = self._backend.lend_listing(tables)
        self._finishing = tables.nodes, store, request, listing, work, self._room, self._fitted
        write(_finish_tree, job, self._finishing)

    def start_series(self, shrinkage: Shrinkage) -> None:
        room = self._room
        if shrinkage.limit != self._limit:
            self._limit, fit = None, room.fit._replace(limit=float(shrinkage.limit))
            write(fit_leaf, self._jobs[_FIT], (room.design, fit, self._by_thread))
            self._limit = shrinkage.limit
        muster(self._threads)

    def complete(self, trees: list[Tree]) -> None:
        fitted, start = self._fitted, 0
        firsts = fitted.first_terms[: len(trees) + 1].tolist()
        for number, tree in enumerate(trees):
            stop, terms = start + tree.num_leaves, slice(firsts[number], firsts[number + 1])
            tree.linear = LinearLeaves(
                fitted.constants[start:stop].copy(),
                fitted.offsets[start + number : stop + number + 1].copy(),
                fitted.features[terms].copy(),
                fitted.coefficients[terms].copy(),
            )
            start = stop
