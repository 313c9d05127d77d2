"""Memory, streams, events, devices and graphs."""

import threading

import pytest

import rushlight as torch

MIB = 1 << 20


def empty(nbytes, device="cuda"):
    return torch.empty(nbytes, dtype=torch.uint8, device=device)


def keep_busy():
    """Delays the current stream's later work on a GPU. The stand-in delays all work anyway."""
    if not torch.cuda.get_device_name().startswith("Stand-in"):
        x = torch.ones(1 << 27, device="cuda")
        for _ in range(100):
            x.sin_()


def test_statistics_follow_tensors():
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    tensors = [empty(512), empty(30 * MIB)]
    assert torch.cuda.memory_allocated() == before + 512 + 30 * MIB <= torch.cuda.memory_reserved()
    del tensors
    assert torch.cuda.memory_allocated() == before
    assert torch.cuda.max_memory_allocated() == before + 512 + 30 * MIB
    assert torch.cuda.memory_stats_as_nested_dict()["allocated_bytes"]["large_pool"]["peak"] >= 30 * MIB
    assert "reserved_bytes.all" in torch.cuda.memory_summary()


def test_freed_memory_serves_again_until_the_cache_is_emptied():
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    addresses = {empty(50 * MIB).data_ptr() for _ in range(3)}
    assert len(addresses) == 1
    assert torch.cuda.memory_reserved() == before + 50 * MIB
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == before


def test_blocks_split_and_merge_without_overlapping(run_python):
    run_python(
        """
        import random
        random.seed(0)
        live = []
        for _ in range(3000):
            if live and random.random() < 0.48:
                live.pop(random.randrange(len(live)))
            else:
                live.append(torch.empty(int(2 ** random.uniform(0, 24)), dtype=torch.uint8, device="cuda"))
        spans = sorted((tensor.data_ptr(), tensor.numel()) for tensor in live)
        assert all(start % 512 == 0 and start + size <= after for (start, size), (after, _) in zip(spans, spans[1:]))
        assert torch.cuda.memory_stats()["segment.all.current"] < len(live)
        live.clear()
        torch.cuda.empty_cache()
        assert torch.cuda.memory_reserved() == 0
        """,
        RUSHLIGHT_CUDA_CHECK_MEMORY=None,
    )


