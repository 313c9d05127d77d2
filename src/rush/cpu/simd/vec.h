#pragma once

// Vectors of float and double at the native width, for files in cpu/kernels_simd/. No pointer needs any alignment.

#include <concepts>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "rush/cpu/simd/native.h"

namespace rush::cpu::RUSH_ISA {

template <class T>
concept HalfType = std::same_as<T, Float16> || std::same_as<T, BFloat16>;

/// A truth value for each lane of a Vec<T>.
template <class T>
struct Mask {
  native::Signed<T> lanes;

  /// Bit i is lane i.
  uint32_t bits() const { return native::lane_bits<T>(lanes); }

  friend Mask operator&(Mask a, Mask b) { return {a.lanes & b.lanes}; }
  friend Mask operator|(Mask a, Mask b) { return {a.lanes | b.lanes}; }
  friend Mask operator^(Mask a, Mask b) { return {a.lanes ^ b.lanes}; }
  friend Mask operator!(Mask a) { return {~a.lanes}; }
  // These let a formula read the same for bool. Both sides are always evaluated.
  friend Mask operator&&(Mask a, Mask b) { return a & b; }
  friend Mask operator||(Mask a, Mask b) { return a | b; }
  friend Mask operator!=(Mask a, Mask b) { return a ^ b; }

  friend bool any(Mask mask) { return mask.bits() != 0; }
  friend bool all(Mask mask) { return mask.bits() == (1U << native::kLanes<T>)-1; }
};

template <std::floating_point T>
struct Vec {
  using Element = T;
  using Native = native::Vector<T>;
  using Bits = native::Unsigned<T>;
  static constexpr int size = native::kLanes<T>;

  Native lanes;

  Vec() = default;
  Vec(Native value) : lanes(value) {}
  /// The number in every lane. Subtracting zero keeps -0, and costs nothing.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Vec(Number value) : lanes(static_cast<T>(value) - Native{}) {}

  /// 0, 1, 2, ...
  static Vec iota() { return native::lane_numbers<T>(); }
  static Vec from_bits(Bits bits) { return native::as<Native>(bits); }
  Bits bits() const { return native::as<Bits>(lanes); }
  T operator[](int lane) const { return lanes[lane]; }

  static Vec load(const T* source) { return native::load<Native>(source); }
  void store(T* target) const { std::memcpy(target, &lanes, sizeof(lanes)); }

  // These touch only the first `count` elements, where 0 <= count <= size.
  RUSH_SIMD_INLINE static Vec load(const T* source, int64_t count, Vec fill = 0) {
    return native::load_first<T>(source, static_cast<int>(count), fill.lanes);
  }
  RUSH_SIMD_INLINE void store(T* target, int64_t count) const {
    native::store_first<T>(target, static_cast<int>(count), lanes);
  }

  // A Vec<float> also loads from and stores to the half types.
  template <HalfType Half>
  RUSH_SIMD_INLINE static Vec load(const Half* source) {
    return native::widen(native::load<native::Halves>(source), Half{});
  }
  template <HalfType Half>
  RUSH_SIMD_INLINE void store(Half* target) const {
    const native::Halves halves = native::narrow(lanes, Half{});
    std::memcpy(static_cast<void*>(target), &halves, sizeof(halves));
  }
  template <HalfType Half>
  RUSH_SIMD_INLINE static Vec load(const Half* source, int64_t count, Vec fill = 0) {
    native::Halves halves{};
    native::copy_short<sizeof(halves), 2>(&halves, source, 2 * count);
    return native::select<T>((iota() < count).lanes, native::widen(halves, Half{}), fill.lanes);
  }
  template <HalfType Half>
  RUSH_SIMD_INLINE void store(Half* target, int64_t count) const {
    const native::Halves halves = native::narrow(lanes, Half{});
    native::copy_short<sizeof(halves), 2>(target, &halves, 2 * count);
  }

