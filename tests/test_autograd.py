import gc
import threading
import weakref

import numpy as np
import pytest

import rushlight as torch
from rushlight.autograd import Function, grad, gradcheck, gradgradcheck
from rushlight.autograd.function import once_differentiable


def leaf(*shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, dtype=dtype, generator=generator).requires_grad_()


def test_gradients_accumulate_over_passes_and_paths():
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    (x * x + x).sum().backward()
    (3 * x).sum().backward()
    assert x.grad.tolist() == [6.0, 8.0]


def test_a_gradient_is_summed_down_and_cast_to_its_tensor():
    row, other = torch.ones(1, 3, requires_grad=True), torch.ones(2, 4, 3, dtype=torch.complex128)
    (row * other).real.sum().backward()
    assert row.grad.dtype == torch.float32
    assert row.grad.tolist() == [[8.0] * 3]


def test_two_leaves_never_share_a_gradient():
    a, b, seed = leaf(2, 2), leaf(4), torch.ones(4, dtype=torch.float64)
    (a.view(4) + b).backward(seed)
    a.grad.zero_()
    assert b.grad.tolist() == seed.tolist() == [1.0] * 4


def test_a_gradient_has_the_strides_of_its_leaf():
    x = torch.ones(2, 3).t().requires_grad_()
    (x * 2).sum().backward()
    assert x.grad.stride() == x.stride()


def test_third_derivative():
    x = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
    y = x.sin()
    for _ in range(3):
        (y,) = grad(y, x, create_graph=True)
    assert y.item() == pytest.approx(-np.cos(0.5))


def test_grad_runs_only_what_leads_to_its_inputs():
    x, w = leaf(2), leaf(2)
    unrelated = w * 2
    unrelated.register_hook(lambda gradient: pytest.fail("this branch is not needed"))
    (gradient,) = grad((x * unrelated).sum(), x)
    assert gradient.tolist() == unrelated.tolist()
    assert x.grad is None and w.grad is None


def test_backward_with_inputs_fills_those_alone():
    x, w = leaf(2), leaf(2)
    middle = x * 2
    (middle * w).sum().backward(inputs=[middle])
    assert middle.grad.tolist() == w.tolist()
    assert x.grad is None and w.grad is None


def test_unused_inputs():
    x, unused = leaf(2), leaf(3)
    with pytest.raises(RuntimeError, match="not have been used"):
        grad(x.sum(), [x, unused])
    assert grad(x.sum(), [x, unused], allow_unused=True)[1] is None
    assert grad(x.sum(), [x, unused], materialize_grads=True)[1].tolist() == [0.0] * 3


def test_batched_gradients_give_a_jacobian():
    x = leaf(3)
    (jacobian,) = grad(x * x, x, torch.eye(3, dtype=torch.float64), is_grads_batched=True)
    assert jacobian.tolist() == torch.diag(2 * x).tolist()


@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        (lambda: leaf(2).backward(), "only for scalar outputs"),
        (lambda: torch.ones(1).backward(), "does not require grad"),
        (lambda: leaf(2).backward(torch.ones(3)), "Mismatch in shape"),
        (lambda: leaf(2).add_(1), "a leaf Variable that requires grad"),
        (lambda: leaf(2)[0].add_(1), "a view of a leaf Variable"),
        (lambda: (leaf(2) * 1).unbind()[0].add_(1), "returns multiple views"),
        (lambda: torch.add(leaf(2), 1, out=torch.empty(2)), "out=... arguments don't support automatic"),
        (lambda: torch.ones(2, dtype=torch.int64).requires_grad_(), "floating point and complex"),
        (lambda: (leaf(2) * 2).requires_grad_(False), "leaf variables"),
        (lambda: torch.ones(2).register_hook(print), "doesn't require gradient"),
        (lambda: setattr(leaf(2), "grad", torch.ones(3, dtype=torch.float64)), "gradient of size"),
        (lambda: leaf(2).resize_(3), "cannot resize"),
    ],
)
def test_misuse_is_refused(call, phrase):
    with pytest.raises(RuntimeError, match=phrase):
        call()


