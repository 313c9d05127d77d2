"""Values that are still to come, such as the result of a collective."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

__all__ = ["Future", "collect_all", "wait_all"]

T = TypeVar("T")


class Future(Generic[T]):
    """Callbacks run in order, on the thread that completes it, or at once if it is complete."""

    def __init__(self, *, devices: Sequence[Any] | None = None) -> None:
        self._lock, self._is_done = threading.Lock(), threading.Event()
        self._callbacks: list[Callable[[Future[T]], object]] = []
        self._result: Any = None
        self._error: BaseException | None = None
        self._drive: Callable[[], object] | None = None  # Hastens the result, on the thread that waits for it.

    def done(self) -> bool:
        return self._is_done.is_set()

    def wait(self) -> T:
        if self._drive is not None and not self.done():
            with contextlib.suppress(Exception):  # A failure arrives as this future's own.
                self._drive()
        self._is_done.wait()
        return self.value()

    def value(self) -> T:
        if not self.done():
            raise RuntimeError("value() needs a future that has completed; call wait()")
        if self._error is not None:
            raise self._error
        result: T = self._result
        return result

    def set_result(self, result: T) -> None:
        self._settle(result, None)

    def set_exception(self, result: BaseException) -> None:
        self._settle(None, result)

    def _settle(self, result: Any, error: BaseException | None) -> None:
        with self._lock:
            if self.done():
                raise RuntimeError("Future can only be marked completed once.")
            self._result, self._error, self._drive = result, error, None
            self._is_done.set()
        while self._callbacks:
            self._call(self._callbacks.pop(0))

    def _call(self, callback: Callable[[Future[T]], object]) -> None:
        try:
            callback(self)
        except Exception:
            import traceback

            traceback.print_exc()  # Nobody is waiting for this callback, and the others must still run.

    def add_done_callback(self, callback: Callable[[Future[T]], object]) -> None:
        with self._lock:
            if not self.done():
                self._callbacks.append(callback)
                return
        self._call(callback)

    def then(self, callback: Callable[[Future[T]], Any]) -> Future[Any]:
        """The future of what `callback` makes of this one."""
        following: Future[Any] = Future()
        following._drive = self._drive

        def run(completed: Future[T]) -> None:
            try:
                result = callback(completed)
            except Exception as error:
                following.set_exception(error)
            else:
                following.set_result(result)

        self.add_done_callback(run)
        return following


def collect_all(futures: Sequence[Future[Any]]) -> Future[list[Future[Any]]]:
    """Completes, with the list of `futures`, when they all have. If one has failed, so does this."""
    collected: Future[list[Future[Any]]] = Future()
    futures = list(futures)
    remaining, lock = len(futures), threading.Lock()

    def count(_: Future[Any]) -> None:
        nonlocal remaining
        with lock:
            remaining -= 1
            if remaining:
                return
        collected._settle(futures, next((future._error for future in futures if future._error is not None), None))

    for future in futures:
        future.add_done_callback(count)
    if not futures:
        collected.set_result([])
    return collected


def wait_all(futures: Sequence[Future[Any]]) -> list[Any]:
    return [future.wait() for future in futures]
