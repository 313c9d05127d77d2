import threading

import pytest

import rushlight as torch
from rushlight.utils.checkpoint import checkpoint

CALLS = {
    "matmul": lambda t, x: x @ x,
    "double": lambda t, x: x.double() @ x.double(),
    "out": lambda t, x: t.mm(x, x, out=t.empty(4, 4)),
    "linear": lambda t, x: t.nn.functional.linear(x.bfloat16(), x, x[0]),
    "conv": lambda t, x: t.nn.functional.conv1d(x[None], x[..., None]),
    "attention": lambda t, x: t.nn.functional.scaled_dot_product_attention(*[x[None, None]] * 3),
    "contraction": lambda t, x: t.einsum("ij,jk", x, x),
    "outer": lambda t, x: t.einsum("i,j", x[0], x[1]),
    "tensordot": lambda t, x: t.tensordot(x, x, 1),
    "loss": lambda t, x: t.nn.functional.cross_entropy(x @ x, t.arange(4)),
    "mse": lambda t, x: t.nn.functional.mse_loss(x @ x, x),
    "pad": lambda t, x: t.nn.functional.pad(x @ x, (1, 1), "reflect"),
    "cat": lambda t, x: t.cat([x @ x, x]),
    "norm": lambda t, x: t.nn.functional.layer_norm(x @ x, (4,), x[0], x[1]),
    "softmax": lambda t, x: (x @ x).softmax(0),
    "resize": lambda t, x: t.nn.functional.interpolate(x[None, None], size=3, mode="bilinear", antialias=True),
}


@pytest.mark.parametrize("name", CALLS)
def test_autocast_gives_pytorchs_dtypes_and_values(pytorch, name):
    results = []
    for library in torch, pytorch:
        x = library.arange(16.0).view(4, 4).sin()
        with library.autocast("cpu"):
            results.append(CALLS[name](library, x))
    ours, theirs = results
    assert str(ours.dtype) == str(theirs.dtype)
    assert ours.flatten().tolist() == pytest.approx(theirs.flatten().tolist(), rel=2**-6, abs=2**-7)


def test_autocast_nests_and_belongs_to_its_thread():
    x, seen = torch.ones(2, 2), []

    def look():
        seen.append((x @ x).dtype)

    with torch.autocast("cpu", torch.float16):
        look()
        torch.autocast("cpu", enabled=False)(look)()
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
        look()
    look()
    assert seen == [torch.float16, torch.float32, torch.float32, torch.float16, torch.float32]


def test_autocast_for_an_absent_device_warns_and_changes_nothing():
    with pytest.warns(UserWarning, match="Disabling autocast"), torch.autocast("cuda"):
        assert (torch.ones(1, 1) @ torch.ones(1, 1)).dtype == torch.float32


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_runs_again_in_its_autocast(reentrant):
    def gradient(wrap):
        x = torch.arange(9.0).view(3, 3).sin().requires_grad_()
        with torch.autocast("cpu"):
            result = wrap(lambda value: (value @ value).tanh(), x)
        return torch.autograd.backward(result.sum()) or x.grad

    plain = gradient(lambda function, x: function(x))
    assert plain.dtype == torch.float32
    assert torch.equal(gradient(lambda function, x: checkpoint(function, x, use_reentrant=reentrant)), plain)


def test_a_custom_function_can_ask_for_float32():
    class Square(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32)
        def forward(ctx, x):
            return x @ x

    with torch.autocast("cpu"):
        assert Square.apply(torch.ones(2, 2, dtype=torch.bfloat16)).dtype == torch.float32


def test_the_scaler_skips_an_overflow_backs_off_and_grows():
    weight = torch.nn.Parameter(torch.tensor(0.0))
    optimizer = torch.optim.SGD([weight], lr=1)
    scaler = torch.amp.GradScaler("cpu", init_scale=8, growth_interval=2)
    history = []
    for slope in 1, float("inf"), 1, 1:
        optimizer.zero_grad()
        scaler.scale(weight * slope).backward()
        scaler.step(optimizer)
        scaler.update()
        history.append((weight.item(), scaler.get_scale()))
    assert history == [(-1, 8), (-1, 4), (-2, 4), (-3, 8)]

    restored = torch.amp.GradScaler("cpu")
    restored.load_state_dict(scaler.state_dict())
    assert (restored.get_scale(), restored.get_growth_interval()) == (8, 2)


def conversion_of(product):
    """The node that converted the second operand."""
    return product.grad_fn.next_functions[1][0]


def test_a_weight_is_converted_once_in_the_outermost_block():
    x, weight = torch.ones(2, 2), torch.ones(2, 2, requires_grad=True)
    with torch.autocast("cpu"):
        with torch.autocast("cpu"):
            first = x @ weight
        second = x @ weight
        with torch.autocast("cpu", cache_enabled=False):
            uncached = x @ weight
    with torch.autocast("cpu"):
        later = x @ weight
    assert conversion_of(first) is conversion_of(second)
    assert conversion_of(first) not in (conversion_of(uncached), conversion_of(later))
    first.sum().backward()
    second.sum().backward()
    assert weight.grad.eq(4).all()


@pytest.mark.parametrize(
    "write",
    [lambda w: w.detach().mul_(2), lambda w: w.data.mul_(2), lambda w: setattr(w, "data", torch.full((2, 2), 2.0))],
)
def test_a_weight_that_is_written_inside_a_block_is_converted_again(write):
    x, weight = torch.ones(2, 2), torch.ones(2, 2, requires_grad=True)
    with torch.autocast("cpu"):
        x @ weight
        write(weight)
        assert (x @ weight).eq(4).all()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_conversion_without_gradients_does_not_cut_a_later_graph(mode):
    x, weight = torch.ones(2, 2), torch.ones(2, 2, requires_grad=True)
    with torch.autocast("cpu"):
        with mode():
            x @ weight
        (x @ weight).sum().backward()
    assert weight.grad.eq(2).all()


def test_the_older_spelling_for_the_cpu_works():
    with torch.cpu.amp.autocast():
        assert (torch.ones(1, 1) @ torch.ones(1, 1)).dtype == torch.bfloat16
