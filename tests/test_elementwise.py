"""Arithmetic, comparisons and selections: integers, complex numbers, arguments, errors and gradients."""

import itertools
import math
import operator

import numpy as np
import pytest

import rushlight as torch
from rushlight.autograd import gradcheck, gradgradcheck

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INTEGERS = ["uint8", "int8", "int16", "int32", "int64"]
NAN, INF = math.nan, math.inf


def divide_toward_zero(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


EXACT = {name: getattr(operator, name) for name in ["add", "sub", "mul", "eq", "ne", "lt", "le", "gt", "ge"]}
EXACT |= {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
}
EXACT |= {
    "maximum": max,
    "minimum": min,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
}
EXACT |= {"fmod": lambda a, b: a - b * divide_toward_zero(a, b)}


def wrapped(value, dtype):
    limits = np.iinfo(dtype)
    return (value - limits.min) % 2**limits.bits + limits.min


def edges(dtype):
    limits = np.iinfo(dtype)
    return sorted({wrapped(value, dtype) for value in [0, 1, 2, 7, 100, -1, -2, -7, -100, limits.min, limits.max]})


def apply(function, pairs, dtype):
    return function(
        *(torch.tensor(column, dtype=getattr(torch, dtype)) for column in zip(*pairs, strict=True))
    ).tolist()


def assert_equal(tensor, expected):
    np.testing.assert_array_equal(tensor.detach().numpy(), expected)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("name", EXACT)
def test_integer_arithmetic_is_exact_and_wraps(name, dtype):
    pairs = [(a, b) for a in edges(dtype) for b in edges(dtype) if b != 0]
    assert apply(getattr(torch, name), pairs, dtype) == [wrapped(EXACT[name](a, b), dtype) for a, b in pairs]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_shifts_and_powers_are_exact_and_wrap(dtype):
    pairs = list(itertools.product(edges(dtype), [0, 1, 7, 8, 31, 32, 63, 64, 100]))
    assert apply(torch.bitwise_left_shift, pairs, dtype) == [wrapped(a << b, dtype) for a, b in pairs]
    assert apply(torch.bitwise_right_shift, pairs, dtype) == [a >> b for a, b in pairs]
    assert apply(torch.pow, pairs, dtype) == [wrapped(a**b, dtype) for a, b in pairs]


def test_negative_integer_powers_round_toward_zero():
    assert apply(torch.pow, [(2, -1), (1, -5), (-1, -3), (-1, -2), (0, -1)], "int64") == [0, 1, -1, 1, 0]


def test_gcd_and_lcm_are_never_negative():
    pairs = list(itertools.product([0, 1, -4, 6, 35, -21], repeat=2))
    assert apply(torch.gcd, pairs, "int64") == [math.gcd(a, b) for a, b in pairs]
    assert apply(torch.lcm, pairs, "int64") == [math.lcm(a, b) for a, b in pairs]


@pytest.mark.parametrize("length", [1, 300_000])
@pytest.mark.parametrize(
    "divide",
    [
        torch.floor_divide,
        torch.remainder,
        torch.fmod,
        lambda a, b: a.div(b, rounding_mode="trunc"),
    ],
)
def test_integer_division_by_zero_raises(divide, length):
    divisors = torch.ones(length, dtype=torch.int64)
    divisors[-1:].zero_()
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        divide(torch.ones(length, dtype=torch.int64), divisors)


def test_bools_add_as_or_and_multiply_as_and():
    pairs = list(itertools.product([False, True], repeat=2)) * 20
    assert apply(torch.add, pairs, "bool") == [a or b for a, b in pairs]
    assert apply(torch.mul, pairs, "bool") == [a and b for a, b in pairs]
    assert apply(torch.lt, pairs, "bool") == [a < b for a, b in pairs]


def test_float_remainder_and_floor_division_follow_python():
    pairs = list(itertools.product([1.0, -1.0, 7.5, -7.5, 1e17], [0.1, -0.1, 2.5, -3.0, INF]))
    assert apply(torch.remainder, pairs, "float64") == [a % b for a, b in pairs]
    assert apply(torch.floor_divide, pairs, "float64") == [a // b for a, b in pairs]


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, 0.5, -0.5, -1, -2, -3, 1.7])
def test_power_with_a_number_matches_numpy(exponent):
    x = np.linspace(-4, 4, 37, dtype=np.float32)
    np.testing.assert_allclose(
        torch.from_numpy(x).pow(exponent).numpy(),
        x.astype(float) ** exponent,
        rtol=2e-7,
    )


def test_extremes_keep_nan_and_their_f_forms_skip_it():
    a, b = torch.tensor([NAN, 1, NAN, 3]), torch.tensor([2, NAN, NAN, 4])
    assert_equal(torch.maximum(a, b), [NAN, NAN, NAN, 4])
    assert_equal(torch.minimum(a, b), [NAN, NAN, NAN, 3])
    assert_equal(torch.fmax(a, b), [2, 1, NAN, 4])
    assert_equal(torch.fmin(a, b), [2, 1, NAN, 3])


