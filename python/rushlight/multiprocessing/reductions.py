"""Makes `multiprocessing` send a storage as the descriptor of a file in memory, which the receiver maps.

A tensor is pickled as a view of its storage, so that is enough. The file has no name, and goes with its last user.
"""

from __future__ import annotations

import resource
import threading
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

from rushlight import _C
from rushlight.storage import TypedStorage, UntypedStorage

_strategy = "file_descriptor"


def get_all_sharing_strategies() -> set[str]:
    """The names that `set_sharing_strategy` takes."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """The last choice of `set_sharing_strategy`."""
    return _strategy


def set_sharing_strategy(new_strategy: str) -> None:
    """With "file_system", queues copy the tensors that are not yet shared, so those outlive their sender."""
    global _strategy
    if new_strategy not in get_all_sharing_strategies():
        raise AssertionError(f"{new_strategy!r} is not one of {sorted(get_all_sharing_strategies())}")
    _strategy = new_strategy


def _leave_room_after(descriptor: int) -> None:
    """Each shared storage keeps a file open, and a model can have more of them than the usual soft limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 4 * descriptor > soft and soft < hard:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(2 * soft, hard), hard))


def share(storage: UntypedStorage, *, may_be_in_use: bool = False) -> None:
    if storage._shared_file() < 0:
        storage._move_to_shared_file(may_be_in_use)
        _leave_room_after(storage._shared_file())


def _receive(handle: Any, nbytes: int) -> UntypedStorage:
    try:
        descriptor = handle.detach()
    except (ConnectionError, EOFError, FileNotFoundError) as error:
        raise ConnectionError(
            "The process that sent this tensor ended before it was received. Keep the sender alive until then, or call "
            'torch.multiprocessing.set_sharing_strategy("file_system") in it.'
        ) from error
    _leave_room_after(descriptor)
    storage: UntypedStorage = _C._storage_from_shared_file(descriptor, nbytes)
    return storage


def reduce_storage(storage: UntypedStorage) -> tuple[Any, ...]:
    wants_copy = _strategy == "file_system" and get_spawning_popen() is None and not storage.is_shared()
    if wants_copy or storage.device.type != "cpu" or storage.nbytes() == 0:
        return storage.__reduce__()
    # A queue pickles on a thread of its own, while the sender may be computing with the tensor.
    share(storage, may_be_in_use=threading.current_thread() is not threading.main_thread())
    return _receive, (DupFd(storage._shared_file()), storage.nbytes())


def _with_dtype(storage: UntypedStorage, dtype: Any) -> TypedStorage:
    return TypedStorage(wrap_storage=storage.untyped(), dtype=dtype)


ForkingPickler.register(UntypedStorage, reduce_storage)
ForkingPickler.register(TypedStorage, lambda storage: (_with_dtype, (storage.untyped(), storage.dtype)))
