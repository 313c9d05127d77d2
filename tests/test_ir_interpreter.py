"""Running graphs."""

import builtins
import itertools
import math
import operator
import pickle
import signal
import weakref
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import pytest

import rushlight as torch
from graph_building import built, call_builtin, function, module, network, run
from rushlight import _ir

INTS = [0, 1, -1, 2, -7, 63, 64, 2**53 + 1, 2**63 - 1, -(2**63), True]
FLOATS = [0.0, -0.0, 0.5, -2.5, 1e-7, 2.675, 1e16, 2.0**63, 1e308, math.inf, -math.inf, math.nan]
TEXTS = ["", " a  b ", "héllo wörld", "a,b,,c", "名前", "12", " -1_0.5e1 ", "it's\n"]


def outcome(action, *args):
    """What a call gives, in a form that tells 1 from 1.0 and 0.0 from -0.0; or the built-in class that it raises."""
    try:
        result = action(*args)
    except Exception as error:
        return next(
            cls
            for cls in type(error).__mro__
            if cls is getattr(builtins, cls.__name__, None) and cls is not RuntimeError
        )
    return OverflowError if type(result) is int and not -(2**63) <= result < 2**63 else repr(result)


def assert_agrees(kind, reference, *choices):
    for args in itertools.product(*choices):
        assert outcome(call_builtin, kind, *args) == outcome(reference, *args), args


@pytest.mark.parametrize(
    ("name", "reference"),
    {
        **{name: getattr(operator, name) for name in "add sub mul floordiv eq ne lt le gt ge".split()},
        **{name: getattr(math, name) for name in "atan2 fmod copysign".split()},
        "div": operator.truediv,
        "remainder": operator.mod,
    }.items(),
)
def test_arithmetic_is_pythons(name, reference):
    assert_agrees(f"aten::{name}", reference, INTS + FLOATS, INTS + FLOATS)


def test_powers_shifts_and_bits_are_pythons():
    assert_agrees("aten::pow", pow, INTS, [0, 1, 2, 62, 63, 64, -1, -2])
    assert_agrees("aten::pow", pow, [0.0, 0.5, 3, 1e308, math.inf, math.nan], FLOATS)
    for name in ("__lshift__", "__rshift__"):
        assert_agrees(f"aten::{name}", getattr(operator, name), INTS, [0, 1, 62, 63, 64, 200, -1])
    for name in ("__and__", "__or__", "__xor__"):
        assert_agrees(f"aten::{name}", getattr(operator, name), INTS, INTS)
    assert_agrees("aten::gcd", math.gcd, INTS, INTS)
    assert_agrees("aten::factorial", math.factorial, [-1, 0, 5, 20, 21])
    assert_agrees("aten::__range_length", lambda *args: len(range(*args)), INTS, INTS, INTS)
    assert_agrees("aten::mul", operator.mul, [1 + 2j], [3, 0.5, 2 - 1j])


def test_functions_of_one_number_are_pythons():
    names = "sqrt exp expm1 log log2 log10 log1p floor ceil trunc fabs sin cos tan asin acos atan sinh cosh tanh"
    references = {name: getattr(math, name) for name in f"{names} acosh atanh erf isnan isinf degrees".split()}
    references |= {"neg": operator.neg, "abs": abs, "round": round, "Int": int, "Float": float, "Bool": bool}
    for name, reference in (references | {"str": str, "__not__": operator.not_}).items():
        assert_agrees(f"aten::{name}", reference, INTS + FLOATS)
    assert_agrees("aten::round", round, [*INTS, *FLOATS, 25, 35, 25.0, 25.5, 995.0], [-400, -19, -2, -1, 0, 2, 400])


def test_formatting_is_pythons():
    specs = ["", "8", "<6", "*^7", "+", "08.3f", ".2e", "g", ".3", ".1", ",", "_d", "x", ".0%", "é>5", ".2s", "?"]
    assert_agrees("aten::format_value", format, [*INTS, *FLOATS, 123.0, 1234.5, "héllo"], specs)
    assert_agrees("aten::format", str.format, ["{} {}", "{1}{{{0:>3}}}", "{!r}", "{} {} {}", "{", "}"], ["a"], [1.0])
    assert_agrees("aten::str", str, [[1.5, 2.0], ("a",), {"it's": (None, True)}, 1 - 2j, torch.float32, torch.ones(2)])


