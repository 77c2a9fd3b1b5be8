// Summing gradients by bin.
//
// A block sums one group of 32 strips in shared memory, laid out (bin, strip) so that a strip has a
// bank to itself. A thread takes a row, and at step k adds to strip k ^ lane: a warp's 32 additions
// always fall in 32 different banks, whatever the data. Where a block cannot have that much shared
// memory it sums half a group, and two additions may share a bank.
//
// Shared memory adds only 32 bits at a time. A cell is three words: the low 32 bits of the gradient
// sum, those of the hessian sum, and a tally of rows (12 bits) and of each sum's carries (10 bits).

#include "tasks.cuh"
#include "packed.cuh"

constexpr int GRAD_CARRY = 12, HESS_CARRY = 22;
constexpr u32 MOST_ROWS = (1 << GRAD_CARRY) - 1;
// After each round, a cell that might not survive another is moved to the device's memory.
constexpr int ROUND = 3072;
static_assert(ROUND % BUILD_THREADS == 0 && STRIP_SHARED_BYTES == 3 * 256 * sizeof(u32), "");
static_assert(MOST_ROWS * 2 * BIAS >> 32 < 1 << (HESS_CARRY - GRAD_CARRY), "carries must fit");

KERNEL pack_rows(Packed packed) {
  int group = blockIdx.x % packed.groups;
  i64 row = (i64)(blockIdx.x / packed.groups) * THREADS + threadIdx.x;
  if (row >= packed.rows) return;
  u32 words[GROUP / 4] = {};
#pragma unroll
  for (int i = 0; i < GROUP; ++i) {
    const Strip& strip = packed.strips[group * GROUP + i];
    if (!strip.num_bins) continue;
    u32 bin = strip.wide ? ((const u16*)strip.cells)[row] - strip.first_bin : strip.cells[row];
    words[i / 4] |= lesser(bin, 255u) << i % 4 * 8;
  }
  uint4* target = (uint4*)(first_row_of(packed, group) + row * LINE);
  target[0] = {words[0], words[1], words[2], words[3]};
  target[1] = {words[4], words[5], words[6], words[7]};
}

KERNEL clear_histograms(Batch batch, i64 blocks_per_task) {
  int number = blockIdx.x / blocks_per_task;
  if (!batch.tasks[number].cleared) return;
  i64* histogram = histogram_of(batch, number);
  i64 first = blockIdx.x % blocks_per_task * THREADS + threadIdx.x;
  for (i64 at = first; at < 3 * batch.all_bins; at += blocks_per_task * THREADS) histogram[at] = 0;
}

struct Span {
  const u32* rows;
  u32 begin;
  u32 end;
};

DEVICE Span rows_of(const Task* tasks, int number) {
  const Task& task = tasks[number];
  Span span = {task.rows, (u32)task.begin, (u32)(task.begin + task.size)};
  if (task.pending) {
    u32 middle = span.begin + (u32)tasks[number & ~1].placed;
    if (number & 1) span.begin = middle;
    else span.end = middle;
  }
  return span;
}

// The shares divide whatever rows the node turns out to have, so no estimate can be too low.
DEVICE Span share_of(const Task* tasks, int number, int share) {
  Span all = rows_of(tasks, number);
  u64 size = all.end - all.begin, index = share - tasks[number].first_share;
  u64 shares = tasks[number].shares;
  return {all.rows, all.begin + (u32)(size * index / shares),
          all.begin + (u32)(size * (index + 1) / shares)};
}

struct PackedRow {
  uint4 first;
  uint4 second;
  Gradient gradient;
};

DEVICE u32 row_at(const Span& span, u32 at) {
  at = lesser(at, span.end - 1);
  return span.rows ? span.rows[at] : at;
}

