import itertools
import math
import pickle

import numpy as np
import pytest

import rushlight as torch
import rushlight.distributions as D
from agreement import assert_agrees, gradients

# x() is a batch of real numbers, pos() of positive ones, unit() of probabilities and cov() of covariance matrices.
SCALARS = {
    "Bernoulli": "unit(3)",
    "Beta": "pos(3), pos(3)",
    "Binomial": "40, unit(3)",
    "Categorical": "logits=x(3, 4)",
    "Cauchy": "x(3), pos(3)",
    "Chi2": "pos(3)",
    "ContinuousBernoulli": "unit(3)",
    "Exponential": "pos(3)",
    "FisherSnedecor": "pos(3) + 2, pos(3) + 20",
    "Gamma": "pos(3), pos(3)",
    "GeneralizedPareto": "x(3), pos(3), unit(3) / 2 - 0.4",
    "Geometric": "unit(3)",
    "Gumbel": "x(3), pos(3)",
    "HalfCauchy": "pos(3)",
    "HalfNormal": "pos(3)",
    "InverseGamma": "pos(3) + 9, pos(3)",
    "Kumaraswamy": "pos(3), pos(3)",
    "Laplace": "x(3), pos(3)",
    "LogNormal": "x(3), unit(3) / 2",
    "NegativeBinomial": "pos(3), logits=x(3)",
    "Normal": "x(3), pos(3)",
    "Pareto": "pos(3), pos(3) + 12",
    "Poisson": "pos(3) * 6",
    "RelaxedBernoulli": "pos(), unit(3)",
    "StudentT": "pos(3) + 9, x(3), 2",
    "Uniform": "unit(3) / 2, unit(3) / 2 + 0.5",
    "VonMises": "x(3), pos(3)",
    "Weibull": "pos(3), pos(3) + 1",
}
CASES = [
    *(f"D.{name}({arguments})" for name, arguments in SCALARS.items()),
    "D.Bernoulli(logits=x(2, 3))",
    "D.Normal(0, 1)",
    "D.Categorical(pos(4))",
    "D.Dirichlet(pos(3, 4))",
    "D.Independent(D.Normal(x(3, 4), 1), 1)",
    "D.LKJCholesky(4, pos(3))",
    "D.LogisticNormal(x(3, 2), pos(2))",
    "D.LowRankMultivariateNormal(x(3, 4), x(4, 2), pos(4))",
    "D.MixtureSameFamily(D.Categorical(pos(3, 2)), D.Normal(x(3, 2), pos(2)))",
    "D.MixtureSameFamily(D.Categorical(pos(2)), D.Dirichlet(pos(2, 4)))",
    "D.Multinomial(7, pos(3, 4))",
    "D.MultivariateNormal(x(3, 4), cov(4))",
    "D.MultivariateNormal(x(4), precision_matrix=cov(3, 4))",
    "D.MultivariateNormal(x(2, 3, 4), scale_tril=torch.linalg.cholesky(cov(3, 4)))",
    "D.OneHotCategorical(pos(3, 4))",
    "D.OneHotCategoricalStraightThrough(logits=x(3, 4))",
    "D.RelaxedOneHotCategorical(pos(), pos(3, 4))",
    "D.TransformedDistribution(D.Normal(x(3), 1), [D.TanhTransform(1), D.AffineTransform(x(2, 1), -pos(3))])",
    "D.TransformedDistribution(D.Normal(x(2, 6), 1), [D.ReshapeTransform((6,), (2, 3)), D.StickBreakingTransform()])",
    "D.Wishart(pos(3) + 6, cov(2))",
]


def build(source, library=torch):
    """The value of the expression, and the leaves that it was made from."""
    leaves = []

    def x(*shape):
        leaves.append(library.randn(shape).requires_grad_())
        return leaves[-1]

    def cov(*shape):
        root = x(*shape, shape[-1])
        return root @ root.mT + library.eye(shape[-1])

    names = {"x": x, "pos": lambda *s: x(*s).sigmoid() * 3 + 0.3, "unit": lambda *s: x(*s).sigmoid(), "cov": cov}
    return eval(source, {"torch": library, "D": library.distributions, **names}), leaves


