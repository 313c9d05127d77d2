"""Every layer against PyTorch: repr, initial values, outputs, gradients and state, in training and in evaluation."""

import inspect

import numpy as np
import pytest

import rushlight as torch
from agreement import assert_agrees, evaluate, gradients
from rushlight import nn

# Each line is a layer, and then the arguments of a call.
LAYERS = """
Identity(3, a=4) | x(2)
Linear(3, 4) | x(2, 5, 3)
Linear(3, 4, bias=False) | x(3)
LazyLinear(4) | x(2, 3)
Bilinear(3, 4, 2) | x(5, 2, 3), x(5, 2, 4)
Sequential(Linear(3, 4), ReLU(True), Sequential(Linear(4, 4), ELU(0.5, True), Linear(4, 2), ReLU6(True))) | x(2, 3)
Sequential(Linear(3, 9), SiLU(True), Linear(9, 9), LeakyReLU(0.3, True), Linear(9, 9), Hardswish(True)) | x(2, 3)
Sequential(Linear(3, 9), SELU(True), Linear(9, 9), CELU(2.0, True), Linear(9, 9), Mish(True)) | x(2, 3)
Sequential(Linear(3, 9), Hardsigmoid(True), Linear(9, 9), Threshold(0.1, 2, True), Dropout(0.2, True)) | x(2, 3)
ReLU() | x(9)
ReLU6() | x(9) * 6
SELU() | x(9)
SiLU() | x(9)
Mish() | x(9)
ELU() | x(9)
CELU(0.5) | x(9)
GELU() | x(9)
GELU("tanh") | x(9)
GLU(0) | x(4, 3)
Hardsigmoid() | x(9) * 3
Hardswish() | x(9) * 3
Hardtanh(-0.5, 0.7) | x(9)
Hardshrink(0.3) | x(9)
Softshrink() | x(9)
Tanhshrink() | x(9)
Threshold(0.1, 7.0) | x(9)
LeakyReLU() | x(9)
RReLU() | x(9)
PReLU(3, 0.1) | x(2, 3, 4)
Sigmoid() | x(9)
LogSigmoid() | x(9)
Tanh() | x(9)
Softsign() | x(9)
Softplus(2.0, 1.0) | x(9)
Softmax(1) | x(2, 3)
Softmax() | x(2, 3, 4)
Softmin(0) | x(2, 3)
LogSoftmax(-1) | x(2, 3)
Softmax2d() | x(2, 3, 2, 2)
Dropout(0.3) | x(4, 5)
Dropout1d() | x(6, 5)
Dropout2d() | x(2, 4, 2, 2)
Dropout3d() | x(6, 2, 2, 2)
AlphaDropout(0.3) | x(4, 5)
FeatureAlphaDropout() | x(2, 4, 3)
Flatten() | x(2, 3, 4)
Unflatten(1, (2, -1)) | x(2, 6)
Conv1d(2, 4, 3, 2, 1) | x(2, 2, 7)
Conv1d(2, 4, 4, padding="same", padding_mode="circular") | x(2, 7)
Conv2d(4, 4, 3, 2, 1, 2, 2, False, "reflect") | x(2, 4, 7, 6)
Conv2d(2, 3, (2, 3), padding="same", dilation=(1, 2)) | x(1, 2, 5, 6)
Conv2d(2, 3, 2, padding="valid", padding_mode="replicate") | x(2, 4, 4)
Conv3d(2, 3, 2, padding=(1, 0, 1)) | x(1, 2, 3, 3, 3)
ConvTranspose1d(2, 3, 3, 2) | x(2, 2, 4), [10]
ConvTranspose2d(4, 4, 3, 2, 1, 1, 2, False, 2) | x(1, 4, 3, 3)
ConvTranspose3d(2, 1, 2, 2) | x(2, 2, 2, 2), (1, 5, 4, 5)
LazyConv1d(4, 2, groups=2) | x(1, 2, 4)
LazyConv2d(3, kernel_size=2, bias=False) | x(2, 4, 4)
LazyConv3d(3, 2) | x(1, 2, 3, 3, 3)
LazyConvTranspose1d(3, 2) | x(1, 2, 4)
LazyConvTranspose2d(3, 2, 2) | x(1, 2, 2, 2)
LazyConvTranspose3d(3, 2) | x(1, 2, 2, 2, 2)
BatchNorm1d(3) | x(4, 3)
BatchNorm1d(3, momentum=None, bias=False) | x(4, 3, 2)
BatchNorm2d(3, affine=False, track_running_stats=False) | x(2, 3, 2, 2)
BatchNorm3d(2, 1e-3, 0.5) | x(2, 2, 2, 2, 2)
SyncBatchNorm(3) | x(4, 3)
SyncBatchNorm.convert_sync_batchnorm(Sequential(Linear(3, 3), BatchNorm1d(3, bias=False))) | x(4, 3)
LazyBatchNorm1d() | x(4, 3)
LazyBatchNorm2d(affine=False) | x(2, 3, 2, 2)
LazyBatchNorm3d(track_running_stats=False) | x(2, 2, 2, 2, 2)
InstanceNorm1d(3) | x(3, 5)
InstanceNorm2d(3, affine=True, track_running_stats=True) | x(2, 3, 2, 3)
InstanceNorm3d(2) | x(1, 2, 2, 2, 2)
LazyInstanceNorm1d() | x(2, 3, 5)
LazyInstanceNorm2d() | x(1, 3, 2, 3)
LazyInstanceNorm3d() | x(1, 2, 2, 2, 2)
LayerNorm([3, 4]) | x(2, 3, 4)
LayerNorm(4, bias=False) | x(2, 4)
LayerNorm(4, elementwise_affine=False) | x(2, 4)
RMSNorm(4) | x(2, 4)
GroupNorm(2, 4) | x(2, 4, 3)
LocalResponseNorm(2, 0.5) | x(2, 5, 3)
LocalResponseNorm(3, 0.5, 0.6, 2.0) | x(1, 5, 2, 3, 2)
Embedding(5, 3, -1) | ids(5, 4, 4)
Embedding(5, 3, max_norm=1.0, norm_type=1.0, scale_grad_by_freq=True) | ids(5, 9)
Embedding.from_pretrained(torch.randn(5, 3)) | ids(5, 4)
EmbeddingBag(5, 3) | ids(5, 3, 4)
EmbeddingBag(5, 3, mode="max", padding_idx=1) | ids(5, 8), T([0, 3, 3])
EmbeddingBag(5, 3, 1.0, mode="sum", include_last_offset=True) | ids(5, 8), T([0, 3, 8]), x(8)
EmbeddingBag.from_pretrained(torch.randn(5, 3), False, padding_idx=0) | ids(5, 3, 4)
ConstantPad1d(2, 0.5) | x(2, 3)
ConstantPad2d((1, 0, -1, 2), 0.5) | x(2, 3)
ConstantPad3d(1, 2.0) | x(1, 2, 3)
ZeroPad1d(1) | x(3)
ZeroPad2d(1) | x(2, 3)
ZeroPad3d(1) | x(1, 2, 3)
ReflectionPad1d((1, 2)) | x(2, 3)
ReflectionPad2d(1) | x(1, 2, 3)
ReflectionPad3d(1) | x(1, 2, 2, 3)
ReplicationPad1d((1, 2)) | x(2, 3)
ReplicationPad2d(1) | x(1, 2, 3)
ReplicationPad3d(1) | x(1, 2, 2, 3)
CircularPad1d((1, 2)) | x(2, 3)
CircularPad2d(1) | x(1, 2, 3)
CircularPad3d(1) | x(1, 2, 2, 3)
MaxPool1d(2, return_indices=True) | x(2, 7)
MaxPool2d(3, 2, 1, ceil_mode=True) | x(1, 2, 6, 6)
MaxPool3d(2, 1, 0, 2, True) | x(1, 4, 4, 4)
MaxUnpool1d(2) | x(1, 1, 2), T([[[1, 2]]]), (1, 1, 5)
MaxUnpool2d(2) | *F.max_pool2d(x(2, 2, 4, 6), 2, return_indices=True)
MaxUnpool3d(2) | *F.max_pool3d_with_indices(x(2, 2, 4, 4), 2)
AvgPool1d(3, 2, 1, True, False) | x(2, 8)
AvgPool2d(2, divisor_override=3) | x(2, 4, 5)
AvgPool3d(2, 1, 1) | x(1, 2, 3, 3)
LPPool1d(2, 3, 2, True) | x(2, 8)
LPPool2d(3, (2, 3)) | unit(1, 4, 6)
LPPool2d(float("inf"), 2) | x(1, 4, 6)
LPPool3d(2, 2) | x(1, 2, 4, 4)
AdaptiveMaxPool1d(3, True) | x(2, 7)
AdaptiveMaxPool2d((None, 2)) | x(2, 3, 5)
AdaptiveMaxPool3d(2) | x(1, 3, 3, 3)
AdaptiveAvgPool1d(3) | x(2, 7)
AdaptiveAvgPool2d((2, None)) | x(1, 2, 3, 5)
AdaptiveAvgPool3d(2) | x(1, 3, 3, 3)
FractionalMaxPool2d((2, 3), (4, 3), return_indices=True) | x(2, 2, 9, 11)
FractionalMaxPool3d(2, output_ratio=0.5) | x(2, 7, 9, 6)
Upsample(scale_factor=1.7) | x(1, 2, 5)
Upsample(7, mode="linear") | x(1, 2, 5)
Upsample((3, 7), mode="bicubic", align_corners=True) | x(1, 1, 4, 4)
Upsample(scale_factor=(1.5, 0.7), mode="bilinear", recompute_scale_factor=True) | x(1, 1, 5, 5)
Upsample(scale_factor=2, mode="trilinear") | x(1, 1, 2, 2, 2)
Upsample(scale_factor=0.6, mode="area") | x(1, 1, 5, 5)
Upsample(3, mode="nearest-exact") | x(1, 1, 5, 5)
UpsamplingNearest2d(scale_factor=2) | x(1, 1, 2, 2)
UpsamplingBilinear2d(5) | x(1, 1, 2, 2)
PixelShuffle(2) | x(2, 8, 2, 3)
PixelUnshuffle(2) | x(2, 4, 6)
ChannelShuffle(2) | x(2, 6, 2)
Unfold((2, 3), (2, 1), 1, 2) | x(2, 2, 5, 6)
Fold((4, 5), 2, padding=(1, 0)) | x(8, 20)
PairwiseDistance(1.5, keepdim=True) | x(3, 4), x(4)
CosineSimilarity() | x(3, 4, 2), x(1, 4, 2)
MultiheadAttention(4, 2) | *[x(3, 2, 4)] * 3
MultiheadAttention(4, 2, 0.3, batch_first=True) | x(2, 3, 4), *[x(2, 5, 4)] * 2, x(2, 5), True, x(4, 3, 5), False
MultiheadAttention(4, 2, 0, False, True, True, 3, 5) | x(3, 4), x(2, 3), x(2, 5), T([False, True]), True, x(3, 2) > 0
MultiheadAttention(4, 1) | *[x(3, 2, 4)] * 3, None, False, torch.ones(3, 3).triu(1).bool(), True, True
TransformerEncoderLayer(4, 2, 8, 0.2, "gelu", norm_first=True) | x(3, 2, 4), x(3, 3)
TransformerDecoderLayer(4, 2, 8, 0.1, batch_first=True, bias=False) | x(2, 3, 4), x(2, 5, 4)
TransformerEncoder(TransformerEncoderLayer(4, 2, 8, 0), 2) | x(3, 2, 4), Transformer.generate_square_subsequent_mask(3)
TransformerDecoder(TransformerDecoderLayer(4, 2, 8, 0), 2, LayerNorm(4)) | x(3, 4), x(2, 4)
Transformer(4, 2, 1, 2, 8) | x(3, 2, 4), x(2, 2, 4), None, Transformer.generate_square_subsequent_mask(2)
RNN(2, 3) | x(4, 2)
RNN(2, 3, 2, "relu", False, True) | x(2, 4, 2), x(2, 2, 3)
GRU(2, 3, 2, dropout=0.4, bidirectional=True) | x(4, 2, 2), x(4, 2, 3)
LSTM(2, 3) | x(4, 2), (x(1, 3), x(1, 3))
LSTM(2, 3, 2, bidirectional=True, proj_size=2, batch_first=True) | x(2, 4, 2)
LSTM(2, 3, 2, bidirectional=True) | utils.rnn.pack_sequence([x(2, 2), x(4, 2), x(1, 2)], False), [x(4, 3, 3)] * 2
RNNCell(2, 3, False, "relu") | x(4, 2)
GRUCell(2, 3) | x(2), x(3)
LSTMCell(2, 3) | x(4, 2), (x(4, 3), x(4, 3))
AdaptiveLogSoftmaxWithLoss(8, 9, [3, 5], 2.0) | x(12, 8), ids(9, 12)
L1Loss() | x(3, 4), x(3, 4)
MSELoss(reduction="sum") | x(3, 4), x(4)
MSELoss(reduce=False) | x(3, 4), x(3, 4)
SmoothL1Loss(beta=0.7) | x(3, 4), x(3, 4)
SmoothL1Loss(beta=0) | x(3, 4), x(3, 4)
HuberLoss("none", 0.7) | x(3, 4), x(3, 4)
NLLLoss(torch.rand(4), ignore_index=1) | x(6, 4), ids(4, 6)
NLLLoss2d() | x(2, 4, 3, 2), ids(4, 2, 3, 2)
CrossEntropyLoss(torch.rand(4), ignore_index=1, label_smoothing=0.2) | x(6, 4), ids(4, 6)
LinearCrossEntropyLoss(3, 4, out_features=(2,), bias=True, label_smoothing=0.1) | x(5, 3), ids(4, 5, 2)
BCELoss(torch.rand(4)) | unit(3, 4), unit(3, 4)
BCEWithLogitsLoss(torch.rand(4), pos_weight=torch.rand(4)) | x(3, 4), unit(3, 4)
KLDivLoss(reduction="batchmean") | x(3, 4), unit(3, 4)
KLDivLoss(log_target=True) | x(3, 4), x(3, 4)
PoissonNLLLoss(full=True) | x(3, 4), unit(3, 4) * 3
PoissonNLLLoss(False) | unit(3, 4), unit(3, 4)
GaussianNLLLoss(full=True, eps=0.3) | x(5, 4), x(5, 4), unit(5)
GaussianNLLLoss() | x(3, 4), x(3, 4), 0.5
SoftMarginLoss() | x(3, 4), signs(3, 4)
MultiLabelMarginLoss(reduction="none") | x(3, 4), T([[3, 0, -1, 1], [-1, 0, 0, 0], [1, 1, 2, -1]])
MultiLabelSoftMarginLoss(torch.rand(4)) | x(3, 4), ids(2, 3, 4)
MultiMarginLoss(2, 0.7, torch.rand(4)) | x(3, 4), ids(4, 3)
HingeEmbeddingLoss(0.7) | x(3, 4), signs(3, 4)
CosineEmbeddingLoss(0.1) | x(6, 4), x(6, 4), signs(6)
MarginRankingLoss(0.3) | x(6), x(6), signs(6)
TripletMarginLoss(swap=True) | x(6, 4), x(6, 4), x(6, 4)
TripletMarginWithDistanceLoss(swap=True) | x(6, 4), x(6, 4), x(6, 4)
"""

