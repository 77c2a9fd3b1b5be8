// The operations of `runtime/portable_math.py`, in the same order.

namespace portable {

constexpr double LOG2_E = 1.4426950408889634;
constexpr double LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 0x1.a39ef35793c76p-33;
constexpr double ROUNDER = 0x1.8p52;
constexpr i64 ROUNDER_BITS = 0x4338000000000000ll, SQRT_HALF_BITS = 0x3FE6A09E667F3BCDll;

DEVICE double from_bits(u64 bits) { return __longlong_as_double(bits); }

DEVICE double exp(double x) {
  x = x > 710.0 ? 710.0 : x;
  x = x < -746.0 ? -746.0 : x;
  double rounded = x * LOG2_E + ROUNDER, k = rounded - ROUNDER;
  double r = (x - k * LN2_HIGH) - k * LN2_LOW, r2 = r * r, r4 = r2 * r2;
  double low = (1. / 2 + r * (1. / 6)) + r2 * (1. / 24 + r * (1. / 120));
  double middle = (1. / 720 + r * (1. / 5040)) + r2 * (1. / 40320 + r * (1. / 362880));
  double high =
      (1. / 3628800 + r * (1. / 39916800)) + r2 * (1. / 479001600 + r * (1. / 6227020800));
  double series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)));
  i64 power = (u64)__double_as_longlong(rounded) - ROUNDER_BITS, half = power >> 1;
  return series * from_bits((u64)(half + 1023) << 52) * from_bits((u64)(power - half + 1023) << 52);
}

DEVICE double log(double x) {
  bool subnormal = x < 0x1p-1022;
  u64 bits = __double_as_longlong(subnormal ? x * 0x1p54 : x);
  i64 power = (i64)(bits - SQRT_HALF_BITS) >> 52;
  double f = from_bits(bits - ((u64)power << 52)) - 1.0;
  double k = (from_bits(power + ROUNDER_BITS) - ROUNDER) - (subnormal ? 54.0 : 0.0);
  double s = f / (2.0 + f), z = s * s, z2 = z * z, z4 = z2 * z2;
  double low = (2. / 3 + z * (2. / 5)) + z2 * (2. / 7 + z * (2. / 9));
  double middle = (2. / 11 + z * (2. / 13)) + z2 * (2. / 15 + z * (2. / 17));
  double tail = z * (low + z4 * (middle + z4 * (2. / 19 + z * (2. / 21))));
  double half_square = 0.5 * f * f;
  double result = k * LN2_HIGH + (f - (half_square - (s * (half_square + tail) + k * LN2_LOW)));
  result = x < infinity() ? result : x;
  result = x == 0.0 ? -infinity() : result;
  return x < 0.0 ? from_bits(0x7ff8000000000000ull) : result;
}

DEVICE double log1p(double x) {
  double u = 1.0 + x, lost = (x - (u - 1.0)) / u;
  return log(u) + (lost == lost ? lost : 0.0);
}

DEVICE double expm1(double x) {
  double u = exp(x), near_zero = u == 1.0 ? x : (u - 1.0) * (x / log(u));
  return fabs(x) < 1.0 ? near_zero : u - 1.0;
}

DEVICE double softplus(double x) { return (x > 0.0 ? x : 0.0) + log1p(exp(-fabs(x))); }

}  // namespace portable
