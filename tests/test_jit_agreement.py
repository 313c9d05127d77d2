"""Random programs with views, writes, branches and loops give the same values, gradients and effects however they run.

`RUSHLIGHT_PROGRAMS` asks for more of them.
"""

import importlib.util
import os
import random
import warnings

import pytest

import rushlight as torch
from jit_checks import reloaded

COUNT = int(os.environ.get("RUSHLIGHT_PROGRAMS", "150"))
# Every variable is a square matrix, so that any expression fits any place.
VIEWS = ["{}.t()", "{}[:]", "{}.view_as({})", "{}.unsqueeze(0)[0]", "{}[None].permute(2, 1, 0)[..., 0]", "{}.detach()"]
MAYBE_VIEWS = ["{}.contiguous()", "{}.reshape(-1).view(x.shape)", "{}.to(torch.float64)", "F.dropout({}, 0.5, False)"]
PURE = [
    *("{} + {}", "{} - {} * 0.5", "{} * torch.sigmoid({})", "1 - {}", "{} / x.size(0)", "{}.clone()", "{}.relu()"),
    *("torch.tanh({} @ {})", "{}.softmax(-1)", "{} - {}.mean(0)", "{}.sum(1, keepdim=True) * 0.2 + {}", "{}.flip(0)"),
    *("torch.where({} > 0.1, {}, {})", "torch.cat([{}[1:], {}[:1]])", "F.gelu(F.linear({}.sin(), {}, {}[0]))"),
    *(
        "F.layer_norm({}, x.shape[1:])",
        "torch.ones_like({})",
        "torch.zeros(x.shape, dtype=x.dtype)",
        "F.dropout({}, 0.3)",
    ),
]
PARTS = ["[0]", "[-1]", "[:, 1]", "[1:]", "[:, ::2]", "[x.size(0) // 2]", "[..., :-1]", "[:]"]
WRITES = [
    *("{a}.mul_(0.5)", "{a}.add_({b}.cos())", "{a} += 1", "{a}.tanh_()", "F.relu({a}, inplace=True)"),
    *("{a}{part} = {b}{part} * 0.5", "{a}{part} = 0.25", "{a}{part} -= {b}{part}.sin()", "{a}{part}.zero_()"),
    *("{a}.diagonal().add_(1)", "{a}[{b} > 0.3] = -0.5", "{a}.copy_({b} + 0)", "{a}.masked_fill_({b} < -0.2, 0.7)"),
]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.follows_data = seed % 2 == 1  # If it does, no trace can stand for it.
        self.names, self.lines = ["x", "y", "z"], []

    def expression(self):
        pattern = self.random.choice(self.random.choice([PURE, PURE, VIEWS, MAYBE_VIEWS]))
        return pattern.format(*self.random.choices(self.names, k=3))

    def condition(self, counters):
        fixed = ["x.dim() == 2", "x.dim() == 3", *(f"{counter} == 1" for counter in counters)]
        varying = [f"{self.random.choice(self.names)}.sum() > 0.123", "x.size(0) > 3"]
        return self.random.choice(varying + fixed[2:] if self.follows_data else fixed)

    def block(self, count, indent, counters):
        for _ in range(count):
            self.statement(indent, counters)

    def statement(self, indent, counters):
        pick, depth = self.random.choice, len(indent) // 4
        kind = pick(["assign"] * 4 + ["write"] * 4 + ["list"] + ["if", "if", "for", "while"] * (depth < 3))
        a, b, inner = pick(self.names), pick(self.names), indent + "    "
        if kind == "assign":
            expression = self.expression()
            if depth == 1 and self.random.random() < 0.7:
                self.names.append(a := f"v{len(self.names)}")
            self.lines.append(f"{indent}{a} = {expression}")
        elif kind == "write":
            self.lines.append(indent + pick(WRITES).format(a=a, b=b, part=pick(PARTS)))
        elif kind == "list":
            self.lines.append(indent + pick([f"kept.append({a})", f"{a} = kept[-1]", "kept[0].mul_(0.9)"]))
        elif kind == "if":
            self.lines.append(f"{indent}if {self.condition(counters)}:")
            self.block(pick([1, 2]), inner, counters)
            ending = pick(["else", "else", "", f"return {a}, {b}, kept[-1]", *["break", "continue"] * bool(counters)])
            if ending == "else":
                self.lines.append(f"{indent}else:")
                self.block(pick([1, 2]), inner, counters)
            elif ending:
                self.lines.append(inner + ending)
        else:
            counter, trips = f"i{len(self.lines)}", pick(["0", "2", "3", *["x.size(0)"] * self.follows_data])
            opening = [f"{counter} = 0", f"while {counter} < {trips}:", f"    {counter} += 1"]
            self.lines += [indent + line for line in ([f"for {counter} in range({trips}):"], opening)[kind == "while"]]
            self.block(pick([1, 2, 3]), inner, [*counters, counter])

    def source(self):
        self.block(self.random.randint(4, 12), "    ", [])
        results = ", ".join([self.names[-1], self.random.choice(self.names), "kept[-1]"])
        head = ["import rushlight as torch", "import rushlight.nn.functional as F", "def program(x, y, z):"]
        return "\n".join([*head, "    kept = [y]", *self.lines, f"    return {results}", ""])