# Each line is a function, and then its arguments.
FUNCTIONS = """
F.normalize | x(3, 4), 1.5, 0
F.gumbel_softmax | x(3, 4), 0.5
F.gumbel_softmax | x(3, 4), 1, True
lambda *a: F.linear_cross_entropy(*a, options=torch.nn.LinearCrossEntropyOptions()) | x(7, 3), x(4, 3), ids(4, 7)
torch.nn.grad.conv1d_input | (2, 4, 8), x(6, 2, 3), x(2, 6, 4), 2, 1, 1, 2
torch.nn.grad.conv2d_weight | x(2, 2, 4, 4), (3, 2, 2, 2), x(2, 3, 3, 3)
F.pdist | x(4, 3)
lambda a: F.dropout1d(F.relu6(a * 5, True) + 1, inplace=True) | x(6, 3)
lambda a: utils.rnn.pad_packed_sequence(utils.rnn.pack_sequence(a).float().cpu().double()) | [x(4), x(2)]
F.sigmoid | x(3)
F.tanh | x(3)
F.mse_loss | x(3), x(3), None, None, "mean", unit(3)
F.l1_loss | x(3), x(3), None, None, "sum", unit(3)
F.huber_loss | x(3), x(3), "mean", 0.5, unit(3)
F.interpolate | x(1, 1, 7, 7), 3, None, "bilinear", None, None, True
F.upsample_nearest | x(1, 1, 2, 2), 3
F.upsample_bilinear | x(1, 1, 2, 2), 3
F.affine_grid | x(2, 2, 3), (2, 1, 3, 4), False
F.affine_grid | x(2, 3, 4), (2, 1, 1, 3, 4), True
F.grid_sample | x(2, 2, 4, 5), x(2, 3, 6, 2)
F.grid_sample | x(2, 2, 4, 5), x(2, 3, 6, 2), "nearest", "border", True
F.grid_sample | x(2, 2, 4, 5), x(2, 3, 6, 2) * 2, "bicubic", "reflection", False
F.grid_sample | x(2, 2, 4, 5), x(2, 3, 6, 2), "bicubic", "zeros", True
F.grid_sample | x(1, 2, 3, 4, 5), x(1, 2, 3, 4, 3) * 2, "bilinear", "reflection", True
F.grid_sample | x(1, 2, 3, 4, 5), x(1, 2, 3, 4, 3), "bilinear", "border", False
lambda a, *rest: torch.nn.CTCLoss()(a.log_softmax(2), *rest) | x(7, 3, 4), ids(3, 3, 3) + 1, [7, 5, 6], [3, 0, 2]
lambda a, *rest: F.ctc_loss(a.log_softmax(2), *rest) | x(4, 2, 3), T([0, 0, 0, 1]), (4, 3), (3, 1), 2, "none", True
lambda a: torch.nn.AdaptiveLogSoftmaxWithLoss(8, 9, [3, 5], 2.0).log_prob(a) | x(5, 8)
lambda a: torch.nn.AdaptiveLogSoftmaxWithLoss(8, 9, [3, 5], 2.0).predict(a) | x(25, 8)
utils.rnn.pad_sequence | [x(2, 3), x(4, 3)], True, 7.0, "left"
utils.rnn.pack_padded_sequence | x(3, 5, 2), T([4, 2, 1]), True
lambda a: utils.rnn.pad_packed_sequence(utils.rnn.pack_sequence(a, False), True, 7.0, 5) | [x(2, 3), x(4, 3), x(3, 3)]
lambda a: utils.rnn.unpack_sequence(utils.rnn.pack_sequence(a, False)) | [x(2), x(4), x(3)]
"""

