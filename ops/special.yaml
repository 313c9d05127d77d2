# Special functions. Most are torch.special's.

- func: erfc(Tensor self) -> Tensor
  doc: One minus the error function, accurate for large arguments.
  variants: function, method, inplace, out
  aliases: special_erfc
  formula: Erfc on floating -> float
  derivative:
    self: -grad * erf_slope(self)

- func: special_erfcx(Tensor self) -> Tensor
  doc: The scaled complementary error function exp(x * x) * erfc(x).
  variants: function, out
  formula: Erfcx on floating -> float
  derivative:
    self: grad * 2 * (self * result - std::numbers::inv_sqrtpi)

- func: erfinv(Tensor self) -> Tensor
  doc: The inverse of the error function.
  variants: function, method, inplace, out
  aliases: special_erfinv
  formula:
    - Erfinv on floating -> float
    - RoughErfinv on floating -> float
  choose: choose_erfinv
  derivative:
    self: grad / erf_slope(result)

- func: special_ndtr(Tensor self) -> Tensor
  doc: The standard normal distribution's share below each element.
  variants: function, out
  formula: Ndtr on floating -> float
  derivative:
    self: grad * exp(-0.5 * self * self) / kRootOfTwoPi

- func: special_ndtri(Tensor self) -> Tensor
  doc: The inverse of `ndtr`.
  variants: function, out
  formula: Ndtri on floating -> float
  derivative:
    self: grad * exp(0.5 * result * result) * kRootOfTwoPi

- func: special_log_ndtr(Tensor self) -> Tensor
  doc: The logarithm of `ndtr`, accurate far into the tail.
  variants: function, out
  formula: LogNdtr on floating -> float
  derivative:
    self: grad * (2 / kRootOfTwoPi) / special_erfcx(self / -std::numbers::sqrt2)

- func: logit(Tensor self, float? eps=None) -> Tensor
  doc: The inverse of the sigmoid, of elements that are first held `eps` away from 0 and 1.
  variants: function, method, inplace, out
  aliases: special_logit
  formula:
    - Logit(self) on floating -> float
    - ClampedLogit(self, eps) on floating -> float
  choose: choose_logit(eps)
  derivative:
    self: logit_backward(grad, self, eps)

- func: logit_backward(Tensor grad_output, Tensor self, float? eps=None) -> Tensor
  variants: none, out
  out: grad_input(grad_input)
  composite: logit_gradient(grad_output, self, eps)
  widen: true

- func: special_entr(Tensor self) -> Tensor
  doc: The entropy term -x * log(x), which is 0 at 0.
  variants: function, out
  formula: Entr on floating -> float
  derivative:
    self: grad * (-1 - log(self))

- func: special_xlog1py(Tensor self, Tensor other) -> Tensor
  doc: The product x * log(1 + y), which is 0 where x is 0.
  variants: function, out
  formula: Xlog1py on floating -> float
  derivative:
    self: where((self == 0) & (other <= -1), 0, special_xlog1py(grad, other))
    other: grad * self / (other + 1)

- func: special_xlog1py.self_scalar(Scalar self, Tensor other) -> Tensor
  variants: function, out
  formula: Xlog1py on floating -> float
  derivative:
    other: grad * self / (other + 1)

- func: special_xlog1py.other_scalar(Tensor self, Scalar other) -> Tensor
  variants: function, out
  formula: Xlog1py on floating -> float
  derivative:
    self: "other.real() > -1 ? special_xlog1py(grad, other) : where(self == 0, 0, special_xlog1py(grad, other))"

- func: special_round(Tensor self, *, int decimals=0) -> Tensor
  doc: Each element rounded to the nearest, with halves going to even.
  variants: function, out
  composite: "decimals == 0 ? round(self) : round(self, decimals)"

- func: lgamma(Tensor self) -> Tensor
  doc: The logarithm of the gamma function's magnitude.
  variants: function, method, inplace, out
  aliases: special_gammaln
  formula: Lgamma on floating -> float
  derivative:
    self: grad * digamma(self)

- func: digamma(Tensor self) -> Tensor
  doc: The derivative of `lgamma`.
  variants: function, method, inplace, out
  aliases: special_digamma, special_psi
  formula: Digamma on floating -> float
  derivative:
    self: grad * polygamma(1, self)

