#pragma once

#include <cstdint>

#include "rush/cpu/isa.h"

namespace rush::cpu {

/// The operands of `_adam_step_`, which ops/optimizers.yaml describes. `largest_square` is null without AMSGrad.
template <class T>
struct AdamStep {
  T* parameter;
  const T* gradient;
  T* mean;
  T* square;
  T* largest_square;
  double beta1, beta2, eps, decay, shrink, step_size, correction;
};

/// Those of `_sgd_step_`. `velocity` is null without momentum.
template <class T>
struct SgdStep {
  T* parameter;
  const T* gradient;
  T* velocity;
  double decay, momentum, dampening;
  bool nesterov;
  double step_size;
};

RUSH_DECLARE_PER_ISA(template <class T> void sgd_step(const SgdStep<T>& shared, int64_t begin, int64_t end);)
RUSH_DECLARE_PER_ISA(template <class T> void adam_step(const AdamStep<T>& shared, int64_t begin, int64_t end);)

}  // namespace rush::cpu
