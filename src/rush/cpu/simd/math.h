#pragma once

// Elementary functions of a Vec, found by argument-dependent lookup. They treat NaN, infinities, signed zeros and
// subnormals as C does, and stay within 2 ulp unless they say otherwise. A lane's result never depends on its
// neighbours, and is the same in every instruction set that has FMA.
//
// The polynomials are minimax fits, lowest power first, made with the Remez exchange over the stated interval.

#include <cstdint>
#include <limits>

#include "rush/cpu/simd/vec.h"

namespace rush::cpu::RUSH_ISA {

/// Applies a scalar function to each lane.
template <class Function, class T, class... Others>
Vec<T> map_lanes(Function function, Vec<T> first, Others... others) {
  T results[Vec<T>::size];
  for (int lane = 0; lane < Vec<T>::size; ++lane) results[lane] = function(first[lane], others[lane]...);
  return Vec<T>::load(results);
}

/// Horner's rule in x^2 over pairs of coefficients, which halves the chain of dependent operations.
template <class T, class... Higher>
RUSH_SIMD_INLINE Vec<T> polynomial_in_pairs(Vec<T> x, Vec<T> square, double even, double odd, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return fma(x, odd, even);
  } else if constexpr (sizeof...(higher) == 1) {
    return fma(square, higher..., fma(x, odd, even));
  } else {
    return fma(square, polynomial_in_pairs(x, square, higher...), fma(x, odd, even));
  }
}

/// constant + x * (next + x * (...)). The constant comes last, alone, because that step decides the rounding error.
template <class T, class... Higher>
RUSH_SIMD_INLINE Vec<T> polynomial(Vec<T> x, double constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return constant;
  } else if constexpr (sizeof...(higher) < 5) {
    return fma(polynomial(x, higher...), x, constant);
  } else {
    return fma(polynomial_in_pairs(x, x * x, higher...), x, constant);
  }
}

