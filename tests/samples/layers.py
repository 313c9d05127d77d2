"""Normalisation, convolution, pooling and resampling."""

import math

import numpy as np
from scipy import special

from .table import call, constant, op, positive, x

ROWS = [call(x(2, 19), -1), call(x(2, 3, 4), 1)]
op("softmax _safe_softmax", "f", special.softmax, *ROWS)
op("log_softmax", "f", special.log_softmax, *ROWS)


def standardised(a, axes, eps):
    return (a - a.mean(axes, keepdims=True)) / np.sqrt(a.var(axes, keepdims=True) + eps)


def layer_norm(a, shape, weight=1, bias=0, eps=1e-5):
    return standardised(a, tuple(range(-len(shape), 0)), eps) * weight + bias


def batch_norm(a, weight, bias, mean, variance, training, momentum, eps, cudnn=False, axes=(0, 2)):
    result = standardised(a, axes, eps) if training else (a - mean[:, None]) / np.sqrt(variance[:, None] + eps)
    return result * weight[:, None] + bias[:, None]


def group_norm(a, groups, weight, bias):
    return standardised(a.reshape(len(a), groups, -1), 2, 1e-5).reshape(a.shape) * weight[:, None] + bias[:, None]


op("layer_norm", "f", layer_norm, call(x(2, 19), (19,)), call(x(2, 3, 4), (3, 4), x(3, 4), x(3, 4), 0.1))
op(
    "rms_norm",
    "f",
    lambda a, shape, w, eps: a * w / np.sqrt((a * a).mean(-1, keepdims=True) + eps),
    call(x(2, 19), (19,), x(19), 0.1),
)
CHANNELS = [
    call(x(2, 3, 4), x(3), x(3), None, None, True, 0.1, 1e-5, False),
    call(x(2, 3, 4), x(3), x(3), constant(x(3)), constant(positive(3)), False, 0.1, 1e-5, False),
]
op("batch_norm", "f", batch_norm, *CHANNELS)
op(
    "batch_norm_update_stats",
    "d",
    lambda a, *_: (a.mean((0, 2)), a.var((0, 2))),
    call(x(2, 3, 4), None, None, 0.25),
    has_gradient=False,
)
op("instance_norm", "f", lambda *args: batch_norm(*args, axes=2), *CHANNELS)
op("group_norm", "f", group_norm, call(x(2, 4, 3), 2, x(4), x(4)))


def windows(a, kernel, stride, padding, dilation=1, fill=0):
    """A batch of images as (batch, channel, *position, *place in the window)."""
    dims = a.ndim - 2
    kernel, stride, padding, dilation = (np.broadcast_to(each, dims) for each in (kernel, stride, padding, dilation))
    padded = np.pad(a, [(0, 0), (0, 0), *((p, p) for p in padding)], constant_values=fill)
    every = np.lib.stride_tricks.sliding_window_view(padded, (kernel - 1) * dilation + 1, tuple(range(2, a.ndim)))
    return every[(..., *(slice(None, None, step) for step in (*stride, *dilation)))]


def flat_windows(a, *args, **kwargs):
    result = windows(a, *args, **kwargs)
    return result.reshape(*result.shape[: a.ndim], -1)


def convolution(a, weight, bias, stride, padding, dilation, groups):
    patches = flat_windows(a, weight.shape[2:], stride, padding, dilation)
    pairs = zip(np.split(patches, groups, 1), np.split(weight.reshape(*weight.shape[:2], -1), groups), strict=True)
    result = np.concatenate([np.einsum("nc...k,ock->n...o", part, filters) for part, filters in pairs], -1)
    return np.moveaxis(result + bias, -1, 1)


def transposed_convolution(a, weight, bias, stride, padding, output_padding, groups, dilation):
    """A convolution, with mirrored filters, of the input spread out among zeros."""
    spread = np.zeros((*a.shape[:2], *((np.array(a.shape[2:]) - 1) * stride + 1 + output_padding)), a.dtype)
    spread[(..., *(slice(None, size * step, step) for size, step in zip(a.shape[2:], stride, strict=True)))] = a
    filters = np.concatenate([part.swapaxes(0, 1) for part in np.split(weight, groups)])
    margin = (np.array(weight.shape[2:]) - 1) * dilation - padding
    return convolution(spread, np.flip(filters, tuple(range(2, a.ndim))), bias, 1, margin, dilation, groups)


def im2col(a, kernel, dilation, padding, stride):
    patches = np.moveaxis(flat_windows(a, kernel, stride, padding, dilation), -1, 2)
    return patches.reshape(len(a), a.shape[1] * math.prod(kernel), -1)