def test_the_gpu_goes_on_after_running_out_of_memory():
    _, total = torch.cuda.mem_get_info()
    held = []
    with pytest.raises(torch.OutOfMemoryError, match="CUDA out of memory. Tried to allocate"):
        while True:
            held.append(empty(total * 2 // 5))
    assert len(held) == 2
    held.clear()
    assert empty(total * 3 // 4)[-1].fill_(7).item() == 7  # The cached parts must be given back for this.
    with pytest.raises(torch.cuda.OutOfMemoryError):
        empty(1 << 62)
    torch.cuda.empty_cache()


def test_a_kernel_loads_when_the_cache_holds_all_the_memory(run_python, standin):
    run_python(
        """
        x = torch.tensor([1.0, 2.0]).cuda()
        out = torch.empty_like(x)
        torch.empty(torch.cuda.mem_get_info()[0], dtype=torch.uint8, device="cuda")
        assert torch.cuda.mem_get_info()[0] == 0 and torch.neg(x, out=out).tolist() == [-1, -2]
        """,
        RUSHLIGHT_CUDA_CHECK_MEMORY=None,
    )


def test_a_process_can_be_held_to_a_share_of_memory():
    torch.cuda.set_per_process_memory_fraction(0.1)
    try:
        with pytest.raises(torch.OutOfMemoryError, match="allowed"):
            empty(torch.cuda.mem_get_info()[1] // 5)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_resizing_keeps_the_values():
    assert torch.arange(4, device="cuda").resize_(1000)[:4].tolist() == [0, 1, 2, 3]


def test_a_stream_waits_for_another():
    side = torch.cuda.Stream()
    keep_busy()
    x = torch.full((100,), 3.0, device="cuda")
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        assert torch.cuda.current_stream() == side != torch.cuda.default_stream()
        assert (x * 2).tolist() == [6] * 100
    assert torch.cuda.current_stream() == torch.cuda.default_stream()


def test_memory_is_not_reused_while_another_stream_reads_it():
    side = torch.cuda.Stream()
    x = torch.full((1234,), 3.0, device="cuda")
    side.wait_stream(torch.cuda.current_stream())
    with side:
        keep_busy()
        y = x * 2
    del x
    assert torch.full((1234,), 5.0, device="cuda")[0].item() == 5
    side.synchronize()
    assert y.tolist() == [6] * 1234


def test_record_stream_holds_memory_until_the_stream_is_done():
    side, x = torch.cuda.Stream(), empty(3 * MIB)
    with side:
        keep_busy()
    x.record_stream(side)
    del x
    active = [torch.cuda.memory_stats()["active_bytes.all.current"]]
    side.synchronize()
    empty(1)
    assert active[0] - torch.cuda.memory_stats()["active_bytes.all.current"] >= 3 * MIB


def test_events_time_and_report_progress():
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    with pytest.raises(ValueError, match="recorded"):
        start.elapsed_time(end)
    start.record()
    torch.ones(1000, device="cuda").exp()
    keep_busy()  # Last, since compiling a kernel would let the GPU catch up.
    end.record()
    with pytest.raises(RuntimeError, match="completed"):
        start.elapsed_time(end)
    end.synchronize()
    assert end.query() and torch.cuda.current_stream().query()
    assert start.elapsed_time(end) > 0


def test_pinned_memory():
    x = torch.arange(6.0).view(2, 3).t()
    pinned = x.pin_memory()
    assert pinned.is_pinned() and pinned[1:].is_pinned() and not x.is_pinned()
    assert pinned.pin_memory() is pinned and pinned.stride() == x.stride() and torch.equal(pinned, x)
    assert torch.ones(3, pin_memory=True).is_pinned() and torch.tensor([1], pin_memory=True).is_pinned()
    back = pinned.cuda(non_blocking=True).to("cpu", non_blocking=True)
    torch.cuda.synchronize()
    assert back.is_pinned() and torch.equal(back, x)
    (batch,) = torch.utils.data.DataLoader([{"x": x}], pin_memory=True)
    assert batch["x"].is_pinned()


def test_a_source_may_be_dropped_or_overwritten_while_its_copy_waits():
    keep_busy()
    copies = [torch.full((100,), step).pin_memory().cuda(non_blocking=True) for step in range(2)]
    pageable = torch.full((100,), 2)
    copies.append(pageable.cuda(non_blocking=True))
    pageable.zero_()
    assert [copy[0].item() for copy in copies] == [0, 1, 2]


def test_each_thread_has_its_own_stream():
    def work(number):
        with torch.cuda.Stream():
            results[number] = (torch.arange(100, device="cuda") * number)[-1].item()

    results = {}
    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {number: 99 * number for number in range(4)}


def test_operators_run_where_their_tensors_are(two_gpus):
    x = torch.ones(3, device="cuda:1")
    assert (x + x).device == torch.device("cuda", 1) and torch.cuda.current_device() == 0
    assert x.cuda().get_device() == 0
    with torch.cuda.device(1):
        assert x.cuda() is x and torch.rand(1, device="cuda").get_device() == 1
    with pytest.raises(RuntimeError, match="cuda:1 and cuda:0"):
        x + x.cuda()


def test_a_device_that_does_not_exist_is_refused():
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.ones(1, device=f"cuda:{torch.cuda.device_count()}")


def test_a_peer_copy_keeps_its_place_in_both_streams(two_gpus):
    target = torch.ones(100, device="cuda:1")
    before = target * 2
    target.copy_(torch.full((100,), 5.0, device="cuda:0") + 1)
    torch.cuda.synchronize(0)
    assert (before + target).tolist() == [8] * 100


def test_a_graph_replays_on_new_inputs():
    x, graph = torch.zeros(5, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        assert torch.cuda.is_current_stream_capturing()
        y = (x + 1).exp().log() * torch.tensor(2.0, device="cuda")
    others = [torch.full((5,), 9.0, device="cuda") for _ in range(8)]
    torch.cuda.empty_cache()
    for value in (1, 2):
        x.fill_(value)
        graph.replay()
        assert y.tolist() == pytest.approx([2 * (value + 1)] * 5)
    assert all(other.tolist() == [9] * 5 for other in others)


def test_a_graph_may_fork_to_another_stream():
    x, graph, side = torch.ones(5, device="cuda"), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.graph(graph):
        side.wait_stream(torch.cuda.current_stream())
        with side:
            doubled = x * 2
        torch.cuda.current_stream().wait_stream(side)
        y = doubled + x
        del doubled
    graph.replay()
    assert y.tolist() == [3] * 5


def test_a_graph_draws_the_numbers_that_eager_calls_would():
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        pair = [torch.rand(5, device="cuda"), torch.randn(5, device="cuda")]
    torch.manual_seed(1)
    expected = [draw(5, device="cuda").tolist() for draw in (torch.rand, torch.randn) * 2]
    torch.manual_seed(1)
    for replay in range(2):
        graph.replay()
        assert [tensor.tolist() for tensor in pair] == expected[2 * replay : 2 * replay + 2]


def test_waiting_inside_a_capture_is_refused_and_the_gpu_goes_on():
    x, graph = torch.ones(1, device="cuda"), torch.cuda.CUDAGraph()
    with pytest.raises(RuntimeError, match="stream is capturing"), torch.cuda.graph(graph):
        (x + 1).item()
    with pytest.raises(RuntimeError, match="without a preceding successful capture"):
        graph.replay()
    assert (x + 1).item() == 2


def test_a_graph_gives_its_memory_back():
    torch.cuda.empty_cache()
    x, graph = torch.ones(1, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        empty(64 * MIB)[:1].copy_(x)
    torch.cuda.empty_cache()
    held = torch.cuda.memory_reserved()
    del graph
    torch.cuda.empty_cache()
    assert held - torch.cuda.memory_reserved() >= 64 * MIB


def test_kernels_are_kept_on_disk_and_damaged_entries_replaced(run_python, tmp_path):
    def run():
        run_python("assert (torch.tensor([1.0]).cuda() + 2).item() == 3", RUSHLIGHT_CACHE_DIR=str(tmp_path))
        (entry,) = (tmp_path / "cuda").iterdir()
        return entry, entry.stat().st_mtime_ns

    entry, written = run()
    assert run() == (entry, written)
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-10], whole[:-10] + bytes([whole[-10] ^ 1]) + whole[-9:]):
        entry.write_bytes(damaged)
        run()
        assert entry.read_bytes() != damaged


def test_a_cache_that_cannot_be_written_does_no_harm(run_python, tmp_path):
    (tmp_path / "file").touch()
    run_python("assert (torch.tensor([1.0]).cuda() + 2).item() == 3", RUSHLIGHT_CACHE_DIR=str(tmp_path / "file"))


def test_a_forked_child_is_told_why_it_has_no_gpu(run_python):
    run_python(
        """
        import os
        x = torch.ones(3, device="cuda")
        if os.fork() == 0:
            try:
                x + 1
            except RuntimeError as error:
                del x
                os._exit("spawn" not in str(error))
            os._exit(1)
        assert os.wait()[1] == 0 and x.tolist() == [1, 1, 1]
        """
    )


def test_seeding_works_on_either_side_of_a_fork(run_python):
    run_python(
        """
        import os
        torch.cuda.manual_seed(5)
        if os.fork() == 0:
            os._exit(torch.ones(1).cuda().item() != 1 or torch.cuda.initial_seed() != 5)
        assert os.wait()[1] == 0
        torch.cuda.init()
        if os.fork() == 0:
            torch.cuda.manual_seed(6)
            os._exit(0)
        assert os.wait()[1] == 0
        """
    )


def test_hidden_gpus_are_not_available(run_python):
    program = "assert not torch.cuda.is_available(); torch.ones(1).cuda()"
    assert "No CUDA GPUs are available" in run_python(program, fails=True, CUDA_VISIBLE_DEVICES="")


def test_an_old_driver_is_named(run_python, standin):
    program = "assert not torch.cuda.is_available(); torch.cuda.init()"
    assert "too old: it has CUDA 12.4" in run_python(program, fails=True, RUSHLIGHT_STANDIN_DRIVER_VERSION="12040")
