#include "rush/ops/gradients/linalg.h"

#include "rush/api.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/linalg.h"

namespace rush::gradients {

using namespace linalg;  // NOLINT(google-build-using-namespace)

namespace {

Tensor or_zeros(const Tensor& grad, const Tensor& output) { return grad.defined() ? grad : zeros_like(output); }

Tensor as_row(const Tensor& vectors) { return unsqueeze(vectors, -2); }

/// Element (i, j) is values[j] - values[i]. The diagonal, which would be zero, is one.
Tensor gaps(const Tensor& values) {
  return as_row(values) - unsqueeze(values, -1) + eye(values.size(-1), values.options());
}

/// The gradient of A in A X = B, or in X A = B, given that of B.
Tensor coefficient_gradient(const Tensor& grad_b, const Tensor& solution, bool left) {
  return -(left ? matmul(grad_b, mH(solution)) : matmul(mH(solution), grad_b));
}

/// Solves with A^H. The saved factors have no history, so they only serve a gradient that needs none.
Tensor solve_adjoint(const Tensor& a, const Tensor& lu, const Tensor& pivots, const Tensor& b, bool left) {
  if (!is_differentiated(a)) return linalg_lu_solve(lu, pivots, b, left, true);
  return linalg_solve_ex(mH(a), b, left)[0];
}

Tensor adjoint_inverse(const Tensor& a, const Tensor& lu, const Tensor& pivots) {
  return solve_adjoint(a, lu, pivots, identity_like(a, a.size(-1), a.size(-1)), true);
}

/// The conjugates of the cofactors, which exist even where the inverse does not.
Tensor cofactors_by_svd(const Tensor& a) {
  const auto [u, values, vh] = linalg_svd(a);
  const auto products_before = [](const Tensor& factors) { return cumprod(constant_pad_nd(factors, {1, -1}, 1), -1); };
  const Tensor others = products_before(values) * flip(products_before(flip(values, {-1})), {-1});
  return per_matrix(conj(linalg_det(u) * linalg_det(vh))) * matmul(u * as_row(others), vh);
}

/// A complex vector times any phase is as good an eigenvector, so no loss may depend on it.
void check_ignores_phase(const Tensor& products, const char* name) {
  if (!products.is_complex() || products.is_meta()) return;
  const Tensor phases = imag(diagonals(detach(products)));
  check(!is_nonzero(any(abs(phases) > 1e-2)),
        "{}: in the complex case the vectors are specified up to multiplication by a phase. The specified loss "
        "function depends on this quantity, so it is ill-defined.",
        name);
}

}  // namespace

Tensor lu_factor_gradient(const Tensor& grad, const Tensor& lu, const Tensor& pivots) {
  const int64_t rank = shorter_side(lu);
  const auto square_of = [rank](const Tensor& matrices) { return narrow(narrow(matrices, -2, 0, rank), -1, 0, rank); };
  const Tensor square = square_of(lu);
  const Tensor adjoint = mH(square);
  const auto by_lower = [&](const Tensor& b) { return linalg_solve_triangular(adjoint, b, true, true, true); };
  const auto by_upper = [&](const Tensor& b) { return linalg_solve_triangular(adjoint, b, false, false); };

  // What lies outside the square is the rest of A, solved with one of the square's factors.
  const bool is_wide = lu.size(-1) > rank;
  const int64_t long_dim = is_wide ? -1 : -2;
  const Tensor rest = slice(lu, long_dim, rank);
  const Tensor rest_grad = is_wide ? by_lower(slice(grad, -1, rank)) : by_upper(slice(grad, -2, rank));
  const Tensor square_grad = square_of(grad) + (is_wide ? tril(coefficient_gradient(rest_grad, rest, true), -1)
                                                        : triu(coefficient_gradient(rest_grad, rest, false)));
  const Tensor inner =
      tril(matmul(triu(adjoint, 1), square_grad) + square_grad, -1) + triu(matmul(square_grad, tril(adjoint)));
  const Tensor permuted = cat({by_upper(by_lower(inner)), rest_grad}, long_dim);
  const Tensor order = expand(unsqueeze(_lu_row_order(pivots, lu.size(-2)), -1), lu.sizes());
  return scatter(permuted, -2, order, permuted);
}

Tensors<2> lu_solve_gradients(const Tensor& grad, const Tensor& lu, const Tensor& pivots, const Tensor& solution,
                              bool left, bool adjoint, bool of_matrix) {
  const Tensor grad_b = linalg_lu_solve(lu, pivots, grad, left, !adjoint);
  if (!of_matrix) return {Tensor(), grad_b};
  const Tensor grad_a = coefficient_gradient(grad_b, solution, left);
  const auto [permutation, lower, upper] = lu_unpack(lu, pivots);
  const Tensor product_grad = matmul(mT(permutation), adjoint ? mH(grad_a) : grad_a);
  return {tril(matmul(product_grad, mH(upper)), -1) + triu(matmul(mH(lower), product_grad)), grad_b};
}

Tensors<2> solve_gradients(const Tensor& grad, const Tensor& a, const TensorInfo& b, const Tensor& solution,
                           const Tensor& lu, const Tensor& pivots, bool left, bool of_matrix) {
  const bool vectors = holds_vectors(a, b);
  const auto as_matrices = [vectors](const Tensor& tensor) { return vectors ? unsqueeze(tensor, -1) : tensor; };
  const Tensor grad_b = solve_adjoint(a, lu, pivots, as_matrices(grad), left);
  return {of_matrix ? coefficient_gradient(grad_b, as_matrices(solution), left) : Tensor(),
          vectors ? squeeze(grad_b, -1) : grad_b};
}

Tensors<2> solve_triangular_gradients(const Tensor& grad, const Tensor& a, const Tensor& solution, bool upper,
                                      bool left, bool unitriangular, bool of_matrix) {
  const Tensor grad_b = linalg_solve_triangular(mH(a), grad, !upper, left, unitriangular);
  if (!of_matrix) return {Tensor(), grad_b};
  const Tensor grad_a = coefficient_gradient(grad_b, solution, left);
  const int64_t skipped = unitriangular ? 1 : 0;
  return {upper ? triu(grad_a, skipped) : tril(grad_a, -skipped), grad_b};
}

Tensor determinant_gradient(const Tensor& grad, const Tensor& a, const Tensor& determinant, const Tensor& lu,
                            const Tensor& pivots) {
  if (a.size(-1) == 1) return per_matrix(grad);
  if (!a.is_meta() && is_nonzero(any(determinant == 0)) && is_nonzero(all(isfinite(a)))) {
    return per_matrix(grad) * cofactors_by_svd(a);
  }
  return per_matrix(grad * conj(determinant)) * adjoint_inverse(a, lu, pivots);
}

Tensor log_determinant_gradient(const Tensor& grad_sign, const Tensor& grad_log, const Tensor& a, const Tensor& sign,
                                const Tensor& lu, const Tensor& pivots) {
  Tensor grad = grad_log;
  if (a.is_complex() && grad_sign.defined()) {
    const Tensor turn = imag(grad_sign * conj(sign));
    grad = complex(or_zeros(grad_log, turn), turn);
  }
  return grad.defined() ? per_matrix(grad) * adjoint_inverse(a, lu, pivots) : zeros_like(a);
}

Tensor cholesky_gradient(const Tensor& grad, const Tensor& factor, bool upper) {
  const Tensor lower = upper ? mH(factor) : factor;
  const Tensor half = tril(matmul(mH(lower), upper ? mH(grad) : grad)) * 0.5;
  const Tensor inner = linalg_solve_triangular(mH(lower), half + mH(tril(half, -1)), true);
  return linalg_solve_triangular(lower, inner, false, false);
}

Tensors<2> cholesky_solve_gradients(const Tensor& grad, const Tensor& factor, const Tensor& solution, bool upper,
                                    bool of_matrix) {
  const Tensor grad_b = cholesky_solve(grad, factor, upper);
  if (!of_matrix) return {grad_b, Tensor()};
  const Tensor grad_a = coefficient_gradient(grad_b, solution, true);
  return {grad_b, upper ? matmul(factor, grad_a + mH(grad_a)) : matmul(grad_a + mH(grad_a), factor)};
}

Tensor qr_gradient(const Tensor& grad_q, const Tensor& grad_r, const Tensor& q, const Tensor& r) {
  check(q.dim() > 1,
        "The derivative of linalg.qr depends on Q, which is not computed when mode='r'. Use mode='reduced'");
  check(r.size(-2) <= r.size(-1), "The QR decomposition is not differentiable when mode='complete' and nrows > ncols.");
  // A wide R is a triangle and then Q^H times the rest of A.
  const int64_t rank = r.size(-2);
  const Tensor grad_of_r = or_zeros(grad_r, r);
  const Tensor rest_grad = slice(grad_of_r, -1, rank);
  const Tensor grad_of_q = or_zeros(grad_q, q) + matmul(q, matmul(slice(r, -1, rank), mH(rest_grad)));
  const Tensor triangle = narrow(r, -1, 0, rank);
  const Tensor products = matmul(triangle, mH(narrow(grad_of_r, -1, 0, rank))) - matmul(mH(grad_of_q), q);
  const Tensor below = tril(products, -1);
  const Tensor mirrored = below + mH(below) + diag_embed(real(diagonals(products)));
  return cat(
      {linalg_solve_triangular(mH(triangle), grad_of_q + matmul(q, mirrored), false, false), matmul(q, rest_grad)}, -1);
}

Tensor pseudoinverse_gradient(const Tensor& grad, const Tensor& a, const Tensor& inverse) {
  // Every square intermediate below has the size of the columns, which should be the shorter side.
  if (a.size(-2) < a.size(-1)) return mH(pseudoinverse_gradient(mH(grad), mH(a), mH(inverse)));
  const Tensor adjoint = mH(inverse);
  const Tensor left = matmul(mH(grad), matmul(inverse, adjoint));
  const Tensor right = matmul(inverse, mH(grad));
  return left - matmul(a, matmul(inverse, left)) +
         matmul(adjoint, right - matmul(right, matmul(inverse, a)) - matmul(grad, adjoint));
}

Tensors<2> least_squares_gradients(const Tensor& grad, const Tensor& a, const Tensor& b, double rcond, bool of_matrix) {
  const Tensor inverse = linalg_pinv(a, rcond < 0 ? default_tolerance(a) : rcond, false);
  return {of_matrix ? pseudoinverse_gradient(matmul(grad, mH(b)), a, inverse) : Tensor(), matmul(mH(inverse), grad)};
}

Tensor eigen_gradient(const Tensor& grad_values, const Tensor& grad_vectors, const Tensor& values,
                      const Tensor& vectors, bool hermitian) {
  check(vectors.dim() > 1, "the gradient of eigenvalues needs the eigenvectors, which were not computed");
  const Tensor adjoint = mH(vectors);
  Tensor inner = unsqueeze(or_zeros(grad_values, values), -1) * adjoint;
  if (grad_vectors.defined()) {
    const Tensor products = matmul(adjoint, grad_vectors);
    check_ignores_phase(products, "linalg_eig_backward");
    // The vectors keep their unit length, and if hermitian their right angles.
    const Tensor tangent = hermitian ? (products - mH(products)) * 0.5
                                     : products - matmul(adjoint, vectors) * as_row(real(diagonals(products)));
    inner = inner + matmul((triu(tangent, 1) + tril(tangent, -1)) / conj(gaps(values)), adjoint);
  }
  return hermitian ? matmul(vectors, inner) : linalg_solve(adjoint, inner);
}

Tensor svd_gradient(const Tensor& grad_u, const Tensor& grad_values, const Tensor& grad_vh, const Tensor& u,
                    const Tensor& values, const Tensor& vh) {
  check(u.dim() > 1, "the gradient of singular values needs the singular vectors, which were not computed");
  const int64_t rank = values.size(-1);
  const Tensor left = narrow(u, -1, 0, rank);
  const Tensor right = mH(narrow(vh, -2, 0, rank));
  const Tensor scales = or_zeros(grad_values, values);
  if (!grad_u.defined() && !grad_vh.defined()) return matmul(left * as_row(scales), mH(right));

  const Tensor grad_left = narrow(or_zeros(grad_u, u), -1, 0, rank);
  const Tensor grad_right = mH(narrow(or_zeros(grad_vh, vh), -2, 0, rank));
  const Tensor left_products = matmul(mH(left), grad_left);
  const Tensor right_products = matmul(mH(right), grad_right);
  check_ignores_phase(left_products + right_products, "svd_backward");
  const Tensor left_turn = left_products - mH(left_products);
  const Tensor mixed = left_turn * as_row(values) + unsqueeze(values, -1) * (right_products - mH(right_products));
  const Tensor inner = (triu(mixed, 1) + tril(mixed, -1)) / gaps(values * values) +
                       diag_embed(u.is_complex() ? scales + diagonals(left_turn) / (values * 2) : scales);
  // The longer vectors can also leave the space that they span.
  Tensor half = matmul(left, inner);
  if (grad_u.defined() && left.size(-2) > rank)
    half = half + (grad_left - matmul(left, left_products)) / as_row(values);
  const Tensor grad = matmul(half, mH(right));
  if (!grad_vh.defined() || right.size(-2) == rank) return grad;
  return grad + matmul(left / as_row(values), mH(grad_right - matmul(right, right_products)));
}

// The upper right block of exp([[A, G], [0, A]]) is the derivative of exp at A in the direction G.
Tensor matrix_exponential_gradient(const Tensor& grad, const Tensor& a) {
  const int64_t size = a.size(-1);
  // The block is linear in G, so a large G need not cost the squarings, and the accuracy, that its norm would ask for.
  const Tensor scale = clamp_min(linalg_matrix_norm(detach(grad), 1, {-2, -1}, true), 1);
  const Tensor blocks = cat({cat({mH(a), grad / scale}, -1), cat({zeros_like(a), mH(a)}, -1)}, -2);
  return narrow(narrow(linalg_matrix_exp(blocks), -2, 0, size), -1, size, size) * scale;
}

}  // namespace rush::gradients
