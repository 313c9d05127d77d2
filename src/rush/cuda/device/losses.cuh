#pragma once

#include "rush/cuda/device/losses.h"
#include "rush/cuda/device/reduce.cuh"

namespace rush::cuda {

template <class T>
struct Target {
  int64_t position;  // Among the scores, or -1 if the sample does not count.
  T weight;

  static Target of(const LikelihoodOperands& operands, int64_t sample) {
    const int64_t label = operands.has_byte_labels ? static_cast<const uint8_t*>(operands.labels)[sample]
                                                   : static_cast<const int64_t*>(operands.labels)[sample];
    if (label == operands.ignored || !operands.errors.check<ErrorKind::Index>(
                                         label >= 0 && label < operands.classes,
                                         "Target {} is out of bounds. There are {} classes", label, operands.classes)) {
      return {-1, 0};
    }
    const int64_t row = operands.plane.divide(sample);
    return {(row * (operands.classes - 1) + label) * operands.plane.value + sample,
            operands.weight.load_or<T>(label, 1)};
  }
};

/// Adds up the losses and the weights.
template <class T>
struct SumLikelihoods : BasicReducer<T, Pair<T>, LikelihoodOperands> {
  using SumLikelihoods::BasicReducer::BasicReducer;
  static constexpr int kInputs = 0;

  Pair<T> term(int64_t sample) const {
    const LikelihoodOperands& operands = this->operands;
    const auto target = Target<T>::of(operands, sample);
    const T loss = target.position < 0 ? 0 : -target.weight * operands.scores.load_or<T>(target.position, 0);
    operands.losses.store(sample, loss);
    return {loss, target.weight};
  }

  void finish(Pair<T> sums) const {
    this->operands.loss.store(0, this->operands.is_mean ? sums.first / sums.second : sums.first);
    this->operands.total_weight.store(0, sums.second);
  }
};

/// The scores' gradient is zero to begin with.
template <class T>
__global__ void likelihood_backward(const __grid_constant__ LikelihoodOperands operands) {
  for (int64_t sample = grid_index(); sample < operands.samples; sample += grid_size()) {
    const auto target = Target<T>::of(operands, sample);
    if (target.position < 0) continue;
    const T gradient = operands.losses ? operands.losses.load<T>(sample) : operands.loss.load<T>(0);
    operands.scores.store(target.position,
                          -target.weight * gradient / (operands.is_mean ? operands.total_weight.load<T>(0) : 1));
  }
}

}  // namespace rush::cuda
