"""The small modules that libraries lean on."""

import pytest

import rushlight as torch
from rushlight._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
from rushlight.distributions import constraints


def test_absent_devices_say_so():
    assert not any(module.is_available() for module in (torch.xpu, torch.backends.mps))


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize(
    "use", [torch.cuda.current_device, torch.cuda.Stream, torch.ones(1).cuda, lambda: torch.arange(3, device="cuda")]
)
def test_using_an_absent_gpu_says_why(use):
    reason = "NVIDIA driver|No CUDA GPUs" if torch.backends.cuda.is_built() else "not compiled with CUDA"
    with pytest.raises((AssertionError, RuntimeError), match=reason):
        use()
    assert torch.version.cuda is None
    assert not torch.zeros(3, pin_memory=True).is_pinned()


def test_settings_are_remembered():
    torch.set_deterministic_debug_mode("warn")
    assert torch.are_deterministic_algorithms_enabled()
    assert torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(False)
    assert torch.get_deterministic_debug_mode() == 0
    with pytest.raises(RuntimeError, match="is not one of"):
        torch.set_float32_matmul_precision("low")


def test_checks_raise_their_message():
    torch._check(True, lambda: 1 / 0)
    with pytest.raises(RuntimeError, match="too few"):
        torch._check(False, lambda: "too few")
    with pytest.raises(ValueError, match="Expected cond to be True"):
        torch._check_tensor_all_with(ValueError, torch.tensor([True, False]))


def test_fork_rng_restores_the_stream():
    torch.manual_seed(3)
    with torch.random.fork_rng():
        inside = torch.rand(2)
        torch.seed()
    assert torch.initial_seed() == 3
    assert torch.equal(torch.rand(2), inside)


def test_constraints_judge_each_event():
    values = torch.tensor([[0.0, 1.0], [0.5, 0.5], [2.0, float("nan")]])
    assert constraints.positive.check(values[:, 0]).tolist() == [False, True, True]
    assert constraints.integer_interval(0, 1).check(values[:, 0]).tolist() == [True, False, False]
    assert constraints.one_hot.check(values).tolist() == [True, False, False]
    assert constraints.simplex.check(values).tolist() == constraints.real_vector.check(values).tolist() == [1, 1, 0]


def test_a_mask_can_be_looked_up_under_vmap():
    table = torch.tensor([[True, False], [False, True]])
    with TransformGetItemToIndex():
        assert torch.vmap(lambda row: table[row, 0])(torch.tensor([1, 0, 1])).tolist() == [False, True, False]
