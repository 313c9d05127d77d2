"""Matrix products and attention."""

import numpy as np
from scipy import special

from .table import call, mask, op, x


def added(product):
    return lambda c, a, b, beta=1, alpha=1: beta * c + alpha * product(a, b)


def attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, scale=None, enable_gqa=False):
    key, value = (np.repeat(a, query.shape[1] // a.shape[1], 1) for a in (key, value))
    scores = query @ key.swapaxes(-1, -2) * (scale or query.shape[-1] ** -0.5)
    if is_causal:
        attn_mask = np.tri(*scores.shape[-2:], dtype=bool)
    if attn_mask is not None:
        scores = np.where(attn_mask, scores, -np.inf) if attn_mask.dtype == bool else scores + attn_mask
    return special.softmax(scores, -1) @ value


op("mm", "ifc", np.matmul, call(x(3, 5), x(5, 4)), call(x(2, 0), x(0, 3)), call(x(1, 19), x(19, 2)))
op("bmm", "ifc", np.matmul, call(x(2, 3, 5), x(2, 5, 4)))
op("mv", "ifc", np.matmul, call(x(3, 5), x(5)))
op("dot", "ifc", np.dot, call(x(19), x(19)))
op("vdot", "ifc", np.vdot, call(x(19), x(19)))
MATMUL_SHAPES = [((3,), (3,)), ((3,), (2, 3, 4)), ((2, 4, 3), (3,)), ((2, 4, 3), (3, 2)), ((2, 1, 2, 3), (3, 3, 2))]
op("matmul", "ifc", np.matmul, *(call(x(*a), x(*b)) for a, b in MATMUL_SHAPES))
op("addmm", "ifc", added(np.matmul), call(x(4), x(3, 5), x(5, 4)), call(x(3, 4), x(3, 5), x(5, 4), beta=2, alpha=-3))
op("baddbmm", "ifc", added(np.matmul), call(x(2, 3, 4), x(2, 3, 5), x(2, 5, 4), beta=2, alpha=-3))
op("addbmm", "ifc", added(lambda a, b: (a @ b).sum(0)), call(x(3, 4), x(2, 3, 5), x(2, 5, 4), beta=2, alpha=-3))
op("addmv", "ifc", added(np.matmul), call(x(3), x(3, 5), x(5), beta=2, alpha=-3))
op("addr", "ifc", added(np.outer), call(x(3, 4), x(3), x(4), beta=2, alpha=-3))
op("linear", "ifc", lambda a, w, b=0: a @ w.T + b, call(x(2, 3, 5), x(4, 5), x(4)), call(x(5), x(4, 5)))
op(
    "bilinear",
    "f",
    lambda a, b, w, c: np.einsum("ni,oij,nj->no", a, w, b) + c,
    call(x(2, 3), x(2, 4), x(2, 3, 4), x(2)),
)
op("outer", "bifc", np.outer, call(x(3), x(4)))
op("inner", "ifc", np.inner, call(x(2, 3), x(4, 3)), call(x(), x(3)))
op("kron", "bifc", np.kron, call(x(2, 3), x(2, 1, 2)))
op("tensordot", "ifc", lambda a, b, *dims: np.tensordot(a, b, dims), call(x(2, 3, 4), x(4, 2, 2), (0, 2), (1, 0)))
op(
    "einsum",
    "ifc",
    lambda equation, arrays: np.einsum(equation, *arrays),
    call("bij,jk,k->ib", [x(2, 3, 4), x(4, 2), x(2)]),
    call("...ii->...i", [x(2, 3, 3)]),
)

HEADS = (x(2, 2, 3, 4), x(2, 2, 5, 4), x(2, 2, 5, 4))
op(
    "scaled_dot_product_attention",
    "f",
    attention,
    call(*HEADS),
    call(*HEADS, mask(3, 5)),
    call(*HEADS, x(2, 1, 3, 5)),
    call(*HEADS, is_causal=True, scale=0.25),
    call(x(1, 4, 3, 4), x(1, 2, 5, 4), x(1, 2, 5, 4), enable_gqa=True),
)
op("_scaled_dot_product_attention_math", "f", lambda *args: (attention(*args),), call(*HEADS, x(3, 5)))
