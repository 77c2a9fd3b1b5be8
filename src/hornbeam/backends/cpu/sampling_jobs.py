"""Bagging and GOSS between the trees of one kernel: see `SamplingJobs`."""

from typing import NamedTuple

from hornbeam.backends.cpu.masks import fill_masks
from hornbeam.backends.importance import importance_at
from hornbeam.backends.protocol import Sampling
from hornbeam.backends.records import BinnedTree, TreeSeries, record
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.team import Loan, Part, run_job, share_loan, team_kernel

# The stream from which the present selection was drawn, if that is known.
LAST_DRAW = record(known="?", stream="u8")


class Selection(NamedTuple):
    drawn: Array  # uint8 per row
    mask: Array
    left_out: Array  # the mask of the other rows
    summary: Array  # one SUMMARY
    last_draw: Array  # one LAST_DRAW


class Goss(NamedTuple):
    team: Array
    threads: int
    jobs: Array  # that work out the gradients, and then `importance`
    importance: Array
    keep_important: Loan


@team_kernel
def select(
    part: Part,
    streams: Array,
    sampling: Sampling,
    draw_rows: Loan,
    goss: Goss | None,
    selection: Selection,
) -> None:
    stream, last = streams[part.number], selection.last_draw[0]
    if last.known and last.stream == stream:
        return
    share_loan(draw_rows, (stream, sampling.positive_fraction, sampling.negative_fraction))
    if goss is not None:
        for job in range(len(goss.jobs)):
            run_job(goss.team, goss.jobs[job], goss.threads, (0, goss.threads, goss.threads))
        least = importance_at(goss.importance, sampling.top)
        share_loan(goss.keep_important, (sampling.amplification, least))
    selection.summary[0].count = fill_masks(selection.drawn, selection.mask, selection.left_out)
    # A bag depends on the stream alone, but GOSS on the gradients too.
    last.known, last.stream = sampling.top == 0, stream


@team_kernel
def add_to_unselected(
    part: Part, trees: TreeSeries, route: Loan, left_out: Array, scores: Array
) -> None:
    start, stop = trees.extents[part.number].start, trees.extents[part.number].stop
    branches, categories = trees.branches[start : stop - 1], trees.categories[start : stop - 1]
    tree = BinnedTree(branches, categories, trees.leaf_values[start:stop])
    share_loan(route, (tree, left_out, scores))
