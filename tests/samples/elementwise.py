import operator

import numpy as np
from scipy import special

from .table import ALL, call, constant, mask, op, positive, unit, x


def unary(names, kinds, reference, low=-3, high=3, **facts):
    shapes = [(), (0, 2), (3, 13)]  # The last has whole vectors and a tail on every instruction set.
    op(names, kinds, reference, *(call(x(*shape, low=low, high=high)) for shape in shapes), **facts)


def binary(names, kinds, reference, first=x, second=x, number=None, reflected=False, **facts):
    samples = [call(first(3, 13), second(3, 13)), call(first(2, 1, 3), second(4, 1)), call(first(5), second())]
    if number is not None:
        samples.append(call(first(2, 3), number))
    if reflected:
        samples.append(call(number, second(2, 3)))
    op(names, kinds, reference, *samples, **facts)


def extremes(*shape):
    def place(array):
        array.flat[:4] = [np.nan, np.inf, -np.inf, -0.0]
        return array

    return constant(x(*shape, adapt=place))


def coarse(*shape):
    """Few distinct values, so that some pairs are equal."""

    def round_off(array):
        return np.round(array.real) % 2 * (1j if np.iscomplexobj(array) else 1)

    return constant(x(*shape, adapt=round_off))


def small(*shape):
    return x(*shape, low=0, high=0.6)


unary("neg", "ifc", np.negative)
unary("positive", "ifc", np.positive)
unary("abs", "ifc", np.abs)
unary("sign", "if", np.sign)
unary("sgn", "ifc", np.sign)
unary("angle", "ifc", np.angle)
unary("conj_physical", "ifc", np.conj)
unary("bitwise_not", "bi", np.invert)
unary("floor", "if", np.floor)
unary("ceil", "if", np.ceil)
unary("trunc", "if", np.trunc)
unary("round special_round", "if", np.round)
op("round special_round", "d", np.round, call(x(3, 4), decimals=1), call(x(5, high=300), decimals=-1))
unary("frac", "f", lambda a: a - np.trunc(a))
unary("reciprocal", "ifc", np.reciprocal, 0.3)
unary("square", "ifc", np.square)
unary("sqrt", ALL, np.sqrt, 0.1)
unary("rsqrt", ALL, lambda a: 1 / np.sqrt(a), 0.1)
for name in ("exp", "exp2", "expm1", "sin", "cos", "sinh", "cosh", "tanh"):
    unary(name, ALL, getattr(np, name))
for name in ("log", "log2", "log10", "log1p"):
    unary(name, ALL, getattr(np, name), 0.1)
unary("tan", ALL, np.tan, -1.3, 1.3)
unary("asin", ALL, np.arcsin, -0.9, 0.9)
unary("acos", ALL, np.arccos, -0.9, 0.9)
unary("atan", ALL, np.arctan)
unary("asinh", ALL, np.arcsinh)
unary("acosh", ALL, np.arccosh, 1.1)
unary("atanh", ALL, np.arctanh, -0.9, 0.9)
unary("deg2rad", "bif", np.deg2rad)
unary("rad2deg", "bif", np.rad2deg)
unary("frexp", "f", np.frexp)
op("nan_to_num", "f", lambda a, *to: np.nan_to_num(a, True, *to), call(extremes(7), 1.0, 8.0, -8.0))
unary("nan_to_num", "bif", np.nan_to_num)

binary("add", ALL, np.add)
binary("sub", "ifc", np.subtract, number=2)
op("add", "ifc", lambda a, b, alpha: a + alpha * b, call(x(2, 3), x(3), alpha=-2), call(x(3), 2, alpha=3))
op("sub", "ifc", lambda a, b, alpha: a - alpha * b, call(x(2, 3), x(3), alpha=-2))
op("rsub", "ifc", lambda a, b, alpha: b - alpha * a, call(x(2, 3), x(3), alpha=2), call(x(3), 2, alpha=3))
binary("mul", ALL, np.multiply, number=2)
binary("div", "ifc", np.divide, second=positive, number=2)
for mode, rounding in (("floor", np.floor), ("trunc", np.trunc)):
    samples = [call(x(3, 4), divisor, rounding_mode=mode) for divisor in (positive(4), -2)]
    op("div", "id", lambda a, b, rounding_mode, to_whole=rounding: to_whole(a / b), *samples)
