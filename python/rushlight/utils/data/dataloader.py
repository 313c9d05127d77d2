"""`DataLoader`: batches from a dataset, made in this process or ahead of time in workers."""

from __future__ import annotations

import functools
import itertools
import os
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import rushlight as torch
from rushlight.utils.data._utils import collate
from rushlight.utils.data._utils.collate import default_collate as default_collate
from rushlight.utils.data._utils.collate import default_convert as default_convert
from rushlight.utils.data._utils.fetch import _IterableDatasetFetcher, _MapDatasetFetcher
from rushlight.utils.data._utils.worker import WorkerInfo
from rushlight.utils.data._utils.worker import get_worker_info as get_worker_info
from rushlight.utils.data.dataset import Dataset, IterableDataset
from rushlight.utils.data.sampler import BatchSampler, RandomSampler, Sampler, SequentialSampler, _draw_seed

_T_co = TypeVar("_T_co", covariant=True)
_collate_fn_t = Callable[[list[Any]], Any]
_worker_init_fn_t = Callable[[int], None]

_FIXED = ("batch_size", "batch_sampler", "sampler", "drop_last", "dataset", "persistent_workers")


class _DatasetKind:
    Map = 0
    Iterable = 1

    @staticmethod
    def create_fetcher(kind: int, dataset: Any, auto_collation: bool, collate_fn: Any, drop_last: bool) -> Any:
        fetcher = _MapDatasetFetcher if kind == _DatasetKind.Map else _IterableDatasetFetcher
        return fetcher(dataset, auto_collation, collate_fn, drop_last)


class _InfiniteConstantSampler(Sampler[None]):
    """The sampler of a stream, which has no keys."""

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)


def _refuse(conflict: Any, message: str) -> None:
    if conflict:
        raise ValueError(message)


class DataLoader(Generic[_T_co]):
    """Iterates over a dataset in batches.

    A sampler gives the keys, `batch_size` of them form a batch, and `collate_fn` joins the samples. `batch_size=None`
    passes samples through one by one. With `num_workers`, that many processes work `prefetch_factor` batches ahead.
    """

    __initialized = False

    def __init__(
        self,
        dataset: Dataset[_T_co],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Sampler[Any] | Iterable[Any] | None = None,
        batch_sampler: Sampler[list[Any]] | Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: _collate_fn_t | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: _worker_init_fn_t | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        stream, ordered = isinstance(dataset, IterableDataset), shuffle or sampler is not None
        _refuse(num_workers < 0, "num_workers option should be non-negative; use 0 to disable multiprocessing.")
        _refuse(timeout < 0, "timeout option should be non-negative")
        _refuse(prefetch_factor is not None and not num_workers, "prefetch_factor option needs num_workers > 0")
        _refuse(prefetch_factor is not None and prefetch_factor <= 0, "prefetch_factor option should be positive")
        _refuse(persistent_workers and not num_workers, "persistent_workers option needs num_workers > 0")
        _refuse(shuffle and sampler is not None, "sampler option is mutually exclusive with shuffle")
        _refuse(batch_size is None and drop_last, "batch_size=None is mutually exclusive with drop_last")
        _refuse(
            stream and (ordered or batch_sampler is not None),
            "DataLoader with IterableDataset: expected unspecified shuffle, sampler and batch_sampler options",
        )
        _refuse(
            batch_sampler is not None and (batch_size != 1 or ordered or drop_last),
            "batch_sampler option is mutually exclusive with batch_size, shuffle, sampler, and drop_last",
        )
        source: Any = dataset
        if stream:
            sampler = _InfiniteConstantSampler()
        elif sampler is None:
            sampler = RandomSampler(source, generator=generator) if shuffle else SequentialSampler(source)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate

        self.dataset, self._dataset_kind = source, _DatasetKind.Iterable if stream else _DatasetKind.Map
        self.batch_size, self.drop_last, self.sampler, self.batch_sampler = (
            batch_size,
            drop_last,
            sampler,
            batch_sampler,
        )
        self.generator, self.collate_fn = generator, collate_fn
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self.num_workers, self.worker_init_fn, self.persistent_workers = num_workers, worker_init_fn, persistent_workers
        self.prefetch_factor = prefetch_factor or (2 if num_workers else None)
        self.timeout, self.in_order, self.multiprocessing_context = timeout, in_order, multiprocessing_context
        self._iterator: _BaseDataLoaderIter | None = None
        self.__initialized = True

    @property
    def multiprocessing_context(self) -> Any:
        return self.__multiprocessing_context

    @multiprocessing_context.setter
    def multiprocessing_context(self, context: Any) -> None:
        if context is not None:
            import multiprocessing

            _refuse(not self.num_workers, "multiprocessing_context can only be used with num_workers > 0")
            context = multiprocessing.get_context(context) if isinstance(context, str) else context
            if not isinstance(context, multiprocessing.context.BaseContext):
                raise TypeError(f"multiprocessing_context should be a context or a start method, but got {context}")
        self.__multiprocessing_context = context

    def __setattr__(self, attr: str, val: Any) -> None:
        if self.__initialized and attr in _FIXED:
            raise ValueError(f"{attr} attribute should not be set after {type(self).__name__} is initialized")
        super().__setattr__(attr, val)

    @property
    def _auto_collation(self) -> bool:
        return self.batch_sampler is not None

    @property
    def _index_sampler(self) -> Any:
        return self.batch_sampler if self._auto_collation else self.sampler

    def _get_iterator(self) -> _BaseDataLoaderIter:
        return _MultiProcessingDataLoaderIter(self) if self.num_workers else _SingleProcessDataLoaderIter(self)

    def __iter__(self) -> _BaseDataLoaderIter:
        if not (self.persistent_workers and self.num_workers):
            return self._get_iterator()
        if self._iterator is None:
            self._iterator = self._get_iterator()
        else:
            self._iterator._reset(self)
        return self._iterator

    def __len__(self) -> int:
        if self._dataset_kind == _DatasetKind.Map:
            return len(self._index_sampler)
        samples = range(len(self.dataset))
        return len(samples if self.batch_size is None else BatchSampler(samples, self.batch_size, self.drop_last))


class _BaseDataLoaderIter:
    def __init__(self, loader: DataLoader[Any]) -> None:
        self._dataset, self._index_sampler = loader.dataset, loader._index_sampler
        self._sampler_iter, self._num_yielded = iter(self._index_sampler), 0
        self._base_seed = _draw_seed(loader.generator)  # Drawn without workers too, as PyTorch does.
        self._make_fetcher = functools.partial(
            _DatasetKind.create_fetcher,
            loader._dataset_kind,
            auto_collation=loader._auto_collation,
            collate_fn=loader.collate_fn,
            drop_last=loader.drop_last,
        )
        self._pin_memory = loader.pin_memory and torch.cuda.is_available()
        if loader.pin_memory and not self._pin_memory:
            warnings.warn("'pin_memory' argument is set as true but no accelerator is found", stacklevel=2)

    def _reset(self, loader: DataLoader[Any], first_iter: bool = False) -> None:
        self._sampler_iter, self._num_yielded = iter(self._index_sampler), 0

    def _next_data(self) -> Any:
        raise NotImplementedError

    def __iter__(self) -> _BaseDataLoaderIter:
        return self

    def __next__(self) -> Any:
        data = self._next_data()
        self._num_yielded += 1
        if self._pin_memory:
            return collate._map_leaves(lambda leaf: leaf.pin_memory() if hasattr(leaf, "pin_memory") else leaf, data)
        return data

    def __len__(self) -> int:
        return len(self._index_sampler)

    def __getstate__(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} cannot be pickled")


class _SingleProcessDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: DataLoader[Any]) -> None:
        super().__init__(loader)
        self._dataset_fetcher = self._make_fetcher(self._dataset)

    def _next_data(self) -> Any:
        return self._dataset_fetcher.fetch(next(self._sampler_iter))


