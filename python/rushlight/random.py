"""Seeds, saves and restores the default generator."""

from __future__ import annotations

import rushlight as torch
from rushlight._C import _seed_gpus, default_generator

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, SupportsInt

    from rushlight import Generator, Tensor

__all__ = ["default_generator", "fork_rng", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]


def manual_seed(seed: SupportsInt) -> Generator:
    """Seeds every device's default generator, and returns the CPU's, whose numbers are then PyTorch's."""
    _seed_gpus(int(seed))
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Seeds the default generators from the operating system's randomness, and returns the seed."""
    chosen = default_generator.seed()
    _seed_gpus(chosen)
    return chosen


def initial_seed() -> int:
    """The seed that the default generator was last given."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The default generator's state, as bytes that PyTorch accepts too."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Restores a state from `get_rng_state`."""
    default_generator.set_state(new_state)


class fork_rng:
    """A context that puts the default generators back as it found them: the CPU's, and those of `devices`.

    Unless they are named, the devices are all the GPUs, if one has been used.
    """

    def __init__(self, devices: Any = None, enabled: bool = True, device_type: str | None = None) -> None:
        self._generators = default_generators(devices if device_type in (None, "cuda") else ()) if enabled else []

    def __enter__(self) -> None:
        self._states = [generator.get_state() for generator in self._generators]

    def __exit__(self, *exception: object) -> None:
        for generator, state in zip(self._generators, self._states, strict=True):
            generator.set_state(state)


def default_generators(gpus: Any = None) -> list[Generator]:
    """The CPU's, and those of `gpus`, which by default are all of them if one has been used."""
    if gpus is None:
        gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    return [default_generator, *(torch.cuda.random._generator(gpu) for gpu in gpus if torch.cuda.is_available())]
