#pragma once

// The element types of device code, and the conversions between them. They give what the CPU's conversions give.

#include "rush/core/dtype.h"
#include "rush/core/float8.h"
#include "rush/cuda/device/instructions.cuh"

#pragma nv_diag_suppress 39  // It divides by zero on purpose.
#include "rush/ops/formulas/complex_math.h"
#pragma nv_diag_default 39

namespace rush {

// These two stand for core/half.h, which is empty in device code.
struct Float16 {
  uint16_t bits;

  Float16() = default;
  explicit Float16(float value) : bits(cuda::instructions::to_float16(value)) {}
  operator float() const { return cuda::instructions::from_float16(bits); }
};

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value) : bits(cuda::instructions::to_bfloat16(value)) {}
  operator float() const { return __uint_as_float(static_cast<uint32_t>(bits) << 16); }
};

}  // namespace rush

namespace rush::cuda {

using formulas::Complex;

/// As stored. Like the others, it is only aligned as its parts are.
struct Complex32 {
  Float16 real;
  Float16 imag;
};

template <class T>
inline constexpr bool kIsComplex = std::is_one_of<T, Complex32, Complex<float>, Complex<double>>;

template <class T>
constexpr auto compute_value() {
  if constexpr (std::is_one_of<T, uint8_t, int8_t, int16_t, uint16_t>) {
    return int32_t{};
  } else if constexpr (std::is_same_v<T, uint32_t>) {
    return int64_t{};
  } else if constexpr (std::is_same_v<T, Complex32>) {
    return Complex<float>{};
  } else if constexpr (std::is_arithmetic_v<T> || kIsComplex<T>) {
    return T{};
  } else {
    return float{};
  }
}

/// The type that arithmetic on T is done in: see compute_dtype().
template <class T>
using Compute = decltype(compute_value<T>());

/// What a cast between dtypes does. A float that is too large for a narrow integer wraps, as on the CPU.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kIsComplex<To>) {
    using Part = decltype(To::real);
    if constexpr (kIsComplex<From>) {
      return {convert<Part>(value.real), convert<Part>(value.imag)};
    } else {
      return {convert<Part>(value), convert<Part>(0.0F)};
    }
  } else if constexpr (kIsComplex<From>) {
    if constexpr (std::is_same_v<To, bool>) return convert<bool>(value.real) || convert<bool>(value.imag);
    return convert<To>(value.real);
  } else if constexpr (std::is_same_v<To, uint64_t> && std::is_floating_point_v<Compute<From>>) {
    const Compute<From> real = value;  // The GPU's own conversion takes every negative number to zero.
    return real < 0 ? static_cast<To>(static_cast<int64_t>(real)) : static_cast<To>(real);
  } else {
    return To(static_cast<Compute<To>>(static_cast<Compute<From>>(value)));
  }
}

/// The value in its compute type.
template <class T>
Compute<T> widen(T value) {
  return convert<Compute<T>>(value);
}

/// Elements that one instruction loads or stores, or as few as can be. The address must be aligned as this is.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Packet {
  T items[kCount];
};

/// An element that is only moved. Its alignment is the least that a dtype of its size has.
template <int kBytes>
struct alignas(kBytes <= 2 ? kBytes : kBytes / 2) Item {
  char bytes[kBytes];
};

#define RUSH_FOR_EACH_DTYPE(CASE) \
  CASE(Float32, float)            \
  CASE(Int64, int64_t)            \
  CASE(BFloat16, BFloat16)        \
  CASE(Float16, Float16)          \
  CASE(Float64, double)           \
  CASE(UInt8, uint8_t)            \
  CASE(Int8, int8_t)              \
  CASE(Int16, int16_t)            \
  CASE(Int32, int32_t)            \
  CASE(UInt16, uint16_t)          \
  CASE(UInt32, uint32_t)          \
  CASE(UInt64, uint64_t)          \
  CASE(Complex32, Complex32)      \
  CASE(Complex64, Complex<float>) \
  CASE(Complex128, Complex<double>)

/// Reads an element whose dtype is only known at run time, which saves a kernel for each dtype. Not for float8.
template <class T>
T load_as(const void* element, DType dtype) {
#define RUSH_LOAD(name, Type) \
  case DType::name: return convert<T>(*static_cast<const Type*>(element));
  switch (dtype) {
    RUSH_FOR_EACH_DTYPE(RUSH_LOAD)
    default: return convert<T>(*static_cast<const uint8_t*>(element) != 0);
  }
#undef RUSH_LOAD
}

template <class T>
void store_as(void* element, DType dtype, T value) {
#define RUSH_STORE(name, Type) \
  case DType::name: *static_cast<Type*>(element) = convert<Type>(value); return;
  switch (dtype) {
    RUSH_FOR_EACH_DTYPE(RUSH_STORE)
    default: *static_cast<bool*>(element) = convert<bool>(value);
  }
#undef RUSH_STORE
}

#undef RUSH_FOR_EACH_DTYPE

/// The least and the greatest value of a compute type: infinities for floats.
template <class T>
constexpr T highest() {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(__builtin_inf());
  } else if constexpr (std::is_same_v<T, bool>) {
    return true;
  } else {
    return static_cast<T>(~uint64_t{0} >> (64 - 8 * sizeof(T) + std::is_signed_v<T>));
  }
}

template <class T>
constexpr T lowest() {
  if constexpr (std::is_unsigned_v<T>) {
    return 0;
  } else {
    return -highest<T>() - std::is_integral_v<T>;
  }
}

}  // namespace rush::cuda
