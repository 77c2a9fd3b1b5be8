// Values as the user gave them: any real type, any strides.

struct RawColumn {
  const u8* cells;
  i64 stride;  // in bytes
  i32 kind;    // NumPy's letter: 'f', 'i', 'u' or 'b'
  i32 size;
};

DEVICE double from_half(u32 bits) {
  u32 exponent = bits >> 10 & 31, fraction = bits & 1023;
  double magnitude = exponent ? (double)((u64)(1024 + fraction) << (exponent - 1)) : fraction;
  magnitude = exponent == 31 ? (fraction ? 0 * infinity() : infinity()) : magnitude * 0x1p-24;
  return bits >> 15 ? -magnitude : magnitude;
}

// Signed types are sign-extended.
DEVICE u64 raw_integer(const RawColumn& column, i64 row) {
  const u8* cell = column.cells + row * column.stride;
  if (column.size == 8) return *(const u64*)cell;
  u64 bits = column.size == 4 ? *(const u32*)cell : column.size == 2 ? *(const u16*)cell : *cell;
  u64 sign = column.kind == 'i' ? 1ull << (8 * column.size - 1) : 0;
  return (bits ^ sign) - sign;
}

DEVICE double raw_value(const RawColumn& column, i64 row) {
  const u8* cell = column.cells + row * column.stride;
  if (column.kind == 'f') {
    if (column.size == 4) return *(const float*)cell;
    return column.size == 8 ? *(const double*)cell : from_half(*(const u16*)cell);
  }
  u64 bits = raw_integer(column, row);
  return column.kind == 'i' ? (double)(i64)bits : (double)bits;
}
