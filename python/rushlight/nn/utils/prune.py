"""Pruning: a weight becomes the product of the parameter NAME_orig and the buffer NAME_mask.

An `amount` is a count if it is an int, and a fraction if it is a float, of the entries or channels that are left.
"""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Iterator
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.utils._derived import DerivedWeight


def _checked(amount: Any) -> Any:
    if not isinstance(amount, numbers.Real):
        raise TypeError(f"Invalid type for amount: {amount}. Must be int or float.")
    if amount < 0 or not (isinstance(amount, numbers.Integral) or amount <= 1):
        raise ValueError(f"amount={amount} should either be a float in the range [0, 1] or a non-negative integer")
    return amount


def _count(amount: Any, total: int) -> int:
    count: int = int(amount) if isinstance(amount, numbers.Integral) else round(amount * total)
    if count > total:
        raise ValueError(f"amount={amount} should be smaller than the number of parameters to prune={total}")
    return count


class BasePruningMethod(DerivedWeight):
    """A subclass defines `compute_mask`, and a PRUNING_TYPE of "unstructured", "structured" or "global"."""

    PRUNING_TYPE: str
    dim: int

    @property
    def _tensor_name(self) -> str:
        return self.name

    @_tensor_name.setter
    def _tensor_name(self, name: str) -> None:
        self.name = name

    def __getstate__(self) -> dict[str, Any]:
        return {"_tensor_name" if key == "name" else key: value for key, value in vars(self).items()}  # As PyTorch's.

    def __setstate__(self, state: dict[str, Any]) -> None:
        for key, value in state.items():
            setattr(self, key, value)

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        raise NotImplementedError

    def apply_mask(self, module: Module) -> Tensor:
        weight = getattr(module, f"{self.name}_orig")
        return getattr(module, f"{self.name}_mask").to(weight.dtype) * weight

    def compute_weight(self, module: Module) -> Tensor:
        return self.apply_mask(module)

    def _narrowed(self, scores: Tensor, mask: Tensor) -> Tensor:
        """`mask`, after this method has pruned what it leaves."""
        left: Any = ...
        if self.PRUNING_TYPE == "unstructured":
            left = mask == 1
        elif self.PRUNING_TYPE == "structured":
            left = (*[slice(None)] * (self.dim % mask.dim()), _channels(mask, self.dim).any(1))
        mask = mask.clone()
        mask[left] = self.compute_mask(scores[left], mask[left]).to(mask.dtype)
        return mask

    @classmethod
    def apply(
        cls, module: Module, name: str, *args: Any, importance_scores: Tensor | None = None, **kwargs: Any
    ) -> BasePruningMethod:
        method, weight = cls(*args, **kwargs), getattr(module, name)
        method.name = name
        scores = (weight if importance_scores is None else importance_scores).detach()
        if scores.shape != weight.shape:
            raise AssertionError(f"importance_scores should have the shape {weight.shape}, not {scores.shape}")
        if (earlier := BasePruningMethod.find(module, name)) is not None:
            setattr(module, f"{name}_mask", method._narrowed(scores, getattr(module, f"{name}_mask")))
            method = PruningContainer(*(earlier if isinstance(earlier, PruningContainer) else [earlier]), method)
            module._forward_pre_hooks[earlier.hook_key(module)] = method
            method(module, None)
        else:
            mask = method.compute_mask(scores, torch.ones_like(weight))
            method.install(module, mask.to(weight.dtype) * weight, orig=weight, mask=mask)
        return method

    def prune(self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None) -> Tensor:
        mask = torch.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(t if importance_scores is None else importance_scores, mask)

    def remove(self, module: Module) -> None:
        """Makes the pruning permanent, and the weight a plain parameter again. The caller removes the hook."""
        parameter = getattr(module, f"{self.name}_orig")
        parameter.data = self.apply_mask(module).data
        self.restore(module, parameter, "orig", "mask")


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one tensor, in order. The last prunes what the mask of the others leaves."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"{type(method)} is not a BasePruningMethod subclass")
        name = vars(self).setdefault("name", method.name)
        if method.name != name:
            raise ValueError(f"Can only add pruning methods acting on '{name}', but this one acts on '{method.name}'")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, idx: int) -> BasePruningMethod:
        return self._pruning_methods[idx]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return self[-1]._narrowed(t, default_mask)


