"""Taking batches of nodes through partition, histograms and split search.

A batch is one upload, a handful of launches and one wait. The last kernel writes the splits
straight into the host's memory.
"""

import numpy as np

from hornbeam.backends.cuda.batch_plan import ROOT_LIST, SEGMENT, plan_batch, record_outcomes
from hornbeam.backends.cuda.geometry import BUILD_THREADS, THREADS, WARPS, blocks_for, build_shape
from hornbeam.backends.cuda.gpu import DeviceArray, Gpu
from hornbeam.backends.cuda.memory import Buffer, buffer
from hornbeam.backends.cuda.packing import Packing
from hornbeam.backends.cuda.pool import pool_layout
from hornbeam.backends.cuda.rows import DeviceRows
from hornbeam.backends.cuda.sources import address, layout, struct
from hornbeam.backends.cuda.transfer import download, upload
from hornbeam.backends.protocol import Setup, Stage
from hornbeam.backends.records import FEATURE, SPLIT, TreeTables, category_words
from hornbeam.runtime.kernel import Array

_MAX_BATCH = 512
# Bounds the candidates and costs of a very wide table, and the histograms on their way to the host.
_SCRATCH_BYTES = 256 << 20
# Fewer rows than this cost a block less than moving its sums to the device's memory does.
_LEAST_SHARE = 2048
# With more than this, blocks that finish late keep the device waiting.
_MOST_SHARE = 24576
_SCATTER_BLOCKS = 8
_CLEARED_PER_BLOCK = 16 * THREADS
_SUBTRACT, _SEARCH = int(Stage.SUBTRACT), int(Stage.SEARCH)


