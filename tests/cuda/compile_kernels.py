"""Compiles kernels for sm_80 and sm_90 with NVIDIA's NVRTC, which needs no GPU. A warning is a failure.

The kernels are each formula of the table in each of its compute types, and those that a run of the device tests has
loaded into the stand-in. By default it takes just enough of those that each template has met each of its arguments,
and does not optimise. Each template and each formula is then compiled for both architectures, and their further
variants for one or the other.
"""

import argparse
import itertools
import os
import re
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from rushlight import _cuda
from rushlight.codegen import cpp
from rushlight.codegen.table import read_table

ROOT = Path(__file__).parents[2]
ARCHITECTURES = (80, 90)
MAP = '#include "rush/cuda/device/map.cuh"'
BATCH = 80  # Kernels that share one reading of the headers.
COMPUTE_TYPES = {
    "bool": ["bool"],
    "integer": ["int32_t", "int64_t", "uint64_t"],
    "floating": ["float", "double"],
    "complex": ["Complex<float>", "Complex<double>"],
}


def formula_kernels(is_typed=True):
    """Small launches use the kernels that are not typed."""
    for entry in (entry for family in read_table(ROOT / "ops") for entry in family.entries):
        texts = entry.keys.get("formula", [])
        for text in texts if isinstance(texts, list) else [texts]:
            name, listed, kinds = re.match(r"(\w+)(?:\((.*)\))? on ([\w, ]+)", text).groups()
            numeric = [
                a for a in entry.schema.arguments if cpp.argument_type(a) in ("Tensor", "Scalar", "Float", "Int")
            ]
            operands = 1 + len(listed.split(",") if listed else numeric)
            for compute in (each for kind in re.findall(r"\w+", kinds) for each in COMPUTE_TYPES[kind]):
                stored = ", ".join([compute if is_typed else "Any"] * operands)
                yield f"rush::cuda::map<Apply<{name}, {compute}>, 1, 4, {stored}>"


def prepare_standin():
    """The stand-in keeps what it compiles, and the formulas together take a tenth of the time that they do apart."""
    first, *rest = sorted(set(formula_kernels(is_typed=False)))
    _cuda.check_compiles(MAP, [first], ARCHITECTURES[0], True)  # Precompiles the headers.
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda half: _cuda.check_compiles(MAP, half, ARCHITECTURES[0], True), (rest[::2], rest[1::2])))


def covering(names):
    """Enough of the names that each word appears in each of its places. Formulas are covered apart."""
    seen = set()
    for name in sorted(names, key=len, reverse=True):
        function, *words = re.findall(r"[\w:]+", re.sub(r"Apply<\w+", "Apply<", name).replace("Complex<", "Complex"))
        traits = {(function, place, word) for place, word in enumerate([*words, ""])}
        if not traits <= seen:
            seen |= traits
            yield name


def share_of(names, architecture):
    """The first variant of each template or formula, and every other one of the rest."""
    firsts = {re.match(r"[\w:]+(<Apply<\w+)?", name)[0]: name for name in reversed(names)}.values()
    rest = [name for name in names if name not in firsts]
    return sorted([*firsts, *rest[ARCHITECTURES.index(architecture) :: len(ARCHITECTURES)]])


def complaints(source, names, architecture, is_optimized):
    try:
        return _cuda.check_compiles(source, names, architecture, is_optimized)
    except RuntimeError as error:
        return str(error)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="the file that RUSHLIGHT_STANDIN_LOG named")
    parser.add_argument("--all", action="store_true", help="compile every kernel, optimised, for both architectures")
    parser.add_argument("--only", default="", metavar="REGEX", help="compile the kernels whose name matches")
    options = parser.parse_args()

    loaded = defaultdict(set)
    for record in options.log.read_text().split("\0")[:-1]:
        name, _, source = record.partition("\n")
        loaded[source].add(name)
    chosen = {source: sorted(names if options.all else covering(names)) for source, names in loaded.items()}
    chosen[MAP] = sorted(set(formula_kernels()))

    device_code = "".join(path.read_text() for path in (ROOT / "src/rush/cuda/device").glob("*.cuh"))
    written = set(re.findall(r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\(", device_code))
    unused = written - {re.match(r"rush::cuda::(\w+)", name)[1] for names in loaded.values() for name in names}
    failures = [f"no test launches {name}" for name in sorted(unused) if re.search(options.only, name)]

    chosen = {source: [name for name in names if re.search(options.only, name)] for source, names in chosen.items()}
    batches = []
    for (source, names), architecture in itertools.product(chosen.items(), ARCHITECTURES):
        share = names if options.all else share_of(names, architecture)
        batches += [(source, share[i : i + BATCH], architecture, options.all) for i in range(0, len(share), BATCH)]
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures += filter(None, pool.map(complaints, *zip(*batches, strict=True)))
    print(*dict.fromkeys(failures), f"{sum(map(len, chosen.values()))} kernels, {len(failures)} failures", sep="\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