def _channels(t: Tensor, dim: int) -> Tensor:
    if t.dim() < 2:
        raise ValueError(f"Structured pruning can only be applied to multidimensional tensors, but got {t.shape}")
    return t.movedim(dim, 0).flatten(1)


class Identity(BasePruningMethod):
    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class CustomFromMask(BasePruningMethod):
    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask * self.mask.to(default_mask.dtype)


class _Unstructured(BasePruningMethod):
    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        self.amount = _checked(amount)

    def _victims(self, t: Tensor, count: int) -> Tensor:
        raise NotImplementedError

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if not (count := _count(self.amount, t.numel())):
            return default_mask.clone()
        return default_mask.flatten().index_fill(0, self._victims(t, count), 0).view(t.shape)


class RandomUnstructured(_Unstructured):
    def _victims(self, t: Tensor, count: int) -> Tensor:
        return torch.rand_like(t).flatten().topk(count).indices


class L1Unstructured(_Unstructured):
    def _victims(self, t: Tensor, count: int) -> Tensor:
        return t.abs().flatten().topk(count, largest=False).indices


class RandomStructured(BasePruningMethod):
    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        self.amount, self.dim = _checked(amount), dim

    def _scores(self, channels: Tensor) -> Tensor:
        return torch.rand(len(channels)).to(channels.device)

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        channels = _channels(t, self.dim)
        if not (count := _count(self.amount, len(channels))):
            return default_mask
        return default_mask.index_fill(self.dim, self._scores(channels).topk(count, largest=False).indices, 0)


class LnStructured(RandomStructured):
    def __init__(self, amount: float, n: float, dim: int = -1) -> None:
        super().__init__(amount, dim)
        self.n = n

    def _scores(self, channels: Tensor) -> Tensor:
        return channels.norm(self.n, 1)


def identity(module: Module, name: str) -> Module:
    Identity.apply(module, name)
    return module


def custom_from_mask(module: Module, name: str, mask: Tensor) -> Module:
    CustomFromMask.apply(module, name, mask)
    return module


def random_unstructured(module: Module, name: str, amount: float) -> Module:
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(module: Module, name: str, amount: float, importance_scores: Tensor | None = None) -> Module:
    """Prunes the entries of least magnitude."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: Module, name: str, amount: float, dim: int) -> Module:
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: Module, name: str, amount: float, n: float, dim: int, importance_scores: Tensor | None = None
) -> Module:
    """Prunes the channels along `dim` of least `n`-norm."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: dict[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prunes the named parameters of several modules as if they were one."""
    parameters, method = list(parameters), pruning_method(**kwargs)
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"Only unstructured methods can prune globally, but {pruning_method} is {method.PRUNING_TYPE}")
    scores = [(importance_scores or {}).get(key, getattr(*key)).detach() for key in parameters]
    masks = [getattr(module, f"{name}_mask", torch.ones_like(getattr(module, name))) for module, name in parameters]
    joint = method._narrowed(*(torch.cat([x.flatten() for x in tensors]) for tensors in (scores, masks)))
    for (module, name), old, new in zip(parameters, masks, joint.split([x.numel() for x in masks]), strict=True):
        custom_from_mask(module, name, new.view(old.shape))


def remove(module: Module, name: str) -> Module:
    """Makes the pruning permanent, and the weight a plain parameter again."""
    if (method := BasePruningMethod.find(module, name)) is None:
        raise ValueError(f"Parameter '{name}' of module {module} has to be pruned before pruning can be removed")
    method.remove(module)
    del module._forward_pre_hooks[method.hook_key(module)]
    return module


def is_pruned(module: Module) -> bool:
    return any(isinstance(hook, BasePruningMethod) for m in module.modules() for hook in m._forward_pre_hooks.values())
