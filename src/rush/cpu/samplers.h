#pragma once

// Distributions that are drawn one number at a time.

#include "rush/core/generator.h"

namespace rush::cpu {

/// From [0, 1), with 53 random bits.
inline double next_uniform(RandomStream& stream) {
  return static_cast<double>(stream.engine().next64() & ((uint64_t{1} << 53) - 1)) * 0x1p-53;
}

double next_normal(RandomStream& stream);
double next_poisson(RandomStream& stream, double rate);
double next_gamma(RandomStream& stream, double shape);
double next_binomial(RandomStream& stream, double trials, double probability);

}  // namespace rush::cpu
