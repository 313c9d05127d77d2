"""CUDA graphs: a GPU's work, recorded once with its addresses, and then replayed at the cost of one launch."""

from __future__ import annotations

import rushlight as torch

from ._backend import native
from .streams import Stream, StreamContext

__all__ = ["CUDAGraph", "graph", "graph_pool_handle"]

_Pool = tuple[int, int]
_capture_streams: dict[int, Stream] = {}


def graph_pool_handle() -> _Pool:
    """Names memory for several graphs to share. They must then be replayed in the order of their capture."""
    return 0, native.new_pool()


class CUDAGraph:
    """New inputs reach a replay by being copied into the tensors that the capture used."""

    def __init__(self) -> None:
        self._native = native.Graph()

    def register_generator_state(self, generator: torch.Generator) -> None:
        """Lets the graph draw from a generator other than the default one."""
        self._native.add_generator(generator)

    def capture_begin(self, pool: _Pool | None = None, capture_error_mode: str = "global") -> None:
        """Records the current stream's work instead of running it. Every mode acts as "relaxed"."""
        if capture_error_mode not in ("global", "thread_local", "relaxed"):
            raise RuntimeError(f"Unknown capture error mode: {capture_error_mode!r}")
        self._native.begin_capture(0 if pool is None else pool[1])

    def capture_end(self) -> None:
        self._native.end_capture()

    def replay(self) -> None:
        self._native.replay()

    def reset(self) -> None:
        """Forgets the capture, and lets go of its memory."""
        self._native.reset()

    def pool(self) -> _Pool:
        if not self._native.pool:
            raise RuntimeError("Called CUDAGraph::pool() without a preceding successful capture.")
        return 0, self._native.pool


class graph:
    """A context whose work goes into `cuda_graph`. If the block raises, the graph is left empty."""

    def __init__(
        self,
        cuda_graph: CUDAGraph,
        pool: _Pool | None = None,
        stream: Stream | None = None,
        capture_error_mode: str = "global",
    ) -> None:
        if stream is None:  # Graphs can only share memory that was allocated on one stream.
            index = torch.cuda.current_device()
            stream = _capture_streams[index] = _capture_streams.get(index) or Stream(index)
        self.cuda_graph, self.capture_stream = cuda_graph, stream
        self._options = pool, capture_error_mode
        self._context = StreamContext(stream)

    def __enter__(self) -> None:
        torch.cuda.synchronize(self.capture_stream.device)
        torch.cuda.empty_cache()  # During a capture, no memory can go back to the driver.
        self._context.__enter__()
        try:
            self.cuda_graph.capture_begin(*self._options)
        except BaseException:
            self._context.__exit__()
            raise

    def __exit__(self, kind: object, *exception: object) -> None:
        try:
            self.cuda_graph.capture_end() if kind is None else self.cuda_graph.reset()
        finally:
            self._context.__exit__()
