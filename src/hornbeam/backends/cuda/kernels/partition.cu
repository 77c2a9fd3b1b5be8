// Dividing nodes' rows between their children, in one pass.
//
// Sums are exact, so the order of a node's rows cannot matter. Each tile therefore claims its
// places with one atomic addition: left rows fill the node's range from the front, and right rows
// from the back. No buffer has an element per block.

#include "tasks.cuh"

constexpr int ROWS_PER_THREAD = TILE / THREADS;

KERNEL partition_rows(Batch batch, i64 num_tasks) {
  int number = owner_of<&Task::first_tile>(batch.tasks, num_tasks, blockIdx.x);
  Task& task = batch.tasks[number];
  const Column column = batch.data.columns[task.feature];
  const u32* categories = batch.split_categories + (i64)(number / 2) * batch.words;
  const u32* source = task.parent_rows;
  int threshold = task.threshold, missing_left = task.missing_left;
  u32 skipped = (blockIdx.x - task.first_tile) * TILE;
  u32 start = task.begin + skipped, size = lesser<u32>(task.size - skipped, TILE);
  u32 warp_start = warp() * 32 * ROWS_PER_THREAD;

  // Three loops, so that each thread has all its loads in flight together.
  u32 rows[ROWS_PER_THREAD], bins[ROWS_PER_THREAD], lefts[ROWS_PER_THREAD], warp_lefts = 0;
#pragma unroll
  for (int i = 0; i < ROWS_PER_THREAD; ++i) {
    u32 at = start + lesser(warp_start + i * 32 + lane(), size - 1);
    rows[i] = source ? source[at] : at;
  }
  if (column.storage == NARROW) {
#pragma unroll
    for (int i = 0; i < ROWS_PER_THREAD; ++i) bins[i] = column.cells[rows[i]];
  } else {
#pragma unroll
    for (int i = 0; i < ROWS_PER_THREAD; ++i) bins[i] = bin_of(batch.data, column, rows[i]);
  }
#pragma unroll
  for (int i = 0; i < ROWS_PER_THREAD; ++i) {
    bool left = goes_left(bins[i], column, threshold, missing_left, categories);
    lefts[i] = __ballot_sync(ALL_LANES, left && warp_start + i * 32 + lane() < size);
    warp_lefts += __popc(lefts[i]);
  }

  __shared__ u64 claimed;
  u32 lefts_before, tile_lefts;
  scan_warps(warp_lefts, lefts_before, tile_lefts);
  u32 tile_rights = size - tile_lefts;
  if (threadIdx.x == 0) claimed = atomicAdd(&task.placed, tile_lefts | (u64)tile_rights << 32);
  __syncthreads();
  u32* target = (u32*)task.rows + task.begin;
  u32 left_start = (u32)claimed, right_start = task.size - (u32)(claimed >> 32) - tile_rights;
#pragma unroll
  for (int i = 0; i < ROWS_PER_THREAD; ++i) {
    u32 at = warp_start + i * 32 + lane();
    u32 rank = lefts_before + __popc(lefts[i] & lanes_before());
    bool left = lefts[i] >> lane() & 1;
    if (at < size) target[left ? left_start + rank : right_start + at - rank] = rows[i];
    lefts_before += __popc(lefts[i]);
  }
}
