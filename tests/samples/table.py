"""How a row of the table is written. Tensor arguments are recipes, so one sample serves every dtype and layout."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

import rushlight as torch

KINDS = {
    "b": [torch.bool],
    "i": [torch.int64],
    "f": [torch.float32, torch.float64, torch.bfloat16],
    "d": [torch.float32, torch.float64],  # For operators that have no half precision.
    "c": [torch.complex128],
}
ALL = "bifc"


@dataclass(frozen=True)
class Input:
    """A tensor in the dtype under test. Its values are well apart and in random order, so there are no ties."""

    shape: tuple
    low: float = -3
    high: float = 3
    # Gives the array the structure that the operator needs, such as symmetry.
    adapt: Callable = lambda array: array
    is_differentiable: bool = True
    # Brings a nudged tensor back among the inputs for which the gradient holds, such as the symmetric matrices.
    constrain: Callable = lambda tensor: tensor

    def array(self, dtype, rng):
        def draw():
            count = math.prod(self.shape)
            fractions = (rng.permutation(count) + rng.uniform(0.3, 0.7, count)) / max(count, 1)
            return (self.low + (self.high - self.low) * fractions).reshape(self.shape)

        if dtype.is_complex:
            return np.asarray(self.adapt(draw() + 1j * draw()))
        if dtype == torch.bool:
            return np.asarray(self.adapt(draw() > (self.low + self.high) / 2))
        return np.asarray(self.adapt(draw() if dtype.is_floating_point else np.ceil(8 * draw())))


def x(*shape, **recipe):
    return Input(shape, **recipe)


def positive(*shape):
    return Input(shape, 0.3, 3)


def unit(*shape):
    return Input(shape, 0.05, 0.95)


def constant(recipe):
    """An input, or a list of values, that has the dtype under test but no gradient."""
    if not isinstance(recipe, Input):
        values = np.array(recipe)
        recipe = Input((), adapt=lambda _: values)
    return replace(recipe, is_differentiable=False)


# A NumPy array among the arguments becomes a tensor of its own dtype.
def ids(below, *shape):
    return np.asarray(np.random.default_rng(below).integers(below, size=shape))


def mask(*shape):
    return np.asarray(np.arange(math.prod(shape)).reshape(shape) * 5 % 7 < 4)


DTYPE = object()  # An argument that is the dtype under test.
DEVICE = object()


@dataclass(frozen=True, eq=False)
class Sample:
    args: tuple
    kwargs: dict


def call(*args, **kwargs):
    return Sample(args, kwargs)


@dataclass(frozen=True)
class Row:
    name: str
    kinds: str
    reference: Callable | None
    samples: tuple
    # Its result depends on where its input's elements are in memory, so other layouts may give other answers.
    reads_layout: bool = False
    # The size of its result depends on values, or it returns one, so it must refuse meta tensors.
    reads_values: bool = False
    # Its result's values are unspecified, or several are right. The reference gets the result as `result=`.
    is_ambiguous: bool = False
    # It gives no gradients, or by design not those of its values.
    has_gradient: bool = True
    # Multiplies the tolerances, for an operator that is ill-conditioned or that rounds at each of several steps.
    slack: float = 1
    # How many of its leading results are part of its contract. The others are scratch for its gradient.
    public_results: int | None = None
    # For each check that is known to fail, the names of the dtypes. The check fails once it passes for one of them.
    fails: dict = field(default_factory=dict)

    @property
    def dtypes(self):
        return [dtype for kind in self.kinds for dtype in KINDS[kind]]


ROWS = []


def op(names, kinds, reference, *samples, **facts):
    """Adds a row for each of `names`, which are those of `torch.ops.aten`. An operator may have several rows.

    `kinds` has a letter of KINDS for each kind of dtype that the samples work in. `reference` takes a sample's
    arguments, with arrays in double precision for tensors, and returns the result, or the leading results of a tuple.
    It is None only if NumPy cannot say, as for random numbers, which leaves the values to the comparison with PyTorch.
    """
    ROWS.extend(Row(name, kinds, reference, samples, **facts) for name in names.split())
