import copy
import gc
import pickle
import weakref
from collections import OrderedDict

import pytest

import rushlight as torch
from agreement import assert_agrees
from rushlight import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.tensor(2.0))
        self.body = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
        self.count = nn.Buffer(torch.tensor(0))
        self.register_buffer("cache", torch.ones(1), persistent=False)

    def forward(self, x, shift=0):
        return self.body(x) * self.scale + shift


class Double(nn.Module):
    def forward(self, x, shift=0):
        return 2 * x + shift


def test_assignment_registers_by_kind_and_keeps_the_instance_dict_clean():
    net = Net()
    assert (list(net._parameters), list(net._buffers), list(net._modules)) == (["scale"], ["count", "cache"], ["body"])
    assert not {"scale", "count", "body"} & set(vars(net))
    assert {"scale", "count", "body"} <= set(dir(net))
    assert vars(net.scale) == {}

    net.cache = torch.zeros(1)
    assert "cache" not in net.state_dict()
    net.body = nn.Parameter(torch.ones(1))
    assert not net._modules
    del net.scale
    with pytest.raises(AttributeError, match="'Net' object has no attribute 'scale'"):
        _ = net.scale


def test_wrong_assignments_are_refused():
    net = Net()
    for name, value in ("scale", torch.ones(1)), ("body", 3), ("count", 3):
        with pytest.raises(TypeError, match=f"cannot assign .* '{name}'"):
            setattr(net, name, value)
    for name in "a.b", "", "forward":
        with pytest.raises(KeyError):
            net.register_parameter(name, None)
    with pytest.raises(AttributeError, match="before Module.__init__"):
        nn.Module.__new__(nn.Module).child = net


def test_direct_writes_to_the_tables_are_seen():
    layer, weight = nn.Linear(1, 1, bias=False), nn.Parameter(torch.tensor([[3.0]]))
    twin = copy.copy(layer)
    layer._parameters["weight"] = weight
    assert layer.weight is weight and twin.weight is weight
    layer._parameters = {"weight": weight * 2, "bias": None}
    assert layer(torch.ones(1)).item() == 6
    layer._forward_hooks["key"] = lambda module, args, output: -output
    assert layer(torch.ones(1)).item() == -6
    del layer._parameters["bias"]
    assert not hasattr(layer, "bias")


