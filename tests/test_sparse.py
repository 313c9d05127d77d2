import copy
import io

import numpy as np
import pytest

import rushlight as torch

LAYOUTS = [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=LAYOUTS, ids=str)
def layout(request):
    return request.param


def mostly_zero(rng, *shape):
    return torch.tensor(rng.integers(-9, 10, shape) * (rng.random(shape) < 0.4), dtype=torch.float64)


def uncoalesced(dense, sparse_dim=None):
    """Each element as two entries, in reverse order."""
    sparse = dense.to_sparse(sparse_dim)
    indices, values = sparse.indices().flip(1), sparse.values().flip(0)
    return torch.sparse_coo_tensor(indices.repeat(1, 2), torch.cat([3 * values, -2 * values]), dense.shape)


def in_layout(dense, layout):
    return uncoalesced(dense) if layout is torch.sparse_coo else dense.to_sparse(layout=layout)


def assert_holds(result, expected, layout=None):
    assert layout is None or result.layout is layout
    assert result.dtype == expected.dtype
    np.testing.assert_allclose(result.to_dense().detach().numpy(), expected.detach().numpy(), 1e-13, strict=True)


def test_coalescing_sorts_entries_and_adds_repeated_ones():
    x = torch.sparse_coo_tensor([[1, 0, 1], [0, 2, 0]], [1, 2, 3])
    assert (x.shape, x.is_sparse, x.is_coalesced(), x._nnz()) == ((2, 3), True, False, 3)
    with pytest.raises(RuntimeError, match="uncoalesced"):
        x.values()
    x = x.coalesce()
    assert (x.indices().tolist(), x.values().tolist()) == ([[0, 1], [2, 0]], [2, 4])
    assert x.coalesce() is x


def test_compressed_rows_and_columns_are_each_others_transpose():
    x = torch.sparse_csr_tensor([0, 1, 1, 3], [1, 0, 1], [5, 6, 7])
    assert x.to_dense().tolist() == [[0, 5], [0, 0], [6, 7]]
    assert x.t().ccol_indices().tolist() == [0, 1, 1, 3]
    by_columns = x.to_sparse_csc()
    assert [by_columns.ccol_indices().tolist(), by_columns.row_indices().tolist()] == [[0, 1, 3], [2, 0, 2]]
    assert by_columns.values().tolist() == [6, 5, 7]


@pytest.mark.parametrize("shape", [(5, 7), (0, 3), (1, 1)])
@pytest.mark.parametrize("target", LAYOUTS, ids=str)
def test_conversions_keep_the_values(rng, shape, layout, target):
    dense = mostly_zero(rng, *shape)
    assert_holds(in_layout(dense, layout).to_sparse(layout=target), dense, target)


@pytest.mark.parametrize("before", [1, 2, 3])
@pytest.mark.parametrize("after", [1, 2, 3])
def test_dimensions_move_between_sparse_and_dense(rng, before, after):
    dense = mostly_zero(rng, 3, 4, 2)
    result = uncoalesced(dense, before).to_sparse(after)
    assert (result.sparse_dim(), result.dense_dim()) == (after, 3 - after)
    assert_holds(result, dense)


STAYS_SPARSE = {
    "add": lambda a, b: a.add(b, alpha=2) - a,
    "add in place": lambda a, b: a.clone().mul_(2).add_(b).sub_(a, alpha=3).div_(4).neg_(),
    "multiply": lambda a, b: a * b * 2,
    "multiply by dense": lambda a, b: b.to_dense()[0] * a,
    "nonlinear": lambda a, b: a.abs().sqrt().pow(3) + b.relu(),
    "transpose": lambda a, b: (a.t() + b.transpose(1, 0)).t(),
    "product": lambda a, b: a @ b.t() @ a,
    "index_select": lambda a, b: a.index_select(1, torch.tensor([4, 0, 4])),
    "cat": lambda a, b: torch.cat([a, b, a], 1),
    "convert": lambda a, b: a.float().detach().to(torch.int32),
    "zeros": lambda a, b: a.clone().zero_() + torch.zeros_like(b),
    "copy": lambda a, b: copy.deepcopy(a).copy_(b),
}
BECOMES_DENSE = {
    "add": lambda a, b: (a + b.to_dense()) + a,
    "add in place": lambda a, b: b.to_dense().clone().add_(a, alpha=-2),
    "mm": lambda a, b: a @ b.to_dense().t(),
    "mm from the right": lambda a, b: a.to_dense().t() @ b,
    "mv": lambda a, b: a @ b.to_dense()[0],
    "addmm": lambda a, b: torch.addmm(b.to_dense()[0, :4], a, b.to_dense().t(), beta=2, alpha=3),
    "linear": lambda a, b: torch.nn.functional.linear(a, b.to_dense(), b.to_dense()[0, :4]),
    "sum": lambda a, b: a.sum(),
    "norm": lambda a, b: a.norm(),
    "element": lambda a, b: a[1, -2],
}