def attempt(call):
    try:
        return call()
    except NotImplementedError:
        return "not implemented"


@pytest.mark.parametrize("source", CASES)
def test_samples_densities_and_moments_match_pytorch(pytorch, source):
    def program(library):
        made, leaves = build(source, library)

        def draw(p, shape):
            # PyTorch's LKJ samples are biased, and it draws every Wishart sample several times.
            if "LKJ" in source or "Wishart" in source:
                size = p.event_shape[0]
                root = library.rand(*shape, *p.batch_shape, size, size).tril() + library.eye(size)
                return root / root.norm(dim=-1, keepdim=True) if "LKJ" in source else root @ root.mT
            return p.sample(shape)

        shown = "" if "Mixture" in source else repr(made)  # That one shows whichever forms its weights have cached.
        results = [shown, made.has_rsample, made.has_enumerate_support, repr(made.support)[:8]]
        # PyTorch's expanded Multinomial has no entropy.
        for p in [made] if "Multinomial" in source else [made, made.expand((2, *made.batch_shape))]:
            value = draw(p, (5,))
            results += [list(p.batch_shape), list(p.event_shape), value, p.log_prob(value), attempt(p.entropy)]
            results += [attempt(lambda p=p, name=name: getattr(p, name)) for name in ("mean", "variance", "stddev")]
            # PyTorch gives NaN for this one mode.
            results += [] if "Kumaraswamy" in source else [attempt(lambda p=p: p.mode * 1.0 + library.zeros(1))]
            if not p.event_shape:
                results += [attempt(lambda p=p, value=value: p.cdf(value))]
                results += [attempt(lambda p=p: p.icdf(library.tensor(0.3)))]
            results += [attempt(p.enumerate_support)]
        return results, gradients(library, made.log_prob(draw(made, ())), leaves)

    # PyTorch approximates the Bessel functions of the von Mises distribution to about this.
    assert_agrees(pytorch, program, 1e-6 if "VonMises" in source else 1e-9)


@pytest.mark.parametrize("source", CASES)
def test_samples_are_in_the_support_and_have_the_stated_mean_and_entropy(source):
    torch.manual_seed(0)
    p, _ = build(source)
    count = 4000
    sample = p.sample((count,))
    assert sample.shape == (count, *p.batch_shape, *p.event_shape)
    assert p.support.check(sample).all()
    assert not sample.requires_grad

    checks = [(attempt(p.entropy), -p.log_prob(sample))]
    if "VonMises" not in source:
        checks += [
            (attempt(lambda: p.mean), sample),
            (attempt(lambda: p.variance), (sample - sample.float().mean(0)) ** 2),
        ]
    for stated, observed in checks:
        if isinstance(stated, torch.Tensor) and stated.isfinite().all():
            assert ((observed.mean(0) - stated).abs() <= 5 * observed.std(0) / math.sqrt(count) + 1e-3).all()


@pytest.mark.parametrize("name", ["Beta", "Exponential", "Gamma", "Gumbel", "Kumaraswamy", "Laplace", "Normal"])
def test_reparameterized_samples_have_the_gradient_of_the_mean(name):
    torch.manual_seed(0)
    p, leaves = build(f"D.{name}({SCALARS[name]})")
    exact = torch.autograd.grad(p.mean.sum(), leaves, retain_graph=True, materialize_grads=True)
    for estimate, expected in zip(torch.autograd.grad(p.rsample((20000,)).mean(0).sum(), leaves), exact, strict=True):
        np.testing.assert_allclose(estimate, expected, atol=0.02, rtol=0.05)


