"""`repr` of a tensor. The elements on show are fetched as Python numbers, and laid out here."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import rushlight as torch

__all__ = ["printoptions", "set_printoptions", "tensor_repr"]


class _Options:
    precision = 4
    threshold: float = 1000
    edgeitems = 3
    linewidth = 80
    sci_mode: bool | None = None


_options = _Options()
_PROFILES: dict[str, dict[str, float]] = {
    "default": {},
    "short": {"precision": 2, "edgeitems": 2},
    "full": {"threshold": math.inf},
}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Sets how tensors print.

    `precision` counts digits after the point. A tensor of more than `threshold` elements shows only `edgeitems` at
    each end of each dimension. `profile` ("default", "short" or "full") is applied before the other arguments.
    `sci_mode` forces scientific notation on or off; None chooses by the values.
    """
    if profile in _PROFILES:
        _options.__dict__ = dict(_PROFILES[profile])
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems, "linewidth": linewidth}
    vars(_options).update({name: value for name, value in given.items() if value is not None}, sci_mode=sci_mode)


@contextlib.contextmanager
def printoptions(**options: Any) -> Iterator[None]:
    """`set_printoptions` for the length of a `with` block."""
    before = dict(vars(_options))
    set_printoptions(**options)
    try:
        yield
    finally:
        _options.__dict__ = before


def tensor_repr(tensor: torch.Tensor, tensor_contents: str | None = None) -> str:
    """`tensor_contents` lets a subclass put its own text in the place of the elements."""
    is_plain = type(tensor) is torch.Tensor or type(tensor) is torch.nn.Parameter
    opening = "tensor(" if is_plain else f"{type(tensor).__name__}("
    if tensor_contents is None:
        tensor_contents = contents(tensor, len(opening))
    return with_keywords(opening, tensor_contents, [*_keywords(tensor), *autograd_keywords(tensor)])


def with_keywords(opening: str, elements: str, keywords: list[str], *, on_new_line: bool = False) -> str:
    text, indent = opening + elements, len(opening)
    column = _options.linewidth if on_new_line else len(text.rpartition("\n")[2]) + 2
    for keyword in keywords:
        if column + len(keyword) + 2 > _options.linewidth:
            text += ",\n" + " " * indent + keyword
            column = indent + len(keyword)
        else:
            text += ", " + keyword
            column += len(keyword) + 2
    return text + ")"


def _keywords(tensor: torch.Tensor) -> Iterator[str]:
    """Whatever the elements alone do not tell."""
    is_meta, is_empty = tensor.device.type == "meta", tensor.numel() == 0
    if tensor.device.type != "cpu":
        yield f"device='{tensor.device}'"
    if is_meta or (tensor.dim() != 1 if is_empty else not _options.edgeitems):
        yield f"size={tuple(tensor.shape)}"

    implied = [torch.get_default_dtype()]
    if not is_meta and not is_empty:
        implied += [torch.complex128 if implied[0] == torch.float64 else torch.complex64, torch.int64, torch.bool]
    if tensor.dtype not in implied:
        yield f"dtype={tensor.dtype}"


def autograd_keywords(tensor: torch.Tensor) -> Iterator[str]:
    try:
        node = tensor.grad_fn
    except RuntimeError:  # A view made under no_grad, whose base has since been written to.
        yield "grad_fn=<Invalid>"
        return
    if node is not None:
        yield f"grad_fn=<{node.name().rpartition('::')[2]}>"
    elif tensor.requires_grad:
        yield "requires_grad=True"
    if (tangent := torch._C._tangent_of(tensor)) is not None:
        yield f"tangent={tangent}"


def contents(tensor: torch.Tensor, indent: int) -> str:
    if tensor.device.type == "meta":
        return "..."
    if tensor.numel() == 0:
        return "[]"
    tensor = tensor.detach()
    if tensor.dtype == torch.float4_e2m1fn_x2:
        tensor = tensor.view(torch.uint8).float()
    shown = _edges(tensor) if tensor.numel() > _options.threshold else tensor.tolist()
    numbers = list(_numbers(shown))
    if tensor.dtype.is_complex:
        show, width = _complex_format(numbers)
    elif tensor.dtype.is_floating_point:
        show, width = _float_format(numbers)
    else:
        width = max((len(str(number)) for number in numbers), default=1)
        show = lambda number: str(number).rjust(width)  # noqa: E731
    return _lay_out(shown, tensor.dim(), indent, show, width)


def _edges(tensor: torch.Tensor) -> Any:
    """Like `tolist()`, with an Ellipsis for the middle of each long dimension."""
    count = _options.edgeitems
    if tensor.dim() == 0 or (tensor.dim() == 1 and len(tensor) <= 2 * count):
        return tensor.tolist()
    length = len(tensor)
    if length <= 2 * count:
        return [_edges(tensor[index]) for index in range(length)]
    if tensor.dim() == 1:
        return [*tensor[:count].tolist(), ..., *tensor[length - count :].tolist()]
    head = [_edges(tensor[index]) for index in range(count)]
    tail = [_edges(tensor[index]) for index in range(length - count, length)]
    return [*head, ..., *tail]


def _numbers(shown: Any) -> Iterator[Any]:
    if isinstance(shown, list):
        for part in shown:
            yield from _numbers(part)
    elif shown is not ...:
        yield shown


def _float_format(numbers: list[float]) -> tuple[Callable[[Any], str], int]:
    """One notation and one width for all. Zeros, infinities and NaNs have no say in either."""
    telling = [number for number in numbers if number and math.isfinite(number)]
    specification = "#.0f"
    if telling:
        are_whole = all(number.is_integer() for number in telling)
        least, greatest = min(map(abs, telling)), max(map(abs, telling))
        is_scientific = _options.sci_mode
        if is_scientific is None:
            is_scientific = greatest / least > 1000 or greatest > 1e8 or least < 1e-4
        if is_scientific or not are_whole:
            specification = f".{_options.precision}{'e' if is_scientific else 'f'}"
    width = max((len(format(number, specification)) for number in telling), default=1)
    return lambda number: format(number, specification).rjust(width), width


def _complex_format(numbers: list[complex]) -> tuple[Callable[[Any], str], int]:
    show_real, real_width = _float_format([number.real for number in numbers])
    show_imaginary, imaginary_width = _float_format([number.imag for number in numbers])

    def show(number: complex) -> str:
        imaginary = show_imaginary(number.imag).lstrip()
        return f"{show_real(number.real)}{'' if imaginary.startswith('-') else '+'}{imaginary}j"

    return show, real_width + imaginary_width + 1


def _lay_out(shown: Any, rank: int, indent: int, show: Callable[[Any], str], width: int) -> str:
    if shown is ...:
        return "..."
    if rank == 0:
        return show(shown)
    if rank == 1:
        gap = " ..." if len(shown) > 1 else "..."
        cells = [gap if number is ... else show(number) for number in shown]
        per_line = max(1, int(min((_options.linewidth - indent) / (width + 2), len(cells))))
        parts = [", ".join(cells[start : start + per_line]) for start in range(0, len(cells), per_line)]
    else:
        parts = [_lay_out(part, rank - 1, indent + 1, show, width) for part in shown]
    separator = "," + "\n" * max(1, rank - 1) + " " * (indent + 1)
    return f"[{separator.join(parts)}]"
