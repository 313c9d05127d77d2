"""PyTorch's programming model on a small, fast C++ core."""

from __future__ import annotations

import builtins as _builtins

import rushlight as torch  # noqa: F401 (programs write `torch.torch.Tensor`)
from rushlight import _C, _switches, _tensor  # noqa: F401 (the last two complete _C)
from rushlight._C import (  # noqa: F401
    Generator,
    OutOfMemoryError,
    Size,
    Tensor,
    can_cast,
    default_generator,
    device,
    dtype,
    from_numpy,
    frombuffer,
    get_default_device,
    get_default_dtype,
    get_num_threads,
    is_anomaly_check_nan_enabled,
    is_anomaly_enabled,
    is_grad_enabled,
    is_inference_mode_enabled,
    layout,
    memory_format,
    promote_types,
    set_anomaly_enabled,
    set_default_dtype,
    set_num_threads,
)
from rushlight._lazy import lazy_exports
from rushlight._queries import *  # noqa: F403

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rushlight._C import as_tensor, tensor  # noqa: F401
    from rushlight._C._exports import *  # noqa: F403 (generated from the operator table and the tables below)

e = 2.718281828459045
pi = 3.141592653589793
inf = _builtins.float("inf")
nan = _builtins.float("nan")
newaxis = None

_DTYPE_ALIASES = {
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "chalf": "complex32",
    "cfloat": "complex64",
    "cdouble": "complex128",
}
_LEGACY_NAMES = ["BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short"]
_LAZY_NAMES = {
    "_assertions": [
        "_assert",
        "_assert_async",
        "_check",
        "_check_is_size",
        "_check_tensor_all",
        "_check_tensor_all_with",
        "_check_with",
    ],
    "_contractions": ["einsum", "tensordot"],
    "_control_flow": ["cond", "while_loop", *(f"sym_{name}" for name in "float int ite max min not sqrt sum".split())],
    "_dynamo.eval_frame": ["compile"],
    "_foreach": ["_foreach_*"],
    "_interchange": ["asarray", "from_dlpack", "from_file"],
    "_ir": ["Block", "Graph", "Node", "TensorType", "Type", "Use", "Value", "parse_ir"],
    "_legacy_types": ["typename", *(f"{name}Tensor" for name in _LEGACY_NAMES)],
    "_lobpcg": ["lobpcg"],
    "_ops": ["ops"],
    "_matrices": ["cdist", "chain_matmul", "lu", "pca_lowrank", "svd_lowrank"],
    "_printing": ["set_printoptions"],
    "_quantized": [
        "_empty_affine_quantized",
        "_make_per_channel_quantized_tensor",
        "_make_per_tensor_quantized_tensor",
        "dequantize",
        "fake_quantize_per_channel_affine",
        "fake_quantize_per_tensor_affine",
        "int_repr",
        "q_per_channel_axis",
        "q_per_channel_scales",
        "q_per_channel_zero_points",
        "q_scale",
        "q_zero_point",
        "quantize_per_channel",
        "quantize_per_tensor",
    ],
    "_quantized_types": [
        "qint8",
        "qint32",
        "qscheme",
        "quint8",
        *(f"per_{unit}_{scheme}" for unit in ("channel", "tensor") for scheme in ("affine", "symmetric")),
    ],
    "_recurrent": [f"{kind}{unit}" for kind in ("gru", "lstm", "rnn_relu", "rnn_tanh") for unit in ("", "_cell")],
    "_reductions": ["histogramdd", "norm"],
    "_searching": ["nonzero", "unique", "unique_consecutive", "unravel_index"],
    "_settings": [
        "are_deterministic_algorithms_enabled",
        "get_deterministic_debug_mode",
        "get_device_module",
        "get_float32_matmul_precision",
        "get_num_interop_threads",
        "is_deterministic_algorithms_warn_only_enabled",
        "is_warn_always_enabled",
        "set_default_tensor_type",
        "set_deterministic_debug_mode",
        "set_float32_matmul_precision",
        "set_flush_denormal",
        "set_num_interop_threads",
        "set_warn_always",
        "use_deterministic_algorithms",
    ],
    "_tags": ["Tag"],
    "_type_info": ["finfo", "iinfo"],
    "_streams": ["Event", "Stream"],
    "amp": ["GradScaler"],
    "amp.autocast_mode": [
        "autocast",
        "autocast_decrement_nesting",
        "autocast_increment_nesting",
        "clear_autocast_cache",
        "get_autocast_cpu_dtype",
        "get_autocast_dtype",
        "get_autocast_gpu_dtype",
        "is_autocast_cache_enabled",
        "is_autocast_cpu_enabled",
        "is_autocast_enabled",
        "set_autocast_cache_enabled",
        "set_autocast_cpu_dtype",
        "set_autocast_cpu_enabled",
        "set_autocast_dtype",
        "set_autocast_enabled",
        "set_autocast_gpu_dtype",
    ],
    "autograd.grad_mode": ["enable_grad", "inference_mode", "no_grad", "set_grad_enabled"],
    "compat": ["install"],
    "func": ["vmap"],
    "functional": [
        "atleast_1d",
        "atleast_2d",
        "atleast_3d",
        "block_diag",
        "broadcast_shapes",
        "broadcast_tensors",
        "cartesian_prod",
        "meshgrid",
        "split",
    ],
    "jit": ["ScriptFunction", "ScriptModule"],
    "random": ["get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"],
    "serialization": ["load", "save"],
    "sparse._legacy": ["dsmm", "hsmm", "hspmm", "smm", "spmm", "sspaddmm"],
    "sparse._construction": [f"sparse_{kind}_tensor" for kind in ("compressed", "coo", "csc", "csr")],
    "storage": [
        "Storage",
        "TypedStorage",
        "UntypedStorage",
        "is_storage",
        *(f"{name}Storage" for name in [*_LEGACY_NAMES, "ComplexDouble", "ComplexFloat", "QInt32", "QInt8", "QUInt8"]),
    ],
    "torch_version": ["__version__"],
    "utils.dlpack": ["to_dlpack"],
}
_SUBMODULES = [
    "__config__",
    "_decomp",
    "_dynamo",
    "_inductor",
    "_logging",
    "_ops",
    "_subclasses",
    "_tensor_str",
    "_utils",
    "accelerator",
    "amp",
    "ao",
    "autograd",
    "backends",
    "compiler",
    "cpu",
    "cuda",
    "distributed",
    "distributions",
    "fft",
    "func",
    "functional",
    "futures",
    "fx",
    "hub",
    "jit",
    "library",
    "linalg",
    "masked",
    "mps",
    "mtia",
    "multiprocessing",
    "nn",
    "onnx",
    "optim",
    "overrides",
    "profiler",
    "quantization",
    "random",
    "return_types",
    "serialization",
    "signal",
    "special",
    "sparse",
    "storage",
    "testing",
    "torch_version",
    "types",
    "utils",
    "version",
    "xpu",
]


def _export_extension() -> None:
    """Adds the operators and constants, some of which hide builtins, except where a Python function wraps one."""
    wrapped = {name for names in _LAZY_NAMES.values() for name in names}
    operators = vars(_C._VariableFunctions).items()
    exported = {name: function for name, function in operators if name[:2] != "__" and name not in wrapped}
    exported |= _C._constants
    exported |= {alias: _C._constants[name] for alias, name in _DTYPE_ALIASES.items()}
    exported |= {name: _C._overridable(getattr(_C, name)) for name in ("tensor", "as_tensor")}
    globals().update(exported)


_export_extension()
_VF = _C._VariableFunctions
lazy_exports(vars(_VF), {"rushlight._recurrent": _LAZY_NAMES["_recurrent"]})
legacy_contiguous_format = _C._constants["contiguous_format"]
__all__ = [
    name
    for name in [*globals()]
    if name[0] != "_" and name not in ("TYPE_CHECKING", "annotations", "lazy_exports", "torch")
]
lazy_exports(
    globals(),
    _LAZY_NAMES,
    _SUBMODULES,
    overridable=("_contractions", "_matrices", "_recurrent", "_reductions", "_searching", "functional"),
)
