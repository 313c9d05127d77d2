#pragma once

#include <cstdint>

#include "rush/core/function_ref.h"

namespace rush::cpu {

/// The number of cheap operations, such as additions, that pays for handing work to another thread.
inline constexpr int64_t kGrain = 32768;

/// The grain for items that each cost about `cost` cheap operations.
constexpr int64_t grain_for(int64_t cost) { return cost >= kGrain ? 1 : kGrain / (cost > 0 ? cost : 1); }

int thread_count();
void set_thread_count(int count);

/// The most threads that a parallel_for() called from here would use: 1 inside another.
int available_threads();

namespace detail {
void run_in_parallel(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body);
}

/// Calls body(begin, end) on ranges that together cover [0, count), and returns when all are done.
///
/// Every `begin` is a multiple of `grain`, but which ranges are joined depends on the threads. For a result that does
/// not, give each grain its own partial result and combine those in order. Past one grain the work is a
/// LongComputation, so `body` should touch raw memory and no Tensor handle. An exception from `body` is rethrown here.
/// A nested call, or one made while the pool serves another thread, runs on the calling thread.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  if (count > grain) {
    detail::run_in_parallel(count, grain, body);
  } else if (count > 0) {
    body(int64_t{0}, count);
  }
}

}  // namespace rush::cpu
