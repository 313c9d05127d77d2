"""Scripted modules, our layers in graphs, freezing and files."""

import copy
import io
import warnings
from typing import Final

import pytest

import rushlight as torch
import rushlight.nn.functional as F
from jit_checks import assert_acts_like, assert_same, reloaded
from jit_programs import Span
from rushlight import Tensor, nn
from rushlight.nn.utils import rnn


def x(*shape):
    """A maker of inputs. N stands for the batch size and L for a length."""
    return lambda n, length: torch.randn([{"N": n, "L": length}.get(size, size) for size in shape])


def classes(count, *shape):
    return lambda n, length: x(*shape)(n, length).mul(100).long() % count


def signs(*shape):
    return lambda n, length: x(*shape)(n, length).sign()


def probabilities(*shape):
    return lambda n, length: x(*shape)(n, length).sigmoid()


ROWS, SIGNAL, IMAGE, VOLUME = x("N", 4), x("N", 4, "L"), x("N", 4, "L", 6), x("N", 4, 4, "L", 4)
STEPS = x("L", "N", 4)
ACTIVATIONS = """CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh Identity LeakyReLU LogSigmoid Mish PReLU
RReLU ReLU ReLU6 SELU SiLU Sigmoid Softmax2d Softplus Softshrink Softsign Tanh Tanhshrink AlphaDropout Dropout Dropout2d
FeatureAlphaDropout Flatten""".split()
ENCODER = "TransformerEncoderLayer(4, 2, 8)"
LAYERS = {
    **{f"{name}()": [IMAGE] for name in ACTIVATIONS},
    **{f"{name}()": [ROWS, ROWS] for name in "CosineSimilarity HuberLoss L1Loss MSELoss PairwiseDistance".split()},
    **{f"{name}()": [ROWS, ROWS] for name in ("PoissonNLLLoss", "SmoothL1Loss")},
    **{f"{name}()": [ROWS, signs("N", 4)] for name in ("HingeEmbeddingLoss", "SoftMarginLoss")},
    **{f"{name}()": [ROWS, classes(4, "N")] for name in ("MultiMarginLoss", "NLLLoss")},
    **{f"{name}()": [ROWS, probabilities("N", 4)] for name in ("BCEWithLogitsLoss", "MultiLabelSoftMarginLoss")},
    "BCELoss(reduction='sum')": [probabilities("N", 4), probabilities("N", 4)],
    "CosineEmbeddingLoss()": [ROWS, ROWS, signs("N")],
    "CrossEntropyLoss(torch.ones(4), label_smoothing=0.1)": [SIGNAL, classes(4, "N", "L")],
    "KLDivLoss(reduction='batchmean')": [ROWS, probabilities("N", 4)],
    "MarginRankingLoss()": [x("N"), x("N"), signs("N")],
    "TripletMarginLoss()": [ROWS, ROWS, ROWS],
    "TripletMarginWithDistanceLoss()": [ROWS, ROWS, ROWS],
    "Linear(4, 3)": [ROWS],
    "Linear(4, 3, bias=False)": [ROWS],
    "Bilinear(4, 4, 2)": [ROWS, ROWS],
    "Embedding(9, 3, padding_idx=1)": [classes(9, "N", "L")],
    "EmbeddingBag(9, 3)": [classes(9, "N", "L")],
    "Softmax(1)": [ROWS],
    "LogSoftmax(-1)": [ROWS],
    "Threshold(0.1, 2.0)": [ROWS],
    "Unflatten(1, (2, 2))": [SIGNAL],
    "Dropout1d()": [SIGNAL],
    "Dropout3d()": [VOLUME],
    "Conv1d(4, 2, 3, padding='same')": [SIGNAL],
    "Conv2d(4, 4, 3, 2, 1, groups=2)": [IMAGE],
    "Conv2d(4, 2, 3, padding=1, padding_mode='reflect')": [IMAGE],
    "Conv3d(4, 2, 2)": [VOLUME],
    "ConvTranspose1d(4, 2, 3)": [SIGNAL],
    "ConvTranspose2d(4, 2, 3, 2)": [IMAGE],
    "BatchNorm1d(4, momentum=None)": [SIGNAL],
    "BatchNorm2d(4)": [IMAGE],
    "BatchNorm3d(4, affine=False, track_running_stats=False)": [VOLUME],
    "InstanceNorm1d(4)": [SIGNAL],
    "InstanceNorm2d(4, affine=True, track_running_stats=True)": [IMAGE],
    "GroupNorm(2, 4)": [IMAGE],
    "LayerNorm(4)": [STEPS],
    "RMSNorm(4)": [STEPS],
    "LocalResponseNorm(3)": [IMAGE],
    "MaxPool1d(2)": [SIGNAL],
    "MaxPool2d(3, 2, 1, return_indices=True)": [IMAGE],
    "MaxPool3d(2)": [VOLUME],
    "AvgPool1d(2)": [SIGNAL],
    "AvgPool2d((2, 3), ceil_mode=True)": [IMAGE],
    "LPPool2d(2, 2)": [IMAGE],
    "AdaptiveAvgPool1d(2)": [SIGNAL],
    "AdaptiveAvgPool2d((None, 2))": [IMAGE],
    "AdaptiveMaxPool2d(2)": [IMAGE],
    "FractionalMaxPool2d(2, output_size=3)": [IMAGE],
    "ZeroPad2d(1)": [IMAGE],
    "ConstantPad1d((1, 2), 3.0)": [SIGNAL],
    "ReflectionPad2d(2)": [IMAGE],
    "ReplicationPad1d(2)": [SIGNAL],
    "CircularPad2d(1)": [IMAGE],
    "PixelShuffle(2)": [IMAGE],
    "ChannelShuffle(2)": [IMAGE],
    "Unfold(2)": [IMAGE],
    "Fold((3, 3), 2)": [x("N", 4, 4)],
    "Upsample(scale_factor=2)": [SIGNAL],
    "Upsample(scale_factor=1.5, mode='bilinear', recompute_scale_factor=True)": [IMAGE],
    "Upsample((3, 4), mode='bicubic', align_corners=True)": [IMAGE],
    "RNN(4, 3, nonlinearity='relu')": [STEPS],
    "GRU(4, 3, 2, dropout=0.5)": [STEPS, x(2, "N", 3)],
    "GRU(4, 3)": [x("L", 4)],
    "LSTM(4, 3, 2, batch_first=True, bidirectional=True, proj_size=2)": [x("N", "L", 4)],
    "LSTM(4, 3, bias=False)": [STEPS, lambda *sizes: (x(1, "N", 3)(*sizes), x(1, "N", 3)(*sizes))],
    "RNNCell(4, 3)": [ROWS],
    "GRUCell(4, 3)": [ROWS, x("N", 3)],
    "LSTMCell(4, 3)": [ROWS],
    "MultiheadAttention(4, 2, batch_first=True)": [x("N", 3, 4), x("N", "L", 4), x("N", "L", 4), x("N", "L")],
    "MultiheadAttention(4, 2, 0.2, add_bias_kv=True, add_zero_attn=True, vdim=3)": [STEPS, STEPS, x("L", "N", 3)],
    ENCODER: [STEPS, x("L", "L")],
    f"TransformerEncoder(nn.{ENCODER}, 2)": [STEPS],
    "TransformerDecoderLayer(4, 2, 8, norm_first=True, activation='gelu')": [STEPS, x(3, "N", 4)],
    "Transformer(4, 2, 1, 1, 8, batch_first=True)": [x("N", "L", 4), x("N", 3, 4)],
    "Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(4, 3)), nn.ReLU(True))": [ROWS],
}


