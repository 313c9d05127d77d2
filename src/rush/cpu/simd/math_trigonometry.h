#pragma once

// The tangent and the inverse trigonometric functions. Each carries along what its first steps rounded away, which
// keeps it within about an ulp. The polynomials are fitted at Chebyshev's nodes.

#include "rush/cpu/simd/math.h"

namespace rush::cpu::RUSH_ISA {
namespace math {

/// eighths * pi / 4 + factor * angle, for a whole number of eighths up to 4 and a factor of 1 or 2, of either sign.
template <class T>
RUSH_SIMD_INLINE Vec<T> turned(Vec<T> eighths, Vec<T> factor, Extended<T> angle) {
  // The high part is short enough that its multiples are exact.
  constexpr T kHigh = kIsFloat<T> ? 0x1.921fbp-1 : 0x1.921fb54442d18p-1;
  constexpr T kLow = kIsFloat<T> ? 1.5695823932524066e-07 : 3.061616997868383e-17;
  const Extended<T> sum = exact_sum(eighths * kHigh, factor * angle.high);
  return sum.high + fma(factor, angle.low, fma(eighths, kLow, sum.low));
}

/// asin(x) where |x| <= 1/2, and otherwise asin(sqrt((1 - |x|) / 2)), which is half of acos(|x|). It is not negative.
template <class T>
RUSH_SIMD_INLINE Extended<T> reduced_asin(Vec<T> x, Mask<T> is_near_zero) {
  const Vec<T> z = select(is_near_zero, x * x, fma(abs(x), -0.5, 0.5));
  const Vec<T> sine = select(is_near_zero, abs(x), sqrt(z));
  const Vec<T> lost = kHasFma ? select(is_near_zero || z == 0, 0, fma(-sine, sine, z) / (sine + sine)) : 0;
  if constexpr (kIsFloat<T>) {
    return {sine, fma(sine * z,
                      polynomial(z, 0.166666663, 0.0750009876, 0.0445980322, 0.0311161564, 0.0170778594, 0.0338057483),
                      lost)};
  } else {
    return {sine, fma(sine * z,
                      polynomial(z, 0.16666666666666669, 0.0749999999999834, 0.04464285714653523, 0.03038194412500875,
                                 0.022372173467043486, 0.017352380709839098, 0.01397138708310213, 0.011477517005507167,
                                 0.01033337215296726, 0.005413184483715509, 0.01751883397953867, -0.015032162599250314,
                                 0.028878362746452394),
                      lost)};
  }
}

/// atan(rise / run), where that ratio is at most 1/2 in magnitude.
template <class T>
RUSH_SIMD_INLINE Extended<T> reduced_atan(Vec<T> rise, Extended<T> run) {
  const Vec<T> slope = rise / run.high;
  const Vec<T> z = slope * slope;
  Vec<T> lost = 0;
  if constexpr (kHasFma) {
    lost = fma(-slope, run.low, fma(-slope, run.high, rise)) / run.high;
    lost = select(isnan(lost), 0, fma(-z, lost, lost));
  }
  if constexpr (kIsFloat<T>) {
    return {slope,
            fma(slope * z,
                polynomial(z, -0.333333329, 0.199998792, -0.14279927, 0.110082786, -0.0824185504, 0.0423579432), lost)};
  } else {
    return {slope, fma(slope * z,
                       polynomial(z, -0.3333333333333333, 0.1999999999999951, -0.14285714285603243, 0.11111111101218353,
                                  -0.09090908631869019, 0.07692294974053462, -0.06666439433808748, 0.058796139661525026,
                                  -0.05240323840202828, 0.04628960510483861, -0.038091290434468725, 0.02504413334455908,
                                  -0.009240823931354782),
                       lost)};
  }
}

/// For |x| < kTrigLimit, with FMA.
template <class T>
RUSH_SIMD_INLINE Vec<T> reduced_tan(Vec<T> x) {
  using V = Vec<T>;
  const V shifted = fma(x, 0.6366197723675814, kRounder<T>);
  const V n = shifted - kRounder<T>;
  const V middle = n * -kHalfPi<T>[1];
  const auto [r, r_low] = exact_sum(fma(n, -kHalfPi<T>[0], x), middle);
  const V lost = fma(n, -kHalfPi<T>[2], r_low + fma(n, -kHalfPi<T>[1], -middle));

  const V z = r * r;  // |r| < 0.8 for float, and pi / 4 for double.
  V series;
  if constexpr (kIsFloat<T>) {
    series =
        polynomial(z, 0.333333343, 0.133331922, 0.0540025615, 0.021560043, 0.0101683284, 0.0008672299, 0.00402589455);
  } else {
    series = polynomial(z, 0.3333333333333333, 0.13333333333332978, 0.053968253968681094, 0.021869488515999246,
                        0.008863236026994273, 0.0035921206729031727, 0.0014559053455330568, 0.0005895606282379977,
                        0.00024128629371164738, 8.981632703576636e-05, 5.592153109529121e-05, -1.146618847570644e-05,
                        3.6917442159913574e-05, -1.852476763763023e-05, 8.532132837055817e-06);
  }
  const V cube = r * z;
  const V cube_error = fma(fma(r, r, -z), r, fma(r, z, -cube));
  const V slope = fma(z, z + 1, 1);  // Roughly the derivative.
  const Extended<T> tangent = exact_sum(r, fma(cube, series, fma(cube_error, series, lost * slope)));
  const V inverse = -1 / tangent.high;
  const V cotangent = fma(fma(inverse, tangent.low, fma(inverse, tangent.high, 1)), inverse, inverse);
  return select(is_odd<T>(shifted.bits()), cotangent, tangent.high);
}

inline double scalar_tan(double x) { return __builtin_tan(x); }

}  // namespace math

template <class T>
inline Vec<T> tan(Vec<T> x) {
  const Vec<T> result = select(x == 0, x, math::reduced_tan(x));
  return kHasFma && all(abs(x) < math::kTrigLimit<T>) ? result : math::patch_large_angles(result, x, math::scalar_tan);
}

template <class T>
inline Vec<T> atan2(Vec<T> y, Vec<T> x) {
  using V = Vec<T>;
  const Mask<T> is_steep = abs(y) > abs(x);
  const V small = select(is_steep, abs(x), abs(y));
  const V large = select(is_steep, abs(y), abs(x));
  // Past a slope of 1/2 the angle is measured from the diagonal. Halving keeps the sum finite.
  const Mask<T> is_diagonal = small >= 0.5 * large && small > 0;
  const V scale = select(is_diagonal && large > 1, 0.5, 1);
  const V rise = (small - select(is_diagonal, large, 0)) * scale;
  math::Extended<T> run = math::exact_sum(large * scale, select(is_diagonal, small * scale, 0));
  const Mask<T> is_level = small == large;  // For 0 / 0 and inf / inf.
  run.high = select(is_level, 1, run.high);

  V eighths = select(is_diagonal, 1, 0);
  eighths = select(is_steep, 2 - eighths, eighths);
  eighths = select(signbit(x), 4 - eighths, eighths);
  const V direction = select(is_steep != signbit(x), -1, 1);
  return copysign(math::turned(eighths, direction, math::reduced_atan(select(is_level, 0, rise), run)), y);
}

template <class T>
inline Vec<T> atan(Vec<T> x) {
  return atan2(x, Vec<T>(1));
}

template <class T>
inline Vec<T> asin(Vec<T> x) {
  const Mask<T> is_near_zero = abs(x) <= 0.5;
  const math::Extended<T> angle = math::reduced_asin(x, is_near_zero);
  return copysign(math::turned(select(is_near_zero, 0, 2), select(is_near_zero, 1, -2), angle), x);
}

template <class T>
inline Vec<T> acos(Vec<T> x) {
  const Mask<T> is_near_zero = abs(x) <= 0.5;
  const Vec<T> eighths = select(is_near_zero, 2, select(x < 0, 4, 0));
  const Vec<T> factor = select(is_near_zero, -1, 2) * copysign(Vec<T>(1), x);
  return math::turned(eighths, factor, math::reduced_asin(x, is_near_zero));
}

}  // namespace rush::cpu::RUSH_ISA
