#pragma once

#include "rush/core/function_ref.h"
#include "rush/core/tensor.h"
#include "rush/cuda/device/selection.h"

namespace rush::cuda {

/// Some elements of a tensor, arranged as an array of `sizes`. Every indexing operator builds one of these, and then
/// transfers through it. The element at coordinates c is `c . strides + step * indices[c]` past the first.
struct Selection {
  Dims sizes;
  Dims strides;    // Zero along the dimensions that only the indices follow.
  Tensor indices;  // int32 or int64, which broadcast to `sizes`. The kernels check them. If undefined, all are zero.
  int64_t step = 1;
  int64_t size = 0;  // Of the indexed dimension.
  int64_t dim = 0;   // Its number, for messages.
  IndexRule rule = IndexRule::Offset;
};

/// Gives the selection from any tensor of the indexed one's sizes, since a kernel may have to work on a wider copy.
using Selector = FunctionRef<Selection(const Tensor& indexed)>;

// In these, `values` broadcasts to the selection's sizes, and overlaps neither `indexed` nor the indices.

void read_selection(const Selection& selection, const Tensor& indexed, const Tensor& values);
/// Of several values for one element, any one stays; the last, if algorithms are to be deterministic.
void write_selection(const Selection& selection, const Tensor& indexed, const Tensor& values);
/// Each element takes in its values in its compute type, and is rounded once. They may be of that type already.
void combine_selection(Selector select, const Tensor& indexed, const Tensor& values, Transfer transfer);

/// Stores, or with `adds` adds, each element's offset to an int64 tensor of the selection's sizes.
void locate_selection(const Selection& selection, const Tensor& offsets, bool adds = false);

}  // namespace rush::cuda
