"""The generated code of one structured group by itself, piece by piece. It comes from the build's own emitters."""

from __future__ import annotations

from contextlib import AbstractContextManager

from .kernels import emit_kernels, numeric_arguments
from .long_form import BackendIndex, formula_name, shorten
from .model import DispatchKey, FunctionSchema, NativeFunctionsGroup, UfuncKey, located, require
from .source import FamilySource
from .table import Entry

NUMBER_OPERANDS = {UfuncKey.CUDAFunctorOnSelf: 1, UfuncKey.CUDAFunctorOnOther: 0}


def locate(group: NativeFunctionsGroup) -> AbstractContextManager[None]:
    return located(f"{group.out.where}: {group.out.func.full_name}")


def emit(group: NativeFunctionsGroup) -> FamilySource:
    source = FamilySource(group.functional.func.name)
    with locate(group):
        emit_kernels(source, Entry(group.functional.func, shorten(group), group.out.where))
    return source


def compute_meta_function_declaration(group: NativeFunctionsGroup) -> str | None:
    """The declarations of the shape rule and the check. A ufunc's shapes come from the element-wise driver."""
    return None if group.out.ufunc_inner_loop else "\n".join(emit(group).declarations["impl"])


def compute_native_function_declaration(group: NativeFunctionsGroup, index: BackendIndex) -> list[str]:
    """The declaration of the kernel that somebody must write for this back end. A ufunc needs none."""
    kernel = index.kernels.get(group.out.func.full_name)
    if kernel is None:
        return []
    on_cpu = group.out.dispatch[DispatchKey.CPU]
    return [line.replace(f" {on_cpu}(", f" {kernel}(", 1) for line in emit(group).declarations["cpu"]]


def compute_ufunc_cpu(group: NativeFunctionsGroup) -> str:
    """The records from which the element-wise driver runs the ufunc."""
    return "\n".join(emit(group).definitions)


def compute_ufunc_cpu_kernel(group: NativeFunctionsGroup) -> str:
    """The inner loops, which are compiled once for each instruction set."""
    return ",\n".join(emit(group).loops)


def compute_ufunc_cuda(group: NativeFunctionsGroup) -> str:
    """Kernel templates for packed operands. A binary ufunc gets two more, in which one operand is a number."""
    schema, loops = group.functional.func, group.out.ufunc_inner_loop
    tensors = [argument.name for argument in schema.arguments if argument.type.is_tensor_like()]
    general = loops.get(UfuncKey.CUDAFunctor) or loops.get(UfuncKey.Generic) or loops.get(UfuncKey.ScalarOnly)
    with locate(group):
        for key in NUMBER_OPERANDS:
            require(key not in loops or len(tensors) == 2, f"cannot use {key.name} on non-binary function")
    kernels = [cuda_kernel(schema, "", general.name, tensors)] if general else []
    for key, number in NUMBER_OPERANDS.items() if len(tensors) == 2 else ():
        if loop := loops.get(key, general):
            walked = tensors[1 - number]
            kernels.append(cuda_kernel(schema, f"_on_{walked}", loop.name, [walked]))
    return "\n".join(kernels)


def cuda_kernel(schema: FunctionSchema, suffix: str, ufunc_name: str, walked: list[str]) -> str:
    operands = numeric_arguments(schema)
    parameters = ", ".join(f"const T* {name}" if name in walked else f"T {name}" for name in operands)
    values = ", ".join(f"{name}[i]" if name in walked else name for name in operands)
    return (
        "template <class T>\n"
        f"__global__ void {schema.full_name.replace('.', '_')}{suffix}_kernel(T* out, {parameters}, int64_t count) {{\n"
        "  const int64_t step = int64_t{gridDim.x} * blockDim.x;\n"
        "  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += step) {\n"
        f"    out[i] = formulas::{formula_name(ufunc_name)}::forward({values});\n"
        "  }\n"
        "}\n"
    )
