"""`Module`, the base of all layers and models, and the hooks that apply to every module."""

from __future__ import annotations

from collections import OrderedDict, namedtuple

import rushlight as torch
from rushlight import _C, Tensor
from rushlight.nn.modules.utils import _addindent as _addindent  # Libraries import it from here.
from rushlight.nn.modules.utils import _format_module, _warn
from rushlight.nn.parameter import Buffer, Parameter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping
    from typing import Any

    from typing_extensions import Self

    from rushlight.utils.hooks import RemovableHandle

    Hook = Callable[..., Any]
    Hooks = OrderedDict[int, Any]

_EXTRA_STATE_KEY_SUFFIX = "_extra_state"

_global_forward_pre_hooks: Hooks = OrderedDict()
_global_forward_hooks: Hooks = OrderedDict()
_global_forward_hooks_with_kwargs: Hooks = OrderedDict()
_global_forward_hooks_always_called: Hooks = OrderedDict()
_global_backward_pre_hooks: Hooks = OrderedDict()
_global_backward_hooks: Hooks = OrderedDict()
_global_is_full_backward_hook: bool | None = None
_global_parameter_registration_hooks: Hooks = OrderedDict()
_global_buffer_registration_hooks: Hooks = OrderedDict()
_global_module_registration_hooks: Hooks = OrderedDict()
_GLOBAL_CALL_HOOKS = (
    _global_forward_pre_hooks,
    _global_forward_hooks,
    _global_backward_pre_hooks,
    _global_backward_hooks,
)


def _add_hook(hooks: Hooks, hook: Hook, prepend: bool = False, *flags: tuple[Hooks, bool]) -> RemovableHandle:
    """Adds `hook` to its table, and its key to each flag's table where that flag is set."""
    from rushlight.utils.hooks import RemovableHandle

    handle = RemovableHandle(hooks, extra_dict=[table for table, _ in flags])
    hooks[handle.id] = hook
    if prepend:
        hooks.move_to_end(handle.id, last=False)
    for table, flag in flags:
        if flag:
            table[handle.id] = True
    return handle


def _one_kind(is_full: bool | None, wanted: bool) -> bool:
    if is_full is not None and is_full != wanted:
        raise RuntimeError("Cannot use both regular backward hooks and full backward hooks. Please use only one kind.")
    return wanted


def register_module_parameter_registration_hook(hook: Hook) -> RemovableHandle:
    return _add_hook(_global_parameter_registration_hooks, hook)


def register_module_buffer_registration_hook(hook: Hook) -> RemovableHandle:
    return _add_hook(_global_buffer_registration_hooks, hook)


def register_module_module_registration_hook(hook: Hook) -> RemovableHandle:
    return _add_hook(_global_module_registration_hooks, hook)


def register_module_forward_pre_hook(hook: Hook) -> RemovableHandle:
    return _add_hook(_global_forward_pre_hooks, hook)


