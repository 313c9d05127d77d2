"""Sizes, depths, threads, signals and shortages that long-running programs meet. Each has a process of its own."""

import inspect
import os
import resource
import signal
import subprocess
import sys
import textwrap
import threading
import time

import pytest

import rushlight as torch
from isolation import IS_SANITIZED, measures_the_allocator

PRELUDE = "import os, resource, sys, threading, time\nimport rushlight as torch\ntorch.set_num_threads(2)\n"


def start(program):
    """Runs the function's body as a program, which has the names that PRELUDE imports."""
    body = textwrap.dedent(inspect.getsource(program).partition(":\n")[2])
    return subprocess.Popen(
        [sys.executable, "-c", PRELUDE + body], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def finish(process):
    with process:
        try:
            return process.communicate(timeout=600)[0], process.returncode
        finally:
            process.kill()


def in_own_process(program):
    def test():
        assert finish(start(program)) == ("", 0)

    return test


def needs_memory(gibibytes):
    free = os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return pytest.mark.skipif(free < gibibytes << 30, reason=f"needs {gibibytes} GiB of free memory")


@needs_memory(6)
@in_own_process
def test_a_tensor_has_more_than_2_to_the_31_elements():
    count = 2**31 + 10
    x = torch.zeros(count, dtype=torch.uint8)
    x[-3] = 7
    x.add_(1)
    assert (x.argmax().item(), x.sum().item()) == (count - 3, count + 7)
    assert x[torch.tensor([0, count - 3])].tolist() == [1, 8]
    assert x.view(2, -1).amax(1).tolist() == [1, 8]
    assert x.view(-1, 2)[-2:].t().contiguous().tolist() == [[1, 1], [8, 1]]
    assert (x > 1).nonzero().tolist() == [[count - 3]]


@in_own_process
def test_a_graph_a_million_nodes_deep_runs_and_is_freed_on_a_small_stack():
    def work():
        y = x
        for _ in range(1_000_000):
            y = y + 1
        y.backward()

    x = torch.zeros((), requires_grad=True)
    threading.stack_size(1 << 19)
    (thread := threading.Thread(target=work)).start()
    thread.join()
    assert x.grad.item() == 1


@in_own_process
def test_long_chains_of_tensors_are_freed():
    class Subclass(torch.Tensor):
        pass

    class Keeper(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.kept = x
            return x + 1

    def through(name, kind=torch.Tensor):
        def link(last):
            setattr(tensor := torch.zeros(1).as_subclass(kind).detach(), name, last)
            return tensor

        return link

    links = [through("grad"), through("grad", Subclass), through("previous"), Keeper.apply, torch.sin, lambda x: x[:]]
    links += [lambda x: torch.from_numpy(x.detach().numpy()), lambda x: torch.from_dlpack(x.detach())]
    for link in links:
        last = torch.zeros(1, requires_grad=True)
        for _ in range(100_000):
            last = link(last)
        del last


@in_own_process
def test_many_threads_train_and_run_one_model():
    def work():
        for _ in range(5):
            model(x).sum().backward()
            with torch.inference_mode():
                assert torch.equal(model(x), output)

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 3), torch.nn.GELU(), torch.nn.Linear(30, 64)).double()
    x = torch.randn(4, 3, 32, 32, dtype=torch.float64)
    output = model(x)
    once = torch.autograd.grad(output.sum(), list(model.parameters()))
    threads = [threading.Thread(target=work) for _ in range(16)]
    sys.setswitchinterval(1e-5)
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    torch.testing.assert_close([p.grad for p in model.parameters()], [80 * gradient for gradient in once])


@pytest.mark.skipif(IS_SANITIZED, reason="AddressSanitizer's allocator may stay locked in the child")
@in_own_process
def test_a_fork_computes_while_its_parents_pool_is_busy():
    import warnings

    def keep_busy():
        while True:
            (x @ x).exp()

    warnings.simplefilter("ignore", DeprecationWarning)
    x = torch.ones(300, 300)
    threading.Thread(target=keep_busy, daemon=True).start()
    for _ in range(10):
        if (child := os.fork()) == 0:
            os._exit(int((x @ x).double().sum().item() != 300**3))
        assert os.waitpid(child, 0)[1] == 0


def forward_for_ever():
    x = torch.ones(500, 500)
    print(flush=True)
    while True:
        x @ x


def backward_for_ever():
    y = torch.ones(1, 1000, requires_grad=True)
    for weight in [torch.eye(1000)] * 300:
        y = y @ weight
    print(flush=True)
    while True:
        y.sum().backward(retain_graph=True)


@pytest.mark.parametrize("program", [forward_for_ever, backward_for_ever])
def test_ctrl_c_stops_a_long_computation(program):
    process = start(program)
    process.stdout.readline()
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    try:
        process.wait(30)
    finally:
        process.kill()
    output, status = finish(process)
    assert (output.splitlines()[-1:], status) == (["KeyboardInterrupt"], -signal.SIGINT)


@in_own_process
def test_the_interpreter_exits_with_live_tensors_graphs_and_threads():
    def train():
        while True:
            model(torch.ones(200, 200)).sum().backward()
            started.release()

    model, started = torch.nn.Linear(200, 200), threading.Semaphore(0)
    cycle = model(torch.ones(200))
    cycle.itself, sys.kept = cycle, [cycle.detach().numpy(), torch.ones(9).share_memory_()]
    torch.autocast("cpu").__enter__()
    model(torch.ones(1, 200))
    for _ in range(3):
        threading.Thread(target=train, daemon=True).start()
        started.acquire()


@in_own_process
def test_a_failed_allocation_raises_and_the_program_carries_on():
    x = torch.ones(4000, 4000, requires_grad=True)
    total = x.sum()
    with open("/proc/self/statm") as sizes:
        limit = int(sizes.read().split()[0]) * resource.getpagesize() + (32 << 20)
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
    for attempt in (lambda: torch.empty(2**50), x.exp, x.sort, x.tolist, x.inverse, lambda: x @ x, total.backward):
        try:
            attempt()
        except (torch.OutOfMemoryError, MemoryError):
            continue
        raise AssertionError(f"{attempt} had room")
    resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
    assert x.grad is None
    x.sum().backward()
    assert x.grad.sum().item() == x.numel()


@measures_the_allocator
@in_own_process
def test_memory_stays_flat_while_shapes_keep_changing():
    import random

    def peak_after(steps):
        for _ in range(steps):
            x = torch.randn(random.randint(1, 6), 4, random.randint(3, 120))
            layer(convolution(x).transpose(1, 2)).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    random.seed(0)
    torch.set_num_threads(1)
    convolution, layer = torch.nn.Conv1d(4, 16, 3), torch.nn.TransformerEncoderLayer(16, 2, 32, 0.0, batch_first=True)
    optimizer = torch.optim.AdamW([*convolution.parameters(), *layer.parameters()])
    early, late = peak_after(500), peak_after(2000)
    assert late - early < 4096, f"{early} KiB grew to {late}"
