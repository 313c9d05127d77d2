#pragma once

#include "rush/dispatch/operator.h"
#include "rush/ops/tensor_spec.h"

namespace rush {

/// The parts of a table entry, and what its kernel asks of its arguments. docs/operators.md describes them.
struct Structured {
  void (*check)(const Value* arguments) = nullptr;
  void (*shape)(const Value* arguments, TensorSpec* specs) = nullptr;
  void (*fill)(const Value* arguments, const Tensor* outputs) = nullptr;
  Kernel function = nullptr;  // Instead of shape and fill.
  DTypeSet dtypes = kAllTypes;
  uint32_t contiguous = 0;
  bool widens = false;
  bool updates = false;
  bool defers = false;
};

/// Every variant of an operator with a shape rule, on the CPU or the meta device.
void structured_kernel(const Operator& op, const Value* arguments, Results& results);
/// Checks and converts the arguments, and calls the entry's function.
void prepared_kernel(const Operator& op, const Value* arguments, Results& results);
/// All that is left, on the meta device, of an operator that only writes.
void checking_kernel(const Operator& op, const Value* arguments, Results& results);

}  // namespace rush
