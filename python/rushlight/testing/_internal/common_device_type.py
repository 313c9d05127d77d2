"""Makes a class of tests that take a device, and perhaps a dtype, into a class for each device that is present."""

from __future__ import annotations

import functools
import inspect
import unittest
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import rushlight as torch

Test = Callable[..., Any]
Decorator = Callable[[Test], Test]
DTypeCase = torch.dtype | Sequence[torch.dtype]


def _dtypes_on(device_type: str | None, *cases: DTypeCase) -> Decorator:
    def decorate(test: Test) -> Test:
        vars(test)["dtypes"] = {**getattr(test, "dtypes", {}), device_type: cases}
        return test

    return decorate


# Each case is a dtype, which the test takes as `dtype`, or a tuple of them, which it takes as `dtypes`.
dtypes = functools.partial(_dtypes_on, None)
dtypesIfCPU = functools.partial(_dtypes_on, "cpu")
dtypesIfCUDA = functools.partial(_dtypes_on, "cuda")


def _skip_when(applies: Callable[[str], bool], reason: str) -> Decorator:
    def decorate(test: Test) -> Test:
        @functools.wraps(test)
        def run(self: Any, *args: Any, **kwargs: Any) -> Any:
            if applies(self.device_type):
                raise unittest.SkipTest(reason)
            return test(self, *args, **kwargs)

        return run

    return decorate


onlyCPU = _skip_when(lambda device: device != "cpu", "Only runs on cpu")
onlyCUDA = _skip_when(lambda device: device != "cuda", "Only runs on cuda")
onlyNativeDeviceTypes = _skip_when(lambda device: device not in ("cpu", "cuda", "meta"), "Only runs on native devices")
skipMeta = _skip_when(lambda device: device == "meta", "Does not run on meta")


def skipCPUIf(condition: bool, reason: str) -> Decorator:
    return _skip_when(lambda device: condition and device == "cpu", reason)


def skipCUDAIf(condition: bool, reason: str) -> Decorator:
    return _skip_when(lambda device: condition and device == "cuda", reason)


def _bind(test: Test, *arguments: object) -> Test:
    def bound(self: unittest.TestCase) -> None:
        test(self, *arguments)

    # Not functools.wraps(): pytest would read the original signature, and look for fixtures of those names.
    vars(bound).update({name: value for name, value in vars(test).items() if name != "__wrapped__"})
    bound.__doc__ = test.__doc__
    return bound


def _instances(name: str, test: Test, device_type: str) -> Iterator[tuple[str, Test]]:
    device = "cuda:0" if device_type == "cuda" else device_type
    by_device = getattr(test, "dtypes", {})
    cases = by_device.get(device_type, by_device.get(None))
    if cases is None:
        takes_device = len(inspect.signature(test).parameters) > 1
        yield f"{name}_{device_type}", _bind(test, device) if takes_device else _bind(test)
        return
    for case in cases:
        words = [str(dtype).rpartition(".")[2] for dtype in (case if isinstance(case, Sequence) else [case])]
        yield "_".join([name, device_type, *words]), _bind(test, device, case)


def instantiate_device_type_tests(
    generic_test_class: type,
    scope: dict[str, Any],
    except_for: Collection[str] | None = None,
    only_for: Collection[str] | None = None,
) -> None:
    """Replaces `TestFoo` in `scope` with `TestFooCPU` and so on, and its `test_bar` with `test_bar_cpu_float32`."""
    del scope[generic_test_class.__name__]
    tests = {name: test for name, test in vars(generic_test_class).items() if name.startswith("test")}
    for name in tests:
        delattr(generic_test_class, name)
    for device_type in ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",):
        if device_type in (except_for or ()) or (only_for is not None and device_type not in only_for):
            continue
        members: dict[str, Any] = {"device_type": device_type, "__module__": generic_test_class.__module__}
        for name, test in tests.items():
            members.update(_instances(name, test, device_type))
        class_name = generic_test_class.__name__ + device_type.upper()
        scope[class_name] = type(class_name, (generic_test_class,), members)
