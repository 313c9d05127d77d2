#pragma once

// Note [Reductions]
// One driver, reduce(), cuts its input into blocks that fit the L1 cache and has a Reducer turn each block into partial
// states, one for each result. It merges those pairwise, so rounding error grows with the logarithm of the length, in a
// tree that depends on the layout alone and never on the threads. Only the Reducer's loops know a type.

#include <cstdint>

#include "rush/core/dtype.h"
#include "rush/cpu/isa.h"

namespace rush::cpu {

/// Rows of packed elements.
struct Block {
  const void* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;   // In elements.
  int64_t first_index;  // Where the block starts along the reduced dimension, if there is just one.
  double parameter;     // Such as the order of a norm.

  template <class T>
  const T* row(int64_t index) const {
    return static_cast<const T*>(data) + index * row_stride;
  }
};

struct Reducer {
  DType dtype;  // Of a Block's elements.
  int32_t state_size;
  /// Writes one state for each row. Rows may be empty.
  void (*fold_rows)(void* states, const Block& block);
  /// Writes one state for each column.
  void (*fold_columns)(void* states, const Block& block);
  /// Combines each state with one for elements that come after its own.
  void (*merge)(void* states, const void* later, int64_t count);
};

/// The state of a search for an extreme. The first of equals wins, and NaN beats any number.
template <class T>
struct Extreme {
  int64_t index;
  T value;
};

/// The state of a variance.
struct Moments {
  double count;
  double mean;
  double squares;  // The sum of the squared distances from the mean.

  /// The update of Chan, Golub and LeVeque.
  void merge(const Moments& later) {
    const double gap = later.mean - mean;
    const double share = later.count / (count + later.count);
    squares += later.squares + gap * gap * count * share;
    mean += gap * share;
    count += later.count;
  }
};

/// The reducers that are vectorised. Unless it says otherwise, a state is one element.
struct FloatReducers {
  Reducer sum;
  Reducer nan_sum;
  Reducer product;
  Reducer max;
  Reducer min;
  Reducer abs_sum;
  Reducer abs_max;
  Reducer square_sum;
  Reducer arg_max;  // Extreme
  Reducer arg_min;  // Extreme
  Reducer moments;  // Moments
};

RUSH_DECLARE_PER_ISA(extern const FloatReducers kFloatReducers[2];)

/// The running sums, in double, of as many packed rows as fill whole vectors. Returns how many that is.
RUSH_DECLARE_PER_ISA(int64_t sum_rows_running(float* target, const float* source, int64_t rows, int64_t length);)

/// Those that compute in float64 if `dtype` is that, and otherwise in float32.
inline const FloatReducers& float_reducers(DType dtype) {
  static const FloatReducers* const reducers = RUSH_WITH_ACTIVE_ISA(kFloatReducers);
  return reducers[dtype == DType::Float64 ? 1 : 0];
}

}  // namespace rush::cpu
