"""Weights that are derived from other tensors: parametrizations, weight and spectral norm, pruning and fusion."""

import copy
import importlib

import pytest

import rushlight as torch
from agreement import assert_agrees, gradients
from rushlight import nn
from rushlight.nn.utils import parametrizations, parametrize

UNPARAMETRIZE = "u.parametrize.remove_parametrizations(m, 'weight')"
UNPRUNE = "prune.remove(m, 'weight')"


@pytest.mark.parametrize(
    "derive, undo",
    [
        ("u.weight_norm(m)", "u.remove_weight_norm(m)"),
        ("u.weight_norm(m, dim=None)", "u.remove_weight_norm(m)"),
        ("u.spectral_norm(m, n_power_iterations=2)", "u.remove_spectral_norm(m)"),
        ("u.parametrizations.weight_norm(m, dim=2)", UNPARAMETRIZE),
        ("u.parametrizations.spectral_norm(m)", UNPARAMETRIZE),
        ("u.parametrizations.spectral_norm(u.parametrizations.weight_norm(m))", UNPARAMETRIZE),
        ("prune.l1_unstructured(prune.random_unstructured(m, 'weight', 0.3), 'weight', 5)", UNPRUNE),
        ("prune.ln_structured(prune.random_structured(m, 'weight', 1, 1), 'weight', 0.4, 2, 1)", UNPRUNE),
        ("prune.global_unstructured([(prune.identity(m, 'weight'), 'weight'), (m, 'bias')], L1, amount=0.5)", UNPRUNE),
    ],
)
def test_derived_weights_agree_with_pytorch(pytorch, derive, undo):
    def program(torch):
        prune = importlib.import_module(f"{torch.__name__}.nn.utils.prune")
        m, record = torch.nn.ConvTranspose1d(3, 4, 2), []
        names = {"u": torch.nn.utils, "prune": prune, "L1": prune.L1Unstructured, "m": m}
        for source in derive, undo:
            eval(source, names)
            for training in True, True, False:
                output = m.train(training)(torch.randn(2, 3, 4))
                record += [output, gradients(torch, output, list(m.parameters()))]
            record += [repr(m), copy.deepcopy(list(m.state_dict().items())), prune.is_pruned(m)]
        return record

    assert_agrees(pytorch, program)


