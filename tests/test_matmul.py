import os
import subprocess
import sys

import numpy as np
import pytest

import rushlight as torch
import rushlight.nn.functional as F
from rushlight.utils._python_dispatch import TorchDispatchMode

SIZES = [0, 1, 1, 2, 3, 7, 17, 40, 70]


def integers(rng, shape, dtype=torch.float32):
    """Small whole numbers, whose products are exact, in a random layout; and the same as an array."""
    order = rng.permutation(len(shape))
    step = int(rng.choice([1, 1, 2]))
    stored = [step * shape[d] for d in order]
    values = rng.integers(-2, 3, stored)
    if dtype.is_complex:
        values = values + 1j * rng.integers(-2, 3, stored)
    index = (slice(None, None, step),) * len(shape)
    back = np.argsort(order).tolist()
    values = np.asarray(values)
    return torch.tensor(values).to(dtype)[index].permute(back), values[index].transpose(back)


def assert_exact(result, expected):
    assert result.shape == np.shape(expected)
    assert torch.equal(result, torch.tensor(np.array(expected)).to(result.dtype))


def leaves(*shapes, dtype=torch.float64):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize(
    "dtype",
    [
        torch.float32,
        torch.float64,
        torch.float16,
        torch.bfloat16,
        torch.int8,
        torch.int16,
        torch.int64,
        torch.complex64,
    ],
    ids=str,
)
def test_matmul_is_exact_for_any_ranks_strides_and_broadcasting(dtype):
    rng = np.random.default_rng(0)
    for _ in range(200):
        m, k, n = rng.choice(SIZES, 3).tolist()
        batch = rng.integers(1, 5, 3).tolist()
        shapes = [[size if rng.random() < 0.7 else 1 for size in batch] + matrix for matrix in ([m, k], [k, n])]
        ranks = rng.integers(1, 6, 2)
        (a, x), (b, y) = (integers(rng, s[-r:] if r > 1 else [k], dtype) for s, r in zip(shapes, ranks, strict=True))
        assert_exact(a @ b, x @ y)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32, torch.complex128], ids=str)
def test_fused_sums_scale_and_broadcast_their_addend(dtype):
    rng = np.random.default_rng(1)
    for _ in range(60):
        m, k, n = rng.choice(SIZES, 3).tolist()
        (a, x), (b, y) = (
            integers(rng, [3, m, k], dtype),
            integers(rng, [3, k, n], dtype),
        )
        c, z = integers(rng, [[], [n], [m, 1], [m, n]][rng.integers(4)], dtype)
        v, u = integers(rng, [m], dtype)
        bias, offsets = integers(rng, [n], dtype)
        assert_exact(torch.addmm(c, a[0], b[0], beta=3, alpha=-2), 3 * z - 2 * x[0] @ y[0])
        assert_exact(torch.baddbmm(c, a, b, beta=3, alpha=-2), 3 * z - 2 * x @ y)
        assert_exact(torch.addbmm(c, a, b, beta=3, alpha=-2), 3 * z - 2 * (x @ y).sum(0))
        assert_exact(torch.addr(c, v, bias, beta=3, alpha=-2), 3 * z - 2 * np.outer(u, offsets))
        assert_exact(F.linear(a, b[0].T, bias), x @ y[0] + offsets)
        if n > 0:
            assert_exact(torch.addmv(v, a[0], b[0, :, 0], beta=3), 3 * u + x[0] @ y[0, :, 0])


def test_a_beta_of_zero_drops_nan():
    nan, ones = torch.full((2, 2), float("nan")), torch.ones(2, 2)
    assert_exact(torch.addmm(nan, ones, ones, beta=0), np.full((2, 2), 2))
    assert_exact(torch.addr(nan, ones[0], ones[0], beta=0), np.ones((2, 2)))


def test_a_product_may_overwrite_its_factor():
    a = torch.arange(9.0).reshape(3, 3)
    x = a.numpy().copy()
    assert_exact(a.addmm_(a, a), x + x @ x)


def test_misaligned_and_reversed_weights_are_read_where_they_lie():
    values = np.arange(40 * 50, dtype=np.float32).reshape(40, 50) % 7
    weight = torch.frombuffer(bytearray(b"\0" + values.tobytes()), dtype=torch.float32, offset=1).view(40, 50)
    for rows in (1, 5, 40):
        assert_exact(F.linear(weight[:rows], weight), values[:rows] @ values.T)
        assert_exact(
            F.linear(weight[:rows], weight[::-1, ::-1]),
            values[:rows] @ values[::-1, ::-1].T,
        )


