"""The encoder and decoder of the original Transformer."""

from __future__ import annotations

import copy
import math

import rushlight as torch
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.modules.activation import GELU, MultiheadAttention, ReLU
from rushlight.nn.modules.container import ModuleList
from rushlight.nn.modules.dropout import Dropout
from rushlight.nn.modules.linear import Linear
from rushlight.nn.modules.module import Module, _has_any_global_hook
from rushlight.nn.modules.normalization import LayerNorm

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from rushlight import Tensor


def _get_clones(module: Module, N: int) -> ModuleList:
    return ModuleList(copy.deepcopy(module) for _ in range(N))


def _get_activation_fn(activation: str) -> Any:
    if activation not in ("relu", "gelu"):
        raise RuntimeError(f"activation should be relu/gelu, not {activation}")
    return getattr(F, activation)


def _is_causal(mask: Tensor | None, hint: bool | None) -> bool:
    """The caller's hint or, without one, whether `mask` is the causal mask."""
    if hint is not None or mask is None or mask.dim() != 2 or mask.is_meta or torch.jit.is_tracing():
        return bool(hint)
    return torch.equal(mask, Transformer.generate_square_subsequent_mask(mask.size(0), mask.device).to(mask.dtype))


def _padded(tokens: Tensor, is_kept: Tensor) -> Tensor:
    return tokens.new_zeros(*is_kept.shape, tokens.size(1)).index_put_((is_kept,), tokens)


