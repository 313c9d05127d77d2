"""Transforms of functions, which nest in any order. docs/transforms.md tells how they work."""

from rushlight.func import _functions, _layer_rules, _tensor_rules  # noqa: F401 (they register themselves)
from rushlight.func._derivatives import grad, grad_and_value, jvp, linearize, vjp
from rushlight.func._jacobians import hessian, jacfwd, jacrev
from rushlight.func._levels import debug_unwrap
from rushlight.func._modules import functional_call, replace_all_batch_norm_modules_, stack_module_state
from rushlight.func._vmap import vmap

__all__ = [
    "debug_unwrap",
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "linearize",
    "replace_all_batch_norm_modules_",
    "stack_module_state",
    "vjp",
    "vmap",
]
