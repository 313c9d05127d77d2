"""Operations in flight, and waiting for them.

An operation is a generator, which starts some transfers and yields them. Whoever waits for one operation advances them
all, and a thread does so while nobody waits. All calls into an engine are made under `lock`.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Generator, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Protocol

from rushlight.autograd.grad_mode import inference_mode
from rushlight.distributed._roster import departed
from rushlight.distributed._types import DistBackendError, name_ranks
from rushlight.futures import Future

if TYPE_CHECKING:
    from rushlight.distributed._engine import Engine

# What a rank sent before it ended may still be on its way. And a launcher gets to report the first failure alone.
GRACE_SECONDS = 2.0
_CHECK_SECONDS = 0.1
# A waiting rank polls, and then sleeps for a fraction of the time that it has waited. It does not call sched_yield,
# which on a busy machine gives a whole time slice to some other program.
_POLL_SECONDS = 0.2e-3
_POLL_SECONDS_WHEN_CROWDED = 20e-6
_NAP_FRACTION = 1 / 16
_LONGEST_NAP = 4e-3
_LONGEST_NAP_IN_TRANSFER = 0.1e-3
_BACKGROUND_NAP = 1e-3


class Pending(Protocol):
    """What an operation is waiting for."""

    is_transfer: bool  # The other side is known to be there, and data moves only while we poll.

    def is_over(self) -> bool: ...
    def missing(self) -> Sequence[int]:
        """The ranks that it cannot end without."""


Steps = Generator[Pending, None, None]

lock = threading.RLock()
is_crowded = False  # Whether this machine has more ranks than cores.
_active: list[Work] = []
_abandoned: list[Steps] = []  # The engine may yet write to their buffers.
_has_background_work = threading.Event()
_background: threading.Thread | None = None
_waiters = 0


class Work:
    """An operation that has been started. Its tensors may be used once `wait` has returned."""

    def __init__(self, engine: Engine, name: str, steps: Steps, result: Any, after: Work | None = None) -> None:
        """It does not begin until `after` has ended."""
        self._engine, self._name, self._steps, self._result, self._after = engine, name, steps, result, after
        self._seconds = engine.seconds
        self._expires_unwaited = True
        self._pending: Pending | None = None
        self._since = self._next_check = 0.0
        self._is_done = False
        self._error: BaseException | None = None
        self._future: Future[Any] | None = None
        self._source_rank: int | None = None

    def _start(self) -> Work:
        with lock:
            _active.append(self)
        return self

    def _detach(self) -> Work:
        """Lets it go on while the caller does something else."""
        global _background
        advance_all()
        if not self._is_done:
            if _background is None:
                _background = threading.Thread(target=_run_in_background, name="rushlight progress", daemon=True)
                _background.start()
            _has_background_work.set()
        return self

    def _advance(self) -> bool:
        """Returns whether anything has happened."""
        if self._after is not None and not self._after._is_done:
            return False
        self._after = None
        try:
            if self._pending is not None and not self._pending.is_over():
                if (now := time.monotonic()) > self._next_check:
                    self._check(self._pending, now)
                return False
            if self._pending is None and self._engine.fault is not None:
                raise DistBackendError(f"{self._name} cannot run, after an earlier failure: {self._engine.fault}")
            with inference_mode():  # In which any tensor may be written, whichever thread made it.
                self._pending = next(self._steps, None)
            self._since = time.monotonic()
            self._next_check = self._since + _CHECK_SECONDS
        except BaseException as error:
            self._fail(error)
            if not isinstance(error, Exception):
                raise
        self._is_done = self._pending is None
        return True

    def _check(self, pending: Pending, now: float) -> None:
        self._next_check = now + _CHECK_SECONDS
        if self._engine.fault is not None:
            raise DistBackendError(f"{self._name} cannot finish, after another failure: {self._engine.fault}")
        for rank in pending.missing() if departed else ():
            if rank in departed and now > max(departed[rank].time, self._since) + GRACE_SECONDS:
                fate = "exited without joining it" if departed[rank].is_orderly else "failed or been killed"
                raise DistBackendError(f"{self._name} cannot finish: rank {rank} has {fate}")
        if self._expires_unwaited and now > self._since + self._seconds:
            raise self._timeout(self._seconds)

    def _timeout(self, seconds: float) -> DistBackendError:
        missing = self._pending.missing() if self._pending is not None else ()
        whom = name_ranks(missing) if missing else "the other ranks"
        return DistBackendError(f"{self._name} timed out after {seconds:g} s waiting for {whom}")

    def _fail(self, error: BaseException) -> None:
        self._error, self._pending, self._is_done = error, None, True
        if not isinstance(error, Mismatch):
            _abandoned.append(self._steps)
            self._engine.abandon(f"{error}" or type(error).__name__)

    def wait(self, timeout: timedelta | None = None) -> bool:
        global _waiters
        if not self._is_done:
            if not self._expires_unwaited:
                self._since, self._expires_unwaited = time.monotonic(), True
            _waiters += 1
            try:
                self._drive(timeout.total_seconds() if timeout else float("inf"))
            except BaseException:
                if not self._is_done:
                    self._detach()
                raise
            finally:
                _waiters -= 1
        if self._error is not None:
            raise self._error
        return True

    def _drive(self, seconds: float) -> None:
        start = last_event = time.monotonic()
        while True:
            has_moved = advance_all()
            if self._is_done:
                return
            now = time.monotonic()
            if now > start + seconds:
                with lock:
                    raise self._timeout(seconds)
            if has_moved:
                last_event = now
                continue
            if now - last_event > (_POLL_SECONDS_WHEN_CROWDED if is_crowded else _POLL_SECONDS):
                longest = _LONGEST_NAP_IN_TRANSFER if _is_transferring() and now - last_event < 1 else _LONGEST_NAP
                time.sleep(min((now - last_event) * _NAP_FRACTION, longest))

    def synchronize(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        advance_all()
        return self._is_done

    def is_success(self) -> bool:
        return self._error is None

    def exception(self) -> BaseException | None:
        return self._error

    def result(self) -> Any:
        """The list of the tensors that it writes."""
        self.wait()
        return self._result

    def source_rank(self) -> int:
        """Which rank of its group a receive has heard from."""
        if self._source_rank is None:
            raise RuntimeError("source_rank() is known only for a receive that has completed")
        return self._source_rank

    def get_future(self) -> Future[Any]:
        with lock:
            if self._future is None:
                self._future = Future()
                self._future._drive = self.wait
                if self._is_done:
                    self._settle()
            return self._future

    def _settle(self) -> None:
        if self._future is not None:
            self._future._settle(self._result, self._error)


class Mismatch(DistBackendError):
    """The ranks have called different operations. All of them know, and nothing is left in flight."""


def _is_transferring() -> bool:
    return any(pending is not None and pending.is_transfer for pending in [work._pending for work in _active])


def advance_all() -> bool:
    """Returns whether anything has happened."""
    with lock:
        has_moved = False
        for work in _active:
            while not work._is_done and work._advance():
                has_moved = True
        if not has_moved:
            return False
        to_settle = [work for work in _active if work._is_done and work._future is not None]
        _active[:] = [work for work in _active if not work._is_done]
    for work in to_settle:  # Outside the lock, because a callback may start an operation and wait for it.
        work._settle()
    return True


def _run_in_background() -> None:
    while _has_background_work.wait():
        _has_background_work.clear()
        last_event = time.monotonic()
        while _active:
            if not _waiters and advance_all():
                last_event = time.monotonic()
            time.sleep(_BACKGROUND_NAP if time.monotonic() - last_event < 0.1 else _LONGEST_NAP)


def drain(seconds: float, engine: Engine | None = None) -> bool:
    """Gives operations that nobody has waited for some time to end. Returns whether all did."""
    deadline = time.monotonic() + seconds
    while any(engine in (None, work._engine) and not work._is_done for work in _active):
        if time.monotonic() > deadline:
            return False
        if not advance_all():
            time.sleep(_LONGEST_NAP_IN_TRANSFER)
    return True


def stop(patience: float) -> None:
    """At exit: after this, the background thread calls no engine."""
    drain(patience)
    lock.acquire()
