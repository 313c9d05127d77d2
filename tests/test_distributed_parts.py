"""The parts of torch.distributed that need no second process: stores, futures and launchers' variables."""

import threading
from datetime import timedelta

import pytest

import rushlight as torch
from rushlight import distributed as dist
from rushlight.distributed import _environment
from rushlight.distributed._rendezvous import process_mapping
from rushlight.futures import Future, collect_all, wait_all


@pytest.fixture(params=["hash", "file", "tcp", "prefix"])
def stores(request, tmp_path):
    """Two handles on one store."""
    if request.param == "hash":
        return [dist.HashStore()] * 2
    if request.param == "file":
        return [dist.FileStore(tmp_path / "store") for _ in range(2)]
    master = dist.TCPStore("127.0.0.1", 0, is_master=True)
    handles = [master, dist.TCPStore("127.0.0.1", master.port)]
    if request.param == "tcp":
        return handles
    master.set("outside", "")
    return [dist.PrefixStore("inner", dist.PrefixStore("outer", handle)) for handle in handles]


def test_a_store_shares_bytes_counts_and_waits(stores):
    one, other = stores
    one.set("bytes\n", bytes(range(256)))
    one.append("text", "é")
    one.append("text", b"!")
    assert other.multi_get(["bytes\n", "text"]) == [bytes(range(256)), "é!".encode()]
    assert (one.add("count", 2), other.add("count", -5), one.get("count")) == (2, -3, b"-3")
    assert [one.compare_set("lock", *change) for change in (("", "a"), ("", "b"), ("a", "c"))] == [b"a", b"a", b"c"]
    assert (other.delete_key("lock"), other.delete_key("lock"), one.check(["lock"])) == (True, False, False)
    assert one.list_keys() == ["bytes\n", "text", "count"]
    with pytest.raises(ValueError, match="invalid literal"):
        one.add("text", 1)
    with pytest.raises(dist.DistStoreError, match="wait timeout.*keys: late$"):
        one.wait(["text", "late"], timedelta(seconds=0.01))
    threading.Timer(0.02, other.set, ["late", "here"]).start()
    assert one.get("late") == b"here"


def test_a_store_reports_a_port_in_use_and_an_absent_master():
    master = dist.TCPStore("127.0.0.1", 0, is_master=True)
    port = master.port
    with pytest.raises(dist.DistNetworkError, match="already in use"):
        dist.TCPStore("127.0.0.1", port, is_master=True)
    del master
    with pytest.raises(dist.DistNetworkError, match=f"Timed out.*127.0.0.1:{port}"):
        dist.TCPStore("127.0.0.1", port, timeout=timedelta(seconds=0.05))


def test_futures_chain_and_carry_errors():
    first, second = Future(), Future()
    doubled, both = first.then(lambda done: 2 * done.value()), collect_all([first, second])
    first.set_result(4)
    assert wait_all([first, doubled]) == [4, 8] and not both.done()
    threading.Timer(0.01, second.set_exception, [KeyError("lost")]).start()
    for future in (both, second.then(Future.value)):
        with pytest.raises(KeyError, match="lost"):
            future.wait()
    with pytest.raises(RuntimeError, match="completed once"):
        first.set_result(5)


@pytest.mark.parametrize(
    ("hosts", "first"),
    [("gpu[07-09,12]", "gpu07"), ("a,b[1-2]", "a"), ("r[3,5]n[1-4]x,z", "r3n1x"), ("n[8-9],m[1]", "n8")],
)
def test_a_slurm_task_learns_its_place(monkeypatch, hosts, first):
    step = {"PROCID": 9, "STEP_NUM_TASKS": 11, "LOCALID": 1, "NODEID": 2, "STEP_NUM_NODES": 3, "JOB_ID": 123456}
    for name, value in {**step, "STEP_TASKS_PER_NODE": "4(x2),3", "STEP_NODELIST": hosts}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    variables = _environment.cluster_variables(_environment.cluster_place())
    names = "RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE GROUP_RANK GROUP_WORLD_SIZE MASTER_ADDR".split()
    assert [variables[name] for name in names] == ["9", "11", "1", "3", "2", "3", first]
    monkeypatch.delenv("SLURM_STEP_NUM_TASKS")  # A batch script is not a task.
    assert _environment.cluster_place() is None


def test_mpi_is_told_which_ranks_share_a_machine():
    assert process_mapping(list("aabbccd")) == "(vector,(0,3,2),(3,1,1))"
    assert process_mapping(list("abab")) == "(vector,(0,2,1),(0,2,1))"


@pytest.mark.skipif(torch.cuda.is_available(), reason="would use the GPU")
def test_data_parallel_without_a_gpu_runs_its_module():
    layer = torch.nn.Linear(2, 3)
    wrapped = torch.nn.DataParallel(layer)
    assert torch.equal(wrapped(input=torch.ones(2)), layer(torch.ones(2)))
    assert list(wrapped.state_dict()) == ["module.weight", "module.bias"]
