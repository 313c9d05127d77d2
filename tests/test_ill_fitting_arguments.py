"""Every overload in the table, private ones too, returns or raises whatever it is given.

RUSHLIGHT_SAMPLE_SEED draws other calls, and RUSHLIGHT_FUZZ_ROUNDS more of them.
"""

import functools
import math
import random
from dataclasses import dataclass

import pytest

import rushlight as torch
from isolation import ROUNDS, assert_all_pass
from rushlight.codegen.model import ListType
from sample_calls import BY_ENTRY, OPERATORS, SEED, function_of, is_tensor, leaves, map_nested
from sample_variations import attempt, largest_calls

DTYPES = [getattr(torch, name) for name in "float32 int64 float64 bfloat16 bool uint8 int32 complex64".split()]
RARE_DTYPES = [torch.float16, torch.int8, torch.uint16, torch.uint64, torch.complex32, torch.float8_e5m2]
INTEGERS = [-1, -2, 0, 7, 65, 2**31 - 1, 2**32, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 1e-300, 1e300, math.inf, math.nan]
WORDS = "none mean sum amax reflect constant tanh floor left L reduced fro same ortho linear ij,jk é".split()
USUAL = {
    "Scalar": [1, 0.5, True],
    "int": [0, 1, 1, 2, 3],
    "float": [0.5, 1.0, 2.0],
    "bool": [False, True],
    "str": WORDS,
    "ScalarType": DTYPES[:3],
    "Device": ["cpu"],
    "Layout": [torch.strided],
    "MemoryFormat": [torch.contiguous_format, torch.preserve_format],
}
ODD = {
    "Scalar": [*INTEGERS, *FLOATS, 1j],
    "int": INTEGERS,
    "float": FLOATS,
    "str": ["", "\0"],
    "ScalarType": DTYPES + RARE_DTYPES,
    "Device": ["meta"],
    "Layout": [torch.sparse_coo],
    "MemoryFormat": [torch.channels_last, torch.channels_last_3d],
}


@dataclass(frozen=True)
class Filled:
    """A tensor to be made in the child process. Its repr lets a failure be repeated."""

    shape: tuple
    dtype: torch.dtype
    value: float = 1
    device: str = "cpu"

    def make(self):
        return torch.tensor(self.value).to(self.device, self.dtype).expand(self.shape).contiguous()


def odd_tensor(choices, shape, dtype):
    """One that differs in one way from a tensor of this shape and dtype."""
    shape, place = tuple(shape), choices.randrange(len(shape) + 1)

    def with_sizes(*sizes):
        return (*shape[:place], *sizes, *shape[place + 1 :])

    return choices.choice(
        [
            Filled(with_sizes(), dtype),
            Filled(with_sizes(2, 3), dtype),
            Filled(with_sizes(choices.choice([1, 11])), dtype),
            Filled(with_sizes(0), dtype),
            Filled((), dtype),
            Filled((1,) * 64, dtype),
            Filled((0, *with_sizes(2**40)[1:]), dtype),
            Filled(with_sizes(2**40), dtype, device="meta"),
            Filled(shape, dtype, device="meta"),
            Filled(shape, choices.choice(DTYPES + RARE_DTYPES)),
            Filled(shape, dtype, choices.choice(FLOATS if dtype.is_floating_point else INTEGERS)),
        ]
    )


def draw(choices, kind, like, is_odd):
    """A value of a schema's type. A tensor takes after `like`, which is a Filled."""
    if kind.is_nullable():
        return None if choices.random() < 0.3 else draw(choices, kind.elem, like, is_odd)
    if isinstance(kind, ListType):
        count = choices.choice([0, 1, 2, 3, 5, 70]) if is_odd and choices.random() < 0.5 else kind.size or 2
        return [draw(choices, kind.elem, like, is_odd and choices.random() < 0.7) for _ in range(count)]
    name = "int" if kind.name == "SymInt" else kind.name
    if is_odd and choices.random() < 0.05:
        return None
    if name == "Tensor":
        return odd_tensor(choices, like.shape, like.dtype) if is_odd else like
    return choices.choice((is_odd and ODD.get(name)) or USUAL.get(name, [None]))


def check(operator, arguments):
    def fresh(value):
        value = value.make() if isinstance(value, Filled) else value
        if not is_tensor(value):
            return value
        return value.detach().requires_grad_(value.dtype == torch.float64 and not operator.schema.out_arguments).clone()

    def run():
        for result in filter(is_tensor, leaves(function_of(operator)(**map_nested(fresh, arguments)))):
            if not result.is_meta and 0 < result.numel() < 10_000:
                result.detach().clone()  # Its layout must lie inside its storage.
                if result.requires_grad:
                    result.backward(torch.ones_like(result), retain_graph=True)

    attempt(run)


def case(operator, arguments):
    shown = map_nested(lambda x: Filled(tuple(x.shape), x.dtype, "sample") if is_tensor(x) else x, arguments)
    return f"{operator.schema.full_name} {shown}", functools.partial(check, operator, arguments)


def made_up_calls(operator):
    choices = random.Random(f"{SEED} {operator.schema.full_name}")
    for _ in range((2 if operator.origin or operator.entry.implementation == "formula" else 20) * ROUNDS):
        shape = tuple(choices.choice([2, 2, 3]) for _ in range(choices.randint(1, 5)))
        floats, indices = Filled(shape, choices.choice(DTYPES[:3])), Filled(shape, torch.int64)
        yield {
            argument.name: draw(
                choices,
                argument.type,
                indices if "ind" in argument.name else floats,
                choices.random() < 1.2 / len(operator.schema.arguments),
            )
            for argument in operator.schema.arguments
        }


def spoiled_calls(call):
    """A sample that is valid but for one argument gets further than a call that is all made up."""
    choices = random.Random(f"{SEED} {call.operator.schema.full_name}")
    args, kwargs = call.arguments()
    valid = dict(zip((argument.name for argument in call.operator.schema.arguments), args, strict=False)) | kwargs
    variants = [each for each in BY_ENTRY[call.operator.entry.where] if not each.is_alias]
    for _ in range(4 * ROUNDS):
        for name in [argument.name for argument in call.operator.schema.arguments]:
            operator = choices.choice([call.operator, *variants])
            argument = next(each for each in operator.schema.arguments if each.name == name)
            sample = next(filter(is_tensor, leaves([valid.get(name), args])), torch.ones(2))
            like = Filled(tuple(sample.shape), sample.dtype)
            outputs = {each.name: Filled((0,), like.dtype) for each in operator.schema.out_arguments}
            yield operator, outputs | valid | {name: draw(choices, argument.type, like, is_odd=True)}


@pytest.mark.parametrize("part", range(4))
def test_made_up_arguments_give_an_answer_or_an_error(part):
    operators = [operator for operator in OPERATORS if not operator.is_alias][part::4]
    assert_all_pass(case(operator, arguments) for operator in operators for arguments in made_up_calls(operator))


@pytest.mark.parametrize("part", range(2))
def test_a_sample_with_one_ill_fitting_argument_gives_an_answer_or_an_error(part):
    calls = list(largest_calls(dtypes=lambda row: [torch.float64 if torch.float64 in row.dtypes else row.dtypes[0]]))
    assert_all_pass(case(*spoiled) for call in calls[part::2] for spoiled in spoiled_calls(call))
