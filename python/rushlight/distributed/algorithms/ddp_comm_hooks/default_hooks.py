"""Averaging a bucket, as it is or in half the bytes. A hook's state is its process group, or None for the default."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight import distributed as dist
from rushlight.futures import Future
from rushlight.nn.parallel._reducer import GradBucket

__all__ = [
    "allreduce_hook",
    "bf16_compress_hook",
    "bf16_compress_wrapper",
    "fp16_compress_hook",
    "fp16_compress_wrapper",
]

Hook = Callable[[Any, GradBucket], Future[Tensor]]


def allreduce_hook(process_group: Any, bucket: GradBucket) -> Future[Tensor]:
    work = dist.all_reduce(bucket.buffer(), dist.ReduceOp.AVG, process_group, async_op=True)
    averaged: Future[Tensor] = work.get_future().then(lambda done: done.value()[0])
    return averaged


def _compressing(hook: Hook, dtype: torch.dtype) -> Hook:
    def compressing(state: Any, bucket: GradBucket) -> Future[Tensor]:
        bucket.set_buffer(bucket.buffer().to(dtype))
        return hook(state, bucket)

    return compressing


def fp16_compress_wrapper(hook: Hook) -> Hook:
    """Makes `hook` see its buckets in float16."""
    return _compressing(hook, torch.float16)


def bf16_compress_wrapper(hook: Hook) -> Hook:
    """Makes `hook` see its buckets in bfloat16."""
    return _compressing(hook, torch.bfloat16)


def fp16_compress_hook(process_group: Any, bucket: GradBucket) -> Future[Tensor]:
    return fp16_compress_wrapper(allreduce_hook)(process_group, bucket)


def bf16_compress_hook(process_group: Any, bucket: GradBucket) -> Future[Tensor]:
    return bf16_compress_wrapper(allreduce_hook)(process_group, bucket)
