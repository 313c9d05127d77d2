// Progressions and random numbers.
#include "rush/cuda/device/fills.h"

#include <cmath>
#include <numbers>

#include "rush/api/copies.h"
#include "rush/cuda/launch.h"
#include "rush/impl/cuda/factories.h"
#include "rush/impl/cuda/random.h"
#include "rush/ops/targets.h"

namespace rush::cuda {
namespace {

void tabulate(const char* function, const Tensor& out, TableArguments arguments) {
  if (is_storage_only(out.dtype())) fall_back_to_cpu("float8 tensors");
  arguments.out = out.mutable_data<char>();
  arguments.dtype = out.dtype();
  arguments.itemsize = out.itemsize();
  arguments.count = out.numel();
  launch({"fills.cuh", "tabulate", {function}}, cover(out.numel()), arguments);
}

/// The value that an element of `dtype` would hold.
Scalar rounded_to(const Scalar& value, DType dtype) {
  alignas(16) char element[16];
  value.store(element, dtype);
  return Scalar::load(element, dtype);
}

template <class T>
EvenSteps even_steps(double start, double end, int64_t count) {
  return {start, end, count > 1 ? (static_cast<T>(end) - static_cast<T>(start)) / static_cast<T>(count - 1) : 0};
}

/// Fills a complex tensor's parts as so many real numbers. `real` is Float32 to take four elements from each draw,
/// or Float64 to take two.
void fill_randomly(const char* distribution, const Tensor& self, Generator* generator, RandomArguments arguments,
                   std::optional<DType> real = {}) {
  check_writable(self);
  const DType dtype = real_dtype(self.dtype());
  if (!real) real = dtype == DType::Float64 ? dtype : DType::Float32;
  const Tensor packed = self.layout().is_dense() ? self : Tensor::allocate(self.sizes(), self.dtype(), self.device());
  arguments.out = packed.mutable_data();
  arguments.count = self.numel() * (self.is_complex() ? 2 : 1);
  arguments.philox = draw_philox(generator);
  launch({"fills.cuh", "fill_randomly", {distribution, dtype, *real}},
         cover(divide_up(arguments.count, real == DType::Float64 ? 2 : 4)), arguments);
  if (!packed.is_same(self)) copy_(self, packed);
}

}  // namespace

void progression_kernel(const Scalar& start, const Scalar& /*end*/, const Scalar& step,
                        const TensorOptions& /*options*/, const Tensor& out) {
  if (!is_integer(out.dtype())) return tabulate("Progression", out, {.real = {start.real(), 0, step.real()}});
  tabulate(
      "IntegerProgression", out,
      {.first_integer = static_cast<uint64_t>(start.to_int()), .integer_step = static_cast<uint64_t>(step.to_int())});
}

void linspace_kernel(const Scalar& start, const Scalar& end, int64_t steps, const TensorOptions& /*options*/,
                     const Tensor& out) {
  const Scalar first = rounded_to(start, out.dtype());
  const Scalar last = rounded_to(end, out.dtype());
  const auto spaced = compute_dtype(real_dtype(out.dtype())) == DType::Float32 ? even_steps<float> : even_steps<double>;
  tabulate("Linspace", out,
           {.real = spaced(first.real(), last.real(), steps), .imag = spaced(first.imag(), last.imag(), steps)});
}

void logspace_kernel(const Scalar& start, const Scalar& end, int64_t steps, double base,
                     const TensorOptions& /*options*/, const Tensor& out) {
  // A GPU's pow() may miss an exact power by a little, which an integer would truncate.
  if (is_integer_or_bool(out.dtype())) fall_back_to_cpu("integers");
  const Scalar first = steps > 1 ? rounded_to(start, out.dtype()) : start;
  const Scalar last = rounded_to(end, out.dtype());
  tabulate(out.is_complex() ? "ComplexLogspace" : "Logspace", out,
           {.real = even_steps<double>(first.real(), last.real(), steps),
            .imag = even_steps<double>(first.imag(), last.imag(), steps),
            .base = base});
}

void uniform_kernel(const Tensor& self, double from, double to, Generator* generator) {
  fill_randomly("Uniform", self, generator, {.parameters = {from, to}});
}

void normal_kernel(const Tensor& self, double mean, double std, Generator* generator) {
  fill_randomly("Normal", self, generator, {.parameters = {mean, self.is_complex() ? std / std::numbers::sqrt2 : std}});
}

void log_normal_kernel(const Tensor& self, double mean, double std, Generator* generator) {
  fill_randomly("LogNormal", self, generator, {.parameters = {mean, std}});
}

void exponential_kernel(const Tensor& self, double lambd, Generator* generator) {
  fill_randomly("Exponential", self, generator, {.parameters = {lambd}});
}

void cauchy_kernel(const Tensor& self, double median, double sigma, Generator* generator) {
  fill_randomly("Cauchy", self, generator, {.parameters = {median, sigma}});
}

void geometric_kernel(const Tensor& self, double p, Generator* generator) {
  fill_randomly("Geometric", self, generator, {.parameters = {std::log1p(-p)}}, DType::Float64);
}

void bernoulli_kernel(const Tensor& self, double p, Generator* generator) {
  fill_randomly("Bernoulli", self, generator, {.integer_range = static_cast<uint64_t>(std::round(p * 0x1p32))},
                DType::Float32);
}

void bernoulli_tensor_kernel(const Tensor& self, const Tensor& p, Generator* generator) {
  check_writable(self);
  const auto packed = [&](const Tensor& tensor) {
    return Tensor::allocate(self.sizes(), tensor.dtype(), self.device());
  };
  const bool is_usable = p.is_contiguous() && p.numel() == self.numel() && !may_overlap(p, self);
  const Tensor probabilities = is_usable ? p : copy_(packed(p), p);
  const Tensor out = self.is_contiguous() ? self : packed(self);
  launch({"fills.cuh", "bernoulli_each", {self.dtype(), p.dtype()}}, cover(self.numel()),
         RandomArguments{.out = out.mutable_data(),
                         .count = self.numel(),
                         .philox = draw_philox(generator),
                         .probabilities = probabilities.data(),
                         .errors = error_sink()});
  if (!out.is_same(self)) copy_(self, out);
}

void random_integers_kernel(const Tensor& self, int64_t first, int64_t last, bool /*is_wide*/, Generator* generator) {
  const auto start = static_cast<uint64_t>(first);
  fill_randomly("Integers", self, generator,
                {.first_integer = start, .integer_range = static_cast<uint64_t>(last) - start + 1}, DType::Float64);
}

}  // namespace rush::cuda
