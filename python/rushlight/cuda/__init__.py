"""NVIDIA GPUs, for which this build has no back end."""

from __future__ import annotations

from rushlight._absent_device import *  # noqa: F403
from rushlight._lazy import lazy_exports
from rushlight._legacy_types import define

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


def _needs_a_device(*args: object, **kwargs: object) -> NoReturn:
    raise AssertionError("Torch not compiled with CUDA enabled: this build of Rushlight runs on the CPU only")


current_device = current_stream = default_stream = init = mem_get_info = set_device = synchronize = _needs_a_device
get_device_capability = get_device_name = get_device_properties = get_rng_state = set_rng_state = _needs_a_device

BFloat16Tensor = define("BFloat16Tensor", __name__)
BoolTensor = define("BoolTensor", __name__)
ByteTensor = define("ByteTensor", __name__)
CharTensor = define("CharTensor", __name__)
DoubleTensor = define("DoubleTensor", __name__)
FloatTensor = define("FloatTensor", __name__)
HalfTensor = define("HalfTensor", __name__)
IntTensor = define("IntTensor", __name__)
LongTensor = define("LongTensor", __name__)
ShortTensor = define("ShortTensor", __name__)

lazy_exports(globals(), {}, submodules=["amp"])
