#pragma once

// Shortcuts to special functions. Each rough_ function works in double, is accurate enough for a float,
// and gives NaN where it is not. with_shortcut() hands those lanes to the scalar function.

#include <numbers>

#include "rush/cpu/simd/math_derived.h"

namespace rush::cpu::RUSH_ISA {

namespace math {

/// `results`, with exact(x) in place of each NaN.
template <class T, class Exact>
Vec<T> without_gaps(Vec<T> results, Vec<T> x, Exact exact) {
  if (!any(isnan(results))) [[likely]] {
    return results;
  }
  const auto patch = [exact](T result, T at) {
    return __builtin_isnan(result) != 0 ? static_cast<T>(exact(at)) : result;
  };
  return map_lanes(patch, results, x);
}

/// The asymptotic series of the gamma functions are good to 1e-11 from here on, and a recurrence gets there.
inline constexpr double kGammaShift = 6;

/// Next to a root, that absolute error would show.
inline Doubles unless_near_zero(Doubles value) { return select(abs(value) > 0x1p-10 && isfinite(value), value, kNan); }

/// x (x + 1) ... (x + 5), in u = x (x + 5).
inline Doubles rising_factorial(Doubles u) { return u * (u + 4) * (u + 6); }

}  // namespace math

template <class Rough, class Exact>
Vec<float> with_shortcut(Vec<float> x, Rough rough, Exact exact) {
  return math::without_gaps(math::in_double(rough, nullptr, x), x, exact);
}

/// The same for a fitted_ function, which is accurate enough for a double too.
template <class T, class Fitted, class Exact>
Vec<T> with_fit(Vec<T> x, Fitted fitted, Exact exact) {
  if constexpr (math::kIsFloat<T>) {
    return with_shortcut(x, fitted, exact);
  } else {
    return math::without_gaps(fitted(x), x, exact);
  }
}

inline math::Doubles rough_log_gamma(math::Doubles x) {
  using math::Doubles;
  const Mask<double> is_reflected = x < 0;
  const Doubles positive = select(is_reflected, 1 - x, x);
  const Doubles far = positive + math::kGammaShift;
  const Doubles inverse = 1 / far;
  const Doubles series = polynomial(inverse * inverse, 1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680, 1.0 / 1188);
  const Doubles stirling = fma(far - 0.5, log(far), fma(series, inverse, 0.9189385332046727 - far));
  Doubles divisor = math::rising_factorial(positive * (positive + 5));
  if (any(is_reflected)) {
    const Doubles sine = abs(sin(std::numbers::pi * (x - round(x)))) / std::numbers::pi;
    divisor = select(is_reflected, divisor / sine, divisor);
  }
  const Doubles value = stirling - log(divisor);
  return select(x == 1 || x == 2, 0, math::unless_near_zero(select(is_reflected, -value, value)));
}

inline math::Doubles rough_digamma(math::Doubles x) {
  using math::Doubles;
  const Mask<double> is_reflected = x < 0;
  const Doubles positive = select(is_reflected, 1 - x, x);
  const Doubles far = positive + math::kGammaShift;
  const Doubles inverse = 1 / far;
  const Doubles square = inverse * inverse;
  const Doubles series = polynomial(square, 1.0 / 12, -1.0 / 120, 1.0 / 252, -1.0 / 240, 1.0 / 132, -691.0 / 32760);
  // The six reciprocals that the recurrence adds are the rising factorial's derivative over itself.
  const Doubles u = positive * (positive + 5);
  const Doubles reciprocals = fma(positive, 2, 5) * polynomial(u, 24, 20, 3) / math::rising_factorial(u);
  Doubles value = log(far) - fma(series, square, fma(inverse, 0.5, reciprocals));
  if (any(is_reflected)) {
    const Doubles cotangent = 1 / tan(std::numbers::pi * (x - round(x)));
    value = select(is_reflected, value - std::numbers::pi * cotangent, value);
  }
  return math::unless_near_zero(value);
}

/// exp(-|x|) I0(x). It fits that times sqrt(|x| + 4), in (|x| - 4) / (|x| + 4), at Chebyshev's nodes.
inline math::Doubles rough_scaled_bessel_i0(math::Doubles x) {
  const math::Doubles inverse = 1 / (abs(x) + 4);
  return sqrt(inverse) * polynomial(1 - 8 * inverse, 0.585489848864, -0.346504098947, 0.330007447751, -0.357142237221,
                                    0.340854127818, -0.18121433932, -0.0683320841511, 0.146338882475, 0.0271128513161,
                                    -0.110185430149, -0.0492758400127, 0.080581626857, 0.0825601395419,
                                    -0.0468264157888, -0.0974102139535, 0.0164374988985, 0.0800562055438,
                                    -0.000647460116654, -0.0438095428057, -0.00190462800484, 0.0143372638698,
                                    0.000537741736954, -0.0021190637591);
}

/// exp(-|x|) I1(x). It fits that times (|x| + 4)^1.5 / x, in the same way.
inline math::Doubles rough_scaled_bessel_i1(math::Doubles x) {
  const math::Doubles inverse = 1 / (abs(x) + 4);
  return x * inverse * sqrt(inverse) *
         polynomial(1 - 8 * inverse, 1.01116744787, -1.24942059987, 1.14037986398, -0.727201324721, 0.145642300273,
                    0.248610769806, -0.165886987668, -0.128876302714, 0.106778344544, 0.116316806554, -0.0468345257758,
                    -0.118170539344, -0.00728054316279, 0.100850148564, 0.0365328140551, -0.0635613966453,
                    -0.0327107344209, 0.0268545366062, 0.0142632147574, -0.00663412849165, -0.00258005521358,
                    0.000703170173272);
}

inline math::Doubles rough_erfcx(math::Doubles x) {
  math::Doubles scaled = math::rough_scaled_tail(abs(x));
  if (any(x < 0)) scaled = select(x < 0, 2 * exp(x * x) - scaled, scaled);
  return select(abs(x) <= 11, scaled, math::kNan);
}

// These two serve with_fit(). Like is the vector whose accuracy is wanted.

template <class Like>
math::Doubles fitted_ndtr(math::Doubles x) {
  const math::Doubles t = -x / std::numbers::sqrt2;
  return 0.5 * (math::kIsFloat<typename Like::Element> ? math::rough_erfc(t) : erfc(t));
}

template <class Like>
math::Doubles fitted_ndtri(math::Doubles p) {
  using math::Doubles;
  const Doubles w = -log(4 * p * (1 - p));
  const Doubles y = fma(p, 2, -1);
  Doubles x = abs(y) * math::erfinv_over_argument(w);
  if constexpr (!math::kIsFloat<typename Like::Element>) {  // One step of Halley's method.
    const Doubles excess = select(abs(y) < 0.5, erf(x) - abs(y), 2 * fast_min(p, 1 - p) - erfc(x));
    const Doubles step = excess * exp(x * x) * (0.5 / std::numbers::inv_sqrtpi);
    x -= step / fma(x, step, 1);
  }
  return select(w < 16, copysign(std::numbers::sqrt2 * x, y), math::kNan);
}

}  // namespace rush::cpu::RUSH_ISA
