#include "rush/impl/recurrent.h"

#include "rush/core/dtype_switch.h"
#include "rush/cpu/parallel.h"
#include "rush/cpu/recurrent_steps.h"

namespace rush::cpu {
namespace {

/// Calls body(rows, their count, the grain for parallel_for).
template <class Body>
void for_lstm_rows(const Tensor& gates, const Tensor& cell, Body body) {
  constexpr int64_t kCostOfElement = 20;
  switch_dtype<float, double>(gates.dtype(), "LSTM", [&]<class T>() {
    body(LstmRows<T>{gates.data<T>(), cell.data<T>(), cell.size(-1)}, cell.numel() / cell.size(-1),
         grain_for(kCostOfElement * cell.size(-1)));
  });
}

}  // namespace

void lstm_update_kernel(const Tensor& gates, const Tensor& cell, const Tensor& hidden, const Tensor& next_cell) {
  for_lstm_rows(gates, cell, [&]<class T>(LstmRows<T> rows, int64_t count, int64_t grain) {
    T* hidden_rows = hidden.mutable_data<T>();
    T* cell_rows = next_cell.mutable_data<T>();
    parallel_for(count, grain, [&](int64_t begin, int64_t end) {
      RUSH_WITH_ACTIVE_ISA(lstm_update_rows(rows, hidden_rows, cell_rows, begin, end));
    });
  });
}

void lstm_update_backward_kernel(const Tensor& grad_hidden, const Tensor& grad_next_cell, const Tensor& gates,
                                 const Tensor& cell, const Tensor& grad_gates, const Tensor& grad_cell) {
  for_lstm_rows(gates, cell, [&]<class T>(LstmRows<T> rows, int64_t count, int64_t grain) {
    const T* from_hidden = grad_hidden.data<T>();
    const T* from_cell = grad_next_cell.data<T>();
    T* to_gates = grad_gates.mutable_data<T>();
    T* to_cell = grad_cell.mutable_data<T>();
    parallel_for(count, grain, [&](int64_t begin, int64_t end) {
      RUSH_WITH_ACTIVE_ISA(lstm_gradient_rows(rows, from_hidden, from_cell, to_gates, to_cell, begin, end));
    });
  });
}

}  // namespace rush::cpu
