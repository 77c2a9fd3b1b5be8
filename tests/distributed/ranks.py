"""Training on in-process ranks, each with a range of the rows."""

from itertools import pairwise

import numpy as np

import hornbeam as hb
from hornbeam.launch import run_threads

QUIET = {"verbosity": -1, "num_threads": 1}
# As shares of the rows: uneven, and with five ranks one that is empty and one with a single row.
BORDERS = {1: [], 2: [0.3], 3: [0.55, 0.7], 5: [0.1, 0.1, 0.6, None]}


def shares(rows, size):
    cuts = [rows - 1 if share is None else int(share * rows) for share in BORDERS[size]]
    return [slice(*pair) for pair in pairwise([0, *cuts, rows])]


def dataset(x, y, rows=slice(None), **fields):
    """A rank with no rows is given no weights, groups or scores either, as engines would."""
    own = {k: v[rows] if isinstance(v, np.ndarray) else v for k, v in fields.items()}
    if len(y[rows]) == 0:
        own = {k: v for k, v in own.items() if not isinstance(v, np.ndarray)}
    if "query" in own:
        own["group"] = np.unique(own.pop("query"), return_counts=True)[1]
    return hb.Dataset(x[rows], y[rows], **own)


def on_ranks(train, parts):
    """`train(rows, comm)` on each part. All ranks must get one model file, which is returned."""
    texts = run_threads(lambda comm, rows: train(rows, comm).model_to_string(), shards=parts)
    assert len(set(texts)) == 1
    return texts[0]


def assert_one_model(params, x, y, layouts=None, rounds=4, **fields):
    def train(rows, comm):
        return hb.train(QUIET | params, dataset(x, y, rows, **fields), rounds, comm=comm)

    expected = train(slice(None), None).model_to_string()
    assert "split_feature=" in expected.replace("split_feature=\n", "")
    for parts in layouts or [shares(len(y), size) for size in (2, 3, 5)]:
        assert on_ranks(train, parts) == expected
    return expected
