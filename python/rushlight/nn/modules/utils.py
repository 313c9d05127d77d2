"""Small helpers that the layers share."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

__all__ = ["consume_prefix_in_state_dict_if_present"]


def _repeat(value: Any, count: int) -> tuple[Any, ...]:
    return tuple(value) if hasattr(value, "__iter__") else (value,) * count


def _ntuple(n: int, name: str = "parse") -> Callable[[Any], tuple[Any, ...]]:
    def parse(x: Any) -> tuple[Any, ...]:
        return _repeat(x, n)

    parse.__name__ = parse.__qualname__ = name
    return parse


_single = _ntuple(1, "_single")
_pair = _ntuple(2, "_pair")
_triple = _ntuple(3, "_triple")
_quadruple = _ntuple(4, "_quadruple")


def _reverse_repeat_tuple(t: Sequence[int], n: int) -> tuple[int, ...]:
    return tuple(value for value in reversed(t) for _ in range(n))


def _list_with_default(out_size: Any, defaults: Sequence[int]) -> Any:
    """`out_size` with each None replaced by the size of that trailing dimension."""
    if isinstance(out_size, int):
        return out_size
    if len(defaults) <= len(out_size):
        raise ValueError(f"Input dimension should be at least {len(out_size) + 1}, but the shape is {list(defaults)}")
    trailing = defaults[len(defaults) - len(out_size) :]
    return [default if size is None else size for size, default in zip(out_size, trailing, strict=True)]


def _settings(module: object, *names: str) -> str:
    """The attributes as `a=1, b=2`, for `extra_repr`."""
    return ", ".join(f"{name}={getattr(module, name)}" for name in names)


def _changed_settings(module: object, **defaults: Any) -> str:
    """The attributes that differ from their defaults, as `, a=1, b=2`."""
    return "".join(f", {_settings(module, name)}" for name, value in defaults.items() if getattr(module, name) != value)


def _warn(message: str, category: type[Warning] = UserWarning, stacklevel: int = 2) -> None:
    import warnings  # Kept out of start-up.

    warnings.warn(message, category, stacklevel=stacklevel + 1)


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Strips `prefix`, such as "module.", from the keys and the metadata of a state dict, in place."""
    metadata = getattr(state_dict, "_metadata", {})
    for table in (state_dict, metadata):
        for key in list(table):
            if key.startswith(prefix) or (table is metadata and key == prefix.rstrip(".")):
                table[key[len(prefix) :]] = table.pop(key)


def _addindent(text: str, spaces: int) -> str:
    """Indents every line but the first."""
    return text.replace("\n", "\n" + " " * spaces)


def _format_module(name: str, extra: str, children: list[tuple[str, str]]) -> str:
    if not children and "\n" not in extra:
        return f"{name}({extra})"
    lines = [extra] if extra else []
    lines += [f"({label}): {text}" for label, text in children]
    return _addindent("\n".join([f"{name}(", *lines]), 2) + "\n)"
