"""Connects the functions and expressions that an entry names to the boxed calling convention."""

from __future__ import annotations

import re
from dataclasses import dataclass

from . import cpp
from .model import FunctionSchema, parse_with, require, split_commas
from .source import FamilySource
from .table import Entry

DTYPE_KINDS = {
    "bool": "kBoolTypes",
    "integer": "kIntegerTypes",
    "floating": "kFloatingTypes",
    "complex": "kComplexTypes",
    "float8": "kFloat8Types",
}
PROMOTIONS = {
    "common": "Common",
    "float": "Float",
    "bool": "Predicate",
    "self": "Self",
    "real": "Real",
    "float real": "FloatReal",
    "complex": "Complex",
}
MASK_NAMES = ("condition", "mask")
PROMOTED_SCALAR_NAMES = ("self", "other", "exponent", "min", "max")
KERNEL_PARAMETERS = "const Operator&, const Value* boxed, Results& results"
FILL_PARAMETERS = "const Value* boxed, const Tensor* outputs"


@dataclass
class Kernels:
    """What the Operator of an entry, and those of its variants, point to."""

    cpu: str
    meta: str | None = None
    serves_variants: bool = False  # Otherwise a variant calls the functional operator and copies its result.
    structured: str | None = None
    elementwise: str | None = None
    is_predicate: bool = False


def dtype_set(kinds: list[str]) -> str:
    for kind in kinds:
        require(kind in DTYPE_KINDS, f"the kinds of dtype are {', '.join(DTYPE_KINDS)}, not {kind!r}")
    return " | ".join(DTYPE_KINDS[kind] for kind in kinds)


def evaluate(source: FamilySource, entry: Entry, key: str, returns: str) -> tuple[list[str], str]:
    """The statements and the final expression that run `key`, which is a function's name or an expression."""
    text, parameters = entry.keys[key], cpp.parameters(entry.schema)
    if re.fullmatch(r"\w+", text) and text not in (parameter.name for parameter in parameters):
        namespace = "cpu" if key == "cpu" else "impl"
        source.declare(namespace, f"{returns} {text}({cpp.declare(parameters)});")
        return [], f"{namespace}::{text}({', '.join(parameter.unboxed('boxed') for parameter in parameters)})"
    source.expressions.append(text)
    used = [parameter for parameter in parameters if parameter.name in cpp.variables(text)]
    return [f"{parameter.type} {parameter.name} = {parameter.unboxed('boxed')};" for parameter in used], text


def hook(source: FamilySource, entry: Entry, key: str, returns: str) -> str | None:
    """A `check` or a `choose`: a function of all the arguments, or of those that it lists."""
    if key not in entry.keys:
        return None
    match = parse_with(r"(\w+)(?:\((.*)\))?", entry.keys[key], "a function, with or without a list of arguments")
    parameters = {parameter.name: parameter for parameter in cpp.parameters(entry.schema)}
    declared, passed = [], []
    for word in parameters if match[2] is None else split_commas(match[2]):
        require(word.lstrip("?") in parameters, f"there is no argument named {word!r}")
        parameter = parameters[word.lstrip("?")]
        value = f"boxed[{parameter.position}]"
        may_be_number = entry.implementation == "formula" and parameter.type == "const Tensor&"
        declared.append(f"{'const Value&' if word.startswith('?') else parameter.type} {parameter.name}")
        passed.append(
            value if word.startswith("?") else f"AsTensor({value})" if may_be_number else parameter.unboxed("boxed")
        )
    source.declare("impl", f"{returns} {match[1]}({', '.join(declared)});")
    call = f"return impl::{match[1]}({', '.join(passed)});"
    return source.function(returns, f"{entry.schema.full_name}_{key}", "const Value* boxed", [call])


def boxed_function(source: FamilySource, entry: Entry) -> str:
    """A kernel that calls a function or an expression with the operator's own signature."""
    if entry.implementation == "python":
        return "python_kernel"
    returns = cpp.return_type(entry.schema)
    statements, expression = evaluate(source, entry, entry.implementation, returns)
    if entry.implementation == "primitive" and not entry.is_view:
        statements.insert(0, "const SuppressLayers opaque;")
    if entry.implementation == "cpu":
        statements.insert(0, "const Immediately at_once;")
    statements.append(f"{expression};" if returns == "void" else f"results.add({returns}({expression}));")
    return source.function("void", f"{entry.schema.full_name}_boxed", KERNEL_PARAMETERS, statements)


def shape_rule(source: FamilySource, entry: Entry) -> str:
    count = len(entry.schema.returns)
    returns = "TensorSpec" if count == 1 else f"TensorSpecs<{count}>"
    statements, expression = evaluate(source, entry, "shape", returns)
    statements.append(f"store_specs({returns}({expression}), specs);")
    parameters = "const Value* boxed, TensorSpec* specs"
    return source.function("void", f"{entry.schema.full_name}_rule", parameters, statements)


