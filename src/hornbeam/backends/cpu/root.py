"""The start of a tree: rounding the selected rows' gradients, and giving those rows to node 0."""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.cpu.blocks import Blocks, list_used_columns
from hornbeam.backends.cpu.node_rows import NodeRows, set_root
from hornbeam.backends.cpu.packing import EQUAL
from hornbeam.backends.protocol import FIXED_POINT_BITS
from hornbeam.backends.records import TreeTables, record
from hornbeam.runtime.intrinsics import bits_float
from hornbeam.runtime.kernel import Array, inline, kernel
from hornbeam.runtime.team import run_job

SUMMARY = record(
    grad_peak="f8",
    hess_peak="f8",
    grad="i8",
    hess="i8",
    count="i8",  # of the selected rows: given, not found
    fits="?",  # whether the rounded gradients can be packed in the form that they were given
)


class RoundingPass(NamedTuple):
    """What is fixed about the pass over the rows that comes before each tree."""

    jobs: Array  # a `round_gradients` for each output
    roundings: Array  # ROUNDING for each output, which its job reads
    packing: Array  # one PACKING
    by_part: Array  # int64 (threads, 4): what the job's parts find
    summary: Array  # one SUMMARY: what they find together
    selected: Array  # a mask


@inline
def _round_rows(team: Array, work: RoundingPass, output: int) -> None:
    parts, summary, packing = len(work.by_part), work.summary[0], work.packing[0]
    run_job(team, work.jobs[output], parts, (0, parts, parts))
    grad_peak = hess_peak = grad = hess = 0
    for found in work.by_part:
        grad_peak, hess_peak = max(grad_peak, found[0]), max(hess_peak, found[1])
        grad, hess = grad + found[2], hess + found[3]
    summary.grad_peak, summary.hess_peak = bits_float(grad_peak), bits_float(hess_peak)
    summary.grad, summary.hess = grad, hess
    # Values that add up to so many times the greatest are all the same.
    greatest = np.floor(summary.hess_peak * work.roundings[output].hess_factor + 0.5)
    packing.hessian = np.int64(greatest) if greatest <= 2**FIXED_POINT_BITS else 0
    summary.fits = packing.form != EQUAL or hess == summary.count * np.int64(packing.hessian)


@kernel
def round_rows(team: Array, work: RoundingPass, output: int) -> None:
    """Round the gradients of the selected rows, and write the summary."""
    _round_rows(team, work, output)


@inline
def _fills_the_bits(peak: float, factor: float) -> bool:
    return 2.0 ** (FIXED_POINT_BITS - 1) <= peak * factor < 2.0**FIXED_POINT_BITS


@kernel
def start_root(
    team: Array,
    work: RoundingPass,
    tables: TreeTables,
    rows: NodeRows,
    packed: Blocks,
    output: int,
) -> bool:
    """`TreeSteps.start`; or with `output` -1, only give node 0 the selected rows."""
    summary = work.summary[0]
    if output >= 0:
        _round_rows(team, work, output)
        rounding = work.roundings[output]
        suits = summary.fits and _fills_the_bits(summary.grad_peak, rounding.grad_factor)
        if not (suits and _fills_the_bits(summary.hess_peak, rounding.hess_factor)):
            return False
        rules, root = tables.rules[0], tables.nodes[0]
        rules.grad_unit, rules.hess_unit = 1 / rounding.grad_factor, 1 / rounding.hess_factor
        root.grad, root.hess, root.count = summary.grad, summary.hess, summary.count
    set_root(rows, work.selected, summary.count)
    list_used_columns(packed, tables.features)
    return True
