// What every kernel shares. `sources.py` puts the integer types, the constants of `geometry.py` and
// the grower's records before this, and gives Python the layout of each struct declared here.

#define KERNEL extern "C" __global__ __launch_bounds__(THREADS) void
// A kernel that asks for the registers that leave room for this many blocks on a processor.
#define KERNEL_FOR(blocks) extern "C" __global__ __launch_bounds__(THREADS, blocks) void
#define DEVICE static __device__ __forceinline__
#ifndef DYNAMIC_SHARED
#define DYNAMIC_SHARED(type, name) extern __shared__ __align__(16) type name[]
#endif

constexpr u32 ALL_LANES = 0xffffffffu;

DEVICE int lane() { return threadIdx.x % 32; }
DEVICE int warp() { return threadIdx.x / 32; }
DEVICE u32 lanes_before() { return (1u << lane()) - 1; }
DEVICE i64 grid_thread() { return (i64)blockIdx.x * THREADS + threadIdx.x; }
DEVICE i64 grid_threads() { return (i64)gridDim.x * THREADS; }
DEVICE i64 grid_warp() { return (i64)blockIdx.x * WARPS + warp(); }

// As Python's, these return the first of two equal values.
template <class T> DEVICE T lesser(T a, T b) { return b < a ? b : a; }
template <class T> DEVICE T greater(T a, T b) { return b > a ? b : a; }

DEVICE double infinity() { return __longlong_as_double(0x7ff0000000000000ll); }
DEVICE u64 magnitude_bits(double x) { return __double_as_longlong(x) & 0x7fffffffffffffffll; }
DEVICE void add_atomically(i64* target, i64 value) { atomicAdd((u64*)target, (u64)value); }

template <class T> DEVICE T from_lane(T value, int source) {
  return __shfl_sync(ALL_LANES, value, source);
}

template <class T> DEVICE T warp_sum(T value) {
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
  return value;
}

template <class T> DEVICE T warp_max(T value) {
  for (int step = 16; step; step /= 2)
    value = greater(value, __shfl_xor_sync(ALL_LANES, value, step));
  return value;
}

// The sum over this lane and those before it.
template <class T> DEVICE T warp_scan(T value) {
  for (int step = 1; step < 32; step *= 2) {
    T before = __shfl_up_sync(ALL_LANES, value, step);
    if (lane() >= step) value += before;
  }
  return value;
}

// Given each warp's `count`, the sum over the earlier warps and over the whole block.
DEVICE void scan_warps(u32 count, u32& before, u32& total) {
  __shared__ u32 counts[WARPS];
  if (lane() == 0) counts[warp()] = count;
  __syncthreads();
  before = total = 0;
  for (int other = 0; other < WARPS; ++other) {
    if (other < warp()) before += counts[other];
    total += counts[other];
  }
}

// The draws of `runtime/hashing.py`.
DEVICE u64 draw_bits(u64 stream, u64 key) {
  u64 bits = stream + key * 0x9E3779B97F4A7C15ull;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ull;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBull;
  return bits ^ (bits >> 31);
}

DEVICE double draw_uniform(u64 stream, u64 key) {
  return (double)(i64)(draw_bits(stream, key) >> 11) * 0x1p-53;
}
