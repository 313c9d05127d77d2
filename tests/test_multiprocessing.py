import os
import time

import pytest

import rushlight as torch
from rushlight import multiprocessing


def send_square(index, queue):
    queue.put(torch.tensor(index) ** 2)


def fail_in_second(index, how):
    if index == 0:
        time.sleep(60)
    elif how == "raise":
        raise ValueError("x" * 100_000)  # More than a pipe holds.
    os._exit(3)


def test_each_process_gets_its_index_and_can_send_tensors():
    queue = multiprocessing.get_context("fork").SimpleQueue()
    multiprocessing.start_processes(send_square, (queue,), nprocs=3, start_method="fork")
    assert sorted(queue.get().item() for _ in range(3)) == [0, 1, 4]


@pytest.mark.parametrize(
    ("how", "error", "cause"),
    [
        ("raise", multiprocessing.ProcessRaisedException, "ValueError: xxx"),
        ("exit", multiprocessing.ProcessExitedException, "exit code 3"),
    ],
)
def test_a_failure_reaches_the_caller_and_stops_the_other_processes(how, error, cause):
    with pytest.raises(error, match=cause) as caught:
        multiprocessing.start_processes(fail_in_second, (how,), nprocs=2, start_method="fork")
    assert caught.value.error_index == 1
    assert not multiprocessing.active_children()
