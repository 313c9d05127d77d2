import numpy as np
import pytest

import rushlight as torch
from rushlight import linalg

DOUBLES = pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64, torch.complex128], ids=str)
SHAPES = pytest.mark.parametrize(
    "shape",
    [(4, 4), (2, 5, 3), (3, 1, 2, 6), (0, 3), (3, 0), (0, 2, 2), (40, 35)],
    ids=str,
)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_near(result, expected):
    tolerance = 1e-4 if result.real.dtype == torch.float32 else 1e-11
    expected = expected.resolve_conj().numpy() if isinstance(expected, torch.Tensor) else np.asarray(expected)
    assert result.shape == expected.shape
    scale = 1 + np.abs(expected).max(initial=0)
    np.testing.assert_allclose(result.resolve_conj().numpy(), expected, rtol=0, atol=tolerance * scale)


def assert_orthonormal(columns):
    products = columns.mH @ columns
    assert_near(products, torch.eye(columns.size(-1)).expand_as(products))


def positive(a):
    return a @ a.mH + torch.eye(a.size(-2))


@DTYPES
@SHAPES
def test_factors_multiply_back(shape, dtype):
    a = torch.randn(shape, dtype=dtype)
    p, lower, upper = linalg.lu(a)
    assert_near(p @ lower.tril() @ upper.triu(), a)
    for mode in ("reduced", "complete"):
        q, r = linalg.qr(a, mode)
        assert_orthonormal(q)
        assert_near(q @ r.triu(), a)
    assert_near(torch.ormqr(*torch.geqrf(a), r), a)
    u, values, vh = linalg.svd(a)
    assert_orthonormal(u)
    assert_orthonormal(vh.mH)
    assert_near(
        u[..., : min(shape[-2:])] * values[..., None, :] @ vh[..., : min(shape[-2:]), :],
        a,
    )
    assert_near(linalg.svdvals(a), values)
    assert_near(a @ linalg.pinv(a) @ a, a)

    hermitian = positive(a)
    for is_upper in (False, True):
        factor = linalg.cholesky(hermitian, upper=is_upper)
        assert_near(factor.mH @ factor if is_upper else factor @ factor.mH, hermitian)
    values, vectors = linalg.eigh(hermitian.triu(), "U")
    assert_near(vectors * values[..., None, :] @ vectors.mH, hermitian)


@DTYPES
def test_eigenvectors_are_scaled_by_their_values(dtype):
    a = torch.randn(3, 7, 7, dtype=dtype)
    values, vectors = linalg.eig(a)
    assert_near(a.to(vectors.dtype) @ vectors, vectors * values[:, None])
    assert_near(vectors.norm(dim=1), np.ones((3, 7)))
    assert_near(linalg.eigvals(a).sum(-1), a.diagonal(0, 1, 2).sum(-1))


@DTYPES
@pytest.mark.parametrize(("size", "count"), [(5, 0), (5, 3), (12, 300)])
def test_solutions_satisfy_their_equations_in_any_layout(dtype, size, count):
    a = torch.randn(2, 1, size, size, dtype=dtype) + size * torch.eye(size)
    b = torch.randn(3, size, count, dtype=dtype)
    wide = b.expand(2, 3, size, count)
    for matrix in (a, a.mH, a.flip(-1)[..., ::-1]):
        assert_near(matrix @ linalg.solve(matrix, b), wide)
        assert_near(linalg.solve(matrix, b.mT, left=False) @ matrix, wide.mT)
        assert_near(
            linalg.lu_solve(*linalg.lu_factor(matrix), b.mT, left=False, adjoint=True) @ matrix.mH,
            wide.mT,
        )
        assert_near(matrix.triu() @ linalg.solve_triangular(matrix, b, upper=True), wide)
        assert_near(
            linalg.solve_triangular(matrix, b.mT, upper=False, left=False) @ matrix.tril(),
            wide.mT,
        )
    hermitian = positive(a)
    assert_near(hermitian @ torch.cholesky_solve(b, linalg.cholesky(hermitian)), wide)
    factors = linalg.ldl_factor(hermitian - 20 * torch.eye(size), hermitian=True)
    assert_near(
        (hermitian - 20 * torch.eye(size)) @ linalg.ldl_solve(*factors, b, hermitian=True),
        wide,
    )


