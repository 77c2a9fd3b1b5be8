"""Sampling a dense table and choosing its bin edges on the device: a `data.find_bins.Surveyor`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.backends.cuda.geometry import GROUP, blocks_for
from hornbeam.backends.cuda.gpu import DeviceArray, Gpu
from hornbeam.backends.cuda.memory import RESERVE, allocate, buffer
from hornbeam.backends.cuda.raw import device_runs, is_dense, is_on_host, plan_staging
from hornbeam.backends.cuda.rows import TOO_BIG
from hornbeam.backends.cuda.sources import address, layout, struct
from hornbeam.backends.cuda.transfer import download, upload
from hornbeam.columns.schema import Schema
from hornbeam.columns.source import Batch, FeatureSource
from hornbeam.data.find_bins import Summary
from hornbeam.data.rows import MAX_ROWS, to_host
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import thread_count

_FEATURES_PER_PROCESSOR = 3


class _PickedPart:
    """Some rows of a host array, which are copied only when a slice of them is asked for."""

    def __init__(self, part: Any, rows: Array) -> None:
        self._part, self._rows = part, rows
        self.shape, self.dtype = (len(rows), part.shape[1]), part.dtype

    def __getitem__(self, rows: slice) -> Any:
        picked = self._part[self._rows[rows]]
        return picked if hasattr(picked, "indptr") else to_host(picked)


@dataclass(frozen=True)
class _PickedRows:
    whole: FeatureSource
    rows: Array
    schema: Schema
    num_rows: int

    def batches(self) -> Iterator[Batch]:
        start = 0
        for batch in self.whole.batches():
            first, last = np.searchsorted(self.rows, [start, start + batch.num_rows])
            rows = self.rows[first:last] - start
            start += batch.num_rows
            yield Batch(len(rows), tuple(_PickedPart(part, rows) for part in batch.parts))


def survey(
    gpu: Gpu, config: Config, source: FeatureSource, chosen: Array, max_bins: Array
) -> list[Summary] | None:
    """None if the table is sparse, or if its sample would take half of the free memory."""
    first = next(iter(source.batches()))
    width, size = len(max_bins), len(chosen)
    at_once = min(width, gpu.processors * _FEATURES_PER_PROCESSOR)
    most_edges = min(int(max_bins.max()), size) + 1
    plan = plan_staging(source) | {
        "sample": buffer("f8", width, size),
        "spare": buffer("f8", at_once, size),
        "ends": buffer("i4", at_once, size),
        "edges": buffer("f8", at_once, most_edges),
        "summaries": buffer(layout("Summary"), at_once),
        "picks": buffer("i8", size),
    }
    requests = np.zeros(width, layout("Summary"))
    requests["max_bins"] = max_bins
    requests["categorical"] = [feature.is_categorical for feature in source.schema.features]
    with gpu:
        too_big = sum(part.size for part in plan.values()) > (gpu.free_bytes() - RESERVE) // 2
        if too_big or not is_dense(first):
            return None
        buffers = allocate(gpu, plan, "Choosing bins", TOO_BIG)
        on_host = all(map(is_on_host, first.parts))
        _gather(gpu, source, chosen, on_host, buffers, thread_count(config.num_threads))
        at = {name: address(buffers[name]) for name in ("spare", "ends", "edges", "summaries")}
        found: list[Summary] = []
        for start in range(0, width, at_once):
            some, sample = requests[start : start + at_once], address(buffers["sample"])
            upload(gpu, at["summaries"], some)
            argument = struct(
                "Survey",
                **at,
                sample=sample + 8 * start * size,
                size=size,
                most_edges=most_edges,
                min_rows=config.min_data_in_bin,
                use_missing=config.use_missing,
                zero_as_missing=config.zero_as_missing and config.use_missing,
            )
            gpu.launch("edges.survey_features", len(some), argument)
            found += _read(gpu, argument[0], len(some))
    return found


def _gather(
    gpu: Gpu,
    source: FeatureSource,
    chosen: Array,
    on_host: bool,
    buffers: dict[str, DeviceArray],
    threads: int,
) -> None:
    """Rows are picked where they lie, so that only the sample is moved."""
    width, size, picks = len(source.schema.features), len(chosen), address(buffers["picks"])
    if on_host and size < source.num_rows:
        source = _PickedRows(source, chosen, source.schema, size)
    every_row = size == source.num_rows
    if not every_row:
        upload(gpu, picks, chosen.astype(np.int64, copy=False))
    for run in device_runs(gpu, source, buffers, threads, MAX_ROWS):
        bounds = [run.first_row, run.first_row + run.size]
        first, last = bounds if every_row else np.searchsorted(chosen, bounds).tolist()
        gpu.launch(
            *("edges.gather_sample", blocks_for(last - first) * blocks_for(width, GROUP)),
            *(run.columns, width, 0 if every_row else picks + 8 * first, run.first_row),
            *(last - first, address(buffers["sample"]), size, first),
        )


def _read(gpu: Gpu, survey: Any, count: int) -> Iterator[Summary]:
    at = {name: int(survey[name]) for name in ("summaries", "edges", "sample", "ends")}
    size = int(survey["size"])
    summaries = download(gpu, np.empty(count, layout("Summary")), at["summaries"])
    edges = download(gpu, np.empty((count, survey["most_edges"])), at["edges"])
    for index, (low, high, max_bins, _, zeros, missing, distinct, cuts) in enumerate(
        summaries.tolist()
    ):
        values, counts = edges[index, :cuts], None
        if not max_bins:
            values = download(gpu, np.empty(distinct), at["sample"] + 8 * index * size)
            ends = download(gpu, np.empty(distinct, np.int32), at["ends"] + 4 * index * size)
            counts = np.diff(ends.astype(np.int64), prepend=0)
        yield Summary(low, high, size - zeros, missing > 0, values, counts)
