"""What the tests of tables share."""

from pathlib import Path

import numpy as np

AWKWARD = Path(__file__).parent / "awkward"


def dense(source):
    """Every row of a source as one float64 matrix."""
    blocks = [
        np.hstack([part.toarray() if hasattr(part, "toarray") else part for part in batch.parts])
        for batch in source.batches()
    ]
    matrix = np.vstack([np.empty((0, len(source.schema.features))), *blocks])
    assert len(matrix) == source.num_rows
    return matrix


def assert_same_features(left, right):
    assert left.schema == right.schema
    np.testing.assert_array_equal(dense(left), dense(right))
