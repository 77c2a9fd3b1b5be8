// Sending rows down a finished tree. Training, out-of-bag and validation rows all go this way.

#include "binned.cuh"

struct Walk {
  const Branch* branches;
  const u32* categories;
  const double* leaf_values;
  double* scores;  // added to; or null, and then `leaves` is written
  i32* leaves;
  i32 num_branches;
  i32 words;
};

// A branch on a narrow numeric feature, in one 16-byte load.
struct alignas(16) Step {
  i32 left;
  i32 right;
  i32 place;  // -1 for any other kind of feature
  u16 threshold;
  u16 also_left;
};

constexpr int CACHED_STEPS = 1024;

DEVICE int follow_branch(const Rows& rows, const Walk& walk, int at, i64 row) {
  const Branch& branch = walk.branches[at];
  const Column& column = rows.columns[branch.feature];
  bool left = goes_left(bin_of(rows, column, row), column, branch.threshold, branch.missing_left,
                        walk.categories + (i64)at * walk.words);
  return left ? branch.left : branch.right;
}

KERNEL walk_tree(Rows rows, Walk walk) {
  __shared__ Step steps[CACHED_STEPS];
  for (int at = threadIdx.x; at < lesser(walk.num_branches, CACHED_STEPS); at += THREADS) {
    const Branch& branch = walk.branches[at];
    const Column& column = rows.columns[branch.feature];
    bool plain = column.storage == NARROW && !column.categorical;
    steps[at] = {branch.left, branch.right, plain ? column.place : -1, (u16)branch.threshold,
                 (u16)(branch.missing_left > 0 ? column.num_bins - 1 : 0)};
  }
  __syncthreads();
  for (i64 row = grid_thread(); row < rows.count; row += grid_threads()) {
    double score = walk.scores ? walk.scores[row] : 0;
    int at = walk.num_branches ? 0 : ~0;
    while (at >= 0) {
      const Step step = steps[at < CACHED_STEPS ? at : 0];
      if (at >= CACHED_STEPS || step.place < 0) {
        at = follow_branch(rows, walk, at, row);
        continue;
      }
      u32 bin = rows.narrow[step.place * rows.count + row];
      at = bin <= step.threshold || bin == step.also_left ? step.left : step.right;
    }
    if (walk.scores) walk.scores[row] = score + walk.leaf_values[~at];
    else walk.leaves[row] = ~at;
  }
}
