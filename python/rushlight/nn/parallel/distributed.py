"""`DistributedDataParallel`: a copy of the model in each process, kept equal by averaging the gradients."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight import distributed as dist
from rushlight.distributed._groups import _get_default_group
from rushlight.distributed.algorithms.join import Join, Joinable, JoinHook
from rushlight.distributed.utils import _broadcast_coalesced, _sync_module_states
from rushlight.nn.modules.module import Module
from rushlight.nn.parallel.data_parallel import as_device, moved_to
from rushlight.nn.parameter import is_lazy

__all__ = ["DistributedDataParallel"]

_MIB = 1 << 20


def _find_tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (list, tuple, Mapping)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _find_tensors(item)
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            yield from _find_tensors(getattr(value, field.name, None))


class DistributedDataParallel(Module, Joinable):
    """Starts every rank's `module` from rank 0's state, and makes backward leave the mean gradient in each `grad`.

    A forward pass that follows a training step first takes rank 0's buffers, unless `forward_sync_buffers` is False.
    `broadcast_buffers=False` leaves them alone at the start too. Every parameter must get a gradient in every step,
    unless `find_unused_parameters` or `static_graph` is set.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: Any = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
        delay_all_reduce_named_params: Any = None,
        param_to_hook_all_reduce: Any = None,
        mixed_precision: Any = None,
        device_mesh: Any = None,
        skip_all_reduce_unused_params: bool = False,
        bucket_cap_mb_list: Sequence[float] | None = None,
        batched_grad_copy: bool = False,
        forward_sync_buffers: bool | None = None,
    ) -> None:
        Module.__init__(self)
        Joinable.__init__(self)
        if mixed_precision is not None or device_mesh is not None:
            raise NotImplementedError("DistributedDataParallel has no mixed_precision or device_mesh in Rushlight")
        self.process_group = _get_default_group() if process_group is None else process_group
        self.module, self.dim = module, dim
        self.parameters_to_ignore = set(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))
        trained = self._trained_parameters()
        if not trained:
            raise RuntimeError(
                "DistributedDataParallel is not needed when a module has no parameter that requires a gradient"
            )
        if any(is_lazy(parameter) for _, parameter in trained):
            raise RuntimeError("Modules with uninitialized parameters can't be used with DistributedDataParallel")
        self.device = trained[0][1].device
        self.device_type = self.device.type
        if device_ids and (len(device_ids) > 1 or self.device_type == "cpu"):
            raise ValueError(
                f"device_ids can name one GPU, on which the module must be, but it is {device_ids} and the module is "
                f"on {self.device}"
            )
        self.device_ids = [as_device(device).index for device in device_ids] if device_ids else None
        self.output_device = output_device if output_device is not None or not self.device_ids else self.device_ids[0]
        self.forward_sync_buffers = (
            broadcast_buffers is not False if forward_sync_buffers is None else forward_sync_buffers
        )
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph
        self.gradient_as_bucket_view = gradient_as_bucket_view
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        # A small first bucket starts the traffic early.
        caps = bucket_cap_mb_list or ([1, 25] if bucket_cap_mb is None else [bucket_cap_mb])
        self._bucket_bytes = [int(cap * _MIB) for cap in caps]
        self.bucket_bytes_cap = self._bucket_bytes[-1]
        self._divides_by_initial_world_size = True
        if init_sync:
            self._check_same_model(trained)
            self._copy_state_from(0, with_buffers=broadcast_buffers is not False or self.forward_sync_buffers)
        self._attach()

    @property
    def broadcast_buffers(self) -> bool:
        return self.forward_sync_buffers

    @broadcast_buffers.setter
    def broadcast_buffers(self, value: bool) -> None:
        self.forward_sync_buffers = value

    @staticmethod
    def _set_params_and_buffers_to_ignore_for_model(
        module: Module, params_and_buffers_to_ignore: Iterable[str]
    ) -> None:
        module._ddp_params_and_buffers_to_ignore = params_and_buffers_to_ignore

    def _trained_parameters(self) -> list[tuple[str, Tensor]]:
        named = self.module.named_parameters()
        return [
            (name, tensor) for name, tensor in named if tensor.requires_grad and name not in self.parameters_to_ignore
        ]

    def _check_same_model(self, trained: Sequence[tuple[str, Tensor]]) -> None:
        own = [f"{tensor.dtype} of shape {list(tensor.shape)} and strides {_strides(tensor)}" for _, tensor in trained]
        first = [own]
        dist.broadcast_object_list(first, group=self.process_group, group_src=0)
        complaints = [None] * dist.get_world_size(self.process_group)
        complaint = None
        for index, (mine, theirs) in enumerate(itertools.zip_longest(own, first[0], fillvalue="missing")):
            if mine != theirs:
                name = trained[index][0] if index < len(trained) else index
                complaint = f"parameter {name} is {mine} on rank {dist.get_rank()}, but {theirs} on the first rank"
                break
        dist.all_gather_object(complaints, complaint, self.process_group)
        for complaint in filter(None, complaints):
            raise RuntimeError(f"DDP expects same model across all ranks, but {complaint}")

    def _copy_state_from(self, source: int, with_buffers: bool = True) -> None:
        _sync_module_states(
            self.module, self.process_group, 250 * _MIB, source, self.parameters_to_ignore, with_buffers
        )

    def _attach(self) -> None:
        from rushlight.nn.parallel._reducer import Reducer

        embeddings = torch.nn.Embedding, torch.nn.EmbeddingBag
        self.reducer = Reducer(
            self._trained_parameters(),
            [layer.weight for layer in self.module.modules() if isinstance(layer, embeddings) and layer.sparse],
            self.process_group,
            self._bucket_bytes,
            self.find_unused_parameters,
            self.static_graph,
            self.gradient_as_bucket_view,
        )
        # A buffer is looked up by name, because forward may replace it.
        self._buffer_places = [
            (layer._buffers, name)
            for prefix, layer in self.module.named_modules()
            for name in layer._buffers
            if f"{prefix}.{name}".lstrip(".") not in self.parameters_to_ignore
        ]

    def __getstate__(self) -> dict[str, Any]:
        if self.process_group is not dist.group.WORLD:
            raise RuntimeError("DDP can be pickled or copied only with the default process group")
        return {name: value for name, value in vars(self).items() if name not in ("process_group", "reducer")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, process_group=_get_default_group())
        self._attach()

    def _set_static_graph(self) -> None:
        self.static_graph, comm_hook = True, self.reducer.comm_hook
        self._attach()
        self.reducer.comm_hook = comm_hook

    def _get_ddp_logging_data(self) -> dict[str, Any]:
        sizes = ", ".join(str(sum(p.nbytes for p in bucket.parameters())) for bucket in self.reducer._buckets)
        return {"world_size": dist.get_world_size(self.process_group), "bucket_sizes": sizes}

    def will_sync_module_buffers(self) -> bool:
        return self.require_forward_param_sync and self.forward_sync_buffers and bool(self._buffer_places)

    def _sync_buffers(self, source: int = 0) -> None:
        buffers = [buffer for table, name in self._buffer_places if (buffer := table.get(name)) is not None]
        _broadcast_coalesced(self.process_group, buffers, 250 * _MIB, source)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        will_reduce = torch.is_grad_enabled() and self.require_backward_grad_sync
        if will_reduce:
            self.reducer.check_finished()
        source, self.reducer.scale = 0, 1.0
        if self._join_config.enable:
            Join.notify_join_context(self)
            source, _, _ = self._plan_step(True, self.will_sync_module_buffers(), will_reduce)
        if self.will_sync_module_buffers():
            self._sync_buffers(source)
        if self.device_ids:
            inputs, kwargs = moved_to(torch.device(self.device_type, self.device_ids[0]), (inputs, kwargs))
        output = self._run_ddp_forward(*inputs, **kwargs)
        self.require_forward_param_sync = torch.is_grad_enabled() and self.require_backward_grad_sync
        if self.require_forward_param_sync:
            self.reducer.prepare_for_backward(_find_tensors(output))
        return output

    def _run_ddp_forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self.module(*inputs, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients of forward passes made within only accumulate. The next step outside averages their sum."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def register_comm_hook(self, state: object, hook: Callable[[Any, Any], Any]) -> None:
        """Replaces the averaging: `hook(state, bucket)` returns a future of the bucket's new contents."""
        if not callable(hook):
            raise TypeError("Communication hook must be callable.")
        if self.reducer.comm_hook is not None:
            raise RuntimeError("register_comm_hook can only be called once.")
        self.reducer.comm_hook = functools.partial(hook, state)

    def join(
        self, divide_by_initial_world_size: bool = True, enable: bool = True, throw_on_early_termination: bool = False
    ) -> Join:
        """A context in which ranks may have different numbers of batches."""
        return Join(
            [self], enable, throw_on_early_termination, divide_by_initial_world_size=divide_by_initial_world_size
        )

    def join_hook(self, **kwargs: Any) -> JoinHook:
        self._divides_by_initial_world_size = kwargs.get("divide_by_initial_world_size", True)
        return _Shadow(self)

    @property
    def join_device(self) -> torch.device:
        return self.device

    @property
    def join_process_group(self) -> Any:
        return self.process_group

    def _plan_step(self, has_data: bool, syncs_buffers: bool = False, reduces: bool = False) -> tuple[int, bool, bool]:
        """Tells ranks without data what the others will do, and picks the last rank that has some."""
        plans = torch.empty(dist.get_world_size(self.process_group), 3, dtype=torch.bool, device="cpu")
        dist.all_gather_single(plans, plans.new_tensor([has_data, syncs_buffers, reduces]), self.process_group)
        active = [rank for rank, plan in enumerate(plans.tolist()) if plan[0]]
        self.reducer.scale = 1.0 if self._divides_by_initial_world_size else len(plans) / len(active)
        return active[-1], bool(plans[active[-1], 1]), bool(plans[active[-1], 2])


def _strides(tensor: Tensor) -> list[int]:
    """Those that decide where a gradient's elements lie in a bucket."""
    packed = torch.empty_like(tensor, device="meta")
    return [stride if size > 1 else 1 for size, stride in zip(packed.shape, packed.stride(), strict=True)]


class _Shadow(JoinHook):
    def __init__(self, model: DistributedDataParallel) -> None:
        self._model = model

    def main_hook(self) -> None:
        source, syncs_buffers, reduces = self._model._plan_step(has_data=False)
        if syncs_buffers:
            self._model._sync_buffers(source)
        if reduces:
            self._model.reducer.shadow_backward()

    def post_hook(self, is_last_joiner: bool) -> None:
        model = self._model
        source, _, _ = model._plan_step(has_data=is_last_joiner)
        model._copy_state_from(source, model.forward_sync_buffers)
        model.require_forward_param_sync = True  # Ranks that stopped at different steps may disagree about it.