class Doubled(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return 2 * x

    def right_inverse(self, x):
        return x / 2


def test_a_parametrization_keeps_the_parameter_and_serves_assignment():
    layer = nn.Linear(1, 1)
    weight = layer.weight
    parametrize.register_parametrization(layer, "weight", doubled := Doubled())
    layer.weight = torch.full((1, 1), 6.0)
    assert layer.parametrizations.weight.original is weight and weight.item() == 3

    doubled.calls = 0
    with parametrize.cached():
        assert layer.weight is layer.weight and doubled.calls == 1

    twin = copy.deepcopy(layer)
    parametrize.remove_parametrizations(layer, "weight", leave_parametrized=False)
    assert (type(layer), layer.weight.item(), twin.weight.item()) == (nn.Linear, 3, 6)
    assert parametrize.type_before_parametrizations(twin) is nn.Linear


def test_a_parametrization_may_not_change_the_shape():
    with pytest.raises(ValueError, match="shape"):
        parametrize.register_parametrization(nn.Linear(2, 2), "weight", nn.Flatten(0))


def test_the_new_weight_norm_loads_the_old_ones_checkpoints():
    old, new = nn.utils.weight_norm(nn.Linear(2, 3)), parametrizations.weight_norm(nn.Linear(2, 3))
    new.load_state_dict(old.state_dict())
    assert torch.equal(new.weight, old.weight)


def test_a_fused_layer_computes_the_layer_and_the_normalization():
    for layer, shape, fuse in [
        (nn.Conv1d(2, 3, 2, bias=False), (4, 2, 5), nn.utils.fuse_conv_bn_eval),
        (nn.ConvTranspose1d(2, 3, 2), (4, 2, 5), lambda *both: nn.utils.fuse_conv_bn_eval(*both, transpose=True)),
        (nn.Linear(2, 3), (4, 2), nn.utils.fuse_linear_bn_eval),
    ]:
        pair, x = nn.Sequential(layer, nn.BatchNorm1d(3, momentum=1)).double(), torch.randn(shape).double()
        nn.init.normal_(pair[1].weight)
        pair(x)
        assert torch.allclose(fuse(*pair.eval())(x), pair(x))


def test_a_functional_call_follows_ties_and_restores_the_module():
    layer = nn.Linear(1, 1, bias=False)
    net, weight = nn.Sequential(layer, copy.deepcopy(layer)), torch.tensor([[3.0]], requires_grad=True)
    net[1].weight = original = layer.weight
    nn.utils.stateless.functional_call(net, {"0.weight": weight}, torch.ones(1), strict=True).backward()
    assert weight.grad.item() == 6 and layer.weight is net[1].weight is original
    with pytest.raises(ValueError, match="tied"):
        nn.utils.stateless.functional_call(net, {"0.weight": weight, "1.weight": -weight}, torch.ones(1))
    with pytest.raises(RuntimeError, match=r"Missing key.*1\.weight"):
        nn.utils.stateless.functional_call(net, {"0.weight": weight}, torch.ones(1), tie_weights=False, strict=True)


def test_only_convolutions_of_the_named_rank_change_their_memory_format():
    net = nn.Sequential(nn.Conv2d(2, 2, 2), nn.Conv3d(2, 2, 2))
    nn.utils.convert_conv2d_weight_memory_format(net, torch.channels_last)
    assert (net[0].weight.stride(), net[1].weight.is_contiguous()) == ((8, 1, 4, 2), True)


@pytest.mark.parametrize("shape", [(3, 3), (2, 4), (4, 2)])
@pytest.mark.parametrize("trivialized", [True, False])
@pytest.mark.parametrize("kind", [None, "matrix_exp", "cayley", "householder"])
def test_orthogonal_weights_train_as_in_pytorch(pytorch, kind, trivialized, shape):
    def program(torch):
        layer = torch.nn.Linear(*shape)
        torch.nn.utils.parametrizations.orthogonal(layer, orthogonal_map=kind, use_trivialization=trivialized)
        first = layer.weight
        layer(torch.randn(5, shape[0])).sin().sum().backward()
        torch.optim.SGD(layer.parameters(), 0.1).step()
        return first, layer.weight, layer.state_dict()

    assert_agrees(pytorch, program)


def test_pruning_twice_keeps_both_methods_in_one_container():
    prune, layer = torch.nn.utils.prune, torch.nn.Linear(4, 4)
    prune.l1_unstructured(layer, "weight", 2)
    prune.ln_structured(layer, "weight", 1, n=2, dim=0)
    prune.random_unstructured(layer, "weight", 1)
    (container,) = layer._forward_pre_hooks.values()
    assert isinstance(container, prune.PruningContainer)
    assert [type(method) for method in container] == [
        prune.L1Unstructured,
        prune.LnStructured,
        prune.RandomUnstructured,
    ]
    assert container._tensor_name == "weight"
    mask = layer.weight_mask
    prune.remove(layer, "weight")
    assert torch.equal(layer.weight != 0, mask.bool())
    assert not layer._forward_pre_hooks


def test_transferred_parametrizations_share_their_originals():
    source, target = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(3, 2)), torch.nn.Linear(3, 2)
    torch.nn.utils.parametrize.transfer_parametrizations_and_params(source, target)
    source.parametrizations.weight.original0.data.mul_(2)
    assert torch.equal(target.weight, source.weight)


def test_a_pruning_method_leaves_its_hook_for_the_caller_to_remove():
    layer = torch.nn.utils.prune.l1_unstructured(torch.nn.Linear(4, 4), "weight", 2)
    (method,) = layer._forward_pre_hooks.values()
    method.remove(layer)
    assert isinstance(layer.weight, torch.nn.Parameter)
    assert list(layer._forward_pre_hooks.values()) == [method]
