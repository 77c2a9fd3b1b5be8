// The operations of `backends/gain.py`, in the same order.

struct Sums {
  i64 grad;
  i64 hess;
  i64 count;
};

DEVICE Sums operator+(const Sums& a, const Sums& b) {
  return {a.grad + b.grad, a.hess + b.hess, a.count + b.count};
}

DEVICE Sums scan_sums(const Sums& sums) {
  return {warp_scan(sums.grad), warp_scan(sums.hess), warp_scan(sums.count)};
}

DEVICE Sums sums_of_lane(const Sums& sums, int source) {
  return {from_lane(sums.grad, source), from_lane(sums.hess, source),
          from_lane(sums.count, source)};
}

DEVICE double not_allowed() { return -infinity(); }

DEVICE double shrink(double grad, double l1) { return grad - greater(-l1, lesser(grad, l1)); }

DEVICE double free_gain(double grad, double hess, double l1, double l2) {
  double shrunk = shrink(grad, l1);
  return shrunk * shrunk / (hess + l2);
}

DEVICE double gain_at(double output, double grad, double hess, double l1, double l2) {
  return -(2.0 * shrink(grad, l1) * output + (hess + l2) * output * output);
}

DEVICE double leaf_output(double grad, double hess, i64 count, double l2, const Node& parent,
                          const Rules& rules) {
  double output = -shrink(grad, rules.l1) / (hess + l2);
  if (rules.max_delta_step > 0)
    output = greater(-rules.max_delta_step, lesser(output, rules.max_delta_step));
  if (rules.path_smooth > 0) {
    double trust = count / rules.path_smooth;
    output = (output * trust + parent.output) / (trust + 1.0);
  }
  return greater(parent.lower, lesser(output, parent.upper));
}

DEVICE double children_gain(const Sums& sums, double l2, int monotone, const Node& node,
                            const Rules& rules) {
  if (lesser(sums.count, node.count - sums.count) < rules.min_count) return not_allowed();
  double left_grad = sums.grad * rules.grad_unit;
  double right_grad = (node.grad - sums.grad) * rules.grad_unit;
  double left_hess = sums.hess * rules.hess_unit;
  double right_hess = (node.hess - sums.hess) * rules.hess_unit;
  if (lesser(left_hess, right_hess) < rules.min_hessian) return not_allowed();
  if (lesser(left_hess, right_hess) < node.hessian_floor) return not_allowed();
  double l1 = rules.l1;
  if (!rules.constrained)
    return free_gain(left_grad, left_hess, l1, l2) + free_gain(right_grad, right_hess, l1, l2);
  double left = leaf_output(left_grad, left_hess, sums.count, l2, node, rules);
  double right = leaf_output(right_grad, right_hess, node.count - sums.count, l2, node, rules);
  if ((monotone > 0 && left > right) || (monotone < 0 && left < right)) return not_allowed();
  return gain_at(left, left_grad, left_hess, l1, l2) +
         gain_at(right, right_grad, right_hess, l1, l2);
}

DEVICE bool splits_singly(const Feature& feature, const Node& node, const Rules& rules) {
  return feature.num_bins <= rules.max_cat_to_onehot || node.only_bin >= 0;
}