@pytest.mark.parametrize("name", STAYS_SPARSE)
def test_operators_that_keep_the_layout_agree_with_dense_ones(rng, layout, name):
    a, b = mostly_zero(rng, 4, 6), mostly_zero(rng, 4, 6)
    sparse_a, sparse_b = in_layout(a, layout), in_layout(b, layout)
    assert_holds(STAYS_SPARSE[name](sparse_a, sparse_b), STAYS_SPARSE[name](a, b), layout)
    assert_holds(sparse_a, a)
    assert_holds(sparse_b, b)


@pytest.mark.parametrize("name", BECOMES_DENSE)
def test_operators_with_dense_results_agree_with_dense_ones(rng, layout, name):
    a, b = mostly_zero(rng, 4, 6), mostly_zero(rng, 4, 6)
    result = BECOMES_DENSE[name](in_layout(a, layout), in_layout(b, layout))
    assert_holds(result, BECOMES_DENSE[name](a, b), torch.strided)


@pytest.mark.parametrize("sparse_dim", [1, 2, 3])
def test_operators_reach_sparse_and_dense_dimensions(rng, sparse_dim):
    dense = mostly_zero(rng, 3, 4, 2)
    sparse = uncoalesced(dense, sparse_dim)
    for dim in range(3):
        assert_holds(torch.sparse.sum(sparse, dim), dense.sum(dim))
        assert_holds(sparse.sum(dim, keepdim=True), dense.sum(dim, keepdim=True))
        assert_holds(sparse.select(dim, 1), dense.select(dim, 1))
        assert_holds(torch.stack([sparse, sparse], dim), torch.stack([dense, dense], dim))
    assert_holds(dense.sparse_mask(sparse), dense)


def test_softmax_leaves_out_the_places_without_an_entry(rng):
    dense = mostly_zero(rng, 4, 6)
    expected = dense.masked_fill(dense == 0, -torch.inf).softmax(1).nan_to_num()
    assert_holds(torch.sparse.softmax(uncoalesced(dense), 1), expected)


def test_the_older_products_differ_in_layout(rng):
    a, b, c = mostly_zero(rng, 4, 6), mostly_zero(rng, 6, 3), mostly_zero(rng, 4, 3)
    assert_holds(torch.spmm(uncoalesced(a), b), a @ b, torch.strided)
    assert_holds(torch.sspaddmm(uncoalesced(c), uncoalesced(a), b, beta=2), 2 * c + a @ b, torch.sparse_coo)
    assert torch.hspmm(uncoalesced(a), b).dense_dim() == 1


def test_work_follows_the_entries_and_not_the_size():
    size = 10**9
    x = torch.sparse_coo_tensor([[5, size - 1], [size - 1, 7]], [2.0, 3.0], (size, size))
    square = (x + x.t()) @ x * 2
    assert square.coalesce().indices().tolist() == [[5, 7, size - 1], [7, 7, size - 1]]
    assert square.sum() == 2 * (6 + 9 + 4)


def test_a_product_in_several_blocks_is_rounded_once():
    ones = torch.ones(1, 8192, dtype=torch.bfloat16)
    assert (ones.to_sparse() @ ones.t().expand(-1, 100) == 8192).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: torch.sparse_coo_tensor([[2]], [1], (2,)), RuntimeError, "size is 2 but found index 2"),
        (lambda: torch.sparse_coo_tensor([[-1]], [1]), RuntimeError, "negative index"),
        (lambda: torch.sparse_coo_tensor([[0, 1]], [1]), RuntimeError, "same nnz"),
        (lambda: torch.sparse_coo_tensor([[1, 0]], [1, 1], is_coalesced=True), RuntimeError, "out of order"),
        (lambda: torch.sparse_csr_tensor([0, 2, 1], [0], [1]), RuntimeError, "crow_indices must rise"),
        (lambda: torch.sparse_csr_tensor([0, 1], [3], [1], (1, 3)), RuntimeError, "found index 3"),
        (lambda: torch.ones(2, 2, 2).to_sparse_csr(), NotImplementedError, "no batch"),
        (lambda: torch.ones(2).to_sparse().exp(), NotImplementedError, "aten.exp.*to_dense"),
        (lambda: torch.ones(2).to_sparse() + 1, NotImplementedError, "numbers"),
        (lambda: torch.ones(2).to_sparse().numpy(), TypeError, "to_dense"),
        (lambda: torch.eye(2).to_sparse() @ torch.eye(3), RuntimeError, "cannot be multiplied"),
        (lambda: torch.ones(2).coalesce(), RuntimeError, "expected torch.sparse_coo"),
    ],
)
def test_what_is_wrong_or_unsupported_raises(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    "function",
    [
        lambda s, d: s.to_dense() * d,
        lambda s, d: torch.sparse.mm(s, d),
        lambda s, d: torch.sparse.mm(s, s.t()).to_dense(),
        lambda s, d: torch.sparse.addmm(d, d, s, beta=2),
        lambda s, d: s @ d,
        lambda s, d: d + 2 * s.t(),
        lambda s, d: (s * d.to_sparse()).to_dense(),
        lambda s, d: s.to_sparse().coalesce().values().exp(),
        lambda s, d: torch.sparse.sum(s, 0).to_dense(),
        lambda s, d: torch.sparse.softmax(s, 1).to_dense(),
    ],
)
def test_gradients_reach_the_values(rng, layout, function):
    def of_values(values, dense):
        sparse = torch.sparse_coo_tensor([[2, 0, 2, 2], [1, 0, 1, 2]], values, (3, 3))
        return function(sparse.to_sparse(layout=layout), dense)

    inputs = (
        torch.tensor(rng.normal(size=4), requires_grad=True),
        torch.tensor(rng.normal(size=(3, 3)), requires_grad=True),
    )
    assert torch.autograd.gradcheck(of_values, inputs)


