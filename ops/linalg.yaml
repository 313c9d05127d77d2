# Linear algebra. The kernels call LAPACK; everything else is made of them and of matrix products.

# LU

- func: linalg_lu_factor_ex(Tensor A, *, bool pivot=True, bool check_errors=False) -> (Tensor LU, Tensor pivots, Tensor info)
  doc: Like `lu_factor`, but returns a code for each matrix instead of raising.
  variants: function, out
  shape: lu_factor_shape
  cpu: lu_factor_kernel
  accepts: all
  derivative:
    A: lu_factor_gradient(grad, LU, pivots)

- func: linalg_lu_factor(Tensor A, *, bool pivot=True) -> (Tensor LU, Tensor pivots)
  doc: The LU factors of each matrix, packed into one, and the pivots.
  variants: function, out
  composite: without_info(linalg_lu_factor_ex(A, pivot, true))

- func: _lu_with_info(Tensor self, bool pivot=True, bool check_errors=True) -> (Tensor LU, Tensor pivots, Tensor info)
  composite: linalg_lu_factor_ex(self, pivot, false)

# For each row of L @ U, the row of the factored matrix that it is.
- func: _lu_row_order(Tensor pivots, int rows) -> Tensor
  variants: none
  shape: row_order_shape
  cpu: row_order_kernel
  contiguous: pivots

- func: lu_unpack(Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, bool unpack_pivots=True) -> (Tensor P, Tensor L, Tensor U)
  doc: The matrices P, L and U, from packed factors and pivots.
  variants: function, out
  composite: unpack_lu

- func: linalg_lu(Tensor A, *, bool pivot=True) -> (Tensor P, Tensor L, Tensor U)
  doc: Factors each matrix as P @ L @ U.
  variants: function, out
  composite: lu_decomposition

- func: linalg_lu_solve(Tensor LU, Tensor pivots, Tensor B, *, bool left=True, bool adjoint=False) -> Tensor
  doc: Solves A @ X = B, given the results of `lu_factor(A)`.
  variants: function, out
  shape: lu_solve_shape
  cpu: lu_solve_kernel
  derivative:
    LU, B: lu_solve_gradients(grad, LU, pivots, result, left, adjoint, grad_input_mask[0])

- func: lu_solve(Tensor self, Tensor LU_data, Tensor LU_pivots) -> Tensor
  doc: The older spelling of `linalg.lu_solve`.
  variants: function, method, out
  composite: linalg_lu_solve(LU_data, LU_pivots, self)

- func: _linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> (Tensor result, Tensor LU, Tensor pivots, Tensor info)
  primitive: solve_by_lu
  differentiable: result
  derivative:
    A, B: solve_gradients(grad, A, B.info(), result, LU, pivots, left, grad_input_mask[0])

- func: linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> (Tensor result, Tensor info)
  doc: Like `solve`, but returns a code for each matrix instead of raising.
  variants: function, out
  composite: solve_with_info

- func: linalg_solve(Tensor A, Tensor B, *, bool left=True) -> Tensor
  doc: The X for which A @ X = B, or X @ A = B without `left`.
  variants: function, out
  composite: _linalg_solve_ex(A, B, left, true)[0]

- func: linalg_inv_ex(Tensor A, *, bool check_errors=False) -> (Tensor inverse, Tensor info)
  doc: Like `inv`, but returns a code for each matrix instead of raising.
  variants: function, out
  out: inverse
  primitive: invert
  derivative:
    A: -matmul(mH(inverse), matmul(grad, mH(inverse)))

- func: linalg_inv(Tensor A) -> Tensor
  doc: The inverse of each square matrix.
  variants: function, out
  composite: linalg_inv_ex(A, true)[0]

- func: inverse(Tensor self) -> Tensor
  doc: The inverse of each square matrix.
  variants: function, method, out
  composite: linalg_inv(self)

- func: _linalg_det(Tensor A) -> (Tensor result, Tensor LU, Tensor pivots)
  primitive: determinant
  differentiable: result
  derivative:
    A: determinant_gradient(grad, A, result, LU, pivots)

- func: linalg_det(Tensor A) -> Tensor
  doc: The determinant of each square matrix.
  variants: function, out
  composite: _linalg_det(A)[0]

