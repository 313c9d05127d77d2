"""Tools that act on modules, their parameters and their gradients."""

from rushlight._lazy import lazy_exports

# These two cannot be lazy: importing either file by name would hide the function of the same name.
from rushlight.nn.utils.spectral_norm import remove_spectral_norm, spectral_norm
from rushlight.nn.utils.weight_norm import remove_weight_norm, weight_norm

__all__ = ["remove_spectral_norm", "remove_weight_norm", "spectral_norm", "weight_norm"]

lazy_exports(
    globals(),
    {
        "clip_grad": [
            "clip_grad_norm",
            "clip_grad_norm_",
            "clip_grad_value_",
            "clip_grads_with_norm_",
            "get_total_norm",
        ],
        "convert_parameters": ["parameters_to_vector", "vector_to_parameters"],
        "fusion": ["fuse_conv_bn_eval", "fuse_conv_bn_weights", "fuse_linear_bn_eval", "fuse_linear_bn_weights"],
        "memory_format": ["convert_conv2d_weight_memory_format", "convert_conv3d_weight_memory_format"],
        "init": ["skip_init"],
    },
    submodules=[
        "clip_grad",
        "convert_parameters",
        "fusion",
        "init",
        "memory_format",
        "parametrizations",
        "parametrize",
        "prune",
        "rnn",
        "stateless",
    ],
)
