"""Emits each operator's record, and the typed C++ function that calls it."""

from __future__ import annotations

import json
from dataclasses import replace

from . import cpp
from .kernels import MASK_NAMES, Kernels
from .model import Argument, FunctionSchema
from .source import FamilySource
from .table import Entry, Operator

EXPOSURES = {
    "torch": "kInTorch",
    "method": "kAsMethod",
    "nn": "kInNn",
    "linalg": "kInLinalg",
    "special": "kInSpecial",
    "fft": "kInFft",
}
FORMS = ("conjugate", "negative", "reversed", "misaligned")


def boxed_default(source: FamilySource, argument: Argument) -> str | None:
    if argument.default in (None, "None"):
        return None
    element = cpp.element_type(argument)
    if argument.type.is_list_like():
        items = cpp.default_items(argument)
        array = source.constant(f"{element}[]", "list", "{" + ", ".join(items) + "}") if items else ""
        return f"Span<{element}>({array})"
    value = str(cpp.default_value(argument))
    return source.constant("Scalar", "number", value) if element == "Scalar" else f"static_cast<{element}>({value})"


def argument_table(source: FamilySource, operator: Operator) -> str | None:
    takes_numbers = operator.entry.flag("numbers")
    rows = [
        cpp.braced(
            name=f'"{argument.name}"',
            type=f"ArgumentType::{cpp.argument_type(argument)}",
            is_optional=argument.type.is_nullable(),
            is_keyword_only=argument.keyword_only,
            has_default=argument.default is not None,
            takes_number=takes_numbers
            and argument.type.is_tensor_like()
            and not argument.is_write
            and argument.name not in MASK_NAMES,
            list_size=cpp.list_size(argument),
            default_value=boxed_default(source, argument),
        )
        for argument in operator.schema.arguments
    ]
    return source.constant("Argument[]", "arguments", "{\n    " + ",\n    ".join(rows) + "}") if rows else None


def unresolved_forms(entry: Entry) -> list[str]:
    """The forms of tensor that must be copied before the entry's kernel sees them."""
    default = "all" if entry.is_view else "reversed, misaligned" if entry.implementation == "formula" else ""
    accepted = entry.words("accepts", default, (*FORMS, "all"))
    return [] if "all" in accepted else [f"keys::k{form.capitalize()}" for form in FORMS if form not in accepted]


def return_kind(schema: FunctionSchema) -> str:
    if len(schema.returns) != 1:
        return "Tuple" if schema.returns else "None"
    kind = cpp.argument_type(schema.returns[0])
    return kind if kind in ("Tensor", "TensorList", "DType") else "Number"


def kernel_fields(operator: Operator, kernels: Kernels) -> dict[str, str | None]:
    cpu, meta = kernels.cpu, kernels.meta
    if operator.is_alias:
        cpu, meta = "alias_kernel", None
    elif operator.origin and not kernels.serves_variants:
        cpu = meta = "relayout_kernel" if operator.entry.is_view and operator.schema.is_inplace else "copying_kernel"
    return {"kernel": cpu, "meta_kernel": meta}


def emit_operator(
    source: FamilySource, operator: Operator, kernels: Kernels, derivative: str | None, origin: str | None
) -> str:
    """Defines the operator's record and returns its name."""
    schema, entry = operator.schema, operator.entry
    versioned = [i for i, argument in enumerate(schema.arguments) if argument.is_write]
    is_view = entry.is_view and not versioned
    layers: list[str] = []
    required = "keys::kTracking" if entry.flag("whole") else None  # For a composite, any layer marks it.
    if entry.implementation != "composite" and not operator.is_alias:
        layers += ["keys::kPython", *unresolved_forms(entry)]
        if entry.implementation not in ("primitive", "python"):
            layers.append("keys::kBackends")
        if versioned or (entry.keys.get("derivative") != "none" and not kernels.is_predicate):
            # A view's tangent is the same view of its base's.
            layers.append("keys::kAutograd" if is_view else "keys::kDifferentiation")
        if versioned or (is_view and entry.keys.get("derivative") != "none"):
            required = "keys::kTracking"
            layers.append(required)

    options = cpp.options_position(schema)
    variant = "Out" if schema.out_arguments else "InPlace" if schema.is_inplace else None
    names = " ".join(value.name for value in schema.returns)
    fields = cpp.braced(
        tensor_arguments=cpp.bit_set(i for i, a in enumerate(schema.arguments) if a.type.is_tensor_like()),
        versioned_arguments=cpp.bit_set(versioned),
        written_arguments=cpp.bit_set([*versioned, *map(schema.position, entry.words("writes"))]),
        layers=" | ".join(layers),
        required_layers=required,
        device_argument=options is not None and options + 2,
        variant=variant and f"Variant::{variant}",
        return_type=f"ReturnType::{return_kind(schema)}",
        return_count=len(schema.returns),
        is_view=is_view,
        returns_written=schema.returns_written,
        exposure=" | ".join(flag for place, flag in EXPOSURES.items() if place in operator.exposure),
        **kernel_fields(operator, kernels),
        name=f'"{schema.name}"',
        overload=f'"{schema.overload}"',
        schema=json.dumps(str(schema)),
        arguments=argument_table(source, operator),
        return_names=schema.returns_named_tuple and f'"{names}"',
        origin=origin and f"&{origin}",
        structured=kernels.structured,
        elementwise=kernels.elementwise,
        derivative=derivative and f"&{derivative}",
        python_kernel="python" in entry.keys and json.dumps(entry.keys["python"]),
    )
    return source.constant("Operator", schema.full_name, fields)


def function_name(schema: FunctionSchema) -> str:
    return f"{schema.name}_out" if schema.out_arguments else schema.name


def typed_function(
    schema: FunctionSchema, record: str, taken: set[tuple[str, ...]]
) -> tuple[tuple[str, ...], str, str]:
    """The C++ function's identity among overloads, its declaration and its definition."""
    parameters = cpp.parameters(schema)
    ordered = sorted(parameters, key=lambda parameter: parameter.argument not in schema.out_arguments)
    returns = cpp.return_type(schema)
    boxed = f"({record}, {{{', '.join(parameter.boxed for parameter in parameters)}}})"
    call = f"call_for_results{boxed}"
    bodies = {
        "void": f"{call};",
        "Tensor": f"return call_for_tensor{boxed};",
        "TensorList": f"return {call}.tensors;",
        "Scalar": f"return {call}.number;",
        "double": f"return {call}.number.real();",
    }
    if returns.startswith("Tensors<"):
        body = f"return call_for_tuple<{len(schema.returns)}>{boxed};"
    else:
        body = bodies.get(returns, f"return static_cast<{returns}>({call}.number.to_int());")
    if schema.returns_written and len(schema.returns) == 1:
        returns, body = "const Tensor&", f"{body} return {ordered[0].name};"
    name = function_name(schema)
    identity = (name, *(parameter.type for parameter in ordered))
    # A default is dropped where leaving the argument out would spell an earlier overload, as in all(self).
    required = max((count + 1 for count in range(len(ordered)) if identity[: count + 1] in taken), default=0)
    declared = [replace(parameter, default=None) for parameter in ordered[:required]] + ordered[required:]
    declaration = f"{returns} {name}({cpp.declare(declared, with_defaults=True)});"
    return identity, declaration, f"{returns} {name}({cpp.declare(ordered)}) {{ {body} }}"
