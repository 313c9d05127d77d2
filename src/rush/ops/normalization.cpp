// The shape rules, composites and derivatives of ops/normalization.yaml.

#include "rush/impl/normalization.h"

#include "rush/api/assembly.h"
#include "rush/api/copies.h"
#include "rush/api/normalization.h"
#include "rush/api/reductions.h"
#include "rush/api/unary.h"
#include "rush/api/views.h"
#include "rush/core/thread_state.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/differentiation.h"
#include "rush/ops/gradients/normalization.h"
#include "rush/ops/reduced_dims.h"

namespace rush {
namespace {

Dims dim_range(int64_t begin, int64_t end) {
  Dims dims;
  for (int64_t d = begin; d < end; ++d) dims.push_back(d);
  return dims;
}

Dims last_dims(const Tensor& input, int64_t count) { return dim_range(input.dim() - count, input.dim()); }

Tensor widened(const Tensor& x) { return x.defined() ? to(x, compute_dtype(x.dtype())) : x; }

}  // namespace

namespace impl {
namespace {

/// Parameters and statistics have the input's dtype, or are float32 beside half precision. Returns that of the widest.
DType parameter_dtype(const Tensor& input, std::initializer_list<const Tensor*> parameters) {
  DType dtype = input.dtype();
  for (const Tensor* parameter : parameters) {
    if (!parameter->defined() || parameter->dtype() == input.dtype()) continue;
    dtype = parameter->dtype();
    check(is_half(input.dtype()) && dtype == DType::Float32,
          "mixed dtype (CPU): expect parameter to have the input's scalar type, or Float beside half precision, but "
          "the input is {} and a parameter is {}",
          input.dtype(), dtype);
  }
  return dtype;
}

void check_gradient(const Tensor& grad, const Tensor& value) {
  check(grad.sizes() == value.sizes() && grad.dtype() == value.dtype(),
        "expected a {} gradient of shape {}, but got a {} one of shape {}", value.dtype(), value.sizes(), grad.dtype(),
        grad.sizes());
}

void check_count(std::string_view name, const Tensor& tensor, int64_t count) {
  if (!tensor.defined()) return;
  check(tensor.numel() == count, "{} should contain {} elements not {}", name, count, tensor.numel());
}

void check_normalized_parameter(std::string_view name, const Tensor& parameter, IntSpan normalized_shape) {
  if (!parameter.defined()) return;
  check(parameter.sizes() == normalized_shape,
        "Expected {0} to be of same shape as normalized_shape, but got {0} of shape {1} and normalized_shape = {2}",
        name, parameter.sizes(), normalized_shape);
}

/// The sizes of layer normalisation's statistics.
Dims row_statistics_sizes(const Tensor& input, IntSpan normalized_shape, const Tensor& weight, const Tensor& bias) {
  check(!normalized_shape.empty(),
        "Expected normalized_shape to be at least 1-dimensional, i.e., containing at least one element, but got "
        "normalized_shape = []");
  check_normalized_parameter("weight", weight, normalized_shape);
  check_normalized_parameter("bias", bias, normalized_shape);
  const int64_t rank = normalized_shape.size();
  if (input.dim() < rank || input.sizes().last(rank) != normalized_shape) {
    fail("Given normalized_shape={}, expected input with shape [*, {}, but got input of size{}", normalized_shape,
         format("{}", normalized_shape).substr(1), input.sizes());
  }
  Dims sizes(input.sizes().drop_last(rank));
  sizes.resize(input.dim(), 1);
  return sizes;
}

TensorSpecs<3> gradient_shapes(TensorSpec input, IntSpan parameter_sizes, DType dtype, Span<bool> wanted) {
  const TensorSpec parameter(parameter_sizes, dtype);
  const auto is_wanted = [&](int64_t index) { return index < wanted.size() && wanted[index]; };
  return {is_wanted(0) ? std::move(input) : TensorSpec(), is_wanted(1) ? parameter : TensorSpec(),
          is_wanted(2) ? parameter : TensorSpec()};
}

TensorSpec channel_result_shape(const Tensor& input, int64_t channels) {
  return {input.sizes(), input.dtype(), channel_format(input, channels)};
}

void check_batch_parameters(const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
                            const Tensor& running_var, bool training) {
  const int64_t channels = input.size(1);
  check(training || running_mean.defined(), "running_mean must be defined in evaluation mode");
  check(training || running_var.defined(), "running_var must be defined in evaluation mode");
  check<ErrorKind::Value>(running_mean.defined() == running_var.defined(),
                          "running_mean and running_var must either both be None or neither be None");
  check_count("running_mean", running_mean, channels);
  check_count("running_var", running_var, channels);
  check_count("weight", weight, channels);
  check_count("bias", bias, channels);
}

void check_groups(const Tensor& input, const Tensor& weight, const Tensor& bias, int64_t samples, int64_t channels,
                  int64_t pixels, int64_t groups) {
  check(groups > 0, "Expected num groups to be greater than 0, got {}", groups);
  check(channels % groups == 0,
        "Expected number of channels in input to be divisible by num_groups, but got input of shape {} and "
        "num_groups={}",
        input.sizes(), groups);
  check(input.numel() == checked_numel({samples, channels, pixels}),
        "Expected an input of N * C * HxW = {} * {} * {} elements, but got one of shape {}", samples, channels, pixels,
        input.sizes());
  for (const Tensor* parameter : {&weight, &bias}) {
    if (!parameter->defined()) continue;
    check(parameter->sizes() == IntSpan({channels}),
          "Expected {0} to be a vector of size equal to the number of channels in input, but got {0} of shape {1} and "
          "input of shape {2}",
          std::string_view(parameter == &weight ? "weight" : "bias"), parameter->sizes(), input.sizes());
  }
}

}  // namespace

TensorSpec softmax_shape(const Tensor& self, int64_t dim, bool half_to_float) {
  wrap_dim(dim, self.dim());
  check(!half_to_float || is_half(self.dtype()), "half_to_float needs a half-precision input, but got {}",
        self.dtype());
  return {self.sizes(), half_to_float ? DType::Float32 : self.dtype()};
}

TensorSpec safe_softmax_shape(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  wrap_dim(dim, self.dim());
  const DType result = dtype.value_or(self.dtype());
  if (!kFloatingTypes.contains(result)) fail_for_dtype("_safe_softmax", result);
  return {self.sizes(), result};
}

TensorSpec softmax_backward_shape(const Tensor& grad_output, const Tensor& output, int64_t dim, DType input_dtype) {
  wrap_dim(dim, output.dim());
  check_gradient(grad_output, output);
  const bool was_widened = is_half(input_dtype) && output.dtype() == DType::Float32;
  return {output.sizes(), was_widened ? input_dtype : output.dtype()};
}

TensorSpecs<3> layer_norm_shapes(const Tensor& input, IntSpan normalized_shape, const Tensor& weight,
                                 const Tensor& bias, double /*eps*/) {
  const Dims sizes = row_statistics_sizes(input, normalized_shape, weight, bias);
  const TensorSpec statistics(sizes, parameter_dtype(input, {&weight, &bias}));
  return {TensorSpec::like(input), statistics, statistics};
}

TensorSpecs<3> layer_norm_backward_shapes(const Tensor& grad_out, const Tensor& input, IntSpan normalized_shape,
                                          const Tensor& mean, const Tensor& rstd, const Tensor& weight,
                                          const Tensor& bias, Span<bool> output_mask) {
  const int64_t rows = checked_numel(row_statistics_sizes(input, normalized_shape, weight, bias));
  check_gradient(grad_out, input);
  check_count("mean", mean, rows);
  check_count("rstd", rstd, rows);
  return gradient_shapes(TensorSpec::like(input), normalized_shape,
                         parameter_dtype(input, {&weight, &bias, &mean, &rstd}), output_mask);
}

TensorSpecs<2> rms_norm_shapes(const Tensor& input, IntSpan normalized_shape, const Tensor& weight,
                               std::optional<double> /*eps*/) {
  const Dims sizes = row_statistics_sizes(input, normalized_shape, weight, Tensor());
  parameter_dtype(input, {&weight});
  return {TensorSpec::like(input), TensorSpec(sizes, compute_dtype(input.dtype()))};
}

TensorSpecs<2> rms_norm_backward_shapes(const Tensor& grad_out, const Tensor& input, IntSpan normalized_shape,
                                        const Tensor& rstd, const Tensor& weight, Span<bool> output_mask) {
  TensorSpecs<3> shapes =
      layer_norm_backward_shapes(grad_out, input, normalized_shape, Tensor(), rstd, weight, Tensor(), output_mask);
  shapes[1].dtype = parameter_dtype(input, {&weight});
  return {shapes[0], shapes[1]};
}

Tensor rms_norm(const Tensor& input, IntSpan normalized_shape, const Tensor& weight, std::optional<double> eps) {
  check<ErrorKind::Value>(input.dim() >= normalized_shape.size(),
                          "Input tensor must have at least {} dimensions, but got {}", normalized_shape.size(),
                          input.dim());
  if (!input.is_complex() && (!weight.defined() || weight.dtype() == input.dtype())) {
    return _fused_rms_norm(input, normalized_shape, weight, eps)[0];
  }
  row_statistics_sizes(input, normalized_shape, weight, Tensor());
  if (!is_floating_or_complex(input.dtype())) fail_for_dtype("rms_norm", input.dtype());
  const Tensor x = widened(input);
  const Tensor power = rush::mean(x * x, last_dims(input, normalized_shape.size()), true);
  const Tensor normalized = x * rush::rsqrt(power + rms_norm_eps(eps, input.dtype()));
  return rush::to(weight.defined() ? normalized * weight : normalized, input.dtype());
}

TensorSpecs<3> batch_norm_shapes(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                 const Tensor& running_mean, const Tensor& running_var, bool training,
                                 double /*momentum*/, double /*eps*/) {
  check_batch_parameters(input, weight, bias, running_mean, running_var, training);
  check(!training || input.numel() > 0, "input tensor must have at least one element, but got input_sizes = {}",
        input.sizes());
  const TensorSpec statistics({training ? input.size(1) : 0},
                              parameter_dtype(input, {&weight, &bias, &running_mean, &running_var}));
  return {channel_result_shape(input, input.size(1)), statistics, statistics};
}

TensorSpecs<3> batch_norm_backward_shapes(const Tensor& grad_out, const Tensor& input, const Tensor& weight,
                                          const Tensor& running_mean, const Tensor& running_var,
                                          const Tensor& save_mean, const Tensor& save_invstd, bool train,
                                          double /*eps*/, Span<bool> output_mask) {
  check_batch_parameters(input, weight, Tensor(), running_mean, running_var, train);
  check_gradient(grad_out, input);
  const int64_t channels = input.size(1);
  if (train) {
    check(save_mean.defined() && save_invstd.defined(), "save_mean and save_invstd must be defined in training mode");
    check_count("save_mean", save_mean, channels);
    check_count("save_invstd", save_invstd, channels);
  }
  const DType dtype = parameter_dtype(input, {&weight, &running_mean, &running_var, &save_mean, &save_invstd});
  return gradient_shapes(channel_result_shape(input, channels), {channels}, dtype, output_mask);
}

Tensor batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
                  const Tensor& running_var, bool training, double momentum, double eps, bool /*cudnn_enabled*/) {
  if (input.numel() > 0) {
    return native_batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps)[0];
  }
  // An empty batch has no statistics, but the parameters still get their gradients of zero.
  Tensor result = rush::clone(input);
  if (weight.defined()) result = result * rush::sum(weight);
  return bias.defined() ? result + rush::sum(bias) : result;
}

