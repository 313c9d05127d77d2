#pragma once

#include "rush/ops/formulas/special_math.h"

namespace rush::formulas {

/// `exact` on each lane. A vector of floats has its own overload, which tries `rough` first: see simd/math_special.h.
template <class V, class Rough, class Exact>
V with_shortcut(V x, Rough /*rough*/, Exact exact) {
  return map_lanes(exact, x);
}

/// Likewise, for a fit that serves vectors of doubles too.
template <class V, class Fitted, class Exact>
V with_fit(V x, Fitted /*fitted*/, Exact exact) {
  return map_lanes(exact, x);
}

struct Erfc {
  template <class V>
  static V forward(V x) {
    return erfc(x);
  }
};

struct Erfcx {
  template <class V>
  static V forward(V x) {
    return with_shortcut(x, [](auto wide) { return rough_erfcx(wide); }, special::erfcx);
  }
};

/// One step of Halley's method from the rough fit. Past the fit's range, a lane is solved by itself.
struct Erfinv {
  template <class V>
  static V forward(V y) {
    const V magnitude = abs(y);
    const V guess = rough_erfinv(magnitude);
    const V excess = select(magnitude < 0.5, erf(guess) - magnitude, (1 - magnitude) - erfc(guess));
    const V step = excess * exp(guess * guess) / (2 * std::numbers::inv_sqrtpi);
    const V refined = copysign(guess - step / (1 + guess * step), y);
    const auto is_fitted = magnitude < 0.9999999;
    if (all(is_fitted)) return refined;
    return select(is_fitted, refined, map_lanes(special::erfinv, y));
  }
};

/// For float and narrower, which initialisers and samplers use.
struct RoughErfinv {
  template <class V>
  static V forward(V x) {
    return rough_erfinv(x);
  }
};

struct Ndtr {
  template <class V>
  static V forward(V x) {
    return with_fit(x, [](auto wide) { return fitted_ndtr<V>(wide); }, special::ndtr);
  }
};

struct Ndtri {
  template <class V>
  static V forward(V p) {
    return with_fit(p, [](auto wide) { return fitted_ndtri<V>(wide); }, special::ndtri);
  }
};

struct LogNdtr {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V x) {
    return special::log_ndtr(x);
  }
};

struct Logit {
  template <class V>
  static V forward(V p) {
    return log(p / (1 - p));
  }
};

struct ClampedLogit {
  template <class V>
  static V forward(V p, V eps) {
    return Logit::forward(select(p < eps, eps, select(p > 1 - eps, 1 - eps, p)));
  }
};

struct Entr {
  template <class V>
  static V forward(V x) {
    return select(x < 0, V(-kInfinity), select(x == 0, V(0), -x * log(x)));
  }
};

struct Xlog1py {
  template <class V>
  static V forward(V x, V y) {
    return select(x == 0 && !isnan(y), V(0), x * log1p(y));
  }
};

struct Lgamma {
  template <class V>
  static V forward(V x) {
    return with_shortcut(x, [](auto wide) { return rough_log_gamma(wide); }, special::log_gamma);
  }
};

struct Digamma {
  template <class V>
  static V forward(V x) {
    return with_shortcut(x, [](auto wide) { return rough_digamma(wide); }, special::digamma);
  }
};

struct Polygamma {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V x, V order) {
    return special::polygamma(order, x);
  }
};

struct Zeta {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V s, V q) {
    return special::zeta(s, q);
  }
};

struct Igamma {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V shape, V x) {
    return special::incomplete_gamma(shape, x).lower;
  }
};

struct Igammac {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V shape, V x) {
    return special::incomplete_gamma(shape, x).upper;
  }
};

struct BesselI0 {
  template <class V>
  static V forward(V x) {
    return with_shortcut(
        x, [](auto wide) { return rough_scaled_bessel_i0(wide) * exp(abs(wide)); },
        [](double at) { return special::bessel_i(0, at); });
  }
};

struct BesselI1 {
  template <class V>
  static V forward(V x) {
    return with_shortcut(
        x, [](auto wide) { return rough_scaled_bessel_i1(wide) * exp(abs(wide)); },
        [](double at) { return special::bessel_i(1, at); });
  }
};

