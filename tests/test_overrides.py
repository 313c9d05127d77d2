import copy
import pickle

import pytest

import rushlight as torch
from rushlight import nn
from rushlight._decomp import decomposition_table
from rushlight._subclasses.meta_utils import MetaConverter
from rushlight.nn import functional as F
from rushlight.overrides import TorchFunctionMode, resolve_name
from rushlight.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from rushlight.utils._pytree import tree_map_only
from rushlight.utils.flop_counter import FlopCounterMode

aten = torch.ops.aten


class Plain(torch.Tensor):
    pass


class FunctionLog(TorchFunctionMode):
    def __init__(self):
        self.names = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.names.append(resolve_name(func))
        return func(*args, **(kwargs or {}))


class OperatorLog(TorchDispatchMode):
    def __init__(self):
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.calls.append((func, args, kwargs))
        return func(*args, **kwargs)

    @property
    def names(self):
        return [str(func) for func, _, _ in self.calls]


class Wrapper(torch.Tensor):
    def __new__(cls, inner, requires_grad=False):
        options = {"dtype": inner.dtype, "device": inner.device, "requires_grad": requires_grad}
        wrapper = torch.Tensor._make_wrapper_subclass(
            cls, inner.shape, inner.stride(), inner.storage_offset(), **options
        )
        wrapper.inner = inner
        return wrapper

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        plain_args, plain_kwargs = tree_map_only(Wrapper, lambda x: x.inner, (args, kwargs))
        result = tree_map_only(torch.Tensor, Wrapper, func(*plain_args, **plain_kwargs))
        return return_and_correct_aliasing(func, args, kwargs, result)


def test_results_of_a_subclass_keep_its_class_and_their_history():
    x = torch.ones(2, 2, requires_grad=True)
    plain = x.as_subclass(Plain)
    results = [
        plain + 1,
        2 / plain,
        plain.T,
        plain[0],
        plain.float(),
        torch.cat([x, plain]),
        *plain.max(0),
        F.relu(plain),
    ]
    assert {type(result) for result in results} == {Plain}
    (plain * 3).sum().backward()
    assert x.grad.tolist() == [[3.0, 3.0]] * 2
    assert type(nn.Parameter(x) + 1) is torch.Tensor
    assert (plain == "text") is False and type(pickle.loads(pickle.dumps(Plain([1.0])))) is Plain


def test_any_class_can_take_over_a_function():
    class Symbol:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return (func, args, kwargs) if func is not torch.sub else NotImplemented

    symbol, one = Symbol(), torch.ones(1)
    assert torch.add(one, other=symbol) == (torch.add, (one,), {"other": symbol})
    assert F.dropout(symbol, 0.1)[0] is F.dropout and torch.stack([one, symbol])[0] is torch.stack
    with pytest.raises(TypeError, match="no implementation found for 'torch.sub'"):
        torch.sub(symbol, 1)


def test_function_modes_see_public_calls_from_the_inside_out():
    with FunctionLog() as outer, FunctionLog() as inner:
        x = torch.ones(2)
        F.softmax(x + 1, 0)[0].size()
        assert x.shape == (2,)
    expected = [
        "ones",
        "Tensor.add",
        "nn.functional.softmax",
        "Tensor.__getitem__",
        "Tensor.size",
        "Tensor.shape.__get__",
    ]
    assert inner.names == outer.names == [f"torch.{name}" for name in expected]


def test_dispatch_modes_see_operators_forward_and_backward():
    layer, x = nn.Linear(2, 3), torch.ones(4, 2)
    with OperatorLog() as outer, OperatorLog() as inner:
        torch.add(layer(x), 2, alpha=3).sum().backward()
    assert inner.names[:4] == ["aten.t.default", "aten.addmm.default", "aten.add.Tensor", "aten.sum.default"]
    assert inner.calls[2][1][1:] == (2,) and inner.calls[2][2] == {"alpha": 3}
    assert "aten.mm.default" in inner.names[4:] and outer.names == inner.names
    assert layer.bias.grad.tolist() == [4.0] * 3


def test_a_mode_leaves_views_versions_and_errors_as_they_are():
    x = torch.zeros(2, 2)
    with OperatorLog():
        row = x[0].add_(1)
        with pytest.raises(IndexError):
            x.sum(5)
    assert row._base is x and x._version == 1 and x.tolist() == [[1.0, 1.0], [0.0, 0.0]]


def test_composites_arrive_whole_in_inference_mode_and_decompose():
    x = torch.ones(2, 2)
    with torch.inference_mode(), OperatorLog() as log:
        x @ x
        aten.matmul.default.decompose(x, x)
    assert log.names == ["aten.matmul.default", "aten.mm.default"]
    assert aten.mm.default.decompose(x, x) is NotImplemented
    assert decomposition_table[aten.matmul.default](x, x).tolist() == [[2.0, 2.0]] * 2


def test_a_wrapper_subclass_differentiates_and_has_no_data():
    x = Wrapper(torch.tensor([1.0, 2.0]), requires_grad=True)
    y = (x * x).exp().clone()
    assert y.mul_(2) is y
    y.view(2, 1).sum().backward()
    assert type(x.grad) is Wrapper and torch.allclose(x.grad.inner, 4 * x.inner * x.inner.square().exp())
    assert x.data_ptr() == 0
    with pytest.raises(RuntimeError, match="doesn't have storage"):
        x.tolist()
    with pytest.raises(NotImplementedError, match="wrapper subclass"):
        x.detach().set_(y.detach())