def test_clamp_takes_either_bound_and_lets_the_upper_one_win():
    x = torch.tensor([-2, 0.5, 3, NAN])
    assert_equal(x.clamp(min=0), [0, 0.5, 3, NAN])
    assert_equal(x.clamp(max=1), [-2, 0.5, 1, NAN])
    assert_equal(x.clamp(2, 1), [1, 1, 1, NAN])
    assert_equal(x.clamp(max=torch.tensor([NAN, 0, 5, 0])), [NAN, 0, 3, NAN])
    assert_equal(torch.tensor([0, 5]).clamp(0.5, 1.5), [0.5, 1.5])


def test_selection_does_not_leak_the_rejected_value():
    mask, x = torch.tensor([True, False]), torch.tensor([NAN, 1.0])
    assert_equal(torch.where(mask, 0, x), [0, 1])
    assert_equal(x.masked_fill(mask, -INF), [-INF, 1])
    assert torch.where(mask, 2**62 + 1, 0).tolist() == [2**62 + 1, 0]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_replacements_and_steps_are_those_of_the_dtype(dtype):
    limits = torch.finfo(dtype)
    assert torch.tensor([NAN, INF, -INF, 2], dtype=dtype).nan_to_num().tolist() == [
        0,
        limits.max,
        limits.min,
        2,
    ]
    start, target = (
        torch.tensor([1, 1, 0, INF], dtype=dtype),
        torch.tensor([2, 0, -1, 0], dtype=dtype),
    )
    expected = [
        1 + limits.eps,
        1 - limits.eps / 2,
        -limits.tiny * limits.eps,
        limits.max,
    ]
    assert torch.nextafter(start, target).tolist() == expected


def test_frexp_and_ldexp_are_inverses_down_to_subnormals():
    x = np.array([0, 1, -3.5, 1e-42, 3e38, INF], np.float32)
    mantissa, exponent = torch.frexp(torch.from_numpy(x))
    assert_equal(mantissa, np.frexp(x)[0])
    assert_equal(exponent, np.frexp(x)[1])
    assert_equal(torch.ldexp(mantissa, exponent), x)


def test_lerp_gives_its_ends_exactly():
    start, end = torch.tensor([1e8, 0.1]), torch.tensor([0.1, 1e8])
    assert torch.lerp(start, end, 0).tolist() == start.tolist()
    assert torch.lerp(start, end, 1).tolist() == end.tolist()


def test_logaddexp_survives_infinities():
    a, b = np.array([INF, -INF, -INF, 1000, NAN]), np.array([INF, -INF, 2, 1000, 1])
    np.testing.assert_allclose(torch.logaddexp(torch.tensor(a), torch.tensor(b)).numpy(), np.logaddexp(a, b))


def test_isclose_needs_infinities_to_be_equal():
    a, b = (
        torch.tensor([1, 1, INF, INF, 1, NAN]),
        torch.tensor([1.000001, 1.1, INF, -INF, INF, NAN]),
    )
    assert torch.isclose(a, b).tolist() == [True, False, True, False, False, False]
    assert torch.isclose(a, b, equal_nan=True).tolist()[-1]


