#include "rush/cpu/random_kernels.h"

#include <cstring>

#include "rush/cpu/simd/vec.h"

// simd/math.h rounds differently where there is no FMA. A seed must not depend on that, so the logarithm and the sine
// here are Taylor series with plain products and sums.

namespace rush::cpu::RUSH_ISA {
namespace {

using native::kIsFloat;

template <class T>
constexpr int kFractionBits = kIsFloat<T> ? 23 : 52;
/// Its low bits count in ones.
template <class T>
constexpr T kWhole = kIsFloat<T> ? 0x1p23 : 0x1p52;

template <class T>
RUSH_SIMD_INLINE Vec<T> to_number(typename Vec<T>::Bits small_integer) {
  return Vec<T>::from_bits(small_integer | Vec<T>(kWhole<T>).bits()) - kWhole<T>;
}

constexpr double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }

/// 1/first + z/(first + 2) + z^2/(first + 4) + ..., or the same with the factorials of those divisors.
template <int kFirst, int kTerms, bool kFactorials, class T>
RUSH_SIMD_INLINE Vec<T> series(Vec<T> z) {
  constexpr double kCoefficient = 1 / (kFactorials ? factorial(kFirst) : kFirst);
  if constexpr (kTerms == 1) {
    return kCoefficient;
  } else {
    return kCoefficient + z * series<kFirst + 2, kTerms - 1, kFactorials>(z);
  }
}

/// -log(1 - u). The subtraction is exact for a uniform draw.
template <class T>
RUSH_SIMD_INLINE Vec<T> standard_exponential(Vec<T> u) {
  using V = Vec<T>;
  const V x = 1 - u;
  const auto halvings = (V(1.4142135623730951).bits() - x.bits()) >> kFractionBits<T>;
  const V f = V::from_bits(x.bits() + (halvings << kFractionBits<T>)) - 1;
  const V s = f / (f + 2);
  const V z = s * s;
  // log(1 + f) = 2 atanh(s), and 2s = f - sf.
  const V logarithm = f - s * (f - 2 * z * series<3, kIsFloat<T> ? 4 : 10, false>(z));
  return to_number<T>(halvings) * 0.6931471805599453 - logarithm;
}

template <class T>
struct Direction {
  Vec<T> cosine;
  Vec<T> sine;
};

template <class T>
RUSH_SIMD_INLINE Direction<T> direction(Vec<T> turns) {
  using V = Vec<T>;
  const V shifted = 4 * turns + kWhole<T>;
  const V quarters = shifted - kWhole<T>;
  // The first part of pi / 2 is short enough for an exact product.
  const V r = (turns * 6.283185307179586 - quarters * 0x1.921f8p0) - quarters * 3.1749394278692313e-06;
  const V z = -r * r;
  const V sine = r + r * z * series<3, kIsFloat<T> ? 4 : 8, true>(z);
  const V cosine = 1 + z * series<2, kIsFloat<T> ? 5 : 8, true>(z);
  const Mask<T> is_odd = {-native::as<native::Signed<T>>(shifted.bits() & 1)};
  const auto sign = [](auto count) { return (count >> 1) << (8 * sizeof(T) - 1); };
  return {V::from_bits(select(is_odd, sine, cosine).bits() ^ sign(shifted.bits() + 1)),
          V::from_bits(select(is_odd, cosine, sine).bits() ^ sign(shifted.bits()))};
}

template <class T>
RUSH_SIMD_INLINE Vec<T> unit_interval(const uint32_t* draws) {
  const auto bits = native::load<typename Vec<T>::Bits>(draws);
  if constexpr (kIsFloat<T>) {
    const auto integers = native::as<native::Signed<T>>(bits & 0xffffff);
    return Vec<T>(__builtin_convertvector(integers, native::Floats)) * 0x1p-24;
  } else {
    return to_number<T>(bits & 0x1fffff) * 0x1p-21 + to_number<T>(bits >> 32) * 0x1p-53;
  }
}

template <class T>
void uniform(T* values, const uint32_t* draws, int64_t count, T start, T width) {
  const bool needs_library = !kHasFma && start != 0;
  for (int64_t i = 0; i < count; i += Vec<T>::size) {
    const Vec<T> u = unit_interval<T>(draws + i * (kIsFloat<T> ? 1 : 2));
    (needs_library ? u : fma(u, width, start)).store(values + i);
  }
  for (int64_t i = 0; needs_library && i < count; ++i) {
    if constexpr (kIsFloat<T>) values[i] = __builtin_fmaf(values[i], width, start);
    if constexpr (!kIsFloat<T>) values[i] = __builtin_fma(values[i], width, start);
  }
}

/// Swaps the second eight of 32 values with the third, so that the widest vector finds 16 radii together.
template <class T>
void swap_middle(T* values) {
  T second[8];
  std::memcpy(second, values + 8, sizeof(second));
  std::memcpy(values + 8, values + 16, sizeof(second));
  std::memcpy(values + 16, second, sizeof(second));
}

template <class T>
void normal(T* values, int64_t count, T mean, T deviation) {
  using V = Vec<T>;
  constexpr int kPairs = V::size > 8 ? 16 : 8;
  for (int64_t run = 0; kPairs == 16 && run < count; run += 32) swap_middle(values + run);
  for (T* run = values; run < values + count; run += 2 * kPairs) {
    for (int i = 0; i < kPairs; i += V::size) {
      const V radius = sqrt(2 * standard_exponential(V::load(run + i)));
      const auto [cosine, sine] = direction(V::load(run + kPairs + i));
      (radius * cosine * deviation + mean).store(run + i);
      (radius * sine * deviation + mean).store(run + kPairs + i);
    }
  }
  for (int64_t run = 0; kPairs == 16 && run < count; run += 32) swap_middle(values + run);
}

template <class T>
void exponential(T* values, int64_t count, T rate) {
  for (T* at = values; at < values + count; at += Vec<T>::size) {
    (standard_exponential(Vec<T>::load(at)) * (1 / rate)).store(at);
  }
}

template <class T>
void bernoulli(T* values, int64_t count, T probability) {
  for (T* at = values; at < values + count; at += Vec<T>::size) select(Vec<T>::load(at) < probability, 1, 0).store(at);
}

}  // namespace

template <class T>
const RandomKernels<T>& random_kernels() {
  static constexpr RandomKernels<T> kKernels{uniform<T>, normal<T>, exponential<T>, bernoulli<T>};
  return kKernels;
}
template const RandomKernels<float>& random_kernels();
template const RandomKernels<double>& random_kernels();

}  // namespace rush::cpu::RUSH_ISA