  friend Vec operator-(Vec a) { return -a.lanes; }
  friend Vec operator+(Vec a, Vec b) { return a.lanes + b.lanes; }
  friend Vec operator-(Vec a, Vec b) { return a.lanes - b.lanes; }
  friend Vec operator*(Vec a, Vec b) { return a.lanes * b.lanes; }
  friend Vec operator/(Vec a, Vec b) { return a.lanes / b.lanes; }
  Vec& operator+=(Vec other) { return *this = *this + other; }
  Vec& operator-=(Vec other) { return *this = *this - other; }
  Vec& operator*=(Vec other) { return *this = *this * other; }
  Vec& operator/=(Vec other) { return *this = *this / other; }

  friend Mask<T> operator==(Vec a, Vec b) { return {native::as<native::Signed<T>>(a.lanes == b.lanes)}; }
  friend Mask<T> operator!=(Vec a, Vec b) { return {native::as<native::Signed<T>>(a.lanes != b.lanes)}; }
  friend Mask<T> operator<(Vec a, Vec b) { return {native::as<native::Signed<T>>(a.lanes < b.lanes)}; }
  friend Mask<T> operator<=(Vec a, Vec b) { return {native::as<native::Signed<T>>(a.lanes <= b.lanes)}; }
  friend Mask<T> operator>(Vec a, Vec b) { return b < a; }
  friend Mask<T> operator>=(Vec a, Vec b) { return b <= a; }

  /// a * b + c, rounded once if kHasFma.
  friend Vec fma(Vec a, Vec b, Vec c) { return native::fma<T>(a.lanes, b.lanes, c.lanes); }
  friend Vec sqrt(Vec x) { return native::sqrt<T>(x.lanes); }
  friend Vec abs(Vec x) { return from_bits(x.bits() & ~Vec(-0.0).bits()); }
  friend Vec copysign(Vec magnitude, Vec sign) {
    return from_bits(abs(magnitude).bits() | (sign.bits() & Vec(-0.0).bits()));
  }

  friend Vec floor(Vec x) { return native::round<T, native::Rounding::Down>(x.lanes); }
  friend Vec ceil(Vec x) { return native::round<T, native::Rounding::Up>(x.lanes); }
  friend Vec trunc(Vec x) { return native::round<T, native::Rounding::TowardZero>(x.lanes); }
  /// Ties go to the even neighbour, unlike in std::round.
  friend Vec round(Vec x) { return native::round<T, native::Rounding::NearestEven>(x.lanes); }

  friend Mask<T> isnan(Vec x) { return x != x; }  // NOLINT(misc-redundant-expression)
  friend Mask<T> isinf(Vec x) { return abs(x) == __builtin_inf(); }
  friend Mask<T> isfinite(Vec x) { return abs(x) < __builtin_inf(); }
  friend Mask<T> signbit(Vec x) { return copysign(Vec(1), x) < 0; }