namespace math {

using native::kIsFloat;

template <class T>
inline constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
template <class T>
inline constexpr int kExponentBias = std::numeric_limits<T>::max_exponent - 1;
/// Adding this to a small number rounds it to an integer, which is left in the low bits of the sum.
template <class T>
inline constexpr T kRounder = kIsFloat<T> ? 0x1.8p23 : 0x1.8p52;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kLog2E = 1.4426950408889634;

// Each high part is short enough that its product with any exponent is exact.
template <class T>
inline constexpr T kLn2High = kIsFloat<T> ? 0x1.62e4p-1 : 0x1.62e42fefa2p-1;
template <class T>
inline constexpr T kLn2Low = kIsFloat<T> ? 1.4286068203094173e-06 : 7.371002565167799e-13;
template <class T>
inline constexpr T kLog10Of2High = kIsFloat<T> ? 0x1.344p-2 : 0x1.34413509f4p-2;
template <class T>
inline constexpr T kLog10Of2Low = kIsFloat<T> ? 4.605038981195214e-06 : 8.241712586023572e-13;

/// A number with about twice the digits of T.
template <class T>
struct Extended {
  Vec<T> high;
  Vec<T> low;
};

/// Exact if `large` is a multiple of `small`'s last place, as it is if it has the larger magnitude.
template <class T>
RUSH_SIMD_INLINE Extended<T> exact_sum(Vec<T> large, Vec<T> small) {
  const Vec<T> sum = large + small;
  return {sum, (large - sum) + small};
}

/// A number split into an integer n and a small remainder.
template <class T>
struct Reduced {
  typename Vec<T>::Bits n;  // Plus an offset; only the low bits mean anything.
  Vec<T> remainder;
};

/// x = n ln 2 + remainder
template <class T>
RUSH_SIMD_INLINE Reduced<T> reduce_by_ln2(Vec<T> x, int offset) {
  const Vec<T> shifted = fma(x, kLog2E, kRounder<T> + offset);
  const Vec<T> n = shifted - (kRounder<T> + offset);
  return {shifted.bits(), fma(n, -kLn2Low<T>, fma(n, -kLn2High<T>, x))};
}

/// x = n + remainder
template <class T>
RUSH_SIMD_INLINE Reduced<T> reduce_by_one(Vec<T> x, int offset) {
  const Vec<T> shifted = x + (kRounder<T> + offset);
  return {shifted.bits(), x - (shifted - (kRounder<T> + offset))};
}

/// value * 2^n, where the result is a normal number and n has no offset.
template <class T>
RUSH_SIMD_INLINE Vec<T> scale_in_range(Vec<T> value, typename Vec<T>::Bits n) {
  return Vec<T>::from_bits(value.bits() + (n << kFractionBits<T>));
}

/// value * 2^n, where n is offset by twice the bias. Two factors let the result overflow or be subnormal.
template <class T>
RUSH_SIMD_INLINE Vec<T> scale(Vec<T> value, typename Vec<T>::Bits n) {
  const auto half = (n >> 1) << kFractionBits<T>;
  return value * Vec<T>::from_bits(half) * Vec<T>::from_bits((n << kFractionBits<T>)-half);
}

/// For |r| <= ln(2) / 2.
template <class T>
RUSH_SIMD_INLINE Vec<T> exp_near_zero(Vec<T> r) {
  if constexpr (kIsFloat<T>) {
    return polynomial(r, 1, 1, 0.49999994, 0.166665167, 0.0416681059, 0.0083691394, 0.00138367165);
  } else {
    return polynomial(r, 1, 1, 0.5000000000000011, 0.16666666666665592, 0.041666666666518935, 0.00833333333405362,
                      0.0013888888947796703, 0.00019841268247835605, 2.4801487904154295e-05, 2.7558739027381813e-06,
                      2.7632330800928884e-07, 2.4629436477878147e-08);
  }
}

/// (exp(r) - 1 - r) / r^2, for |r| <= ln(2) / 2.
template <class T>
RUSH_SIMD_INLINE Vec<T> expm1_series(Vec<T> r) {
  if constexpr (kIsFloat<T>) {
    return polynomial(r, 0.5, 0.166666359, 0.0416665114, 0.00834159832, 0.00139303936, 0.000149411615);
  } else {
    return polynomial(r, 0.5, 0.16666666666666677, 0.04166666666666672, 0.008333333333321336, 0.00138888888888387,
                      0.00019841269887096652, 2.4801587455595276e-05, 2.7557243032678533e-06, 2.755712812475359e-07,
                      2.5109507757743104e-08, 2.0969959754203993e-09);
  }
}

/// For |r| <= 1/2.
template <class T>
RUSH_SIMD_INLINE Vec<T> exp2_near_zero(Vec<T> r) {
  if constexpr (kIsFloat<T>) {
    return polynomial(r, 1, 0.693147182, 0.240225941, 0.0555036627, 0.00962544978, 0.00133878691, 0.00013330052);
  } else {
    return polynomial(r, 1, 0.6931471805599453, 0.24022650695910172, 0.05550410866482456, 0.009618129107577074,
                      0.0013333558145571713, 0.00015403530478854102, 1.5252734733696922e-05, 1.321542448079701e-06,
                      1.0177657899912666e-07, 7.075617638922642e-09, 4.5190411946649235e-10);
  }
}

/// For an x that is no NaN and whose result is a normal number.
template <class T>
RUSH_SIMD_INLINE Vec<T> exp2_in_range(Vec<T> x) {
  const auto [n, r] = reduce_by_one(x, 0);
  return scale_in_range(exp2_near_zero(r), n);
}

/// log(x) = exponent * ln 2 + fraction + correction, largest part first.
template <class T>
struct Logarithm {
  Vec<T> exponent;
  Vec<T> fraction;
  Vec<T> correction;
};

template <class T>
RUSH_SIMD_INLINE Logarithm<T> split_logarithm(Vec<T> x) {
  using V = Vec<T>;
  constexpr T kSmallestNormal = std::numeric_limits<T>::min();
  V exponent_origin = kRounder<T> + kExponentBias<T>;
  if (!all(x >= kSmallestNormal && x < kInfinity)) [[unlikely]] {
    // An infinite or NaN exponent is the whole answer.
    exponent_origin = select(x < kSmallestNormal, exponent_origin + 64, exponent_origin);
    exponent_origin = select(x < kInfinity, exponent_origin, -x);
    exponent_origin = select(x == 0, kInfinity, select(x < 0, kNan, exponent_origin));
    x = select(x < kSmallestNormal, x * 0x1p64, x);
  }
  // This takes out the power of two that leaves 1 + f between sqrt(1/2) and sqrt(2).
  const auto biased_exponent = (x.bits() + (V(1).bits() - V(0.7071067811865476).bits())) >> kFractionBits<T>;
  const V f = V::from_bits(x.bits() + V(1).bits() - (biased_exponent << kFractionBits<T>)) - 1;

  // log(1 + f) = 2 atanh(s) = 2s + s z series(z), and 2s = f - f^2/2 + s f^2/2.
  const V s = f / (f + 2);
  const V z = s * s;
  const V half_square = 0.5 * f * f;
  V series;
  if constexpr (kIsFloat<T>) {
    series = polynomial(z, 0.666667759, 0.399775803, 0.298709244);
  } else {
    series = polynomial(z, 0.6666666666666734, 0.39999999999416574, 0.2857142874205003, 0.22222198602340146,
                        0.18183563012752182, 0.15314080215522796, 0.1479568459648122);
  }
  const V exponent = V::from_bits(biased_exponent | V(kRounder<T>).bits()) - exponent_origin;
  return {exponent, f, fma(s, fma(z, series, half_square), -half_square)};
}

template <class T>
RUSH_SIMD_INLINE Vec<T> natural(Logarithm<T> parts) {
  return fma(parts.exponent, kLn2High<T>, parts.fraction + fma(parts.exponent, kLn2Low<T>, parts.correction));
}

/// (fraction + correction) * factor + addend, where factor + factor_error is exact.
template <class T>
RUSH_SIMD_INLINE Vec<T> in_base(Logarithm<T> parts, double factor, double factor_error, Vec<T> addend) {
  const double lost = (factor - static_cast<T>(factor)) + factor_error;
  return fma(parts.fraction, factor, fma(parts.correction, factor, fma(parts.fraction, lost, addend)));
}

/// Three parts, whose sum is pi / 2.
template <class T>
inline constexpr T kHalfPi[] = {static_cast<T>(1.5707963267948966),
                                kIsFloat<T> ? -0x1.777a5cp-25 : 0x1.1a62633145c07p-54,
                                kIsFloat<T> ? -0x1.ee59dap-50 : -0x1.f1976b7ed9p-110};

template <class T>
RUSH_SIMD_INLINE Mask<T> is_odd(typename Vec<T>::Bits n) {
  return {-native::as<native::Signed<T>>(n & 1)};
}

/// sin(x + quarter_turns * pi / 2) for |x| < kTrigLimit. The reduction is only accurate with FMA.
template <class T>
RUSH_SIMD_INLINE Vec<T> shifted_sine(Vec<T> x, int quarter_turns) {
  using V = Vec<T>;
  const V shifted = fma(x, 0.6366197723675814, kRounder<T> + quarter_turns);
  const V n = shifted - (kRounder<T> + quarter_turns);
  const V r = fma(n, -kHalfPi<T>[2], fma(n, -kHalfPi<T>[1], fma(n, -kHalfPi<T>[0], x)));

  const V z = r * r;  // |r| < 0.8 for float, and pi / 4 for double.
  V sine;
  V cosine;
  if constexpr (kIsFloat<T>) {
    sine = polynomial(z, -0.166666538, 0.0083320979, -0.000195060231);
    cosine = polynomial(z, 1, -0.5, 0.0416666456, -0.00138872908, 2.44286457e-05);
  } else {
    sine = polynomial(z, -0.16666666666666632, 0.008333333333322486, -0.00019841269829853255, 2.755731370495818e-06,
                      -2.5050759860252097e-08, 1.5896884033738277e-10);
    cosine = polynomial(z, 1, -0.5, 0.0416666666666666, -0.001388888888887447, 2.480158728966678e-05,
                        -2.7557314399183714e-07, 2.0875728977130344e-09, -1.1359916171720635e-11);
  }
  sine = fma(sine * z, r, r);
  const V magnitude = select(is_odd<T>(shifted.bits()), cosine, sine);
  return V::from_bits(magnitude.bits() ^ ((shifted.bits() >> 1) << (8 * sizeof(T) - 1)));
}

template <class T>
inline constexpr T kTrigLimit = kIsFloat<T> ? 0x1p17 : 0x1p30;

/// Replaces the lanes that are beyond kTrigLimit with the C library's answer.
template <class T>
[[gnu::noinline]] Vec<T> patch_large_angles(Vec<T> results, Vec<T> x, double (*exact)(double)) {
  const auto patch = [exact](T result, T angle) {
    return kHasFma && __builtin_fabs(angle) < kTrigLimit<T> ? result : static_cast<T>(exact(angle));
  };
  return map_lanes(patch, results, x);
}

// g++ lets no builtin's address be taken.
inline double scalar_sin(double x) { return __builtin_sin(x); }
inline double scalar_cos(double x) { return __builtin_cos(x); }

}  // namespace math

