"""Python that is only ever compiled: the meaning of the builtins that loop over their arguments.

Each stands in for the builtin of its name. A loop over what is known unrolls, so these serve tuples and run-time lists.
"""

from __future__ import annotations

from typing import Any

import rushlight as torch


def all_(iterable: Any) -> bool:
    result = True
    for item in iterable:
        result = result and bool(item)
    return result


def any_(iterable: Any) -> bool:
    result = False
    for item in iterable:
        result = result or bool(item)
    return result


def sum_(iterable: Any, start: Any = 0) -> Any:
    items = list(iterable)
    if not items:
        return start
    total = start + items[0]
    for item in items[1:]:
        total = total + item
    return total


def prod(iterable: Any, *, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


def extreme(items: Any, key: Any, wants_largest: bool) -> Any:
    if not items:
        raise ValueError("arg is an empty sequence")
    best = items[0]
    for item in items[1:]:
        new, old = (item, best) if key is None else (key(item), key(best))
        if new > old if wants_largest else new < old:
            best = item
    return best


def sorted_(iterable: Any, *, reverse: bool = False) -> Any:
    items = list(iterable)
    items.sort(reverse=reverse)
    return items


def divmod_(x: Any, y: Any) -> Any:
    return x // y, x % y


def map_(function: Any, *iterables: Any) -> Any:
    return [function(*items) for items in zip(*iterables, strict=False)]


def filter_(function: Any, iterable: Any) -> Any:
    return [item for item in iterable if (item if function is None else function(item))]


def list_(iterable: Any = ()) -> Any:
    return [item for item in iterable]  # noqa: C416 (this is what defines list())


def dict_of_pairs(pairs: Any) -> Any:
    return {key: value for key, value in pairs}  # noqa: C416


def new_tensor(self: Any, data: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool = False) -> Any:
    dtype, device = self.dtype if dtype is None else dtype, self.device if device is None else device
    return torch.tensor(data, dtype=dtype, device=device, requires_grad=requires_grad)


def tensor_type(self: Any, dtype: Any, non_blocking: bool = False) -> Any:
    return self.to(dtype if isinstance(dtype, (torch.dtype, int)) else dtype.dtype, non_blocking)


def finfo(type: Any) -> Any:
    for dtype in (torch.float32, torch.float64, torch.float16, torch.bfloat16):
        if type == dtype:
            return torch.finfo(dtype)
    raise TypeError("torch.finfo() requires a floating point input type")


def run_backward(outputs: Any, gradients: Any, retains: Any, creates: Any, inputs: Any) -> Any:
    """Stands for the nodes that run the engine. Without `inputs`, it adds to the leaves' gradients."""


def _listed(tensors: Any) -> Any:
    return [tensors] if isinstance(tensors, torch.Tensor) else tensors


def backward(tensors: Any, grad_tensors: Any = None, retain_graph: Any = None, create_graph: bool = False) -> None:
    retains = create_graph if retain_graph is None else retain_graph
    run_backward(_listed(tensors), _listed(grad_tensors), retains, create_graph, None)


def tensor_backward(self: Any, gradient: Any = None, retain_graph: Any = None, create_graph: bool = False) -> None:
    backward(self, gradient, retain_graph, create_graph)


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: Any = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: Any = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    if is_grads_batched:
        raise RuntimeError("a graph cannot batch its backward pass; loop over grad_outputs instead")
    retains = create_graph if retain_graph is None else retain_graph
    gradients = run_backward(_listed(outputs), _listed(grad_outputs), retains, create_graph, _listed(inputs))
    if materialize_grads:
        return [torch.zeros_like(x) if g is None else g for g, x in zip(gradients, _listed(inputs), strict=False)]
    if not allow_unused and any(gradient is None for gradient in gradients):
        raise RuntimeError("One of the differentiated Tensors appears to not have been used in the graph")
    return gradients


def chain(modules: Any, input: Any) -> Any:
    """Calls a slice of a Sequential."""
    for module in modules:
        input = module(input)
    return input
