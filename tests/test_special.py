"""Special functions against SciPy."""

import math
import re

import numpy as np
import pytest

import rushlight as torch
from rushlight.autograd import gradcheck

scipy = pytest.importorskip("scipy.special")

random = np.random.default_rng(0)
LINE = np.concatenate([random.uniform(-3, 3, 200), random.uniform(-25, 25, 200)])
POSITIVE = np.concatenate(
    [
        10 ** random.uniform(-40, 0, 100),
        random.uniform(0, 30, 200),
        random.uniform(0, 600, 100),
    ]
)
UNIT = np.concatenate(
    [
        random.random(200),
        10 ** random.uniform(-300, 0, 100),
        1 - 10 ** random.uniform(-15, 0, 100),
    ]
)

# The absolute tolerance is for functions with roots, next to which no relative one can hold.
CASES = [
    ("erfc", scipy.erfc, LINE, 0),
    ("erfcx", scipy.erfcx, np.concatenate([LINE, POSITIVE]), 0),
    ("erfinv", scipy.erfinv, np.concatenate([UNIT, -UNIT, [0, 1, -1, 2]]), 0),
    ("ndtr", scipy.ndtr, LINE, 0),
    ("ndtri", scipy.ndtri, np.concatenate([UNIT, [0, 0.5, 1, -1, 2]]), 0),
    ("log_ndtr", scipy.log_ndtr, np.concatenate([LINE, -POSITIVE]), 0),
    ("logit", scipy.logit, UNIT, 1e-15),
    ("entr", scipy.entr, np.concatenate([LINE, [0]]), 0),
    ("gammaln", scipy.gammaln, np.concatenate([LINE, POSITIVE]), 1e-14),
    ("digamma", scipy.digamma, np.concatenate([LINE, POSITIVE]), 1e-14),
    ("i0", scipy.i0, np.concatenate([LINE, POSITIVE]), 0),
    ("i1", scipy.i1, np.concatenate([LINE, POSITIVE]), 0),
    ("i0e", scipy.i0e, np.concatenate([LINE, POSITIVE]), 0),
    ("i1e", scipy.i1e, np.concatenate([LINE, POSITIVE]), 0),
    ("modified_bessel_k0", scipy.k0, POSITIVE, 0),
    ("modified_bessel_k1", scipy.k1, POSITIVE, 0),
    ("scaled_modified_bessel_k0", scipy.k0e, POSITIVE, 0),
    ("scaled_modified_bessel_k1", scipy.k1e, POSITIVE, 0),
    ("bessel_j0", scipy.j0, LINE, 1e-14),
    ("bessel_j1", scipy.j1, LINE, 1e-14),
    ("bessel_y0", scipy.y0, POSITIVE, 1e-14),
    ("bessel_y1", scipy.y1, POSITIVE, 1e-14),
    (
        "spherical_bessel_j0",
        lambda x: scipy.spherical_jn(0, abs(x)),
        np.append(LINE, 0),
        0,
    ),
    ("airy_ai", lambda x: scipy.airy(x)[0], abs(LINE), 0),
    ("airy_ai", lambda x: scipy.airy(x)[0], -abs(LINE), 1e-11),
]


def call(name, *arrays):
    return getattr(torch.special, name)(*map(torch.from_numpy, arrays)).numpy()


@pytest.mark.parametrize(("name", "reference", "x", "atol"), CASES, ids=[case[0] for case in CASES])
def test_function_matches_scipy(name, reference, x, atol):
    np.testing.assert_allclose(call(name, x), reference(x), rtol=5e-13, atol=atol)
    assert np.isnan(call(name, np.array([math.nan]))).all()


def neighbours(*centres):
    """The floats on either side of each centre, near and far."""
    steps = np.concatenate([np.arange(-40, 41), np.arange(-40, 41) * 1000], dtype=np.int32)
    return (np.float32(centres).view(np.int32)[:, None] + steps).view(np.float32).ravel()


EDGES = [0, -0.0, 1, 2, -1, -7, 1e-40, 1e30, 3e38, np.inf, -np.inf, np.nan]
GAMMA_ROOTS = neighbours(1, 2, 1.4616321, -0.504083, -2.4570247, -3, -1.5734985)
BESSEL_ROOTS = neighbours(2.4048256, 3.831706, 0.89357697, 2.1971413, 8.653728, -2.3381074)
FITTED = [name for name in dict.fromkeys(case[0] for case in CASES) if re.search(r"^bessel|_k\d|airy", name)]


@pytest.mark.parametrize("name", FITTED)
def test_fits_match_scipy_on_both_sides_of_their_seams(name):
    reference = next(case[1] for case in CASES if case[0] == name)
    x = np.outer([2, 8, 9 ** (1 / 3), -(9 ** (1 / 3)), -8], 1 + np.linspace(-1e-9, 1e-9, 11)).ravel()
    np.testing.assert_allclose(call(name, x), reference(x), rtol=1e-13)


@pytest.mark.parametrize(
    "name", ["gammaln", "digamma", "ndtr", "ndtri", "erfinv", "erfcx", "i0", "i1", "i0e", "i1e", *FITTED]
)
def test_float32_shortcuts_are_within_an_ulp_of_float64(name):
    points = [LINE, POSITIVE, -POSITIVE, UNIT, random.random(5000), GAMMA_ROOTS, BESSEL_ROOTS, EDGES]
    x = np.concatenate(points).astype(np.float32)
    actual = call(name, x)
    with np.errstate(over="ignore"):
        expected = call(name, x.astype(np.float64)).astype(np.float32)
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~is_finite], expected[~is_finite])
    np.testing.assert_array_max_ulp(actual[is_finite], expected[is_finite], 1)
    np.testing.assert_array_equal(call(name, x[::-1].copy())[::-1], actual)  # Other lanes have no say.


