"""Building, editing, printing and parsing graphs."""

import copy
import gc
import pickle
import random
import re
import subprocess
import sys
from functools import partial

import pytest

import rushlight as torch
from graph_building import NETWORK, built, function, kinds
from isolation import ROUNDS, assert_all_pass
from rushlight import _C, _ir
from sample_calls import SEED

ARITHMETIC = """\
graph(%x : Tensor,
      %y : Tensor):
  %2 : int = prim::Constant[value=1]()
  %sum : Tensor = aten::add(%x, %y, %2)
  %product : Tensor = aten::mul(%sum, %x)
  return (%product)
"""

EVERYTHING = """\
graph(%x.1 : Float(2, *, strides=[3, 1], requires_grad=0, device=cpu),
      %n : int,
      %d : Dict(str, int[]),
      %o : float?,
      %u : Union(int, str),
      %p : NamedTuple __torch__.Pair(x : int, y : Tensor)):
  %10 : bool = prim::Constant[value=1]()
  %11 : NoneType = prim::Constant()
  %12 : float = prim::Constant[value=1.]()
  %13 : (int, float) = prim::Constant[value=(1, 1e-05)]()
  %14 : Device = prim::Constant[value="cpu"]()
  %15 : ScalarType = prim::Constant[value=7]()
  %16 : Long(requires_grad=0, device=cpu) = prim::Constant[value={2}]()
  %17 : Any = prim::Constant[value=dict("a": [True, None], 2: (-inf, complex(1., -2.), dtype(6)))]()
  %18 : str = prim::Constant[value="a\\n\\"é"]()
  %x : Tensor = prim::Loop(%n, %10, %x.1)
    block0(%i : int, %x.2 : Tensor):
      %19 : bool = prim::isinstance[types=[int, str[]]](%u)
      %x.4 : Tensor = prim::If(%19)
        block0():
          %x.3 : Tensor = aten::mul(%x.2, %12)
          -> (%x.3)
        block1():
           = prim::RaiseException(%18)
          -> (%x.2)
      -> (%10, %x.4)
  %a : Tensor, %b : Tensor = aten::max(%x, %n, %10)
  %20 : (Tensor, Tensor) = prim::TupleConstruct(%a, %b)
  return (%20)
"""


def test_importing_the_package_does_not_bind_the_graph_classes():
    code = "import rushlight as t; assert not hasattr(t._C, '_graphs'); assert t._C.Graph is t._C._graphs.Graph"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("text", [ARITHMETIC, EVERYTHING])
def test_text_survives_parsing_printing_and_copying(text):
    graph = _C.parse_ir(text)
    graph.lint()
    assert str(graph) == str(graph.copy()) == str(copy.deepcopy(graph)) == text


def test_pytorch_reads_our_text_and_we_read_its(pytorch):
    assert kinds(pytorch._C.parse_ir(str(_C.parse_ir(ARITHMETIC)))) == ["aten::add", "aten::mul"]
    source = (
        "def f(x, n: int):\n  for i in range(n):\n    if i % 2 == 0:\n      x = x.to(7) * 2 + i\n"
        "  return x.sum([0]), x.size()\n"
    )
    theirs = pytorch.jit.CompilationUnit(source).f
    total, sizes = function(str(theirs.graph))(torch.ones(2), 3)
    assert (total.item(), total.dtype, sizes) == (theirs(pytorch.ones(2), 3)[0].item(), torch.float64, [2])


@pytest.mark.parametrize("text", ['") = evil()', "a\nb # c", "%x", "ünï 名", "\0\x1b[2J\x85", "\\", "1.x"])
def test_text_in_names_constants_and_locations_stays_text(text):
    graph = _C.Graph()
    graph.set_location(text, 1, 0, text)
    graph.addInput(text).setType(_ir.TupleType(text, [text], [_ir.ClassType(text)]))
    graph.registerOutput(graph.insertConstant(text))
    graph.findNode("prim::Constant").s_(text, text)

    printed = str(graph)
    parsed = _C.parse_ir(printed)

    assert printed.count("\n") == 3
    assert not re.search("[\0\x1b\x85]", printed)
    assert next(parsed.inputs()).debugName() == next(parsed.outputs()).toIValue() == text
    assert next(parsed.inputs()).type() == next(graph.inputs()).type()


