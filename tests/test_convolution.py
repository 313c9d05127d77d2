import itertools
import random

import numpy as np
import pytest

import rushlight as torch
import rushlight.nn.functional as F

FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}


def array(tensor):
    return tensor.detach().double().numpy()


def tap_slices(taps, outputs, stride, dilation):
    for tap in np.ndindex(*taps):
        steps = zip(tap, outputs, stride, dilation, strict=True)
        yield (
            (..., *tap),
            (..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, n, s, d in steps)),
        )


def reference(x, weight, grad, stride, padding, dilation, groups):
    """The output, and the gradients of x and weight, one tap at a time."""
    padded = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)])
    grouped = padded.reshape(len(x), groups, -1, *padded.shape[2:])
    filters = weight.reshape(groups, -1, *weight.shape[1:])
    grads = grad.reshape(len(x), groups, -1, *grad.shape[2:])
    out, x_grad, weight_grad = (
        np.zeros_like(grads),
        np.zeros_like(grouped),
        np.zeros_like(filters),
    )
    axes = "dhw"[: len(stride)]
    for tap, window in tap_slices(weight.shape[2:], grad.shape[2:], stride, dilation):
        out += np.einsum(f"ngi{axes},goi->ngo{axes}", grouped[window], filters[tap])
        x_grad[window] += np.einsum(f"ngo{axes},goi->ngi{axes}", grads, filters[tap])
        weight_grad[tap] = np.einsum(f"ngo{axes},ngi{axes}->goi", grads, grouped[window])
    inside = (
        ...,
        *(slice(p, p + n) for p, n in zip(padding, x.shape[2:], strict=True)),
    )
    return (
        out.reshape(grad.shape),
        x_grad[inside].reshape(x.shape),
        weight_grad.reshape(weight.shape),
    )


def whole_numbers(shape, rng, dtype):
    """Small whole numbers, whose sums are exact in any order, in one of several layouts."""
    numbers = torch.randint(-3, 4, (*shape[:-1], 2 * shape[-1])).to(dtype)[..., ::2]
    formats = [
        None,
        torch.contiguous_format,
        FORMATS.get(len(shape), torch.contiguous_format),
    ]
    chosen = rng.choice(formats)
    return numbers if chosen is None else numbers.contiguous(memory_format=chosen)