def test_strs_are_pythons():
    parts = ["", " ", ",", "l", "ö"]
    for name in "split find count index startswith endswith strip lstrip rstrip".split():
        assert_agrees(f"aten::{name}", getattr(str, name), TEXTS, parts)
    for name, reference in {"len": len, "list": list, "Int": int, "Float": float, "split": str.split}.items():
        assert_agrees(f"aten::{name}", reference, TEXTS)
    assert_agrees("aten::split", str.split, TEXTS, [None, ","], [0, 1])
    assert_agrees("aten::replace", str.replace, TEXTS, parts, ["-"], [-1, 0, 1, 2])
    assert_agrees("aten::__getitem__", operator.getitem, TEXTS, [0, 1, -1, 50])
    assert_agrees("aten::lt", operator.lt, TEXTS, TEXTS)
    assert_agrees("aten::chr", chr, [-1, 65, 0xE9, 0x540D, 0x1F600, 0x110000])
    assert_agrees("aten::ord", ord, ["", "A", "é", "名", "😀"])
    assert call_builtin("aten::upper", "a-z") == "A-Z"
    with pytest.raises(NotImplementedError, match="ASCII"):
        call_builtin("aten::upper", "é")


def test_slices_are_pythons():
    bounds = [None, 0, 2, -2, 9, -(2**63)]
    steps = [None, 0, 2, -1, -3, 2**63 - 1, -(2**63)]
    assert_agrees(
        "aten::slice", lambda x, *bounds: x[slice(*bounds)], [[1, 2, 3, 4], "añb", (1, 2)], bounds, bounds, steps
    )


@pytest.mark.parametrize(
    ("start", "name", "choices"),
    [
        *(([3, 1, 2, 1], name, [[0, 1, -1, 9]]) for name in ["append", "pop", "remove", "index", "count"]),
        *(([3, 1, 2, 1], name, []) for name in ["pop", "clear", "reverse", "sort", "copy"]),
        ([3, 1], "insert", [[0, -1, 9, -9], [7]]),
        ([3, 1], "extend", [[[4], (5, 6)]]),
        *(({"b": 1, "a": 2}, name, [["a", "c"]]) for name in ["pop", "get", "__getitem__", "__contains__"]),
        *(({"b": 1, "a": 2}, name, [["a", "c"], [5]]) for name in ["pop", "get", "setdefault"]),
        ({"b": 1, "a": 2}, "update", [[{"c": 3, "b": 0}]]),
    ],
)
def test_methods_of_lists_and_dicts_are_pythons(start, name, choices):
    def in_python(*args):
        container = start.copy()
        result = getattr(container, name)(*args)
        return (container if name == "append" else result), container

    def in_graph(*args):
        types = [_ir.type_of(arg).str() for arg in (start, *args)]
        return built(types, lambda graph, *inputs: [graph.insert(f"aten::{name}", inputs), inputs[0]])(start, *args)

    for args in itertools.product(*choices):
        assert outcome(in_graph, *args) == outcome(in_python, *args), args


def test_tensors_tell_their_facts_and_convert():
    x = torch.arange(6).view(2, 3).t()
    facts = {"aten::size": [3, 2], "aten::stride": [1, 3], "aten::dim": 2, "aten::numel": 6, "aten::len": 3}
    facts |= {"prim::dtype": torch.int64, "prim::device": x.device, "prim::tolist": x.tolist(), "prim::grad": None}
    assert {kind: call_builtin(kind, x) for kind in facts} == facts
    assert call_builtin("aten::Int", torch.tensor(-2.7)) == -2
    assert call_builtin("aten::item", torch.tensor(True)) is True
    torch.testing.assert_close(call_builtin("aten::tensor", [[1, 2.5]]), torch.tensor([[1, 2.5]]))
    with pytest.raises(RuntimeError, match="ambiguous"):
        call_builtin("aten::Bool", x)


def test_a_loose_type_lets_the_values_choose_the_overload():
    add = built(["Any", "Any"], lambda graph, a, b: graph.insert("aten::add", [a, b]))
    assert (add(1, 2), add("a", "b"), add(torch.ones(1), 2).tolist()) == (3, "ab", [3.0])
    with pytest.raises(TypeError, match="cannot take"):
        add("a", 1)