INITIALIZERS = """
uniform_(-2, 3) normal_(1, 2) constant_(3) ones_() zeros_() eye_() xavier_uniform_(2) xavier_normal_()
kaiming_uniform_(0.2) kaiming_normal_(0,"fan_out","relu") orthogonal_(2) sparse_(0.4)
trunc_normal_() trunc_normal_(0,1,-0.4,0.4) trunc_normal_(0,1,-0.38,0.38) trunc_normal_(1,0.5,2,3)
"""


@pytest.mark.parametrize("case", LAYERS.strip().splitlines())
def test_layer_agrees_with_pytorch(pytorch, case):
    def program(library):
        source, listed = case.split(" | ")
        layer = evaluate(source, library)
        record = [repr(layer), type(layer).__module__.partition(".")[2]]
        for training in (True, True, False):
            inputs = evaluate(f"[{listed}]", library)
            outputs = layer.train(training)(*inputs)
            record += [outputs, gradients(library, outputs, [inputs, *layer.parameters()])]
        state = layer.state_dict()
        return record, repr(layer), list(state.items()), state._metadata

    # PyTorch's Hardsigmoid and Hardswish gradients hold 1/6 in float32.
    assert_agrees(pytorch, program, 1e-7 if "Hards" in case else 1e-9)


@pytest.mark.parametrize("case", FUNCTIONS.strip().splitlines())
def test_function_agrees_with_pytorch(pytorch, case):
    def program(library):
        name, listed = case.split(" | ")
        function, inputs = evaluate(name, library), evaluate(f"[{listed}]", library)
        outputs = function(*inputs)
        return outputs, gradients(library, outputs, inputs)

    assert_agrees(pytorch, program)


