// The best split of each node, by the rules of `backends/cpu/search*.py`.
//
// A warp searches one feature of one node and leaves a candidate; `choose_splits` takes the best.

#include "tasks.cuh"
#include "gain.cuh"

struct Search {
  const double* costs;  // (tasks, num_features), or null
  i32 num_tasks;
  i32 first_feature;
  i32 stop_feature;
  i32 subtracts;
  i32 searches;
};

// One feature of one node's histogram.
struct FeatureBins {
  i64* grads;
  i64 all_bins;
};

// The best split that one lane has met. Of equal gains, the lowest `order` wins.
struct Best {
  double gain;
  i32 order;
  i32 threshold;
  i32 side;  // where missing values go; for categories, the end of the ranking that goes left
};

// The left sums of this lane's Best. Registers are too scarce for them.
DEVICE Sums& best_left() {
  __shared__ Sums sums[THREADS];
  return sums[threadIdx.x];
}

DEVICE Sums sums_at(const FeatureBins& bins, int bin) {
  return {bins.grads[bin], bins.grads[bins.all_bins + bin], bins.grads[2 * bins.all_bins + bin]};
}

// The lane with the highest gain and, among those, the lowest order.
DEVICE int winning_lane(double gain, int order) {
  bool highest = gain == warp_max(gain);
  int lowest = -warp_max(highest ? -order : -0x7fffffff);
  return __ffs(__ballot_sync(ALL_LANES, highest && order == lowest)) - 1;
}

DEVICE void leave_candidate(const Batch& batch, const Search& search, int number, int place,
                            const Best& best) {
  if (lane() != winning_lane(best.gain, best.order)) return;
  int index = batch.active[place];
  const Node& node = batch.tasks[number].node;
  double gain = (best.gain - node.gain_floor) * batch.features[index].factor;
  if (batch.features[index].monotone) gain *= node.monotone_factor;
  if (search.costs) gain -= search.costs[(i64)number * batch.num_features + index];
  bool worthwhile = best.gain > node.gain_floor && gain > 0;
  Split& split = batch.candidates[(i64)number * batch.num_active + place];
  split.gain = worthwhile ? gain : 0;
  if (!worthwhile) return;
  split.left_grad = best_left().grad, split.left_hess = best_left().hess;
  split.left_count = best_left().count;
  split.feature = index, split.threshold = best.threshold, split.missing_left = best.side;
}

DEVICE bool in_range(const Search& search, int index) {
  return search.first_feature <= index && index < search.stop_feature;
}

// Narrow the bins `start:stop` to the one that is forced or, with extra_trees, drawn.
DEVICE void narrow_choice(const Node& node, const Rules& rules, int number, int& start, int& stop) {
  if (node.only_bin >= 0) start = node.only_bin;
  else if (rules.extra_trees && stop > 0) start = draw_bits(node.key, number) % stop;
  else return;
  stop = lesser(stop, start + 1);
}

DEVICE void subtract(const FeatureBins& bins, const FeatureBins& sibling, int num_bins) {
  for (int first = lane(); first < num_bins; first += 64) {
    // Two bins a turn, with every load ahead of the first store.
    int second = first + 32 < num_bins ? first + 32 : first;
    Sums whole[2] = {sums_at(bins, first), sums_at(bins, second)};
    Sums part[2] = {sums_at(sibling, first), sums_at(sibling, second)};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      i64* target = bins.grads + (i ? second : first);
      target[0] = whole[i].grad - part[i].grad;
      target[bins.all_bins] = whole[i].hess - part[i].hess;
      target[2 * bins.all_bins] = whole[i].count - part[i].count;
    }
  }
  __syncwarp();
}

DEVICE Best best_threshold(const FeatureBins& bins, const Feature& feature,
                           const Node& node, const Rules& rules) {
  int missing_bin = feature.num_bins - 1, sides = sums_at(bins, missing_bin).count > 0 ? 2 : 1;
  // The last threshold parts the missing values from all others.
  int start = 0, stop = missing_bin - 2 + sides;
  narrow_choice(node, rules, feature.number, start, stop);
  Best best = {not_allowed()};
  Sums before = {}, coming = lane() < stop ? sums_at(bins, lane()) : Sums{};
  for (int bin = lane(); bin - lane() < stop; bin += 32) {
    Sums own = coming;
    coming = bin + 32 < stop ? sums_at(bins, bin + 32) : Sums{};
    Sums left = before + scan_sums(own);
    before = sums_of_lane(left, 31);
    if (bin < start || bin >= stop) continue;
    for (int side = 0; side < sides; ++side) {
      if (side) left = left + sums_at(bins, missing_bin);
      double gain = children_gain(left, rules.l2, feature.monotone, node, rules);
      if (gain > best.gain)
        best = {gain, bin, bin, sides == 2 ? side : UNDECIDED}, best_left() = left;
    }
  }
  return best;
}

