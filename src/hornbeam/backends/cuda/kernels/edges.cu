// Choosing bin edges from a sample, as `data/edges.py` does. A block takes a feature: it sorts the
// sample, counts each distinct value and cuts them into bins.

#include "raw.cuh"

struct Summary {
  double low;
  double high;
  i32 max_bins;  // given; 0 if only the distinct values are wanted
  i32 categorical;  // given
  i32 zeros;
  i32 missing;
  i32 distinct;
  i32 edges;
};

struct Survey {
  Summary* summaries;  // each of these five has a row for each block
  u64* sample;         // float64 at first, and the distinct values at last
  u64* spare;
  i32* ends;  // how many sampled values are no greater than each distinct one
  double* edges;
  i64 size;
  i64 most_edges;
  i64 min_rows;
  i32 use_missing;
  i32 zero_as_missing;
};

// Sample `first + i` is row `picks[i] - skipped` of `raw` or, with no picks, row i.
KERNEL gather_sample(const RawColumn* raw, i64 features, const i64* picks, i64 skipped, i64 count,
                     double* sample, i64 size, i64 first) {
  i64 groups = (features + GROUP - 1) / GROUP;
  i64 i = blockIdx.x / groups * THREADS + threadIdx.x, start = blockIdx.x % groups * GROUP;
  if (i >= count) return;
  i64 row = picks ? picks[i] - skipped : i;
  for (i64 feature = start; feature < lesser(start + GROUP, features); ++feature)
    sample[feature * size + first + i] = raw_value(raw[feature], row);
}

// Keys sort as their values do. Values that get no bin of their own come last.
constexpr u64 SIGN = 1ull << 63, LEFT_OUT = ~0ull;
DEVICE u64 key_of(u64 bits) { return bits & SIGN ? ~bits : bits | SIGN; }
DEVICE double value_of(u64 key) { return __longlong_as_double(key & SIGN ? key ^ SIGN : ~key); }

// Replaces values by keys. Returns a bit for each byte that the keys may differ in.
DEVICE u32 make_keys(const Survey& survey, u64* keys, Summary& summary) {
  __shared__ u32 varied;
  if (threadIdx.x == 0) varied = 0xc0;
  __syncthreads();
  bool categorical = summary.categorical;
  u64 all_bits = 0;
  int zeros = 0, missing = 0;
  for (i64 i = threadIdx.x; i < survey.size; i += THREADS) {
    double value = __longlong_as_double(keys[i]);
    zeros += value == 0;
    if (value != value && (categorical || survey.use_missing)) {
      keys[i] = LEFT_OUT, ++missing;
    } else if (!(fabs(value) > ZERO_TOLERANCE)) {
      keys[i] = survey.zero_as_missing && !categorical ? LEFT_OUT : key_of(0);
    } else {
      all_bits |= keys[i];
      keys[i] = key_of(keys[i]);
    }
  }
  zeros = warp_sum(zeros), missing = warp_sum(missing);
  if (lane() == 0) atomicAdd(&summary.zeros, zeros), atomicAdd(&summary.missing, missing);
  // A byte that is zero in every value follows the sign, as most do for float32 or integer input.
  for (int byte = 0; byte < 6; ++byte)
    if (all_bits >> 8 * byte & 255) atomicOr(&varied, 1u << byte);
  __syncthreads();
  return varied;
}

// One pass of a radix sort. Thread d keeps the next place for digit d.
DEVICE void sort_by_byte(const u64* source, u64* target, i64 size, int shift) {
  static_assert(THREADS == 256, "a thread for each digit");
  constexpr int TURNS = TILE / THREADS;
  __shared__ u32 places[WARPS][256];
  places[0][threadIdx.x] = 0;
  __syncthreads();
  for (i64 i = threadIdx.x; i < size; i += THREADS)
    atomicAdd(&places[0][source[i] >> shift & 255], 1u);
  __syncthreads();
  u32 own = places[0][threadIdx.x], through = warp_scan(own), next, total;
  scan_warps(from_lane(through, 31), next, total);
  next += through - own;

  for (i64 tile = 0; tile < size; tile += TILE) {
    i64 first = tile + warp() * 32 * TURNS + lane();
    u64 keys[TURNS];
    u32 ranks[TURNS], *counts = places[warp()];
    for (int digit = lane(); digit < 256; digit += 32) counts[digit] = 0;
#pragma unroll
    for (int i = 0; i < TURNS; ++i)
      keys[i] = first + i * 32 < size ? source[first + i * 32] : ~0ull;
#pragma unroll
    for (int i = 0; i < TURNS; ++i) {
      u32 digit = keys[i] >> shift & 255, equals = __match_any_sync(ALL_LANES, digit);
      __syncwarp();
      ranks[i] = counts[digit] + __popc(equals & lanes_before());
      __syncwarp();
      if (!(equals & lanes_before())) counts[digit] += __popc(equals);
    }
    __syncthreads();
    for (int other = 0; other < WARPS; ++other) {
      u32 count = places[other][threadIdx.x];
      places[other][threadIdx.x] = next;
      next += count;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < TURNS; ++i)
      if (first + i * 32 < size) target[counts[keys[i] >> shift & 255] + ranks[i]] = keys[i];
    __syncthreads();
  }
}

