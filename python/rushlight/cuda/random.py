"""Seeds, saves and restores the GPUs' default generators. Without a GPU, seeding does nothing."""

from __future__ import annotations

import rushlight as torch

from ._backend import IS_BUILT, index_of, native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import SupportsInt

    from ._backend import DeviceLike


def _generators() -> tuple[torch.Generator, ...]:
    return tuple(native.default_generator(index) for index in range(torch.cuda.device_count()))


def __getattr__(name: str) -> tuple[torch.Generator, ...]:
    if name != "default_generators":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _generators()


def _generator(device: DeviceLike = None) -> torch.Generator:
    generator: torch.Generator = native.default_generator(index_of(device))
    return generator


def manual_seed(seed: SupportsInt) -> None:
    """Seeds the current GPU. A seed repeats Rushlight's numbers, which on a GPU are not PyTorch's."""
    # Programs seed before they fork, and in forked workers, so this must not start the driver or need it.
    if IS_BUILT:
        native.default_generator(index_of(None) if torch.cuda.is_initialized() else 0).manual_seed(int(seed))


def manual_seed_all(seed: SupportsInt) -> None:
    torch._C._seed_gpus(int(seed))


def seed() -> None:
    manual_seed(torch.Generator().seed())


def seed_all() -> None:
    manual_seed_all(torch.Generator().seed())


def initial_seed() -> int:
    return _generator().initial_seed()


def get_rng_state(device: DeviceLike = "cuda") -> torch.Tensor:
    """The seed and the offset, as 16 bytes on the CPU."""
    return _generator(device).get_state()


def set_rng_state(new_state: torch.Tensor, device: DeviceLike = "cuda") -> None:
    _generator(device).set_state(new_state)


def get_rng_state_all() -> list[torch.Tensor]:
    return [generator.get_state() for generator in _generators()]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    """States for GPUs that this machine lacks are left out."""
    for generator, state in zip(_generators(), new_states, strict=False):
        generator.set_state(state)
