"""Recurrent layers, and their single steps as cells."""

from __future__ import annotations

import math

import rushlight as torch
from rushlight._C import _nn
from rushlight.jit import script_if_tracing
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.modules.linear import _parameter
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import _changed_settings, _warn
from rushlight.nn.parameter import Parameter
from rushlight.nn.utils.rnn import PackedSequence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from rushlight import Tensor

    State = tuple[Tensor, ...]  # The hidden state and, for an LSTM, the cell state.

_GATE_COUNTS = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


def _input_share(mode: str, input: Tensor, weight: Tensor, bias: Tensor | None, hidden_bias: Tensor | None) -> Tensor:
    """What the gates get from the input, with both biases unless a GRU's reset gate must scale one of them."""
    if mode != "GRU" and hidden_bias is not None:
        bias = hidden_bias if bias is None else bias + hidden_bias
    return F.linear(input, weight, bias)


def _step(mode: str, from_input: Tensor, state: State, weight: Tensor, bias: Tensor | None) -> State:
    """The next state. A layer computes `from_input`, the `_input_share`, for all of its steps at once."""
    if mode == "GRU":
        input_reset, input_update, input_new = from_input.chunk(3, -1)
        hidden_reset, hidden_update, hidden_new = F.linear(state[0], weight, bias).chunk(3, -1)
        new = input_new.addcmul((input_reset + hidden_reset).sigmoid(), hidden_new).tanh()
        return (new.addcmul((input_update + hidden_update).sigmoid(), state[0] - new),)
    gates = F.linear(state[0], weight).add_(from_input)
    if mode == "LSTM":
        return _nn._lstm_update(gates, state[1])
    return (gates.tanh() if mode == "RNN_TANH" else gates.relu(),)


@script_if_tracing
def _scan(
    mode: str, data: Tensor, batch: Tensor | int, initial: State, weights: dict[str, Any], reverse: bool
) -> tuple[Tensor, State]:
    """Runs one direction of one layer. Each step has `batch` rows; in packed data, step t has the first batch[t]."""
    is_packed = isinstance(batch, torch.Tensor)
    shares = _input_share(mode, data, weights["weight_ih"], weights.get("bias_ih"), weights.get("bias_hh"))
    steps = shares.split(batch.tolist() if isinstance(batch, torch.Tensor) else batch)
    steps = steps[::-1] if reverse else steps
    weight, bias, projection = weights["weight_hh"], weights.get("bias_hh"), weights.get("weight_hr")
    state, outputs, finished = tuple(part[: steps[0].size(0)] for part in initial), [], []
    for from_input in steps:
        size, active = from_input.size(0), state[0].size(0)
        if is_packed and size < active:
            finished.append(tuple(part[size:] for part in state))
            state = tuple(part[:size] for part in state)
        elif is_packed and size > active:
            state = tuple(torch.cat([part, first[active:size]]) for part, first in zip(state, initial, strict=True))
        state = _step(mode, from_input, state, weight, bias)
        if projection is not None:
            state = F.linear(state[0], projection), state[1]
        outputs.append(state[0])
    final = tuple(torch.cat([part, *(ended[i] for ended in finished[::-1])]) for i, part in enumerate(state))
    return torch.cat(outputs[::-1] if reverse else outputs), final


def _run_layers(
    mode: str,
    data: Tensor,
    batch: Tensor | int,
    initial: State,
    weights: Sequence[dict[str, Any]],
    bidirectional: bool,
    dropout: float,
) -> tuple[Tensor, State]:
    """`weights` has an entry for each direction of each layer."""
    directions, finals = 1 + bidirectional, []
    for first in range(0, len(weights), directions):
        if first and dropout:
            data = F.dropout(data, dropout)
        outputs: list[Tensor] = []
        for i in range(first, first + directions):
            output, final = _scan(mode, data, batch, tuple(x[i] for x in initial), weights[i], bool(outputs))
            outputs.append(output)
            finals.append(final)
        data = torch.cat(outputs, 1) if bidirectional else outputs[0]
    return data, tuple(map(torch.stack, zip(*finals, strict=True)))


