#pragma once

#include "rush/cuda/device/normalization.h"
#include "rush/cuda/device/reduce.cuh"
#include "rush/cuda/device/rows.cuh"

namespace rush::cuda {

template <class Element, class Parameter>
__global__ void __launch_bounds__(kMostTeamThreads) normalize_rows(const __grid_constant__ RowNormArguments arguments) {
  using T = Compute<Element>;
  const Row row(arguments.rows);
  const RowValues values(row,
                         [&](int64_t quad) { return row.load(static_cast<const Element*>(arguments.input), quad); });
  const auto length = static_cast<T>(arguments.rows.length);
  const T mean = arguments.mean ? values.sum([](const Quad<T>& x, int k) { return x.items[k]; }) / length : 0;
  const T squares = values.sum([=](const Quad<T>& x, int k) { return (x.items[k] - mean) * (x.items[k] - mean); });
  const T scale = 1 / std::sqrt(squares / length + static_cast<T>(arguments.eps));
  if (row.leads()) {
    arguments.mean.store(row.index, mean);
    arguments.inverse_deviation.store(row.index, scale);
  }
  values.for_each([&](int64_t quad, const Quad<T>& x) {
    const Quad<T> weight = row.load_shared(static_cast<const Parameter*>(arguments.weight), quad, 1);
    const Quad<T> bias = row.load_shared(static_cast<const Parameter*>(arguments.bias), quad, 0);
    row.store(static_cast<Element*>(arguments.output), quad,
              [&](int k) { return (x.items[k] - mean) * scale * weight.items[k] + bias.items[k]; });
  });
}

template <class Element, class Parameter>
__global__ void __launch_bounds__(kMostTeamThreads)
    normalize_rows_backward(const __grid_constant__ RowNormArguments arguments) {
  using T = Compute<Element>;
  const Row row(arguments.rows);
  const T mean = row.exists ? arguments.mean.load_or<T>(row.index, 0) : 0;
  const T scale = row.exists ? arguments.inverse_deviation.load<T>(row.index) : 0;
  // The weighted gradient, and the normalised input.
  const RowValues values(row, [&](int64_t quad) {
    Quads<T> x = {row.load(static_cast<const Element*>(arguments.gradient), quad),
                  row.load(static_cast<const Element*>(arguments.input), quad)};
    const Quad<T> weight = row.load_shared(static_cast<const Parameter*>(arguments.weight), quad, 1);
#pragma unroll
    for (int k = 0; k < kQuad; ++k) {
      x.first.items[k] *= weight.items[k];
      x.second.items[k] = (x.second.items[k] - mean) * scale;
    }
    return x;
  });
  const Pair<T> sums = values.sum(
      [](const Quads<T>& x, int k) { return Pair<T>{x.first.items[k], x.first.items[k] * x.second.items[k]}; });
  const auto length = static_cast<T>(arguments.rows.length);
  const T offset = arguments.mean ? sums.first / length : 0;
  const T slope = sums.second / length;
  values.for_each([&](int64_t quad, const Quads<T>& x) {
    row.store(static_cast<Element*>(arguments.output), quad,
              [&](int k) { return scale * (x.first.items[k] - offset - x.second.items[k] * slope); });
  });
}

template <class T>
T inverse_deviation(const Statistics& statistics, int64_t index) {
  if (!statistics.variance) return statistics.inverse_deviation.load<T>(index);
  return 1 / std::sqrt(statistics.variance.load<T>(index) + static_cast<T>(statistics.eps));
}

template <class Element>
struct FindStatistics : BasicReducer<Element, Moments<Compute<Element>>, MomentOperands> {
  using FindStatistics::BasicReducer::BasicReducer;
  using T = Compute<Element>;

  static Moments<T> term(T x, T /*y*/, int64_t /*position*/) { return Moments<T>::of(x); }

  void finish(const Moments<T>& moments) const {
    const MomentOperands& operands = this->operands;
    const T variance = moments.squares / static_cast<T>(operands.length) + static_cast<T>(operands.statistics.eps);
    operands.statistics.mean.store(this->output, moments.mean);
    operands.statistics.inverse_deviation.store(
        this->output, variance == 0 && operands.spares_constants ? 0 : 1 / std::sqrt(variance));
    if (!operands.running_mean) return;
    blend(operands.running_mean, moments.mean);
    blend(operands.running_variance, moments.squares / static_cast<T>(operands.length - 1));
  }

