import numpy as np
import pytest

import rushlight as torch
from rushlight.autograd import forward_ad, functional, grad
from rushlight.autograd.forward_ad import dual_level, make_dual, unpack_dual


def double(values, **options):
    return torch.tensor(values, dtype=torch.float64, **options)


def test_a_tangent_follows_the_chain_rule_and_ends_with_its_level():
    with dual_level():
        y = (make_dual(double([0.5, 2.0]), double([1.0, -1.0])) * 3).sin()
        primal, tangent = unpack_dual(y)
        np.testing.assert_allclose(tangent, [3 * np.cos(1.5), -3 * np.cos(6.0)])
        assert unpack_dual(primal).tangent is None and unpack_dual(y.detach()).tangent is None
        assert not y.requires_grad and not tangent.requires_grad
    assert unpack_dual(y).tangent is None


def test_views_share_their_tangent_with_the_base():
    tangent = torch.ones(2, 2)
    with dual_level():
        x = make_dual(torch.ones(2, 2), tangent)
        assert unpack_dual(x).tangent is tangent
        column = x[:, 1]
        x.t()[1].mul_(5)
        assert unpack_dual(column).tangent.tolist() == [5.0, 5.0]
        x[0] = 0
        assert tangent.tolist() == [[0.0, 0.0], [1.0, 5.0]]


def test_a_result_has_a_tangent_of_its_own():
    tangent = torch.ones(2)
    with dual_level():
        (make_dual(torch.ones(2), tangent) + 1).mul_(3)
    assert tangent.tolist() == [1.0, 1.0]


def test_a_random_operator_runs_once():
    with dual_level(), torch.no_grad():
        primal, tangent = unpack_dual(torch.nn.functional.dropout(make_dual(torch.ones(64), torch.ones(64))))
    assert primal.tolist() == tangent.tolist() and 0 < primal.count_nonzero() < 64


def test_the_two_modes_nest_in_either_order():
    x, v = double([0.3, 0.7], requires_grad=True), double([1.0, 2.0])
    expected = (x.exp() * v).tolist()
    with dual_level():
        dual = make_dual(x, v)
        y = dual.exp().sum()
        assert grad(unpack_dual(y).tangent, x, retain_graph=True)[0].tolist() == pytest.approx(expected)
        assert unpack_dual(grad(y, dual)[0]).tangent.tolist() == pytest.approx(expected)


def test_misuse_is_refused():
    with pytest.raises(RuntimeError, match="no level exists"):
        make_dual(torch.ones(1), torch.ones(1))
    with dual_level():
        with pytest.raises(RuntimeError, match="Nested"):
            forward_ad.enter_dual_level()
        with pytest.raises(RuntimeError, match="different size"):
            make_dual(torch.ones(1), torch.ones(2))
        with pytest.raises(NotImplementedError, match="out="):
            torch.neg(make_dual(torch.ones(1), torch.ones(1)), out=torch.ones(1))


def test_jacobians_and_their_products_agree_with_the_matrix():
    matrix, x = double([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]), double([0.5, -1.0])
    assert functional.jacobian(matrix.mv, x).tolist() == matrix.tolist()
    assert functional.jvp(matrix.mv, x, x)[1].tolist() == (matrix @ x).tolist()
    assert functional.vjp(matrix.mv, x, matrix[:, 0])[1].tolist() == (matrix[:, 0] @ matrix).tolist()

    def energy(x):
        return (matrix @ x).square().sum()

    hessian = 2 * matrix.t() @ matrix
    assert functional.hessian(energy, x).tolist() == hessian.tolist()
    assert (
        functional.hvp(energy, x, x)[1].tolist() == functional.vhp(energy, x, x)[1].tolist() == (hessian @ x).tolist()
    )


def test_jacobians_nest_as_inputs_and_outputs_do():
    a, b = double([1.0, 2.0]), double(3.0)
    (by_a, by_b), (zero, one) = functional.jacobian(lambda a, b: (a * b, b + 1), (a, b))
    assert (by_a.tolist(), by_b.tolist(), zero.tolist(), one.item()) == ([[3, 0], [0, 3]], [1, 2], [0, 0], 1)
    with pytest.raises(RuntimeError, match="strict"):
        functional.jacobian(lambda a, b: b + 1, (a, b), strict=True)


def test_tangents_pass_saved_tensor_hooks_and_inference_tensors():
    with torch.inference_mode():
        factor = double([3.0])
    with dual_level(), torch.autograd.graph.saved_tensors_hooks(lambda x: 1 / 0, lambda x: x):
        dual = make_dual(double([2.0]), double([1.0]))
        assert unpack_dual(dual * dual * factor).tangent.item() == 12
