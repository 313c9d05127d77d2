"""Getting one batch from a dataset, in the main process or in a worker."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import rushlight as torch
from rushlight.utils.data._utils.collate import default_collate
from rushlight.utils.data.dataset import TensorDataset, _samples


class _Fetcher:
    def __init__(self, dataset: Any, auto_collation: bool, collate_fn: Callable[[Any], Any], drop_last: bool) -> None:
        self.dataset, self.auto_collation, self.collate_fn, self.drop_last = (
            dataset,
            auto_collation,
            collate_fn,
            drop_last,
        )


class _MapDatasetFetcher(_Fetcher):
    def fetch(self, keys: Any) -> Any:
        if not self.auto_collation:
            return self.collate_fn(self.dataset[keys])
        if self._is_plain_gather(keys):
            rows = torch.tensor(keys, device="cpu")
            return [tensor[rows].contiguous() for tensor in self.dataset.tensors]
        return self.collate_fn(_samples(self.dataset, keys))

    def _is_plain_gather(self, keys: Any) -> bool:
        """Whether one indexing of each tensor gives what taking the rows apart and stacking them would."""
        plain = type(self.dataset) is TensorDataset and self.collate_fn is default_collate
        return plain and type(keys) is list and set(map(type, keys)) == {int}


class _IterableDatasetFetcher(_Fetcher):
    def __init__(self, dataset: Any, auto_collation: bool, collate_fn: Callable[[Any], Any], drop_last: bool) -> None:
        super().__init__(dataset, auto_collation, collate_fn, drop_last)
        self.dataset_iter = iter(dataset)

    def fetch(self, keys: Any) -> Any:
        """Only the number of `keys` matters."""
        wanted = len(keys) if self.auto_collation else 1
        samples = list(itertools.islice(self.dataset_iter, wanted))
        if len(samples) < wanted:
            self.dataset_iter = iter(())  # Some iterators start again after they end.
            if not samples or self.drop_last:
                raise StopIteration
        return self.collate_fn(samples if self.auto_collation else samples[0])
