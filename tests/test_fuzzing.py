"""Seeded fuzzing of the parsers, and their limits. RUSHLIGHT_SAMPLE_SEED and RUSHLIGHT_FUZZ_ROUNDS ask for more."""

import contextlib
import functools
import io
import pickle
import pickletools
import random
import re
import struct
import zipfile
from collections import OrderedDict

import numpy as np
import pytest

import rushlight as torch
from isolation import ROUNDS, assert_all_pass
from rushlight._schema import FunctionSchema
from sample_calls import OPERATORS, SEED, is_tensor, leaves


def mutated(choices, pieces, extras):
    """The list with a few pieces dropped, repeated, replaced or added."""
    pieces = list(pieces)
    for _ in range(choices.randint(1, 3)):
        at = choices.randrange(len(pieces) + 1)
        new = [[], pieces[at : at + 3], [choices.choice(extras)], [choices.choice(pieces or extras)]]
        pieces[at : at + choices.randint(0, 1)] = choices.choice(new)
    return pieces


def cases(check, inputs):
    return ((repr(each)[:600], functools.partial(check, each)) for each in inputs)


def check_schema(text):
    try:
        schema = FunctionSchema("test", text)
    except RuntimeError:
        return
    assert FunctionSchema("test", str(schema).removeprefix("test::")) == schema
    for argument in schema.arguments:
        repr((argument.default_value, argument.type))


def test_a_schema_is_refused_or_reads_back_from_its_own_text():
    choices = random.Random(SEED)
    extras = [*"()[]?!*,=.|'\" \n\0é", "->", " -> ", "Tensor", "(a!)", "[2]", "=None", "99999999999", "1e999", "..."]
    tokens = (re.findall(r"\w+|->|.", str(choices.choice(OPERATORS).schema)) for _ in range(1000 * ROUNDS))
    assert_all_pass(cases(check_schema, ("".join(mutated(choices, each, extras)) for each in tokens)))


def test_a_schema_past_the_limits_is_refused_quickly():
    def check(text):
        with pytest.raises(RuntimeError, match="invalid schema"):
            FunctionSchema("test", text)

    texts = [
        "f(Tensor" + "?" * 5000 + " x) -> ()",
        "f(int" + "[]" * 5000 + " x) -> ()",
        "f(int[99999999999] x=1) -> ()",
        "f(int[] x=" + "[" * 5000 + "]" * 5000 + ") -> ()",
        "f() -> " + "a" * 60_000 + "(",
        "f(" + ") -> " * 12_000,
        "f(" + "Tensor x, " * 1_000_000 + ") -> ()",
    ]
    assert_all_pass(cases(check, texts))


def check_equation(case):
    equation, shapes = case
    arrays = [np.arange(np.prod(shape, dtype=int), dtype=float).reshape(shape) % 5 for shape in shapes]
    expected = None
    with contextlib.suppress(ValueError):
        expected = np.einsum(equation, *arrays)
    try:
        result = torch.einsum(equation, *map(torch.tensor, arrays))
    except RuntimeError:
        assert expected is None, "NumPy takes it"
    else:
        # NumPy alone refuses to sum over an ellipsis that the output leaves out.
        assert "..." in equation if expected is None else np.array_equal(result.numpy(), expected)


def test_an_equation_gives_numpys_result_or_is_refused():
    choices = random.Random(SEED)

    def draw():
        sizes = {letter: [choices.choice([0, 1, 2, 2, 3, 3])] for letter in "abcZ"} | {"...": [2, 3]}
        terms = [choices.choices(list(sizes), k=choices.randint(0, 3)) for _ in range(choices.randint(1, 4))]
        shapes = [
            [size for part in term for size in sizes[part][choices.random() < 0.5 and part == "..." :]]
            for term in terms
        ]
        used = sorted({part for term in terms for part in term})
        pieces = [part for term in terms for part in (",", *term)][1:]
        pieces += ["->", *choices.sample(used, choices.randint(0, len(used)))] * choices.randint(0, 1)
        return "".join(pieces if choices.random() < 0.5 else mutated(choices, pieces, [*".,->1é d", "..."])), shapes

    assert_all_pass(cases(check_equation, (draw() for _ in range(1500 * ROUNDS))))


def test_long_equations_take_little_time():
    def many_operands():
        assert torch.einsum(",".join("i" * 1000) + "->", *[torch.ones(3)] * 1000).item() == 3

    def many_subscripts():
        with pytest.raises(RuntimeError):
            torch.einsum("ab" * 1_000_000, torch.ones(2, 2))

    assert_all_pass([("operands", many_operands), ("subscripts", many_subscripts)])


