"""Runs clang-tidy on each hand-written source of a build once, and through them on the headers."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def commands_to_check(build: Path) -> dict[str, dict[str, str]]:
    """A file that is compiled for several instruction sets is checked for the last one."""
    entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    # The generated loops are the only users of the formulas.
    folders = [ROOT / "src", ROOT / "tests", ROOT / "examples", build.resolve() / "generated" / "loops"]
    for entry in entries:  # Without the precompiled headers, which are the compiler's own and hide missing includes.
        entry["command"] = re.sub(r"(-Xclang )?-include(-pch)? (-Xclang )?\S*cmake_pch\S*", "", entry["command"])
    return {entry["file"]: entry for entry in entries if any(map(Path(entry["file"]).is_relative_to, folders))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured build folder")
    parser.add_argument("only", nargs="?", default="", help="a part of the paths to check")
    options = parser.parse_args()
    commands = {file: entry for file, entry in commands_to_check(options.build).items() if options.only in file}
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(os.cpu_count()) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(list(commands.values())), encoding="utf-8")

        def check(file: str) -> bool:
            arguments = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", "-p", database, file]
            result = subprocess.run(arguments, capture_output=True, text=True, check=False)
            if result.returncode != 0:
                print(result.stdout or result.stderr, flush=True)
            return result.returncode == 0

        failures = list(pool.map(check, commands)).count(False)
    print(f"clang-tidy: {len(commands) - failures} of {len(commands)} files are clean")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
