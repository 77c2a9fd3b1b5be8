// Replacing values by bin numbers, as `data/bin_rows.py` does.

#include "raw.cuh"
#include "binned.cuh"

struct Binning {
  const Column* columns;
  const double* edges;
  u8* has_missing;
  i64 features;
  i32 use_missing;
  i32 zero_as_missing;
};

DEVICE int bin_value(double value, const Column& column, const Binning& binning) {
  const double* edges = binning.edges + column.offset;
  int missing_bin = column.num_bins - 1, found = 0;
  double key = column.categorical ? trunc(value) : fabs(value) <= ZERO_TOLERANCE ? 0.0 : value;
  for (int span = missing_bin; span > 1;) {
    int half = span / 2;
    if (edges[found + half - 1] < key) found += half;
    span -= half;
  }
  if (column.categorical) return edges[found] == key ? found : missing_bin;
  if (key != key) return binning.use_missing ? missing_bin : column.zero_bin;
  return key == 0 ? column.zero_bin : found;
}

// A block takes THREADS rows of GROUP features, so that a row-major cache line is fetched once.
KERNEL bin_values(Binning binning, const RawColumn* raw, i64 first_row, i64 count) {
  i64 groups = (binning.features + GROUP - 1) / GROUP;
  i64 row = blockIdx.x / groups * THREADS + threadIdx.x, first = blockIdx.x % groups * GROUP;
  if (row >= count) return;
  for (i64 feature = first; feature < lesser(first + GROUP, binning.features); ++feature) {
    const Column column = binning.columns[feature];
    int bin = bin_value(raw_value(raw[feature], row), column, binning);
    if (column.storage == NARROW) column.cells[first_row + row] = bin;
    else ((u16*)column.cells)[first_row + row] = bin;
    if (!column.categorical && bin == column.num_bins - 1) binning.has_missing[feature] = 1;
  }
}
