#pragma once

// The compiler's vector types at the width of the set being compiled, and the few operations on them that only an
// intrinsic can express. Each also has a portable form, which serves any width on any processor. Kernels use vec.h.

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "rush/core/half.h"

#if RUSH_VECTOR_BYTES == 64 && defined(__AVX512F__)
#define RUSH_SIMD_AVX512
#define RUSH_X86(name) _mm512_##name
#elif RUSH_VECTOR_BYTES == 32 && defined(__AVX2__)
#define RUSH_SIMD_AVX2
#define RUSH_X86(name) _mm256_##name
#elif RUSH_VECTOR_BYTES == 16 && defined(__SSE2__)
#define RUSH_SIMD_SSE2
#define RUSH_X86(name) _mm_##name
#elif RUSH_VECTOR_BYTES == 16 && defined(__aarch64__)
#define RUSH_SIMD_NEON
#endif

#if defined(RUSH_SIMD_AVX512) || defined(RUSH_SIMD_AVX2)
#include <immintrin.h>
#elif defined(RUSH_SIMD_SSE2)
#include <emmintrin.h>
#elif defined(RUSH_SIMD_NEON)
#include <arm_neon.h>
#endif

/// For vector code that is too long for the compiler to inline unasked.
#define RUSH_SIMD_INLINE [[gnu::always_inline]] inline

namespace rush::cpu::RUSH_ISA {

inline constexpr int kVectorBytes = RUSH_VECTOR_BYTES;

/// False where fma() rounds twice.
#if defined(__FMA__) || defined(__aarch64__)
inline constexpr bool kHasFma = true;
#else
inline constexpr bool kHasFma = false;
#endif

namespace native {

template <class T, int kLanes>
struct VectorOf {
  using Type [[gnu::vector_size(sizeof(T) * kLanes)]] = T;
};
template <class T, int kLanes = kVectorBytes / sizeof(T)>
using Vector = typename VectorOf<T, kLanes>::Type;

template <class T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);
template <class T>
inline constexpr bool kIsFloat = std::is_same_v<T, float>;

/// Integers as wide as T. A comparison gives all ones or all zeros in each.
template <class T>
using Signed = Vector<std::conditional_t<kIsFloat<T>, int32_t, int64_t>>;
template <class T>
using Unsigned = Vector<std::conditional_t<kIsFloat<T>, uint32_t, uint64_t>>;

using Floats = Vector<float>;
using Doubles = Vector<double>;
using Halves = Vector<uint16_t, kLanes<float>>;

template <class To, class From>
RUSH_SIMD_INLINE To as(From value) {
  return __builtin_bit_cast(To, value);
}

template <class V>
RUSH_SIMD_INLINE V load(const void* source) {
  V value;
  std::memcpy(&value, source, sizeof(V));
  return value;
}

/// Copies at most kLimit bytes, in multiples of kSmallest, without a loop or a call.
template <int kLimit, int kSmallest = 1>
RUSH_SIMD_INLINE void copy_short(void* target, const void* source, int64_t bytes) {
  if (bytes >= kLimit) {
    std::memcpy(target, source, kLimit);
    // The second piece may overlap the first.
    std::memcpy(static_cast<char*>(target) + bytes - kLimit, static_cast<const char*>(source) + bytes - kLimit, kLimit);
  } else if constexpr (kLimit > kSmallest) {
    copy_short<kLimit / 2, kSmallest>(target, source, bytes);
  }
}

template <class T>
RUSH_SIMD_INLINE Vector<T> select(Signed<T> mask, Vector<T> yes, Vector<T> no) {
#if defined(RUSH_SIMD_AVX512) || defined(RUSH_SIMD_AVX2)
  return mask ? yes : no;
#else  // SSE2 cannot test 64-bit integers, so the conditional would be taken apart into lanes.
  return as<Vector<T>>((mask & as<Signed<T>>(yes)) | (~mask & as<Signed<T>>(no)));
#endif
}

/// Bit i is set if lane i of the mask is.
template <class T>
RUSH_SIMD_INLINE uint32_t lane_bits(Signed<T> mask) {
#if defined(RUSH_SIMD_AVX512)
  return kIsFloat<T> ? _mm512_movepi32_mask(as<__m512i>(mask)) : _mm512_movepi64_mask(as<__m512i>(mask));
#elif defined(RUSH_X86)
  return kIsFloat<T> ? RUSH_X86(movemask_ps)(as<Floats>(mask)) : RUSH_X86(movemask_pd)(as<Doubles>(mask));
#elif defined(RUSH_SIMD_NEON)
  if constexpr (kIsFloat<T>) return vaddvq_u32(as<uint32x4_t>(mask & Signed<T>{1, 2, 4, 8}));
  if constexpr (!kIsFloat<T>) return vaddvq_u64(as<uint64x2_t>(mask & Signed<T>{1, 2}));
#else
  uint32_t bits = 0;
  for (int lane = 0; lane < kLanes<T>; ++lane) bits |= (mask[lane] & 1U) << lane;
  return bits;
#endif
}

template <class T>
RUSH_SIMD_INLINE Vector<T> fma(Vector<T> a, Vector<T> b, Vector<T> c) {
#if defined(RUSH_SIMD_AVX512) || defined(RUSH_SIMD_AVX2)
  if constexpr (kIsFloat<T>) return RUSH_X86(fmadd_ps)(a, b, c);
  if constexpr (!kIsFloat<T>) return RUSH_X86(fmadd_pd)(a, b, c);
#elif defined(RUSH_SIMD_NEON)
  if constexpr (kIsFloat<T>) return vfmaq_f32(c, a, b);
  if constexpr (!kIsFloat<T>) return vfmaq_f64(c, a, b);
#else
  if constexpr (!kHasFma) return a * b + c;
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if constexpr (kIsFloat<T>) c[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]);
    if constexpr (!kIsFloat<T>) c[lane] = __builtin_fma(a[lane], b[lane], c[lane]);
  }
  return c;
