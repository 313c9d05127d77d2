# Linear algebra. The kernels call LAPACK; everything else is made of them and of matrix products.

# LU

- func: linalg_lu_factor_ex(Tensor A, *, bool pivot=True, bool check_errors=False) -> (Tensor LU, Tensor pivots, Tensor info)
  variants: function, out
  shape: lu_factor_shape
  cpu: lu_factor_kernel
  accepts: all
  derivative:
    A: lu_factor_gradient(grad, LU, pivots)

- func: linalg_lu_factor(Tensor A, *, bool pivot=True) -> (Tensor LU, Tensor pivots)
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
  variants: function, out
  composite: unpack_lu

- func: linalg_lu(Tensor A, *, bool pivot=True) -> (Tensor P, Tensor L, Tensor U)
  variants: function, out
  composite: lu_decomposition

- func: linalg_lu_solve(Tensor LU, Tensor pivots, Tensor B, *, bool left=True, bool adjoint=False) -> Tensor
  variants: function, out
  shape: lu_solve_shape
  cpu: lu_solve_kernel
  derivative:
    LU, B: lu_solve_gradients(grad, LU, pivots, result, left, adjoint, grad_input_mask[0])

- func: lu_solve(Tensor self, Tensor LU_data, Tensor LU_pivots) -> Tensor
  variants: function, method, out
  composite: linalg_lu_solve(LU_data, LU_pivots, self)

- func: _linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> (Tensor result, Tensor LU, Tensor pivots, Tensor info)
  primitive: solve_by_lu
  differentiable: result
  derivative:
    A, B: solve_gradients(grad, A, B.info(), result, LU, pivots, left, grad_input_mask[0])

- func: linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> (Tensor result, Tensor info)
  variants: function, out
  composite: solve_with_info

- func: linalg_solve(Tensor A, Tensor B, *, bool left=True) -> Tensor
  variants: function, out
  composite: _linalg_solve_ex(A, B, left, true)[0]

- func: linalg_inv_ex(Tensor A, *, bool check_errors=False) -> (Tensor inverse, Tensor info)
  variants: function, out
  out: inverse
  primitive: invert
  derivative:
    A: -matmul(mH(inverse), matmul(grad, mH(inverse)))

- func: linalg_inv(Tensor A) -> Tensor
  variants: function, out
  composite: linalg_inv_ex(A, true)[0]

- func: inverse(Tensor self) -> Tensor
  variants: function, method, out
  composite: linalg_inv(self)

- func: _linalg_det(Tensor A) -> (Tensor result, Tensor LU, Tensor pivots)
  primitive: determinant
  differentiable: result
  derivative:
    A: determinant_gradient(grad, A, result, LU, pivots)

- func: linalg_det(Tensor A) -> Tensor
  variants: function, out
  composite: _linalg_det(A)[0]

- func: det(Tensor self) -> Tensor
  variants: function, method
  composite: linalg_det(self)

- func: _linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet, Tensor LU, Tensor pivots)
  primitive: signed_log_determinant
  differentiable: sign, logabsdet
  derivative:
    A: log_determinant_gradient(grad0, grad1, A, sign, LU, pivots)

- func: linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet)
  variants: function, out
  composite: sign_and_log_determinant

- func: slogdet(Tensor self) -> (Tensor sign, Tensor logabsdet)
  variants: function, method, out
  composite: linalg_slogdet(self)

- func: logdet(Tensor self) -> Tensor
  variants: function, method
  composite: log_determinant

# Triangular and Hermitian systems

- func: linalg_solve_triangular(Tensor self, Tensor B, *, bool upper, bool left=True, bool unitriangular=False) -> Tensor
  variants: function, out
  shape: solve_triangular_shape
  cpu: solve_triangular_kernel
  derivative:
    self, B: solve_triangular_gradients(grad, self, result, upper, left, unitriangular, grad_input_mask[0])

- func: triangular_solve(Tensor self, Tensor A, bool upper=True, bool transpose=False, bool unitriangular=False) -> (Tensor solution, Tensor cloned_coefficient)
  variants: function, method, out
  out: X(X, M)
  composite: solve_triangular_and_clone

