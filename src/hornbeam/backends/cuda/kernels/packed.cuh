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
  u8* cells;  // (lines, rows, groups_per_line, GROUP)
  Gradient* gradients;
  i64 rows;
  i32 groups;
  i32 groups_per_line;
  i32 gradient_stride;
};

constexpr i64 BIAS = 1ll << FIXED_POINT_BITS;

DEVICE u8* first_row_of(const Packed& packed, int group) {
  int line = group / packed.groups_per_line, place = group % packed.groups_per_line;
  return packed.cells + (line * packed.rows * packed.groups_per_line + place) * GROUP;
}