- func: polygamma(int n, Tensor self) -> Tensor
  doc: The `n`-th derivative of `digamma`.
  variants: function, method, out
  aliases: special_polygamma
  check: check_polygamma(n)
  formula: Polygamma(self, n) on floating -> float
  derivative:
    self: grad * polygamma(n + 1, self)

- func: polygamma_(Tensor(a!) self, int n) -> Tensor(a!)
  doc: Does `polygamma` in place.
  variants: method
  composite: polygamma_in_place

- func: mvlgamma(Tensor self, int p) -> Tensor
  doc: The logarithm of the multivariate gamma function of dimension `p`.
  variants: function, method, inplace, out
  aliases: special_multigammaln
  composite: mvlgamma
  widen: true

- func: special_zeta(Tensor self, Tensor other) -> Tensor
  doc: Hurwitz's zeta function, the sum over k of (k + other) ** -x.
  variants: function, out
  formula: Zeta on floating -> float
  derivative:
    other: -grad * self * special_zeta(self + 1, other)

- func: special_zeta.self_scalar(Scalar self, Tensor other) -> Tensor
  variants: function, out
  formula: Zeta on floating -> float
  derivative:
    other: -grad * self * special_zeta(self.to_double() + 1, other)

- func: special_zeta.other_scalar(Tensor self, Scalar other) -> Tensor
  variants: function, out
  formula: Zeta on floating -> float

- func: igamma(Tensor self, Tensor other) -> Tensor
  doc: The regularised lower incomplete gamma function of shape `input`, at `other`.
  variants: function, method, inplace, out
  aliases: special_gammainc
  formula: Igamma on floating
  derivative:
    other: grad * gamma_density(self, other)

- func: igammac(Tensor self, Tensor other) -> Tensor
  doc: The regularised upper incomplete gamma function of shape `input`, at `other`.
  variants: function, method, inplace, out
  aliases: special_gammaincc
  formula: Igammac on floating
  derivative:
    other: -grad * gamma_density(self, other)

- func: i0(Tensor self) -> Tensor
  doc: The modified Bessel function of the first kind and order 0.
  variants: function, method, inplace, out
  aliases: special_i0
  formula: BesselI0 on floating -> float
  derivative:
    self: grad * special_i1(self)

- func: special_i0e(Tensor self) -> Tensor
  doc: The Bessel function `i0`, times exp(-abs(x)).
  variants: function, out
  formula: ScaledBesselI0 on floating -> float
  derivative:
    self: grad * (special_i1e(self) - sign(self) * result)

- func: special_i1(Tensor self) -> Tensor
  doc: The modified Bessel function of the first kind and order 1.
  variants: function, out
  formula: BesselI1 on floating -> float
  derivative:
    self: grad * (i0(self) - bessel_ratio(result, self))

- func: special_i1e(Tensor self) -> Tensor
  doc: The Bessel function `i1`, times exp(-abs(x)).
  variants: function, out
  formula: ScaledBesselI1 on floating -> float
  derivative:
    self: grad * (special_i0e(self) - bessel_ratio(result, self) - sign(self) * result)

# As in PyTorch, the rest have no gradients.
- func: special_modified_bessel_i0(Tensor self) -> Tensor
  doc: The modified Bessel function of the first kind and order 0.
  variants: function, out
  formula: BesselI0 on floating -> float
  derivative: none

- func: special_modified_bessel_i1(Tensor self) -> Tensor
  doc: The modified Bessel function of the first kind and order 1.
  variants: function, out
  formula: BesselI1 on floating -> float
  derivative: none

- func: special_modified_bessel_k0(Tensor self) -> Tensor
  doc: The modified Bessel function of the second kind and order 0.
  variants: function, out
  formula: BesselK0 on floating -> float
  derivative: none

- func: special_modified_bessel_k1(Tensor self) -> Tensor
  doc: The modified Bessel function of the second kind and order 1.
  variants: function, out
  formula: BesselK1 on floating -> float
  derivative: none

- func: special_scaled_modified_bessel_k0(Tensor x) -> Tensor
  doc: The function `modified_bessel_k0`, times exp(x).
  variants: function, out
  formula: ScaledBesselK0 on floating -> float
  derivative: none

- func: special_scaled_modified_bessel_k1(Tensor x) -> Tensor
  doc: The function `modified_bessel_k1`, times exp(x).
  variants: function, out
  formula: ScaledBesselK1 on floating -> float
  derivative: none

- func: special_bessel_j0(Tensor self) -> Tensor
  doc: The Bessel function of the first kind and order 0.
  variants: function, out
  formula: BesselJ0 on floating -> float
  derivative: none