- func: linalg_cholesky_ex(Tensor self, *, bool upper=False, bool check_errors=False) -> (Tensor L, Tensor info)
  variants: function, out
  out: L
  shape: cholesky_shape
  cpu: cholesky_kernel
  accepts: all
  derivative:
    self: cholesky_gradient(grad, L, upper)

- func: linalg_cholesky(Tensor self, *, bool upper=False) -> Tensor
  variants: function, out
  composite: linalg_cholesky_ex(self, upper, true)[0]

- func: cholesky(Tensor self, bool upper=False) -> Tensor
  variants: function, method, out
  composite: linalg_cholesky(self, upper)

- func: cholesky_solve(Tensor self, Tensor input2, bool upper=False) -> Tensor
  variants: function, method, out
  primitive: solve_by_cholesky
  derivative:
    self, input2: cholesky_solve_gradients(grad, input2, result, upper, grad_input_mask[1])

- func: cholesky_inverse(Tensor self, bool upper=False) -> Tensor
  variants: function, method, out
  composite: invert_by_cholesky

- func: linalg_ldl_factor_ex(Tensor self, *, bool hermitian=False, bool check_errors=False) -> (Tensor LD, Tensor pivots, Tensor info)
  variants: function, out
  shape: ldl_factor_shape
  cpu: ldl_factor_kernel
  accepts: all

- func: linalg_ldl_factor(Tensor self, *, bool hermitian=False) -> (Tensor LD, Tensor pivots)
  variants: function, out
  composite: without_info(linalg_ldl_factor_ex(self, hermitian, true))

- func: linalg_ldl_solve(Tensor LD, Tensor pivots, Tensor B, *, bool hermitian=False) -> Tensor
  variants: function, out
  shape: ldl_solve_shape
  cpu: ldl_solve_kernel

# QR and least squares

- func: linalg_qr(Tensor A, str mode="reduced") -> (Tensor Q, Tensor R)
  variants: function, out
  shape: qr_shape
  cpu: qr_kernel
  accepts: all
  derivative:
    A: qr_gradient(grad0, grad1, Q, R)

- func: qr(Tensor self, bool some=True) -> (Tensor Q, Tensor R)
  variants: function, method, out
  out: Q
  composite: 'linalg_qr(self, some ? "reduced" : "complete")'

- func: geqrf(Tensor self) -> (Tensor a, Tensor tau)
  variants: function, method, out
  out: a
  shape: reflectors_shape
  cpu: reflectors_kernel
  accepts: all

- func: linalg_householder_product(Tensor input, Tensor tau) -> Tensor
  variants: function, out
  composite: multiply_reflectors

- func: orgqr(Tensor self, Tensor input2) -> Tensor
  variants: function, method, out
  composite: linalg_householder_product(self, input2)

- func: ormqr(Tensor self, Tensor input2, Tensor input3, bool left=True, bool transpose=False) -> Tensor
  variants: function, method, out
  composite: apply_reflectors

- func: linalg_lstsq(Tensor self, Tensor b, float? rcond=None, *, str? driver=None) -> (Tensor solution, Tensor residuals, Tensor rank, Tensor singular_values)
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
  variants: function, out
  out: eigvals(eigvals, eigvecs)
  composite: _linalg_eigh(self, UPLO, true)

- func: linalg_eigvalsh(Tensor self, str UPLO="L") -> Tensor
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
  variants: function, out
  composite: _linalg_eig(self, true)

- func: linalg_eigvals(Tensor self) -> Tensor
  variants: function, out
  composite: _linalg_eig(self, is_differentiated(self))[0]

- func: _linalg_svd(Tensor A, bool full_matrices=False, bool compute_uv=True, *, str? driver=None) -> (Tensor U, Tensor S, Tensor Vh)
  shape: svd_shape
  cpu: svd_kernel
  accepts: all
  derivative:
    A: svd_gradient(grad0, grad1, grad2, U, S, Vh)

