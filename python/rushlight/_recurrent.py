"""The recurrent layers and their cells as functions of a flat list of weights: `torch.lstm` and its like."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import Tensor
from rushlight.nn.modules.rnn import _input_share, _run_layers, _step


def _stack(mode: str, input: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    is_packed = "batch_sizes" in kwargs or (len(args) > 3 and not isinstance(args[2], bool))
    return (_packed if is_packed else _padded)(mode, input, *args, **kwargs)


def _packed(
    mode: str,
    data: Tensor,
    batch_sizes: Tensor | int,
    hx: Tensor | Sequence[Tensor],
    params: Sequence[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
) -> tuple[Tensor, ...]:
    count = num_layers * (1 + bidirectional)
    names = ["weight_ih", "weight_hh", *["bias_ih", "bias_hh"] * has_biases]
    names += ["weight_hr"] * (mode == "LSTM" and len(params) == count * (len(names) + 1))
    if len(params) != count * len(names):
        raise RuntimeError(
            f"Expected {len(names)} weights for each of {count} layers and directions, got {len(params)}"
        )
    weights = [dict(zip(names, params[i * len(names) :], strict=False)) for i in range(count)]
    initial = (hx,) if isinstance(hx, Tensor) else tuple(hx)
    output, state = _run_layers(mode, data, batch_sizes, initial, weights, bidirectional, dropout if train else 0.0)
    return output, *state


def _padded(
    mode: str,
    input: Tensor,
    hx: Tensor | Sequence[Tensor],
    params: Sequence[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    length, batch, _ = (steps := input.transpose(0, 1) if batch_first else input).shape
    options = has_biases, num_layers, dropout, train, bidirectional
    output, *state = _packed(mode, steps.flatten(0, 1), batch, hx, params, *options)
    output = output.unflatten(0, (length, batch))
    return output.transpose(0, 1) if batch_first else output, *state


def _layer_function(name: str) -> Any:
    def function(input: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        """Stacked recurrent layers. Returns the output and the parts of the final state.

        It takes (input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first). For packed
        data, `batch_sizes` comes second and there is no `batch_first`.
        """
        return _stack(name.upper(), input, *args, **kwargs)

    function.__name__ = function.__qualname__ = name
    return function


def _cell_function(mode: str) -> Any:
    def function(
        input: Tensor, hx: Any, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
    ) -> Any:
        """One step of a recurrent layer. An LSTM's state is the pair (hidden, cell)."""
        from_input = _input_share(mode, input, w_ih, b_ih, b_hh)
        state = _step(mode, from_input, tuple(hx) if mode == "LSTM" else (hx,), w_hh, b_hh)
        return state if mode == "LSTM" else state[0]

    function.__name__ = function.__qualname__ = f"{mode.lower()}_cell"
    return function


gru, lstm, rnn_relu, rnn_tanh = map(_layer_function, ("gru", "lstm", "rnn_relu", "rnn_tanh"))
gru_cell, lstm_cell, rnn_relu_cell, rnn_tanh_cell = map(_cell_function, ("GRU", "LSTM", "RNN_RELU", "RNN_TANH"))