class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter):
    """Each worker answers in order, and gets a new request for each answer. So turns rotate by themselves."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        from rushlight.utils.data._utils import processes

        super().__init__(loader)
        self._timeout, self._in_order, self._persistent = loader.timeout, loader.in_order, loader.persistent_workers
        self._workers: list[processes.Worker] = []
        self._awaited: list[processes.Worker] = []  # The worker of each unanswered request, oldest first.
        self._stop = functools.partial(processes.stop, self._workers, os.getpid())
        weakref.finalize(self, self._stop)
        self._begin(loader)

    def _begin(self, loader: DataLoader[Any]) -> None:
        from rushlight.utils.data._utils.processes import Worker

        for i in range(len(self._workers), loader.num_workers):
            info = WorkerInfo(i, loader.num_workers, self._base_seed + i, self._dataset)
            self._workers.append(
                Worker(loader.multiprocessing_context, info, self._make_fetcher, loader.worker_init_fn)
            )
        for worker in self._workers * (loader.prefetch_factor or 2):
            self._request(worker)

    def _request(self, worker: Any) -> None:
        for keys in itertools.islice(self._sampler_iter, 1):
            worker.send("fetch", keys)
            self._awaited.append(worker)

    def _answer(self) -> tuple[Any, str, Any]:
        from rushlight.utils.data._utils.processes import first_ready

        worker = first_ready(self._awaited[:1] if self._in_order else self._awaited, self._timeout or None)
        if worker is None:
            self._shutdown_workers(patience=0)
            raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds")
        self._awaited.remove(worker)
        kind, value = worker.receive()
        if kind == "dead":
            self._shutdown_workers(patience=0)
            raise RuntimeError(value)
        return worker, kind, value

    def _next_data(self) -> Any:
        from rushlight.utils.data._utils.processes import rebuilt_error

        while self._awaited:
            worker, kind, value = self._answer()
            if kind != "end":
                self._request(worker)
                if kind == "error":
                    raise rebuilt_error(*value)
                return value
        if not self._persistent:
            self._shutdown_workers()
        raise StopIteration

    def _reset(self, loader: DataLoader[Any], first_iter: bool = False) -> None:
        while self._awaited:
            self._answer()
        super()._reset(loader)
        for worker in self._workers:
            worker.send("restart")
        self._begin(loader)

    def _shutdown_workers(self, **options: float) -> None:
        self._awaited.clear()
        self._stop(**options)
