import copy
import pickle

import pytest

import rushlight as torch
from agreement import assert_agrees
from rushlight import nn, optim
from rushlight.utils._python_dispatch import TorchDispatchMode

OPTIMIZERS = """
SGD(p, 0.1)
SGD(p, 0.1, 0.9, 0.2, 0.1, maximize=True)
SGD(p, 0.1, 0.9, nesterov=True, foreach=True)
Adam(p, 0.1, weight_decay=0.1)
Adam(p, 0.1, (0.8, 0.5), amsgrad=True, maximize=True)
AdamW(p, 0.1)
NAdam(p, 0.1, weight_decay=0.1, decoupled_weight_decay=True)
RAdam(p, 0.1, (0.9, 0.9), weight_decay=0.1)
Adamax(p, 0.1, weight_decay=0.1)
Adagrad(p, 0.1, 0.1, 0.1, 0.5)
Adadelta(p, weight_decay=0.1)
RMSprop(p)
RMSprop(p, weight_decay=0.1, momentum=0.5, centered=True)
Rprop(p, 0.3)
ASGD(p, 0.1, 0.1, t0=3, weight_decay=0.1)
""".strip().splitlines()

SCHEDULERS = """
LambdaLR(o, [lambda e: 0.9**e, lambda e: 1 / (e + 1)], last_epoch=n)
MultiplicativeLR(o, lambda e: 0.9, last_epoch=n)
StepLR(o, 2, 0.5, last_epoch=n)
MultiStepLR(o, [2, 5, 5], last_epoch=n)
ExponentialLR(o, 0.9, last_epoch=n)
ConstantLR(o, 0.5, 4, last_epoch=n)
LinearLR(o, 0.2, 0.9, 9, last_epoch=n)
PolynomialLR(o, 9, 2.0, last_epoch=n)
CosineAnnealingLR(o, 4, 0.01, last_epoch=n)
CosineAnnealingWarmRestarts(o, 6, 2, 0.01, last_epoch=n)
CyclicLR(o, 0.01, [0.1, 0.2], 2, 3, "triangular2", last_epoch=n)
CyclicLR(o, 0.01, 0.1, 2, mode="exp_range", gamma=0.9, last_epoch=n)
CyclicLR(o, 0.01, 0.1, 2, scale_fn=lambda c: 1 / c, cycle_momentum=False, last_epoch=n)
OneCycleLR(o, 0.5, 20, last_epoch=n)
OneCycleLR(o, [0.5, 1], None, 4, 5, anneal_strategy="linear", three_phase=True, last_epoch=n)
ChainedScheduler([ConstantLR(o, 0.5, 2), ExponentialLR(o, 0.9)])
SequentialLR(o, [LinearLR(o, 0.1, 1, 3), CosineAnnealingLR(o, 4), StepLR(o, 2)], [3, 6])
SWALR(o, 0.05, 4)
""".strip().splitlines()


def train(optimizer, loss, steps):
    def closure():
        optimizer.zero_grad()
        value = loss()
        value.backward()
        return value

    return [optimizer.step(closure) for _ in range(steps)]


def built(source, package, **names):
    return eval(source, {name: getattr(package, name) for name in dir(package) if name[0].isupper()} | names)


def optimize(torch, source, dtype=None):
    a, b, idle = (torch.randn(shape, dtype=dtype, requires_grad=True) for shape in [(3, 2), (2,), (1,)])
    groups = [{"params": [a, idle]}, {"params": b, "lr": 0.05}]
    optimizer = built(source, torch.optim, p=groups)
    losses = train(optimizer, lambda: ((a * b).sin() - 0.5).abs().square().sum(), 5)
    resumed = built(source, torch.optim, p=[{"params": [a, idle]}, {"params": b}])
    resumed.load_state_dict(optimizer.state_dict())
    losses += train(resumed, lambda: (a + b).abs().square().sum(), 5)
    return losses, a, b, resumed.state_dict(), repr(resumed)


@pytest.mark.parametrize("source", [*OPTIMIZERS, "Adafactor(p, 0.1, weight_decay=0.1)"])
def test_optimizer_agrees_with_pytorch(pytorch, source):
    assert_agrees(pytorch, lambda torch: optimize(torch, source))


@pytest.mark.parametrize("source", OPTIMIZERS)
def test_optimizer_treats_complex_parameters_as_pairs(pytorch, source):
    assert_agrees(pytorch, lambda torch: optimize(torch, source, torch.complex128))


@pytest.mark.parametrize("rule", [None, "match_rms_adamw"])
def test_muon_agrees_with_pytorch_to_bfloat16_accuracy(pytorch, rule):
    def program(torch):
        weight = torch.randn(5, 3, requires_grad=True)
        start = weight.detach().clone()
        train(torch.optim.Muon([weight], 0.1, adjust_lr_fn=rule), lambda: weight.sin().sum(), 3)
        return weight - start

    assert_agrees(pytorch, program, 2**-8)