struct ScaledBesselI0 {
  template <class V>
  static V forward(V x) {
    return with_shortcut(
        x, [](auto wide) { return rough_scaled_bessel_i0(wide); },
        [](double at) { return special::scaled_bessel_i(0, at); });
  }
};

struct ScaledBesselI1 {
  template <class V>
  static V forward(V x) {
    return with_shortcut(
        x, [](auto wide) { return rough_scaled_bessel_i1(wide); },
        [](double at) { return special::scaled_bessel_i(1, at); });
  }
};

template <int kOrder>
struct BesselK {
  template <class V>
  static V forward(V x) {
    return with_fit(
        x, [](auto wide) { return fitted_bessel_k<kOrder>(wide); },
        [](double at) { return special::scaled_bessel_k(kOrder, at) * exp(-at); });
  }
};

using BesselK0 = BesselK<0>;
using BesselK1 = BesselK<1>;

template <int kOrder>
struct ScaledBesselK {
  template <class V>
  static V forward(V x) {
    return with_fit(
        x, [](auto wide) { return fitted_scaled_bessel_k<kOrder>(wide); },
        [](double at) { return special::scaled_bessel_k(kOrder, at); });
  }
};

using ScaledBesselK0 = ScaledBesselK<0>;
using ScaledBesselK1 = ScaledBesselK<1>;

template <int kOrder>
struct BesselJ {
  template <class V>
  static V forward(V x) {
    return with_fit(
        x, [](auto wide) { return fitted_bessel_j<kOrder>(wide); },
        [](double at) { return kOrder == 0 ? j0(at) : j1(at); });
  }
};

using BesselJ0 = BesselJ<0>;
using BesselJ1 = BesselJ<1>;

template <int kOrder>
struct BesselY {
  template <class V>
  static V forward(V x) {
    return with_fit(
        x, [](auto wide) { return fitted_bessel_y<kOrder>(wide); },
        [](double at) { return kOrder == 0 ? y0(at) : y1(at); });
  }
};

using BesselY0 = BesselY<0>;
using BesselY1 = BesselY<1>;

struct SphericalBesselJ0 {
  template <class V>
  static V forward(V x) {
    return select(isinf(x), V(0), select(x == 0, V(1), sin(x) / x));
  }
};

struct AiryAi {
  template <class V>
  static V forward(V x) {
    return with_fit(x, [](auto wide) { return fitted_airy_ai(wide); }, special::airy_ai);
  }
};

struct ChebyshevT {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V x, V degree) {
    return special::chebyshev(x, degree, x);
  }
};

struct ChebyshevU {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V x, V degree) {
    return special::chebyshev(x, degree, 2.0 * x);
  }
};

struct ChebyshevV {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V x, V degree) {
    return special::chebyshev(x, degree, 2.0 * x - 1);
  }
};

struct ChebyshevW {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V x, V degree) {
    return special::chebyshev(x, degree, 2.0 * x + 1);
  }
};

/// A polynomial moved from [-1, 1] to [0, 1].
template <class Polynomial>
struct Shifted {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V x, V degree) {
    return Polynomial::template forward<double>(2.0 * x - 1, degree);
  }
};

using ShiftedChebyshevT = Shifted<ChebyshevT>;
using ShiftedChebyshevU = Shifted<ChebyshevU>;
using ShiftedChebyshevV = Shifted<ChebyshevV>;
using ShiftedChebyshevW = Shifted<ChebyshevW>;

struct HermiteH {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V x, V degree) {
    const auto next = [x](int k, double p, double before) { return 2 * (x * p - k * before); };
    return special::orthogonal_polynomial(degree, 2.0 * x, next);
  }
};

struct HermiteHe {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V x, V degree) {
    const auto next = [x](int k, double p, double before) { return x * p - k * before; };
    return special::orthogonal_polynomial(degree, x, next);
  }
};

struct LaguerreL {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V x, V degree) {
    const auto next = [x](int k, double p, double before) { return ((2.0 * k + 1 - x) * p - k * before) / (k + 1); };
    return special::orthogonal_polynomial(degree, 1.0 - x, next);
  }
};

struct LegendreP {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V x, V degree) {
    const auto next = [x](int k, double p, double before) { return ((2.0 * k + 1) * x * p - k * before) / (k + 1); };
    return special::orthogonal_polynomial(degree, x, next);
  }
};

}  // namespace rush::formulas