@pytest.mark.parametrize("shape", [(5, 7), (7, 3)])
@pytest.mark.parametrize("call", INITIALIZERS.replace(", ", ",").split())
def test_initializer_draws_pytorchs_values(pytorch, call, shape):
    source = "init." + call.replace("(", f"(Parameter(torch.empty{shape}),", 1)
    assert_agrees(pytorch, lambda library: evaluate(source, library))


def test_dirac_makes_a_convolution_the_identity():
    x = torch.randn(1, 4, 5, 5)
    weight = nn.init.dirac_(torch.empty(4, 2, 3, 3), groups=2)
    assert torch.equal(nn.functional.conv2d(x, weight, padding=1, groups=2), x)


def test_the_table_covers_every_layer():
    containers = {"Module", "ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "RNNBase", "RNNCellBase"}
    assert {name for name in nn.modules.__all__ if f"{name}(" not in LAYERS + FUNCTIONS} <= containers


def test_signatures_have_pytorchs_names_and_defaults(pytorch):
    def described(function):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, p.kind, getattr(p.default, "__name__", p.default)) for p in parameters]

    pairs = [(getattr(nn, name), getattr(pytorch.nn, name)) for name in nn.modules.__all__]
    pairs = [(getattr(a, method), getattr(b, method)) for a, b in pairs for method in ("__init__", "forward")]
    pairs += [(getattr(nn.functional, name), getattr(pytorch.nn.functional, name)) for name in nn.functional._FAMILY_OF]
    for ours, theirs in pairs:
        ours_described, theirs_described = described(ours), described(theirs)
        if all(kind != inspect.Parameter.VAR_POSITIONAL for _, kind, _ in ours_described + theirs_described):
            assert ours_described == theirs_described, theirs


