"""Switches for the recording of gradients. Each is a context manager and a decorator, and applies to one thread."""

from __future__ import annotations

from rushlight import _C

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator
    from typing import Any

__all__ = ["enable_grad", "inference_mode", "no_grad", "set_grad_enabled", "set_multithreading_enabled"]

_IS_GENERATOR = 0x20  # A flag of code objects.


def _resume_within(mode: _DecoratorContextManager, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Runs each step of `generator` in the mode, and the caller's code between the steps outside it."""
    resume: Callable[[Any], Any] = generator.send
    message = None
    while True:
        try:
            with mode.clone():
                value = resume(message)
        except StopIteration as stop:
            return stop.value
        try:
            resume, message = generator.send, (yield value)
        except GeneratorExit:
            with mode.clone():
                generator.close()
            raise
        except BaseException as error:
            resume, message = generator.throw, error


class _DecoratorContextManager:
    def __enter__(self) -> None:
        raise NotImplementedError

    def __exit__(self, *exception: object) -> None:
        raise NotImplementedError

    def clone(self) -> _DecoratorContextManager:
        """A manager for one call, since calls may nest or run on several threads."""
        return type(self)()

    def __call__(self, function: Any) -> Any:
        from functools import wraps

        def call(*args: Any, **kwargs: Any) -> Any:
            with self.clone():
                return function(*args, **kwargs)

        def iterate(*args: Any, **kwargs: Any) -> Any:
            return (yield from _resume_within(self, function(*args, **kwargs)))

        is_generator = hasattr(function, "__code__") and function.__code__.co_flags & _IS_GENERATOR
        return wraps(function)(iterate if is_generator else call)


class _GradSwitch(_DecoratorContextManager):
    _enables: bool
    prev = False

    def __new__(cls, orig_func: Any = None) -> Any:
        manager = super().__new__(cls)
        return manager if orig_func is None else manager(orig_func)

    def __enter__(self) -> None:
        self.prev = _C._set_grad_enabled(self._enables)

    def __exit__(self, *exception: object) -> None:
        _C._set_grad_enabled(self.prev)


class no_grad(_GradSwitch):
    """Operators record nothing, and their results do not require gradients."""

    _enables = False


class enable_grad(_GradSwitch):
    """Turns recording back on inside `no_grad`."""

    _enables = True


class set_grad_enabled(_DecoratorContextManager):
    """Sets the mode at once, so it also works as a plain call."""

    def __init__(self, mode: bool) -> None:
        self.mode = mode
        self.prev = _C._set_grad_enabled(mode)

    def __enter__(self) -> None:
        _C._set_grad_enabled(self.mode)

    def __exit__(self, *exception: object) -> None:
        _C._set_grad_enabled(self.prev)

    def __call__(self, function: Any) -> Any:
        _C._set_grad_enabled(self.prev)
        return super().__call__(function)

    def clone(self) -> set_grad_enabled:
        return type(self)(self.mode)


class set_multithreading_enabled(_DecoratorContextManager):
    """Backward runs on the calling thread whatever `mode` is."""

    def __init__(self, mode: bool = True) -> None:
        self.mode = mode

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass


class inference_mode(_DecoratorContextManager):
    """Like `no_grad`, and the tensors made meanwhile can never be saved for backward or written outside the mode."""

    def __new__(cls, mode: Any = True) -> Any:
        return super().__new__(cls) if isinstance(mode, bool) else cls()(mode)

    def __init__(self, mode: bool = True) -> None:
        self.mode = mode

    def __enter__(self) -> None:
        self._outer = _C._set_inference_mode(self.mode), _C._set_grad_enabled(not self.mode)

    def __exit__(self, *exception: object) -> None:
        _C._set_inference_mode(self._outer[0])
        _C._set_grad_enabled(self._outer[1])

    def clone(self) -> inference_mode:
        return type(self)(self.mode)
