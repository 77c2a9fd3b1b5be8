"""Gradients of the built-in objectives, computed on the device."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np

from hornbeam.backends.cuda.geometry import WARPS, blocks_for
from hornbeam.backends.cuda.gpu import DeviceArray, Gpu
from hornbeam.backends.cuda.memory import Buffer, allocate, buffer
from hornbeam.backends.cuda.rows import TOO_BIG
from hornbeam.backends.cuda.sources import address, struct
from hornbeam.backends.cuda.transfer import upload
from hornbeam.backends.protocol import Loss, Setup
from hornbeam.runtime.hashing import stream
from hornbeam.runtime.kernel import Array

# From an objective's name to its formula in `kernels/losses.cu`.
FORMULAS = {
    "regression": "squared",
    "regression_l1": "absolute",
    "binary": "logistic",
    "multiclassova": "logistic",
    "multiclass": "softmax",
} | {
    name: name
    for name in (
        *("huber", "fair", "quantile", "mape", "poisson", "gamma", "tweedie"),
        *("cross_entropy", "cross_entropy_lambda"),
    )
}
_MOST_CONSTANTS = 4
# Numbers for each row in the work array of `kernels/ranking.cu`.
_WORK_FIELDS = {"lambdarank": 17, "rank_xendcg": 3}
# One warp sorts a query in quadratic time, so beyond this the host is faster.
LONGEST_QUERY = 4096


@runtime_checkable
class RankingLoss(Protocol):
    def query_arrays(self) -> dict[str, Array] | None:
        """The arrays of the struct Ranking, or None if the gradients depend on more than those."""


class DeviceLoss:
    @staticmethod
    def plan(setup: Setup) -> dict[str, Buffer]:
        return {
            "labels": buffer("f8", setup.data.num_rows),
            "weights": buffer("f8", setup.data.num_rows),
            "constants": buffer("f8", setup.outputs, _MOST_CONSTANTS),
        }

    def __init__(self, gpu: Gpu, setup: Setup, buffers: dict[str, DeviceArray]) -> None:
        self._gpu, self._rows, self._outputs = gpu, setup.data.num_rows, setup.outputs
        self._threads = setup.threads
        self._at = {name: address(array) for name, array in buffers.items()}
        self._loaded: Loss | None = None

    def compute(self, loss: Loss, round: int) -> bool:
        """Queue the gradients of `loss`, or return False if they are left to the host."""
        if loss is not self._loaded:
            self._loaded = None
            self._launch = self._pointwise(loss) if loss.name in FORMULAS else self._ranking(loss)
            self._loaded = loss
        if self._launch is not None:
            self._launch(round)
        return self._launch is not None

    def _send(self, name: str, values: Array | tuple[float, ...] | None) -> int:
        if values is None:
            return 0
        upload(self._gpu, self._at[name], np.asarray(values, np.float64), self._threads)
        return self._at[name]

    def _shared_fields(self, loss: Loss) -> dict[str, int]:
        at = self._at
        own = {"scores": at["scores"], "grad": at["gradients"], "hess": at["hessians"]}
        return own | {"weight": self._send("weights", loss.weight)}

    def _pointwise(self, loss: Loss) -> Callable[[int], None]:
        argument = struct(
            "Loss",
            **self._shared_fields(loss),
            label=self._send("labels", loss.label),
            constants=self._send("constants", loss.constants),
            constants_per_output=len(loss.constants) // self._outputs,
            rows=self._rows,
            outputs=self._outputs,
        )
        gpu, blocks = self._gpu, blocks_for(self._rows)
        return lambda _: gpu.launch(f"losses.{FORMULAS[loss.name]}_gradients", blocks, argument)

    def _ranking(self, loss: Loss) -> Callable[[int], None] | None:
        gpu, name, constants, size = self._gpu, loss.name, loss.constants, 8 * self._rows
        arrays = loss.query_arrays() if isinstance(loss, RankingLoss) else None
        if arrays is None or np.diff(arrays["offsets"]).max(initial=0) > LONGEST_QUERY:
            return None
        plan = {key: buffer(array.dtype, len(array)) for key, array in arrays.items()}
        plan["work"] = buffer("f8", len(arrays["rows"]), _WORK_FIELDS[name])
        self._queries = allocate(gpu, plan, f"Objective {name}", TOO_BIG)
        at = {key: address(array) for key, array in self._queries.items()}
        for key, array in arrays.items():
            upload(gpu, at[key], array, self._threads)
        at |= self._shared_fields(loss)
        queries = len(arrays["offsets"]) - 1
        argument = struct("Ranking", **at, fields=_WORK_FIELDS[name], queries=queries)

        def launch(round: int) -> None:
            if name == "lambdarank":
                rest = [int(constants[0]), float(constants[1]), int(constants[2])]
            else:
                rest = [int(stream(int(constants[0]), name, round).view(np.int64))]
            gpu.clear(at["grad"], size)
            gpu.clear(at["hess"], size)
            gpu.launch(f"ranking.{name}_gradients", blocks_for(queries, WARPS), argument, *rest)

        return launch
