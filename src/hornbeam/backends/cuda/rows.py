"""Binned rows on the device, and binning them there."""

import numpy as np

from hornbeam.backends.cuda.geometry import GROUP, blocks_for
from hornbeam.backends.cuda.gpu import DeviceArray, Gpu
from hornbeam.backends.cuda.memory import Buffer, allocate, buffer
from hornbeam.backends.cuda.raw import device_runs, is_dense, plan_staging
from hornbeam.backends.cuda.sources import address, layout, struct
from hornbeam.backends.cuda.transfer import download, upload
from hornbeam.columns.source import FeatureSource
from hornbeam.data import bin_rows as on_host
from hornbeam.data.bins import Bins
from hornbeam.data.rows import MAX_ROWS, NARROW, WIDE, BinnedRows, choose_storage, number_columns
from hornbeam.runtime.kernel import Array

TOO_BIG = "Divide the rows over more GPUs, use fewer rows or features, or set device_type='cpu'."
_ARRAYS = "narrow", "wide", "row_starts", "entries"


def column_table(rows: BinnedRows, bins: Bins) -> Array:
    """A Column for each feature of rows that are on the device."""
    columns = np.zeros(bins.num_features, layout("Column"))
    for kind, cells in ((NARROW, rows.narrow), (WIDE, rows.wide)):
        stored = rows.storage == kind
        column_bytes = rows.num_rows * cells.dtype.itemsize
        columns["cells"][stored] = address(cells) + rows.column[stored] * column_bytes
    columns["storage"], columns["place"] = rows.storage, rows.column
    columns["offset"], columns["num_bins"] = bins.offsets[:-1], bins.counts
    columns["zero_bin"], columns["categorical"] = bins.zero_bins, bins.categorical
    return columns


class DeviceRows:
    """Rows that were binned on this device are used where they lie; others are copied."""

    @staticmethod
    def plan(rows: BinnedRows) -> dict[str, Buffer]:
        plan = {"columns": buffer(layout("Column"), len(rows.storage))}
        for name in _ARRAYS:
            if isinstance(array := getattr(rows, name), np.ndarray):
                plan[f"binned_{name}"] = buffer(array.dtype, *array.shape)
        return plan

    def __init__(
        self, gpu: Gpu, rows: BinnedRows, bins: Bins, buffers: dict[str, DeviceArray], threads: int
    ) -> None:
        arrays = {}
        for name in _ARRAYS:
            if isinstance(array := getattr(rows, name), np.ndarray):
                arrays[name] = buffers[f"binned_{name}"]
                upload(gpu, address(arrays[name]), array, threads)
            else:
                arrays[name] = gpu.adopt(array)
        self._rows, self._columns = rows._replace(**arrays), buffers["columns"]
        self.count = rows.num_rows
        self.columns = column_table(self._rows, bins)
        upload(gpu, address(self._columns), self.columns)
        self.argument = struct(
            "Rows",
            columns=address(self._columns),
            narrow=address(arrays["narrow"]),
            row_starts=address(arrays["row_starts"]) if rows.row_starts.size else 0,
            entries=address(arrays["entries"]),
            count=self.count,
        )


def bin_rows(gpu: Gpu, source: FeatureSource, bins: Bins, threads: int) -> tuple[BinnedRows, Array]:
    """`data.bin_rows.bin_rows` with the result on the device. Sparse input stays on the host."""
    first = next(iter(source.batches()), None)
    if first is None or not is_dense(first):
        return on_host.bin_rows(source, bins, threads)
    width = bins.num_features
    storage = choose_storage(bins, np.zeros(width, bool))
    plan = plan_staging(source) | {
        "binned_narrow": buffer("u1", int(np.sum(storage == NARROW)), source.num_rows),
        "binned_wide": buffer("u2", int(np.sum(storage == WIDE)), source.num_rows),
        "columns": buffer(layout("Column"), width),
        "edges": buffer("f8", bins.total),
        "has_missing": buffer("u1", width),
    }
    with gpu:
        buffers = allocate(gpu, plan, "Binning", TOO_BIG)
        dense = buffers["binned_narrow"], buffers["binned_wide"]
        no_entries = np.empty(0, np.int64), np.empty(0, np.uint32)
        rows = BinnedRows(storage, number_columns(storage), *dense, *no_entries)
        tables = {name: address(buffers[name]) for name in ("columns", "edges", "has_missing")}
        upload(gpu, tables["columns"], column_table(rows, bins))
        upload(gpu, tables["edges"], bins.values)
        gpu.clear(tables["has_missing"], width)
        binning = struct(
            "Binning",
            **tables,
            features=width,
            use_missing=bins.use_missing,
            zero_as_missing=bins.zero_as_missing,
        )
        for run in device_runs(gpu, source, buffers, threads, MAX_ROWS):
            blocks = blocks_for(run.size) * blocks_for(width, GROUP)
            gpu.launch("binning.bin_values", blocks, binning, run.columns, run.first_row, run.size)
        return rows, download(gpu, np.empty(width, bool), tables["has_missing"])
