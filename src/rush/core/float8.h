#pragma once

#include <bit>
#include <cstdint>

namespace rush {

/// Which codes of a float8 format are not numbers, and so what becomes of a value that is too large.
enum class Float8Specials : uint8_t {
  Ieee,          // Infinities and NaNs have the top exponent. Overflow gives infinity.
  Finite,        // "fn": only a magnitude of all ones is NaN. Overflow saturates.
  UnsignedZero,  // "fnuz": the code of -0 is the one NaN. Overflow gives NaN.
};

/// A sign, an exponent and kFractionBits in one byte, as stored. The way in rounds to nearest, ties to even.
template <int kFractionBits, int kBias, Float8Specials kSpecials>
struct Float8 {
  uint8_t bits;

  Float8() = default;

  explicit Float8(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = wide & 0x7fffffffU;
    const uint32_t sign = (wide >> 24) & 0x80U;
    uint32_t code = 0;
    if (magnitude < kRebias + (1U << 23)) {  // Subnormal: the last place of `big` is ours, so the addition rounds.
      const uint32_t big = kRebias + ((kDroppedBits + 1U) << 23);
      code = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + std::bit_cast<float>(big)) - big;
    } else {
      const uint32_t is_odd = (magnitude >> kDroppedBits) & 1U;
      code = (magnitude - kRebias + (1U << (kDroppedBits - 1)) - 1 + is_odd) >> kDroppedBits;
    }
    if constexpr (kSpecials == Float8Specials::UnsignedZero) {
      if (code != 0) code = code > 0x7fU ? 0x80U : code | sign;
    } else {
      const uint32_t overflow = kSpecials == Float8Specials::Ieee ? kTopExponent : 0x7eU;
      if (code > overflow) code = magnitude > 0x7f800000U ? 0x7fU : overflow;
      code |= sign;
    }
    bits = static_cast<uint8_t>(code);
  }

  operator float() const {
    const uint32_t code = bits & 0x7fU;
    uint32_t wide = (code << kDroppedBits) + kRebias;
    if (code < (1U << kFractionBits)) {
      const auto last_place = std::bit_cast<float>(kRebias - ((kFractionBits - 1U) << 23));
      wide = std::bit_cast<uint32_t>(static_cast<float>(code) * last_place);
    }
    if (kSpecials == Float8Specials::Ieee && code >= kTopExponent) wide = code == kTopExponent ? 0x7f800000U : kNan;
    if (kSpecials == Float8Specials::Finite && code == 0x7fU) wide = kNan;
    if (kSpecials == Float8Specials::UnsignedZero && bits == 0x80U) wide = kNan;
    return std::bit_cast<float>(wide | ((bits & 0x80U) << 24));
  }

 private:
  static constexpr uint32_t kDroppedBits = 23 - kFractionBits;
  static constexpr uint32_t kRebias = (127U - kBias) << 23;
  static constexpr uint32_t kTopExponent = 0x80U - (1U << kFractionBits);
  static constexpr uint32_t kNan = 0x7fc00000U;
};

using Float8E4M3FN = Float8<3, 7, Float8Specials::Finite>;
using Float8E4M3FNUZ = Float8<3, 8, Float8Specials::UnsignedZero>;
using Float8E5M2 = Float8<2, 15, Float8Specials::Ieee>;
using Float8E5M2FNUZ = Float8<2, 16, Float8Specials::UnsignedZero>;

/// A float's exponent alone: 2^(bits - 127), or NaN for 255. It has no sign and no zero.
struct Float8E8M0FNU {
  uint8_t bits;

  Float8E8M0FNU() = default;

  explicit Float8E8M0FNU(float value) {
    const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7fffffffU;
    // A tie goes up, except at 2^-127, which looks like one but is exactly code 0.
    const uint32_t code = magnitude == kSmallest ? 0 : (magnitude + kSmallest) >> 23;
    bits = static_cast<uint8_t>(code > 0xffU ? 0xffU : code);
  }

  operator float() const {
    if (bits == 0xffU) return __builtin_nanf("");
    return std::bit_cast<float>(bits == 0 ? kSmallest : uint32_t{bits} << 23);
  }

 private:
  static constexpr uint32_t kSmallest = 0x400000U;
};

}  // namespace rush
