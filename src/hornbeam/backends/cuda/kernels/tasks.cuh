// A batch of jobs as the device sees it. Job j is the tasks 2j and 2j + 1, one for each node.

#include "binned.cuh"

// A node's rows are `rows[begin : begin + size]`; with `rows` null, they are the positions.
struct Task {
  Node node;
  const u32* rows;
  const u32* parent_rows;
  u64 placed;  // the left task counts the rows sent left (low half) and right (high half)
  i64 grad;    // sums over this rank's rows, made only if some feature is sparse
  i64 hess;
  i32 begin;   // while `pending`, these two are the parent's
  i32 size;
  i32 pending;
  i32 feature;  // the parent's split
  i32 threshold;
  i32 missing_left;
  i32 first_tile;   // of the partition's launch
  i32 first_share;  // of the histograms' launch
  i32 shares;       // blocks that divide its rows; 0 if its histogram is not built
  i32 cleared;      // whether `clear_histograms` zeroes its histogram first
};

struct Outcome {
  Split split;
  i64 sent_left;
};

struct Batch {
  Rules rules;
  Rows data;
  Task* tasks;
  const Feature* features;  // with the offsets of `pool.py`
  const i32* active;  // the features that this tree may use, numeric ones first
  i64* histograms;    // (slots, 3, all_bins), not cumulative
  i64 all_bins;
  Split* candidates;  // (tasks, num_active)
  Outcome* outcomes;  // per task, in the host's memory
  u32* chosen_categories;       // (tasks, words), likewise
  const u32* split_categories;  // (jobs, words)
  i32 words;
  i32 num_features;
  i32 num_active;
  i32 num_numeric;
};

// The task that owns piece `piece` of a launch, given where each task's pieces start.
template <i32 Task::*first> DEVICE int owner_of(const Task* tasks, int count, int piece) {
  int found = 0;
  for (int span = count; span > 1;) {
    int half = span / 2;
    if (tasks[found + half].*first <= piece) found += half;
    span -= half;
  }
  return found;
}

DEVICE i64* histogram_of(const Batch& batch, int task) {
  return batch.histograms + batch.tasks[task].node.slot * 3 * batch.all_bins;
}
