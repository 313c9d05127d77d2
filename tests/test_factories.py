import itertools

import numpy as np
import pytest

import rushlight as torch

DTYPES = [torch.bool, torch.uint8, torch.int64, torch.bfloat16, torch.float8_e4m3fn, torch.float64, torch.complex64]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_constant_tensors_come_in_every_dtype(dtype):
    made = [torch.zeros(2, dtype=dtype), torch.ones(2, dtype=dtype), torch.eye(2, 3, dtype=dtype)]
    assert [x.tolist() for x in made] == [[0, 0], [1, 1], [[1, 0, 0], [0, 1, 0]]]
    assert {x.dtype for x in made} == {dtype}


def test_a_number_decides_the_dtype_of_full_but_not_of_its_relatives():
    numbers = [True, 2, 2.5, 2j]
    assert [torch.full((), n).dtype for n in numbers] == [torch.bool, torch.int64, torch.float32, torch.complex64]
    assert torch.scalar_tensor(2).dtype == torch.float32
    assert torch.full_like(torch.arange(2), 2.5).tolist() == [2, 2]
    assert torch.arange(2).new_full((1,), 2.5).tolist() == [2]


def test_a_like_factory_keeps_the_order_in_memory_and_drops_the_gaps():
    x = torch.empty(4, 6, 8, requires_grad=True).permute(1, 2, 0)[::2]
    assert torch.zeros_like(x).stride() == (8, 1, 24)
    assert torch.ones_like(x, memory_format=torch.contiguous_format).stride() == (32, 4, 1)
    assert not torch.empty_like(x).requires_grad


def test_empty_takes_any_order_in_memory():
    assert torch.empty(2, 3, 4, 5, memory_format=torch.channels_last).stride() == (60, 1, 15, 3)
    assert torch.empty_permuted((2, 3, 4), (2, 0, 1)).stride() == (3, 1, 6)
    assert torch.empty_strided((2, 3), (10, 2)).untyped_storage().nbytes() == 15 * 4


def test_a_factory_writes_to_out_in_its_dtype():
    out = torch.empty(0, dtype=torch.int32)
    assert torch.arange(1, 4, out=out) is out
    assert (out.tolist(), out.dtype) == ([1, 2, 3], torch.int32)
    assert torch.ones(3, out=out).tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "bounds", [(5,), (2, 2), (7, -4, -3), (2**62, 2**62 + 3), (-(2**63), 2**63 - 1, 2**62), (70001,)]
)
def test_an_integer_arange_is_pythons_range(bounds):
    assert torch.arange(*bounds).tolist() == list(range(*bounds))


def test_a_floating_arange_does_not_accumulate_error():
    expected = (0.5 + 0.1 * np.arange(99995)).astype(np.float32)
    np.testing.assert_array_equal(torch.arange(0.5, 10000, 0.1).numpy(), expected, strict=True)


@pytest.mark.parametrize("steps", [0, 1, 2, 7, 1000])
@pytest.mark.parametrize(("start", "end", "dtype"), [(0.1, -2.7, torch.float64), (1j, 2 - 1j, torch.complex128)])
def test_linspace_and_logspace_match_numpy(start, end, dtype, steps):
    line = torch.linspace(start, end, steps, dtype=dtype).numpy()
    np.testing.assert_allclose(line, np.linspace(start, end, steps), atol=1e-15, strict=True)
    assert line[:1].tolist() + line[1:][-1:].tolist() == [start, end][:steps]
    powers = torch.logspace(start, end, steps, base=3, dtype=dtype).numpy()
    np.testing.assert_allclose(powers, np.logspace(start, end, steps, base=3), rtol=1e-14)


def test_triangle_indices_match_numpy():
    for rows, columns, offset in itertools.product(range(4), range(4), range(-5, 6)):
        for ours, numpys in [(torch.tril_indices, np.tril_indices), (torch.triu_indices, np.triu_indices)]:
            np.testing.assert_array_equal(ours(rows, columns, offset).numpy(), numpys(rows, offset, columns))


def test_a_small_corner_of_a_huge_triangle_is_quick():
    assert torch.tril_indices(2**60, 2**60, 2 - 2**60).tolist() == [[2**60 - 2, 2**60 - 1, 2**60 - 1], [0, 0, 1]]


@pytest.mark.parametrize(
    ("ours", "numpys"),
    [
        (torch.hann_window, np.hanning),
        (torch.hamming_window, np.hamming),
        (torch.bartlett_window, np.bartlett),
        (torch.blackman_window, np.blackman),
        (torch.kaiser_window, lambda length: np.kaiser(length, 12)),
    ],
)
def test_windows_match_numpy(ours, numpys):
    for length in (0, 1, 2, 9):
        np.testing.assert_allclose(ours(length, False, dtype=torch.float64).numpy(), numpys(length), atol=1e-14)
    np.testing.assert_allclose(ours(8, dtype=torch.float64).numpy(), numpys(9)[:-1], atol=1e-14)


def test_meta_factories_take_no_memory():
    size = 2**40
    made = [factory(size, device="meta") for factory in (torch.ones, torch.arange, torch.hann_window)]
    assert {(x.shape, x.device.type) for x in made} == {((size,), "meta")}


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: torch.zeros(2, -1), "negative dimension -1"),
        (lambda: torch.empty(2**40, 2**40), "overflowed"),
        (lambda: torch.empty(2**58), "allocate"),
        (lambda: torch.empty_strided((2,), (-1,)), "before the storage"),
        (lambda: torch.full((2,), 300, dtype=torch.uint8), "without overflow"),
        (lambda: torch.arange(0, 1, 0), "step must be nonzero"),
        (lambda: torch.arange(1, 0), "inconsistent with step sign"),
        (lambda: torch.arange(float("nan")), "unsupported range"),
        (lambda: torch.arange(1e30), "possible overflow"),
        (lambda: torch.linspace(0, 1, -1), "must be non-negative"),
        (lambda: torch.tril_indices(2**40, 2**40), "overflowed"),
        (lambda: torch.hann_window(4, dtype=torch.int64), "floating point dtypes"),
    ],
)
def test_an_impossible_tensor_raises(call, words):
    with pytest.raises(RuntimeError, match=words):
        call()


@pytest.mark.parametrize("bounds", [(0, 257, 1), (-1, 3, 1), (255, -2, -1), (300, 302, 1)])
def test_arange_refuses_values_that_its_dtype_cannot_hold(bounds):
    assert torch.arange(256, dtype=torch.uint8)[-1] == torch.arange(255, -1, -1, dtype=torch.uint8)[0] == 255
    with pytest.raises(RuntimeError, match="without overflow"):
        torch.arange(*bounds, dtype=torch.uint8)
