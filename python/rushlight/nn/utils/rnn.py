"""Batches of sequences that differ in length: padded, or packed step by step."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Iterable
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.jit import script_if_tracing


class PackedSequence(namedtuple("PackedSequence", ["data", "batch_sizes", "sorted_indices", "unsorted_indices"])):
    """The first element of every sequence, then the second of those that have one, and so on, longest first."""

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor | None = None,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Any:
        if batch_sizes is None:
            return super().__new__(cls, *data)
        if not batch_sizes.is_cpu:
            raise ValueError("batch_sizes should always be on CPU.")
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        data = self.data.to(*args, **kwargs)
        if data is self.data:
            return self
        return type(self)(data, self.batch_sizes, *(x if x is None else x.to(data.device) for x in self[2:]))

    def cpu(self) -> PackedSequence:
        return self.to("cpu")

    def cuda(self, device: Any = "cuda", non_blocking: bool = False) -> PackedSequence:
        return self.to(device, non_blocking=non_blocking)

    def double(self) -> PackedSequence:
        return self.to(torch.float64)

    def float(self) -> PackedSequence:
        return self.to(torch.float32)

    def half(self) -> PackedSequence:
        return self.to(torch.float16)

    def long(self) -> PackedSequence:
        return self.to(torch.int64)

    def int(self) -> PackedSequence:
        return self.to(torch.int32)

    def pin_memory(self) -> PackedSequence:
        return type(self)(
            self.data.pin_memory(), self.batch_sizes, *(x if x is None else x.pin_memory() for x in self[2:])
        )

    def is_pinned(self) -> bool:
        return bool(self.data.is_pinned())

    @property
    def is_cuda(self) -> bool:
        return bool(self.data.is_cuda)


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    if permutation is None:
        return None
    return torch.empty_like(permutation).scatter_(
        0, permutation, torch.arange(len(permutation), device=permutation.device)
    )


@script_if_tracing
def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Packs a (time, batch, ...) tensor. With `enforce_sorted`, the lengths must already be in falling order."""
    lengths = torch.as_tensor(lengths, dtype=torch.int64, device="cpu")
    input, order = input.transpose(0, 1) if batch_first else input, None
    if input.numel() == 0:
        raise RuntimeError("Cannot pack empty tensors.")
    if lengths.shape != (input.size(1),):
        raise RuntimeError(
            f"Expected `len(lengths)` to be equal to batch_size, {input.size(1)}, but got {lengths.shape}"
        )
    if lengths.min() <= 0 or lengths.max() > input.size(0):
        raise RuntimeError(f"Length of all samples has to be greater than 0 and at most {input.size(0)}, got {lengths}")
    if not enforce_sorted:
        lengths, order = lengths.sort(descending=True)
        order = order.to(input.device)
        input = input.index_select(1, order)
    elif (lengths[1:] > lengths[:-1]).any():
        raise RuntimeError("`lengths` array must be sorted in decreasing order when `enforce_sorted` is True.")
    present = torch.arange(int(lengths[0]), device="cpu").unsqueeze(1) < lengths
    return PackedSequence(input[: len(present)][present], present.sum(1), order)


@script_if_tracing
def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """The padded batch and the lengths, in the order that they had before packing."""
    data, sizes, _, order = sequence
    if total_length is not None and total_length < len(sizes):
        raise ValueError(
            f"Expected total_length to be at least the longest length, {len(sizes)}, but got {total_length}"
        )
    present = torch.arange(int(sizes[0]), device="cpu") < sizes.unsqueeze(1)
    padded = data.new_full((total_length or len(sizes), present.size(1), *data.shape[1:]), padding_value)
    padded[: len(sizes)][present] = data
    padded, lengths = padded.transpose(0, 1) if batch_first else padded, present.sum(0)
    if order is None:
        return padded, lengths
    return padded.index_select(0 if batch_first else 1, order), lengths[order.cpu()]


@script_if_tracing
def pad_sequence(
    sequences: Iterable[Tensor], batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> Tensor:
    """Stacks sequences, each padded to the longest, as (time, batch, ...)."""
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"Expected padding_side to be one of left or right, but got {padding_side}.")
    if not (sequences := list(sequences)):
        raise RuntimeError("received an empty list of sequences")
    first, longest = sequences[0], max(map(len, sequences))
    padding = first.new_full((longest, *first.shape[1:]), padding_value)
    pairs = [(sequence.to(first.dtype), padding[len(sequence) :]) for sequence in sequences]
    rows = [torch.cat(pair if padding_side == "right" else pair[::-1]) for pair in pairs]
    return torch.stack(rows, 0 if batch_first else 1)


def unpad_sequence(padded_sequences: Tensor, lengths: Any, batch_first: bool = False) -> list[Tensor]:
    rows = padded_sequences.unbind(0 if batch_first else 1)
    return [row[: int(length)].clone() for row, length in zip(rows, lengths, strict=True)]


def pack_sequence(sequences: list[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    return pack_padded_sequence(pad_sequence(sequences), list(map(len, sequences)), enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
