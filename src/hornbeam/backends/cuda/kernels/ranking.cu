// The gradients of `boosting/objectives/lambdarank.py` and `xendcg.py`, operation for operation.
//
// A warp takes a query. Its lanes share out the terms, but every floating-point sum is added up in
// the CPU's order.

#include "portable_math.cuh"

struct Ranking {
  const double* scores;
  double* grad;  // both are zero beforehand, for the rows that are in no query
  double* hess;
  const double* weight;  // or null
  const u64* rows;       // query q has rows[offsets[q] : offsets[q + 1]]
  const i64* offsets;
  const double* gain;
  const double* best_dcg;
  const double* discounts;
  const i64* keys;
  double* work;  // `fields` numbers for each of `rows`
  i64 fields;
  i64 queries;
};

// One query's part of the work array, as (fields, size).
struct Query {
  const u64* rows;
  double* work;
  int size;
  __device__ double* operator[](int field) const { return work + field * size; }
};

DEVICE Query query_of(const Ranking& all, i64 number) {
  i64 first = all.offsets[number];
  return {all.rows + first, all.work + first * all.fields, (int)(all.offsets[number + 1] - first)};
}

DEVICE void put_gradient(const Ranking& all, u64 row, double grad, double hess) {
  double weight = all.weight ? all.weight[row] : 1.0;
  all.grad[row] = grad * weight, all.hess[row] = hess * weight;
}

// Every lane gets the sum of what the lanes have written to `terms[start:stop]`.
DEVICE double ordered_sum(const double* terms, int start, int stop) {
  __syncwarp();
  double sum = 0.0;
  for (int i = start; i < stop; ++i) sum += terms[i];
  __syncwarp();
  return sum;
}

// Up to PAIR_SIZE there is a column for each cell; after it, one for each place in the ranking.
enum {
  SCORE, GAIN, SIZE, DISCOUNT, TOP_SHARE, TOP_DISCOUNT, TIE_SWAP, POWER, GRAD, HESS,
  PAIR_GRAD, PAIR_HESS, PAIR_SIZE, PLACE_SCORE, PLACE_GAIN, PLACE_MEMBER, PLACE_CELL
};

// A stable sort by falling score: a row's place is the number of rows ahead of it.
DEVICE void rank_rows(const Ranking& all, const Query& query) {
  double* given = query[PAIR_GRAD];
  for (int i = lane(); i < query.size; i += 32) given[i] = all.scores[query.rows[i]];
  __syncwarp();
  for (int i = lane(); i < query.size; i += 32) {
    // Compared as integers, so that even NaNs get places of their own.
    auto key_of = [&](int at) {
      i64 bits = __double_as_longlong(given[at] + 0.0);
      return bits ^ (bits >> 63 & 0x7fffffffffffffffll);
    };
    i64 key = key_of(i);
    int place = 0;
    for (int j = 0; j < query.size; ++j) place += key_of(j) > key || (key_of(j) == key && j < i);
    query[PLACE_SCORE][place] = given[i], query[PLACE_GAIN][place] = all.gain[query.rows[i]];
    query[PLACE_MEMBER][place] = i;
  }
  __syncwarp();
}

DEVICE int make_cells(const Query& query, const double* discounts, i64 top) {
  const double *scores = query[PLACE_SCORE], *gains = query[PLACE_GAIN];
  int count = 0;
  for (int start = 0, stop; start < query.size; start = stop) {
    for (stop = start + 1; stop < query.size && scores[stop] == scores[start];) ++stop;
    double total = 0.0, top_total = 0.0, swaps = 0.0;
    for (int place = stop - 1; place >= start; --place) {
      if (place < top) {
        swaps += (stop - 1 - place) * discounts[place] - total;
        top_total += discounts[place];
      }
      total += discounts[place];
    }
    int size = stop - start;
    double share = 1.0 / size;
    for (int place = start; place < stop; ++place) {
      if (place > start && gains[place] == gains[place - 1]) {
        query[SIZE][count - 1] += 1.0;
      } else {
        query[SCORE][count] = scores[place], query[GAIN][count] = gains[place];
        query[SIZE][count] = 1.0, query[DISCOUNT][count] = total * share;
        query[TOP_SHARE][count] = greater<i64>(lesser<i64>(stop, top) - start, 0) * share;
        query[TOP_DISCOUNT][count] = top_total * share;
        query[TIE_SWAP][count] = size > 1 ? 2.0 * swaps * share / (size - 1) : 0.0;
        query[POWER][count] = query[GRAD][count] = query[HESS][count] = 0.0;
        ++count;
      }
      query[PLACE_CELL][place] = count - 1;
    }
  }
  return count;
}