@functools.cache
def saved(zipped):
    base = torch.arange(12.0)
    contents = {
        "views": OrderedDict(a=base[2:].view(2, 5).t(), b=torch.nn.Parameter(base), c=base.to(torch.uint16)),
        "others": [torch.eye(2).to_sparse(), torch.empty(2, device="meta"), torch.Size([1]), {1}, b"x", 1j],
        "quantized": torch.quantize_per_tensor(base, 0.5, 0, torch.qint8),
    }
    torch.save(contents, file := io.BytesIO(), _use_new_zipfile_serialization=zipped)
    return file.getvalue()


def with_pickle(pickled, compression=zipfile.ZIP_STORED):
    """A checkpoint whose checksums are right, so that damage gets past them."""
    with (
        zipfile.ZipFile(io.BytesIO(saved(True))) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w", compression) as new,
    ):
        for name in old.namelist():
            new.writestr(name, pickled if name.endswith(".pkl") else old.read(name))
    return file.getvalue()


def check_checkpoint(data):
    with contextlib.suppress(pickle.UnpicklingError, RuntimeError, EOFError):
        for value in leaves(torch.load(io.BytesIO(data))):
            if is_tensor(value) and value.layout == torch.strided and value.numel() < 10_000:
                value.clone()


NUMBERS = [pickle.dumps(each, 2)[2:-1] for each in (0, -1, 13, 2**31, 2**40, 2**63, -(2**70), 1e300, None, "", ())]


@pytest.mark.parametrize("zipped", [True, False])
def test_a_damaged_file_loads_or_is_refused(zipped):
    choices, original = random.Random(SEED), saved(zipped)

    def damaged():
        data = bytearray(original)
        for _ in range(choices.randint(1, 3)):
            at, run = choices.randrange(len(data)), choices.choice([b"\xff" * 4, b"\0" * 4, choices.randbytes(1)])
            data[at : at + len(run)] = run
        return bytes(data)

    assert_all_pass((f"file {i}", functools.partial(check_checkpoint, damaged())) for i in range(400 * ROUNDS))


def test_a_pickle_with_other_instructions_loads_or_is_refused():
    choices, pickled = random.Random(SEED), zipfile.ZipFile(io.BytesIO(saved(True))).read("archive/data.pkl")
    starts = [position for _, _, position in pickletools.genops(pickled)]
    instructions = [pickled[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    numbers = [i for i, instruction in enumerate(instructions) if instruction[:1] == pickle.BININT1]

    def edited():
        if choices.random() < 0.5:
            return mutated(
                choices, instructions, [*NUMBERS, *(each.code.encode("latin-1") for each in pickletools.opcodes)]
            )
        at = choices.choice(numbers)
        return [*instructions[:at], choices.choice(NUMBERS), *instructions[at + 1 :]]

    pickles = (b"".join(edited()) for _ in range(600 * ROUNDS))
    assert_all_pass((f"pickle {i}", lambda p=p: check_checkpoint(with_pickle(p))) for i, p in enumerate(pickles))


HUGE = pickle.dumps(2**33, 2)[2:-1]
GREEDY_PICKLES = {
    "bytes of a length": b"c__builtin__\nbytes\n" + HUGE + b"\x85R.",
    "the same through __new__": b"c__builtin__\nbytes\n" + HUGE + b"\x85\x81.",
    "the same as an old instance": b"(" + HUGE + b"i__builtin__\nbytearray\n.",
    "the same as a subclass's maker": b"ctorch._tensor\n_rebuild_from_type_v2\n(c__builtin__\nbytes\nN"
    + HUGE
    + b"\x85NtR.",
    "a tensor of a length": b"ctorch\nTensor\n" + HUGE + b"\x85R.",
    "a bytearray longer than the file": pickle.BYTEARRAY8 + struct.pack("<Q", 2**33) + b".",
    "a key nested a million deep": b"})" + b"\x85" * 1_000_000 + b"Ns.",
    "a key that doubles 90 times": b"})" + b"2\x86" * 90 + b"Ns.",
    "a reference that doubles 90 times": b"]" + b"q\x000(h\x00h\x00l" * 90 + b"Q.",
}


def test_a_small_file_that_asks_for_much_is_refused_quickly():
    def check(data):
        with pytest.raises(pickle.UnpicklingError):
            torch.load(io.BytesIO(data))

    def declaring(nbytes):
        data = bytearray(with_pickle(b"N.", zipfile.ZIP_DEFLATED))
        struct.pack_into("<I", data, data.index(b"PK\x01\x02") + 24, nbytes)
        return bytes(data)

    files = {name: with_pickle(pickled) for name, pickled in GREEDY_PICKLES.items()}
    files["a compressed record of 4 GB"] = declaring(2**32 - 2)
    files["a string longer than the file"] = saved(False)[:15] + pickle.BINBYTES8 + struct.pack("<Q", 2**33)
    assert_all_pass((name, functools.partial(check, data)) for name, data in files.items())
