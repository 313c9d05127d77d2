#pragma once

#include "rush/cuda/device/arrays.h"

namespace rush::cuda {

/// What a floating element is turned into before it is reduced.
enum class Term : uint8_t { Itself, ZeroForNan, Magnitude, Square };

/// What is made of the number of elements that are not zero.
enum class Tally : uint8_t { Count, Any, All };

/// The operands of the reducers in reductions.cuh, each of which reads those that concern it.
struct ReductionOperands {
  ResultArray result;
  ResultArray second_result;  // The indices of extremes, or the means beside spreads.
  double divisor = 1;
  int64_t length = 0;
  Term term = Term::Itself;
  Tally tally = Tally::Count;
  bool seeks_largest = true;
  bool takes_root = false;
};

}  // namespace rush::cuda