def test_a_subclass_can_extend_attribute_lookup():
    class Wrapper(nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def __getattr__(self, name):
            try:
                return super().__getattr__(name)
            except AttributeError:
                return getattr(self.inner, name)

        @property
        def scale(self):
            raise AttributeError("falls through to __getattr__")

    net = Net()
    assert Wrapper(net).body is net.body and Wrapper(net).scale is net.scale


def test_patching_the_base_class_reaches_existing_subclasses(monkeypatch):
    layer, seen = nn.Linear(1, 1), []
    with monkeypatch.context() as patch:
        patch.setattr(nn.Module, "__call__", lambda self, x: "called")
        patch.setattr(nn.Module, "__getattr__", lambda self, name: name)
        assert (layer(0), layer.weight) == ("called", "weight")
    assert layer(torch.ones(1)).shape == (1,)

    register = nn.Module.register_parameter
    monkeypatch.setattr(nn.Module, "register_parameter", lambda *args: seen.append(args[1]) or register(*args))
    monkeypatch.setattr(nn.init, "kaiming_uniform_", lambda *args, **kwargs: seen.append("init"))
    nn.Linear(1, 1)
    assert seen == ["weight", "bias", "init"]


def test_an_instance_can_replace_call_impl():
    layer = Double()
    layer._call_impl = lambda x: "replaced"
    assert layer(1) == "replaced"


def test_an_instance_can_replace_forward():
    layer = Double()
    layer.forward = lambda x: "replaced"
    assert layer(1) == "replaced"
    with pytest.raises(NotImplementedError, match="forward"):
        nn.Module()(1)


def test_a_compiled_module_calls_its_compiled_form_but_does_not_copy_it(monkeypatch):
    monkeypatch.setitem(vars(torch), "compile", lambda function: lambda x: -function(x))
    layer = Double()
    layer.compile()
    assert (layer(1), copy.copy(layer)(1)) == (-2, 2)


def test_a_model_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        reference = weakref.ref(Net())
        assert reference() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_copies_are_independent_and_keep_ties(clone):
    net = Net()
    net.tied = net.scale
    twin = clone(net)
    assert twin.tied is twin.scale and type(twin.scale) is nn.Parameter
    twin.scale.data.zero_()
    assert net.scale.item() == 2


def test_walking_visits_shared_members_once():
    shared = nn.Linear(1, 1)
    net = nn.Sequential(shared, nn.Sequential(shared))
    assert [name for name, _ in net.named_parameters("net")] == ["net.0.weight", "net.0.bias"]
    assert [name for name, _ in net.named_modules(remove_duplicate=False)] == ["", "0", "1", "1.0"]
    assert net.get_parameter("1.0.weight") is shared.weight
    net.set_submodule("1.0", nn.ReLU(), strict=True)
    assert isinstance(net.get_submodule("1.0"), nn.ReLU)
    for lookup in net.get_submodule, net.get_buffer:
        with pytest.raises(AttributeError):
            lookup("0.weight")


def test_conversion_keeps_parameters_identity_and_integer_buffers():
    net = Net()
    scale = net.scale
    net(torch.randn(4, 2)).sum().backward()
    net.to(torch.float64)
    assert net.scale is scale
    assert (scale.dtype, scale.grad.dtype, net.cache.dtype, net.count.dtype) == (torch.float64,) * 3 + (torch.int64,)
    assert net.half().scale.dtype == torch.float16
    with pytest.raises(TypeError):
        net.to(torch.int32)


def test_a_meta_model_takes_its_values_by_assignment():
    net, source = Net().to("meta"), Net()
    with pytest.raises(NotImplementedError, match="to_empty"):
        net.to("cpu")
    net.load_state_dict(source.state_dict(), assign=True)
    assert isinstance(net.scale, nn.Parameter) and net.scale.data_ptr() == source.scale.data_ptr()
    assert nn.utils.skip_init(nn.Linear, 2, 3).weight.device.type == "cpu"


def test_loading_names_every_problem():
    state = Net().state_dict() | {"extra": torch.ones(1), "body.0.bias": torch.ones(9)}
    del state["scale"]
    with pytest.raises(RuntimeError, match='(?s)Missing key.*"scale".*Unexpected key.*"extra".*size mismatch for body'):
        Net().load_state_dict(state)
    del state["body.0.bias"], state["body.1.num_batches_tracked"]  # With no metadata, the counter is optional.
    assert Net().load_state_dict(dict(state), strict=False) == (["scale", "body.0.bias"], ["extra"])
    assert repr(Net().load_state_dict(Net().state_dict())) == "<All keys matched successfully>"


def test_state_hooks_and_extra_state_survive_a_round_trip():
    class Noted(nn.Linear):
        def get_extra_state(self):
            return {"note": 1}

        def set_extra_state(self, state):
            self.loaded = state

    layer, events = Noted(1, 1), []
    layer.register_state_dict_pre_hook(lambda *_: events.append("saving"))
    layer.register_state_dict_post_hook(lambda _, state, *rest: state.update(w=state.pop("weight")))
    layer.register_load_state_dict_pre_hook(lambda _, state, *rest: state.update(weight=state.pop("w")))
    layer.register_load_state_dict_post_hook(lambda _, keys: keys.unexpected_keys.clear())
    state = layer.state_dict() | {"junk": 0}
    layer.load_state_dict(state)
    assert (list(state), layer.loaded, events) == (["bias", "_extra_state", "w", "junk"], {"note": 1}, ["saving"])


def test_a_lazy_module_takes_its_shapes_from_a_state_dict():
    lazy, source = nn.LazyLinear(3), nn.Linear(2, 3)
    twin = copy.deepcopy(lazy).double()
    lazy.load_state_dict(source.state_dict())
    x = torch.randn(2)
    assert torch.equal(lazy(x), source(x)) and type(lazy) is nn.Linear and lazy.in_features == 2
    assert twin(torch.ones(5).double()).dtype == torch.float64


def test_forward_hooks_replace_arguments_and_outputs_in_order():
    layer = Double()
    handles = [
        layer.register_forward_pre_hook(lambda _, args: args[0] + 1),
        layer.register_forward_pre_hook(lambda _, args, kwargs: (args, {"shift": 100}), with_kwargs=True),
        layer.register_forward_hook(lambda _, args, output: output * 10),
        layer.register_forward_hook(
            lambda _, a, kwargs, output: output + kwargs["shift"], prepend=True, with_kwargs=True
        ),
        nn.modules.module.register_module_forward_hook(lambda _, args, output: -output),
    ]
    try:
        assert layer(1) == (-(2 * 2 + 100) + 100) * 10
    finally:
        for handle in handles:
            handle.remove()
    assert layer(1) == 2


def test_only_always_call_hooks_run_after_an_error():
    layer, seen = Double(), []
    layer.register_forward_hook(lambda *_: seen.append("plain"))
    layer.register_forward_hook(lambda *args: seen.append(args[-1]), always_call=True)
    with pytest.raises(TypeError):
        layer(None)
    assert seen == [None]


@pytest.mark.parametrize("input_needs_gradient", [True, False])
def test_full_backward_hooks_see_and_replace_gradients(pytorch, input_needs_gradient):
    def program(torch):
        layer, seen = torch.nn.Linear(2, 3), []
        x = torch.randn(4, 2, requires_grad=input_needs_gradient)
        layer.register_full_backward_pre_hook(lambda _, grad_output: (grad_output[0] * 2,))
        layer.register_full_backward_hook(lambda _, *both: seen.append(both))
        if input_needs_gradient:
            layer.register_full_backward_hook(lambda _, grad_input, grad_output: (-grad_input[0],))
        layer(x).square().sum().backward()
        return seen, x.grad, layer.weight.grad

    assert_agrees(pytorch, program)


def test_the_old_backward_hook_sees_the_last_operator():
    layer, seen = nn.Tanh(), []
    layer.register_backward_hook(lambda module, grad_input, grad_output: seen.append((module, grad_output[0].item())))
    (3 * layer(torch.zeros((), requires_grad=True))).backward()
    assert seen == [(layer, 3)]
    with pytest.raises(RuntimeError, match="both"):
        layer.register_full_backward_hook(print)


def test_containers_agree_with_pytorch(pytorch):
    def program(torch):
        nn = torch.nn
        chain = nn.Sequential(OrderedDict(a=nn.ReLU(), b=nn.Tanh(), c=nn.GELU()))
        record = [repr(chain[1:]), repr(chain.pop(0)), repr(2 * chain + chain), repr(chain.insert(-1, nn.ELU()))]
        chain *= 2
        chain[-1] = nn.SiLU()
        modules = nn.ModuleList([nn.ReLU(), nn.ReLU(), nn.Sequential(nn.Tanh())]) + chain
        del modules[4:6]
        modules.insert(1, nn.ReLU())
        named = nn.ModuleDict({"z": nn.ReLU(), "a": modules[:2]})
        named.update([("m", named.pop("z"))])
        listed = nn.ParameterList([torch.ones(2, 3), 3]).append(nn.Parameter(torch.ones(1)))
        keyed = nn.ParameterDict({"b": torch.ones(2), "a": 1}) | nn.ParameterDict([("c", torch.zeros(1))])
        record += [keyed.setdefault("d", 4), keyed.popitem(), keyed.get("e"), list(keyed.state_dict().items())]
        return record, [repr(x) for x in (chain, modules, named, listed, listed[1:], keyed)]

    assert_agrees(pytorch, program)


@pytest.mark.parametrize("order", [2, 1, "inf"])
@pytest.mark.parametrize("limit", [0.5, 100])
def test_gradient_clipping_agrees_with_pytorch(pytorch, order, limit):
    def program(torch):
        layer = torch.nn.Linear(3, 4)
        layer(torch.randn(5, 3)).square().sum().backward()
        norm = torch.nn.utils.clip_grad_norm_(layer.parameters(), limit, order)
        torch.nn.utils.clip_grad_value_(layer.bias, 0.1)
        return norm, layer.weight.grad, layer.bias.grad

    assert_agrees(pytorch, program)


def test_parameters_round_trip_through_a_vector():
    layer = nn.Linear(2, 2)
    nn.utils.vector_to_parameters(torch.arange(6.0), layer.parameters())
    assert layer.bias.tolist() == [4, 5]
    assert nn.utils.parameters_to_vector(layer.parameters()).tolist() == list(range(6))


def test_attention_backends_can_be_chosen():
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
        assert nn.functional.scaled_dot_product_attention(*[torch.ones(1, 1, 2, 2)] * 3).sum() == 4


def test_a_whole_model_saved_by_pytorch_loads_and_runs(pytorch, tmp_path):
    layers = [pytorch.nn.Conv1d(2, 4, 1), pytorch.nn.BatchNorm1d(4), pytorch.nn.AvgPool1d(1), pytorch.nn.ZeroPad1d(1)]
    layers += [pytorch.nn.TransformerEncoderLayer(6, 2, 8, activation="gelu"), pytorch.nn.LSTM(6, 3)]
    theirs, x = pytorch.nn.Sequential(*layers).eval(), pytorch.randn(3, 2, 4)
    pytorch.save(theirs, tmp_path / "theirs.pt")
    ours = torch.load(tmp_path / "theirs.pt", weights_only=False)
    assert torch.allclose(ours(torch.tensor(x.tolist()))[0], torch.tensor(theirs(x)[0].tolist()), atol=1e-5)

    torch.save(nn.Sequential(*ours[:-1], nn.LSTM(6, 3)), tmp_path / "ours.pt")
    back = pytorch.load(tmp_path / "ours.pt", weights_only=False)
    assert pytorch.equal(back[:-1](x), theirs[:-1](x)) and back(x)[0].shape == (3, 4, 3)


def test_global_hooks_agree_with_pytorch(pytorch):
    def program(torch):
        hooks, seen = torch.nn.modules.module, []
        with (
            hooks.register_module_parameter_registration_hook(lambda _, name, p: torch.nn.Parameter(p.detach() + 1)),
            hooks.register_module_buffer_registration_hook(lambda _, name, value: seen.append(name)),
            hooks.register_module_module_registration_hook(lambda _, name, value: seen.append(name)),
            hooks.register_module_forward_pre_hook(lambda _, args: args[0] * 2),
            hooks.register_module_full_backward_pre_hook(lambda _, grads: seen.append(grads)),
        ):
            net = torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.LSTMCell(2, 2))
            sum(net(torch.randn(3, 2))).sum().backward()
        return seen

    assert_agrees(pytorch, program)


