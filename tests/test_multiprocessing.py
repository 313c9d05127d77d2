import gc
import os
import resource
import time

import pytest

import rushlight as torch
from isolation import assert_all_pass
from rushlight import multiprocessing


def send_square(index, queue):
    multiprocessing.set_sharing_strategy("file_system")  # The tensor is to outlive this process.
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


def train(index, model, counts):
    model(torch.ones(2)).sum().backward()
    with torch.no_grad():
        model.weight[index] = model.weight.grad[index] * (index + 1)
    counts[index].add_(1)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_processes_write_to_a_shared_model_and_to_views(method):
    model, counts = torch.nn.Linear(2, 2).share_memory(), torch.zeros(3, 2, dtype=torch.int64)
    column = counts[:, 1]
    assert not column.is_shared()
    assert counts.share_memory_() is counts
    assert column.is_shared()

    multiprocessing.start_processes(train, (model, column[1:]), nprocs=2, start_method=method)

    assert model.weight.tolist() == [[1, 1], [2, 2]]
    assert counts.tolist() == [[0, 0], [0, 1], [0, 1]]


def double_and_return(inbox, outbox):
    tensors = inbox.get()
    outbox.put([tensor.mul_(2) for tensor in tensors])
    inbox.get()


def test_a_queue_shares_what_it_carries():
    context = multiprocessing.get_context("fork")
    inbox, outbox = context.Queue(), context.Queue()
    process = context.Process(target=double_and_return, args=(inbox, outbox), daemon=True)
    process.start()
    sent = [torch.ones(1000), torch.ones(2, 3, dtype=torch.bfloat16).t(), torch.tensor(1), torch.ones(0)]
    inbox.put(sent)
    returned = outbox.get(timeout=60)
    inbox.put(None)
    process.join()

    for original, twin in zip(sent, returned, strict=True):
        assert (twin.dtype, twin.stride()) == (original.dtype, original.stride())
        twin.add_(1)
        assert original.eq(3).all()


def send_and_leave(index, queue):
    queue.put(torch.ones(2))


def test_a_tensor_whose_sender_has_ended_says_so():
    queue = multiprocessing.get_context("fork").SimpleQueue()
    multiprocessing.start_processes(send_and_leave, (queue,), start_method="fork")
    with pytest.raises(ConnectionError, match="ended before it was received"):
        queue.get()


def test_an_array_from_before_sharing_stays_readable():
    tensor = torch.ones(1 << 20)
    array = tensor.numpy()
    tensor.share_memory_().zero_()
    torch.full((1 << 20,), 5.0)
    assert array.min() == array.max() == 1


def test_shared_memory_is_not_resized_and_copies_are_private():
    tensor = torch.ones(4).share_memory_()
    with pytest.raises(RuntimeError, match="not resizable"):
        tensor.resize_(8)
    assert not tensor.clone().is_shared()


def test_more_tensors_can_be_shared_than_the_soft_limit_on_files_allows_and_all_are_closed():
    def check():
        gc.disable()  # Or it could close files that earlier tests left behind.
        before = len(os.listdir("/proc/self/fd"))
        resource.setrlimit(resource.RLIMIT_NOFILE, (before + 30, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        tensors = [torch.ones(1).share_memory_() for _ in range(300)]
        del tensors
        assert len(os.listdir("/proc/self/fd")) == before

    assert_all_pass([("300 tensors", check)])