- func: special_bessel_j1(Tensor self) -> Tensor
  doc: The Bessel function of the first kind and order 1.
  variants: function, out
  formula: BesselJ1 on floating -> float
  derivative: none

- func: special_bessel_y0(Tensor self) -> Tensor
  doc: The Bessel function of the second kind and order 0.
  variants: function, out
  formula: BesselY0 on floating -> float
  derivative: none

- func: special_bessel_y1(Tensor self) -> Tensor
  doc: The Bessel function of the second kind and order 1.
  variants: function, out
  formula: BesselY1 on floating -> float
  derivative: none

- func: special_spherical_bessel_j0(Tensor x) -> Tensor
  doc: The spherical Bessel function of order 0, sin(x) / x.
  variants: function, out
  formula: SphericalBesselJ0 on floating -> float
  derivative: none

- func: special_airy_ai(Tensor x) -> Tensor
  doc: The Airy function Ai.
  variants: function, out
  formula: AiryAi on floating -> float
  derivative: none

# Orthogonal polynomials of degree n.
- func: special_chebyshev_polynomial_t(Tensor x, Tensor n) -> Tensor
  doc: The Chebyshev polynomial of the first kind and degree `n`.
  variants: function, out
  formula: ChebyshevT on floating -> float
  derivative: none

- func: special_chebyshev_polynomial_t.n_scalar(Tensor x, Scalar n) -> Tensor
  variants: function, out
  formula: ChebyshevT on floating -> float
  derivative: none

- func: special_chebyshev_polynomial_t.x_scalar(Scalar x, Tensor n) -> Tensor
  variants: function, out
  formula: ChebyshevT on floating -> float
  derivative: none

- func: special_chebyshev_polynomial_u(Tensor x, Tensor n) -> Tensor
  doc: The Chebyshev polynomial of the second kind and degree `n`.
  variants: function, out
  formula: ChebyshevU on floating -> float
  derivative: none

- func: special_chebyshev_polynomial_u.n_scalar(Tensor x, Scalar n) -> Tensor
  variants: function, out
  formula: ChebyshevU on floating -> float
  derivative: none

- func: special_chebyshev_polynomial_u.x_scalar(Scalar x, Tensor n) -> Tensor
  variants: function, out
  formula: ChebyshevU on floating -> float
  derivative: none

- func: special_chebyshev_polynomial_v(Tensor x, Tensor n) -> Tensor
  doc: The Chebyshev polynomial of the third kind and degree `n`.
  variants: function, out
  formula: ChebyshevV on floating -> float
  derivative: none

- func: special_chebyshev_polynomial_v.n_scalar(Tensor x, Scalar n) -> Tensor
  variants: function, out
  formula: ChebyshevV on floating -> float
  derivative: none

- func: special_chebyshev_polynomial_v.x_scalar(Scalar x, Tensor n) -> Tensor
  variants: function, out
  formula: ChebyshevV on floating -> float
  derivative: none

- func: special_chebyshev_polynomial_w(Tensor x, Tensor n) -> Tensor
  doc: The Chebyshev polynomial of the fourth kind and degree `n`.
  variants: function, out
  formula: ChebyshevW on floating -> float
  derivative: none

- func: special_chebyshev_polynomial_w.n_scalar(Tensor x, Scalar n) -> Tensor
  variants: function, out
  formula: ChebyshevW on floating -> float
  derivative: none

- func: special_chebyshev_polynomial_w.x_scalar(Scalar x, Tensor n) -> Tensor
  variants: function, out
  formula: ChebyshevW on floating -> float
  derivative: none

- func: special_shifted_chebyshev_polynomial_t(Tensor x, Tensor n) -> Tensor
  doc: The Chebyshev polynomial of the first kind and degree `n`, at 2 * x - 1.
  variants: function, out
  formula: ShiftedChebyshevT on floating -> float
  derivative: none

- func: special_shifted_chebyshev_polynomial_t.n_scalar(Tensor x, Scalar n) -> Tensor
  variants: function, out
  formula: ShiftedChebyshevT on floating -> float
  derivative: none

- func: special_shifted_chebyshev_polynomial_t.x_scalar(Scalar x, Tensor n) -> Tensor
  variants: function, out
  formula: ShiftedChebyshevT on floating -> float
  derivative: none

