// The kernels of ops/normalization.yaml.

#include "rush/impl/normalization.h"

#include <cmath>
#include <cstring>

#include "rush/api/copies.h"
#include "rush/core/dtype_switch.h"
#include "rush/cpu/convert.h"
#include "rush/cpu/normalization_loops.h"
#include "rush/cpu/parallel.h"
#include "rush/cpu/reduce.h"
#include "rush/ops/gradients/normalization.h"
#include "rush/ops/reduced_dims.h"

namespace rush::cpu {
namespace {

// What an element costs, in the units of kGrain.
constexpr int64_t kSoftmaxCost = 4;
constexpr int64_t kNormCost = 2;

constexpr int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

template <class Body>
void switch_float(const Tensor& tensor, const Body& body) {
  switch_dtype<float, double>(tensor.dtype(), "normalization", body);
}

template <class T>
const T* data_or_null(const Tensor& tensor) {
  return tensor.defined() ? tensor.data<T>() : nullptr;
}

template <class T>
T* mutable_data_or_null(const Tensor& tensor) {
  return tensor.defined() ? tensor.mutable_data<T>() : nullptr;
}

/// Calls rows(offset, count) if the lines along the dimension are packed, and otherwise strip(offset, width).
void for_each_softmax_part(AroundDim shape, FunctionRef<void(int64_t, int64_t)> rows,
                           FunctionRef<void(int64_t, int64_t)> strip) {
  if (shape.inner == 1) {
    return parallel_for(shape.outer, grain_for(kSoftmaxCost * shape.length),
                        [&](int64_t begin, int64_t end) { rows(begin * shape.length, end - begin); });
  }
  // A strip is read three times, so a long one is kept narrow enough to stay in the cache.
  const int64_t width = smaller(shape.inner, shape.length <= 128 ? kSoftmaxStrip : kSoftmaxStrip / 4);
  const int64_t strips = (shape.inner + width - 1) / width;
  parallel_for(shape.outer * strips, grain_for(kSoftmaxCost * shape.length * width), [&](int64_t begin, int64_t end) {
    for (int64_t number = begin; number < end; ++number) {
      const int64_t column = number % strips * width;
      strip(number / strips * shape.length * shape.inner + column, smaller(width, shape.inner - column));
    }
  });
}

void run_softmax(const Tensor& self, int64_t dim, Softmax kind, const Tensor& out) {
  const AroundDim shape(self.sizes(), dim);
  switch_float(out, [&]<class T>() {
    const NormalizationLoops<T>& loops = normalization_loops<T>();
    const T* scores = self.data<T>();
    T* output = out.mutable_data<T>();
    for_each_softmax_part(
        shape,
        [&](int64_t at, int64_t rows) { loops.softmax_rows(output + at, scores + at, rows, shape.length, kind); },
        [&](int64_t at, int64_t width) {
          loops.softmax_columns(output + at, scores + at, shape.length, width, shape.inner, kind);
        });
  });
}

void run_softmax_backward(const Tensor& grad_output, const Tensor& result, int64_t dim, Softmax kind,
                          const Tensor& out) {
  const AroundDim shape(result.sizes(), dim);
  switch_float(out, [&]<class T>() {
    const NormalizationLoops<T>& loops = normalization_loops<T>();
    const T* grad = grad_output.data<T>();
    const T* output = result.data<T>();
    T* grad_input = out.mutable_data<T>();
    for_each_softmax_part(
        shape,
        [&](int64_t at, int64_t rows) {
          loops.softmax_backward_rows(grad_input + at, grad + at, output + at, rows, shape.length, kind);
        },
        [&](int64_t at, int64_t width) {
          loops.softmax_backward_columns(grad_input + at, grad + at, output + at, shape.length, width, shape.inner,
                                         kind);
        });
  });
}

/// Has add(begin, end, sums) add up `rows` rows of 2 * `length` terms. Chunks of rows go to threads; they depend on the
/// sizes alone, and are combined in order.
template <class T>
void sum_in_chunks(int64_t rows, int64_t length, double* totals, FunctionRef<void(int64_t, int64_t, T*)> add) {
  constexpr int64_t kMostChunks = 32;
  constexpr int64_t kFewestRows = 8;  // A chunk's own sums cost as much as a few rows.
  const int64_t width = 2 * length;
  const int64_t chunks = smaller(kMostChunks, 1 + smaller(rows / kFewestRows, rows * length * kNormCost / kGrain));
  const int64_t stride = (width + 15) / 16 * 16;  // No two threads share a cache line.
  const Scratch<T> sums(chunks * stride);
  parallel_for(chunks, 1, [&](int64_t begin, int64_t end) {
    for (int64_t chunk = begin; chunk < end; ++chunk) {
      std::memset(&sums[chunk * stride], 0, width * sizeof(T));
      add(rows * chunk / chunks, rows * (chunk + 1) / chunks, &sums[chunk * stride]);
    }
  });
  for (int64_t i = 0; i < width; ++i) totals[i] = sums[i];
  for (int64_t chunk = 1; chunk < chunks; ++chunk) {
    for (int64_t i = 0; i < width; ++i) totals[i] += sums[chunk * stride + i];
  }
}

void store_if_defined(const Tensor& out, const double* values) {
  if (out.defined()) convert(out.mutable_data(), out.dtype(), values, DType::Float64, out.numel());
}

void normalize_rows(const Tensor& input, const Tensor& weight, const Tensor& bias, double eps, const Tensor& out,
                    const Tensor& mean, const Tensor& rstd) {
  switch_float(input, [&]<class T>() {
    const RowNorm<T> norm{.length = input.numel() / rstd.numel(),
                          .input = input.data<T>(),
                          .weight = data_or_null<T>(weight),
                          .bias = data_or_null<T>(bias),
                          .eps = eps,
                          .output = out.mutable_data<T>(),
                          .mean = mutable_data_or_null<T>(mean),
                          .rstd = rstd.mutable_data<T>()};
    parallel_for(rstd.numel(), grain_for(kNormCost * norm.length),
                 [&](int64_t begin, int64_t end) { normalization_loops<T>().normalize_rows(norm, begin, end); });
  });
}

void normalize_rows_backward(const Tensor& grad, const Tensor& input, int64_t length, const Tensor& mean,
                             const Tensor& rstd, const Tensor& weight, const Tensor& grad_input,
                             const Tensor& grad_weight, const Tensor& grad_bias) {
  switch_float(input, [&]<class T>() {
    const RowNormBackward<T> norm{.length = length,
                                  .grad = grad.data<T>(),
                                  .input = input.data<T>(),
                                  .weight = data_or_null<T>(weight),
                                  .mean = data_or_null<T>(mean),
                                  .rstd = rstd.data<T>(),
                                  .grad_input = mutable_data_or_null<T>(grad_input)};
    const auto run = [&](int64_t begin, int64_t end, T* sums = nullptr) {
      normalization_loops<T>().normalize_rows_backward(norm, begin, end, sums);
    };
    if (!grad_weight.defined() && !grad_bias.defined()) {
      return parallel_for(rstd.numel(), grain_for(kNormCost * length), run);
    }
    const Scratch<double> totals(2 * length);
    sum_in_chunks<T>(rstd.numel(), length, totals.data(), run);
    store_if_defined(grad_weight, totals.data());
    store_if_defined(grad_bias, totals.data() + length);
  });
}

/// A packed tensor as [samples, rows, channels, plane], in which each sample's channels fall into groups that share
/// statistics. Batch normalisation has one sample and a group for each channel. Channels last, a plane is one element.
struct Channels {
  int64_t samples;
  int64_t rows;
  int64_t channels;
  int64_t plane;
  int64_t groups;

