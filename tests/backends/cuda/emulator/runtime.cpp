// Runs a launch on one CPU thread: blocks one after another, and a block's threads as fibres.
//
// A warp runs until all its lanes are at a block barrier or done, and only then the next. So a
// missing barrier shows under some order of blocks, warps and lanes, and the caller chooses it.

#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <random>
#include <vector>

#include "cuda.h"

Dimension threadIdx, blockIdx, gridDim;

namespace emulator {

void* dynamic_shared;

namespace {

constexpr int MOST_THREADS = 1024, STACK_BYTES = 64 << 10;
enum State { READY, AT_WARP, AT_BLOCK, DONE };
enum Order { FORWARD, BACKWARD, SHUFFLED };

struct Fibre {
  void* resume[5];
  State state;
  bool made;
};

Fibre fibres[MOST_THREADS];
void* scheduler[5];
// Lanes read one row of offers while the faster ones already fill the other.
uint64_t offers[2][32];
int turn;
const Entry* running;
void** arguments;
const char* fault;
std::mt19937 generator;

[[gnu::noipa]] void jump(void** target) { __builtin_longjmp(target, 1); }

[[gnu::noipa]] void pause(State state) {
  Fibre& fibre = fibres[threadIdx.x];
  fibre.state = state;
  if (!__builtin_setjmp(fibre.resume)) jump(scheduler);
}

void serve() {
  for (;;) {
    running->call(arguments);
    pause(DONE);
  }
}

[[gnu::noipa]] void resume(int thread) {
  static ucontext_t start;
  static char* stacks = (char*)std::malloc(MOST_THREADS * (STACK_BYTES + 192));
  threadIdx.x = thread;
  if (__builtin_setjmp(scheduler)) return;
  if (fibres[thread].made) jump(fibres[thread].resume);
  fibres[thread].made = true;
  getcontext(&start);
  // The odd spacing spreads the stacks over the cache's sets.
  start.uc_stack = {stacks + thread * (STACK_BYTES + 192), 0, STACK_BYTES};
  makecontext(&start, serve, 0);
  setcontext(&start);
}

std::vector<int> in_order(int count, int order) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  if (order == BACKWARD) std::reverse(numbers.begin(), numbers.end());
  if (order == SHUFFLED) std::shuffle(numbers.begin(), numbers.end(), generator);
  return numbers;
}

int count_in(State state, int first, int count) {
  return std::count_if(fibres + first, fibres + first + count,
                       [=](const Fibre& fibre) { return fibre.state == state; });
}

void run_warp(int first, const std::vector<int>& lanes) {
  for (; !fault; turn ^= 1) {
    for (int lane : lanes)
      if (fibres[first + lane].state != DONE) resume(first + lane);
    int waiting = count_in(AT_WARP, first, 32);
    if (!waiting) return;
    if (waiting < 32) fault = "only some lanes of a warp reached a shuffle or vote";
  }
}

void run_block(int threads, int order) {
  std::vector<int> lanes = in_order(32, order);
  for (int thread = 0; thread < threads; ++thread) fibres[thread].state = READY;
  while (!fault) {
    for (int warp : in_order(threads / 32, order)) run_warp(32 * warp, lanes);
    int waiting = count_in(AT_BLOCK, 0, threads);
    if (!waiting) return;
    if (waiting < threads && !fault) fault = "only some threads of a block reached a barrier";
  }
}

}  // namespace

const uint64_t* exchange(unsigned mask, uint64_t value) {
  if (mask != ~0u) fault = "a shuffle or vote names only some lanes";
  uint64_t* row = offers[turn];
  row[threadIdx.x % 32] = value;
  pause(AT_WARP);
  return row;
}

void wait_for_block() { pause(AT_BLOCK); }

// Returns null, or what went wrong.
extern "C" const char* launch(const Entry* entry, int blocks, int threads, int shared_bytes,
                              void** values, int order) {
  running = entry, arguments = values, fault = nullptr, gridDim.x = blocks;
  dynamic_shared = shared_bytes ? std::malloc(shared_bytes) : nullptr;
  for (int block : in_order(blocks, order)) {
    blockIdx.x = block;
    if (shared_bytes) std::memset(dynamic_shared, 0xA5, shared_bytes);
    run_block(threads, order);
  }
  std::free(dynamic_shared);
  // A fault leaves fibres in the middle of a kernel.
  if (fault)
    for (Fibre& fibre : fibres) fibre.made = false;
  return fault;
}

}  // namespace emulator
