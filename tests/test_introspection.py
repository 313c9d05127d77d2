"""`help` and `inspect` can read the operators."""

import inspect
import subprocess
import sys

import pytest

import rushlight as torch


def routines(owner):
    members = {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}
    return {name: member for name, member in members.items() if callable(member) and not isinstance(member, type)}


OWNERS = [torch.Tensor, torch.nn.functional, torch.linalg, torch.fft, torch.special, torch._C._VariableFunctions]


@pytest.mark.parametrize("owner", OWNERS, ids=lambda owner: owner.__name__)
def test_every_public_function_has_a_signature_and_a_summary(owner):
    functions = routines(owner)
    assert all(isinstance(inspect.signature(function), inspect.Signature) for function in functions.values())
    assert [name for name, each in functions.items() if not (each.__doc__ or "").partition("\n")[0].endswith(".")] == []


def test_a_signature_has_the_names_and_defaults_that_calls_take():
    assert str(inspect.signature(torch.exp)) == "(input: 'Tensor', *, out: 'Tensor | None' = None) -> 'Tensor'"
    assert inspect.signature(torch.ones(2).topk).parameters["largest"].default is True
    assert list(inspect.signature(torch.Tensor.size).parameters) == ["self", "dim"]
    assert "return_counts" in inspect.signature(torch.Tensor.unique).parameters


@pytest.mark.parametrize(
    ("function", "args", "kwargs"),
    [
        (torch.sum, [1], {}),
        (torch.sum, [1, 0], {"keepdim": True}),
        (torch.max, [1], {"other": 2}),
        (torch.zeros, [1, 2, 3], {"dtype": None}),
        (torch.arange, [5], {}),
        (torch.arange, [], {"start": 1, "end": 5}),
    ],
)
def test_the_signature_of_several_overloads_takes_each_of_them(function, args, kwargs):
    inspect.signature(function).bind(*args, **kwargs)


def test_a_docstring_lists_the_overloads_after_the_summary():
    summary, usage = torch.Tensor.absolute_.__doc__.split("\n\n")
    assert summary.startswith("`abs` in place.")
    assert usage == "absolute_(self) -> Tensor"


def test_none_of_this_is_loaded_at_start_up():
    program = "import rushlight as t, sys; t.nn.Linear(4, 4)(t.ones(4)).relu().sum().backward(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"rushlight._introspection", "inspect", "ast"} & set(loaded)
