"""Generated problems for each objective, and ways to lay their rows out."""

from dataclasses import dataclass, replace

import numpy as np

from hornbeam.data.targets import make_targets
from hornbeam.launch import run_threads
from tests.boosting.modes import OBJECTIVES as OBJECTIVES
from tests.boosting.modes import PERCENTILE as PERCENTILE
from tests.boosting.modes import RANKING as RANKING


@dataclass
class Problem:
    params: dict
    features: np.ndarray
    label: np.ndarray
    weight: np.ndarray | None
    scores: np.ndarray
    query: np.ndarray
    position: np.ndarray | None
    row_id: np.ndarray | None

    @property
    def group(self):
        return np.diff(np.flatnonzero(np.diff(self.query, prepend=-1, append=-1)))

    def targets(self):
        columns = {"weight": self.weight, "position": self.position, "row_id": self.row_id}
        return make_targets(len(self.label), label=self.label, group=self.group, **columns)

    def take(self, rows):
        names = ["features", "label", "weight", "query", "position", "row_id"]
        columns = {n: getattr(self, n)[rows] for n in names if getattr(self, n) is not None}
        return replace(self, scores=self.scores.take(rows, axis=1), **columns)

    def shuffled_rows(self):
        """Queries in another order, and the rows of each too."""
        rng = np.random.default_rng(0)
        places = rng.permutation(self.query.max() + 1)[self.query]
        return np.lexsort([rng.random(len(self.label)), places])

    def on_ranks(self, function):
        """`function(part, comm)` on uneven shares of shuffled rows, and the rows of each rank."""
        rows = self.shuffled_rows()
        starts = np.flatnonzero(np.diff(self.query[rows], prepend=-1))
        shares = np.split(rows, starts[[1, 1, len(starts) // 3]])
        return run_threads(lambda comm: function(self.take(shares[comm.rank]), comm), 4), shares


def make_problem(objective, rows=400, *, weighted=False, positions=False, seed=0, **params):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(rows, 5))
    signal = features[:, 0] + np.sin(2 * features[:, 1]) + 0.5 * features[:, 2] * features[:, 3]
    noisy = signal + 0.7 * rng.normal(size=rows)
    if objective == "binary":
        label = noisy > 0.8
    elif objective.startswith("multiclass"):
        label, params = np.digitize(noisy, [-1, 0, 1.5]), {"num_class": 4, **params}
    elif objective in RANKING:
        label = np.digitize(noisy, [0.3, 1, 2, 3])
    elif objective.startswith("cross_entropy"):
        label = 1 / (1 + np.exp(-noisy))
    elif objective in ("poisson", "tweedie"):
        label = rng.poisson(np.exp(signal / 2))
    else:
        label = np.exp(noisy / 2) if objective == "gamma" else 3 * noisy + 2
    return Problem(
        params={"objective": objective, "verbosity": -1, **params},
        features=features,
        # LightGBM keeps labels and weights as float32.
        label=label.astype(np.float32).astype(float),
        weight=rng.integers(8, 64, rows) / 32 if weighted else None,
        scores=rng.normal(size=(params.get("num_class", 1), rows)),
        query=np.cumsum(rng.random(rows) < 0.06),
        position=rng.integers(0, 5, rows) * 10 if positions else None,
        row_id=rng.permutation(rows) * (2**32 // 7) - 2**36,
    )