template <class T>
RUSH_SIMD_INLINE Vec<T> exp(Vec<T> x) {
  constexpr bool kIsFloat = math::kIsFloat<T>;
  const auto [n, r] = math::reduce_by_ln2(fast_min(kIsFloat ? 89 : 710, x), 2 * math::kExponentBias<T>);
  // Clamping from below would underflow at every masked score of a softmax, which is slow on Intel processors.
  return select(x < (kIsFloat ? -104 : -746), 0, math::scale(math::exp_near_zero(r), n));
}

template <class T>
inline Vec<T> exp2(Vec<T> x) {
  constexpr bool kIsFloat = math::kIsFloat<T>;
  const auto [n, r] = math::reduce_by_one(fast_min(kIsFloat ? 129 : 1025, x), 2 * math::kExponentBias<T>);
  return select(x < (kIsFloat ? -151 : -1076), 0, math::scale(math::exp2_near_zero(r), n));
}

template <class T>
inline Vec<T> expm1(Vec<T> x) {
  const Vec<T> clamped = fast_max(-40, fast_min(math::kIsFloat<T> ? 89 : 710, x));
  const auto [n, r] = math::reduce_by_ln2(clamped, math::kExponentBias<T> - 1);
  // 2^n itself may overflow where the result does not.
  const auto half_power = Vec<T>::from_bits(n << math::kFractionBits<T>);
  const Vec<T> half = fma(half_power, r * r * math::expm1_series(r), fma(half_power, r, half_power - 0.5));
  return select(abs(x) < 0x1p-60, x, half + half);
}

