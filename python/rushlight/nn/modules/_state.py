"""Loading a state dict into a tree of modules. Loaded on first use."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.nn.modules.module import _EXTRA_STATE_KEY_SUFFIX, Module, _IncompatibleKeys
from rushlight.nn.modules.utils import _warn
from rushlight.nn.parameter import Parameter, is_lazy


def load_tree(root: Module, state_dict: Mapping[str, Any], strict: bool, assign: bool) -> _IncompatibleKeys:
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"Expected state_dict to be dict-like, got {type(state_dict)}.")
    keys = _IncompatibleKeys([], [])
    errors: list[str] = []
    metadata = getattr(state_dict, "_metadata", None) or {}

    def load(module: Module, state: dict[str, Any], prefix: str) -> None:
        own_metadata = dict(metadata.get(prefix[:-1], {}))
        if assign:
            own_metadata["assign_to_params_buffers"] = True
        module._load_from_state_dict(state, prefix, own_metadata, True, *keys, errors)
        for name, child in module._modules.items():
            if child is not None:
                inner = f"{prefix}{name}."
                load(child, {key: value for key, value in state.items() if key.startswith(inner)}, inner)
        for hook in module._load_state_dict_post_hooks.values():
            if hook(module, keys) is not None:
                raise AssertionError("A load_state_dict post-hook must return None; it may change the keys in place")

    copy: Any = OrderedDict(state_dict)  # Hooks rename and add keys.
    copy._metadata = metadata
    load(root, copy, "")

    if strict:
        for kind, names in (("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys)):
            if names:
                quoted = ", ".join(f'"{name}"' for name in names)
                errors.insert(0, f"{kind} key(s) in state_dict: {quoted}. ")
    if errors:
        raise RuntimeError("\n\t".join([f"Error(s) in loading state_dict for {type(root).__name__}:", *errors]))
    return keys


def load_own(
    module: Module,
    state: dict[str, Any],
    prefix: str,
    assign: bool,
    missing: list[str],
    unexpected: list[str],
    errors: list[str],
) -> None:
    """Loads the entries that belong to `module` itself, and lists the problems instead of raising."""
    own = dict(module._persistent_tensors())
    for name, tensor in own.items():
        if prefix + name not in state:
            missing.append(prefix + name)
        elif error := _load_tensor(module, name, tensor, prefix + name, state[prefix + name], assign):
            errors.append(error)

    extra_key = prefix + _EXTRA_STATE_KEY_SUFFIX
    takes_extra = type(module).set_extra_state is not Module.set_extra_state
    if takes_extra and extra_key in state:
        module.set_extra_state(state[extra_key])
    elif takes_extra:
        missing.append(extra_key)
    elif extra_key in state:
        unexpected.append(extra_key)

    for key in state:
        if key.startswith(prefix) and key != extra_key:
            name, dot, _ = key[len(prefix) :].partition(".")
            if name not in (module._modules if dot else own):
                unexpected.append(key)


def _load_tensor(module: Module, name: str, target: Tensor, key: str, value: Any, assign: bool) -> str | None:
    if not (isinstance(value, Tensor) or hasattr(type(value), "__torch_function__")):
        return (
            f'While copying the parameter named "{key}", expected torch.Tensor or Tensor-like object from checkpoint '
            f"but received {type(value)}"
        )
    if not is_lazy(target):
        if target.dim() == 0 and value.shape == (1,):  # Old checkpoints have no zero-dimensional tensors.
            value = value[0]
        if value.shape != target.shape:
            return (
                f"size mismatch for {key}: copying a param with shape {value.shape} from checkpoint, "
                f"the shape in current model is {target.shape}."
            )
    if target.is_meta and not value.is_meta and not assign:
        _warn(f"for {key}: copying from a non-meta parameter to a meta parameter does nothing; pass assign=True")
    try:
        with torch.no_grad():
            if not assign:
                target.copy_(value)
            elif not isinstance(target, Parameter):
                setattr(module, name, value)
            elif isinstance(value, Parameter):
                setattr(module, name, value.requires_grad_(target.requires_grad))
            else:
                setattr(module, name, Parameter(value, target.requires_grad))
    except Exception as error:
        return f'While copying the parameter named "{key}" of shape {target.size()}, an exception occurred: {error}'
    return None
