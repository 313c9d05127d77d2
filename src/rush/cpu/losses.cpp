#include "rush/impl/losses.h"

#include <cstring>

#include "rush/core/dtype_switch.h"
#include "rush/cpu/parallel.h"
#include "rush/ops/loss_reduction.h"

namespace rush::cpu {
namespace {

template <class T>
using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T>
double widened(T value) {
  return static_cast<Wide<T>>(value);
}

template <class T>
T rounded(double value) {
  return T(static_cast<Wide<T>>(value));
}

/// Calls `body(sample, position, weight)` for each sample that is not ignored. `position` is that of its class's
/// element in contiguous scores of the shape of `scores`.
template <class T>
void for_each_target(const Tensor& scores, const Tensor& target, const Tensor& weight, int64_t ignore_index,
                     FunctionRef<void(int64_t, int64_t, double)> body) {
  const int64_t classes = scores.size(scores.dim() > 1 ? 1 : 0);
  const int64_t batch = scores.dim() > 1 ? scores.size(0) : 1;
  const int64_t plane = batch == 0 ? 0 : target.numel() / batch;
  const bool is_byte = target.dtype() == DType::UInt8;
  const void* labels = target.data();
  const T* weights = weight.defined() ? weight.data<T>() : nullptr;
  for (int64_t row = 0, sample = 0; row < batch; ++row) {
    for (int64_t point = 0; point < plane; ++point, ++sample) {
      const int64_t label =
          is_byte ? static_cast<const uint8_t*>(labels)[sample] : static_cast<const int64_t*>(labels)[sample];
      if (label == ignore_index) continue;
      check<ErrorKind::Index>(label >= 0 && label < classes, "Target {} is out of bounds. There are {} classes.", label,
                              classes);
      body(sample, (row * classes + label) * plane + point, weights != nullptr ? widened(weights[label]) : 1);
    }
  }
}

void set_to_zero(const Tensor& tensor) {
  char* bytes = tensor.mutable_data<char>();
  parallel_for(tensor.numel() * tensor.itemsize(), 32 * kGrain,
               [&](int64_t begin, int64_t end) { std::memset(bytes + begin, 0, end - begin); });
}

}  // namespace

void nll_loss_kernel(const Tensor& self, const Tensor& target, const Tensor& weight, int64_t reduction,
                     int64_t ignore_index, const Tensor& output, const Tensor& total_weight) {
  set_to_zero(output);
  switch_dtype<float, double, Float16, BFloat16>(self.dtype(), "nll_loss", [&]<class T>() {
    const T* scores = self.data<T>();
    T* losses = output.mutable_data<T>();
    double total = 0;
    double weights = 0;
    for_each_target<T>(self, target, weight, ignore_index, [&](int64_t sample, int64_t position, double factor) {
      const double loss = -factor * widened(scores[position]);
      if (reduction == kNoReduction) losses[sample] = rounded<T>(loss);
      total += loss;
      weights += factor;
    });
    if (reduction != kNoReduction) *losses = rounded<T>(reduction == kMeanReduction ? total / weights : total);
    *total_weight.mutable_data<T>() = rounded<T>(weights);
  });
}

void nll_loss_backward_kernel(const Tensor& grad_output, const Tensor& self, const Tensor& target, const Tensor& weight,
                              int64_t reduction, int64_t ignore_index, const Tensor& total_weight, const Tensor& out) {
  set_to_zero(out);
  switch_dtype<float, double, Float16, BFloat16>(self.dtype(), "nll_loss_backward", [&]<class T>() {
    double divisor = reduction == kMeanReduction ? widened(*total_weight.data<T>()) : 1;
    if (sizeof(T) == 2 && reduction == kMeanReduction) {  // Half precision cannot count a large batch.
      divisor = 0;
      for_each_target<T>(self, target, weight, ignore_index,
                         [&](int64_t, int64_t, double factor) { divisor += factor; });
    }
    const T* grad = grad_output.data<T>();
    T* result = out.mutable_data<T>();
    for_each_target<T>(self, target, weight, ignore_index, [&](int64_t sample, int64_t position, double factor) {
      result[position] = rounded<T>(-factor * widened(grad[reduction == kNoReduction ? sample : 0]) / divisor);
    });
  });
}

}  // namespace rush::cpu