- func: det(Tensor self) -> Tensor
  doc: The determinant of each square matrix.
  variants: function, method
  composite: linalg_det(self)

- func: _linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet, Tensor LU, Tensor pivots)
  primitive: signed_log_determinant
  differentiable: sign, logabsdet
  derivative:
    A: log_determinant_gradient(grad0, grad1, A, sign, LU, pivots)

- func: linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet)
  doc: The sign of each determinant, and the logarithm of its magnitude.
  variants: function, out
  composite: sign_and_log_determinant

- func: slogdet(Tensor self) -> (Tensor sign, Tensor logabsdet)
  doc: The sign of each determinant, and the logarithm of its magnitude.
  variants: function, method, out
  composite: linalg_slogdet(self)

- func: logdet(Tensor self) -> Tensor
  doc: The logarithm of each determinant, which is NaN for a negative one.
  variants: function, method
  composite: log_determinant

# Triangular and Hermitian systems

- func: linalg_solve_triangular(Tensor self, Tensor B, *, bool upper, bool left=True, bool unitriangular=False) -> Tensor
  doc: Solves A @ X = B, reading only one triangle of A.
  variants: function, out
  shape: solve_triangular_shape
  cpu: solve_triangular_kernel
  derivative:
    self, B: solve_triangular_gradients(grad, self, result, upper, left, unitriangular, grad_input_mask[0])

- func: triangular_solve(Tensor self, Tensor A, bool upper=True, bool transpose=False, bool unitriangular=False) -> (Tensor solution, Tensor cloned_coefficient)
  doc: The older spelling of `linalg.solve_triangular`, with the right-hand side first.
  variants: function, method, out
  out: X(X, M)
  composite: solve_triangular_and_clone

- func: linalg_cholesky_ex(Tensor self, *, bool upper=False, bool check_errors=False) -> (Tensor L, Tensor info)
  doc: Like `cholesky`, but returns a code for each matrix instead of raising.
  variants: function, out
  out: L
  shape: cholesky_shape
  cpu: cholesky_kernel
  accepts: all
  derivative:
    self: cholesky_gradient(grad, L, upper)

- func: linalg_cholesky(Tensor self, *, bool upper=False) -> Tensor
  doc: The lower triangular L for which L @ L.mH is the positive-definite input.
  variants: function, out
  composite: linalg_cholesky_ex(self, upper, true)[0]

- func: cholesky(Tensor self, bool upper=False) -> Tensor
  doc: The older spelling of `linalg.cholesky`.
  variants: function, method, out
  composite: linalg_cholesky(self, upper)

- func: cholesky_solve(Tensor self, Tensor input2, bool upper=False) -> Tensor
  doc: Solves A @ X = B, given B and the Cholesky factor of A.
  variants: function, method, out
  primitive: solve_by_cholesky
  derivative:
    self, input2: cholesky_solve_gradients(grad, input2, result, upper, grad_input_mask[1])

- func: cholesky_inverse(Tensor self, bool upper=False) -> Tensor
  doc: The inverse of the matrix that has this Cholesky factor.
  variants: function, method, out
  composite: invert_by_cholesky

- func: linalg_ldl_factor_ex(Tensor self, *, bool hermitian=False, bool check_errors=False) -> (Tensor LD, Tensor pivots, Tensor info)
  doc: Like `ldl_factor`, but returns a code for each matrix instead of raising.
  variants: function, out
  shape: ldl_factor_shape
  cpu: ldl_factor_kernel
  accepts: all

- func: linalg_ldl_factor(Tensor self, *, bool hermitian=False) -> (Tensor LD, Tensor pivots)
  doc: The packed LDL factors and the pivots of each symmetric or Hermitian matrix.
  variants: function, out
  composite: without_info(linalg_ldl_factor_ex(self, hermitian, true))

- func: linalg_ldl_solve(Tensor LD, Tensor pivots, Tensor B, *, bool hermitian=False) -> Tensor
  doc: Solves A @ X = B, given the results of `ldl_factor(A)`.
  variants: function, out
  shape: ldl_solve_shape
  cpu: ldl_solve_kernel

# QR and least squares

