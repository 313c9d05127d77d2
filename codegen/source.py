"""The generated text of one family, as its emitters build it up."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from itertools import count


@dataclass
class FamilySource:
    name: str
    definitions: list[str] = field(default_factory=list)  # Private to the family's source file.
    declarations: dict[str, list[str]] = field(default_factory=lambda: {"impl": [], "cpu": []})
    expressions: list[str] = field(default_factory=list)  # The table's own C++, which decides what to include.
    loops: list[str] = field(default_factory=list)
    _constants: dict[tuple[str, str], str] = field(default_factory=dict)
    _names: set[str] = field(default_factory=set)

    def fresh_name(self, hint: str) -> str:
        name = stem = re.sub(r"[\W_]+", "_", hint).strip("_")
        suffixes = count(len(self._names))
        while name in self._names:
            name = f"{stem}_{next(suffixes)}"
        self._names.add(name)
        return name

    def constant(self, type_name: str, hint: str, value: str) -> str:
        """Defines a constant, unless the family has an equal one, and returns its name."""
        if (type_name, value) not in self._constants:
            name = self._constants[type_name, value] = self.fresh_name(f"k_{hint}")
            element, bracket, _ = type_name.partition("[")
            self.definitions.append(f"constexpr {element} {name}{'[]' if bracket else ''} = {value};")
        return self._constants[type_name, value]

    def function(self, returns: str, hint: str, parameters: str, statements: list[str]) -> str:
        name = self.fresh_name(hint)
        body = "".join(f"  {statement}\n" for statement in statements)
        self.definitions.append(f"{returns} {name}({parameters}) {{\n{body}}}")
        return name

    def declare(self, namespace: str, declaration: str) -> None:
        if declaration not in self.declarations[namespace]:
            self.declarations[namespace].append(declaration)
