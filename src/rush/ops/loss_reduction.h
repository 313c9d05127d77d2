#pragma once

#include <cstdint>

#include "rush/core/error.h"

namespace rush {

/// The values of a loss's `reduction` argument.
inline constexpr int64_t kNoReduction = 0;
inline constexpr int64_t kMeanReduction = 1;
inline constexpr int64_t kSumReduction = 2;

inline void check_loss_reduction(int64_t reduction) {
  check(reduction >= kNoReduction && reduction <= kSumReduction,
        "reduction must be 0 (none), 1 (mean) or 2 (sum), but got {}", reduction);
}

}  // namespace rush