@DOUBLES
def test_functions_of_matrices_agree_with_numpy(dtype):
    a = torch.randn(2, 4, 4, dtype=dtype)
    x = a.numpy()
    assert_near(linalg.inv(a), np.linalg.inv(x))
    assert_near(linalg.det(a), np.linalg.det(x))
    assert_near(linalg.slogdet(a).sign, np.linalg.slogdet(x)[0])
    assert_near(linalg.multi_dot([a[0, 0], a[1], a[0], a[1]]), x[0, 0] @ x[1] @ x[0] @ x[1])
    assert_near(linalg.cross(a[..., :3], a[..., 1:]), np.cross(x[..., :3], x[..., 1:]))
    assert_near(torch.vander(a[0, 0], 3), np.vander(x[0, 0], 3))
    assert_near(linalg.tensorinv(a[0].view(2, 2, 4)), np.linalg.tensorinv(x[0].reshape(2, 2, 4)))
    assert linalg.matrix_rank(a[..., :2] @ a[:, :2]).tolist() == [2, 2]
    for power in (-3, 0, 1, 6):
        assert_near(linalg.matrix_power(a, power), np.linalg.matrix_power(x, power))
    for order in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf):
        assert_near(linalg.norm(a, order, (2, 0), True), np.linalg.norm(x, order, (2, 0), True))
        assert_near(linalg.cond(a, order), np.linalg.cond(x, order))


@pytest.mark.parametrize("driver", ["gels", "gelsy", "gelsd", "gelss"])
@pytest.mark.parametrize("shape", [(6, 3), (3, 6)], ids=str)
def test_least_squares_agrees_with_numpy(driver, shape):
    a, b = (
        torch.randn(shape, dtype=torch.float64),
        torch.randn(shape[0], 2, dtype=torch.float64),
    )
    result = linalg.lstsq(a, b, driver=driver)
    expected = np.linalg.lstsq(a.numpy(), b.numpy(), rcond=None)
    assert_near(result.solution, expected[0])
    if driver in ("gelsd", "gelss"):
        for part, expected_part in zip(result[1:], expected[1:], strict=True):
            assert_near(part, expected_part)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_the_exponential_of_each_generator_is_its_rotation(dtype):
    angles = torch.tensor([0, 1e-6, 0.9, 3, 50], dtype=dtype).view(-1, 1, 1)
    quarter_turn = torch.tensor([[0, -1], [1, 0]], dtype=dtype)
    assert_near(
        linalg.matrix_exp(angles * quarter_turn),
        angles.cos() * torch.eye(2) + angles.sin() * quarter_turn,
    )


@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, np.inf])
@pytest.mark.parametrize("rows", [4, 300])
def test_distances_agree_with_norms_of_differences(p, rows):
    a, b = (
        torch.randn(2, rows, 20, dtype=torch.float64),
        torch.randn(rows // 2, 20, dtype=torch.float64),
    )
    x, y = a.numpy(), b.numpy()
    assert_near(torch.cdist(a, b, p), np.linalg.norm(x[:, :, None] - y, p, -1))
    assert_near(
        torch.pdist(b, p),
        np.linalg.norm(y[:, None] - y, p, -1)[np.triu_indices(len(y), 1)],
    )


def assert_differentiates_twice(function, shapes, dtype):
    inputs = [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True)


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, np.inf])
def test_distances_differentiate_twice(p):
    assert_differentiates_twice(lambda a, b: torch.cdist(a, b, p), [(2, 2, 3), (3, 3)], torch.float64)
    assert_differentiates_twice(lambda a: torch.pdist(a, p), [(3, 2)], torch.float64)
    assert_differentiates_twice(
        lambda a, b: torch.cdist(a, b, p, "use_mm_for_euclid_dist"),
        [(2, 3)] * 2,
        torch.float64,
    )


def without_phases(factors):
    return tuple(factor.abs() for factor in factors)


RECTANGULAR = {
    "lu": lambda a: linalg.lu(a)[1:],
    "qr": linalg.qr,
    "svd": lambda a: without_phases(linalg.svd(a, full_matrices=False)),
    "svdvals": linalg.svdvals,
    "pinv": linalg.pinv,
    "lstsq": lambda a: linalg.lstsq(a, a.square()).solution,
    "cholesky": lambda a: linalg.cholesky(positive(a), upper=True),
    "eigh": lambda a: without_phases(linalg.eigh(a @ a.mH)),
    "ormqr": lambda a: torch.ormqr(a, a[0, :2], a, transpose=True),
}
SQUARE = {
    "inv": linalg.inv,
    "det": linalg.det,
    "slogdet": linalg.slogdet,
    "eig": lambda a: without_phases(linalg.eig(a)),
    "matrix_exp": linalg.matrix_exp,
    "solve": lambda a: (
        linalg.solve(a, a[0, 0].square()),
        linalg.solve(a, a[0].square(), left=False),
    ),
    "lu_solve": lambda a: linalg.lu_solve(*linalg.lu_factor(a), a[0].square(), left=False, adjoint=True),
    "solve_triangular": lambda a: linalg.solve_triangular(a, a[0].square(), upper=True, unitriangular=True),
    "cholesky_inverse": lambda a: torch.cholesky_inverse(linalg.cholesky(positive(a))),
}


