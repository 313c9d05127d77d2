"""The accuracy and the special values of the vectorised functions, in every instruction set."""

import itertools
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rushlight as torch

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

UNARY = {name: getattr(np, name) for name in ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt"]}
UNARY |= {name: getattr(np, name) for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]}
UNARY |= {name: getattr(np, name) for name in ["arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"]}
UNARY |= {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": lambda x: np.array([math.erf(value) for value in x]),
}
BINARY = {"pow": np.power, "atan2": np.arctan2, "hypot": np.hypot}
EXACT_UNARY = {
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round": np.rint,
    "abs": np.abs,
}
EXACT_UNARY |= {
    "neg": np.negative,
    "reciprocal": np.reciprocal,
    "signbit": np.signbit,
    "isnan": np.isnan,
}
EXACT_UNARY |= {
    "isinf": np.isinf,
    "isfinite": np.isfinite,
    "isposinf": np.isposinf,
    "isneginf": np.isneginf,
}
EXACT_BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "fmod": np.fmod,
}
EXACT_BINARY |= {
    "copysign": np.copysign,
    "floor_divide": np.floor_divide,
    "lt": np.less,
    "ne": np.not_equal,
}
EXACT_BINARY |= {
    "ge": np.greater_equal,
    "logical_and": np.logical_and,
    "logical_xor": np.logical_xor,
}

each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def special_values(dtype):
    limits = np.finfo(dtype)
    magnitudes = [
        0,
        limits.smallest_subnormal,
        limits.tiny,
        0.5,
        1,
        2,
        2.5,
        3,
        88.7,
        709.7,
        1e10,
        limits.max,
        np.inf,
    ]
    return np.array([np.nan, *magnitudes, *(-float(magnitude) for magnitude in magnitudes)], dtype)


def samples(dtype, seed=0):
    random = np.random.default_rng(seed)
    any_bits = np.frombuffer(random.bytes(2000 * np.dtype(dtype).itemsize), dtype)
    ranges = [random.uniform(-limit, limit, 2000) for limit in (1, 5, 110, 750, 1e5)]
    near_roots_of_sine_and_cosine = np.arange(1, 20000, 37) * (np.pi / 2)
    return np.concatenate([any_bits[~np.isnan(any_bits)][:1900], *ranges, near_roots_of_sine_and_cosine]).astype(dtype)


def operands(dtype, count):
    """Random values, then every combination of special ones."""
    combinations = np.array(list(itertools.product(special_values(dtype), repeat=count)), dtype).T
    return [np.concatenate([samples(dtype, seed), combinations[seed]]) for seed in range(count)]


def call(name, *arrays):
    return getattr(torch, name)(*map(torch.from_numpy, arrays)).numpy()


def assert_identical(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
    is_number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[is_number]), np.signbit(expected[is_number]))


def worst_ulps(actual, exact):
    rounded = exact.astype(actual.dtype)
    is_ordinary = np.isfinite(rounded) & (exact != 0)
    assert_identical(actual[~is_ordinary], rounded[~is_ordinary])
    last_place = np.spacing(np.minimum(np.abs(rounded), np.finfo(actual.dtype).max * 0.75))
    return np.max((np.abs(actual.astype(np.longdouble) - exact) / last_place)[is_ordinary])


@each_float
@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_function_is_within_two_ulps(name, dtype):
    arrays = operands(dtype, 1 if name in UNARY else 2)
    exact = (UNARY | BINARY)[name](*(array.astype(np.longdouble) for array in arrays))
    assert worst_ulps(call(name, *arrays), exact) <= 2


def test_float64_sinh_is_within_an_ulp_where_its_exponentials_would_cancel():
    x = np.random.default_rng(0).uniform(-1, 1, 10000)
    assert worst_ulps(call("sinh", x), np.sinh(x.astype(np.longdouble))) <= 1


@each_float
def test_sigmoid_is_within_three_ulps_while_its_exponential_is_finite(dtype):
    x = np.random.default_rng(0).uniform(-87, 87, 10000).astype(dtype)
    assert worst_ulps(call("sigmoid", x), 1 / (1 + np.exp(-x.astype(np.longdouble)))) <= 3


