"""An unpickler that builds tensors and plain data, and runs no code that the file chooses."""

from __future__ import annotations

import functools
import pickle
import struct
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from typing import IO, Any, ClassVar

import rushlight as torch
from rushlight import _quantized_types, _utils
from rushlight.compat.names import to_rushlight, to_torch
from rushlight.serialization import _files
from rushlight.storage import LEGACY_CLASSES, UntypedStorage
from rushlight.torch_version import TorchVersion

SafeGlobal = Callable[..., Any] | tuple[Callable[..., Any], str]

MAX_TUPLE_DEPTH = 200
SPARE_TUPLE_ITEMS = 1_000_000  # Beyond one for each byte of the file, with a repeated tuple counted each time.
_CONTAINERS = (Counter, OrderedDict, TorchVersion, bytearray, bytes, frozenset, set, torch.Size)
_added: list[SafeGlobal] = []


def add_safe_globals(safe_globals: Iterable[SafeGlobal]) -> None:
    """Lets files use these classes and functions. An entry may be paired with the dotted name that files give it."""
    _added.extend(entry for entry in dict.fromkeys(safe_globals) if entry not in _added)


def get_safe_globals() -> list[SafeGlobal]:
    """The entries that have been added."""
    return list(_added)


def clear_safe_globals() -> None:
    """Forgets the entries that have been added."""
    _added.clear()


class safe_globals:
    """`add_safe_globals` for the length of a `with` block."""

    def __init__(self, safe_globals: Iterable[SafeGlobal]) -> None:
        self._entries = list(safe_globals)

    def __enter__(self) -> None:
        self._new = [entry for entry in self._entries if entry not in _added]
        add_safe_globals(self._new)

    def __exit__(self, *exception: object) -> None:
        _added[:] = [entry for entry in _added if entry not in self._new]


def _encode(text: str, encoding: str) -> bytes:
    """How protocol 2 spells `bytes`. The real function would import whichever codec the file named."""
    if encoding != "latin1":
        raise _refusal(f"text is encoded as {encoding!r}")
    return text.encode("latin-1")


@functools.lru_cache(maxsize=1)
def _allowed(added: tuple[SafeGlobal, ...]) -> tuple[dict[str, Any], set[int]]:
    """By name, and their identities."""
    table = {
        "_codecs.encode": _encode,
        "rushlight.Size": torch.Size,
        "rushlight.Tensor": torch.Tensor,
        "rushlight.device": torch.device,
        "rushlight.nn.parameter.Parameter": torch.nn.Parameter,
    }
    rebuilders = [function for name, function in vars(_utils).items() if name.startswith("_rebuild_")]
    plain = [Counter, OrderedDict, TorchVersion, bytearray, bytes, complex, frozenset, set]
    storages = [UntypedStorage, *LEGACY_CLASSES.values()]
    for entry in (*rebuilders, torch.serialization._get_layout, *plain, *storages, *added):
        value, name = entry if isinstance(entry, tuple) else (entry, f"{entry.__module__}.{entry.__qualname__}")
        table[to_rushlight(name)] = value
    return table, {id(value) for value in table.values()}


def _refusal(cause: str) -> pickle.UnpicklingError:
    return pickle.UnpicklingError(
        f"Weights only load failed: {cause}. "
        "If you trust the file's source, pass `weights_only=False`, which lets the file run any code."
    )


def _holds_little_more_than(function: Any, args: tuple[Any, ...]) -> bool:
    """False for a call, such as `bytes(10**12)`, whose result could be far larger than the file."""
    if function in (torch.Tensor, UntypedStorage, *LEGACY_CLASSES.values()):
        return not args
    if function in _CONTAINERS:
        return all(isinstance(each, (str, bytes, list, tuple, set, dict)) for each in args)
    return True


def _counting_tuples(load: Callable[[Any], None]) -> Callable[[Any], None]:
    def load_and_count(self: WeightsOnlyUnpickler) -> None:
        load(self)
        self._count_tuple(self.stack[-1])

    return load_and_count


