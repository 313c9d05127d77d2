#pragma once

#include <cstdint>

#include "rush/cpu/isa.h"

namespace rush::cpu {

/// Packed rows: each of `cell` has `width` elements, and each of `gates` four times as many.
template <class T>
struct LstmRows {
  const T* gates;
  const T* cell;
  int64_t width;
};

// These take the rows from `begin` to `end`.
RUSH_DECLARE_PER_ISA(template <class T>
                     void lstm_update_rows(LstmRows<T> rows, T* hidden, T* next_cell, int64_t begin, int64_t end);)
RUSH_DECLARE_PER_ISA(template <class T> void lstm_gradient_rows(LstmRows<T> rows, const T* grad_hidden,
                                                                const T* grad_next_cell, T* grad_gates, T* grad_cell,
                                                                int64_t begin, int64_t end);)

}  // namespace rush::cpu
