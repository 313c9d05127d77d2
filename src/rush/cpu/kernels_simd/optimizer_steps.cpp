#include "rush/cpu/optimizer_steps.h"

#include "rush/cpu/simd/rows.h"

namespace rush::cpu::RUSH_ISA {

template <class T>
void adam_step(const AdamStep<T>& shared, int64_t begin, int64_t end) {
  using V = Vec<T>;
  const AdamStep<T> step = shared;  // A copy, which the stores cannot alias.
  const auto constant = [](double value) { return V(static_cast<T>(value)); };
  const V new_share1 = constant(1 - step.beta1), beta2 = constant(step.beta2), new_share2 = constant(1 - step.beta2);
  const V eps = constant(step.eps), decay = constant(step.decay), shrink = constant(step.shrink);
  const V step_size = constant(step.step_size), inverse_correction = constant(1 / step.correction);
  for_each_vector<T>(begin, end, [&](auto place) RUSH_INLINE_BODY {
    const V parameter = place.load(step.parameter);
    V gradient = place.load(step.gradient);
    if (step.decay != 0) gradient = fma(decay, parameter, gradient);
    V mean = place.load(step.mean);
    mean = fma(new_share1, gradient - mean, mean);
    V square = fma(new_share2 * gradient, gradient, place.load(step.square) * beta2);
    place.store(step.mean, mean);
    place.store(step.square, square);
    if (step.largest_square != nullptr) {
      square = maximum(place.load(step.largest_square), square);
      place.store(step.largest_square, square);
    }
    place.store(step.parameter, parameter * shrink - step_size * mean / fma(sqrt(square), inverse_correction, eps));
  });
}

template <class T>
void sgd_step(const SgdStep<T>& shared, int64_t begin, int64_t end) {
  using V = Vec<T>;
  const SgdStep<T> step = shared;
  const auto constant = [](double value) { return V(static_cast<T>(value)); };
  const V decay = constant(step.decay), momentum = constant(step.momentum);
  const V new_share = constant(1 - step.dampening), scale = constant(-step.step_size);
  for_each_vector<T>(begin, end, [&](auto place) RUSH_INLINE_BODY {
    const V parameter = place.load(step.parameter);
    V direction = place.load(step.gradient);
    if (step.decay != 0) direction = fma(decay, parameter, direction);
    if (step.velocity != nullptr) {
      const V velocity = fma(new_share, direction, place.load(step.velocity) * momentum);
      place.store(step.velocity, velocity);
      direction = step.nesterov ? fma(momentum, velocity, direction) : velocity;
    }
    place.store(step.parameter, fma(scale, direction, parameter));
  });
}

template void sgd_step(const SgdStep<float>&, int64_t, int64_t);
template void sgd_step(const SgdStep<double>&, int64_t, int64_t);
template void adam_step(const AdamStep<float>&, int64_t, int64_t);
template void adam_step(const AdamStep<double>&, int64_t, int64_t);

}  // namespace rush::cpu::RUSH_ISA
