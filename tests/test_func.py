"""torch.func, against loops, exact formulas and PyTorch."""

import math
import random
import re

import pytest

import rushlight as torch
from agreement import assert_agrees
from rushlight import nn
from rushlight.func import (
    _batching,
    functional_call,
    grad,
    grad_and_value,
    hessian,
    jacfwd,
    jacrev,
    jvp,
    linearize,
    replace_all_batch_norm_modules_,
    stack_module_state,
    vjp,
    vmap,
)
from rushlight.nn import functional as F
from rushlight.testing import assert_close
from sample_calls import Call, is_tensor, leaves, map_nested
from samples.table import ROWS


@pytest.fixture(autouse=True)
def doubles():
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture
def no_loops(monkeypatch):
    monkeypatch.setattr(_batching, "loop", lambda name, *rest: pytest.fail(f"{name} ran in a loop"))


def looped(f, in_dims=0):
    def run(*args):
        dims = in_dims if isinstance(in_dims, tuple) else (in_dims,) * len(args)
        pairs = list(zip(args, dims, strict=True))
        size = next(x.size(dim) for x, dim in pairs if dim is not None)
        return torch.stack([f(*(x if dim is None else x.select(dim, i) for x, dim in pairs)) for i in range(size)])

    return run


def written(x, y):
    z = (x * y).clone()
    z[0] = z[1] + y[2].sin()
    z.t()[1:].mul_(2)
    z[:, [0, 2]] += y[:, :2]
    return z.unsqueeze_(0).exp_()


POSITIONS = torch.tensor([2, 0, 0])
BATCHED_WHOLE = {
    "broadcast": lambda x, y: torch.where(x > 0, x * y[0], y.sum() / 2),
    "views": lambda x, y: x.t()[1:, None].expand(3, 2, 3).reshape(-1).unfold(0, 4, 2) * y.diagonal().sum(),
    "reductions": lambda x, y: x.amax(0) + y.var(0) + x.logsumexp((0, 1)) + y.max() + x.max(0).values + y.norm(),
    "scans": lambda x, y: x.cumsum(1).softmax(0) + y.sort(1).values.flip(0).roll(1),
    "products": lambda x, y: (x @ y.t()) @ x[:, 0] + y[:, 1] @ x[:, :3] + x[0] @ y[0],
    "einsum": lambda x, y: torch.einsum("ij,kj,kl->il", x, y, x),
    "linear": lambda x, y: F.linear(x, y, y[:, 0]) + F.linear(x[0], y),
    "joining": lambda x, y: torch.cat([x, y, torch.stack(y.unbind(0)[::-1])], 1).split(5, 1)[1],
    "indexing": lambda x, y: x[:, POSITIONS] + x[y.argmax(0)[:3], POSITIONS] + y[x[:, 0].argmax(), :3],
    "writes": written,
    "norms": lambda x, y: F.layer_norm(x, (4,), y[0], y[1]) + F.batch_norm(x, None, None, y[0], y[1], True),
    "convolution": lambda x, y: F.max_pool2d(F.conv2d(x[None, None], y[:2].view(2, 1, 2, 2), y[2, :2], padding=1), 2),
    "losses": lambda x, y: F.cross_entropy(x * y, POSITIONS) + F.mse_loss(x, y),
    "attention": lambda x, y: F.scaled_dot_product_attention(x[None, None], y[None, None], y[None, None]),
    "solve": lambda x, y: torch.linalg.solve(x[:, :3] + 4 * torch.eye(3), y[:, 0]),
}
CASES = BATCHED_WHOLE | {"loop": lambda x, y: x.take(POSITIONS) * y.median() + x.quantile(0.3)}


