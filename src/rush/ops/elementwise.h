#pragma once

#include "rush/dispatch/operator.h"

namespace rush {
namespace cpu {
struct ElementwiseLoops;
}

/// docs/operators.md describes the roles and the rules.
enum class OperandRole : uint8_t { Promoted, Bound, Mask, Parameter };
enum class PromotionRule : uint8_t { Common, Float, Predicate, Self, Real, FloatReal, Complex };

struct Operand {
  uint8_t position;
  OperandRole role;
};

struct Formula {
  Span<Operand> operands;
  DTypeSet dtypes;
  PromotionRule rule;
  const cpu::ElementwiseLoops* loops[3];  // By instruction set.
  const char* name;                       // Of the struct in rush::formulas, for kernels that are compiled at run time.
};

struct Elementwise {
  const Formula* formulas;
  void (*check)(const Value* arguments) = nullptr;
  int (*choose)(const Value* arguments) = nullptr;
};

/// Everything about an element-wise call that is the same on every device.
class ElementwisePlan {
 public:
  /// Checks the arguments.
  ElementwisePlan(const Operator& op, const Value* arguments);

  /// A new tensor for the result, laid out as the operands are.
  Tensor allocate(Device device) const;
  /// Checks the tensor that an in-place or out variant writes to, resizes it if it is `out`, and returns it.
  const Tensor& target() const;
  /// False if the result must be computed aside and copied to the target.
  bool can_write_directly() const;

  const Formula* formula;
  Dims sizes;
  DType common;   // What the operands promote to.
  DType compute;  // What the formula works in.
  DType result;
  bool is_packed = true;  // Each tensor is contiguous, and has either all the elements or just one.

 private:
  void find_sizes();
  /// The usual case, in which nothing needs promoting or checking: float32 or float64 tensors, and ordinary numbers.
  bool find_uniform_dtype();
  void find_dtypes();
  Layout layout() const;

  const Operator& op_;
  const Value* arguments_;
  bool is_contiguous_ = true;
};

/// An operand that is not a tensor.
Scalar operand_number(const Value& value);

void elementwise_meta(const Operator& op, const Value* arguments, Results& results);

namespace cpu {
void elementwise_kernel(const Operator& op, const Value* arguments, Results& results);
}

}  // namespace rush
