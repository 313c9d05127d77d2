"""Prints the worst error of each vectorised function, in units in the last place, as a Markdown table.

float32 is sampled at evenly spaced bit patterns and checked against float64. float64 is sampled at random, over all
exponents and over the ranges where the functions bend, and checked against long double.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

import rushlight as torch

Array = np.ndarray[Any, Any]

UNARY = ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
UNARY += ["arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"]
REFERENCES: dict[str, Callable[..., Array]] = {name: getattr(np, name) for name in UNARY}
REFERENCES |= {"rsqrt": lambda x: 1 / np.sqrt(x), "sigmoid": lambda x: 1 / (1 + np.exp(-x))}
FLOAT32_ONLY: dict[str, Callable[..., Array]] = {name: getattr(special, name) for name in ("erf", "erfc", "erfinv")}
BINARY: dict[str, Callable[..., Array]] = {"pow": np.power, "arctan2": np.arctan2, "hypot": np.hypot}


def samples(dtype: type, count: int, seed: int) -> Array:
    random = np.random.default_rng(seed)
    if dtype is np.float32 and seed == 0:
        return np.arange(0, 1 << 32, (1 << 32) // count | 1, dtype=np.uint32)[:count].view(np.float32)
    count = min(count, 1 << 19) // 8
    any_bits: np.ndarray = np.frombuffer(random.bytes(2 * count * np.dtype(dtype).itemsize), dtype)
    ranges = [random.uniform(-limit, limit, count) for limit in (0.5, 1, 4, 40, 750, 1e6)]
    return np.concatenate([any_bits, *ranges]).astype(dtype)


def worst_error(name: str, reference: Callable[..., Array], operands: list[Array]) -> float:
    """Over the results that are normal numbers."""
    actual = getattr(torch, name)(*map(torch.from_numpy, operands)).numpy()
    wider = np.float64 if actual.dtype == np.float32 else np.longdouble
    exact = reference(*(operand.astype(wider) for operand in operands))
    magnitude, limits = np.abs(exact), np.finfo(actual.dtype)
    errors = np.abs(actual - exact) / np.ldexp(wider(limits.eps), np.frexp(magnitude)[1] - 1)
    return float(np.max(errors[(magnitude >= limits.tiny) & (magnitude <= limits.max)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1 << 22)
    count = parser.parse_args().samples
    np.seterr(all="ignore")
    print("| Function | float32 | float64 |\n|---|---|---|")
    for name, reference in (REFERENCES | FLOAT32_ONLY | BINARY).items():
        seeds = (1, 2) if name in BINARY else (0,)
        dtypes = (np.float32,) if name in FLOAT32_ONLY else (np.float32, np.float64)
        errors = [worst_error(name, reference, [samples(dtype, count, seed) for seed in seeds]) for dtype in dtypes]
        print(f"| `{name}` | {errors[0]:.2f} | {f'{errors[1]:.2f}' if errors[1:] else ''} |")


if __name__ == "__main__":
    main()
