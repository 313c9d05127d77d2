"""torch.compile gives eager execution's results and side effects, and its plans have the promised shape."""

import copy
import ctypes
import gc
import inspect
import pickle
import queue
import random
import threading

import numpy as np
import pytest

import rushlight as torch
import rushlight.nn.functional as F
from isolation import SPARE_MEMORY, assert_all_pass
from rushlight import nn
from rushlight.compiler import explain
from rushlight.testing import assert_close


@pytest.fixture(autouse=True)
def seeded(defer_everything):
    torch.manual_seed(0)


def kernels(function, *args):
    return [line.split(" ->")[0] for line in explain(function, *args).splitlines() if "->" in line]


def check(function, *inputs, exact=True):
    """Compares the results, their layouts, and what became of the inputs."""
    eager_inputs, compiled_inputs = copy.deepcopy(inputs), copy.deepcopy(inputs)
    expected, actual = function(*eager_inputs), torch.compile(function)(*compiled_inputs)
    tolerances = {"rtol": 0, "atol": 0} if exact else {"rtol": 1e-4, "atol": 1e-4}
    assert_close((actual, compiled_inputs), (expected, eager_inputs), check_stride=True, equal_nan=True, **tolerances)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shape", [(9,), (33, 129), (5, 7, 1031)])
def test_a_fused_chain_has_the_bits_of_its_parts(dtype, shape):
    def chain(x, row, column):
        y = torch.tanh(x * 0.9 + row) * column
        return torch.where(y > 0.1, y, F.gelu(x) - 3).float().abs() ** 1.5, y

    inputs = [torch.randn(sizes).to(dtype) for sizes in (shape, shape[-1:], (*shape[:-1], 1))]
    check(chain, *inputs)
    if dtype.itemsize >= 4:
        assert len(kernels(chain, *inputs)) == 1


def test_dead_and_repeated_work_is_not_done():
    def wasteful(x):
        x.cos().exp()
        return x.sin() * 2 + x.sin() * 2

    assert kernels(wasteful, torch.randn(64)) == ["sin + mul + add"]
    check(wasteful, torch.randn(64))


def test_a_plan_takes_other_numbers():
    x = torch.randn(100)
    compiled = torch.compile(lambda a, b: x * a + x * b)
    for a, b in [(2, 2), (2, 3), (0.5, 0.5), (-0.0, 0.0), (True, 7)]:
        assert torch.equal(compiled(a, b), x * a + x * b)


@pytest.mark.parametrize("name", ["sum", "mean", "amax", "amin"])
@pytest.mark.parametrize(("shape", "dims"), [((70, 9), (1,)), ((3, 4, 700), (1, 2)), ((300, 301), (0, 1))])
def test_a_reduction_ends_a_chain(name, shape, dims):
    def reduce(x):
        return getattr(torch, name)((x - 0.25).square(), dims)

    x = torch.randn(shape)
    assert len(kernels(reduce, x)) == 1
    assert_close(torch.compile(reduce)(x), reduce(x.double()).float())


@pytest.mark.parametrize("rows", [1, 7, 130])
def test_activation_and_residual_go_in_a_products_epilogue(rows):
    layer = nn.Linear(200, 200)

    @torch.no_grad()
    def block(x):
        return x + F.gelu(layer(x))

    assert kernels(block, torch.randn(2, rows, 200)) == ["_linear + gelu + add"]
    check(block, torch.randn(2, rows, 200), exact=False)


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(*normalised(width, width), nn.ReLU(inplace=True), *normalised(width, width))

    def forward(self, x):
        y = self.body(x)
        y += x
        return y.relu_()


def normalised(inputs, outputs, **options):
    norm = nn.BatchNorm2d(outputs)
    for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(values, 0.5, 1.5)
    return nn.Conv2d(inputs, outputs, 3, padding=1, **options), norm