def test_whole_tree_methods_agree_with_pytorch(pytorch):
    def program(torch):
        nn, seen = torch.nn, []
        net = nn.ModuleDict({"a": nn.BatchNorm1d(2), "b": nn.ParameterDict({"c": torch.ones(1)})})
        net.register_module("lazy", nn.LazyLinear(1))
        seen += [list(net.state_dict()), repr(net.pop("lazy").weight), list(net), repr(net["b"]["c"])]
        net.apply(lambda module: seen.append(type(module).__name__))
        net["a"](torch.randn(3, 2)).sum().backward()
        net.zero_grad(set_to_none=False)
        seen += [net.get_buffer("a.running_mean"), net["a"].bias.grad.clone()]
        seen += [net.bfloat16().float().cpu().type(torch.float64).state_dict(None, "p.", False)]
        nn.modules.utils.consume_prefix_in_state_dict_if_present(seen[-1], "p.")
        return seen, seen[-1]._metadata

    assert_agrees(pytorch, program)


def test_a_parameter_keeps_its_subclass_and_its_attributes():
    class Mine(torch.Tensor):
        pass

    marked = nn.Parameter(torch.ones(1).as_subclass(Mine))
    assert type(marked) is Mine and isinstance(marked, nn.Parameter) and marked.requires_grad
    plain = nn.Parameter()
    plain.note = 1
    assert pickle.loads(pickle.dumps(plain)).note == 1
    assert type(pickle.loads(pickle.dumps(nn.UninitializedParameter()))) is nn.UninitializedParameter
