// As much of CUDA as the kernels use, for g++. Each thread of a block is a fibre; see runtime.cpp.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define DYNAMIC_SHARED(type, name) type* name = (type*)emulator::dynamic_shared

using std::fabs, std::floor, std::trunc;

struct Dimension {
  unsigned x;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
extern Dimension threadIdx, blockIdx, gridDim;

namespace emulator {

extern void* dynamic_shared;
// Waits for the whole warp, and returns the 32 values that its lanes offered.
const uint64_t* exchange(unsigned mask, uint64_t value);
void wait_for_block();

template <class T> T shuffle(unsigned mask, T value, int source) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8);
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  std::memcpy(&value, exchange(mask, bits) + (source & 31), sizeof value);
  return value;
}

// What a launch needs to know of a kernel: how to call it, and the kind and size of each argument.
struct Entry {
  void (*call)(void**);
  int most_threads;
  int count;
  const int* sizes;  // negative for a floating-point number
};

template <auto kernel> struct Caller;
template <class... Arguments, void (*kernel)(Arguments...)> struct Caller<kernel> {
  static constexpr int count = sizeof...(Arguments);
  static constexpr int sizes[] = {
      (std::is_floating_point_v<Arguments> ? -1 : 1) * (int)sizeof(Arguments)...};
  template <size_t... i> static void unpack(void** values, std::index_sequence<i...>) {
    kernel(*(Arguments*)values[i]...);
  }
  static void call(void** values) { unpack(values, std::index_sequence_for<Arguments...>{}); }
};

template <auto kernel> constexpr Entry entry(int most_threads) {
  return {Caller<kernel>::call, most_threads, Caller<kernel>::count, Caller<kernel>::sizes};
}

}  // namespace emulator

inline void __syncthreads() { emulator::wait_for_block(); }
inline void __syncwarp() { emulator::exchange(~0u, 0); }

template <class T> T __shfl_sync(unsigned mask, T value, int source) {
  return emulator::shuffle(mask, value, source);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int flipped) {
  return emulator::shuffle(mask, value, threadIdx.x ^ flipped);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned step) {
  return emulator::shuffle(mask, value, threadIdx.x % 32 < step ? threadIdx.x : threadIdx.x - step);
}
inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const uint64_t* votes = emulator::exchange(mask, vote);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= (unsigned)votes[lane] << lane;
  return bits;
}

inline unsigned __match_any_sync(unsigned mask, unsigned value) {
  const uint64_t* values = emulator::exchange(mask, value);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= (unsigned)(values[lane] == value) << lane;
  return bits;
}

// Fibres change only at barriers and shuffles, so plain operations are atomic.
template <class T> T atomicAdd(T* target, T value) {
  return std::exchange(*target, *target + value);
}
template <class T> T atomicOr(T* target, T value) {
  return std::exchange(*target, *target | value);
}
template <class T> T atomicMax(T* target, T value) {
  return std::exchange(*target, value > *target ? value : *target);
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  uint64_t bytes = (uint64_t)high << 32 | low;
  auto pick = [&](int i) { return (bytes >> (selector >> 4 * i & 7) * 8 & 255) << 8 * i; };
  return pick(0) | pick(1) | pick(2) | pick(3);
}