class _TransformerLayer(Module):
    """Attention blocks and a feed-forward block, each with a residual connection and a normalization."""

    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        common = {"bias": bias, "device": device, "dtype": dtype}
        for name in self._attentions:
            self.add_module(name, MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **common))
        self.linear1 = Linear(d_model, dim_feedforward, **common)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **common)
        blocks = range(1, len(self._attentions) + 2)
        for block in blocks:
            self.add_module(f"norm{block}", LayerNorm(d_model, layer_norm_eps, **common))
        for block in blocks:
            self.add_module(f"dropout{block}", Dropout(dropout))
        self.norm_first = norm_first
        self.activation = _get_activation_fn(activation) if isinstance(activation, str) else activation

    def _residual(self, x: Tensor, norm: Module, block: Callable[..., Tensor], *args: Any) -> Tensor:
        return x + block(norm(x), *args) if self.norm_first else norm(x + block(x, *args))

    def _sa_block(
        self, x: Tensor, attn_mask: Tensor | None, key_padding_mask: Tensor | None, is_causal: bool = False
    ) -> Tensor:
        masks = {"attn_mask": attn_mask, "key_padding_mask": key_padding_mask, "is_causal": is_causal}
        return self.dropout1(self.self_attn(x, x, x, need_weights=False, **masks)[0])

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention and a feed-forward block."""

    _attentions = ("self_attn",)

    def __getstate__(self) -> dict[str, Any]:
        return {"activation_relu_or_gelu": self.activation_relu_or_gelu} | super().__getstate__()  # For PyTorch.

    @property
    def activation_relu_or_gelu(self) -> int:
        """1 for ReLU, 2 for GELU and 0 for any other."""
        is_relu = self.activation is F.relu or isinstance(self.activation, ReLU)
        return 1 if is_relu else 2 * (self.activation is F.gelu or isinstance(self.activation, GELU))

    def _ff_block(self, x: Tensor) -> Tensor:
        return self.dropout2(self._feed_forward(x))

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        x = self._residual(src, self.norm1, self._sa_block, src_mask, src_key_padding_mask, is_causal)
        return self._residual(x, self.norm2, self._ff_block)

    def _attend_unpadded(self, tokens: Tensor, is_kept: Tensor) -> Tensor:
        attention = self.self_attn
        projected = F.linear(tokens, attention.in_proj_weight, attention.in_proj_bias)
        heads = _padded(projected, is_kept).unflatten(2, (3, attention.num_heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(*heads, is_kept[:, None, None])
        return attention.out_proj(mixed.transpose(1, 2)[is_kept].flatten(1))

    def _forward_unpadded(self, tokens: Tensor, is_kept: Tensor) -> Tensor:
        """Evaluates the rows of a batch that the mask `is_kept` selects. Only attention needs them in their places."""
        x = self._residual(tokens, self.norm1, self._attend_unpadded, is_kept)
        return self._residual(x, self.norm2, self._ff_block)


class TransformerDecoderLayer(_TransformerLayer):
    """Self-attention, attention to the encoder's output, and a feed-forward block."""

    _attentions = ("self_attn", "multihead_attn")

    def _mha_block(
        self, x: Tensor, mem: Tensor, attn_mask: Tensor | None, key_padding_mask: Tensor | None, is_causal: bool = False
    ) -> Tensor:
        masks = {"attn_mask": attn_mask, "key_padding_mask": key_padding_mask, "is_causal": is_causal}
        return self.dropout2(self.multihead_attn(x, mem, mem, need_weights=False, **masks)[0])

    def _ff_block(self, x: Tensor) -> Tensor:
        return self.dropout3(self._feed_forward(x))

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        x = self._residual(tgt, self.norm1, self._sa_block, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        x = self._residual(
            x, self.norm2, self._mha_block, memory, memory_mask, memory_key_padding_mask, memory_is_causal
        )
        return self._residual(x, self.norm3, self._ff_block)


def _is_standard(layer: Module) -> bool:
    """Whether PyTorch has a kernel that runs this layer on nested tensors."""
    if not isinstance(layer, TransformerEncoderLayer) or layer.norm_first or not layer.activation_relu_or_gelu:
        return False
    attention = layer.self_attn
    if not isinstance(attention, MultiheadAttention) or attention.in_proj_bias is None or attention.num_heads % 2:
        return False
    return bool(attention.batch_first and attention._qkv_same_embed_dim and layer.norm1.eps == layer.norm2.eps)


def _can_skip_padding(layer: Module) -> bool:
    """Whether nothing could tell: no subclass or hook would see a part's input, and no part trains."""
    if type(layer) is not TransformerEncoderLayer or type(layer.self_attn) is not MultiheadAttention:
        return False
    if layer.self_attn.bias_k is not None or layer.self_attn.add_zero_attn or not _is_standard(layer):
        return False
    return not _has_any_global_hook() and not any(
        part.training or part._forward_hooks or part._forward_pre_hooks or "forward" in vars(part)
        for part in layer.modules()
    )


class TransformerEncoder(Module):
    """A stack of copies of one layer.

    Where PyTorch would drop the padding by way of nested tensors, padded positions leave the last layer as zeros.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__()
        self.layers, self.num_layers, self.norm = _get_clones(encoder_layer, num_layers), num_layers, norm
        self.enable_nested_tensor, self.mask_check = enable_nested_tensor, mask_check
        self.use_nested_tensor = enable_nested_tensor and _is_standard(encoder_layer)

    def _drops_padding(self, src: Tensor) -> bool:
        if not self.use_nested_tensor or self.layers[0].training or src.dim() != 3:
            return False
        if not torch.backends.mha.get_fastpath_enabled() or torch.is_autocast_enabled(src.device.type):
            return False
        return not (torch.is_grad_enabled() and any(x.requires_grad for x in [src, *self.layers[0].parameters()]))

    def _skips_padding(self, dropped: Tensor) -> bool:
        if not dropped.is_cpu or torch.jit.is_tracing():
            return False  # The number of tokens would have to be read, and would then be fixed.
        return all(map(_can_skip_padding, self.layers)) and bool(dropped.any())

    def _forward_unpadded(self, src: Tensor, is_kept: Tensor) -> Tensor:
        tokens = src[is_kept]
        for layer in self.layers:
            tokens = layer._forward_unpadded(tokens, is_kept)
        src = _padded(tokens, is_kept)
        return src if self.norm is None else self.norm(src)

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        is_causal = _is_causal(mask, is_causal)
        dropped: Tensor | None = None
        if src_key_padding_mask is not None and mask is None and self._drops_padding(src):
            padding = src_key_padding_mask != 0
            dropped = torch.arange(src.size(1), device=src.device) >= (~padding).sum(1, keepdim=True)
            if self.mask_check:
                dropped = dropped & (dropped == padding).all()
            else:
                src_key_padding_mask = dropped
            if not torch.jit.is_scripting() and not is_causal and self._skips_padding(dropped):
                return self._forward_unpadded(src, ~dropped)
        for layer in self.layers:
            src = layer(src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=is_causal)
        if dropped is not None:
            src = src.masked_fill(dropped.unsqueeze(-1), 0)
        return src if self.norm is None else self.norm(src)


class TransformerDecoder(Module):
    """A stack of copies of one layer."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__()
        self.layers, self.num_layers, self.norm = _get_clones(decoder_layer, num_layers), num_layers, norm

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        tgt_is_causal = _is_causal(tgt_mask, tgt_is_causal)
        for layer in self.layers:
            tgt = layer(
                tgt,
                memory,
                tgt_mask=tgt_mask,
                memory_mask=memory_mask,
                tgt_key_padding_mask=tgt_key_padding_mask,
                memory_key_padding_mask=memory_key_padding_mask,
                tgt_is_causal=tgt_is_causal,
                memory_is_causal=memory_is_causal,
            )
        return tgt if self.norm is None else self.norm(tgt)


class Transformer(Module):
    """An encoder, and a decoder that attends to its output."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = F.relu,
        custom_encoder: Any = None,
        custom_decoder: Any = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()

        def stack(kind: type, layer: type, count: int) -> Any:
            options = dim_feedforward, dropout, activation, layer_norm_eps, batch_first, norm_first
            norm = LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
            return kind(layer(d_model, nhead, *options, bias, device, dtype), count, norm)

        if custom_encoder is None:
            custom_encoder = stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            custom_decoder = stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in self.parameters():
            if parameter.dim() > 1:
                init.xavier_uniform_(parameter)

    @staticmethod
    def generate_square_subsequent_mask(sz: int, device: Any = None, dtype: Any = None) -> Tensor:
        """The causal mask: zero on and below the diagonal, and minus infinity above."""
        return torch.full((sz, sz), -math.inf, device=device, dtype=dtype).triu(1)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        batch_dim = 0 if self.batch_first else 1
        if src.dim() == 3 and src.size(batch_dim) != tgt.size(batch_dim):
            raise RuntimeError(f"the batch number of src and tgt must be equal, but got {src.shape} and {tgt.shape}")
        if not src.size(-1) == tgt.size(-1) == self.d_model:
            raise RuntimeError(f"the feature number of src and tgt must be equal to d_model, {self.d_model}")
        memory = self.encoder(src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal)
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )
