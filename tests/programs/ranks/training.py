"""Data-parallel training against one process that takes the whole batch. Each rank runs that process's part too."""

import contextlib
import copy
import io

import torch
import torch.distributed as dist
from checks import raises, run_all
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.algorithms.join import Join
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

torch.set_default_dtype(torch.float64)
TINY_BUCKETS = 0.0005


def batch(step, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(step))


def mlp():
    return nn.Sequential(nn.Linear(5, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 3))


def pair(build, **options):
    """The model as rank 0 makes it, and wrapped after this rank has made it from another seed."""
    torch.manual_seed(0)
    single = build()
    torch.manual_seed(dist.get_rank())
    return single, DistributedDataParallel(build(), **options)


def sgd(model):
    return torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=0.01)


def gradients(model):
    return [None if p.grad is None else p.grad.to_dense() for p in model.parameters()]


def assert_same_on_all_ranks(tensors):
    flat = torch.cat([tensor.detach().flatten().double() for tensor in tensors])
    dist.broadcast(first := flat.clone(), 0)
    assert torch.equal(flat, first)


def train_both(single, wrapped, inputs, optimizers=None, set_to_none=True):
    """`inputs(step)` has a share for each rank."""
    optimizers = optimizers or (sgd(single), sgd(wrapped))
    for step in range(4):
        shares = inputs(step)
        for optimizer in optimizers:
            optimizer.zero_grad(set_to_none)
        single(shares.flatten(0, 1)).square().mean().backward()
        wrapped(shares[dist.get_rank()]).square().mean().backward()
        assert_close(gradients(wrapped), gradients(single))
        for optimizer in optimizers:
            optimizer.step()
    assert_close(wrapped.module.state_dict(), single.state_dict())
    assert_same_on_all_ranks(wrapped.parameters())


def check_ranks_train_to_the_weights_of_one_process(rank, size):
    for options in ({}, {"gradient_as_bucket_view": True}, {"find_unused_parameters": True}, {"static_graph": True}):
        for set_to_none in (True, False):
            for cap in (None, TINY_BUCKETS):
                models = pair(mlp, bucket_cap_mb=cap, **options)
                train_both(*models, lambda step: batch(step, size, 4, 5), set_to_none=set_to_none)
    wide = pair(lambda: nn.Sequential(nn.Linear(500, 900), nn.Linear(900, 2)))  # Past one round of a reduction.
    train_both(*wide, lambda step: batch(step, size, 2, 500) / 10)


def check_buckets_start_before_backward_ends(rank, size):
    single, wrapped = pair(mlp, bucket_cap_mb=TINY_BUCKETS)
    events = []

    def hook(state, bucket):
        events.append(bucket.index())
        return default_hooks.allreduce_hook(state, bucket)

    wrapped.register_comm_hook(None, hook)
    wrapped.module[0].weight.register_hook(lambda grad: events.append("first layer"))
    train_both(single, wrapped, lambda step: batch(step, size, 4, 5))
    assert events[0] == 0 and events[-1] > 0


def check_layouts_dtypes_and_frozen_and_tied_weights(rank, size):
    def build():
        model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 1), nn.Tanh(), nn.Conv2d(4, 4, 1))
        model[3].weight = model[1].weight
        model[0].bias.requires_grad_(False)
        return model.to(memory_format=torch.channels_last)

    single, wrapped = pair(build)
    train_both(single, wrapped, lambda step: batch(step, size, 2, 3, 5, 5))
    assert wrapped.module[0].weight.grad.stride() == wrapped.module[0].weight.stride()

    class Mixed(nn.Module):
        def forward(self, scale):
            return sum((scale * weight).real.sum().double() for weight in self.weights)

    dtypes = torch.float16, torch.bfloat16, torch.float32, torch.complex64
    mixed = Mixed()
    mixed.weights = nn.ParameterList(torch.ones(1, dtype=dtype) for dtype in dtypes)
    wrapped = DistributedDataParallel(mixed)
    wrapped(40960 + 512 * (2 * rank + 1 - size)).backward()  # In float16 their sum would overflow.
    assert [(p.grad.dtype, p.grad.item()) for p in wrapped.parameters()] == [(dtype, 40960) for dtype in dtypes]