Tensors<2> batch_norm_update_stats(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                                   double momentum) {
  const Tensor mean = native_batch_norm(input, Tensor(), Tensor(), running_mean, running_var, true, momentum, 0)[1];
  Dims others{0};
  for (int64_t d = 2; d < input.dim(); ++d) others.push_back(d);
  return {mean, rush::var(rush::to(input, mean.dtype()), others, false, false)};
}

Tensor instance_norm(const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
                     const Tensor& running_var, bool use_input_stats, double momentum, double eps, bool cudnn_enabled) {
  check(use_input_stats || (running_mean.defined() && running_var.defined()),
        "Expected running_mean and running_var to be defined when use_input_stats is false");
  check_batch_parameters(input, weight, bias, running_mean, running_var, use_input_stats);
  if (!use_input_stats || input.numel() == 0) {
    return rush::batch_norm(rush::contiguous(input), weight, bias, running_mean, running_var, false, momentum, eps,
                            cudnn_enabled);
  }
  // Each channel of each sample becomes a channel of a batch of one.
  const AroundDim shape(input.sizes(), 1);
  const auto for_each_sample = [&](const Tensor& x) { return x.defined() ? rush::repeat(x, {shape.outer}) : x; };
  const Tensor means = for_each_sample(running_mean);
  const Tensor variances = for_each_sample(running_var);
  const Tensor result =
      native_batch_norm(rush::reshape(input, {1, shape.outer * shape.length, shape.inner}), for_each_sample(weight),
                        for_each_sample(bias), means, variances, true, momentum, eps)[0];
  if (running_mean.defined()) {
    const NoGrad no_grad;
    rush::copy_(running_mean, rush::mean(rush::view(means, {shape.outer, shape.length}), {0}));
    rush::copy_(running_var, rush::mean(rush::view(variances, {shape.outer, shape.length}), {0}));
  }
  return rush::view(result, input.sizes());
}