  static Channels of_batch(const Tensor& input, MemoryFormat format) {
    const AroundDim shape(input.sizes(), 1);
    const bool is_planar = format == MemoryFormat::Contiguous;
    return {1, shape.outer * (is_planar ? 1 : shape.inner), shape.length, is_planar ? shape.inner : 1, shape.length};
  }
  static Channels of_groups(int64_t samples, int64_t channels, int64_t pixels, int64_t groups, MemoryFormat format) {
    const bool is_planar = format == MemoryFormat::Contiguous;
    return {samples, is_planar ? 1 : pixels, channels, is_planar ? pixels : 1, groups};
  }

  int64_t group_size() const { return channels / groups; }
  int64_t sample_numel() const { return rows * channels * plane; }
};

/// Calls use(number, moments) for each group of each sample, in order.
void for_each_group_moments(const Tensor& input, Channels shape, FunctionRef<void(int64_t, const Moments&)> use) {
  // With several rows a group's elements are not together, and its channels are quicker to reduce one by one.
  const int64_t parts = shape.rows > 1 ? shape.group_size() : 1;
  const int64_t part_size = shape.group_size() / parts * shape.plane;
  const Tensor arranged = input.alias({{shape.samples, shape.rows, shape.groups * parts, part_size},
                                       {shape.sample_numel(), shape.channels * shape.plane, part_size, 1},
                                       input.storage_offset()});
  const Scratch<Moments> moments(shape.samples * shape.groups * parts);
  const auto sink = [&](void* states, int64_t count, int64_t first, int64_t step) {
    for (int64_t i = 0; i < count; ++i) moments[first + i * step] = static_cast<Moments*>(states)[i];
  };
  reduce(arranged, 0b1010, float_reducers(input.dtype()).moments, sink);
  for (int64_t group = 0; group < shape.samples * shape.groups; ++group) {
    for (int64_t part = 1; part < parts; ++part) moments[group * parts].merge(moments[group * parts + part]);
    use(group, moments[group * parts]);
  }
}

/// The coefficients of a ChannelMap, for each channel of each sample.
template <class T>
class Coefficients {
 public:
  explicit Coefficients(Channels shape) : shape_(shape), count_(shape.samples * shape.channels), values_(4 * count_) {}

