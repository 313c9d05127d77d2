// The kernels of ops/normalization.yaml.

#include "rush/impl/cuda/normalization.h"

#include <cmath>

#include "rush/api/binary.h"
#include "rush/api/copies.h"
#include "rush/api/reductions.h"
#include "rush/api/views.h"
#include "rush/cuda/device/normalization.h"
#include "rush/cuda/device/softmax.h"
#include "rush/cuda/reduce.h"
#include "rush/ops/gradients/normalization.h"

namespace rush::cuda {
namespace {

constexpr const char* kFile = "normalization.cuh";

void run_softmax(const Tensor& input, const Tensor& gradient, int64_t dim, Softmax kind, const Tensor& out) {
  const RowPlan plan(AroundDim(out.sizes(), dim), are_quad_aligned({input, gradient, out}));
  launch({"softmax.cuh", gradient.defined() ? "softmax_backward" : "softmax", {input.dtype(), out.dtype()}}, plan.shape,
         SoftmaxArguments{plan.rows, input.data(), to_read(gradient), out.mutable_data(), kind});
}

/// The wider of the two parameters' dtypes, or the input's if there are none.
DType parameter_dtype(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  if (weight.defined() && weight.dtype() != input.dtype()) return weight.dtype();
  return bias.defined() ? bias.dtype() : input.dtype();
}

void normalize_rows(const Tensor& input, const Tensor& weight, const Tensor& bias, double eps, const Tensor& out,
                    const Tensor& mean, const Tensor& rstd) {
  if (input.numel() == 0) {
    if (mean.defined()) zero_(mean);
    fill_(rstd, NAN);
    return;
  }
  const DType dtype = parameter_dtype(input, weight, bias);
  const Tensor weights = weight.defined() ? to(weight, dtype) : weight;
  const Tensor biases = bias.defined() ? to(bias, dtype) : bias;
  const int64_t length = input.numel() / rstd.numel();
  const RowPlan plan(rstd.numel(), length, length, are_quad_aligned({input, weights, biases, out}));
  launch({kFile, "normalize_rows", {input.dtype(), dtype}}, plan.shape,
         RowNormArguments{plan.rows, input.data(), nullptr, to_read(weights), to_read(biases), out.mutable_data(),
                          floats_to_write(mean), floats_to_write(rstd), eps});
}

void normalize_rows_backward(const Tensor& gradient, const Tensor& input, int64_t length, const Tensor& mean,
                             const Tensor& rstd, const Tensor& weight, const Tensor& grad_input,
                             const Tensor& grad_weight, const Tensor& grad_bias) {
  const int64_t count = rstd.numel();
  if (grad_input.defined()) {
    const RowPlan plan(count, length, length, are_quad_aligned({input, gradient, weight, grad_input}));
    launch({kFile, "normalize_rows_backward", {input.dtype(), parameter_dtype(input, weight, Tensor())}}, plan.shape,
           RowNormArguments{plan.rows, input.data(), gradient.data(), to_read(weight), nullptr,
                            grad_input.mutable_data(), floats_to_read(mean), floats_to_read(rstd), 0});
  }
  if (!grad_weight.defined() && !grad_bias.defined()) return;
  ReductionPlan(view(gradient, {count, length}), 1, input)
      .run(kFile, "SumGradients", input.dtype(),
           GradientSumOperands{{floats_to_read(mean), floats_to_read(rstd)},
                               floats_to_write(grad_bias),
                               floats_to_write(grad_weight),
                               0});
}

/// The shape of batch or group normalisation, whose tensors are all packed in one format.
struct Channels {
  static Channels of_batch(const Tensor& input) {
    const AroundDim shape(input.sizes(), 1);
    return {shape.outer, shape.length, shape.inner, 0, channel_format(input, shape.length)};
  }

  int64_t group_size() const { return groups == 0 ? 1 : channels / groups; }
  /// How many elements share their statistics.
  int64_t length() const { return groups == 0 ? samples * pixels : group_size() * pixels; }

  /// A packed tensor, as [samples, groups, channels in a group, pixels].
  Tensor split(const Tensor& tensor) const {
    const Dims sizes{samples, channels / group_size(), group_size(), pixels};
    Layout layout =
        format == MemoryFormat::Contiguous ? Layout::packed(sizes) : Layout::packed_in_order(sizes, {2, 1, 3, 0});
    layout.offset = tensor.storage_offset();
    return tensor.alias(std::move(layout));
  }

  /// The dimensions of split(), as bits.
  static constexpr uint64_t kSamples = 1;
  static constexpr uint64_t kWithinGroup = 4;
  static constexpr uint64_t kPixels = 8;

