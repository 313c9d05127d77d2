import random

import numpy as np
import pytest

import rushlight as torch
import rushlight.nn.functional as F

MODES = [
    *[(mode, rank, {}) for mode in ("nearest", "nearest-exact") for rank in (1, 2, 3)],
    *[
        (mode, rank, {"align_corners": aligned})
        for mode, rank in [
            ("linear", 1),
            ("bilinear", 2),
            ("trilinear", 3),
            ("bicubic", 2),
        ]
        for aligned in (False, True)
    ],
    *[(mode, 2, {"antialias": True}) for mode in ("bilinear", "bicubic", "lanczos")],
]


def test_nearest_modes_take_the_left_edge_or_the_centre():
    x = torch.arange(6.0).view(1, 1, 6)
    assert F.interpolate(x, 2).tolist() == [[[0, 3]]]
    assert F.interpolate(x, 2, mode="nearest-exact").tolist() == [[[1, 4]]]
    assert F.interpolate(x, scale_factor=3).tolist() == x.repeat_interleave(3, 2).tolist()


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("size", [(3, 4), (11, 23), (7, 2)])
def test_bilinear_resizing_matches_numpy_along_each_axis(size, aligned):
    torch.manual_seed(0)
    x = torch.randn(2, 3, 7, 9, dtype=torch.float64)
    expected = x.numpy()
    for axis, count in enumerate(size, 2):
        known = np.arange(expected.shape[axis])
        wanted = np.linspace(0, known[-1], count) if aligned else (np.arange(count) + 0.5) * len(known) / count - 0.5
        expected = np.apply_along_axis(lambda line, at=wanted, xs=known: np.interp(at, xs, line), axis, expected)
    for image in (x, x.contiguous(memory_format=torch.channels_last)):
        out = F.interpolate(image, size, mode="bilinear", align_corners=aligned)
        np.testing.assert_allclose(out.numpy(), expected, atol=1e-14)


def test_cubic_weights_are_those_of_keys():
    impulse = torch.tensor([[[[0.0, 0, 1, 0, 0]]]])
    out = F.interpolate(impulse, (1, 9), mode="bicubic", align_corners=True)
    assert out.flatten().tolist() == [0, -3 / 32, 0, 19 / 32, 1, 19 / 32, 0, -3 / 32, 0]


def test_antialiasing_widens_the_filter():
    impulse = torch.zeros(1, 1, 1, 8)
    impulse[..., 3] = 8
    assert F.interpolate(impulse, (1, 4), mode="bilinear", antialias=True).flatten().tolist() == [0, 3, 1, 0]


@pytest.mark.parametrize(("mode", "rank", "options"), MODES)
def test_every_mode_keeps_a_constant_and_has_right_gradients(mode, rank, options):
    def resize(x):
        return F.interpolate(x, (2, 5, 3)[:rank], mode=mode, **options)

    torch.manual_seed(0)
    x = torch.randn(1, 2, *(3, 2, 2)[:rank], dtype=torch.float64, requires_grad=True)
    np.testing.assert_allclose(resize(torch.ones_like(x)).numpy(), 1)
    assert torch.autograd.gradcheck(resize, [x])
    assert torch.autograd.gradgradcheck(resize, [x])


@pytest.mark.parametrize(
    ("mode", "rank", "options", "dtype"),
    [
        *[(*case, "float32") for case in MODES],
        # For float64, which element PyTorch calls the nearest depends on the size and layout of the image.
        *[(*case, "float64") for case in MODES if "nearest" not in case[0]],
        *[(*case, "uint8") for case in MODES if case[1] == 2],
    ],
)
def test_every_mode_matches_pytorch(pytorch, mode, rank, options, dtype):
    rng = random.Random(0)
    for case in range(20):
        x = np.random.default_rng(case).integers(256, size=(2, 3, *(rng.randint(3, 90 // rank) for _ in range(rank))))
        target = {"size": [rng.randint(1, 120 // rank) for _ in range(rank)]}
        if case % 2 == 1:
            target = {"scale_factor": [rng.choice([0.4, 0.75, 1.0, 1.5, 2.0, 2.7]) for _ in range(rank)]}
        ours, theirs = (
            t.nn.functional.interpolate(t.from_numpy(x.astype(dtype)), mode=mode, **target, **options).numpy()
            for t in (torch, pytorch)
        )
        tolerance = {"float32": 1e-3, "float64": 1e-11, "uint8": 0}[dtype]
        np.testing.assert_allclose(ours.astype(float), theirs, 0, tolerance, err_msg=f"{x.shape} {target}")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.interpolate(x, 0), "sizes should be greater than 0"),
        (lambda x: F.interpolate(x[:, :0], 3), "Non-empty 4D data tensor"),
        (lambda x: F.interpolate(x, scale_factor=1e30), "overflow"),
        (lambda x: F.interpolate(x.long(), 3), "not implemented for 'Long'"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(torch.ones(2, 4, 5, 5))
