"""Rows to train or validate on, and how raw features become them."""

from dataclasses import dataclass, replace

import numpy as np

from hornbeam.backends.devices import bin_rows_on, surveyor_for
from hornbeam.columns.source import FeatureSource
from hornbeam.comm import LOR, Communicator
from hornbeam.data.binned import BinnedData
from hornbeam.data.find_bins import find_bins
from hornbeam.data.rows import MAX_ROWS
from hornbeam.data.targets import Targets
from hornbeam.errors import DataError
from hornbeam.params import Config


@dataclass(frozen=True)
class TrainingSet:
    data: BinnedData
    targets: Targets
    source: FeatureSource | None = None  # the raw features, where they are still at hand


def check_row_count(num_rows: int) -> None:
    if num_rows > MAX_ROWS:
        raise DataError(
            f"One process can train on {MAX_ROWS:,} rows and this one has {num_rows:,}. "
            "Divide the rows over more workers."
        )


def bin_features(
    source: FeatureSource,
    targets: Targets,
    config: Config,
    comm: Communicator,
    reference: BinnedData | None = None,
) -> BinnedData:
    """Bin this rank's rows, with the bins of `reference` or with bins that all ranks choose."""
    check_row_count(source.num_rows)
    width = len(source.schema.features)
    if width == 0:
        raise DataError("The data has no feature columns.")
    if reference is not None:
        if width != reference.num_features:
            raise DataError(
                f"The data has {width} features, but the training data has "
                f"{reference.num_features}."
            )
        rows, _ = bin_rows_on(config, comm.local_rank, source, reference.bins)
        return BinnedData(reference.schema, reference.bins, rows, reference.has_missing)
    bins = find_bins(source, targets, config, comm, surveyor_for(config, comm.local_rank))
    rows, has_missing = bin_rows_on(config, comm.local_rank, source, bins)
    data = BinnedData(source.schema, bins, rows, has_missing)
    if targets.weight is not None and not targets.weight.all():
        for feature in np.flatnonzero(has_missing).tolist():
            weighed = data.column(feature)[targets.weight > 0]
            has_missing[feature] = (weighed == bins.counts[feature] - 1).any()
    return replace(data, has_missing=comm.allreduce(has_missing, LOR))