def test_vdot_conjugates_its_first_argument():
    a, b = torch.tensor([1 + 2j, 3j]), torch.tensor([2 - 1j, 1])
    assert torch.vdot(a, b).item() == np.vdot(a.numpy(), b.numpy())


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        *[(torch.matmul, [a, b]) for a in [(3,), (2, 3), (2, 1, 2, 3)] for b in [(3,), (3, 2), (2, 3, 2)]],
        (lambda a, b: a.T @ b.T, [(3, 2), (2, 3)]),
        (
            lambda c, a, b: torch.addmm(c, a, b, beta=2, alpha=-3),
            [(2,), (2, 3), (3, 2)],
        ),
        (
            lambda c, a, b: torch.baddbmm(c, a, b, beta=2, alpha=-3),
            [(2,), (2, 2, 3), (2, 3, 2)],
        ),
        (lambda c, a, b: torch.addmv(c, a, b, beta=2, alpha=-3), [(), (2, 3), (3,)]),
        (lambda c, a, b: torch.addr(c, a, b, beta=2, alpha=-3), [(3,), (2,), (3,)]),
        (F.linear, [(3,), (2, 3), (2,)]),
        (F.linear, [(2, 2, 3), (2, 3), (2,)]),
        (lambda x, w: F.linear(x, w.T), [(2, 3), (3, 2)]),
        (F.bilinear, [(2, 2), (2, 3), (2, 2, 3), (2,)]),
    ],
)
def test_first_and_second_derivatives(function, shapes, dtype):
    assert torch.autograd.gradcheck(function, leaves(*shapes, dtype=dtype))
    assert torch.autograd.gradgradcheck(function, leaves(*shapes, dtype=dtype))


def test_a_dispatch_mode_sees_only_the_public_products():
    seen = set()

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.add(func.overloadpacket.__name__)
            return func(*args, **(kwargs or {}))

    rng = np.random.default_rng(4)
    for left, right in [([3], [3, 2]), ([3], [2, 3, 4]), ([2, 4, 3], [3]), ([2, 1, 4, 3], [5, 3, 2])]:
        (a, x), (b, y) = integers(rng, left), integers(rng, right)
        with Recorder():
            result = a @ b
        assert_exact(result, x @ y)
    assert {name for name in seen if "m" in name} == {"mm", "mv", "bmm"}


def test_a_weight_gets_its_gradient_in_its_own_layout():
    x = torch.ones(2, 5, 3)
    for weight in (torch.ones(4, 3), torch.ones(3, 4).T):
        weight.requires_grad_()
        for result in (
            F.linear(x, weight),
            x @ weight.T,
            x[0] @ weight.T,
            weight @ x[0].T,
        ):
            assert torch.autograd.grad(result.sum(), weight)[0].stride() == weight.stride()


def test_einsum_agrees_with_numpy_on_random_equations():
    rng = np.random.default_rng(2)
    for _ in range(400):
        sizes = dict(zip("abcdE", rng.integers(1, 4, 5).tolist(), strict=True))
        terms = ["".join(rng.choice(list(sizes), rng.integers(4))) for _ in range(rng.integers(1, 5))]
        batches = [[[], [2], [3, 1], [3, 2]][rng.integers(4)] for _ in terms]
        pairs = [integers(rng, batch + [sizes[s] for s in term]) for term, batch in zip(terms, batches, strict=True)]
        equation = ",".join("..." + term for term in terms)
        if rng.random() < 0.7:
            kept = [s for s in sorted(set("".join(terms))) if rng.random() < 0.5]
            equation += "->" + "".join(rng.permutation([*kept, "..."]))
        tensors, arrays = zip(*pairs, strict=True)
        assert_exact(torch.einsum(equation, *tensors), np.einsum(equation, *arrays))


def test_einsum_takes_a_list_of_operands_and_lists_of_subscripts():
    a, b = torch.arange(6.0).view(2, 3), torch.arange(12.0).view(3, 4)
    assert torch.equal(torch.einsum("ij, jk -> ik", [a, b]), a @ b)
    assert torch.equal(torch.einsum(a, [..., 30], b, [30, 1], [1, ...]), (a @ b).T)


