"""The scores of one set of rows, and adding trees to them.

The device keeps no tree. Each is copied from the host when it is needed, into the one buffer, so
memory does not grow with the rounds and there is no freed tree to walk.
"""

import numpy as np

from hornbeam.backends.cuda.geometry import blocks_for
from hornbeam.backends.cuda.gpu import DeviceArray, Gpu
from hornbeam.backends.cuda.memory import Buffer, allocate, buffer
from hornbeam.backends.cuda.rows import TOO_BIG, DeviceRows
from hornbeam.backends.cuda.sources import address, struct
from hornbeam.backends.cuda.transfer import download, upload
from hornbeam.backends.records import BinnedTree
from hornbeam.data.binned import BinnedData
from hornbeam.runtime.kernel import Array

_BLOCKS_PER_PROCESSOR = 8


class ScoredRows:
    @staticmethod
    def plan(data: BinnedData, outputs: int, tree_bytes: int) -> dict[str, Buffer]:
        return DeviceRows.plan(data.rows) | {
            "scores": buffer("f8", outputs, data.num_rows),
            "leaves": buffer("i4", data.num_rows),
            "tree": buffer("u1", tree_bytes),
        }

    def __init__(
        self, gpu: Gpu, data: BinnedData, buffers: dict[str, DeviceArray], threads: int
    ) -> None:
        self._gpu, self._threads = gpu, threads
        self.rows = DeviceRows(gpu, data.rows, data.bins, buffers, threads)
        self._scores, self._leaves, self._tree = (buffers[k] for k in ("scores", "leaves", "tree"))
        gpu.clear(address(self._scores), self._scores.nbytes)
        self._walk = struct("Walk")
        self._on_host: Array | None = None
        self._up_to_date = False

    def read(self) -> Array:
        if self._on_host is None:
            self._on_host = np.empty(self._scores.shape)
        if not self._up_to_date:
            download(self._gpu, self._on_host, address(self._scores), self._threads)
            self._up_to_date = True
        return self._on_host

    def write(self, scores: Array) -> None:
        self._up_to_date = False
        whole = np.broadcast_to(np.asarray(scores, np.float64), self._scores.shape)
        upload(self._gpu, address(self._scores), whole, self._threads)

    def add_tree(self, output: int, tree: BinnedTree) -> None:
        self._up_to_date = False
        self._send_down(tree, address(self._scores) + 8 * int(output) * self.rows.count)

    def find_leaves(self, tree: BinnedTree) -> Array:
        self._send_down(tree, 0)
        leaves = np.empty(self.rows.count, np.int32)
        return download(self._gpu, leaves, address(self._leaves), self._threads)

    def _send_down(self, tree: BinnedTree, scores_at: int) -> None:
        gpu, (branches, categories, values) = self._gpu, tree
        packed = np.frombuffer(values.tobytes() + branches.tobytes() + categories.tobytes(), "u1")
        # A model that training continues from may have larger trees than those planned for.
        if len(packed) > self._tree.nbytes:
            plan = {"tree": buffer("u1", len(packed))}
            self._tree = allocate(gpu, plan, "A tree", TOO_BIG)["tree"]
        values_at = address(self._tree)
        branches_at = values_at + values.nbytes
        upload(gpu, values_at, packed)
        self._walk[0] = (
            *(branches_at, branches_at + branches.nbytes, values_at),
            *(scores_at, address(self._leaves), len(branches), categories.shape[1]),
        )
        blocks = min(blocks_for(self.rows.count), gpu.processors * _BLOCKS_PER_PROCESSOR)
        gpu.launch("walk.walk_tree", blocks, self.rows.argument, self._walk)