// In what follows, STRIPS is the number of strips that a block sums: GROUP, or half of it.
template <int STRIPS>
DEVICE PackedRow load_row(const Packed& packed, const u8* group_cells, i64 row) {
  const uint4* halves = (const uint4*)(group_cells + row * LINE);
  if (STRIPS < GROUP) return {halves[0], {}, packed.gradients[row * packed.gradient_stride]};
  int first = lane() / 16;
  return {halves[first], halves[1 - first], packed.gradients[row * packed.gradient_stride]};
}

DEVICE void swap_if(bool condition, u32& a, u32& b) {
  u32 first = condition ? b : a;
  b = condition ? a : b;
  a = first;
}

template <int STRIPS>
DEVICE void add_row(u32* cells, const PackedRow& row) {
  constexpr int CELLS = 256 * STRIPS;
  u32 words[8] = {row.first.x,  row.first.y,  row.first.z,  row.first.w,
                  row.second.x, row.second.y, row.second.z, row.second.w};
  // Registers cannot be indexed, so exchange them until words[w] is the row's word w ^ (lane / 4).
#pragma unroll
  for (int w = 0; w < 8; ++w)
    if (!(w & 2)) swap_if(lane() & 8, words[w], words[w + 2]);
#pragma unroll
  for (int w = 0; w < 8; w += 2) swap_if(lane() & 4, words[w], words[w + 1]);
  u32 grad = row.gradient.grad, hess = row.gradient.hess;
#pragma unroll
  for (int w = 0; w < STRIPS / 4; ++w) {
    u32 *cell[4], grad_before[4], hess_before[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      u32 bin = __byte_perm(words[w], 0, 0x4440 | (i ^ (lane() & 3)));
      cell[i] = cells + bin * STRIPS + ((4 * w + i) ^ (lane() & (STRIPS - 1)));
      grad_before[i] = atomicAdd(cell[i], grad);
      hess_before[i] = atomicAdd(cell[i] + CELLS, hess);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      u32 tally = grad_before[i] > ~grad ? 1 + (1 << GRAD_CARRY) : 1;
      if (hess_before[i] > ~hess) tally += 1 << HESS_CARRY;
      atomicAdd(cell[i] + 2 * CELLS, tally);
    }
  }
}

template <int STRIPS>
DEVICE void move_cell(const u32* cells, int cell, i64* target, i64 all_bins, bool overwrite) {
  constexpr int CELLS = 256 * STRIPS;
  u32 tally = cells[cell + 2 * CELLS];
  i64 count = tally & MOST_ROWS;
  i64 grad = ((i64)(tally % (1 << HESS_CARRY) >> GRAD_CARRY) << 32) + cells[cell] - count * BIAS;
  i64 hess = ((i64)(tally >> HESS_CARRY) << 32) + cells[cell + CELLS] - count * BIAS;
  if (overwrite) {
    target[0] = grad, target[all_bins] = hess, target[2 * all_bins] = count;
  } else if (count) {
    add_atomically(target, grad);
    add_atomically(target + all_bins, hess);
    add_atomically(target + 2 * all_bins, count);
  }
}

// A warp takes eight bins of four strips: whole sectors of the device's memory, in several banks.
template <int STRIPS>
DEVICE void move_cells(const u32* cells, const Strip* strips, i64* histogram, i64 all_bins,
                       bool overwrite) {
  int place = threadIdx.x / 8 % STRIPS;
  const Strip strip = strips[place];
  int first = threadIdx.x / (8 * STRIPS) * 8 + threadIdx.x % 8;
  for (int bin = first; bin < strip.num_bins; bin += BUILD_THREADS / STRIPS)
    move_cell<STRIPS>(cells, bin * STRIPS + place, histogram + strip.offset + bin, all_bins,
                      overwrite);
}

