"""The paths of the element-wise kernel that the small samples do not take, and copies."""

import itertools
import math

import pytest

import rushlight as torch
from rushlight.testing import assert_close

LARGE = 4096  # From here on, kernels are compiled for their dtypes and move packets.
REALS = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.uint16, torch.uint32]
REALS += [torch.uint64, torch.float16, torch.bfloat16, torch.float32, torch.float64]
DTYPES = [*REALS, torch.complex32, torch.complex64, torch.complex128]
EDGES = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 1e-20, -30.0, 705.0, 1e30, -1e300, math.inf, -math.inf, math.nan]


def numbers(*shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(math.prod(shape))
    return (torch.rand(shape, generator=generator, dtype=torch.float64) * 100 + 1).to(dtype)


def assert_agrees(function, *tensors, **tolerances):
    actual = function(*(tensor.cuda() for tensor in tensors))
    assert actual.is_cuda
    assert_close(actual.cpu(), function(*tensors), equal_nan=True, **tolerances)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float32, torch.int64, torch.complex128], ids=str)
def test_packets_cover_every_length_and_alignment(dtype):
    x, y = numbers(LARGE + 32, dtype=dtype), numbers(LARGE + 40, dtype=dtype)
    for start, extra in itertools.product((0, 1, 16), (0, 1, 7)):

        def write_between_guards(x, y, start=start, end=start + LARGE + extra):
            out = torch.zeros_like(y)
            torch.mul(x[start:end], y[: end - start], out=out[start:end])
            return out

        assert_agrees(write_between_guards, x, y)


@pytest.mark.parametrize(
    "shapes",
    [
        [(70, 64), (64,)],
        [(70, 64), (70, 1)],
        [(70, 63), (63,)],
        [(9, 8, 64), (9, 1, 64)],
        [(LARGE,), ()],
        [(80, 1), (1, 64)],
    ],
)
def test_large_operands_broadcast(shapes):
    assert_agrees(torch.mul, *(numbers(*shape) for shape in shapes))


def test_a_kernel_loops_over_more_elements_than_its_grid_has():
    properties = torch.cuda.get_device_properties()
    count = 32 * properties.multi_processor_count * properties.max_threads_per_multi_processor + 1000
    assert_agrees(lambda x: x[1:] + 1, numbers(count))


def test_large_operands_of_different_dtypes_promote():
    operands = numbers(LARGE) > 50, numbers(LARGE, dtype=torch.float16), numbers(LARGE)
    assert_agrees(torch.where, *operands)
    assert_agrees(torch.lt, *operands[1:])


def test_many_dimensions_that_cannot_merge():
    x = numbers(*[2] * 13)
    assert_agrees(lambda x: x + x.permute(*range(12, -1, -1)), x)


def test_offsets_beyond_32_bits():
    rows = torch.empty(3, 2**31, dtype=torch.uint8, device="cuda")[:, -LARGE:]
    rows.copy_(torch.arange(3, dtype=torch.uint8, device="cuda")[:, None])
    assert (rows + 1)[:, -1].tolist() == [1, 2, 3]
    assert (rows[:, -2:] * 2).tolist() == [[0, 0], [2, 2], [4, 4]]


def test_more_than_2_to_the_32_elements(hardware):
    x = torch.ones(2**16 + 1, 2**16 + 1, dtype=torch.uint8, device="cuda")
    x += torch.arange(2**16 + 1, device="cuda").to(torch.uint8)[:, None]
    x += 1
    assert x[[0, 255, 2**15 + 5, -1], -1].tolist() == [2, 1, 7, 2]


def test_numbers_and_cpu_scalars_mix_with_gpu_tensors():
    x = torch.tensor([0.1, 0.5], dtype=torch.float16)
    assert (x.cuda() == 0.1).tolist() == (x.cuda() == torch.tensor(0.1).cuda()).tolist() == [True, False]
    assert_close((torch.tensor(2.0) - x.cuda()).cpu(), 2 - x)
    with pytest.raises(RuntimeError, match="same device"):
        x.cuda() + x
    with pytest.raises(RuntimeError, match="same device"):
        torch.tensor(1.0).add_(torch.tensor(1.0).cuda())
    with pytest.raises(RuntimeError, match="device"):
        torch.arange(2, device="cpu", out=torch.empty(2, dtype=torch.int64, device="cuda"))


@pytest.mark.parametrize("source", DTYPES, ids=str)
@pytest.mark.filterwarnings("ignore:Casting complex")
def test_casts_give_the_cpu_bits(source):
    x = torch.tensor([0, 1, 1.5, 2.5, 99.9, 127]).to(source)
    for target in DTYPES:
        assert torch.equal(x.cuda().to(target).cpu().view(torch.uint8), x.to(target).view(torch.uint8)), target