def small_resnet():
    return nn.Sequential(*normalised(3, 16, stride=2), nn.ReLU(), nn.MaxPool2d(2), Residual(16))


def test_a_convolutional_network_is_folded_and_stays_channels_last():
    model = small_resnet().eval().requires_grad_(False)
    image = torch.from_numpy(np.random.default_rng(0).standard_normal((2, 3, 40, 36), dtype=np.float32))
    folded = "convolution * batch_norm"
    assert kernels(model, image) == [
        f"{folded} + relu",
        "_max_pool",
        f"{folded} + relu_",
        f"{folded} + add_ + relu_",
        "copy",
    ]
    check(model, image, exact=False)


def test_temporaries_share_memory():
    weight = torch.randn(64, 64) / 8

    def deep(x):
        for _ in range(20):
            x = (x @ weight).softmax(1)
        return x

    x = torch.randn(128, 64)
    assert explain(deep, x).endswith(f"temporaries: {2 * x.nbytes} bytes\n")


def through_address(weight):
    ctypes.memset(weight.data_ptr(), 0, weight.nbytes // 2)


@pytest.mark.parametrize(
    "change",
    [
        lambda weight: weight.mul_(2),
        lambda weight: weight.data.add_(1),
        lambda weight: weight[0].zero_(),
        lambda weight: setattr(weight, "data", torch.rand_like(weight)),
        lambda weight: weight.detach().numpy().__imul__(2),
        lambda weight: weight.untyped_storage().copy_(torch.rand_like(weight).untyped_storage()),
        through_address,
    ],
)
def test_changed_weights_are_seen(change):
    model = nn.Sequential(*normalised(8, 8), nn.Linear(256, 256)).eval()
    compiled, x = torch.compile(model), torch.randn(2, 8, 8, 256)
    with torch.no_grad():
        for weight in [*model.parameters(), model[1].running_mean, model[1].running_var] * 2:
            compiled(x)
            change(weight)
            expected = model(x)
            assert_close(compiled(x), expected, rtol=0, atol=1e-4 * expected.abs().max().item())


def test_weights_in_a_mapped_file_are_packed_once_nothing_else_reaches_them(tmp_path):
    def on(storage):
        return torch.empty(0).set_(storage)

    torch.ones(2, 512, 512).numpy().tofile(tmp_path / "weights")
    whole = torch.UntypedStorage.from_file(str(tmp_path / "weights"), False, 2 << 20)
    weight, overlapping = on(whole[: 1 << 20]).view(512, 512), on(whole[:4])
    x = torch.ones(64, 512)
    corner = torch.compile(lambda: (x @ weight)[0, 0].item())
    torch.compiler.reset()
    assert corner() == 512
    on(whole)[0] = 2
    del whole
    assert corner() == 513
    overlapping[0] = 3
    assert (corner(), torch._C._packed_weight_bytes()) == (514, 0)
    del overlapping
    assert (corner(), torch._C._packed_weight_bytes() > 0) == (514, True)
    on(weight.untyped_storage()[:4])[0] = 4
    assert corner() == 515


def test_a_weight_at_an_odd_address_is_packed():
    values = torch.randn(512, 512)
    padded = torch.cat([torch.zeros(1, dtype=torch.uint8), values.flatten().view(torch.uint8)])
    weight = torch.empty(0).set_(padded.untyped_storage()[1:]).view(512, 512)
    del padded
    x = torch.randn(64, 512)
    assert kernels(lambda: (x @ weight).relu()) == ["mm + relu"]
    assert_close(torch.compile(torch.mm)(x, weight), x @ values)


def test_packed_weights_go_with_the_model():
    torch.compiler.reset()
    model = nn.Linear(512, 512).requires_grad_(False)
    torch.compile(model)(torch.randn(64, 512))
    assert torch._C._packed_weight_bytes() >= model.weight.nbytes
    del model
    gc.collect()
    assert torch._C._packed_weight_bytes() == 0


def test_training_gives_the_same_weights_and_fuses_backward():
    def train(prepare):
        torch.manual_seed(1)
        model = nn.Sequential(
            small_resnet(), nn.Flatten(), nn.Dropout(), nn.Linear(256, 32), nn.GELU(), nn.Linear(32, 5)
        )
        optimizer, forward = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9), prepare(model)
        for _ in range(3):
            optimizer.zero_grad()
            F.cross_entropy(forward(torch.randn(4, 3, 16, 16)), torch.arange(4)).backward()
            optimizer.step()
        return model.state_dict(), torch.rand(3)

    assert_close(train(torch.compile), train(lambda model: model))
    x = torch.randn(50, requires_grad=True)
    loss = torch.compile(lambda: (x * 3).tanh().exp())().sum()
    assert "tanh_backward + mul" in torch._C._describe_plans(loss.backward)