template <class T>
inline Vec<T> log(Vec<T> x) {
  return math::natural(math::split_logarithm(x));
}

template <class T>
inline Vec<T> log2(Vec<T> x) {
  const math::Logarithm<T> parts = math::split_logarithm(x);
  return parts.exponent + math::in_base<T>(parts, math::kLog2E, 2.0355273740931033e-17, 0);
}

template <class T>
inline Vec<T> log10(Vec<T> x) {
  const math::Logarithm<T> parts = math::split_logarithm(x);
  const Vec<T> low = parts.exponent * math::kLog10Of2Low<T>;
  return fma(parts.exponent, math::kLog10Of2High<T>,
             math::in_base(parts, 0.4342944819032518, 1.098319650216765e-17, low));
}

template <class T>
inline Vec<T> log1p(Vec<T> x) {
  const Vec<T> sum = 1 + x;
  math::Logarithm<T> parts = math::split_logarithm(sum);
  const Vec<T> lost = (x - (sum - 1)) / sum;  // To first order, what rounding the sum did to its logarithm.
  parts.correction += select(isnan(lost), 0, lost);
  return select(sum == 1, x, math::natural(parts));
}

/// Within 3 ulp while exp(-x) is finite, and 0 below that.
template <class T>
RUSH_SIMD_INLINE Vec<T> sigmoid(Vec<T> x) {
  return 1 / (1 + exp(-x));
}

template <class T>
RUSH_SIMD_INLINE Vec<T> tanh(Vec<T> x) {
  const Vec<T> magnitude = abs(x);
  const auto [n, r] = math::reduce_by_ln2(fast_min(magnitude + magnitude, 40), 0);
  const Vec<T> far = 1 - 2 / (math::scale_in_range(math::exp_near_zero(r), n) + 1);

  const Vec<T> z = x * x;  // |x| < 0.625
  Vec<T> series;
  if constexpr (math::kIsFloat<T>) {
    series = polynomial(z, -0.333332837, 0.133314833, -0.0537427738, 0.0206480678, -0.00571406912);
  } else {
    series = polynomial(z, -0.33333333333332876, 0.13333333333264666, -0.05396825393237861, 0.021869487599895068,
                        -0.008863221295545882, 0.003591991401745969, -0.0014549697019811752, 0.0005863501997533795,
                        -0.00022862904249487952, 7.721480530528324e-05, -1.6105573113280553e-05);
  }
  return copysign(select(magnitude >= 0.625, far, fma(series * z, x, x)), x);
}