HOLOMORPHIC = [
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "sqrt",
    "reciprocal",
    "square",
    "negative",
]
HOLOMORPHIC += [prefix + name for prefix in ("", "arc") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")]
COMPLEX = np.array([0.3 + 0.4j, -1.2 + 0.7j, -0.5 - 2j, 2 - 0.1j])


@pytest.mark.parametrize("name", [*HOLOMORPHIC, "abs", "angle"])
def test_complex_function_matches_numpy(name):
    np.testing.assert_allclose(
        getattr(torch, name)(torch.tensor(COMPLEX)).numpy(),
        getattr(np, name)(COMPLEX),
        1e-14,
    )


def test_complex_functions_keep_their_digits_at_the_extremes():
    tiny, huge = torch.tensor([1e-20 + 2e-20j]), torch.tensor([3e30 + 4e30j])
    assert tiny.log1p().tolist() == tiny.expm1().tolist() == tiny.tolist()
    assert (huge / huge).item() == pytest.approx(1)
    assert huge.abs().item() == pytest.approx(5e30)


def leaves(count, dtype):
    """Operands that broadcast, between 0.1 and 0.9 or anywhere in the complex plane."""
    random = np.random.default_rng(0)
    shapes = [(2, 3), (3,), (2, 1)][:count]
    if dtype is complex:
        return [torch.tensor(random.normal(size=s) + 1j * random.normal(size=s), requires_grad=True) for s in shapes]
    return [torch.tensor(random.uniform(0.1, 0.9, shape), requires_grad=True) for shape in shapes]


MASK = [True, False, True]
FOR_ANY_NUMBERS = {name: (1, getattr(torch, name)) for name in [*HOLOMORPHIC, "rsqrt", "abs", "sgn", "angle"]}
FOR_ANY_NUMBERS |= {name: (1, getattr(torch, name)) for name in ["conj_physical", "nan_to_num", "sigmoid"]}
FOR_ANY_NUMBERS |= {name: (2, getattr(torch, name)) for name in ["mul", "div", "pow", "ldexp", "logaddexp"]}
FOR_ANY_NUMBERS |= {
    "arccosh": (1, lambda x: torch.arccosh(x + 1)),
    "add": (2, lambda a, b: torch.add(a, b, alpha=2.5)),
    "sub": (2, lambda a, b: torch.sub(a, b, alpha=2.5)),
    "rsub": (2, lambda a, b: torch.rsub(a, b, alpha=2.5)),
    "with_numbers": (
        1,
        lambda x: (2 - x * 3) / 4 + 1 / x + x**2 + x**3 + x**-1.5 + x**0 + 2**x,
    ),
    "lerp": (3, torch.lerp),
    "lerp_with_number": (2, lambda a, b: torch.lerp(a, b, 0.3)),
    "addcmul": (3, lambda x, a, b: torch.addcmul(x, a, b, value=0.3)),
    "addcdiv": (3, lambda x, a, b: torch.addcdiv(x, a, b, value=0.3)),
    "where": (2, lambda a, b: torch.where(torch.tensor(MASK), a, b)),
    "masked_fill": (2, lambda a, b: a.masked_fill(torch.tensor(MASK), b[0])),
}
FOR_REALS = {name: (1, getattr(torch, name)) for name in ["erf", "frac", "floor", "sign", "deg2rad", "rad2deg"]}
FOR_REALS |= {name: (2, getattr(torch, name)) for name in ["atan2", "hypot", "copysign", "logaddexp2", "xlogy"]}
FOR_REALS |= {name: (2, getattr(torch, name)) for name in ["fmod", "remainder", "complex", "polar", "float_power"]}
FOR_REALS |= {name: (2, getattr(torch, name)) for name in ["maximum", "minimum", "fmax", "fmin"]}
FOR_REALS |= {name: (2, getattr(torch, name)) for name in ["clamp_min", "clamp_max"]}
FOR_REALS |= {
    "clamp": (3, torch.clamp),
    "clamp_with_numbers": (1, lambda x: x.clamp(0.2, 0.7)),
}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *itertools.product(FOR_ANY_NUMBERS, [float, complex]),
        *itertools.product(FOR_REALS, [float]),
    ],
)
def test_operator_differentiates_twice(name, dtype):
    count, function = (FOR_ANY_NUMBERS | FOR_REALS)[name]
    assert gradcheck(function, leaves(count, dtype))
    assert gradgradcheck(function, leaves(count, dtype))


@pytest.mark.parametrize(
    ("function", "point", "expected"),
    [
        (torch.abs, [0], [0]),
        (torch.maximum, [1, 1], [0.5, 0.5]),
        (torch.pow, [0, 0], [0, 0]),
        (torch.pow, [0, 2], [0, 0]),
        (torch.atan2, [0, 0], [0, 0]),
        (torch.xlogy, [0, 1], [0, 0]),
        (torch.logaddexp, [-INF, 0], [0, 1]),
    ],
)
def test_gradient_at_a_singular_point_is_finite(function, point, expected):
    inputs = [torch.tensor(float(value), requires_grad=True) for value in point]
    function(*inputs).backward()
    assert [x.grad.item() for x in inputs] == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: -x.bool(), "Negation"),
        (lambda x: x.bool() - x.bool(), "two bool tensors"),
        (lambda x: x - x.bool(), "a bool tensor"),
        (lambda x: x.long().add(1, alpha=0.5), "alpha must not be a floating point"),
        (lambda x: x.add(x, alpha=1j), "alpha must not be a complex"),
        (lambda x: x.div(x, rounding_mode="up"), "found 'up'"),
        (lambda x: x.long() ** -1, "negative integer powers"),
        (lambda x: x & x, "not implemented for 'Float'"),
        (lambda x: x.clamp(), "At least one of"),
        (lambda x: torch.where(x, x, x), "condition to be a boolean"),
        (lambda x: x.masked_fill(x, 0), "boolean masks"),
        (lambda x: x.masked_fill(x.bool(), x), "0-dimensional value"),
        (lambda x: x.half().masked_fill(x.bool(), -1e9), "without overflow"),
        (
            lambda x: torch.complex(x, x.double()),
            "scalar type Float but got scalar type Double",
        ),
        (lambda x: torch.complex(x, x, out=x.cdouble()), "for argument 'out'"),
        (lambda x: x.masked_fill(x.bool(), torch.tensor(1j)), "without overflow"),
        (lambda x: torch.lerp(x, x.double(), 0.5), "expected dtype"),
        (lambda x: torch.addcdiv(x, x.long(), x.long()), "Integer division"),
        (lambda x: torch.isclose(x, x, rtol=-1), "rtol must be"),
        (lambda x: x.float_power_(2), "requires dtype Double"),
    ],
)
def test_bad_argument_is_named(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(torch.ones(3))


def test_the_gradient_of_atan2_survives_squares_that_float16_cannot_hold():
    y = torch.tensor([2.0**-13, 2.0**9], dtype=torch.float16, requires_grad=True)
    torch.atan2(y, y.detach()).sum().backward()
    assert y.grad.tolist() == [2.0**12, 2.0**-10]
