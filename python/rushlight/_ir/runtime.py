"""What running graphs needs from Python: the classes of its errors and of its named tuples."""

from __future__ import annotations

import builtins
from collections import namedtuple
from functools import cache
from typing import Any

from rushlight import _C


class Error(RuntimeError):
    """Raised by a running graph. It is also of the built-in class that Python would raise, such as KeyError."""


@cache
def error_class(name: str) -> type[Exception]:
    builtin = getattr(builtins, name.removeprefix("builtins."), None)
    if not isinstance(builtin, type) or not issubclass(builtin, Exception) or issubclass(Error, builtin):
        return Error
    if issubclass(builtin, (UnicodeError, SyntaxError)) or builtin.__name__ == "ExceptionGroup":
        return Error  # These are not made from a message alone.
    members = {"__str__": RuntimeError.__str__, "__reduce__": lambda self: (_make_error, (name, *self.args))}
    return type(builtin.__name__, (Error, builtin), members)


def _make_error(name: str, *args: object) -> Exception:
    return error_class(name)(*args)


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
