#pragma once

// What NVRTC predefines, for g++ with no headers of its own. Kernels may use this much of CUDA's language.
//
// Blocks run one after another, and a block's threads take turns, each until it ends or meets the others. So a kernel
// must not wait for another block. A variable in shared memory is declared `__shared__` alone, without `static`.

#include "abi.h"

#define __CUDACC_RTC__ 1
#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

using size_t = unsigned long;
using ptrdiff_t = long;

#define threadIdx (standin_position.thread)
#define blockIdx (standin_position.block)
#define blockDim (standin_position.block_size)
#define gridDim (standin_position.grid_size)

#define STANDIN_MATH(name)                 \
  extern "C" double name(double) noexcept; \
  extern "C" float name##f(float) noexcept;
#define STANDIN_UNARY(name) \
  STANDIN_MATH(name)        \
  inline float name(float x) { return name##f(x); }
#define STANDIN_BINARY(name)                       \
  extern "C" double name(double, double) noexcept; \
  extern "C" float name##f(float, float) noexcept; \
  inline float name(float a, float b) { return name##f(a, b); }
STANDIN_UNARY(acos)
STANDIN_UNARY(acosh)
STANDIN_UNARY(asin)
STANDIN_UNARY(asinh)
STANDIN_UNARY(atan)
STANDIN_UNARY(atanh)
STANDIN_UNARY(cbrt)
STANDIN_UNARY(ceil)
STANDIN_UNARY(cos)
STANDIN_UNARY(cosh)
STANDIN_UNARY(erf)
STANDIN_UNARY(erfc)
STANDIN_UNARY(erfinv)
STANDIN_UNARY(exp)
STANDIN_UNARY(exp2)
STANDIN_UNARY(expm1)
STANDIN_UNARY(fabs)
STANDIN_UNARY(floor)
STANDIN_UNARY(j0)
STANDIN_UNARY(j1)
STANDIN_UNARY(lgamma)
STANDIN_UNARY(log)
STANDIN_UNARY(log10)
STANDIN_UNARY(log1p)
STANDIN_UNARY(log2)
STANDIN_UNARY(logb)
STANDIN_UNARY(nearbyint)
STANDIN_UNARY(rint)
STANDIN_UNARY(round)
STANDIN_UNARY(sin)
STANDIN_UNARY(sinh)
STANDIN_UNARY(sqrt)
STANDIN_UNARY(tan)
STANDIN_UNARY(tanh)
STANDIN_UNARY(tgamma)
STANDIN_UNARY(trunc)
STANDIN_UNARY(y0)
STANDIN_UNARY(y1)
STANDIN_BINARY(atan2)
STANDIN_BINARY(copysign)
STANDIN_BINARY(fmax)
STANDIN_BINARY(fmin)
STANDIN_BINARY(fmod)
STANDIN_BINARY(hypot)
STANDIN_BINARY(nextafter)
STANDIN_BINARY(pow)

extern "C" {
double fma(double, double, double) noexcept;
float fmaf(float, float, float) noexcept;
double ldexp(double, int) noexcept;
float ldexpf(float, int) noexcept;
}
inline float fma(float a, float b, float c) { return fmaf(a, b, c); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline double sinpi(double x) { return sin(x * 3.141592653589793); }
inline double cospi(double x) { return cos(x * 3.141592653589793); }
inline float sinpi(float x) { return static_cast<float>(sinpi(double{x})); }
inline float cospi(float x) { return static_cast<float>(cospi(double{x})); }
#define __expf expf
#define __logf logf
inline double __dmul_rn(double a, double b) { return a * b; }
inline float __fdividef(float a, float b) { return a / b; }

inline float abs(float x) { return fabsf(x); }
inline double abs(double x) { return fabs(x); }
inline int abs(int x) { return x < 0 ? -x : x; }
inline long abs(long x) { return x < 0 ? -x : x; }
inline bool isnan(double x) { return x != x; }
inline bool isinf(double x) { return __builtin_isinf(x); }
inline bool isfinite(double x) { return __builtin_isfinite(x); }

/// Like fmin() and fmax(), these pass over a NaN.
template <class T>
T min(T a, T b) {
  return b < a || a != a ? b : a;
}
template <class T>
T max(T a, T b) {
  return b > a || a != a ? b : a;
}

inline void* standin_copy(void* target, const void* source, size_t count) {
  for (size_t i = 0; i < count; ++i) static_cast<char*>(target)[i] = static_cast<const char*>(source)[i];
  return target;
}
#define memcpy standin_copy

inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }

inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned>((static_cast<size_t>(a) * b) >> 32); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned long long>((static_cast<unsigned __int128>(a) * b) >> 64);
}
inline int __popcll(unsigned long long x) {
  int count = 0;
  for (; x != 0; x &= x - 1) ++count;
  return count;
}
inline int __popc(unsigned x) { return __popcll(x); }
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
inline int __ffs(int x) { return x == 0 ? 0 : __builtin_ctz(x) + 1; }

template <class T>
T __ldg(const T* address) {
  return *address;
}
#define __ldcg __ldg

inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() {}

inline void __syncthreads() { standin_meet_block(false); }
inline int __syncthreads_count(int predicate) { return standin_meet_block(predicate != 0); }
inline int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }
inline int __syncthreads_and(int predicate) { return __syncthreads_count(predicate == 0) == 0; }
inline void __syncwarp(unsigned mask = ~0U) { standin_meet_warp(mask, 0); }

