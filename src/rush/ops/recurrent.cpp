#include "rush/impl/recurrent.h"

#include "rush/api/activations.h"
#include "rush/api/assembly.h"
#include "rush/api/factories.h"
#include "rush/api/recurrent.h"
#include "rush/api/unary.h"
#include "rush/api/views.h"
#include "rush/dispatch/call.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/differentiation.h"
#include "rush/ops/gradients/recurrent.h"

namespace rush {
namespace {

struct LstmParts {
  LstmParts(const Tensor& gates, const Tensor& cell) {
    const TensorList parts = tensor_split(gates, 4, -1);
    write = sigmoid(parts[0]);
    keep = sigmoid(parts[1]);
    candidate = tanh(parts[2]);
    show = sigmoid(parts[3]);
    next_cell = keep * cell + write * candidate;
    squashed = tanh(next_cell);
  }

  Tensor write, keep, candidate, show, next_cell, squashed;
};

void check_lstm_shapes(const Tensor& gates, const Tensor& cell) {
  const int64_t rank = cell.dim();
  check(rank > 0 && gates.dim() == rank && gates.sizes().first(rank - 1) == cell.sizes().first(rank - 1) &&
            gates.size(-1) % 4 == 0 && gates.size(-1) / 4 == cell.size(-1),
        "an LSTM has four gates for each element of its cell state, but their shapes are {} and {}", gates.sizes(),
        cell.sizes());
}

}  // namespace

Tensors<2> impl::lstm_update(const Tensor& gates, const Tensor& cell) {
  check_lstm_shapes(gates, cell);
  if (gates.device().is_cpu() && gates.is_floating_point() && gates.dtype() == cell.dtype() &&
      !is_seen_by_python({gates, cell})) {
    return rush::_fused_lstm_update(gates, cell);
  }
  const LstmParts parts(gates, cell);
  return {parts.show * parts.squashed, parts.next_cell};
}

TensorSpecs<2> impl::fused_lstm_update_shape(const Tensor& gates, const Tensor& cell) {
  check_lstm_shapes(gates, cell);
  check(gates.dtype() == cell.dtype(), "an LSTM's gates are {}, but its cell state is {}", gates.dtype(), cell.dtype());
  return {TensorSpec(cell.sizes(), cell.dtype()), TensorSpec(cell.sizes(), cell.dtype())};
}

TensorSpecs<2> impl::fused_lstm_update_backward_shape(const Tensor& grad_hidden, const Tensor& grad_next_cell,
                                                      const Tensor& gates, const Tensor& cell) {
  const TensorSpecs<2> forward = fused_lstm_update_shape(gates, cell);
  for (const Tensor* grad : {&grad_hidden, &grad_next_cell}) {
    check(grad->sizes() == cell.sizes() && grad->dtype() == cell.dtype(),
          "an LSTM's state is {} of shape {}, but its gradient is {} of shape {}", cell.dtype(), cell.sizes(),
          grad->dtype(), grad->sizes());
  }
  return {TensorSpec(gates.sizes(), gates.dtype()), forward[1]};
}

Tensors<2> gradients::lstm_update_gradients(Tensor grad_hidden, Tensor grad_next_cell, const Tensor& gates,
                                            const Tensor& cell) {
  if (!grad_hidden.defined()) grad_hidden = zeros(cell.sizes(), cell.options());
  if (!grad_next_cell.defined()) grad_next_cell = zeros(cell.sizes(), cell.options());
  if (!is_differentiated(grad_hidden) && !is_differentiated(grad_next_cell) && !is_differentiated(gates) &&
      !is_differentiated(cell) && !is_seen_by_python({grad_hidden, grad_next_cell})) {
    return _fused_lstm_update_backward(grad_hidden, grad_next_cell, gates, cell);
  }
  const LstmParts parts(gates, cell);
  const Tensor total = grad_next_cell + tanh_backward(grad_hidden * parts.show, parts.squashed);
  return {cat({sigmoid_backward(total * parts.candidate, parts.write), sigmoid_backward(total * cell, parts.keep),
               tanh_backward(total * parts.write, parts.candidate),
               sigmoid_backward(grad_hidden * parts.squashed, parts.show)},
              -1),
          total * parts.keep};
}

}  // namespace rush