def test_einsum_does_not_build_an_outer_product_that_it_can_avoid():
    vector = torch.ones(300_000)
    assert torch.einsum("i,j,i,j->", vector, vector, vector, vector).item() == pytest.approx(9e10)


def test_tensordot_inner_and_kron_agree_with_numpy():
    rng = np.random.default_rng(3)
    (a, x), (b, y) = integers(rng, [2, 3, 4]), integers(rng, [3, 4, 4])
    for dims in (0, 2, ([2, 1], [1, 0]), ([], [])):
        assert_exact(torch.tensordot(a, b, dims), np.tensordot(x, y, dims))
    assert_exact(torch.tensordot(a, b, torch.tensor([[1], [0]])), np.tensordot(x, y, (1, 0)))
    assert_exact(torch.inner(a, b), np.inner(x, y))
    assert_exact(torch.kron(a, b[0]), np.kron(x, y[0]))


@pytest.mark.parametrize(
    ("function", "shapes", "message"),
    [
        (
            torch.mm,
            [(2, 3), (2, 2)],
            r"mat1 and mat2 shapes cannot be multiplied \(2x3 and 2x2\)",
        ),
        (
            F.linear,
            [(5, 2, 3), (4, 2)],
            r"mat1 and mat2 shapes cannot be multiplied \(10x3 and 2x4\)",
        ),
        (
            F.linear,
            [(2, 2), (4, 2), (3,)],
            r"expanded size of the tensor \(4\) must match the existing size \(3\)",
        ),
        (torch.matmul, [(), (2,)], "at least 1D"),
        (
            torch.matmul,
            [(3, 2, 2), (2, 2, 2)],
            r"size of tensor a \(3\) must match the size of tensor b \(2\)",
        ),
        (torch.bmm, [(2, 2, 3), (2, 2, 2)], r"to be: \[2, 3\] but got: \[2, 2\]"),
        (torch.dot, [(2,), (3,)], "inconsistent tensor size"),
        (lambda a: a @ a.double(), [(2, 2)], "same dtype"),
        (lambda a: a.bool() @ a.bool(), [(2, 2)], "not implemented for 'Bool'"),
        (
            lambda a: torch.einsum("i->j", a),
            [(2,)],
            "output subscript j does not appear",
        ),
        (lambda a: torch.einsum("ii", a), [(2, 3)], "sizes don't match"),
        (lambda a: torch.einsum("i..", a), [(2,)], "not part of any ellipsis"),
        (lambda a, b: torch.einsum("i,i", a, b), [(2,), (3,)], "does not broadcast"),
    ],
)
def test_bad_operands_are_named(function, shapes, message):
    with pytest.raises(RuntimeError, match=message):
        function(*[torch.ones(shape) for shape in shapes])


@pytest.mark.parametrize(("m", "k", "n"), [(1, 900, 700), (9, 500, 300), (130, 500, 77), (1, 200_000, 1)])
def test_products_have_the_same_bits_at_any_thread_count(m, k, n):
    a, b = torch.randn(m, k), torch.randn(k, n)
    threads = torch.get_num_threads()
    results = []
    try:
        for count in (1, 2, 5):
            torch.set_num_threads(count)
            results.append(torch.stack([a @ b, F.linear(a, b.T.contiguous())]))
    finally:
        torch.set_num_threads(threads)
    assert all(torch.equal(result, results[0]) for result in results)


@pytest.mark.parametrize("isa", ["baseline", "avx2", "avx512"])
def test_each_instruction_set_multiplies_convolves_and_attends(isa):
    environment = {**os.environ, "RUSHLIGHT_ISA": isa}
    probe = subprocess.run(
        [sys.executable, "-c", "import rushlight"],
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if "this processor stops at" in probe.stderr:
        pytest.skip(f"this processor lacks {isa}")
    tests = [
        f"{__file__}::test_matmul_is_exact_for_any_ranks_strides_and_broadcasting",
        f"{os.path.dirname(__file__)}/test_attention.py::test_values_and_gradients_match_the_definition",
        f"{os.path.dirname(__file__)}/test_convolution.py::test_convolution_its_transpose_and_its_gradients_are_exact",
        f"{os.path.dirname(__file__)}/test_convolution.py::test_wide_3x3_convolutions_are_exact_too",
    ]
    subprocess.run([sys.executable, "-m", "pytest", "-q", *tests], env=environment, check=True)