#endif
}

// The unmasked forms of some AVX-512 intrinsics trip -Wuninitialized in g++ 12, so these pass a full mask instead.

template <class T>
RUSH_SIMD_INLINE Vector<T> sqrt(Vector<T> x) {
#if defined(RUSH_SIMD_AVX512)
  if constexpr (kIsFloat<T>) return _mm512_mask_sqrt_ps(x, 0xffff, x);
  if constexpr (!kIsFloat<T>) return _mm512_mask_sqrt_pd(x, 0xff, x);
#elif defined(RUSH_X86)
  if constexpr (kIsFloat<T>) return RUSH_X86(sqrt_ps)(x);
  if constexpr (!kIsFloat<T>) return RUSH_X86(sqrt_pd)(x);
#elif defined(RUSH_SIMD_NEON)
  if constexpr (kIsFloat<T>) return vsqrtq_f32(x);
  if constexpr (!kIsFloat<T>) return vsqrtq_f64(x);
#else
  for (int lane = 0; lane < kLanes<T>; ++lane) x[lane] = static_cast<T>(__builtin_sqrt(x[lane]));
  return x;
#endif
}

/// a > b ? a : b, which g++ 12 does not always see as one instruction.
template <class T>
RUSH_SIMD_INLINE Vector<T> larger(Vector<T> a, Vector<T> b) {
#if defined(RUSH_SIMD_AVX512)
  if constexpr (kIsFloat<T>) return _mm512_mask_max_ps(a, 0xffff, a, b);
  if constexpr (!kIsFloat<T>) return _mm512_mask_max_pd(a, 0xff, a, b);
#elif defined(RUSH_X86)
  if constexpr (kIsFloat<T>) return RUSH_X86(max_ps)(a, b);
  if constexpr (!kIsFloat<T>) return RUSH_X86(max_pd)(a, b);
#else
  return a > b ? a : b;
#endif
}

/// a < b ? a : b
template <class T>
RUSH_SIMD_INLINE Vector<T> smaller(Vector<T> a, Vector<T> b) {
#if defined(RUSH_SIMD_AVX512)
  if constexpr (kIsFloat<T>) return _mm512_mask_min_ps(a, 0xffff, a, b);
  if constexpr (!kIsFloat<T>) return _mm512_mask_min_pd(a, 0xff, a, b);
#elif defined(RUSH_X86)
  if constexpr (kIsFloat<T>) return RUSH_X86(min_ps)(a, b);
  if constexpr (!kIsFloat<T>) return RUSH_X86(min_pd)(a, b);
#else
  return a < b ? a : b;
#endif
}

/// The values are x86's encoding of each mode, without the inexact flag.
enum class Rounding : uint8_t { NearestEven = 8, Down = 9, Up = 10, TowardZero = 11 };

template <class T, Rounding kMode>
RUSH_SIMD_INLINE Vector<T> round(Vector<T> x) {
#if defined(RUSH_SIMD_AVX512)
  if constexpr (kIsFloat<T>) return _mm512_mask_roundscale_ps(x, 0xffff, x, static_cast<int>(kMode));
  if constexpr (!kIsFloat<T>) return _mm512_mask_roundscale_pd(x, 0xff, x, static_cast<int>(kMode));
#elif defined(RUSH_SIMD_AVX2)
  if constexpr (kIsFloat<T>) return _mm256_round_ps(x, static_cast<int>(kMode));
  if constexpr (!kIsFloat<T>) return _mm256_round_pd(x, static_cast<int>(kMode));
#else
  // From `whole` up there are no fractions, so adding it rounds.
  const Vector<T> zero{};
  const Vector<T> whole = zero + static_cast<T>(kIsFloat<T> ? 0x1p23 : 0x1p52);
  const Signed<T> sign = as<Signed<T>>(x) & as<Signed<T>>(-zero);
  const auto magnitude = as<Vector<T>>(as<Signed<T>>(x) ^ sign);
  Vector<T> rounded = select<T>(as<Signed<T>>(magnitude < whole), (magnitude + whole) - whole, magnitude);
  if constexpr (kMode == Rounding::TowardZero) rounded -= select<T>(as<Signed<T>>(rounded > magnitude), zero + 1, zero);
  rounded = as<Vector<T>>(as<Signed<T>>(rounded) | sign);
  if constexpr (kMode == Rounding::Down) rounded -= select<T>(as<Signed<T>>(rounded > x), zero + 1, zero);
  if constexpr (kMode == Rounding::Up) rounded += select<T>(as<Signed<T>>(rounded < x), zero + 1, zero);
  return as<Vector<T>>(as<Signed<T>>(rounded) | sign);
#endif
}

