"""The seam between the one learner and a device.

A backend owns this rank's binned rows, scores, gradients and histograms. It never communicates,
and every number it returns is exact, so that all backends give the same trees.

One round:  compute_gradients, select_rows, then for each of the K outputs
            gradient_peaks, start_tree, run (once per batch of nodes), finish_tree.
"""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from hornbeam.backends.records import BinnedTree, LeafRows, TreeSeries, TreeTables
from hornbeam.data.binned import BinnedData
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.kernel_call import KernelCall
from hornbeam.runtime.team import TeamKernel

# A fixed-point gradient or hessian is at most 2^29 in size.
FIXED_POINT_BITS = 29
# GOSS ranks rows by the leading 24 bits, sign aside, of the sum over outputs of |grad * hess|.
IMPORTANCE_SHIFT = 39
IMPORTANCE_DIGIT_BITS = 12

Constants: TypeAlias = tuple[float, ...]
# From one class's inputs, the labels, the weights and constants, fill gradients and hessians.
GradientLoop: TypeAlias = Callable[[Array, Array, Array | None, Constants, Array, Array], None]


@dataclass(frozen=True)
class Setup:
    """What a backend needs to plan its memory."""

    data: BinnedData
    outputs: int  # K, the trees per round
    keys: Array | None  # int64 per row, for its random draws; None if nothing will be drawn
    eligible: Array | None  # bool per row: whether its weight is above zero; None if all are
    positive: Array | None  # bool per row, for class-balanced bagging; None counts all as positive
    max_nodes: int
    max_histograms: int  # more than this would save no work
    threads: int
    device: int  # the GPU to use, or -1 to choose by rank
    rank: int
    low_memory: bool = False  # whether to do without copies that only save time
    likely_limit: int = 1 << FIXED_POINT_BITS  # of the roundings to come
    equal_hessians: bool = False  # whether all selected rows are likely to have the same one
    shares_histograms: bool = True  # whether they may be read or written from outside


class Loss(Protocol):
    """An objective. A backend that has no kernel for `name` calls `gradients` on the host."""

    @property
    def name(self) -> str: ...
    @property
    def pointwise(self) -> bool:
        """Whether it is a PointwiseLoss."""

    @property
    def label(self) -> Array: ...
    @property
    def weight(self) -> Array | None: ...
    @property
    def constants(self) -> Constants: ...
    def gradients(
        self, scores: Array, grad: Array, hess: Array, round: int, threads: int
    ) -> None: ...


class PointwiseLoss(Loss, Protocol):
    """A loss whose gradients a backend may work out as it needs them, without storing them."""

    @property
    def loop(self) -> GradientLoop:
        """For use inside a kernel."""

    @property
    def fill_kernel(self) -> TeamKernel:
        """`loop` for a team, with the same arguments."""

    def class_constants(self, class_index: int) -> Constants: ...
    def inputs(self, scores: Array, room: Array, threads: int) -> Array:
        """What `loop` takes for each class and row: the scores, or something written to `room`."""

    def fill(self, inputs: Array, grad: Array, hess: Array, threads: int) -> None:
        """Apply `loop` to every class. `inputs` may be `grad`."""


class RowDraw(NamedTuple):
    """An eligible row is selected if `draw_uniform(stream, key)` is below its class's fraction.

    With `importance` not -1 (GOSS), a row at least that important is selected without a draw, and
    the gradients and hessians of the rows that were drawn are multiplied by `amplification`.
    """

    stream: np.uint64
    positive_fraction: float
    negative_fraction: float
    importance: int = -1
    amplification: float = 1.0


class Sampling(NamedTuple):
    """What the RowDraws of all rounds have in common."""

    positive_fraction: float
    negative_fraction: float
    top: int = 0  # for GOSS: a draw's importance is that of the row so far from the top
    amplification: float = 1.0


class Rounding(NamedTuple):
    """A gradient becomes the integer `floor(grad * grad_factor + offset)`; a hessian likewise.

    The offset is 0.5 or, if `stochastic`, the row's `draw_uniform(stream, key)` for both.
    """

    grad_factor: float
    hess_factor: float
    stochastic: bool
    stream: np.uint64
    limit: int  # no rounded value is greater in size


class Stage(enum.IntFlag):
    """The steps of a batch. Distributed training exchanges histograms between them."""

    PARTITION = 1  # the parent gives up its rows, and cannot be built again
    BUILD = 2  # the histograms that come FROM_ROWS, over this rank's rows
    SUBTRACT = 4  # those that come FROM_SIBLING
    SEARCH = 8  # write `splits` and `categories` for every node in the expansions, searched or not
    ALL = 15