def test_a_second_pass_needs_retain_graph():
    y = leaf(2).exp().sum()
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="a second time"):
        y.backward()


@pytest.mark.parametrize("write", [lambda y: y[:1].zero_(), lambda y: y.detach().add_(1), lambda y: y.mul_(2)])
def test_a_write_to_a_saved_tensor_is_noticed(write):
    y = leaf(3).exp()
    loss = y.sum()
    write(y)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_writes_through_data_are_not_counted():
    x = leaf(2)
    before = x._version
    x.data.mul_(2)
    x.data[0] = 1
    assert x._version == before


def test_assigning_data_keeps_identity_and_can_change_dtype():
    x = leaf(2)
    held = x * 1  # Keeps the old accumulator alive.
    x.data = torch.ones(3)
    (x * 2).sum().backward()
    assert x.grad.tolist() == [2.0] * 3 and x.grad.dtype == torch.float32 and held.shape == (2,)


def write_through_views(x, y):
    base = x.clone()
    early = base[1]
    base.t()[1:].mul_(y)
    base[0].mul_(base[1])
    base.mul_(base)
    return early * 2, base


def write_into_a_plain_tensor(x, y):
    base = torch.zeros(2, 3, dtype=torch.float64)
    early = base.view(6)
    base[:, 1] = y
    base[0] += x[0]
    return early.sin()


def write_into_parts_of_complex_numbers(x, y):
    base = torch.complex(x, x * 2).conj() * 1
    base.imag[:, 0].mul_(y)
    base.conj()[1].mul_(1j)
    pairs = x.t().contiguous()
    torch.view_as_complex(pairs).mul_(torch.view_as_complex(y))
    return base, pairs


def write_after_changing_the_layout(x, y):
    base = x * 1
    row = base[0]
    base.t_().unsqueeze_(0).mul_(y)
    return row.unsqueeze_(1).exp(), base[0, ::-1]


@pytest.mark.parametrize(
    "program",
    [
        write_through_views,
        write_into_a_plain_tensor,
        write_into_parts_of_complex_numbers,
        write_after_changing_the_layout,
    ],
)
def test_in_place_writes_differentiate_in_every_mode(program):
    inputs = leaf(2, 3), leaf(2)
    assert gradcheck(program, inputs, check_forward_ad=True)
    assert gradgradcheck(program, inputs, check_fwd_over_rev=True)


def test_a_view_from_no_grad_cannot_be_written_with_grad():
    base = leaf(2) * 1
    with torch.no_grad():
        view = base[0]
    with pytest.raises(RuntimeError, match="created in no_grad mode"):
        view.add_(1)


def test_grad_modes_nest_decorate_and_stay_in_their_thread():
    @torch.no_grad()
    def steps():
        while True:
            yield torch.is_grad_enabled()

    @torch.enable_grad
    def enabled():
        return torch.is_grad_enabled()

    generator, seen = steps(), []
    assert not next(generator) and torch.is_grad_enabled()
    with torch.no_grad():
        assert enabled() and not (leaf(1) * 2).requires_grad
        thread = threading.Thread(target=lambda: seen.append(torch.is_grad_enabled()))
        thread.start()
        thread.join()
    assert seen == [True]


def test_inference_tensors_stay_out_of_autograd():
    with torch.inference_mode():
        frozen = torch.ones(2, dtype=torch.float64).add_(1)
    assert frozen.is_inference() and frozen[0].is_inference() and not frozen.clone().is_inference()
    with pytest.raises(RuntimeError, match="Inference tensors cannot be saved"):
        leaf(2) * frozen
    with pytest.raises(RuntimeError, match="outside InferenceMode"):
        frozen.add_(1)


