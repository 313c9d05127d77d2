import math
import random

import pytest

import rushlight as torch


@pytest.fixture(autouse=True)
def default_options():
    yield
    torch.set_printoptions(profile="default")


class Marked(torch.Tensor):
    pass


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: torch.tensor(3), "tensor(3)"),
        (lambda: torch.tensor([1.0, math.nan, -math.inf]), "tensor([1., nan, -inf])"),
        (lambda: torch.tensor([-1.5, math.nan, 0]), "tensor([-1.5000,     nan,  0.0000])"),
        (lambda: torch.tensor([1001.0, 1]), "tensor([1.0010e+03, 1.0000e+00])"),
        (lambda: torch.tensor([1 + 2j, 10 - 100j]), "tensor([ 1.+2.j, 10.-100.j])"),
        (lambda: torch.tensor([[True], [False]]), "tensor([[ True],\n        [False]])"),
        (lambda: torch.arange(2000), "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])"),
        (lambda: torch.empty(0, 3, dtype=torch.int64), "tensor([], size=(0, 3), dtype=torch.int64)"),
        (lambda: torch.empty(2, device="meta"), "tensor(..., device='meta', size=(2,))"),
        (lambda: torch.ones(1, requires_grad=True).exp(), "tensor([2.7183], grad_fn=<ExpBackward0>)"),
        (lambda: torch.nn.Parameter(torch.ones(1)), "Parameter containing:\ntensor([1.], requires_grad=True)"),
        (lambda: torch.ones(2, 1).as_subclass(Marked), "Marked([[1.],\n        [1.]])"),
    ],
)
def test_repr(make, text):
    assert repr(make()) == text


def test_options_last_until_a_profile_resets_them():
    tensor = torch.arange(11) / 3
    torch.set_printoptions(precision=1, threshold=5, edgeitems=1)
    assert str(tensor) == "tensor([0.0,  ..., 3.3])"
    torch.set_printoptions(profile="short")
    assert str(tensor[:3]) == "tensor([0.00, 0.33, 0.67])"


def test_random_tensors_print_as_in_pytorch(pytorch):
    choose = random.Random(0).choice
    generator = pytorch.Generator().manual_seed(0)
    try:
        for _ in range(400):
            options = {"profile": "default"}
            if choose([False, True]):
                options.update(precision=choose([0, 2, 8]), threshold=choose([5, 1000]), edgeitems=choose([0, 1, 3]))
                options.update(linewidth=choose([5, 40, 120]), sci_mode=choose([None, True, False]))
            shape = [choose([0, 1, 1, 2, 2, 3, 7, 15]) for _ in range(choose(range(4)))]
            dtype = getattr(pytorch, choose(["float", "float", "double", "half", "bfloat16", "cfloat", "long", "bool"]))
            values = pytorch.randn(shape, dtype=pytorch.cfloat if dtype.is_complex else None, generator=generator)
            values = (values + choose([0, 10])) * 10 ** choose([-6, -2, 0, 0, 1, 3, 9])
            values.view(-1)[: choose([0, 0, 1])] = choose([0, math.nan, -math.inf])
            theirs = values.to(dtype)
            ours = torch.from_dlpack(theirs)
            for library, tensor in (pytorch, theirs), (torch, ours):
                library.set_printoptions(**options)
                tensor.requires_grad_(dtype is pytorch.double)
            assert repr(ours) == repr(theirs)
    finally:
        pytorch.set_printoptions(profile="default")


def test_options_can_be_set_for_a_block():
    with torch._tensor_str.printoptions(precision=1):
        assert repr(torch.tensor(0.26)) == "tensor(0.3)"
    assert repr(torch.tensor(0.26)) == "tensor(0.2600)"