def test_a_large_tensor_is_only_named_in_text():
    graph = _C.Graph()
    graph.registerOutput(graph.insertConstant(torch.ones(3, 4)))
    with pytest.raises(RuntimeError, match="parse_tensor_constants"):
        _C.parse_ir(str(graph))
    assert next(_C.parse_ir(str(graph), parse_tensor_constants=True).outputs()).toIValue().shape == (3, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected 'graph'"),
        ("graph():\n  return (%x)", "Cannot find a variable with name 'x', at line 2"),
        ("graph(%x, %x):\n  return ()", "defined twice"),
        ("graph(%x : Banana):\n  return ()", "'Banana' is not a type"),
        ('graph():\n  %x : int = prim::Constant[value="a"]()\n  return ()', "cannot hold a str"),
        ("graph():\n  %x : int = prim::Constant[value=99999999999999999999]()\n  return ()", "too big"),
        ("graph(%x : " + "(" * 100_000, "nested"),
        ("graph(%x : int" + "[]" * 100_000, "nested"),
        ("graph():\n %x = a::b[v=" + "[" * 100_000, "nested"),
        ("graph():\n" + " = prim::If() block0():" * 100_000, "nested"),
    ],
    ids=range(10),
)
def test_bad_text_is_refused_with_its_cause(text, message):
    with pytest.raises(RuntimeError, match=message):
        _C.parse_ir(text)


def test_types_have_pytorchs_classes_and_spellings():
    x, n, d, o, u, p = (value.type() for value in _C.parse_ir(EVERYTHING).inputs())
    assert isinstance(x, _C.TensorType)
    assert (x.dtype(), x.scalarType(), x.sizes(), x.varyingSizes(), x.strides()) == (
        (torch.float32, "Float", None, [2, None], [3, 1])
    )
    assert [str(each) for each in (n, d, o, u)] == ["int", "Dict[str, List[int]]", "Optional[float]", "Union[int, str]"]
    assert (d.kind(), d.getValueType(), p.names()) == ("DictType", _C.ListType.ofInts(), ["x", "y"])
    assert _C.FloatType.get().isSubtypeOf(o)
    assert not o.isSubtypeOf(_C.FloatType.get())
    assert _C.UnionType([_C.NoneType.get(), _C.FloatType.get()]) == o == pickle.loads(pickle.dumps(o))
    assert len({n, _C.IntType.get(), o}) == 2
    assert _ir.unify(n, _C.NoneType.get()) == _C.OptionalType(n)
    assert _ir.unify(n, d) is None


def test_enumerations_have_pytorchs_numbers(pytorch):
    names = [name for name, value in vars(torch).items() if isinstance(value, (torch.dtype, torch.memory_format))]
    number_of = pytorch.jit.CompilationUnit("def f(x: int):\n  return x\n").f
    for name in [*names, "strided", "sparse_csr", "sparse_bsc"]:
        graph = _C.Graph()
        assert f"[value={number_of(getattr(pytorch, name))}]" in str(graph.insertConstant(getattr(torch, name)).node())


def test_every_schema_of_the_table_can_be_matched():
    for name in _C._operator_names():
        assert len(_ir.schemas(f"aten::{name}")) >= len(_C._overloads(name))


def test_the_types_of_the_arguments_choose_the_overload():
    graph = _C.Graph()
    x, n = graph.addInput("x"), graph.addInput("n").setType(_C.IntType.get())

    def chosen(kind, *args, **kwargs):
        value = graph.insert(kind, args, kwargs)
        return value.node().schema().partition("(")[0], str(value.type())

    assert chosen("aten::add", x, x) == ("aten::add.Tensor", "Tensor")
    assert chosen("aten::add", x, n) == ("aten::add.Scalar", "Tensor")
    assert chosen("aten::add", n, 1) == ("aten::add", "int")
    assert chosen("aten::add", n, 1.0) == ("aten::add", "float")
    assert chosen("aten::lt", n, x) == ("aten::lt.Tensor", "Tensor")
    assert chosen("aten::view", x, n, -1) == ("aten::view", "Tensor")
    assert chosen("aten::view", x, torch.int32) == ("aten::view.dtype", "Tensor")
    assert chosen("aten::max", x, x) == ("aten::max.other", "Tensor")
    assert chosen("aten::max", x, out=x) == ("aten::max.unary_out", "Tensor")
    assert graph.insert("aten::adaptive_avg_pool2d", [x, n]).node().inputsAt(1) is n
    assert graph.insert("aten::max", [x, 0]).type().names() == ["values", "indices"]
    with pytest.raises(TypeError, match=r"aten::relu cannot take \(str\)"):
        graph.insert("aten::relu", ["text"])
    graph.lint()


