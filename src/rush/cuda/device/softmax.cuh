#pragma once

#include "rush/cuda/device/rows.cuh"
#include "rush/cuda/device/softmax.h"

namespace rush::cuda {

template <class Input, class Output>
__global__ void __launch_bounds__(kMostTeamThreads) softmax(const __grid_constant__ SoftmaxArguments arguments) {
  using T = Compute<Input>;
  const Row row(arguments.rows);
  const RowValues values(row, [&](int64_t quad) { return row.load(static_cast<const Input*>(arguments.input), quad); });
  const Exponentials<T> sums = find_exponentials<T>(values, arguments.kind == Softmax::Safe);
  const bool is_log = arguments.kind == Softmax::Log;
  const T scale = is_log ? std::log(sums.total) : 1 / sums.total;
  values.for_each([&](int64_t quad, const Quad<T>& x) {
    row.store(static_cast<Output*>(arguments.output), quad, [&](int k) {
      const T shifted = x.items[k] - sums.origin;
      return is_log ? shifted - scale : std::exp(shifted) * scale;
    });
  });
}

template <class Input, class Output>
__global__ void __launch_bounds__(kMostTeamThreads)
    softmax_backward(const __grid_constant__ SoftmaxArguments arguments) {
  using T = Compute<Input>;
  const Row row(arguments.rows);
  const RowValues values(row, [&](int64_t quad) {
    return Quads<T>{row.load(static_cast<const Input*>(arguments.gradient), quad),
                    row.load(static_cast<const Input*>(arguments.input), quad)};
  });
  const bool is_log = arguments.kind == Softmax::Log;
  const T total =
      values.sum([=](const Quads<T>& x, int k) { return x.first.items[k] * (is_log ? 1 : x.second.items[k]); });
  values.for_each([&](int64_t quad, const Quads<T>& x) {
    row.store(static_cast<Output*>(arguments.output), quad, [&](int k) {
      const T gradient = x.first.items[k];
      const T result = x.second.items[k];
      return is_log ? gradient - std::exp(result) * total : result * (gradient - total);
    });
  });
}

}  // namespace rush::cuda
