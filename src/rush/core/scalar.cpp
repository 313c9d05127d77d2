#include "rush/core/scalar.h"

#include <cmath>
#include <cstring>

#include "rush/core/error.h"
#include "rush/core/float8.h"
#include "rush/core/half.h"

namespace rush {
namespace {

/// Calls `body` with a value of the C++ type that stores the real `dtype`.
template <class Body>
auto with_element(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::Bool:
    case DType::UInt8: return body(uint8_t{});
    case DType::Int8: return body(int8_t{});
    case DType::Int16: return body(int16_t{});
    case DType::Int32: return body(int32_t{});
    case DType::Int64: return body(int64_t{});
    case DType::UInt16: return body(uint16_t{});
    case DType::UInt32: return body(uint32_t{});
    case DType::UInt64: return body(uint64_t{});
    case DType::Float16: return body(Float16{});
    case DType::BFloat16: return body(BFloat16{});
    case DType::Float32: return body(float{});
    case DType::Float64: return body(double{});
    case DType::Float8E4M3FN: return body(Float8E4M3FN{});
    case DType::Float8E4M3FNUZ: return body(Float8E4M3FNUZ{});
    case DType::Float8E5M2: return body(Float8E5M2{});
    case DType::Float8E5M2FNUZ: return body(Float8E5M2FNUZ{});
    case DType::Float8E8M0FNU: return body(Float8E8M0FNU{});
    default: fail_for_dtype("a conversion to or from a number", dtype);
  }
}

double largest_finite(DType dtype) {
  switch (real_dtype(dtype)) {
    case DType::Float16: return 65504;
    case DType::BFloat16: return 0x1.fep127;
    case DType::Float32: return 0x1.fffffep127;
    case DType::Float8E4M3FN: return 448;
    case DType::Float8E4M3FNUZ: return 240;
    case DType::Float8E5M2:
    case DType::Float8E5M2FNUZ: return 57344;
    case DType::Float8E8M0FNU: return 0x1p127;
    default: return HUGE_VAL;
  }
}

/// A cast that is defined for every value: NaN and what is out of range give the lowest int64, as on x86.
uint64_t truncate(double value) {
  if (value >= 0x1p63 && value < 0x1p64) return static_cast<uint64_t>(value);
  return std::abs(value) < 0x1p63 ? static_cast<int64_t>(value) : INT64_MIN;
}

}  // namespace

Scalar Scalar::load(const void* element, DType dtype) {
  if (rush::is_complex(dtype)) {
    const DType part = real_dtype(dtype);
    return complex(load(element, part).real(), load(static_cast<const char*>(element) + itemsize(part), part).real());
  }
  const Scalar number = with_element(dtype, [&]<class T>(T value) {
    std::memcpy(&value, element, sizeof value);
    return Scalar(static_cast<std::conditional_t<std::is_class_v<T>, float, T>>(value));
  });
  return dtype == DType::Bool ? Scalar(number.to_bool()) : number;
}

void Scalar::store(void* element, DType dtype) const {
  if (rush::is_complex(dtype)) {
    const DType part = real_dtype(dtype);
    store(element, part);
    return Scalar(imag_).store(static_cast<char*>(element) + itemsize(part), part);
  }
  with_element(dtype, [&]<class T>(T value) {
    if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(dtype == DType::Bool   ? to_bool()
                             : is_integer_or_bool() ? integer_bits()
                                                    : truncate(real_));
    } else if constexpr (std::is_same_v<T, double>) {
      value = real();
    } else {
      value = T(kind_ == Kind::Int ? static_cast<float>(integer_) : static_cast<float>(real()));
    }
    std::memcpy(element, &value, sizeof value);
  });
}

bool Scalar::fits(DType dtype) const {
  if (dtype == DType::Bool) return true;
  if (imag_ != 0 && !rush::is_complex(dtype)) return false;
  if (is_floating_or_complex(dtype)) {
    const auto overflows = [&](double part) { return std::isfinite(part) && std::abs(part) > largest_finite(dtype); };
    return !overflows(real()) && !overflows(imag_);
  }
  const bool is_signed = traits(dtype).is_signed;
  const uint64_t largest = UINT64_MAX >> (64 - 8 * itemsize(dtype) + (is_signed ? 1 : 0));
  if (!is_integer_or_bool()) {
    const double limit = static_cast<double>(largest) + 1;
    return real_ < limit && real_ >= (is_signed ? -limit : 0);
  }
  if (kind_ == Kind::Int && integer_ < 0) return -integer_bits() <= largest + (is_signed ? 1 : 0);
  return integer_bits() <= largest;
}

void Scalar::check_fits(DType dtype) const {
  check(fits(dtype), "value cannot be converted to type {} without overflow: {}", traits(dtype).name, *this);
}

DType Scalar::natural_dtype() const {
  if (is_integer_or_bool()) return dtype();
  return is_complex() ? complex_dtype(default_dtype()) : default_dtype();
}

int64_t Scalar::checked_int() const {
  check_fits(DType::Int64);
  return static_cast<int64_t>(real_);
}

Scalar Scalar::operator-() const {
  if (is_complex()) return complex(-real_, -imag_);
  if (is_floating() || kind_ == Kind::UInt || integer_ == INT64_MIN) return -real();
  return -integer_;
}

void append_text(std::string& text, const Scalar& scalar) {
  switch (scalar.kind()) {
    case Scalar::Kind::Bool: text += scalar.to_bool() ? "True" : "False"; break;
    case Scalar::Kind::Int: append_text(text, scalar.to_int()); break;
    case Scalar::Kind::UInt: append_text(text, scalar.integer_bits()); break;
    case Scalar::Kind::Double: append_text(text, scalar.real()); break;
    case Scalar::Kind::Complex:
      text += format("({}{}{}j)", scalar.real(), std::signbit(scalar.imag()) ? "" : "+", scalar.imag());
      break;
  }
}

}  // namespace rush
