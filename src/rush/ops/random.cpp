#include "rush/impl/random.h"

#include <bit>
#include <cmath>

#include "rush/api/activations.h"
#include "rush/api/binary.h"
#include "rush/api/comparison.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/random.h"
#include "rush/api/reductions.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/floating_limits.h"
#include "rush/ops/value_checks.h"

namespace rush::impl {
namespace {

/// The greatest int64 up to which `dtype` holds every whole number.
int64_t largest_exact_integer(DType dtype) {
  if (dtype == DType::Bool) return 1;
  if (is_floating(dtype)) return int64_t{1} << floating_limits(dtype).digits;
  const int64_t bits = 8 * itemsize(dtype) - (traits(dtype).is_signed ? 1 : 0);
  return bits >= 63 ? INT64_MAX : (int64_t{1} << bits) - 1;
}

void check_bound(const char* name, int64_t bound, DType dtype) {
  const int64_t exact = largest_exact_integer(dtype);
  const bool fits = is_floating(dtype) ? std::abs(static_cast<double>(bound)) <= floating_limits(dtype).largest
                                       : bound <= exact && bound >= (traits(dtype).is_signed ? -exact - 1 : 0);
  check(fits, "{} is out of bounds for {}: it is {}", name, dtype, bound);
  if (is_floating(dtype) && (bound > exact || bound < -exact)) {
    warn(format("{0} is out of bounds [-(2^{1}), 2^{1}]. Beyond that {2} lacks some integers, so the draws are uneven",
                name, floating_limits(dtype).digits, dtype));
  }
}

/// Moves one end of a range inwards (1 is up, -1 down) if the number next to it would round to outside the range.
int64_t tighten(int64_t end, int inwards, DType dtype) {
  const int digits = floating_limits(dtype).digits;
  const __int128 inner = static_cast<__int128>(end) + inwards;
  const int width = std::bit_width(static_cast<uint64_t>(inner < 0 ? -inner : inner));
  if (width <= digits) return end;
  const int shift = width - digits;
  const __int128 spacing = __int128{1} << shift;
  const __int128 rounded = (inner + spacing / 2 - 1 + ((inner >> shift) & 1)) & -spacing;
  const bool is_outside = inwards > 0 ? rounded < end : rounded >= end;
  return is_outside ? static_cast<int64_t>(rounded + inwards * spacing) : end;
}

void check_continuous(const char* distribution, DType dtype) {
  check(kFloatingTypes.contains(dtype),
        "{} distribution is a continuous probability distribution. dtype must be a floating point but you specified {}",
        distribution, dtype);
}

Tensor scaled_normal(IntSpan sizes, const TensorOptions& options, const Tensor& std, Generator* generator) {
  check(!std.is_complex(), "normal expects standard deviation to be non-complex");
  check(holds_everywhere(std >= 0), "normal expects all elements of std >= 0.0");
  return rush::mul_(rush::normal_(rush::empty(sizes, options), 0, 1, generator), std);
}

/// For operands of one dtype that broadcast together.
TensorSpec common_spec(TensorSpan operands) {
  Dims sizes;
  for (const Tensor& operand : operands) {
    check(operand.dtype() == operands[0].dtype(), "Found dtype {} but expected {}", operand.dtype(),
          operands[0].dtype());
    sizes = broadcast_sizes(sizes, operand.sizes());
  }
  return {sizes, operands[0].dtype()};
}

void check_dropout(double p) {
  check(p >= 0 && p <= 1, "dropout probability has to be between 0 and 1, but got {}", p);
}

struct Dropout {
  bool whole_channels = false;
  bool self_normalizing = false;  // Dropped values become SELU's lower limit, and mean and variance are then restored.
  bool in_place = false;
};

Tensor drop(const Tensor& input, double p, bool train, Dropout kind) {
  check_dropout(p);
  if (p == 0 || !train || input.numel() == 0) return input;
  const auto times = [&](const Tensor& factor) { return kind.in_place ? rush::mul_(input, factor) : input * factor; };
  if (p == 1) return times(rush::zeros({}, input.options()));

  Tensor kept;
  if (kind.whole_channels) {
    check(input.dim() >= 2, "Feature dropout requires at least 2 dimensions in the input, but got {}", input.sizes());
    Dims sizes(input.sizes().first(2));
    sizes.resize(input.dim(), 1);
    kept = rush::empty(sizes, input.options());
  } else {
    kept = rush::empty_like(input);
  }
  rush::bernoulli_(kept, 1 - p);
  if (!kind.self_normalizing) return times(rush::div_(kept, Tensor::wrap_number(1 - p)));

  constexpr double kSeluLimit = 1.7580993408473766;
  const double scale = 1 / std::sqrt((kSeluLimit * kSeluLimit * p + 1) * (1 - p));
  const Tensor shift = (kept - 1) * (kSeluLimit * scale) + kSeluLimit * scale * p;
  return rush::add_(times(rush::mul_(kept, Tensor::wrap_number(scale))), shift);
}

}  // namespace

void check_uniform(const Tensor& self, double from, double to) {
  const DType dtype = real_dtype(self.dtype());
  if (!kFloatingTypes.contains(dtype)) fail_for_dtype("check_uniform_bounds", dtype);
  const double largest = floating_limits(dtype).largest;
  check(std::abs(from) <= largest, "from is out of bounds for {}: it is {}", dtype, from);
  check(std::abs(to) <= largest, "to is out of bounds for {}: it is {}", dtype, to);
  check(from <= to, "uniform_ expects to return a [from, to) range, but found from={} > to={}", from, to);
  check(to - from <= largest, "uniform_ expects to-from <= std::numeric_limits<{}>::max(), but found to={} and from={}",
        dtype, to, from);
}

void check_normal(const Tensor& self, double /*mean*/, double std) {
  check(std >= 0, "normal expects std >= 0.0, but found std {}", std);
  if (!kFloatingTypes.contains(real_dtype(self.dtype()))) fail_for_dtype("normal_kernel_cpu", self.dtype());
}

void check_log_normal(const Tensor& /*self*/, double /*mean*/, double std) {
  check(std > 0, "log_normal_ expects std > 0.0, but found std={}", std);
}

void check_exponential(const Tensor& self, double lambd) {
  check(lambd > 0, "exponential_ expects lambda > 0.0, but found lambda={}", lambd);
  check_continuous("Exponential", self.dtype());
}

void check_cauchy(const Tensor& self, double /*median*/, double sigma) {
  check(sigma > 0, "cauchy_ expects sigma > 0.0, but found sigma={}", sigma);
  check_continuous("Cauchy", self.dtype());
}

void check_geometric(const Tensor& /*self*/, double p) {
  check(p > 0 && p < 1, "geometric_ expects p to be in (0, 1), but got p={}", p);
}

void check_bernoulli(const Tensor& /*self*/, double p) {
  check(p >= 0 && p <= 1, "bernoulli_ expects p to be in [0, 1], but got p={}", p);
}

void check_bernoulli_tensor(const Tensor& self, const Tensor& p) {
  check(can_broadcast_to(p.sizes(), self.sizes()), "bernoulli_: p has shape {}, which does not broadcast to {}",
        p.sizes(), self.sizes());
  if (!kFloatingTypes.contains(p.dtype())) fail_for_dtype("bernoulli_tensor_cpu_p_", p.dtype());
}

void random_between(const Tensor& self, int64_t from, std::optional<int64_t> to, Generator* generator) {
  const DType dtype = self.dtype();
  check(!is_complex(dtype), "random_ handles only integral, floating-point and boolean types, but got {}", dtype);
  if (!to && from == INT64_MIN) {
    check(dtype == DType::Int64 || (is_floating(dtype) && dtype != DType::Float16),
          "random_ over all 64 bits handles only int64, double, float and bfloat16, but got {}", dtype);
    rush::_random_integers_(self, INT64_MIN, INT64_MAX, true, generator);
    return;
  }
  if (to) check(from < *to, "random_ expects 'from' to be less than 'to', but got from={} >= to={}", from, *to);
  if (is_floating(dtype)) {
    from = tighten(from, 1, dtype);
    if (to) to = tighten(*to, -1, dtype);
  }
  const int64_t last = to ? *to - 1 : largest_exact_integer(dtype);
  check(from <= last, "random_ expects 'from' casted to dtype to be less than 'to' casted to dtype, but got {} to {}",
        from, last);
  check_bound("from", from, dtype);
  check_bound("to - 1", last, dtype);
  // The remainder of a single draw is too uneven for a large range.
  const bool is_wide = static_cast<uint64_t>(last) - static_cast<uint64_t>(from) >= (1U << 28) - 1;
  rush::_random_integers_(self, from, last, is_wide, generator);
}

void random_whole_numbers(const Tensor& self, Generator* generator) {
  rush::_random_integers_(self, 0, largest_exact_integer(self.dtype()), self.itemsize() == 8, generator);
}

Tensor normal(const Tensor& mean, const Tensor& std, Generator* generator) {
  return rush::add_(scaled_normal(broadcast_sizes(mean.sizes(), std.sizes()), mean.options(), std, generator), mean);
}

Tensor normal(double mean, const Tensor& std, Generator* generator) {
  return scaled_normal(std.sizes(), std.options(), std, generator) + mean;
}

Tensor randint_like(const Tensor& self, const Tensor& high, Generator* generator, const TensorOptions& options,
                    std::optional<MemoryFormat> memory_format) {
  check(high.dim() == 0 && high.device() == kCPU, "high must be a scalar tensor and on CPU, but has shape {}",
        high.sizes());
  return rush::randint_like(self, rush::item(high).to_int(), generator, options, memory_format);
}

TensorSpec randperm_shape(int64_t n, Generator* /*generator*/, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(DType::Int64);
  if (!(kIntegerTypes | kFloatingTypes).contains(dtype)) fail_for_dtype("randperm", dtype);
  check(n >= 0, "randperm: n must be non-negative, got {}", n);
  // PyTorch lets bfloat16 alone repeat numbers.
  const uint64_t most = static_cast<uint64_t>(largest_exact_integer(dtype)) + 1;
  check(dtype == DType::BFloat16 || static_cast<uint64_t>(n) <= most, "n cannot be greater than {} for {} type.", most,
        dtype);
  return {{n}, dtype};
}

TensorSpec multinomial_shape(const Tensor& self, int64_t num_samples, bool replacement, Generator* /*generator*/) {
  check(self.dim() == 1 || self.dim() == 2, "prob_dist must be 1 or 2 dim, but has shape {}", self.sizes());
  check(kFloatingTypes.contains(self.dtype()), "multinomial only supports floating-point dtypes for input, got: {}",
        self.dtype());
  check(num_samples > 0, "cannot sample n_sample <= 0 samples");
  check(replacement || num_samples <= self.size(-1),
        "cannot sample n_sample > prob_dist.size(-1) samples without replacement: {} from {}", num_samples,
        self.size(-1));
  check(self.size(-1) <= (1 << 24), "number of categories cannot exceed 2^24");
  Dims sizes(self.sizes());
  sizes.back() = num_samples;
  return {sizes, DType::Int64};
}

TensorSpec binomial_shape(const Tensor& count, const Tensor& prob, Generator* /*generator*/) {
  check<ErrorKind::Value>(count.is_floating_point() && prob.is_floating_point(),
                          "binomial only supports floating-point dtypes for count and prob, got: {} and {}",
                          count.dtype(), prob.dtype());
  return common_spec({count, prob});
}

TensorSpec standard_gamma_grad_shape(const Tensor& self, const Tensor& output) { return common_spec({self, output}); }

TensorSpec dirichlet_grad_shape(const Tensor& x, const Tensor& alpha, const Tensor& total) {
  return common_spec({x, alpha, total});
}

Tensor sample_dirichlet(const Tensor& self, Generator* generator) {
  const Tensor gammas = rush::_standard_gamma(rush::to(self, DType::Float64), generator);
  const Tensor shares = rush::to(gammas / rush::sum(gammas, IntSpan{-1}, true), self.dtype());
  // The density may be infinite at 0 and 1.
  const FloatingLimits limits = floating_limits(self.dtype());
  return rush::clamp(shares, Scalar(limits.smallest_normal), Scalar(1 - std::ldexp(1.0, -limits.digits)));
}

Tensor dropout(const Tensor& input, double p, bool train) { return drop(input, p, train, {}); }

void dropout_(const Tensor& self, double p, bool train) { drop(self, p, train, {.in_place = true}); }

Tensor feature_dropout(const Tensor& input, double p, bool train) {
  return drop(input, p, train, {.whole_channels = true});
}

void feature_dropout_(const Tensor& self, double p, bool train) {
  drop(self, p, train, {.whole_channels = true, .in_place = true});
}

Tensor alpha_dropout(const Tensor& input, double p, bool train) {
  return drop(input, p, train, {.self_normalizing = true});
}

void alpha_dropout_(const Tensor& self, double p, bool train) {
  drop(self, p, train, {.self_normalizing = true, .in_place = true});
}

Tensor feature_alpha_dropout(const Tensor& input, double p, bool train) {
  return drop(input, p, train, {.whole_channels = true, .self_normalizing = true});
}

void feature_alpha_dropout_(const Tensor& self, double p, bool train) {
  drop(self, p, train, {.whole_channels = true, .self_normalizing = true, .in_place = true});
}

Tensors<2> native_dropout(const Tensor& input, double p, std::optional<bool> train) {
  check_dropout(p);
  if (!train.value_or(true)) return {rush::clone(input), rush::ones_like(input, DType::Bool)};
  const Tensor mask = rush::bernoulli_(rush::empty_like(input, DType::Bool), 1 - p);
  return {rush::mul_(input * mask, Tensor::wrap_number(p == 1 ? 0 : 1 / (1 - p))), mask};
}

Tensor rrelu(const Tensor& self, const Scalar& lower, const Scalar& upper, bool training, Generator* generator) {
  const double low = lower.to_double();
  const double high = upper.to_double();
  check(low <= high, "Lower bound should be less than or equal to the upper bound, but got {} and {}", low, high);
  if (!training) return rush::leaky_relu(self, (low + high) / 2);
  return self * rush::_rrelu_slopes(self, low, high, generator);
}

}  // namespace rush::impl
