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


def test_tensors_are_flattened_in_batches_and_come_back_as_views():
    tensors = [torch.arange(6.0).view(2, 3).T, torch.ones(2, dtype=torch.int64), torch.ones(2), torch.zeros(9)]
    batches = list(torch._utils._take_tensors(tensors, 32))
    assert sorted([len(batch), batch[0].numel()] for batch in batches) == [[1, 2], [1, 9], [2, 6]]
    flat = torch._utils._flatten_dense_tensors(batches[0])
    views = torch._utils._unflatten_dense_tensors(flat, batches[0])
    flat += 1
    torch.testing.assert_close(views, (tensors[0] + 1, tensors[2] + 1))


def test_a_model_with_quantization_stubs_runs_in_floating_point():
    x = torch.randn(3)
    assert torch.nn.Sequential(torch.quantization.QuantStub(None), torch.ao.quantization.DeQuantStub())(x) is x
