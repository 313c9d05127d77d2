#pragma once

#include "rush/core/tensor.h"
#include "rush/ops/indexing.h"

namespace rush::cpu {

/// Some elements of a tensor, arranged as an array of `sizes`. Every indexing operator builds one of these, then reads,
/// writes or combines through it. The element at coordinates c is `c . strides + step * positions[c]` past the first.
struct Selection {
  Dims sizes;
  Dims strides;      // Zero along the dimensions that only the positions follow.
  Tensor positions;  // int64, already checked, with as many dimensions as `sizes`, to which it broadcasts.
  int64_t step;
};

/// What an operator makes of an index outside [0, size).
struct IndexRule {
  bool counts_from_end;  // Whether -1 is the last element.
  ErrorKind error;
  const char* message = "index {0} is out of bounds for dimension {1} with size {2}";
};

/// `index` as int64 values in [0, size): often the tensor itself. Throws as `rule` says.
Tensor checked_positions(const Tensor& index, int64_t dim, int64_t size, const IndexRule& rule);

// In these three, `values` broadcasts to the selection's sizes and overlaps neither `indexed` nor the positions.

void read_selection(const Selection& selection, const Tensor& indexed, const Tensor& values);
/// If an element is selected twice, the value that is last in row-major order stays.
void write_selection(const Selection& selection, const Tensor& indexed, const Tensor& values);
/// Each element takes in its values in row-major order, in its compute type or for a long sum in double, and is
/// rounded once. `values` may also be of that compute type.
void combine_selection(const Selection& selection, const Tensor& indexed, const Tensor& values, Combine combine);

}  // namespace rush::cpu
