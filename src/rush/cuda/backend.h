#pragma once

#include "rush/ops/gpu_executor.h"

namespace rush::cuda {

/// Every variant of an operator with a formula.
void elementwise_kernel(const Operator& op, const Value* arguments, Results& results);
void evaluate_formula(const ElementwisePlan& plan, const Value* arguments, const Tensor& out);

extern const GpuExecutor kExecutor;
/// GpuExecutor::fill.
void fill_later(const Operator& op, Fill fill, const Value* arguments, TensorSpan outputs);

void copy_between_devices(const Tensor& target, const Tensor& source, bool non_blocking);

/// Tells the allocator that the current stream of the tensor's device uses its memory.
void note_use(const Tensor& tensor);

/// It takes the host's lock, so the caller holds none of ours.
void warn_once(const std::string& message);

}  // namespace rush::cuda
