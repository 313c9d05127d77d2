"""Decides which device each loaded storage goes to."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import rushlight as torch

MapLocation = Callable[[Any, str], Any] | torch.device | str | Mapping[str, str] | None


def location_tag(storage: torch.UntypedStorage | torch.TypedStorage) -> str:
    """The name under which a checkpoint records the storage's device."""
    return str(storage.device)


def default_restore_location(storage: Any, location: str) -> Any:
    """Moves a storage to the device of that name."""
    device = torch.device(location)
    if device.type == "cpu":
        return storage.cpu()
    if device.type == "cuda" and 0 < torch.cuda.device_count() <= (device.index or 0):
        raise RuntimeError(
            f"Attempting to deserialize object on CUDA device {device.index} but torch.cuda.device_count() is "
            f"{torch.cuda.device_count()}. Pass map_location to torch.load."
        )
    if device.type != "meta" and not (device.type == "cuda" and torch.cuda.is_available()):
        raise RuntimeError(
            f"Attempting to deserialize object on a {device.type.upper()} device but "
            f"torch.{device.type}.is_available() is False. Pass map_location='cpu' to torch.load."
        )
    return storage.to(device=device)


class Placement:
    """One call's `map_location`."""

    def __init__(self, map_location: MapLocation) -> None:
        self.map_location = map_location
        self._choose = map_location if callable(map_location) else None
        self._renames = map_location if isinstance(map_location, Mapping) else {}
        self._device = str(map_location) if isinstance(map_location, (str, torch.device)) else None
        if not (map_location is None or self._choose or self._device or isinstance(map_location, Mapping)):
            raise TypeError(f"map_location must be a device, a mapping or a function, not {map_location!r}")

    def single_device(self) -> str:
        if self._choose or self._renames:
            raise ValueError("map_location must be a device for a safetensors file")
        return self._device or "cpu"

    def needs_data(self) -> bool:
        return self._device != "meta"

    def place(self, storage: torch.UntypedStorage, location: str) -> torch.UntypedStorage:
        placed = self._choose(storage, location) if self._choose else None
        if placed is None:
            placed = default_restore_location(storage, self._device or str(self._renames.get(location, location)))
        untyped: torch.UntypedStorage = placed.untyped()
        return untyped
