"""A round's gradients on the device: which rows are selected, and their sums in fixed point."""

import numpy as np

from hornbeam.backends.cuda.geometry import TILE, blocks_for
from hornbeam.backends.cuda.gpu import DeviceArray, Gpu
from hornbeam.backends.cuda.memory import Buffer, buffer
from hornbeam.backends.cuda.sources import address, struct
from hornbeam.backends.cuda.transfer import download, upload
from hornbeam.backends.protocol import IMPORTANCE_DIGIT_BITS, Rounding, RowDraw, Setup
from hornbeam.runtime.kernel import Array

_DIGITS = 1 << IMPORTANCE_DIGIT_BITS
_EVERY_ROW = RowDraw(np.uint64(0), 1.0, 1.0)
_BLOCKS_PER_PROCESSOR = 8


def _per_row(setup: Setup) -> dict[str, Array]:
    given = {"keys": setup.keys, "eligible": setup.eligible, "positive": setup.positive}
    return {name: array for name, array in given.items() if array is not None}


class Selection:
    @staticmethod
    def plan(setup: Setup) -> dict[str, Buffer]:
        rows = setup.data.num_rows
        return {name: buffer(array.dtype, rows) for name, array in _per_row(setup).items()} | {
            "gradients": buffer("f8", setup.outputs, rows),
            "hessians": buffer("f8", setup.outputs, rows),
            "selected": buffer("u1", rows),
            "selected_rows": buffer("u4", rows),
            "totals": buffer("i8", _DIGITS),
        }

    def __init__(self, gpu: Gpu, setup: Setup, buffers: dict[str, DeviceArray]) -> None:
        self._gpu, self._setup, self._rows = gpu, setup, setup.data.num_rows
        self._at = at = {name: address(array) for name, array in buffers.items()}
        for name, array in _per_row(setup).items():
            upload(gpu, at[name], array, setup.threads)
        for name in ("gradients", "hessians"):
            gpu.clear(at[name], buffers[name].nbytes)
        self._all = struct(
            "Gradients",
            **{name: at[name] for name in _per_row(setup)},
            grad=at["gradients"],
            hess=at["hessians"],
            rows=self._rows,
            outputs=setup.outputs,
        )
        self._totals = gpu.pinned(_DIGITS, np.int64)
        self._totals_at = address(self._totals)
        self._blocks = min(blocks_for(self._rows), gpu.processors * _BLOCKS_PER_PROCESSOR)
        self.select(None)

    def read_gradients(self) -> tuple[Array, Array]:
        grad, hess = np.empty((2, self._setup.outputs, self._rows))
        download(self._gpu, grad, self._at["gradients"], self._setup.threads)
        return grad, download(self._gpu, hess, self._at["hessians"], self._setup.threads)

    def write_gradients(self, grad: Array, hess: Array) -> None:
        for name, values in (("gradients", grad), ("hessians", hess)):
            whole = np.broadcast_to(np.asarray(values, float), (len(values), self._rows))
            upload(self._gpu, self._at[name], whole, self._setup.threads)

    def count_importance(self, high_digit: int) -> Array:
        return self._reduce("selection.count_importance", _DIGITS, int(high_digit))

    def select(self, draw: RowDraw | None) -> None:
        if draw is None and self._setup.eligible is None:
            self._all["selected"] = self.listed_at = 0
        else:
            self._draw(draw or _EVERY_ROW, self._at.get("eligible", 0))

    def write(self, selected: Array) -> None:
        upload(self._gpu, self._at["selected"], selected, self._setup.threads)
        self._draw(_EVERY_ROW, self._at["selected"])

    def _draw(self, draw: RowDraw, eligible_at: int) -> None:
        at = self._at
        self._all["eligible"] = eligible_at
        self._all["selected"], self.listed_at = at["selected"], at["selected_rows"]
        self._gpu.clear(at["totals"], 8)
        self._gpu.launch(
            *("selection.select_rows", blocks_for(self._rows, TILE), self._all),
            struct("RowDraw", **draw._asdict()),
            *(at["selected"], at["selected_rows"], at["totals"]),
        )
        self._all["eligible"] = at.get("eligible", 0)

    def read(self) -> Array:
        selected = np.ones(self._rows, bool)
        return download(self._gpu, selected, self._at["selected"]) if self.listed_at else selected

    def peaks(self, output: int) -> tuple[float, float]:
        grad, hess = self._reduce("selection.find_peaks", 2, int(output)).view(np.float64).tolist()
        return grad, hess

    def round(self, output: int, rounding: Rounding, packed: Array) -> Array:
        rule = struct("Rounding", **rounding._asdict())
        return self._reduce("selection.round_gradients", 3, int(output), rule, packed)

    def _reduce(self, kernel: str, count: int, *arguments: object) -> Array:
        """Run a kernel that accumulates `count` integers, and return them."""
        gpu, totals = self._gpu, self._at["totals"]
        gpu.clear(totals, 8 * count)
        gpu.launch(kernel, self._blocks, self._all, *arguments, totals)
        gpu.copy(self._totals_at, totals, 8 * count)
        gpu.wait()
        return self._totals[:count].copy()
