"""The names that exist only so that libraries can be imported, and only after `install()`.

Each is a class, so it can appear in annotations, in `isinstance` and as a base. Calling it raises NotImplementedError.
"""

from __future__ import annotations

from importlib import import_module
from importlib.machinery import ModuleSpec

from rushlight.compat.names import is_within, to_torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

_FSDP = (
    "BackwardPrefetch CPUOffload FullStateDictConfig FullyShardedDataParallel MixedPrecision ShardingStrategy "
    "StateDictType"
)
_QUANTIZATION = "convert fuse_modules get_default_qconfig prepare prepare_qat quantize_dynamic"

# A module that is named here and does not exist is made up, with its parents.
PLACEHOLDERS = {
    "torch": "PyTorchFileReader SymBool SymFloat SymInt",
    "torch._C._distributed_c10d": "Reducer",
    "torch._dynamo.utils": "is_compile_supported",
    "torch._higher_order_ops.associative_scan": "associative_scan",
    "torch._subclasses": "FakeTensor",
    "torch.ao.quantization": _QUANTIZATION,
    "torch.distributed": "DeviceMesh ProcessGroupGloo ProcessGroupNCCL init_device_mesh",
    "torch.distributed._composable.fsdp": "fully_shard",
    "torch.distributed._functional_collectives": "AsyncCollectiveTensor all_to_all_single_autograd wait_tensor",
    "torch.distributed._tensor": "DTensor",
    "torch.distributed.algorithms.ddp_comm_hooks.post_localSGD_hook": "PostLocalSGDState post_localSGD_hook",
    "torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook": "PowerSGDState batched_powerSGD_hook powerSGD_hook",
    "torch.distributed.device_mesh": "DeviceMesh init_device_mesh",
    "torch.distributed.fsdp": f"{_FSDP} CPUOffloadPolicy FSDPModule MixedPrecisionPolicy OffloadPolicy fully_shard",
    "torch.distributed.fsdp.fully_sharded_data_parallel": _FSDP,
    "torch.distributed.fsdp.wrap": "ModuleWrapPolicy size_based_auto_wrap_policy transformer_auto_wrap_policy",
    "torch.distributed.optim": "DistributedOptimizer PostLocalSGDOptimizer",
    "torch.distributed.tensor": "DTensor DeviceMesh Partial Placement Replicate Shard distribute_tensor",
    "torch.distributed.tensor._utils": "compute_local_shape_and_global_offset",
    "torch.distributed.tensor.device_mesh": "DeviceMesh",
    "torch.distributed.tensor.placement_types": "Partial Placement Replicate Shard _StridedShard",
    "torch.fx": "Graph GraphModule Interpreter Node Proxy Tracer symbolic_trace",
    "torch.fx.graph_module": "_CodeOnlyModule _USER_PRESERVED_ATTRIBUTES_KEY _copy_attr",
    "torch.fx.node": "Node Target",
    "torch.fx.proxy": "Proxy",
    "torch.nn.parallel": "gather parallel_apply replicate scatter",
    "torch.nn.parallel._functions": "Broadcast Gather ReduceAddCoalesced Scatter",
    "torch.nn.parallel.scatter_gather": "gather scatter scatter_kwargs",
    "torch.onnx": "export",
    "torch.onnx.symbolic_opset11": "",
    "torch.quantization": _QUANTIZATION,
    "torch.utils.cpp_extension": "BuildExtension CUDAExtension CppExtension load load_inline",
    "torch.utils.data": "IterDataPipe MapDataPipe",
}
# Libraries make these as they load, to describe how a DTensor would be laid out. An instance holds nothing.
INSTANTIABLE = ("Partial", "Replicate", "Shard")
# These do nothing but describe the operators of an extension that is linked to libtorch, and fail without it.
EMPTIED_MODULES = ("torchvision._autograd_registrations", "torchvision._meta_registrations")


class Placeholder:
    _full_name = ""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls.__name__ in INSTANTIABLE:
            return super().__new__(cls)
        raise NotImplementedError(
            f"Rushlight does not implement {cls._full_name}; the name exists only so that libraries can be imported"
        )


def _is_listed(module_name: str) -> bool:
    return any(is_within(listed, module_name) for listed in PLACEHOLDERS)


def find_spec(name: str) -> ModuleSpec | None:
    if not _is_listed(to_torch(name)) and name not in EMPTIED_MODULES:
        return None
    return ModuleSpec(name, _EmptyLoader(), origin="placeholder", is_package=True)  # type: ignore[arg-type]


class _EmptyLoader:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == "torchvision._meta_registrations":
            import warnings

            warnings.warn(
                "torchvision's extension is linked to libtorch, so it cannot load on Rushlight. Models and transforms "
                "work; its compiled operators (nms, roi_align) and image decoders do not.",
                stacklevel=1,
            )


def attach(module: ModuleType) -> None:
    """Makes the module's placeholders appear on first use. A real name always wins."""
    module_name = to_torch(module.__name__)
    if not _is_listed(module_name):
        return
    namespace = vars(module)
    find_real = namespace.get("__getattr__")

    def find(name: str) -> Any:
        full_name = f"{module_name}.{name}"
        if find_real is not None:
            try:
                return find_real(name)
            except AttributeError as error:
                if name not in str(error):  # A fault in a module that was loading, and not a missing name.
                    raise
        if name in PLACEHOLDERS.get(module_name, "").split():
            placeholder = type(name, (Placeholder,), {"__module__": module_name, "_full_name": full_name})
            return namespace.setdefault(name, placeholder)
        if _is_listed(full_name):
            return import_module(f"{module.__name__}.{name}")
        raise AttributeError(f"module {module_name!r} has no attribute {name!r}", name=name, obj=module)

    namespace["__getattr__"] = find
    if any(listed.startswith(module_name + ".") for listed in PLACEHOLDERS):
        namespace.setdefault("__path__", [])  # Only a package can have submodules.