@pytest.mark.parametrize(
    "source",
    [
        "Conv2d(3, 4, 1, groups=2)",
        "Conv2d(2, 2, 3, 2, 'same')",
        "Conv1d(2, 2, 3, padding_mode='wrap')",
        "ConvTranspose1d(1, 1, 3, 2)(x(1, 1, 4), [20])",
        "Dropout(1.5)",
        "BatchNorm2d(3)(x(2, 3))",
        "BatchNorm1d(3)(x(1, 3))",
        "InstanceNorm1d(3)(x(2, 3, 1))",
        "GroupNorm(2, 3)",
        "Embedding(3, 2, 3)",
        "EmbeddingBag(3, 2)(ids(3, 4))",
        "MultiheadAttention(5, 2)",
        "MultiheadAttention(4, 2)(*[x(3, 4)] * 3, attn_mask=x(2, 2))",
        "LSTM(2, 3)(x(4, 1, 5))",
        "GRU(2, 3)(x(4, 1, 2), x(1, 2, 3))",
        "GRU(2, 3, proj_size=1)",
        "Upsample()(x(1, 1, 2))",
        "Upsample(3, mode='bilinear')(x(1, 1, 2))",
        "MSELoss(reduction='max')(x(2), x(2))",
        "BCELoss()(unit(2), unit(3))",
        "LazyLinear(2).weight + 1",
        "LazyLinear(2).weight.shape",
        "init.xavier_uniform_(torch.empty(3))",
        "utils.rnn.pack_sequence([x(1), x(2)])",
    ],
)
def test_bad_input_raises_pytorchs_exception_type(pytorch, source):
    with pytest.raises(Exception) as theirs:
        evaluate(source, pytorch)
    with pytest.raises(Exception) as ours:
        evaluate(source, torch)
    assert ours.type is theirs.type


