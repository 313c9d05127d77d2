"""What programs do with a GPU besides calling operators."""

import copy
import io
import pickle

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.nn import functional as F
from rushlight.testing import assert_close
from rushlight.utils.checkpoint import checkpoint


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3))


def train(model, device, make_optimizer, steps=3):
    torch.manual_seed(1)
    x, labels = torch.randn(6, 4).to(device), torch.randint(3, (6,)).to(device)
    optimizer = make_optimizer(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        F.cross_entropy(model(x), labels).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
    return optimizer


@pytest.mark.parametrize("optimizer", [torch.optim.AdamW, lambda params: torch.optim.SGD(params, 0.1, momentum=0.9)])
@pytest.mark.filterwarnings("error")
def test_training_agrees_with_the_cpu_and_stays_on_the_gpu(optimizer, full_precision):
    on_cpu, on_gpu = network(), network().cuda()
    train(on_cpu, "cpu", optimizer)
    train(on_gpu, "cuda", optimizer)
    assert_close(on_gpu.cpu().state_dict(), on_cpu.state_dict())


def test_a_whole_training_step_can_be_captured():
    def step():
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    x, weights = torch.ones(6, 4, device="cuda"), []
    for capturable in (False, True):
        model, graph = network().cuda(), torch.cuda.CUDAGraph()
        optimizer = torch.optim.AdamW(model.parameters(), 0.01, capturable=capturable)
        step()
        if capturable:
            with torch.cuda.graph(graph):
                step()
        for _ in range(3):
            graph.replay() if capturable else step()
        weights.append(model[3].weight.cpu())
    assert_close(*weights)
    optimizer = torch.optim.RMSprop(model.parameters())
    with pytest.raises(RuntimeError, match="capturable=True"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        step()


def test_a_checkpoint_file_keeps_or_changes_devices():
    model, file = network().cuda(), io.BytesIO()
    weight = model[0].weight.detach()
    torch.save({"model": model.state_dict(), "optimizer": train(model, "cuda", torch.optim.Adam).state_dict()}, file)
    places = [(None, "cuda:0"), ("cpu", "cpu"), ({"cuda:0": "cpu"}, "cpu"), ("cuda", "cuda:0")]
    for location, device in [*places, (lambda storage, _: storage.cuda(0), "cuda:0")]:
        saved = torch.load(io.BytesIO(file.getvalue()), map_location=location)
        assert saved["model"]["0.weight"].device == torch.device(device)
        assert saved["model"]["0.weight"].tolist() == weight.tolist()
    for whole, row in (copy.deepcopy([weight, weight[1]]), pickle.loads(pickle.dumps([weight, weight[1]]))):
        assert whole.is_cuda and row.tolist() == weight[1].tolist()


def test_a_storage_can_be_pinned():
    storage = torch.tensor([1, 2], dtype=torch.uint8).untyped_storage()
    pinned = storage.pin_memory()
    assert (storage.is_pinned(), pinned.is_pinned(), pinned.tolist()) == (False, True, [1, 2])


def test_a_file_from_a_missing_gpu_says_so():
    file = io.BytesIO()
    torch.save(torch.ones(1, device="cuda"), file)
    with pytest.raises(RuntimeError, match="on CUDA device 63 but"):
        torch.load(io.BytesIO(file.getvalue()), map_location="cuda:63")


def test_gradients_cross_devices(two_gpus):
    x, scale = torch.tensor([1.0, 2.0], requires_grad=True), torch.tensor(3.0, requires_grad=True)
    y = (x.cuda(0) * scale).to("cuda:1", torch.float64).square()
    y.sum().backward()
    assert x.grad.tolist() == [18, 36] and scale.grad.item() == 30 and scale.grad.is_cpu


def test_backward_reads_what_another_stream_saved():
    x, side = torch.full((777,), 2.0).cuda().requires_grad_(), torch.cuda.Stream()
    with side:
        y = (x * 3).square()
    torch.cuda.current_stream().wait_stream(side)
    y.backward(torch.ones_like(y))
    del y
    with side:
        assert all(torch.zeros(777, device="cuda")[0].item() == 0 for _ in range(3))
    assert x.grad.tolist() == [36] * 777


def test_gradcheck():
    x = torch.rand(3, dtype=torch.float64, device="cuda", requires_grad=True)
    assert torch.autograd.gradcheck(torch.tanh, (x,), check_forward_ad=True)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_recomputation_repeats_dropout_and_autocast(use_reentrant):
    def gradient(run):
        torch.manual_seed(0)
        x = torch.ones(8, 4, device="cuda", requires_grad=True)
        with torch.autocast("cuda"):
            y = run(lambda x: F.dropout(x @ x.t() / 3, 0.5).sin(), x)
        y.sum().backward()
        return x.grad

    recomputed = gradient(lambda function, x: checkpoint(function, x, use_reentrant=use_reentrant))
    assert torch.equal(recomputed, gradient(lambda function, x: function(x)))


def test_saved_tensors_can_wait_on_the_cpu():
    x = torch.tensor([1.0, 2.0], device="cuda", requires_grad=True)
    with torch.autograd.graph.save_on_cpu(pin_memory=True):
        y = (x + 1).square()
    y.backward(torch.ones_like(y))
    assert x.grad.tolist() == [4, 6]


def test_autocast_has_its_own_rules_and_switch_for_gpus():
    x = torch.ones(2, 2, device="cuda")
    with torch.autocast("cuda"):
        half = x @ x
        assert torch.is_autocast_enabled("cuda") and not torch.is_autocast_enabled("cpu")
        assert half.dtype == half.relu().dtype == half.sum(dtype=torch.float16).dtype == torch.float16
        widened = [half.softmax(0), half.sum(), half**2, F.layer_norm(half, [2]), F.mse_loss(half, x), half.norm()]
        assert {y.dtype for y in [*widened, torch.dot(half[0], x[0]), x.cpu() @ x.cpu()]} == {torch.float32}
        assert (x.double() @ x.double()).dtype == torch.float64 and x.long().sum().dtype == torch.int64
        with torch.autocast("cpu"), torch.autocast("cuda", enabled=False):
            assert [(y @ y).dtype for y in (x, x.cpu())] == [torch.float32, torch.bfloat16]
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            F.binary_cross_entropy(x, x)
    with torch.autocast("cuda", torch.bfloat16):
        assert F.linear(x, x).dtype == torch.bfloat16


def test_the_scaler_skips_a_step_that_overflows():
    weight = nn.Parameter(torch.ones(2, 2, device="cuda"))
    optimizer, scaler = torch.optim.SGD([weight], 0.25), torch.amp.GradScaler(init_scale=2.0**17, backoff_factor=0.125)
    for expected in (1, 0):
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            loss = (torch.full((2, 2), 2.0, device="cuda") @ weight).float().mean() * 4
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update(2.0**10)
        assert weight.tolist() == [[expected] * 2] * 2


@pytest.mark.parametrize(
    "name, use",
    [
        ("index", lambda x, index: x[index]),
        ("index_put_", lambda x, index: x.index_put_((index,), x[0].clone())),
        ("embedding", lambda x, index: F.embedding(index, x)),
        ("gather", lambda x, index: x.gather(0, index[None])),
        ("scatter_", lambda x, index: F.one_hot(index, 3)),
    ],
)
def test_a_bad_index_raises_by_the_next_synchronisation_and_the_gpu_goes_on(name, use):
    x = torch.ones(3, 2, device="cuda")
    with pytest.raises((IndexError, RuntimeError), match=rf"{name}\(\).*7"):
        use(x, torch.tensor([0, 7], device="cuda"))
        torch.cuda.synchronize()
    assert x[torch.tensor([2], device="cuda")].tolist() == [[1, 1]]


def test_an_operator_that_runs_on_the_cpu_warns_once(run_python):
    program = (
        "import warnings; warnings.simplefilter('always'); [torch.linalg.qr(torch.ones(2, 2).cuda()) for _ in 'ab']"
    )
    assert run_python(program).count("linalg_qr() has no CUDA kernel") == 1


def test_reading_and_printing():
    x = torch.tensor([[1.5, 2]], device="cuda")
    assert repr(x) == "tensor([[1.5000, 2.0000]], device='cuda:0')"
    assert (f"{x[0, 0]:.1f}", float(x[0, 1]), x.t().tolist(), x.type()) == (
        "1.5",
        2,
        [[1.5], [2]],
        "torch.cuda.FloatTensor",
    )
    assert torch.tensor([x[0, 1], x[0, 0]]).tolist() == [2, 1.5] and x.numpy(force=True).shape == (1, 2)
    assert isinstance(torch.cuda.FloatTensor([1]), torch.cuda.FloatTensor)
    assert x.untyped_storage()[4:].tolist() == x.cpu().untyped_storage()[4:].tolist()
    with pytest.raises(TypeError, match="Use Tensor.cpu"):
        x.numpy()


def test_the_default_device():
    with torch.device("cuda"):
        assert nn.Linear(2, 2).weight.is_cuda and torch.tensor([1]).is_cuda and torch.eye(2).is_cuda


def test_other_libraries_can_share_memory():
    x = torch.arange(4, device="cuda")
    side = torch.cuda.Stream()
    capsule = x[1:].__dlpack__(stream=side.cuda_stream)  # The consumer's stream waits for the values.
    with side:
        shared = torch.from_dlpack(capsule)
        assert shared.device == x.device and shared.tolist() == [1, 2, 3]
    assert torch.from_dlpack(x).data_ptr() == x.data_ptr() == x.__cuda_array_interface__["data"][0]
    assert torch.from_dlpack(x.__dlpack__(dl_device=(1, 0))).is_cpu
    assert not hasattr(x.cpu(), "__cuda_array_interface__")


def test_switches_reach_the_back_end():
    settings = torch.cuda._backend.native.settings
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
        assert settings.cudnn_benchmarks and not settings.cudnn_allows_tf32
    assert not settings.cudnn_benchmarks and settings.cudnn_allows_tf32
    torch.backends.cuda.matmul.allow_tf32 = True
    assert settings.matmul_allows_tf32 and torch.get_float32_matmul_precision() == "high"
    torch.set_float32_matmul_precision("highest")
    assert not settings.matmul_allows_tf32 and not torch.backends.cuda.matmul.allow_tf32
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
        assert not settings.attention_uses_cudnn
    assert settings.attention_uses_cudnn


def test_a_module_moves_to_the_gpu_while_an_earlier_graph_lives():
    layer = nn.Linear(2, 1)
    earlier = layer(torch.ones(2))
    layer.cuda()(torch.ones(2, device="cuda")).backward()
    assert layer.weight.grad.is_cuda and layer.weight.grad.tolist() == [[1.0, 1.0]] and earlier.is_cpu
