#pragma once

#include "rush/cuda/device/arrays.h"
#include "rush/cuda/device/optimizers.h"

namespace rush::cuda {

/// `kWidth` adjacent elements of each of a step's tensors. An absent tensor reads as zeros.
template <class Element, int kWidth>
struct Place {
  using Values = Packet<Compute<Element>, kWidth>;

  int64_t offset;

  Values load(const void* tensor) const {
    return tensor != nullptr ? load_packet<kWidth>(static_cast<const Element*>(tensor) + offset) : Values{};
  }
  void store(void* tensor, const Values& values) const {
    if (tensor != nullptr) store_packet(static_cast<Element*>(tensor) + offset, values);
  }
};

template <class Element, int kWidth>
void take_step(const AdamArguments& step, Place<Element, kWidth> place) {
  using T = Compute<Element>;
  auto parameters = place.load(step.parameter);
  const auto gradients = place.load(step.gradient);
  auto means = place.load(step.mean);
  auto squares = place.load(step.square);
  auto largest = place.load(step.largest_square);
#pragma unroll
  for (int k = 0; k < kWidth; ++k) {
    T& parameter = parameters.items[k];
    T& mean = means.items[k];
    const T gradient = step.decay != 0 ? std::fma(T(step.decay), parameter, gradients.items[k]) : gradients.items[k];
    mean = std::fma(T(step.new_share1), gradient - mean, mean);
    T square = std::fma(T(step.new_share2) * gradient, gradient, squares.items[k] * T(step.beta2));
    squares.items[k] = square;
    if (largest.items[k] > square || std::isnan(largest.items[k])) square = largest.items[k];
    largest.items[k] = square;
    parameter = parameter * T(step.shrink) -
                T(step.step_size) * mean / std::fma(std::sqrt(square), T(step.inverse_correction), T(step.eps));
  }
  place.store(step.mean, means);
  place.store(step.square, squares);
  place.store(step.largest_square, largest);
  place.store(step.parameter, parameters);
}

template <class Element, int kWidth>
void take_step(const SgdArguments& step, Place<Element, kWidth> place) {
  using T = Compute<Element>;
  auto parameters = place.load(step.parameter);
  const auto gradients = place.load(step.gradient);
  auto velocities = place.load(step.velocity);
#pragma unroll
  for (int k = 0; k < kWidth; ++k) {
    T& parameter = parameters.items[k];
    T direction = step.decay != 0 ? std::fma(T(step.decay), parameter, gradients.items[k]) : gradients.items[k];
    if (step.velocity != nullptr) {
      T& velocity = velocities.items[k];
      velocity = std::fma(T(step.new_share), direction, velocity * T(step.momentum));
      direction = step.nesterov ? std::fma(T(step.momentum), velocity, direction) : velocity;
    }
    parameter = std::fma(-T(step.step_size), direction, parameter);
  }
  place.store(step.velocity, velocities);
  place.store(step.parameter, parameters);
}

template <class Element, class Arguments>
__global__ void optimizer_step(const __grid_constant__ Arguments step) {
  for (int64_t quad = grid_index(); quad < step.quads; quad += grid_size())
    take_step(step, Place<Element, kQuad>{quad * kQuad});
  for (int64_t i = step.quads * kQuad + grid_index(); i < step.count; i += grid_size())
    take_step(step, Place<Element, 1>{i});
}

}  // namespace rush::cuda
