#pragma once

// What the linear algebra operators share. `name` is the operator's, as Python spells it: linalg.inv.

#include <string_view>

#include "rush/core/tensor.h"

namespace rush {

/// The values of a matrix, not its shape or dtype, made a factorisation or a solve fail.
class LinAlgError : public Error {
 public:
  explicit LinAlgError(std::string message) : Error(ErrorKind::Runtime, std::move(message)) {}
};

namespace linalg {

void check_matrices(std::string_view name, const Tensor& tensor, const char* argument = "A");
void check_square(std::string_view name, const Tensor& tensor, const char* argument = "A");
/// Floating or complex. LAPACK has no half precision.
void check_inexact(std::string_view name, DType dtype, bool allows_half = false);

/// Throws the error that the first nonzero `info` of a batch stands for, which `name` decides.
void check_info(const Tensor& info, std::string_view name);

/// The tensor's leading dimensions, followed by `trailing`.
Dims batch_sizes(const Tensor& matrices, IntSpan trailing = {});

inline int64_t shorter_side(const Tensor& matrices) {
  return matrices.size(-2) < matrices.size(-1) ? matrices.size(-2) : matrices.size(-1);
}

inline Tensor no_elements(const Tensor& like, DType dtype) { return Tensor::allocate({0}, dtype, like.device()); }

/// Whether solve() and lstsq() take `b` as vectors rather than as matrices.
inline bool holds_vectors(const Tensor& a, const TensorInfo& b) {
  return b.dim() == 1 || b.sizes() == a.sizes().drop_last(1);
}

Tensor identity_like(const Tensor& matrices, int64_t rows, int64_t columns);
Tensor diagonals(const Tensor& matrices);
/// One number for each matrix, shaped to broadcast over it.
Tensor per_matrix(const Tensor& numbers);

/// The share of the largest singular value that rounding alone may give to one that should be zero.
double default_tolerance(const Tensor& matrices);

}  // namespace linalg
}  // namespace rush
