"""Conversions between dtypes."""

import itertools
import math

import numpy as np
import pytest

import rushlight as torch

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Casting complex")

NUMPY_DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint16",
    "uint32",
    "uint64",
]
NUMPY_DTYPES += ["float16", "float32", "float64", "complex64", "complex128"]
FLOAT8_DTYPES = [
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
]


def floats_around_every_rounding_boundary():
    upper_halves = np.arange(1 << 16, dtype=np.uint32) << 16
    lower_halves = (0, 1, 0x0FFF, 0x1000, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xFFFF)
    return np.concatenate([upper_halves | lower for lower in lower_halves]).view(np.float32)


@pytest.mark.parametrize("source", NUMPY_DTYPES)
def test_every_pair_of_dtypes_converts_as_in_numpy(source):
    random = np.random.default_rng(0)
    parts = random.integers(0, 400, (2, 1301)) / 4 * (random.random((2, 1301)) < 0.7)
    array = (parts[0] + 1j * parts[1]).astype(source)
    for target, step in itertools.product(NUMPY_DTYPES, (1, 3)):
        converted = torch.from_numpy(array)[::step].to(getattr(torch, target))
        np.testing.assert_array_equal(converted.numpy(), array[::step].astype(target), strict=True)


@pytest.mark.parametrize("target", NUMPY_DTYPES)
def test_repeated_value_fills_exactly_its_target(target):
    for length, step in itertools.product((1, 3, 17, 700), (1, 2)):
        actual, expected = np.zeros(1500, target), np.zeros(1500, target)
        torch.from_numpy(actual)[1 : 1 + length * step : step].copy_(torch.tensor([7.0]))
        expected[1 : 1 + length * step : step] = 7
        np.testing.assert_array_equal(actual, expected)


def test_narrower_integers_wrap():
    assert torch.tensor([-1, 300, 2**32 + 5]).to(torch.uint8).tolist() == [255, 44, 5]
    assert torch.tensor([-1.5, 300.7]).to(torch.int8).tolist() == [-1, 44]


def test_any_nonzero_byte_is_true():
    truths = torch.from_numpy(np.array([0, 2, 255] * 30, np.uint8).view(bool))
    assert truths.float().tolist() == [0, 1, 1] * 30
    assert (~truths).tolist() == [True, False, False] * 30


def test_float16_rounds_to_nearest_even():
    floats = floats_around_every_rounding_boundary()
    halves = torch.from_numpy(floats).half()
    np.testing.assert_array_equal(halves.numpy(), floats.astype(np.float16))
    np.testing.assert_array_equal(halves.float().numpy(), floats.astype(np.float16).astype(np.float32))


def test_bfloat16_rounds_to_nearest_even():
    floats = floats_around_every_rounding_boundary()
    last_place = np.exp2(np.maximum(np.frexp(floats)[1], -125) - 8.0)
    expected = (np.rint(floats / last_place) * last_place).astype(np.float32)
    np.testing.assert_array_equal(torch.from_numpy(floats).bfloat16().float().numpy(), expected)


@pytest.mark.parametrize("name", FLOAT8_DTYPES)
def test_every_float8_number_survives_a_round_trip(name):
    codes = torch.from_numpy(np.arange(256, dtype=np.uint8))
    values = codes.view(getattr(torch, name)).float()
    is_number = ~values.isnan().numpy()
    returned = values.to(getattr(torch, name)).view(torch.uint8)
    assert is_number.sum() >= 250
    np.testing.assert_array_equal(returned.numpy()[is_number], codes.numpy()[is_number])


@pytest.mark.parametrize(
    ("name", "largest", "overflow"),
    [
        ("float8_e4m3fn", 448, 448),
        ("float8_e4m3fnuz", 240, math.nan),
        ("float8_e5m2", 57344, math.inf),
        ("float8_e5m2fnuz", 57344, math.nan),
    ],
)
def test_float8_overflow_follows_its_format(name, largest, overflow):
    converted = torch.tensor([largest * 1.01, largest * 2.0, -math.inf]).to(getattr(torch, name))
    np.testing.assert_array_equal(converted.float().numpy(), [largest, overflow, -overflow])


@pytest.mark.parametrize("name", FLOAT8_DTYPES)
def test_float8_codes_are_those_of_pytorch(name, pytorch):
    floats = floats_around_every_rounding_boundary()
    ours, theirs = (lib.from_numpy(floats).to(getattr(lib, name)).view(lib.uint8).numpy() for lib in (torch, pytorch))
    np.testing.assert_array_equal(ours, theirs)


def test_packed_float4_refuses_to_convert():
    with pytest.raises(NotImplementedError, match="Float4_e2m1fn_x2"):
        torch.ones(2).to(torch.float4_e2m1fn_x2)
