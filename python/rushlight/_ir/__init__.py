"""The graph IR: types, graphs, functions and modules that run them, passes, and saved models."""

from rushlight import _C

_C._bind_graphs()  # Not at start-up, which most programs would pay for in vain.

from rushlight._C._graphs import (  # noqa: E402, F401
    Block,
    Function,
    Graph,
    Node,
    Object,
    Type,
    Value,
    eliminate_common_subexpressions,
    eliminate_dead_code,
    fold_batch_norms,
    fold_constants,
    freeze,
    inline_calls,
    parse_ir,
    parse_type,
    pool_constants,
    schemas,
    storage_users,
    type_of,
    unify,
)
from rushlight._ir.files import load, save  # noqa: E402, F401
from rushlight._ir.members import Use  # noqa: E402, F401
from rushlight._ir.runtime import Error, named_tuple_classes  # noqa: E402, F401
from rushlight._ir.types import *  # noqa: E402, F403

# PyTorch's names for the passes, which `_C` exports.
_jit_pass_constant_pooling = pool_constants
_jit_pass_constant_propagation = fold_constants
_jit_pass_cse = eliminate_common_subexpressions
_jit_pass_dce = eliminate_dead_code
_jit_pass_fold_frozen_conv_bn = _jit_pass_fold_frozen_linear_bn = fold_batch_norms
_jit_pass_inline = inline_calls
_jit_pass_lint = Graph.lint


def _ignore_switch(state: bool) -> bool:
    """For the switches of TorchScript's executors and fusers, which programs set as they start."""
    return False


_jit_override_can_fuse_on_cpu = _jit_override_can_fuse_on_gpu = _jit_set_nvfuser_enabled = _ignore_switch
_jit_set_profiling_executor = _jit_set_profiling_mode = _jit_set_texpr_fuser_enabled = _ignore_switch


def _create_function_from_graph(qualname: str, graph: Graph) -> object:
    from rushlight.jit._objects import ScriptFunction

    return ScriptFunction(Function(qualname.rpartition(".")[2], graph))
