"""Runs one operator on a batch: by its rule, else as the parts of a composite, else in a loop."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import rushlight as torch
from rushlight import _C
from rushlight._C import Tensor
from rushlight.func._levels import Batched, Level, batch_of, escape_error, is_at, outside, sample_of, state, wrap

Rule = Callable[["Call"], Any]
AnyRule = TypeVar("AnyRule", bound=Callable[..., Any])
_rules: dict[str, Rule] = {}


class NeedsLoop(RuntimeError):
    """What was asked cannot be done to a whole batch. A composite that meets this runs sample by sample instead."""


class Operator:
    def __init__(self, name: str, overload: str) -> None:
        self.name = name
        self.overload = getattr(getattr(torch.ops.aten, name), overload or "default")
        arguments = self.overload._schema.arguments
        self.names = [argument.name for argument in arguments]
        self.positional_count = sum(not argument.kwarg_only for argument in arguments)
        self.tensor_names = [argument.name for argument in arguments if "Tensor" in str(argument.type)]
        self.written = [argument.name for argument in arguments if argument.is_write]
        self.is_composite = self.overload._is_composite
        self.rule = _rules.get(f"{name}.{overload or 'default'}") or _rules.get(name)
        if any(argument.is_out for argument in arguments):
            self.rule = None
        elif self.rule is None and self.overload._is_elementwise:
            self.rule = _rules["elementwise"]

    def __call__(self, args: dict[str, Any], decomposes: bool = False) -> Any:
        values = tuple(args.values())
        count = self.positional_count
        keywords = {name: args[name] for name in self.names[count:]}
        return _C._call_overload(self.overload._record, values[:count], keywords, decomposes)


operator_named = functools.cache(Operator)


class Call:
    """An operator's arguments, by name, and the level that is to deal with them."""

    def __init__(self, op: Operator, args: dict[str, Any], level: Level) -> None:
        self.op, self.args, self.level = op, args, level
        self.batch_size = level.batch_size

    def __getitem__(self, name: str) -> Any:
        return self.args[name]

    @property
    def first(self) -> Tensor:
        tensor: Tensor = self.args[self.op.tensor_names[0]]
        return tensor

    def is_batched(self, value: object) -> bool:
        return is_at(value, self.level)

    def batch(self, sample: Tensor) -> Tensor:
        return batch_of(sample, self.level)

    def tensors(self) -> dict[str, Tensor]:
        return {name: self.args[name] for name in self.op.tensor_names if isinstance(self.args[name], Tensor)}

    def batches(self) -> dict[str, Tensor]:
        return {name: batch_of(tensor, self.level) for name, tensor in self.tensors().items()}

    def aligned(self, sample: Tensor, rank: int) -> Tensor:
        """The batch, with dimensions of size one after the first so that a sample has `rank`."""
        batch = batch_of(sample, self.level)
        missing = rank - sample.dim()
        return batch.view(self.batch_size, *[1] * missing, *sample.shape) if missing > 0 else batch

    def run(self, /, **replaced: Any) -> Any:
        return self.op(self.args | replaced)


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """Applies `function` to an operator's argument or result: a tensor, or the tensors of a sequence."""
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, (tuple, list)):
        return [function(item) if isinstance(item, Tensor) else item for item in value]
    return value


def _register(names: str, function: Rule) -> None:
    _rules.update(dict.fromkeys(names.split(), function))


def rule(names: str) -> Callable[[AnyRule], AnyRule]:
    """Registers a function from a Call to whole batches, or to NotImplemented. A name may include the overload."""

    def register(function: AnyRule) -> AnyRule:
        def wrapping(call: Call) -> Any:
            result = function(call)
            return result if call.op.written else map_tensors(lambda batch: wrap(batch, call.level), result)

        _register(names, wrapping)
        return function

    return register


def rewrite(names: str) -> Callable[[AnyRule], AnyRule]:
    """Like `rule`, for a function that computes one sample's results with other operators."""

    def register(function: AnyRule) -> AnyRule:
        _register(names, function)
        return function

    return register


