"""The summary that a fitted model carries, from a sample of the held-out rows of all ranks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hornbeam.columns.features import MemorySource
from hornbeam.columns.source import Batch
from hornbeam.columns.views import ChosenRows, FirstColumns
from hornbeam.comm import SUM, Communicator
from hornbeam.data.targets import Targets, row_keys
from hornbeam.features.stage import dense
from hornbeam.model.model import Model
from hornbeam.model.summary import Summary
from hornbeam.runtime.hashing import stream, uniforms
from hornbeam.runtime.kernel import Array
from hornbeam.training.assessment.columns import profile, read_columns
from hornbeam.training.dataset_file import in_one_matrix
from hornbeam.training.derive import query_keys
from hornbeam.training.prepared import Prepared
from hornbeam.training.summary import summarise

_MOST_ROWS, _MOST_CELLS = 5000, 1 << 22


class _Sample:
    """Some of the rows of all ranks, in an order that no rank decides. Collective."""

    def __init__(self, rows: Prepared, width: int, comm: Communicator) -> None:
        self._rows, self._width, self._comm = rows, width, comm
        keys = query_keys(rows.targets, comm)
        total = int(comm.allreduce(np.int64(len(keys)), SUM))
        self.share = min(_MOST_ROWS, _MOST_CELLS // width) / total
        self.own = np.flatnonzero(uniforms(stream(0, "summary"), keys) < self.share)
        keys, ids = (
            np.concatenate(comm.allgather(each[self.own]))
            for each in (keys, row_keys(rows.targets, comm))
        )
        self._order = np.lexsort((ids, keys))
        self._keys, self.size = keys[self._order], len(keys)

    def gathered(self, values: Array) -> Array:
        """`values` are for this rank's `own` rows."""
        flat = np.concatenate(self._comm.allgather(np.array(values, np.float64).ravel()))
        return flat.reshape(self.size, *values.shape[1:])[self._order]

    def inputs(self) -> MemorySource:
        """A text column is seen as its lengths."""
        view, schema = self._rows.view, self._rows.data.schema
        assert view is not None
        schema = replace(schema, features=schema.features[: self._width])
        (matrix,) = in_one_matrix(ChosenRows(FirstColumns(view, schema), self.own)).parts
        return MemorySource(schema, self.size, (Batch(self.size, (self.gathered(dense(matrix)),)),))

    def targets(self) -> Targets:
        own, gather = self._rows.targets.take(self.own), self._comm.allgather_json
        weight = starts = None
        if any(gather(own.weight is not None)):
            weight = self.gathered(np.ones(0) if own.weight is None else own.weight)
        if any(gather(own.group_offsets is not None)):
            starts = np.append(np.unique(self._keys, return_index=True)[1], self.size)
        return Targets(self.gathered(own.label), weight, starts)


def held_out_summary(
    model: Model,
    held: Prepared,
    scores: Array,
    title: str,
    choices: Sequence[str],
    comm: Communicator,
) -> Summary | None:
    """`scores` are out of fold. Collective."""
    sample = _Sample(held, len(model.inputs.features), comm)
    if not sample.size:
        return None
    title = title if sample.share >= 1 else f"a sample of {title}"
    raw = np.ascontiguousarray(sample.gathered(scores.T[sample.own]).T)
    return summarise(model, sample.inputs(), sample.targets(), raw, title, choices)


def with_profiles_of(rows: Prepared, summary: Summary, model: Model, comm: Communicator) -> Summary:
    """With the columns as they are in the training `rows`, which drift is judged by. Collective."""
    features = model.inputs.features
    sample = _Sample(rows, len(features), comm)
    if not sample.size:
        return summary
    columns = read_columns(sample.inputs(), features, [each.position for each in summary.profiles])
    with np.errstate(all="ignore"):
        return replace(summary, profiles=tuple(map(profile, columns)))