namespace math {

/// erfc(x) for x >= 0, to about 5 ulp. It fits (x + 4) exp(x^2) erfc(x) in (x - 4) / (x + 4), at Chebyshev's nodes.
inline Vec<double> upper_tail(Vec<double> x) {
  x = select(x > 28, 28, x);  // The result is 0 from here on.
  const Vec<double> scaled =
      polynomial((x - 4) / (x + 4), 1.095995661000491, -0.976548729080882, 0.7732087022652453, -0.540853831313232,
                 0.3308515878775732, -0.17401093724020053, 0.07638151491851647, -0.026370053333114825,
                 0.006112055557500744, -0.0002809589581115879, -0.0004550520850287462, 0.00017681347792436317,
                 -3.637368094617784e-06, -1.88636825726794e-05, 4.699262077965546e-06, 1.4314173217233973e-06,
                 -8.522279909356253e-07, -8.667466799943592e-08, 1.2738540695049036e-07, 1.0296397494415425e-08,
                 -1.490396715699329e-08, -3.227131784144005e-09) /
      (x + 4);
  // Rounding x^2 would cost hundreds of ulp, so exp() gets the exact square of the leading half of the digits.
  const Vec<double> high = Vec<double>::from_bits(x.bits() >> 27 << 27);
  const Vec<double> rest = (high - x) * (high + x);
  return exp(-high * high) * fma(scaled, rest * polynomial(rest, 1, 0.5, 1.0 / 6), scaled);
}

}  // namespace math

template <class T>
inline Vec<T> erf(Vec<T> x) {
  if constexpr (math::kIsFloat<T>) {
    const Vec<T> magnitude = abs(x);
    const Vec<T> log2_erfc = polynomial(fast_min(magnitude, 4) - 1, -2.66841674, -3.80722141, -1.21640122,
                                        -0.0597035475, 0.0139613142, -0.00239513116, 0.000202759373);  // 1 <= |x| <= 4
    const Vec<T> series = polynomial(x * x, 0.128379166, -0.376126289, 0.112836182, -0.0268551186, 0.00519071845,
                                     -0.000803061936, 7.91988932e-05);  // |x| < 1
    return copysign(select(magnitude >= 1, 1 - math::exp2_in_range(log2_erfc), fma(series, x, x)), x);
  } else {
    const Vec<T> near_zero =
        fma(polynomial(x * x, 0.12837916709551256, -0.37612638903183543, 0.11283791670945006, -0.02686617064323777,
                       0.0052239776071164225, -0.0008548325975389692, 0.00012055294904839707, -1.492473690741966e-05,
                       1.6447424703317362e-06, -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10),
            x, x);  // |x| < 1
    if (all(abs(x) < 1)) return near_zero;
    return select(abs(x) < 1, near_zero, copysign(1 - math::upper_tail(select(abs(x) > 6, 6, abs(x))), x));
  }
}

/// (1 + erf(x / sqrt(2))) / 2, for GELU. As in that formula, the error is within 2 ulp of 1/2 rather than of the
/// result, and a float is 0 below -6. NaN is not kept.
template <class T>
RUSH_SIMD_INLINE Vec<T> gelu_gate(Vec<T> x) {
  if constexpr (math::kIsFloat<T>) {
    const Vec<T> magnitude = abs(x);
    const Vec<T> log2_tail = polynomial(magnitude, -1, -1.1511091, -0.459171355, -0.052607514, 0.0072124484,
                                        -0.000233243743, -0.000159027157, 3.88646076e-05, -4.0471491e-06,
                                        1.67464165e-07);  // |x| < 6
    const Vec<T> tail = select(magnitude < 6, math::exp2_in_range(log2_tail), 0);
    return select(x < 0, tail, 1 - tail);
  } else {
    return 0.5 * (1 + erf(x * 0.7071067811865476));
  }
}

template <class T>
inline Vec<T> sin(Vec<T> x) {
  const Vec<T> result = select(x == 0, x, math::shifted_sine(x, 0));
  return kHasFma && all(abs(x) < math::kTrigLimit<T>) ? result : math::patch_large_angles(result, x, math::scalar_sin);
}

template <class T>
inline Vec<T> cos(Vec<T> x) {
  const Vec<T> result = math::shifted_sine(x, 1);
  return kHasFma && all(abs(x) < math::kTrigLimit<T>) ? result : math::patch_large_angles(result, x, math::scalar_cos);
}

}  // namespace rush::cpu::RUSH_ISA
