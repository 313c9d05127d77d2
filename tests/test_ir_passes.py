"""The passes remove what they should, and change nothing that a caller can see."""

import random
from functools import partial

import pytest

import rushlight as torch
from graph_building import built, function, kinds, module, network, run
from rushlight import _ir
from sample_calls import Call, is_tensor, leaves
from samples.table import ROWS


def optimise(graph):
    for each in (_ir.fold_constants, _ir.pool_constants, _ir.eliminate_common_subexpressions, _ir.eliminate_dead_code):
        each(graph)
        graph.lint()


def optimised(types, body):
    f = built(types, lambda graph, *inputs: body(lambda name, *args: graph.insert(f"aten::{name}", args), *inputs))
    optimise(f.graph)
    return f


def test_dead_code_goes_but_effects_and_random_numbers_stay():
    def body(op, x):
        op("relu", op("exp", x)), op("dim", x), op("dropout", x, 0.5, False)
        op("rand_like", x), op("add_", op("t", x), 1), op("dropout", x, 0.5, True)
        return x

    assert kinds(optimised(["Tensor"], body).graph) == ["aten::rand_like", "aten::t", "aten::add_", "aten::dropout"]


def test_dead_outputs_of_branches_and_loops_go():
    f = function("""
    graph(%n : int, %go : bool, %x : Tensor):
      %kept : Tensor, %dead : Tensor = prim::Loop(%n, %go, %x, %x)
        block0(%i : int, %a : Tensor, %b : Tensor):
          %c : Tensor, %d : Tensor = prim::If(%go)
            block0():
              %neg : Tensor = aten::neg(%a)
              %exp : Tensor = aten::exp(%b)
              -> (%neg, %exp)
            block1():
              -> (%a, %b)
          -> (%go, %c, %d)
      return (%kept)""")
    _ir.eliminate_dead_code(f.graph)
    assert kinds(f.graph) == ["prim::Loop", "prim::If", "aten::neg"]
    assert f(3, True, torch.ones(())) == -1


def test_a_common_subexpression_is_computed_once():
    f = optimised(["Tensor"], lambda op, x: op("add", op("mul", x, 2), op("mul", x, 2)))
    assert kinds(f.graph) == ["aten::mul", "aten::add"]


@pytest.mark.parametrize(
    "between",
    [
        lambda op, x, y, first: op("zero_", op("t", x)),
        lambda op, x, y, first: op("zero_", op("type_as", x, y)),
        lambda op, x, y, first: op("zero_", y),  # The caller may pass one tensor twice.
        lambda op, x, y, first: op("zero_", first),
        lambda op, x, y, first: op("set_grad_enabled", True),
    ],
)
def test_what_may_have_changed_is_computed_again(between):
    def body(op, x, y):
        between(op, x, y, first := op("exp", x))
        return op("add", first, op("exp", x))

    assert kinds(optimised(["Tensor", "Tensor"], body).graph).count("aten::exp") == 2


def test_results_that_were_apart_stay_apart():
    f = optimised(["Tensor"], lambda op, x: [op("exp", x), op("exp", x), op("neg", torch.ones(2))])
    first, second, third = f(torch.zeros(2))
    first.zero_(), third.zero_()
    assert (second.tolist(), f(first)[2].tolist()) == ([1, 1], [-1, -1])


def test_a_tensor_whose_gradient_is_asked_for_is_not_merged_with_its_equal():
    def body(graph, x):
        first, second = (graph.insert("aten::neg", [x]) for _ in range(2))
        total = graph.insert("aten::add", [first, second])
        lists = [
            graph.insert_node("prim::ListConstruct", [y], [_ir.ListType.ofTensors()]).output() for y in (total, first)
        ]
        return graph.insert("aten::grad", [*lists, None, False, False])

    f = built(["Tensor"], body)
    optimise(f.graph)
    assert f(torch.ones((), requires_grad=True)) == [1]


def test_nothing_is_folded_out_of_a_graphs_autocast():
    def body(op, x):
        previous = op("set_autocast", torch.bfloat16)
        product = op("mm", torch.ones(2, 2), torch.ones(2, 2))
        op("set_autocast", previous)
        return op("add", product, x)

    assert optimised(["int"], body)(1).dtype == torch.bfloat16


def test_constants_that_only_look_alike_are_not_pooled():
    f = built([], lambda graph: [graph.insertConstant(value) for value in (0, 0.0, -0.0, False, 0)])
    optimise(f.graph)
    assert repr(f()) == "(0, 0.0, -0.0, False, 0)"
    assert len(list(f.graph.nodes())) == 4


