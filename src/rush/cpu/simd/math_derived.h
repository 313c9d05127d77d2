#pragma once

// The functions that follow from those in math.h. For float, the textbook formula is evaluated in double, whose spare
// digits and range absorb its cancellation and overflow. For double, each lane goes to the C library, unless a
// vector can be as accurate.

#include <cstring>

#include "rush/cpu/simd/math.h"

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

/// Accurate enough for a float, and no more.
inline Doubles rough_atan2(Doubles y, Doubles x) {
  const Doubles across = abs(x);
  const Doubles up = abs(y);
  const Mask<double> is_steep = up > across;
  Doubles slope = select(is_steep, across, up) / select(is_steep, up, across);
  slope = select(up == across, select(up == 0, 0, 1), slope);  // For 0 / 0 and inf / inf.
  const Doubles series = polynomial(slope * slope, 1, -0.3333332743631779, 0.19999692752967177, -0.14280132763065598,
                                    0.11060258513384837, -0.08818903042663255, 0.06759702412934268, -0.0449483667371659,
                                    0.02276205416613524, -0.007423483894164517, 0.0011350558500971331);  // slope <= 1
  Doubles angle = slope * series;
  angle = select(is_steep, 1.5707963267948966 - angle, angle);
  return copysign(select(signbit(x), 3.141592653589793 - angle, angle), y);
}

/// Accurate enough for a float, and no more, for |x| < kTrigLimit<float>. It is Lambert's continued fraction.
inline Doubles rough_tan(Doubles x) {
  const Doubles shifted = fma(x, 0.6366197723675814, kRounder<double>);
  const Doubles n = shifted - kRounder<double>;
  const Doubles r = fma(n, -6.077100506506192e-11, fma(n, -0x1.921fb544p0, x));
  const Doubles sine = r * polynomial(r * r, 135135, -17325, 378, -1);
  const Doubles cosine = polynomial(r * r, 135135, -62370, 3150, -28);
  const Mask<double> is_odd = {-native::as<native::Signed<double>>(shifted.bits() & 1)};
  return select(is_odd, -cosine, sine) / select(is_odd, sine, cosine);
}

inline double scalar_tan(double x) { return __builtin_tan(x); }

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
  if constexpr (math::kIsFloat<T>) {
    const auto positive_power = [](Doubles x, Doubles y) { return exp(y * log(x)); };
    const Vec<T> power = math::in_double(positive_power, nullptr, abs(base), exponent);
    const Mask<T> is_integer = trunc(exponent) == exponent;
    const Mask<T> is_odd = is_integer && trunc(0.5 * exponent) != 0.5 * exponent;
    Vec<T> result = select(exponent == 0 || abs(base) == 1, 1, power);
    result = select(is_odd, copysign(result, base), result);
    return select(base < 0 && isfinite(base) && !is_integer, math::kNan, result);
  } else {
    return map_lanes([](T x, T y) { return __builtin_pow(x, y); }, base, exponent);
  }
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
Vec<T> tan(Vec<T> x) {
  const Vec<T> result = math::in_double([](math::Doubles a) { return math::rough_tan(a); }, math::scalar_tan, x);
  if (!math::kIsFloat<T> || (kHasFma && all(abs(x) < math::kTrigLimit<T>))) return result;
  return math::patch_large_angles(result, x, math::scalar_tan);
}

template <class T>
Vec<T> atan2(Vec<T> y, Vec<T> x) {
  return math::in_double(math::rough_atan2, [](T a, T b) { return __builtin_atan2(a, b); }, y, x);
}

template <class T>
Vec<T> atan(Vec<T> x) {
  const auto wide = [](math::Doubles a) { return math::rough_atan2(a, 1); };
  return math::in_double(wide, [](T a) { return __builtin_atan(a); }, x);
}

template <class T>
Vec<T> asin(Vec<T> x) {
  const auto wide = [](math::Doubles a) { return math::rough_atan2(a, sqrt(1 - a * a)); };
  return math::in_double(wide, [](T a) { return __builtin_asin(a); }, x);
}

template <class T>
Vec<T> acos(Vec<T> x) {
  const auto wide = [](math::Doubles a) { return math::rough_atan2(sqrt(1 - a * a), a); };
  return math::in_double(wide, [](T a) { return __builtin_acos(a); }, x);
}

template <class T>
Vec<T> sinh(Vec<T> x) {
  const auto wide = [](math::Doubles a) {
    const math::Doubles excess = expm1(fast_min(700, abs(a)));
    const math::Doubles ratio = excess / (excess + 1);
    return copysign(select(abs(a) < 1, fma(-0.5 * excess, ratio, excess), 0.5 * (excess + ratio)), a);
  };
  if constexpr (math::kIsFloat<T>) {
    return math::in_double(wide, nullptr, x);
  } else {
    return math::completed(abs(x) < 700, wide(x), [](T a) { return __builtin_sinh(a); }, x);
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
