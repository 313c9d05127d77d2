import re
from pathlib import Path

from sample_calls import OPERATORS


def test_the_docs_list_the_operators_that_have_no_cuda_kernel():
    page = (Path(__file__).parents[1] / "docs/compatibility.md").read_text()
    section = page.partition("## Operators that run on the CPU")[2].partition("\n## ")[0]
    rows = [line.split("|")[2] for line in section.splitlines() if line.startswith("|")]
    entries = (operator.entry for operator in OPERATORS)
    lacking = {e.schema.name for e in entries if e.implementation in ("cpu", "python") and "cuda" not in e.keys}
    lacking.remove("embedding_sparse_backward")  # Its Python only calls other operators.
    assert set(re.findall(r"`(\w+)`", "".join(rows))) == lacking
