import numpy as np
import pytest

import rushlight as torch

TRANSFORMS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]


def signal_for(name, *shape):
    real, imag = np.random.default_rng(shape).standard_normal((2, *shape))
    return real if name in ("rfft", "ihfft") else real + 1j * imag


def assert_close(tensor, expected):
    np.testing.assert_allclose(tensor.numpy(), expected, rtol=1e-10, atol=1e-12, strict=True)


@pytest.mark.parametrize("norm", [None, "forward", "ortho"])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_match_numpy(name, norm):
    array = signal_for(name, 5, 6, 4)
    x = torch.from_numpy(array)
    along_one = getattr(np.fft, name)
    for n, dim in [(None, -1), (3, 0), (9, 1)]:
        assert_close(getattr(torch.fft, name)(x, n, dim, norm), along_one(array, n, dim, norm))
    # In several dimensions, the real side is the last one, and the others are plain complex transforms.
    plain = np.fft.ifft if name.startswith("i") else np.fft.fft
    if name in ("irfft", "hfft"):
        expected = along_one(plain(array, 3, 2, norm), 7, 0, norm)
    else:
        expected = plain(along_one(array, 7, 0, norm), 3, 2, norm)
    for suffix in "2n":
        assert_close(getattr(torch.fft, name + suffix)(x, (3, 7), (2, 0), norm), expected)


def test_a_transform_follows_its_definition():
    array = signal_for("fft", 7)
    matrix = np.exp(-2j * np.pi * np.outer(range(7), range(7)) / 7)
    assert_close(torch.fft.fft(torch.from_numpy(array).conj()), matrix @ array.conj())


@pytest.mark.parametrize("length", [4, 5])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_gradients_are_right_to_second_order(name, length):
    def function(x):
        return getattr(torch.fft, name + "n")(x, (2, length), norm="forward")

    x = torch.from_numpy(signal_for(name, 2, 4)).requires_grad_()
    assert torch.autograd.gradcheck(function, (x,))
    assert torch.autograd.gradgradcheck(function, (x,))


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_results_keep_the_precision_and_the_device(device):
    half = torch.fft.rfft(torch.ones(0, 6, dtype=torch.int32, device=device))
    assert (half.shape, half.dtype, half.device.type) == ((0, 4), torch.complex64, device)
    whole = torch.fft.irfft(torch.ones(4, dtype=torch.complex64, device=device))
    assert (whole.shape, whole.dtype, whole.device.type) == ((6,), torch.float32, device)


@pytest.mark.parametrize("n", [1, 4, 5])
def test_frequencies_and_shifts_match_numpy(n):
    frequencies = torch.fft.fftfreq(n, 0.3, dtype=torch.float64)
    assert_close(frequencies, np.fft.fftfreq(n, 0.3))
    assert_close(torch.fft.rfftfreq(n, 0.3, dtype=torch.float64), np.fft.rfftfreq(n, 0.3))
    assert_close(torch.fft.fftshift(frequencies), np.sort(frequencies.numpy()))
    assert torch.equal(torch.fft.ifftshift(torch.fft.fftshift(frequencies)), frequencies)


def test_stft_transforms_windowed_frames():
    array, window = signal_for("rfft", 40), np.hanning(6)
    padded = np.pad(array, 4, "reflect")
    frames = np.stack([padded[start : start + 8] * np.pad(window, 1) for start in range(0, 41, 3)], 1)
    result = torch.stft(torch.from_numpy(array), 8, 3, 6, torch.from_numpy(window), return_complex=True)
    assert_close(result, np.fft.rfft(frames, axis=0))


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("n_fft", [15, 16])
@pytest.mark.parametrize("name", ["fft", "rfft"])
def test_istft_undoes_stft(name, n_fft, normalized):
    x = torch.from_numpy(signal_for(name, 2, 61))
    options = {"window": torch.hann_window(n_fft, dtype=torch.float64), "normalized": normalized}
    spectra = x.stft(n_fft, return_complex=True, **options)
    assert_close(spectra.istft(n_fft, length=61, return_complex=x.is_complex(), **options), x.numpy())


@pytest.mark.parametrize("sym", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ["bartlett", "blackman", "cosine", "hamming", "hann", "nuttall"]),
        ("exponential", {"tau": 2.0}),
        ("gaussian", {"std": 1.5}),
        ("kaiser", {"beta": 9.0}),
        ("general_cosine", {"a": [0.5, 0.3, 0.2]}),
        ("general_hamming", {"alpha": 0.7}),
    ],
)
def test_windows_match_scipy(name, options, sym):
    reference = getattr(pytest.importorskip("scipy.signal").windows, name)
    for length in [0, 1, 2, 7, 8]:
        window = getattr(torch.signal.windows, name)(length, sym=sym, dtype=torch.float64, **options)
        assert_close(window, reference(length, sym=sym, **options))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: torch.fft.fft(x, 0), r"Invalid number of data points \(0\)"),
        (lambda x: torch.fft.fft(x, norm="unit"), "Invalid normalization mode"),
        (lambda x: torch.fft.fft(x.half()), "Unsupported dtype Half"),
        (lambda x: torch.fft.rfft(x * 1j), "expects a real input"),
        (lambda x: torch.fft.fftn(x, dim=(0, -1)), "must be unique"),
        (lambda x: x.stft(8, window=x[:8]), "requires the return_complex parameter"),
        (lambda x: x.stft(8, window=x[:7], return_complex=True), "size equal to win_length"),
        (lambda x: x.stft(8, window=x[:8], return_complex=True).istft(8, window=x[:8] * 0), "window overlap add min"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(torch.ones(20))