def check_no_sync_accumulates(rank, size):
    single, wrapped = pair(mlp, bucket_cap_mb=TINY_BUCKETS)
    for step in range(3):
        shares = batch(step, size, 4, 5)
        single(shares).square().mean().backward()
        with wrapped.no_sync() if step < 2 else contextlib.nullcontext():
            wrapped(shares[rank]).square().mean().backward()
        if step == 0:
            held = wrapped.module[0].weight.grad
            assert not torch.allclose(held, single[0].weight.grad)
    assert_close(gradients(wrapped), gradients(single))
    assert held is wrapped.module[0].weight.grad


def check_a_gradient_that_the_caller_keeps_is_not_overwritten(rank, size):
    _, wrapped = pair(mlp)
    kept = []
    for step in range(4):
        wrapped.zero_grad()
        wrapped(batch(step, 4, 5)).sum().backward()
        kept.append((wrapped.module[0].weight.grad, wrapped.module[0].weight.grad.clone()))
    assert all(torch.equal(gradient, snapshot) for gradient, snapshot in kept)


def check_the_callers_hooks_see_and_change_the_local_gradient(rank, size):
    wrapped = DistributedDataParallel(nn.Linear(1, 1, bias=False))

    def square(weight):
        weight.grad.square_()

    wrapped.module.weight.register_post_accumulate_grad_hook(square)
    wrapped(torch.tensor([float(rank)])).backward()
    assert_close(wrapped.module.weight.grad.item(), sum(r * r for r in range(size)) / size)


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.branches = nn.ModuleList(nn.Linear(5, 3) for _ in range(4))

    def forward(self, x, *chosen):
        return {"outputs": [self.branches[index](x) for index in chosen]}


def check_unused_parameters(rank, size):
    single, wrapped = pair(Branches, find_unused_parameters=True, bucket_cap_mb=0)
    for step in range(3):
        shares = batch(step, size, 4, 5)
        for model in (single, wrapped):
            model.zero_grad()
        for r in range(size):
            (single(shares[r], (r * step) % 3)["outputs"][0].sum() / size).backward()
        wrapped(shares[rank], (rank * step) % 3)["outputs"][0].sum().backward()
        assert_close(gradients(wrapped), gradients(single))
        assert wrapped.module.branches[3].weight.grad is None

    for model, x in ((single, shares), (wrapped, shares[rank])):
        model.zero_grad()
        for output in model(x, 0, 1)["outputs"]:  # A backward pass for each head.
            output.mean().backward()
    assert_close(gradients(wrapped), gradients(single))

    _, strict = pair(Branches)
    strict(shares[rank], 0, 1, 2)["outputs"][0].sum().backward()
    with raises(RuntimeError, "Expected to have finished reduction.*branches.3.weight.*find_unused_parameters"):
        strict(shares[rank], 0)


class Checkpointed(nn.Module):
    def __init__(self, reentrant, repeats):
        super().__init__()
        self.first, self.shared, self.reentrant, self.repeats = nn.Linear(5, 5), nn.Linear(5, 5), reentrant, repeats

    def forward(self, x):
        x = self.first(x)
        for _ in range(self.repeats):
            x = checkpoint(self.shared, x.tanh(), use_reentrant=self.reentrant)
        return x


def check_checkpointing(rank, size):
    for reentrant, repeats, options in [
        (False, 2, {}),
        (True, 1, {}),
        (True, 1, {"find_unused_parameters": True}),
        (True, 2, {"static_graph": True}),
    ]:
        models = pair(lambda: Checkpointed(reentrant, repeats), bucket_cap_mb=0, **options)  # noqa: B023
        train_both(*models, lambda step: batch(step, size, 4, 5))
    wrapped = DistributedDataParallel(Checkpointed(True, 2))
    with raises(RuntimeError, "ready only once.*shared"):
        wrapped(batch(0, 4, 5)).sum().backward()


