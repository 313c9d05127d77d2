"""An operator that a program defined. Its call passes the same layers as that of one from the table."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn

from rushlight import _C
from rushlight._C import Tensor
from rushlight._ops import Kernel, OpOverload
from rushlight._switches import below_autograd
from rushlight.autograd.function import Function
from rushlight.overrides import _each_argument
from rushlight.utils import _python_dispatch, _pytree


class CustomOverload(OpOverload):
    _is_transparent = True  # Until it has a derivative, unless `custom_op` made it.
    _autocast_dtypes: dict[str, Any] = {}  # By the kind of device. It is replaced, never changed.
    _backward: Kernel | None = None
    _setup_context: Kernel | None = None
    _vmap: Kernel | None = None
    _batched_call: Kernel | None = None  # Set by `torch.func`. It gives NotImplemented unless an argument is batched.

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        args, kwargs = self._schema.bind(args, kwargs)
        for device_type in self._autocast_dtypes:
            if _C._is_autocast_enabled(device_type == "cuda"):
                return self._call_autocast(device_type, args, kwargs)
        key, kernel = self._device_kernel(args, kwargs)
        if kernel is None and (composite := self._composite_form()):
            return composite(*args, **kwargs)
        if self._batched_call and (result := self._batched_call(self, args, kwargs)) is not NotImplemented:
            return result
        if _C._suppressed_layers() & _C._LAYERS_ABOVE_KERNELS == _C._LAYERS_ABOVE_KERNELS:
            return _python_dispatch._dispatch(self, args, kwargs)
        own_autograd = self._kernels.get(f"Autograd{key}") or self._kernels.get("Autograd")
        if own_autograd is not None:
            return own_autograd(*args, **kwargs)
        tensors = [value for value in _each_argument(args, kwargs) if isinstance(value, Tensor)]
        if not _C._is_in_dual_level() and not (_C.is_grad_enabled() and any(x.requires_grad for x in tensors)):
            return self._run_below_autograd(args, kwargs)
        if self._is_transparent:
            return self._run_transparently(args, kwargs, tensors)
        if any(tensor.requires_grad for tensor in self._written(args, kwargs)) and _C.is_grad_enabled():
            raise RuntimeError(f"{self.name()} writes to a tensor that requires grad, which autograd cannot follow")
        call = _RecordedCall(self, args, kwargs)
        return _pytree.tree_unflatten(list(_Recorded.apply(call, *call.take_leaves())), call.output_spec)

    def _call_autocast(self, device_type: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        from rushlight.amp.autocast_mode import _cast, autocast

        with autocast(device_type, enabled=False):
            return self._call(*_cast((args, kwargs), device_type, self._autocast_dtypes[device_type]))

    def _run_transparently(self, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: list[Tensor]) -> Any:
        def guard(output: Tensor) -> Any:
            is_cut_off = not output.requires_grad and all(output is not x for x in inputs)
            return _CutOff.apply(self, [output], *inputs) if is_cut_off and _C._tangent_of(output) is None else output

        return _pytree.tree_map_only(Tensor, guard, _python_dispatch._dispatch(self, args, kwargs))

    def _written(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Tensor]:
        for position, argument in enumerate(self._schema.arguments):
            if argument.is_write:
                value = kwargs[argument.name] if argument.kwarg_only else args[position]
                yield from (tensor for tensor in _each_argument([value], {}) if tensor is not None)

    def _run_below_autograd(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with below_autograd():
            result = _python_dispatch._dispatch(self, args, kwargs)
        for tensor in self._written(args, kwargs):
            _C._increment_version(tensor)
        return result

    def _run_kernel(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        key, kernel = self._device_kernel(args, kwargs)
        if kernel is None and key == "Meta" and not self._schema.returns:
            return None
        if kernel is None:
            advice = ": There was no fake impl registered; see register_fake()" if key == "Meta" else ""
            raise NotImplementedError(f"Could not run '{self.name()}' with arguments from the '{key}' backend{advice}")
        return kernel(*args, **kwargs)


def _fail_for_missing_formula(op: OpOverload) -> NoReturn:
    raise RuntimeError(f"Trying to backward through {op} but no autograd formula was registered")


class _CutOff(Function):
    """The history of an output that autograd could not follow, so that its gradient is not silently lost."""

    @staticmethod
    def forward(ctx: Any, op: OpOverload, output: list[Tensor], *inputs: Tensor) -> Tensor:
        ctx._op = op
        return output[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> NoReturn:
        _fail_for_missing_formula(ctx._op)


class _RecordedCall:
    """The structure of a call, since autograd takes its tensors as one flat list."""

    output_spec: Any

    def __init__(self, op: CustomOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.op = op
        self._leaves, self.input_spec = _pytree.tree_flatten((args, kwargs))
        self.leaf_counts = [len(_pytree.tree_flatten(value)[0]) for value in args]

    def take_leaves(self) -> list[Any]:
        leaves, self._leaves = self._leaves, []
        return leaves


class _Recorded(Function):
    @staticmethod
    def forward(ctx: Any, call: _RecordedCall, *leaves: Any) -> tuple[Any, ...]:
        args, kwargs = _pytree.tree_unflatten(list(leaves), call.input_spec)
        output = call.op._run_below_autograd(args, kwargs)
        ctx._call = call
        ctx.needs_input_grad = _pytree.tree_unflatten(list(ctx.needs_input_grad[1:]), call.input_spec)[0]
        if call.op._setup_context is not None:
            extra = {"keyword_only_inputs": kwargs} if kwargs else {}
            call.op._setup_context(ctx=ctx, inputs=args, output=output, **extra)
        results, call.output_spec = _pytree.tree_flatten(output)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        call = ctx._call
        if call.op._backward is None:
            _fail_for_missing_formula(call.op)
        structured = _pytree.tree_unflatten(list(grads), call.output_spec)
        returned = call.op._backward(ctx, *(structured if isinstance(structured, tuple) else (structured,)))
        gradients = returned if isinstance(returned, tuple) else (returned,)
        if len(gradients) > len(call.leaf_counts):
            raise RuntimeError(
                f"the backward of {call.op} gave {len(gradients)} gradients for {len(call.leaf_counts)} inputs"
            )
        flat: list[Any] = []
        for gradient, count in zip(gradients, call.leaf_counts, strict=False):
            flat += [None] * count if gradient is None else _pytree.tree_flatten(gradient)[0]
        return None, *flat, *[None] * (call.input_spec.num_leaves - len(flat))
