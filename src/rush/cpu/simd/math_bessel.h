#pragma once

// The Bessel functions J, Y and K, and Airy's. Each fitted_ function works in double, and gives NaN where it would lose
// digits. with_fit() hands those lanes to the scalar function. The polynomials are fitted at Chebyshev's nodes.

#include <numbers>

#include "rush/cpu/simd/math_special.h"

namespace rush::cpu::RUSH_ISA {

namespace math {

/// Works out each side only if some lane is on it.
template <class Near, class Far>
RUSH_SIMD_INLINE Doubles either(Mask<double> is_near, Near near, Far far) {
  const Doubles near_values = any(is_near) ? near() : 0;
  return all(is_near) ? near_values : select(is_near, near_values, far());
}

/// J(x) / x^order for |x| <= 8, in t = x^2 / 32 - 1.
template <int kOrder>
inline Doubles bessel_j_series(Doubles t) {
  if constexpr (kOrder == 0) {
    return polynomial(t, 0.045829664859813754, 0.9303012472958572, -0.6484692830871821, -0.8080888076696872,
                      1.0383794611436883, -0.5074680458471, 0.14598884856785538, -0.028472718610882047,
                      0.004058078988108771, -0.0004435459224311503, 3.847320005801417e-05, -2.717749223632098e-06,
                      1.5955848859935914e-07, -7.91532308295207e-09, 3.3794626319436793e-10, -1.243301171273326e-11);
  } else {
    return polynomial(t, -0.05814382795599107, 0.08105866038589796, 0.15151665143806636, -0.2595948652859303,
                      0.15858376432721838, -0.05474581821284722, 0.012456814392263375, -0.0020290394945705996,
                      0.0002494945813597261, -2.404574865968694e-05, 1.8684526037206013e-06, -1.196708186787801e-07,
                      6.431190177265836e-09, -2.943013798001659e-10, 1.1658972367678622e-11, -4.0045728425886457e-13);
  }
}

/// What is left of Y(x) / x^order without its logarithm and its pole, likewise.
template <int kOrder>
inline Doubles bessel_y_series(Doubles t) {
  if constexpr (kOrder == 0) {
    return polynomial(t, -0.38225065445942497, -0.8284358903604587, 1.6470964788745432, 0.14412632369302475,
                      -1.077547733821527, 0.6721770783431679, -0.21895747096229642, 0.046367047681375125,
                      -0.0070257410549918785, 0.000806158605961636, -7.279542368660281e-05, 5.3213188103997145e-06,
                      -3.218450383864968e-07, 1.6390875014077404e-08, -7.165821913752182e-10, 2.6926938054524057e-11);
  } else {
    return polynomial(t, 0.07075985882118005, -0.24337743079193114, 0.02336757172099348, 0.23507209206669755,
                      -0.19639839859930203, 0.07854786922242532, -0.01962875683311711, 0.0034224907399188495,
                      -0.0004438173434420147, 4.467433012646365e-05, -3.601000022590458e-06, 2.3804930420514178e-07,
                      -1.3153147367094951e-08, 6.169688029066965e-10, -2.499531546171249e-11, 8.760001143977853e-13);
  }
}

struct Waves {
  Doubles j;
  Doubles y;
};

/// For x >= 8, in Hankel's form. Its P and x Q are fitted in 64 / x^2.
template <int kOrder>
inline Waves bessel_waves(Doubles x) {
  const Doubles ratio = 8 / x;
  const Doubles w = ratio * ratio;
  const Doubles amplitude = sqrt(ratio * (1 / (8 * std::numbers::pi)));
  const Doubles sum = amplitude * (sin(x) + cos(x));
  const Doubles difference = amplitude * (sin(x) - cos(x));
  if constexpr (kOrder == 0) {
    const Doubles p =
        polynomial(w, 1.0, -0.0010986328124940497, 2.7380883396213333e-05, -2.18391370916552e-06, 3.619796847019117e-07,
                   -1.020738967079073e-07, 4.259621569036549e-08, -2.229296496119801e-08, 1.1847433676494211e-08,
                   -5.175933954877116e-09, 1.5085549601351533e-09, -2.0995666028197915e-10);
    const Doubles q = ratio * polynomial(w, -0.015624999999999882, 0.00014305114743137694, -6.93078493977654e-06,
                                         8.23823913305567e-07, -1.814677298676517e-07, 6.322804092297967e-08,
                                         -2.989305627882799e-08, 1.5539214853333813e-08, -7.001084553315072e-09,
                                         2.156800940903702e-09, -3.1981201688572983e-10);
    return {p * sum - q * difference, p * difference + q * sum};
  } else {
    const Doubles p =
        polynomial(w, 1.0, 0.0018310546874936876, -3.520399300493312e-05, 2.580989644711851e-06, -4.102481413356521e-07,
                   1.1283619641156013e-07, -4.6345375285662205e-08, 2.4020357187056722e-08, -1.2695697232698128e-08,
                   5.529994111163271e-09, -1.6090449520262866e-09, 2.2371765561506739e-10);
    const Doubles q = ratio * polynomial(w, 0.04687499999999998, -0.00020027160643877278, 8.47096056476612e-06,
                                         -9.505834798450298e-07, 2.029512036377805e-07, -6.986195499472577e-08,
                                         3.40364081156448e-08, -1.9844412607264603e-08, 1.1269929518036778e-08,
                                         -5.117095005671213e-09, 1.5256994461932332e-09, -2.1535963284658179e-10);
    return {p * difference + q * sum, q * difference - p * sum};
  }
}

/// K(x) for x <= 2. The fits, in x^2, are of I(x) and of what the logarithm and the pole leave.
template <int kOrder>
inline Doubles bessel_k_near_zero(Doubles x) {
  const Doubles z = x * x;
  if constexpr (kOrder == 0) {
    return fma(-log(x),
               polynomial(z, 1.0, 0.25, 0.015624999999999938, 0.00043402777777797714, 6.781684027454118e-06,
                          6.781684057951957e-08, 4.709501085333947e-10, 2.4028675998327848e-12, 9.373256627857504e-15,
                          3.045258253029478e-17),
               polynomial(z, 0.11593151565841245, 0.27898287891460316, 0.025248929932162503, 0.0008460350907088307,
                          1.4914719298273716e-05, 1.627105619680219e-07, 1.2084256432088436e-09, 6.508880881168659e-12,
                          2.6559108225926985e-14, 8.983139351568041e-17));
  } else {
    return fma(x,
               fma(log(x),
                   polynomial(z, 0.5, 0.062499999999999875, 0.0026041666666674823, 5.425347222013042e-05,
                              6.781684054641843e-07, 5.65140141938011e-09, 3.3640125537492935e-11,
                              1.4997356688648755e-13, 5.481499174386538e-16),
                   polynomial(z, -0.3079657578292062, -0.08537071972865042, -0.0046421827664740066,
                              -0.00011253607036003272, -1.559288778259569e-06, -1.4030157891876926e-08,
                              -8.872142035794279e-11, -4.15574279700299e-13, -1.5866743819461609e-15)),
               1 / x);
  }
}

/// exp(x) K(x) for x >= 2. It fits that times sqrt(x), in 4 / x - 1.
template <int kOrder>
inline Doubles scaled_bessel_k_far(Doubles x) {
  const Doubles t = 4 / x - 1;
  if constexpr (kOrder == 0) {
    return polynomial(t, 1.2185953385133905, -0.031071461824889898, 0.0030328918102627113, -0.0004797690567328844,
                      9.956054792466011e-05, -2.473520542848972e-05, 7.0022377776472354e-06, -2.1911673837417864e-06,
                      7.428430680863342e-07, -2.689759865539584e-07, 1.0266057487973019e-07, -4.1056738724915364e-08,
                      1.7902060143687665e-08, -8.025205604904476e-09, 2.2120358587711888e-09, -6.643878631843238e-10,
                      1.9632122484351887e-09, -1.2366923277096285e-09, -6.13945904009317e-10, 4.3927260002107623e-10,
                      2.889904815815699e-10, -1.7597528809195704e-10) /
           sqrt(x);
  } else {
    return polynomial(t, 1.363151890371342, 0.10334973775386565, -0.00556672988006082, 0.0007357241548718385,
                      -0.00013959022011346224, 3.2843866502355955e-05, -8.961198796205966e-06, 2.7300301043527215e-06,
                      -9.067774956896138e-07, 3.230567198853934e-07, -1.2171111254116978e-07, 4.815434679085478e-08,
                      -2.0750670896396213e-08, 9.213894020289533e-09, -2.5887978063524e-09, 7.966242798504098e-10,
                      -2.17513288712739e-09, 1.3615859404460643e-09, 6.677145127578851e-10, -4.774411217850948e-10,
                      -3.1756371994308864e-10, 1.9273808087540514e-10) /
           sqrt(x);
  }
}

/// For |x|^3 >= 9, where the phase is at least 2. The slow factors are fitted in 4 / phase - 1.
inline Doubles airy_ai_far(Doubles x) {
  const Doubles root = sqrt(abs(x));
  const Doubles phase = 2 * abs(x) * root / 3;
  const Doubles t = 4 / phase - 1;
  const auto decay = [&] {
    return exp(-phase) * polynomial(t, 0.27772788145966926, -0.0039302134223835345, 0.0003644086772189497,
                                    -5.6586405557141496e-05, 1.163038777547966e-05, -2.8724357032844957e-06,
                                    8.098717913724667e-07, -2.5268789859369134e-07, 8.547006091826645e-08,
                                    -3.085821559075045e-08, 1.1773851821375033e-08, -4.815074874370343e-09,
                                    2.047995101931752e-09, -6.873602668446999e-10, 2.5334883086795024e-10,
                                    -3.7389215431974887e-10, 2.2346666355372613e-10, 9.564234706554433e-11,
                                    -6.974125383824762e-11, -5.513263036454316e-11, 3.286526968520089e-11);
  };
  const auto wave = [&] {
    const Doubles p =
        polynomial(t, 0.5629810109521763, -0.0022519228099260017, -0.0008485457040260773, 0.00019729762450725727,
                   -1.52629416799141e-05, -9.46661556084039e-06, 6.1771950561232075e-06, -2.189127976865495e-06,
                   3.935891579341432e-07, 1.283006297914607e-07, -1.758023283696279e-07, 1.1242024804624817e-07,
                   -5.419387979133057e-08, 1.5066758940721472e-08, 5.9275814195133924e-09, -3.9932755423499615e-09,
                   -3.6470965520733407e-09, -2.1645338801154456e-09, 7.790309858249156e-09, -2.268860964239677e-09,
                   -2.160020843827448e-09, 1.0254840495126708e-09);
    const Doubles q =
        polynomial(t, 0.009506261070504913, 0.008998858756090874, -0.0006513245351639837, -7.670524330272496e-05,
                   5.366336150982664e-05, -1.488485320826738e-05, 1.4062357093558153e-06, 1.2109590133352855e-06,
                   -9.88305970770419e-07, 4.6261395394029914e-07, -1.4262408764035102e-07, 9.72309560717821e-09,
                   2.4137712931948723e-08, -2.4850964088677723e-08, 2.2022725829135912e-08, -1.07212595894105e-08,
                   -5.709978375995442e-09, 3.896703978891331e-09, 7.88920926212859e-09, -3.613749111528882e-09,
                   -5.612700148606984e-09, 3.166792144369023e-09, 1.1400396302612951e-09, -7.636552376536936e-10);
    return fma(p + q, sin(phase), (p - q) * cos(phase)) * (1 / std::numbers::sqrt2);
  };
  return either(x > 0, decay, wave) / sqrt(root);
}

}  // namespace math

template <int kOrder>
inline math::Doubles fitted_bessel_j(math::Doubles x) {
  const auto near = [x] { return math::bessel_j_series<kOrder>(fma(x * x, 1.0 / 32, -1)); };
  const auto far = [x] { return math::bessel_waves<kOrder>(abs(x)).j; };
  const Mask<double> is_near = abs(x) <= 8;
  const math::Doubles value = math::unless_near_zero(math::either(is_near, near, far));
  if constexpr (kOrder == 0) {
    return select(abs(x) < 0x1p-27, 1, value);
  } else {
    return value * select(is_near, x, copysign(math::Doubles(1), x));
  }
}

template <int kOrder>
inline math::Doubles fitted_bessel_y(math::Doubles x) {
  const auto near = [x] {
    constexpr double kWeight = 2 / std::numbers::pi;
    const math::Doubles t = fma(x * x, 1.0 / 32, -1);
    const math::Doubles sum = fma(kWeight * log(x), math::bessel_j_series<kOrder>(t), math::bessel_y_series<kOrder>(t));
    return kOrder == 0 ? sum : fma(sum, x, -kWeight / x);
  };
  return math::unless_near_zero(math::either(x <= 8, near, [x] { return math::bessel_waves<kOrder>(x).y; }));
}

template <int kOrder>
inline math::Doubles fitted_bessel_k(math::Doubles x) {
  const auto near = [x] { return math::bessel_k_near_zero<kOrder>(x); };
  return math::either(x <= 2, near, [x] { return math::scaled_bessel_k_far<kOrder>(x) * exp(-x); });
}

template <int kOrder>
inline math::Doubles fitted_scaled_bessel_k(math::Doubles x) {
  const auto near = [x] { return math::bessel_k_near_zero<kOrder>(x) * exp(x); };
  return math::either(x <= 2, near, [x] { return math::scaled_bessel_k_far<kOrder>(x); });
}

inline math::Doubles fitted_airy_ai(math::Doubles x) {
  const math::Doubles cube = x * x * x;
  const auto near = [&] {
    return fma(
        x,
        polynomial(cube, -0.2588194037928068, -0.021568283649400565, -0.0005135305630809659, -5.7058951453440465e-06,
                   -3.6576250931692696e-08, -1.524010455500228e-10, -4.456170922491414e-13, -9.645391239376428e-16,
                   -1.6075652339690083e-18, -2.126863045658245e-21, -2.2868331703048315e-24),
        polynomial(cube, 0.3550280538878172, 0.05917134231463621, 0.00197237807715454, 2.7394139960479525e-05,
                   2.075313633369673e-07, 9.882445873327051e-10, 3.2295574749142882e-12, 7.689422169535809e-15,
                   1.393011295241797e-17, 1.9848277840175934e-20, 2.2812747715737236e-23));
  };
  return select(isfinite(x), math::either(abs(cube) <= 9, near, [x] { return math::airy_ai_far(x); }), math::kNan);
}

}  // namespace rush::cpu::RUSH_ISA