  void set(int64_t index, double center, double scale, double shift, double grad_scale = 0) const {
    values_[index] = static_cast<T>(center);
    values_[count_ + index] = static_cast<T>(scale);
    values_[2 * count_ + index] = static_cast<T>(shift);
    values_[3 * count_ + index] = static_cast<T>(grad_scale);
  }

  void apply(const Tensor& out, const T* input, const T* grad) const {
    const T* values = values_.data();
    const ChannelMap<T> map{out.mutable_data<T>(), input, grad, values, values + count_, values + 2 * count_,
                            values + 3 * count_};
    const NormalizationLoops<T>& loops = normalization_loops<T>();
    const int64_t rows = shape_.rows;
    const int64_t channels = shape_.channels;
    // An item is a pixel or a plane, and a call takes items until their coefficients start again.
    const bool by_pixels = shape_.plane == 1;
    const int64_t item_size = by_pixels ? channels : shape_.plane;
    const int64_t period = by_pixels ? rows : channels;
    const int64_t items_per_sample = by_pixels ? rows : rows * channels;
    parallel_for(shape_.samples * items_per_sample, grain_for(item_size), [&](int64_t item, int64_t end) {
      for (int64_t count = 0; item < end; item += count) {
        count = smaller(end - item, period - item % period);
        const int64_t first = item / items_per_sample * channels;
        if (by_pixels) {
          loops.map_pixels(map.from(item * item_size, first), count, item_size);
        } else {
          loops.map_planes(map.from(item * item_size, first + item % period), count, item_size);
        }
      }
    });
  }