@pytest.mark.parametrize("in_dims", [(0, 0), (0, None), (None, 0)], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_vmap_and_its_gradients_match_a_loop(name, in_dims, request):
    if name in BATCHED_WHOLE:
        request.getfixturevalue("no_loops")
    args = [torch.randn((3, 4) if dim is None else (5, 3, 4), requires_grad=True) for dim in in_dims]
    actual, expected = vmap(CASES[name], in_dims)(*args), looped(CASES[name], in_dims)(*args)
    assert_close(actual, expected)
    weights = torch.randn_like(expected)
    assert_close(torch.autograd.grad(actual, args, weights), torch.autograd.grad(expected, args, weights))


@pytest.mark.parametrize("name", CASES)
def test_both_jacobians_match_one_backward_pass_for_each_row(name):
    args = (torch.randn(3, 4), torch.randn(3, 4))
    expected = torch.autograd.functional.jacobian(CASES[name], args)
    assert_close(jacrev(CASES[name], (0, 1))(*args), expected)
    assert_close(jacfwd(CASES[name], (0, 1))(*args), expected)


# These go by places in the storage, or give sparse results.
UNBATCHABLE = re.compile("as_strided|resize|^set_|sparse")


@pytest.mark.filterwarnings("ignore")
def test_vmap_matches_a_loop_on_every_operators_samples():
    checked = 0
    for row in ROWS:
        dtype = torch.float64 if torch.float64 in row.dtypes else row.dtypes[0]
        for sample in () if row.is_ambiguous or row.reads_values or UNBATCHABLE.search(row.name) else row.samples:
            call = Call(row, sample, dtype)
            arguments = call.arguments()
            tensors = [x for x in leaves(arguments) if is_tensor(x)]
            if not tensors or re.search("rand|dropout|rrelu|Generator", str(call.operator.schema)):
                continue

            def f(*tensors, call=call, arguments=arguments):
                own = (x.clone() for x in tensors)
                args, kwargs = map_nested(lambda x: next(own) if is_tensor(x) else x, arguments)
                return [y for y in leaves(call.function(*args, **kwargs))[: call.row.public_results] if is_tensor(y)]

            others = [x * 0.99 if x.is_floating_point() else x for x in tensors]
            expected = [torch.stack(pair) for pair in zip(f(*tensors), f(*others), strict=True)]
            actual = vmap(f)(*map(torch.stack, zip(tensors, others, strict=True)))
            assert_close(actual, expected, equal_nan=True, msg=lambda text, row=row: f"{row.name}: {text}")
            checked += 1
    assert checked > 1000


def nest(library, choices):
    """Transforms of vector functions within each other, each of which also reads the argument of the one outside."""
    func = library.func

    def build(depth, outer):
        def f(x):
            if depth == len(choices):
                y = x * outer
                y[1:].mul_(x[0].cos())
                return y.sin() + x.dot(outer) / 4
            inner = build(depth + 1, (x + outer).tanh())
            return {
                "vmap": lambda: func.vmap(inner, 1, 1)(library.stack([x, x * outer], 1)).sum(1),
                "grad": lambda: func.grad(lambda z: inner(z).square().sum())(x),
                "vjp": lambda: func.vjp(inner, x)[1](x.cos())[0],
                "jvp": lambda: sum(func.jvp(inner, (x,), (x.cos(),))),
                "jacrev": lambda: func.jacrev(inner)(x) @ x,
                "jacfwd": lambda: func.jacfwd(inner)(x) @ x,
                "constant": lambda: func.grad(lambda z: inner(z).sum())(library.ones(3, dtype=x.dtype)),
            }[choices[depth]]()

        return f

    x, outer = (library.tensor(v, dtype=library.float64, requires_grad=True) for v in ([0.3, -0.7, 0.5], [1, 0.2, -1]))
    return lambda x, outer: build(0, outer)(x), (x, outer)


def random_nesting(seed):
    rng = random.Random(seed)
    return rng.choices(["vmap", "grad", "vjp", "jvp", "jacrev", "jacfwd", "constant"], k=rng.randint(2, 4))


@pytest.mark.parametrize("seed", range(20))
def test_random_nestings_differentiate_again_by_ordinary_autograd(seed):
    assert torch.autograd.gradcheck(*nest(torch, random_nesting(seed)))


@pytest.mark.parametrize("seed", range(30))
def test_random_nestings_match_pytorch(seed, pytorch):
    def program(library):
        f, args = nest(library, random_nesting(seed))
        result = f(*args)
        return result, library.autograd.grad(result.sum(), args)

    assert_agrees(pytorch, program)


def test_nested_derivatives_do_not_confuse_their_perturbations():
    one = torch.tensor(1.0)
    forward = lambda f: lambda x: jvp(f, (x,), (one,))[1]  # noqa: E731
    for outer in (grad, forward):
        for inner in (grad, forward):
            assert outer(lambda x, inner=inner: x * inner(lambda y: x + y)(x))(one) == 1
            assert outer(lambda x, inner=inner: x * inner(lambda y: x * y)(x))(one * 3) == 6


def test_derivatives_match_exact_formulas():
    x, a = torch.randn(3), torch.randn(3, 3)
    assert_close(grad(grad(grad(torch.sin)))(x[0]), -x[0].cos())
    assert_close(hessian(lambda x: x @ a @ x)(x), a + a.t())
    assert_close(jacrev(lambda x: a @ x, chunk_size=2)(x), a)
    value, push = linearize(torch.exp, x)
    assert_close((value, push(a[0]), push(a[1])), (x.exp(), x.exp() * a[0], x.exp() * a[1]))
    z = torch.randn(3, dtype=torch.complex128)
    assert_close(jvp(lambda z: z * z.conj() * 1j, (z,), (z * 2,))[1], 4j * z.abs() ** 2)


def test_results_have_history_only_if_something_outside_does():
    x, weight = torch.randn(3), torch.randn(3, requires_grad=True)
    gradient, (value, aux) = grad_and_value(lambda x: ((x * x).sum(), {"twice": x * 2}), has_aux=True)(x)
    assert not (gradient.requires_grad or value.requires_grad or aux["twice"].requires_grad or x.requires_grad)
    assert not jvp(torch.sin, (x,), (x,))[1].requires_grad
    assert not hessian(lambda x: x.sin().sum())(x).requires_grad
    grad(lambda x: (x * x * weight).sum())(x).sum().backward()
    assert_close(weight.grad, 2 * x)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            gradient = grad(lambda x: (x * x * weight).sum())(x + 0)
        assert not gradient.requires_grad
        assert_close(gradient, 2 * x * weight.detach())


def test_aux_can_be_differentiated_after_the_gradient_was_taken():
    x, weight = torch.randn(3), torch.randn(3, requires_grad=True)
    _, aux = grad(lambda x: ((y := x.exp()).sum(), y @ weight), has_aux=True)(x)
    aux.backward()
    assert_close(weight.grad, x.exp())


def test_no_grad_inside_stops_gradients_but_not_tangents():
    def f(x):
        with torch.no_grad():
            square = (x * x).mul_(1)
        return square * x

    x = torch.tensor(3.0)
    assert grad(f)(x) == 9
    assert jvp(f, (x,), (torch.tensor(1.0),))[1] == 27
    assert jacfwd(grad(f))(x) == 6
    assert jvp(lambda x: f(x).detach() + x, (x,), (torch.tensor(1.0),))[1] == 1


def test_trees_of_arguments_and_results_match_pytorch(pytorch):
    def program(library):
        func = library.func
        x, y = library.arange(6.0).double().view(2, 3), library.arange(3.0).double()

        def f(tree, y):
            return {"sum": tree["a"].sum(0) * y, "pair": (tree["b"][0].sin(), y[0] * 2)}

        tree = {"a": x, "b": [y + 1]}
        return (
            func.vmap(f, ({"a": 1, "b": 0}, None), {"sum": -1, "pair": (0, None)})(tree, y),
            func.vmap(f, ({"a": -1, "b": [None]}, None), 0, chunk_size=2)(tree, y),
            func.jacrev(f, (0, 1))(tree, y),
            func.jacfwd(f, 0)(tree, y),
            func.jacfwd(lambda y: (y.exp(), y * 2), has_aux=True, randomness="different")(y),
            func.hessian(lambda x, y: (x @ y).sin().sum(), (0, 1))(x, y),
            func.grad(lambda x, y, *, scale: (y * scale).sum(), (-1, 0))(x, y, scale=3),
            func.vmap(lambda s: s * library.ones(2, dtype=library.float32))(y),
        )

    assert_agrees(pytorch, program)


def small_network():
    layers = [nn.Conv2d(2, 4, 3), nn.GroupNorm(2, 4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16, 5)]
    return nn.Sequential(*layers, nn.LayerNorm(5))


def test_per_sample_gradients_need_no_loop(no_loops):
    model, images, labels = small_network(), torch.randn(6, 2, 6, 6), torch.randint(5, (6,))

    def loss(parameters, image, label):
        return F.cross_entropy(functional_call(model, parameters, image[None]), label[None])

    parameters = {name: value.detach() for name, value in model.named_parameters()}
    gradients = vmap(grad(loss), (None, 0, 0))(parameters, images, labels)
    for i in range(6):
        expected = torch.autograd.grad(F.cross_entropy(model(images[i : i + 1]), labels[i : i + 1]), model.parameters())
        assert_close([each[i] for each in gradients.values()], list(expected))


def test_an_ensemble_updates_each_models_running_statistics(no_loops):
    models = [nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)) for _ in range(3)]
    parameters, buffers = stack_module_state(models)
    x = torch.randn(5, 3)
    outputs = vmap(lambda *state: functional_call(models[0], state, x))(parameters, buffers)
    assert_close(outputs, torch.stack([model(x) for model in models]))
    assert_close(buffers, stack_module_state(models)[1])
    with pytest.raises(RuntimeError, match="running_mean or running_var"):
        vmap(models[0])(torch.randn(2, 5, 3))
    batches = torch.randn(2, 5, 3)
    assert_close(vmap(replace_all_batch_norm_modules_(models[0]))(batches), looped(models[0])(batches))


