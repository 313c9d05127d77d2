"""What running graphs needs from Python: the classes of its errors and of its named tuples."""

from __future__ import annotations

import builtins
from collections import namedtuple
from functools import cache
from typing import Any

from rushlight import _C
from rushlight._C._graphs import Type


class Error(RuntimeError):
    """Raised by a running graph. It is also of the built-in class that Python would raise, such as KeyError."""


@cache
def _error_class(cause: type) -> type[Exception]:
    members = {"__str__": RuntimeError.__str__, "__reduce__": lambda self: (make_error, (cause, *self.args))}
    return Error if issubclass(Error, cause) else type(cause.__name__, (Error, cause), members)


def make_error(cause: type | str, message: str) -> Exception:
    """`cause` is the class that Python would raise, or its name."""
    if not isinstance(cause, str):
        return _error_class(cause)(message)
    builtin = getattr(builtins, cause.removeprefix("builtins."), None)
    if not isinstance(builtin, type) or not issubclass(builtin, Exception):
        return Error(f"{cause}: {message}")
    try:
        return make_error(builtin, message)
    except TypeError:  # A few, such as UnicodeDecodeError, are not made from a message alone.
        return Error(f"{cause}: {message}")


#: The class that a named tuple comes out as, by its type's name and fields. A front end adds the user's own.
named_tuple_classes: dict[tuple[str, tuple[str, ...]], Any] = {}


def make_named_tuple(name: str, fields: tuple[str, ...], items: tuple[Any, ...]) -> Any:
    module, _, short_name = name.rpartition(".")
    result_class = _C._result_class(short_name) if module == "torch.return_types" else None
    if result_class is not None and result_class.n_fields == len(items):
        return result_class(items)
    if (name, fields) not in named_tuple_classes:
        usable_name = short_name if short_name.isidentifier() else "NamedTuple"
        named_tuple_classes[name, fields] = namedtuple(usable_name, fields, rename=True)
    return named_tuple_classes[name, fields](*items)


def named_tuple_type(value: tuple[Any, ...], unnamed: Type) -> Type:
    """The type of an instance of a subclass of tuple."""
    cls = type(value)
    fields = getattr(cls, "_fields", None) or getattr(cls, "__match_args__", ())
    if not fields or len(fields) != len(value):
        return unnamed
    is_result = cls is _C._result_class(cls.__name__)
    name = next((name for (name, _), known in named_tuple_classes.items() if known is cls), None)
    name = name or f"{'torch.return_types' if is_result else '__torch__'}.{cls.__name__}"
    named_tuple_classes.setdefault((name, tuple(fields)), cls)
    return Type("TupleType", unnamed.containedTypes(), name, fields)