- func: linalg_qr(Tensor A, str mode="reduced") -> (Tensor Q, Tensor R)
  doc: Factors each matrix into a Q with orthonormal columns and an upper triangular R.
  variants: function, out
  shape: qr_shape
  cpu: qr_kernel
  accepts: all
  derivative:
    A: qr_gradient(grad0, grad1, Q, R)

- func: qr(Tensor self, bool some=True) -> (Tensor Q, Tensor R)
  doc: The older spelling of `linalg.qr`.
  variants: function, method, out
  out: Q
  composite: 'linalg_qr(self, some ? "reduced" : "complete")'

- func: geqrf(Tensor self) -> (Tensor a, Tensor tau)
  doc: The QR factors in LAPACK's form, with Q as Householder reflections.
  variants: function, method, out
  out: a
  shape: reflectors_shape
  cpu: reflectors_kernel
  accepts: all

- func: linalg_householder_product(Tensor input, Tensor tau) -> Tensor
  doc: The Q that Householder reflections from `geqrf` stand for.
  variants: function, out
  composite: multiply_reflectors

- func: orgqr(Tensor self, Tensor input2) -> Tensor
  doc: The older spelling of `linalg.householder_product`.
  variants: function, method, out
  composite: linalg_householder_product(self, input2)

- func: ormqr(Tensor self, Tensor input2, Tensor input3, bool left=True, bool transpose=False) -> Tensor
  doc: Multiplies a matrix by the Q that the results of `geqrf` stand for.
  variants: function, method, out
  composite: apply_reflectors

- func: linalg_lstsq(Tensor self, Tensor b, float? rcond=None, *, str? driver=None) -> (Tensor solution, Tensor residuals, Tensor rank, Tensor singular_values)
  doc: The X that brings A @ X nearest to B, with residuals, rank and singular values where the driver has them.
  variants: function, out
  composite: least_squares

# Both have the same batches. A result that the driver does not compute has no elements.
- func: _linalg_lstsq(Tensor self, Tensor b, float rcond, str driver) -> (Tensor solution, Tensor rank, Tensor singular_values)
  variants: none
  shape: least_squares_shape
  cpu: least_squares_kernel
  accepts: all
  differentiable: solution
  derivative:
    self, b: least_squares_gradients(grad, self, b, rcond, grad_input_mask[0])

# Eigenvalues and singular values. Their gradients are made of the vectors.

- func: _linalg_eigh(Tensor A, str UPLO="L", bool compute_v=True) -> (Tensor eigenvalues, Tensor eigenvectors)
  shape: hermitian_eigen_shape
  cpu: hermitian_eigen_kernel
  accepts: all
  derivative:
    A: eigen_gradient(grad0, grad1, eigenvalues, eigenvectors, true)

- func: linalg_eigh(Tensor self, str UPLO="L") -> (Tensor eigenvalues, Tensor eigenvectors)
  doc: The ascending eigenvalues and the eigenvectors of each symmetric or Hermitian matrix.
  variants: function, out
  out: eigvals(eigvals, eigvecs)
  composite: _linalg_eigh(self, UPLO, true)

- func: linalg_eigvalsh(Tensor self, str UPLO="L") -> Tensor
  doc: The ascending eigenvalues of each symmetric or Hermitian matrix.
  variants: function, out
  composite: _linalg_eigh(self, UPLO, is_differentiated(self))[0]

- func: _linalg_eig(Tensor self, bool compute_v) -> (Tensor eigenvalues, Tensor eigenvectors)
  variants: none
  shape: eigen_shape
  cpu: eigen_kernel
  accepts: all
  derivative:
    self: eigen_gradient(grad0, grad1, eigenvalues, eigenvectors, false)

- func: linalg_eig(Tensor self) -> (Tensor eigenvalues, Tensor eigenvectors)
  doc: The complex eigenvalues and eigenvectors of each square matrix.
  variants: function, out
  composite: _linalg_eig(self, true)

- func: linalg_eigvals(Tensor self) -> Tensor
  doc: The complex eigenvalues of each square matrix.
  variants: function, out
  composite: _linalg_eig(self, is_differentiated(self))[0]

