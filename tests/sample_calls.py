"""Turns a sample into a call: makes its tensors, finds the overload that fits, and runs that forward and backward."""

import functools
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import rushlight as torch
from rushlight.codegen.table import read_table
from samples.table import DEVICE, DTYPE, Input

SEED = int(os.environ.get("RUSHLIGHT_SAMPLE_SEED", 0))
OPERATORS = [operator for family in read_table(Path(__file__).parents[1] / "ops") for operator in family.operators]
BY_NAME, BY_ENTRY = defaultdict(list), defaultdict(list)
for each in OPERATORS:
    BY_NAME[each.schema.name].append(each)
    BY_ENTRY[each.entry.where].append(each)

# What a sample may pass for each type of the schemas.
ARGUMENT_TYPES = {
    "Tensor": lambda value: isinstance(value, (Input, np.ndarray)),
    "Scalar": lambda value: isinstance(value, (int, float, complex)),
    "int": lambda value: type(value) is int,
    "SymInt": lambda value: type(value) is int,
    "float": lambda value: type(value) in (int, float),
    "bool": lambda value: type(value) is bool,
    "str": lambda value: type(value) is str,
    "ScalarType": lambda value: value is DTYPE or isinstance(value, torch.dtype),
    "Device": lambda value: value is DEVICE,
    "MemoryFormat": lambda value: isinstance(value, torch.memory_format),
}


def name_of(constant):
    return str(constant).rpartition(".")[2]


def fits(argument, value):
    if value is None:
        return argument.type.is_nullable()
    is_item = ARGUMENT_TYPES.get(argument.type.base_name, lambda _: False)
    if argument.type.is_list_like():
        return isinstance(value, (list, tuple)) and all(item is None or is_item(item) for item in value)
    return is_item(value)


@functools.cache
def overload_for(name, sample):
    for operator in BY_NAME[name]:
        arguments = operator.schema.arguments
        positional = [argument.name for argument in arguments if not argument.keyword_only]
        given = dict(zip(positional, sample.args, strict=False)) | sample.kwargs
        known = [argument for argument in arguments if argument.name in given]
        if (
            len(known) == len(sample.args) + len(sample.kwargs)
            and all(fits(argument, given[argument.name]) for argument in known)
            and all(argument in known or argument.default is not None for argument in arguments)
        ):
            return operator
    raise LookupError(f"no overload of {name} takes {sample}")


def function_of(operator):
    return getattr(getattr(torch.ops.aten, operator.schema.name), operator.schema.overload or "default")


def map_nested(function, value):
    if isinstance(value, dict):
        return {key: map_nested(function, item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        items = [map_nested(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return function(value)


def leaves(value):
    found = []
    map_nested(found.append, value)
    return found


def is_tensor(value):
    return hasattr(value, "requires_grad")


def is_inexact(value):
    return is_tensor(value) and (value.is_floating_point() or value.is_complex())


def as_array(value):
    """A tensor's values in double precision. Anything else is returned as it is."""
    if not is_tensor(value):
        return value
    tensor = value.detach().to_dense().cpu()
    tensor = tensor.cdouble() if tensor.is_complex() else tensor.double() if tensor.is_floating_point() else tensor
    return tensor.numpy(force=True).copy()


@functools.cache
def random_weights(shape, is_complex, seed):
    rng = np.random.default_rng(seed)
    return np.asarray(rng.uniform(-1, 1, shape) + (1j * rng.uniform(-1, 1, shape) if is_complex else 0))


def weights_like(library, tensor, seed):
    values = random_weights(tuple(tensor.shape), tensor.is_complex(), seed)
    return library.tensor(values).to(tensor.device, tensor.dtype)


@dataclass(frozen=True)
class Drawn:
    recipe: Input
    array: np.ndarray


def is_variable(value):
    return isinstance(value, Drawn) and value.recipe.is_differentiable


@functools.cache
def draw(sample, dtype):
    """The sample's (args, kwargs), with values for its inputs."""
    rng = np.random.default_rng(SEED)

    def with_values(value):
        return Drawn(value, value.array(dtype, rng).copy()) if isinstance(value, Input) else value

    return map_nested(with_values, (sample.args, sample.kwargs))


class Call:
    """A sample in one dtype, for Rushlight or PyTorch. `arrange` gives each tensor its layout."""

    def __init__(self, row, sample, dtype, library=torch, device="cpu", arrange=lambda tensor: tensor):
        self.row, self.sample, self.dtype = row, sample, dtype
        self.library, self.device, self.arrange = library, device, arrange
        self.operator, self.drawn = overload_for(row.name, sample), draw(sample, dtype)
        packet = getattr(library.ops.aten, row.name)
        self.function = getattr(packet, self.operator.schema.overload or "default", packet)

    def convert(self, value):
        if isinstance(value, Drawn):
            return self.arrange(self.library.tensor(value.array).to(self.device, self.convert(DTYPE)))
        if isinstance(value, np.ndarray):
            return self.arrange(self.library.tensor(value).to(self.device))
        if value is DTYPE or isinstance(value, (torch.dtype, torch.memory_format)):
            return getattr(self.library, name_of(self.dtype if value is DTYPE else value))
        return self.library.device(self.device) if value is DEVICE else value

    def arguments(self, variables=None):
        """New (args, kwargs), with the same values each time. `variables` replace the differentiable inputs."""
        replacements = iter(variables or ())

        def make(value):
            is_replaced = variables is not None and is_variable(value)
            return value.recipe.constrain(next(replacements)) if is_replaced else self.convert(value)

        return map_nested(make, self.drawn)

    def variables(self):
        """The inputs that have gradients."""
        return [self.convert(value) for value in leaves(self.drawn) if is_variable(value)]

    @property
    def has_gradient(self):
        is_differentiable = self.row.has_gradient and (self.dtype.is_floating_point or self.dtype.is_complex)
        return is_differentiable and any(map(is_variable, leaves(self.drawn)))

    def run(self, args, kwargs, function=None):
        """The results, as a list."""
        self.library.default_generator.manual_seed(0)
        if self.device == "cuda":
            self.library.cuda.manual_seed(0)
        return leaves((function or self.function)(*args, **kwargs))

    def results(self, variables=None):
        if variables is not None and self.operator.schema.is_inplace:
            variables = [variable.clone() for variable in variables]
        return self.run(*self.arguments(variables))

    def gradients(self, variables=None, create_graph=False, scale=None):
        """Those of a fixed weighted sum of the results."""
        variables = variables or [variable.detach().requires_grad_() for variable in self.variables()]
        results = self.results(variables)[: self.row.public_results]
        outputs = [(i, y) for i, y in enumerate(results) if is_tensor(y) and y.requires_grad]
        found = [None] * len(variables)
        if outputs:
            weights = [self.arrange(weights_like(self.library, y, i)) for i, y in outputs]
            weights = weights if scale is None else [(scale * each).to(each.dtype) for each in weights]
            found = self.library.autograd.grad(
                [y for _, y in outputs], variables, weights, allow_unused=True, create_graph=create_graph
            )
        return [self.library.zeros_like(x) if each is None else each for x, each in zip(variables, found, strict=True)]

    def observations(self):
        return self.results() + (self.gradients() if self.has_gradient else [])