TensorSpecs<3> group_norm_shapes(const Tensor& input, const Tensor& weight, const Tensor& bias, int64_t samples,
                                 int64_t channels, int64_t pixels, int64_t groups, double /*eps*/) {
  check_groups(input, weight, bias, samples, channels, pixels, groups);
  const TensorSpec statistics({samples, groups}, parameter_dtype(input, {&weight, &bias}));
  return {channel_result_shape(input, channels), statistics, statistics};
}

TensorSpecs<3> group_norm_backward_shapes(const Tensor& grad_out, const Tensor& input, const Tensor& mean,
                                          const Tensor& rstd, const Tensor& weight, int64_t samples, int64_t channels,
                                          int64_t pixels, int64_t groups, Span<bool> output_mask) {
  check_groups(input, weight, Tensor(), samples, channels, pixels, groups);
  check_gradient(grad_out, input);
  check_count("mean", mean, checked_numel({samples, groups}));
  check_count("rstd", rstd, mean.numel());
  return gradient_shapes(channel_result_shape(input, channels), {channels},
                         parameter_dtype(input, {&weight, &mean, &rstd}), output_mask);
}

Tensor group_norm(const Tensor& input, int64_t num_groups, const Tensor& weight, const Tensor& bias, double eps,
                  bool /*cudnn_enabled*/) {
  const int64_t channels = input.size(1);
  const int64_t pixels = checked_numel(input.sizes().drop_first(2));
  return native_group_norm(input, weight, bias, input.size(0), channels, pixels, num_groups, eps)[0];
}

}  // namespace impl

