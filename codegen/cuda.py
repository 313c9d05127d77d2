"""What the CUDA back end takes from the table and the sources: its kernels' entries, and the text of device code."""

from __future__ import annotations

import sys
from pathlib import Path

from . import cpp
from .gen import header, includes, namespace, write_changed
from .kernels import FILL_PARAMETERS, KERNEL_PARAMETERS, kernel_signature
from .model import require
from .table import Entry, Family

SHARED_HEADERS = ("cuda/device/*", "ops/formulas/*.h", "core/dtype.h", "core/float8.h")
# The prelude defines all that device code needs of these.
EMPTY_HEADERS = (
    "bit cmath concepts cstdint numbers string type_traits utility rush/core/error.h rush/core/half.h".split()
)


def kernel_entry(entry: Entry) -> tuple[str, str]:
    """The declaration of the entry's CUDA kernel, which has the signature of its CPU kernel, and its KernelEntry."""
    name, *options = entry.words("cuda")
    require(options in ([], ["widen"]), "`cuda` takes a function's name, and then perhaps `widen`")
    schema, fills, (declared, passed) = entry.schema, entry.fills, kernel_signature(entry)
    returns, call = "void" if fills else cpp.return_type(schema), f"{name}({passed})"
    body = f"{{ {call}; }}" if returns == "void" else f"{{ results.add({call}); }}"
    return f"{returns} {name}({declared});", cpp.braced(
        name=f'"{schema.name}"',
        overload=f'"{schema.overload}"',
        fill=fills and f"[]({FILL_PARAMETERS}) {body}",
        function=not fills and f"[]({KERNEL_PARAMETERS}) {body}",
        widens=bool(options),
    )


def table_files(families: list[Family]) -> dict[str, str]:
    files, rows = {}, []
    for family in families:
        declarations = []
        for entry in (entry for entry in family.entries if "cuda" in entry.keys):
            with entry.located():
                declaration, row = kernel_entry(entry)
            declarations.append(declaration)
            rows.append(row)
        body = namespace("rush::cuda", dict.fromkeys(declarations))
        files[f"rush/impl/cuda/{family.name}.h"] = header(["dispatch/value.h"], body)
    listed = "constexpr KernelEntry kEntries[] = {\n    " + ",\n    ".join(rows) + "};"
    files["cuda/table.cpp"] = (
        cpp.BANNER
        + includes(["cuda/table.h", "ops/table_support.h", *(path.removeprefix("rush/") for path in files)])
        + namespace("rush::cuda", [listed, "constexpr Span<KernelEntry> kKernelEntries = kEntries;"])
    )
    return files


def embedded_sources(root: Path) -> str:
    paths = sorted(path for pattern in SHARED_HEADERS for path in (root / "rush").glob(pattern))
    texts = dict.fromkeys(EMPTY_HEADERS, "") | {str(path.relative_to(root)): path.read_text("utf-8") for path in paths}
    rows = ",\n".join(f'{{"{path}", R"source({text})source"}}' for path, text in texts.items())
    definitions = [f"constexpr SourceFile kFiles[] = {{{rows}}};", "constexpr Span<SourceFile> kSourceFiles = kFiles;"]
    return cpp.BANNER + includes(["cuda/table.h"]) + namespace("rush::cuda", definitions)


if __name__ == "__main__":
    write_changed(Path(sys.argv[2]), {"cuda/sources.cpp": embedded_sources(Path(sys.argv[1]))})