// Also subtracts, for features of either kind. Siblings are neighbours, and so share the cache.
DEVICE void search_thresholds(const Batch& batch, const Search& search, bool constrained) {
  i64 pair = grid_warp() / 2;
  int number = pair / batch.num_active * 2 + grid_warp() % 2, place = pair % batch.num_active;
  if (number >= search.num_tasks) return;
  int index = batch.active[place];
  const Node& node = batch.tasks[number].node;
  if (node.source == NOT_NEEDED || !in_range(search, index)) return;
  const Feature feature = batch.features[index];
  const FeatureBins bins = {histogram_of(batch, number) + feature.offset, batch.all_bins};
  if (search.subtracts && node.source == FROM_SIBLING)
    subtract(bins, {histogram_of(batch, number ^ 1) + feature.offset, batch.all_bins},
             feature.num_bins);
  if (!search.searches || !node.searched || feature.categorical) return;
  Rules rules = batch.rules;
  rules.constrained = constrained;
  leave_candidate(batch, search, number, place, best_threshold(bins, feature, node, rules));
}

// Without constraints far fewer registers are needed, so more warps can wait for memory at once.
KERNEL_FOR(3) search_free(Batch batch, Search search) { search_thresholds(batch, search, false); }
KERNEL_FOR(2) search_constrained(Batch batch, Search search) {
  search_thresholds(batch, search, true);
}

// A category's place in the ranking from the low end (direction 1) or the high end (-1).
struct Rank {
  double ratio;
  i32 bin;
};

constexpr i32 UNRANKED = 0x7fffffff;

DEVICE bool operator<(const Rank& a, const Rank& b) {
  return a.ratio < b.ratio || (a.ratio == b.ratio && a.bin < b.bin);
}

// Categories with too few rows, and the missing bin, come after all others.
DEVICE Rank rank_of(const FeatureBins& bins, int bin, int direction, const Feature& feature,
                    const Rules& rules) {
  if (bin < feature.num_bins - 1) {
    Sums sums = sums_at(bins, bin);
    double weight = sums.hess * rules.hess_unit + rules.cat_smooth;
    if (sums.count > 0 && sums.count >= rules.cat_smooth && weight > 0)
      return {sums.grad * rules.grad_unit / weight * direction, bin * direction};
  }
  return {infinity(), UNRANKED};
}

DEVICE Rank rank_of_lane(const Rank& rank, int source) {
  return {from_lane(rank.ratio, source), from_lane(rank.bin, source)};
}

// The 32 categories that follow `after` in the ranking, in order, one in each lane.
DEVICE Rank next_ranks(const FeatureBins& bins, const Rank& after, int direction,
                       const Feature& feature, const Rules& rules) {
  Rank kept = {infinity(), UNRANKED};
  for (int first = 0; first < feature.num_bins - 1; first += 32) {
    Rank offered = rank_of(bins, first + lane(), direction, feature, rules);
    Rank last = rank_of_lane(kept, 31);
    u32 waiting = __ballot_sync(ALL_LANES, after < offered && offered < last);
    for (; waiting; waiting &= waiting - 1) {
      Rank entering = rank_of_lane(offered, __ffs(waiting) - 1);
      Rank previous = rank_of_lane(kept, greater(lane() - 1, 0));
      if (entering < kept) kept = lane() > 0 && entering < previous ? previous : entering;
    }
  }
  return kept;
}

DEVICE Best best_category(const FeatureBins& bins, const Feature& feature,
                          const Node& node, const Rules& rules) {
  int start = 0, stop = feature.num_bins - 1;
  narrow_choice(node, rules, feature.number, start, stop);
  Best best = {not_allowed()};
  for (int bin = start + lane(); bin < stop; bin += 32) {
    Sums left = sums_at(bins, bin);
    double gain = children_gain(left, rules.l2, 0, node, rules);
    if (gain > best.gain)
      best = {gain, bin, bin, 0}, best_left() = left;
  }
  return best;
}

