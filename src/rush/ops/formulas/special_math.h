#pragma once

// Special functions that the C library lacks, in double. They use series, recurrences and quadrature from Abramowitz
// and Stegun's Handbook of Mathematical Functions rather than tables of fitted coefficients.

#include <utility>

#include "rush/ops/formulas/formula.h"

namespace rush::formulas::special {

inline constexpr double kEpsilon = 0x1p-53;
using std::numbers::inv_sqrtpi;

/// B2, B4, B6, ...
inline constexpr double kBernoulli[] = {1.0 / 6,       -1.0 / 30, 1.0 / 42,      -1.0 / 30,     5.0 / 66,
                                        -691.0 / 2730, 7.0 / 6,   -3617.0 / 510, 43867.0 / 798, -174611.0 / 330};

/// lgamma() writes the sign to a global variable, which threads would fight over.
inline double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

inline double digamma(double x) {
  if (x == 0) return copysign(kInfinity, -x);
  if (x < 0 && x == trunc(x)) return kNan;
  double sum = 0;
  if (x < 0) {
    sum = -pi / tan(pi * (x - round(x)));
    x = 1 - x;
  }
  for (; x < 10; ++x) sum -= 1 / x;
  double series = 0;
  for (int k = 7; k >= 1; --k) series = (series + kBernoulli[k - 1] / (2 * k)) / (x * x);
  return sum + (log(x) - 0.5 / x - series);
}

/// The sum of (q + k)^-s over k >= 0, for s > 1 and q > 0, by the Euler-Maclaurin formula.
inline double positive_zeta(double s, double q) {
  double sum = 0;
  for (; q < 12 + s; ++q) {
    const double term = pow(q, -s);
    sum += term;
    if (term <= sum * kEpsilon || q + 1 == q) return sum;
  }
  const double first = pow(q, -s);
  double correction = 0.5;
  double factor = s / (2 * q);
  for (int k = 1; k <= 10; ++k) {
    correction += kBernoulli[k - 1] * factor;
    factor *= (s + 2 * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2) * q * q);
  }
  return sum + pow(q, 1 - s) / (s - 1) + (first == 0 ? 0 : first * correction);
}

inline double zeta(double s, double q) {
  if (s == 1) return kInfinity;
  if (!(s > 1) || isnan(q)) return kNan;
  if (q > 0) return positive_zeta(s, q);
  if (q == trunc(q)) return kInfinity;
  if (s != trunc(s)) return kNan;
  // The terms with a negative base are a mirrored stretch of another such sum.
  const double fraction = q - floor(q);
  const double mirrored = positive_zeta(s, ceil(q) - q) - positive_zeta(s, 1 - q);
  return positive_zeta(s, fraction) + (fmod(s, 2) == 0 ? mirrored : -mirrored);
}

/// For a positive x.
inline double trigamma(double x) {
  double sum = 0;
  for (; x < 12; x += 2) {
    const double product = x * (x + 1);
    sum += (2 * product + 1) / (product * product);
  }
  const double inverse = 1 / x;
  double series = 0;
  for (int k = 8; k >= 1; --k) series = (series + kBernoulli[k - 1]) * (inverse * inverse);
  return sum + inverse * (1 + inverse / 2 + series);
}

inline double polygamma(double order, double x) {
  if (order == 0) return digamma(x);
  if (order == 1 && x > 0) return trigamma(x);
  if (order == 1 && x < 0 && x != trunc(x)) {
    const double ratio = pi / sin(pi * (x - round(x)));
    return ratio * ratio - trigamma(1 - x);
  }
  return (fmod(order, 2) == 0 ? -1 : 1) * std::tgamma(order + 1) * zeta(order + 1, x);
}

/// exp(x^2) erfc(x)
inline double erfcx(double x) {
  if (x < -27) return kInfinity;
  if (x < 25) {
    const double square = x * x;
    return exp(square) * erfc(x) * (1 + std::fma(x, x, -square));
  }
  double series = 1;
  for (int k = 8; k >= 1; --k) series = 1 - series * (k - 0.5) / (x * x);
  return series * inv_sqrtpi / x;
}

/// Winitzki's approximation of erfinv(y), good to 0.2%, given log(1 - y^2).
inline double guess_erfinv(double logarithm) {
  constexpr double kShape = 0.147;
  const double middle = 2 / (pi * kShape) + logarithm / 2;
  return sqrt(sqrt(middle * middle - logarithm / kShape) - middle);
}

/// For q <= 1/2. Newton's method runs on the logarithm, which is nearly a parabola even where q is subnormal.
inline double erfc_inverse(double q) {
  if (q == 0) return kInfinity;
  const double log_q = log(q);
  double x = guess_erfinv(log_q + log(2 - q));
  for (int step = 0; step < 3; ++step) {
    const double scaled = erfcx(x);
    x += (log(scaled) - x * x - log_q) * scaled / (2 * inv_sqrtpi);
  }
  return x;
}

