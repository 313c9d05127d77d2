"""Reaches each family of vector kernels once, and checks it against NumPy. It is short enough for an emulator."""

import numpy as np

import rushlight as torch
from rushlight.nn import functional as F


def check(actual, expected):
    np.testing.assert_allclose(actual.detach().float().numpy(), expected, rtol=1e-4, atol=1e-4)


torch.manual_seed(0)
x = torch.randn(48, 48, requires_grad=True)
a = x.detach().numpy().astype(np.float64)
check((x @ x).tanh().sum(0), np.tanh(a @ a).sum(0))
check(x.softmax(1), np.exp(a) / np.exp(a).sum(1, keepdims=True))
check(F.layer_norm(x, [48], eps=0), (a - a.mean(1, keepdims=True)) / a.std(1, keepdims=True))
check(x.t().contiguous().sort().values, np.sort(a.T))
check(x.half(), a.astype(np.float16))
check(torch.linalg.svdvals(x), np.linalg.svd(a, compute_uv=False))
check(F.scaled_dot_product_attention(0 * x[None], x[None], x[None])[0, 0], a.mean(0))
check(F.conv2d(x.view(1, 16, 12, 12), torch.ones(16, 16, 3, 3))[0, 0, 0, 0], a.reshape(16, 12, 12)[:, :3, :3].sum())
check(torch.compile(lambda x: (x.repeat(20, 1) * 2 + 1).relu())(x.detach())[:48], np.maximum(a * 2 + 1, 0))
check(torch.jit.script(torch.nn.ReLU())(x), np.maximum(a, 0))
x.square().sum().backward()
check(x.grad, 2 * a)
expected = a - 0.5 * np.sign(a)
torch.optim.Adam([x], lr=0.5, eps=1e-20).step()
check(x, expected)
print("agrees with NumPy on", torch._C._instruction_set())
