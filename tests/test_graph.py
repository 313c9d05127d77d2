"""Looking into the backward graph, and its less usual states."""

import subprocess
import sys

import pytest

import rushlight as torch
from rushlight.autograd import Function, grad, graph


@pytest.fixture
def x():
    return torch.tensor([1.0, 2.0, 3.0], dtype=torch.float64, requires_grad=True)


def test_a_node_shows_what_it_saved_until_backward_frees_it(x):
    product, result = x * x.detach(), x.exp()
    assert product.grad_fn._saved_self is None and torch.equal(product.grad_fn._saved_other, x)
    assert torch.equal(result.grad_fn._saved_result, result) and "_saved_result" in dir(result.grad_fn)
    assert x.sum(0).grad_fn._saved_dim == (0,) and x.max(0).values.grad_fn._saved_indices == 2
    assert not hasattr((x + x).grad_fn, "_saved_self")
    result.sum().backward()
    with pytest.raises(RuntimeError, match="freed"):
        _ = result.grad_fn._saved_result


def test_one_saved_tensor_takes_hooks_once(x):
    y = x.sin()
    y.grad_fn._raw_saved_self.register_hooks(lambda saved: saved * 0, lambda packed: packed)
    with pytest.raises(RuntimeError, match="already been set"):
        y.grad_fn._raw_saved_self.register_hooks(id, id)
    assert grad(y.sum(), x)[0].tolist() == [1, 1, 1]


def test_a_node_can_be_called_and_annotated(x):
    y = x * 2
    y.grad_fn.metadata["note"] = 1
    first, second = y.grad_fn(x.detach())
    assert first.tolist() == [2, 4, 6] and second is None and y.grad_fn.metadata == {"note": 1}
    with pytest.raises(RuntimeError, match="invalid gradient"):
        y.grad_fn(torch.ones(2))


def test_an_edge_stands_for_a_tensor_as_it_was(x):
    y = x.clone()
    before = graph.get_gradient_edge(y)
    y.mul_(3)
    assert grad(y.sum(), before)[0].tolist() == [3, 3, 3]
    assert grad([graph.get_gradient_edge(y)], [graph.get_gradient_edge(x)], [x.detach()])[0].tolist() == [3, 6, 9]


def test_a_hook_on_several_tensors_waits_only_for_those_that_the_pass_reaches(x):
    y, unused, together, first = x * 2, x * 5, [], []
    handle = graph.register_multi_grad_hook([x, y, unused], together.append)
    graph.register_multi_grad_hook([x, y, unused], first.append, mode="any")
    y.sum().backward()
    grad(y.sum(), y)
    handle.remove()
    y.sum().backward()
    assert [[g is not None and g[0].item() for g in each] for each in together] == [[2, 1, False], [False, 1, False]]
    assert [g[0].item() for g in first] == [1, 1, 1]


def test_saved_tensors_may_be_overwritten_where_that_is_allowed(x):
    with graph.allow_mutation_on_saved_tensors():
        y = x.clone()
        loss = (y * y).sum()
        y.zero_()
        assert grad(loss, x)[0].tolist() == [2, 4, 6]


def test_saved_tensor_hooks_can_be_forbidden_for_a_block():
    with graph.disable_saved_tensors_hooks("not here"), pytest.raises(RuntimeError, match="not here"):
        graph.save_on_cpu().__enter__()


def test_an_unpack_hook_that_frees_the_graph_raises(x):
    class Product(Function):
        @staticmethod
        def forward(ctx, a):
            ctx.save_for_backward(a, a, a)
            return a * a

        @staticmethod
        def backward(ctx, g):
            return 2 * g * ctx.saved_tensors[0]

    pending = []

    def unpack(saved):
        if pending:
            pending.pop().backward()
        return saved

    with graph.saved_tensors_hooks(lambda saved: saved, unpack):
        loss = Product.apply(x).sum()
    pending.append(loss)
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


def test_inference_mode_records_nothing_even_with_gradients_enabled(x):
    with torch.inference_mode(), torch.enable_grad():
        assert not (x * 2).sin().requires_grad


def test_the_data_of_an_inference_tensor_can_be_written_later():
    with torch.inference_mode():
        weight = torch.zeros(1)
    weight.data.add_(1)
    assert weight.item() == 1


def test_a_view_made_under_no_grad_leads_nowhere(x):
    with torch.no_grad():
        view = x[:2]
    (view * 2).sum().backward()
    assert x.grad is None


def test_a_leaf_that_is_itself_a_view_refuses_writes_through_its_views():
    leaf = torch.zeros(3)[:2].requires_grad_()
    with pytest.raises(RuntimeError, match="a view of a leaf Variable"):
        leaf[:1].add_(1)


def test_a_view_whose_base_has_moved_keeps_its_own_history(x):
    base = torch.zeros(6, dtype=torch.float64)
    view = base[3:]
    base.set_(torch.ones(2, dtype=torch.float64))
    assert grad(view.add_(x).sum(), x)[0].tolist() == [1, 1, 1]


def test_a_leaf_cannot_be_resized_under_no_grad(x):
    with torch.no_grad(), pytest.raises(RuntimeError, match="cannot resize"):
        x.resize_(5)


def test_gradcheck_is_also_a_module_and_notices_a_backward_that_varies(x):
    from rushlight.autograd.gradcheck import GradcheckError

    class Noisy(Function):
        forward = staticmethod(lambda ctx, a: a.clone())
        backward = staticmethod(lambda ctx, g: g + 1e-9 * torch.randn_like(g))

    assert torch.autograd.gradcheck(Noisy.apply, x, nondet_tol=1e-6)
    with pytest.raises(GradcheckError, match="not reentrant"):
        torch.autograd.gradcheck(Noisy.apply, x)


@pytest.mark.parametrize("masked", [False, True])
def test_gradcheck_takes_sparse_inputs(masked):
    sparse = torch.eye(2, dtype=torch.float64).to_sparse().requires_grad_()
    assert torch.autograd.gradcheck(lambda a: a.to_dense().sin(), sparse, masked=masked)


def test_the_interpreter_exits_cleanly_while_a_daemon_thread_is_in_a_hook():
    program = """
import sys, threading, time
import rushlight as torch

class SlowToFree:
    def __del__(self, sleep=time.sleep):
        sleep(0.05)

def train():
    weight = torch.ones(2, requires_grad=True)
    weight.register_hook(lambda gradient: (started.set(), time.sleep(0.01))[1])
    while True:
        weight.sum().backward()

started = threading.Event()
threading.Thread(target=train, daemon=True).start()
started.wait()
sys.modules["slow"] = SlowToFree()
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=60, check=False).returncode == 0
