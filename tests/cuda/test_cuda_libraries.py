"""Matrix products, convolution and attention: what goes to cuBLASLt and cuDNN, and what they leave to us."""

import contextlib
import ctypes
import math
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from cpu_agreement import assert_agrees, below, normal, switched

import rushlight as torch
import rushlight.nn.functional as F

pytestmark = pytest.mark.usefixtures("full_precision")


def standin_counter(library, name):
    folder = os.environ["RUSHLIGHT_CUDA_LIBRARIES"].split(os.pathsep)[0]
    return ctypes.c_int.in_dll(ctypes.CDLL(os.path.join(folder, library)), name)


@contextlib.contextmanager
def cudnn_calls(count):
    """Only the stand-in counts them."""
    if not torch.cuda.get_device_name().startswith("Stand-in"):
        yield
        return
    counter = standin_counter("libcudnn.so.9", "standin_cudnn_executions")
    before = counter.value
    yield
    assert counter.value - before == count


VIEWS = [
    lambda x: x,
    lambda x: x.mT.contiguous().mT,
    lambda x: F.pad(x, (1, 2))[..., 1:-2],
    lambda x: x.repeat_interleave(2, -1)[..., ::2],
    lambda x: x[..., ::-1],
    lambda x: x[..., :1, :].expand_as(x),
    lambda x: x.transpose(0, -2).contiguous().transpose(0, -2),
]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5, 70), (70, 3)),
        ((1, 4), (4, 1)),
        ((3, 1), (1, 4)),
        ((2, 3, 4), (2, 4, 5)),
        ((2, 3, 6, 4), (4, 2)),
        ((3, 4), (2, 4, 5)),
        ((2, 1, 3, 4), (3, 4, 5)),
    ],
)
def test_factors_of_any_layout_multiply(left, right):
    assert_agrees(lambda a, b: [f(a) @ g(b) for f in VIEWS for g in VIEWS], normal(*left), normal(*right))


@pytest.mark.parametrize(
    "dtype",
    [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128, torch.int32],
)
def test_terms_of_any_shape_are_added(dtype):
    def run(a, b, c):
        terms = [c, c.T.contiguous().T, c[0], c[1], c[:, :1], c[0, 0]]
        products = [torch.addmm(term, a, b, beta=beta, alpha=3) for term in terms for beta in (1, 2)]
        return (
            *products,
            c.clone().addmm_(a, b),
            torch.addmv(c[:, 0], a, b[:, 0]),
            a[0] @ b,
            a[0] @ a[1],
            a[:, :0] @ b[:0],
        )

    assert_agrees(run, normal(18, 20, dtype=dtype), normal(20, 17, dtype=dtype), normal(18, 17, dtype=dtype))


def test_a_cached_plan_takes_each_bias_and_alignment():
    def run(x, weight, biases):
        return [
            F.linear(x[start : start + 48].view(2, 3, 8), weight, bias) for start in (0, 1, 4, 0) for bias in biases
        ]

    assert_agrees(run, normal(60), normal(64, 8), normal(3, 64))


def test_a_beta_of_zero_ignores_nans():
    assert_agrees(lambda a: torch.addmm(a * math.nan, a, a, beta=0), normal(3, 3))


def test_more_batches_than_a_grid_holds():
    a, b = normal(70000, 1, 2), normal(70000, 2, 1)
    assert_agrees(lambda a, b, c: (a @ b, c.baddbmm_(a, b)), a, b, normal(70000, 1, 1))


def test_a_product_that_cublaslt_fails_is_still_right(standin):
    a, b, c = normal(5, 6), normal(6, 7), normal(5, 7)
    standin_counter("libcublasLt.so.13", "standin_cublaslt_failures").value = 1
    with pytest.warns(UserWarning, match="cuBLASLt failed"):
        torch.testing.assert_close(c.cuda().addmm_(a.cuda(), b.cuda()).cpu(), c + a @ b)


def relative_error(function, *inputs):
    exact = function(*(x.double() for x in inputs))
    return ((function(*(x.cuda() for x in inputs)).cpu() - exact).norm() / exact.norm()).item()


def test_products_use_tf32_only_when_asked():
    inputs = normal(128, 128), normal(128, 128, seed=1)
    assert relative_error(torch.mm, *inputs) < 1e-6
    torch.set_float32_matmul_precision("high")
    try:
        assert 1e-5 < relative_error(torch.mm, *inputs) < 1e-3
    finally:
        torch.set_float32_matmul_precision("highest")
    assert relative_error(torch.mm, *inputs) < 1e-6


def test_convolutions_use_tf32_unless_forbidden(standin):
    inputs = normal(2, 64, 6, 6).contiguous(memory_format=torch.channels_last), normal(64, 64, 3, 3)
    assert relative_error(F.conv2d, *inputs) < 1e-6
    with switched(torch.backends.cudnn, "allow_tf32", True):
        assert 1e-5 < relative_error(F.conv2d, *inputs) < 1e-3


CONVOLUTIONS = [
    (F.conv1d, (2, 4, 11), (6, 2, 3), {"stride": 2, "padding": 1, "groups": 2}),
    (F.conv2d, (2, 3, 7, 8), (6, 3, 3, 2), {"stride": (2, 1), "padding": (1, 3), "dilation": (1, 2)}),
    (F.conv2d, (1, 6, 5, 5), (6, 1, 3, 3), {"padding": 1, "groups": 6}),
    (F.conv2d, (2, 5, 1, 1), (6, 5, 1, 1), {}),
    (F.conv3d, (2, 2, 4, 5, 4), (6, 2, 2, 3, 1), {"stride": 2}),
    (F.conv_transpose1d, (2, 4, 5), (4, 3, 3), {"stride": 3, "output_padding": 2, "groups": 2}),
    (F.conv_transpose2d, (2, 3, 4, 3), (3, 6, 3, 3), {"stride": 2, "padding": 1, "output_padding": 1}),
]