def test_a_gamma_sample_moves_so_as_to_keep_its_quantile():
    shape = torch.tensor([0.1, 0.9, 3, 50, 2000], dtype=torch.float64).expand(20, -1)
    torch.manual_seed(0)
    x, step = torch._standard_gamma(shape), 1e-5 * shape.sqrt()
    change = (torch.igamma(shape + step, x) - torch.igamma(shape - step, x)) / (2 * step)
    expected = -change / D.Gamma(shape, 1).log_prob(x).exp()
    np.testing.assert_allclose(torch._standard_gamma_grad(shape, x), expected, rtol=1e-6)


def test_a_beta_sample_moves_so_as_to_keep_its_quantile():
    # The distribution function of Beta(a, 1) is x^a, and Beta(1, a) is its mirror image.
    a = torch.tensor([0.3, 2, 40], dtype=torch.float64).repeat(20).requires_grad_()
    torch.manual_seed(0)
    for x in (D.Beta(a, 1).rsample(), 1 - D.Beta(1, a).rsample()):
        np.testing.assert_allclose(
            torch.autograd.grad(x.sum(), a)[0], (-x * x.log() / a).detach(), rtol=1e-6, atol=1e-12
        )


def test_samples_of_tiny_shapes_have_accurate_gradients():
    x = torch.tensor([0.5], dtype=torch.float64)
    # As the shape vanishes, the rate times the shape tends to x exp(x) E1(x).
    shape = torch.tensor([1e-14, 1e-30, 1e-200], dtype=torch.float64)
    limit = 0.5 * math.exp(0.5) * 0.5597735947761608
    np.testing.assert_allclose(torch._standard_gamma_grad(shape, x.expand(3)) * shape, limit, rtol=1e-12)
    # The distribution function of Beta(a, 1) is x^a.
    a, x = torch.tensor([2.0**-40], dtype=torch.float64), x / 50
    np.testing.assert_allclose(torch._dirichlet_grad(x, a, a + 1), -x * x.log() / a / (1 - x), rtol=1e-12)


def test_a_beta_sample_of_huge_shapes_moves_as_the_median_does():
    a = torch.tensor([2e7, 1e12, 1e14, 1e200], dtype=torch.float64)
    total = 4 * a
    median = (a - 1 / 3) / (total - 2 / 3)
    np.testing.assert_allclose(torch._dirichlet_grad(median, a, total), 1 / (total - 2 / 3), rtol=1e-12)


def test_every_lkj_correlation_has_the_same_known_variance():
    torch.manual_seed(0)
    factors = D.LKJCholesky(5, 1.5).sample((20000,))
    np.testing.assert_allclose((factors @ factors.mT).var(0), (1 - np.eye(5)) / (2 * 1.5 + 5 - 1), atol=0.005)


def test_the_kumaraswamy_mode_is_where_the_density_peaks():
    p, grid = D.Kumaraswamy(2.0, 5.0), torch.linspace(0.001, 0.999, 999)
    assert p.mode.item() == pytest.approx(grid[p.log_prob(grid).argmax()].item(), abs=1e-3)


VECTORS = [case for case in CASES if "MultivariateNormal" in case]
PAIRS = [
    *itertools.product([f"D.{name}({arguments})" for name, arguments in SCALARS.items()], repeat=2),
    *itertools.product(VECTORS, repeat=2),
    *[(case, case) for case in CASES[len(SCALARS) :] if case not in VECTORS],
]


def test_divergences_match_their_monte_carlo_estimates():
    torch.manual_seed(0)
    compared = 0
    for pair in PAIRS:
        (p, _), (q, _) = map(build, pair)
        stated = attempt(lambda p=p, q=q: D.kl_divergence(p, q))
        if isinstance(stated, str) or not stated.isfinite().all():
            continue
        p = p.expand(stated.shape)
        sample = p.sample((3000,))
        ratios = p.log_prob(sample) - q.log_prob(sample)
        assert ((ratios.mean(0) - stated).abs() <= 0.15 * ratios.std(0) + 1e-4).all(), pair
        compared += 1
    assert compared > 60