namespace gradients {
namespace {

/// How a layer normalises, in terms of dimensions of its input.
struct Normalization {
  Dims statistics_dims;
  Dims shared_dims;  // Those along which the weight and the bias repeat.
  Dims parameter_sizes;
  double eps;
  bool is_centered = true;
  // Statistics that do not come from the input, if they are defined.
  Tensor fixed_mean;
  Tensor fixed_variance;
};

Tensors<3> differentiable_gradients(const Normalization& norm, const Tensor& grad_output, const Tensor& input,
                                    const Tensor& weight, Span<bool> wanted) {
  const Dims broadcast_sizes = ReducedDims::exactly(input.sizes(), norm.shared_dims).result_sizes(true);
  const auto broadcast = [&](const Tensor& parameter) { return reshape(widened(parameter), broadcast_sizes); };
  const auto average = [&](const Tensor& x) { return mean(x, norm.statistics_dims, true); };
  const auto to_parameter = [&](const Tensor& x) {
    return reshape(norm.shared_dims.empty() ? x : sum(x, norm.shared_dims), norm.parameter_sizes);
  };
  const bool is_fixed = norm.fixed_mean.defined();
  const Tensor grad = widened(grad_output);
  Tensor x = widened(input);
  if (norm.is_centered) x = x - (is_fixed ? broadcast(norm.fixed_mean) : average(x));
  const Tensor rstd = rsqrt((is_fixed ? broadcast(norm.fixed_variance) : average(x * x)) + norm.eps);
  const Tensor normalized = x * rstd;

  Tensors<3> results;
  if (wanted[0]) {
    const Tensor weighted = weight.defined() ? grad * broadcast(weight) : grad;
    Tensor remainder = weighted;
    if (!is_fixed) remainder = remainder - normalized * average(weighted * normalized);
    if (!is_fixed && norm.is_centered) remainder = remainder - average(weighted);
    results[0] = remainder * rstd;
  }
  if (wanted[1]) results[1] = to_parameter(grad * normalized);
  if (wanted[2]) results[2] = to_parameter(grad);
  return results;
}

/// The fused kernels have no derivatives, and forward mode follows a backward pass even if that is not recorded.
bool can_fuse(const Tensor& grad, const Tensor& input, const Tensor& weight) {
  return !thread_state.grad_enabled && !is_differentiated(grad) && !is_differentiated(input) &&
         !is_differentiated(weight);
}

Normalization of_rows(const Tensor& input, IntSpan normalized_shape, double eps, bool is_centered) {
  const int64_t rank = normalized_shape.size();
  return {last_dims(input, rank), dim_range(0, input.dim() - rank), normalized_shape, eps, is_centered};
}

}  // namespace

Tensors<3> layer_norm_gradients(const Tensor& grad, const Tensor& input, IntSpan normalized_shape, const Tensor& mean,
                                const Tensor& rstd, const Tensor& weight, double eps, Span<bool> wanted) {
  if (!grad.defined()) return {};
  if (can_fuse(grad, input, weight)) {
    return native_layer_norm_backward(grad, input, normalized_shape, mean, rstd, weight, Tensor(), wanted);
  }
  return differentiable_gradients(of_rows(input, normalized_shape, eps, true), grad, input, weight, wanted);
}

Tensors<2> rms_norm_gradients(const Tensor& grad, const Tensor& input, IntSpan normalized_shape, const Tensor& rstd,
                              const Tensor& weight, std::optional<double> eps, Span<bool> wanted) {
  if (!grad.defined()) return {};
  if (can_fuse(grad, input, weight))
    return _fused_rms_norm_backward(grad, input, normalized_shape, rstd, weight, wanted);
  const Normalization norm = of_rows(input, normalized_shape, rms_norm_eps(eps, input.dtype()), false);
  const Tensors<3> results = differentiable_gradients(norm, grad, input, weight, {wanted[0], wanted[1], false});
  return {results[0], results[1]};
}

Tensors<3> batch_norm_gradients(const Tensor& grad, const Tensor& input, const Tensor& weight,
                                const Tensor& running_mean, const Tensor& running_var, const Tensor& save_mean,
                                const Tensor& save_invstd, bool training, double eps, Span<bool> wanted) {
  if (!grad.defined()) return {};
  if (can_fuse(grad, input, weight)) {
    return native_batch_norm_backward(grad, input, weight, running_mean, running_var, save_mean, save_invstd, training,
                                      eps, wanted);
  }
  Dims dims = dim_range(0, input.dim());
  dims.erase(1);
  const Normalization norm{.statistics_dims = dims,
                           .shared_dims = dims,
                           .parameter_sizes = {input.size(1)},
                           .eps = eps,
                           .fixed_mean = training ? Tensor() : running_mean,
                           .fixed_variance = training ? Tensor() : running_var};
  return differentiable_gradients(norm, grad, input, weight, wanted);
}

Tensors<3> group_norm_gradients(const Tensors<3>& grads, const Tensor& input, const Tensor& mean, const Tensor& rstd,
                                const Tensor& weight, int64_t samples, int64_t channels, int64_t pixels, int64_t groups,
                                double eps, Span<bool> wanted) {
  const auto& [grad, grad_mean, grad_rstd] = grads;
  const Dims sizes{samples, groups, channels / groups, pixels};
  Tensors<3> results;
  if (grad.defined() && can_fuse(grad, input, weight)) {
    results = native_group_norm_backward(grad, input, mean, rstd, weight, samples, channels, pixels, groups, wanted);
  } else if (grad.defined()) {
    const Normalization norm{{2, 3}, {0, 3}, {channels}, eps};
    results = differentiable_gradients(norm, reshape(grad, sizes), reshape(input, sizes), weight, wanted);
    if (wanted[0]) results[0] = reshape(results[0], input.sizes());
  }
  if (!wanted[0]) return results;

  const auto per_group = [&](const Tensor& x) { return reshape(widened(x), {samples, groups, 1, 1}); };
  const auto add_share = [&](const Tensor& term) {
    const Tensor share = reshape(expand(term, sizes), input.sizes()) / (sizes[2] * pixels);
    results[0] = results[0].defined() ? results[0] + share : share;
  };
  if (grad_mean.defined()) add_share(per_group(grad_mean));
  if (grad_rstd.defined()) {
    const Tensor scale = per_group(rstd);
    add_share((per_group(mean) - reshape(input, sizes)) * (per_group(grad_rstd) * scale * scale * scale));
  }
  return results;
}

}  // namespace gradients
}  // namespace rush
