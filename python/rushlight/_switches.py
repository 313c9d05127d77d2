"""Context managers that turn a layer off for a block. Libraries find them in `_C`."""

from __future__ import annotations

from _thread import _local

from rushlight import _C
from rushlight._lazy import lazy_exports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TYPE_KINDS = (
    "Any Bool Class Complex DeviceObj Dict Float Int List None Number Optional PyObject String Tensor Tuple Union"
)


class _Tracing(_local):
    tracer: Any = None  # Set while `jit.trace` records this thread's calls.


tracing = _Tracing()


class DisableTorchFunctionSubclass:
    _includes_modes = False

    def __enter__(self) -> None:
        self._outer = _C._get_override_switches()
        _C._set_override_switches(True, self._includes_modes or self._outer[1])

    def __exit__(self, *exception: object) -> None:
        _C._set_override_switches(*self._outer)


class DisableTorchFunction(DisableTorchFunctionSubclass):
    _includes_modes = True


class SuppressLayers:
    def __init__(self, layers: int) -> None:
        self._layers = layers

    def __enter__(self) -> None:
        self._outer = _C._suppressed_layers()
        _C._set_suppressed_layers(self._outer | self._layers)

    def __exit__(self, *exception: object) -> None:
        _C._set_suppressed_layers(self._outer)


def no_dispatch() -> SuppressLayers:
    """Operators ignore `__torch_dispatch__`."""
    return SuppressLayers(_C._PYTHON_LAYER)


def below_autograd() -> SuppressLayers:
    """Operators run as they do inside a kernel: unrecorded, and without counting writes."""
    return SuppressLayers(_C._LAYERS_ABOVE_KERNELS)


vars(_C).update(
    DisableTorchFunction=DisableTorchFunction,
    DisableTorchFunctionSubclass=DisableTorchFunctionSubclass,
    _DisableTorchDispatch=no_dispatch,
    _AutoDispatchBelowAutograd=below_autograd,
    _TensorMeta=type,
    _VariableFunctionsClass=_C._VariableFunctions,  # Where PyTorch's pickles look for an operator.
    _is_torch_function_enabled=lambda: not _C._get_override_switches()[0],
    _get_tracing_state=lambda: tracing.tracer,
    _log_api_usage_once=lambda event: None,
    TensorBase=_C.Tensor,
    _TensorBase=_C.Tensor,
)
lazy_exports(
    vars(_C),
    {
        "rushlight._ir": [
            *"Block Graph Node Type Use Value parse_ir _create_function_from_graph _jit_*".split(),
            *(f"{kind}Type" for kind in _TYPE_KINDS.split()),
        ],
        "rushlight._tags": ["DispatchKey", "Tag", "_dispatch_has_kernel_for_dispatch_key"],
        "rushlight.accelerator": ["_get_accelerator"],
        "rushlight.jit._objects": ["ScriptFunction", "ScriptMethod", "ScriptModule"],
        "rushlight.overrides": ["_has_torch_function", "_has_torch_function_unary", "_has_torch_function_variadic"],
        "rushlight.profiler.profiler": ["_profiler"],
        "rushlight.utils._python_dispatch": ["_len_torch_dispatch_stack"],
    },
)
