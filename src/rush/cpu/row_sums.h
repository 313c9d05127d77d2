#pragma once

#include <cstdint>

#include "rush/cpu/isa.h"

namespace rush::cpu {

/// The operands of `_sum_rows`, with its indices checked. `factors` is null if all are 1.
template <class T>
struct RowSums {
  T* sums;
  const T* table;
  int64_t width;
  const int64_t* sources;
  const int64_t* targets;
  const T* factors;
  int64_t terms;
};

/// Adds, in their order, the terms whose targets are from `begin` to `end`.
RUSH_DECLARE_PER_ISA(template <class T> void add_rows(const RowSums<T>& rows, int64_t begin, int64_t end);)

}  // namespace rush::cpu
