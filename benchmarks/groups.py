"""The groups of `./dev bench`, in the order in which they run and appear in docs/performance.md."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from distributed import distributed
from footprint import model_memory, start_up
from harness import Options, Row, race


@dataclass(frozen=True)
class Group:
    title: str
    measure: Callable[[Options], Iterable[Row]]
    peer: str = "PyTorch"
    runs_by_default: bool = True
    is_charted: bool = False
    is_summarised: bool = False  # It has too many rows to list any but the losses.


def operators(variant: str, options: Options) -> Iterable[Row]:
    from sweep import sweep  # It imports both libraries.

    return sweep(variant, options)


OPERATOR_VARIANTS = "float32 backward strided float64 bfloat16 float16 int64 uint8 bool complex64".split()

GROUPS = {
    "startup": Group("Start-up", start_up, is_charted=True),
    "calls": Group("Calls on tiny tensors", partial(race, "calls", threads=1), is_charted=True),
    "kernels": Group("Kernels", partial(race, "kernels")),
    "variety": Group("Other dtypes, layouts and operators", partial(race, "variety")),
    "models": Group("Models", partial(race, "eager"), is_charted=True),
    "half": Group("Models in half precision", partial(race, "half")),
    "compiled": Group(
        "Compiled models", partial(race, "compiled"), "torch.compile", runs_by_default=False, is_charted=True
    ),
    "frozen": Group("Frozen models", partial(race, "frozen"), "ONNX Runtime", is_charted=True),
    "distributed": Group("Two ranks on one machine", distributed, peer="PyTorch on gloo"),
    "memory": Group("Peak memory of models", model_memory),
    **{
        f"operators-{variant}": Group(variant, partial(operators, variant), runs_by_default=False, is_summarised=True)
        for variant in OPERATOR_VARIANTS
    },
}