template <class T, class... Types>
concept StandinOneOf = (__is_same(T, Types) || ...);
template <class T>
concept StandinShuffled =
    StandinOneOf<T, int, unsigned, long, unsigned long, long long, unsigned long long, float, double>;

template <class T>
const unsigned long* standin_share(unsigned mask, T value) {
  unsigned long bits = 0;
  memcpy(&bits, &value, sizeof(T));
  return standin_meet_warp(mask, bits);
}

/// `source` counts within the thread's own run of `width` lanes. Outside that run, the thread keeps its own value.
template <class T>
T standin_shuffle(unsigned mask, T value, int source, int width) {
  const unsigned long* values = standin_share(mask, value);
  if (source >= 0 && source < width) memcpy(&value, values + standin_position.lane / width * width + source, sizeof(T));
  return value;
}

template <StandinShuffled T>
T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  return standin_shuffle(mask, value, lane & (width - 1), width);
}
template <StandinShuffled T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = 32) {
  return standin_shuffle(mask, value, standin_position.lane % width - static_cast<int>(distance), width);
}
template <StandinShuffled T>
T __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = 32) {
  return standin_shuffle(mask, value, standin_position.lane % width + static_cast<int>(distance), width);
}
template <StandinShuffled T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = 32) {
  return standin_shuffle(mask, value, (standin_position.lane % width) ^ lane_mask, width);
}

inline unsigned standin_lanes_with(const unsigned long* values, unsigned mask, unsigned long wanted) {
  unsigned lanes = 0;
  for (int lane = 0; lane < 32; ++lane) lanes |= values[lane] == wanted ? 1U << lane : 0;
  return lanes & mask;
}
inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return standin_lanes_with(standin_meet_warp(mask, predicate != 0), mask, 1);
}
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate == 0) == 0; }
template <StandinShuffled T>
unsigned __match_any_sync(unsigned mask, T value) {
  const unsigned long* values = standin_share(mask, value);
  return standin_lanes_with(values, mask, values[standin_position.lane]);
}

template <class T>
struct StandinSame {
  using Type = T;
};
#define STANDIN_ATOMIC(name, updated, ...)                  \
  template <StandinOneOf<__VA_ARGS__> T>                    \
  T name(T* address, typename StandinSame<T>::Type value) { \
    const T old = *address;                                 \
    *address = updated;                                     \
    return old;                                             \
  }
STANDIN_ATOMIC(atomicAdd, old + value, int, unsigned, unsigned long long, float, double)
STANDIN_ATOMIC(atomicSub, old - value, int, unsigned)
STANDIN_ATOMIC(atomicExch, value, int, unsigned, unsigned long long, float)
STANDIN_ATOMIC(atomicMin, min(old, value), int, unsigned, long long, unsigned long long)
STANDIN_ATOMIC(atomicMax, max(old, value), int, unsigned, long long, unsigned long long)
STANDIN_ATOMIC(atomicAnd, (old & value), int, unsigned, unsigned long long)
STANDIN_ATOMIC(atomicOr, old | value, int, unsigned, unsigned long long)
STANDIN_ATOMIC(atomicInc, old >= value ? 0 : old + 1, unsigned)

template <StandinOneOf<int, unsigned, unsigned long long, unsigned short> T>
T atomicCAS(T* address, typename StandinSame<T>::Type expected, typename StandinSame<T>::Type value) {
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}

/// Stands for device/instructions.cuh.
namespace rush::cuda::instructions {
inline float from_float16(unsigned short bits) { return standin_from_float16(bits); }
inline unsigned short to_float16(float value) { return standin_to_float16(value); }
inline unsigned short to_bfloat16(float value) { return standin_to_bfloat16(value); }
inline void* dynamic_shared_memory() { return standin_position.dynamic_shared_memory; }
}  // namespace rush::cuda::instructions

/// What a module exports for each kernel.
template <auto kKernel>
struct StandinEntry;
template <class Arguments, void (*kKernel)(Arguments)>
struct StandinEntry<kKernel> {
  static void run(const void* arguments) { kKernel(*static_cast<const Arguments*>(arguments)); }
  static constexpr StandinKernel kRecord = {run, sizeof(Arguments)};
};

extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], __bss_start[], _end[];
extern "C" __attribute__((visibility("default"))) const StandinModule standin_modules[];
#define STANDIN_MODULE(name, ...) \
  {StandinEntry<__VA_ARGS__>::kRecord, standin_source, name, __ehdr_start, __bss_start, _end}
