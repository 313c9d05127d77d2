#pragma once

// The functions that follow from those in math.h. For float, the textbook formula is evaluated in double, whose spare
// digits and range absorb its cancellation and overflow. For double, each lane goes to the C library, unless a
// vector can be as accurate.

#include <cstring>

#include "rush/cpu/simd/math_trigonometry.h"

namespace rush::cpu::RUSH_ISA {
namespace math {

using Doubles = Vec<double>;
using HalfOfFloats = native::Vector<float, Doubles::size>;

struct Widened {
  explicit Widened(Vec<float> x) {
    const auto wide = __builtin_convertvector(x.lanes, native::Vector<double, Vec<float>::size>);
    std::memcpy(static_cast<void*>(halves), &wide, sizeof(halves));
  }
  Doubles halves[2];
};

template <int... kLane>
RUSH_SIMD_INLINE Vec<float> narrow(Doubles low, Doubles high, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(__builtin_convertvector(low.lanes, HalfOfFloats),
                                 __builtin_convertvector(high.lanes, HalfOfFloats), kLane...);
}

template <class Wide, class Scalar, class T, class... Others>
RUSH_SIMD_INLINE Vec<T> in_double(Wide wide, Scalar scalar, Vec<T> first, Others... others) {
  if constexpr (kIsFloat<T>) {
    return narrow(wide(Widened(first).halves[0], Widened(others).halves[0]...),
                  wide(Widened(first).halves[1], Widened(others).halves[1]...),
                  std::make_integer_sequence<int, Vec<float>::size>{});
  } else {
    return map_lanes(scalar, first, others...);
  }
}

/// Needs FMA. The high part is the whole answer where it is not finite.
RUSH_SIMD_INLINE Extended<double> extended_log(Doubles x) {
  const Logarithm<double> parts = split_logarithm(x);
  // log(1 + f) = 2 atanh(s) = 2s + s^3 (2/3 + z series(z)), where s = f / (2 + f) and z = s^2.
  const Extended<double> divisor = exact_sum<double>(2, parts.fraction);
  const Doubles inverse = 1 / divisor.high;
  const Doubles s = parts.fraction * inverse;
  const Doubles s_low = fma(-s, divisor.low, fma(-s, divisor.high, parts.fraction)) * inverse;
  const Doubles z = s * s;
  const Doubles cube = z * s;
  const Doubles cube_low = fma(3 * z, s_low, fma(fma(s, s, -z), s, fma(z, s, -cube)));
  const Extended<double> factor = exact_sum<double>(
      2.0 / 3, z * polynomial(z, 0.4, 0.2857142857142938, 0.2222222222164651, 0.181818183374632, 0.1538459474614216,
                              0.13334816240995487, 0.11705932168267183, 0.11726313747556957));
  const Doubles factor_low = fma(0.8 * s, s_low, factor.low + 3.700743415417188e-17);
  const Doubles tail = cube * factor.high;
  const Doubles tail_low = fma(cube, factor_low, fma(cube_low, factor.high, fma(cube, factor.high, -tail)));

  const Extended<double> head = exact_sum(parts.exponent * kLn2High<double>, s + s);
  const Extended<double> sum = exact_sum(head.high, tail);
  return {sum.high, fma(parts.exponent, kLn2Low<double>, (head.low + sum.low) + fma(s_low, 2, tail_low))};
}

/// x^y for x >= 0, with FMA. It is close enough that a power that a double holds exactly comes out exactly.
RUSH_SIMD_INLINE Doubles positive_power(Doubles x, Doubles y) {
  const Extended<double> logarithm = extended_log(x);
  const Doubles product = y * logarithm.high;
  const Doubles product_low = fma(y, logarithm.low, fma(y, logarithm.high, -product));
  constexpr double kShift = kRounder<double> + 2 * kExponentBias<double>;
  const Doubles shifted = fma(product, kLog2E, kShift);
  const Doubles n = shifted - kShift;
  const auto [r, r_low] = exact_sum(fma(n, -kLn2High<double>, product), fma(n, -kLn2Low<double>, product_low));
  const Extended<double> linear = exact_sum<double>(1, r);
  const Doubles power = linear.high + fma(r * r, expm1_series(r), fma(r_low, linear.high, linear.low));
  return select(product > 710, kInfinity, select(product < -746, 0, scale(power, shifted.bits())));
}

/// exp(x^2) erfc(x) for 0 <= x <= 11, by a shorter fit than upper_tail()'s.
inline Doubles rough_scaled_tail(Doubles x) {
  const Doubles reciprocal = 1 / (x + 4);
  return reciprocal * polynomial(1 - 8 * reciprocal, 1.0959956594974858, -0.9765487477948165, 0.7732088756104959,
                                 -0.5408527907886775, 0.33084900330924305, -0.1740274016198522, 0.07638404085088284,
                                 -0.026275972943608852, 0.006206985369456137, -0.00042178534896529464,
                                 -0.0007712635597141526);
}

inline Doubles rough_erfc(Doubles x) {
  const Doubles magnitude = select(abs(x) > 11, 11, abs(x));
  const Doubles tail = exp(-magnitude * magnitude) * rough_scaled_tail(magnitude);
  return select(x < 0, 2 - tail, tail);
}

/// erfinv(x) / x, accurate enough for a float. It is fitted in w = -log(1 - x^2), up to 5 and from there to 16.
RUSH_SIMD_INLINE Doubles erfinv_over_argument(Doubles w) {
  const Doubles middle =
      polynomial(w - 2.5, 1.501409351690852, 0.2466402757902764, -0.004177324628909453, -0.001252704893868271,
                 0.00021826354963414783, -4.998744271804217e-06, -3.4260089472783717e-06, 4.796932039400919e-07,
                 1.6456663909820106e-08, -1.1022321996436557e-08, 4.370672332755013e-10, 1.328080898623463e-10);
  if (all(w < 5)) return middle;
  const Doubles tail =
      polynomial(sqrt(w) - 3, 2.8329767980743594, 1.0016752602413421, 0.009445580805064377, -0.007643279903702895,
                 0.005684222133434606, -0.003563405330750758, 0.0014901369254855324, -0.00013267909156808034,
                 -0.0003040567126144962, 0.00018169860997455608, -1.2918108054939325e-05, -1.3562058314121384e-05);
  return select(w < 5, middle, select(isinf(w), w, tail));
}

/// `results`, but with the C library's answer in the lanes that are not `covered`.
template <class Scalar, class... Operands>
RUSH_SIMD_INLINE Doubles completed(Mask<double> covered, Doubles results, Scalar scalar, Operands... operands) {
  return all(covered) ? results : select(covered, results, map_lanes(scalar, operands...));
}

}  // namespace math

template <class T>
Vec<T> pow(Vec<T> base, Vec<T> exponent) {
  using math::Doubles;
  Vec<T> power;
  if constexpr (math::kIsFloat<T>) {
    power = math::in_double([](Doubles x, Doubles y) { return exp(y * log(x)); }, nullptr, abs(base), exponent);
  } else if constexpr (kHasFma) {
    power = math::positive_power(abs(base), exponent);
  } else {
    power = map_lanes([](T x, T y) { return __builtin_pow(x, y); }, abs(base), exponent);
  }
  const Mask<T> is_integer = trunc(exponent) == exponent;
  const Mask<T> is_odd = is_integer && trunc(0.5 * exponent) != 0.5 * exponent;
  Vec<T> result = select(exponent == 0 || abs(base) == 1, 1, power);
  result = select(is_odd, copysign(result, base), result);
  return select(base < 0 && isfinite(base) && !is_integer, math::kNan, result);
}

/// Exact, like C's.
template <class T>
Vec<T> fmod(Vec<T> x, Vec<T> y) {
  const Vec<T> dividend = abs(x);
  const Vec<T> divisor = abs(y);
  const Vec<T> quotient = trunc(dividend / divisor);
  if (!kHasFma || !all(quotient < math::kRounder<T> && isfinite(divisor))) {
    return map_lanes([](T a, T b) { return static_cast<T>(__builtin_fmod(a, b)); }, x, y);
  }
  // The division may have rounded up to the next integer.
  const Vec<T> rest = fma(-quotient, divisor, dividend);
  return copysign(select(rest < 0, fma(1 - quotient, divisor, dividend), rest), x);
}

template <class T>
Vec<T> hypot(Vec<T> x, Vec<T> y) {
  const auto scalar = [](T a, T b) { return __builtin_hypot(a, b); };
  if constexpr (!math::kIsFloat<T> && kHasFma) {
    // Borges's correction takes out the rounding errors of the squares and of the root.
    const Vec<T> large = fast_max(abs(x), abs(y));
    const Vec<T> small = fast_min(abs(y), abs(x));
    const Vec<T> root = sqrt(fma(large, large, small * small));
    const Vec<T> square = root * root;
    const Vec<T> large_square = large * large;
    const Vec<T> excess =
        fma(-small, small, square - large_square) + (fma(root, root, -square) - fma(large, large, -large_square));
    return math::completed(root > 0x1p-400 && root < 0x1p400, root - excess / (root + root), scalar, x, y);
  } else {
    const auto wide = [](math::Doubles a, math::Doubles b) { return sqrt(a * a + b * b); };
    return select(isinf(x) || isinf(y), math::kInfinity, math::in_double(wide, scalar, x, y));
  }
}

template <class T>
Vec<T> sinh(Vec<T> x) {
  const auto wide = [](math::Doubles a) {
    const math::Doubles excess = expm1(fast_min(700, abs(a)));
    return copysign(0.5 * (excess + excess / (excess + 1)), a);
  };
  if constexpr (math::kIsFloat<T>) {
    return math::in_double(wide, nullptr, x);
  } else {
    const Vec<T> z = x * x;
    const Vec<T> taylor = polynomial(z, 1.0 / 6, 1.0 / 120, 1.0 / 5040, 1.0 / 362880, 1.0 / 39916800, 1.0 / 6227020800,
                                     1.0 / 1307674368000, 1.0 / 355687428096000, 1.0 / 121645100408832000.0);
    const Vec<T> result = select(z < 1, fma(x * z, taylor, x), wide(x));
    return math::completed(abs(x) < 700, result, [](T a) { return __builtin_sinh(a); }, x);
  }
}

template <class T>
Vec<T> cosh(Vec<T> x) {
  const auto wide = [](math::Doubles a) {
    const math::Doubles growth = exp(abs(a));
    return 0.5 * growth + 0.5 / growth;
  };
  if constexpr (math::kIsFloat<T>) {
    return math::in_double(wide, nullptr, x);
  } else {
    return math::completed(abs(x) < 700, wide(x), [](T a) { return __builtin_cosh(a); }, x);
  }
}

template <class T>
Vec<T> asinh(Vec<T> x) {
  const auto wide = [](math::Doubles a) {
    return select(abs(a) < 0x1p-16, a, copysign(log(abs(a) + sqrt(a * a + 1)), a));
  };
  return math::in_double(wide, [](T a) { return __builtin_asinh(a); }, x);
}

template <class T>
Vec<T> acosh(Vec<T> x) {
  const auto wide = [](math::Doubles a) { return select(a < 1, math::kNan, log(a + sqrt(a * a - 1))); };
  return math::in_double(wide, [](T a) { return __builtin_acosh(a); }, x);
}

template <class T>
Vec<T> atanh(Vec<T> x) {
  if constexpr (math::kIsFloat<T>) {
    const auto wide = [](math::Doubles a) { return select(abs(a) < 0x1p-16, a, 0.5 * log((1 + a) / (1 - a))); };
    return math::in_double(wide, nullptr, x);
  } else {
    const Vec<T> twice = 2 * abs(x);
    const Vec<T> ratio = twice / (1 - abs(x));
    return copysign(0.5 * log1p(select(twice < 1, fma(ratio, abs(x), twice), ratio)), x);
  }
}

template <class T>
Vec<T> erfc(Vec<T> x) {
  if constexpr (math::kIsFloat<T>) {
    return math::in_double([](math::Doubles a) { return math::rough_erfc(a); }, nullptr, x);
  } else {
    const Vec<T> tail = math::upper_tail(abs(x));
    return select(x < 0, 2 - tail, tail);
  }
}

/// Accurate enough for a float, and no more.
template <class T>
RUSH_SIMD_INLINE Vec<T> rough_erfinv(Vec<T> x) {
  if constexpr (math::kIsFloat<T>) {
    // The logarithm's large part is exact in float, and its small part is nearly so.
    const math::Logarithm<T> parts = math::split_logarithm(kHasFma ? fma(-x, x, 1) : (1 - x) * (1 + x));
    const Vec<T> low = parts.fraction + fma(parts.exponent, math::kLn2Low<T>, parts.correction);
    const auto wide = [](math::Doubles at, math::Doubles large, math::Doubles small) {
      return at * math::erfinv_over_argument(-large - small);
    };
    return math::in_double(wide, nullptr, x, parts.exponent * math::kLn2High<T>, low);
  } else {
    return x * math::erfinv_over_argument(-log(1 - x * x));
  }
}

}  // namespace rush::cpu::RUSH_ISA
