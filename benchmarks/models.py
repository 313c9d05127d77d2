"""The models that the benchmarks run, in plain PyTorch, with random weights. They can be traced and exported."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int, is_causal: bool) -> None:
        super().__init__()
        self.heads, self.is_causal = heads, is_causal
        self.project_in, self.project_out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor, cache: Tensor | None = None) -> Tensor:
        """`cache` has the keys and the values of earlier tokens, and `x` is then one token."""
        batch, length, width = x.shape
        query, key, value = [
            part.view(batch, length, self.heads, -1).transpose(1, 2) for part in self.project_in(x).split(width, 2)
        ]
        if cache is not None:
            key, value = torch.cat((cache[0], key), 2), torch.cat((cache[1], value), 2)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=self.is_causal and cache is None)
        return self.project_out(mixed.transpose(1, 2).reshape(batch, length, width))


class TransformerLayer(nn.Module):
    """A decoder's layer normalises before each part, as GPT-2 does; an encoder's after, as BERT does."""

    def __init__(self, width: int, heads: int, is_decoder: bool) -> None:
        super().__init__()
        self.is_decoder = is_decoder
        self.attention, self.attention_norm = SelfAttention(width, heads, is_decoder), nn.LayerNorm(width)
        activation = nn.GELU("tanh" if is_decoder else "none")
        self.feed_forward = nn.Sequential(nn.Linear(width, 4 * width), activation, nn.Linear(4 * width, width))
        self.feed_forward_norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, cache: Tensor | None = None) -> Tensor:
        if self.is_decoder:
            x = x + self.attention(self.attention_norm(x), cache)
            return x + self.feed_forward(self.feed_forward_norm(x))
        x = self.attention_norm(x + self.attention(x))
        return self.feed_forward_norm(x + self.feed_forward(x))


class GPT2(nn.Module):
    """Gives the logits of the next token, and while training those at every position."""

    def __init__(self, vocabulary: int = 50257, width: int = 768, heads: int = 12, depth: int = 12) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(1024, width)
        self.layers = nn.ModuleList(TransformerLayer(width, heads, is_decoder=True) for _ in range(depth))
        self.norm = nn.LayerNorm(width)
        with torch.no_grad():
            self.words.weight *= 0.02
            self.positions.weight *= 0.01

    def forward(self, tokens: Tensor, cache: Tensor | None = None) -> Tensor:
        """`cache` has the shape (layer, key or value, batch, head, position, feature)."""
        start = 0 if cache is None else cache.shape[4]
        x = self.words(tokens) + self.positions.weight[start : start + tokens.shape[1]]
        for index, layer in enumerate(self.layers):
            x = layer(x, None if cache is None else cache[index])
        return F.linear(self.norm(x if self.training else x[:, -1]), self.words.weight)


class MiniLM(nn.Module):
    """Gives a unit vector for each sentence."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.positions, self.norm = nn.Embedding(30522, 384), nn.Embedding(512, 384), nn.LayerNorm(384)
        self.layers = nn.Sequential(*(TransformerLayer(384, 12, is_decoder=False) for _ in range(6)))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.norm(self.words(tokens) + self.positions.weight[: tokens.shape[1]])
        return F.normalize(self.layers(x).mean(1))


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.shortcut = nn.Sequential()
        if stride > 1:
            self.shortcut.extend([nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)])

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)))))
        return F.relu(y + self.shortcut(x))


class ResNet18(nn.Module):
    def __init__(self, width: int = 64, classes: int = 1000) -> None:
        super().__init__()
        self.conv, self.bn = nn.Conv2d(3, width, 7, 2, 3, bias=False), nn.BatchNorm2d(width)
        widths = [width] + [width << stage for stage in range(4) for _ in range(2)]
        self.blocks = nn.Sequential(*map(BasicBlock, widths, widths[1:]))
        self.classify = nn.Linear(widths[-1], classes)

    def forward(self, images: Tensor) -> Tensor:
        x = F.max_pool2d(F.relu(self.bn(self.conv(images))), 3, 2, 1)
        return self.classify(F.adaptive_avg_pool2d(self.blocks(x), 1).flatten(1))


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.classify = nn.LSTM(64, 128, 2, batch_first=True), nn.Linear(128, 20)

    def forward(self, features: Tensor) -> Tensor:
        return self.classify(self.lstm(features)[0])


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
    layers = nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, hidden), nn.Tanh(), nn.Linear(hidden, outputs)
    return nn.Sequential(*layers)


def tokens(vocabulary: int, *shape: int) -> Tensor:
    return torch.randint(vocabulary, shape)


@dataclass(frozen=True)
class Workload:
    model: Callable[[], nn.Module]
    inputs: Callable[[], tuple[Tensor, ...]]
    trains: bool = False

    def build(self, dtype: torch.dtype = torch.float32) -> tuple[nn.Module, tuple[Tensor, ...]]:
        model = self.model().to(dtype).train(self.trains)
        return model, tuple(x.to(dtype) if x.is_floating_point() else x for x in self.inputs())

    def step(
        self, dtype: torch.dtype = torch.float32, prepare: Callable[..., Any] | None = None
    ) -> Callable[[], Tensor]:
        """The call to time. `prepare(model)`, such as torch.compile, gives what to call in the model's place."""
        model, inputs = self.build(dtype)
        forward = model if prepare is None else prepare(model)
        if not self.trains:
            return torch.inference_mode()(lambda: forward(*inputs))
        with torch.no_grad():
            *shape, classes = model(*inputs).shape
        labels, optimizer = torch.randint(classes, shape).flatten(), torch.optim.AdamW(model.parameters())

        def train() -> Tensor:
            loss = F.cross_entropy(forward(*inputs).reshape(-1, classes), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return loss

        return train


INFERENCE = {
    "GPT-2, a prompt of 128": Workload(GPT2, lambda: (tokens(50257, 1, 128),)),
    "GPT-2, the next token": Workload(GPT2, lambda: (tokens(50257, 1, 1), torch.randn(12, 2, 1, 12, 128, 64))),
    "MiniLM, 8 x 64 tokens": Workload(MiniLM, lambda: (tokens(30522, 8, 64),)),
    "ResNet-18, one image": Workload(ResNet18, lambda: (torch.randn(1, 3, 224, 224),)),
    "small perceptron, one input": Workload(lambda: perceptron(24, 64, 4), lambda: (torch.randn(1, 24),)),
}
TRAINING = {
    "train a perceptron, batch 128": Workload(lambda: perceptron(784, 256, 10), lambda: (torch.randn(128, 784),), True),
    "train a narrow ResNet-18, batch 16": Workload(
        lambda: ResNet18(32, 10), lambda: (torch.randn(16, 3, 96, 96),), True
    ),
    "train a small GPT, 4 x 128 tokens": Workload(lambda: GPT2(512, 192, 6, 3), lambda: (tokens(512, 4, 128),), True),
    "train an LSTM, 32 x 40 steps": Workload(Tagger, lambda: (torch.randn(32, 40, 64),), True),
}
WORKLOADS = INFERENCE | TRAINING
