import json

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
