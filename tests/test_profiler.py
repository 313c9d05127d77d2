import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import rushlight as torch
from rushlight.profiler import profile, record_function, schedule


def test_events_nest_and_cover_backward():
    x = torch.ones(3, 4, requires_grad=True)
    with profile(record_shapes=True) as profiled, record_function("block"):
        (x @ x.T).sum().backward()
    x.exp()

    block, *events = profiled.events()
    first_product = next(event for event in events if event.name == "aten::mm")
    assert (first_product.cpu_parent.name, first_product.input_shapes) == ("aten::matmul", [[3, 4], [4, 3]])
    assert first_product.cpu_parent.cpu_parent is block
    counts = {average.key: average.count for average in profiled.key_averages()}
    assert (counts["aten::mm"], "aten::exp" in counts) == (3, False)
    assert profiled.events().self_cpu_time_total == pytest.approx(block.cpu_time_total)
    assert profiled.key_averages().table("cpu_time_total", row_limit=1).splitlines()[3].split()[0] == "block"


def test_a_schedule_picks_the_steps():
    cycles = []

    def collect(profiled):
        cycles.append([event.name for event in profiled.events()])

    with profile(schedule=schedule(wait=1, warmup=1, active=2, repeat=2, skip_first=1), on_trace_ready=collect) as run:
        for step in range(14):
            with record_function(str(step)):
                pass
            run.step()
    assert cycles == [["3", "4"], ["7", "8"]]


def test_a_trace_holds_any_name_as_text(tmp_path):
    name = 'a "quoted"\n<name>'
    with profile() as profiled, record_function(name):
        torch.ones(1)
    profiled.export_chrome_trace(tmp_path / "trace.json")
    assert [event["name"] for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]][:2] == [
        name,
        "aten::ones",
    ]


def test_profiles_do_not_nest():
    with profile(), pytest.raises(RuntimeError, match="already enabled"), profile():
        pass


@pytest.mark.parametrize("all_threads", [False, True])
def test_other_threads_are_recorded_on_request_each_on_its_own_track(all_threads, tmp_path):
    def work():
        with torch.profiler.record_function("work"):
            return torch.ones(3).sin()

    config = torch._C._profiler._ExperimentalConfig(profile_all_threads=all_threads)
    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(threading.get_native_id).result()
        with torch.profiler.profile(experimental_config=config) as profile, torch.profiler.record_function("main"):
            pool.submit(work).result().cos()
    parents = {event.name: event.cpu_parent and event.cpu_parent.name for event in profile.events()}
    assert parents["aten::cos"] == "main"
    assert (parents.get("aten::sin"), parents.get("work", "absent")) == (
        ("work", None) if all_threads else (None, "absent")
    )

    profile.export_chrome_trace(tmp_path / "trace.json")
    tracks = {event["tid"] for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]}
    assert tracks == {threading.get_native_id(), *[worker] * all_threads}


def test_threads_can_each_run_a_profile_at_once():
    barrier = threading.Barrier(2, timeout=30)

    def names(function):
        with torch.profiler.profile() as profile:
            barrier.wait()
            function(torch.ones(3))
            barrier.wait()
        return {event.name for event in profile.events()} & {"aten::sin", "aten::cos"}

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(names, [torch.sin, torch.cos])) == [{"aten::sin"}, {"aten::cos"}]


def test_new_memory_and_arithmetic_are_counted_once():
    x, weight = torch.ones(8, 16), torch.ones(4, 16)
    with torch.profiler.profile(profile_memory=True, with_flops=True) as profile:
        torch.nn.functional.linear(x, weight).relu_().t()
    total = profile.key_averages().total_average()
    assert (total.self_cpu_memory_usage, total.flops) == (8 * 4 * 4, 2 * 8 * 16 * 4)
    assert "128 B" in profile.key_averages().table(sort_by="self_cpu_memory_usage")