@DOUBLES
@pytest.mark.parametrize("shape", [(3, 2), (2, 3)], ids=str)
@pytest.mark.parametrize("name", RECTANGULAR)
def test_factorisations_differentiate_twice(name, shape, dtype):
    assert_differentiates_twice(RECTANGULAR[name], [shape], dtype)


@DOUBLES
@pytest.mark.parametrize("name", SQUARE)
def test_functions_of_square_matrices_differentiate_twice(name, dtype):
    assert_differentiates_twice(SQUARE[name], [(2, 3, 3)], dtype)


@DOUBLES
def test_the_determinant_has_a_gradient_where_it_is_zero(dtype):
    a = torch.randn(2, 3, 3, dtype=dtype)
    a[0, :, 1] = 0
    assert torch.autograd.gradcheck(linalg.det, [a.requires_grad_()])


def test_values_that_defeat_a_factorisation_raise_linalg_error():
    batch = torch.stack([torch.eye(2), torch.ones(2, 2)])
    with pytest.raises(linalg.LinAlgError, match=r"\(Batch element 1\): The diagonal element 2 is zero"):
        linalg.inv(batch)
    with pytest.raises(linalg.LinAlgError, match="singular"):
        linalg.solve(batch, torch.ones(2))
    with pytest.raises(linalg.LinAlgError, match="leading minor of order 2 is not positive-definite"):
        linalg.cholesky(batch)
    assert linalg.inv_ex(batch).info.tolist() == linalg.cholesky_ex(batch).info.tolist() == [0, 2]


@pytest.mark.parametrize("function", [linalg.svd, linalg.eig, linalg.eigvalsh, linalg.pinv, linalg.cholesky])
def test_nan_is_refused_without_noise(function, capfd):
    with pytest.raises(linalg.LinAlgError):
        function(torch.full((30, 30), torch.nan))
    assert capfd.readouterr() == ("", "")


def test_pivots_outside_the_matrix_are_refused():
    a = torch.eye(2)
    for pivots in ([0, 1], [1, 3], [1, -1]):
        for solve in (
            linalg.lu_solve,
            linalg.ldl_solve,
            lambda *arguments: torch.lu_unpack(*arguments[:2]),
        ):
            with pytest.raises(RuntimeError, match="pivot"):
                solve(a, torch.tensor(pivots, dtype=torch.int32), a)


def test_bad_shapes_and_dtypes_are_named():
    with pytest.raises(RuntimeError, match="square matrices, but they are 2 by 3"):
        linalg.inv(torch.ones(2, 3))
    with pytest.raises(RuntimeError, match="Low precision dtypes not supported. Got Half"):
        linalg.qr(torch.ones(2, 3).half())
    with pytest.raises(
        RuntimeError,
        match=r"Incompatible shapes of A and B for the equation AX = B \(2x2 and 3x1\)",
    ):
        linalg.solve(torch.eye(2), torch.ones(3))


def test_low_rank_estimates_are_exact_for_a_matrix_of_that_rank():
    a = torch.randn(8, 2, dtype=torch.float64) @ torch.randn(2, 20, dtype=torch.float64)
    u, values, v = torch.svd_lowrank(a + 1, q=2, M=torch.ones((), dtype=a.dtype))
    assert_near(u * values @ v.T, a)
    assert_near(torch.pca_lowrank(a, q=2)[1], linalg.svdvals(a - a.mean(0))[:2])


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("form", ["dense", "sparse", "generalised", "batched"])
def test_lobpcg_finds_the_extreme_eigenpairs(form, largest):
    import scipy.linalg

    torch.manual_seed(0)
    a, b = (x @ x.T + 10 * torch.eye(30) for x in torch.randn(2, 30, 30, dtype=torch.float64))
    b = b if form == "generalised" else torch.eye(30, dtype=torch.float64)
    given = {"sparse": a.to_sparse(), "batched": torch.stack([b * 2 + a, a])}.get(form, a)
    values, vectors = torch.lobpcg(given, 3, b if form == "generalised" else None, largest=largest, tol=1e-10)
    values, vectors = (values[1], vectors[1]) if form == "batched" else (values, vectors)
    spectrum = scipy.linalg.eigvalsh(a.numpy(), b.numpy())
    np.testing.assert_allclose(values.numpy(), spectrum[:-4:-1] if largest else spectrum[:3], rtol=1e-10)
    torch.testing.assert_close(a @ vectors, b @ vectors * values, rtol=0, atol=1e-6)
    torch.testing.assert_close(vectors.T @ b @ vectors, torch.eye(3, dtype=torch.float64))


def test_the_gradient_of_an_eigenvalue_from_lobpcg_is_its_projector():
    a = torch.diag(torch.arange(1.0, 7.0, dtype=torch.float64)).requires_grad_()
    torch.lobpcg(a)[0].sum().backward()
    torch.testing.assert_close(a.grad, torch.diag(torch.tensor([0, 0, 0, 0, 0, 1], dtype=torch.float64)))
