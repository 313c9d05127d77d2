"""What a process takes from the machine: threads, processor time and memory. Each test starts a fresh one."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import rushlight as torch
from isolation import measures_the_allocator

ONE_PROCESSOR = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
STATUS = """
def mebibytes(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(field)) / 1024
"""


def numbers_printed_by(*parts, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"} | variables
    program = "\n".join(["import rushlight as torch", *map(textwrap.dedent, parts)])
    return list(map(float, subprocess.check_output([sys.executable, "-c", program], env=environment).split()))


def test_the_default_thread_count_follows_the_affinity():
    assert numbers_printed_by(ONE_PROCESSOR, "print(torch.get_num_threads())") == [1]


@pytest.mark.parametrize(("request_", "count"), [("3", 3), ("5,2", 5), ("0", 1), ("many", 1), ("", 1)])
def test_omp_num_threads_overrides_the_affinity_if_it_is_a_count(request_, count):
    assert numbers_printed_by(ONE_PROCESSOR, "print(torch.get_num_threads())", OMP_NUM_THREADS=request_) == [count]


def test_an_idle_pool_takes_no_processor_time():
    program = """
        import os, time
        torch.set_num_threads(4)
        torch.ones(1 << 20).exp()
        time.sleep(0.05)
        start = time.process_time()
        time.sleep(0.2)
        print(len(os.listdir("/proc/self/task")), time.process_time() - start)
    """
    threads, seconds = numbers_printed_by(program)
    assert threads == 4
    assert seconds < 0.02  # One spinning worker would take 0.2.


def test_sixteen_threads_on_one_processor_do_not_collapse():
    program = """
        import time
        x = torch.ones(1 << 18)
        def seconds(threads):
            torch.set_num_threads(threads)
            start = time.process_time()
            for _ in range(150):
                x.exp()
            return time.process_time() - start
        print(min(seconds(1) for _ in range(3)), min(seconds(16) for _ in range(3)))
    """
    alone, crowded = numbers_printed_by(ONE_PROCESSOR, program)
    assert crowded < 3 * alone


@measures_the_allocator
def test_shapes_that_keep_changing_do_not_pile_up_memory():
    program = """
        torch.ones(10).sum()
        before = mebibytes("VmHWM")
        caches = [torch.ones(0, 1024) for _ in range(4)]
        for _ in range(40):
            caches = [torch.cat([cache, torch.ones(25, 1024)]) for cache in caches]
        print(mebibytes("VmHWM") - before, 2 * sum(cache.nbytes for cache in caches) / 2**20)
    """
    growth, needed = numbers_printed_by(STATUS, program)
    assert growth < 1.125 * needed + 16


@measures_the_allocator
def test_a_repeated_step_stops_taking_memory_from_the_system():
    program = """
        import resource
        def step():
            x = torch.ones(1 << 22)
            for _ in range(6):
                x = (x[::2] + x[1::2]).exp()
            return resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        torch.set_num_threads(1)
        faults = [step() for _ in range(25)]
        print(faults[-1] - faults[4])
    """
    assert numbers_printed_by(program)[0] < 20


def test_memory_past_the_bound_goes_back_to_the_system():
    program = """
        before = mebibytes("VmSize")
        blocks = [torch.empty(100_000) for _ in range(2000)]
        held = mebibytes("VmSize")
        del blocks
        print(held - before, mebibytes("VmSize") - before)
    """
    held, kept = numbers_printed_by(STATUS, program)
    assert held > 750
    assert kept < 270


def test_large_blocks_that_split_and_merge_never_overlap():
    random, live = np.random.default_rng(0), {}
    for step in range(600):
        place = int(random.integers(24))
        if place in live:
            mark, tensor = live.pop(place)
            assert tensor.aminmax() == (mark, mark)
        else:
            live[place] = step, torch.full((int(2 ** random.uniform(13, 20)),), step, dtype=torch.int32)