 private:
  Channels shape_;
  int64_t count_;
  Scratch<T> values_;
};

template <class T>
void normalize_channels(Channels shape, const Tensor& input, const T* mean, const T* rstd, const Tensor& weight,
                        const Tensor& bias, const Tensor& out) {
  const T* weights = data_or_null<T>(weight);
  const T* biases = data_or_null<T>(bias);
  const Coefficients<T> coefficients(shape);
  const int64_t group_size = shape.group_size();
  for (int64_t sample = 0, index = 0, group = 0; sample < shape.samples; ++sample) {
    for (int64_t channel = 0; channel < shape.channels; ++group) {
      for (const int64_t end = channel + group_size; channel < end; ++channel) {
        coefficients.set(index++, mean[group], rstd[group] * (weights != nullptr ? weights[channel] : 1),
                         biases != nullptr ? biases[channel] : 0);
      }
    }
  }
  coefficients.apply(out, input.data<T>(), nullptr);
}

/// Fills `sums` for each channel of each sample.
template <class T>
void sum_gradients(Channels shape, const T* grad, const T* input, const T* mean, GradientSums* sums) {
  const NormalizationLoops<T>& loops = normalization_loops<T>();
  const int64_t channels = shape.channels;
  if (shape.plane != 1) {
    const int64_t grain = grain_for(shape.rows * shape.plane);
    return parallel_for(shape.samples * channels, grain, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        sums[index] = {0, 0};
        int64_t at = index / channels * shape.sample_numel() + index % channels * shape.plane;
        for (int64_t row = 0; row < shape.rows; ++row, at += channels * shape.plane) {
          const GradientSums part =
              loops.sum_plane(grad + at, input + at, mean[index / shape.group_size()], shape.plane);
          sums[index] = {sums[index].plain + part.plain, sums[index].centered + part.centered};
        }
      }
    });
  }
  parallel_for(shape.samples, grain_for(shape.sample_numel()), [&](int64_t sample, int64_t end) {
    const Scratch<T> centers(channels);
    const Scratch<double> totals(2 * channels);
    for (; sample < end; ++sample) {
      for (int64_t c = 0; c < channels; ++c) centers[c] = mean[sample * shape.groups + c / shape.group_size()];
      sum_in_chunks<T>(shape.rows, channels, totals.data(), [&](int64_t first, int64_t last, T* partial) {
        const int64_t at = sample * shape.sample_numel() + first * channels;
        loops.sum_pixels(grad + at, input + at, centers.data(), last - first, channels, partial);
      });
      for (int64_t c = 0; c < channels; ++c) sums[sample * channels + c] = {totals[c], totals[channels + c]};
    }
  });
}

/// `are_fixed` says that the statistics did not come from the input.
template <class T>
void normalize_channels_backward(Channels shape, const T* grad, const T* input, const T* mean, const T* rstd,
                                 const T* weights, bool are_fixed, const Tensor& grad_input, const Tensor& grad_weight,
                                 const Tensor& grad_bias) {
  const Scratch<GradientSums> sums(shape.samples * shape.channels);
  sum_gradients(shape, grad, input, mean, sums.data());

  const Scratch<double> totals(2 * shape.channels);
  for (int64_t i = 0; i < 2 * shape.channels; ++i) totals[i] = 0;
  const Coefficients<T> coefficients(shape);
  const int64_t group_size = shape.group_size();
  const auto count = static_cast<double>(shape.rows * group_size * shape.plane);
  const auto weight = [weights](int64_t channel) -> double { return weights != nullptr ? weights[channel] : 1; };
  for (int64_t group = 0; group < shape.samples * shape.groups; ++group) {
    const int64_t first = group * group_size;
    const int64_t first_channel = group % shape.groups * group_size;
    const double scale = rstd[group];
    GradientSums weighted{0, 0};
    for (int64_t i = 0; i < group_size; ++i) {
      const auto [plain, centered] = sums[first + i];
      totals[first_channel + i] += count > 0 ? centered * scale : 0;
      totals[shape.channels + first_channel + i] += plain;
      weighted.plain += plain * weight(first_channel + i);
      weighted.centered += centered * weight(first_channel + i);
    }
    for (int64_t i = 0; i < group_size; ++i) {
      const double grad_scale = weight(first_channel + i) * scale;
      if (are_fixed) {
        coefficients.set(first + i, 0, grad_scale, 0);
      } else {
        coefficients.set(first + i, mean[group], -weighted.centered * scale * scale * scale / count,
                         -weighted.plain * scale / count, grad_scale);
      }
    }
  }
  store_if_defined(grad_weight, totals.data());
  store_if_defined(grad_bias, totals.data() + shape.channels);
  if (grad_input.defined()) coefficients.apply(grad_input, are_fixed ? grad : input, are_fixed ? nullptr : grad);
}

