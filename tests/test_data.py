import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from collections import OrderedDict, namedtuple

import numpy as np
import pytest

import rushlight as torch
from agreement import assert_agrees
from rushlight.utils import data
from rushlight.utils.data import DataLoader

Point = namedtuple("Point", "x y")


@pytest.fixture(autouse=True)
def forked_workers():
    """The datasets here hold lambdas, which Python 3.14's default way of starting a process cannot send."""
    previous = multiprocessing.get_start_method()
    multiprocessing.set_start_method("fork", force=True)
    yield
    multiprocessing.set_start_method(previous, force=True)


class Computed(data.Dataset):
    def __init__(self, function, length=8):
        self.function, self.length = function, length

    def __getitem__(self, index):
        return self.function(index)

    def __len__(self):
        return self.length


def stream(torch, lengths):
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            info = torch.utils.data.get_worker_info()
            worker = info.id if info else 0
            return iter(range(100 * worker, 100 * worker + lengths[worker]))

    return Stream()


@pytest.mark.parametrize(
    "options",
    [
        "batch_size=3, shuffle=True",
        "batch_size=3, shuffle=True, drop_last=True, generator=torch.Generator().manual_seed(1)",
        "batch_size=None",
        "batch_size=4, shuffle=True, num_workers=2",
        "batch_size=4, shuffle=True, num_workers=2, persistent_workers=True",
        "batch_size=9, sampler=data.RandomSampler(range(10), True, 40)",
        "batch_size=9, sampler=data.RandomSampler(range(10), num_samples=25)",
        "batch_size=2, sampler=data.SubsetRandomSampler([1, -3, 5])",
        "batch_size=5, sampler=data.WeightedRandomSampler([1, 5, 2], 9)",
        "batch_size=5, sampler=data.DistributedSampler(range(10), 4, 3, seed=2)",
        "batch_size=5, sampler=data.DistributedSampler(range(10), 4, 1, False, drop_last=True)",
        "batch_sampler=[[0, 1], [5]], collate_fn=len",
    ],
)
def test_two_epochs_give_pytorchs_batches(pytorch, options):
    def program(torch):
        dataset = torch.utils.data.TensorDataset(torch.randn(10, 2), torch.arange(10))
        loader = eval(f"data.DataLoader(dataset, {options})", {"torch": torch, "data": torch.utils.data}, locals())
        return len(loader), list(loader), list(loader)

    assert_agrees(pytorch, program)


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("options", [{"batch_size": 2}, {"batch_size": 2, "drop_last": True}, {"batch_size": None}])
def test_uneven_streams_interleave_as_in_pytorch(pytorch, workers, options):
    assert_agrees(
        pytorch, lambda t: list(t.utils.data.DataLoader(stream(t, [5, 1, 8]), num_workers=workers, **options))
    )


def test_workers_are_seeded_as_in_pytorch(pytorch):
    def program(torch):
        dataset = Computed(lambda _: (torch.rand(1), random.random(), np.random.rand()), 4)
        return list(torch.utils.data.DataLoader(dataset, num_workers=2))

    assert_agrees(pytorch, program)


def test_combined_and_split_datasets_agree_with_pytorch(pytorch):
    def program(torch):
        data = torch.utils.data
        a, b, c = data.random_split(range(11), [0.5, 0.3, 0.2])
        chained = stream(torch, [2]) + stream(torch, [3])
        datasets = a + b, data.StackDataset(x=c, y=c), data.StackDataset(b, b), chained
        return [list(data.DataLoader(dataset, 2)) for dataset in datasets], (a + b)[-1], datasets[1][0], datasets[2][0]

    assert_agrees(pytorch, program)


def test_collation_keeps_the_samples_structure(pytorch):
    sample = OrderedDict(a=Point(1, 2.5), b=("text", np.ones((2, 1), np.int32), [True, np.float32(2)]))
    assert_agrees(pytorch, lambda t: [t.utils.data.default_collate([sample] * 2), t.utils.data.default_convert(sample)])
    batch = data.default_collate([sample])
    assert (type(batch), type(batch["a"]), type(batch["b"])) == (OrderedDict, Point, list)
    with pytest.raises(RuntimeError, match="equal size"):
        data.default_collate([[1], [1, 2]])
    with pytest.raises(TypeError, match="NoneType"):
        data.default_collate([None])


