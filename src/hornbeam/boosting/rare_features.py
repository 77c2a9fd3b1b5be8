"""Leaving out the features that are too rare to split, before any histogram is laid out.

One side of any split lacks the bin of zero. If a feature has fewer rows outside that bin than a
leaf needs, it can never be split on. Leaving it out changes no tree: random draws of features
still count it, and are keyed on the table's own numbers.
"""

import numpy as np

from hornbeam.boosting.growth.feature_costs import has_costs
from hornbeam.boosting.growth.settings import fewest_rows
from hornbeam.boosting.growth.strategies import holders_of_rows
from hornbeam.comm import LOR, SUM, Communicator
from hornbeam.data.binned import BinnedData
from hornbeam.data.rows import SPARSE, count_entries, to_host
from hornbeam.model.forest import Forest
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import thread_count

# Leaving out a smaller share of the features is not worth a copy of the rows.
_LEAST_SHARE = 0.1


def features_to_keep(
    config: Config, data: BinnedData, forest: Forest, comm: Communicator
) -> Array | None:
    """A bool for each feature, the same on every rank; or None to keep them all."""
    sparse, fewest = data.rows.storage == SPARSE, fewest_rows(config)
    if has_costs(config) or config.forcedsplits_filename or not comm.allreduce(sparse.any(), LOR):
        return None
    threads = thread_count(config.num_threads)
    by_bin = count_entries(to_host(data.rows.entries), data.bins.total, threads)
    not_zero = np.where(sparse, np.add.reduceat(by_bin, data.bins.offsets[:-1]), fewest)
    not_zero = holders_of_rows(config.tree_learner, comm).allreduce(not_zero, SUM)
    kept = comm.allreduce((not_zero >= fewest) & (data.bins_in_use > 0), LOR)
    named = [feature for group in config.interaction_constraints for feature in group]
    kept[[feature for feature in named if feature < len(kept)]] = True
    for tree in forest.trees:
        kept[tree.split_feature] = True
    # Histograms need a feature, even if it is of no use.
    kept[0] |= not kept.any()
    return kept if np.count_nonzero(kept) <= (1 - _LEAST_SHARE) * len(kept) else None
