#pragma once

// What the stand-ins for cuBLASLt and cuDNN share. Both hand every descriptor to NVIDIA's own library, which can make
// and judge them without a GPU, and only do the arithmetic themselves.

#include <dlfcn.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <type_traits>

#include "rush/core/half.h"

namespace standin {

inline void* loaded(void* result) {
  if (result != nullptr) return result;
  std::fprintf(stderr, "stand-in: %s\n", dlerror());
  std::abort();
}

/// Says why a call is refused, which the status alone does not.
template <class Status>
Status refuse(Status status, const char* reason) {
  std::fprintf(stderr, "stand-in: %s\n", reason);
  return status;
}

/// Whether a function may be called through the other's type: pointers are all alike, and an enumeration is an int.
template <class A, class B>
inline constexpr bool kIsPassedAlike = std::is_same_v<A, B> || (std::is_pointer_v<A> && std::is_pointer_v<B>) ||
                                       (std::is_same_v<A, int> && std::is_enum_v<B>);
template <class A, class B, class... As, class... Bs>
inline constexpr bool kIsPassedAlike<A(As...), B(Bs...)> = kIsPassedAlike<A, B> && (kIsPassedAlike<As, Bs> && ...);

enum class Real : uint8_t { Float16, BFloat16, Float32, Float64 };

inline int size_of(Real type) { return type == Real::Float64 ? 8 : type == Real::Float32 ? 4 : 2; }

inline double load(const void* array, int64_t index, Real type) {
  switch (type) {
    case Real::Float16: return static_cast<const rush::Float16*>(array)[index];
    case Real::BFloat16: return static_cast<const rush::BFloat16*>(array)[index];
    case Real::Float32: return static_cast<const float*>(array)[index];
    default: return static_cast<const double*>(array)[index];
  }
}

inline void store(void* array, int64_t index, Real type, double value) {
  const auto single = static_cast<float>(value);
  switch (type) {
    case Real::Float16: static_cast<rush::Float16*>(array)[index] = rush::Float16(single); return;
    case Real::BFloat16: static_cast<rush::BFloat16*>(array)[index] = rush::BFloat16(single); return;
    case Real::Float32: static_cast<float*>(array)[index] = single; return;
    default: static_cast<double*>(array)[index] = value;
  }
}

/// What a tensor core makes of a float: ten bits of fraction.
inline double to_tf32(double value) {
  if (!std::isfinite(value)) return value;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(static_cast<float>(value)) + 0x1000U) & ~0x1fffU);
}

inline bool is_aligned(const void* address, uint64_t bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

}  // namespace standin
