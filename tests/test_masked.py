import numpy as np
import pytest

import rushlight as torch

VALUES = np.random.default_rng(0).normal(size=(2, 3, 4))
KEPT = np.array([[1, 1, 0, 1], [0, 1, 1, 0], [1, 0, 1, 1]], bool)


@pytest.mark.parametrize("dim", [None, 2, (0, 1)])
@pytest.mark.parametrize("name", ["sum", "mean", "var", "std", "amax", "amin"])
def test_a_reduction_and_its_gradient_ignore_what_is_masked_out(name, dim):
    gappy = np.where(KEPT, VALUES, np.nan)
    x = torch.tensor(gappy, requires_grad=True)
    options = {"ddof": 1} if name in ("var", "std") else {}
    expected = getattr(np, "nan" + name.removeprefix("a"))(gappy, dim, keepdims=True, **options)

    result = getattr(torch.masked, name)(x, dim, keepdim=True, mask=torch.tensor(KEPT))
    result.sum().backward()

    np.testing.assert_allclose(result.detach().numpy(), expected)
    assert x.grad.isfinite().all() and not x.grad[x.isnan()].any()


def test_softmax_shares_one_among_what_is_kept():
    weights = np.exp(VALUES) * KEPT
    x, mask = torch.tensor(VALUES), torch.tensor(KEPT)
    for result in (torch.masked.softmax(x, 2, mask=mask), torch.masked.log_softmax(x, 2, mask=mask).exp()):
        np.testing.assert_allclose(result.numpy(), weights / weights.sum(2, keepdims=True))
