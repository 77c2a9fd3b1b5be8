// Integers as decimal text. A null row has no bytes.

#include "raw.cuh"

struct Decimal {
  u64 magnitude;
  i32 negative;
  i32 size;
};

constexpr int WIDEST = 20;

DEVICE Decimal decimal_of(const RawColumn& values, const u8* valid, i64 row, i64 count) {
  if (row >= count || (valid && !valid[row])) return {};
  u64 bits = raw_integer(values, row);
  int negative = values.kind == 'i' && (i64)bits < 0, digits = 1;
  u64 magnitude = negative ? 0 - bits : bits, power = 1;
#pragma unroll
  for (int i = 1; i < WIDEST; ++i) digits += magnitude >= (power *= 10);
  return {magnitude, negative, negative + digits};
}

// Adds to `sizes` the bytes of each run of `run_rows` rows.
KERNEL measure_text(RawColumn values, const u8* valid, i64 count, i64 run_rows, i64* sizes) {
  i64 row = grid_thread();
  int size = decimal_of(values, valid, row, count).size;
  if (run_rows % THREADS) {
    if (size) add_atomically(sizes + row / run_rows, size);
    return;
  }
  u32 before, total;
  scan_warps(warp_sum(size), before, total);
  if (threadIdx.x == 0) add_atomically(sizes + row / run_rows, total);
}

// Block b fills `text[starts[b] : starts[b + 1]]`, through shared memory so that stores coalesce.
// It writes no text, and sets `changed`, if its rows no longer have the size that was measured.
KERNEL write_text(RawColumn values, const u8* valid, i64 count, const i64* starts, u8* text,
                  void* ends, i64 end_size, i64 base, i64* changed) {
  __shared__ u8 staged[THREADS * WIDEST];
  i64 row = grid_thread(), start = starts[blockIdx.x];
  Decimal decimal = decimal_of(values, valid, row, count);
  u32 end = warp_scan(decimal.size), before, total;
  scan_warps(from_lane(end, 31), before, total);
  if (start + total != starts[blockIdx.x + 1]) {
    *changed = 1;
    return;
  }
  end += before;
  if (row < count && end_size == 4) ((i32*)ends)[row] = base + start + end;
  if (row < count && end_size == 8) ((i64*)ends)[row] = base + start + end;
  if (decimal.negative) staged[end - decimal.size] = '-';
  for (int place = 1; place <= decimal.size - decimal.negative; ++place) {
    staged[end - place] = '0' + decimal.magnitude % 10;
    decimal.magnitude /= 10;
  }
  __syncthreads();
  for (u32 at = threadIdx.x; at < total; at += THREADS) text[start + at] = staged[at];
}
