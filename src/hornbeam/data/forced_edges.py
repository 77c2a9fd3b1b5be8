"""Bin edges that the user demands, and the other edges that go between them."""

import heapq
import json
from itertools import pairwise
from pathlib import Path

import numpy as np

from hornbeam.data.edges import even_edges
from hornbeam.errors import ParameterError
from hornbeam.runtime.kernel import Array


def edges_around(
    forced: list[float], values: Array, counts: Array, max_bins: int, min_rows: int
) -> Array:
    """The forced edges cut the values into stretches, which share the bins by their rows."""
    forced = forced[: max_bins - 1]
    if len(values) + len(forced) <= max_bins:
        return np.union1d(even_edges(values, counts, len(values) or 1, min_rows), forced)
    cuts = [0, *values.searchsorted(forced, "right").tolist(), len(values)]
    stretches = [slice(*ends) for ends in pairwise(cuts)]
    rows = [int(counts[stretch].sum()) for stretch in stretches]
    shares = [1] * len(stretches)
    # Each further bin goes to the stretch whose bins are fullest, while it has values to part.
    fullest = sorted((-count, index) for index, count in enumerate(rows))
    spare = max_bins - len(stretches)
    while spare and fullest:
        index = heapq.heappop(fullest)[1]
        if shares[index] < cuts[index + 1] - cuts[index]:
            shares[index], spare = shares[index] + 1, spare - 1
            heapq.heappush(fullest, (-(rows[index] // shares[index]), index))
    inner = [
        even_edges(values[stretch], counts[stretch], share, min_rows)
        for stretch, share in zip(stretches, shares, strict=True)
    ]
    return np.union1d(np.concatenate(inner), forced)


def read_forced_edges(path: str, num_features: int) -> dict[int, list[float]]:
    if not path:
        return {}
    try:
        forced = {
            int(entry["feature"]): sorted({float(edge) for edge in entry["bin_upper_bound"]})
            for entry in json.loads(Path(path).read_bytes())
        }
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ParameterError(
            f"forcedbins_filename={path!r} must be a JSON file like "
            f'[{{"feature": 0, "bin_upper_bound": [0.5]}}]: {error!r}'
        ) from error
    for feature, edges in forced.items():
        if not 0 <= feature < num_features or not np.isfinite(edges).all():
            raise ParameterError(
                f"{path} gives feature {feature} the edges {edges}; features are numbered from 0 "
                f"to {num_features - 1}, and edges are finite."
            )
    return forced
