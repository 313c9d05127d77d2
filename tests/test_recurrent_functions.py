"""`torch.lstm` and its like agree with the layers, which other tests compare with PyTorch."""

import pytest

import rushlight as torch
from rushlight import nn

LAYERS = {
    "lstm": lambda **options: nn.LSTM(3, 4, 2, **options),
    "gru": lambda **options: nn.GRU(3, 4, 2, **options),
    "rnn_tanh": lambda **options: nn.RNN(3, 4, 2, **options),
    "rnn_relu": lambda **options: nn.RNN(3, 4, 2, "relu", **options),
}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, options) for name in LAYERS for options in ({}, {"bias": False, "bidirectional": True})),
        ("lstm", {"proj_size": 2}),
    ],
)
def test_a_function_gives_its_layers_results(name, options):
    layer, x = LAYERS[name](batch_first=True, **options), torch.randn(2, 5, 3)
    initial = layer(x)[1]
    settings = initial, layer._flat_weights, layer.bias, 2, 0.0, False, layer.bidirectional
    packed = nn.utils.rnn.pack_padded_sequence(x, [5, 2], batch_first=True)
    for given, arguments in (x, (x, *settings, True)), (packed, (packed.data, packed.batch_sizes, *settings)):
        output, state = layer(given, initial)
        expected = output.data, *(state if name == "lstm" else [state])
        torch.testing.assert_close(getattr(torch._VF, name)(*arguments), expected)


@pytest.mark.parametrize(("name", "cell"), [("lstm", nn.LSTMCell), ("gru", nn.GRUCell), ("rnn_tanh", nn.RNNCell)])
def test_a_cell_function_gives_its_cells_results(name, cell):
    cell, x = cell(3, 4), torch.randn(2, 3)
    state = cell(x)
    torch.testing.assert_close(getattr(torch, f"{name}_cell")(x, state, *cell.parameters()), cell(x, state))


def test_a_subclass_can_check_and_reorder_its_hidden_state():
    layer, x, hidden = torch.nn.LSTM(4, 3, batch_first=True), torch.ones(2, 5, 4), torch.randn(1, 2, 3)
    layer.check_forward_args(x, (hidden, hidden), None)
    with pytest.raises(RuntimeError, match=r"Expected hidden size \(1, 5, 3\)"):
        layer.check_forward_args(x.transpose(0, 1), (hidden, hidden), None)
    assert torch.equal(layer.permute_hidden((hidden, hidden), torch.tensor([1, 0]))[1], hidden.flip(1))