def _reset(module: Module) -> None:
    bound = 1 / math.sqrt(module.hidden_size) if module.hidden_size else 0
    for parameter in module.parameters():
        init.uniform_(parameter, -bound, bound)


def _initial_state(module: Module, input: Tensor, hx: Any, shapes: list[tuple[int, ...]]) -> State:
    if input.size(-1) != module.input_size:
        sizes = f"Expected {module.input_size}, got {input.size(-1)}"
        raise RuntimeError(f"input.size(-1) must be equal to input_size. {sizes}")
    if hx is None:
        return tuple(map(input.new_zeros, shapes))
    state = tuple(hx) if len(shapes) == 2 else (hx,)
    if len(state) != len(shapes):
        raise RuntimeError(f"Expected two hidden states, got {len(state)}")
    for part, shape in zip(state, shapes, strict=True):
        if part.shape != shape:
            raise RuntimeError(f"Expected hidden size {shape}, got {tuple(part.shape)}")
    return state


def _rnn_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"Unknown nonlinearity '{nonlinearity}'. Select from 'tanh' or 'relu'.")
    return f"RNN_{nonlinearity.upper()}"


class RNNBase(Module):
    """Stacked recurrent layers over a padded batch, one sequence or a PackedSequence.

    Returns the last layer's output at each step, and the final state of each layer and direction.
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if mode not in _GATE_COUNTS:
            raise ValueError(f"Unrecognized RNN mode: {mode}")
        for name, count in ("input_size", input_size), ("hidden_size", hidden_size), ("num_layers", num_layers):
            if count <= 0:
                raise ValueError(f"{name} must be greater than zero, but got {count}")
        if isinstance(dropout, bool) or not 0 <= dropout <= 1:
            raise ValueError(f"dropout should be a number in range [0, 1], but got {dropout}")
        if dropout and num_layers == 1:
            _warn(f"dropout={dropout} has no effect with num_layers=1: it applies only between layers")
        if proj_size and mode != "LSTM":
            raise ValueError("proj_size argument is only supported for LSTM, not RNN or GRU")
        if not 0 <= proj_size < hidden_size:
            raise ValueError(f"proj_size has to be at least zero and smaller than hidden_size, but got {proj_size}")
        self.mode, self.input_size, self.hidden_size, self.num_layers = mode, input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.dropout = bias, batch_first, float(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size

        gates, output = _GATE_COUNTS[mode] * hidden_size, proj_size or hidden_size
        suffixes = ("", "_reverse") if bidirectional else ("",)
        self._all_weights: list[list[str]] = []
        for layer in range(num_layers):
            shapes: dict[str, tuple[int, ...]] = {
                "weight_ih": (gates, output * len(suffixes) if layer else input_size),
                "weight_hh": (gates, output),
                **({"bias_ih": (gates,), "bias_hh": (gates,)} if bias else {}),
                **({"weight_hr": (proj_size, hidden_size)} if proj_size else {}),
            }
            for suffix in suffixes:
                self._all_weights.append([f"{kind}_l{layer}{suffix}" for kind in shapes])
                for name, shape in zip(self._all_weights[-1], shapes.values(), strict=True):
                    setattr(self, name, Parameter(torch.empty(shape, device=device, dtype=dtype)))
        self._flat_weights_names = [name for names in self._all_weights for name in names]
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _reset(self)

    def flatten_parameters(self) -> None:
        """Does nothing: the weights need not lie together in memory."""

    @property
    def all_weights(self) -> list[list[Parameter]]:
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    @property
    def _flat_weights(self) -> list[Parameter]:
        return [getattr(self, name) for name in self._flat_weights_names]

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_flat_weights": self._flat_weights}  # PyTorch needs it to unpickle.

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "_flat_weights"})

    def _run_layers(self, data: Tensor, batch: Tensor | int, initial: State) -> tuple[Tensor, State]:
        weights = [{name.rpartition("_l")[0]: getattr(self, name) for name in names} for names in self._all_weights]
        dropout = self.dropout if self.training else 0.0
        return _run_layers(self.mode, data, batch, initial, weights, self.bidirectional, dropout)

    def _initial(self, input: Tensor, hx: Any, *batch: int) -> State:
        widths = [self.proj_size or self.hidden_size, *[self.hidden_size] * (self.mode == "LSTM")]
        return _initial_state(self, input, hx, [(len(self._all_weights), *batch, width) for width in widths])

    # A subclass whose `forward` began as a copy of PyTorch's calls these two.
    def check_forward_args(self, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        self._initial(input, hidden, input.size(1 - self.batch_first) if batch_sizes is None else int(batch_sizes[0]))

    def permute_hidden(self, hx: Any, permutation: Tensor | None) -> Any:
        return _reordered(hx, permutation) if self.mode == "LSTM" else _reordered((hx,), permutation)[0]

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        output: Any
        if isinstance(input, PackedSequence):
            state = self._initial(input.data, hx, _count_sequences(input.batch_sizes))
            data, state = self._run_layers(input.data, input.batch_sizes, _reordered(state, input.sorted_indices))
            output, state = input._replace(data=data), _reordered(state, input.unsorted_indices)
        else:
            if input.dim() not in (2, 3):
                raise ValueError(f"{type(self).__name__}: Expected input to be 2D or 3D, got {input.dim()}D instead")
            batched = input.dim() == 3
            if batched:
                input = input.transpose(0, 1) if self.batch_first else input
                state = self._initial(input, hx, input.size(1))
            else:
                input, state = input.unsqueeze(1), tuple(part.unsqueeze(1) for part in self._initial(input, hx))
            length, batch = input.size(0), input.size(1)
            if length == 0:
                raise RuntimeError("Expected sequence length to be larger than 0 in RNN")
            data, state = self._run_layers(input.flatten(0, 1), batch, state)
            output = data.unflatten(0, (length, batch))
            if not batched:
                output, state = output.squeeze(1), tuple(part.squeeze(1) for part in state)
            elif self.batch_first:
                output = output.transpose(0, 1)
        return output, state if self.mode == "LSTM" else state[0]

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}" + _changed_settings(
            self, proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False
        )


@script_if_tracing
def _count_sequences(batch_sizes: Tensor) -> int:
    return int(batch_sizes[0])


def _reordered(state: State, order: Tensor | None) -> State:
    return state if order is None else tuple(part.index_select(1, order) for part in state)


class RNN(RNNBase):
    """Stacked Elman layers, with tanh or ReLU."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(_rnn_mode(nonlinearity), input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class GRU(RNNBase):
    """Stacked layers of gated recurrent units."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class LSTM(RNNBase):
    """Its state is the pair (hidden, cell). With `proj_size`, the hidden state is projected to that width."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class RNNCellBase(Module):
    """The weights of one recurrent step, with `num_chunks` gates."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool, num_chunks: int, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        gates = num_chunks * hidden_size
        self.weight_ih = Parameter(torch.empty(gates, input_size, device=device, dtype=dtype))
        self.weight_hh = Parameter(torch.empty(gates, hidden_size, device=device, dtype=dtype))
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(name, _parameter(bias, gates, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _reset(self)

    def _advance(self, mode: str, input: Tensor, hx: Any) -> State:
        if input.dim() not in (1, 2):
            raise ValueError(f"{type(self).__name__}: Expected input to be 1D or 2D, got {input.dim()}D instead")
        state = _initial_state(self, input, hx, [(*input.shape[:-1], self.hidden_size)] * (1 + (mode == "LSTM")))
        from_input = _input_share(mode, input, self.weight_ih, self.bias_ih, self.bias_hh)
        return _step(mode, from_input, state, self.weight_hh, self.bias_hh)

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}" + _changed_settings(self, bias=True)


class RNNCell(RNNCellBase):
    """One step of an Elman layer."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._advance(_rnn_mode(self.nonlinearity), input, hx)[0]

    def extra_repr(self) -> str:
        return super().extra_repr() + _changed_settings(self, nonlinearity="tanh")


class GRUCell(RNNCellBase):
    """One step of a gated recurrent unit."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._advance("GRU", input, hx)[0]


class LSTMCell(RNNCellBase):
    """One step of a long short-term memory, whose state is the pair (hidden, cell)."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> State:
        return self._advance("LSTM", input, hx)
