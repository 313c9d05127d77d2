#pragma once

// bfloat16 two vectors at a time, without shuffles: each lane's bits hold a pair of neighbouring numbers.

#include "rush/cpu/simd/vec.h"

namespace rush::cpu::RUSH_ISA {

using PairBits = Vec<float>::Bits;

RUSH_SIMD_INLINE Vec<float> first_of_pairs(PairBits pairs) { return Vec<float>::from_bits(pairs << 16); }
RUSH_SIMD_INLINE Vec<float> second_of_pairs(PairBits pairs) { return Vec<float>::from_bits(pairs & 0xffff0000U); }

/// The upper half of each lane is the nearest bfloat16.
RUSH_SIMD_INLINE PairBits rounded_to_bfloat16(Vec<float> x) {
  const PairBits rounded = x.bits() + 0x7fffU + ((x.bits() >> 16) & 1U);
  return select(isnan(x), Vec<float>::from_bits(PairBits{} + 0x7fc00000U), Vec<float>::from_bits(rounded)).bits();
}

RUSH_SIMD_INLINE PairBits make_pairs(Vec<float> first, Vec<float> second) {
  return (rounded_to_bfloat16(first) >> 16) | (rounded_to_bfloat16(second) & 0xffff0000U);
}

}  // namespace rush::cpu::RUSH_ISA
