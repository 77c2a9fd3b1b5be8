// The formulas of `boosting/objectives/losses.py` and `softmax.py`, operation for operation.

#include "portable_math.cuh"

struct Loss {
  const double* scores;  // (outputs, rows), as are the next two
  double* grad;
  double* hess;
  const double* label;
  const double* weight;     // or null
  const double* constants;  // (outputs, constants_per_output)
  i64 constants_per_output;
  i64 rows;
  i64 outputs;
};

struct Pair {
  double grad;
  double hess;
};

template <Pair formula(double, double, double, const double*)> DEVICE void fill(const Loss& loss) {
  i64 row = grid_thread();
  if (row >= loss.rows) return;
  double label = loss.label[row], weight = loss.weight ? loss.weight[row] : 1.0;
  for (i64 output = 0, at = row; output < loss.outputs; ++output, at += loss.rows) {
    const double* constants = loss.constants + output * loss.constants_per_output;
    Pair pair = formula(loss.scores[at], label, weight, constants);
    loss.grad[at] = weight > 0.0 ? pair.grad : 0.0;
    loss.hess[at] = weight > 0.0 ? pair.hess : 0.0;
  }
}

// Declares the kernel NAME_gradients, and opens the formula that it applies to each row.
#define POINTWISE(name)                                                                  \
  DEVICE Pair name##_formula(double score, double label, double weight, const double*); \
  KERNEL name##_gradients(Loss loss) { fill<name##_formula>(loss); }                     \
  DEVICE Pair name##_formula(double score, double label, double weight, const double* constants)

DEVICE double sign(double x) { return (x > 0.0 ? 1.0 : 0.0) - (x < 0.0 ? 1.0 : 0.0); }

POINTWISE(squared) { return {(score - label) * weight, weight}; }

POINTWISE(absolute) { return {sign(score - label) * weight, weight}; }

POINTWISE(huber) {
  double alpha = constants[0], error = score - label;
  return {(fabs(error) > alpha ? sign(error) * alpha : error) * weight, weight};
}

POINTWISE(fair) {
  double c = constants[0], error = score - label, damping = c / (fabs(error) + c);
  return {error * damping * weight, (constants[1] != 0 ? damping : damping * damping) * weight};
}

POINTWISE(quantile) {
  double alpha = constants[0];
  return {(score >= label ? 1.0 - alpha : -alpha) * weight, weight};
}

POINTWISE(mape) {
  double size = fabs(label) > 1.0 ? fabs(label) : 1.0;
  return {sign(score - label) * (weight / size), weight};
}

POINTWISE(poisson) {
  double caution = constants[0], mean = portable::exp(score);
  return {(mean - label) * weight, mean * caution * weight};
}

POINTWISE(gamma) {
  double ratio = label * portable::exp(-score);
  return {(1.0 - ratio) * weight, ratio * weight};
}

POINTWISE(tweedie) {
  double power = constants[0], pull = label * portable::exp((1.0 - power) * score);
  double push = portable::exp((2.0 - power) * score);
  return {(push - pull) * weight, ((2.0 - power) * push - (1.0 - power) * pull) * weight};
}

POINTWISE(logistic) {
  double sigmoid = constants[0], negative_weight = constants[2], positive_weight = constants[3];
  bool positive = label == constants[1];
  double slope = positive ? sigmoid : -sigmoid;
  double miss = 1.0 / (1.0 + portable::exp(slope * score));
  double pull = miss * ((positive ? positive_weight : negative_weight) * weight);
  return {-slope * pull, sigmoid * sigmoid * (1.0 - miss) * pull};
}

POINTWISE(cross_entropy) {
  double p = 1.0 / (1.0 + portable::exp(-score));
  return {(p - label) * weight, p * (1.0 - p) * weight};
}

POINTWISE(cross_entropy_lambda) {
  if (weight == 1.0) return cross_entropy_formula(score, label, weight, constants);
  score = score < -300.0 ? -300.0 : score;
  double hazard = weight * portable::softplus(score), p = -portable::expm1(-hazard);
  double slope = weight / (1.0 + portable::exp(-score));
  double curvature = slope / (1.0 + portable::exp(score)), excess = 1.0 - label / p;
  double h = excess * curvature + label * portable::exp(-hazard) * (slope / p) * (slope / p);
  return {excess * slope, h > 0.0 ? h : 0.0};
}

KERNEL softmax_gradients(Loss loss) {
  i64 row = grid_thread(), end = loss.outputs * loss.rows;
  if (row >= loss.rows) return;
  double largest = loss.scores[row], total = 0.0;
  for (i64 at = row; at < end; at += loss.rows) largest = greater(largest, loss.scores[at]);
  for (i64 at = row; at < end; at += loss.rows)
    total += loss.grad[at] = portable::exp(loss.scores[at] - largest);
  double inverse = 1.0 / total, weight = loss.weight ? loss.weight[row] : 1.0;
  for (i64 output = 0, at = row; at < end; ++output, at += loss.rows) {
    double p = loss.grad[at] * inverse;
    loss.grad[at] = (loss.label[row] == output ? p - 1.0 : p) * weight;
    loss.hess[at] = loss.constants[0] * p * (1.0 - p) * weight;
  }
}
