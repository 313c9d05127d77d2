"""Calling a module with other tensors in place of its own."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from rushlight import Tensor
from rushlight.nn.modules.module import Module

_ABSENT: Any = object()


def _own_tensors(module: Module) -> dict[str, Tensor]:
    return dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])


def _with_ties(module: Module, given: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`given`, extended to the other names of each tensor that it replaces."""
    own = _own_tensors(module)
    replacements: dict[int, Tensor] = {}
    for name, tensor in given.items():
        if name in own and replacements.setdefault(id(own[name]), tensor) is not tensor:
            raise ValueError(f"functional_call got multiple values for the tied tensor {name}; pass tie_weights=False")
    return {name: replacements[id(old)] for name, old in own.items() if id(old) in replacements} | dict(given)


@contextlib.contextmanager
def _reparametrize_module(
    module: Module, parameters_and_buffers: Any, tie_weights: bool = False, strict: bool = False
) -> Iterator[None]:
    """Swaps the tensors in. On the way out, what the module assigned to them goes into the caller's dict."""
    given = _with_ties(module, parameters_and_buffers) if tie_weights else parameters_and_buffers
    if strict and (own := _own_tensors(module).keys()) != given.keys():
        missing, unexpected = sorted(own - given.keys()), sorted(given.keys() - own)
        raise RuntimeError(f"Error(s) in reparametrizing: Missing key(s): {missing}. Unexpected key(s): {unexpected}.")
    swapped = []
    try:
        for path, tensor in given.items():
            if tensor is not None and not isinstance(tensor, Tensor):
                raise TypeError(f"{tensor!r}, the value for {path}, is not an instance of torch.Tensor")
            parent, _, name = path.rpartition(".")
            owner = module.get_submodule(parent)
            table = next((table for table in (owner._parameters, owner._buffers) if name in table), vars(owner))
            swapped.append((path, table, name, table.get(name, _ABSENT)))
            table[name] = tensor
        yield
    finally:
        for path, table, name, old in reversed(swapped):
            if path in parameters_and_buffers and table.get(name, given[path]) is not given[path]:
                parameters_and_buffers[path] = table[name]
            if old is _ABSENT:
                table.pop(name, None)
            else:
                table[name] = old


def functional_call(
    module: Module,
    parameters_and_buffers: dict[str, Tensor],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """`module(*args, **kwargs)`, with the named tensors replaced for this call. With `strict`, all must be named."""
    args = () if args is None else args if isinstance(args, tuple) else (args,)
    with _reparametrize_module(module, parameters_and_buffers, tie_weights, strict):
        return module(*args, **(kwargs or {}))