def check_a_gradient_penalty(rank, size):
    for find_unused in (False, True):
        single, wrapped = pair(mlp, find_unused_parameters=find_unused)
        for model, x in ((single, batch(0, size, 4, 5)), (wrapped, batch(0, size, 4, 5)[rank])):
            y = model(x.requires_grad_())
            (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
            (y.mean() + slope.square().mean()).backward()
        assert_close(gradients(wrapped), gradients(single))


def check_sparse_gradients(rank, size):
    single, wrapped = pair(lambda: nn.Sequential(nn.Embedding(20, 4, sparse=True), nn.Linear(4, 2)))
    optimizers = [torch.optim.SGD(model.parameters(), 0.1) for model in (single, wrapped)]
    train_both(single, wrapped, lambda step: batch(step, size, 6).abs().mul(4).long(), optimizers)
    assert wrapped.module[0].weight.grad.is_sparse


def check_buffers_follow_rank_0(rank, size):
    def build():
        model = nn.BatchNorm1d(3)
        model.register_buffer("positions", torch.arange(3).add(rank).expand(2, 3))
        return model

    for broadcasts in (True, False):
        wrapped = DistributedDataParallel(build(), broadcast_buffers=broadcasts)
        x = torch.tensor([[0.0], [2.0 * rank + 2]]).expand(2, 3)
        (wrapped(x) + wrapped(x)).sum().backward()  # The second broadcast must not spoil what the first pass saved.
        with torch.no_grad():
            wrapped.eval()(x)
        source = 0 if broadcasts else rank
        assert_close(wrapped.module.running_mean, torch.full((3,), 0.19 * (source + 1)))
        assert wrapped.module.positions[1].tolist() == [source, source + 1, source + 2]


def check_sync_batch_norm_sees_the_whole_batch(rank, size):
    def build():
        return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.BatchNorm2d(4, momentum=None))

    single, wrapped = pair(build)
    wrapped = DistributedDataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(wrapped.module))
    train_both(single, wrapped, lambda step: batch(step, size, 2, 3, 5, 5) + 3)

    sizes = [0, 1, 4][-size:]
    for dtype, tolerance in ((torch.float64, 1e-9), (torch.float32, 1e-4), (torch.bfloat16, 2e-2)):
        whole, weights = (batch(0, 5, 3) + 10).to(dtype).double().requires_grad_(), batch(1, 5, 3).to(dtype).double()
        plain, synced = nn.BatchNorm1d(3, affine=False), nn.SyncBatchNorm(3, affine=False, dtype=torch.float32)
        own = whole.detach().to(dtype).split(sizes)[rank].requires_grad_()
        expected, actual = plain(whole), synced(own)
        expected.backward(weights)
        actual.backward(weights.to(dtype).split(sizes)[rank])
        assert actual.dtype == dtype
        for result, reference in ((actual, expected), (own.grad, whole.grad)):
            assert_close(result.double(), reference.split(sizes)[rank], atol=tolerance, rtol=tolerance)
        assert_close(synced.running_var, plain.running_var.float())


def check_zero_trains_like_the_plain_optimizer_with_a_share_of_its_state(rank, size):
    def optimizer_for(model, make):
        weights, biases = ([p for p in model.parameters() if p.dim() == dim] for dim in (2, 1))
        optimizer = make([{"params": weights}])
        optimizer.add_param_group({"params": biases[:1], "lr": 0.5})  # Some ranks own none of this group.
        optimizer.add_param_group({"params": biases[1:], "weight_decay": 0})
        return optimizer

    def make_zero(groups):
        return ZeroRedundancyOptimizer(groups, torch.optim.AdamW, lr=0.01)

    def inputs(step):
        return batch(step, size, 4, 5)

    single, wrapped = pair(mlp)
    plain, zero = (
        optimizer_for(single, lambda groups: torch.optim.AdamW(groups, 0.01)),
        optimizer_for(wrapped, make_zero),
    )
    schedulers = [torch.optim.lr_scheduler.StepLR(optimizer, 1) for optimizer in (plain, zero)]
    for _ in range(2):
        train_both(single, wrapped, inputs, (plain, zero))
        for scheduler in schedulers:
            scheduler.step()
    dist.all_reduce(owned := torch.tensor(len(zero.optim.state)))
    assert owned == 6 > len(zero.optim.state)

    with raises(RuntimeError, "not been consolidated"):
        zero.state_dict()
    zero.consolidate_state_dict(to=size - 1)
    dist.broadcast_object_list(saved := [zero.state_dict() if rank == size - 1 else None], size - 1)
    assert_close(saved[0]["state"], plain.state_dict()["state"])
    assert saved[0]["param_groups"] == plain.state_dict()["param_groups"]
    resumed = optimizer_for(wrapped, make_zero)
    resumed.load_state_dict(saved[0])
    train_both(single, wrapped, inputs, (plain, resumed))