binary("floor_divide", "id", np.floor_divide, second=positive, number=-2, has_gradient=False)
binary("remainder", "if", np.remainder, second=positive, number=-2, reflected=True)
binary("fmod", "if", np.fmod, second=positive, number=-2)
# PyTorch takes the logarithm of a number, and one sixth, in float32 even for float64 gradients.
SINGLE_IN_PYTORCH = {"fails": {"pytorch": "float64"}}
binary("pow", "fc", np.power, first=positive, number=2.5)
op("pow float_power", "fc", np.power, call(2.5, x(2, 3)), **SINGLE_IN_PYTORCH)
binary("pow", "i", np.power, second=small, number=3, reflected=True)
binary("float_power", "ifc", np.float_power, first=positive, second=small, number=2.5)
op("float_power_", "c", np.float_power, call(positive(2, 3), x(3)), call(positive(3), 2.5))
binary("atan2", "if", np.arctan2)
binary("hypot", "f", np.hypot)
binary("copysign", "if", np.copysign, number=-1)
binary("nextafter", "f", np.nextafter, has_gradient=False)
binary("ldexp", "f", lambda a, b: a * 2.0**b)
binary("logaddexp", "f", np.logaddexp)
binary("logaddexp2", "f", np.logaddexp2)
binary("xlogy", "if", special.xlogy, second=positive, number=2, reflected=True)
binary("heaviside", "if", np.heaviside, first=coarse, has_gradient=False)
binary("gcd", "i", np.gcd)
binary("lcm", "i", np.lcm)
binary("complex", "d", lambda a, b: a + 1j * b)
binary("polar", "d", lambda a, b: a * np.exp(1j * b), first=positive)
op("lerp", "fc", lambda a, b, w: a + w * (b - a), call(x(2, 3), x(3), x(2, 1)), call(x(4), x(4), 0.25))
op("addcmul", "ifc", lambda a, b, c, value: a + value * b * c, call(x(2, 3), x(3), x(2, 1), value=2))
op("addcdiv", "fc", lambda a, b, c, value: a + value * b / c, call(x(2, 3), x(3), positive(2, 1), value=2))
for name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
    binary(name, "bi", getattr(np, name), number=True, reflected=True)
binary("bitwise_left_shift", "i", np.left_shift, second=small, number=3, reflected=True)
binary("bitwise_right_shift", "i", np.right_shift, second=small, number=3, reflected=True)

for name in ("eq", "ne", "lt", "le", "gt", "ge"):
    binary(name, ALL if name in ("eq", "ne") else "bif", getattr(operator, name), coarse, coarse, number=1)
op("logical_not", ALL, np.logical_not, call(coarse(3, 13)))
for name in ("logical_and", "logical_or", "logical_xor"):
    binary(name, ALL, getattr(np, name), coarse, coarse)
for name in ("isnan", "isinf", "isfinite", "isposinf", "isneginf"):
    op(name, "f", getattr(np, name), call(extremes(3, 13)))
    unary(name, "i", getattr(np, name))
op("signbit", "d", np.signbit, call(extremes(3, 13)))
unary("signbit", "if", np.signbit)
op("isreal", ALL, np.isreal, call(coarse(3, 4)))
op("isclose", "ifc", np.isclose, call(coarse(3, 4), coarse(4)), call(x(3, 4), x(4), 0.25, 1.0))
for name in ("maximum", "minimum", "fmax", "fmin"):
    binary(name, "bif", getattr(np, name))
    op(name, "f", getattr(np, name), call(extremes(3, 13), constant(x(13))))