/// By Halley's method.
inline double erfinv(double y) {
  const double magnitude = abs(y);
  if (!(magnitude < 0.99)) return copysign(erfc_inverse(1 - magnitude), y);
  double x = magnitude < 0.01 ? magnitude / (2 * inv_sqrtpi) : guess_erfinv(log(1 - y * y));
  for (int step = 0; step < 2; ++step) {
    const double excess = magnitude < 0.5 ? erf(x) - magnitude : (1 - magnitude) - erfc(x);
    x -= excess / (2 * inv_sqrtpi * exp(-x * x) + x * excess);
  }
  return copysign(x, y);
}

inline double ndtr(double x) { return erfc(-x / sqrt2) / 2; }

inline double ndtri(double p) { return sqrt2 * (p < 0.25 ? -erfc_inverse(2 * p) : erfinv(2 * p - 1)); }

inline double log_ndtr(double x) {
  const double t = x / sqrt2;
  return x < -1 ? log(erfcx(-t) / 2) - t * t : log1p(-erfc(t) / 2);
}

/// log1p(x) - x, for |x| < 1/2, by way of log1p(x) = 2 atanh(x / (2 + x)).
inline double log1p_excess(double x) {
  const double s = x / (2 + x);
  double series = 0;
  for (int k = 37; k >= 3; k -= 2) series = (series + 2.0 / k) * s * s;
  return s * (series - x);
}

/// The regularised incomplete gamma functions, which sum to 1. The smaller is the one that is computed.
struct GammaSplit {
  double lower;
  double upper;
};

/// x^a exp(-x) / gamma(a). For large a its logarithm is a small difference, so Stirling's series takes over.
inline double gamma_weight(double a, double x) {
  if (a < 20 || abs(x - a) >= a / 2) return exp(a * log(x) - x - log_gamma(a));
  double stirling = 0;
  for (int k = 5; k >= 1; --k) stirling = stirling / (a * a) + kBernoulli[k - 1] / (2 * k * (2 * k - 1));
  return sqrt(a / (2 * pi)) * exp(a * log1p_excess((x - a) / a) - stirling / a);
}

/// The first term of Temme's uniform expansion, for where the series would need thousands of steps.
inline GammaSplit incomplete_gamma_for_large_shape(double a, double x) {
  const double offset = (x - a) / a;
  if (abs(offset) >= 0.5) return offset < 0 ? GammaSplit{0, 1} : GammaSplit{1, 0};
  const double eta = copysign(sqrt(-2 * log1p_excess(offset)), offset);
  const double shape = abs(offset) < 1e-4 ? eta / 12 - 1.0 / 3 : 1 / offset - 1 / eta;
  const double rest = exp(-a * eta * eta / 2) / sqrt(2 * pi * a) * shape;
  return {erfc(-eta * sqrt(a / 2)) / 2 - rest, erfc(eta * sqrt(a / 2)) / 2 + rest};
}

inline GammaSplit incomplete_gamma(double a, double x) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || isinf(a)))) return {kNan, kNan};
  if (a == 0 || isinf(x)) return {1, 0};
  if (x == 0 || isinf(a)) return {0, 1};
  if (a > 1e6) return incomplete_gamma_for_large_shape(a, x);
  const double weight = gamma_weight(a, x);
  if (x < a + 1) {
    double sum = 1;
    double term = 1;
    for (int k = 1; term > sum * kEpsilon; ++k) {
      term *= x / (a + k);
      sum += term;
    }
    const double lower = minimum(weight * sum / a, 1.0);
    return {lower, 1 - lower};
  }
  if (weight == 0) return {1, 0};
  // Legendre's continued fraction, by Lentz's method.
  double denominator = x + 1 - a;
  double c = kInfinity;
  double d = 1 / denominator;
  double upper = weight * d;
  for (int k = 1; abs(c * d - 1) > 4 * kEpsilon && k < 100000; ++k) {
    denominator += 2;
    d = 1 / (denominator + k * (a - k) * d);
    c = denominator + k * (a - k) / c;
    upper *= c * d;
  }
  return {1 - upper, upper};
}

/// The terms of Hankel's expansion for a Bessel function at large x, summed in four classes by their index modulo 4.
struct HankelSums {
  double of_class[4] = {1, 0, 0, 0};

  HankelSums(double order, double x) {
    double term = 1;
    for (int k = 1; k < 2 * x && abs(term) > kEpsilon; ++k) {
      term *= (4 * order * order - (2 * k - 1) * (2 * k - 1)) / (8 * k * x);
      of_class[k % 4] += term;
    }
  }
};

/// exp(-|x|) I(x), of order 0 or 1.
inline double scaled_bessel_i(int order, double x) {
  const double magnitude = abs(x);
  double value = 0;
  if (magnitude > 20) {
    const auto [sums] = HankelSums(order, magnitude);
    value = (sums[0] - sums[1] + sums[2] - sums[3]) / (sqrt(2 * pi) * sqrt(magnitude));
  } else {
    double term = order == 0 ? 1 : magnitude / 2;
    value = term;
    for (int k = 1; term > value * kEpsilon; ++k) {
      term *= x * x / (4 * k * (k + order));
      value += term;
    }
    value *= exp(-magnitude);
  }
  return order == 0 ? value : copysign(value, x);
}