def largest_batch(setup: Setup) -> int:
    per_expansion = 2 * setup.data.num_features * (SPLIT.itemsize + 8)
    return max(1, min(_MAX_BATCH, _SCRATCH_BYTES // per_expansion, setup.max_nodes))


class Batches:
    @staticmethod
    def plan(setup: Setup) -> dict[str, Buffer]:
        data, expansions = setup.data, largest_batch(setup)
        exchanged = min(
            setup.max_histograms, _SCRATCH_BYTES // (24 * data.bins.total), 2 * expansions
        )
        return {
            "row_lists": buffer("u4", 2, data.num_rows),
            "tasks": buffer(layout("Task"), expansions, 2),
            "features": buffer(FEATURE, data.num_features),
            "active": buffer("i4", data.num_features),
            "candidates": buffer(SPLIT, expansions, 2, data.num_features),
            "costs": buffer("f8", expansions, 2, data.num_features),
            "split_categories": buffer("u4", expansions, category_words(data.bins)),
            "exchanged_slots": buffer("i4", max(exchanged, 1)),
            "exchanged_histograms": buffer("i8", max(exchanged, 1), 3, data.bins.total),
        }

    def __init__(
        self,
        gpu: Gpu,
        setup: Setup,
        rows: DeviceRows,
        packing: Packing,
        buffers: dict[str, DeviceArray],
    ) -> None:
        self._gpu, self._packing, self._threads = gpu, packing, setup.threads
        self._shape = build_shape(gpu.shared_memory)
        self._at = at = {name: address(array) for name, array in buffers.items()}
        self._all_bins, self._num_features = setup.data.bins.total, setup.data.num_features
        self._exchanged = buffers["exchanged_slots"].size
        self._pool = pool_layout(setup.data)
        tasks, self._words = 2 * largest_batch(setup), category_words(setup.data.bins)
        self._tasks = gpu.pinned(tasks, layout("Task"))
        self._tasks_at, self._task_nodes = address(self._tasks), self._tasks["node"]
        outcomes = gpu.pinned(tasks, layout("Outcome"))
        self._outcomes = outcomes["split"], outcomes["sent_left"]
        self._chosen = gpu.pinned(tasks * self._words, np.uint32).reshape(tasks, self._words)
        self._segments = np.zeros(setup.max_nodes, SEGMENT)
        self._lists = np.array([at["row_lists"], at["row_lists"] + 4 * rows.count, 0], np.int64)
        self._features = b""
        self._search = struct("Search")
        self._batch = struct(
            "Batch",
            **{k: at[k] for k in ("tasks", "features", "active", "histograms", "candidates")},
            data=rows.argument,
            all_bins=self._pool.size,
            outcomes=address(outcomes),
            chosen_categories=address(self._chosen),
            split_categories=at["split_categories"],
            words=self._words,
            num_features=self._num_features,
        )

    def set_tables(self, tables: TreeTables) -> None:
        self._tables = tables
        self._batch["rules"] = tables.rules
        constrained = tables.rules["constrained"][0]
        self._numeric_kernel = "search.search_constrained" if constrained else "search.search_free"
        if tables.features.tobytes() == self._features:
            return
        active, categorical = tables.features["active"] != 0, tables.features["categorical"] != 0
        by_kind = np.flatnonzero(active & ~categorical), np.flatnonzero(active & categorical)
        self._num_active, self._num_categorical = int(active.sum()), len(by_kind[1])
        self._batch["num_active"], self._batch["num_numeric"] = self._num_active, len(by_kind[0])
        features = tables.features.copy()
        features["offset"] = self._pool.starts
        upload(self._gpu, self._at["features"], features)
        upload(self._gpu, self._at["active"], np.concatenate(by_kind, dtype=np.int32))
        self._packing.hold(active)
        self._features = tables.features.tobytes()

    def set_root(self, listed_at: int, count: int) -> None:
        """The root has the first `count` rows of a list or, if its address is 0, of the table."""
        self._lists[ROOT_LIST] = listed_at
        self._segments[0] = ROOT_LIST, 0, count

    def run(self, expansions: Array, stages: int, costs: Array | None, features: range) -> None:
        gpu, tables, packing, count = self._gpu, self._tables, self._packing, 2 * len(expansions)
        if count > len(self._tasks):
            raise ValueError(
                f"A batch has at most {len(self._tasks) // 2} expansions; got {len(expansions)}."
            )
        at_once = gpu.processors * self._shape.groups_per_processor / max(packing.groups, 1)
        tiles, shares, clears = plan_batch(
            *(expansions, stages, tables.nodes, tables.splits, self._segments, self._lists),
            *(
                (at_once, _LEAST_SHARE, _MOST_SHARE),
                packing.scatters,
                self._tasks,
                self._task_nodes,
            ),
        )
        gpu.copy(self._at["tasks"], self._tasks_at, count * self._tasks.itemsize)
        if tiles and self._words:
            parents = tables.categories[expansions["parent"], : self._words]
            upload(gpu, self._at["split_categories"], parents)
        gpu.launch("partition.partition_rows", tiles, self._batch, count)
        if shares:
            self._build(count, shares, clears)
        self._find_splits(count, stages, costs, features)
        gpu.wait()
        record_outcomes(expansions, stages, *self._outcomes, tables.splits, self._segments)
        if self._words and stages & _SEARCH:
            nodes = np.column_stack([expansions["left"], expansions["right"]]).reshape(-1)
            tables.categories[nodes[nodes >= 0], : self._words] = self._chosen[:count][nodes >= 0]

    def _build(self, count: int, shares: int, clears: int) -> None:
        launch, batch, packing = self._gpu.launch, self._batch, self._packing
        if clears:
            each = min(blocks_for(3 * self._pool.size, _CLEARED_PER_BLOCK), self._gpu.processors)
            launch("histograms.clear_histograms", count * each, batch, each)
        launch(
            *(self._shape.kernel, shares * packing.groups * self._shape.blocks_per_group),
            *(batch, packing.argument, count),
            threads=BUILD_THREADS,
            shared=self._shape.shared_bytes,
        )
        if packing.scatters:
            launch(
                *("histograms.scatter_histograms", shares * _SCATTER_BLOCKS),
                *(batch, packing.argument, count, _SCATTER_BLOCKS, *packing.widest),
            )
            blocks = blocks_for(count * packing.sparse[1])
            launch("histograms.fill_zero_bins", blocks, batch, count, *packing.sparse)

    def _find_splits(self, count: int, stages: int, costs: Array | None, features: range) -> None:
        launch, batch, search = self._gpu.launch, self._batch, self._search
        subtracts, searches = stages & _SUBTRACT, stages & _SEARCH
        costs_at = 0
        if searches and costs is not None:
            upload(self._gpu, costs_at := self._at["costs"], np.asarray(costs, np.float64))
        search[0] = costs_at, count, features.start, features.stop, subtracts, searches
        if subtracts or searches:
            blocks = blocks_for(count * self._num_active, WARPS)
            launch(self._numeric_kernel, blocks, batch, search)
        if searches and self._num_categorical:
            blocks = blocks_for(count * self._num_categorical, WARPS)
            launch("search.search_categorical", blocks, batch, search)
        launch("search.choose_splits", count, batch, search)

    def read_histograms(self, slots: Array) -> Array:
        histograms = np.empty((len(slots), 3, self._all_bins), np.int64)
        for start in range(0, len(slots), self._exchanged):
            some = slice(start, start + self._exchanged)
            self._exchange(slots[some], 0, self._all_bins, entering=False)
            download(self._gpu, histograms[some], self._at["exchanged_histograms"], self._threads)
        return histograms

    def write_histograms(self, slots: Array, first_bin: int, histograms: Array) -> None:
        for start in range(0, len(slots), self._exchanged):
            some = slice(start, start + self._exchanged)
            upload(self._gpu, self._at["exchanged_histograms"], histograms[some], self._threads)
            self._exchange(slots[some], int(first_bin), histograms.shape[2], entering=True)

    def _exchange(self, slots: Array, first_bin: int, width: int, entering: bool) -> None:
        upload(self._gpu, self._at["exchanged_slots"], np.asarray(slots, np.int32))
        self._gpu.launch(
            "histograms.exchange_histograms",
            blocks_for(3 * len(slots) * self._num_features, WARPS),
            *(self._batch, self._at["exchanged_slots"], len(slots)),
            *(self._at["exchanged_histograms"], first_bin, width, int(entering)),
        )