def col2im(columns, size, kernel, *geometry):
    shape = (len(columns), columns.shape[1] // math.prod(kernel), *size)
    sums = np.zeros(math.prod(shape) + 1, columns.dtype)  # The first is for the padding.
    np.add.at(sums, im2col(np.arange(1, len(sums)).reshape(shape), kernel, *geometry), columns)
    return sums[1:].reshape(shape)


def max_pool(a, *geometry):
    patches = flat_windows(a, *geometry, fill=-np.inf)
    places = flat_windows(np.broadcast_to(np.arange(a[0, 0].size).reshape(a.shape[2:]), a.shape), *geometry)
    return patches.max(-1), np.take_along_axis(places, patches.argmax(-1, keepdims=True), -1)[..., 0]


def avg_pool(a, kernel, stride, padding, ceil_mode=False, counts_padding=True):
    return np.nanmean(flat_windows(a, kernel, stride, padding, fill=0 if counts_padding else np.nan), -1)


def adaptive(reduce, a, sizes):
    for dim, size in enumerate(sizes, 2):
        bounds = [(i * a.shape[dim] // size, -(-(i + 1) * a.shape[dim] // size)) for i in range(size)]
        a = np.stack([reduce(a.take(range(*bound), dim), dim) for bound in bounds], dim)
    return a


def max_unpool(a, indices, size, *_):
    planes = np.zeros((*a.shape[:2], math.prod(size)))
    np.put_along_axis(planes, indices.reshape(*a.shape[:2], -1), a.reshape(*a.shape[:2], -1), 2)
    return planes.reshape(*a.shape[:2], *size)


for dims in (1, 2, 3):
    image, kernel, stride, padding, dilation = (
        each[-dims:] for each in ((3, 4, 5), (2, 3, 2), (1, 1, 2), (0, 1, 1), (1, 1, 2))
    )
    geometry = (kernel, stride, padding)
    op(
        f"conv{dims}d",
        "fc",
        convolution,
        *(
            call(x(2, 2, *image), x(4, 2 // groups, *kernel), x(4), stride, padding, dilation, groups)
            for groups in (1, 2)
        ),
    )
    extra = (0, 0, 1)[-dims:]
    op(
        f"conv_transpose{dims}d",
        "fc",
        transposed_convolution,
        call(x(1, 4, *image), x(4, 1, *kernel), x(2), stride, padding, extra, 2, dilation),
    )
    op(f"max_pool{dims}d", "d", lambda *args: max_pool(*args)[0], call(x(1, 2, *image), *geometry, dilation))
    op(f"max_pool{dims}d_with_indices", "d", max_pool, call(x(1, 2, *image), *geometry, dilation))
    op(
        f"avg_pool{dims}d",
        "d",
        avg_pool,
        call(x(1, 2, *image), *geometry),
        call(x(1, 2, *image), *geometry, False, False),
    )
    op(
        f"adaptive_avg_pool{dims}d",
        "f",
        lambda *args: adaptive(np.mean, *args),
        call(x(1, 2, *image), (2, 5, 3)[-dims:]),
    )
    op(
        f"adaptive_max_pool{dims}d",
        "d",
        lambda *args: (adaptive(np.max, *args),),
        call(x(1, 2, *image), (2, 5, 3)[-dims:]),
    )
op("im2col", "fc", im2col, call(x(2, 2, 4, 5), (3, 2), (1, 2), (1, 1), (1, 2)))
op("col2im", "fc", col2im, call(x(2, 12, 12), (4, 5), (3, 2), (1, 2), (1, 1), (1, 2)))
PEAKS = np.array([[[[0, 3], [13, 10]]]])
op("max_unpool2d", "f", max_unpool, call(x(1, 1, 2, 2), PEAKS, (4, 4)))
op("max_unpool3d", "f", max_unpool, call(x(1, 1, 1, 2, 2), PEAKS[None], (1, 4, 4), (1, 2, 2), (0, 0, 0)))


def triangle(t):
    return np.maximum(1 - abs(t), 0)


def cubic(t, a=-0.75):
    t = abs(t)
    return np.where(t < 1, (a + 2) * t**3 - (a + 3) * t**2 + 1, a * (t - 1) * (t - 2) ** 2 * (t < 2))


def resampled(weights):
    """`weights(inputs, outputs, *options)` is the matrix that resamples one dimension."""

    def reference(a, sizes, *options):
        for dim, size in enumerate(sizes, 2):
            a = np.moveaxis(np.tensordot(weights(a.shape[dim], size, *options), a, (1, dim)), 0, dim)
        return a

    return reference


def nearest(shift):
    return resampled(lambda n, m: np.eye(n)[((np.arange(m) + shift) * n / m).astype(int)])


def interpolated(kernel):
    def weights(n, m, align_corners):
        centres = np.linspace(0, n - 1, m) if align_corners else (np.arange(m) + 0.5) * n / m - 0.5
        taps = np.arange(-2, n + 2)
        return kernel(centres[:, None] - taps) @ np.eye(n)[taps.clip(0, n - 1)]

    return resampled(weights)


def antialiased(kernel):
    def weights(n, m, align_corners):
        result = kernel(((np.arange(m)[:, None] + 0.5) * n / m - 0.5 - np.arange(n)) / max(n / m, 1))
        return result / result.sum(1, keepdims=True)

    return resampled(weights)


for dims, linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    images, sizes = x(1, 2, *(2, 5, 3)[-dims:]), (3, 3, 7)[-dims:]
    op(f"upsample_nearest{dims}d", "f", nearest(0), call(images, sizes))
    op(f"_upsample_nearest_exact{dims}d", "f", nearest(0.5), call(images, sizes))
    op(f"upsample_{linear}{dims}d", "f", interpolated(triangle), call(images, sizes, False), call(images, sizes, True))
RESIZE = (x(1, 2, 7, 3), (3, 5))
op("upsample_bicubic2d", "f", interpolated(cubic), call(*RESIZE, False), call(*RESIZE, True))
op("_upsample_bilinear2d_aa", "d", antialiased(triangle), call(*RESIZE, False))
op("_upsample_bicubic2d_aa", "d", antialiased(lambda t: cubic(t, -0.5)), call(*RESIZE, False))
op(
    "_upsample_lanczos2d_aa",
    "d",
    antialiased(lambda t: np.sinc(t) * np.sinc(t / 3) * (abs(t) < 3)),
    call(*RESIZE, False),
)


def grid_sample(a, grid, interpolation, padding, align_corners):
    result = a
    for sizes_left, coordinate in enumerate(np.moveaxis(grid, -1, 0)):
        n = a.shape[-1 - sizes_left]
        centres = (coordinate + 1) / 2 * (n - 1) if align_corners else ((coordinate + 1) * n - 1) / 2
        centres = centres.clip(0, n - 1) if padding == BORDER else centres
        weights = (triangle, lambda t: abs(t) < 0.5, cubic)[interpolation](
            centres.reshape(len(a), -1, 1) - np.arange(n)
        )
        result = np.einsum("n...ip,npi->n...p" if sizes_left else "n...i,npi->n...p", result, weights)
    return result.reshape(*a.shape[:2], *grid.shape[1:-1])


def affine_grid(theta, size, align_corners):
    rows, columns = (np.linspace(-1, 1, n) * (1 if align_corners else (n - 1) / n) for n in size[2:])
    return np.stack([*np.meshgrid(columns, rows), np.ones(size[2:])], -1) @ theta.swapaxes(1, 2)[:, None]


ZEROS, BORDER = range(2)
GRID_MODES = [(0, ZEROS, False), (0, BORDER, True), (1, ZEROS, True)]
PLANE, VOLUME = (
    (x(2, 2, 3, 4), x(2, 2, 3, 2, low=-1.2, high=1.2)),
    (x(1, 2, 2, 3, 4), x(1, 2, 1, 3, 3, low=-1.2, high=1.2)),
)
op(
    "grid_sampler grid_sampler_2d",
    "d",
    grid_sample,
    *(call(*PLANE, *mode) for mode in [*GRID_MODES, (2, ZEROS, False)]),
)
op("grid_sampler_3d", "d", grid_sample, *(call(*VOLUME, *mode) for mode in GRID_MODES))
op("affine_grid_generator", "f", affine_grid, *(call(x(2, 2, 3), (2, 1, 3, 4), align) for align in (False, True)))
op(
    "convolution",
    "f",
    lambda *args: convolution(*args[:6], args[8]),
    call(x(2, 2, 5), x(4, 1, 2), x(4), (2,), (1,), (1,), False, (0,), 2),
)


def norm_except_dim(a, p, dim):
    return np.linalg.vector_norm(a, ord=p, axis=tuple(d for d in range(a.ndim) if d != dim), keepdims=True)


op("norm_except_dim", "f", norm_except_dim, call(x(2, 3, 4), 3, 1))
op("_weight_norm", "f", lambda v, g, dim: g * v / norm_except_dim(v, 2, dim), call(x(2, 3, 4), x(2, 1, 1), 0))
RUNNING = (x(2, 3, 4), x(3), x(3), constant(x(3)), constant(positive(3)))
op(
    "_native_batch_norm_legit",
    "f",
    lambda *args: (batch_norm(*args),),
    call(*RUNNING, False, 0.1, 1e-5),
    public_results=1,
)
op(
    "_native_batch_norm_legit_no_training",
    "f",
    lambda *args: (batch_norm(*args[:5], False, *args[5:]),),
    call(*RUNNING, 0.1, 1e-5),
    public_results=1,
)


def lstm_update(gates, cell):
    write, keep, _, show = np.split(1 / (1 + np.exp(-gates)), 4, -1)
    cell = keep * cell + write * np.tanh(np.split(gates, 4, -1)[2])
    return show * np.tanh(cell), cell


op("_lstm_update _fused_lstm_update", "f", lstm_update, call(x(2, 12), x(2, 3)), call(x(76), x(19)))
