import pytest

import rushlight as torch
from rushlight.utils.benchmark import Compare, Timer


def timer_of(seconds, **names):
    """Its statement takes exactly that long, on a clock of its own."""
    clock = [0.0]
    return Timer(f"clock[0] += {seconds}", timer=lambda: clock[0], globals={"clock": clock}, **names)


def test_each_way_of_timing_gives_the_time_of_one_run():
    timer = timer_of(1e-4)
    blocked = timer.blocked_autorange(min_run_time=0.05)
    for result in (timer.timeit(10), blocked, timer.adaptive_autorange()):
        assert (result.mean, result.median, result.iqr) == pytest.approx((1e-4, 1e-4, 0))
        assert "100.00 us" in repr(result)
    assert 0.05 <= sum(blocked.raw_times) < 0.06


def test_the_statement_has_its_own_number_of_threads():
    seen, before = set(), torch.get_num_threads()
    Timer("seen.add(torch.get_num_threads())", globals={"seen": seen}, num_threads=before + 1).timeit(1)
    assert (seen, torch.get_num_threads()) == ({before + 1}, before)


def test_results_are_compared_in_a_table():
    times = {("small", "old"): 4e-3, ("small", "new"): 2e-3, ("large", "old"): 0.05}
    table = Compare(
        timer_of(t, label="Sum", sub_label=row, description=way).timeit(2) for (row, way), t in times.items()
    )
    table.colorize(rowwise=True)
    assert str(table).splitlines() == [
        "Sum, in ms",
        "      | threads |   old |  new",
        "small |       1 |   4.0 | *2.0",
        "large |       1 | *50.0 |     ",
    ]
