"""Runs checks in a forked child, where a crash or a hang does not end the test run."""

import os
import resource
import signal
import warnings

import pytest

import rushlight as torch

ROUNDS = int(os.environ.get("RUSHLIGHT_FUZZ_ROUNDS", 1))  # Multiplies the number of cases that a fuzzer draws.
IS_SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")
SECONDS_PER_CASE = 20 if IS_SANITIZED else 2
SPARE_MEMORY = 1 << 30

measures_the_allocator = pytest.mark.skipif(IS_SANITIZED, reason="AddressSanitizer holds freed memory back")


def run_in_child(cases, start, report):
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    for fatal in (signal.SIGSEGV, signal.SIGFPE, signal.SIGABRT, signal.SIGBUS, signal.SIGILL):
        signal.signal(fatal, signal.SIG_DFL)
    with open("/proc/self/statm") as sizes:
        limit = int(sizes.read().split()[0]) * resource.getpagesize() + SPARE_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for _, check in cases[start:]:
        signal.setitimer(signal.ITIMER_PROF, SECONDS_PER_CASE)
        try:
            check()
            print(file=report, flush=True)
        except Exception as error:
            print(type(error).__name__, *str(error)[:400].split(), file=report, flush=True)


def assert_all_pass(cases):
    """Runs each (label, check) in a forked child, so that a crash or a hang is one more failure with a label."""
    __tracebackhide__ = True
    cases, outcomes = list(cases), []
    assert cases
    while len(outcomes) < len(cases):
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            try:
                run_in_child(cases, len(outcomes), open(writing, "w"))  # noqa: SIM115
            except BaseException:
                os._exit(1)
            os._exit(0)
        os.close(writing)
        with open(reading) as report:
            outcomes += report.read().splitlines()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status <= 0
        if status < 0:
            outcomes.append("hangs" if status == -signal.SIGPROF else signal.strsignal(-status))
    failures = [f"{label}: {outcome}" for (label, _), outcome in zip(cases, outcomes, strict=True) if outcome]
    if failures:
        pytest.fail("\n".join([f"{len(failures)} of {len(cases)} cases fail", *failures]), pytrace=False)
