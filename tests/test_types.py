"""finfo, iinfo and the legacy tensor types."""

import numpy as np
import pytest

import rushlight as torch


@pytest.mark.parametrize("name", ["float16", "float32", "float64", "complex64"])
def test_finfo_agrees_with_numpy(name):
    ours, theirs = torch.finfo(getattr(torch, name)), np.finfo(name)
    for field in "bits", "eps", "max", "min", "tiny", "smallest_normal":
        assert getattr(ours, field) == float(getattr(theirs, field))


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e8m0fnu"])
def test_finfo_of_narrow_types_agrees_with_pytorch(pytorch, name):
    assert repr(torch.finfo(getattr(torch, name))) == repr(pytorch.finfo(getattr(pytorch, name)))


@pytest.mark.parametrize("name", ["uint8", "int8", "int16", "int32", "int64", "uint64"])
def test_iinfo_agrees_with_numpy(name):
    ours, theirs = torch.iinfo(getattr(torch, name)), np.iinfo(name)
    assert (ours.bits, ours.min, ours.max, ours.dtype) == (theirs.bits, theirs.min, theirs.max, name)


def test_the_wrong_kind_of_dtype_is_refused():
    for info, dtype in (torch.finfo, torch.int32), (torch.iinfo, torch.float32), (torch.iinfo, torch.bool):
        with pytest.raises(TypeError):
            info(dtype)


def test_legacy_constructors_take_sizes_or_data():
    assert torch.FloatTensor().shape == (0,)
    assert torch.FloatTensor(2, 3).shape == torch.FloatTensor(torch.Size([2, 3])).shape == (2, 3)
    assert repr(torch.LongTensor([2, 3])) == "tensor([2, 3])"
    assert repr(torch.FloatTensor(np.array([2, 3]))) == "tensor([2., 3.])"
    with pytest.raises(TypeError, match="must be a sequence"):
        torch.FloatTensor(3.5)


def test_legacy_constructors_ignore_the_default_device():
    with torch.device("meta"):
        assert torch.Tensor([1.0]).is_cpu
        assert torch.Tensor(2).is_cpu


def test_isinstance_looks_at_dtype_and_device():
    tensor = torch.ones(1)
    assert isinstance(tensor, torch.FloatTensor)
    assert not isinstance(tensor, (torch.LongTensor, torch.cuda.FloatTensor))
    assert not isinstance(1.0, torch.FloatTensor)


def test_type_names_or_converts():
    tensor = torch.ones(1)
    assert (tensor.type(), tensor.to("meta").type()) == ("torch.FloatTensor", "torch.meta.FloatTensor")
    assert tensor.type(torch.FloatTensor) is tensor
    for target in torch.int64, torch.LongTensor, "torch.LongTensor":
        assert tensor.type(target).dtype == torch.int64
    with pytest.raises(ValueError, match="invalid type"):
        tensor.type("long")


def test_symbolic_helpers_and_control_flow_run_as_plain_python():
    assert (torch.sym_max(3, 2.0), type(torch.sym_max(3, 2.0)), torch.sym_min(3, 2), torch.sym_int(2.9)) == (
        3,
        float,
        2,
        2,
    )
    assert torch.cond(torch.tensor(False), torch.sin, torch.cos, (torch.zeros(()),)).item() == 1
    assert torch.while_loop(lambda x: x < 5, lambda x: (2 * x,), (torch.ones(()),))[0].item() == 8
    assert torch._shape_as_tensor(torch.ones(2, 3)).tolist() == [2, 3]