def test_an_input_is_overwritten_only_after_its_readers():
    def shuffle(x, w):
        before = x * 2
        x.copy_(x.t() + 1)
        x += x @ w
        x[0].neg_()
        return before + 1, x.flip(0).sin_()

    check(shuffle, torch.randn(96, 96), torch.randn(96, 96), exact=False)


def test_an_error_is_raised_in_its_place_and_earlier_effects_stay():
    def failing(x, done):
        done.append(x.add_(1) * 2)
        x[torch.tensor([99])]
        x.add_(1)

    x, done = torch.zeros(4), []
    with pytest.raises(IndexError):
        torch.compile(failing)(x, done)
    assert (x.tolist(), done[0].tolist()) == ([1] * 4, [2] * 4)


def test_numpy_sees_and_changes_values_between_operators():
    def mixed(array):
        x = torch.from_numpy(array)
        doubled = x * 2
        array += 1
        x.mul_(3)
        return doubled + torch.tensor(array), (doubled + 1).numpy().sum()

    result, total = torch.compile(mixed)(np.ones(8))
    assert (result.tolist(), total) == ([8] * 8, 24)


def test_a_plan_that_runs_out_of_memory_empties_its_new_results_only():
    def run_out():
        x, weight, kept = torch.ones(1), torch.ones(200), []

        def greedy():
            large = (x.expand(SPARE_MEMORY // 6) + 1).softmax(0)  # One such tensor fits, and two do not.
            kept.append(large[:200] * 2)
            weight.copy_(kept[0])

        with pytest.raises(torch.OutOfMemoryError):
            torch.compile(greedy)()
        assert weight.tolist() == [1] * 200
        with pytest.raises(RuntimeError):
            kept[0].tolist()

    assert_all_pass([("out of memory", run_out)])


def test_a_waiting_operator_keeps_the_default_dtype_of_its_call():
    def thirds(counts):
        torch.set_default_dtype(torch.float64)
        try:
            return counts / 3
        finally:
            torch.set_default_dtype(torch.float32)

    check(thirds, torch.arange(100))


@pytest.mark.parametrize("through_data", [False, True])
def test_a_weight_that_was_packed_while_another_thread_wrote_it_is_packed_again(through_data):
    weight, x = torch.zeros(1500, 1500), torch.ones(8, 1500)
    product, source = torch.compile(lambda: x @ weight), torch.ones(1500, 1500).t()
    for value in range(1, 6):
        for _ in range(2):
            product()
        writer = threading.Thread(target=(weight.data if through_data else weight).copy_, args=[source * value])
        writer.start()  # It gives up the GIL when it starts copying.
        product()
        writer.join()
        assert product().unique().tolist() == [1500 * value]


def test_another_thread_can_use_pending_tensors():
    requests, replies = queue.Queue(), queue.Queue()

    def serve():
        pending, source = requests.get()
        total = pending.sum().item()
        replies.put(total)
        requests.get()
        replies.put(source.zero_())

    def ask(x):
        requests.put((x * 2, x))
        total = replies.get(timeout=30)
        unread = x + total
        requests.put(None)
        replies.get(timeout=30)
        return unread

    thread = threading.Thread(target=serve)
    thread.start()
    assert torch.compile(ask)(torch.ones(200)).tolist() == [401] * 200
    thread.join()


def test_threads_share_a_compiled_model():
    model = small_resnet().eval().requires_grad_(False)
    compiled, inputs = torch.compile(model), torch.randn(6, 1, 3, 64, 64)
    results = [None] * len(inputs)

    def work(index):
        for _ in range(10):
            results[index] = compiled(inputs[index])

    threads = [threading.Thread(target=work, args=(i,)) for i in range(len(inputs))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_close(results, [model(x) for x in inputs], rtol=1e-4, atol=1e-4)


def test_a_long_loop_is_flushed_as_it_goes():
    def count(x):
        for _ in range(5000):
            x = x + 1
        return x

    assert explain(count, torch.zeros(8)).count("temporaries") > 1
    assert torch.compile(count)(torch.zeros(8)).tolist() == [5000] * 8


def test_a_compiled_module_stands_for_the_original():
    model = nn.Linear(2, 3)
    compiled = torch.compile(model, mode="max-autotune", fullgraph=True)
    assert compiled._orig_mod is model
    assert list(compiled.state_dict()) == ["_orig_mod.weight", "_orig_mod.bias"]
    assert inspect.signature(compiled.forward) == inspect.signature(model.forward)
    compiled.label = "kept"
    assert (compiled.in_features, model.label, compiled.eval().training, model.training) == (2, "kept", False, False)
    x = torch.randn(4, 2)
    for other in (copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled))):
        assert other.weight is not model.weight
        assert_close(other(x), model(x))
    with pytest.raises(RuntimeError, match="Unrecognized mode"):
        torch.compile(model, mode="fast")


def test_decorated_methods_and_modules_compiled_in_place():
    class Scaled(nn.Module):
        @torch.compile(dynamic=True)
        def twice(self, x):
            """Doubles."""
            return x + x

        def forward(self, x, *, by):
            return self.twice(x) * by

    model = Scaled()
    model.compile()
    assert (model.twice.__name__, model.twice.__doc__) == ("twice", "Doubles.")
    assert torch._C._describe_plans(lambda: model(torch.ones(9), by=3)).startswith("add + mul")


def test_another_compilers_settings_are_accepted():
    import rushlight._dynamo.config
    import rushlight._inductor.config

    dynamo, inductor = rushlight._dynamo.config, rushlight._inductor.config
    inductor.coordinate_descent_tuning = inductor.triton.unique_kernel_names = True
    with dynamo.patch(cache_size_limit=2 * dynamo.cache_size_limit), inductor.patch("triton.cudagraphs", True):
        assert (dynamo.cache_size_limit, inductor.triton.cudagraphs) == (16, True)
    assert (dynamo.cache_size_limit, inductor.triton.cudagraphs, dynamo.suppress_errors) == (8, False, False)


def random_program(seed, size):
    """Steps on square matrices and their views, most of whose results are soon dropped."""
    rng = random.Random(seed)
    views = [
        lambda x: x,
        lambda x: x,
        lambda x: x,
        lambda x: x.t(),
        lambda x: x[1].expand(size, size),
        lambda x: x[:, 2:3].expand(size, size),
        lambda x: x.reshape(1, -1).view(size, size),
    ]
    steps = [
        lambda a, b: a + b,
        lambda a, b: (a * b).tanh(),
        lambda a, b: a.sin(),
        lambda a, b: a * 0.5,
        lambda a, b: torch.maximum(a, b),
        lambda a, b: a.double().cos().float(),
        lambda a, b: a @ b / size,
        lambda a, b: F.linear(a, b, b[0]) / size,
        lambda a, b: a - (b * b).mean(1, keepdim=True).tanh(),
        lambda a, b: a.softmax(1),
        lambda a, b: a.clone(),
        lambda a, b: torch.cat([a[:3], b[3:]]),
        lambda a, b: F.conv2d(a[None, None], b[None, None, :3, :3].tanh() / 3, padding=1)[0, 0],
        lambda a, b: a + b[0, 0].item(),
    ]
    writes = [
        lambda a, b: a.mul_(0.5),
        lambda a, b: a.add_(b.sin()),
        lambda a, b: a.copy_(b.cos()),
        lambda a, b: a.copy_(b.clone()),
        lambda a, b: a.add_(a @ b.tanh(), alpha=1 / size),
        lambda a, b: a[1:].sub_(b[:-1].tanh()),
        lambda a, b: a.t().add_(a.sigmoid()),
        lambda a, b: torch.mul(b, 0.25, out=a) if b.stride() == a.stride() else None,
    ]
    program = [
        (
            rng.random() < 0.3,
            rng.choice(steps),
            rng.choice(writes),
            *rng.choices(views, k=2),
            *rng.choices(range(4), k=3),
        )
        for _ in range(rng.randrange(2, 25))
    ]
    kept = rng.sample(range(4), rng.randrange(3))

    def run(*inputs):
        values = list(inputs)
        for is_write, step, write, left, right, a, b, target in program:
            if is_write:
                write(values[a], right(values[b]))
            else:
                values[target] = step(left(values[a]), right(values[b])).contiguous()
        return [values[i] for i in kept]

    return run


@pytest.mark.parametrize("seed", range(150))
def test_random_programs_with_aliases_agree(seed):
    size = (12, 40, 150)[seed % 3]
    check(random_program(seed, size), *(torch.randn(size, size) for _ in range(4)), exact=False)


def random_network(seed):
    """Layers that prefer channels-last among others that do not, with some results in between kept."""
    rng = random.Random(seed)

    def layer(module):
        module = module.eval().requires_grad_(False)
        return lambda x, skip: module(x)

    def convolution():
        size = rng.choice([1, 3, 3, 5])
        options = {"groups": rng.choice([1, 1, 2, 16]), "bias": rng.random() < 0.5}
        return layer(nn.Conv2d(16, 16, size, padding=size // 2, **options))

    makers = [convolution] * 4 + [
        lambda: layer(nn.Sequential(*normalised(16, 16))),
        lambda: layer(normalised(16, 16)[1]),
        lambda: layer(nn.GroupNorm(4, 16)),
        lambda: layer(nn.SiLU(inplace=True)),
        lambda: layer(nn.PReLU(16)),
        lambda: layer(nn.MaxPool2d(3, 1, 1)),
        lambda: layer(nn.Sequential(nn.AvgPool2d(2), nn.Upsample(scale_factor=2.0, mode="bilinear"))),
        lambda: lambda x, skip: x + skip,
        lambda: lambda x, skip: x.add_(skip.tanh()),
        lambda: lambda x, skip: x * F.adaptive_avg_pool2d(skip, 1).sigmoid(),
        lambda: lambda x, skip: torch.cat([x, skip], 1)[:, 8:24],
        lambda: lambda x, skip: x.permute(0, 2, 3, 1).softmax(-1).permute(0, 3, 1, 2),
        lambda: lambda x, skip: skip.copy_(x),
    ]
    steps = [(rng.choice(makers)(), rng.random() < 0.3) for _ in range(rng.randrange(2, 10))]

    def run(x):
        skip = x
        for step, is_kept in steps:
            x = step(x, skip)
            skip = x if is_kept else skip
        return x, skip

    return run


@pytest.mark.parametrize("seed", range(100))
def test_random_convolutional_networks_agree(seed):
    images = torch.randn(1 + seed % 2, 16, 10, 2 + 6 * (seed % 3))
    check(random_network(seed), images if seed % 5 else images.to(memory_format=torch.channels_last), exact=False)
