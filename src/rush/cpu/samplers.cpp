#include "rush/cpu/samplers.h"

#include <cmath>
#include <numbers>

#include "rush/ops/formulas/special_math.h"

namespace rush::cpu {
namespace {

using formulas::special::log_gamma;

/// Hörmann's transformed rejection (1993), whose cost does not grow with the rate.
double next_large_poisson(RandomStream& stream, double rate) {
  const double b = 0.931 + 2.53 * std::sqrt(rate);
  const double a = -0.059 + 0.02483 * b;
  const double envelope = 1.1239 + 1.1328 / (b - 3.4);
  const double surely_below = 0.9277 - 3.6224 / (b - 2);
  while (true) {
    const double u = next_uniform(stream) - 0.5;
    const double v = next_uniform(stream);
    const double margin = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && v <= surely_below) return k;
    if (k < 0 || (margin < 0.013 && v > margin)) continue;
    const double log_probability = k * std::log(rate) - rate - log_gamma(k + 1);
    if (std::log(v * envelope / (a / (margin * margin) + b)) <= log_probability) return k;
  }
}

/// The same author's method for a mean of 10 or more, and a probability of at most a half.
double next_large_binomial(RandomStream& stream, double trials, double p) {
  const double deviation = std::sqrt(trials * p * (1 - p));
  const double b = 1.15 + 2.53 * deviation;
  const double a = -0.0873 + 0.0248 * b + 0.01 * p;
  const double envelope = (2.83 + 5.1 / b) * deviation;
  const double surely_below = 0.92 - 4.2 / b;
  const auto log_weight = [&](double k) {
    return k * std::log(p / (1 - p)) - log_gamma(k + 1) - log_gamma(trials - k + 1);
  };
  while (true) {
    const double u = next_uniform(stream) - 0.5;
    const double v = next_uniform(stream);
    const double margin = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / margin + b) * u + trials * p + 0.5);
    if (k < 0 || k > trials) continue;
    if (margin >= 0.07 && v <= surely_below) return k;
    const double log_ratio = log_weight(k) - log_weight(std::floor((trials + 1) * p));
    if (std::log(v * envelope / (a / (margin * margin) + b)) <= log_ratio) return k;
  }
}

}  // namespace

double next_normal(RandomStream& stream) {
  std::optional<double>& spare = stream.spare_normal();
  if (spare) return *std::exchange(spare, std::nullopt);
  const double angle = 2 * std::numbers::pi * next_uniform(stream);
  const double radius = std::sqrt(-2 * std::log1p(-next_uniform(stream)));
  spare = radius * std::sin(angle);
  return radius * std::cos(angle);
}

double next_poisson(RandomStream& stream, double rate) {
  check(rate >= 0, "invalid Poisson rate, expected rate to be non-negative, but got {}", rate);
  if (rate == 0 || std::isinf(rate)) return rate;
  if (rate >= 10) return next_large_poisson(stream, rate);
  const double limit = std::exp(-rate);
  int events = 0;
  for (double product = next_uniform(stream); product > limit; ++events) product *= next_uniform(stream);
  return events;
}

// Marsaglia and Tsang (2000).
double next_gamma(RandomStream& stream, double shape) {
  if (shape == 0) return 0;
  if (!(shape > 0)) return NAN;
  const double scale = shape < 1 ? std::pow(1 - next_uniform(stream), 1 / shape) : 1;
  const double d = (shape < 1 ? shape + 1 : shape) - 1.0F / 3;  // Rounded as it is in PyTorch.
  const double c = 1 / std::sqrt(9 * d);
  while (true) {
    const double x = next_normal(stream);
    const double root = 1 + c * x;
    if (root <= 0) continue;
    const double v = root * root * root;
    const double u = 1 - next_uniform(stream);
    if (u < 1 - 0.0331 * (x * x) * (x * x) || std::log(u) < x * x / 2 + d * (1 - v + std::log(v))) return scale * d * v;
  }
}

double next_binomial(RandomStream& stream, double trials, double probability) {
  if (trials <= 0 || probability <= 0) return 0;
  if (probability >= 1) return trials;
  if (!std::isfinite(trials * probability)) return trials * probability;
  if (probability > 0.5) return trials - next_binomial(stream, trials, 1 - probability);
  if (trials * probability >= 10) return next_large_binomial(stream, trials, probability);
  // The gaps between successes are geometric.
  const double log_failure = std::log1p(-probability);
  double used = 0;
  for (int successes = 0;; ++successes) {
    used += std::ceil(std::log(next_uniform(stream)) / log_failure);
    if (used > trials) return successes;
  }
}

}  // namespace rush::cpu
