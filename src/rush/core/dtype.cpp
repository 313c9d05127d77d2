#include "rush/core/dtype.h"

#include <atomic>
#include <utility>

#include "rush/core/error.h"

namespace rush {
namespace {

std::atomic<DType> default_floating_dtype = DType::Float32;

bool is_wide_unsigned(DType dtype) { return dtype >= DType::UInt16 && dtype <= DType::UInt64; }

}  // namespace

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  if (a > b) std::swap(a, b);
  check(!is_storage_only(a) && !is_storage_only(b),
        "Promotion for Float8 Types is not supported, attempted to promote {} and {}", a, b);
  check(is_floating(b) || (!is_wide_unsigned(a) && !is_wide_unsigned(b)),
        "Promotion for uint16, uint32, uint64 types is not supported, attempted to promote {} and {}", a, b);
  if (is_complex(b)) return is_floating(a) ? complex_dtype(promote_types(a, real_dtype(b))) : b;
  // The enumeration lists each kind from narrow to wide. In two pairs, neither member holds the other.
  if (a == DType::UInt8 && b == DType::Int8) return DType::Int16;
  if (a == DType::Float16 && b == DType::BFloat16) return DType::Float32;
  return b;
}

DType default_dtype() { return default_floating_dtype.load(std::memory_order_relaxed); }

void set_default_dtype(DType dtype) {
  check<ErrorKind::Type>(kFloatingTypes.contains(dtype),
                         "only floating-point types are supported as the default type, but got {}", dtype);
  default_floating_dtype.store(dtype, std::memory_order_relaxed);
}

void fail_for_dtype(const char* operator_name, DType dtype) {
  fail<ErrorKind::NotImplemented>("\"{}\" not implemented for '{}'", operator_name, dtype);
}

void append_text(std::string& text, DType dtype) { text += traits(dtype).legacy_name; }

}  // namespace rush
