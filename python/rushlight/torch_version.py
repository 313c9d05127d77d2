"""`__version__`: a string that compares as a version, so that "2.13.0" comes after "2.8"."""

from __future__ import annotations

from rushlight import version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = ["TorchVersion"]

_PATTERN = r"v?(\d+(?:\.\d+)*)(?:[-_.]?(dev|a|b|rc|post)(\d*))?(?:\.dev\d*)?(?:\+[\w.-]+)?"
_STAGES = ("dev", "a", "b", "rc", None, "post")


def _sort_key(text: str) -> tuple[list[int], int, int] | None:
    import re

    parts = re.fullmatch(_PATTERN, text.strip().lower())
    if parts is None:
        return None
    release = [int(number) for number in parts[1].split(".")]
    while release and release[-1] == 0:
        release.pop()
    return release, _STAGES.index(parts[2]), int(parts[3] or 0)


class TorchVersion(str):
    """Compares with version strings, tuples of numbers and `packaging` versions; with other text, as text."""

    __slots__ = ()

    def _compare(self, method: str, other: object) -> Any:
        text = ".".join(map(str, other)) if isinstance(other, (tuple, list)) else str(other)
        ours, theirs = _sort_key(self), _sort_key(text)
        if ours is None or theirs is None:
            return getattr(str, method)(self, other)
        return getattr(ours, method)(theirs)

    def __eq__(self, other: object) -> Any:
        return self._compare("__eq__", other)

    def __ne__(self, other: object) -> Any:
        return self._compare("__ne__", other)

    def __lt__(self, other: object) -> Any:
        return self._compare("__lt__", other)

    def __le__(self, other: object) -> Any:
        return self._compare("__le__", other)

    def __gt__(self, other: object) -> Any:
        return self._compare("__gt__", other)

    def __ge__(self, other: object) -> Any:
        return self._compare("__ge__", other)

    __hash__ = str.__hash__


__version__ = TorchVersion(version.__version__)