// `values` may be `keys` itself. Returns how many distinct values there are.
DEVICE int count_values(const u64* keys, i64 size, double* values, i32* ends) {
  u32 distinct = 0;
  for (i64 i = threadIdx.x; i - threadIdx.x < size; i += THREADS) {
    u64 key = i < size ? keys[i] : LEFT_OUT;
    bool last = key != LEFT_OUT && (i + 1 == size || keys[i + 1] != key);
    u32 lasts = __ballot_sync(ALL_LANES, last), before, total;
    scan_warps(__popc(lasts), before, total);
    u32 at = distinct + before + __popc(lasts & lanes_before());
    if (last) values[at] = value_of(key), ends[at] = i + 1;
    distinct += total;
    __syncthreads();
  }
  return distinct;
}

DEVICE double edge_between(double low, double high) {
  constexpr double LARGEST = 0x1.fffffffffffffp1023;
  double middle = low / 2 + high / 2, edge = low <= middle && middle < high ? middle : low;
  return high > -LARGEST ? greater(edge, -LARGEST) : edge;
}

// By one warp, whose lanes each ask whether the bin would be full at their value.
DEVICE int cut_evenly(const double* values, const i32* ends, int distinct, i64 max_bins,
                      i64 min_rows, double* edges) {
  auto count_at = [&](int i) { return ends[i] - (i ? ends[i - 1] : 0); };
  i64 total = distinct ? ends[distinct - 1] : 0, heavy_rows = 0, heavy_values = 0;
  bool one_each = distinct <= max_bins;
  if (!one_each) max_bins = greater<i64>(1, lesser(max_bins, total / min_rows));
  double heavy = (double)total / max_bins;
  for (int i = lane(); i < distinct; i += 32)
    if (count_at(i) >= heavy) heavy_rows += count_at(i), ++heavy_values;
  i64 light_rows = total - warp_sum(heavy_rows), light_bins = max_bins - warp_sum(heavy_values);

  int size = 0;
  for (i64 first = 0, binned = 0; first < distinct - 1 && size < max_bins - 1;) {
    int i = lesser<i64>(first + lane(), distinct - 2);
    i64 held = ends[i] - binned;
    double due = count_at(i + 1) >= heavy ? light_rows / 2.0 : light_rows;
    bool full = one_each ? held >= min_rows || (values[i] <= 0 && 0 <= values[i + 1])
                         : count_at(i) >= heavy || held * greater<i64>(light_bins, 1) >= due;
    u32 votes = __ballot_sync(ALL_LANES, full);
    if (!votes) {
      first += 32;
      continue;
    }
    i = first + __ffs(votes) - 1, held = ends[i] - binned;
    if (count_at(i) >= heavy) light_rows -= held - count_at(i);
    else light_rows -= held, --light_bins;
    if (lane() == 0) edges[size] = edge_between(values[i], values[i + 1]);
    ++size, binned += held, first = i + 1;
  }
  if (lane() == 0) edges[size] = infinity();
  return size + 1;
}

KERNEL_FOR(3) survey_features(Survey survey) {
  Summary& summary = survey.summaries[blockIdx.x];
  u64 *keys = survey.sample + blockIdx.x * survey.size;
  u64 *spare = survey.spare + blockIdx.x * survey.size;
  double* values = (double*)keys;
  i32* ends = survey.ends + blockIdx.x * survey.size;
  for (u32 bytes = make_keys(survey, keys, summary); bytes; bytes &= bytes - 1) {
    sort_by_byte(keys, spare, survey.size, 8 * (__ffs(bytes) - 1));
    u64* sorted = spare;
    spare = keys, keys = sorted;
  }
  int distinct = count_values(keys, survey.size, values, ends);
  if (warp() > 0) return;
  int edges = 0, missing_bins = atomicAdd(&summary.missing, 0) || survey.zero_as_missing;
  if (summary.max_bins)
    edges = cut_evenly(values, ends, distinct, summary.max_bins - missing_bins, survey.min_rows,
                       survey.edges + blockIdx.x * survey.most_edges);
  if (lane() > 0) return;
  summary.distinct = distinct, summary.edges = edges;
  if (distinct) summary.low = values[0], summary.high = values[distinct - 1];
}
