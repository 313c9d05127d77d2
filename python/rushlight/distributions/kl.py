"""Kullback-Leibler divergences in closed form."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable
from typing import Any

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import Tensor
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.beta import Beta
from rushlight.distributions.binomial import Binomial
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.cauchy import Cauchy
from rushlight.distributions.continuous_bernoulli import ContinuousBernoulli
from rushlight.distributions.dirichlet import Dirichlet
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.exponential import Exponential
from rushlight.distributions.gamma import Gamma
from rushlight.distributions.geometric import Geometric
from rushlight.distributions.gumbel import Gumbel
from rushlight.distributions.half_normal import HalfNormal
from rushlight.distributions.independent import Independent
from rushlight.distributions.laplace import Laplace
from rushlight.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from rushlight.distributions.multivariate_normal import MultivariateNormal
from rushlight.distributions.normal import Normal
from rushlight.distributions.one_hot_categorical import OneHotCategorical
from rushlight.distributions.pareto import Pareto
from rushlight.distributions.poisson import Poisson
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.uniform import Uniform
from rushlight.distributions.utils import _diagonal, _log_beta, _sum_rightmost, euler_constant

_Divergence = Callable[[Any, Any], Tensor]
_KL_REGISTRY: dict[tuple[type, type], _Divergence] = {}
_CHOSEN: dict[tuple[type, type], _Divergence] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_Divergence], _Divergence]:
    """Decorates the function that `kl_divergence` calls for these classes, and by default for their subclasses."""
    for kind in (type_p, type_q):
        if not (isinstance(kind, type) and issubclass(kind, Distribution)):
            raise TypeError(f"Expected a Distribution subclass but got {kind}")

    def register(function: _Divergence) -> _Divergence:
        _KL_REGISTRY[type_p, type_q] = function
        _CHOSEN.clear()
        return function

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of log p - log q under p, for each member of the batch."""
    kinds = (type(p), type(q))
    if kinds not in _CHOSEN:
        pairs = [pair for pair in itertools.product(*(kind.__mro__ for kind in kinds)) if pair in _KL_REGISTRY]
        if not pairs:
            raise NotImplementedError(
                f"No KL(p || q) is implemented for p type {kinds[0].__name__} and q type {kinds[1].__name__}"
            )
        if not all(issubclass(pairs[0][1], other) for _, other in pairs):
            warnings.warn(
                f"Ambiguous kl_divergence({kinds[0].__name__}, {kinds[1].__name__})", RuntimeWarning, stacklevel=2
            )
        _CHOSEN[kinds] = _KL_REGISTRY[pairs[0]]
    return _CHOSEN[kinds](p, q)


