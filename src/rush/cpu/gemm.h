#pragma once

#include <cstdint>

#include "rush/core/dtype.h"
#include "rush/core/function_ref.h"

namespace rush::cpu {

/// Where a matrix's elements are. Strides count elements, and may be anything. `data` may have any alignment.
template <class Pointer>
struct StridedMatrix {
  Pointer data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t batch_stride = 0;  // From one product of a batch to the next.

  StridedMatrix transposed() const { return {data, column_stride, row_stride, batch_stride}; }
};
using InputMatrix = StridedMatrix<const void*>;
using OutputMatrix = StridedMatrix<void*>;

/// Applied to each element of the result before it is rounded and stored.
enum class Activation : uint8_t { None, Relu };

/// A request for rows [first_row, first_row + rows) and columns [first_column, first_column + columns) of one B.
/// Element (first_row + i, first_column + j) goes to data[i * width + j], in the compute type (float for half types).
struct Panel {
  void* data;     // Aligned to the vector size.
  int64_t width;  // At least `columns`, and at most 64. Places past `columns` are already zero, and must stay so.
  int64_t batch;
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

/// Supplies a B that is not in memory as a matrix, such as a convolution's patches. Any thread may call it.
using PanelSource = FunctionRef<void(const Panel&)>;

/// A request for where some runs of some rows of one A start. That of run first_run + r and row first_row + i goes to
/// starts[r * rows + i].
struct RunStarts {
  const void** starts;
  int64_t batch;
  int64_t first_row;
  int64_t rows;
  int64_t first_run;
  int64_t runs;
};

/// Supplies an A whose rows are each made of packed runs that lie anywhere, such as the pixels under a convolution's
/// window. They are read in place, so they must be float32 or float64. Any thread may call `locate`.
struct RowSource {
  int64_t run_length;
  FunctionRef<void(const RunStarts&)> locate;
};

/// Told of each block of a result exactly once, when the block is final and still in the cache of the calling thread,
/// which made it. It may change the block in place. The rows of a batch of products are numbered on from one another.
using Epilogue = FunctionRef<void(int64_t first_row, int64_t rows, int64_t first_column, int64_t columns)>;

/// c = activation(alpha * a @ b + beta * addend) for each of `batches` products; a is m x k and b is k x n.
struct Gemm {
  DType dtype;  // Of a and b. Half types accumulate in float32 and round once.
  int64_t m;
  int64_t n;
  int64_t k;
  InputMatrix a;
  InputMatrix b;
  OutputMatrix c;  // Must not overlap itself, a or b.
  /// Optional, and not read if beta is 0. It may be c itself. A bias is an addend with a zero stride: {bias, 0, 1}
  /// has a value for each column, and {bias, 1, 0} for each row.
  InputMatrix addend = {};
  double alpha = 1;
  double beta = 1;
  int64_t batches = 1;
  Activation activation = Activation::None;
  bool wide_result = false;               // For half types: c and the addend hold float32.
  const PanelSource* b_source = nullptr;  // Replaces b.
  const RowSource* a_source = nullptr;    // Replaces a.
  bool b_is_packed = false;               // b.data was filled by pack_factor(), and only b.batch_stride counts.
  const Epilogue* epilogue = nullptr;
};

/// Takes float16, bfloat16, float32 and float64. Uses the thread pool, unless called from inside parallel_for();
/// the result has the same bits either way, and at any thread count.
void gemm(const Gemm& product);

/// Lays out a k x n factor, in its own dtype, in the order that gemm() reads it on this processor.
void pack_factor(void* target, DType dtype, const InputMatrix& b, int64_t k, int64_t n);
/// The elements that pack_factor() writes.
int64_t packed_factor_size(DType dtype, int64_t k, int64_t n);

}  // namespace rush::cpu
