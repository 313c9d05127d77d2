#pragma once

#include <cstddef>
#include <cstdint>

#include "rush/core/function_ref.h"
#include "rush/core/tensor.h"
#include "rush/cpu/reducer.h"

namespace rush::cpu {

/// Gets the final states of the results numbered `first`, `first + step`, ... in row-major order, and may change them.
/// It runs on any thread.
using StateSink = FunctionRef<void(void* states, int64_t count, int64_t first, int64_t step)>;

/// Reduces the dimensions of `input` whose bits are set in `dims`. The input may have any dtype, and any strides that
/// are not negative. See Note [Reductions].
void reduce(const Tensor& input, uint64_t dims, const Reducer& reducer, StateSink sink, double parameter = 0);

/// Converts one field of each state into a contiguous tensor. It is a StateSink, or the last step of one.
class FieldWriter {
 public:
  /// An undefined `out` discards the field.
  FieldWriter(const Tensor& out, const Reducer& reducer, DType field_dtype, size_t field_offset = 0);
  /// For a state that is one element.
  FieldWriter(const Tensor& out, const Reducer& reducer) : FieldWriter(out, reducer, reducer.dtype) {}

  void operator()(const void* states, int64_t count, int64_t first, int64_t step) const;

 private:
  char* out_;
  DType out_dtype_;
  DType field_dtype_;
  int32_t state_size_;
  size_t field_offset_;
};

}  // namespace rush::cpu
