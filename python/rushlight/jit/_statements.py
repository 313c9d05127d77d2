"""Compiles statements.

Note [Exits]
A graph's blocks are left only at their ends, so `break`, `continue` and `return` set variables instead. They are merged
like any others, and so are constants wherever the path is known:
  $skips   the statements that follow, up to the end of the loop's body or of the function, do not run
  $stops   the loop takes no further trip
  $returns the function has its result, which is $result
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

from rushlight.jit import _arithmetic, _containers, _control, _types
from rushlight.jit._builder import Builder
from rushlight.jit._values import (
    UNREAD,
    Box,
    Compound,
    Series,
    Undefined,
    Var,
    Variables,
    describe,
    instance_class,
    is_untyped,
    type_of,
)
from rushlight.jit.frontend import FrontendError, NotSupportedError, SourceFile, UnsupportedNodeError

OPERATOR_NAMES = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
}
_UNSUPPORTED = {
    "Try": "try blocks",
    "Import": "import statements",
    "ImportFrom": "import statements",
    "Global": "global variables",
    "Nonlocal": "nonlocal variables",
    "ClassDef": "class definitions",
    "Yield": "generators",
    "YieldFrom": "generators",
    "Match": "match statements",
    "SetComp": "sets",
}
NO_EXIT = {"$skips": False, "$stops": False, "$returns": False, "$result": UNREAD}
_ENDLESS = 2**63 - 1
_MOST_UNROLLED = 4096  # Trips of a loop over a range whose body needs a constant index.
_ALWAYS_UNROLLED = 16  # Those of a comprehension, or of a loop in our own layers, whose results then stay known.


@dataclass(eq=False)
class Frame:
    """One call of a function, or one comprehension."""

    file: SourceFile
    names: Mapping[str, Any]  # The closure and the globals.
    parent: Frame | None = None  # The compiled scope that it is written in.
    variables: Variables = field(default_factory=lambda: Variables(NO_EXIT))


@dataclass(eq=False)
class ExceptionValue(Compound):
    name: str
    message: Any


@dataclass(eq=False)
class Switch(Compound):
    """What `no_grad()` and its like give."""

    setter: str | None  # The kind of node that sets the mode, and gives the previous one.
    mode: Any = None
    previous: Any = None  # If the mode was set at once.


def _always_exits(statements: Sequence[ast.stmt]) -> bool:
    last = statements[-1] if statements else None
    if isinstance(last, ast.If):
        return _always_exits(last.body) and _always_exits(last.orelse)
    return isinstance(last, (ast.Return, ast.Break, ast.Continue))


def _breaks(statements: Sequence[ast.stmt]) -> bool:
    blocks = (
        getattr(statement, part, ())
        for statement in statements
        for part in (("orelse",) if isinstance(statement, (ast.For, ast.While)) else ("body", "orelse"))
    )
    return any(isinstance(statement, ast.Break) for statement in statements) or any(map(_breaks, blocks))


class Statements:
    """The base of the compiler. Its subclasses supply expressions, attributes and calls."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.frame: Frame = None  # type: ignore[assignment]
        #: How many loops over a constant range are open, which could be unrolled instead.
        self.unrollable_loops = 0
        self.name_counts: dict[str, int] = {}

    evaluate: Callable[..., Any]
    condition: Callable[..., Any]
    make_closure: Callable[..., Any]
    get_attribute: Callable[..., Any]
    set_attribute: Callable[..., Any]
    get_item: Callable[..., Any]
    iterable: Callable[..., Any]
    call: Callable[..., Any]
    call_method: Callable[..., Any]

    def dispatch(self, node: ast.AST) -> Any:
        """Compiles a node with the method of its name, and makes any error point at it."""
        kind = type(node).__name__
        try:
            method = getattr(self, f"_{kind}", None)
            if method is None:
                raise UnsupportedNodeError(f"{_UNSUPPORTED.get(kind, kind + ' nodes')} aren't supported")
            return method(node)
        except FrontendError as error:
            if not error.places or error.places[-1] == "":
                error.places[-1:] = [self.frame.file.quote(node)]
            raise

    def locate(self, node: Any) -> None:
        """Run-time errors quote the user's line, also for what our layers do there."""
        file = self.frame.file
        if not file.is_ours:
            self.builder.graph.set_location(
                file.name, node.lineno, node.col_offset, file.lines[node.lineno - 1].rstrip()
            )

    def branch(self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        """Like `_control.branch`, for arms that may assign variables."""
        if not isinstance(condition := self.builder.resolve(condition), Var):
            return if_true() if condition else if_false()
        frame, before = self.frame, self.frame.variables

        def run(arm: Callable[[], Any]) -> Variables:
            frame.variables = Variables(before)
            value = arm()
            after = frame.variables
            if after.get("$returns") is True:
                after = Variables({name: value for name, value in after.items() if name[0] == "$"})
                after["$others"] = UNREAD
            after["$value"] = value
            return after

        frame.variables = _control.branch(self.builder, condition, partial(run, if_true), partial(run, if_false))
        return frame.variables.pop("$value")

    def run_function_body(self, body: Sequence[ast.stmt] | ast.expr) -> Any:
        if isinstance(body, ast.expr):
            return self.evaluate(body)
        self.run([*body, ast.copy_location(ast.Return(None), body[-1])])
        return self.frame.variables["$result"]

    def run(self, statements: Sequence[ast.stmt]) -> None:
        for position, statement in enumerate(statements):
            rest = statements[position + 1 :]
            if isinstance(statement, ast.If) and rest:
                # What follows an exit belongs to the other branch, where all that its condition tells is known.
                body, orelse = statement.body, statement.orelse
                if _always_exits(body) or _always_exits(orelse):
                    body, orelse = (body, [*orelse, *rest]) if _always_exits(body) else ([*body, *rest], orelse)
                    statement, rest = ast.copy_location(ast.If(statement.test, body, orelse), statement), []
            self.locate(statement)
            self.dispatch(statement)
            if not rest:
                return
            if self.frame.variables["$skips"] is not False:
                self._unless("$skips", partial(self.run, rest))
                return

    def _carry_on(self, action: Callable[[], None]) -> None:
        self.frame.variables |= NO_EXIT
        action()

    def _unless(self, flag: str, action: Callable[[], None]) -> None:
        variables = self.frame.variables
        known = {name: True for name in ("$skips", "$stops", "$returns") if variables[name] is variables[flag]}
        self.branch(variables[flag], lambda: self.frame.variables.update(known), partial(self._carry_on, action))

    # Simple statements

    def _Pass(self, node: ast.Pass) -> None:
        pass

    def _Expr(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        if node.decorator_list:
            raise NotSupportedError("a function that is defined inside another cannot have decorators")
        self.frame.variables[node.name] = self.make_closure(node)

    def _Assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            value = self.evaluate(node.value)
            if isinstance(value, (Box, Var)) and not self.frame.file.is_ours and not instance_class(value):
                value = self.annotate(ast.unparse(node.annotation), value)
            self.assign(node.target, value)

    def annotate(self, annotation: Any, value: Any) -> Any:
        """An annotation types what its value cannot: an empty container, and the result of `tolist`."""
        wanted, given = _types.from_annotation(annotation, self.frame.names), type_of(value)
        if isinstance(value, Var) and (value.type == _types.ANY or value.value.node().kind() == "prim::tolist"):
            return self.builder.cast(value, wanted)
        if given is not None and not is_untyped(value) and not _types.fits(given, wanted):
            raise FrontendError(f"expected a value of type '{wanted.annotation_str}' but found '{describe(value)}'")
        if isinstance(value, Box) and given is not None:
            value.declared = next((member for member in _types.members(wanted) if member.kind() == given.kind()), None)
        return value

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            if isinstance(value, Var) and not self.frame.file.is_ours and not value.value.hasDebugName():
                value.value.setDebugName(self._unused_name(target.id))
            self.frame.variables[target.id] = value
        elif isinstance(target, ast.Attribute):
            self.set_attribute(self.evaluate(target.value), target.attr, value)
        elif isinstance(target, ast.Subscript):
            self._set_item(self.evaluate(target.value), self.evaluate(target.slice), value)
        else:
            assert isinstance(target, (ast.Tuple, ast.List))
            for part, item in zip(target.elts, self._unpack(target.elts, value), strict=True):
                self.assign(part.value if isinstance(part, ast.Starred) else part, item)

    def _unused_name(self, name: str) -> str:
        """A value that took a name in use would make the earlier one, such as an argument, change its own."""
        count = self.name_counts[name] = self.name_counts.get(name, 0) + 1
        return name if count == 1 else f"{name}.{count - 1}"

    def _set_item(self, container: Any, key: Any, value: Any) -> None:
        if instance_class(container):
            self.call_method(container, "__setitem__", key, value)
        else:
            _containers.set_item(self.builder, container, key, value)

    def _unpack(self, targets: Sequence[ast.expr], value: Any) -> list[Any]:
        builder = self.builder
        if isinstance(value := self.iterable(value), Series):
            value = self.call(list, [value], {})
        star = next((position for position, part in enumerate(targets) if isinstance(part, ast.Starred)), None)
        if star is None:
            return _containers.require_length(builder, value, len(targets))
        items, after = self.call(list, [value], {}), len(targets) - star - 1
        middle, rest = (self.get_item(items, part) for part in (slice(star, -after or None), slice(star, None)))
        first = _containers.require_length(builder, self.get_item(items, slice(star)), star)
        last = _containers.require_length(builder, self.get_item(rest, slice(-after, None)), after) if after else []
        return [*first, middle, *last]

    def _AugAssign(self, node: ast.AugAssign) -> None:
        target, name = node.target, OPERATOR_NAMES[type(node.op)]
        if isinstance(target, ast.Name):
            old, store = self.evaluate(target), partial(self.assign, target)
        elif isinstance(target, ast.Attribute):
            owner = self.evaluate(target.value)
            old, store = self.get_attribute(owner, target.attr), partial(self.set_attribute, owner, target.attr)
        else:
            owner, key = self.evaluate(target.value), self.evaluate(target.slice)
            old, store = self.get_item(owner, key), partial(self._set_item, owner, key)
        operand = self.evaluate(node.value)
        if name == "add" and _arithmetic.is_sequence(old) and not isinstance(old, tuple):
            self.call_method(old, "extend", operand)
            store(old)
        elif cls := instance_class(old):
            in_place = f"__i{name.strip('_')}__"
            store(self.call_method(old, in_place if hasattr(cls, in_place) else f"__{name.strip('_')}__", operand))
        else:
            store(_arithmetic.in_place(self.builder, name, old, operand))

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Name):
                self.frame.variables[target.id] = Undefined("has been deleted")
            elif isinstance(target, ast.Subscript):
                _containers.delete_item(self.builder, self.evaluate(target.value), self.evaluate(target.slice))
            else:
                raise NotSupportedError("only a variable or an item can be deleted")

    # Exits

    def _Return(self, node: ast.Return) -> None:
        result = None if node.value is None else self.evaluate(node.value)
        self.frame.variables |= {"$skips": True, "$stops": True, "$returns": True, "$result": result}

    def _Break(self, node: ast.Break) -> None:
        self.frame.variables |= {"$skips": True, "$stops": True}

    def _Continue(self, node: ast.Continue) -> None:
        self.frame.variables["$skips"] = True

    def _Raise(self, node: ast.Raise) -> NoReturn:
        error = None if node.exc is None else self.evaluate(node.exc)
        if isinstance(error, type):
            error = self.call(error, [], {})
        if not isinstance(error, ExceptionValue):
            raise FrontendError("exceptions must derive from BaseException")
        self.locate(node)
        self.builder.throw(error.message, error.name)

    def _Assert(self, node: ast.Assert) -> None:
        def fail() -> None:
            message = "" if node.msg is None else _arithmetic.convert(self.builder, str, self.evaluate(node.msg))
            self.builder.throw(message, "AssertionError")

        self.branch(self.condition(node.test), lambda: None, fail)

    # Compound statements

    def _If(self, node: ast.If) -> None:
        self.branch(self.condition(node.test), partial(self.run, node.body), partial(self.run, node.orelse))

    def _With(self, node: ast.With) -> None:
        exits: list[Callable[[], Any]] = []
        for item in node.items:
            manager, entered = self.evaluate(item.context_expr), None
            if instance_class(manager):
                entered = self.call_method(manager, "__enter__")
                exits.append(partial(self.call_method, manager, "__exit__", None, None, None))
            elif not isinstance(manager, Switch):
                raise NotSupportedError(f"`with` cannot take a '{describe(manager)}' in compiled code")
            elif manager.setter is not None:
                set_mode = partial(self.builder.call, manager.setter)
                exits.append(partial(set_mode, manager.previous or set_mode(manager.mode)))
            if item.optional_vars is not None:
                self.assign(item.optional_vars, entered)
        self.run(node.body)
        for leave in reversed(exits):
            leave()

    def _For(self, node: ast.For) -> None:
        def trip(item: Any) -> None:
            self.assign(node.target, item)
            self.run(node.body)

        self.for_each(self.evaluate(node.iter), trip, prefers_unrolling=self.frame.file.is_ours)
        self._leave_loop(node.orelse)

    def _While(self, node: ast.While) -> None:
        first = self.condition(node.test)
        if first is not False:
            self._loop(_ENDLESS, first, lambda trip: self.run(node.body), partial(self.condition, node.test))
        if isinstance(node.test, ast.Constant) and first is True and not _breaks(node.body):
            self.frame.variables |= {"$stops": True, "$returns": True}  # Nothing else ends it.
        self._leave_loop(node.orelse)

    def _leave_loop(self, orelse: Sequence[ast.stmt]) -> None:
        variables = self.frame.variables
        stopped = variables["$stops"]
        variables["$skips"] = variables["$stops"] = variables["$returns"]
        if orelse:
            self.branch(stopped, lambda: None, partial(self._carry_on, partial(self.run, orelse)))

    def for_each(self, iterable: Any, trip: Callable[[Any], None], prefers_unrolling: bool) -> None:
        series = _containers.iterate(self.builder, self.iterable(iterable))
        count = series.length
        if isinstance(count, Var) and series.most_items is None:
            return self._loop(count, True, lambda index: trip(series.item(index)), lambda: True)
        if series.most_items is None and count > (_ALWAYS_UNROLLED if prefers_unrolling else 0):
            before = self.frame.variables
            can_unroll = count <= _MOST_UNROLLED
            self.unrollable_loops += can_unroll
            try:
                return self._loop(count, True, lambda index: trip(series.item(index)), lambda: True)
            except FrontendError:
                if not can_unroll:
                    raise
                self.frame.variables = before
            finally:
                self.unrollable_loops -= can_unroll

        def unrolled(index: int) -> None:
            is_present = _arithmetic.compare(self.builder, "lt", index, count)
            self.branch(is_present, lambda: trip(series.item(index)), lambda: None)

        for index in range((series.most_items or 0) if isinstance(count, Var) else count):
            self._unless("$stops", partial(unrolled, index))
        return None

    def _loop(self, most_trips: Any, first: Any, trip: Callable[[Var], None], test: Callable[[], Any]) -> None:
        frame = self.frame

        def body(index: Var, variables: Variables) -> tuple[Any, Variables]:
            frame.variables = variables
            self._carry_on(partial(trip, index))
            frame.variables["$skips"] = False
            goes_on = self.branch(frame.variables["$stops"], lambda: False, test)
            return goes_on, frame.variables

        frame.variables = _control.loop(self.builder, most_trips, first, frame.variables, body)
