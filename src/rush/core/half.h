#pragma once

#include <bit>
#include <cstdint>

namespace rush {

/// IEEE binary16, as stored. Arithmetic happens in float; the way back rounds to nearest, ties to even.
struct Float16 {
  uint16_t bits;

  Float16() = default;

  explicit Float16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = wide & 0x7fffffffU;
    uint32_t narrow = 0;
    if (magnitude >= 0x47800000U) {  // 65536 or more, or NaN.
      narrow = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
    } else if (magnitude < 0x38800000U) {  // Subnormal: the last place of 0.5 is 2^-24, so the addition rounds.
      narrow = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U;
    } else {
      narrow = (magnitude - (112U << 23) + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
    }
    bits = static_cast<uint16_t>(narrow | ((wide >> 16) & 0x8000U));
  }

  operator float() const {
    const uint32_t magnitude = bits & 0x7fffU;
    uint32_t wide = (magnitude << 13) + (magnitude >= 0x7c00U ? 224U << 23 : 112U << 23);
    if (magnitude < 0x400U) wide = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return std::bit_cast<float>(wide | (static_cast<uint32_t>(bits & 0x8000U) << 16));
  }
};

/// The upper half of a float, as stored.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;

  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const bool is_nan = (wide & 0x7fffffffU) > 0x7f800000U;
    bits = static_cast<uint16_t>(is_nan ? 0x7fc0U : (wide + 0x7fffU + ((wide >> 16) & 1U)) >> 16);
  }

  operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }
};

}  // namespace rush
