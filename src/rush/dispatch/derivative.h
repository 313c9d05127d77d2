#pragma once

#include "rush/dispatch/operator.h"

namespace rush {

/// What a gradient formula works with. Tensors are found by their position in the schema.
class BackwardCall {
 public:
  virtual Tensor tensor(int position) const = 0;
  virtual TensorList tensors(int position) const = 0;
  virtual const TensorInfo& info(int position) const = 0;
  virtual Span<TensorInfo> infos(int position) const = 0;
  virtual Tensor result(int index) const = 0;
  virtual TensorList results() const = 0;

  /// The gradient of the first differentiable result.
  virtual const Tensor& first_grad() const = 0;
  virtual bool needs(int position) const = 0;
  virtual void set(int position, Tensor gradient) = 0;
  virtual void set(int position, TensorList gradients) = 0;

  const Value* const arguments;  // Of the tensors among them, only is_none() may be asked.
  const TensorSpan grads;

 protected:
  BackwardCall(const Value* arguments, TensorSpan grads) : arguments(arguments), grads(grads) {}
  ~BackwardCall() = default;
};

/// Computes the gradients of some arguments. The sets say what must be kept from the forward call for that.
struct GradientFormula {
  uint32_t inputs = 0;
  uint32_t saved_arguments = 0;
  uint32_t described_arguments = 0;  // Only their TensorInfo is needed.
  uint32_t saved_results = 0;
  void (*compute)(BackwardCall& call);
};

struct Derivative {
  const char* node_name;
  const char* (*choose_name)(const Value* arguments) = nullptr;  // For a fused operator, whose node stands for several.
  Span<GradientFormula> formulas;
  uint32_t arguments = 0;  // The differentiable ones. Backward raises if it needs one that has no formula.
  uint32_t results = 0;    // The differentiable ones; 0 for all that are floating or complex.
};

}  // namespace rush
