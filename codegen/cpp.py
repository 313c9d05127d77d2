"""How schemas are spelled in C++: types, default values, and the way into and out of a boxed call."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from .model import Argument, FunctionSchema, TableError, split_commas

BANNER = "// Generated from the operator table. Do not edit.\n"

# For each schema type: its C++ type and its ArgumentType.
TYPES = {
    "Tensor": ("Tensor", "Tensor"),
    "Scalar": ("Scalar", "Scalar"),
    "int": ("int64_t", "Int"),
    "SymInt": ("int64_t", "Int"),
    "DeviceIndex": ("int64_t", "Int"),
    "float": ("double", "Float"),
    "bool": ("bool", "Bool"),
    "SymBool": ("bool", "Bool"),
    "str": ("std::string_view", "String"),
    "ScalarType": ("DType", "DType"),
    "Device": ("Device", "Device"),
    "Layout": ("LayoutKind", "Layout"),
    "MemoryFormat": ("MemoryFormat", "MemoryFormat"),
    "Generator": ("Generator*", "Generator"),
    "Storage": ("Storage", "Storage"),
}
NAMED_DEFAULTS = {
    "True": "true",
    "False": "false",
    "Mean": "1",
    "contiguous_format": "MemoryFormat::Contiguous",
    "strided": "LayoutKind::Strided",
    "long": "DType::Int64",
    "float": "DType::Float32",
}
OPTION_NAMES = ("dtype", "layout", "device", "pin_memory")


def element_type(argument: Argument) -> str:
    return TYPES[argument.type.base_name][0]


def list_size(argument: Argument) -> int:
    match = re.search(r"\[(\d+)\]", str(argument.type))
    return int(match[1]) if match else 0


def argument_type(argument: Argument) -> str:
    if str(argument.type) == "Tensor?[]":
        return "OptionalTensorList"
    return TYPES[argument.type.base_name][1] + "List" * argument.type.is_list_like()


def parameter_type(argument: Argument) -> str:
    element, is_optional = element_type(argument), argument.type.is_nullable()
    if argument.type.is_list_like():
        span = {"int64_t": "IntSpan", "Tensor": "TensorSpan"}.get(element, f"Span<{element}>")
        return f"Optional{span}" if is_optional and element != "Tensor" else span
    if is_optional and element not in ("Tensor", "Generator*"):
        return "const std::optional<Scalar>&" if element == "Scalar" else f"std::optional<{element}>"
    return f"const {element}&" if element in ("Tensor", "Scalar", "Storage") else element


def literal(text: str) -> str:
    if text[0] in "'\"":
        return json.dumps(text[1:-1])
    if text in NAMED_DEFAULTS or re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", text):
        return NAMED_DEFAULTS.get(text, text)
    raise TableError(f"cannot read the default value {text}")


def default_items(argument: Argument) -> list[str]:
    """The items of a list's default value. One int stands for as many as the list has."""
    text = argument.default or "[]"
    items = split_commas(text[1:-1]) if text.startswith("[") else [text] * max(list_size(argument), 1)
    return [literal(item) for item in items]


def default_value(argument: Argument) -> str | None:
    if argument.default is None:
        return None
    if argument.default == "None":
        return "{}"
    return "{" + ", ".join(default_items(argument)) + "}" if argument.type.is_list_like() else literal(argument.default)


def unbox(argument: Argument, value: str) -> str:
    element, is_optional = element_type(argument), argument.type.is_nullable()
    if element == "Tensor":
        reader = "tensors" if argument.type.is_list_like() else "optional_tensor" if is_optional else "tensor"
    elif argument.type.is_list_like():
        reader = f"{'optional_list' if is_optional else 'list'}<{element}>"
    else:
        special = {"Generator*": "generator", "Storage": "storage"}
        reader = special.get(element, f"{'optional' if is_optional else 'get'}<{element}>")
    return f"{value}.{reader}()"


@dataclass(frozen=True)
class Parameter:
    """A parameter of a C++ function: one argument of the schema, or its four tensor options."""

    name: str
    type: str
    default: str | None
    position: int
    argument: Argument | None

    @property
    def boxed(self) -> str:
        return self.name if self.argument else "options.dtype, Value(), options.device, Value()"

    def unboxed(self, values: str) -> str:
        if self.argument is None:
            return f"unbox_options({values} + {self.position})"
        return unbox(self.argument, f"{values}[{self.position}]")


def options_position(schema: FunctionSchema) -> int | None:
    names = tuple(argument.name for argument in schema.arguments)
    return next((i for i in range(len(names)) if names[i : i + 4] == OPTION_NAMES), None)


def parameters(schema: FunctionSchema) -> list[Parameter]:
    options = options_position(schema)
    result = []
    for position, argument in enumerate(schema.arguments):
        if position == options:
            result.append(Parameter("options", "const TensorOptions&", "{}", position, None))
        elif options is None or not options < position < options + 4:
            result.append(
                Parameter(argument.name, parameter_type(argument), default_value(argument), position, argument)
            )
    return result


def return_type(schema: FunctionSchema) -> str:
    """What the operator returns besides the arguments that it writes."""
    if not schema.returns or schema.returns_written:
        return "void"
    if len(schema.returns) > 1:
        if not all(value.type.is_tensor_like() and not value.type.is_list_like() for value in schema.returns):
            raise TableError("several results must all be tensors")
        return f"Tensors<{len(schema.returns)}>"
    return "TensorList" if schema.returns[0].type.is_list_like() else element_type(schema.returns[0])


def declare(items: Iterable[Parameter], with_defaults: bool = False) -> str:
    declared: list[str] = []
    for item in reversed(list(items)):
        with_defaults = with_defaults and item.default is not None
        declared.insert(0, f"{item.type} {item.name}" + (f" = {item.default}" if with_defaults else ""))
    return ", ".join(declared)


def variables(expression: str) -> set[str]:
    """The names in a C++ expression that are neither members, qualified, nor called."""
    return set(re.findall(r"(?<![\w.])(?<!::)(?<!->)([A-Za-z_]\w*)\b(?!\(|::)", re.sub(r'"[^"]*"', "", expression)))


def called_functions(code: str) -> set[str]:
    return set(re.findall(r"(?<![\w.])(?<!impl::)(?<!cpu::)(?<!std::)([A-Za-z_]\w*)\(", code))


def bit_set(positions: Iterable[int]) -> str:
    return hex(sum(1 << position for position in set(positions)))


def braced(**fields: object) -> str:
    """A designated initialiser, without the fields that keep their default."""
    spelled = {name: "true" if value is True else value for name, value in fields.items()}
    return "{" + ", ".join(f".{name} = {value}" for name, value in spelled.items() if value and value != "0x0") + "}"