// The threshold that is found is the last category to go left.
DEVICE Best best_categories(const FeatureBins& bins, const Feature& feature,
                            const Node& node, const Rules& rules) {
  int used = 0;
  for (int bin = lane(); bin < feature.num_bins - 1; bin += 32)
    used += rank_of(bins, bin, 1, feature, rules).bin != UNRANKED;
  int most = lesser<i64>(rules.max_cat_threshold, (warp_sum(used) + 1) / 2);
  Best best = {not_allowed()};
  if (most == 0) return best;
  int drawn = draw_bits(node.key, feature.number) % most;
  for (int direction = 1; direction >= -1; direction -= 2) {
    Rank after = {-infinity(), -UNRANKED};
    Sums before = {};
    i64 count_at_last_try = 0;
    for (int place = lane(); place - lane() < most; place += 32) {
      Rank rank = next_ranks(bins, after, direction, feature, rules);
      int bin = rank.bin * direction;
      Sums left = before + scan_sums(place < most ? sums_at(bins, bin) : Sums{});
      after = rank_of_lane(rank, 31), before = sums_of_lane(left, 31);
      bool fit = place < most && left.count >= rules.min_count &&
                 !(left.hess * rules.hess_unit < rules.min_hessian) &&
                 !(left.hess * rules.hess_unit < node.hessian_floor) &&
                 node.count - left.count >= rules.min_data_per_group;
      // Each set that is tried has a group's worth of rows more than the one before.
      bool tried = false;
      while (u32 due = __ballot_sync(
                 ALL_LANES, fit && left.count - count_at_last_try >= rules.min_data_per_group)) {
        int next = __ffs(due) - 1;
        count_at_last_try = from_lane(left.count, next);
        tried |= lane() == next;
        fit &= lane() > next;
      }
      if (!tried || (rules.extra_trees && place != drawn)) continue;
      double gain = children_gain(left, rules.l2 + rules.cat_l2, 0, node, rules);
      if (gain > best.gain)
        best = {gain, direction > 0 ? place : most + place, bin, direction}, best_left() = left;
    }
  }
  return best;
}

KERNEL_FOR(2) search_categorical(Batch batch, Search search) {
  int count = batch.num_active - batch.num_numeric;
  int number = grid_warp() / count, place = batch.num_numeric + grid_warp() % count;
  if (number >= search.num_tasks) return;
  int index = batch.active[place];
  const Node& node = batch.tasks[number].node;
  if (!node.searched || !in_range(search, index)) return;
  const Feature feature = batch.features[index];
  const FeatureBins bins = {histogram_of(batch, number) + feature.offset, batch.all_bins};
  leave_candidate(batch, search, number, place,
                  splits_singly(feature, node, batch.rules)
                      ? best_category(bins, feature, node, batch.rules)
                      : best_categories(bins, feature, node, batch.rules));
}

DEVICE void write_categories(const Batch& batch, int number, const Split& found) {
  const Feature& feature = batch.features[found.feature];
  const FeatureBins bins = {histogram_of(batch, number) + feature.offset, batch.all_bins};
  int direction = found.missing_left;
  const Rank last = rank_of(bins, found.threshold, direction, feature, batch.rules);
  for (int word = warp(); word < batch.words; word += WARPS) {
    int bin = word * 32 + lane();
    bool left = direction ? !(last < rank_of(bins, bin, direction, feature, batch.rules))
                          : bin == found.threshold;
    u32 bits = __ballot_sync(ALL_LANES, left);
    if (lane() == 0) batch.chosen_categories[(i64)number * batch.words + word] = bits;
  }
}

// A block takes a node, and writes its outcome straight to the host.
KERNEL choose_splits(Batch batch, Search search) {
  int number = blockIdx.x;
  const Split* candidates = batch.candidates + (i64)number * batch.num_active;
  int count = search.searches && batch.tasks[number].node.searched ? batch.num_active : 0;
  double gain = 0;
  int feature = 0, place = -1;
  for (int at = threadIdx.x; at < count; at += THREADS) {
    int index = batch.active[at];
    double offered = in_range(search, index) ? candidates[at].gain : 0;
    if (offered > gain || (offered == gain && index < feature))
      gain = offered, feature = index, place = at;
  }
  __shared__ int finalists[WARPS];
  if (lane() == winning_lane(gain, feature)) finalists[warp()] = place;
  __syncthreads();
  place = finalists[lane() % WARPS];
  place = from_lane(place, winning_lane(place < 0 ? 0 : candidates[place].gain,
                                        place < 0 ? 0 : batch.active[place]));
  Split found = {};
  found.feature = -1;
  if (place >= 0) found = candidates[place];
  if (place >= batch.num_numeric) {
    write_categories(batch, number, found);
    found.threshold = found.missing_left = 0;
  }
  if (threadIdx.x == 0) batch.outcomes[number] = {found, (u32)batch.tasks[number].placed};
}
