#pragma once

#include <optional>

#include "rush/api/factories.h"
#include "rush/ops/differentiation.h"

namespace rush::gradients {

inline Tensors<2> without_info(const Tensors<3>& results) { return {results[0], results[1]}; }

inline Tensor tolerance(std::optional<double> value, const Tensor& matrices) {
  return value ? scalar_tensor(*value, {DType::Float64, matrices.device()}) : Tensor();
}

// Those for a solve give the gradients of its two operands, and skip the matrix's unless it is wanted.
Tensors<2> lu_solve_gradients(const Tensor& grad, const Tensor& lu, const Tensor& pivots, const Tensor& solution,
                              bool left, bool adjoint, bool of_matrix);
Tensors<2> solve_gradients(const Tensor& grad, const Tensor& a, const TensorInfo& b, const Tensor& solution,
                           const Tensor& lu, const Tensor& pivots, bool left, bool of_matrix);
Tensors<2> solve_triangular_gradients(const Tensor& grad, const Tensor& a, const Tensor& solution, bool upper,
                                      bool left, bool unitriangular, bool of_matrix);
Tensors<2> cholesky_solve_gradients(const Tensor& grad, const Tensor& factor, const Tensor& solution, bool upper,
                                    bool of_matrix);
Tensors<2> least_squares_gradients(const Tensor& grad, const Tensor& a, const Tensor& b, double rcond, bool of_matrix);

Tensor lu_factor_gradient(const Tensor& grad, const Tensor& lu, const Tensor& pivots);
Tensor cholesky_gradient(const Tensor& grad, const Tensor& factor, bool upper);
Tensor determinant_gradient(const Tensor& grad, const Tensor& a, const Tensor& determinant, const Tensor& lu,
                            const Tensor& pivots);
Tensor pseudoinverse_gradient(const Tensor& grad, const Tensor& a, const Tensor& inverse);
Tensor matrix_exponential_gradient(const Tensor& grad, const Tensor& a);

// Any of the gradients that these take may be undefined.
Tensor log_determinant_gradient(const Tensor& grad_sign, const Tensor& grad_log, const Tensor& a, const Tensor& sign,
                                const Tensor& lu, const Tensor& pivots);
Tensor qr_gradient(const Tensor& grad_q, const Tensor& grad_r, const Tensor& q, const Tensor& r);
Tensor eigen_gradient(const Tensor& grad_values, const Tensor& grad_vectors, const Tensor& values,
                      const Tensor& vectors, bool hermitian);
Tensor svd_gradient(const Tensor& grad_u, const Tensor& grad_values, const Tensor& grad_vh, const Tensor& u,
                    const Tensor& values, const Tensor& vh);

// `distances` has a row for each of `points`, whose gradient these give.
Tensor distance_gradient(const Tensor& grad, const Tensor& points, const Tensor& others, const Tensor& distances,
                         double p);
Tensor pair_distance_gradient(const Tensor& grad, const Tensor& points, const Tensor& distances, double p);
Tensor euclidean_distance_gradient(const Tensor& grad, const Tensor& points, const Tensor& others,
                                   const Tensor& distances);

}  // namespace rush::gradients
