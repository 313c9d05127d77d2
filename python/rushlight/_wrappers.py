"""What sparse and quantized tensors share: each is dense tensors held together, with a table of its operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from rushlight import _C, Tensor, _printing
from rushlight._switches import no_dispatch

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


class OperatorTable:
    """Kernels by the names of `aten` operators. Each is called with the operator, and then its arguments."""

    def __init__(self, kind: str, way_out: str) -> None:
        self._kind, self._way_out = kind, way_out
        self._kernels: dict[str, Callable[..., Any]] = {}

    def implements(self, names: str) -> Callable[[Kernel], Kernel]:
        def register(kernel: Kernel) -> Kernel:
            self._kernels.update(dict.fromkeys(names.split(), kernel))
            return kernel

        return register

    def refusal(self, operator: Any, case: str = "") -> NotImplementedError:
        return NotImplementedError(
            f"Could not run '{operator}' on {self._kind} tensors{case and ' '}{case}. Call {self._way_out}() first"
        )

    def call(self, operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        kernel = self._kernels.get(name_of(operator))
        if kernel is None or "out" in kwargs:
            raise self.refusal(operator)
        return kernel(operator, *args, **kwargs)


def name_of(operator: Any) -> str:
    return str(operator.overloadpacket.__name__)


class Wrapper(Tensor):
    """A tensor with no memory of its own."""

    __torch_function__ = _C._disabled_torch_function_impl
    _operators: OperatorTable

    @classmethod
    def __torch_dispatch__(
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if name_of(func).startswith("new_"):  # These read only the dtype and the device, and give a dense tensor.
            with no_dispatch():
                return func(*args, **(kwargs or {}))
        return cls._operators.call(func, args, kwargs or {})

    def numpy(self, *, force: bool = False) -> Any:
        table = self._operators
        raise TypeError(f"can't convert a {table._kind} tensor to numpy. Use Tensor.{table._way_out}() first.")

    def _text(self, contents: str, keywords: list[str], *, on_new_line: bool = False) -> str:
        if self.device.type != "cpu":
            keywords.insert(0, f"device='{self.device}'")
        keywords += _printing.autograd_keywords(self)
        return _printing.with_keywords("tensor(", contents, keywords, on_new_line=on_new_line)