def test_hooks_run_in_order_and_can_be_removed():
    x, calls = leaf(2), []
    y = x * 2
    y.register_hook(lambda gradient: gradient * 10)
    y.register_hook(lambda gradient: pytest.fail("removed")).remove()
    y.retain_grad()
    y.grad_fn.register_prehook(lambda grads: (grads[0] + 1,))
    y.grad_fn.register_hook(lambda computed, incoming: calls.append((computed[0].tolist(), incoming[0].tolist())))
    x.register_hook(lambda gradient: -gradient)
    x.register_post_accumulate_grad_hook(lambda tensor: calls.append(tensor.grad.tolist()))
    y.sum().backward()
    assert y.grad.tolist() == [10.0, 10.0]
    assert calls == [([22.0, 22.0], [11.0, 11.0]), [-22.0, -22.0]]


def test_a_hook_may_not_change_the_shape():
    x = leaf(2)
    x.register_hook(lambda gradient: gradient[:1])
    with pytest.raises(RuntimeError, match="changed the size"):
        x.sum().backward()


def test_retained_gradients_follow_a_write():
    y = leaf(2) * 1
    y.retain_grad()
    y.mul_(2)
    y.sum().backward()
    assert y.grad.tolist() == [1.0, 1.0]


def test_the_graph_can_be_walked():
    x = leaf(2)
    y = (x * 2).sum()
    ((product, _),) = y.grad_fn.next_functions
    assert y.grad_fn is y.grad_fn and type(product).__name__ == "MulBackward0"
    assert product.next_functions[0][0].variable is x and product.next_functions[1][0] is None


def test_a_very_deep_graph_runs_and_is_freed():
    x = y = leaf(1)
    for _ in range(200_000):
        y = y + 1
    y.backward()
    del y
    assert x.grad.item() == 1


def test_saved_tensor_hooks_replace_what_is_kept():
    x, packed = leaf(2), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: packed.append(t) or len(packed), lambda n: packed[n - 1]):
        y = (x * x).exp()
    assert len(packed) == 3
    (first,) = grad(y.sum(), x, create_graph=True)
    (second,) = grad(first.sum(), x)
    assert torch.allclose(second, y * (2 + 4 * x * x))