def random_case(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rank = rng.choice([1, 2, 2, 3])
    taps, stride, padding, dilation = (
        [rng.choice(choices) for _ in range(rank)]
        for choices in ([1, 2, 3, 3, 5], [1, 1, 2, 3], [0, 0, 1, 3], [1, 1, 1, 2, 4])
    )
    if seed % 7 == 0:
        taps, stride, padding = [1] * rank, [1] * rank, [0] * rank
    spare = [rng.randrange(rng.choice([2, (300, 30, 6)[rank - 1]])) for _ in range(rank)]
    sizes = [max((k - 1) * d + 1 - 2 * p, 1) + n for k, d, p, n in zip(taps, dilation, padding, spare, strict=True)]
    groups, inputs, outputs = rng.choice(
        [
            (1, 3, 8),
            (1, 17, 19),
            (1, 1, 7),
            (2, 9, 3),
            (3, 2, 1),
            (19, 1, 1),
            (4, 1, 2),
            (1, 26, 9),
            (2, 8, 10),
            (32, 1, 1),
        ]
    )
    dtype = rng.choice([torch.float32, torch.float64])
    x = whole_numbers([rng.choice([1, 2, 5]), groups * inputs, *sizes], rng, dtype)
    weight = whole_numbers([groups * outputs, inputs, *taps], rng, dtype)
    return (
        rng,
        x,
        weight,
        {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups},
    )


@pytest.mark.parametrize("seed", range(150))
def test_convolution_its_transpose_and_its_gradients_are_exact(seed):
    rng, x, weight, geometry = random_case(seed)
    rank = x.dim() - 2
    bias = whole_numbers([len(weight)], rng, x.dtype)
    inputs = [tensor.requires_grad_() for tensor in (x, weight, bias)]
    out = getattr(F, f"conv{rank}d")(*inputs, **geometry)
    grad = whole_numbers(out.shape, rng, x.dtype)
    gradients = torch.autograd.grad(out, inputs, grad)

    expected, x_grad, weight_grad = reference(array(x), array(weight), array(grad), **geometry)
    np.testing.assert_array_equal(array(out), expected + array(bias).reshape(-1, *[1] * rank))
    np.testing.assert_array_equal(array(gradients[0]), x_grad)
    np.testing.assert_array_equal(array(gradients[1]), weight_grad)
    np.testing.assert_array_equal(array(gradients[2]), array(grad).sum((0, *range(2, 2 + rank))))

    steps = zip(
        x.shape[2:],
        weight.shape[2:],
        geometry["stride"],
        geometry["padding"],
        geometry["dilation"],
        strict=True,
    )
    unread = [(n + 2 * p - d * (k - 1) - 1) % s for n, k, s, p, d in steps]
    bias = whole_numbers([x.shape[1]], rng, x.dtype)
    transposed = getattr(F, f"conv_transpose{rank}d")(grad, weight, bias, output_padding=unread, **geometry)
    np.testing.assert_array_equal(array(transposed), x_grad + array(bias).reshape(-1, *[1] * rank))


@pytest.mark.parametrize("seed", range(30))
def test_wide_3x3_convolutions_are_exact_too(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    inputs, outputs = rng.choice([(16, 16), (48, 32), (16, 80), (144, 16)])
    x = whole_numbers([rng.choice([1, 3, 11]), inputs, rng.randint(6, 19), rng.randint(6, 19)], rng, torch.float32)
    weight, bias = (whole_numbers(shape, rng, x.dtype) for shape in ([outputs, inputs, 3, 3], [outputs]))
    padding = [rng.randint(0, 3), rng.randint(0, 3)]
    results = []
    for dtype in (torch.float32, torch.float64):  # Only float32 takes Winograd's method.
        leaves = [tensor.detach().to(dtype).requires_grad_() for tensor in (x, weight)]
        out = F.conv2d(*leaves, bias.to(dtype), padding=padding)
        results.append([array(t) for t in (out, *torch.autograd.grad(out, leaves, out.detach() % 5))])
    for single, double in zip(*results, strict=True):
        np.testing.assert_array_equal(single, double)


@pytest.mark.parametrize(
    ("shape", "weight_shape", "stride", "padding", "groups"),
    [
        ((1, 16, 171, 160), (16, 16, 3, 3), [1, 1], [1, 1], 1),
        ((2, 2, 401, 300), (2, 1, 3, 2), [1, 1], [90, 0], 2),
        ((1, 2, 200001), (30, 2, 4), [3], [2], 1),
    ],
)
def test_images_that_are_cut_into_bands_have_no_seams(shape, weight_shape, stride, padding, groups):
    torch.manual_seed(0)
    x, weight = (torch.randint(-3, 4, sizes).float().requires_grad_() for sizes in (shape, weight_shape))
    out = getattr(F, f"conv{len(stride)}d")(x, weight, None, stride, padding, 1, groups)
    out.backward(out.detach())
    expected, x_grad, _ = reference(array(x), array(weight), array(out), stride, padding, [1] * len(stride), groups)
    np.testing.assert_array_equal(array(out), expected)
    np.testing.assert_array_equal(array(x.grad), x_grad)


@pytest.mark.parametrize("special", [np.inf, np.nan, 2.0**127])
def test_an_extreme_pixel_reaches_only_its_own_windows(special):
    x, weight = torch.zeros(1, 16, 20, 20), torch.ones(16, 16, 3, 3, requires_grad=True)
    x[0, 0, 5, 6] = special
    expected = np.zeros((1, 16, 20, 20), np.float32)
    expected[..., 4:7, 5:8] = special
    out = F.conv2d(x, weight, padding=1)
    out.backward(torch.ones_like(out))
    np.testing.assert_array_equal(array(out), expected)
    np.testing.assert_array_equal(array(weight.grad[:, 0]), special)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.int64, torch.int16, torch.uint8])