- func: _linalg_svd(Tensor A, bool full_matrices=False, bool compute_uv=True, *, str? driver=None) -> (Tensor U, Tensor S, Tensor Vh)
  shape: svd_shape
  cpu: svd_kernel
  accepts: all
  derivative:
    A: svd_gradient(grad0, grad1, grad2, U, S, Vh)

- func: linalg_svd(Tensor A, bool full_matrices=True, *, str? driver=None) -> (Tensor U, Tensor S, Tensor Vh)
  doc: Factors each matrix as U @ diag(S) @ Vh, with S descending.
  variants: function, out
  out: U
  composite: _linalg_svd(A, full_matrices, true, driver)

- func: linalg_svdvals(Tensor A, *, str? driver=None) -> Tensor
  doc: The singular values of each matrix, descending.
  variants: function, out
  composite: _linalg_svd(A, false, is_differentiated(A), driver)[1]

- func: svd(Tensor self, bool some=True, bool compute_uv=True) -> (Tensor U, Tensor S, Tensor V)
  doc: The older spelling of `linalg.svd`, which returns V rather than Vh.
  variants: function, method, out
  out: U
  composite: svd_with_v

- func: linalg_pinv.atol_rtol_tensor(Tensor self, *, Tensor? atol=None, Tensor? rtol=None, bool hermitian=False) -> Tensor
  doc: The Moore-Penrose pseudo-inverse of each matrix.
  variants: function, out
  primitive: pseudoinverse
  derivative:
    self: pseudoinverse_gradient(grad, self, result)
    atol: none
    rtol: none

- func: linalg_pinv.atol_rtol_float(Tensor self, *, float? atol=None, float? rtol=None, bool hermitian=False) -> Tensor
  variants: function, out
  composite: linalg_pinv(self, tolerance(atol, self), tolerance(rtol, self), hermitian)

- func: linalg_pinv(Tensor self, float rcond, bool hermitian=False) -> Tensor
  variants: function, out
  composite: linalg_pinv(self, Tensor(), tolerance(rcond, self), hermitian)

- func: linalg_pinv.rcond_tensor(Tensor self, Tensor rcond, bool hermitian=False) -> Tensor
  variants: function, out
  out: out_rcond_tensor
  composite: linalg_pinv(self, Tensor(), rcond, hermitian)

- func: pinverse(Tensor self, float rcond=1e-15) -> Tensor
  doc: The Moore-Penrose pseudo-inverse of each matrix.
  variants: function, method
  composite: linalg_pinv(self, rcond, false)

- func: linalg_matrix_rank.atol_rtol_tensor(Tensor input, *, Tensor? atol=None, Tensor? rtol=None, bool hermitian=False) -> Tensor
  doc: How many singular values of each matrix are above the tolerance.
  variants: function, out
  composite: numerical_rank

- func: linalg_matrix_rank.atol_rtol_float(Tensor self, *, float? atol=None, float? rtol=None, bool hermitian=False) -> Tensor
  variants: function, out
  composite: linalg_matrix_rank(self, tolerance(atol, self), tolerance(rtol, self), hermitian)

- func: linalg_matrix_rank(Tensor self, float tol, bool hermitian=False) -> Tensor
  variants: function, out
  composite: linalg_matrix_rank(self, tolerance(tol, self), tolerance(0, self), hermitian)

- func: linalg_matrix_rank.tol_tensor(Tensor input, Tensor tol, bool hermitian=False) -> Tensor
  variants: function, out
  out: out_tol_tensor
  composite: linalg_matrix_rank(input, tol, tolerance(0, input), hermitian)

# Norms