DRAWS = {
    "factory": lambda x: torch.randn(40),
    "like": torch.rand_like,
    "in place": lambda x: x.clone().normal_(),
    "dropout": lambda x: F.dropout(x),
    "dropout of a constant": lambda x: F.dropout(torch.ones(40)),
    "permutation": lambda x: torch.randperm(40),
}


@pytest.mark.parametrize("name", DRAWS)
def test_randomness_is_refused_shared_or_different(name):
    x = torch.ones(3, 2, 40)
    with pytest.raises(RuntimeError, match="randomness error mode"):
        vmap(DRAWS[name])(x[0])
    for outer in ("same", "different"):
        for inner in ("same", "different"):
            drawn = vmap(vmap(DRAWS[name], randomness=inner), randomness=outer, chunk_size=2)(x)
            assert [torch.equal(drawn[0], drawn[i]) for i in (1, 2)] == [outer == "same"] * 2
            assert torch.equal(drawn[:, 0], drawn[:, 1]) == (inner == "same")


class Scale(torch.autograd.Function):
    """x * y, with derivatives that are wrong on purpose, to show that they were used."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x, y):
        return x * y

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    @staticmethod
    def backward(ctx, grad):
        x, y = ctx.saved_tensors
        return 2 * grad * y, 2 * grad * x

    @staticmethod
    def jvp(ctx, dx, dy):
        x, y = ctx.saved_tensors
        return 3 * (dx * y + x * dy)


class NumpySquare(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return torch.tensor(x.numpy(force=True) ** 2)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad * ctx.saved_tensors[0]

    @staticmethod
    def vmap(info, in_dims, x):
        return NumpySquare.apply(x), in_dims[0]


def test_a_functions_own_rules_are_used_at_every_level():
    x, y, ones = torch.randn(2, 4, 3), torch.randn(3), torch.ones(3)
    mapped = vmap(vmap(Scale.apply, (0, None)), (0, None))
    assert_close(mapped(x, y), x * y)
    assert_close(grad(lambda x, y: mapped(x, y).sum(), (0, 1))(x, y), (2 * y.expand_as(x), 2 * x.sum((0, 1))))
    assert_close(vmap(grad(lambda y, x: Scale.apply(x, y).sum()), (None, 0))(y, x[0]), 2 * x[0])
    assert_close(jvp(lambda y: mapped(x, y), (y,), (ones,))[1], 3 * x)
    assert_close(jacrev(lambda y: mapped(x, y).sum((0, 1)))(y), torch.diag(2 * x.sum((0, 1))))
    assert_close(jacfwd(Scale.apply)(y, y), torch.diag(3 * y))
    assert_close(jacfwd(jacfwd(lambda y: Scale.apply(y, y).sum()))(y), 6 * torch.eye(3))
    assert_close(vmap(vmap(grad(lambda x: NumpySquare.apply(x).sum())))(x), 2 * x)
    assert_close(hessian(lambda y: NumpySquare.apply(y).sum())(y), 2 * torch.eye(3))
    with pytest.raises(NotImplementedError, match="jvp"):
        jvp(NumpySquare.apply, (y,), (ones,))


def test_a_custom_operator_loops_until_it_has_a_rule():
    shapes = []

    @torch.library.custom_op("test_func::double", mutates_args=())
    def double(x: torch.Tensor) -> torch.Tensor:
        shapes.append(tuple(x.shape))
        return x * 2

    x = torch.randn(2, 3)
    assert_close(vmap(double)(x), x * 2)
    double.register_vmap(lambda info, in_dims, x: (double(x), in_dims[0]))
    assert_close(vmap(double)(x), x * 2)
    assert shapes == [(3,), (3,), (2, 3)]


def test_writes_reach_the_callers_tensor():
    x = torch.zeros(2, 3)
    vmap(lambda column, value: column[1:].add_(value), (1, 0))(x, torch.arange(3.0))
    assert x.tolist() == [[0, 0, 0], [0, 1, 2]]


def test_an_empty_batch_gives_results_of_the_right_shape():
    assert vmap(lambda x: x.view(-1).sin()[1:] + x.median())(torch.ones(0, 2, 3)).shape == (0, 5)


def test_a_shared_argument_of_grad_can_still_be_read():
    f = grad(lambda w, x: w * x * math.floor(w.item()))
    assert vmap(f, (None, 0))(torch.tensor(2.5), torch.arange(3.0)).tolist() == [0, 2, 4]


def test_a_hook_sees_one_samples_gradient():
    def f(x):
        y = x * 1
        y.register_hook(lambda g: g / g.sum())
        return (y * y).sum()

    x = torch.rand(2, 3)
    assert_close(vmap(grad(f))(x), x / x.sum(1, keepdim=True))


def escaped(x):
    kept = []
    vmap(lambda row: kept.append(row) or row)(x)
    return kept[0] + 1


class Unmapped(NumpySquare):
    vmap = torch.autograd.Function.vmap


@pytest.mark.parametrize(
    ("action", "error", "phrase"),
    [
        (lambda x: vmap(torch.add)(x, x.t()), ValueError, "same size in the mapped dimension"),
        (lambda x: vmap(torch.sin, 2)(x), ValueError, "dimensionality 2"),
        (lambda x: vmap(torch.add)(x, 1), ValueError, "non-Tensor"),
        (lambda x: vmap(torch.add, (0,))(x, x), ValueError, "in_dims is not compatible"),
        (lambda x: vmap(torch.sin, 0, (0, 0))(x), ValueError, "out_dims is not compatible"),
        (lambda x: vmap(torch.sin, 0, None)(x), ValueError, "out_dim is None"),
        (lambda x: vmap(lambda row: 1)(x), ValueError, "must only return Tensors"),
        (lambda x: vmap(lambda row: row.sum(1))(x), IndexError, "Dimension out of range"),
        (lambda x: vmap(lambda row: row if row[0] > 0 else -row)(x), RuntimeError, "data-dependent control flow"),
        (lambda x: vmap(lambda row: row[row > 1])(x), RuntimeError, "dynamic shape"),
        (lambda x: vmap(lambda row: torch.zeros(3).add_(row))(x), RuntimeError, "inplace arithmetic"),
        (lambda x: vmap(lambda row: row.sum().backward())(x), RuntimeError, "functorch transform"),
        (lambda x: vmap(Unmapped.apply)(x), RuntimeError, "does not have vmap support"),
        (escaped, RuntimeError, "escaped"),
        (lambda x: grad(torch.sin)(x), RuntimeError, "scalar Tensor"),
        (lambda x: grad(torch.sum, 1)(x), RuntimeError, "only 1 positional"),
        (lambda x: grad(torch.sum, has_aux=True)(x), RuntimeError, "should be a tuple"),
        (lambda x: grad(lambda x: x.add_(1).sum())(x), RuntimeError, "in-place"),
        (lambda x: vjp(torch.sin, x)[1]((x,)), RuntimeError, "pytree structure"),
        (lambda x: jvp(torch.sin, (x,), (x[0],)), RuntimeError, "Mismatch in shape"),
        (lambda x: jvp(torch.ones_like, (x,), (x,), strict=True), RuntimeError, "independent"),
    ],
)
def test_misuse_names_its_cause_and_leaves_no_level_behind(action, error, phrase):
    with pytest.raises(error, match=phrase):
        action(torch.arange(6.0).view(2, 3))
    assert torch.rand(2).shape == (2,)