def layer_and_inputs(text):
    torch.manual_seed(0)
    return eval(f"nn.{text}"), [tuple(make(*sizes) for make in LAYERS[text]) for sizes in ((2, 5), (3, 7))]


@pytest.mark.parametrize("text", LAYERS)
def test_a_layer_scripts_saves_and_freezes(text):
    layer, calls = layer_and_inputs(text)
    loaded = reloaded(torch.jit.script(layer))
    assert_acts_like(loaded, layer, *calls)
    assert_same(loaded.state_dict(), layer.state_dict())
    assert_acts_like(torch.jit.freeze(loaded.eval()), layer.eval(), *calls)


@pytest.mark.parametrize("text", LAYERS)
def test_a_traced_layer_takes_other_sizes(text):
    layer, calls = layer_and_inputs(text)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        traced = torch.jit.trace(layer.eval(), calls[0])
    assert_acts_like(reloaded(torch.jit.freeze(traced)), layer, *calls)


class Packing(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 3, batch_first=True, bidirectional=True)

    def forward(self, x, lengths):
        packed, (hidden, _) = self.lstm(rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
        return rnn.pad_packed_sequence(packed, batch_first=True)[0], hidden


def test_packed_sequences_follow_their_lengths():
    model = Packing()
    calls = (torch.randn(2, 4, 4), torch.tensor([2, 4])), (torch.randn(3, 6, 4), torch.tensor([5, 1, 3]))
    for compiled in torch.jit.script(model), torch.jit.trace(model, calls[0]):
        assert_acts_like(reloaded(compiled), model, *calls)


class Net(nn.Module):
    depth: Final[int]
    last: Tensor | None

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU())
        self.blocks = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))
        self.heads = nn.ModuleDict({"small": nn.Linear(4, 1), "large": nn.Linear(4, 2)})
        self.gains = nn.ParameterList([torch.randn(4), torch.randn(4)])
        self.register_buffer("offset", torch.zeros(4), persistent=False)
        self.missing, self.activation = None, F.gelu
        self.scale, self.calls, self.depth, self.last = 2.0, 0, 3, None
        self.sizes: list[int] = []

    def forward(self, x, head: str = "small"):
        self.calls += 1
        self.sizes.append(x.size(0))
        x = self.stem[1:](self.stem[0](x)) + self.offset
        for i in range(self.depth):
            x = self.activation(self.blocks[i](x))
        for gain, block in zip(self.gains, self.blocks, strict=False):
            x = block(x) * gain
        if self.missing is not None:
            x = self.missing(x)
        self.last = x.detach()
        return self.heads[head](F.dropout(x, 0.5, self.training)) * self.scale

    @torch.jit.export
    def block(self, x, i: int):
        return self.blocks[i](x)

    def helper(self):
        return object()