def test_a_node_matches_its_own_overload_only():
    graph = _C.parse_ir(ARITHMETIC)
    node = graph.findNode("aten::mul")
    assert node.matches(node.schema())
    assert node.matches("aten::mul(Tensor self, Tensor other) -> Tensor")
    assert not node.matches("aten::mul(Tensor self, Scalar other) -> Tensor")
    assert not node.matches(graph.findNode("aten::add").schema())
    assert node.namedInput("other") is next(graph.inputs())


def test_an_edited_graph_is_what_runs():
    f = _C._create_function_from_graph("f", torch.parse_ir(ARITHMETIC))
    x, y = torch.tensor(3.0), torch.tensor(4.0)
    assert f(x, y) == 21

    product = f.graph.findNode("aten::mul")
    with f.graph.insert_point_guard(product):
        (doubled,) = f.graph.insertGraph(
            built(["Tensor"], lambda g, a: g.insert("aten::mul", [a, 2])).graph, [product.inputsAt(0)]
        )
    product.output().replaceAllUsesWith(doubled)
    product.destroy()
    assert f(x, y) == 14

    f.graph.findNode("prim::Constant").i_("value", 10)
    assert f(x, y) == 86
    f.graph.permuteInputs([1, 0])
    assert f(x, y) == 68
    assert f(x=x, y=y) == 86


def test_a_graph_can_be_inserted_into_itself():
    f = function(ARITHMETIC)
    (again,) = f.graph.insertGraph(f.graph, [*f.graph.outputs(), *f.graph.outputs()])
    f.graph.return_node().replaceInput(0, again)
    assert f(torch.tensor(1.0), torch.tensor(2.0)) == 18


def test_uses_and_order_follow_the_edits():
    graph = _C.parse_ir(ARITHMETIC)
    x, y = graph.inputs()
    add, mul = graph.findNode("aten::add"), graph.findNode("aten::mul")
    assert x.uses() == [(add, 0), (mul, 1)]
    add.insertInput(0, y)
    assert sorted(use.offset for use in y.uses()) == [0, 2]
    add.removeInput(0)
    x.replaceAllUsesAfterNodeWith(add, y)
    assert x.uses() == [(add, 0)]

    assert add.isBefore(mul)
    assert add.next() is mul
    add.moveAfter(mul)
    assert add.isAfter(mul)
    with pytest.raises(RuntimeError, match="%sum is not defined where it is used"):
        graph.lint()


def test_a_name_that_is_taken_moves_to_its_new_owner():
    x, y = _C.parse_ir(ARITHMETIC).inputs()
    y.setDebugName("x")
    assert (x.debugName(), x.debugNameBase(), y.debugName()) == ("x.1", "x", "x")
    with pytest.raises(RuntimeError, match="Invalid name"):
        x.setDebugName("12")


def test_attributes_keep_their_kinds():
    node = _C.Graph().create("my::op").i_("a", 1).f_("b", 2).s_("c", "x").is_("d", [1]).t_("e", torch.ones(1))
    assert [node.kindOf(name) for name in node.attributeNames()] == ["i", "f", "s", "is", "t"]
    assert (node.i("a"), node.f("b"), getattr(node, "is")("d")) == (1, 2.0, [1])
    with pytest.raises(RuntimeError, match="wrong type"):
        node.s("a")
    with pytest.raises(RuntimeError, match="undefined"):
        node.removeAttribute("a").i("a")


def test_a_clone_takes_its_inputs_from_the_map():
    source, target = _C.parse_ir(NETWORK), _C.Graph()
    clone = target.createClone(source.findNode("prim::Loop"), lambda value: target.addInput().copyMetadata(value))
    target.appendNode(clone)
    target.lint()
    assert kinds(target) == ["prim::Loop", "prim::CallMethod", "aten::relu"]


def test_a_handle_keeps_its_graph_alive():
    value = _C.parse_ir(ARITHMETIC).findNode("aten::add").output()
    gc.collect()
    assert value.uses()[0].user.kind() == "aten::mul"


def test_handles_to_what_was_destroyed_raise():
    graph = _C.parse_ir(NETWORK)
    loop = graph.findNode("prim::Loop")
    block, inner, output = next(loop.blocks()), graph.findNode("aten::relu"), loop.output()
    with pytest.raises(RuntimeError, match="aten::mul uses %y"):
        loop.destroy()
    output.replaceAllUsesWith(loop.inputsAt(2))
    loop.destroy()
    graph.lint()
    for use in (loop.kind, loop.destroy, block.nodes, inner.inputs, output.type, partial(graph.registerOutput, output)):
        with pytest.raises(RuntimeError, match="destroyed"):
            use()