def test_every_divergence_that_pytorch_has_matches(pytorch):
    def program(library):
        first, second = ({source: build(source, library)[0] for source in CASES} for _ in range(2))
        divergence = library.distributions.kl_divergence
        # For a batch of Wisharts PyTorch's can be negative, so only the Monte Carlo test covers them.
        pairs = [(p, q) for p, q in PAIRS if "Wishart" not in p]
        return {(p, q): attempt(lambda p=p, q=q: divergence(first[p], second[q])) for p, q in pairs}

    assert_agrees(pytorch, program)


TRANSFORMS = [
    "D.AffineTransform(x(3), -pos(3), event_dim=1)",
    "D.CatTransform([D.ExpTransform(), D.SigmoidTransform()], -1, [1, 2])",
    "D.ComposeTransform([D.SoftplusTransform(), D.PowerTransform(pos(3)), D.StickBreakingTransform()])",
    "D.CorrCholeskyTransform()",
    "D.CumulativeDistributionTransform(D.Normal(x(3), 2))",
    "D.IndependentTransform(D.TanhTransform(), 1)",
    "D.StackTransform([D.ExpTransform(), D.AffineTransform(1, 2)], 0)",
    "D.biject_to(D.constraints.interval(-2, pos(3)))",
    "D.biject_to(D.constraints.less_than(2))",
    "D.transform_to(D.constraints.independent(D.constraints.positive, 1))",
]


@pytest.mark.parametrize("source", TRANSFORMS)
def test_transforms_invert_and_match_pytorch(pytorch, source):
    def program(library):
        (transform, x), _ = build(f"{source}, x(2, 3)", library)
        y = transform(x)
        assert library.allclose(transform.inv(y), x)
        assert transform.codomain.check(y).all()
        assert tuple(transform.inverse_shape(transform.forward_shape(x.shape))) == x.shape
        dims = transform.domain.event_dim, transform.codomain.event_dim
        return y, transform.log_abs_det_jacobian(x, y), transform.inv.log_abs_det_jacobian(y, x), dims

    assert_agrees(pytorch, program)


@pytest.mark.parametrize("name", ["simplex", "lower_cholesky", "positive_definite"])
def test_transform_to_reaches_its_constraint(name):
    constraint = getattr(D.constraints, name)
    torch.manual_seed(0)
    x = torch.randn(5, 3, 3, dtype=torch.float64)
    y = D.transform_to(constraint)(x)
    assert constraint.check(y).all()
    assert not constraint.check(x).any()
    assert torch.allclose(D.transform_to(constraint)(D.transform_to(constraint).inv(y)), y)


def test_a_cached_transform_inverts_a_saturated_value():
    tanh, x = D.TanhTransform(cache_size=1), torch.tensor([20.0])
    assert tanh.inv(tanh(x)) is x
    assert tanh.inv.inv is tanh


def test_a_distribution_survives_pickling():
    p, value = D.Gumbel(torch.zeros(2), 2), torch.ones(2)
    assert pickle.loads(pickle.dumps(p)).icdf(value / 3).tolist() == p.icdf(value / 3).tolist()


def test_a_subclass_with_its_own_parameters_must_say_how_to_expand():
    class Shifted(D.Normal):
        def __init__(self, shift):
            super().__init__(shift, 1)

    with pytest.raises(NotImplementedError, match="custom .expand"):
        Shifted(0).expand((2,))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: D.Normal(0, -1), r"Expected parameter scale .* GreaterThan\(lower_bound=0.0\)"),
        (lambda: D.Normal(math.nan, 1), "Expected parameter loc"),
        (lambda: D.Categorical(), "Either `probs` or `logits`"),
        (lambda: D.Exponential(1).log_prob(torch.tensor(-1.0)), "within the support"),
        (lambda: D.Normal(torch.zeros(3), 1).log_prob(torch.zeros(2)), "not broadcastable"),
        (lambda: D.Dirichlet(torch.ones(3)).log_prob(torch.ones(2) / 2), "must match event_shape"),
        (lambda: D.MultivariateNormal(torch.zeros(2), -torch.eye(2)), "PositiveDefinite"),
    ],
)
def test_invalid_parameters_and_values_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
