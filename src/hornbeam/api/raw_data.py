"""The user's raw data, cut and joined in its own type, as `Dataset.get_data` returns it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hornbeam.api.sequence import SequenceSource, sequences_in
from hornbeam.columns.column import as_array, library_of
from hornbeam.columns.inputs import is_path
from hornbeam.columns.views import ChosenRows
from hornbeam.runtime.kernel import Array


def take_raw(data: Any, indices: Array) -> Any:
    """Rows of the user's table, in the table's own type."""
    if parts := sequences_in(data):
        chosen = ChosenRows(SequenceSource.of(parts), indices)
        return np.concatenate([batch.parts[0] for batch in chosen.batches()])
    if is_path(data):
        return data
    if hasattr(data, "iloc"):
        return data.iloc[indices]
    if library_of(data) == "pyarrow":
        return data.take(indices)
    if hasattr(data, "tocsr"):
        return data.tocsr()[indices]
    if isinstance(data, Mapping):
        return {name: take_raw(column, indices) for name, column in data.items()}
    if isinstance(data, list | tuple):
        is_blocks = len(data) > 0 and getattr(data[0], "ndim", 0) == 2
        return (np.vstack(data) if is_blocks else as_array(data))[indices]
    return data[indices]


def join_raw(left: Any, right: Any, names: list[str]) -> Any:
    """Two of the user's tables side by side, in the type of the first; None if there is no way."""
    tables = (left, right)
    if not all(
        isinstance(t, np.ndarray) or hasattr(t, "tocsr") or hasattr(t, "iloc") for t in tables
    ):
        return None
    if hasattr(left, "tocsr"):
        from scipy import sparse

        return type(left)(sparse.hstack([left, sparse.csr_array(right)]))
    right = right.toarray() if hasattr(right, "tocsr") else right
    if isinstance(left, np.ndarray):
        return np.hstack([left, right])
    import pandas as pd

    beside = pd.concat([left, pd.DataFrame(right).set_axis(left.index)], axis=1)
    return beside.set_axis(names, axis=1)
