"""Calls derived from the samples: with other sizes, other numbers, or a target to write to."""

import contextlib
import copy
import functools
import itertools
import math
from dataclasses import replace

import numpy as np

import rushlight as torch
from sample_calls import (
    BY_ENTRY,
    Call,
    draw,
    function_of,
    leaves,
    map_nested,
    name_of,
)
from samples.table import ROWS, Input, Sample

REFUSALS = (RuntimeError, IndexError, ValueError, TypeError, OverflowError, MemoryError)


def case(check, call, *details):
    shapes = map_nested(lambda value: getattr(value, "shape", value), (call.sample.args, call.sample.kwargs))
    return f"{call.row.name}{shapes} in {name_of(call.dtype)} {details}", functools.partial(check, call, *details)


def usual_dtype(row):
    return torch.float32 if torch.float32 in row.dtypes else row.dtypes[0]


def calls(wanted=lambda row: True, dtypes=lambda row: [usual_dtype(row)]):
    for row in filter(wanted, ROWS):
        for sample, dtype in itertools.product(row.samples, dtypes(row)):
            if dtype in row.dtypes:
                yield Call(row, sample, dtype)


def largest_calls(wanted=lambda row: True, dtypes=lambda row: [usual_dtype(row)]):
    """For each overload in each row, the call that has the most elements."""
    ordered = sorted(calls(wanted, dtypes), key=lambda call: sum(map(math.prod, shapes_in(call))))
    return {(id(call.row), id(call.operator), call.dtype): call for call in ordered}.values()


def is_free_of_layout(row):
    return not row.reads_layout


def attempt(function, *args):
    """The function's result, or None if it refuses."""
    with contextlib.suppress(*REFUSALS):
        return function(*args)


class Edited(Call):
    """A call whose sample has gone through `edit`, leaf by leaf. Its values are drawn on first use."""

    def __init__(self, call, edit):
        vars(self).update(vars(call))
        self.sample = Sample(*map_nested(edit, (call.sample.args, call.sample.kwargs)))
        vars(self).pop("drawn", None)

    @functools.cached_property
    def drawn(self):
        return draw.__wrapped__(self.sample, self.dtype)


def like(call, **changes):
    twin = copy.copy(call)
    vars(twin).update(changes, drawn=call.drawn)
    return twin


def shapes_in(call):
    values = leaves((call.sample.args, call.sample.kwargs))
    return [value.shape for value in values if isinstance(value, (Input, np.ndarray))]


def reshaped(call, change):
    def edit(value):
        if isinstance(value, Input):
            return replace(value, shape=change(value.shape))
        return np.resize(value, change(value.shape)) if isinstance(value, np.ndarray) else value

    return Edited(call, edit)


def resized(call, old, new):
    """The call with every dimension of one size given another, which keeps most samples valid."""
    return reshaped(call, lambda shape: tuple(new if size == old else size for size in shape))


def sizes_in(call):
    return sorted({size for shape in shapes_in(call) for size in shape})


def enlarged(call, old, elements):
    """Resized so that its largest tensor has about that many elements."""
    fits = (
        (elements / max(math.prod(size for size in shape if size != old), 1)) ** (1 / shape.count(old))
        for shape in shapes_in(call)
        if old in shape
    )
    return resized(call, old, int(min(fits)) | 1)


def writers(call):
    """The call's in-place and out= variants, each as a function of (args, kwargs, outputs)."""

    def write(operator, args, kwargs, outputs):
        names = [argument.name for argument in operator.schema.out_arguments]
        return call.run(args, kwargs | dict(zip(names, outputs, strict=False)), function_of(operator))

    variants = BY_ENTRY[call.operator.entry.where]
    inplace = next((each for each in variants if each.schema.is_inplace and not each.entry.is_view), None)
    out = next((each for each in variants if each.schema.out_arguments), None)
    return inplace and functools.partial(write, inplace), out and functools.partial(write, out)


def with_leaf(call, position, change):
    positions = itertools.count()
    return Edited(call, lambda value: change(value) if next(positions) == position else value)


def with_defaults(call):
    """The call with the integers that it leaves to their defaults written out."""
    arguments = call.operator.schema.arguments[len(call.sample.args) :]
    extra = {}
    for argument in arguments:
        if argument.type.base_name in ("int", "SymInt") and argument.name not in call.sample.kwargs:
            with contextlib.suppress(ValueError):
                value = 1 if argument.default == "None" else int(argument.default)
                extra[argument.name] = [value] if argument.type.is_list_like() else value
    twin = Edited(call, lambda value: value)
    twin.sample = Sample(call.sample.args, call.sample.kwargs | extra)
    return twin


def positions_of(call, wanted):
    return [i for i, value in enumerate(leaves((call.sample.args, call.sample.kwargs))) if wanted(value)]