template <class T>
void invert_deviations(T* rstd, const Tensor& variances, double eps) {
  const T* variance = variances.data<T>();
  for (int64_t c = 0; c < variances.numel(); ++c) rstd[c] = static_cast<T>(1 / std::sqrt(variance[c] + eps));
}

}  // namespace

void softmax_kernel(const Tensor& self, int64_t dim, bool /*half_to_float*/, const Tensor& out) {
  run_softmax(self, dim, Softmax::Plain, out);
}

void log_softmax_kernel(const Tensor& self, int64_t dim, bool /*half_to_float*/, const Tensor& out) {
  run_softmax(self, dim, Softmax::Log, out);
}

void safe_softmax_kernel(const Tensor& self, int64_t dim, std::optional<DType> /*dtype*/, const Tensor& out) {
  run_softmax(to(self, out.dtype()), dim, Softmax::Safe, out);
}

void softmax_backward_kernel(const Tensor& grad_output, const Tensor& output, int64_t dim, DType /*input_dtype*/,
                             const Tensor& out) {
  run_softmax_backward(grad_output, output, dim, Softmax::Plain, out);
}

void log_softmax_backward_kernel(const Tensor& grad_output, const Tensor& output, int64_t dim, DType /*input_dtype*/,
                                 const Tensor& out) {
  run_softmax_backward(grad_output, output, dim, Softmax::Log, out);
}

void layer_norm_kernel(const Tensor& input, IntSpan /*normalized_shape*/, const Tensor& weight, const Tensor& bias,
                       double eps, const Tensor& out, const Tensor& mean, const Tensor& rstd) {
  normalize_rows(input, weight, bias, eps, out, mean, rstd);
}

void layer_norm_backward_kernel(const Tensor& grad_out, const Tensor& input, IntSpan normalized_shape,
                                const Tensor& mean, const Tensor& rstd, const Tensor& weight, const Tensor& /*bias*/,
                                Span<bool> /*output_mask*/, const Tensor& grad_input, const Tensor& grad_weight,
                                const Tensor& grad_bias) {
  normalize_rows_backward(grad_out, input, checked_numel(normalized_shape), mean, rstd, weight, grad_input, grad_weight,
                          grad_bias);
}

void rms_norm_kernel(const Tensor& input, IntSpan /*normalized_shape*/, const Tensor& weight, std::optional<double> eps,
                     const Tensor& out, const Tensor& rstd) {
  normalize_rows(input, weight, Tensor(), rms_norm_eps(eps, input.dtype()), out, Tensor(), rstd);
}

void rms_norm_backward_kernel(const Tensor& grad_out, const Tensor& input, IntSpan normalized_shape, const Tensor& rstd,
                              const Tensor& weight, Span<bool> /*output_mask*/, const Tensor& grad_input,
                              const Tensor& grad_weight) {
  normalize_rows_backward(grad_out, input, checked_numel(normalized_shape), Tensor(), rstd, weight, grad_input,
                          grad_weight, Tensor());
}

