"""Turns an entry's gradient expressions into functions, and works out what each needs to have saved."""

from __future__ import annotations

import re

from . import cpp
from .kernels import evaluate
from .model import require, split_commas
from .source import FamilySource
from .table import Entry

FACTS = (
    "sizes size strides stride storage_offset dim numel dtype device options layout "
    "is_complex is_floating_point is_contiguous is_conj is_neg lazy_bits".split()
)


def result_names(entry: Entry) -> dict[str, int]:
    returns, taken = entry.schema.returns, {argument.name for argument in entry.schema.arguments}
    names = {"result": 0} if len(returns) == 1 else {f"result{i}": i for i in range(len(returns))}
    return names | {value.name: i for i, value in enumerate(returns) if value.name and value.name not in taken}


def gradient_formula(source: FamilySource, entry: Entry, inputs: list[int], expression: str) -> str:
    schema = entry.schema
    statements, saved, described, saved_results = [], [], [], []

    for position, argument in enumerate(schema.arguments):
        if not argument.type.is_tensor_like():
            continue
        start, info = rf"(?<![\w.:]){argument.name}\.", f"{argument.name}_info"
        expression = re.sub(start + r"info\(\)", info, expression)
        expression = re.sub(start + rf"({'|'.join(FACTS)})\(", rf"{info}.\1(", expression)
        expression = re.sub(start + r"defined\(\)", f"!call.arguments[{position}].is_none()", expression)
        if info in cpp.variables(expression):
            described.append(position)
            reader = "infos" if argument.type.is_list_like() else "info"
            statements.append(f"const auto& {info} = call.{reader}({position});")

    used = cpp.variables(expression)
    for parameter in cpp.parameters(schema):
        if parameter.name not in used:
            continue
        if parameter.argument and parameter.argument.type.is_tensor_like():
            saved.append(parameter.position)
            reader = "tensors" if parameter.argument.type.is_list_like() else "tensor"
            statements.append(f"const auto {parameter.name} = call.{reader}({parameter.position});")
        else:
            statements.append(f"{parameter.type} {parameter.name} = {parameter.unboxed('call.arguments')};")
    for name, index in result_names(entry).items():
        if name in used:
            saved_results.append(index)
            reader = "results()" if schema.returns[index].type.is_list_like() else f"result({index})"
            statements.append(f"const auto {name} = call.{reader};")

    gradients = {f"grad{i}": f"call.grads[{i}]" for i in range(len(schema.returns))} | {"grads": "call.grads"}
    statements += [f"const auto& {name} = {value};" for name, value in gradients.items() if name in used]
    if "grad" in used and "grad" not in (argument.name for argument in schema.arguments):
        guard = [] if used & gradients.keys() else ["if (!grad.defined()) return;"]
        statements = ["const Tensor& grad = call.first_grad();", *guard, *statements]
    if "grad_input_mask" in used:
        statements.append(f"const bool wanted[] = {{{', '.join(f'call.needs({i})' for i in inputs)}}};")
        statements.append("const Span<bool> grad_input_mask = wanted;")

    if len(inputs) == 1:
        statements.append(f"call.set({inputs[0]}, {expression});")
    else:
        statements.append(f"Tensors<{len(inputs)}> computed = {expression};")
        statements += [f"call.set({position}, std::move(computed[{i}]));" for i, position in enumerate(inputs)]
    source.expressions.append(expression)
    hint = f"{schema.full_name}_gradient_of_{schema.arguments[inputs[0]].name}"
    return cpp.braced(
        inputs=cpp.bit_set(inputs),
        saved_arguments=cpp.bit_set(saved),
        described_arguments=cpp.bit_set(described),
        saved_results=cpp.bit_set(saved_results),
        compute=source.function("void", hint, "BackwardCall& call", statements),
    )


def emit_derivative(source: FamilySource, entry: Entry, overload_number: int) -> str:
    """Defines the entry's Derivative and returns its name. It has no formulas if the entry gives none."""
    schema, table = entry.schema, entry.keys.get("derivative", {})
    tensors = {i for i, argument in enumerate(schema.arguments) if argument.type.is_tensor_like()}
    if table == "none":
        table, tensors = {}, set()
    require(isinstance(table, dict), "`derivative` is `none`, or an expression for each argument")
    formulas = []
    for names, expression in table.items():
        inputs = [schema.position(name) for name in split_commas(names)]
        require(tensors.issuperset(inputs), f"only tensors have gradients, and {names} is not one")
        if expression == "none":
            tensors.difference_update(inputs)
        else:
            formulas.append(gradient_formula(source, entry, inputs, expression))

    results = result_names(entry)
    differentiable = [results[name] for name in entry.words("differentiable", allowed=tuple(results))]
    node = "".join(word.title() for word in schema.name.split("_")) + f"Backward{overload_number}"
    chooser = None
    if '"' in entry.keys.get("node", ""):
        statements, expression = evaluate(source, entry, "node", "const char*")
        statements.append(f"return {expression};")
        chooser = source.function("const char*", f"{schema.full_name}_node", "const Value* boxed", statements)
    listed = "{" + ", ".join(formulas) + "}"
    fields = cpp.braced(
        node_name=f'"{node if chooser else entry.keys.get("node", node)}"',
        choose_name=chooser,
        formulas=formulas and source.constant("GradientFormula[]", f"{schema.full_name}_gradients", listed),
        arguments=cpp.bit_set(tensors),
        results=cpp.bit_set(differentiable),
    )
    return source.constant("Derivative", f"{schema.full_name}_derivative", fields)
