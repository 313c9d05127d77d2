"""Tools that act on modules, their parameters and their gradients. Each loads on first use."""

from rushlight._lazy import lazy_exports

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
        "init": ["skip_init"],
    },
    submodules=["clip_grad", "rnn"],
)
