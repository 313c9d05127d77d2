"""Activation checkpointing."""

import weakref

import pytest

import rushlight as torch
from rushlight.utils.checkpoint import CheckpointError, checkpoint, checkpoint_sequential

both_kinds = pytest.mark.parametrize("reentrant", [False, True])


def gradients(wrap):
    torch.manual_seed(0)
    x, weight = torch.randn(4, 5, requires_grad=True), torch.randn(5, 5, requires_grad=True)

    def block(value, scale):
        return (value @ weight).tanh() * torch.rand(5) * scale

    wrap(block, wrap(block, x, 2), 3).sum().backward()
    return x.grad.tolist(), weight.grad.tolist(), torch.rand(1).item()


@both_kinds
def test_gradients_and_random_numbers_are_unchanged(reentrant):
    def once(function, *args):
        return checkpoint(function, *args, use_reentrant=reentrant)

    expected = gradients(lambda function, *args: function(*args))
    assert gradients(once) == expected
    assert gradients(lambda function, *args: once(once, function, *args)) == expected


@both_kinds
def test_intermediate_results_are_freed_and_computed_once_more(reentrant):
    watches = []

    def block(value):
        inner = value * 2
        watches.append(weakref.ref(inner))
        return inner.sin().sin()

    result = checkpoint(block, torch.ones(2, requires_grad=True), use_reentrant=reentrant)
    assert [watch() for watch in watches] == [None]
    result.sum().backward()
    assert [watch() for watch in watches] == [None, None]


def test_second_derivatives_pass_through():
    x = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
    (first,) = torch.autograd.grad(checkpoint(lambda v: v * v * v, x, use_reentrant=False), x, create_graph=True)
    assert (first.item(), torch.autograd.grad(first, x)[0].item()) == (0.75, 3)


def test_a_function_that_changes_between_runs_is_reported():
    lengths = iter([2, 3])
    result = checkpoint(lambda v: v[: next(lengths)].sin(), torch.ones(4, requires_grad=True), use_reentrant=False)
    with pytest.raises(CheckpointError, match="different metadata"):
        result.sum().backward()


@both_kinds
def test_an_input_changed_before_backward_is_reported(reentrant):
    x = torch.ones(2, requires_grad=True) * 1
    result = checkpoint(torch.sin, x, use_reentrant=reentrant)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_checkpoint_sequential_runs_every_step():
    x = torch.tensor(1.0, requires_grad=True)
    checkpoint_sequential([lambda v: v * v] * 5, 2, x, use_reentrant=False).backward()
    assert x.grad == 32


def test_a_selective_checkpoint_computes_again_only_what_it_was_not_told_to_keep():
    from rushlight.utils.checkpoint import create_selective_checkpoint_contexts
    from rushlight.utils.flop_counter import FlopCounterMode

    def function(x):
        return ((x @ x).sin() @ x).cos().sum()

    def backward(*kept):
        contexts = create_selective_checkpoint_contexts(list(kept))
        result = checkpoint(function, x, use_reentrant=False, context_fn=lambda: contexts)
        with FlopCounterMode(display=False) as counter:
            torch.testing.assert_close(torch.autograd.grad(result, x), expected)
        return counter.get_total_flops() // (2 * 3**3)

    x = torch.randn(3, 3, requires_grad=True)
    expected = torch.autograd.grad(function(x), x)
    assert (backward(), backward(torch.ops.aten.mm.default)) == (6, 4)