DEVICE double pair_with_later_cells(const Query& query, int i, int count, double softening,
                                    double steepness) {
  double size = query[SIZE][i], power = query[POWER][i];
  for (int j = i + 1 + lane(); j < count; j += 32) {
    double lead = query[SCORE][i] - query[SCORE][j], gap = query[GAIN][i] - query[GAIN][j];
    double other = query[POWER][j], both = power + other;
    double swap = query[TOP_DISCOUNT][i] - query[TOP_SHARE][i] * query[DISCOUNT][j];
    double effect = fabs(gap) * (lead == 0.0 ? query[TIE_SWAP][i] : swap);
    effect /= both * both * (softening + steepness * lead);
    double push = effect * both * (gap > 0.0 ? other : -power), curvature = effect * power * other;
    query[GRAD][j] += push * size;
    query[HESS][j] += curvature * size;
    query[PAIR_GRAD][j] = push * query[SIZE][j];
    query[PAIR_HESS][j] = curvature * query[SIZE][j];
    query[PAIR_SIZE][j] = fabs(push * query[SIZE][j]);
  }
  // The first three lanes take one sum each.
  double sum = ordered_sum(query[PAIR_GRAD + lesser(lane(), 2)], i + 1, count);
  if (lane() == 0) query[GRAD][i] -= sum;
  if (lane() == 1) query[HESS][i] += sum;
  return from_lane(sum, 2) * size;
}

KERNEL_FOR(2) lambdarank_gradients(Ranking all, i64 top, double sigmoid, i64 normalise) {
  if (grid_warp() >= all.queries) return;
  const Query query = query_of(all, grid_warp());
  rank_rows(all, query);
  int count = from_lane(lane() == 0 ? make_cells(query, all.discounts, top) : 0, 0);
  __syncwarp();
  bool by_distance = normalise && query[SCORE][0] != query[SCORE][count - 1];
  double softening = by_distance ? 0.01 : 1.0, steepness = by_distance ? 1.0 : 0.0;
  double best_dcg = all.best_dcg[grid_warp()], total = 0.0;
  double scale = best_dcg > 0.0 ? sigmoid / best_dcg : 0.0;
  for (int i = 0; scale != 0.0 && i < count - 1 && query[TOP_SHARE][i] != 0.0; ++i) {
    if (__ballot_sync(ALL_LANES, query[POWER][i] < 1e-100)) {
      for (int j = i + lane(); j < count; j += 32)
        query[POWER][j] = portable::exp(sigmoid * (query[SCORE][j] - query[SCORE][i]));
      __syncwarp();
    }
    total += pair_with_later_cells(query, i, count, softening, steepness);
  }
  __syncwarp();
  total *= 2.0 * scale;
  if (normalise && total > 0.0) scale *= portable::log1p(total) * portable::LOG2_E / total;
  for (int place = lane(); place < query.size; place += 32) {
    int cell = query[PLACE_CELL][place];
    put_gradient(all, query.rows[(int)query[PLACE_MEMBER][place]], query[GRAD][cell] * scale,
                 query[HESS][cell] * scale * sigmoid);
  }
}

KERNEL_FOR(2) rank_xendcg_gradients(Ranking all, u64 stream) {
  if (grid_warp() >= all.queries) return;
  const Query query = query_of(all, grid_warp());
  double *chance = query[0], *term = query[1], *total = query[2], largest = -infinity();
  int size = query.size;
  for (int i = lane(); i < size; i += 32) {
    u64 row = query.rows[i];
    largest = greater(largest, chance[i] = all.scores[row]);
    term[i] = all.gain[row] - draw_uniform(stream, all.keys[row]);
  }
  largest = warp_max(largest);
  for (int i = lane(); i < size; i += 32) chance[i] = portable::exp(chance[i] - largest);
  double gains = ordered_sum(term, 0, size), powers = ordered_sum(chance, 0, size);
  for (int i = lane(); i < size; i += 32) {
    chance[i] /= powers;
    total[i] = term[i] = chance[i] - term[i] / gains;
  }
  for (int order = 0; order < 2; ++order) {
    for (int i = lane(); i < size; i += 32) term[i] /= greater(1.0 - chance[i], 1e-15);
    double others = ordered_sum(term, 0, size);
    for (int i = lane(); i < size; i += 32) total[i] += term[i] = chance[i] * (others - term[i]);
  }
  for (int i = lane(); i < size; i += 32)
    put_gradient(all, query.rows[i], total[i], chance[i] * (1.0 - chance[i]));
}
