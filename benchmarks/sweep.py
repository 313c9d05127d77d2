"""Times every overload of the tests' sample table at large sizes, beside PyTorch.

There are thousands of calls, so both libraries share this process, on one thread, and the clock is processor time.
"""

from __future__ import annotations

import itertools
import math
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch as pytorch

import rushlight
from harness import Options, Row

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from sample_calls import Call, is_tensor, leaves, map_nested
from sample_variations import REFUSALS, Edited, like, reshaped, resized, shapes_in, sizes_in
from samples.table import ROWS, Sample

MOST_ELEMENTS = 1 << 18
LONG_ENOUGH = 3e-3  # Seconds. An operator that takes this long is not made larger.
Growth = Callable[[Any, float], Any]  # Makes a call that has about so many times the elements.
Sides = Callable[[Any], list[Callable[[], Any]]]  # Gives what to time of a call, on PyTorch and on Rushlight.


def scaled(size: int, factor: float) -> int:
    return size if size < 2 else int(size * factor) | 1


def grow_evenly(call: Any, times: float) -> Any:
    factor = times ** (1 / max(sum(size > 1 for size in shape) or 1 for shape in shapes_in(call)))
    return reshaped(call, lambda shape: tuple(scaled(size, factor) for size in shape))


def grow_with_arguments(call: Any, times: float) -> Any:
    """For sizes that are given as numbers: those of a factory's result, or of an image after resampling."""
    lists = [value for value in call.sample.args if isinstance(value, tuple)]
    factor = times ** (1 / max(map(len, [*shapes_in(call), *lists, (1,)])))
    grown = Edited(call, lambda value: value)
    if shapes_in(call):
        grown = reshaped(call, lambda shape: tuple(scaled(size, factor) for size in shape))
    arguments = [
        map_nested(lambda size: scaled(size, factor) if type(size) is int else size, value)
        if isinstance(value, tuple) or not shapes_in(call)
        else value
        for value in grown.sample.args
    ]
    grown.sample = Sample(tuple(arguments), grown.sample.kwargs)
    return grown


def grow_size(size: int, call: Any, times: float) -> Any:
    return resized(call, size, scaled(max(size, 2), times ** (1 / max(shape.count(size) for shape in shapes_in(call)))))


def seconds_of(function: Callable[[], Any]) -> float:
    start = time.thread_time()
    function()
    return time.thread_time() - start


def forward(call: Any) -> Callable[[], Any]:
    args, kwargs = call.arguments()
    if call.operator.schema.is_inplace and is_tensor(args[0]):  # Repeating it would drive the values out of range.
        return lambda: call.function(args[0].clone(), *args[1:], **kwargs)
    return partial(call.function, *args, **kwargs)


def backward(call: Any) -> Callable[[], Any]:
    variables = [variable.requires_grad_() for variable in call.variables()]
    results = [y for y in call.results(variables)[: call.row.public_results] if is_tensor(y) and y.requires_grad]
    gradients = [call.library.full_like(y, 0.5) for y in results]
    return partial(call.library.autograd.grad, results, variables, gradients, retain_graph=True, allow_unused=True)


def largest(call: Any, grow: Growth, sides_of: Sides) -> Any:
    """The call, grown step by step until it is large or slow. None if that makes it invalid or leaves it small."""
    times = 4.0
    while times < MOST_ELEMENTS:
        times *= 4
        grown = grow(call, times)
        elements = max([*map(math.prod, shapes_in(grown)), 0])
        began = time.thread_time()
        try:
            sides = sides_of(grown)
            start = time.thread_time()
            # Ours goes first, because it refuses what PyTorch might crash on.
            results = [result for side in reversed(sides) for result in leaves(side()) if is_tensor(result)]
        except REFUSALS:
            return None
        elements = max([elements, *(result.numel() for result in results)])
        # Preparing a backward pass runs the forward one, which may be far slower.
        is_slow = time.thread_time() - start > LONG_ENOUGH or start - began > 30 * LONG_ENOUGH
        if 2 * elements >= MOST_ELEMENTS or (is_slow and times > 16):
            return grown, sides
    return None