def test_constants_branches_and_tuples_are_folded_but_errors_wait():
    f = function("""
    graph(%x : Tensor, %fails : bool):
      %zero : int = prim::Constant[value=0]()
      %w : Float(2) = prim::Constant[value={1., 2.}]()
      %doubled : Tensor = aten::mul(%w, %w)
      %n : int = aten::size(%w, %zero)
      %pair : (Tensor, int) = prim::TupleConstruct(%x, %n)
      %y : Tensor, %m : int = prim::TupleUnpack(%pair)
      %positive : bool = aten::gt(%m, %zero)
      %z : Tensor = prim::If(%positive)
        block0():
          %product : Tensor = aten::mul(%y, %doubled)
          -> (%product)
        block1():
          -> (%y)
      %k : int = prim::If(%fails)
        block0():
          %bad : int = aten::floordiv(%n, %zero)
          -> (%bad)
        block1():
          -> (%n)
      return (%z, %k)""")
    _ir.fold_constants(f.graph)
    assert kinds(f.graph) == ["aten::mul", "prim::If", "aten::floordiv"]
    assert f(torch.ones(2), False)[0].tolist() == [1, 4]
    with pytest.raises(ZeroDivisionError):
        f(torch.ones(2), True)


def random_program(seed, graph, x, y, flag):
    rng = random.Random(seed)

    def op(name, *args):
        return graph.insert(f"aten::{name}", args)

    def fill(tensors, lists, depth):
        tensor, items = partial(rng.choice, tensors), partial(rng.choice, lists)

        def inside(block, extra=()):
            with graph.insert_point_guard(block):
                return fill([*tensors, *extra], list(lists), depth + 1)[-1]

        def branch():
            node = graph.insert_node("prim::If", [rng.choice([flag, graph.insertConstant(seed % 2 == 0)])], [x.type()])
            for block in (node.addBlock(), node.addBlock()):
                block.registerOutput(inside(block))
            return node.output()

        def loop():
            go = graph.insertConstant(True)
            node = graph.insert_node("prim::Loop", [graph.insertConstant(rng.randrange(3)), go, tensor()], [x.type()])
            block = node.addBlock()
            block.addInputToBlock().setType(_ir.IntType())
            block.registerOutput(go)
            block.registerOutput(inside(block, [block.addInputToBlock()]))
            return node.output()

        steps = [
            lambda: op(rng.choice(["neg", "neg", "t", "contiguous", "clone", "rand_like"]), tensor()),
            lambda: op("neg", tensors[rng.randrange(3)]),
            lambda: op(rng.choice(["add", "type_as"]), tensor(), tensor()),
            lambda: op("__getitem__", items(), -1),
            lambda: op("add", tensor(), op("len", items())),
            lambda: op("add_", tensor(), 1) if rng.random() < 0.5 else tensor(),
            lambda: op("__getitem__", op("append", items(), tensor()), 0),
            *([branch, loop] if depth < 2 else []),
        ]
        lists.append(graph.insert_node("prim::ListConstruct", [tensor()], [_ir.ListType.ofTensors()]).output())
        for _ in range(rng.randint(1, 9 - 3 * depth)):
            tensors.append(rng.choice(steps)())
        return tensors

    return rng.choices(fill([x, y, graph.insertConstant(torch.eye(2))], [], 0), k=3)


def observe(f, flag):
    """Two calls' results and inputs. Writing to the first's results shows what they share."""
    torch.manual_seed(0)
    seen = []
    for is_aliased in (False, True):
        x = torch.arange(4.0).view(2, 2)
        y = x.t() if is_aliased else torch.ones(2, 2)
        results = f(x, y, flag)
        seen.append([tensor.tolist() for tensor in (*results, x, y)])
        seen.append([results[0].sub_(1).tolist(), results[1].tolist(), results[0].add_(1).tolist()])
    return seen


def test_random_programs_with_views_and_writes_are_unchanged():
    removed = 0
    for seed in range(400):
        plain, changed = (built(["Tensor", "Tensor", "bool"], partial(random_program, seed)) for _ in range(2))
        optimise(changed.graph)
        removed += len(kinds(plain.graph)) - len(kinds(changed.graph))
        for flag in (False, True):
            assert observe(changed, flag) == observe(plain, flag), seed
    assert removed > 1000


@pytest.mark.filterwarnings("ignore")
def test_each_operators_effects_are_those_that_the_passes_assume():
    wrong = set()
    for row in ROWS:
        for sample in row.samples:
            call = Call(row, sample, torch.float32 if torch.float32 in row.dtypes else row.dtypes[0])
            args, kwargs = call.arguments()
            graph = _ir.Graph()
            graph.registerOutput(graph.insert(f"aten::{row.name}", args, kwargs, call.operator.schema.overload))
            node = graph.findNode(f"aten::{row.name}")
            inputs = [
                (1 << i, x) for i, value in enumerate(node.inputs()) for x in leaves(value.toIValue()) if is_tensor(x)
            ]
            before, state = [x.clone() for _, x in inputs], torch.get_rng_state()

            results = [y.untyped_storage()._cdata for y in leaves(_ir.Function("f", graph)()) if is_tensor(y)]

            if not node.isNondeterministic() and not torch.equal(state, torch.get_rng_state()):
                wrong.add(f"{row.name} is random")
            for (bit, x), old in zip(inputs, before, strict=True):
                if not node._shared_inputs() & bit and x.untyped_storage()._cdata in results:
                    wrong.add(f"{row.name} shares an input")
                if not node._written_inputs() & bit and not torch.allclose(x, old, 0, 0, equal_nan=True):
                    wrong.add(f"{row.name} writes an input")
    assert not wrong