@pytest.mark.parametrize("offset", [-10, 2**61])
def test_a_wrapper_has_no_data_at_any_offset(offset):
    wrapper = torch.Tensor._make_wrapper_subclass(Wrapper, (4,), (1,), offset)
    with pytest.raises(RuntimeError, match="doesn't have storage"):
        wrapper.numpy()


@pytest.mark.parametrize(("length", "error"), [("two", TypeError), (-1, ValueError)])
def test_an_overridden_len_must_give_a_length(length, error):
    class Misreporting(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return length

    with pytest.raises(error, match="should return"):
        len(torch.ones(2).as_subclass(Misreporting))


def test_a_handler_that_returns_the_wrong_thing_raises():
    class Broken(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            return None

    with Broken(), pytest.raises(RuntimeError, match="is to return a Tensor"):
        torch.ones(1)


def test_operators_are_objects_with_schemas():
    schema = aten.add.out._schema
    assert str(schema) == "aten::add.out(Tensor self, Tensor other, *, Scalar alpha=1, Tensor(a!) out) -> Tensor(a!)"
    assert [(a.name, str(a.type), a.default_value, a.is_out) for a in schema.arguments[2:]] == [
        ("alpha", "number", 1, False),
        ("out", "Tensor", None, True),
    ]
    assert aten.add(torch.ones(1), 2).item() == 3 and aten.view.default.is_view
    assert pickle.loads(pickle.dumps(aten.add.Tensor)) is aten.add.Tensor and "Tensor" in aten.add.overloads()
    with pytest.raises(RuntimeError, match="missing"):
        aten.add.Tensor(torch.ones(1))


def test_flops_are_counted_by_module_in_both_directions():
    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.Flatten(), nn.Linear(36, 5))
    with FlopCounterMode(display=False) as counter:
        model(torch.ones(8, 2, 5, 5)).sum().backward()
    convolution, product = 2 * 8 * 9 * 4 * 18, 2 * 8 * 36 * 5
    assert counter.get_total_flops() == 2 * convolution + 3 * product
    assert counter.get_flop_counts()["Sequential.2"] == {aten.addmm: product, aten.mm: 2 * product}
    assert "Sequential.0" in counter.get_table()


def test_meta_conversion_keeps_how_tensors_are_related():
    base = torch.ones(4, 6, dtype=torch.complex64, requires_grad=True)
    result = base.t() * 2
    reals = [base, base[1:, ::2].conj(), base.detach()[2], result, result.imag[0]]
    metas = list(map(convert := MetaConverter(), reals))

    def facts(x):
        return x.shape, x.stride(), x.storage_offset(), x.dtype, x.is_conj(), x.requires_grad, x.is_leaf, x._is_view()

    assert all(x.is_meta for x in metas) and list(map(facts, metas)) == list(map(facts, reals))
    assert metas[1]._base is metas[0] is convert(base) and metas[2].untyped_storage() is metas[0].untyped_storage()


@pytest.mark.parametrize("writes_view", [False, True])
@pytest.mark.parametrize("reads_view", [False, True])
def test_gradients_follow_a_write_to_a_wrapper_or_its_view(writes_view, reads_view):
    def gradient(x):
        base = x.clone()
        view = base.t()[1:]
        (view if writes_view else base).mul_(2)
        (view if reads_view else base).square().sum().backward()
        return x.grad

    values = torch.arange(6.0).view(2, 3)
    assert torch.equal(gradient(Wrapper(values, requires_grad=True)).inner, gradient(values.clone().requires_grad_()))


def test_a_write_to_a_saved_wrapper_is_noticed():
    y = Wrapper(torch.ones(2), requires_grad=True).exp()
    y.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_wrapper_keeps_its_class_in_gradients_and_new_tensors():
    x = Wrapper(torch.ones(2), requires_grad=True)
    x.sum().backward()
    assert type(x.grad) is type(x.new_zeros(1)) is Wrapper


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_wrapper_is_copied_and_pickled_with_its_attributes(duplicate):
    original = Wrapper(torch.arange(3.0), requires_grad=True)
    twin = duplicate(original)
    original.inner.zero_()
    assert type(twin) is Wrapper and twin.requires_grad and (twin * 2).inner.tolist() == [0, 2, 4]


def test_a_function_mode_sees_special_methods_by_their_names():
    x = torch.ones(1, dtype=torch.int64)
    with FunctionLog() as log:
        results = [len(x), bool(x), int(x), float(x), x == x, x // x, x & x, ~x]
    assert results == [1, True, 1, 1.0, True, 1, 1, -2]
    names = "len bool int float eq floordiv and invert".split()
    assert log.names == [f"torch.Tensor.__{name}__" for name in names]


def test_a_factory_kept_in_a_class_does_not_become_a_method():
    class Settings:
        make = torch.tensor

    assert Settings().make([1]).tolist() == [1]


def test_an_operator_has_tags_and_says_which_kernels_it_has():
    assert torch.Tag.pointwise in aten.add.Tensor.tags and torch.Tag.pointwise not in aten.mm.default.tags
    assert torch.Tag.nondeterministic_seeded in aten.rand.default.tags
    assert torch.Tag.inplace_view in aten.t_.default.tags and torch.Tag.inplace_view not in aten.add_.Tensor.tags
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    assert aten.reshape.default.has_kernel_for_dispatch_key(composite)
    assert not aten.mm.default.has_kernel_for_dispatch_key(composite)
    assert aten.sym_size.int(torch.ones(2, 3), 1) == 3