op("clamp", "if", np.clip, call(x(3, 4), -1, 2), call(x(4), None, 1), call(x(3, 4), x(4), x(3, 1)))
binary("clamp_min", "if", np.maximum, number=1)
binary("clamp_max", "if", np.minimum, number=1)
op("where", ALL, np.where, call(mask(3, 4), x(4), x(3, 1)), call(mask(4), 1, x(4)), call(mask(4), x(), 1))
op("masked_fill", ALL, lambda a, m, v: np.where(m, v, a), call(x(3, 4), mask(4), 1), call(x(3, 4), mask(3, 1), x()))


def elu(a, alpha=1, scale=1, input_scale=1):
    return scale * np.where(a > 0, a, alpha * np.expm1(a * input_scale))


def gelu(a, approximate="none"):
    if approximate == "none":
        return a * special.ndtr(a)
    return a * (1 + np.tanh(np.sqrt(2 / np.pi) * (a + 0.044715 * a**3))) / 2


def softplus(a, beta=1, threshold=20):
    return np.where(a * beta > threshold, a, np.logaddexp(0, a * beta) / beta)


def glu(a, dim=-1):
    value, gate = np.split(a, 2, dim)
    return value * special.expit(gate)


unary("relu", "if", lambda a: np.maximum(a, 0))
unary("relu6", "if", lambda a: np.clip(a, 0, 6), high=9)
op("threshold", "if", lambda a, limit, value: np.where(a > limit, a, value), call(x(3, 13), 1, -5))
op("leaky_relu", "f", lambda a, slope=0.01: np.where(a > 0, a, slope * a), call(x(3, 13)), call(x(4), 0.5))
op("prelu", "f", lambda a, w: np.where(a > 0, a, w[:, None] * a), call(x(2, 3, 4), x(3)), call(x(2, 3), x(1)))
op("hardtanh", "if", lambda a, low=-1, high=1: np.clip(a, low, high), call(x(3, 13)), call(x(9), -2, 1))
unary("sigmoid", ALL, lambda a: 1 / (1 + np.exp(-a)), -2, 2)
unary("silu", "f", lambda a: a * special.expit(a))
op("gelu", "f", gelu, call(x(3, 13)), call(x(3, 13), approximate="tanh"))
op("softplus", "f", softplus, call(x(3, 13)), call(x(9), 2, 3))
unary("log_sigmoid", "f", special.log_expit)
unary("log_sigmoid_forward", "f", lambda a: (special.log_expit(a),), public_results=1)
unary("mish", "f", lambda a: a * np.tanh(softplus(a)))
op("elu", "f", elu, call(x(3, 13)), call(x(9), 2, 0.5, 1.5))
unary("selu", "f", lambda a: elu(a, 1.6732632423543772, 1.0507009873554805))
op("celu", "f", lambda a, alpha: elu(a, alpha, 1, 1 / alpha), call(x(3, 13), 2))
unary("hardsigmoid", "f", lambda a: np.clip(a / 6 + 0.5, 0, 1), -5, 5, **SINGLE_IN_PYTORCH)
unary("hardswish", "f", lambda a: a * np.clip(a / 6 + 0.5, 0, 1), -5, 5)
unary("hardshrink", "f", lambda a: a * (abs(a) > 0.5))
unary("softshrink", "f", lambda a: a - np.clip(a, -0.5, 0.5))
op("glu", "f", glu, call(x(3, 4)), call(x(4, 3), 0))