def test_other_dtypes_round_or_wrap_the_exact_sum_once(dtype):
    torch.manual_seed(0)
    x, weight, bias = (torch.randint(9, shape) for shape in [(2, 4, 7, 9), (6, 2, 3, 3), (6,)])
    exact = F.conv2d(x.double(), weight.double(), bias.double(), 2, 1, 1, 2).long()
    out = F.conv2d(x.to(dtype), weight.to(dtype), bias.to(dtype), 2, 1, 1, 2)
    assert out.dtype == dtype
    assert out.tolist() == exact.to(dtype).tolist()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("size", [3, 13])
def test_a_half_precision_1x1_convolution_rounds_once(dtype, memory_format, size):
    torch.manual_seed(0)
    x, weight, bias = (torch.randint(9, shape) for shape in [(2, 71, size, size), (19, 71, 1, 1), (19,)])
    out = F.conv2d(x.to(dtype, memory_format=memory_format), weight.to(dtype), bias.to(dtype))
    assert out.is_contiguous(memory_format=memory_format)
    assert torch.equal(out, F.conv2d(x.double(), weight.double(), bias.double()).to(dtype))


@pytest.mark.parametrize(("taps", "groups"), [(1, 1), (3, 1), (5, 2), (3, 16)])
def test_operands_may_lie_at_any_address(taps, groups):
    def misaligned(tensor):
        memory = bytearray(b"\0" + tensor.numpy().tobytes())
        return torch.frombuffer(memory, dtype=tensor.dtype, offset=1).view(tensor.shape)

    torch.manual_seed(0)
    x, weight, bias = torch.randn(2, 16, 12, 12), torch.randn(16, 16 // groups, taps, taps), torch.randn(16)
    for convolve in (F.conv2d, F.conv_transpose2d):
        expected = convolve(x, weight, bias, groups=groups)
        assert torch.equal(convolve(*map(misaligned, (x, weight, bias)), groups=groups), expected)


def test_complex_convolution_matches_numpy():
    torch.manual_seed(0)
    x, weight, bias = (torch.randn(shape, dtype=torch.complex128) for shape in [(1, 9), (1, 1, 3), (1,)])
    expected = np.convolve(x.numpy()[0], weight.numpy()[0, 0, ::-1], "valid") + bias.item()
    np.testing.assert_allclose(F.conv1d(x, weight, bias).numpy()[0], expected)


@pytest.mark.parametrize(("taps", "dilation"), list(itertools.product([1, 2, 3, 4], [1, 2, 3])))
def test_same_padding_puts_the_odd_element_at_the_end(taps, dilation):
    x, weight = (
        torch.randint(9, (2, 3, 11)).float(),
        torch.randint(9, (4, 3, taps)).float(),
    )
    total = dilation * (taps - 1)
    expected = F.conv1d(
        F.pad(x, (total // 2, total - total // 2)),
        weight,
        padding="valid",
        dilation=dilation,
    )
    assert F.conv1d(x, weight, padding="same", dilation=dilation).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "convolve",
    [
        lambda x, w, b: F.conv2d(x, w, b, (2, 1), (1, 0), (1, 2), 2),
        lambda x, w, b: F.conv2d(x[0], w, b, padding="same", groups=2),
        lambda x, w, b: F.conv_transpose2d(x, w, b, (2, 1), (0, 1), 1, 2, (1, 2)),
        lambda x, w, b: F.fold(F.unfold(x, 2, (1, 2), 1, (2, 1)) ** 2, (3, 4), 2, (1, 2), 1, (2, 1)) * w.sum() * b[0],
    ],
)
def test_gradients_are_right_to_second_order(convolve):
    torch.manual_seed(0)
    inputs = [
        torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(1, 4, 3, 4), (4, 2, 2, 2), (4,)]
    ]
    assert torch.autograd.gradcheck(convolve, inputs)
    assert torch.autograd.gradgradcheck(convolve, inputs)


@pytest.mark.parametrize(("images", "groups"), [(1, 1), (3, 1), (8, 2), (4, 16)])
def test_results_do_not_depend_on_the_thread_count(images, groups):
    torch.manual_seed(0)
    x = torch.randn(images, 16, 30, 30, requires_grad=True)
    weight = torch.randn(32, 16 // groups, 3, 3, requires_grad=True)
    before = torch.get_num_threads()
    results = []
    try:
        for threads in (1, 2, 3):
            torch.set_num_threads(threads)
            out = F.conv2d(x, weight, padding=1, groups=groups)
            results.append([array(t).tobytes() for t in (out, *torch.autograd.grad(out, (x, weight), out))])
    finally:
        torch.set_num_threads(before)
    assert results[0] == results[1] == results[2]


def test_a_channels_last_input_or_weight_gives_a_channels_last_output():
    x, weight = torch.ones(2, 3, 5, 5), torch.ones(4, 3, 2, 2)
    assert F.conv2d(x, weight).is_contiguous()
    assert F.conv2d(x.to(memory_format=torch.channels_last), weight).stride() == (
        64,
        1,
        16,
        4,
    )
    assert F.conv2d(x, weight.to(memory_format=torch.channels_last)).stride() == (
        64,
        1,
        16,
        4,
    )


def test_an_empty_batch_gives_zero_gradients():
    x, weight = (
        torch.ones(0, 3, 5, 5, requires_grad=True),
        torch.ones(4, 3, 2, 2, requires_grad=True),
    )
    out = F.conv2d(x, weight)
    out.sum().backward()
    assert (out.shape, x.grad.shape) == ((0, 4, 4, 4), x.shape)
    assert not weight.grad.any()


def test_a_huge_stride_and_dilation_take_no_memory():
    x, weight = torch.ones(1, 2, 3, 3), torch.ones(1, 2, 3, 3)
    assert F.conv2d(x, weight, padding=10**9, dilation=10**9).tolist() == [[[[2] * 3] * 3]]
    assert F.conv2d(x, weight, padding=10**9, stride=10**9).tolist() == [[[[0, 0, 0], [0, 18, 0], [0, 0, 0]]]]


def test_unfolded_patches_times_the_filters_are_the_convolution():
    x, weight = (
        torch.randint(9, (2, 3, 7, 8)).float(),
        torch.randint(9, (4, 3, 2, 3)).float(),
    )
    geometry = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}
    product = weight.flatten(1) @ F.unfold(x, (2, 3), **geometry)
    assert product.tolist() == F.conv2d(x, weight, **geometry).flatten(2).tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"input": torch.ones(5, 5)},
            r"Expected 3D \(unbatched\) or 4D \(batched\) input to conv2d",
        ),
        ({"weight": torch.ones(6, 3, 3, 3)}, "to have 3 channels, but got 4 channels"),
        ({"weight": torch.ones(6, 4, 3, 3).double()}, "should be the same"),
        ({"weight": torch.ones(6, 4, 0, 3)}, "kernel size should be greater than zero"),
        ({"bias": torch.ones(5)}, "bias to be 1-dimensional with 6 elements"),
        ({"groups": 4}, "divisible by 4"),
        ({"stride": 0}, "non-positive stride"),
        ({"stride": (1, 1, 1)}, "a list of 2 values"),
        ({"padding": -1}, "negative padding"),
        ({"padding": 2**62}, "out of range"),
        ({"padding": "full"}, "Invalid padding string"),
        ({"padding": "same", "stride": 2}, "not supported for strided"),
        ({"dilation": 3}, r"\(5 x 5\). Kernel size: \(7 x 7\)"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(RuntimeError, match=message):
        F.conv2d(
            **{
                "input": torch.ones(2, 4, 5, 5),
                "weight": torch.ones(6, 4, 3, 3),
                **arguments,
            }
        )