template <int STRIPS>
DEVICE void move_full_cells(u32* cells, const Strip* strips, i64* histogram, i64 all_bins) {
  constexpr int CELLS = 256 * STRIPS;
  for (int cell = threadIdx.x; cell < CELLS; cell += BUILD_THREADS) {
    if ((cells[cell + 2 * CELLS] & MOST_ROWS) <= MOST_ROWS - ROUND) continue;
    const Strip& strip = strips[cell % STRIPS];
    int bin = cell / STRIPS;
    if (bin < strip.num_bins)
      move_cell<STRIPS>(cells, cell, histogram + strip.offset + bin, all_bins, false);
    cells[cell] = cells[cell + CELLS] = cells[cell + 2 * CELLS] = 0;
  }
}

template <int STRIPS>
DEVICE void build(u32* cells, const Batch& batch, const Packed& packed, i64 num_tasks) {
  constexpr int CELLS = 256 * STRIPS, PARTS = GROUP / STRIPS;
  int part = blockIdx.x % PARTS, block = blockIdx.x / PARTS;
  int group = block % packed.groups, share = block / packed.groups;
  int number = owner_of<&Task::first_share>(batch.tasks, num_tasks, share);
  const Span span = share_of(batch.tasks, number, share);
  const Strip* strips = packed.strips + group * GROUP + part * STRIPS;
  if (part && !strips[0].num_bins) return;  // all padding
  const u8* group_cells = first_row_of(packed, group) + part * STRIPS;
  i64* histogram = histogram_of(batch, number);
  // Only a node with a single share is left uncleared, and so this block is the only writer.
  bool overwrite = !batch.tasks[number].cleared;

  for (int at = threadIdx.x; at < 3 * CELLS / 4; at += BUILD_THREADS) ((uint4*)cells)[at] = {};
  __syncthreads();
  if (span.begin < span.end) {
    u32 at = span.begin + threadIdx.x;
    PackedRow row = load_row<STRIPS>(packed, group_cells, row_at(span, at));
    u32 next = row_at(span, at + BUILD_THREADS);
    for (u32 done = 0; done < span.end - span.begin; done += BUILD_THREADS, at += BUILD_THREADS) {
      if (done && done % ROUND == 0) {
        __syncthreads();
        if (overwrite) {
          move_cells<STRIPS>(cells, strips, histogram, batch.all_bins, true);
          __syncthreads();
          for (int i = threadIdx.x; i < 3 * CELLS / 4; i += BUILD_THREADS) ((uint4*)cells)[i] = {};
          overwrite = false;
        } else {
          move_full_cells<STRIPS>(cells, strips, histogram, batch.all_bins);
        }
        __syncthreads();
      }
      PackedRow coming = load_row<STRIPS>(packed, group_cells, next);
      next = row_at(span, at + 2 * BUILD_THREADS);
      if (at < span.end) add_row<STRIPS>(cells, row);
      row = coming;
    }
  }
  __syncthreads();
  move_cells<STRIPS>(cells, strips, histogram, batch.all_bins, overwrite);
}

extern "C" __global__ __launch_bounds__(BUILD_THREADS, BUILD_BLOCKS) void
build_histograms(Batch batch, Packed packed, i64 num_tasks) {
  DYNAMIC_SHARED(u32, cells);
  build<GROUP>(cells, batch, packed, num_tasks);
}

extern "C" __global__ __launch_bounds__(BUILD_THREADS, BUILD_BLOCKS) void
build_half_histograms(Batch batch, Packed packed, i64 num_tasks) {
  DYNAMIC_SHARED(u32, cells);
  build<GROUP / 2>(cells, batch, packed, num_tasks);
}

DEVICE void add_to_bin(i64* target, i64 all_bins, i64 grad, i64 hess) {
  add_atomically(target, grad);
  add_atomically(target + all_bins, hess);
  add_atomically(target + 2 * all_bins, 1);
}