def test_a_type_that_lies_ends_in_an_exception():
    f = built(
        ["str"],
        lambda g, a: g.insert("aten::relu", [g.insert_node("prim::unchecked_cast", [a], [_ir.TensorType()]).output()]),
    )
    with pytest.raises(TypeError, match=r"relu\(\): argument 'self'.*'Tensor', but found 'str'"):
        f("text")


def test_gradients_flow_through_loops_and_methods():
    model, x = network(), torch.tensor([[1.0, 2.0]], requires_grad=True)
    assert run(model, x).tolist() == [[1.5, 1.75]]
    assert run(model, x, steps=0).tolist() == [[0.5, 1.0]]
    run(model, x, 1).sum().backward()
    assert x.grad.tolist() == [[0.0, 1.25]]
    assert model.get("layer").get("bias").grad.tolist() == [0.5, 0.5]


def test_loop_variables_are_assigned_together():
    fibonacci = function("""
    graph(%n : int, %a : int, %b : int):
      %limit : int = prim::Constant[value=100]()
      %true : bool = prim::Constant[value=1]()
      %x : int, %y : int = prim::Loop(%n, %true, %a, %b)
        block0(%i : int, %p : int, %q : int):
          %sum : int = aten::add(%p, %q)
          %go : bool = aten::lt(%sum, %limit)
          -> (%go, %q, %sum)
      return (%x, %y, %a)""")
    assert [fibonacci(n, 0, 1) for n in (-1, 5, 1000)] == [(0, 1, 0), (5, 8, 0), (89, 144, 0)]


def test_a_value_is_freed_at_its_last_use_on_every_path():
    made, alive = [], []

    def make():
        made.append(weakref.ref(tensor := torch.ones(1)))
        return tensor

    def look():
        alive.append([reference() is not None for reference in made])

    f = function("""
    graph(%flag : bool):
      %a : Tensor = prim::PythonOp[name="make"]()
      %b : Tensor = prim::PythonOp[name="make"]()
      %unused : Tensor = prim::PythonOp[name="make"]()
      %r : Tensor = prim::If(%flag)
        block0():
          %0 : NoneType = prim::PythonOp[name="look"]()
          %negated : Tensor = aten::neg(%a)
          %1 : NoneType = prim::PythonOp[name="look"]()
          -> (%negated)
        block1():
          %2 : NoneType = prim::PythonOp[name="look"]()
          %two : int = prim::Constant[value=2]()
          %true : bool = prim::Constant[value=1]()
          %last : Tensor = prim::Loop(%two, %true, %b)
            block0(%i : int, %h : Tensor):
              %next : Tensor = aten::mul(%h, %b)
              -> (%true, %next)
          %3 : NoneType = prim::PythonOp[name="look"]()
          -> (%last)
      return (%r)""")
    for node in f.graph.findAllNodes("prim::PythonOp"):
        node.ival_("function", {"make": make, "look": look}[node.s("name")])
    for flag in (True, False):
        made.clear()
        f(flag)
    assert alive == [[True, False, False], [False] * 3, [False, True, False], [False] * 3]


def test_a_constant_list_and_a_default_are_new_in_each_call():
    f = function(
        """
    graph(%given : int[]):
      %own : int[] = prim::Constant[value=[1]]()
      = aten::extend(%own, %given)
      = aten::extend(%given, %own)
      return (%given)""",
        given=[2],
    )
    assert f() == f() == [2, 1, 2]