- func: linalg_svd(Tensor A, bool full_matrices=True, *, str? driver=None) -> (Tensor U, Tensor S, Tensor Vh)
  variants: function, out
  out: U
  composite: _linalg_svd(A, full_matrices, true, driver)

- func: linalg_svdvals(Tensor A, *, str? driver=None) -> Tensor
  variants: function, out
  composite: _linalg_svd(A, false, is_differentiated(A), driver)[1]

- func: svd(Tensor self, bool some=True, bool compute_uv=True) -> (Tensor U, Tensor S, Tensor V)
  variants: function, method, out
  out: U
  composite: svd_with_v

- func: linalg_pinv.atol_rtol_tensor(Tensor self, *, Tensor? atol=None, Tensor? rtol=None, bool hermitian=False) -> Tensor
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
  variants: function, method
  composite: linalg_pinv(self, rcond, false)

- func: linalg_matrix_rank.atol_rtol_tensor(Tensor input, *, Tensor? atol=None, Tensor? rtol=None, bool hermitian=False) -> Tensor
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
  variants: function, out
  composite: numbered_matrix_norm

- func: linalg_matrix_norm.str_ord(Tensor self, str ord="fro", int[] dim=[-2, -1], bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  variants: function, out
  composite: named_matrix_norm

- func: linalg_norm(Tensor self, Scalar? ord=None, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  variants: function, out
  composite: vector_or_matrix_norm

- func: linalg_norm.ord_str(Tensor self, str ord, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  variants: function, out
  composite: named_norm

- func: linalg_cond(Tensor self, Scalar? p=None) -> Tensor
  variants: function, out
  composite: numbered_condition

- func: linalg_cond.p_str(Tensor self, str p) -> Tensor
  variants: function, out
  composite: named_condition

# Functions of matrices, and other products

- func: linalg_matrix_exp(Tensor self) -> Tensor
  variants: function, out
  primitive: exponential_of_matrices
  widen: true
  derivative:
    self: matrix_exponential_gradient(grad, self)

- func: matrix_exp(Tensor self) -> Tensor
  variants: function, method
  composite: linalg_matrix_exp(self)

- func: linalg_matrix_power(Tensor self, int n) -> Tensor
  variants: function, out
  composite: power_of_matrices

- func: matrix_power(Tensor self, int n) -> Tensor
  variants: function, method, out
  composite: linalg_matrix_power(self, n)

- func: linalg_multi_dot(Tensor[] tensors) -> Tensor
  variants: function, out
  composite: multiply_chain

- func: chain_matmul(Tensor[] matrices) -> Tensor
  variants: function, out
  composite: multiply_matrix_chain

- func: linalg_tensorinv(Tensor self, int ind=2) -> Tensor
  variants: function, out
  composite: invert_tensor

- func: linalg_tensorsolve(Tensor self, Tensor other, int[]? dims=None) -> Tensor
  variants: function, out
  composite: solve_tensor

- func: linalg_vecdot(Tensor x, Tensor y, *, int dim=-1) -> Tensor
  variants: function, out
  composite: dot_products
  widen: true

- func: linalg_cross(Tensor self, Tensor other, *, int dim=-1) -> Tensor
  variants: function, out
  composite: cross_products
  widen: true

- func: cross(Tensor self, Tensor other, int? dim=None) -> Tensor
  variants: function, method, out
  composite: cross_products_along_first_triple

- func: linalg_vander(Tensor x, *, SymInt? N=None) -> Tensor
  composite: rising_powers

- func: vander(Tensor x, int? N=None, bool increasing=False) -> Tensor
  composite: vandermonde

# Distances between rows

- func: cdist(Tensor x1, Tensor x2, float p=2.0, int? compute_mode=None) -> Tensor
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
  composite: _pdist_forward(self, p)

- func: _pdist_forward(Tensor self, float p=2.0) -> Tensor
  variants: none
  shape: pdist_shape
  cpu: pdist_kernel
  contiguous: self
  widen: true
  derivative:
    self: pair_distance_gradient(grad, self, result, p)