// Sparse features, and those with too many bins for strips, go straight to the device's memory.
// Eight threads take a row, and a share has `blocks_per_share` blocks.
KERNEL_FOR(4) scatter_histograms(Batch batch, Packed packed, i64 num_tasks, i64 blocks_per_share,
                                 const i32* widest, i64 num_widest) {
  int share = blockIdx.x / blocks_per_share;
  int number = owner_of<&Task::first_share>(batch.tasks, num_tasks, share);
  const Span span = share_of(batch.tasks, number, share);
  const Rows& data = batch.data;
  i64* histogram = histogram_of(batch, number);
  i64 thread = blockIdx.x % blocks_per_share * THREADS + threadIdx.x, grads = 0, hesses = 0;
  for (i64 at = span.begin + thread / 8; at < span.end; at += blocks_per_share * THREADS / 8) {
    i64 row = row_at(span, at);
    Gradient gradient = packed.gradients[row * packed.gradient_stride];
    i64 grad = gradient.grad - BIAS, hess = gradient.hess - BIAS;
    if (thread % 8 == 0) grads += grad, hesses += hess;
    for (i64 i = thread % 8; i < num_widest; i += 8) {
      i64 bin = batch.features[widest[i]].offset + bin_of(data, data.columns[widest[i]], row);
      add_to_bin(histogram + bin, batch.all_bins, grad, hess);
    }
    if (!data.row_starts) continue;
    for (i64 i = data.row_starts[row] + thread % 8; i < data.row_starts[row + 1]; i += 8)
      add_to_bin(histogram + data.entries[i], batch.all_bins, grad, hess);
  }
  grads = warp_sum(grads), hesses = warp_sum(hesses);
  if (lane() == 0) {
    add_atomically(&batch.tasks[number].grad, grads);
    add_atomically(&batch.tasks[number].hess, hesses);
  }
}

// A sparse feature's zero bin gets whatever its entries leave of the node's sums.
KERNEL fill_zero_bins(Batch batch, i64 num_tasks, const i32* sparse, i64 num_sparse) {
  int number = grid_thread() / num_sparse;
  if (number >= num_tasks || !batch.tasks[number].shares) return;
  const Column& column = batch.data.columns[sparse[grid_thread() % num_sparse]];
  const Span span = rows_of(batch.tasks, number);
  i64 totals[3] = {batch.tasks[number].grad, batch.tasks[number].hess, span.end - span.begin};
#pragma unroll
  for (int kind = 0; kind < 3; ++kind) {
    i64* bins = histogram_of(batch, number) + kind * batch.all_bins + column.offset;
    for (int bin = 0; bin < column.num_bins; ++bin) totals[kind] -= bins[bin];
    bins[column.zero_bin] += totals[kind];
  }
}

// Histograms leave and enter the pool as cumulative sums. A warp takes one kind of sum of one
// feature; `outside` is (slots, 3, width) and starts at bin `first_bin`.
KERNEL exchange_histograms(Batch batch, const i32* slots, i64 num_slots, i64* outside,
                           i64 first_bin, i64 width, i64 entering) {
  i64 plane = grid_warp() / batch.num_features;
  const Column& column = batch.data.columns[grid_warp() % batch.num_features];
  i64 place = column.offset - first_bin;
  if (plane >= 3 * num_slots || place < 0 || place >= width) return;
  i64 pool_plane = slots[plane / 3] * 3ll + plane % 3;
  i64 offset = batch.features[grid_warp() % batch.num_features].offset;
  i64* bins = batch.histograms + pool_plane * batch.all_bins + offset;
  i64* sums = outside + plane * width + place;
  i64 before = 0;
  for (int bin = lane(); bin - lane() < column.num_bins; bin += 32) {
    bool inside = bin < column.num_bins;
    if (entering) {
      if (inside) bins[bin] = sums[bin] - (bin ? sums[bin - 1] : 0);
      continue;
    }
    i64 sum = before + warp_scan(inside ? bins[bin] : 0);
    if (inside) sums[bin] = sum;
    before = from_lane(sum, 31);
  }
}