@pytest.mark.parametrize(("convolve", "image", "kernel", "options"), CONVOLUTIONS)
@pytest.mark.parametrize("way", ["float32", "float64", "bfloat16", "channels last", "deterministic", "without cuDNN"])
def test_convolutions_and_their_gradients_agree(convolve, image, kernel, options, way):
    dtype = getattr(torch, way, torch.float32)
    x = normal(*image, dtype=dtype)
    if way == "channels last":
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
    inputs = x, normal(*kernel, dtype=dtype), normal(6, dtype=dtype)
    with (
        switched(torch.backends.cudnn, "enabled", way != "without cuDNN"),
        switched(torch.backends.cudnn, "deterministic", way == "deterministic"),
        cudnn_calls(0 if way == "without cuDNN" else 3),
    ):
        assert_agrees(lambda *inputs: convolve(*inputs, **options), *inputs, gradients=True)


def test_timing_the_engines_leaves_the_result_right():
    with switched(torch.backends.cudnn, "benchmark", True):
        assert_agrees(F.conv2d, normal(1, 2, 5, 5), normal(3, 2, 3, 3), gradients=True)


def test_an_engine_that_fails_gives_way_to_the_next_and_the_last_to_our_kernel(standin):
    failures = standin_counter("libcudnn.so.9", "standin_cudnn_failures")
    with cudnn_calls(1), switched(failures, "value", 1):
        assert_agrees(F.conv2d, normal(1, 2, 6, 5), normal(3, 2, 3, 3))
    x, weight = normal(1, 2, 5, 6), normal(3, 2, 3, 3)
    with cudnn_calls(0), switched(failures, "value", 1000), pytest.warns(UserWarning, match="cuDNN failed"):
        torch.testing.assert_close(F.conv2d(x.cuda(), weight.cuda()).cpu(), F.conv2d(x, weight))


def test_threads_can_time_engines_at_once():
    def convolve(size):
        return F.conv2d(torch.ones(1, 1, size, size).cuda(), torch.ones(1, 1, 2, 2).cuda()).cpu().sum().item()

    with switched(torch.backends.cudnn, "benchmark", True), ThreadPoolExecutor(2) as pool:
        assert list(pool.map(convolve, range(3, 7))) == [16, 36, 64, 100]


def test_convolutions_that_cudnn_refuses_agree():
    with cudnn_calls(0):
        assert_agrees(F.conv2d, normal(1, 2, 5, 5, dtype=torch.int32), normal(3, 2, 3, 3, dtype=torch.int32))
        inputs = normal(1, 2, 5), normal(2, 3, 3)
        assert_agrees(lambda x, w: F.conv_transpose1d(x, w, output_padding=2, dilation=3), *inputs, gradients=True)


def attend(query, key, value, mask=None, **options):
    """The inputs are [batch, position, head, width], as projections make them."""
    heads = (x.transpose(1, 2) for x in (query, key, value))
    return F.scaled_dot_product_attention(*heads, mask, enable_gqa=True, **options)


def heads(queries, keys, width, shared=2, dtype=torch.float32, value_width=None):
    shapes = (queries, 4, width), (keys, shared, width), (keys, shared, value_width or width)
    return [normal(2, *shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    ("queries", "keys", "width", "value_width"),
    [(1, 1, 8, 8), (1, 150, 64, 64), (3, 37, 5, 7), (2, 20, 260, 8), (9, 9, 8, 8), (6, 41, 5, 3), (13, 6, 4, 4)],
)
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("shared", [2, 4])
def test_attention_and_its_gradients_agree(queries, keys, width, value_width, is_causal, shared):
    inputs = heads(queries, keys, width, shared, value_width=value_width)
    assert_agrees(lambda *inputs: attend(*inputs, is_causal=is_causal), *inputs, gradients=True)


@pytest.mark.parametrize("queries", [3, 10])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_query_with_every_key_masked_gives_zeros(queries, dtype):
    mask = below(3, 2, 1, queries, 21) > 0
    mask[1, 0, 2] = False
    inputs = *heads(queries, 21, 8, dtype=dtype), mask
    assert_agrees(attend, *inputs, gradients=True)
    assert not attend(*(x.cuda() for x in inputs))[1, :, 2].any()


@pytest.mark.parametrize(
    ("queries", "keys", "width", "calls"), [(9, 9, 8, 2), (6, 17, 64, 2), (17, 6, 16, 2), (9, 9, 12, 0)]
)
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_attention_goes_to_cudnn_if_it_can(queries, keys, width, calls, is_causal, dtype):
    with cudnn_calls(calls):
        assert_agrees(
            lambda *x: attend(*x, is_causal=is_causal), *heads(queries, keys, width, dtype=dtype), gradients=True
        )


def test_long_causal_attention_is_taken_in_blocks():
    query, key, value, mask = normal(1, 520, 2, 2), normal(1, 516, 1, 2), normal(1, 516, 1, 3), below(9, 520, 516) > 0
    assert_agrees(lambda *inputs: attend(*inputs, is_causal=True), query, key, value, mask, gradients=True)
