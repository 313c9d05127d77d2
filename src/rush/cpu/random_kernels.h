#pragma once

// Turns blocks of raw draws into distributions. Every instruction set gives the same bits.

#include <cstdint>

#include "rush/cpu/isa.h"

namespace rush::cpu {

/// Each function works on whole multiples of this many values, so its buffers must have room for that.
inline constexpr int64_t kRandomGranule = 32;

template <class T>
struct RandomKernels {
  /// start + width * u, rounded once, for u in [0, 1). A float takes 24 bits of one draw, and a double 53 of two.
  void (*uniform)(T* values, const uint32_t* draws, int64_t count, T start, T width);

  // The others replace values from [0, 1).

  /// Box and Muller's method. In each run of 16, the first eight give radii and the last eight angles.
  void (*normal)(T* values, int64_t count, T mean, T deviation);
  void (*exponential)(T* values, int64_t count, T rate);
  void (*bernoulli)(T* values, int64_t count, T probability);
};

RUSH_DECLARE_PER_ISA(template <class T> const RandomKernels<T>& random_kernels();)

}  // namespace rush::cpu
