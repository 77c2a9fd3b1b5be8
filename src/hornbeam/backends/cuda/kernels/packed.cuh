// The copy of the bins that histograms are built from: GROUP bytes of a row side by side.
//
// A byte is a strip. A narrow feature is one strip; a wide one is several, each with the bins of
// one range and a spare value for the rest.

struct Strip {
  const u8* cells;
  i64 offset;  // of its first bin in a histogram
  i32 first_bin;
  i32 num_bins;  // 0 for the padding of the last group
  i32 wide;
};

// Fixed point, plus BIAS so that neither is negative.
struct alignas(8) Gradient {
  u32 grad;
  u32 hess;
};

struct Packed {
  const Strip* strips;
  u8* cells;  // (pairs of groups, rows, LINE)
  Gradient* gradients;
  i64 rows;
  i32 groups;
  i32 gradient_stride;
};

// Memory is fetched this many bytes at a time.
constexpr i64 LINE = 2 * GROUP;
constexpr i64 BIAS = 1ll << FIXED_POINT_BITS;

DEVICE u8* first_row_of(const Packed& packed, int group) {
  return packed.cells + group / 2 * packed.rows * LINE + group % 2 * GROUP;
}
