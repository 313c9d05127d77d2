"""Seeds, saves and restores the default generator."""

from __future__ import annotations

from rushlight._C import default_generator

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import SupportsInt

    from rushlight import Generator, Tensor

__all__ = ["default_generator", "fork_rng", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]


def manual_seed(seed: SupportsInt) -> Generator:
    """Seeds the default generator, and returns it. The numbers that follow are PyTorch's for the same seed."""
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Seeds the default generator from the operating system's randomness, and returns the seed."""
    return default_generator.seed()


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
    """A context that puts the default generator back as it found it. The devices named have no generators here."""

    def __init__(self, devices: object = None, enabled: bool = True, device_type: str | None = None) -> None:
        self._enabled = enabled

    def __enter__(self) -> None:
        self._state = get_rng_state() if self._enabled else None

    def __exit__(self, *exception: object) -> None:
        if self._state is not None:
            set_rng_state(self._state)
