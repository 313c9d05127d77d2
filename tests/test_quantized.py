import copy
import io

import numpy as np
import pytest

import rushlight as torch


def per_tensor(library=torch):
    return library.quantize_per_tensor(library.arange(24.0).view(2, 3, 4) / 7, 0.1, 3, library.quint8)


def per_channel(library=torch):
    scales, zero_points = library.tensor([0.1, 0.2, 0.5]), library.tensor([0, -5, 9])
    return library.quantize_per_channel(library.arange(24.0).view(2, 3, 4) / 7, scales, zero_points, 1, library.qint8)


@pytest.mark.parametrize(
    ("dtype", "lowest", "highest"),
    [(torch.quint8, 0, 255), (torch.qint8, -128, 127), (torch.qint32, -(2**31), 2**31 - 1)],
)
def test_quantizing_rounds_ties_to_even_and_saturates(dtype, lowest, highest):
    q = torch.quantize_per_tensor(torch.tensor([0.25, 0.75, -0.3, 1e30, -1e30]), 0.5, 3, dtype)
    assert (q.is_quantized, q.dtype, q.q_scale(), q.q_zero_point()) == (True, dtype, 0.5, 3)
    assert q.int_repr().tolist() == [3, 5, 2, highest, lowest]
    assert q.dequantize().tolist() == np.float32([0, 1, -0.5, (highest - 3) / 2, (lowest - 3) / 2]).tolist()


def test_each_channel_has_its_own_step():
    q = per_channel()
    error = (q.dequantize() - torch.arange(24.0).view(2, 3, 4) / 7).abs().amax((0, 2))
    assert q.qscheme() is torch.per_channel_affine
    assert (error <= q.q_per_channel_scales() / 2).all()
    assert (error > q.q_per_channel_scales() / 4).all()


def test_fake_quantization_rounds_and_passes_the_gradient_of_what_it_does_not_clamp():
    x = torch.tensor([[-2.0, 0.3, 0.8, 9.0]] * 2, requires_grad=True)
    y = torch.fake_quantize_per_channel_affine(x, torch.tensor([0.5, 2.0]), torch.tensor([1, 3]), 0, 0, 7)
    y.sum().backward()
    assert y.tolist() == [[-0.5, 0.5, 1, 3], [-2, 0, 0, 8]]
    assert x.grad.tolist() == [[0, 1, 1, 0], [1, 1, 1, 1]]
    assert torch.equal(torch.fake_quantize_per_tensor_affine(x[0], 0.5, 1, 0, 7), y[0])


@pytest.mark.parametrize("make", [per_tensor, per_channel])
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1],
        lambda x: x[:, 2],
        lambda x: x[None, :, ::-2, 1:],
        lambda x: x.permute(2, 0, 1),
        lambda x: x.transpose(1, 2)[0].t(),
        lambda x: x.view(2, 3, 2, 2),
        lambda x: x[:1].expand(5, 3, 4),
    ],
)
def test_views_share_the_integers_and_keep_their_meaning(make, view):
    q = make()
    result = view(q)
    assert result._base is q
    assert torch.equal(result.dequantize(), view(q.dequantize()))
    assert torch.equal(result.contiguous().dequantize(), result.dequantize())
    q[...] = 1
    assert (result == 1).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: torch.quantize_per_tensor(torch.ones(1), 1, 256, torch.quint8), RuntimeError, "zero_point 256"),
        (lambda: torch.quantize_per_tensor(torch.ones(1), 1, 0, torch.uint8), RuntimeError, "expected torch.quint8"),
        (lambda: torch.quantize_per_tensor(torch.ones(1).double(), 1, 0, torch.qint8), RuntimeError, "Float Tensor"),
        (lambda: per_tensor() + per_tensor(), NotImplementedError, "aten.add.*dequantize"),
        (lambda: per_tensor().float(), NotImplementedError, "dequantize"),
        (lambda: per_channel().view(-1), NotImplementedError, "merge the channels"),
        (lambda: per_channel().q_scale(), RuntimeError, "per_tensor_affine"),
        (lambda: torch.zeros(1, dtype=torch.qint8), TypeError, "dtype"),
    ],
)
def test_what_is_wrong_or_unsupported_raises(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("make", [per_tensor, per_channel])
def test_copies_and_checkpoints_keep_the_integers_and_the_scales(make):
    q, file = make(), io.BytesIO()
    torch.save(q, file)
    for twin in (q.clone(), copy.deepcopy(q), torch.load(io.BytesIO(file.getvalue()))):
        assert twin.data_ptr() != q.data_ptr()
        assert repr(twin) == repr(q)


@pytest.mark.parametrize("make", [per_tensor, per_channel])
@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_values_text_and_checkpoints_are_pytorchs(pytorch, make):
    ours, theirs = make(), make(pytorch)
    assert ours.int_repr().tolist() == theirs.int_repr().tolist()
    assert repr(ours) == repr(theirs)
    for writer, tensor, reader in ((torch, ours, pytorch), (pytorch, theirs, torch)):
        writer.save(tensor, file := io.BytesIO())
        assert repr(reader.load(io.BytesIO(file.getvalue()))) == repr(ours)
