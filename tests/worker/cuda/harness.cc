#undef _FORTIFY_SOURCE  // It refuses a longjmp() to another stack.

#include "tests/worker/cuda/harness.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <span>
#include <stdexcept>

// NOLINTBEGIN(bugprone-reserved-identifier)
#define __host__
#define __device__
#define __shared__ static
#define __syncthreads harness::SyncThreads
#define __shfl_xor_sync harness::ShuffleXor
#define threadIdx harness::thread_index
#define blockIdx harness::block_index
#define blockDim harness::block_size
// NOLINTEND(bugprone-reserved-identifier)

#include "worker/kernels/cuda/attention.cuh"
#include "worker/kernels/cuda/convolution.cuh"
#include "worker/kernels/cuda/delta_rule.cuh"
#include "worker/kernels/cuda/grouped_product.cuh"
#include "worker/kernels/cuda/routing.cuh"
#include "worker/kernels/cuda/rows.cuh"

namespace canvass::harness {

Index thread_index, block_index, block_size;

namespace {

enum class State { kAtShuffle, kAtBarrier, kDone };

struct Fiber {
  State state = State::kDone;
  bool started = false;
  jmp_buf place;
  float offered = 0, received = 0;
  int distance = 0;
  std::array<char, 32 << 10> stack;
};

std::array<Fiber, cuda::kMaxThreads> fibers;
jmp_buf scheduler;
const std::function<void()>* body = nullptr;

// swapcontext() would do, but makes a system call each time.
[[gnu::noinline]] void Yield(State state) {
  Fiber& fiber = fibers[thread_index.x];
  fiber.state = state;
  if (_setjmp(fiber.place) == 0) _longjmp(scheduler, 1);
}

void FiberMain() {
  while (true) {
    (*body)();
    Yield(State::kDone);
  }
}

[[gnu::noinline]] void Resume(Fiber& fiber) {
  thread_index.x = &fiber - fibers.data();
  if (_setjmp(scheduler) != 0) return;
  if (fiber.started) _longjmp(fiber.place, 1);
  fiber.started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = fiber.stack.size()};
  context.uc_link = nullptr;
  makecontext(&context, FiberMain, 0);
  setcontext(&context);
}

// The state that they all share.
State Common(std::span<const Fiber> threads) {
  const State state = threads[0].state;
  if (std::ranges::all_of(threads, [&](const Fiber& f) { return f.state == state; })) return state;
  for (Fiber& fiber : fibers) fiber.started = false;
  throw std::logic_error("threads diverge at a barrier or a shuffle");
}

// Until it ends or meets a barrier.
void RunWarp(std::span<Fiber> warp, bool descending) {
  while (true) {
    for (int i = 0; i < cuda::kWarp; ++i) Resume(warp[descending ? cuda::kWarp - 1 - i : i]);
    if (Common(warp) != State::kAtShuffle) return;
    for (int i = 0; i < cuda::kWarp; ++i) warp[i].received = warp[i ^ warp[i].distance].offered;
  }
}

}  // namespace

void SyncThreads() { Yield(State::kAtBarrier); }

float ShuffleXor(unsigned /*mask*/, float value, int distance) {
  Fiber& fiber = fibers[thread_index.x];
  fiber.offered = value;
  fiber.distance = distance;
  Yield(State::kAtShuffle);
  return fiber.received;
}

void RunGrid(int64_t blocks, int threads, const std::function<void()>& kernel) {
  if (threads < 1 || threads > cuda::kMaxThreads || threads % cuda::kWarp != 0) {
    throw std::logic_error("a block must be whole warps, within the launch bounds");
  }
  body = &kernel;
  block_size.x = threads;
  const std::span<Fiber> block = std::span(fibers).first(threads);
  for (block_index.x = 0; block_index.x < blocks; ++block_index.x) {
    const bool descending = block_index.x % 2 == 1;
    do {
      for (int first = 0; first < threads; first += cuda::kWarp) {
        RunWarp(block.subspan(descending ? threads - cuda::kWarp - first : first, cuda::kWarp),
                descending);
      }
    } while (Common(block) != State::kDone);
  }
}

void Launch(const cuda::Call& call) {
  std::visit(
      [](const auto& arguments) {
        const cuda::Geometry grid = cuda::Grid(arguments);
        RunGrid(grid.blocks, grid.threads, [&] { cuda::Run(arguments); });
      },
      call);
}

}  // namespace canvass::harness
