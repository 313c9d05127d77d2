"""Rules for the tree itself: which layer may include which, and that the manual's examples run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# A folder may include itself and those of earlier tiers. The generated `api` and `impl` headers belong to `ops`.
TIERS = ["core", "dispatch", "ops", "autograd cpu cuda", "graph", "rush.h", "bindings"]
TIER_OF = {layer: number for number, layers in enumerate(TIERS) for layer in layers.split()}
# The generated tables name the CPU's loops, and this header is theirs.
EXCEPTIONS = {("src/rush/ops/table_support.h", "cpu")}


def layer_of(path):
    folder = path.removeprefix("src/").removeprefix("rush/").partition("/")[0]
    return {"api": "ops", "api.h": "ops", "impl": "ops", "nanobind": "bindings", "Python.h": "bindings"}.get(
        folder, folder
    )


def test_includes_point_one_way():
    sources = [path for path in (ROOT / "src").rglob("*") if path.suffix in (".h", ".cpp", ".cu", ".cuh")]
    wrong = []
    for source in sources:
        name = source.relative_to(ROOT).as_posix()
        allowed = {layer_of(name), *(layer for layer, tier in TIER_OF.items() if tier < TIER_OF[layer_of(name)])}
        for header in re.findall(
            r'^\s*#\s*include ["<]((?:rush|bindings|nanobind)/.*|Python\.h|\.\./.*)[">]', source.read_text(), re.M
        ):
            if layer_of(header) not in allowed and (name, layer_of(header)) not in EXCEPTIONS:
                wrong.append(f"{name} includes {header}")
    assert sources
    assert wrong == []


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"(?:<!-- (?P<note>[^\n]*) -->\n+)?```python\n(?P<code>.*?)```", re.DOTALL)


def examples(page):
    """A block that cannot run by itself follows a comment `<!-- not run: the reason -->`."""
    return [match["code"] for match in EXAMPLE.finditer(page.read_text()) if "not run:" not in (match["note"] or "")]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order_and_print_what_they_say(page, tmp_path):
    program = "\n".join(examples(page))
    (tmp_path / "example.py").write_text(program)
    command = [sys.executable, "-m", "rushlight", "run", "example.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for promised in re.findall(r"^ *print\(.*\)  # (.*)$", program, re.MULTILINE):
        assert promised in done.stdout.splitlines()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
