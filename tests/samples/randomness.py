"""Every call starts from one seed. NumPy draws other numbers, so PyTorch is the reference for these."""

import numpy as np
from scipy import special

from .table import DEVICE, DTYPE, call, mask, op, positive, unit, x

OPTIONS = {"dtype": DTYPE, "device": DEVICE}


def draws(names, kinds, *samples, has_gradient=False):
    op(names, kinds, None, *samples, reads_layout=True, has_gradient=has_gradient)


draws("uniform_ normal_ log_normal_ cauchy_", "f", call(x(3, 13)), call(x(5), 0.5, 2.0))
draws("exponential_ geometric_ bernoulli_", "f", call(x(3, 13), 0.25))
draws("bernoulli_", "f", call(x(3, 4), unit(4)))
draws("bernoulli", "f", call(unit(3, 13)))
draws("random_", "if", call(x(9)), call(x(9), 7), call(x(9), -3, 7))
draws(
    "normal", "f", call(x(3, 4), positive(4)), call(x(5), 2.0), call(1.0, positive(5)), call(1.0, 2.0, (3,), **OPTIONS)
)
draws("rand randn", "fc", call((3, 13), **OPTIONS))
draws("rand_like randn_like", "fc", call(x(3, 4)))
draws("randint", "if", call(7, (3, 4), **OPTIONS), call(-3, 7, (5,), **OPTIONS))
draws("randint_like", "if", call(x(3, 4), 7), call(x(5), -3, 7))
draws("randperm", "if", call(9, **OPTIONS))
draws("multinomial", "f", call(positive(2, 5), 3), call(positive(5), 9, True))
draws("poisson", "f", call(x(3, 4, low=0, high=30)))
for name in ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"):
    draws(f"{name} {name}_", "f", call(x(2, 5, 3), 0.25, True), call(x(2, 3), 0.25, False), has_gradient=True)
draws("native_dropout", "f", call(x(3, 13), 0.25, True), has_gradient=True)
draws("rrelu", "f", call(x(3, 13)), call(x(3, 13), 0.125, 0.5, True), has_gradient=True)
draws("binomial", "d", call(x(3, 4, low=0, high=40, adapt=lambda a: a.round()), unit(3, 4)))
draws("_standard_gamma _sample_dirichlet", "d", call(positive(3, 4)))
op("native_dropout_backward", "f", lambda grad, kept, scale: grad * kept * scale, call(x(3, 4), mask(3, 4), 1.5))


# A draw moves with a parameter of its distribution so that its quantile stays the same.
def cdf_slope(cdf, at, step=1e-3):
    return (8 * (cdf(at + step) - cdf(at - step)) - (cdf(at + 2 * step) - cdf(at - 2 * step))) / (12 * step)


def gamma_slope(shape, draw):
    density = draw ** (shape - 1) * np.exp(-draw) / special.gamma(shape)
    return -cdf_slope(lambda a: special.gammainc(a, draw), shape) / density


def dirichlet_slope(draw, alpha, total):
    beta = total - alpha
    density = draw ** (alpha - 1) * (1 - draw) ** (beta - 1) / special.beta(alpha, beta)
    return -cdf_slope(lambda a: special.betainc(a, beta, draw), alpha) / density / (1 - draw)


# PyTorch approximates these. The references are good to about eight digits.
APPROXIMATED = {"has_gradient": False, "fails": {"pytorch": "float64"}, "slack": 100}
op("_standard_gamma_grad", "d", gamma_slope, call(positive(3, 13), positive(3, 13)), **APPROXIMATED)
op("_dirichlet_grad", "d", dirichlet_slope, call(unit(3, 13), positive(3, 13), x(3, 13, low=4, high=6)), **APPROXIMATED)