  void blend(const FloatArray& averages, T value) const {
    const auto momentum = static_cast<T>(this->operands.momentum);
    averages.store(this->output, momentum * value + (1 - momentum) * averages.load<T>(this->output));
  }
};

/// Its inputs are the gradient and the input of the normalisation.
template <class Element>
struct SumGradients : BasicReducer<Element, Pair<Compute<Element>>, GradientSumOperands> {
  using T = Compute<Element>;
  static constexpr int kInputs = 2;

  SumGradients(const GradientSumOperands& operands, int64_t output) : SumGradients::BasicReducer(operands, output) {
    if (operands.outputs_per_statistic.value == 0) return;
    const int64_t statistic = operands.outputs_per_statistic.divide(output);
    mean = operands.statistics.mean.load<T>(statistic);
    scale = inverse_deviation<T>(operands.statistics, statistic);
  }

  Pair<T> term(T gradient, T x, int64_t position) const {
    const GradientSumOperands& operands = this->operands;
    if (operands.outputs_per_statistic.value != 0) return {gradient, gradient * (x - mean) * scale};
    const Statistics& rows = operands.statistics;
    return {gradient, gradient * (x - rows.mean.load_or<T>(position, 0)) * rows.inverse_deviation.load<T>(position)};
  }

  void finish(Pair<T> sums) const {
    this->operands.sums.store(this->output, sums.first);
    this->operands.products.store(this->output, sums.second);
  }

  T mean = 0;
  T scale = 0;
};

/// In both directions, a channel of a sample becomes slope * (input - mean) + offset + gain * gradient.
template <class T>
struct ChannelMap {
  T mean;
  T slope;
  T offset;
  T gain;

  static ChannelMap of(const ChannelNormArguments& arguments, int64_t sample, int64_t channel) {
    const int64_t statistic = sample * arguments.groups + arguments.group_size.divide(channel);
    const T mean = arguments.statistics.mean.load<T>(statistic);
    const T scale = inverse_deviation<T>(arguments.statistics, statistic);
    const T gain = scale * arguments.weight.load_or<T>(channel, 1);
    if (arguments.gradient == nullptr) return {mean, gain, arguments.bias.load_or<T>(channel, 0), 0};
    if (!arguments.gradient_sums) return {0, 0, 0, gain};
    const T share = -(arguments.groups == 0 ? gain : scale) * static_cast<T>(arguments.inverse_length);
    return {mean, share * scale * arguments.gradient_products.load<T>(statistic),
            share * arguments.gradient_sums.load<T>(statistic), gain};
  }
};

/// A thread's steps usually stay in one channel, or come back to the same few, so it seldom has to find new maps.
template <class Element, int kWidth>
void map_channels(const ChannelNormArguments& arguments) {
  using T = Compute<Element>;
  using Values = Packet<T, kWidth>;
  const auto* inputs = static_cast<const Element*>(arguments.input);
  const auto* gradients = static_cast<const Element*>(arguments.gradient);
  ChannelMap<T> maps[kWidth];
  int64_t mapped = -1;
  int64_t at = (static_cast<int64_t>(blockIdx.x) * kChannelSteps * kChannelThreads + threadIdx.x) * kWidth;
#pragma unroll 1
  for (int step = 0; step < kChannelSteps && at < arguments.count; ++step, at += kChannelThreads * kWidth) {
    Values x = inputs != nullptr ? load_packet<kWidth>(inputs + at) : Values{};
    const Values gradient = gradients != nullptr ? load_packet<kWidth>(gradients + at) : Values{};
    const int64_t line = arguments.inner.divide(at);
    const int64_t channel = line - arguments.channels.divide(line) * arguments.channels.value;
    const int64_t sample = arguments.groups != 0 ? arguments.sample_size.divide(at) : 0;
    if (const int64_t plane = sample * arguments.channels.value + channel; plane != mapped) {
      mapped = plane;
#pragma unroll
      for (int k = 0; k < kWidth; ++k) {
        maps[k] = k == 0 || arguments.inner.value == 1 ? ChannelMap<T>::of(arguments, sample, channel + k) : maps[0];
      }
    }
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      x.items[k] = maps[k].slope * (x.items[k] - maps[k].mean) + maps[k].offset + maps[k].gain * gradient.items[k];
    }
    store_packet(static_cast<Element*>(arguments.output) + at, x);
  }
}

template <class Element>
__global__ void __launch_bounds__(kChannelThreads)
    normalize_channels(const __grid_constant__ ChannelNormArguments arguments) {
  if (arguments.takes_quads) return map_channels<Element, kQuad>(arguments);
  map_channels<Element, 1>(arguments);
}

}  // namespace rush::cuda
