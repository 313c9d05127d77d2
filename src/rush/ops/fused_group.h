#pragma once

#include <optional>
#include <vector>

#include "rush/ops/elementwise.h"

namespace rush {

/// One value of a fused group, for each of the group's elements.
struct FusedValue {
  enum class Kind : uint8_t { Load, Number, Convert, Apply };

  Kind kind;
  DType dtype;
  /// Load: which address is read. Number: which number it is, or -1 for `constant`.
  int source = -1;
  Scalar constant;
  /// Load: the group's elements are this layout's in row-major order. Its innermost stride is 0 or 1.
  Layout layout;
  /// Apply: the operands all have the compute type, and so has the result unless the formula is a predicate.
  const Formula* formula = nullptr;
  /// Convert and Apply: earlier values.
  SmallVector<int, 4> operands;
  /// Convert and Apply: the address at which the value is stored, packed, if it is.
  int target = -1;
};

/// Reduces each run of `length` elements of a float32 or float64 value, and stores the results packed.
struct FusedReduction {
  enum class Kind : uint8_t { Sum, Mean, Max, Min };

  Kind kind;
  int operand;
  int64_t length;
  int target;
};

/// Element-wise work that runs in one pass over memory, on any device. A target may be the very memory of a packed
/// load, but only if no later value has that load as an operand.
struct FusedGroup {
  int64_t count = 0;
  std::vector<FusedValue> values;
  std::optional<FusedReduction> reduction;
};

/// A group, made ready for one device.
class FusedKernel {
 public:
  virtual ~FusedKernel() = default;
  virtual void run(Span<char*> addresses, Span<Scalar> numbers) = 0;
};

}  // namespace rush
