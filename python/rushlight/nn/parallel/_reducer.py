"""Averages gradients over the ranks while backward is still computing others.

Each gradient is copied into a flat bucket as it arrives, and a full bucket starts its all-reduce. Buckets start in one
order on every rank. When backward ends, the parameters take their slots of the buckets as `grad`.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import rushlight as torch
from rushlight import _C, Tensor
from rushlight import distributed as dist
from rushlight.autograd.graph import _add_hook
from rushlight.distributed._process_group import ProcessGroup

_NEVER = -1


class GradBucket:
    """The gradients of some parameters of one dtype and device, side by side in a flat tensor."""

    def __init__(self, index: int, members: list[int], parameters: list[Tensor]) -> None:
        self._index, self._members, self._parameters = index, members, parameters
        *offsets, self._size = itertools.accumulate((parameter.numel() for parameter in parameters), initial=0)
        # A gradient is laid out like its parameter, so that an optimizer walks both alike.
        self._layouts = [
            (parameter.shape, torch.empty_like(parameter, device="meta").stride(), offset)
            for parameter, offset in zip(parameters, offsets, strict=True)
        ]
        self._is_last = False
        self._flat: Tensor | None = None
        self._slots: list[Tensor] = []
        self._substitute: Tensor | None = None  # What a hook has put in the flat tensor's place.
        self._unfilled = set(range(len(members)))
        self._outcome: Any = None  # A Work or a Future, from when the reduction starts.

    def index(self) -> int:
        return self._index

    def is_last(self) -> bool:
        return self._is_last

    def parameters(self) -> list[Tensor]:
        return list(self._parameters)

    def gradients(self) -> list[Tensor]:
        buffer = self.buffer()
        start = buffer.storage_offset()
        return [buffer.as_strided(shape, strides, start + offset) for shape, strides, offset in self._layouts]

    def buffer(self) -> Tensor:
        return self._allocated() if self._substitute is None else self._substitute

    def _allocated(self) -> Tensor:
        if self._flat is None:
            first = self._parameters[0]
            flat = self._flat = torch.empty(self._size, dtype=first.dtype, device=first.device)
            self._slots = [flat.as_strided(*layout).data for layout in self._layouts]
        return self._flat

    def set_buffer(self, tensor: Tensor) -> None:
        self._substitute = tensor

    def _fill(self, place: int, gradient: Tensor | None) -> None:
        self._allocated()
        slot = self._slots[place]
        if gradient is None:
            slot.zero_()
        elif gradient is not slot:
            slot.copy_(gradient.data if gradient.layout is torch.strided else gradient.detach().to_dense())
        self._unfilled.remove(place)


def _on_gradient(reference: weakref.ref[Reducer], index: int, parameter: Tensor) -> None:
    if (reducer := reference()) is not None:
        reducer._note_gradient(index, parameter)


def _remove_all(handles: Iterable[Any]) -> None:
    for handle in handles:
        handle.remove()


class Reducer:
    def __init__(
        self,
        named_parameters: Sequence[tuple[str, Tensor]],
        sparse: Iterable[Tensor],
        group: ProcessGroup,
        bucket_bytes: Sequence[int],
        allows_unused: bool,
        is_static: bool,
        keeps_buckets: bool,
    ) -> None:
        """`bucket_bytes` limits each bucket in turn, and its last item all the rest."""
        self._names = [name for name, _ in named_parameters]
        self._parameters = [parameter for _, parameter in named_parameters]
        sparse_ids = set(map(id, sparse))
        self._sparse = [index for index, parameter in enumerate(self._parameters) if id(parameter) in sparse_ids]
        self._group, self._bucket_bytes, self._keeps_buckets = group, bucket_bytes, keeps_buckets
        self._allows_unused, self._is_static = allows_unused or is_static, is_static
        self.comm_hook: Callable[[GradBucket], Any] | None = None
        self.scale = 1.0  # Above 1 when some ranks have run out of data, and the mean is over the rest.

        # With re-entrant checkpoints a gradient can arrive in parts. A static graph's first pass counts them.
        self._parts_due = [_NEVER if is_static else 1] * len(self._parameters)
        self._parts_seen: dict[int, int] = {}  # In the order of arrival.
        self._used: set[int] = set()  # Since the last reduction, so also under no_sync.
        self._is_expecting = self._is_finish_queued = self._has_final_order = False
        self._make_buckets(range(len(self._parameters) - 1, -1, -1))

        self._hooks = [_C._accumulation_hooks(parameter) for parameter in self._parameters]
        handles = [
            _add_hook(hooks, functools.partial(_on_gradient, weakref.ref(self), index))
            for index, hooks in enumerate(self._hooks)
        ]
        weakref.finalize(self, _remove_all, handles).atexit = False

    def _make_buckets(self, order: Iterable[int]) -> None:
        groups: list[list[int]] = []
        filling: dict[Any, tuple[list[int], int]] = {}
        for index in order:
            if index in self._sparse:
                continue
            parameter = self._parameters[index]
            kind = parameter.dtype, parameter.device
            members, size = filling.pop(kind, ([], 0))
            members.append(index)
            if size + parameter.nbytes >= self._bucket_bytes[min(len(groups), len(self._bucket_bytes) - 1)]:
                groups.append(members)
            else:
                filling[kind] = members, size + parameter.nbytes
        groups += [members for members, _ in filling.values()]
        self._buckets = [GradBucket(i, group, [self._parameters[k] for k in group]) for i, group in enumerate(groups)]
        self._places = {index: (bucket, k) for bucket in self._buckets for k, index in enumerate(bucket._members)}
        for bucket in self._buckets[-1:]:
            bucket._is_last = True
        self._started = 0

    def check_finished(self) -> None:
        if self._parts_seen:
            missing = [name for index, name in enumerate(self._names) if index not in self._parts_seen]
            raise RuntimeError(
                "Expected to have finished reduction in the prior iteration before starting a new one. These "
                f"parameters got no gradient on rank {dist.get_rank()}: {', '.join(missing[:20])}"
                f"{', ...' * (len(missing) > 20)}. If they need not take part in the loss, pass "
                "find_unused_parameters=True to DistributedDataParallel."
            )

    def prepare_for_backward(self, outputs: Iterable[Tensor]) -> None:
        """Makes the next backward pass reduce its gradients."""
        self.check_finished()
        self._is_expecting, self._is_finish_queued = True, False
        for output in outputs if self._allows_unused else ():
            if output.grad_fn is not None:
                output.register_hook(self._enter_backward)

    def _enter_backward(self, gradient: Tensor | None = None) -> None:
        """Only the end of the pass shows what was unused. The first gradient may come from a nested pass, so an
        output's hook says which pass that is."""
        self._is_expecting = True
        if not self._is_finish_queued:
            self._is_finish_queued = True
            _C._queue_callback(self._leave_backward)

    def _leave_backward(self) -> None:
        self._is_finish_queued = False
        if self._parts_seen:  # Otherwise this was autograd.grad.
            self._finish()

    def _note_gradient(self, index: int, parameter: Tensor) -> None:
        self._used.add(index)
        if not self._is_expecting:
            return
        seen = self._parts_seen[index] = self._parts_seen.get(index, 0) + 1
        if 0 < self._parts_due[index] < seen:
            raise RuntimeError(
                f"Expected to mark a variable ready only once, but {self._names[index]} has got a second gradient in "
                "one iteration. If it is shared between re-entrant checkpoints, pass static_graph=True to "
                "DistributedDataParallel, or use_reentrant=False to checkpoint."
            )
        # Another hook may have yet to see or change this gradient, in which case it waits for the end.
        if seen == self._parts_due[index] and len(self._hooks[index]) == 1 and index in self._places:
            bucket, place = self._places[index]
            bucket._fill(place, parameter.grad)
            while self._started < len(self._buckets) and not self._buckets[self._started]._unfilled:
                self._start_next()
        if self._allows_unused or len(self._parts_seen) == len(self._parameters):
            self._enter_backward()

    def _start_next(self) -> None:
        bucket = self._buckets[self._started]
        self._started += 1
        if self.comm_hook is None:
            bucket._outcome = dist.all_reduce(bucket.buffer(), dist.ReduceOp.AVG, self._group, async_op=True)
        else:
            bucket._outcome = self.comm_hook(bucket)

    def shadow_backward(self) -> None:
        """Takes part in a reduction with gradients of zero, for a rank that has run out of data."""
        for parameter in self._parameters:
            parameter.grad = None
        self._finish()

    @torch.no_grad()
    def _finish(self) -> None:
        for bucket in self._buckets[self._started :]:
            for place in list(bucket._unfilled):
                bucket._fill(place, bucket._parameters[place].grad)
            self._start_next()
        is_used = self._used_anywhere()
        for bucket in self._buckets:
            self._await(bucket)
            self._hand_out(bucket, is_used)
            bucket._unfilled = set(range(len(bucket._members)))
            if not self._keeps_buckets:  # The caller may hold on to these gradients.
                bucket._flat, bucket._slots = None, []
        for index in self._sparse:
            if is_used[index]:
                self._reduce_sparse(self._parameters[index])
        self._started = 0
        if not self._has_final_order:
            self._learn_from_first_pass()
        self._is_expecting, self._parts_seen, self._used = False, {}, set()

    def _used_anywhere(self) -> list[bool]:
        if not self._allows_unused:
            return [True] * len(self._parameters)
        counts = torch.tensor([int(index in self._used) for index in range(len(self._parameters))], device="cpu")
        dist.all_reduce(counts, group=self._group)
        return [count > 0 for count in counts.tolist()]

    def _await(self, bucket: GradBucket) -> None:
        outcome, bucket._outcome = bucket._outcome.wait(), None
        if self.comm_hook is not None:
            result = outcome[0] if isinstance(outcome, (list, tuple)) else outcome
            bucket._substitute = None
            if result is not bucket.buffer():
                bucket.buffer().copy_(result)
        elif self.scale != 1:
            bucket.buffer().mul_(self.scale)

    def _hand_out(self, bucket: GradBucket, is_used: Sequence[bool]) -> None:
        for index, parameter, slot in zip(bucket._members, bucket._parameters, bucket._slots, strict=True):
            gradient: Any = parameter.grad
            if gradient is slot or not is_used[index]:
                continue
            is_dense = gradient is not None and gradient.layout is torch.strided
            # One that backward added to was there before, and something else may refer to it.
            if is_dense and not self._keeps_buckets and (gradient._version or gradient.requires_grad):
                gradient.data.copy_(slot)
            else:
                parameter.grad = slot

    def _reduce_sparse(self, parameter: Tensor) -> None:
        gradient = parameter.grad
        if gradient is None:
            nothing = parameter.new_empty(1, 0, dtype=torch.int64), parameter.new_empty(0, *parameter.shape[1:])
            gradient = torch.sparse_coo_tensor(*nothing, parameter.shape)
        dist.all_reduce(gradient, dist.ReduceOp.AVG, self._group)
        parameter.grad = gradient if self.scale == 1 else gradient * self.scale

    def _learn_from_first_pass(self) -> None:
        """Orders the buckets as rank 0's gradients arrived, so that each can start as early as possible."""
        self._has_final_order = True
        everything = range(len(self._parameters) - 1, -1, -1)
        order = torch.tensor(list(dict.fromkeys([*self._parts_seen, *everything])), device="cpu")
        dist.broadcast(order, group=self._group, group_src=0)
        self._make_buckets(order.tolist())
        if self._is_static:
            self._parts_due = [self._parts_seen.get(index, _NEVER) for index in range(len(self._parameters))]

    def _rebuild_buckets(self) -> bool:
        """Lightning calls this and the next, to hasten what happens here by itself at the end of the first pass."""
        return False

    def _delay_all_reduce(self) -> None:
        pass
