// Runs a kernel's threads as fibers, and checks each of their loads and stores.
#undef _FORTIFY_SOURCE  // Its longjmp() refuses to change stacks.

#include <sys/mman.h>
#include <ucontext.h>

#include <array>
#include <cmath>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <optional>

#include "machine.h"
#include "rush/core/half.h"

StandinPosition standin_position;

namespace standin {
namespace {

constexpr size_t kStackBytes = 128 * 1024;
constexpr int kWarpSize = 32;
constexpr unsigned long kRubbish = 0xfff5a5a5ffa5a5a5;

enum class State : uint8_t { Ready, AtBarrier, InWarp, Ended };

struct Thread {
  jmp_buf context;
  State state;
  StandinIndex index;
  unsigned warp_mask;
  unsigned long offered;  // To the warp, or as a vote to the block.
  unsigned long received[kWarpSize];
};

/// All that a kernel may reach besides device memory and its own module.
struct Block {
  Thread threads[kMostBlockThreads];
  alignas(16) char shared[kMostSharedBytes];
  alignas(16) char arguments[kMostArgumentBytes];
  alignas(16) char stacks[kMostBlockThreads][kStackBytes];
};

Block* block = nullptr;
int fiber_count = 0;
jmp_buf scheduler;
Thread* running = nullptr;
const Launch* launch = nullptr;
std::optional<Fault> fault;

void yield(State state) {
  running->state = state;
  if (_setjmp(running->context) == 0) _longjmp(scheduler, 1);
}

void run_fiber() {
  for (;;) {
    yield(State::Ended);
    launch->module->kernel.run(block->arguments);
  }
}

[[gnu::noinline]] void resume(Thread& thread) {
  running = &thread;
  standin_position.thread = thread.index;
  standin_position.lane = static_cast<int>(&thread - block->threads) % kWarpSize;
  if (_setjmp(scheduler) == 0) _longjmp(thread.context, 1);
}

/// A fiber runs one thread of each block, for as long as no kernel faults.
[[gnu::noinline]] void start_fiber(int index) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {block->stacks[index], 0, kStackBytes};
  context.uc_link = nullptr;
  makecontext(&context, run_fiber, 0);
  running = &block->threads[index];
  if (_setjmp(scheduler) == 0) setcontext(&context);
}

[[noreturn]] void stop(CUresult result, const char* what, const void* address, size_t nbytes) {
  char text[200];
  std::snprintf(text, sizeof(text), "%s (%zu bytes at %p) in thread %u of block %u of ", what, nbytes, address,
                standin_position.thread.x, standin_position.block.x);
  fault.emplace(result, text + std::string(launch->module->name));
  _longjmp(scheduler, 1);
}

bool is_within(const void* address, size_t nbytes, const void* begin, size_t size) {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(begin);
  return offset < size && nbytes <= size - offset;
}

void check_access(const void* address, size_t nbytes) {
  const StandinModule& module = *launch->module;
  const bool is_valid = is_within(address, nbytes, block->stacks[running - block->threads], kStackBytes) ||
                        is_within(address, nbytes, block->arguments, launch->arguments.size()) ||
                        is_within(address, nbytes, module.begin, module.end - module.begin) ||
                        is_within(address, nbytes, running->received, sizeof(running->received)) ||
                        is_within(address, nbytes, block->shared, launch->shared_bytes) ||
                        is_within(address, nbytes, &standin_position, sizeof(standin_position)) ||
                        owner_of(address, nbytes) == launch->device || is_pinned(address, nbytes, true);
  if (!is_valid) stop(CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered", address, nbytes);
}

/// Frees the lanes of a warp that have all arrived where `first` waits. False if some are still on their way.
bool release_lanes(Thread* lanes, int count, const Thread& first) {
  const unsigned mask = first.warp_mask;
  unsigned long values[kWarpSize];
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const bool takes_part = lane < count && ((mask >> lane) & 1U) != 0 && lanes[lane].state != State::Ended;
    if (takes_part && (lanes[lane].state != State::InWarp || lanes[lane].warp_mask != mask)) return false;
    values[lane] = takes_part ? lanes[lane].offered : kRubbish;
  }
  for (int lane = 0; lane < count; ++lane) {
    if (((mask >> lane) & 1U) == 0 || lanes[lane].state != State::InWarp) continue;
    std::memcpy(lanes[lane].received, values, sizeof(values));
    lanes[lane].state = State::Ready;
  }
  return true;
}

/// Runs a warp until each lane has ended or waits for the block. So warps drift apart as far as they ever can.
void run_warp(Thread* lanes, int count, bool is_backwards) {
  for (bool has_moved = true; has_moved;) {
    has_moved = false;
    for (int i = 0; i < count; ++i) {
      Thread& thread = lanes[is_backwards ? count - 1 - i : i];
      if (thread.state == State::Ready) resume(thread);
      if (fault) return;
    }
    for (int lane = 0; lane < count; ++lane) {
      if (lanes[lane].state == State::InWarp) has_moved |= release_lanes(lanes, count, lanes[lane]);
    }
  }
  for (int lane = 0; lane < count; ++lane) {
    if (lanes[lane].state != State::InWarp) continue;
    fault.emplace(CUDA_ERROR_LAUNCH_TIMEOUT,
                  std::string("a warp waits for a lane that never comes, in ") + launch->module->name);
  }
}

/// The order of threads changes from one barrier to the next, and between blocks, so that a kernel cannot rely on it.
void run_block(int count, bool is_backwards) {
  std::memset(launch->module->shared_begin, 0xff, launch->module->end - launch->module->shared_begin);
  std::memset(block->shared, 0xff, launch->shared_bytes);
  for (int i = 0; i < count; ++i) block->threads[i].state = State::Ready;
  const int warps = (count + kWarpSize - 1) / kWarpSize;
  for (int waiting = count; waiting > 0; is_backwards = !is_backwards) {
    for (int i = 0; i < warps && !fault; ++i) {
      const int first = (is_backwards ? warps - 1 - i : i) * kWarpSize;
      run_warp(block->threads + first, std::min(kWarpSize, count - first), is_backwards);
    }
    if (fault) return;
    waiting = 0;
    unsigned long votes = 0;
    for (int i = 0; i < count; ++i)
      votes += block->threads[i].state == State::AtBarrier ? block->threads[i].offered : 0;
    for (int i = 0; i < count; ++i) {
      if (block->threads[i].state != State::AtBarrier) continue;
      block->threads[i].state = State::Ready;
      block->threads[i].received[0] = votes;
      ++waiting;
    }
  }
}

StandinIndex position_in(StandinIndex size, size_t index) {
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

}  // namespace

void run_kernel(const Launch& work) {
  if (block == nullptr) {
    block = static_cast<Block*>(
        mmap(nullptr, sizeof(Block), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  }
  const auto threads = static_cast<int>(work.block.x * work.block.y * work.block.z);
  while (fiber_count < threads) start_fiber(fiber_count++);
  launch = &work;
  std::memcpy(block->arguments, work.arguments.data(), work.arguments.size());
  for (int i = 0; i < threads; ++i) block->threads[i].index = position_in(work.block, i);
  standin_position = {.block_size = work.block, .grid_size = work.grid, .dynamic_shared_memory = block->shared};
  const size_t blocks = size_t{work.grid.x} * work.grid.y * work.grid.z;
  for (size_t i = 0; i < blocks && !fault; ++i) {
    // The even blocks go up, and then the odd ones down.
    const size_t index = 2 * i < blocks ? 2 * i : 2 * (blocks - i) - 1;
    standin_position.block = position_in(work.grid, index);
    run_block(threads, i % 2 == 1);
  }
  if (!fault) return;
  fiber_count = 0;
  const Fault found = *fault;
  fault.reset();
  throw found;
}

}  // namespace standin

using standin::running;

extern "C" {

int standin_meet_block(bool vote) {
  running->offered = vote ? 1 : 0;
  yield(standin::State::AtBarrier);
  return static_cast<int>(running->received[0]);
}

const unsigned long* standin_meet_warp(unsigned mask, unsigned long value) {
  if (((mask >> standin_position.lane) & 1U) == 0) {
    standin::stop(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a lane is not in its own mask", nullptr, 0);
  }
  running->warp_mask = mask;
  running->offered = value;
  yield(standin::State::InWarp);
  return running->received;
}

float standin_from_float16(unsigned short bits) { return std::bit_cast<rush::Float16>(bits); }
unsigned short standin_to_float16(float value) { return rush::Float16(value).bits; }
unsigned short standin_to_bfloat16(float value) { return rush::BFloat16(value).bits; }

/// CUDA has this and the C library does not. It is bisection, which owes nothing to the code under test.
double erfinv(double y) {
  if (!(std::abs(y) < 1)) return std::abs(y) == 1 ? y * INFINITY : NAN;
  double low = std::abs(y) * 0.88;
  double high = std::min(6.0, std::abs(y) * 6.1);
  for (int step = 0; step < 64; ++step) {
    const double middle = (low + high) / 2;
    const bool is_below = std::abs(y) < 0.5 ? std::erf(middle) < std::abs(y) : std::erfc(middle) > 1 - std::abs(y);
    (is_below ? low : high) = middle;
  }
  return std::copysign(low, y);
}
float erfinvf(float y) { return static_cast<float>(erfinv(y)); }

// NOLINTBEGIN(bugprone-reserved-identifier): g++ calls these for -fsanitize=kernel-address,bounds,alignment.
#define STANDIN_CHECK(size)                                                                 \
  void __asan_load##size##_noabort(void* address) { standin::check_access(address, size); } \
  void __asan_store##size##_noabort(void* address) { standin::check_access(address, size); }
STANDIN_CHECK(1)
STANDIN_CHECK(2)
STANDIN_CHECK(4)
STANDIN_CHECK(8)
STANDIN_CHECK(16)
void __asan_loadN_noabort(void* address, size_t nbytes) { standin::check_access(address, nbytes); }
void __asan_storeN_noabort(void* address, size_t nbytes) { standin::check_access(address, nbytes); }
void __asan_handle_no_return() {}
void __asan_before_dynamic_init(const char* /*module*/) {}
void __asan_after_dynamic_init() {}
void __ubsan_handle_out_of_bounds(void* /*array*/, void* index) {
  standin::stop(CUDA_ERROR_ILLEGAL_ADDRESS, "an array's index is out of bounds", index, 0);
}
void __ubsan_handle_type_mismatch_v1(void* /*type*/, void* address) {
  standin::stop(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address", address, 0);
}
// NOLINTEND(bugprone-reserved-identifier)
}