def kernel_signature(entry: Entry) -> tuple[str, str]:
    """The parameters of the entry's kernel on any device, and the arguments that a boxed call passes to them."""
    parameters, count = cpp.parameters(entry.schema), len(entry.schema.returns) if entry.fills else 0
    outputs = ["const Tensor& out"] if count == 1 else [f"const Tensor& out{i}" for i in range(count)]
    passed = [parameter.unboxed("boxed") for parameter in parameters] + [f"outputs[{i}]" for i in range(count)]
    return ", ".join([cpp.declare(parameters), *outputs]), ", ".join(passed)


def filling_kernel(source: FamilySource, entry: Entry) -> str:
    name, (declared, passed) = entry.keys["cpu"], kernel_signature(entry)
    source.declare("cpu", f"void {name}({declared});")
    return source.function("void", f"{entry.schema.full_name}_fill", FILL_PARAMETERS, [f"cpu::{name}({passed});"])


def numeric_arguments(schema: FunctionSchema) -> list[str]:
    """The operands of a formula that does not list them."""
    return [a.name for a in schema.arguments if cpp.argument_type(a) in ("Tensor", "Scalar", "Float", "Int")]


def formula(source: FamilySource, entry: Entry, text: str) -> tuple[str, str]:
    """A Formula's initialiser, and its promotion."""
    match = parse_with(r"([\w<>:, ]+?)(?:\((.*)\))? on ([\w, ]+?)(?: -> ([\w ]+))?", text, "a formula")
    schema, promotion, dtypes = entry.schema, match[4] or "common", dtype_set(split_commas(match[3]))
    require(promotion in PROMOTIONS, f"the promotions are {', '.join(PROMOTIONS)}, not {promotion!r}")
    operands = []
    for name in numeric_arguments(schema) if match[2] is None else split_commas(match[2]):
        is_tensor = schema.arguments[schema.position(name)].type.is_tensor_like()
        role = "Promoted" if is_tensor or name in PROMOTED_SCALAR_NAMES else "Parameter"
        role = "Mask" if name in MASK_NAMES else "Bound" if name in ("min", "max") else role
        operands.append(f"{{{schema.position(name)}, OperandRole::{role}}}")
    loops = f"make_elementwise_loops<formulas::{match[1]}, compute_types({dtypes}).bits>()"
    if loops not in source.loops:
        source.loops.append(loops)
    return promotion, cpp.braced(
        operands=source.constant("Operand[]", "operands", "{" + ", ".join(operands) + "}"),
        dtypes=dtypes,
        rule=f"PromotionRule::{PROMOTIONS[promotion]}",
        loops=f"RUSH_LOOPS({source.name}_loops, {source.loops.index(loops)})",
        name=f'"{match[1]}"',
    )


def elementwise_kernels(source: FamilySource, entry: Entry) -> Kernels:
    texts = entry.keys["formula"] if isinstance(entry.keys["formula"], list) else [entry.keys["formula"]]
    require(len(texts) == 1 or "choose" in entry.keys, "a list of formulas needs `choose`")
    promotions, formulas = zip(*(formula(source, entry, text) for text in texts), strict=True)
    name = entry.schema.full_name
    fields = cpp.braced(
        formulas=source.constant("Formula[]", f"{name}_formulas", "{" + ", ".join(formulas) + "}"),
        check=hook(source, entry, "check", "void"),
        choose=hook(source, entry, "choose", "int"),
    )
    elementwise = source.constant("Elementwise", f"{name}_elementwise", fields)
    is_predicate = set(promotions) == {"bool"}
    return Kernels("cpu::elementwise_kernel", "elementwise_meta", True, None, f"&{elementwise}", is_predicate)


def emit_kernels(source: FamilySource, entry: Entry) -> Kernels:
    if entry.implementation == "formula":
        return elementwise_kernels(source, entry)
    schema, fills = entry.schema, entry.fills
    if entry.implementation != "cpu" and not entry.keys.keys() & {"check", "widen", "dtypes"}:
        return Kernels(boxed_function(source, entry))

    contiguous = entry.words("contiguous")
    if contiguous == ["all"]:
        contiguous = [argument.name for argument in schema.arguments if argument.type.is_tensor_like()]
    fields = cpp.braced(
        check=hook(source, entry, "check", "void"),
        shape="shape" in entry.keys and shape_rule(source, entry),
        fill=fills and filling_kernel(source, entry),
        function=not fills and boxed_function(source, entry),
        dtypes=dtype_set(entry.words("dtypes")),
        contiguous=cpp.bit_set(map(schema.position, contiguous)),
        widens=entry.flag("widen"),
        updates=entry.flag("updates"),
        defers=entry.flag("defers"),
    )
    structured = "&" + source.constant("Structured", f"{schema.full_name}_structured", fields)
    if fills:
        return Kernels("structured_kernel", "structured_kernel", True, structured)
    only_writes = entry.implementation == "cpu" and cpp.return_type(schema) == "void"
    return Kernels("prepared_kernel", "checking_kernel" if only_writes else None, False, structured)