@pytest.mark.parametrize("lr, search", [(0.2, None), *((lr, "strong_wolfe") for lr in (0.001, 1, 30))])
def test_lbfgs_follows_pytorchs_path(pytorch, lr, search):
    def program(torch):
        x = torch.randn(4, requires_grad=True)
        optimizer = torch.optim.LBFGS([x], lr, 4, 40, history_size=3, line_search_fn=search)
        return train(optimizer, lambda: (10 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(), 3), x

    assert_agrees(pytorch, program, 1e-7)


@pytest.mark.parametrize("optimizer", ["SGD", "Adam"])
@pytest.mark.parametrize("source", SCHEDULERS)
def test_scheduler_agrees_with_pytorch_and_resumes(pytorch, source, optimizer):
    def program(torch):
        groups = [{"params": torch.ones(1), "lr": lr} for lr in (0.1, 0.3)]
        o, record = getattr(torch.optim, optimizer)(groups), []
        for n in (-1, 4) if "last_epoch" in source else (-1,):
            scheduler = built(source, torch.optim.lr_scheduler, o=o, n=n, SWALR=torch.optim.swa_utils.SWALR)
            for _ in range(5 if n == -1 and "last_epoch" in source else 12):
                scheduler.load_state_dict(pickle.loads(pickle.dumps(scheduler.state_dict())))
                record += [scheduler.get_last_lr(), o.state_dict()]
                o.step()
                scheduler.step()
        return record

    assert_agrees(pytorch, program)


def test_warm_restarts_take_fractional_epochs(pytorch):
    def program(torch):
        scheduler = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(torch.optim.SGD([torch.ones(1)], 1), 2, 3)
        return [scheduler.step(epoch) or scheduler.get_last_lr() for epoch in (0.5, 2.25, 9.5, 1, None)]

    assert_agrees(pytorch, program)


@pytest.mark.parametrize("options", [{}, {"mode": "max", "threshold_mode": "abs", "cooldown": 1, "min_lr": 0.02}])
def test_plateau_scheduler_agrees_with_pytorch(pytorch, options):
    def program(torch):
        optimizer = torch.optim.SGD([torch.ones(1)], 1)
        scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=1, **options)
        return [scheduler.step(metric) or scheduler.state_dict() for metric in torch.rand(12)]

    assert_agrees(pytorch, program)


@pytest.mark.parametrize("exponential", [False, True])
def test_weight_averaging_agrees_with_pytorch(pytorch, exponential):
    def program(torch):
        swa, model = torch.optim.swa_utils, torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
        average = swa.AveragedModel(model, multi_avg_fn=swa.get_ema_multi_avg_fn(0.7) if exponential else None)
        for _ in range(3):
            train(torch.optim.SGD(model.parameters(), 0.1), lambda: model(torch.randn(4, 2)).sin().sum(), 1)
            average.update_parameters(model)
        swa.update_bn([torch.randn(4, 2), [torch.randn(4, 2), None]], average)
        return average.state_dict()

    assert_agrees(pytorch, program)


def test_step_hooks_run_around_a_users_own_step():
    class Mine(optim.Optimizer):
        def step(self, closure=None):
            events.append("step")

    events, optimizer = [], Mine([torch.ones(1)], {})
    optimizer.register_step_pre_hook(lambda *_: events.append("before"))
    optimizer.register_step_post_hook(lambda *_: events.append("after"))
    optimizer.step()
    copy.deepcopy(optimizer).step()
    assert events == ["before", "step", "after", "step"]


def test_a_tensor_learning_rate_is_updated_in_place():
    p, lr = nn.Parameter(torch.zeros(1)), torch.tensor(0.5)
    optimizer = optim.SGD([("p", p)], lr)
    scheduler = optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    for _ in range(2):
        train(optimizer, p.sum, 1)
        scheduler.step()
    assert (p.item(), lr.item(), optimizer.param_groups[0]["param_names"]) == (-0.75, 0.125, ["p"])


def test_a_differentiable_step_can_be_differentiated():
    start = torch.tensor(3.0, requires_grad=True)
    p = start.clone()
    p.grad = 2 * start
    optim.SGD([p], 0.25, differentiable=True).step()
    assert torch.autograd.grad(p, start)[0].item() == 0.5


def test_stepping_the_scheduler_first_warns():
    with pytest.warns(UserWarning, match="before `optimizer.step"):
        optim.lr_scheduler.StepLR(optim.SGD([torch.ones(1)]), 1).step()


