"""Checks that an operator does what its registrations say."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import rushlight as torch
from rushlight._C import Tensor
from rushlight._ops import OpOverload, OpOverloadPacket
from rushlight._subclasses.meta_utils import MetaConverter
from rushlight.utils._pytree import tree_leaves, tree_map, tree_map_only

Call = tuple[tuple[Any, ...], dict[str, Any]]


class OpCheckError(Exception):
    pass


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _copied(call: Call) -> Any:
    return tree_map_only(Tensor, lambda x: x.detach().clone().requires_grad_(x.requires_grad), call)


def _by_name(op: OpOverload, call: Call) -> dict[str, Any]:
    return dict(zip((argument.name for argument in op._schema.arguments), call[0], strict=False)) | call[1]


def _check_schema(op: OpOverload, call: Call) -> None:
    used = _copied(call)
    with torch.no_grad():
        outputs = _tensors(op(*used[0], **used[1]))
    before, after = _by_name(op, call), _by_name(op, used)
    for argument in op._schema.arguments:
        for old, new in zip(_tensors(before.get(argument.name)), _tensors(after.get(argument.name)), strict=True):
            is_unchanged = old.shape == new.shape and bool(torch.isclose(old, new, 0, 0, equal_nan=True).all())
            if not argument.is_write and not is_unchanged:
                raise RuntimeError(f"Argument {argument.name} is not defined as mutable but was mutated")
            if argument.alias_info is None and any(y.untyped_storage() is new.untyped_storage() for y in outputs):
                raise RuntimeError(f"Argument {argument.name} is not defined to alias output but was aliasing")


def _check_autograd_registration(op: OpOverload, call: Call) -> None:
    has_kernel = any(key.startswith("Autograd") for key in op._kernels) or op._can_decompose()
    if has_kernel or not op._is_transparent or not any(x.requires_grad for x in _tensors(call)):
        return
    args, kwargs = _copied(call)
    if any(output.requires_grad for output in _tensors(op(*args, **kwargs))):
        raise AssertionError(f"{op.name()}: an output has requires_grad=True, but no autograd kernel is registered")


def _compare_with_meta(run: Callable[..., Any], call: Call) -> None:
    def describe(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        return [
            (tuple(x.shape), x.dtype, [stride for stride, size in zip(x.stride(), x.shape, strict=True) if size > 1])
            for x in _tensors(run(*args, **kwargs))
        ]

    real, meta = describe(*_copied(call)), describe(*tree_map(MetaConverter(), _copied(call)))
    if real != meta:
        raise AssertionError(f"found mismatched tensor metadata: real tensors give {real}, and meta tensors {meta}")


def _check_backward(op: OpOverload, call: Call) -> None:
    def gradients(*args: Any, **kwargs: Any) -> Any:
        inputs = [x for x in _tensors((args, kwargs)) if x.requires_grad]
        outputs = [y for y in _tensors(op(*args, **kwargs)) if y.requires_grad]
        seeds = [torch.ones_like(y) for y in outputs]
        return torch.autograd.grad(outputs, inputs, seeds, allow_unused=True) if inputs and outputs else ()

    _compare_with_meta(gradients, call)


_CHECKS: dict[str, Callable[[OpOverload, Call], None]] = {
    "test_schema": _check_schema,
    "test_autograd_registration": _check_autograd_registration,
    "test_faketensor": _compare_with_meta,
    "test_aot_dispatch_dynamic": _check_backward,
}


def opcheck(
    op: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any] | None = None,
    *,
    test_utils: str | Sequence[str] = tuple(_CHECKS),
    raise_exception: bool = True,
    atol: float | None = None,
    rtol: float | None = None,
) -> dict[str, Any]:
    """Runs `op` on copies of the arguments, and gives "SUCCESS" or the exception for each of `test_utils`.

    "test_faketensor" compares the outputs' shapes, dtypes and strides with those on meta tensors, and
    "test_aot_dispatch_dynamic" those of the gradients. Nothing is compiled, so the tolerances have no use.
    """
    overload = op.default if isinstance(op, OpOverloadPacket) else torch.library._find(op)
    names = [test_utils] if isinstance(test_utils, str) else test_utils
    if unknown := set(names) - _CHECKS.keys():
        raise ValueError(f"opcheck(op, ..., test_utils={unknown}): expected some of {list(_CHECKS)}")
    results: dict[str, Any] = {}
    for name in names:
        try:
            _CHECKS[name](overload, (tuple(args), kwargs or {}))
            results[name] = "SUCCESS"
        except Exception as error:
            if raise_exception:
                raise OpCheckError(f"opcheck(op, ...): {name} failed with {error}") from error
            results[name] = error
    return results