def test_edits_that_would_break_the_structure_are_refused():
    graph, other = _C.parse_ir(NETWORK), _C.parse_ir(ARITHMETIC)
    loop, relu = graph.findNode("prim::Loop"), graph.findNode("aten::relu")
    before = str(graph)
    for edit, message in [
        (lambda: loop.moveBefore(relu), "inside one of its own blocks"),
        (lambda: relu.replaceInput(0, next(other.inputs())), "another graph"),
        (lambda: relu.moveAfter(other.findNode("aten::add")), "another graph"),
        (lambda: graph.insertNode(relu), "in a block already"),
        (lambda: graph.return_node().destroy(), "cannot be destroyed"),
        (lambda: relu.moveAfter(graph.return_node()), "after its return"),
        (lambda: graph.eraseInput(1), "still in use"),
        (lambda: graph.permuteInputs([0, 0, 1]), "not a permutation"),
        (lambda: graph.create("not a kind"), "must look like"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            edit()
    assert str(graph) == before


REFUSALS = (RuntimeError, TypeError, ValueError, IndexError, MemoryError)
PASSES = [
    _ir.eliminate_dead_code,
    _ir.eliminate_common_subexpressions,
    _ir.fold_constants,
    _ir.pool_constants,
    _ir.inline_calls,
]


def attempt(action, *args):
    try:
        return action(*args)
    except REFUSALS:
        return None


def exercise(graph):
    """Prints, runs and optimises a graph that may be anything."""
    str(graph)
    examples = [torch.ones(2, 3), 1, {"a": [1]}, None, 3, (1, torch.ones(1))]
    attempt(_ir.Function("f", graph), *examples[: len(list(graph.inputs()))])
    for optimise in PASSES:
        attempt(lambda optimise=optimise: optimise(graph.copy()))


def edit_at_random(seed):
    rng = random.Random(seed)
    graphs = [_C.parse_ir(EVERYTHING), _C.parse_ir(ARITHMETIC)]
    nodes = [
        node for graph in graphs for kind in {*kinds(graph), "prim::Constant"} for node in graph.findAllNodes(kind)
    ]
    blocks = [graph.block() for graph in graphs] + [block for node in nodes for block in node.blocks()]
    nodes += [end for block in blocks for end in (block.paramNode(), block.returnNode())]
    values = [value for node in nodes for value in node.outputs()]
    node, value, graph = (partial(rng.choice, pool) for pool in (nodes, values, graphs))
    index = partial(rng.randint, -1, 3)
    edits = [
        lambda: node().destroy(),
        lambda: node().moveBefore(node()),
        lambda: node().moveAfter(node()),
        lambda: node().insertBefore(node()),
        lambda: node().isBefore(node()),
        lambda: node().replaceInput(index(), value()),
        lambda: node().insertInput(index(), value()),
        lambda: node().removeInput(index()),
        lambda: node().eraseOutput(index()),
        lambda: node().eraseBlock(index()),
        lambda: node().ival_("value", rng.choice([None, "a", [1], 2.5])),
        lambda: values.append(node().addOutput()),
        lambda: nodes.append(node().addBlock().returnNode()),
        lambda: nodes.append(graph().insertNode(graph().create(node().kind(), [value()]))),
        lambda: nodes.append(graph().createClone(node(), lambda _: value())),
        lambda: value().replaceAllUsesWith(value()),
        lambda: value().setType(value().type()),
        lambda: graph().setInsertPoint(node()),
        lambda: graph().insertGraph(graph(), [value(), value()]),
        lambda: rng.choice(PASSES)(graph()),
    ]
    for _ in range(12):
        attempt(rng.choice(edits))
        exercise(graphs[0])


def test_no_edit_however_wrong_crashes():
    assert_all_pass((seed, partial(edit_at_random, seed)) for seed in range(100))


def parse_mutations(seed):
    rng = random.Random(seed)
    tokens = re.findall(r"%?[\w.]+|\s+|.", EVERYTHING)
    for _ in range(100):
        mutated = list(tokens)
        for _ in range(rng.randint(1, 2)):
            place = rng.randrange(len(mutated))
            alike = [token for token in tokens if token[0] == mutated[place][0]]
            mutated[place] = rng.choice([" ", rng.choice(tokens), rng.choice(alike), rng.choice(alike), "-1"])
        graph = attempt(_C.parse_ir, "".join(mutated))
        if graph is not None:
            assert str(_C.parse_ir(str(graph))) == str(graph)
            exercise(graph)


def test_mutated_text_is_parsed_or_refused():
    assert_all_pass((seed, partial(parse_mutations, seed)) for seed in range(SEED, SEED + 12 * ROUNDS))