def test_threads_accumulate_into_one_leaf():
    x = torch.zeros(200_000, requires_grad=True)
    threads = [threading.Thread(target=lambda: [(x * 1).sum().backward() for _ in range(20)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert x.grad.unique().tolist() == [80.0]


class Scale(Function):
    @staticmethod
    def forward(x, factor=2.0):
        return (x * factor).exp(), x.argmax(), "label"

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.factor = inputs[1]
        ctx.save_for_backward(output[0])
        ctx.save_for_forward(output[0])

    @staticmethod
    def backward(ctx, gradient, index_gradient, label_gradient):
        assert index_gradient.item() == 0 and label_gradient is None and ctx.needs_input_grad == (True, False)
        return gradient * ctx.saved_tensors[0] * ctx.factor, None

    @staticmethod
    def jvp(ctx, tangent, factor_tangent):
        return tangent * ctx.saved_tensors[0] * ctx.factor, None, None


def test_a_custom_function_differentiates_in_every_mode():
    assert gradcheck(lambda x: Scale.apply(x, factor=0.5)[0], leaf(3), check_forward_ad=True)
    assert gradgradcheck(lambda x: Scale.apply(x)[0], leaf(3))
    assert Scale.apply(leaf(3))[0].grad_fn.name() == "ScaleBackward"


def function(forward, backward):
    return type("Custom", (Function,), {"forward": staticmethod(forward), "backward": staticmethod(backward)}).apply


def test_a_custom_function_may_return_or_overwrite_its_input():
    def double_in_place(ctx, label, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    x = leaf(2)
    reversed_gradient = function(lambda ctx, x: x, lambda ctx, gradient: -gradient)(x)
    assert x.is_leaf and grad(reversed_gradient.sum(), x)[0].tolist() == [-1.0, -1.0]
    base = x * 1
    function(double_in_place, lambda ctx, gradient: (None, gradient * 2))("label", base[1:])
    assert grad(base.sum(), x)[0].tolist() == [1.0, 2.0]


@pytest.mark.parametrize(
    ("backward", "error", "phrase"),
    [
        (lambda ctx, g: (g, g), RuntimeError, "incorrect number of gradients"),
        (lambda ctx, g: g[:2], RuntimeError, "invalid gradient at index 0"),
        (lambda ctx, g: 1.0, RuntimeError, "expected Variable or None"),
        (lambda ctx, g: 1 // 0, ZeroDivisionError, "by zero"),
    ],
)
def test_a_faulty_backward_raises(backward, error, phrase):
    with pytest.raises(error, match=phrase):
        function(lambda ctx, x: x * 1, backward)(leaf(3)).sum().backward()
    assert torch.is_grad_enabled()


def test_once_differentiable_refuses_a_second_derivative():
    x = leaf(2)
    y = function(lambda ctx, x: x * 2, once_differentiable(lambda ctx, gradient: gradient * 2))(x)
    (first,) = grad((y * y).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        first.sum().backward()


def test_backward_can_run_inside_backward():
    def backward(ctx, gradient):
        with torch.enable_grad():
            x = ctx.x.detach().requires_grad_()
            return grad(x * x, x, gradient)

    x = leaf(2)
    function(lambda ctx, x: setattr(ctx, "x", x) or x * x, backward)(x).sum().backward()
    assert x.grad.tolist() == (2 * x).tolist()


def test_cycles_through_a_context_or_a_hook_are_collected():
    def keep_output(ctx, x):
        ctx.output = x * 2
        return ctx.output

    def references():
        y, x = function(keep_output, None)(leaf(2)), leaf(2)
        x.register_hook(lambda gradient: x)
        return weakref.ref(y), weakref.ref(x)

    alive = references()
    gc.collect()
    assert [reference() for reference in alive] == [None, None]


def test_anomaly_detection_names_the_forward_call():
    with torch.autograd.set_detect_anomaly(True):
        y = (torch.zeros(1, requires_grad=True).sqrt() * 0).sum()
        with pytest.warns(UserWarning, match=r"\.sqrt\(\) \* 0"), pytest.raises(RuntimeError, match="returned nan"):
            y.backward()
    assert not torch.is_anomaly_enabled()


def test_printed_results_name_the_nodes_that_pytorch_does():
    x, functional = leaf(3, 3), torch.nn.functional
    results = {
        "AddmmBackward0": functional.linear(x, x, x[0]),
        "MmBackward0": functional.linear(x, x),
        "PowBackward0": x**2,
        "RsubBackward1": 1 - x,
        "NllLossBackward0": functional.cross_entropy(x, torch.arange(3)),
        "MaxPool2DWithIndicesBackward0": functional.max_pool2d(x[None], 2),
    }
    assert [result.grad_fn.name() for result in results.values()] == list(results)


class MarksAllDirty(Function):
    @staticmethod
    def forward(ctx, *inputs):
        ctx.mark_dirty(*inputs)
        return inputs

    @staticmethod
    def backward(ctx, *grads):
        return grads


def test_only_tensors_can_be_marked_dirty():
    with pytest.raises(RuntimeError, match="only takes tensors"):
        MarksAllDirty.apply(leaf(2) * 1, 3)


def test_backward_runs_through_a_function_whose_last_write_was_refused():
    x = leaf(2)
    written = [x * 1 for _ in range(4)]
    with pytest.raises(RuntimeError, match="a leaf Variable"):
        MarksAllDirty.apply(*written, x)
    written[0].sum().backward()
    assert x.grad.tolist() == [1.0, 1.0]