def _each_tensor(values: Iterable[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, (tuple, list)):
            yield from (item for item in value if isinstance(item, Tensor))


def highest_level(values: Iterable[Any]) -> Level | None:
    found = None
    for tensor in _each_tensor(values):
        if type(tensor) is Batched and (found is None or tensor._level.number > found.number):
            found = tensor._level
    if found is not None and found not in state.levels:
        raise escape_error()
    return found


def check_written(name: str, written: Iterable[Any], level: Level) -> None:
    if not all(is_at(tensor, level) for tensor in _each_tensor(written)):
        raise NeedsLoop(
            f"vmap: inplace arithmetic(self, *extra_args) is not possible: {name}() would write a whole batch into a "
            "tensor that is not being vmapped over. Use the out-of-place operator, or make the tensor with "
            "new_zeros() or zeros_like() of one that is"
        )


def _stacked(name: str, results: tuple[Any, ...], level: Level) -> Any:
    first = results[0]
    if isinstance(first, (tuple, list)):
        return tuple(_stacked(name, each, level) for each in zip(*results, strict=True))
    if first is None:
        return None
    if not isinstance(first, Tensor):
        raise NeedsLoop(f"vmap: {name}() gives a Python value, which data-dependent control flow cannot batch")
    if any(result.shape != first.shape for result in results):
        raise RuntimeError(f"vmap: We do not support batching operators that can output dynamic shape, as {name}() did")
    return wrap(torch.stack(results)[: level.batch_size] if level.batch_size == 0 else torch.stack(results), level)


def loop(
    name: str, run: Callable[[dict[str, Any]], Any], args: dict[str, Any], written: list[str], level: Level
) -> Any:
    """Calls `run` on each sample. Writes go to copies first, since autograd may keep each sample's result."""
    samples: dict[int, Any] = {}
    for tensor in _each_tensor(args.values()):
        if is_at(tensor, level):
            batch = batch_of(tensor, level)
            # An empty batch still has to find the shapes of its results.
            samples[id(tensor)] = batch.unbind() if level.batch_size > 0 else [batch.sum(0, dtype=batch.dtype)]

    def arguments_at(index: int) -> dict[str, Any]:
        own = {key: map_tensors(lambda x: samples[id(x)][index] if id(x) in samples else x, args[key]) for key in args}
        return own | {key: map_tensors(torch.clone, own[key]) for key in written}

    calls = [arguments_at(index) for index in range(max(level.batch_size, 1))]
    results = tuple(run(own) for own in calls)
    for key in written:
        values = _stacked(name, tuple(own[key] for own in calls), level)
        for target, value in zip(_each_tensor([args[key]]), _each_tensor([values]), strict=True):
            target.copy_(value)
    return _stacked(name, results, level)


def _run(call: Call) -> Any:
    op = call.op
    if op.written:
        check_written(op.name, (call.args[name] for name in op.written), call.level)
    if op.rule is not None and (result := op.rule(call)) is not NotImplemented:
        return result
    if op.is_composite:
        try:
            return op(call.args, decomposes=True)
        except NeedsLoop:
            if op.written or not any("Tensor" in str(result.type) for result in op.overload._schema.returns):
                raise
    elif isinstance(call.first, (int, float, complex)):
        # Only a composite can pass a number here, so it is that one which has to loop.
        raise NeedsLoop(f"vmap: {op.name}() cannot be batched with a number as its first argument")
    return loop(op.name, op, call.args, op.written, call.level)


def _draw_composite(op: Operator, args: dict[str, Any]) -> Any:
    """Its parts will draw into a tensor like its first, which must have room for each sample's own numbers."""
    is_idle = args.get("train") is False or args.get("p") == 0
    if op.tensor_names and not op.written and not is_idle:
        name = op.tensor_names[0]
        for level in state.levels:
            if level.randomness == "different":
                args[name] = sample_of(batch_of(args[name], level), level)
    return op(args, decomposes=True)


def _draw_different(call: Call) -> Any:
    op = call.op
    check_written(op.name, (call[name] for name in op.written), call.level)
    if "size" in call.args:
        return wrap(call.run(size=[call.batch_size, *call["size"]]), call.level)
    if op.name in ("randperm", "multinomial") or "high" in op.tensor_names:
        return loop(op.name, op, call.args, op.written, call.level)
    tensors = call.tensors()
    rank = max(tensor.dim() for tensor in tensors.values())
    return wrap(call.run(**{name: call.aligned(tensor, rank) for name, tensor in tensors.items()}), call.level)


def _draw_same(call: Call) -> Any:
    op, tensors = call.op, call.tensors()
    batched = [name for name, tensor in tensors.items() if call.is_batched(tensor)]
    if not batched:
        return call.run()
    if batched != ["self"] or not (op.written or op.name.endswith("_like")):
        raise RuntimeError("Vmap does not currently support same randomness with a batched tensor input")
    drawn = call.run(self=call.batch(call.first).new_empty(call.first.shape))
    return call.batch(call.first).copy_(drawn) if op.written else drawn


def _draw(op: Operator, args: dict[str, Any]) -> Any:
    if op.is_composite:
        return _draw_composite(op, args)
    level = state.levels[-1]
    if level.randomness == "error":
        raise RuntimeError(
            "vmap: called random operation while in randomness error mode. Pass randomness='same' or 'different' to "
            "vmap, or draw the numbers outside it"
        )
    with outside(level):
        return (_draw_same if level.randomness == "same" else _draw_different)(Call(op, args, level))


def _dispatch(name: str, overload: str, values: list[Any], draws: bool) -> Any:
    op = operator_named(name, overload)
    args = dict(zip(op.names, values, strict=True))
    level = highest_level([args[name] for name in op.tensor_names])
    if draws:
        return _draw(op, args)
    assert level is not None
    return _run(Call(op, args, level))


Batched._dispatch = staticmethod(_dispatch)
