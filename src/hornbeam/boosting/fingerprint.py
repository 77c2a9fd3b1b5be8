"""What tells one job's rows from another's, however they are stored or divided among the ranks.

Each row is hashed, and the hashes are added modulo 2^64. This guards against mistakes, not forgery.
"""

import hashlib
import json
from typing import NamedTuple

import numpy as np

from hornbeam.boosting.training_set import TrainingSet
from hornbeam.columns.source import FeatureSource
from hornbeam.comm import SUM, Communicator
from hornbeam.data.binned import BinnedData
from hornbeam.data.rows import SPARSE, to_host
from hornbeam.data.targets import Targets, row_keys
from hornbeam.runtime.kernel import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Fingerprint(NamedTuple):
    rows: int
    content: str  # the same for any order of the rows or queries
    order: str  # also covers each row's key: its id, or else its position


def fingerprint(
    part: TrainingSet, scores: Array, raw_features: bool, comm: Communicator
) -> Fingerprint:
    """`scores` are those that training starts from. Only linear leaves need `raw_features`."""
    data, targets = part.data, part.targets
    hashes = _of_bins(data)
    if raw_features and part.source is not None:
        hashes += _of_values(part.source)
    columns = np.atleast_2d(targets.label.T)
    for values in (*columns, 1.0 if targets.weight is None else targets.weight, *scores):
        hashes = mix(hashes) + _bits(values)
    if targets.position is not None:
        hashes = mix(hashes) + targets.position.view(np.uint64)
    hashes = _with_queries(mix(hashes), targets)
    keyed = mix(hashes + row_keys(targets, comm).view(np.uint64))
    sums = np.array([len(hashes), hashes.sum(), keyed.sum()], np.uint64)
    rows, content, order = comm.allreduce(sums, SUM).tolist()
    digest = hashlib.blake2b(json.dumps([content, data.schema.to_json()]).encode(), digest_size=8)
    digest.update(_bits(data.bins.values).astype("<u8").tobytes() + data.has_missing.tobytes())
    return Fingerprint(rows, digest.hexdigest(), f"{order:016x}")


def mix(values: Array) -> Array:
    """SplitMix64's output function, on uint64."""
    bits = values + _GOLDEN
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


def _bits(values: Array | float) -> Array:
    """All NaNs are alike, and so are both zeros."""
    floats = np.atleast_1d(np.asarray(values, np.float64))
    return np.where(np.isnan(floats), np.nan, floats + 0.0).view(np.uint64)


def _row_sums(terms: Array, row_starts: Array) -> Array:
    return np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])[row_starts])


def _of_bins(data: BinnedData) -> Array:
    """A random number for each of a row's bins. Zero bins add nothing, as sparse rows omit them."""
    bins, rows = data.bins, data.rows
    terms = mix(np.arange(bins.total, dtype=np.uint64))
    terms -= np.repeat(terms[bins.offsets[:-1] + bins.zero_bins], bins.counts)
    hashes = np.zeros(data.num_rows, np.uint64)
    for feature in np.flatnonzero(rows.storage != SPARSE).tolist():
        hashes += terms[bins.offsets[feature] :].take(data.column(feature))
    if len(rows.row_starts):
        hashes += _row_sums(terms[to_host(rows.entries)], to_host(rows.row_starts))
    return hashes


def _of_values(source: FeatureSource) -> Array:
    salts = mix(np.arange(len(source.schema.features), dtype=np.uint64))

    def terms(values: Array, features: Array) -> Array:
        return np.where(values == 0, np.uint64(0), mix(_bits(values) + salts[features]))

    hashes, start = np.zeros(source.num_rows, np.uint64), 0
    for batch in source.batches():
        own, first = hashes[start : start + batch.num_rows], 0
        for part in batch.parts:
            if hasattr(part, "indptr"):
                by_row = part.tocsr()
                own += _row_sums(terms(by_row.data, first + by_row.indices), by_row.indptr)
            else:
                for column in range(part.shape[1]):
                    own += terms(to_host(part[:, column]), np.array([first + column]))
            first += part.shape[1]
        start += batch.num_rows
    return hashes


def _with_queries(hashes: Array, targets: Targets) -> Array:
    """Tie each row to its query, and to its place there, which breaks ties in a ranking."""
    if targets.group_offsets is None:
        return hashes
    offsets, sizes = targets.group_offsets, np.diff(targets.group_offsets)
    places = np.arange(len(hashes)) - np.repeat(offsets[:-1], sizes)
    hashes = mix(hashes + places.view(np.uint64))
    return mix(hashes + np.repeat(_row_sums(hashes, offsets), sizes))