def test_negative_floats_wrap_into_unsigned_integers():
    x = torch.tensor([-1.5, -200.0, 3.0])
    for target in (torch.uint8, torch.uint16, torch.uint32, torch.uint64):
        assert x.cuda().to(target).tolist() == x.long().to(target).tolist()


@pytest.mark.parametrize("target", [torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2], ids=str)
def test_narrow_floats_round_as_on_the_cpu(target):
    x = torch.cat([torch.logspace(-12, 6, LARGE), torch.tensor(EDGES)])
    assert_agrees(lambda x: x.to(target).float(), x, rtol=0, atol=0)


@pytest.mark.parametrize("name", "sqrt exp log sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh".split())
def test_complex_functions_agree_on_branch_cuts_and_far_out(name):
    z = torch.tensor([complex(*parts) for parts in itertools.product(EDGES, EDGES)], dtype=torch.complex128)
    actual, expected = getattr(torch, name)(z.cuda()).cpu(), getattr(torch, name)(z)
    # C leaves some signs open where a part of the result is NaN, or of the argument is not finite.
    is_pinned_down = z.isfinite() & ~expected.isnan()
    assert_close(*(torch.view_as_real(each[is_pinned_down]) for each in (actual, expected)), rtol=1e-12, atol=1e-300)
    assert_close(*(torch.view_as_real(each).abs() for each in (actual, expected)), equal_nan=True)


@pytest.mark.parametrize("shape, order", [((70, 90), (1, 0)), ((3, 40, 5, 33), (0, 3, 2, 1)), ((2, 50, 64), (2, 0, 1))])
def test_transposing_copies(shape, order):
    assert_agrees(lambda x: x.permute(order).contiguous(), numbers(*shape))


def test_a_misaligned_tensor_is_copied_or_refused():
    memory = torch.cat([torch.zeros(1, dtype=torch.uint8), torch.ones(4).view(torch.uint8)]).cuda()
    x = memory.untyped_storage()[1:]._as_tensor(torch.float32).view(2, 2)
    assert x.clone().tolist() == [[1, 1], [1, 1]]
    for use in (torch.neg, lambda x: x @ x, lambda x: x.t().contiguous()):
        with pytest.raises(RuntimeError, match="multiple of the size"):
            use(x)


def test_overlapping_copies_read_before_they_write():
    def shift(x):
        x = x.clone()
        x[1:] = x[:-1]
        return x

    assert_agrees(shift, numbers(1000))


@pytest.mark.parametrize("non_blocking", [False, True])
@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu"), ("cuda:0", "cuda:1")])
def test_copies_between_devices_convert_broadcast_and_reorder(devices, non_blocking):
    if "cuda:1" in devices and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    views = [lambda x: x, lambda x: x.t(), lambda x: x[:, ::-1], lambda x: x.conj(), lambda x: x.imag]
    for read, write in itertools.product([*views, lambda x: x[:1], lambda x: x[0, 0]], views):
        results = []
        for source, target in (devices, ("cpu", "cpu")):
            x = torch.complex(numbers(4, 4), -numbers(4, 4).t()).to(source)
            y = torch.zeros(4, 4, dtype=torch.complex128, device=target)
            write(y).copy_(read(x) if write(y).is_complex() else read(x).real, non_blocking)
            results.append(y.cpu())
        assert torch.equal(*results)


def test_fills_reach_only_their_elements():
    for dtype, value in [(torch.float32, 0), (torch.float16, 1.5), (torch.int64, -1), (torch.complex128, 1j)]:
        assert_agrees(lambda x, v=value: x.clone()[::2].fill_(v)._base, numbers(2 * LARGE + 1, dtype=dtype))
    assert torch.zeros(1, device="cuda").expand(3).fill_(2).tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    "compute, kind, message",
    [
        (lambda x: x // 0, RuntimeError, "floor_divide.*ZeroDivisionError"),
        (lambda x: torch.special.legendre_polynomial_p(x * 1e30, 1e30), ValueError, "degree can be at most"),
        (lambda x: torch.bernoulli(x * 1.5), RuntimeError, "bernoulli.*1.5"),
    ],
)
def test_a_kernel_reports_bad_values_and_the_gpu_goes_on(compute, kind, message):
    x = torch.ones(300, dtype=torch.int64, device="cuda")
    with pytest.raises(kind, match=message):
        compute(x).cpu()
    assert (x + 1)[0].item() == 2


def test_a_complex_value_does_not_fill_a_real_tensor():
    x = torch.ones(2, device="cuda")
    with pytest.raises(RuntimeError, match="cannot be converted"):
        x.masked_fill(x > 0, torch.tensor(1j, device="cuda"))
