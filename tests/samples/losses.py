import itertools

import numpy as np
from scipy import special

from .table import call, constant, ids, op, positive, unit, x

NONE, MEAN, SUM = range(3)


def loss(name, unreduced, *arguments, **kwargs):
    def reference(*args, reduction, **options):
        return (np.asarray, np.mean, np.sum)[reduction](unreduced(*args, **options))

    op(name, "f", reference, *(call(*arguments, reduction=each, **kwargs) for each in (NONE, MEAN, SUM)))


def nll(scores, target, weight, reduction, ignored):
    weights = weight[target] * (target != ignored)
    losses = -weights * np.take_along_axis(scores, target[:, None], 1)[:, 0]
    return (losses, losses.sum() / weights.sum(), losses.sum())[reduction]


def huber(a, b, delta):
    return special.huber(delta, a - b)


def distance(a, b, p=2, eps=1e-6):
    return np.linalg.norm(a - b + eps, p, -1)


def cosine(a, b):
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def hinge(a):
    return np.maximum(a, 0)


def multi_margin(scores, target):
    return (hinge(1 - np.take_along_axis(scores, target[:, None], 1) + scores).sum(1) - 1) / scores.shape[1]


def multilabel_margin(scores, target):
    def of_row(row, labels):
        labels = labels[: list(labels).index(-1)]
        return hinge(1 - row[labels, None] + np.delete(row, labels)).mean(1).sum() * (1 - len(labels) / len(row))

    return np.array([of_row(*pair) for pair in zip(scores, target, strict=True)])


def classes(*places):
    return [call(x(5, 3, *places), ids(3, 5, *places), constant(positive(3)), each, 1) for each in (NONE, MEAN, SUM)]


SIGNS = constant([1, -1, -1, 1])
op("nll_loss", "f", nll, *classes())
op("nll_loss2d", "f", nll, *classes(2, 2))
op("nll_loss_nd", "f", nll, *classes(2))
op("cross_entropy_loss", "f", lambda a, *rest: nll(special.log_softmax(a, 1), *rest), *classes(), *classes(2))
loss(
    "cross_entropy_loss",
    lambda a, p, label_smoothing: -(special.log_softmax(a, 1) * (0.75 * p + 0.25 / 3)).sum(1),
    x(4, 3),
    unit(4, 3),
    label_smoothing=0.25,
)
loss("l1_loss", lambda a, b: abs(a - b), x(3, 4), x(3, 4))
loss("mse_loss", lambda a, b: (a - b) ** 2, x(3, 4), x(3, 4))
loss("smooth_l1_loss", lambda a, b, beta: huber(a, b, beta) / beta, x(3, 4), x(3, 4), beta=2.0)
loss("huber_loss", huber, x(3, 4), x(3, 4), delta=2.0)
loss(
    "binary_cross_entropy",
    lambda p, y, w: -w * (y * np.log(p) + (1 - y) * np.log1p(-p)),
    unit(3, 4),
    unit(3, 4),
    constant(positive(4)),
)
loss(
    "binary_cross_entropy_with_logits",
    lambda a, y, w, pos: -w * (pos * y * special.log_expit(a) + (1 - y) * special.log_expit(-a)),
    *(x(3, 4), unit(3, 4), constant(positive(4)), constant(positive(4))),
)
loss("soft_margin_loss", lambda a, y: -special.log_expit(a * y), x(4), SIGNS)
loss("kl_div", lambda a, y: y * (np.log(y) - a), x(3, 4), unit(3, 4))
loss("poisson_nll_loss", lambda a, y, *_: np.exp(a) - y * a, x(3, 4), positive(3, 4), True, False, 1e-8)
loss("hinge_embedding_loss", lambda a, y: np.where(y > 0, a, hinge(1 - a)), x(3, 4), SIGNS)
loss("margin_ranking_loss", lambda a, b, y, margin: hinge(margin - y * (a - b)), x(4), x(4), SIGNS, margin=1.0)
loss(
    "cosine_embedding_loss",
    lambda a, b, y: np.where(y > 0, 1 - cosine(a, b), hinge(cosine(a, b))),
    x(4, 3),
    x(4, 3),
    SIGNS,
)
loss("triplet_margin_loss", lambda a, p, n: hinge(1 + distance(a, p) - distance(a, n)), x(4, 3), x(4, 3), x(4, 3))
loss("multi_margin_loss", multi_margin, x(5, 3), ids(3, 5))
loss("multilabel_margin_loss", multilabel_margin, x(2, 4), np.array([[3, 0, -1, 1], [2, -1, 0, 0]]))
op("pairwise_distance", "f", distance, call(x(4, 3), x(3)), call(x(4, 3), x(4, 3), 3.0))
op("cosine_similarity", "f", cosine, call(x(4, 3), x(4, 3)))


def ctc(log_probs, targets, input_lengths, target_lengths):
    """Sums over every path, one by one."""

    def of_sequence(scores, target):
        paths = itertools.product(range(scores.shape[1]), repeat=len(scores))
        spelling = [path for path in paths if [label for label, _ in itertools.groupby(path) if label] == list(target)]
        return -special.logsumexp([scores[range(len(path)), path].sum() for path in spelling])

    lengths = enumerate(zip(input_lengths, target_lengths, strict=True))
    return np.mean([of_sequence(log_probs[:steps, i], targets[i, :count]) / count for i, (steps, count) in lengths])


# Its gradient takes the rows to come from log_softmax(), and is not the slope for any others.
LOG_PROBS = x(4, 2, 3, adapt=lambda a: special.log_softmax(a, -1), constrain=lambda tensor: tensor.log_softmax(-1))
op(
    "ctc_loss",
    "d",
    ctc,
    call(LOG_PROBS, np.array([[1, 1], [2, 0]]), (4, 3), (2, 1)),
    fails={"forward": "float64", "twice": "float64"},
)