class WeightsOnlyUnpickler(pickle._Unpickler):
    """Pickle's own machine in Python, since the one in C does not show what an instruction is about to touch."""

    stack: list[Any]
    metastack: list[list[Any]]
    read: Callable[[int], bytes]

    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(file, **options)
        self._by_name, self._identities = _allowed(tuple(_added))
        self._available = _files.bytes_left(file)
        self._file_read = lambda count: file.read(min(count, self._available))  # A file first allocates that much.
        self._nested_tuples: dict[int, tuple[int, int, object]] = {}  # Depth, size, and what keeps the id in use.

    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if full_name in self._by_name:
            return self._by_name[full_name]
        constant = vars(torch).get(name, vars(_quantized_types).get(name)) if module == "rushlight" else None
        if isinstance(constant, (torch.dtype, torch.memory_format, _quantized_types.Constant)):
            return constant
        raise _refusal(
            f"Unsupported global: GLOBAL {to_torch(full_name)} was not an allowed global by default. "
            f"`torch.serialization.add_safe_globals([{name}])` allows it"
        )

    def _check_call(self, function: Any, args: Any) -> None:
        if id(function) not in self._identities or not isinstance(args, tuple):
            raise _refusal(f"the file calls a {type(function).__name__} object with a {type(args).__name__}")
        if not _holds_little_more_than(function, args):
            raise _refusal(f"the file makes a {function.__name__} from something other than its contents")
        if function is _utils._rebuild_from_type_v2:
            self._check_call(args[0], args[2])

    def _load_reduce(self) -> None:
        self._check_call(*self.stack[-2:])
        super().load_reduce()  # type: ignore[misc]

    def _load_newobj(self) -> None:
        self._check_call(*self.stack[-2:])
        super().load_newobj()  # type: ignore[misc]

    def _load_newobj_ex(self) -> None:
        cls, args, kwargs = self.stack[-3:]
        self._check_call(cls, (*args, *kwargs.values()) if isinstance(args, tuple) else args)
        super().load_newobj_ex()  # type: ignore[misc]

    def _instantiate(self, cls: Any, args: list[Any]) -> None:
        self._check_call(cls, tuple(args))
        super()._instantiate(cls, args)  # type: ignore[misc]

    def _load_bytearray(self) -> None:
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    def _count_tuple(self, made: tuple[Any, ...]) -> None:
        """Hashing a tuple visits all that it holds, by a recursion in C that nothing stops."""
        depth, size = 1, len(made)
        for item in made:
            if isinstance(item, tuple):
                inner_depth, inner_size, _ = self._nested_tuples.get(id(item), (1, len(item), None))
                depth, size = max(depth, inner_depth + 1), size + inner_size
        if depth > MAX_TUPLE_DEPTH or size > self._available + SPARE_TUPLE_ITEMS:
            raise _refusal(f"a tuple is nested more than {MAX_TUPLE_DEPTH} deep, or holds far more than the file does")
        if depth > 1:
            self._nested_tuples[id(made)] = depth, size, made

    def _load_build(self) -> None:
        # This instruction sets attributes, so it must not reach the allowed classes and functions themselves.
        target = self.stack[-2]
        if id(type(target)) not in self._identities or id(target) in self._identities:
            raise _refusal(f"the file sets the state of a {type(target)}, which is not among the safe globals")
        super().load_build()  # type: ignore[misc]

    def get_extension(self, code: int) -> None:
        raise _refusal("the file uses pickle's extension registry")

    def load(self) -> Any:
        try:
            return super().load()
        except (ArithmeticError, AttributeError, EOFError, LookupError, TypeError, ValueError, struct.error) as error:
            cause = f"{type(error).__name__}: {error!s:.300}"
            raise pickle.UnpicklingError(f"The checkpoint's pickle is truncated or damaged: {cause}") from error

    dispatch: ClassVar[Any] = {
        **pickle._Unpickler.dispatch,
        pickle.REDUCE[0]: _load_reduce,
        pickle.NEWOBJ[0]: _load_newobj,
        pickle.NEWOBJ_EX[0]: _load_newobj_ex,
        pickle.BUILD[0]: _load_build,
        pickle.BYTEARRAY8[0]: _load_bytearray,
        **{
            code: _counting_tuples(pickle._Unpickler.dispatch[code])
            for code in pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3
        },
    }
