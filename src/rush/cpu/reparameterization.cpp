#include <cmath>
#include <utility>

#include "rush/cpu/strided_loop.h"
#include "rush/impl/random.h"
#include "rush/ops/formulas/special_math.h"

// A sample x with the distribution function F(x; a) moves with its parameter at the rate -(dF/da) / (dF/dx). Here F is
// a power of x times a continued fraction, which is differentiated term by term.

namespace rush::cpu {
namespace {

using formulas::special::digamma;

/// A number and its derivative.
struct Dual {
  Dual(double value, double slope = 0) : value(value), slope(slope) {}
  friend Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.slope + b.slope}; }
  friend Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.slope - b.slope}; }
  friend Dual operator*(Dual a, Dual b) { return {a.value * b.value, a.slope * b.value + a.value * b.slope}; }
  friend Dual operator/(Dual a, Dual b) {
    const double inverse = 1 / b.value;
    const double quotient = a.value * inverse;
    return {quotient, (a.slope - quotient * b.slope) * inverse};
  }

  double value;
  double slope;
};

struct Term {
  Dual numerator;
  Dual denominator;
};

/// 1 / (first + term(1).numerator / (term(1).denominator + ...)), by the recurrence of its convergents. Two terms at a
/// time share the one division that rescales them.
template <class MakeTerm>
Dual continued_fraction(Dual first, MakeTerm term, double tolerance) {
  constexpr int kMostTerms = 100'000;
  // The latest convergent is result / 1, and the one before it top / bottom.
  Dual result = 1 / first;
  Dual top = 0;
  Dual bottom = result;
  for (int n = 1; n < kMostTerms; n += 2) {
    const Term odd = term(n);
    const Term even = term(n + 1);
    top = odd.denominator * result + odd.numerator * top;
    bottom = odd.denominator + odd.numerator * bottom;
    const Dual scale = 1 / (even.denominator * bottom + even.numerator);
    const Dual before = std::exchange(result, (even.denominator * top + even.numerator * result) * scale);
    top = top * scale;
    bottom = bottom * scale;
    const Dual change = result - before;
    if (!(std::abs(change.value) + std::abs(change.slope) >
          tolerance * (std::abs(result.value) + std::abs(result.slope))))
      break;
  }
  return result;
}

/// Past this the fractions would take long, and an expansion about the mean is within about 1e-10.
constexpr double kLargeShape = 1e7;

/// That expansion, for a sample that is `ratio` times its mean.
double large_shape_velocity(double shape, double ratio) {
  return (ratio == 1 ? 1 : ratio * std::log(ratio) / (ratio - 1)) + 1 / (6 * shape);
}

// From below, F has the factor 1 / (a gamma(a)). It is taken as 1 / gamma(a + 1), because for a small `a` the slopes of
// its two parts are huge and cancel.

double gamma_velocity(double shape, double x, double tolerance) {
  if (x == 0) return 0;
  if (shape > kLargeShape) return large_shape_velocity(shape, x / shape);
  const Dual a(shape, 1);
  if (x < shape + 1) {
    const auto term = [&](int n) {
      const int half = n / 2;
      if (n == 1) return Term{-x, a + 1};
      return Term{n % 2 == 0 ? Dual(half * x) : (a + half) * -x, a + n};
    };
    const Dual head = continued_fraction(1, term, tolerance);
    return -x / shape * (head.value * (std::log(x) - digamma(shape + 1)) + head.slope);
  }
  const auto term = [&](int n) { return Term{n * (a - n), x + 1 + 2 * n - a}; };
  const Dual tail = continued_fraction(x + 1 - a, term, tolerance);
  return x * (tail.value * (std::log(x) - digamma(shape)) + tail.slope);
}

/// The rate for the first parameter of a beta sample, divided by 1 - x.
double dirichlet_velocity(double x, double alpha, double total, double tolerance) {
  if (x == 0 || total == alpha) return 0;
  if (alpha > kLargeShape && total - alpha > kLargeShape) {
    return (large_shape_velocity(alpha, x * total / alpha) + 1 / (3 * total)) / total;
  }
  const bool from_below = x < (alpha + 1) / (total + 2);
  const Dual a = from_below ? Dual(alpha, 1) : Dual(total - alpha);
  const Dual b = from_below ? Dual(total - alpha) : Dual(alpha, 1);
  const double y = from_below ? x : 1 - x;
  const auto term = [&](int n) {
    if (n == 1) return Term{-y * (a + b) / (a + 1), 1};
    const int half = n / 2;
    const Dual top = n % 2 == 0 ? half * y * (b - half) : -y * (a + half) * (a + b + half);
    return Term{top / ((a + (n - 1)) * (a + n)), 1};
  };
  const Dual fraction = continued_fraction(1, term, tolerance);
  const double log_slope = std::log(x) - digamma(from_below ? alpha + 1 : alpha) + digamma(total);
  return (from_below ? -x : x) / a.value * (fraction.value * log_slope + fraction.slope);
}

double tolerance_for(DType dtype) { return dtype == DType::Float64 ? 1e-14 : 1e-9; }

/// Fills `out` with function(elements), which has one element of each of up to three tensors.
void map_as_doubles(const Tensor& out, TensorSpan inputs, FunctionRef<double(const double*)> function) {
  StridedLoop loop(out.sizes());
  loop.add_output(out);
  for (const Tensor& input : inputs) loop.add_input(input);
  const DType dtype = out.dtype();
  const auto body = [&](char* const* data, const int64_t* strides, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      double elements[3] = {};
      for (int j = 0; j < inputs.size(); ++j)
        elements[j] = Scalar::load(data[j + 1] + i * strides[j + 1], dtype).real();
      Scalar(function(elements)).store(data[0] + i * strides[0], dtype);
    }
  };
  loop.for_each(body, grain_for(1000));
}

}  // namespace

void standard_gamma_grad_kernel(const Tensor& self, const Tensor& output, const Tensor& out) {
  const double tolerance = tolerance_for(out.dtype());
  map_as_doubles(out, {self, output},
                 [&](const double* given) { return gamma_velocity(given[0], given[1], tolerance); });
}

void dirichlet_grad_kernel(const Tensor& x, const Tensor& alpha, const Tensor& total, const Tensor& out) {
  const double tolerance = tolerance_for(out.dtype());
  map_as_doubles(out, {x, alpha, total},
                 [&](const double* given) { return dirichlet_velocity(given[0], given[1], given[2], tolerance); });
}

}  // namespace rush::cpu