template <class T>
RUSH_SIMD_INLINE Vector<T> lane_numbers() {
  static constexpr T kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<Vector<T>>(kNumbers);
}

template <class T>
RUSH_SIMD_INLINE Vector<T> load_first(const T* source, int count, Vector<T> fill) {
#if defined(RUSH_SIMD_AVX512)
  if constexpr (kIsFloat<T>) return _mm512_mask_loadu_ps(fill, static_cast<__mmask16>((1U << count) - 1), source);
  if constexpr (!kIsFloat<T>) return _mm512_mask_loadu_pd(fill, static_cast<__mmask8>((1U << count) - 1), source);
#elif defined(RUSH_SIMD_AVX2)
  const auto mask = Signed<float>{0, 1, 2, 3, 4, 5, 6, 7} < (kIsFloat<T> ? count : 2 * count);
  const Floats loaded = _mm256_maskload_ps(reinterpret_cast<const float*>(source), as<__m256i>(mask));
  return as<Vector<T>>(mask ? loaded : as<Floats>(fill));
#else
  copy_short<kVectorBytes, sizeof(T)>(&fill, source, count * int64_t{sizeof(T)});
  return fill;
#endif
}

template <class T>
RUSH_SIMD_INLINE void store_first(T* target, int count, Vector<T> value) {
#if defined(RUSH_SIMD_AVX512)
  if constexpr (kIsFloat<T>) _mm512_mask_storeu_ps(target, static_cast<__mmask16>((1U << count) - 1), value);
  if constexpr (!kIsFloat<T>) _mm512_mask_storeu_pd(target, static_cast<__mmask8>((1U << count) - 1), value);
#else  // AVX2 has a masked store, but AMD processors before Zen 4 run it in microcode.
  copy_short<kVectorBytes, sizeof(T)>(target, &value, count * int64_t{sizeof(T)});
#endif
}

RUSH_SIMD_INLINE Unsigned<float> zero_extend(Halves halves) {
#if defined(RUSH_SIMD_AVX512)
  return as<Unsigned<float>>(_mm512_maskz_cvtepu16_epi32(0xffff, as<__m256i>(halves)));
#elif defined(RUSH_SIMD_AVX2)
  return as<Unsigned<float>>(_mm256_cvtepu16_epi32(as<__m128i>(halves)));
#else
  return __builtin_convertvector(halves, Unsigned<float>);
#endif
}

RUSH_SIMD_INLINE Floats widen(Halves halves, BFloat16 /*format*/) { return as<Floats>(zero_extend(halves) << 16); }

RUSH_SIMD_INLINE Halves narrow(Floats x, BFloat16 /*format*/) {
  const auto bits = as<Unsigned<float>>(x);
  const auto rounded = (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
  const auto is_nan = as<Signed<float>>(bits & 0x7fffffffU) > 0x7f800000;
  return __builtin_convertvector(is_nan ? Unsigned<float>{} + 0x7fc0U : rounded, Halves);
}

RUSH_SIMD_INLINE Floats widen(Halves halves, Float16 /*format*/) {
#if defined(RUSH_SIMD_AVX512)
  return _mm512_maskz_cvtph_ps(0xffff, as<__m256i>(halves));
#elif defined(RUSH_SIMD_AVX2)
  return _mm256_cvtph_ps(as<__m128i>(halves));
#elif defined(RUSH_SIMD_NEON)
  return vcvt_f32_f16(as<float16x4_t>(halves));
#else
  Floats x{};
  for (int lane = 0; lane < kLanes<float>; ++lane) x[lane] = as<Float16>(uint16_t{halves[lane]});
  return x;
#endif
}

RUSH_SIMD_INLINE Halves narrow(Floats x, Float16 /*format*/) {
#if defined(RUSH_SIMD_AVX512)
  return as<Halves>(_mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(RUSH_SIMD_AVX2)
  return as<Halves>(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(RUSH_SIMD_NEON)
  return as<Halves>(vcvt_f16_f32(x));
#else
  Halves halves{};
  for (int lane = 0; lane < kLanes<float>; ++lane) halves[lane] = Float16(x[lane]).bits;
  return halves;
#endif
}

}  // namespace native
}  // namespace rush::cpu::RUSH_ISA
