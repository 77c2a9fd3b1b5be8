"""The rows that bins are chosen from, laid out feature by feature."""

from typing import Any, NamedTuple

import numpy as np

from hornbeam.columns.source import FeatureSource
from hornbeam.comm import Communicator
from hornbeam.data.rows import to_host
from hornbeam.data.tiles import tiles
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.pool import run_ranges, run_tasks


class Sample(NamedTuple):
    """Values of the features from `first` on. The i-th has `values[starts[i]:starts[i + 1]]`.

    The gaps of a sparse part are left out: whatever a feature lacks of the sampled rows is zeros.
    Where nearly all values are NaN, those are only counted, in `missing`, until `join`.
    """

    first: int
    starts: Array  # int64
    values: Array
    missing: Array | None = None

    @property
    def stop(self) -> int:
        return self.first + len(self.starts) - 1

    def part(self, first: int, stop: int) -> "Sample":
        """Those of its features that lie in a range which overlaps it."""
        first, stop = max(first, self.first), min(stop, self.stop)
        starts = self.starts[first - self.first : stop - self.first + 1]
        own = slice(first - self.first, stop - self.first)
        missing = None if self.missing is None else self.missing[own]
        return Sample(first, starts - starts[0], self.values[starts[0] : starts[-1]], missing)


def sample_features(source: FeatureSource, chosen: Array, threads: int) -> list[Sample]:
    """Pieces that together hold every feature's values in the ascending rows `chosen`."""
    pieces, start = [], 0
    for batch in source.batches():
        low, high = np.searchsorted(chosen, [start, start + batch.num_rows])
        rows, first = chosen[low:high] - start, 0
        for part in batch.parts:
            pieces += [Sample(first, *columns) for columns in _by_column(part, rows, threads)]
            first += part.shape[1]
        start += batch.num_rows
    return pieces


def _by_column(part: Any, rows: Array, threads: int) -> list[tuple[Array, ...]]:
    everything = len(rows) == part.shape[0]
    if hasattr(part, "indptr"):
        by_column = run_ranges(lambda a, b: part[rows[a:b]].tocsc(), len(rows), threads)
        return [(each.indptr.astype(np.int64), each.data) for each in by_column]
    starts = np.arange(part.shape[1] + 1, dtype=np.int64) * len(rows)
    if not isinstance(part, np.ndarray):
        return [(starts, to_host(part[rows].T.copy()).reshape(-1))]
    columns = part.T if everything and part.flags.f_contiguous else _transpose(part, rows, threads)
    first_rows = columns[:, :64]
    if columns.dtype.kind == "f" and np.count_nonzero(np.isnan(first_rows)) > 0.9 * first_rows.size:
        present = ~np.isnan(columns)
        counts = np.count_nonzero(present, axis=1)
        return [(np.append(0, np.cumsum(counts)), columns[present], len(rows) - counts)]
    return [(starts, columns.reshape(-1))]


def _transpose(part: Array, rows: Array, threads: int) -> Array:
    columns = np.empty((part.shape[1], len(rows)), part.dtype)
    pieces, everything = tiles(0, len(rows), part.shape[1]), len(rows) == len(part)

    def copy_tile(index: int) -> None:
        across, down = pieces[index]
        columns[down, across] = part[across if everything else rows[across], down].T

    run_tasks(copy_tile, len(pieces), threads)
    return columns


def sample_sizes(pieces: list[Sample], first: int, stop: int) -> Array:
    """How many values the pieces have of each feature in a range that holds them all."""
    sizes = np.zeros(stop - first, np.int64)
    for piece in pieces:
        sizes[piece.first - first : piece.stop - first] += piece.starts[1:] - piece.starts[:-1]
        if piece.missing is not None:
            sizes[piece.first - first : piece.stop - first] += piece.missing
    return sizes


@kernel
def _append(starts: Array, values: Array, ends: Array, joined: Array) -> None:
    for feature in range(len(starts) - 1):
        own, out = values[starts[feature] : starts[feature + 1]], joined[ends[feature] :]
        for i in range(len(own)):
            out[i] = own[i]
        ends[feature] += len(own)


def join(pieces: list[Sample], first: int, stop: int) -> Sample:
    """All the pieces' values of a range of features, in a new array of floats."""
    pieces = [each.part(first, stop) for each in pieces if each.first < stop and each.stop > first]
    narrow = all(np.can_cast(piece.values.dtype, np.float32) for piece in pieces)
    starts = np.concatenate([[0], np.cumsum(sample_sizes(pieces, first, stop))])
    joined, ends = np.empty(starts[-1], np.float32 if narrow else np.float64), starts[:-1].copy()
    if any(piece.missing is not None for piece in pieces):
        joined.fill(np.nan)
    for piece in pieces:
        values = np.require(piece.values, joined.dtype, "W")  # one kernel for read-only input too
        _append(piece.starts, values, ends[piece.first - first :], joined)
    return Sample(first, starts, joined)


def share(pieces: list[Sample], first: int, stop: int, comm: Communicator) -> list[Sample]:
    """Pieces that hold all ranks' values of a range of features."""
    if comm.size == 1:
        return pieces
    own = join(pieces, first, stop)
    by_rank = comm.allgather(own.starts), comm.allgather(own.values.astype(np.float64))
    return [Sample(first, *arrays) for arrays in zip(*by_rank, strict=True)]
