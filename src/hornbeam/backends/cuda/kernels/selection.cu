// From gradients to the rows and the integers that one tree grows on.

#include "packed.cuh"

struct Gradients {
  double* grad;  // (outputs, rows)
  double* hess;
  const i64* keys;
  const u8* eligible;  // each of these three is null if it is true of every row
  const u8* positive;
  const u8* selected;
  i64 rows;
  i64 outputs;
};

struct RowDraw {
  u64 stream;
  double positive_fraction;
  double negative_fraction;
  i64 importance;
  double amplification;
};

struct Rounding {
  double grad_factor;
  double hess_factor;
  i64 stochastic;
  u64 stream;
  i64 limit;
};

constexpr int DIGITS = 1 << IMPORTANCE_DIGIT_BITS;

DEVICE i64 importance_of(const Gradients& all, i64 row) {
  double sum = 0;
  for (i64 at = row; at < all.outputs * all.rows; at += all.rows)
    sum += fabs(all.grad[at] * all.hess[at]);
  return magnitude_bits(sum) >> IMPORTANCE_SHIFT;
}

KERNEL count_importance(Gradients all, i64 high_digit, i64* counts) {
  __shared__ u32 tally[DIGITS];
  for (int digit = threadIdx.x; digit < DIGITS; digit += THREADS) tally[digit] = 0;
  __syncthreads();
  for (i64 row = grid_thread(); row < all.rows; row += grid_threads()) {
    if (all.eligible && !all.eligible[row]) continue;
    i64 importance = importance_of(all, row);
    if (high_digit < 0) atomicAdd(&tally[importance / DIGITS], 1u);
    else if (importance / DIGITS == high_digit) atomicAdd(&tally[importance % DIGITS], 1u);
  }
  __syncthreads();
  for (int digit = threadIdx.x; digit < DIGITS; digit += THREADS)
    if (tally[digit]) add_atomically(counts + digit, tally[digit]);
}

DEVICE bool select_row(const Gradients& all, const RowDraw& draw, i64 row) {
  if (all.eligible && !all.eligible[row]) return false;
  if (draw.importance >= 0 && importance_of(all, row) >= draw.importance) return true;
  bool positive = !all.positive || all.positive[row];
  double fraction = positive ? draw.positive_fraction : draw.negative_fraction;
  if (fraction < 1 && !(draw_uniform(draw.stream, all.keys[row]) < fraction)) return false;
  if (draw.importance >= 0)
    for (i64 at = row; at < all.outputs * all.rows; at += all.rows)
      all.grad[at] *= draw.amplification, all.hess[at] *= draw.amplification;
  return true;
}

// Flags the selected rows and lists them. A tile claims its places in the list atomically.
KERNEL select_rows(Gradients all, RowDraw draw, u8* flags, u32* list, u64* listed) {
  constexpr int TURNS = TILE / THREADS;
  i64 first = (i64)blockIdx.x * TILE + warp() * 32 * TURNS + lane();
  u32 chosen[TURNS], count = 0;
#pragma unroll
  for (int i = 0; i < TURNS; ++i) {
    i64 row = first + i * 32;
    bool selected = row < all.rows && select_row(all, draw, row);
    if (row < all.rows) flags[row] = selected;
    chosen[i] = __ballot_sync(ALL_LANES, selected);
    count += __popc(chosen[i]);
  }
  __shared__ u64 claimed;
  u32 before, total;
  scan_warps(count, before, total);
  if (threadIdx.x == 0) claimed = atomicAdd(listed, (u64)total);
  __syncthreads();
#pragma unroll
  for (int i = 0; i < TURNS; ++i) {
    if (chosen[i] >> lane() & 1)
      list[claimed + before + __popc(chosen[i] & lanes_before())] = first + i * 32;
    before += __popc(chosen[i]);
  }
}

// Magnitudes sort as their bits do, with NaN above them all.
KERNEL_FOR(4) find_peaks(Gradients all, i64 output, u64* peaks) {
  u64 grad = 0, hess = 0;
  for (i64 row = grid_thread(); row < all.rows; row += grid_threads()) {
    if (all.selected && !all.selected[row]) continue;
    grad = greater(grad, magnitude_bits(all.grad[output * all.rows + row]));
    hess = greater(hess, magnitude_bits(all.hess[output * all.rows + row]));
  }
  grad = warp_max(grad), hess = warp_max(hess);
  if (lane() == 0 && grad > peaks[0]) atomicMax(peaks, grad);
  if (lane() == 0 && hess > peaks[1]) atomicMax(peaks + 1, hess);
}

DEVICE i64 to_fixed_point(double value, double factor, double offset, double limit) {
  return (i64)greater(-limit, lesser(floor(value * factor + offset), limit));
}

KERNEL round_gradients(Gradients all, i64 output, Rounding rounding, Packed packed, i64* sums) {
  i64 mine[3] = {};
  for (i64 row = grid_thread(); row < all.rows; row += grid_threads()) {
    if (all.selected && !all.selected[row]) continue;
    double offset = rounding.stochastic ? draw_uniform(rounding.stream, all.keys[row]) : 0.5;
    i64 at = output * all.rows + row;
    i64 grad = to_fixed_point(all.grad[at], rounding.grad_factor, offset, rounding.limit);
    i64 hess = to_fixed_point(all.hess[at], rounding.hess_factor, offset, rounding.limit);
    Gradient* target = packed.gradients + row * packed.gradient_stride;
    if (packed.gradient_stride == 1) {
      *target = {(u32)(grad + BIAS), (u32)(hess + BIAS)};
    } else {
      // Writing part of a 32-byte sector would make the device read it first.
      ((uint4*)target)[0] = {(u32)(grad + BIAS), (u32)(hess + BIAS), 0, 0};
      ((uint4*)target)[1] = {};
    }
    mine[0] += grad, mine[1] += hess, mine[2] += 1;
  }
  __shared__ i64 partial[3][WARPS];
#pragma unroll
  for (int kind = 0; kind < 3; ++kind) {
    i64 sum = warp_sum(mine[kind]);
    if (lane() == 0) partial[kind][warp()] = sum;
  }
  __syncthreads();
  if (threadIdx.x >= 3) return;
  i64 sum = 0;
  for (int other = 0; other < WARPS; ++other) sum += partial[threadIdx.x][other];
  add_atomically(sums + threadIdx.x, sum);
}
