"""The words in which tools ask what an operator is like."""

from __future__ import annotations

from enum import Enum
from typing import Any

import rushlight as torch

Tag = Enum(
    "Tag",
    "core cudagraph_unsafe data_dependent_output dynamic_output_shape flexible_layout generated inplace inplace_view "
    "maybe_aliasing_or_mutating needs_contiguous_strides needs_exact_strides needs_fixed_stride_order "
    "nondeterministic_bitwise nondeterministic_seeded out out_variant pointwise pt2_compliant_tag reduction view_copy",
)
DispatchKey = Enum(
    "DispatchKey",
    "CPU CUDA Meta MPS XPU XLA PrivateUse1 SparseCPU SparseCUDA Python Functionalize ADInplaceOrView Autograd "
    "AutogradCPU AutogradCUDA AutocastCPU AutocastCUDA CompositeImplicitAutograd CompositeExplicitAutograd",
)

_SIZED_BY_VALUES = ("argwhere", "bincount", "index", "masked_select", "nonzero", "one_hot")


def tags_of_builtin(op: Any) -> list[Tag]:
    """The tags that follow from an operator's entry in the table."""
    name, schema = op._opname, op._schema
    is_in_place = name.endswith("_") and not name.endswith("__")
    functional = getattr(torch.ops.aten, name.removesuffix("_").removesuffix("_copy"), None)
    is_of_view = functional is not None and any(each.is_view for each in functional._overloads.values())
    applies = {
        Tag.data_dependent_output: name in ("_local_scalar_dense", "allclose", "equal", "is_nonzero", "item"),
        Tag.dynamic_output_shape: name in _SIZED_BY_VALUES or "unique" in name,
        Tag.inplace: is_in_place,
        Tag.inplace_view: is_in_place and (is_of_view or name in ("resize_", "resize_as_", "set_")),
        Tag.nondeterministic_seeded: "Generator" in op._schema_text or name.startswith("rand") or "dropout" in name,
        Tag.out: any(argument.is_out for argument in schema.arguments),
        Tag.pointwise: op._is_elementwise,
        Tag.view_copy: name.endswith("_copy") and is_of_view,
    }
    return [tag for tag, holds in applies.items() if holds]


def _dispatch_has_kernel_for_dispatch_key(name: str, dispatch: DispatchKey | str) -> bool:
    return bool(torch.library._find(name).has_kernel_for_dispatch_key(dispatch))
