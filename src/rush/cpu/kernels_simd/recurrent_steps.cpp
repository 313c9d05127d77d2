#include "rush/cpu/recurrent_steps.h"

#include "rush/cpu/simd/math.h"
#include "rush/cpu/simd/rows.h"

namespace rush::cpu::RUSH_ISA {
namespace {

template <class T>
struct LstmParts {
  template <class Place>
  RUSH_SIMD_INLINE LstmParts(LstmRows<T> rows, int64_t row, Place place)
      : write(sigmoid(place.load(rows.gates + 4 * row * rows.width))),
        keep(sigmoid(place.load(rows.gates + (4 * row + 1) * rows.width))),
        candidate(tanh(place.load(rows.gates + (4 * row + 2) * rows.width))),
        show(sigmoid(place.load(rows.gates + (4 * row + 3) * rows.width))),
        cell(place.load(rows.cell + row * rows.width)),
        next_cell(keep * cell + write * candidate) {}

  Vec<T> write, keep, candidate, show, cell, next_cell;
};

}  // namespace

template <class T>
void lstm_update_rows(LstmRows<T> rows, T* hidden, T* next_cell, int64_t begin, int64_t end) {
  for (int64_t row = begin; row < end; ++row) {
    T* hidden_row = hidden + row * rows.width;
    T* cell_row = next_cell + row * rows.width;
    // The last tanh has a pass of its own, which keeps each chain of dependent steps short.
    for_each_vector<T>(0, rows.width, [&](auto place) RUSH_INLINE_BODY {
      const LstmParts<T> parts(rows, row, place);
      place.store(hidden_row, parts.show);
      place.store(cell_row, parts.next_cell);
    });
    for_each_vector<T>(0, rows.width, [&](auto place) RUSH_INLINE_BODY {
      place.store(hidden_row, place.load(hidden_row) * tanh(place.load(cell_row)));
    });
  }
}

template <class T>
void lstm_gradient_rows(LstmRows<T> rows, const T* grad_hidden, const T* grad_next_cell, T* grad_gates, T* grad_cell,
                        int64_t begin, int64_t end) {
  using V = Vec<T>;
  const int64_t width = rows.width;
  for (int64_t row = begin; row < end; ++row) {
    T* gates = grad_gates + 4 * row * width;
    for_each_vector<T>(0, width, [&](auto place) RUSH_INLINE_BODY {
      const auto [write, keep, candidate, show, cell, next_cell] = LstmParts<T>(rows, row, place);
      const V squashed = tanh(next_cell);
      const V from_hidden = place.load(grad_hidden + row * width) * show;
      const V total = fma(from_hidden, fma(-squashed, squashed, 1), place.load(grad_next_cell + row * width));
      place.store(gates, total * write * candidate * (1 - write));
      place.store(gates + width, total * keep * cell * (1 - keep));
      place.store(gates + 2 * width, total * write * fma(-candidate, candidate, 1));
      place.store(gates + 3 * width, from_hidden * squashed * (1 - show));
      place.store(grad_cell + row * width, total * keep);
    });
  }
}

template void lstm_update_rows(LstmRows<float>, float*, float*, int64_t, int64_t);
template void lstm_update_rows(LstmRows<double>, double*, double*, int64_t, int64_t);
template void lstm_gradient_rows(LstmRows<float>, const float*, const float*, float*, float*, int64_t, int64_t);
template void lstm_gradient_rows(LstmRows<double>, const double*, const double*, double*, double*, int64_t, int64_t);

}  // namespace rush::cpu::RUSH_ISA