def test_tensors_of_any_layout_cross_from_a_worker_and_can_be_written():
    values = [torch.arange(6).view(2, 3).t(), torch.tensor(True), torch.ones(3).bfloat16(), torch.ones(0, 2)]
    for got, sent in zip(DataLoader(values, None, num_workers=1), values, strict=True):
        assert got.dtype == sent.dtype and torch.equal(got, sent)
        got.zero_()


def test_a_workers_exception_arrives_with_its_type_and_traceback():
    batches = iter(DataLoader(Computed(lambda i: {0: 0, 2: 2}[i], 3), num_workers=2))
    assert next(batches) == 0
    with pytest.raises(KeyError, match="(?s)worker process 1.\nOriginal Traceback.*__getitem__"):
        next(batches)
    assert next(batches) == 2


def test_an_unpicklable_batch_or_a_failing_initializer_raises():
    with pytest.raises(Exception, match="(pickle|get) local object"):
        list(DataLoader(Computed(lambda i: lambda: i), None, num_workers=1))
    with pytest.raises(ZeroDivisionError):
        list(DataLoader(range(3), num_workers=1, worker_init_fn=lambda worker: 1 / worker))


def test_a_workers_death_raises_and_stops_the_others():
    dataset = Computed(lambda i: os.kill(os.getpid(), signal.SIGKILL) if i == 3 else i)
    with pytest.raises(RuntimeError, match="exited unexpectedly.*SIGKILL"):
        list(DataLoader(dataset, num_workers=2))
    assert not multiprocessing.active_children()


def test_workers_exit_when_the_main_process_is_killed():
    program = (
        "import os, rushlight.utils.data as data\n"
        "batches = iter(data.DataLoader(range(99), num_workers=2))\n"
        "next(batches)\n"
        "os.kill(os.getpid(), 9)"
    )
    # The workers hold the pipes open, so this returns only once they have gone.
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (result.returncode, result.stderr) == (-signal.SIGKILL, b"")


def test_a_stuck_worker_times_out():
    with pytest.raises(RuntimeError, match="timed out"):
        list(DataLoader(Computed(lambda i: time.sleep(60)), num_workers=1, timeout=0.1))
    assert not multiprocessing.active_children()


def test_leaving_an_epoch_early_stops_or_restarts_the_workers():
    next(iter(DataLoader(range(99), num_workers=2)))
    assert not multiprocessing.active_children()
    loader = DataLoader(stream(torch, [2, 2]), None, num_workers=2, persistent_workers=True)
    next(iter(loader))
    assert list(loader) == [0, 100, 1, 101]


def test_out_of_order_loading_does_not_wait_for_a_slow_sample():
    released = multiprocessing.Event()
    dataset = Computed(lambda i: i if i else released.wait(60) and 0)
    batches = iter(DataLoader(dataset, None, num_workers=2, in_order=False))
    first = next(batches)
    released.set()
    assert first == 1 and sorted([first, *batches]) == list(range(8))


def test_spawned_workers_receive_the_dataset():
    loader = DataLoader(data.TensorDataset(torch.arange(4)), 2, num_workers=1, multiprocessing_context="spawn")
    assert [batch.tolist() for (batch,) in loader] == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    "options",
    [{"batch_size": 0}, {"shuffle": True, "sampler": [0]}, {"batch_sampler": [[0]], "batch_size": 2}, {"timeout": -1}],
)
def test_conflicting_options_are_refused(options):
    with pytest.raises(ValueError):
        DataLoader([1], **options)


def test_a_loader_that_never_ends_can_stop_its_own_workers():
    iterator = iter(torch.utils.data.DataLoader(range(100), num_workers=1))
    (worker,) = iterator._workers
    assert worker.is_alive()
    worker.terminate()
    with pytest.raises(RuntimeError, match="SIGTERM"):
        list(iterator)
    assert not worker.is_alive()
