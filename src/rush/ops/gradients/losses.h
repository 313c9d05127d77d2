#pragma once

#include "rush/api/activations.h"
#include "rush/api/binary.h"
#include "rush/api/comparison.h"
#include "rush/api/copies.h"
#include "rush/api/losses.h"
#include "rush/api/reductions.h"
#include "rush/api/unary.h"
#include "rush/dispatch/call.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/loss_reduction.h"

namespace rush::gradients {

inline Tensor reduced_loss(const Tensor& losses, int64_t reduction) {
  check_loss_reduction(reduction);
  return reduction == kNoReduction ? losses : reduction == kMeanReduction ? mean(losses) : sum(losses);
}

/// The gradient of a reduced loss, from the `slopes` of its elements.
inline Tensor unreduced(const Tensor& grad, const Tensor& slopes, int64_t reduction) {
  if (reduction != kMeanReduction) return slopes * grad;
  // Dividing first saves a pass, but would flush a half-precision gradient to zero.
  return itemsize(grad.dtype()) < 4 ? slopes * grad / slopes.numel() : slopes * (grad / slopes.numel());
}

inline Tensor weighted(const Tensor& values, const Tensor& weight) {
  return weight.defined() ? values * weight : values;
}

inline Tensor huber_gradient(const Tensor& grad, const Tensor& x, const Tensor& target, int64_t reduction, double delta,
                             double divisor) {
  if (x.sizes() != target.sizes() || itemsize(grad.dtype()) < 4 || is_seen_by_python({grad, x, target})) {
    return unreduced(grad, clamp(x - target, Scalar(-delta), Scalar(delta)) / divisor, reduction);
  }
  return _huber_backward(reduction == kMeanReduction ? grad / x.numel() : grad, x, target, delta, divisor);
}

inline Tensor smooth_l1_gradient(const Tensor& grad, const Tensor& x, const Tensor& target, int64_t reduction,
                                 double beta) {
  return beta == 0 ? unreduced(grad, sign(x - target), reduction)
                   : huber_gradient(grad, x, target, reduction, beta, beta);
}

inline Tensor logistic_slope(const Tensor& x, const Tensor& target, const Tensor& positive) {
  if (!is_seen_by_python({x, target, positive})) return _logistic_loss_slope(x, target, positive);
  return (1 - target) * sigmoid(x) - positive * sigmoid(-x);
}

/// Keeps the loss of a certain, wrong prediction finite.
inline Tensor floored_log(const Tensor& logarithm) { return clamp_min(logarithm, -100); }

inline Tensor binary_cross_entropy_slope(const Tensor& probability, const Tensor& target) {
  // Half precision cannot hold the floor.
  const Tensor p = itemsize(probability.dtype()) < 4 ? to(probability, DType::Float32) : probability;
  return (p - target) / clamp_min(p * (1 - p), 1e-12F);
}

}  // namespace rush::gradients
