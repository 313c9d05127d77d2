"""Tracing."""

import builtins
import math
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rushlight as torch
import rushlight.nn.functional as F
from jit_checks import assert_acts_like, assert_same, reloaded
from rushlight import nn
from rushlight.jit import TracerWarning

pytestmark = pytest.mark.filterwarnings("error")


def assigned(x):
    y = x.new_zeros(x.size(0) + 1, x.size(1))
    y[1:] = x
    y[0, : x.size(1) // 2] = x.size(0)
    y[y < 0] = 0.5
    y[:, -1] += 1
    y[1] = x[:1]
    x[0].mul_(2)
    return y


def own_constant(x):
    total = torch.tensor([0.0])
    total += x.sum()
    return total


def given_back(x):
    y = x.contiguous()
    x.add_(1)
    return x.t().contiguous().add_(1), y.shape[0] * x


def force(x):
    x = x.detach().requires_grad_()
    with torch.enable_grad():
        (slope,) = torch.autograd.grad(x.sin().sum(), x, create_graph=True)
        return slope, *torch.autograd.grad(slope, [x], torch.ones_like(x), materialize_grads=True)


def wrapped(x):
    state = torch.autograd.Variable(torch.ones(x.size(0), 1))
    for _ in range(20):
        x = x + torch.Tensor([1.0])  # These take the addresses of storages that have gone.
    return state * nn.Parameter(x.t(), requires_grad=False).size(0) + torch.autograd.Variable(x * 2)


SIZED = {
    "view": lambda x: x.view(x.size(0) * x.size(1)),
    "shape": lambda x: x.reshape(*x.shape[:-1], 1, x.shape[-1]),
    "joined shapes": lambda x: x.expand(torch.Size([2, len(x)]) + x.shape[1:]),
    "len": lambda x: x.sum(0) / len(x),
    "numel": lambda x: x.sum() / x.numel() + x.shape.numel(),
    "arange": lambda x: x + torch.arange(x.size(1)) + torch.arange(1, x.size(0) + 1)[:, None],
    "slices": lambda x: (x[: x.size(0) - 1, x.size(1) // 2 :], x[x.size(0) - 1], x[..., -x.size(0) :]),
    "float arithmetic": lambda x: x * x.size(1) ** -0.5 + (1 / x.size(0)) - x.size(0) % 2,
    "rounding": lambda x: F.pad(x, (0, math.ceil(x.size(1) / 4) * 4 - x.size(1), round(x.size(0) / 3), 0)),
    "reflected": lambda x: (x.size(0) - x, x.size(0) / x, x.size(0) ** x, x // x.size(0), x < x.size(0) - 3),
    "factories": lambda x: (torch.ones(x.shape), torch.eye(x.size(0)), torch.full((x.size(1),), x.size(0))),
    "tensor of sizes": lambda x: (torch.tensor(x.shape), torch.as_tensor(x.size(0))),
    "mask": lambda x: x[x > 0].view(1, -1).expand(2, x[x > 0].size(0)),
    "indices": lambda x: (x[torch.arange(len(x)), x.argmax(1)], x[x[:, 0].argmax()], x[np.array([1, 0])], x[[0, 1]]),
    "split": lambda x: x.split([1, x.size(1) - 1], 1),
    "results with names": lambda x: x.topk(x.size(1) - 1).values + x.max(1, keepdim=True).indices,
    "functions in Python": lambda x: (torch.einsum("ij,kj", x, x), x.norm(dim=0), torch.nonzero(x > 0, as_tuple=True)),
    "attributes": lambda x: x.T.data.to(torch.float64).to(x).type(torch.int32),
    "resizing": lambda x: F.interpolate(x[None, None], size=(x.size(1), x.size(0) * 2), mode="bilinear"),
    "random": lambda x: x + torch.randn(x.shape) + F.dropout(x),
    "assignment": assigned,
    "a gradient": force,
    "a gradient from func": torch.func.grad(lambda x: x.sin().sum()),
    "aliases that no operator made": wrapped,
    "a constant that is written": own_constant,
    "an argument that is given back": given_back,
}


@pytest.mark.parametrize("name", SIZED)
def test_a_trace_follows_the_sizes_of_its_inputs(name):
    function = SIZED[name]
    traced = torch.jit.trace(function, torch.randn(3, 4))
    calls = (torch.randn(3, 4),), (torch.randn(5, 7),), (torch.randn(2, 9),)
    assert_acts_like(traced, function, *calls)
    assert_acts_like(reloaded(traced), function, *calls)


DECIDED = {
    "a branch on data": lambda x: x if x.sum() > 0 else -x,
    "item": lambda x: x * x.max().item(),
    "tolist": lambda x: x * x.tolist()[0],
    "numpy": lambda x: torch.from_numpy(x.numpy() * 2),
    "dlpack": lambda x: torch.from_dlpack(x) * 2,
    "a branch on a size": lambda x: x if x.size(0) > 2 else -x,
    "a loop over a size": lambda x: sum(x[i] for i in range(x.size(0))),
    "int of a size": lambda x: x[: int(x.size(0) / 2)],
    "math on a size": lambda x: x / math.sqrt(x.size(0)),
}


@pytest.mark.parametrize("name", DECIDED)
def test_a_value_that_leaves_the_trace_is_warned_of_at_its_line(name):
    with pytest.warns(TracerWarning, match="might cause the trace to be incorrect") as caught:
        torch.jit.trace(DECIDED[name], torch.ones(3))
    assert {(each.filename, each.lineno) for each in caught} == {(__file__, DECIDED[name].__code__.co_firstlineno)}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (torch.vmap(torch.sin), "cannot see how"),
        (lambda x: (x.detach().requires_grad_().sum().backward(), x)[1], "backward"),
    ],
)
def test_work_that_a_trace_cannot_follow_is_warned_of(function, message):
    with pytest.warns(TracerWarning, match=message):
        torch.jit.trace(function, torch.ones(3, 2), check_trace=False)


def test_one_example_given_twice_makes_two_inputs():
    x = torch.ones(2)
    assert torch.jit.trace(lambda a, b: a - b, (x, x))(x * 3, x).tolist() == [2, 2]


def test_inputs_and_outputs_may_be_nested():
    def function(pair, items, table, scale):
        return {"sum": pair[0] + pair[1][0] + items[1] * table["key"], "more": [items[0] * scale]}

    def example(n, scale):
        a, b, c, d, e = torch.randn(5, n)
        return (a, (b,)), [c, d], {"key": e}, scale

    assert_acts_like(torch.jit.trace(function, example(2, 1.5), strict=False), function, example(3, 4.0))
    with pytest.raises(RuntimeError, match="strict=False"):
        torch.jit.trace(function, example(2, 1.5))


def test_a_flag_is_held_to_its_example():
    traced = torch.jit.trace(lambda x, negates: -x if negates else x, (torch.ones(1), True))
    assert traced(torch.ones(1), True).item() == -1
    with pytest.raises(RuntimeError, match="negates=True"):
        traced(torch.ones(1), False)


def test_examples_may_be_given_by_name():
    def function(a, unused=None, b=None):
        return a - b

    traced = torch.jit.trace(function, example_kwarg_inputs={"b": torch.ones(1), "a": torch.ones(1)})
    assert traced(b=torch.ones(1), a=torch.zeros(1)).item() == traced(torch.zeros(1), torch.ones(1)).item() == -1


def test_the_check_finds_a_path_that_depends_on_the_input():
    def function(x):
        return x.sin() if x.dim() == 1 else x.cos()

    with pytest.raises(torch.jit.TracingCheckError, match="Graphs differed"), warnings.catch_warnings():
        warnings.simplefilter("ignore", TracerWarning)
        torch.jit.trace(function, torch.ones(2), check_inputs=[(torch.ones(2, 2),)])


def test_the_check_finds_results_that_differ():
    generator = np.random.default_rng(0)
    with pytest.warns(TracerWarning, match="does not match"):
        torch.jit.trace(lambda x: x + torch.from_numpy(generator.random(2)), torch.ones(2))


def test_the_check_leaves_running_statistics_alone():
    norm = nn.BatchNorm1d(2)
    traced = torch.jit.trace(norm, torch.randn(4, 2))
    assert norm.num_batches_tracked == 1
    traced(torch.randn(3, 2))
    assert norm.num_batches_tracked == 2


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(3, 4), nn.Tanh())
        self.head = nn.Linear(4, 2)

    def forward(self, x):
        with torch.no_grad():
            scale = self.head.weight.norm()
        return self.head(self.encoder(x)) / scale

    def embed(self, x):
        return self.encoder(x).mean(0)


def test_a_traced_module_shares_parameters_and_has_the_same_gradients():
    model, x = Model(), torch.randn(5, 3)
    traced = torch.jit.trace(model, torch.randn(2, 3))
    assert_same(*(torch.autograd.grad(each(x).sum(), list(model.parameters())) for each in (traced, model)))
    nn.init.ones_(model.head.weight)
    assert_acts_like(traced, model, (x,))


def test_several_methods_and_the_submodules_can_be_called():
    model, x = Model(), torch.randn(5, 3)
    loaded = reloaded(torch.jit.trace_module(model, {"forward": torch.randn(2, 3), "embed": torch.randn(2, 3)}))
    assert_acts_like(loaded.embed, model.embed, (x,))
    assert_acts_like(loaded.encoder, model.encoder, (x,))
    assert_acts_like(loaded.encoder[0], model.encoder[0], (x,))
    assert not model.encoder._forward_hooks


def halved_until_small(x):
    while x.abs().max() > 1:
        x = x / 2
    return x, x.size(0)


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(2, 2)

    def forward(self, x):
        return self.linear(x) if x.sum() > 0 else -x


@pytest.mark.parametrize("compile_with", [torch.jit.script, torch.jit.script_if_tracing])
def test_a_trace_keeps_the_control_flow_of_a_scripted_function(compile_with):
    inner = compile_with(halved_until_small)

    def function(x):
        y, count = inner(x + 1)
        return y / count

    assert_acts_like(torch.jit.trace(function, torch.zeros(2)), function, (torch.full((3,), 9.0),))


def test_scripted_and_traced_modules_nest_either_way():
    gate, calls = Gate(), [(torch.ones(3, 2),), (-torch.ones(1, 2),)]
    outer = nn.Sequential(torch.jit.script(gate), nn.Tanh())
    assert_acts_like(reloaded(torch.jit.trace(outer, torch.ones(1, 2))), outer, *calls)
    gate.linear = torch.jit.trace(gate.linear, torch.ones(1, 2))
    assert_acts_like(reloaded(torch.jit.script(gate)), gate, *calls)


def test_a_custom_function_keeps_its_backward():
    class Reversed(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale):
            ctx.scale = scale
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            return -ctx.scale * grad, None

    x = torch.ones(2, requires_grad=True)
    torch.jit.trace(lambda x: Reversed.apply(x, 3.0) * 2, torch.zeros(1))(x).sum().backward()
    assert x.grad.tolist() == [-6, -6]


def test_tracing_ends_with_an_error_and_belongs_to_one_thread():
    seen, original_len = [], builtins.len

    def function(x):
        with ThreadPoolExecutor(1) as pool:
            seen.extend([torch.jit.is_tracing(), pool.submit(torch.jit.is_tracing).result(), x.size(0)])
        raise KeyError("stop")

    with pytest.raises(KeyError):
        torch.jit.trace(function, torch.ones(3))
    assert seen == [True, False, 3] and not torch.jit.is_tracing() and builtins.len is original_len
    assert torch.zeros(seen[2] + 1).add(seen[2]).tolist() == [3] * 4


def test_a_trace_keeps_autocast():
    linear = nn.Linear(3, 2)

    def mixed(x):
        with torch.autocast("cpu"):
            narrow = linear(x)
        return narrow, linear(x)

    assert_acts_like(reloaded(torch.jit.trace(mixed, torch.ones(1, 3))), mixed, (torch.randn(2, 3),))
    assert not torch.is_autocast_enabled("cpu")


def test_a_size_can_be_used_and_is_returned_as_a_tensor():
    assert torch.jit.trace(lambda x: x.size(0).float(), torch.ones(1))(torch.ones(3)) == 3
    assert torch.jit.trace(lambda x: x.shape, torch.ones(1, 3))(torch.ones(4, 2)) == (torch.tensor(4), torch.tensor(2))