@each_float
@pytest.mark.parametrize("name", [*EXACT_UNARY, *EXACT_BINARY])
def test_operation_is_exact(name, dtype):
    arrays = operands(dtype, 1 if name in EXACT_UNARY else 2)
    assert_identical(call(name, *arrays), (EXACT_UNARY | EXACT_BINARY)[name](*arrays))


@each_float
@pytest.mark.parametrize(
    "name",
    [*UNARY, *BINARY, "sigmoid", "fmod", "remainder", "logaddexp", "maximum", "lt"],
)
def test_result_depends_on_neither_position_nor_neighbours(name, dtype):
    random = np.random.default_rng(0)
    pool = np.concatenate([special_values(dtype), random.uniform(-3, 3, 27).astype(dtype)])
    arrays = [random.permutation(pool) for _ in range(1 if name in [*UNARY, "sigmoid"] else 2)]
    alone = np.concatenate([call(name, *(array[i : i + 1] for array in arrays)) for i in range(len(pool))])
    for start in range(len(pool)):
        assert_identical(call(name, *(array[start:] for array in arrays)), alone[start:])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int32, torch.bool])
def test_tail_writes_nothing_past_the_end(dtype):
    for length in range(70):
        values, truths = (
            torch.zeros(140, dtype=dtype),
            torch.zeros(140, dtype=torch.bool),
        )
        ones = torch.ones(length, dtype=dtype)
        torch.mul(ones, ones, out=values[:length])
        torch.eq(ones, ones, out=truths[:length])
        assert values.tolist() == truths.tolist() == [1] * length + [0] * (140 - length)


@each_float
def test_logarithms_and_powers_of_the_base_are_exact(dtype):
    exponents = np.arange(-140, 128).astype(dtype)
    assert_identical(call("exp2", exponents), np.ldexp(dtype(1), exponents.astype(int)))
    assert_identical(call("log2", call("exp2", exponents)), exponents)
    assert call("log10", np.array([10**power for power in range(11)], dtype)).tolist() == list(range(11))


@each_float
def test_powers_that_the_dtype_holds_are_exact(dtype):
    pairs = [
        (base, power) for base in range(-40, 41) for power in range(34) if float(dtype(base**power)) == base**power
    ]
    bases, powers = np.array(pairs, dtype).T
    assert call("pow", bases, powers).tolist() == [base**power for base, power in pairs]
    assert_identical(call("pow", bases * bases, np.full_like(bases, 1.5)), abs(bases * bases * bases))


def test_float64_pow_is_within_an_ulp_over_the_whole_range_of_results():
    random = np.random.default_rng(0)
    bases = np.concatenate([random.uniform(0.5, 2, 5000), 10 ** random.uniform(-300, 300, 5000)])
    powers = random.uniform(-744, 709, 10000) / np.log(bases)
    assert worst_ulps(call("pow", bases, powers), np.power(bases.astype(np.longdouble), powers)) <= 1


@pytest.mark.skipif("RUSHLIGHT_ISA" in os.environ, reason="this run is for one set")
@pytest.mark.parametrize("isa", ["baseline", "avx2", "avx512"])
def test_instruction_set_passes_the_vector_tests(isa):
    def run(*arguments):
        environment = os.environ | {"RUSHLIGHT_ISA": isa}
        return subprocess.run(
            [sys.executable, *arguments],
            env=environment,
            capture_output=True,
            text=True,
        )

    if "RUSHLIGHT_ISA" in run("-c", "import rushlight").stderr:
        pytest.skip(f"this processor lacks {isa}")
    files = [Path(__file__).with_name(f"test_{name}.py") for name in ("vector_math", "conversion", "activations")]
    child = run(
        "-m",
        "pytest",
        "-q",
        "-x",
        "-p",
        "no:cacheprovider",
        "-k",
        "not pytorch",
        *files,
    )
    assert child.returncode == 0, child.stdout
