"""Seeds, saves and restores the GPUs' default generators. Without a GPU, seeding does nothing."""

from __future__ import annotations

import rushlight as torch

from ._backend import index_of, native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import SupportsInt

    from ._backend import DeviceLike

default_generators: tuple[torch.Generator, ...] = tuple(
    native.default_generator(index) for index in range(torch.cuda.device_count())
)


def _generator(device: DeviceLike = None) -> torch.Generator:
    return default_generators[index_of(device)]


def manual_seed(seed: SupportsInt) -> None:
    """Seeds the current GPU. A seed repeats Rushlight's numbers, which on a GPU are not PyTorch's."""
    if default_generators:
        _generator().manual_seed(int(seed))


def manual_seed_all(seed: SupportsInt) -> None:
    torch._C._seed_gpus(int(seed))


def seed() -> None:
    if default_generators:
        _generator().seed()


def seed_all() -> None:
    if default_generators:
        manual_seed_all(default_generators[0].seed())


def initial_seed() -> int:
    return _generator().initial_seed()


def get_rng_state(device: DeviceLike = "cuda") -> torch.Tensor:
    """The seed and the offset, as 16 bytes on the CPU."""
    return _generator(device).get_state()


def set_rng_state(new_state: torch.Tensor, device: DeviceLike = "cuda") -> None:
    _generator(device).set_state(new_state)


def get_rng_state_all() -> list[torch.Tensor]:
    return [generator.get_state() for generator in default_generators]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    """States for GPUs that this machine lacks are left out."""
    for generator, state in zip(default_generators, new_states, strict=False):
        generator.set_state(state)
