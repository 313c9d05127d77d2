"""The functions that apply an operator to each tensor of a list."""

import numpy as np
import pytest

import rushlight as torch


def lists(lib, count):
    random = np.random.default_rng(0)
    return [[lib.tensor(random.uniform(0.1, 0.9, shape)) for shape in [(3,), (2, 2), ()]] for _ in range(count)]


def values(tensors):
    return [tensor.tolist() for tensor in tensors]


def test_operands_may_be_numbers_tensors_or_lists_of_either():
    tensors = [torch.tensor([1.0, 2.0]), torch.tensor(3.0)]
    assert values(torch._foreach_mul(tensors, 2)) == [[2, 4], 6]
    assert values(torch._foreach_mul(tensors, torch.tensor(2.0))) == [[2, 4], 6]
    assert values(torch._foreach_mul(tensors, [2, 3])) == [[2, 4], 9]
    assert values(torch._foreach_add(tensors, other=tensors, alpha=2)) == [[3, 6], 9]
    assert values(torch._foreach_pow(2, tensors)) == [[2, 4], 8]


def test_in_place_form_writes_nothing_if_a_list_is_short():
    tensors = [torch.ones(2), torch.ones(1)]
    with pytest.raises(RuntimeError, match="same number of tensors, got 2 and 1"):
        torch._foreach_add_(tensors, tensors[:1])
    torch._foreach_add_(tensors, 1)
    assert values(tensors) == [[2, 2], [2]]


def test_gradients_reach_each_tensor():
    tensors = [
        torch.tensor([3.0, 4.0], requires_grad=True),
        torch.tensor([-2.0], requires_grad=True),
    ]
    sum(torch._foreach_norm(tensors)).backward()
    assert values(tensor.grad for tensor in tensors) == [
        pytest.approx([0.6, 0.8]),
        [-1],
    ]


@pytest.mark.parametrize(
    ("operands", "error", "message"),
    [
        (([], 1), RuntimeError, "at least one tensor"),
        (([torch.ones(2)], [1, 2]), RuntimeError, "scalar list"),
        (([torch.ones(2)], torch.ones(2)), RuntimeError, "0 dim"),
        ((torch.ones(2), 1), TypeError, "list or a tuple"),
    ],
)
def test_bad_operands_are_named(operands, error, message):
    with pytest.raises(error, match=message):
        torch._foreach_mul(*operands)


def test_every_function_agrees_with_pytorch(pytorch):
    arities = dict.fromkeys("add sub mul div pow maximum minimum clamp_min clamp_max copy mm".split(), 2)
    arities |= dict.fromkeys(["lerp", "addcmul", "addcdiv"], 3)

    def run(lib, name):
        operands = lists(lib, arities.get(name.removeprefix("_foreach_").rstrip("_"), 1))
        if name == "_foreach_mm":
            operands = [operand[1:2] for operand in operands]
        if "addc" in name:
            operands.append(lib.tensor([1.0, 2.0, 3.0]))
        results = getattr(lib, name)(*operands)
        return np.concatenate([tensor.numpy().ravel() for tensor in [*results, *operands[0]]])

    for name in [name for name in dir(pytorch) if name.startswith("_foreach_")]:
        np.testing.assert_allclose(run(torch, name), run(pytorch, name), rtol=1e-13, err_msg=name)
