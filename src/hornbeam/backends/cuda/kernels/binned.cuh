// The arrays of `data/rows.py`, and which way a split sends a row.

struct Column {
  u8* cells;   // null if the feature is sparse
  i64 offset;  // of its first bin among all bins
  i32 storage;
  i32 place;   // among the features stored the same way
  i32 num_bins;
  i32 zero_bin;
  i32 categorical;
};

struct Rows {
  const Column* columns;
  const u8* narrow;
  const i64* row_starts;
  const u32* entries;
  i64 count;
};

DEVICE u32 sparse_bin(const Rows& rows, const Column& column, i64 row) {
  i64 low = rows.row_starts[row], end = rows.row_starts[row + 1];
  for (i64 high = end; low < high;) {
    i64 middle = (low + high) / 2;
    if (rows.entries[middle] < column.offset) low = middle + 1;
    else high = middle;
  }
  bool stored = low < end && rows.entries[low] < column.offset + column.num_bins;
  return stored ? rows.entries[low] - column.offset : column.zero_bin;
}

DEVICE u32 bin_of(const Rows& rows, const Column& column, i64 row) {
  if (column.storage == NARROW) return column.cells[row];
  if (column.storage == WIDE) return ((const u16*)column.cells)[row];
  return sparse_bin(rows, column, row);
}

DEVICE bool goes_left(u32 bin, const Column& column, int threshold, int missing_left,
                      const u32* categories) {
  if ((int)bin == column.num_bins - 1) return missing_left > 0;
  return column.categorical ? categories[bin / 32] >> bin % 32 & 1 : (int)bin <= threshold;
}
