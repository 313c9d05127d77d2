"""Compiles expressions."""

from __future__ import annotations

import ast
import builtins
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from rushlight.jit import _arithmetic, _classes, _containers, _control
from rushlight.jit._statements import OPERATOR_NAMES, Frame, Statements
from rushlight.jit._values import Box, Compound, Undefined, Var, instance_class, is_constant, to_python
from rushlight.jit.frontend import Definition, FrontendError, NotSupportedError

_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}


@dataclass(eq=False)
class Closure(Compound):
    """A function that compiled code defines."""

    node: Definition
    frame: Frame
    defaults: dict[str, Any]


@dataclass(eq=False)
class Spread(Compound):
    """`*values` in a call, of a length that only the graph knows. It can fill an operator's list of sizes."""

    values: Var


class Expressions(Statements):
    def evaluate(self, node: ast.expr) -> Any:
        return self.builder.resolve(self.dispatch(node))

    def condition(self, node: ast.expr) -> Any:
        """`bool(node)`, without the values that `and` and `or` would otherwise have to merge."""
        if isinstance(node, ast.BoolOp):
            return self._short_circuit(node.op, [partial(self.condition, part) for part in node.values])
        return self.dispatch(ast.copy_location(Truth(node), node))

    def _Truth(self, node: Any) -> Any:
        return self.truth(self.evaluate(node.value))

    def truth(self, value: Any) -> Any:
        value = self.builder.resolve(value)
        if _control.is_union(value) and _classes.mentions_class(value.type):
            return _control.split(self.builder, value, self.truth)
        special = next((name for name in ("__bool__", "__len__") if _defines(value, name)), None)
        return _arithmetic.truth(self.builder, self.call_method(value, special) if special else value)

    def _short_circuit(self, op: ast.boolop, parts: Sequence[Callable[[], Any]]) -> Any:
        first = parts[0]()
        if len(parts) == 1:
            return first
        rest, holds = partial(self._short_circuit, op, parts[1:]), self.truth(first)
        decided = partial(self.builder.resolve, first)
        return self.branch(holds, rest, decided) if isinstance(op, ast.And) else self.branch(holds, decided, rest)

    def _BoolOp(self, node: ast.BoolOp) -> Any:
        return self._short_circuit(node.op, [partial(self.evaluate, part) for part in node.values])

    def _IfExp(self, node: ast.IfExp) -> Any:
        arms = partial(self.evaluate, node.body), partial(self.evaluate, node.orelse)
        return self._defined("this value", self.branch(self.condition(node.test), *arms))

    @staticmethod
    def _defined(what: str, value: Any) -> Any:
        if isinstance(value, Undefined):
            raise FrontendError(f"{what} {value.reason}")
        return value

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        frame: Frame | None = self.frame
        while frame is not None:
            if node.id in frame.variables:
                return self._defined(f"'{node.id}'", frame.variables[node.id])
            frame = frame.parent
        for names in (self.frame.names, vars(builtins)):
            if node.id in names:
                return self.builder.lift(names[node.id])
        raise FrontendError(f"undefined value {node.id}")

    def _NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = self.evaluate(node.value)
        self.assign(node.target, value)
        return value

    def _Attribute(self, node: ast.Attribute) -> Any:
        return self.get_attribute(self.evaluate(node.value), node.attr)

    def _Subscript(self, node: ast.Subscript) -> Any:
        return self.get_item(self.evaluate(node.value), self.evaluate(node.slice))

    def _Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))

    def _Lambda(self, node: ast.Lambda) -> Any:
        return self.make_closure(node)

    def _BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.evaluate(node.left), self.evaluate(node.right)
        self.locate(node)
        name = OPERATOR_NAMES[type(node.op)]
        if instance_class(left):
            return self.call_method(left, f"__{name.strip('_')}__", right)
        return _arithmetic.binary(self.builder, name, left, right)

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return _arithmetic.negate(self.builder, self.condition(node.operand))
        return _arithmetic.unary(self.builder, _UNARY[type(node.op)], self.evaluate(node.operand))

    def _Compare(self, node: ast.Compare) -> Any:
        operands = [self.evaluate(node.left)]

        def step(op: ast.cmpop, operand: ast.expr) -> Any:
            operands.append(self.evaluate(operand))
            return self._compare(op, *operands[-2:])

        steps = [partial(step, *pair) for pair in zip(node.ops, node.comparators, strict=True)]
        return self._short_circuit(ast.And(), steps)

    def _compare(self, op: ast.cmpop, left: Any, right: Any) -> Any:
        builder = self.builder
        special = f"__{_COMPARISONS.get(type(op))}__"
        if _defines(left, special):
            return self.call_method(left, special, right)
        if isinstance(op, ast.NotEq) and _defines(left, "__eq__"):
            return _arithmetic.negate(builder, self.truth(self.call_method(left, "__eq__", right)))
        if type(op) in _COMPARISONS:
            return _arithmetic.compare(builder, _COMPARISONS[type(op)], left, right)
        if isinstance(op, (ast.Is, ast.IsNot)):
            holds = _arithmetic.identical(builder, left, right)
        elif instance_class(right):
            holds = self.truth(self.call_method(right, "__contains__", left))
        else:
            holds = _containers.contains(builder, self.iterable(right), left)
        return _arithmetic.negate(builder, holds) if isinstance(op, (ast.IsNot, ast.NotIn)) else holds

    def _JoinedStr(self, node: ast.JoinedStr) -> Any:
        return _arithmetic.concatenate(self.builder, [self.evaluate(part) for part in node.values])

    def _FormattedValue(self, node: ast.FormattedValue) -> Any:
        value, spec = self.evaluate(node.value), "" if node.format_spec is None else self.evaluate(node.format_spec)
        return _arithmetic.format_value(
            self.builder, value, spec, chr(node.conversion) if node.conversion > 0 else None
        )

    # Displays and comprehensions

    def _items(self, nodes: Sequence[ast.expr]) -> list[Any]:
        items = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                items.append(self.evaluate(node))
                continue
            values = self.builder.resolve(self.call(list, [self.evaluate(node.value)], {}))
            items += [Spread(values)] if isinstance(values, Var) else values.items
        return items

    def gather(self, items: Sequence[Any]) -> Any:
        """A list of items, some of which may be spread."""
        result = self.builder.new_list([])
        for item in items:
            name, argument = ("extend", item.values) if isinstance(item, Spread) else ("append", item)
            _containers.call_method(self.builder, name, self.builder.resolve(result), [argument], {})
        return result

    def _List(self, node: ast.List) -> Any:
        return self.gather(self._items(node.elts))

    def _Tuple(self, node: ast.Tuple) -> Any:
        items = self._items(node.elts)
        return self.gather(items) if any(isinstance(item, Spread) for item in items) else tuple(items)

    def _Set(self, node: ast.Set) -> frozenset[Any]:
        items = tuple(self._items(node.elts))
        if not is_constant(items):
            raise NotSupportedError("a set can only hold constants")
        return frozenset(to_python(items))

    def _Dict(self, node: ast.Dict) -> Box:
        result = Box({}, self.builder.region)
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                _containers.call_method(self.builder, "update", result, [self.evaluate(value)], {})
            else:
                _containers.set_item(self.builder, result, self.evaluate(key), self.evaluate(value))
        return result

    def _ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> Box:
        result = self.builder.new_list([])

        def add() -> None:
            _containers.call_method(self.builder, "append", result, [self.evaluate(node.elt)], {})

        self._comprehend(node.generators, add)
        return result

    _GeneratorExp = _ListComp  # All of its items are computed at once.

    def _DictComp(self, node: ast.DictComp) -> Box:
        result = Box({}, self.builder.region)

        def add() -> None:
            _containers.set_item(self.builder, result, self.evaluate(node.key), self.evaluate(node.value))

        self._comprehend(node.generators, add)
        return result

    def _comprehend(self, clauses: Sequence[ast.comprehension], add: Callable[[], None]) -> None:
        def clause(position: int) -> None:
            if position == len(clauses):
                return add()
            return self.for_each(self.evaluate(clauses[position].iter), partial(trip, position), prefers_unrolling=True)

        def trip(position: int, item: Any) -> None:
            self.assign(clauses[position].target, item)
            tests = [partial(self.condition, test) for test in clauses[position].ifs]
            self.branch(
                self._short_circuit(ast.And(), tests) if tests else True, lambda: clause(position + 1), _nothing
            )

        outer = self.frame
        self.frame = Frame(outer.file, outer.names, outer)
        try:
            clause(0)
        finally:
            self.frame = outer

    # Calls

    def make_closure(self, node: Definition) -> Closure:
        arguments = node.args
        positional = [*arguments.posonlyargs, *arguments.args]
        pairs = [
            *zip(reversed(positional), reversed(arguments.defaults), strict=False),
            *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
        ]
        defaults = {parameter.arg: self.evaluate(value) for parameter, value in pairs if value is not None}
        return Closure(node, self.frame, defaults)

    def _Call(self, node: ast.Call) -> Any:
        callee, args = self.evaluate(node.func), self._items(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if keyword.arg is None and not (isinstance(value, Box) and value.is_dict):
                raise NotSupportedError("** takes only a dict whose keys are known while compiling")
            kwargs |= value.items if keyword.arg is None else {keyword.arg: value}
        self.locate(node)
        result = self.call(callee, args, kwargs)
        self.locate(node)
        return self._defined("the result", result)


def _defines(value: Any, method: str) -> bool:
    """True for an instance whose class has that special method in Python."""
    return isinstance(getattr(instance_class(value), method, None), types.FunctionType)


def _nothing() -> None:
    pass


class Truth(ast.expr):
    """Not Python's: it stands for `bool(value)`, so that an error in the conversion points at the value."""

    def __init__(self, value: ast.expr) -> None:
        self.value = value
