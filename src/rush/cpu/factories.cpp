#include "rush/impl/factories.h"

#include <cmath>
#include <numbers>

#include "rush/core/dtype_switch.h"
#include "rush/cpu/convert.h"
#include "rush/cpu/parallel.h"

namespace rush::cpu {
namespace {

/// Sets element i of a vector to `value_at(i)`, converted to its dtype. `part` 1 is a complex one's imaginary parts.
template <class Index = double, class Function>
void tabulate(const Tensor& out, int part, const Function& value_at) {
  using T = decltype(value_at(Index{0}));
  // Groups of a fixed length get vectorised. A block's last group may run past its end.
  constexpr int kGroup = 8;
  constexpr int64_t kBlock = 512;
  const DType dtype = real_dtype(out.dtype());
  const int64_t stride = out.itemsize();
  char* data = out.mutable_data<char>() + part * itemsize(dtype);
  parallel_for(out.numel(), kGrain, [&](int64_t begin, int64_t end) {
    const Function function = value_at;  // A copy, which the stores cannot alias.
    T block[kBlock];
    for (; begin < end; begin += kBlock) {
      const int64_t count = end - begin < kBlock ? end - begin : kBlock;
      for (int64_t group = 0; group < count; group += kGroup) {
        const auto first = static_cast<Index>(begin + group);
#pragma GCC unroll 8
        for (int i = 0; i < kGroup; ++i) block[group + i] = function(first + static_cast<Index>(i));
      }
      convert(data + begin * stride, dtype, stride, block, dtype_of<T>(), sizeof(T), count);
    }
  });
}

/// Evenly spaced numbers. Each half is measured from its own end, so both ends are exact.
template <class T>
class EvenSteps {
 public:
  EvenSteps(double start, double end, int64_t steps)
      : start_(static_cast<T>(start)),
        end_(static_cast<T>(end)),
        last_(static_cast<double>(steps - 1)),
        middle_(steps > 1 ? std::floor(static_cast<double>(steps) / 2) : 1) {
    if (steps > 1) step_ = (end_ - start_) / static_cast<T>(last_);
  }

  // This rounds once, as PyTorch does. A product of two floats is exact in double, and cheaper than a call to fma().
  T operator()(double i) const {
    const double origin = i < middle_ ? start_ : end_;
    const double distance = i - (i < middle_ ? 0 : last_);
    return static_cast<T>(sizeof(T) < sizeof(double) ? origin + step_ * distance : std::fma(step_, distance, origin));
  }

 private:
  T start_;
  T end_;
  T step_ = 0;
  double last_;
  double middle_;
};

/// The value that an element of `dtype` would hold.
Scalar rounded_to(const Scalar& value, DType dtype) {
  Bytes<16> element{};
  value.store(&element, dtype);
  return Scalar::load(&element, dtype);
}

}  // namespace

void progression_kernel(const Scalar& start, const Scalar& /*end*/, const Scalar& step,
                        const TensorOptions& /*options*/, const Tensor& out) {
  if (is_integer(out.dtype())) {
    const auto first = static_cast<uint64_t>(start.to_int());
    const auto stride = static_cast<uint64_t>(step.to_int());
    return tabulate<uint64_t>(out, 0, [=](uint64_t i) { return static_cast<int64_t>(first + stride * i); });
  }
  const double first = start.real();
  const double stride = step.real();
  tabulate(out, 0, [=](double i) { return first + stride * i; });
}

void linspace_kernel(const Scalar& start, const Scalar& end, int64_t steps, const TensorOptions& /*options*/,
                     const Tensor& out) {
  const Scalar first = rounded_to(start, out.dtype());
  const Scalar last = rounded_to(end, out.dtype());
  const auto fill = [&](int part, double from, double to) {
    if (compute_dtype(real_dtype(out.dtype())) == DType::Float32) {
      tabulate(out, part, EvenSteps<float>(from, to, steps));
    } else {
      tabulate(out, part, EvenSteps<double>(from, to, steps));
    }
  };
  fill(0, first.real(), last.real());
  if (out.is_complex()) fill(1, first.imag(), last.imag());
}

void logspace_kernel(const Scalar& start, const Scalar& end, int64_t steps, double base,
                     const TensorOptions& /*options*/, const Tensor& out) {
  const Scalar first = steps > 1 ? rounded_to(start, out.dtype()) : start;
  const Scalar last = rounded_to(end, out.dtype());
  const EvenSteps<double> real(first.real(), last.real(), steps);
  if (!out.is_complex()) return tabulate(out, 0, [&](double i) { return std::pow(base, real(i)); });
  const EvenSteps<double> imag(first.imag(), last.imag(), steps);
  const double base_angle = base < 0 ? std::numbers::pi : 0;
  for (const int part : {0, 1}) {
    tabulate(out, part, [&](double i) {
      const double magnitude = std::pow(std::abs(base), real(i)) * std::exp(-imag(i) * base_angle);
      const double angle = imag(i) * std::log(std::abs(base)) + real(i) * base_angle;
      return magnitude * (part == 0 ? std::cos(angle) : std::sin(angle));
    });
  }
}

}  // namespace rush::cpu