void batch_norm_kernel(const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
                       const Tensor& running_var, bool training, double momentum, double eps, const Tensor& out,
                       const Tensor& save_mean, const Tensor& save_invstd) {
  const MemoryFormat format = channel_format(input, input.size(1));
  const Tensor packed = contiguous(input, format);
  const Channels shape = Channels::of_batch(input, format);
  switch_float(input, [&]<class T>() {
    if (!training) {
      const Scratch<T> rstd(shape.channels);
      invert_deviations(rstd.data(), running_var, eps);
      return normalize_channels(shape, packed, running_mean.data<T>(), rstd.data(), weight, bias, out);
    }
    T* mean = save_mean.mutable_data<T>();
    T* rstd = save_invstd.mutable_data<T>();
    T* average_mean = mutable_data_or_null<T>(running_mean);
    T* average_var = mutable_data_or_null<T>(running_var);
    const auto blend = [momentum](T& average, double value) {
      average = static_cast<T>(momentum * value + (1 - momentum) * average);
    };
    for_each_group_moments(packed, shape, [&](int64_t channel, const Moments& moments) {
      const double variance = moments.squares / moments.count + eps;
      mean[channel] = static_cast<T>(moments.mean);
      rstd[channel] = variance == 0 ? 0 : static_cast<T>(1 / std::sqrt(variance));
      if (average_mean == nullptr) return;
      blend(average_mean[channel], moments.mean);
      blend(average_var[channel], moments.squares / (moments.count - 1));
    });
    normalize_channels(shape, packed, mean, rstd, weight, bias, out);
  });
}

void batch_norm_backward_kernel(const Tensor& grad_out, const Tensor& input, const Tensor& weight,
                                const Tensor& running_mean, const Tensor& running_var, const Tensor& save_mean,
                                const Tensor& save_invstd, bool train, double eps, Span<bool> /*output_mask*/,
                                const Tensor& grad_input, const Tensor& grad_weight, const Tensor& grad_bias) {
  const MemoryFormat format = channel_format(input, input.size(1));
  const Tensor packed_grad = contiguous(grad_out, format);
  const Tensor packed = contiguous(input, format);
  const Channels shape = Channels::of_batch(input, format);
  switch_float(input, [&]<class T>() {
    const Scratch<T> fixed_rstd(shape.channels);
    if (!train) invert_deviations(fixed_rstd.data(), running_var, eps);
    normalize_channels_backward(shape, packed_grad.data<T>(), packed.data<T>(),
                                (train ? save_mean : running_mean).data<T>(),
                                train ? save_invstd.data<T>() : fixed_rstd.data(), data_or_null<T>(weight), !train,
                                grad_input, grad_weight, grad_bias);
  });
}

void group_norm_kernel(const Tensor& input, const Tensor& weight, const Tensor& bias, int64_t samples, int64_t channels,
                       int64_t pixels, int64_t groups, double eps, const Tensor& out, const Tensor& group_mean,
                       const Tensor& group_rstd) {
  if (input.numel() == 0) {
    zero_(group_mean);
    fill_(group_rstd, NAN);
    return;
  }
  const MemoryFormat format = channel_format(input, channels);
  const Tensor packed = contiguous(input, format);
  const Channels shape = Channels::of_groups(samples, channels, pixels, groups, format);
  switch_float(input, [&]<class T>() {
    T* mean = group_mean.mutable_data<T>();
    T* rstd = group_rstd.mutable_data<T>();
    for_each_group_moments(packed, shape, [&](int64_t group, const Moments& moments) {
      mean[group] = static_cast<T>(moments.mean);
      rstd[group] = static_cast<T>(1 / std::sqrt(moments.squares / moments.count + eps));
    });
    normalize_channels(shape, packed, mean, rstd, weight, bias, out);
  });
}

void group_norm_backward_kernel(const Tensor& grad_out, const Tensor& input, const Tensor& mean, const Tensor& rstd,
                                const Tensor& weight, int64_t samples, int64_t channels, int64_t pixels, int64_t groups,
                                Span<bool> /*output_mask*/, const Tensor& grad_input, const Tensor& grad_weight,
                                const Tensor& grad_bias) {
  const MemoryFormat format = channel_format(input, channels);
  const Tensor packed_grad = contiguous(grad_out, format);
  const Tensor packed = contiguous(input, format);
  switch_float(input, [&]<class T>() {
    normalize_channels_backward(Channels::of_groups(samples, channels, pixels, groups, format), packed_grad.data<T>(),
                                packed.data<T>(), mean.data<T>(), rstd.data<T>(), data_or_null<T>(weight), false,
                                grad_input, grad_weight, grad_bias);
  });
}

}  // namespace rush::cpu
