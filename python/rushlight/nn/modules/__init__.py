"""The layers. Each file loads on first use."""

from rushlight._lazy import lazy_exports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rushlight.nn.modules.activation import *  # noqa: F403
    from rushlight.nn.modules.adaptive import *  # noqa: F403
    from rushlight.nn.modules.batchnorm import *  # noqa: F403
    from rushlight.nn.modules.channelshuffle import *  # noqa: F403
    from rushlight.nn.modules.container import *  # noqa: F403
    from rushlight.nn.modules.conv import *  # noqa: F403
    from rushlight.nn.modules.distance import *  # noqa: F403
    from rushlight.nn.modules.dropout import *  # noqa: F403
    from rushlight.nn.modules.flatten import *  # noqa: F403
    from rushlight.nn.modules.fold import *  # noqa: F403
    from rushlight.nn.modules.instancenorm import *  # noqa: F403
    from rushlight.nn.modules.linear import *  # noqa: F403
    from rushlight.nn.modules.loss import *  # noqa: F403
    from rushlight.nn.modules.module import *  # noqa: F403
    from rushlight.nn.modules.normalization import *  # noqa: F403
    from rushlight.nn.modules.padding import *  # noqa: F403
    from rushlight.nn.modules.pixelshuffle import *  # noqa: F403
    from rushlight.nn.modules.pooling import *  # noqa: F403
    from rushlight.nn.modules.rnn import *  # noqa: F403
    from rushlight.nn.modules.sparse import *  # noqa: F403
    from rushlight.nn.modules.transformer import *  # noqa: F403
    from rushlight.nn.modules.upsampling import *  # noqa: F403

_LAYERS = {
    "activation": """CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid LogSoftmax Mish
        MultiheadAttention PReLU RReLU ReLU ReLU6 SELU SiLU Sigmoid Softmax Softmax2d Softmin Softplus Softshrink
        Softsign Tanh Tanhshrink Threshold""",
    "adaptive": "AdaptiveLogSoftmaxWithLoss",
    "batchnorm": "BatchNorm1d BatchNorm2d BatchNorm3d LazyBatchNorm1d LazyBatchNorm2d LazyBatchNorm3d SyncBatchNorm",
    "channelshuffle": "ChannelShuffle",
    "container": "ModuleDict ModuleList ParameterDict ParameterList Sequential",
    "conv": """Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d LazyConv1d LazyConv2d LazyConv3d
        LazyConvTranspose1d LazyConvTranspose2d LazyConvTranspose3d""",
    "distance": "CosineSimilarity PairwiseDistance",
    "dropout": "AlphaDropout Dropout Dropout1d Dropout2d Dropout3d FeatureAlphaDropout",
    "flatten": "Flatten Unflatten",
    "fold": "Fold Unfold",
    "instancenorm": """InstanceNorm1d InstanceNorm2d InstanceNorm3d LazyInstanceNorm1d LazyInstanceNorm2d
        LazyInstanceNorm3d""",
    "linear": "Bilinear Identity LazyLinear Linear",
    "loss": """BCELoss BCEWithLogitsLoss CTCLoss CosineEmbeddingLoss CrossEntropyLoss GaussianNLLLoss
        HingeEmbeddingLoss HuberLoss KLDivLoss L1Loss LinearCrossEntropyLoss MSELoss MarginRankingLoss
        MultiLabelMarginLoss MultiLabelSoftMarginLoss MultiMarginLoss NLLLoss NLLLoss2d PoissonNLLLoss SmoothL1Loss
        SoftMarginLoss TripletMarginLoss TripletMarginWithDistanceLoss""",
    "module": "Module",
    "normalization": "GroupNorm LayerNorm LocalResponseNorm RMSNorm",
    "padding": """CircularPad1d CircularPad2d CircularPad3d ConstantPad1d ConstantPad2d ConstantPad3d ReflectionPad1d
        ReflectionPad2d ReflectionPad3d ReplicationPad1d ReplicationPad2d ReplicationPad3d ZeroPad1d ZeroPad2d
        ZeroPad3d""",
    "pixelshuffle": "PixelShuffle PixelUnshuffle",
    "pooling": """AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveAvgPool3d AdaptiveMaxPool1d AdaptiveMaxPool2d
        AdaptiveMaxPool3d AvgPool1d AvgPool2d AvgPool3d FractionalMaxPool2d FractionalMaxPool3d LPPool1d LPPool2d
        LPPool3d MaxPool1d MaxPool2d MaxPool3d MaxUnpool1d MaxUnpool2d MaxUnpool3d""",
    "rnn": "GRU GRUCell LSTM LSTMCell RNN RNNBase RNNCell RNNCellBase",
    "sparse": "Embedding EmbeddingBag",
    "transformer": "Transformer TransformerDecoder TransformerDecoderLayer TransformerEncoder TransformerEncoderLayer",
    "upsampling": "Upsample UpsamplingBilinear2d UpsamplingNearest2d",
}

lazy_exports(globals(), {file: names.split() for file, names in _LAYERS.items()}, [*_LAYERS, "lazy", "utils"])
