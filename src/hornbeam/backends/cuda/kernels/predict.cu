// Scoring raw rows with a forest, by the rules of `model/scoring/packed.py`. A thread takes a row
// through the trees in order, so its sums are the CPU's.

#include "raw.cuh"

// A split or a leaf, in one 16-byte load. A split's children lie side by side.
struct alignas(16) Fork {
  u64 payload;  // a threshold or a leaf's value; for categories, first word and number of bits
  i32 next;     // the left child; for a leaf, ~(its number in its tree)
  u32 test;     // from bit 0: five turns, whether it is categorical, and the column
};

struct Forest {
  const Fork* forks;  // the roots come first
  const u32* words;
  const i32* features;  // of each column
  double* scores;       // (outputs, stride); or null, and then `leaves` (rows, trees) is written
  i32* leaves;
  i64 stride;
  i32 trees;
  i32 outputs;
  i32 cached;  // the first columns, which a block keeps in shared memory
};

DEVICE int goes_right(const Fork& fork, const u32* words, double value) {
  if (fork.test & 32) {
    if (!(-1.0 < value && value < (u32)(fork.payload >> 32))) return 1;
    u32 code = (i64)value;
    return ~(words[(u32)fork.payload + code / 32] >> code % 32) & 1;
  }
  int above = value > __longlong_as_double(fork.payload), zero = fabs(value) <= ZERO_TOLERANCE;
  return fork.test >> (above + 2 * zero + 4 * (value != value)) & 1;
}

KERNEL predict_rows(Forest forest, const RawColumn* raw, i64 count) {
  DYNAMIC_SHARED(double, cache);
  i64 row = grid_thread();
  if (row >= count) return;
  for (int column = 0; column < forest.cached; ++column)
    cache[column * THREADS + threadIdx.x] = raw_value(raw[forest.features[column]], row);
  for (int output = 0; output < forest.outputs; ++output) {
    double score = 0.0;
    for (int tree = output; tree < forest.trees; tree += forest.outputs) {
      Fork fork = forest.forks[tree];
      while (fork.next >= 0) {
        int column = fork.test >> 6;
        double value = column < forest.cached ? cache[column * THREADS + threadIdx.x]
                                              : raw_value(raw[forest.features[column]], row);
        fork = forest.forks[fork.next + goes_right(fork, forest.words, value)];
      }
      score += __longlong_as_double(fork.payload);
      if (!forest.scores) forest.leaves[row * forest.trees + tree] = ~fork.next;
    }
    if (forest.scores) forest.scores[output * forest.stride + row] = score;
  }
}
