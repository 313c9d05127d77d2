"""Scripting functions."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rushlight as torch
from jit_checks import assert_acts_like, reloaded
from jit_programs import PROGRAMS, Mode, Span
from rushlight import Tensor


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_scripted_function_does_what_python_does(name):
    function, calls = PROGRAMS[name]
    scripted = torch.jit.script(function)
    scripted.graph.lint()
    assert_acts_like(scripted, function, *calls)
    assert_acts_like(reloaded(scripted), function, *calls)
    compile(scripted.code.replace("<tensor", "'").replace("]>", "'"), name, "exec")


def test_importing_jit_loads_no_compiler():
    program = "import sys, rushlight.jit; sys.exit('rushlight.jit._builder' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_gradients_flow_through_branches_and_loops():
    def polynomial(x, degree: int):
        total = torch.zeros_like(x)
        for power in range(degree + 1):
            total = total + (x**power if power % 2 else -(x**power))
        return total

    x = torch.tensor([0.5, 2.0], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: torch.jit.script(polynomial)(x, 3), [x])


def test_no_grad_ends_with_its_block_even_by_a_return_or_an_error():
    @torch.jit.script
    def doubled(x, case: int):
        with torch.no_grad():
            y = x * 2
            if case == 1:
                return y, y
            assert case == 0
        return y, x * 2

    x = torch.ones(2, requires_grad=True)
    assert [y.requires_grad for y in doubled(x, 0)] == [False, True]
    assert not doubled(x, 1)[1].requires_grad
    with pytest.raises(torch.jit.Error):
        doubled(x, 2)
    assert torch.is_grad_enabled()


def test_a_function_that_is_decorated_with_no_grad_records_nothing():
    @torch.no_grad()
    def doubled(x, scale: float = 2.0):
        return x * scale

    assert not torch.jit.script(doubled)(torch.ones(2, requires_grad=True)).requires_grad


def test_branches_that_are_known_not_to_run_are_not_compiled():
    @torch.jit.script
    def function(x):
        if not torch.jit.is_scripting():
            return np.asarray(x)
        if isinstance(x, list):
            x = x.no_such_method()
        return x + 1

    assert function.graph.findNode("prim::If") is None
    assert function(torch.zeros(1)).item() == 1


def test_a_run_time_error_has_its_message_its_class_and_its_line():
    @torch.jit.script
    def checked(n: int):
        if n < 0:
            raise ValueError(f"{n} is negative")
        return [1, 2][n]

    with pytest.raises(torch.jit.Error, match="-3 is negative") as caught:
        checked(-3)
    assert isinstance(caught.value, ValueError)
    with pytest.raises(IndexError, match=r"return \[1, 2\]\[n\]"):
        checked(2)


def test_arguments_are_checked_and_may_be_named():
    @torch.jit.script
    def scaled(x, scale: float = 2.0):
        return x * scale

    assert scaled(scale=3, x=torch.ones(1)).item() == 3
    with pytest.raises(RuntimeError, match="Tensor"):
        scaled("text")


def test_print_writes_to_standard_output(capsys):
    @torch.jit.script
    def report(n: int):
        print("n is", n, [n, 2])

    report(4)
    assert capsys.readouterr().out == "n is 4 [4, 2]\n"


def test_ignored_functions_run_in_python_and_unused_ones_raise():
    @torch.jit.ignore
    def median(x) -> float:
        return float(np.median(x.numpy()))

    @torch.jit.unused
    def debug(x):
        return np.asarray(x)

    def centered(x):
        return x - median(x)

    def maybe_debugged(x, debugs: bool):
        return debug(x) if debugs else x + 1

    assert torch.jit.script(centered)(torch.tensor([1.0, 2.0, 6.0])).tolist() == [-1, 0, 4]
    with pytest.raises(RuntimeError, match="median"):
        reloaded(torch.jit.script(centered))
    loaded = reloaded(torch.jit.script(maybe_debugged))
    assert loaded(torch.zeros(1), False).item() == 1
    with pytest.raises(torch.jit.Error, match="cannot be run"):
        loaded(torch.zeros(1), True)


def test_a_caller_takes_a_scripted_function_with_its_edits():
    @torch.jit.script
    def inner(x):
        return x * 4

    product = inner.graph.findNode("aten::mul")
    with inner.graph.insert_point_guard(product):
        product.replaceInput(1, inner.graph.insertConstant(5))

    @torch.jit.script
    def outer(x):
        return inner(x) + 1

    assert outer(torch.ones(1)).item() == 6


def test_source_in_a_string_can_be_compiled():
    unit = torch.jit.CompilationUnit("def shifted(x, by: List[int]):\n    return x + by[0]\n")
    assert unit.shifted(torch.zeros(1), [3]).item() == 3


def test_a_graphs_autocast_leaves_the_default_dtype_of_autocast():
    function, calls = PROGRAMS["scopes"]
    torch.jit.script(function)(*calls[0])
    assert torch.get_autocast_dtype("cpu") == torch.bfloat16


def test_the_names_that_programs_use_around_scripting_exist():
    torch._C._jit_set_profiling_executor(False)
    assert torch.jit.annotations.BroadcastingList2[int] == list[int]


def test_fork_and_wait_give_the_result():
    @torch.jit.script
    def both(x):
        futures = [torch.jit.fork(torch.add, x, n) for n in range(2)]
        return [torch.jit.wait(future) for future in futures]

    assert [y.item() for y in both(torch.ones(1))] == [1, 2]


REFUSED = {
    "try:  # HERE\n    x = x + 1\nexcept ValueError:\n    pass": "try blocks aren't supported",
    "import os  # HERE": "import statements",
    "yield x  # HERE": "generators",
    "x = x + missing  # HERE": "undefined value missing",
    "x = x.no_such_method()  # HERE": "no attribute or method 'no_such_method'",
    "x = torch.no_such_function(x)  # HERE": "no_such_function",
    "x = torch.relu(x, 'a')  # HERE": "relu",
    "x = n + 'a'  # HERE": "add",
    "x = np.sin(x)  # HERE": "cannot be compiled",
    "x = x + time.time()  # HERE": "cannot be compiled",
    "x = x + maybe  # HERE": "may be None",
    "if n > 0:\n    y = x\nx = y  # HERE": "'y' is not defined on every path",
    "a, b = x, x, x  # HERE": "too many values",
    "SEEN.append(n)  # HERE": "belongs to Python",
    "x = torch.nn.ReLU()(x)  # HERE": "cannot be created",
    "x = torch.LongTensor([1])  # HERE": "cannot be created",
    "with open('file'):  # HERE\n    pass": "open",
    "t = ()\nwhile n > 0:  # HERE\n    t = (t, n)": "changes with every trip",
    "x = function(x, n - 1, None) if n > 0 else x  # HERE": "recursive",
}


def define(folder, source):
    path = Path(folder, "user_code.py")
    path.write_text("import time\nimport numpy as np\nimport rushlight as torch\nSEEN = []\n" + source)
    spec = importlib.util.spec_from_file_location("user_code", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module, path


@pytest.mark.parametrize("body", REFUSED)
def test_what_cannot_be_compiled_gets_an_error_that_points_at_its_line(body, tmp_path):
    lines = [
        "def function(x, n: int, maybe: int | None):",
        *(f"    {line}" for line in [*body.split("\n"), "return x"]),
    ]
    module, path = define(tmp_path, "\n".join(lines))
    number, line = next(pair for pair in enumerate(path.read_text().split("\n"), 1) if "HERE" in pair[1])
    with pytest.raises(RuntimeError, match=REFUSED[body]) as caught:
        torch.jit.script(module.function)
    assert f'File "{path}", line {number}\n{line}\n' in str(caught.value)


def test_an_error_in_a_callee_names_the_calls_that_led_there():
    def inner(x):
        return x.no_such_method()

    def outer(x):
        return inner(x) + 1

    with pytest.raises(RuntimeError, match=r"(?s)x\.no_such_method\(\).*called from.*inner\(x\) \+ 1"):
        torch.jit.script(outer)


def test_a_result_must_fit_its_annotation():
    def function(x) -> Tensor:
        return x.dim()

    with pytest.raises(RuntimeError, match="annotated as having type Tensor"):
        torch.jit.script(function)


def test_a_function_without_source_is_refused():
    with pytest.raises(RuntimeError, match="no source"):
        torch.jit.script(eval("lambda x: x"))


def test_instances_and_enums_go_in_and_out():
    @torch.jit.script
    def widened(span: Span, mode: Mode = Mode.FAST):
        return [Span(span.start - mode.value, span.end)], Mode.EXACT if mode is Mode.FAST else mode, mode == Mode.FAST

    (span,), mode, is_fast = widened(Span(3, 5))
    assert (type(span), len(span), mode, is_fast) == (Span, 3, Mode.EXACT, True)
    assert widened(Span(3), mode=Mode.EXACT)[1:] == (Mode.EXACT, False)


def test_a_graph_can_differentiate():
    def forces(positions):
        (gradient,) = torch.autograd.grad([positions.pow(3).sum()], [positions], create_graph=True)
        gradient.sum().backward()
        return gradient

    x = torch.tensor([1.0, 2.0], requires_grad=True)
    assert reloaded(torch.jit.script(forces))(x).tolist() == [3, 12]
    assert x.grad.tolist() == [6, 12]


def test_a_graph_can_seed_the_generator():
    def noise(seed: int):
        torch.manual_seed(seed)
        return torch.rand(3)

    assert_acts_like(torch.jit.script(noise), noise, (5,))


def test_a_variable_may_be_a_plain_tuple_or_a_named_one():
    def shrink(x, times: int):
        state = (x, x.long())
        for _ in range(times):
            state = state[0].max(0)
        return state[0]

    x = torch.arange(6.0).view(2, 3)
    for times in range(3):
        assert torch.equal(torch.jit.script(shrink)(x, times), shrink(x, times))
