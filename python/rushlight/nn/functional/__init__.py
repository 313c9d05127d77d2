"""The layers as functions. Each family loads on first use, and many names are operators themselves."""

from __future__ import annotations

import rushlight as _rushlight

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FAMILIES = {
    "_activation": """alpha_dropout celu dropout dropout1d dropout2d dropout3d elu feature_alpha_dropout glu
        gumbel_softmax hardsigmoid hardswish hardtanh leaky_relu log_softmax mish relu relu6 rrelu selu sigmoid silu
        softmax softmin softsign tanh tanhshrink threshold""",
    "_attention": "_in_projection _in_projection_packed multi_head_attention_forward",
    "_ctc": "ctc_loss",
    "_embedding": "embedding embedding_bag",
    "_grouped": "grouped_mm",
    "_linear_loss": "linear_cross_entropy",
    "_loss": """binary_cross_entropy binary_cross_entropy_with_logits cosine_embedding_loss cross_entropy
        gaussian_nll_loss hinge_embedding_loss huber_loss kl_div l1_loss margin_ranking_loss mse_loss multi_margin_loss
        multilabel_margin_loss multilabel_soft_margin_loss nll_loss poisson_nll_loss smooth_l1_loss soft_margin_loss
        triplet_margin_loss triplet_margin_with_distance_loss""",
    "_normalization": "batch_norm group_norm instance_norm layer_norm local_response_norm normalize rms_norm",
    "_pooling": """adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool1d_with_indices
        adaptive_max_pool2d adaptive_max_pool2d_with_indices adaptive_max_pool3d adaptive_max_pool3d_with_indices
        fractional_max_pool2d fractional_max_pool2d_with_indices fractional_max_pool3d
        fractional_max_pool3d_with_indices lp_pool1d lp_pool2d lp_pool3d max_pool1d max_pool1d_with_indices max_pool2d
        max_pool2d_with_indices max_pool3d max_pool3d_with_indices max_unpool1d max_unpool2d max_unpool3d""",
    "_resampling": "fold interpolate pad unfold upsample upsample_bilinear upsample_nearest",
    "_sampling": "affine_grid grid_sample",
}
_OPERATORS = """adaptive_avg_pool1d avg_pool1d bilinear celu_ channel_shuffle conv1d conv2d conv3d conv_transpose1d
    conv_transpose2d conv_transpose3d cosine_similarity hardshrink pdist pairwise_distance pixel_shuffle
    pixel_unshuffle prelu relu_ rrelu_ selu_ threshold_""".split()
_NN_OPERATORS = """avg_pool2d avg_pool3d elu_ gelu hardtanh_ leaky_relu_ linear logsigmoid one_hot
    scaled_dot_product_attention softplus softshrink""".split()
# Code that began as a copy of one of these functions imports its helpers from here.
_BORROWED = """Tensor handle_torch_function has_torch_function has_torch_function_unary
    has_torch_function_variadic""".split()
_FAMILY_OF = {name: family for family, names in _FAMILIES.items() for name in names.split()}

__all__ = [*(name for name in _FAMILY_OF if name[0] != "_"), *_OPERATORS, *_NN_OPERATORS]


def __getattr__(name: str) -> Any:
    if name in _NN_OPERATORS:
        function = getattr(_rushlight._C._nn, "log_sigmoid" if name == "logsigmoid" else name)
    elif name in _OPERATORS:
        function = getattr(_rushlight, name)
    elif name in _BORROWED:
        function = getattr(_rushlight if name == "Tensor" else _rushlight.overrides, name)
    elif name in _FAMILY_OF:
        function = getattr(__import__(_FAMILY_OF[name], globals(), level=1), name)
        # Pickles and libraries know a function by this module's name.
        function.__module__, function.__name__, function.__qualname__ = __name__, name, name
        function = _rushlight._C._overridable(function)
    else:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = function
    return function


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
