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

RUSH_DECLARE_PER_ISA(template <class T> void adam_step(const AdamStep<T>& step, int64_t begin, int64_t end);)

}  // namespace rush::cpu