def test_methods_are_inlined_and_recursion_is_refused():
    model = network()
    graph = model.methods()["forward"].graph
    _ir.inline_calls(graph, model)
    assert "aten::linear" in kinds(graph)
    assert run(model, torch.tensor([[1.0, 2.0]])).tolist() == [[1.5, 1.75]]

    endless = built([], lambda graph: [])
    endless.graph.insert_node("prim::CallFunction", [endless.graph.insertConstant(endless)], [])
    with pytest.raises(RuntimeError, match="recursive"):
        _ir.inline_calls(endless.graph.copy())


def test_freezing_turns_attributes_into_constants():
    model, x = network(), torch.tensor([[1.0, 2.0]])
    frozen = _ir.freeze(model)
    assert kinds(frozen.methods()["forward"].graph) == ["prim::Loop", "aten::linear", "aten::relu", "aten::mul"]
    assert frozen.slots() == []
    assert run(frozen, x).tolist() == run(model, x).tolist()
    assert not run(frozen, x).requires_grad

    partly = _ir.freeze(model, ["layer.bias", "labels"])
    partly.get("layer").set("bias", torch.zeros(2))
    assert (run(partly, x, 1).tolist(), partly.get("labels")) == ([[2.5, 0.0]], ["low", "high"])
    assert model.get("layer").get("bias").tolist() == [-4, 3]
    with pytest.raises(RuntimeError, match="missing does not exist"):
        _ir.freeze(model, ["missing"])


def test_freezing_keeps_what_any_method_changes():
    read = """
    graph(%self : __torch__.M):
      %count : int = prim::GetAttr[name="count"](%self)
      %alias : Tensor = prim::GetAttr[name="alias"](%self)
      %log : int[] = prim::GetAttr[name="log"](%self)
      %total : Scalar = aten::item(%alias)
      %length : int = aten::len(%log)
      return (%count, %total, %length)"""
    change = """
    graph(%self : __torch__.M, %n : int):
      %buffer : Tensor = prim::GetAttr[name="buffer"](%self)
      %log : int[] = prim::GetAttr[name="log"](%self)
      = prim::SetAttr[name="count"](%self, %n)
      %0 : Tensor = aten::fill_(%buffer, %n)
      %1 : int[] = aten::append(%log, %n)
      return ()"""
    buffer = torch.zeros(1)
    model = module("M", {"forward": read, "change": change}, count=0, buffer=buffer, alias=buffer[0], log=[0])
    frozen = _ir.freeze(model, ["change"])
    run(frozen, 7, method="change")
    assert run(frozen) == (7, 7.0, 2)
    assert kinds(_ir.freeze(model).methods()["forward"].graph) == []


def normalised_layer(name, weight, arguments, channels, afterwards, input_type):
    state = {"weight": torch.randn(weight), "bias": torch.randn(channels), "training": False}
    state |= {part: torch.rand(channels) + 0.5 for part in ("gain", "shift", "mean", "variance")}

    def body(graph, self, x):
        def get(*names):
            return [graph.insert_node("prim::GetAttr", [self], [_ir.type_of(state[n])], name=n).output() for n in names]

        y = graph.insert(f"aten::{name}", [x, *get("weight", "bias"), *arguments]).setType(x.type())
        rank = graph.insert("aten::dim", [y])
        z = graph.insert(
            "aten::batch_norm", [y, *get("gain", "shift", "mean", "variance", "training"), 0.1, 1e-5, True]
        )
        return [graph.insert(f"aten::{afterwards}", [z, y] if afterwards == "add" else [z]), rank]

    return module("M", {"forward": built(["__torch__.M", input_type], body)}, **state)


@pytest.mark.parametrize(
    ("name", "weight", "arguments", "sizes", "afterwards", "input_type", "is_folded"),
    [
        ("conv2d", (4, 1, 3, 3), (1, 1, 1, 2), (2, 2, 5, 5), "relu_", "Tensor", True),
        ("conv1d", (4, 2, 3), (), (2, 2, 5), "relu", "Tensor", True),
        ("conv_transpose2d", (6, 2, 3, 3), (1, 0, 0, 2), (2, 6, 3, 3), "relu", "Tensor", True),
        ("linear", (4, 3), (), (2, 3), "relu", "Float(*, *)", True),
        ("linear", (4, 3), (), (2, 4, 3), "relu", "Tensor", False),  # The norm is not along its features.
        ("conv2d", (4, 2, 3, 3), (), (2, 2, 5, 5), "add", "Tensor", False),  # Its own result is read too.
    ],
)
def test_batch_norm_is_folded_where_that_is_right(name, weight, arguments, sizes, afterwards, input_type, is_folded):
    torch.manual_seed(0)
    model, x = normalised_layer(name, weight, arguments, 4, afterwards, input_type), torch.randn(sizes)
    frozen = _ir.freeze(model)
    assert ("aten::batch_norm" not in kinds(frozen.methods()["forward"].graph)) == is_folded
    torch.testing.assert_close(run(frozen, x), run(model, x))