def large_forms(call: Any, sides_of: Sides) -> list[Any]:
    """One that has grown in every direction, and one that is a long batch; or whichever others are valid."""
    grown = partial(largest, call, sides_of=sides_of)
    shape = next(filter(None, shapes_in(call)), ())
    evenly = (shape and grown(grow_evenly)) or grown(grow_with_arguments)
    sizes = dict.fromkeys([*shape[:1], *sizes_in(call)] if len(shape) > 1 or not evenly else [])
    along_one = next(filter(None, (grown(partial(grow_size, size)) for size in sizes)), None)
    return [form for form in (evenly, along_one) if form]


def calls_in(dtype: Any, kinds: str) -> Iterator[Any]:
    """For each overload in each row, the sample that has the most elements."""
    for row in ROWS:
        if set(kinds) & set(row.kinds):
            calls = sorted((Call(row, sample, dtype) for sample in row.samples), key=element_count)
            yield from {id(call.operator): call for call in calls}.values()


def element_count(call: Any) -> int:
    return sum(map(math.prod, shapes_in(call)))


def dimensions_reordered(tensor: Any) -> Any:
    """Channels last for images, and transposed for anything else."""
    if tensor.dim() < 2:
        return tensor
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1) if tensor.dim() > 3 else tensor.mT.contiguous().mT


@dataclass(frozen=True)
class Variant:
    dtype: str
    kinds: str  # Of the rows that take the dtype.
    timed: Callable[[Any], Callable[[], Any]] = forward
    arrange: Callable[[Any], Any] = lambda tensor: tensor


VARIANTS = {
    "float32": Variant("float32", "fd"),
    "backward": Variant("float32", "fd", timed=backward),
    "strided": Variant("float32", "fd", arrange=dimensions_reordered),
    "float64": Variant("float64", "fd"),
    "bfloat16": Variant("bfloat16", "f"),
    "float16": Variant("float16", "f"),
    "int64": Variant("int64", "i"),
    "uint8": Variant("uint8", "i"),
    "bool": Variant("bool", "b"),
    "complex64": Variant("complex64", "c"),
}


def best_times(functions: list[Callable[[], Any]]) -> list[float]:
    """In alternating turns, of which a slow call gets few."""
    best = [math.inf] * len(functions)
    for turn in itertools.count(1):
        best = [min(seconds, seconds_of(function)) for seconds, function in zip(best, functions, strict=True)]
        if turn >= 2 and (turn == 4 or turn * sum(best) > LONG_ENOUGH):
            break
    return best


def sweep(variant: str, options: Options) -> Iterator[Row]:
    """Calls that either library refuses, such as a dtype that it lacks, get no row."""
    dtype, kinds, timed, arrange = astuple(VARIANTS[variant])
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    for library in (pytorch, rushlight):
        library.set_num_threads(1)

    def sides_of(call: Any) -> list[Callable[[], Any]]:
        packet = getattr(pytorch.ops.aten, call.row.name)
        function = getattr(packet, call.operator.schema.overload or "default", packet)
        ours = timed(like(call, arrange=arrange))
        return [timed(like(call, library=pytorch, function=function, arrange=arrange)), ours]

    for call in calls_in(getattr(rushlight, dtype), kinds):
        name, overload = call.row.name, call.operator.schema.overload
        title = f"{name}.{overload}" if overload else name
        if not options.wants(title) or not hasattr(pytorch.ops.aten, name):
            continue
        if timed is backward and not call.has_gradient:
            continue
        for form, sides in large_forms(call, sides_of):
            peer_time, our_time = best_times(sides)
            shapes = " ".join("x".join(map(str, shape)) for shape in dict.fromkeys(shapes_in(form)) if shape)
            yield Row(f"{title} {shapes}".strip(), peer_time, our_time)
