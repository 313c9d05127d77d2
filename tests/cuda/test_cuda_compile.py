"""torch.compile on a GPU: fused groups as single kernels, and plans as CUDA graphs."""

import ctypes
import os
import threading

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.nn import functional as F
from rushlight.testing import assert_close


def numbers(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape))).to("cuda", dtype)


@pytest.fixture
def count(standin):
    """How many kernels and graphs a call launches."""
    driver = ctypes.CDLL(os.environ["RUSHLIGHT_CUDA_LIBRARIES"] + "/libcuda.so.1")
    counters = [ctypes.c_int.in_dll(driver, f"standin_{kind}_launches") for kind in ("kernel", "graph")]

    def launches(call):
        before = [counter.value for counter in counters]
        call()
        return tuple(counter.value - earlier for counter, earlier in zip(counters, before, strict=True))

    return launches


def chain(x, bias):
    return torch.where(x > 0, F.gelu(x * 0.5 + bias), x.tanh()) - 2


def staged(x, scale=2.0):
    """Each transposition ends a fused group."""
    for _ in range(3):
        x = (x.t().contiguous() * scale + 1).sin()
    return x


@pytest.mark.parametrize("shape", [(3, 8), (130, 32), (131, 33)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_chain_gives_the_eager_values(shape, dtype):
    x, bias = numbers(*shape, dtype=dtype), numbers(shape[1], dtype=dtype)
    assert_close(torch.compile(chain)(x, bias).cpu(), chain(x, bias).cpu())


def test_a_chain_is_one_kernel(count):
    x, bias = numbers(4, 8), numbers(8)
    assert count(lambda: torch.compile(chain)(x, bias)) == (1, 0)


@pytest.mark.parametrize("rows, columns", [(8, 18), (12, 12), (6, 24)])
def test_a_group_may_broadcast_in_several_shapes(rows, columns):
    def function(x, first, second):
        return (x + first).view(rows, columns) * second

    operands = numbers(12, 12), numbers(12), numbers(columns)
    assert_close(torch.compile(function)(*operands).cpu(), function(*operands).cpu())


def test_several_results_writes_and_cpu_scalars():
    def function(x):
        y = x.exp()
        x.mul_(torch.tensor(3.0)).add_(y)
        return y, (x - y).half(), x

    assert_close(*([y.cpu() for y in run(numbers(5, 8))] for run in (torch.compile(function), function)))


def test_a_plan_that_comes_again_is_one_graph(count):
    x, compiled = numbers(8, 8), torch.compile(staged)
    launches = [count(lambda: compiled(x)) for _ in range(8)]
    assert launches[0][0] >= 3 and launches[-1] == (0, 1)


def test_a_replay_follows_new_values_addresses_and_numbers():
    compiled, x, results = torch.compile(staged), numbers(8, 8), []
    for step in range(12):
        arguments = x.add_(1) if step % 4 else x.clone(), 2.0 if step < 8 else 3.0
        assert_close(compiled(*arguments).cpu(), staged(*arguments).cpu())
        if step % 5 == 0:
            results.append((compiled(*arguments), staged(*arguments)))
    for actual, expected in results:
        assert_close(actual.cpu(), expected.cpu())


def test_training_gives_the_eager_weights():
    def train(prepare):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.GELU(), nn.Dropout(), nn.Linear(16, 8)).cuda()
        optimizer, forward, x = torch.optim.SGD(model.parameters(), 0.1), prepare(model), numbers(4, 8)
        for _ in range(6):
            optimizer.zero_grad()
            forward(x).square().mean().backward()
            optimizer.step()
        return model.cpu().state_dict()

    assert_close(train(torch.compile), train(lambda model: model))


def test_streams_keep_their_order_inside_a_compiled_function():
    side = torch.cuda.Stream()

    def function(x):
        y = x * 2 + 1
        side.wait_stream(torch.cuda.current_stream())
        with side:
            z = y * y - 1
        torch.cuda.current_stream().wait_stream(side)
        return z + y

    assert torch.compile(function)(torch.ones(8, device="cuda")).tolist() == [11] * 8


def test_another_thread_runs_a_recording_on_its_own_stream():
    def function(x):
        y = x * 2 + 1
        reader = threading.Thread(target=y.data_ptr)
        reader.start()
        reader.join()
        return y

    with torch.cuda.Stream():
        assert torch.compile(function)(torch.ones(8, device="cuda")).tolist() == [3] * 8


def test_a_compiled_function_can_be_captured():
    x, graph, compiled = numbers(8, 8), torch.cuda.CUDAGraph(), torch.compile(staged)
    with torch.cuda.graph(graph):
        y = compiled(x)
    x.add_(1)
    graph.replay()
    assert_close(y.cpu(), staged(x).cpu())


def test_a_second_gpu(two_gpus):
    x, compiled = numbers(8, 8).to("cuda:1"), torch.compile(staged)
    for _ in range(4):
        assert_close(compiled(x).cpu(), staged(x.cpu()))
