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
from hornbeam.training.dataset_file import in_one_matrix
from hornbeam.training.derive import query_keys
from hornbeam.training.prepared import Prepared
from hornbeam.training.summary import summarise

_MOST_ROWS, _MOST_CELLS = 5000, 1 << 22


def held_out_summary(
    model: Model,
    held: Prepared,
    scores: Array,
    title: str,
    choices: Sequence[str],
    comm: Communicator,
) -> Summary | None:
    """`scores` are out of fold. A text column is seen as its lengths. Collective."""
    assert held.view is not None
    width, keys = len(model.inputs.features), query_keys(held.targets, comm)
    total = int(comm.allreduce(np.int64(len(keys)), SUM))
    share = min(_MOST_ROWS, _MOST_CELLS // width) / total
    rows = np.flatnonzero(uniforms(stream(0, "summary"), keys) < share)
    keys, ids = (
        np.concatenate(comm.allgather(each[rows])) for each in (keys, row_keys(held.targets, comm))
    )
    order = np.lexsort((ids, keys))
    if not len(order):
        return None

    def gathered(values: Array) -> Array:
        flat = np.concatenate(comm.allgather(np.array(values, np.float64).ravel()))
        return flat.reshape(len(order), *values.shape[1:])[order]

    own, schema = (
        held.targets.take(rows),
        replace(held.data.schema, features=held.data.schema.features[:width]),
    )
    (matrix,) = in_one_matrix(ChosenRows(FirstColumns(held.view, schema), rows)).parts
    has_weights, has_queries = map(
        any,
        zip(
            *comm.allgather_json([own.weight is not None, own.group_offsets is not None]),
            strict=True,
        ),
    )
    weight = gathered(np.ones(0) if own.weight is None else own.weight) if has_weights else None
    starts = np.append(np.unique(keys[order], return_index=True)[1], len(order))
    targets = Targets(gathered(own.label), weight, starts if has_queries else None)
    inputs = MemorySource(schema, len(order), (Batch(len(order), (gathered(dense(matrix)),)),))
    title = title if share >= 1 else f"a sample of {title}"
    raw = np.ascontiguousarray(gathered(scores.T[rows]).T)
    return summarise(model, inputs, targets, raw, title, choices)