class Backend(Protocol):
    """Sets of rows are numbered: 0 is the training set. Scores are float64 (K, rows), from zero."""

    histogram_slots: int  # at least 4
    max_batch: int  # the most expansions in one batch
    # The share of the remaining leaves that is worth expanding on a guess, to save batches.
    speculation: float

    def add_rows(self, data: BinnedData) -> int:
        """Take on a validation set with the training set's bins, and return its number."""

    def read_scores(self, row_set: int) -> Array:
        """On the host; not to be changed, and valid until the scores next change."""

    def write_scores(self, row_set: int, scores: Array) -> None: ...

    def add_tree(self, row_set: int, output: int, tree: BinnedTree) -> None:
        """Add to each row's score the value of the leaf that it reaches."""

    def add_shared_tree(self, row_set: int, tree: BinnedTree, leaves: Array | None = None) -> None:
        """`add_tree` for every output, from `leaf_values` of shape (K, leaves).

        `leaves` is what `find_leaves` gives, if the caller has it.
        """

    def find_leaves(self, row_set: int, tree: BinnedTree) -> Array:
        """The leaf that each row reaches, as int32 on the host."""

    def compute_gradients(self, loss: Loss, round: int) -> None: ...

    def read_gradients(self) -> tuple[Array, Array]:
        """Gradients and hessians, under the same terms as `read_scores`."""

    def write_gradients(self, grad: Array, hess: Array) -> None:
        """Both are (outputs, rows). Fewer than K outputs replace the first of those just read."""

    def count_importance(self, high_digit: int) -> Array:
        """Eligible rows by digit of importance, as int64.

        With `high_digit` -1 it counts the high digit; otherwise the low digit of the rows that
        have that high one.
        """

    def select_rows(self, draw: RowDraw | None) -> None:
        """Choose the rows that trees grow on from now; None is all eligible rows, as at first."""

    def read_selection(self) -> Array:
        """Whether each row is selected, as bool on the host; valid until the next `select_rows`."""

    def write_selection(self, selected: Array) -> None:
        """Select exactly these rows, which are all eligible."""

    def gradient_peaks(self, output: int) -> tuple[float, float]:
        """The greatest |gradient| and |hessian| of the selected rows: NaN if any is, 0 if none.

        Not to be called while a tree is growing.
        """

    def start_tree(self, output: int, rounding: Rounding, tables: TreeTables) -> Array:
        """Give node 0 the selected rows. Return their gradient sum, hessian sum and count, int64.

        `tables.rules` and `tables.features` are final, and stay so until `finish_tree`.
        """

    def run(self, expansions: Array, stages: Stage, costs: Array | None, features: range) -> None:
        """Take a batch of expansions through `stages`, subtracting and searching only `features`.

        `costs` is float64 (expansions, 2, all features): what to take off the gain of a split of
        the left and the right node. An infinite cost forbids the feature.
        """

    def read_histograms(self, slots: Array) -> Array:
        """int64 (slots, 3, all bins) on the host: sums of gradients, of hessians, and counts.

        Within a feature the sums are cumulative, so that its last bin holds the node's total.
        """

    def write_histograms(self, slots: Array, first_bin: int, histograms: Array) -> None:
        """Replace whole features of these slots, from `first_bin` on."""

    def finish_tree(self, output: int, tree: BinnedTree, leaf_nodes: Array) -> None:
        """`add_tree` on the training set, where leaf i is the node `leaf_nodes[i]` just grown."""


@runtime_checkable
class HostBackend(Protocol):
    """A backend whose rows and scores are in the host's memory, where others can use them."""

    def list_leaves(self, leaf_nodes: Array) -> LeafRows:
        """The selected rows of the tree just grown, whose leaf i is the node `leaf_nodes[i]`."""

    def read_importance(self) -> Array:
        """What `count_importance` counts, as int32 for each row; -1 if it is not eligible."""

    def own_scores(self, row_set: int) -> Array:
        """Not a copy: the caller may change them."""


class TreeSteps(NamedTuple):
    """A backend's methods for a kernel to call, on one grower's tables."""

    # `ask(start, (output,))` is `gradient_peaks` and `start_tree` with the output's last rounding,
    # which was to FIXED_POINT_BITS, and writes the units to the rules and the sums to node 0.
    # If it gives False, the peaks call for another rounding and the tree is yet to be started.
    start: KernelCall
    # `invoke(run, (expansions, costs))` is `run` for all stages and features. Empty costs are None.
    run: KernelCall
    # `invoke(add, (output, leaf_nodes, leaf_values))` is `finish_tree` for the selected rows.
    add: KernelCall


class SamplingJobs(NamedTuple):
    """Jobs for the calling thread, whose parts are the trees of a series with one output."""

    select: Array  # `select_rows`, before the tree is started
    add_to_unselected: Array  # once it is written down


@runtime_checkable
class CompiledBackend(Protocol):
    """A backend whose steps a kernel can take, so that trees grow without Python.

    The gradients of a PointwiseLoss with one output follow the scores: it needs only one call of
    `compute_gradients` for many rounds.
    """

    # As `Backend.speculation`, where a batch costs no call from Python.
    compiled_speculation: float

    def lend_steps(self, output: int, tables: TreeTables) -> TreeSteps:
        """For the next kernel called, and this output. It is the same object until it changes."""

    def lend_listing(self, tables: TreeTables) -> KernelCall:
        """`invoke(call, (leaf_nodes, rows, starts))` is `list_leaves` into these arrays."""

    def lend_sampling(
        self,
        jobs: SamplingJobs,
        sampling: Sampling,
        loss: PointwiseLoss,
        streams: Array,
        trees: TreeSeries,
    ) -> None:
        """Write the jobs, which last until the next call. `streams` has one for each tree."""

    def leave_selection_to_jobs(self, sampling: Sampling) -> None:
        """In place of `select_rows`, before each series that uses them."""

    def add_to_unselected(self, output: int, tree: BinnedTree) -> None:
        """The rest of `finish_tree`, after `TreeSteps.add`."""