def _weighted_log_ratio(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """p * log(p / q), with its limits where either is zero."""
    return torch.where(p == 0, 0, torch.where(q == 0, math.inf, p * log_ratio.masked_fill((p == 0) | (q == 0), 0)))


def _one_trial(p: Any, q: Any) -> Tensor:
    success = _weighted_log_ratio(p.probs, q.probs, F.logsigmoid(p.logits) - F.logsigmoid(q.logits))
    return success + _weighted_log_ratio(1 - p.probs, 1 - q.probs, F.logsigmoid(-p.logits) - F.logsigmoid(-q.logits))


register_kl(Bernoulli, Bernoulli)(_one_trial)
register_kl(Geometric, Geometric)(lambda p, q: _one_trial(p, q) / p.probs)
register_kl(OneHotCategorical, OneHotCategorical)(lambda p, q: kl_divergence(p._categorical, q._categorical))
register_kl(Beta, Beta)(lambda p, q: kl_divergence(p._dirichlet, q._dirichlet))
register_kl(HalfNormal, HalfNormal)(lambda p, q: kl_divergence(p.base_dist, q.base_dist))


@register_kl(Binomial, Binomial)
def _binomials(p: Binomial, q: Binomial) -> Tensor:
    if (p.total_count < q.total_count).any():
        raise NotImplementedError("KL between Binomials where q.total_count > p.total_count is not implemented")
    return (p.total_count * _one_trial(p, q)).masked_fill(p.total_count > q.total_count, math.inf)


@register_kl(Categorical, Categorical)
def _categoricals(p: Categorical, q: Categorical) -> Tensor:
    return _weighted_log_ratio(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Poisson, Poisson)
def _poissons(p: Poisson, q: Poisson) -> Tensor:
    return torch.xlogy(p.rate, p.rate) - torch.xlogy(p.rate, q.rate) - p.rate + q.rate


@register_kl(Bernoulli, Poisson)
def _bernoulli_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - torch.xlogy(p.probs, q.rate) - p.entropy()


@register_kl(Normal, Normal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio = (p.scale / q.scale).square()
    return 0.5 * (ratio + ((p.loc - q.loc) / q.scale).square() - 1 - ratio.log())


@register_kl(Cauchy, Cauchy)
def _cauchys(p: Cauchy, q: Cauchy) -> Tensor:
    return (((p.scale + q.scale).square() + (p.loc - q.loc).square()) / (4 * p.scale * q.scale)).log()


@register_kl(Laplace, Laplace)
def _laplaces(p: Laplace, q: Laplace) -> Tensor:
    ratio, distance = p.scale / q.scale, (p.loc - q.loc).abs()
    return distance / q.scale + ratio * torch.exp(-distance / p.scale) - ratio.log() - 1


@register_kl(Normal, Laplace)
def _normal_laplace(p: Normal, q: Laplace) -> Tensor:
    z = (p.loc - q.loc) / p.scale
    mean_distance = p.scale * (math.sqrt(2 / math.pi) * torch.exp(-z.square() / 2) + z * torch.erf(z * math.sqrt(0.5)))
    return (2 * q.scale).log() + mean_distance / q.scale - p.entropy()


@register_kl(Dirichlet, Dirichlet)
def _dirichlets(p: Dirichlet, q: Dirichlet) -> Tensor:
    areas = q._log_normalizer(q.concentration) - p._log_normalizer(p.concentration)
    return areas + ((p.concentration - q.concentration) * p._mean_log()).sum(-1)


def _gaussian_vectors(p: Any, q: Any) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(f"KL-divergence between event shapes {p.event_shape} and {q.event_shape} cannot be computed")
    # The trace of q's precision times p's covariance is a sum over the columns of a factor of the covariance.
    is_low_rank = isinstance(p, LowRankMultivariateNormal)
    factor = p._factor if is_low_rank else p._unbroadcasted_scale_tril
    batch = torch.broadcast_shapes(p.batch_shape, q.batch_shape)
    trace = q._squared_distance(factor[(None,) * (len(batch) + 2 - factor.dim())].movedim(-1, 0)).sum(0)
    if is_low_rank and isinstance(q, LowRankMultivariateNormal):
        trace = trace + (p._diag * (1 / q._diag - q._correction.square().sum(-2))).sum(-1)
    elif is_low_rank:
        trace = trace + (p._diag * _diagonal(q.precision_matrix)).sum(-1)
    spread = trace + q._squared_distance(p.loc - q.loc) - p.event_shape[0]
    return 0.5 * spread + q._half_log_determinant() - p._half_log_determinant()


@register_kl(ExponentialFamily, ExponentialFamily)
def _one_family(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise NotImplementedError("The cross KL-divergence between different exponential families is not implemented")
    return q._log_normalizer(*q._natural_params) - p._extrapolate_log_normalizer(q._natural_params)


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("The two have different numbers of event dimensions")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise NotImplementedError("The two have different transforms")
    return kl_divergence(p.base_dist, q.base_dist)


# Between families, the divergence is the cross-entropy less p's entropy, and the cross-entropy needs only a few means.


def _mean_log_between(low: Tensor, high: Tensor) -> Tensor:
    return (torch.xlogy(high, high) - torch.xlogy(low, low)) / (high - low) - 1


def _mean_log(p: Any) -> Tensor:
    if isinstance(p, Uniform):
        return _mean_log_between(p.low, p.high)
    if isinstance(p, Beta):
        return p._dirichlet._mean_log()[..., 0]
    if isinstance(p, Pareto):
        return p.scale.log() + 1 / p.alpha
    return (p.concentration.digamma() if isinstance(p, Gamma) else -euler_constant) - p.rate.log()


def _log_mean_exp(p: Any, t: Tensor) -> Tensor:
    """The logarithm of the mean of exp(-t x), for a positive t."""
    if isinstance(p, Normal):
        return (t * p.scale).square() / 2 - t * p.loc
    if isinstance(p, Gumbel):
        return torch.lgamma(1 + t * p.scale) - t * p.loc
    if isinstance(p, Uniform):
        width = t * (p.high - p.low)
        return torch.log(-torch.expm1(-width) / width) - t * p.low
    return -(p.concentration if isinstance(p, Gamma) else 1) * torch.log1p(t / p.rate)


def _against_normal(p: Any, q: Normal) -> Tensor:
    return q.entropy() - 0.5 + (p.variance + (p.mean - q.loc).square()) / (2 * q.variance)


def _against_gamma(p: Any, q: Gamma) -> Tensor:
    return q._log_normalizer(*q._natural_params) + q.rate * p.mean - (q.concentration - 1) * _mean_log(p)


def _against_gumbel(p: Any, q: Gumbel) -> Tensor:
    return q.scale.log() + (p.mean - q.loc) / q.scale + torch.exp(q.loc / q.scale + _log_mean_exp(p, 1 / q.scale))


def _against_beta(p: Uniform, q: Beta) -> Tensor:
    a, b = q.concentration1, q.concentration0
    return _log_beta(a, b) - (a - 1) * _mean_log(p) - (b - 1) * _mean_log_between(1 - p.high, 1 - p.low)


def _against_pareto(p: Any, q: Pareto) -> Tensor:
    return (q.alpha + 1) * _mean_log(p) - q.alpha * q.scale.log() - q.alpha.log()


def _from_cross_entropy(cross_entropy: _Divergence) -> _Divergence:
    def divergence(p: Any, q: Any) -> Tensor:
        inner, outer = p.support, q.support
        starts_outside = getattr(inner, "lower_bound", -math.inf) < getattr(outer, "lower_bound", -math.inf)
        ends_outside = getattr(inner, "upper_bound", math.inf) > getattr(outer, "upper_bound", math.inf)
        finite = cross_entropy(p, q) - p.entropy()
        return torch.where(torch.as_tensor(starts_outside | ends_outside, device=finite.device), math.inf, finite)

    return divergence


def _infinite(p: Any, q: Any) -> Tensor:
    return p.mean.new_full(torch.broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)


def _register_families() -> None:
    real, positive, unit = [Gumbel, Laplace, Normal], [Exponential, Gamma, Pareto], [Beta, ContinuousBernoulli]
    # For each q: the cross-entropy, the families for which it is known, and those that always reach beyond its support.
    table: list[tuple[type, _Divergence, list[Any], list[Any]]] = [
        (Normal, _against_normal, [Gumbel, Laplace, Uniform, *positive, *unit], []),
        (Gumbel, _against_gumbel, [Exponential, Gamma, Gumbel, Normal, Uniform], []),
        (Exponential, lambda p, q: q.rate * p.mean - q.rate.log(), [Uniform, *positive, *unit], real),
        (Gamma, _against_gamma, [Beta, Uniform, *positive], real),
        (Pareto, _against_pareto, [Pareto, Uniform], [Exponential, Gamma, *real, *unit]),
        (Uniform, lambda _, q: q.entropy(), [Uniform, *unit], real + positive),
        (Beta, _against_beta, [Uniform], real + positive),
        (
            ContinuousBernoulli,
            lambda p, q: q._log_normalizer(q.logits) - q.logits * p.mean,
            [Uniform, *unit],
            real + positive,
        ),
    ]
    for type_q, cross_entropy, finite, infinite in table:
        _KL_REGISTRY.update({(type_p, type_q): _from_cross_entropy(cross_entropy) for type_p in finite})
        _KL_REGISTRY.update({(type_p, type_q): _infinite for type_p in infinite})
    _KL_REGISTRY[Poisson, Bernoulli] = _KL_REGISTRY[Poisson, Binomial] = _infinite
    vectors = (MultivariateNormal, LowRankMultivariateNormal)
    _KL_REGISTRY.update(dict.fromkeys(itertools.product(vectors, vectors), _gaussian_vectors))


_register_families()