  /// One instruction each. They give `b` if either is NaN, so fast_max(limit, x) keeps a NaN in x.
  friend Vec fast_max(Vec a, Vec b) { return native::larger<T>(a.lanes, b.lanes); }
  friend Vec fast_min(Vec a, Vec b) { return native::smaller<T>(a.lanes, b.lanes); }
  /// NaN if either is.
  friend Vec maximum(Vec a, Vec b) { return native::select<T>(isnan(b).lanes, b.lanes, fast_max(b, a).lanes); }
  friend Vec minimum(Vec a, Vec b) { return native::select<T>(isnan(b).lanes, b.lanes, fast_min(b, a).lanes); }
};

template <class T>
RUSH_SIMD_INLINE Vec<T> select(Mask<T> mask, std::type_identity_t<Vec<T>> yes, std::type_identity_t<Vec<T>> no) {
  return native::select<T>(mask.lanes, yes.lanes, no.lanes);
}

namespace shuffles {

/// Lane i of the result is lane Pattern::source(i, size) of `a` followed by `b`.
template <class Pattern, class T, int... kLane>
RUSH_SIMD_INLINE Vec<T> apply(Vec<T> a, Vec<T> b, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(a.lanes, b.lanes, Pattern::source(kLane, Vec<T>::size)...);
}
template <class Pattern, class T>
RUSH_SIMD_INLINE Vec<T> apply(Vec<T> a, Vec<T> b) {
  return apply<Pattern>(a, b, std::make_integer_sequence<int, Vec<T>::size>{});
}

template <int kDistance>
struct SwapLanes {
  static constexpr int source(int lane, int /*size*/) { return lane ^ kDistance; }
};

/// The even (0) or odd (1) blocks of kBlock lanes, from each vector in turn.
template <int kBlock, int kOdd>
struct ZipBlocks {
  static constexpr int source(int lane, int size) {
    return (lane & ~kBlock) + (kOdd * kBlock) + ((lane & kBlock) != 0 ? size : 0);
  }
};

/// Within each four lanes, the low (0) or high (1) two, from each vector in turn.
template <int kHigh>
struct ZipQuads {
  static constexpr int source(int lane, int size) {
    return (lane & ~3) + (2 * kHigh) + ((lane & 3) / 2) + ((lane & 1) * size);
  }
};

template <int kDistance, class T, class Combine>
RUSH_SIMD_INLINE T fold(Vec<T> x, Combine combine) {
  if constexpr (kDistance == 0) {
    return x[0];
  } else {
    return fold<kDistance / 2>(combine(x, apply<SwapLanes<kDistance>>(x, x)), combine);
  }
}

template <int kBlock, class T>
RUSH_SIMD_INLINE void transpose_blocks(Vec<T>* rows) {
  if constexpr (kBlock < Vec<T>::size) {
#pragma GCC unroll 16
    for (int row = 0; row < Vec<T>::size; ++row) {
      if ((row & kBlock) != 0) continue;
      const Vec<T> upper = rows[row];
      rows[row] = apply<ZipBlocks<kBlock, 0>>(upper, rows[row + kBlock]);
      rows[row + kBlock] = apply<ZipBlocks<kBlock, 1>>(upper, rows[row + kBlock]);
    }
    transpose_blocks<2 * kBlock>(rows);
  }
}

}  // namespace shuffles

template <class T>
RUSH_SIMD_INLINE T horizontal_sum(Vec<T> x) {
  return shuffles::fold<Vec<T>::size / 2>(x, [](Vec<T> a, Vec<T> b) { return a + b; });
}

/// NaN if any lane is.
template <class T>
RUSH_SIMD_INLINE T horizontal_max(Vec<T> x) {
  const T largest = shuffles::fold<Vec<T>::size / 2>(x, [](Vec<T> a, Vec<T> b) { return fast_max(a, b); });
  return any(isnan(x)) ? static_cast<T>(__builtin_nan("")) : largest;
}

/// Transposes the square of Vec<T>::size rows in place, in registers.
template <class T>
RUSH_SIMD_INLINE void transpose(Vec<T>* rows) {
  using shuffles::apply;
  using shuffles::ZipQuads;
  if constexpr (std::is_same_v<T, float>) {
    // Squares of four come first, because every set interleaves within 128 bits in one instruction.
#pragma GCC unroll 4
    for (int first = 0; first < Vec<T>::size; first += 4) {
      Vec<T>* quad = rows + first;
      const Vec<T> even_low = apply<ZipQuads<0>>(quad[0], quad[2]);
      const Vec<T> even_high = apply<ZipQuads<1>>(quad[0], quad[2]);
      const Vec<T> odd_low = apply<ZipQuads<0>>(quad[1], quad[3]);
      const Vec<T> odd_high = apply<ZipQuads<1>>(quad[1], quad[3]);
      quad[0] = apply<ZipQuads<0>>(even_low, odd_low);
      quad[1] = apply<ZipQuads<1>>(even_low, odd_low);
      quad[2] = apply<ZipQuads<0>>(even_high, odd_high);
      quad[3] = apply<ZipQuads<1>>(even_high, odd_high);
    }
    shuffles::transpose_blocks<4>(rows);
  } else {
    shuffles::transpose_blocks<1>(rows);
  }
}

}  // namespace rush::cpu::RUSH_ISA
