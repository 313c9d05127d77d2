#pragma once

#include <cstdint>

#include "rush/core/scalar.h"

namespace rush::cuda {

/// A batch of matrices as BLAS sees them: column-major, unless transposed.
struct BlasMatrix {
  const void* data = nullptr;
  int64_t leading = 0;  // The stride between columns as they are stored.
  int64_t batch_stride = 0;
  bool is_transposed = false;
};

/// d = alpha * a b + beta * c + bias, where d is m by n, a is m by k, and the bias has one element for each row of d.
/// d is not transposed. c has the same layout, and may be d itself.
struct BlasProduct {
  DType factor_dtype;
  DType result_dtype;  // That of the factors, or float32 beside half precision.
  int64_t m, n, k, batches;
  BlasMatrix a, b, d;
  const void* c;
  const void* bias = nullptr;
  Scalar alpha = 1;
  Scalar beta = 0;
};

/// Queues the product on the current stream. Returns false if cuBLASLt has no algorithm for it, or fails.
bool try_blas_product(const BlasProduct& product);

}  // namespace rush::cuda