def test_arguments_are_checked_and_converted():
    f = built(["float", "int[]", "Tensor?"], lambda graph, *inputs: list(inputs))
    assert repr(f(1, torch.Size([2]), a2=None)) == "(1.0, [2], None)"
    for args, kwargs, message in [
        ((1.0, [1.5], None), {}, r"Expected a value of type 'List\[int\]' for argument 'a1'"),
        ((object(), [], None), {}, "instead found type 'object'"),
        ((1.0,), {}, "missing value for argument 'a1'"),
        ((1.0, [], None, 1), {}, "at most 3 argument"),
        ((1.0, [], None), {"a0": 1}, "keyword argument 'a0'"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            f(*args, **kwargs)
    endless = []
    endless.append(endless)
    with pytest.raises(RecursionError):
        f(1.0, endless, None)


def test_named_tuples_keep_their_class():
    Point = namedtuple("Point", "x y")
    assert type(built(["Any"], lambda graph, a: a)(Point(1, 2))) is Point
    assert type(call_builtin("aten::max", torch.ones(2), 0)) is torch.return_types.max


def test_an_error_names_its_source_and_has_eager_modes_class():
    def body(graph, x):
        graph.set_location("model.py", 12, 4, "    return x[5]")
        graph.insert("aten::set_grad_enabled", [False])
        return graph.insert("aten::select", [x, 0, 5])

    with pytest.raises(IndexError, match=r'(?s)out of range.*File "model.py", line 12\n    return x\[5\]') as caught:
        built(["Tensor"], body)(torch.ones(2))
    assert isinstance(caught.value, _ir.Error)
    assert type(pickle.loads(pickle.dumps(caught.value))) is type(caught.value)
    assert torch.is_grad_enabled()


def test_a_graph_prints_warns_and_raises(capsys):
    call_builtin("prim::Print", "a", [1.0], None)
    assert capsys.readouterr().out == "a [1.0] None\n"
    with pytest.warns(UserWarning, match="careful"):
        call_builtin("aten::warn", "careful")
    with pytest.raises(ValueError, match=r"^bad$"):
        call_builtin("prim::RaiseException", "bad", "builtins.ValueError")
    with pytest.raises(_ir.Error, match="my.Problem: bad"):
        call_builtin("prim::RaiseException", "bad", "my.Problem")


def test_python_is_called_and_its_result_is_checked():
    def calling(callback):
        return built(
            ["int"], lambda g, a: g.insert_node("prim::PythonOp", [a], [_ir.IntType()], function=callback).output()
        )

    countdown = calling(lambda n: 0 if n == 0 else 1 + countdown(n - 1))
    assert countdown(5) == 5
    with pytest.raises(RecursionError):
        countdown(-1)
    with pytest.raises(TypeError, match=r"str\(\) is to return int, but returned str"):
        calling(str)(1)


def test_a_method_changes_its_module_and_cannot_recurse_for_ever():
    counter = module(
        "Counter",
        {
            "forward": """
            graph(%self : __torch__.Counter):
              %n : int = prim::GetAttr[name="count"](%self)
              %doubled : int = aten::add(%n, %n)
              = prim::SetAttr[name="count"](%self, %doubled)
              return ()""",
            "again": 'graph(%self : __torch__.Counter):\n = prim::CallMethod[name="again"](%self)\n return ()',
        },
        count=3,
    )
    assert (run(counter), counter.get("count")) == (None, 6)
    with pytest.raises(RecursionError):
        run(counter, method="again")
    with pytest.raises(RuntimeError, match="Could not cast attribute 'count' to type int"):
        counter.set("count", "many")


NESTING = """
graph(%n : int):
  %true : bool = prim::Constant[value=1]()
  %deep : Any = prim::Loop(%n, %true, %n)
    block0(%i : int, %inner : Any):
      %outer : Any[] = prim::ListConstruct(%inner)
      -> (%true, %outer)
  return (%deep)
"""


def test_a_value_nested_without_end_is_refused_and_freed():
    with pytest.raises(RecursionError):
        function(NESTING)(300_000)


def test_a_signal_interrupts_a_loop():
    def interrupt(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        with pytest.raises(KeyboardInterrupt):
            function(NESTING.replace("(%inner)", "()"))(2**62)
    finally:
        signal.signal(signal.SIGVTALRM, previous)


def test_threads_share_a_function():
    model, inputs = network(), [torch.rand(20_000, 2) for _ in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: run(model, x, 3), inputs))
    torch.testing.assert_close(results, [run(model, x, 3) for x in inputs], rtol=0, atol=0)


def test_a_call_is_deferred_as_a_compiled_one_is():
    f = built(
        ["Tensor"], lambda g, x: g.insert("aten::tanh", [g.insert("aten::add", [g.insert("aten::mul", [x, x]), 1])])
    )
    x = torch.rand(1 << 17)
    assert torch.compiler.explain(f, x) == torch.compiler.explain(lambda x: (x * x + 1).tanh(), x)
    assert torch.equal(f(x), (x * x + 1).tanh())
