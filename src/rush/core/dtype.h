#pragma once

#include <cstdint>
#include <string>

namespace rush {

enum class DType : uint8_t {
  Bool,
  UInt8,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  Float8E8M0FNU,
  Float4E2M1FNx2,  // Two values packed in a byte. It can be stored and copied, but not converted.
  Complex32,
  Complex64,
  Complex128,
};
inline constexpr int kDTypeCount = static_cast<int>(DType::Complex128) + 1;

constexpr bool is_integer(DType dtype) { return dtype >= DType::UInt8 && dtype <= DType::UInt64; }
constexpr bool is_integer_or_bool(DType dtype) { return dtype <= DType::UInt64; }
constexpr bool is_floating(DType dtype) { return dtype >= DType::Float16 && dtype <= DType::Float4E2M1FNx2; }
constexpr bool is_complex(DType dtype) { return dtype >= DType::Complex32; }
constexpr bool is_floating_or_complex(DType dtype) { return dtype >= DType::Float16; }
constexpr bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }
/// The float8 and float4 types, which have no arithmetic.
constexpr bool is_storage_only(DType dtype) { return dtype >= DType::Float8E4M3FN && dtype <= DType::Float4E2M1FNx2; }

struct DTypeTraits {
  const char* name;         // float32
  const char* legacy_name;  // Float: the spelling in error messages and in FloatTensor.
  uint8_t itemsize;
  bool is_signed;
  DType compute;
};

inline constexpr DTypeTraits kDTypeTraits[kDTypeCount] = {
    {"bool", "Bool", 1, false, DType::Bool},
    {"uint8", "Byte", 1, false, DType::Int32},
    {"int8", "Char", 1, true, DType::Int32},
    {"int16", "Short", 2, true, DType::Int32},
    {"int32", "Int", 4, true, DType::Int32},
    {"int64", "Long", 8, true, DType::Int64},
    {"uint16", "UInt16", 2, false, DType::Int32},
    {"uint32", "UInt32", 4, false, DType::Int64},
    {"uint64", "UInt64", 8, false, DType::UInt64},
    {"float16", "Half", 2, true, DType::Float32},
    {"bfloat16", "BFloat16", 2, true, DType::Float32},
    {"float32", "Float", 4, true, DType::Float32},
    {"float64", "Double", 8, true, DType::Float64},
    {"float8_e4m3fn", "Float8_e4m3fn", 1, true, DType::Float32},
    {"float8_e4m3fnuz", "Float8_e4m3fnuz", 1, true, DType::Float32},
    {"float8_e5m2", "Float8_e5m2", 1, true, DType::Float32},
    {"float8_e5m2fnuz", "Float8_e5m2fnuz", 1, true, DType::Float32},
    {"float8_e8m0fnu", "Float8_e8m0fnu", 1, false, DType::Float32},
    {"float4_e2m1fn_x2", "Float4_e2m1fn_x2", 1, true, DType::Float32},
    {"complex32", "ComplexHalf", 4, true, DType::Complex64},
    {"complex64", "ComplexFloat", 8, true, DType::Complex64},
    {"complex128", "ComplexDouble", 16, true, DType::Complex128},
};

constexpr const DTypeTraits& traits(DType dtype) { return kDTypeTraits[static_cast<int>(dtype)]; }
constexpr int64_t itemsize(DType dtype) { return traits(dtype).itemsize; }

/// The type that arithmetic on `dtype` is done in. It holds every value of `dtype` exactly, and there are only
/// eight: bool, int32, int64, uint64, float32, float64, complex64 and complex128.
constexpr DType compute_dtype(DType dtype) { return traits(dtype).compute; }

/// The type of a complex number's parts; any other dtype is returned as it is.
constexpr DType real_dtype(DType dtype) {
  switch (dtype) {
    case DType::Complex32: return DType::Float16;
    case DType::Complex64: return DType::Float32;
    case DType::Complex128: return DType::Float64;
    default: return dtype;
  }
}

/// The narrowest complex type whose parts hold the floating or complex `dtype`.
constexpr DType complex_dtype(DType dtype) {
  switch (real_dtype(dtype)) {
    case DType::Float16: return DType::Complex32;
    case DType::Float64: return DType::Complex128;
    default: return DType::Complex64;
  }
}

/// A set of dtypes, such as those that a kernel takes.
struct DTypeSet {
  uint32_t bits = 0;

  static constexpr DTypeSet between(DType first, DType last) {
    return {(2U << static_cast<int>(last)) - (1U << static_cast<int>(first))};
  }
  constexpr bool contains(DType dtype) const { return ((bits >> static_cast<int>(dtype)) & 1U) != 0; }
  constexpr DTypeSet operator|(DTypeSet other) const { return {bits | other.bits}; }
};

inline constexpr DTypeSet kBoolTypes = DTypeSet::between(DType::Bool, DType::Bool);
inline constexpr DTypeSet kIntegerTypes = DTypeSet::between(DType::UInt8, DType::UInt64);
inline constexpr DTypeSet kFloatingTypes = DTypeSet::between(DType::Float16, DType::Float64);
inline constexpr DTypeSet kFloat8Types = DTypeSet::between(DType::Float8E4M3FN, DType::Float8E8M0FNU);
inline constexpr DTypeSet kComplexTypes = DTypeSet::between(DType::Complex32, DType::Complex128);
inline constexpr DTypeSet kAllTypes = DTypeSet::between(DType::Bool, DType::Complex128);

/// The types that the members of `dtypes` are computed in.
constexpr DTypeSet compute_types(DTypeSet dtypes) {
  DTypeSet result;
  for (int i = 0; i < kDTypeCount; ++i) {
    if (dtypes.contains(static_cast<DType>(i))) result.bits |= 1U << static_cast<int>(kDTypeTraits[i].compute);
  }
  return result;
}

/// The narrowest dtype that stands for both. Throws for the pairs that have none, such as uint64 and int8.
DType promote_types(DType a, DType b);

/// False if the cast would lose a kind of value: complex to real, floating to integer, or anything else to bool.
constexpr bool can_cast(DType from, DType to) {
  if (is_complex(from)) return is_complex(to);
  if (is_floating(from)) return is_floating_or_complex(to);
  return from == DType::Bool || to != DType::Bool;
}

/// The dtype of a Python float, and of a new tensor that names none.
DType default_dtype();
void set_default_dtype(DType dtype);

/// Throws NotImplementedError, in the words that programs match: "name" not implemented for 'Long'.
[[noreturn]] void fail_for_dtype(const char* operator_name, DType dtype);

void append_text(std::string& text, DType dtype);  // Float

}  // namespace rush