def check_join_lets_ranks_have_different_numbers_of_batches(rank, size):
    for by_initial_size, is_sharded in ((True, False), (False, False), (True, True)):
        single, wrapped = pair(mlp, bucket_cap_mb=TINY_BUCKETS)
        wrapped.module.register_buffer("unused", torch.zeros(1))
        wrapped = DistributedDataParallel(wrapped.module, bucket_cap_mb=TINY_BUCKETS)
        plain = torch.optim.Adam(single.parameters(), 0.1, eps=0.1)
        own = torch.optim.Adam(wrapped.parameters(), 0.1, eps=0.1)
        if is_sharded:
            own = ZeroRedundancyOptimizer(wrapped.parameters(), torch.optim.Adam, lr=0.1, eps=0.1)
        for step in range(2 * (size - 1)):
            active = [r for r in range(size) if step < 2 * r]  # Rank 0 has no batch at all.
            plain.zero_grad()
            losses = [single(batch(step, size, 4, 5)[r]).square().mean() for r in active]
            (sum(losses) / (size if by_initial_size else len(active))).backward()
            plain.step()
        with Join([wrapped, own] if is_sharded else [wrapped], divide_by_initial_world_size=by_initial_size):
            for step in range(2 * rank):
                own.zero_grad()
                wrapped(batch(step, size, 4, 5)[rank]).square().mean().backward()
                own.step()
        assert_close(list(wrapped.parameters()), list(single.parameters()))
    with raises(RuntimeError, "exhausted"), wrapped.join(throw_on_early_termination=True):
        for _ in range(rank):
            wrapped(batch(0, 4, 5)).sum().backward()


def check_compressed_gradients(rank, size):
    for hook, tolerance in ((default_hooks.fp16_compress_hook, 1e-3), (default_hooks.bf16_compress_hook, 1e-2)):
        single, wrapped = pair(mlp)
        wrapped.register_comm_hook(None, hook)
        single(batch(0, size, 4, 5)).mean().backward()
        wrapped(batch(0, size, 4, 5)[rank]).mean().backward()
        assert_close(gradients(wrapped), gradients(single), atol=tolerance, rtol=tolerance)
        assert_same_on_all_ranks(gradients(wrapped))


def check_a_wrapped_model_can_be_copied_and_saved(rank, size):
    single, wrapped = pair(mlp)
    torch.save(wrapped, file := io.BytesIO())
    for duplicate in (copy.deepcopy(wrapped), torch.load(io.BytesIO(file.getvalue()), weights_only=False)):
        train_both(copy.deepcopy(single), duplicate, lambda step: batch(step, size, 4, 5))


def check_models_that_differ_are_refused_on_every_rank(rank, size):
    with raises(RuntimeError, r"same model.*weight is .*\[3, 2\].* on rank 1, but .*\[2, 3\]"):
        DistributedDataParallel(nn.Linear(2, 3) if rank == 1 else nn.Linear(3, 2))
    with raises(RuntimeError, "same model.*missing"):
        DistributedDataParallel(nn.Linear(3, 2, bias=rank == 0))


if __name__ == "__main__":
    run_all(globals())
