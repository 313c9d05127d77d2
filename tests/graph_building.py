"""Small ways to make graphs, functions and modules without a front end."""

import rushlight as torch
from rushlight import _ir


def function(text, name="f", **defaults):
    return _ir.Function(name, _ir.parse_ir(text), defaults)


def built(types, body):
    """The function of `body(graph, *inputs)`, which returns a value or a list of them."""
    graph = _ir.Graph()
    inputs = [graph.addInput(f"a{i}").setType(_ir.parse_type(text)) for i, text in enumerate(types)]
    results = body(graph, *inputs)
    for result in results if isinstance(results, list) else [results]:
        graph.registerOutput(result)
    return _ir.Function("f", graph)


def call_builtin(kind, *args):
    """Runs one call, whose inputs have the types of the arguments."""
    return built([_ir.type_of(arg).str() for arg in args], lambda graph, *inputs: graph.insert(kind, inputs))(*args)


def kinds(graph):
    """Those of its nodes, inner ones too, apart from constants."""

    def walk(block):
        for node in block.nodes():
            yield node.kind()
            for inner in node.blocks():
                yield from walk(inner)

    return [kind for kind in walk(graph) if kind != "prim::Constant"]


def module(class_name, methods=None, **slots):
    made = _ir.Object(f"__torch__.{class_name}")
    for name, value in slots.items():
        is_parameter = isinstance(value, torch.Tensor) and value.requires_grad
        role = "module" if isinstance(value, _ir.Object) else "parameter" if is_parameter else "attribute"
        made.define(name, value, role=role)
    for name, method in (methods or {}).items():
        made.add_method(name, function(method, name) if isinstance(method, str) else method)
    return made


def run(owner, *args, method="forward", **kwargs):
    return owner.methods()[method](owner, *args, **kwargs)


LINEAR = """
graph(%self : __torch__.Linear, %x : Tensor):
  %w : Tensor = prim::GetAttr[name="weight"](%self)
  %b : Tensor = prim::GetAttr[name="bias"](%self)
  %y : Tensor = aten::linear(%x, %w, %b)
  return (%y)
"""

NETWORK = """
graph(%self : __torch__.Network, %x : Tensor, %steps : int):
  %layer : __torch__.Linear = prim::GetAttr[name="layer"](%self)
  %true : bool = prim::Constant[value=1]()
  %y : Tensor = prim::Loop(%steps, %true, %x)
    block0(%i : int, %h : Tensor):
      %mixed : Tensor = prim::CallMethod[name="forward"](%layer, %h)
      %next : Tensor = aten::relu(%mixed)
      -> (%true, %next)
  %scale : float = prim::GetAttr[name="scale"](%self)
  %scaled : Tensor = aten::mul(%y, %scale)
  return (%scaled)
"""


def network():
    """The model that tests/data/network-v1.rush holds. For [[1, 2]] it gives [[1.5, 1.75]]."""
    weight = torch.tensor([[1.0, 2.0], [-1.0, 0.5]], requires_grad=True)
    layer = module("Linear", {"forward": LINEAR}, weight=weight, bias=torch.tensor([-4.0, 3.0], requires_grad=True))
    forward = function(NETWORK, "forward", steps=2)
    return module("Network", {"forward": forward}, layer=layer, scale=0.5, labels=["low", "high"], training=False)
