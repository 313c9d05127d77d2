from __future__ import annotations

import re
from typing import NamedTuple


class _Check(NamedTuple):
    kind: str  # As in a comment, after "CHECK": "", "-NOT", "-NEXT", ...
    text: str


def _failure(problem: str, check: _Check, text: str, position: int) -> RuntimeError:
    rest = text[position:]
    excerpt = rest if len(rest) < 500 else f"{rest[:500]}..."
    line = text.count("\n", 0, position) + 1
    return RuntimeError(
        f"{problem}\nSearched string, from line {line}:\n{excerpt}\nFrom CHECK{check.kind}: {check.text}\n"
    )


def _find(check: _Check, text: str, start: int) -> tuple[int, int]:
    match = re.compile(check.text if check.kind == "-REGEX" else re.escape(check.text)).search(text, start)
    if match is None:
        raise _failure(f'Expected to find "{check.text}" but did not find it', check, text, start)
    expected_breaks = {"-SAME": 0, "-NEXT": 1}.get(check.kind)
    if expected_breaks is not None and text.count("\n", start, match.start()) != expected_breaks:
        line = "next" if expected_breaks else "same"
        raise _failure(f'Expected to find "{check.text}" on the {line} line', check, text, start)
    return match.span()


def _require_absent(checks: list[_Check], text: str, start: int, end: int) -> None:
    for check in checks:
        found = text.find(check.text, start, end)
        if found >= 0:
            raise _failure(f'Expected to not find "{check.text}" but found it', check, text, found)


class FileCheck:
    """Checks that pieces of text occur in order, in the manner of LLVM's tool of this name.

    FileCheck().check("aten::add").check_not("aten::mul").check("return").run(graph)
    """

    def __init__(self) -> None:
        self._checks: list[_Check] = []

    def _add(self, kind: str, text: str, count: int = 1) -> FileCheck:
        self._checks += [_Check(kind, text)] * count
        return self

    def check(self, text: str) -> FileCheck:
        """`text` occurs after the previous match."""
        return self._add("", text)

    def check_regex(self, pattern: str) -> FileCheck:
        return self._add("-REGEX", pattern)

    def check_not(self, text: str) -> FileCheck:
        """`text` does not occur between the previous match and the next."""
        return self._add("-NOT", text)

    def check_same(self, text: str) -> FileCheck:
        """`text` occurs later on the line of the previous match."""
        return self._add("-SAME", text)

    def check_next(self, text: str) -> FileCheck:
        """`text` next occurs on the line after the previous match."""
        return self._add("-NEXT", text)

    def check_dag(self, text: str) -> FileCheck:
        """Like `check`, but a run of these may match in any order."""
        return self._add("-DAG", text)

    def check_count(self, text: str, count: int, exactly: bool = False) -> FileCheck:
        """`text` occurs `count` times, and with `exactly` no more before the next match."""
        if count == 0 and not exactly:
            raise RuntimeError("Count == 0 && !exactly doesn't do anything")
        return self._add(f"-COUNT-{count}", text, count)._add("-NOT", text, int(exactly))

    def run(self, *texts: object) -> None:
        """Checks the last argument, as `str` shows it, and raises RuntimeError at the first check that fails.

        An argument before it adds the checks in its comments: `# CHECK: text`, `# CHECK-NOT: text` and so on.
        """
        *scripts, text = map(str, texts)
        for script in scripts:
            self._read_comments(script)
        if not self._checks:
            raise RuntimeError("No checks have been added to this instance of FileCheck")
        # Checks that may match in any order all search from `start`, and `end` is past the last of their matches.
        start = end = 0
        forbidden: list[_Check] = []
        previous_kind = ""
        for check in self._checks:
            if not check.kind == previous_kind == "-DAG":
                start = end
            previous_kind = check.kind
            if check.kind == "-NOT":
                forbidden.append(check)
                continue
            first, last = _find(check, text, start)
            _require_absent(forbidden, text, start, first)
            forbidden, end = [], max(end, last)
        _require_absent(forbidden, text, end, len(text))

    def _read_comments(self, script: str) -> None:
        comment = r"#\s*CHECK(?:(-NOT|-SAME|-NEXT|-DAG|-REGEX)|-COUNT(-EXACTLY)?-(\d+))?: ?(.*)"
        for kind, exactly, count, text in re.findall(comment, script):
            if count:
                self.check_count(text, int(count), bool(exactly))
            else:
                self._add(kind, text)