def net_and_input():
    torch.manual_seed(0)
    return Net(), torch.randn(5, 4)


def test_containers_are_iterated_and_indexed():
    net, x = net_and_input()
    scripted = torch.jit.script(net)
    assert_acts_like(scripted, net, (x,), (x, "large"))
    assert_acts_like(scripted.block, net.block, (x, 0), (x, -1))
    assert not hasattr(scripted, "helper")
    with pytest.raises(KeyError):
        scripted(x, "huge")


def test_attributes_are_state_that_both_sides_see():
    net, x = net_and_input()
    for module in torch.jit.script(net.eval()), reloaded(torch.jit.script(net)):
        before = module(x)
        module.scale = 4.0
        assert_same(module(x[:2]), before[:2] * 2)
        assert (module.calls, module.sizes, module.last.shape, module.depth) == (2, [5, 2], (2, 4), 3)
        with pytest.raises(AttributeError, match="constant"):
            module.depth = 2
        with pytest.raises(RuntimeError, match="re-assign"):
            module.stem = nn.Identity()


def test_a_scripted_module_shares_parameters_and_trains():
    net, x = net_and_input()
    twin, scripted = copy.deepcopy(net), torch.jit.script(net)
    assert all(a is b for a, b in zip(scripted.parameters(), net.parameters(), strict=True))
    for module in twin, scripted:
        torch.manual_seed(1)
        optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
        for _ in range(2):
            optimizer.zero_grad()
            module(x).square().mean().backward()
            optimizer.step()
    assert_same(scripted.state_dict(), twin.state_dict())


def test_a_loaded_module_has_the_tree_and_the_methods_of_a_module():
    net, x = net_and_input()
    loaded = reloaded(torch.jit.script(net))
    assert isinstance(loaded, torch.jit.ScriptModule) and loaded.original_name == "Net" and loaded.training
    assert [name for name, _ in loaded.named_modules()] == [name for name, _ in net.named_modules()]
    assert (len(loaded.blocks), list(loaded.heads), loaded.blocks[0].in_features) == (3, ["small", "large"], 4)
    assert_acts_like(loaded.eval().stem, net.eval().stem, (x,))
    other = Net().eval()
    loaded.load_state_dict(other.state_dict())
    assert_acts_like(loaded.double(), other.double(), (x.double(),))
    loaded(x.double()).sum().backward()
    assert loaded.stem[0].weight.grad is not None


def test_a_deep_copy_is_independent():
    net, x = net_and_input()
    scripted = torch.jit.script(net.eval())
    clone, before = copy.deepcopy(scripted), scripted(x)
    nn.init.zeros_(scripted.heads["small"].weight)
    assert_same(clone(x), before)
    assert (clone.calls, scripted.calls) == (1, 1)


def test_tied_weights_stay_tied_in_a_file():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5, bias=False))
    model[1].weight = model[0].weight
    loaded = reloaded(torch.jit.script(model))
    assert loaded[0].weight is loaded[1].weight


