"""torch.distributed with real ranks, on loopback. The programs in tests/programs/ranks hold many checks each."""

import importlib.util
import json
import os
import re
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import rushlight as torch

pytestmark = pytest.mark.skipif(importlib.util.find_spec("mpi4py") is None, reason="needs the distributed extra")

PROGRAMS = Path(__file__).parent / "programs" / "ranks"
RUN = (sys.executable, "-m", "rushlight", "run")
TORCHRUN = (*RUN, "-m", "torch.distributed.run")
MPIEXEC = (str(Path(sys.executable).with_name("mpiexec")), "-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo")
PATIENCE = 240  # Far less than a rank that is left alone would sleep or wait.
PRELUDE = "import datetime, os, signal, sys, time, torch, torch.distributed as dist\n"


@pytest.fixture
def start(tmp_path):
    """Starts a command in a scratch folder. `script` becomes main.py there."""
    started = []

    def start(*command, script=None, **variables):
        if script is not None:
            (tmp_path / "main.py").write_text(PRELUDE + textwrap.dedent(script))
        environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
        environment |= {"PYTHONPATH": str(Path(torch.__file__).parents[1]), "UCX_TLS": "self,sm", **variables}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen([*map(str, command)], cwd=tmp_path, env=environment, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()


def outcome(process):
    """Since the pipes have closed, no process of the job is left either."""
    output, errors = process.communicate(timeout=PATIENCE)
    return process.returncode, output, errors


def lines(process):
    status, output, errors = outcome(process)
    assert status == 0, output + errors
    return sorted(output.splitlines())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def all_passed(size):
    return [f"rank {rank} passed" for rank in range(size)]


@pytest.mark.parametrize(
    ("launcher", "size"),
    [(RUN, 1), ((*MPIEXEC, "-n", 2, *RUN), 2), ((*RUN, "-n", 3), 3)],
    ids=["no launcher", "mpiexec", "our launcher"],
)
def test_collectives_agree_with_numpy(start, launcher, size):
    assert lines(start(*launcher, PROGRAMS / "collectives.py")) == all_passed(size)


@pytest.mark.parametrize("size", [2, 3])
def test_ranks_train_like_one_process(start, size):
    assert lines(start(*TORCHRUN, "--nproc-per-node", size, PROGRAMS / "training.py")) == all_passed(size)


@pytest.mark.skipif(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 12 << 30, reason="needs 5 GiB to spare")
def test_messages_may_exceed_2_gib(start):
    assert lines(start(*RUN, "-n", 2, PROGRAMS / "large.py")) == all_passed(2)


@pytest.mark.skipif(not all(map(importlib.util.find_spec, ("transformers", "accelerate"))), reason="needs transformers")
def test_a_transformers_trainer_matches_one_process_and_resumes(start, tmp_path):
    for size in (1, 2):
        launcher = ("-n", size) if size > 1 else ()
        lines(start(*RUN, *launcher, PROGRAMS / "trainer.py", size, 4 // size, HF_HUB_OFFLINE="1"))
    single, straight, resumed = (torch.load(tmp_path / f"{n}.pt") for n in ("1/straight", "2/straight", "2/resumed"))
    assert (single.pop("ranks"), straight.pop("ranks"), resumed.pop("ranks")) == (1, 2, 2)
    torch.testing.assert_close(resumed, straight, rtol=0, atol=0)
    torch.testing.assert_close(straight["weights"], single["weights"])


SUM_OF_RANKS = """
    dist.init_process_group("gloo")
    dist.all_reduce(total := torch.full((300_000,), float(dist.get_rank())))
    names = "RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE GROUP_RANK MASTER_ADDR".split()
    print(*(os.environ[name] for name in names), torch.get_num_threads(), int(total.mean()), *sys.argv[1:])
"""


def threads_for(local_ranks):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    count = subprocess.check_output([*RUN, "-c", "import torch; print(torch.get_num_threads())"], env=environment)
    return max(int(count) // local_ranks, 1)


@pytest.mark.parametrize("launcher", [(*RUN, "-n", 2), (*MPIEXEC, "-n", 2, *RUN)], ids=["ours", "mpiexec"])
def test_launchers_set_torchruns_variables_and_share_the_cores(start, launcher):
    expected = [f"{rank} 2 {rank} 2 0 127.0.0.1 {threads_for(2)} 1 -n 5" for rank in range(2)]
    assert lines(start(*launcher, "main.py", "-n", 5, script=SUM_OF_RANKS)) == expected


def test_ranks_find_each_other_from_sruns_variables(start):
    """Without --mpi, srun gives its tasks nothing but these."""
    step = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_TASKS_PER_NODE": "2", "SLURM_NODEID": "0", "OMP_NUM_THREADS": "3"}
    step["MASTER_PORT"] = str(free_port())
    tasks = [
        start(*RUN, "-c", PRELUDE + textwrap.dedent(SUM_OF_RANKS), SLURM_PROCID=r, SLURM_LOCALID=r, **step)
        for r in "01"
    ]
    assert [lines(task) for task in tasks] == [[f"{rank} 2 {rank} 2 0 127.0.0.1 3 1"] for rank in range(2)]


def two_machines(start, script, options):
    """Two launchers, of two ranks and one. Their ranks claim different host names, so MPI takes them for remote."""
    renamed = "import socket; socket.gethostname = lambda: 'node' + os.environ['GROUP_RANK']\n"
    script = PRELUDE + renamed + textwrap.dedent(script)
    return [
        start(*TORCHRUN, "--nnodes=2", *options(node), "--no-python", sys.executable, "-c", script, OMP_NUM_THREADS="1")
        for node in range(2)
    ]


def test_launchers_on_two_machines_make_one_job(start):
    port = free_port()
    first, second = two_machines(
        start,
        SUM_OF_RANKS,
        lambda node: (f"--nproc_per_node={2 - node}", f"--node_rank={node}", f"--master_port={port}"),
    )
    assert lines(first) + lines(second) == [
        f"{place} 127.0.0.1 1 3" for place in ("0 3 0 2 0", "1 3 1 2 0", "2 3 0 1 1")
    ]


def test_a_rank_that_is_lost_after_its_goodbye_does_not_hold_up_the_other_machine(start):
    options = "--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{free_port()}"
    script = """
        dist.init_process_group("gloo")
        if dist.get_rank() == 1:
            sys.modules["rushlight.distributed._roster"].Roster.wait_for_all = lambda self, poll: os._exit(0)
    """
    assert [lines(launcher) for launcher in two_machines(start, script, lambda node: options)] == [[], []]


def test_a_script_may_have_its_own_name_for_the_launchers_host(start):
    script = "os.environ['MASTER_ADDR'] = 'localhost'; dist.init_process_group(); print(dist.get_rank())"
    assert lines(start(*RUN, "-n", 2, "main.py", script=script)) == ["0", "1"]


def test_spawned_processes_do_not_outlive_their_parent(start):
    script = """
        sleep = lambda index: print("up", flush=True) or time.sleep(1000)
        torch.multiprocessing.start_processes(sleep, start_method="fork")
    """
    job = start(*RUN, "main.py", script=script)
    assert job.stdout.readline() == "up\n"
    job.kill()
    assert outcome(job)[0] == -signal.SIGKILL


def test_a_failure_on_one_machine_restarts_and_then_ends_both(start):
    options = "--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{free_port()}", "--max-restarts=1"
    script = """
        dist.init_process_group("gloo")
        print("attempt", os.environ["TORCHELASTIC_RESTART_COUNT"])
        dist.barrier()
        os._exit(7) if dist.get_rank() == 1 else time.sleep(1000)
    """
    for launcher in two_machines(start, script, lambda node: options):
        status, output, errors = outcome(launcher)
        assert (status, output) == (7, "attempt 0\nattempt 1\n"), errors
        assert re.search("has stopped: rank 1 on .* exited with status 7", errors)


def test_spawned_ranks_meet_by_every_init_method(start, tmp_path):
    script = f"""
        def main(rank, method):
            os.environ.update(MASTER_ADDR="localhost", MASTER_PORT="{free_port()}")
            meeting = {{"init_method": method}} if method else {{"store": dist.FileStore("store", 2)}}
            dist.init_process_group("gloo", rank=1 - rank, world_size=2, **meeting)
            dist.all_gather_object(indices := [None, None], rank)
            assert indices == [1, 0]
            dist.destroy_process_group()

        if __name__ == "__main__":
            torch.multiprocessing.spawn(main, ("env://",), nprocs=2)
            for method in ("tcp://127.0.0.1:{free_port()}", "file://" + os.path.abspath("store"), None):
                torch.multiprocessing.start_processes(main, (method,), nprocs=2, start_method="fork")
            config = dist.launcher.LaunchConfig(1, 1, 2, start_method="fork")
            launch = dist.launcher.elastic_launch(config, lambda x: dist.init_process_group() or x + dist.get_rank())
            print(os.listdir(), launch(5))
    """
    assert lines(start(*RUN, "main.py", script=script)) == ["['main.py'] {0: 5, 1: 6}"]


FAILING = """
    dist.init_process_group("gloo")
    dist.barrier()
    if dist.get_rank() == 1:
        print("last words")
        {}
    {}
"""
RAISE, KILL, SLEEP = "raise KeyError('lost')", "os.kill(os.getpid(), signal.SIGKILL)", "time.sleep(1000)"


@pytest.mark.parametrize(
    ("failure", "others", "status", "message"),
    [
        (RAISE, "dist.all_reduce(torch.ones(3))", 1, "KeyError: 'lost'\n.*rank 1 exited with status 1"),
        (KILL, SLEEP, 137, r"rank 1 was killed by signal 9 \(Killed\)"),
        ("raise SystemExit(3)", f"signal.signal(signal.SIGTERM, signal.SIG_IGN); {SLEEP}", 3, "with status 3"),
        ("sys.exit()", "dist.barrier()", 1, "barrier cannot finish: rank 1 has exited without joining"),
    ],
    ids=["raises", "is killed", "exits while another ignores signals", "ends early"],
)
def test_our_launcher_ends_the_job_when_a_rank(start, failure, others, status, message):
    job = start(
        *TORCHRUN, "--nproc-per-node=2", "--shutdown-timeout=1", "main.py", script=FAILING.format(failure, others)
    )
    actual_status, output, errors = outcome(job)
    assert (actual_status, output) == (status, "last words\n")
    assert re.search(message, errors), errors


@pytest.mark.parametrize(
    ("failure", "others", "message"),
    [
        (RAISE, SLEEP, "KeyError: 'lost'"),
        (KILL, SLEEP, "Killed"),
        ("sys.exit()", "dist.barrier()", "rank 1 has exited"),
    ],
    ids=["raises", "is killed", "ends early"],
)
def test_mpiexecs_job_ends_when_a_rank(start, failure, others, message):
    status, output, errors = outcome(start(*MPIEXEC, "-n", 2, *RUN, "main.py", script=FAILING.format(failure, others)))
    assert status != 0 and message in output + errors


def test_ranks_that_nobody_supervises_notice_a_killed_one(start, tmp_path):
    (tmp_path / "main.py").write_text(PRELUDE + textwrap.dedent(FAILING.format(KILL, "dist.recv(torch.ones(1), 1)")))
    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    first, second = [start(*RUN, "main.py", RANK=rank, **job) for rank in "01"]
    status, _, errors = outcome(first)
    assert status == 1 and "recv cannot finish: rank 1 has failed or been killed" in errors
    assert outcome(second)[0] == -signal.SIGKILL


def test_a_collective_that_a_rank_never_joins_times_out(start):
    script = """
        dist.init_process_group("gloo")
        group = dist.new_group(timeout=datetime.timedelta(seconds=1))
        time.sleep(1000) if dist.get_rank() == 1 else dist.all_reduce(torch.ones(3), group=group)
    """
    status, _, errors = outcome(start(*RUN, "-n", 2, "main.py", script=script))
    assert status == 1 and "all_reduce timed out after 1 s waiting for rank 1" in errors


@pytest.mark.parametrize(
    ("launcher", "failure", "message"),
    [((*RUN, "-n", 2), "0", "rank 1 has exited without joining"), ((*MPIEXEC, "-n", 2, *RUN), "1 / 0", "ZeroDivision")],
    ids=["ours", "mpiexec"],
)
def test_a_rank_that_ends_before_joining_does_not_hang_the_others(start, launcher, failure, message):
    script = f"{failure} if os.environ['RANK'] == '1' else dist.init_process_group()"
    status, _, errors = outcome(start(*launcher, "main.py", script=script))
    assert status != 0 and message in errors


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ranks_do_not_outlive_their_launcher(start, number):
    job = start(*RUN, "-n", 2, "main.py", script="print('up'); time.sleep(1000)")
    assert [job.stdout.readline() for _ in range(2)] == ["up\n"] * 2
    job.send_signal(number)
    assert outcome(job)[0] == {signal.SIGINT: 130, signal.SIGKILL: -9}[number]


def test_mpi_loads_only_when_asked_for_and_its_absence_is_explained(start):
    script = """
        from torch.distributed import ReduceOp, all_reduce
        from torch.distributed.optim import ZeroRedundancyOptimizer
        from torch.nn.parallel import DistributedDataParallel
        torch.nn.SyncBatchNorm(2)(torch.ones(2, 2))
        is_mapped = "libmpi" in open("/proc/self/maps").read()
        print(dist.is_available(), dist.is_initialized(), "mpi4py" in sys.modules, is_mapped)
        sys.modules["mpi4py"] = None
        dist.init_process_group("gloo")
    """
    status, output, errors = outcome(start(*RUN, "main.py", script=script))
    assert (status, output) == (1, "True False False False\n")
    assert 'pip install "rushlight[distributed]"' in errors


def test_bad_ways_to_start_are_explained(start):
    script = f"""
        import json
        messages = []
        brief = dict(rank=0, world_size=3, timeout=datetime.timedelta(seconds=0.1))
        for options in (
            dict(backend="ucc"),
            dict(rank=1, world_size=2),
            dict(rank=2, world_size=2),
            dict(init_method="http://localhost"),
            dict(init_method="tcp://127.0.0.1:{free_port()}", **brief),
            dict(init_method="file://" + os.path.abspath("main.py"), **brief),
        ):
            try:
                dist.init_process_group(**options)
            except (ValueError, dist.DistError) as error:
                messages.append(str(error))
        print(json.dumps(messages))
    """
    expected = [
        "Invalid backend",
        "MASTER_ADDR expected.*run -n",
        "rank must be",
        "No rendezvous",
        "waiting for ranks 1, 2",
    ]
    messages = json.loads(*lines(start(*RUN, "main.py", script=script)))
    for pattern, message in zip([*expected, "something other than a store"], messages, strict=True):
        assert re.search(pattern, message)
    for arguments in (("-n", 0, "main.py"), ("-m", "torch.distributed.run", "--nnodes=1:4", "main.py")):
        assert outcome(start(*RUN, *arguments))[0] == 2
