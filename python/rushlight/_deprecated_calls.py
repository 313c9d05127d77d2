"""Calls such as `add_(alpha, other)`, whose numbers are now keywords. Older optimizers are full of them."""

from __future__ import annotations

from typing import Any

from rushlight._C import Tensor

# The positional arguments of each form: a keyword's name for a number, and None for a tensor.
_Form = tuple[str | None, ...]
_SCALED_SUM: list[_Form] = [(None, "alpha", None)]
_SCALED_PAIR: list[_Form] = [(None, "value", None, None)]
_PRODUCT_METHOD: list[_Form] = [(None, "beta", None, None), (None, "beta", "alpha", None, None)]
_PRODUCT_FUNCTION: list[_Form] = [("beta", None, None, None), ("beta", None, "alpha", None, None)]


def _forms(name: str, is_method: bool) -> list[_Form]:
    if name in ("addbmm", "addmm", "addmv", "addr", "baddbmm"):
        return _PRODUCT_METHOD if is_method else _PRODUCT_FUNCTION
    return {"add": _SCALED_SUM, "sub": _SCALED_SUM, "addcdiv": _SCALED_PAIR, "addcmul": _SCALED_PAIR}.get(name, [])


def _fits(keyword: str | None, value: Any) -> bool:
    if keyword is None:
        return isinstance(value, Tensor)
    return value.dim() == 0 if isinstance(value, Tensor) else hasattr(value, "conjugate")


def call(function: Any, is_method: bool, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """The result of a call that no overload takes; None if no deprecated form takes it either."""
    for form in _forms(function.__name__.removesuffix("_"), is_method):
        if len(form) == len(args) and all(map(_fits, form, args)):
            import warnings

            numbers = {keyword: value for keyword, value in zip(form, args, strict=True) if keyword}
            advice = f"pass {' and '.join(numbers)} by keyword"
            warnings.warn(f"This overload of {function.__name__} is deprecated: {advice}", stacklevel=2)
            tensors = [value for keyword, value in zip(form, args, strict=True) if not keyword]
            return function(*tensors, **numbers, **kwargs)
    return None