def test_extra_files_are_saved_with_a_model(tmp_path):
    torch.jit.script(nn.ReLU()).save(tmp_path / "model", _extra_files={"labels": "cat"})
    extra = {"labels": ""}
    torch.jit.load(tmp_path / "model", _extra_files=extra)
    assert extra == {"labels": b"cat"}


def test_pickling_says_to_use_jit_save():
    with pytest.raises(RuntimeError, match="jit.save"):
        torch.save(torch.jit.script(nn.ReLU()), io.BytesIO())


def test_a_frozen_module_has_its_own_weights_and_keeps_what_changes():
    net, x = net_and_input()
    with pytest.raises(RuntimeError, match="eval mode"):
        torch.jit.freeze(torch.jit.script(net))
    frozen, expected = torch.jit.freeze(torch.jit.script(net.eval()), ["block", "scale"]), net(x)
    nn.init.zeros_(net.heads["small"].weight)
    assert_same(frozen(x), expected)
    assert (list(frozen.parameters()), frozen.calls, frozen.scale) == ([], 1, 2.0)
    assert_acts_like(frozen.block, net.block, (x, 1))


@pytest.mark.parametrize("compile_with", [lambda model, x: torch.jit.script(model), torch.jit.trace])
def test_freezing_folds_batch_norm_and_drops_checks_of_the_mode(compile_with):
    model, x = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Dropout()), torch.randn(4, 2, 5, 5)
    model(x)
    frozen = torch.jit.optimize_for_inference(compile_with(model.eval(), x))
    assert frozen.graph.findNode("aten::batch_norm") is None and frozen.graph.findNode("prim::GetAttr") is None
    assert_acts_like(frozen, model, (x,))


def test_an_attribute_that_must_be_known_becomes_a_constant():
    class Named(nn.Module):
        def __init__(self):
            super().__init__()
            self.function = "tanh"

        def forward(self, x):
            return getattr(torch, self.function)(x)

    scripted = torch.jit.script(Named())
    assert_acts_like(scripted, Named(), (torch.randn(2),))
    with pytest.raises(AttributeError, match="constant"):
        scripted.function = "relu"


def test_subclasses_hooks_and_properties_are_compiled():
    class Scaled(nn.Conv1d):
        @property
        def gain(self):
            return self.weight.abs().mean()

        def forward(self, x):
            self.groups = 1
            return super().forward(x) * self.gain

    layer = Scaled(2, 2, 1)
    layer.register_forward_pre_hook(lambda module, args: args[0] + 1)
    layer.register_forward_hook(lambda module, args, output: output - args[0])
    assert_acts_like(torch.jit.script(layer), layer, (torch.randn(1, 2, 3),))


def test_an_ignored_method_gets_the_scripted_module():
    class Logged(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = torch.jit.Attribute(0, float)

        @torch.jit.ignore
        def log(self, x) -> None:
            self.total += x.numpy().sum().item()

        def forward(self, x):
            self.log(x)
            return self.total

    scripted = torch.jit.script(Logged())
    clone = copy.deepcopy(scripted)
    assert (scripted(torch.ones(2)), scripted(torch.ones(3)), clone(torch.ones(1))) == (2, 5, 1)


def test_a_subclass_of_script_module_is_compiled_when_it_is_made():
    class Legacy(torch.jit.ScriptModule):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(2, 2)

        @torch.jit.script_method
        def forward(self, x):
            return self.linear(x) if torch.jit.is_scripting() else x

    module, x = Legacy(), torch.randn(2)
    assert_same(reloaded(module)(x), F.linear(x, module.linear.weight, module.linear.bias))
    assert_same(module(x), module.linear(x))


def test_an_assignment_of_the_wrong_type_is_refused():
    class Caching(nn.Module):
        def __init__(self):
            super().__init__()
            self.count = 0

        def forward(self, x):
            self.count = x

    with pytest.raises(RuntimeError, match=r"(?s)Wrong type.*self\.count = x"):
        torch.jit.script(Caching())


def test_an_instance_of_a_scripted_class_is_state():
    class Growing(nn.Module):
        def __init__(self):
            super().__init__()
            self.span = Span(0, 0)

        def forward(self):
            self.span.end = len(self.span) + 2
            return len(self.span)

    scripted = torch.jit.script(Growing())
    assert (scripted(), copy.deepcopy(scripted)(), reloaded(scripted)(), scripted.span.end) == (2, 4, 4, 2)


def test_torch_load_reads_a_saved_model():
    assert torch.load(io.BytesIO(torch.jit.script(nn.ReLU()).save_to_buffer()))(-torch.ones(1)).item() == 0