- func: linalg_matrix_norm(Tensor self, Scalar ord, int[] dim=[-2, -1], bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  doc: A norm of each matrix, by default Frobenius's.
  variants: function, out
  composite: numbered_matrix_norm

- func: linalg_matrix_norm.str_ord(Tensor self, str ord="fro", int[] dim=[-2, -1], bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  variants: function, out
  composite: named_matrix_norm

- func: linalg_norm(Tensor self, Scalar? ord=None, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  doc: A vector norm over one dimension, or a matrix norm over two.
  variants: function, out
  composite: vector_or_matrix_norm

- func: linalg_norm.ord_str(Tensor self, str ord, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  variants: function, out
  composite: named_norm

- func: linalg_cond(Tensor self, Scalar? p=None) -> Tensor
  doc: The condition number of each matrix, in the norm `p`.
  variants: function, out
  composite: numbered_condition

- func: linalg_cond.p_str(Tensor self, str p) -> Tensor
  variants: function, out
  composite: named_condition

# Functions of matrices, and other products

- func: linalg_matrix_exp(Tensor self) -> Tensor
  doc: The exponential of each square matrix.
  variants: function, out
  primitive: exponential_of_matrices
  widen: true
  derivative:
    self: matrix_exponential_gradient(grad, self)

- func: matrix_exp(Tensor self) -> Tensor
  doc: The exponential of each square matrix.
  variants: function, method
  composite: linalg_matrix_exp(self)

- func: linalg_matrix_power(Tensor self, int n) -> Tensor
  doc: Each square matrix to the integer power `n`.
  variants: function, out
  composite: power_of_matrices

- func: matrix_power(Tensor self, int n) -> Tensor
  doc: Each square matrix to the integer power `n`.
  variants: function, method, out
  composite: linalg_matrix_power(self, n)

- func: linalg_multi_dot(Tensor[] tensors) -> Tensor
  doc: The product of several matrices, in the cheapest order.
  variants: function, out
  composite: multiply_chain

- func: chain_matmul(Tensor[] matrices) -> Tensor
  doc: The older spelling of `linalg.multi_dot`.
  variants: function, out
  composite: multiply_matrix_chain

- func: linalg_tensorinv(Tensor self, int ind=2) -> Tensor
  doc: The inverse with respect to `tensordot` over `ind` dimensions.
  variants: function, out
  composite: invert_tensor

- func: linalg_tensorsolve(Tensor self, Tensor other, int[]? dims=None) -> Tensor
  doc: The X whose `tensordot` with the input, over all of its dimensions, is `other`.
  variants: function, out
  composite: solve_tensor

- func: linalg_vecdot(Tensor x, Tensor y, *, int dim=-1) -> Tensor
  doc: The dot products along `dim`, with `x` conjugated.
  variants: function, out
  composite: dot_products
  widen: true

- func: linalg_cross(Tensor self, Tensor other, *, int dim=-1) -> Tensor
  doc: The cross products of vectors of three elements.
  variants: function, out
  composite: cross_products
  widen: true

- func: cross(Tensor self, Tensor other, int? dim=None) -> Tensor
  doc: The cross products along `dim`, by default the first dimension of size 3.
  variants: function, method, out
  composite: cross_products_along_first_triple

- func: linalg_vander(Tensor x, *, SymInt? N=None) -> Tensor
  doc: The powers 0 to N - 1 of each element, as a row.
  composite: rising_powers

- func: vander(Tensor x, int? N=None, bool increasing=False) -> Tensor
  doc: The powers N - 1 down to 0 of each element, as a row.
  composite: vandermonde

# Distances between rows

- func: cdist(Tensor x1, Tensor x2, float p=2.0, int? compute_mode=None) -> Tensor
  doc: The p-norm distance from each row of `x1` to each row of `x2`.
  composite: distances_between
  widen: true

- func: _cdist_forward(Tensor x1, Tensor x2, float p, int? compute_mode) -> Tensor
  variants: none
  shape: cdist_shape
  cpu: cdist_kernel
  widen: true
  derivative:
    x1: distance_gradient(grad, x1, x2, result, p)
    x2: distance_gradient(mT(grad), x2, x1, mT(result), p)

- func: _euclidean_dist(Tensor x1, Tensor x2) -> Tensor
  primitive: distances_by_products
  derivative:
    x1: euclidean_distance_gradient(grad, x1, x2, result)
    x2: euclidean_distance_gradient(mT(grad), x2, x1, mT(result))

- func: pdist(Tensor self, float p=2.0) -> Tensor
  doc: The p-norm distance between each pair of rows, as a vector.
  composite: _pdist_forward(self, p)

- func: _pdist_forward(Tensor self, float p=2.0) -> Tensor
  variants: none
  shape: pdist_shape
  cpu: pdist_kernel
  contiguous: self
  widen: true
  derivative:
    self: pair_distance_gradient(grad, self, result, p)