unary("erf", "bif", special.erf)
unary("erfc", "bif", special.erfc)
unary("erfinv", "bif", special.erfinv, -0.9, 0.9)
unary("logit", "f", special.logit, 0.05, 0.95)
op("logit", "f", lambda a, eps: special.logit(np.clip(a, eps, 1 - eps)), call(unit(9), 0.25))
unary("lgamma", "if", special.gammaln, 0.2)
unary("digamma", "if", special.digamma, 0.2)
op("polygamma", "if", special.polygamma, call(1, positive(9)), call(3, positive(2, 3)))
op("polygamma_", "f", lambda a, n: special.polygamma(n, a), call(positive(9), 2))
op("mvlgamma", "if", special.multigammaln, call(x(2, 3, low=1.2), 3))
unary("sinc", "ifc", np.sinc, -1.5, 1.5)
unary("i0", "bif", special.i0)
unary("special_i0e", "bif", special.i0e)
unary("special_i1", "bif", special.i1)
unary("special_i1e", "bif", special.i1e)
unary("special_erfcx", "d", special.erfcx)
unary("special_ndtr", "bif", special.ndtr)
unary("special_ndtri", "d", special.ndtri, 0.05, 0.95)
unary("special_log_ndtr", "id", special.log_ndtr)
unary("special_entr", "if", special.entr, 0.1)
binary("special_xlog1py", "if", special.xlog1py, second=positive, number=2, reflected=True)
op("special_zeta", "d", special.zeta, call(constant(x(4, low=1.5)), positive(3, 1)), call(2.5, positive(4)))
for name, reference in (("igamma", special.gammainc), ("igammac", special.gammaincc)):
    binary(name, "f", reference, first=lambda *shape: constant(positive(*shape)), second=positive)
for name, reference in {
    "modified_bessel_i0": special.i0,
    "modified_bessel_i1": special.i1,
    "modified_bessel_k0": special.k0,
    "modified_bessel_k1": special.k1,
    "scaled_modified_bessel_k0": special.k0e,
    "scaled_modified_bessel_k1": special.k1e,
    "bessel_j1": special.j1,
    "bessel_y0": special.y0,
    "bessel_y1": special.y1,
    "spherical_bessel_j0": lambda a: np.sin(a) / a,
    "airy_ai": lambda a: special.airy(a)[0],
}.items():
    unary(f"special_{name}", "id", reference, 0.2, 4, has_gradient=False)
# PyTorch's is only good to about nine digits.
unary("special_bessel_j0", "id", special.j0, 0.2, 4, has_gradient=False, fails={"pytorch": "float64"})


def chebyshev_v(n, a):
    return special.eval_chebyu(n, a) - special.eval_chebyu(n - 1, a)


def chebyshev_w(n, a):
    return special.eval_chebyu(n, a) + special.eval_chebyu(n - 1, a)


def polynomial(name, reference):
    sample = call(x(5, 1, low=-1.5, high=1.5), constant([0, 1, 2, 5, 9]))
    op(name, "d", lambda a, n: reference(n.astype(int), a), sample, has_gradient=False)


for kind, of in {"t": special.eval_chebyt, "u": special.eval_chebyu, "v": chebyshev_v, "w": chebyshev_w}.items():
    polynomial(f"special_chebyshev_polynomial_{kind}", of)
    polynomial(f"special_shifted_chebyshev_polynomial_{kind}", lambda n, a, of=of: of(n, 2 * a - 1))
polynomial("special_hermite_polynomial_h", special.eval_hermite)
polynomial("special_hermite_polynomial_he", special.eval_hermitenorm)
polynomial("special_laguerre_polynomial_l", special.eval_laguerre)
polynomial("special_legendre_polynomial_p", special.eval_legendre)


for name in ("and", "or", "xor"):
    binary(f"__{name}__", "bi", getattr(operator, f"__{name}__"), number=True)
for name in ("__lshift__", "__rshift__"):
    binary(name, "i", getattr(operator, name), second=small, number=3)


def glu_backward(grad, a, dim):
    value, gate = np.split(a, 2, dim)
    gate = special.expit(gate)
    return np.concatenate([grad * gate, grad * value * gate * (1 - gate)], dim)


op("glu_backward", "f", glu_backward, call(x(3, 2), x(3, 4), -1))
