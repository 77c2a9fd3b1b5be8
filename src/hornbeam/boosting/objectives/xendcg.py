"""XE-NDCG: the cross entropy between a query's softmax and its randomly shaken gains.

The gradient holds three terms of the series for the inverse hessian (Bruch, 2021).
"""

import numpy as np

from hornbeam.boosting.objectives.base import EPSILON
from hornbeam.boosting.objectives.lambdarank import Ranking
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets, row_keys
from hornbeam.params import Config
from hornbeam.runtime import hashing
from hornbeam.runtime.hashing import draw_uniform
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.portable_math import exp
from hornbeam.runtime.team import Part, span_of, team_kernel


@team_kernel
def _fill_gradients(
    part: Part,
    scores: Array,
    all_rows: Array,
    offsets: Array,
    gain: Array,
    keys: Array,
    stream: np.uint64,
    work_by_thread: Array,
    grad: Array,
    hess: Array,
) -> None:
    (first, stop), work = span_of(part, len(offsets) - 1), work_by_thread[part.thread]
    chance, term, total = work[0], work[1], work[2]
    for q in range(first, stop):
        rows = all_rows[offsets[q] : offsets[q + 1]]
        largest, gains = -np.inf, 0.0
        for i in range(len(rows)):
            chance[i] = scores[rows[i]]
            largest = max(largest, chance[i])
            term[i] = gain[rows[i]] - draw_uniform(stream, keys[rows[i]])
            gains += term[i]
        for i in range(len(rows)):
            chance[i] = exp(chance[i] - largest)
        powers = 0.0
        for i in range(len(rows)):
            powers += chance[i]
        for i in range(len(rows)):
            chance[i] /= powers
            total[i] = term[i] = chance[i] - term[i] / gains
        for _ in range(2):
            others = 0.0
            for i in range(len(rows)):
                term[i] /= max(1.0 - chance[i], EPSILON)
                others += term[i]
            for i in range(len(rows)):
                term[i] = chance[i] * (others - term[i])
                total[i] += term[i]
        for i in range(len(rows)):
            grad[rows[i]], hess[rows[i]] = total[i], chance[i] * (1.0 - chance[i])


class XeNdcg(Ranking):
    def __init__(self, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(config, targets, comm)
        self._seed = config.objective_seed
        self.constants = (self._seed,)
        self._gain = np.ldexp(1.0, self.label.astype(np.int32))
        self._keys = row_keys(targets, comm)
        # Sums run in the order of the keys. Each half of a key is exact as a float.
        for half in (self._keys & 0xFFFFFFFF, self._keys >> 32):
            self._queries.order_by(half.astype(np.float64))

    def query_arrays(self) -> dict[str, Array]:
        rows, offsets = self._queries.rows, self._queries.offsets
        return {"rows": rows, "offsets": offsets, "gain": self._gain, "keys": self._keys}

    def gradients(self, scores: Array, grad: Array, hess: Array, round: int, threads: int) -> None:
        queries, stream = self._queries, hashing.stream(self._seed, "rank_xendcg", round)
        threads = queries.busy_threads(threads)
        given = scores[0], queries.rows, queries.offsets, self._gain, self._keys, stream
        # Spare columns keep the threads off each other's cache lines.
        work = np.empty((threads, 3, queries.longest + 16))
        queries.share(_fill_gradients, threads, *given, work, grad[0], hess[0])
        self._apply_weights(grad, hess)