@pytest.mark.parametrize(
    "shapes", [((12, 8), (3, 8, 4)), ((3, 4, 8), (8, 12)), ((4, 12), (12, 8)), ((3, 4, 8), (3, 8, 4))]
)
def test_grouped_products_agree_with_pytorch(pytorch, shapes):
    def program(library):
        a, b = (library.randn(shape).float().requires_grad_() for shape in shapes)
        ends = None if a.dim() == b.dim() == 3 else library.tensor([4, 4, 12], dtype=library.int32)
        product = library.nn.functional.grouped_mm(a, b, offs=ends)
        return product, gradients(library, product, [a, b])

    assert_agrees(pytorch, program, 1e-5)  # PyTorch has no float64 form.


@pytest.mark.filterwarnings("ignore")
def test_a_pickled_layer_has_every_attribute_that_pytorch_expects(pytorch):
    for case in LAYERS.strip().splitlines():
        ours, theirs = (evaluate(case.split(" | ")[0], library).__getstate__() for library in (torch, pytorch))
        assert theirs.keys() <= ours.keys(), case


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "padding", [[[0, 0, 0, 1], [0, 0, 1, 1]], [[0, 1, 0, 1], [0, 0, 1, 1]], [[0, 0, 0, 0], [1] * 4]]
)
@pytest.mark.parametrize(
    ("layer", "encoder", "has_gradients"),
    [
        ({}, {}, False),
        ({}, {}, True),
        ({"activation": "gelu"}, {"mask_check": False}, False),
        ({"nhead": 3}, {}, True),
        ({}, {"enable_nested_tensor": False}, True),
    ],
)
def test_an_encoder_in_evaluation_gives_pytorchs_values_at_padded_positions(
    pytorch, padding, layer, encoder, has_gradients
):
    def output(library):
        library.manual_seed(0)
        one = library.nn.TransformerEncoderLayer(**{"d_model": 12, "nhead": 2, "batch_first": True} | layer)
        model = library.nn.TransformerEncoder(one, 2, library.nn.LayerNorm(12), **encoder).eval()
        library.nn.init.ones_(model.norm.bias)
        with library.set_grad_enabled(has_gradients):
            return model(library.randn(2, 4, 12), src_key_padding_mask=library.tensor(padding).bool()).detach().numpy()

    np.testing.assert_allclose(output(torch), output(pytorch), atol=2e-5)


def test_an_encoder_in_inference_zeroes_the_padding():
    model = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1).eval()
    x, padding = torch.randn(2, 3, 4), torch.tensor([[False, False, True], [False, True, True]])
    expected = model(x, src_key_padding_mask=padding).masked_fill(padding[..., None], 0)
    with torch.no_grad():
        torch.testing.assert_close(model(x, src_key_padding_mask=padding), expected)


@torch.no_grad()
def test_an_encoder_in_inference_spends_no_products_on_padding_unless_a_hook_is_watching():
    model = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 2).eval()
    x, padding = torch.randn(3, 3, 4), torch.arange(3) >= torch.tensor([[2], [0], [1]])

    def run():
        with torch.profiler.profile(record_shapes=True) as profile:
            output = model(x, src_key_padding_mask=padding)
        return output, {np.prod(event.input_shapes[0][:-1]) for event in profile.events() if "linear" in event.name}

    skipping, few_rows = run()
    model.layers[1].linear1.register_forward_hook(lambda *_: None)
    watched, all_rows = run()
    assert (few_rows, all_rows) == ({3}, {9})
    torch.testing.assert_close(skipping, watched)