def define(folder, source):
    (path := folder / "program.py").write_text(source)
    spec = importlib.util.spec_from_file_location("program", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.program


def inputs(size, seed):
    """Two that need gradients and may be written, and a third that overlaps the first for some seeds."""
    generator = torch.Generator().manual_seed(seed)
    leaves = [torch.randn(size, size, dtype=torch.float64, generator=generator).requires_grad_() for _ in range(2)]
    x, y = leaves[0] * 1, (leaves[1] * 1).t()
    return leaves, (x, y, x.t() if seed % 3 == 0 else torch.randn(size, size, dtype=x.dtype, generator=generator))


def outcome(program, size, seed, records):
    """The results, the inputs afterwards, which results share memory with them, and the gradients."""
    leaves, arguments = inputs(size, seed)
    torch.manual_seed(seed)
    with torch.set_grad_enabled(records):
        tensors = [*program(*arguments), *arguments]
    observed = {"values": [tensor.detach().clone() for tensor in tensors], "next number": torch.rand(1)}
    addresses = [tensor.untyped_storage().data_ptr() for tensor in tensors]
    observed["sharing"] = [addresses.index(address) for address in addresses]
    if records:
        loss = sum((tensor * (position + 1)).sin().sum() for position, tensor in enumerate(tensors))
        try:
            observed["gradients"] = torch.autograd.grad(loss, leaves, materialize_grads=True)
        except RuntimeError as error:
            assert "modified by an inplace operation" in str(error)
    return observed


@pytest.fixture
def compiling_defers_everything():
    usual = torch._C._set_fewest_deferred_elements(0)
    yield
    torch._C._set_fewest_deferred_elements(usual)


@pytest.mark.usefixtures("compiling_defers_everything")
@pytest.mark.parametrize("seed", range(COUNT))
def test_a_program_agrees_with_itself(seed, tmp_path):
    writer = Writer(seed)
    program = define(tmp_path, source := writer.source())
    ways = {"scripted": torch.jit.script(program), "compiled": torch.compile(program)}
    if not writer.follows_data:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            ways["traced"] = torch.jit.trace(program, inputs(3, seed + 1)[1], check_trace=False)
    for name in ways.keys() - {"compiled"}:
        ways[f"{name} and frozen"] = torch.jit.freeze(reloaded(ways[name]))
    for size, records in (3, True), (4, True), (5, False):
        expected = outcome(program, size, seed, records)
        for name, way in ways.items():
            found = outcome(way, size, seed, records)
            # Where Python's backward fails, a graph's may not, if what failed was never used.
            found = {key: found.get(key) for key in expected}
            torch.testing.assert_close(found, expected, msg=lambda text, name=name: f"{name}: {text}\n{source}")


class NumberWriter:
    """Programs without tensors, in which exits, optionals and shared lists meet what is known while compiling."""

    def __init__(self, seed):
        self.pick, self.lines = random.Random(seed).choice, []

    def number(self):
        atoms = ["a", "b", "c", "1", "2", "len(p)", "len(q)", "p[-1]", "q[0]", "(0 if o is None else o)", "pair[0]"]
        return self.pick(["{}", "{}", "({} + {}) % 7", "{} * {} % 5", "max({}, {})"]).format(
            *map(self.pick, [atoms] * 2)
        )

    def condition(self):
        tests = [f"{self.number()} > {self.number()}", f"{self.number()} % 2", "o is None", "flag", "True", "a in p"]
        forms = ["{}", "{}", "not {}", "{} and {}", "{} or {}", "o is not None and o > 1"]
        return self.pick(forms).format(self.pick(tests), self.pick(tests))

    def simple(self, may_call):
        pick, n = self.pick, self.number
        name, items = pick("abc"), pick("pq")
        statements = [
            *(f"{name} = {n()}", f"{name} += 1", f"a, b = b, {n()}", f"o = {pick(['None', n()])}"),
            *(f"flag = {self.condition()}", f"pair = {n()}, pair[0]", f"{items}.append({n()})", f"{items}[0] = {n()}"),
            *("p = q", "q, p = p, q", f"{items} = [{n()}]", f"{items} = {items}[-2:]", f"[p, q][{n()} % 2].append(3)"),
            *(f"{items} = [i + 1 for i in {items}[:3] if i != {n()}] + [0]", f"{items}.reverse()"),
        ]
        return pick(statements + [f"{name} = helper({n()}, {n()}, {items}, o)[0]"] * 2 * may_call)

    def block(self, indent, is_in_loop, may_call):
        pick, inner = self.pick, indent + "    "
        for _ in range(pick([1, 2, 3]) + 3 * (len(indent) == 4)):
            kind = pick(["simple"] * 4 + ["if", "if", "exit", "for", "while"] * (len(indent) < 16))
            counter = f"i{len(self.lines)}"
            if kind == "simple":
                self.lines.append(indent + self.simple(may_call))
                continue
            if kind == "for":
                source = pick(["range(2)", f"range({self.number()} % 4)", "(1, 2)", "p[:2]", "[a, b]"])
                self.lines.append(f"{indent}for {pick([counter, 'c'])} in {source}:")
            elif kind == "while":
                opening = [f"{counter} = 0", f"while {counter} < 2 and ({self.condition()}):", f"    {counter} += 1"]
                self.lines += [indent + line for line in opening]
            else:
                self.lines.append(f"{indent}if {self.condition()}:")
            self.block(inner, is_in_loop or kind in ("for", "while"), may_call)
            if kind == "exit":
                self.lines.append(inner + pick(["return a, b, c, o, p, q", *["break", "continue"] * is_in_loop]))
            if pick([True, False, False]):
                self.lines.append(f"{indent}else:")
                self.block(inner, is_in_loop, may_call)

    def source(self):
        for name in ("helper", "program"):
            self.lines += [f"def {name}(a: int, b: int, p: list[int], o: int | None):"]
            self.lines += ["    c, q, flag, pair = 0, [1], False, (0, 1)", "    p = [2] if len(p) > 2 else p"]
            self.block("    ", False, name == "program")
            self.lines.append("    return a, b + pair[1], c + bool(flag), o, p, q")
        return "\n".join([*self.lines, ""])


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_program_of_numbers_and_lists_agrees_with_python(seed, tmp_path):
    program = define(tmp_path, source := NumberWriter(seed).source())
    scripted = torch.jit.script(program)
    frozen = torch.jit.freeze(reloaded(scripted))
    for a, b, items, o in (0, 0, [0], None), (3, 1, [2, 3], 2), (1, 4, [1], 0), (2, 2, [5, 1, 1], None):
        assert scripted(a, b, items, o) == frozen(a, b, items, o) == program(a, b, list(items), o), source