def test_airy_ai_is_as_accurate_next_to_its_roots():
    x = np.add.outer([-2.3381074, -4.0879494, -5.5205598, -6.7867081, -7.9441336], np.linspace(-1e-3, 1e-3, 9)).ravel()
    np.testing.assert_allclose(call("airy_ai", x), scipy.airy(x)[0], rtol=0, atol=2e-14)


def test_trigamma_matches_scipy():
    x = np.concatenate([LINE, POSITIVE])
    np.testing.assert_allclose(torch.polygamma(1, torch.from_numpy(x)).numpy(), scipy.polygamma(1, x), rtol=1e-13)


def test_float32_erfinv_is_within_an_ulp():
    y = np.concatenate([UNIT, -UNIT]).astype(np.float32)
    np.testing.assert_array_max_ulp(call("erfinv", y), scipy.erfinv(y.astype(np.float64)).astype(np.float32), 1)


@pytest.mark.parametrize("order", [0, 1, 2, 5, 20])
def test_polygamma_matches_scipy(order):
    x = np.concatenate([LINE, np.geomspace(1e-3, 1e6, 50)])
    np.testing.assert_allclose(
        torch.polygamma(order, torch.tensor(x)).numpy(),
        scipy.polygamma(order, x),
        rtol=1e-11,
    )


def test_zeta_matches_scipy():
    s, q = np.meshgrid([0.5, 1, 1.001, 2, 3, 3.5, 40], [-7.25, -2, 0, 0.01, 1, 2.5, 50, 1e7])
    np.testing.assert_allclose(call("zeta", s, q), scipy.zeta(s, q), rtol=1e-13)


def test_zeta_far_to_the_left_needs_no_long_sum():
    assert torch.special.zeta(2, torch.tensor(0.5 - 1e15, dtype=torch.float64)).item() == pytest.approx(math.pi**2)


@pytest.mark.parametrize("shape", [0.01, 0.5, 1, 7.5, 30, 1000, 9e5, 2e6, 1e12])
def test_incomplete_gamma_matches_scipy(shape):
    x = np.maximum(shape + np.linspace(-4, 4, 41) * math.sqrt(shape), 0)
    shapes = np.full_like(x, shape)
    np.testing.assert_allclose(call("gammainc", shapes, x), scipy.gammainc(shape, x), rtol=1e-10)
    np.testing.assert_allclose(call("gammaincc", shapes, x), scipy.gammaincc(shape, x), rtol=1e-10)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("chebyshev_polynomial_t", scipy.eval_chebyt),
        ("chebyshev_polynomial_u", scipy.eval_chebyu),
        (
            "chebyshev_polynomial_v",
            lambda n, x: scipy.eval_chebyu(n, x) - scipy.eval_chebyu(n - 1, x),
        ),
        (
            "chebyshev_polynomial_w",
            lambda n, x: scipy.eval_chebyu(n, x) + scipy.eval_chebyu(n - 1, x),
        ),
        ("shifted_chebyshev_polynomial_t", scipy.eval_sh_chebyt),
        ("shifted_chebyshev_polynomial_u", scipy.eval_sh_chebyu),
        ("hermite_polynomial_h", scipy.eval_hermite),
        ("hermite_polynomial_he", scipy.eval_hermitenorm),
        ("laguerre_polynomial_l", scipy.eval_laguerre),
        ("legendre_polynomial_p", scipy.eval_legendre),
    ],
)
def test_orthogonal_polynomial_matches_scipy(name, reference):
    x, degree = LINE[:200], np.arange(200) % 12
    np.testing.assert_allclose(call(name, x, degree), reference(degree, x), rtol=1e-11)


def test_absurd_degree_is_refused():
    with pytest.raises(ValueError, match="degree can be at most"):
        torch.special.legendre_polynomial_p(torch.tensor([0.5]), 10**15)


def test_a_negative_eps_clamps_neither_logit_nor_its_gradient():
    x = torch.tensor([0.5, 2, -0.5], requires_grad=True)
    torch.logit(x, -1.0).sum().backward()
    np.testing.assert_array_equal(x.grad.numpy(), [4, math.nan, math.nan])


ONE_ARGUMENT = [
    "erfc",
    "erfcx",
    "erfinv",
    "ndtr",
    "ndtri",
    "log_ndtr",
    "logit",
    "entr",
    "gammaln",
    "digamma",
]
ONE_ARGUMENT += ["i0", "i0e", "i1", "i1e"]


@pytest.mark.parametrize(
    "function",
    [
        *(lambda x, name=name: getattr(torch.special, name)(x) for name in ONE_ARGUMENT),
        lambda x: torch.logit(x, 0.2),
        lambda x: torch.polygamma(2, x),
        lambda x: torch.mvlgamma(x + 2, 3),
        lambda x: torch.special.zeta(2.5, x),
        lambda x: torch.special.xlog1py(x, x * x),
        lambda x: torch.igamma(torch.tensor(2.5, dtype=x.dtype), x),
        lambda x: torch.igammac(torch.tensor(2.5, dtype=x.dtype), x),
    ],
)
def test_gradient_matches_finite_differences(function):
    assert gradcheck(
        function,
        (torch.tensor([0.1, 0.45, 0.9], dtype=torch.float64, requires_grad=True),),
    )
