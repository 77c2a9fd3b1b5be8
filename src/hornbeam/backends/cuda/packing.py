"""The row-major copy of the bins that histograms are built from; see `kernels/packed.cuh`."""

import numpy as np

from hornbeam.backends.cuda.geometry import GROUP, blocks_for
from hornbeam.backends.cuda.gpu import DeviceArray, Gpu
from hornbeam.backends.cuda.memory import Buffer, buffer
from hornbeam.backends.cuda.pool import pool_layout
from hornbeam.backends.cuda.rows import DeviceRows
from hornbeam.backends.cuda.sources import address, layout, struct
from hornbeam.backends.cuda.transfer import upload
from hornbeam.data.binned import BinnedData
from hornbeam.data.rows import NARROW, SPARSE, WIDE
from hornbeam.runtime.kernel import Array

_BINS_PER_WIDE_STRIP = 252  # whole sectors, and a spare value for the bins of other strips
# A feature with more bins than these strips hold is summed straight into the device's memory.
_MOST_STRIPS = 16
# Packing a tree's own features pays when they fill less than this share of the groups.
_REPACK_BELOW = 0.7


def strips_per_feature(data: BinnedData) -> Array:
    storage = data.rows.storage
    wide = -(-data.bins.counts // _BINS_PER_WIDE_STRIP)
    return np.where((storage == WIDE) & (wide <= _MOST_STRIPS), wide, storage == NARROW)


class Packing:
    @staticmethod
    def plan(data: BinnedData) -> dict[str, Buffer]:
        groups = blocks_for(int(strips_per_feature(data).sum()), GROUP)
        return {
            "packed_rows": buffer("u1", blocks_for(groups, 2), data.num_rows, 2, GROUP),
            "rounded_gradients": buffer("u4", data.num_rows, 2),
            "strips": buffer(layout("Strip"), groups, GROUP),
            "unpacked_features": buffer("i4", data.num_features),
        }

    def __init__(
        self, gpu: Gpu, data: BinnedData, rows: DeviceRows, buffers: dict[str, DeviceArray]
    ) -> None:
        self._gpu, self._buffers, self._num_rows = gpu, buffers, data.num_rows
        counts = strips_per_feature(data)
        self._owners = np.repeat(np.arange(len(counts)), counts)
        columns = rows.columns[self._owners]
        ordinals = np.arange(len(columns)) - (np.cumsum(counts) - counts)[self._owners]
        self._strips = strips = np.zeros(len(columns), layout("Strip"))
        strips["cells"], strips["wide"] = columns["cells"], columns["storage"] == WIDE
        strips["first_bin"] = ordinals * _BINS_PER_WIDE_STRIP
        strips["offset"] = pool_layout(data).starts[self._owners] + strips["first_bin"]
        room = np.where(strips["wide"], _BINS_PER_WIDE_STRIP, 256)
        strips["num_bins"] = np.minimum(columns["num_bins"] - strips["first_bin"], room)
        self._held: Array | None = None

        sparse = np.flatnonzero(data.rows.storage == SPARSE)
        widest = np.flatnonzero((data.rows.storage == WIDE) & (counts == 0))
        lists = address(buffers["unpacked_features"])
        upload(gpu, lists, np.concatenate([sparse, widest], dtype=np.int32))
        # The features that have no strips: where each list is, and its length.
        self.sparse, self.widest = (lists, len(sparse)), (lists + 4 * len(sparse), len(widest))
        self.scatters = bool(len(sparse) or len(widest))

    def hold(self, active: Array) -> None:
        """Make `argument` and `groups` describe a copy with at least the `active` features."""
        wanted = active[self._owners]
        if blocks_for(int(wanted.sum()), GROUP) >= _REPACK_BELOW * blocks_for(len(wanted), GROUP):
            wanted[:] = True
        if self._held is not None and np.array_equal(wanted, self._held):
            return
        self._held, chosen = None, self._strips[wanted]
        self.groups = groups = blocks_for(len(chosen), GROUP)
        strips = np.zeros(groups * GROUP, chosen.dtype)
        strips[: len(chosen)] = chosen
        cells, gradients = (address(self._buffers[k]) for k in ("packed_rows", "rounded_gradients"))
        # A lone group leaves room for the row's gradient, which is then fetched along with it.
        beside = groups == 1
        self.argument = struct(
            "Packed",
            strips=address(self._buffers["strips"]),
            cells=cells,
            gradients=cells + GROUP if beside else gradients,
            rows=self._num_rows,
            groups=groups,
            gradient_stride=2 * GROUP // 8 if beside else 1,
        )
        upload(self._gpu, address(self._buffers["strips"]), strips)
        self._gpu.launch("histograms.pack_rows", groups * blocks_for(self._num_rows), self.argument)
        self._held = wanted