- func: special_shifted_chebyshev_polynomial_u(Tensor x, Tensor n) -> Tensor
  doc: The Chebyshev polynomial of the second kind and degree `n`, at 2 * x - 1.
  variants: function, out
  formula: ShiftedChebyshevU on floating -> float
  derivative: none

- func: special_shifted_chebyshev_polynomial_u.n_scalar(Tensor x, Scalar n) -> Tensor
  variants: function, out
  formula: ShiftedChebyshevU on floating -> float
  derivative: none

- func: special_shifted_chebyshev_polynomial_u.x_scalar(Scalar x, Tensor n) -> Tensor
  variants: function, out
  formula: ShiftedChebyshevU on floating -> float
  derivative: none

- func: special_shifted_chebyshev_polynomial_v(Tensor x, Tensor n) -> Tensor
  doc: The Chebyshev polynomial of the third kind and degree `n`, at 2 * x - 1.
  variants: function, out
  formula: ShiftedChebyshevV on floating -> float
  derivative: none

- func: special_shifted_chebyshev_polynomial_v.n_scalar(Tensor x, Scalar n) -> Tensor
  variants: function, out
  formula: ShiftedChebyshevV on floating -> float
  derivative: none

- func: special_shifted_chebyshev_polynomial_v.x_scalar(Scalar x, Tensor n) -> Tensor
  variants: function, out
  formula: ShiftedChebyshevV on floating -> float
  derivative: none

- func: special_shifted_chebyshev_polynomial_w(Tensor x, Tensor n) -> Tensor
  doc: The Chebyshev polynomial of the fourth kind and degree `n`, at 2 * x - 1.
  variants: function, out
  formula: ShiftedChebyshevW on floating -> float
  derivative: none

- func: special_shifted_chebyshev_polynomial_w.n_scalar(Tensor x, Scalar n) -> Tensor
  variants: function, out
  formula: ShiftedChebyshevW on floating -> float
  derivative: none

- func: special_shifted_chebyshev_polynomial_w.x_scalar(Scalar x, Tensor n) -> Tensor
  variants: function, out
  formula: ShiftedChebyshevW on floating -> float
  derivative: none

- func: special_hermite_polynomial_h(Tensor x, Tensor n) -> Tensor
  doc: The physicists' Hermite polynomial of degree `n`.
  variants: function, out
  formula: HermiteH on floating -> float
  derivative: none

- func: special_hermite_polynomial_h.n_scalar(Tensor x, Scalar n) -> Tensor
  variants: function, out
  formula: HermiteH on floating -> float
  derivative: none

- func: special_hermite_polynomial_h.x_scalar(Scalar x, Tensor n) -> Tensor
  variants: function, out
  formula: HermiteH on floating -> float
  derivative: none

- func: special_hermite_polynomial_he(Tensor x, Tensor n) -> Tensor
  doc: The probabilists' Hermite polynomial of degree `n`.
  variants: function, out
  formula: HermiteHe on floating -> float
  derivative: none

- func: special_hermite_polynomial_he.n_scalar(Tensor x, Scalar n) -> Tensor
  variants: function, out
  formula: HermiteHe on floating -> float
  derivative: none

- func: special_hermite_polynomial_he.x_scalar(Scalar x, Tensor n) -> Tensor
  variants: function, out
  formula: HermiteHe on floating -> float
  derivative: none

- func: special_laguerre_polynomial_l(Tensor x, Tensor n) -> Tensor
  doc: The Laguerre polynomial of degree `n`.
  variants: function, out
  formula: LaguerreL on floating -> float
  derivative: none

- func: special_laguerre_polynomial_l.n_scalar(Tensor x, Scalar n) -> Tensor
  variants: function, out
  formula: LaguerreL on floating -> float
  derivative: none

- func: special_laguerre_polynomial_l.x_scalar(Scalar x, Tensor n) -> Tensor
  variants: function, out
  formula: LaguerreL on floating -> float
  derivative: none

- func: special_legendre_polynomial_p(Tensor x, Tensor n) -> Tensor
  doc: The Legendre polynomial of degree `n`.
  variants: function, out
  formula: LegendreP on floating -> float
  derivative: none

- func: special_legendre_polynomial_p.n_scalar(Tensor x, Scalar n) -> Tensor
  variants: function, out
  formula: LegendreP on floating -> float
  derivative: none

- func: special_legendre_polynomial_p.x_scalar(Scalar x, Tensor n) -> Tensor
  variants: function, out
  formula: LegendreP on floating -> float
  derivative: none