def test_a_sparse_leaf_gets_a_sparse_gradient_from_sparse_mm(rng, layout):
    dense, other = mostly_zero(rng, 4, 6), mostly_zero(rng, 6, 3)
    leaf = in_layout(dense, layout).requires_grad_()
    for _ in range(2):
        torch.sparse.mm(leaf, other).sum().backward()
    assert_holds(leaf.grad, 2 * other.sum(1) * (dense != 0), layout)


def test_a_sparse_embedding_has_entries_only_for_the_rows_it_read():
    embedding = torch.nn.Embedding(5, 2, padding_idx=0, sparse=True)
    embedding(torch.tensor([[3, 0], [1, 3]])).sum().backward()
    grad = embedding.weight.grad.coalesce()
    assert (grad.indices().tolist(), grad.values().tolist()) == ([[1, 3]], [[1, 1], [2, 2]])

    (embedding(torch.tensor([4])).sum() + embedding.weight.sum()).backward()
    assert embedding.weight.grad[:, 0].tolist() == [1, 2, 1, 3, 2]


def train_embedding(library, optimizer, options):
    weight = library.arange(12.0, dtype=library.float64).view(6, 2).requires_grad_()
    optimizer = getattr(library.optim, optimizer)([weight], lr=0.1, **options)
    for rows in ([0, 2, 2], [2, 5], [1, 0]):
        optimizer.zero_grad()
        library.nn.functional.embedding(library.tensor(rows), weight, sparse=True).sin().sum().backward()
        optimizer.step()
    return weight.tolist()


@pytest.mark.parametrize(
    ("name", "options"), [("SGD", {}), ("SGD", {"momentum": 0.9}), ("Adagrad", {}), ("SparseAdam", {})]
)
@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
def test_optimizers_take_sparse_gradients_as_pytorchs_do(pytorch, name, options):
    np.testing.assert_allclose(train_embedding(torch, name, options), train_embedding(pytorch, name, options), 1e-13)


def test_adam_refuses_sparse_gradients():
    with pytest.raises(RuntimeError, match="Adam does not support sparse gradients"):
        train_embedding(torch, "Adam", {})


def test_a_module_keeps_a_sparse_buffer_through_conversion_and_checkpoints(rng, layout):
    def module_with(dense):
        module = torch.nn.Module()
        module.register_buffer("graph", in_layout(dense, layout))
        return module.float()

    dense, file = mostly_zero(rng, 4, 6), io.BytesIO()
    torch.save(module_with(dense).state_dict(), file)
    loaded = module_with(dense * 0)
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert_holds(loaded.graph, dense.float(), layout)


@pytest.mark.filterwarnings("ignore:Sparse", "ignore:Validating sparse")
def test_text_and_checkpoints_are_pytorchs(pytorch, rng, layout):
    ours, file = in_layout(mostly_zero(rng, 3, 4), layout), io.BytesIO()
    torch.save(ours, file)
    theirs = pytorch.load(io.BytesIO(file.getvalue()))
    assert repr(ours) == repr(theirs)
    pytorch.save(theirs, file := io.BytesIO())
    assert repr(torch.load(io.BytesIO(file.getvalue()))) == repr(ours)


def test_the_legacy_classes_make_and_recognise_sparse_tensors():
    made = torch.sparse.FloatTensor(torch.tensor([[0], [1]]), torch.tensor([3.0]), torch.Size([2, 3]))
    assert made.to_dense().tolist() == [[0, 3, 0], [0, 0, 0]]
    assert torch.sparse.LongTensor(1, 2).to_dense().tolist() == [[0, 0]]
    assert isinstance(made, torch.sparse.FloatTensor) and not isinstance(made, torch.FloatTensor)
    assert made.type("torch.sparse.DoubleTensor").type() == "torch.sparse.DoubleTensor"
    assert not isinstance(made.to_dense(), torch.sparse.FloatTensor)