  int64_t samples;
  int64_t channels;
  int64_t pixels;
  int64_t groups;  // Zero in batch normalisation.
  MemoryFormat format;
};

/// Fills in the rest of `arguments`, and makes `out` from the input, the gradient or both.
void map_channels(const Channels& shape, const Tensor& input, const Tensor& gradient, ChannelNormArguments arguments,
                  const Tensor& out) {
  if (out.numel() == 0) return;
  const int64_t inner = shape.format == MemoryFormat::Contiguous ? shape.pixels : 1;
  arguments.count = out.numel();
  arguments.inner = inner;
  arguments.channels = shape.channels;
  arguments.sample_size = shape.channels * shape.pixels;
  arguments.group_size = shape.group_size();
  arguments.groups = shape.groups;
  arguments.input = to_read(input);
  arguments.gradient = to_read(gradient);
  arguments.output = out.mutable_data();
  arguments.inverse_length = 1 / static_cast<double>(shape.length());
  arguments.takes_quads =
      (inner == 1 ? shape.channels : inner) % kQuad == 0 && are_quad_aligned({input, gradient, out});
  const int64_t per_block = int64_t{kChannelThreads} * kChannelSteps * (arguments.takes_quads ? kQuad : 1);
  launch({kFile, "normalize_channels", {out.dtype()}}, {divide_up(out.numel(), per_block), kChannelThreads}, arguments);
}

/// Finds the statistics of a packed input, and normalises with them before they are rounded to their own dtype.
void normalize_channels(const Channels& shape, const Tensor& input, const Tensor& weight, const Tensor& bias,
                        MomentOperands operands, const Tensor& out, const Tensor& mean, const Tensor& rstd) {
  const auto unrounded = [](const Tensor& statistic) {
    return is_half(statistic.dtype()) ? allocate_tensor(statistic.sizes(), DType::Float32) : statistic;
  };
  const Tensor means = unrounded(mean);
  const Tensor scales = unrounded(rstd);
  operands.statistics.mean = floats_to_write(means);
  operands.statistics.inverse_deviation = floats_to_write(scales);
  operands.length = shape.length();
  ReductionPlan(shape.split(input),
                Channels::kPixels | (shape.groups == 0 ? Channels::kSamples : Channels::kWithinGroup))
      .run(kFile, "FindStatistics", input.dtype(), operands);
  map_channels(shape, input, Tensor(),
               {.statistics = operands.statistics, .weight = floats_to_read(weight), .bias = floats_to_read(bias)},
               out);
  if (means.is_same(mean)) return;
  copy_(mean, means);
  copy_(rstd, scales);
}

}  // namespace

void softmax_kernel(const Tensor& self, int64_t dim, bool /*half_to_float*/, const Tensor& out) {
  run_softmax(self, Tensor(), dim, Softmax::Plain, out);
}

void log_softmax_kernel(const Tensor& self, int64_t dim, bool /*half_to_float*/, const Tensor& out) {
  run_softmax(self, Tensor(), dim, Softmax::Log, out);
}

void safe_softmax_kernel(const Tensor& self, int64_t dim, std::optional<DType> /*dtype*/, const Tensor& out) {
  const bool widens = is_half(self.dtype()) && out.dtype() == DType::Float32;
  run_softmax(widens ? self : to(self, out.dtype()), Tensor(), dim, Softmax::Safe, out);
}

void softmax_backward_kernel(const Tensor& grad_output, const Tensor& output, int64_t dim, DType /*input_dtype*/,
                             const Tensor& out) {
  run_softmax(output, grad_output, dim, Softmax::Plain, out);
}

void log_softmax_backward_kernel(const Tensor& grad_output, const Tensor& output, int64_t dim, DType /*input_dtype*/,
                                 const Tensor& out) {
  run_softmax(output, grad_output, dim, Softmax::Log, out);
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
  const Channels shape = Channels::of_batch(input);
  const Tensor packed = contiguous(input, shape.format);
  if (!training) {
    const Statistics given{floats_to_read(running_mean), {}, floats_to_read(running_var), eps};
    return map_channels(shape, packed, Tensor(),
                        {.statistics = given, .weight = floats_to_read(weight), .bias = floats_to_read(bias)}, out);
  }
  const MomentOperands operands{.statistics = {.eps = eps},
                                .running_mean = floats_to_write(running_mean),
                                .running_variance = floats_to_write(running_var),
                                .momentum = momentum,
                                .spares_constants = true};
  normalize_channels(shape, packed, weight, bias, operands, out, save_mean, save_invstd);
}

void batch_norm_backward_kernel(const Tensor& grad_out, const Tensor& input, const Tensor& weight,
                                const Tensor& running_mean, const Tensor& running_var, const Tensor& save_mean,
                                const Tensor& save_invstd, bool train, double eps, Span<bool> /*output_mask*/,
                                const Tensor& grad_input, const Tensor& grad_weight, const Tensor& grad_bias) {
  const Channels shape = Channels::of_batch(input);
  const Tensor gradient = contiguous(grad_out, shape.format);
  const Tensor packed = contiguous(input, shape.format);
  ChannelNormArguments arguments{.weight = floats_to_read(weight)};
  arguments.statistics = train ? Statistics{floats_to_read(save_mean), floats_to_read(save_invstd)}
                               : Statistics{floats_to_read(running_mean), {}, floats_to_read(running_var), eps};
  const bool needs_sums = train && grad_input.defined();
  const auto unrounded = [&](const Tensor& result) {
    const bool suffices = !needs_sums || (result.defined() && !is_half(result.dtype()));
    return suffices ? result : allocate_tensor({shape.channels}, compute_dtype(input.dtype()));
  };
  const Tensor sums = unrounded(grad_bias);
  const Tensor products = unrounded(grad_weight);
  if (sums.defined() || products.defined()) {
    ReductionPlan(shape.split(gradient), Channels::kSamples | Channels::kPixels, packed)
        .run(kFile, "SumGradients", input.dtype(),
             GradientSumOperands{arguments.statistics, floats_to_write(sums), floats_to_write(products), 1});
  }
  if (grad_bias.defined() && !sums.is_same(grad_bias)) copy_(grad_bias, sums);
  if (grad_weight.defined() && !products.is_same(grad_weight)) copy_(grad_weight, products);
  if (needs_sums) {
    arguments.gradient_sums = floats_to_read(sums);
    arguments.gradient_products = floats_to_read(products);
  }
  if (grad_input.defined()) map_channels(shape, train ? packed : Tensor(), gradient, arguments, grad_input);
}

void group_norm_kernel(const Tensor& input, const Tensor& weight, const Tensor& bias, int64_t samples, int64_t channels,
                       int64_t pixels, int64_t groups, double eps, const Tensor& out, const Tensor& group_mean,
                       const Tensor& group_rstd) {
  if (input.numel() == 0) {
    zero_(group_mean);
    fill_(group_rstd, NAN);
    return;
  }
  const Channels shape{samples, channels, pixels, groups, channel_format(input, channels)};
  normalize_channels(shape, contiguous(input, shape.format), weight, bias, {.statistics = {.eps = eps}}, out,
                     group_mean, group_rstd);
}

void group_norm_backward_kernel(const Tensor& grad_out, const Tensor& input, const Tensor& mean, const Tensor& rstd,
                                const Tensor& weight, int64_t samples, int64_t channels, int64_t pixels, int64_t groups,
                                Span<bool> /*output_mask*/, const Tensor& grad_input, const Tensor& grad_weight,
                                const Tensor& grad_bias) {
  const Channels shape{samples, channels, pixels, groups, channel_format(input, channels)};
  const Tensor gradient = contiguous(grad_out, shape.format);
  const Tensor packed = contiguous(input, shape.format);
  const Statistics statistics{floats_to_read(mean), floats_to_read(rstd)};
  // The sums and the products, for each channel of each sample.
  const Tensor planes = allocate_tensor({2, samples, channels}, compute_dtype(input.dtype()));
  ReductionPlan(shape.split(gradient), Channels::kPixels, packed)
      .run(kFile, "SumGradients", input.dtype(),
           GradientSumOperands{statistics, floats_to_write(select(planes, 0, 0)), floats_to_write(select(planes, 0, 1)),
                               shape.group_size()});
  if (grad_weight.defined() || grad_bias.defined()) {
    const Tensor totals = sum(planes, {1});
    if (grad_bias.defined()) copy_(grad_bias, select(totals, 0, 0));
    if (grad_weight.defined()) copy_(grad_weight, select(totals, 0, 1));
  }
  if (!grad_input.defined()) return;
  if (weight.defined()) mul_(planes, weight);
  const Tensor by_group = sum(view(planes, {2, samples * groups, shape.group_size()}), {2});
  map_channels(shape, packed, gradient,
               {.statistics = statistics,
                .weight = floats_to_read(weight),
                .gradient_sums = floats_to_read(select(by_group, 0, 0)),
                .gradient_products = floats_to_read(select(by_group, 0, 1))},
               grad_input);
}

}  // namespace rush::cuda