inline double bessel_i(int order, double x) {
  const double root = exp(abs(x) / 2);  // exp(|x|) overflows a little before the result does.
  return scaled_bessel_i(order, x) * root * root;
}

/// K(x) of order 0 or 1, for 0 < x <= 2, by its ascending series.
inline double bessel_k_near_zero(int order, double x) {
  const double quarter_square = x * x / 4;
  double weight = log(x / 2) + std::numbers::egamma - 0.5 * order;  // Less the harmonic numbers of k and k + order.
  double term = 1;
  double sum = weight;
  for (int k = 1; term > kEpsilon / 16; ++k) {
    const double inverse = 1.0 / (k * (k + order));
    term *= quarter_square * inverse;
    weight -= (k + 0.5 * order) * inverse;
    sum += term * weight;
  }
  return order == 0 ? -sum : 1 / x + x / 2 * sum;
}

/// exp(x) K(x) of order 0 or 1, for x >= 2. It is the integral below in u^2 = x (cosh t - 1), which needs no exp().
inline double scaled_bessel_k_by_gaussian(int order, double x) {
  constexpr double kStep = 0.3125;
  constexpr double kFirstRatio = 0.9069606178873836;  // exp(-kStep^2)
  const double slope = order / x;
  double sum = 0.5 / sqrt(2 * x);
  double gaussian = 1;
  double ratio = kFirstRatio;
  for (int k = 1; k <= 20; ++k, ratio *= kFirstRatio * kFirstRatio) {
    const double square = (k * kStep) * (k * kStep);
    gaussian *= ratio;
    sum += gaussian * (1 + square * slope) / sqrt(2 * x + square);
  }
  return 2 * kStep * sum;
}

/// exp(x) K(x): the integral of exp(-x (cosh t - 1)) cosh(order t), on which the trapezoid rule converges
/// geometrically.
inline double scaled_bessel_k(double order, double x) {
  if (!(x > 0)) return x == 0 ? kInfinity : kNan;
  if (x > 20) {
    const auto [sums] = HankelSums(order, x);
    return (sums[0] + sums[1] + sums[2] + sums[3]) * sqrt(pi / 2 / x);
  }
  if (x < 1e-30) return order == 0 ? ln2 - log(x) - std::numbers::egamma : std::tgamma(order) / 2 * pow(x / 2, -order);
  if (const auto whole = static_cast<int>(order); whole == order) {
    return x < 2 ? bessel_k_near_zero(whole, x) * exp(x) : scaled_bessel_k_by_gaussian(whole, x);
  }
  const double step = x < 2 ? 0.2 : 0.125;
  double sum = 0.5;
  double term = 1;
  for (int k = 1; term > sum * kEpsilon; ++k) {
    const double half_sinh = sinh(k * step / 2);
    term = exp(-2 * x * half_sinh * half_sinh) * cosh(order * k * step);
    sum += term;
  }
  return sum * step;
}

inline double airy_ai(double x) {
  if (!isfinite(x)) return kNan;
  const double phase = 2 * abs(x) * sqrt(abs(x)) / 3;
  if (x > 1) return sqrt(x / 3) / pi * scaled_bessel_k(1.0 / 3, phase) * exp(-phase);
  if (x < -7) {
    const auto [sums] = HankelSums(1.0 / 3, phase);
    const double wave = cos(phase - pi / 4) * (sums[0] - sums[2]) - sin(phase - pi / 4) * (sums[1] - sums[3]);
    return wave * inv_sqrtpi / sqrt(sqrt(-x));
  }
  double even = 0.3550280538878172;      // Ai(0)
  double odd = -0.2588194037928068 * x;  // Ai'(0) x
  double sum = even + odd;
  for (int k = 3; abs(even) + abs(odd) > kEpsilon / 64; k += 3) {
    even *= x * x * x / (k * (k - 1));
    odd *= x * x * x / (k * (k + 1));
    sum += even + odd;
  }
  return sum;
}

/// Runs a three-term recurrence from p0 = 1 and `first` up to `degree`, whose fraction is dropped. A negative degree
/// gives 0. `next(k, p_k, p_k-1)` is p_k+1.
template <class Next>
double orthogonal_polynomial(double degree, double first, Next next) {
  constexpr int kMaxDegree = 1 << 24;
  if (isnan(degree)) return degree;
  if (degree < 1) return degree > -1 ? 1 : 0;
  check<ErrorKind::Value>(degree <= kMaxDegree, "the degree can be at most {}, but is {}", kMaxDegree, degree);
  double previous = 1;
  double current = first;
  for (int k = 1; k + 1 <= degree && k < kMaxDegree && isfinite(current); ++k)
    previous = std::exchange(current, next(k, current, previous));
  return current;
}

/// The four kinds differ only in their polynomial of degree 1.
inline double chebyshev(double x, double degree, double first) {
  return orthogonal_polynomial(degree, first, [x](int, double p, double before) { return 2 * x * p - before; });
}

}  // namespace rush::formulas::special
