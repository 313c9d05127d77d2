"""A softmax over very many classes, which spends little on the rare ones."""

from __future__ import annotations

from collections import namedtuple
from itertools import pairwise

import rushlight as torch
from rushlight.nn.modules.container import ModuleList, Sequential
from rushlight.nn.modules.linear import Linear
from rushlight.nn.modules.module import Module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from rushlight import Tensor

_ASMoutput = namedtuple("_ASMoutput", ["output", "loss"])


class AdaptiveLogSoftmaxWithLoss(Module):
    """Classes are numbered by falling frequency, and `cutoffs` divides them into a shortlist and clusters.

    The head scores the shortlist and the clusters; each cluster has a narrower projection for its own classes.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if not len(cutoffs) or any(low >= high for low, high in pairwise([0, *cutoffs, n_classes])):
            raise ValueError(f"cutoffs should be increasing integers between 1 and n_classes - 1, but got {cutoffs}")
        self.in_features, self.n_classes, self.cutoffs = in_features, n_classes, [*cutoffs, n_classes]
        self.div_value, self.head_bias = div_value, head_bias
        self.shortlist_size, self.n_clusters, self.head_size = cutoffs[0], len(cutoffs), cutoffs[0] + len(cutoffs)
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for i, (low, high) in enumerate(pairwise(self.cutoffs), 1):
            widths = in_features, int(in_features // div_value**i), high - low
            self.tail.append(Sequential(*(Linear(*pair, False, device, dtype) for pair in pairwise(widths))))

    def reset_parameters(self) -> None:
        for module in self.modules():
            if isinstance(module, Linear):
                module.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        """The log-probability of each target, and their negated mean."""
        if target_.dim() > 1 or input_.shape[:-1] != target_.shape:
            raise RuntimeError(f"An input of shape {input_.shape} does not fit a target of shape {target_.shape}")
        input, target = input_.reshape(-1, self.in_features), target_.reshape(-1)
        if ((target < 0) | (target >= self.n_classes)).any():
            raise RuntimeError(f"Target values should be in [0, {self.n_classes - 1}]")
        output, head_class = input.new_zeros(target.shape), target
        for i, (low, high) in enumerate(pairwise(self.cutoffs)):
            inside = (target >= low) & (target < high)
            if inside.any():
                scores = self.tail[i](input[inside]).log_softmax(1)
                output[inside] = scores.gather(1, target[inside].unsqueeze(1) - low).squeeze(1)
                head_class = head_class.masked_fill(inside, self.shortlist_size + i)
        output = output + self.head(input).log_softmax(1).gather(1, head_class.unsqueeze(1)).squeeze(1)
        return _ASMoutput(output.view(target_.shape), -output.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities of all classes."""
        shortlist, *clusters = self.head(input).log_softmax(1).split([self.shortlist_size, *[1] * self.n_clusters], 1)
        rest = [tail(input).log_softmax(1) + cluster for tail, cluster in zip(self.tail, clusters, strict=True)]
        return torch.cat([shortlist, *rest], 1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest classes. Clusters are opened only for samples whose best score is not in the shortlist."""
        best = self.head(input).argmax(1)
        if (unsure := best >= self.shortlist_size).any():
            best[unsure] = self.log_prob(input[unsure]).argmax(1)
        return best