def register_module_forward_hook(
    hook: Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    flags = (_global_forward_hooks_with_kwargs, with_kwargs), (_global_forward_hooks_always_called, always_call)
    return _add_hook(_global_forward_hooks, hook, False, *flags)


def register_module_full_backward_pre_hook(hook: Hook) -> RemovableHandle:
    return _add_hook(_global_backward_pre_hooks, hook)


def register_module_full_backward_hook(hook: Hook) -> RemovableHandle:
    global _global_is_full_backward_hook
    _global_is_full_backward_hook = _one_kind(_global_is_full_backward_hook, True)
    return _add_hook(_global_backward_hooks, hook)


def register_module_backward_hook(hook: Hook) -> RemovableHandle:
    global _global_is_full_backward_hook
    _global_is_full_backward_hook = _one_kind(_global_is_full_backward_hook, False)
    return _add_hook(_global_backward_hooks, hook)


def _has_any_global_hook() -> bool:
    return any(_GLOBAL_CALL_HOOKS)


class _IncompatibleKeys(namedtuple("IncompatibleKeys", ["missing_keys", "unexpected_keys"])):
    __slots__ = ()

    def __repr__(self) -> str:
        return super().__repr__() if any(self) else "<All keys matched successfully>"


class _WrappedHook:
    """A hook that gets `module` as its first argument, and does not keep it alive."""

    def __init__(self, hook: Hook, module: Module | None = None) -> None:
        self.__setstate__({"hook": hook, "with_module": module is not None, "module": module})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.hook(self.module(), *args, **kwargs) if self.with_module else self.hook(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return {"hook": self.hook, "with_module": self.with_module, "module": self.module and self.module()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        import weakref

        self.hook, self.with_module = state["hook"], state["with_module"]
        self.module: Any = weakref.ref(state["module"]) if self.with_module else None


def _fresh_state() -> dict[str, Any]:
    return {
        "training": True,
        "_parameters": {},
        "_buffers": {},
        "_non_persistent_buffers_set": set(),
        "_backward_pre_hooks": OrderedDict(),
        "_backward_hooks": OrderedDict(),
        "_is_full_backward_hook": None,
        "_forward_hooks": OrderedDict(),
        "_forward_hooks_with_kwargs": OrderedDict(),
        "_forward_hooks_always_called": OrderedDict(),
        "_forward_pre_hooks": OrderedDict(),
        "_forward_pre_hooks_with_kwargs": OrderedDict(),
        "_state_dict_hooks": OrderedDict(),
        "_state_dict_pre_hooks": OrderedDict(),
        "_load_state_dict_pre_hooks": OrderedDict(),
        "_load_state_dict_post_hooks": OrderedDict(),
        "_modules": {},
    }


def _forward_unimplemented(self: Module, *input: Any) -> Any:
    raise NotImplementedError(f'Module [{type(self).__name__}] is missing the required "forward" function')


def _table(module: Module, table: str, kind: str) -> dict[str, Any]:
    if table not in module.__dict__:
        raise AttributeError(f"cannot assign {kind} before Module.__init__() call")
    return module.__dict__[table]


def _check_name(module: Module, table: dict[str, Any], kind: str, name: Any) -> None:
    if not isinstance(name, str):
        raise TypeError(f"{kind} name should be a string. Got {type(name).__name__}")
    if "." in name:
        raise KeyError(f'{kind} name can\'t contain ".", got: {name}')
    if not name:
        raise KeyError(f'{kind} name can\'t be empty string ""')
    if name not in table and hasattr(module, name):
        raise KeyError(f"attribute '{name}' already exists")


def _check_type(value: Any, expected: type, kind: str, name: str) -> None:
    if value is not None and not isinstance(value, expected):
        found = type(value).__name__
        raise TypeError(f"cannot assign '{found}' as {kind} '{name}' (a {expected.__name__} or None expected)")


def _after_hooks(hooks: Hooks, module: Module, name: str, value: Any) -> Any:
    for hook in hooks.values():
        if (replacement := hook(module, name, value)) is not None:
            value = replacement
    return value


def _make_room(module: Module, name: str, table: str) -> None:
    """Forgets whatever `name` meant, except in `table`, where it keeps its position."""
    attributes = module.__dict__
    attributes.pop(name, None)
    for other in ("_parameters", "_buffers", "_modules"):
        if other != table and name in attributes[other]:
            del attributes[other][name]
    attributes["_non_persistent_buffers_set"].discard(name)


def _converted(leaf: Tensor, convert: Callable[[Tensor], Tensor]) -> Tensor:
    """Converts `leaf` in place, so that optimizers and ties survive, unless it moves to or from the meta device."""
    with torch.no_grad():
        result = convert(leaf)
    if result is not leaf and result.is_meta == leaf.is_meta and result.layout == leaf.layout:
        leaf.data = result
        return leaf
    return result


class Module:
    """A layer or a model. Assign its parameters, buffers and submodules as attributes, and define `forward`."""

    dump_patches = False
    call_super_init = False
    _version = 1

    training: bool
    if TYPE_CHECKING:  # transformers evaluates the annotations of a model's bases.
        _compiled_call_impl: Hook | None
        _parameters: dict[str, Any]
        _buffers: dict[str, Any]
        _modules: dict[str, Any]
        _is_full_backward_hook: bool | None
        forward: Callable[..., Any]

    _compiled_call_impl = None
    forward = _forward_unimplemented

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            given = f"keyword argument '{next(iter(kwargs))}'" if kwargs else f"positional argument {args[0]!r}"
            raise TypeError(f"{type(self).__name__}.__init__() got an unexpected {given}")
        self.__dict__.update(_fresh_state())
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # See Note [Module slots].
        if cls.__getattr__ is _PLAIN_GETATTR and cls.__getattribute__ is object.__getattribute__:
            _C._use_module_getattr_slot(cls)
        if cls.__call__ is _PLAIN_CALL:
            _C._use_module_call_slot(cls)

    # Calling

    def _wrapped_call_impl(self, *args: Any, **kwargs: Any) -> Any:
        return (self._compiled_call_impl or self._call_impl)(*args, **kwargs)

    __call__ = _wrapped_call_impl

    def _call_impl(self, *args: Any, **kwargs: Any) -> Any:
        own_hooks = self._forward_hooks or self._forward_pre_hooks or self._backward_hooks or self._backward_pre_hooks
        if not own_hooks and not any(_GLOBAL_CALL_HOOKS):
            return self.forward(*args, **kwargs)
        from rushlight.nn.modules._hooks import call_with_hooks

        return call_with_hooks(self, args, kwargs)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        self._compiled_call_impl = torch.compile(self._call_impl, *args, **kwargs)

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, args[, kwargs])` before `forward`. It may return other arguments."""
        return _add_hook(self._forward_pre_hooks, hook, prepend, (self._forward_pre_hooks_with_kwargs, with_kwargs))

    def register_forward_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, args[, kwargs], output)` after `forward`. It may return another output."""
        flags = (self._forward_hooks_with_kwargs, with_kwargs), (self._forward_hooks_always_called, always_call)
        return _add_hook(self._forward_hooks, hook, prepend, *flags)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(module, grad_output)` when the outputs' gradients are known. It may return others."""
        return _add_hook(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(module, grad_input, grad_output)` when the inputs' gradients are known. It may return others."""
        self._is_full_backward_hook = _one_kind(self._is_full_backward_hook, True)
        return _add_hook(self._backward_hooks, hook, prepend)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """Deprecated: the hook sees the gradients of the module's last operator, not of the module."""
        self._is_full_backward_hook = _one_kind(self._is_full_backward_hook, False)
        return _add_hook(self._backward_hooks, hook)

    def _get_backward_hooks(self) -> tuple[list[Hook], list[Hook]]:
        full: list[Hook] = []
        partial: list[Hook] = []
        (full if _global_is_full_backward_hook else partial).extend(_global_backward_hooks.values())
        (full if self._is_full_backward_hook else partial).extend(self._backward_hooks.values())
        return full, partial

    def _get_backward_pre_hooks(self) -> list[Hook]:
        return [*_global_backward_pre_hooks.values(), *self._backward_pre_hooks.values()]

    # Attributes

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Adds a parameter, or with None keeps its name free for one."""
        table = _table(self, "_parameters", "parameter")
        _check_name(self, table, "parameter", name)
        _check_type(param, Parameter, "parameter", name)
        if param is not None:
            if param.grad_fn is not None:
                raise ValueError(f"Cannot assign non-leaf Tensor to parameter '{name}'; compute it in forward()")
            param = _after_hooks(_global_parameter_registration_hooks, self, name, param)
        table[name] = param

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds untrained state, which moves with the module and, if `persistent`, is saved with it."""
        table = _table(self, "_buffers", "buffer")
        _check_name(self, table, "buffer", name)
        if not hasattr(tensor, "__torch_function__"):
            _check_type(tensor, Tensor, "buffer", name)
        table[name] = _after_hooks(_global_buffer_registration_hooks, self, name, tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Adds a submodule, as assigning the attribute does."""
        if module is not None and not isinstance(module, Module):
            raise TypeError(f"{type(module).__name__} is not a Module subclass")
        table = _table(self, "_modules", "module")
        _check_name(self, table, "module", name)
        table[name] = _after_hooks(_global_module_registration_hooks, self, name, module)

    def register_module(self, name: str, module: Module | None) -> None:
        self.add_module(name, module)

    def __getattr__(self, name: str) -> Any:
        attributes = self.__dict__
        for table in ("_parameters", "_buffers", "_modules"):
            if name in attributes.get(table, ()):
                return attributes[table][name]
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def __setattr__(self, name: str, value: Any) -> None:
        # Parameters and buffers go through the register methods, which libraries replace.
        attributes = self.__dict__
        is_tensor = isinstance(value, Tensor)
        if (is_tensor and isinstance(value, Parameter)) or name in attributes.get("_parameters", ()):
            _table(self, "_parameters", "parameters")
            _check_type(value, Parameter, "parameter", name)
            _make_room(self, name, "_parameters")
            self.register_parameter(name, value)
        elif isinstance(value, Module) or name in attributes.get("_modules", ()):
            table = _table(self, "_modules", "module")
            _check_type(value, Module, "child module", name)
            _make_room(self, name, "_modules")
            table[name] = _after_hooks(_global_module_registration_hooks, self, name, value)
        elif is_tensor and isinstance(value, Buffer):
            self.register_buffer(name, value, value.persistent)
        elif name not in attributes.get("_buffers", ()):
            super().__setattr__(name, value)
        elif name in self._non_persistent_buffers_set:
            self.register_buffer(name, value, False)
        else:
            self.register_buffer(name, value)

    def __delattr__(self, name: str) -> None:
        if name in self._parameters or name in self._buffers or name in self._modules:
            _make_room(self, name, "")
        else:
            super().__delattr__(name)

    def __dir__(self) -> list[str]:
        names = {*dir(type(self)), *self.__dict__, *self._parameters, *self._buffers, *self._modules}
        return sorted(name for name in names if not name[:1].isdigit())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_compiled_call_impl"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(_fresh_state() | state)  # Old pickles lack some of the tables.

    def get_submodule(self, target: str) -> Module:
        """The submodule at a dotted path, such as "encoder.layers.0"."""
        module = self
        for name in target.split(".") if target else ():
            module = _member(module, name)
            if not isinstance(module, Module):
                raise AttributeError(f"`{name}` is not an nn.Module")
        return module

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Puts `module` at a dotted path. With `strict`, there must be one to replace."""
        if not target:
            raise ValueError("Cannot set the submodule without a target name!")
        if not isinstance(module, Module):
            raise ValueError(f"`module` is not an nn.Module, found {type(module)}")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent.get_submodule(name)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter with this dotted name."""
        path, _, name = target.rpartition(".")
        parameter = _member(self.get_submodule(path), name)
        if not isinstance(parameter, Parameter):
            raise AttributeError(f"`{name}` is not an nn.Parameter")
        return parameter

    def get_buffer(self, target: str) -> Tensor:
        """The buffer with this dotted name."""
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        buffer: Tensor = _member(owner, name)
        if name not in owner._buffers:
            raise AttributeError(f"`{name}` is not a buffer")
        return buffer

    # Walking the tree

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and each one below it, with its dotted name."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, f"{prefix}.{name}" if prefix else name, remove_duplicate)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """This module and each one below it, once."""
        named = self.named_modules() if remove_duplicate else self.named_modules(remove_duplicate=False)
        return (module for _, module in named)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Each direct submodule, with its name."""
        seen = set()
        for name, child in self._modules.items():
            if child is not None and child not in seen:
                seen.add(child)
                yield name, child

    def children(self) -> Iterator[Module]:
        """Each direct submodule, once."""
        return (child for _, child in self.named_children())

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen: dict[int, Any] = {}  # Holds the members too, so that no id is reused meanwhile.
        owners = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate) if recurse else [(prefix, self)]
        for path, owner in owners:
            for name, member in get_members_fn(owner):
                if member is not None and id(member) not in seen:
                    if remove_duplicate:
                        seen[id(member)] = member
                    yield f"{path}.{name}" if path else name, member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter, with its dotted name."""
        return self._named_members(lambda module: module._parameters.items(), prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Each parameter, once, as an optimizer takes them."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Each buffer, with its dotted name."""
        return self._named_members(lambda module: module._buffers.items(), prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each buffer, once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        """Calls `fn` on every module of the tree, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Tells layers such as dropout and batch normalization, here and below, whether they are being trained."""
        if not isinstance(mode, bool):
            raise ValueError("training mode is expected to be boolean")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freezes or thaws every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradients, or with `set_to_none=False` fills them with zeros."""
        _clear_gradients(self.parameters(), set_to_none)

    # Converting

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        for child in self.children() if recurse else ():
            child._apply(fn)
        for name, parameter in self._parameters.items():
            if parameter is None:
                continue
            gradient = parameter.grad
            if (result := _converted(parameter, fn)) is not parameter:
                result = self._parameters[name] = Parameter(result, parameter.requires_grad)
            if gradient is not None:
                result.grad = _converted(gradient, fn).requires_grad_(gradient.requires_grad)
        for name, buffer in self._buffers.items():
            if buffer is not None:
                self._buffers[name] = fn(buffer)
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Moves and converts the tensors in place, as `Tensor.to` would. Integer tensors keep their dtype."""
        device, dtype, non_blocking, memory_format = torch._C._nn._parse_to(*args, **kwargs)
        if dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
            raise TypeError(
                f"nn.Module.to only accepts floating point or complex dtypes, but got desired dtype={dtype}"
            )

        def convert(tensor: Tensor) -> Tensor:
            if tensor.is_meta and device is not None and device.type != "meta":
                raise NotImplementedError("Cannot copy out of meta tensor; no data! Use Module.to_empty() instead.")
            options = {"memory_format": memory_format} if memory_format is not None and tensor.dim() in (4, 5) else {}
            inexact = tensor.is_floating_point() or tensor.is_complex()
            return tensor.to(device, dtype if inexact else None, non_blocking, **options)

        return self._apply(convert)

    def to_empty(self, *, device: Any, recurse: bool = True) -> Self:
        """Moves the tensors to `device` without their values."""
        return self._apply(lambda tensor: torch.empty_like(tensor, device=device), recurse=recurse)

    def cpu(self) -> Self:
        """Moves the tensors to the CPU, in place."""
        return self._apply(lambda tensor: tensor.cpu())

    def cuda(self, device: Any = None) -> Self:
        return self._apply(lambda tensor: tensor.cuda(device))

    def share_memory(self) -> Self:
        """Moves the parameters, their gradients and the buffers to memory that other processes can share."""
        return self._apply(lambda tensor: tensor.share_memory_())

    def type(self, dst_type: Any) -> Self:
        return self._apply(lambda tensor: tensor.type(dst_type))

    def float(self) -> Self:
        return self._apply(lambda tensor: tensor.float() if tensor.is_floating_point() else tensor)

    def double(self) -> Self:
        return self._apply(lambda tensor: tensor.double() if tensor.is_floating_point() else tensor)

    def half(self) -> Self:
        return self._apply(lambda tensor: tensor.half() if tensor.is_floating_point() else tensor)

    def bfloat16(self) -> Self:
        return self._apply(lambda tensor: tensor.bfloat16() if tensor.is_floating_point() else tensor)

    # Saving and loading

    def get_extra_state(self) -> Any:
        """Override this and `set_extra_state` to put any picklable value into the state dict."""
        raise RuntimeError(f"{type(self).__name__} does not define get_extra_state()")

    def set_extra_state(self, state: Any) -> None:
        raise RuntimeError(f"{type(self).__name__} does not define set_extra_state()")

    def _persistent_tensors(self) -> list[tuple[str, Tensor]]:
        buffers = (item for item in self._buffers.items() if item[0] not in self._non_persistent_buffers_set)
        return [(name, tensor) for name, tensor in (*self._parameters.items(), *buffers) if tensor is not None]

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        for name, tensor in self._persistent_tensors():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if type(self).get_extra_state is not Module.get_extra_state:
            destination[prefix + _EXTRA_STATE_KEY_SUFFIX] = self.get_extra_state()

    def state_dict(self, *args: Any, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> Any:
        """The parameters and persistent buffers by dotted name. They share the module's memory."""
        if args:
            _warn("Positional arguments of state_dict() are deprecated; use keywords", FutureWarning)
            defaults: list[Any] = [destination, prefix, keep_vars]
            destination, prefix, keep_vars = [*args, *defaults[len(args) :]]
        if destination is None:
            destination = OrderedDict()
            destination._metadata = OrderedDict()
        metadata = {"version": self._version}
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]] = metadata

        for hook in self._state_dict_pre_hooks.values():
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in self._state_dict_hooks.values():
            if (replacement := hook(self, destination, prefix, metadata)) is not None:
                if getattr(hook, "_from_public_api", False):
                    raise RuntimeError("state_dict post-hook must return None")
                destination = replacement
        return destination

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        from rushlight.nn.modules._state import load_own

        for hook in self._load_state_dict_pre_hooks.values():
            hook(state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
        assign = local_metadata.get("assign_to_params_buffers", False)
        missing, unexpected = (missing_keys, unexpected_keys) if strict else ([], [])
        load_own(self, state_dict, prefix, assign, missing, unexpected, error_msgs)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Copies the values in or, with `assign`, adopts the tensors. With `strict`, the keys must match exactly."""
        from rushlight.nn.modules._state import load_tree

        return load_tree(self, state_dict, strict, assign)

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Calls `hook(module, prefix, keep_vars)` before the state is gathered."""
        return _add_hook(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Any) -> RemovableHandle:
        """Calls `hook(module, state_dict, prefix, local_metadata)`, which may edit the dict."""
        getattr(hook, "__func__", hook)._from_public_api = True
        return _add_hook(self._state_dict_hooks, hook)

    def _register_state_dict_hook(self, hook: Hook) -> RemovableHandle:
        return _add_hook(self._state_dict_hooks, hook)

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Calls `hook(module, state_dict, prefix, ...)` before loading."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(self, hook: Hook, with_module: bool = False) -> RemovableHandle:
        return _add_hook(self._load_state_dict_pre_hooks, _WrappedHook(hook, self if with_module else None))

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Calls `hook(module, incompatible_keys)` after loading."""
        return _add_hook(self._load_state_dict_post_hooks, hook)

    # Printing

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The settings that `repr` shows in the parentheses."""
        return ""

    def __repr__(self) -> str:
        children = [(name, repr(child)) for name, child in self._modules.items()]
        return _format_module(self._get_name(), self.extra_repr(), children)


_PLAIN_GETATTR, _PLAIN_CALL = vars(Module)["__getattr__"], vars(Module)["__call__"]
_C._prepare_module_slots(Module._call_impl, _GLOBAL_CALL_HOOKS)


def _member(module: Module, name: str) -> Any:
    if not hasattr(module, name):
        raise AttributeError(f"{module._get_name()} has no attribute `{name}`")
    return getattr(module, name)


def _clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    for parameter in parameters:
        if set_to_none:
            parameter.grad = None
        elif (gradient := parameter.grad) is not None:
            (gradient.requires_grad_(False) if gradient.grad_fn is None else gradient.detach_()).zero_()
