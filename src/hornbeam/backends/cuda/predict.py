"""Batch prediction on a GPU, equal to `model.predict` bit for bit. Results are host arrays."""

import numpy as np

from hornbeam.backends.cuda.geometry import THREADS, blocks_for
from hornbeam.backends.cuda.gpu import Gpu
from hornbeam.backends.cuda.memory import allocate, buffer
from hornbeam.backends.cuda.raw import device_runs, plan_staging
from hornbeam.backends.cuda.sources import address, layout, struct
from hornbeam.backends.cuda.transfer import download, upload
from hornbeam.columns.source import FeatureSource
from hornbeam.model.scoring.packed import PackedTrees
from hornbeam.runtime.kernel import Array

_RESULT_BYTES = 256 << 20
# More would leave too few blocks on a processor to hide the waits for the trees.
_CACHED_COLUMNS, _LEAST_BLOCKS = 32, 2
_COLUMN_BYTES = 8 * THREADS


def _forks(packed: PackedTrees) -> tuple[Array, Array]:
    """The Forks of `kernels/predict.cu`, and the feature of each column, most used first."""
    splits, num_trees = packed.splits, len(packed.trees)
    uses = np.bincount(splits["column"], minlength=len(packed.features))
    by_use = np.argsort(-uses, kind="stable")
    columns = np.argsort(by_use)[splits["column"]]
    bits = np.where(splits["categorical"], splits["threshold"], 0).astype(np.uint64)
    sets = bits << np.uint64(32) | splits["first_word"]
    inner = np.zeros(len(splits), layout("Fork"))
    inner["payload"] = np.where(splits["categorical"], sets, splits["threshold"].view(np.uint64))
    inner["next"] = num_trees + 2 * np.arange(len(splits))
    inner["test"] = columns << 6 | splits["categorical"] << 5 | splits["turns"]
    leaves = np.zeros(len(packed.leaf_values), layout("Fork"))
    leaves["payload"] = packed.leaf_values.view(np.uint64)
    first_leaves = np.repeat(packed.leaf_starts[:-1], np.diff(packed.leaf_starts))
    leaves["next"] = ~(np.arange(len(leaves)) - first_leaves)
    # Leaf i is the child ~i, which counts from the end.
    nodes = np.concatenate([inner, leaves[::-1]])
    forks = nodes[np.concatenate([packed.roots, splits["children"].reshape(-1)])]
    return forks, packed.features[by_use[: np.count_nonzero(uses)]].astype(np.int32)


def walk_forest(
    gpu: Gpu, threads: int, packed: PackedTrees, outputs: int, source: FeatureSource, leaves: bool
) -> Array:
    """The raw scores as (outputs, rows) or, with `leaves`, the leaves as (rows, trees)."""
    forks, features = _forks(packed)
    count, trees = source.num_rows, len(packed.trees)
    result = np.empty((count, trees), np.int32) if leaves else np.empty((outputs, count))
    row_bytes = 4 * trees if leaves else 8 * outputs
    step = max(1, min(count, _RESULT_BYTES // max(row_bytes, 1)))
    arrays = {"forks": forks, "words": packed.words, "features": features}
    plan = {name: buffer(array.dtype, len(array)) for name, array in arrays.items()}
    plan |= plan_staging(source) | {"results": buffer("u1", step, row_bytes)}
    room = gpu.shared_memory.per_processor // _LEAST_BLOCKS - gpu.shared_memory.reserved
    cached = min(len(features), _CACHED_COLUMNS, room // _COLUMN_BYTES)
    with gpu:
        buffers = allocate(gpu, plan, "Prediction", "Use device_type='cpu'.")
        for name, array in arrays.items():
            upload(gpu, address(buffers[name]), array)
        results = address(buffers["results"])
        forest = struct(
            "Forest",
            **{name: address(buffers[name]) for name in arrays},
            **{"leaves" if leaves else "scores": results},
            stride=step,
            trees=trees,
            outputs=outputs,
            cached=cached,
        )
        for first, size, columns in device_runs(gpu, source, buffers, threads, step):
            gpu.launch(
                *("predict.predict_rows", blocks_for(size), forest, columns, size),
                shared=_COLUMN_BYTES * cached,
            )
            rows = slice(first, first + size)
            for index, target in enumerate([result[rows]] if leaves else result[:, rows]):
                download(gpu, target, results + 8 * index * step, threads)
    return result