def test_bad_parameters_and_options_are_refused():
    p = nn.Parameter(torch.ones(1))
    for error, message, make in [
        (ValueError, "empty parameter list", lambda: optim.SGD([])),
        (TypeError, "iterable of Tensors", lambda: optim.SGD(p)),
        (ValueError, "non-leaf", lambda: optim.SGD([p * 2])),
        (ValueError, "more than one parameter group", lambda: optim.SGD([{"params": p}, {"params": p}])),
        (ValueError, "Invalid learning rate: -1", lambda: optim.Adam([p], -1)),
        (ValueError, "Invalid beta parameter at index 1", lambda: optim.AdamW([p], betas=(0.9, 1.0))),
        (ValueError, "number of parameter groups", lambda: optim.SGD([p]).load_state_dict({"param_groups": []})),
    ]:
        with pytest.raises(error, match=message):
            make()


@pytest.mark.parametrize("source", [source for source in OPTIMIZERS if source.startswith(("SGD", "Adam(", "AdamW"))])
def test_a_step_kernel_gives_what_the_operators_give(source):
    """A transposed parameter takes the general path. The size spans several threads' work and a partial vector."""
    start = torch.randn(131, 203, dtype=torch.float64)
    packed, strided = nn.Parameter(start.clone()), nn.Parameter(start.t().contiguous().t())
    for p in packed, strided:
        train(built(source, optim, p=[p]), lambda p=p: p.sin().sum(), 4)
    assert torch.allclose(packed, strided, rtol=1e-12, atol=1e-12)


def test_an_adam_step_is_seen_by_the_version_check():
    p = nn.Parameter(torch.ones(2))
    p.grad, loss = torch.ones(2), (p * p).sum()
    optim.Adam([p]).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_half_precision_step_moves_every_element(dtype):
    p = nn.Parameter(torch.full((75,), 3.0, dtype=dtype))
    p.grad = torch.full_like(p, 2.0)
    optim.SGD([p], 0.25, fused=True).step()
    optim.Adam([p], 0.5).step()
    assert p.tolist() == [2.0] * 75


def test_a_dispatch_mode_sees_only_pytorchs_operators_in_a_training_step(pytorch):
    class Names(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.add(func.__name__.partition(".")[0])
            return func(*args, **kwargs or {})

    seen, p = set(), nn.Parameter(torch.ones(3))
    with Names():
        for optimizer in optim.SGD([p]), optim.AdamW([p]):
            train(optimizer, lambda: nn.functional.binary_cross_entropy_with_logits(p, torch.ones(3)), 1)
    assert "addcdiv_" in seen and all(hasattr(pytorch.ops.aten, name) for name in seen)


def test_closed_forms_and_callable_state_agree_with_pytorch(pytorch):
    class Decay:
        def __init__(self, rate):
            self.rate = rate

        def __call__(self, epoch):
            return self.rate**epoch

    def program(torch):
        s, o, record = torch.optim.lr_scheduler, torch.optim.SGD([torch.ones(1)], 1), []
        for scheduler in s.MultiStepLR(o, [1, 2, 9]), s.ExponentialLR(o, 0.5), s.ConstantLR(o), s.StepLR(o, 2):
            record.append(scheduler.step(3) or scheduler.get_last_lr())
        for make in lambda f: s.LambdaLR(o, f), lambda f: s.CyclicLR(o, 0.1, 1, 2, scale_fn=f):
            first, second = make(Decay(0.5)), make(Decay(0.9))
            first.step()
            second.load_state_dict(first.state_dict())
            record.append(second.step() or second.get_last_lr())
        return record

    assert_agrees(pytorch, program)


def test_a_sequence_of_schedulers_can_hold_another():
    s, optimizer = optim.lr_scheduler, optim.SGD([torch.ones(1)], 1)
    inner = s.SequentialLR(optimizer, [s.ConstantLR(optimizer, 0.25), s.ConstantLR(optimizer, 0.5)], [1])
    outer, rates = s.SequentialLR(optimizer, [inner, s.ConstantLR(optimizer, 0.75)], [2]), []
    for _ in range(3):
        rates += outer.get_last_lr()
        optimizer.step()
        outer.step()
    assert rates == [0.25, 0.5, 0.75]


def test_state_dict_hooks_run_and_an_old_checkpoint_loads():
    p, events = nn.Parameter(torch.ones(1)), []
    optimizer = optim.Adam([p])
    train(optimizer, p.sum, 2)
    optimizer.register_state_dict_pre_hook(lambda _: events.append("save"))
    optimizer.register_state_dict_post_hook(lambda _, state: {"inner": state})
    optimizer.register_load_state_dict_pre_hook(lambda _, state: state["inner"])
    optimizer.register_load_state_dict_post_hook(lambda _: events.append("load"))
    saved = optimizer.state_dict()
    saved["inner"]["state"][0]["step"] = 2
    del saved["inner"]["param_groups"][0]["amsgrad"]
    optimizer.load_state_dict(saved)
    with optim.optimizer.register_optimizer_step_pre_hook(lambda *_: events.append("step")):
        train(optimizer, p.sum, 1)
    assert (events, optimizer.state[p]["step"].item()) == (["save", "load", "step"], 3)
