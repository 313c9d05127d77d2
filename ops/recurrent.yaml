# The element-wise part of a recurrent step.

# Along its last dimension, `gates` holds the input, forget, candidate and output gates, before their activations.
# The results are the next hidden state and cell state.
- func: _lstm_update(Tensor gates, Tensor cell) -> (Tensor, Tensor)
  python_module: nn
  composite: lstm_update

- func: _fused_lstm_update(Tensor gates, Tensor cell) -> (Tensor hidden, Tensor next_cell)
  variants: none
  shape: fused_lstm_update_shape
  cpu: lstm_update_kernel
  defers: true
  dtypes: floating
  contiguous: all
  widen: true
  derivative:
    gates, cell: lstm_update_gradients(grad0, grad1, gates, cell)

# It works the activations out again, so that the forward pass need not keep them.
- func: _fused_lstm_update_backward(Tensor grad_hidden, Tensor grad_next_cell, Tensor gates, Tensor cell) -> (Tensor grad_gates, Tensor grad_cell)
  variants: none
  shape: fused_lstm_update_backward_shape
  cpu: lstm_update_backward_kernel
  defers: true
  dtypes: floating
  contiguous: all
  widen: true
