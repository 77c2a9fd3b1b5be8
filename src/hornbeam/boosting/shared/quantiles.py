"""Every output's quantile of the residuals in each leaf."""

from collections.abc import Sequence

import numpy as np

from hornbeam.boosting.objectives.regression import Percentile
from hornbeam.boosting.statistics.leaf_rows import list_by_leaf
from hornbeam.boosting.statistics.quantiles import TIE
from hornbeam.comm import Communicator
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.pool import run_tasks

_VALUES_PER_THREAD = 1 << 15


@kernel
def _gather_residuals(label: Array, scores: Array, rows: Array, out: Array) -> None:
    for i in range(len(rows)):
        out[i] = label[rows[i]] - scores[rows[i]] + 0.0


@kernel
def _pick(ordered: Array, bounds: Array, levels: Array, out: Array) -> None:
    """By the rule of `leaf_quantiles`, from values that are sorted within each leaf."""
    for output in range(len(levels)):
        for leaf in range(len(bounds) - 1):
            own = ordered[output, bounds[leaf] : bounds[leaf + 1]]
            wanted, slack = len(own) * levels[output], len(own) * TIE
            needed = max(int(np.ceil(wanted - slack)), 1)
            found = own[needed - 1] if len(own) else np.nan
            if needed <= wanted + slack and needed < len(own) and own[needed] > found:
                found = 0.5 * found + 0.5 * own[needed]
            out[output, leaf] = found


def quantiles_by_leaf(
    parts: Sequence[Percentile],
    scores: Sequence[Array],
    leaves: Array,
    num_leaves: int,
    comm: Communicator,
    threads: int,
) -> Array:
    """What `renew_leaves` gives for each output's objective and scores, as (outputs, leaves).

    Unweighted rows on one rank are grouped by leaf once and then sorted, which is far quicker.
    """
    pairs = list(zip(parts, scores, strict=True))
    if comm.size > 1 or any(part.quantile_weight is not None for part in parts):
        return np.array(
            [part.renew_leaves(leaves, num_leaves, own, threads) for part, own in pairs]
        )
    rows, starts = list_by_leaf(leaves, num_leaves, threads)
    rows, bounds = rows[starts[0] :], starts - starts[0]
    residuals, ends = np.empty((len(parts), len(rows))), bounds.tolist()
    threads = min(threads, residuals.size // _VALUES_PER_THREAD)
    run_tasks(
        lambda k: _gather_residuals(parts[k].label, scores[k], rows, residuals[k]),
        len(parts),
        threads,
    )
    run_tasks(lambda leaf: residuals[:, ends[leaf] : ends[leaf + 1]].sort(), num_leaves, threads)
    values = np.empty((len(parts), num_leaves))
    _pick(residuals, bounds, np.array([part.level for part in parts]), values)
    return values
