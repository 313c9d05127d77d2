// Factorisations and solvers: their checks, their shapes, and those that are made of others.

#include "rush/ops/linalg.h"

#include <algorithm>
#include <limits>

#include "rush/api.h"
#include "rush/impl/linalg.h"
#include "rush/ops/arithmetic.h"

namespace rush {
namespace linalg {

void check_matrices(std::string_view name, const Tensor& tensor, const char* argument) {
  check(tensor.dim() >= 2, "{}: The input tensor {} must have at least 2 dimensions, but has shape {}", name, argument,
        tensor.sizes());
}

void check_square(std::string_view name, const Tensor& tensor, const char* argument) {
  check_matrices(name, tensor, argument);
  check(tensor.size(-2) == tensor.size(-1), "{}: {} must be batches of square matrices, but they are {} by {} matrices",
        name, argument, tensor.size(-2), tensor.size(-1));
}

void check_inexact(std::string_view name, DType dtype, bool allows_half) {
  check(is_floating_or_complex(dtype), "{}: Expected a floating point or complex tensor as input. Got {}", name, dtype);
  check(allows_half || dtype == compute_dtype(dtype), "{}: Low precision dtypes not supported. Got {}", name, dtype);
}

void check_info(const Tensor& info, std::string_view name) {
  if (info.is_meta() || !is_nonzero(any(info))) return;
  const Tensor codes = flatten(info);
  const int64_t first = item(argmax(to(codes != 0, DType::Int32))).to_int();
  const int64_t code = item(select(codes, 0, first)).to_int();
  const std::string where = info.dim() == 0 ? format("{}:", name) : format("{}: (Batch element {}):", name, first);
  if (name.ends_with("lu_factor")) {
    fail(
        "{0} U[{1},{1}] is zero and using it on lu_solve would result in a division by zero. linalg.lu() and "
        "linalg.lu_factor_ex() factor such a matrix all the same",
        where, code);
  }
  const char* reason = name.ends_with("inv") || name.ends_with("inverse")
                           ? "{} The diagonal element {} is zero, the inversion could not be completed because the "
                             "input matrix is singular."
                       : name.ends_with("solve") || name.ends_with("ldl_factor")
                           ? "{} The solver failed because the input matrix is singular."
                       : name.ends_with("cholesky")
                           ? "{} The factorization could not be completed because the input is not "
                             "positive-definite (the leading minor of order {} is not positive-definite)."
                       : name.ends_with("gels")
                           ? "{} The least squares solution could not be computed because the input matrix does not "
                             "have full rank (error code: {})."
                           : "{} The algorithm failed to converge because the input matrix is ill-conditioned or has "
                             "too many repeated values (error code: {}).";
  throw LinAlgError(format(reason, where, code));
}

Dims batch_sizes(const Tensor& matrices, IntSpan trailing) {
  Dims sizes(matrices.sizes().drop_last(2));
  sizes.append(trailing);
  return sizes;
}

Tensor identity_like(const Tensor& matrices, int64_t rows, int64_t columns) {
  return expand(eye(rows, columns, matrices.options()), batch_sizes(matrices, {rows, columns}));
}

Tensor diagonals(const Tensor& matrices) { return diagonal(matrices, 0, -2, -1); }

Tensor per_matrix(const Tensor& numbers) { return unsqueeze(unsqueeze(numbers, -1), -1); }

double default_tolerance(const Tensor& matrices) {
  const bool is_double = real_dtype(matrices.dtype()) == DType::Float64;
  return (is_double ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon()) *
         static_cast<double>(std::max(matrices.size(-2), matrices.size(-1)));
}

}  // namespace linalg

using namespace linalg;  // NOLINT(google-build-using-namespace)

namespace {

TensorSpec column_major(IntSpan sizes, DType dtype) {
  Dims order;
  for (int64_t d = sizes.size() - 1; d >= 0; --d) order.push_back(d);
  std::swap(order[0], order[1]);
  return TensorSpec::with_layout(Layout::packed_in_order(sizes, order), dtype);
}

TensorSpec infos_for(const Tensor& matrices) { return {batch_sizes(matrices), DType::Int32}; }
TensorSpec left_out(DType dtype) { return {Dims{0}, dtype}; }

void check_factorable(std::string_view name, const Tensor& a, bool must_be_square) {
  (must_be_square ? check_square : check_matrices)(name, a, "A");
  check_inexact(name, a.dtype());
}

/// The sizes of X in A X = B, or in X A = B.
Dims solution_sizes(std::string_view name, const Tensor& a, const Tensor& b, bool left) {
  check_factorable(name, a, true);
  check_matrices(name, b, "B");
  check(a.dtype() == b.dtype(),
        "{}: Expected A and B to have the same dtype, but found A of type {} and B of type {} instead", name, a.dtype(),
        b.dtype());
  check(a.size(-1) == b.size(left ? -2 : -1),
        "{}: Incompatible shapes of A and B for the equation {} ({}x{} and {}x{})", name, left ? "AX = B" : "XA = B",
        a.size(-2), a.size(-1), b.size(-2), b.size(-1));
  Dims sizes = broadcast_sizes(a.sizes().drop_last(2), b.sizes().drop_last(2));
  sizes.append(b.sizes().last(2));
  return sizes;
}

void check_pivots(std::string_view name, const Tensor& pivots, const Tensor& factors) {
  const Dims sizes = batch_sizes(factors, {shorter_side(factors)});
  check(pivots.sizes() == sizes, "{}: Expected the pivots of factors of shape {} to have shape {}, but got {}", name,
        factors.sizes(), IntSpan(sizes), pivots.sizes());
}

/// The diagonal of U, with the signs that the row exchanges give the determinant.
Tensor signed_diagonal(const Tensor& lu, const Tensor& pivots) {
  const Tensor diagonal = diagonals(lu);
  return where(pivots == arange(1, lu.size(-1) + 1, 1, pivots.options()), diagonal, -diagonal);
}

/// H1 H2 ... Hk = I - V T V^H, where V holds the reflectors' vectors. This is V and T V^H.
Tensors<2> compact_reflectors(std::string_view name, const Tensor& packed, const Tensor& tau) {
  check_factorable(name, packed, false);
  check(tau.dim() == packed.dim() - 1 && tau.sizes().drop_last(1) == packed.sizes().drop_last(2),
        "{}: Expected tau to have one dimension less than input and the same batches, but got shapes {} and {}", name,
        tau.sizes(), packed.sizes());
  check(tau.size(-1) <= shorter_side(packed),
        "{}: input.shape[-1] must be greater than or equal to tau.shape[-1], but got shapes {} and {}", name,
        packed.sizes(), tau.sizes());
  check(tau.dtype() == packed.dtype(), "{}: tau dtype {} does not match input dtype {}", name, tau.dtype(),
        packed.dtype());
  const int64_t count = tau.size(-1);
  const Tensor vectors = tril(narrow(packed, -1, 0, count), -1) + eye(packed.size(-2), count, packed.options());
  // T is the inverse of (I + tau * the strict upper triangle of V^H V), times tau. This form allows a tau of zero.
  const Tensor scaled = unsqueeze(tau, -1) * mH(vectors);
  return {vectors, linalg_solve_triangular(matmul(scaled, vectors), scaled, true, true, true)};
}

/// Below this, one of `magnitudes` counts as zero.
Tensor cutoff(std::string_view name, const Tensor& matrices, const Tensor& magnitudes, const Tensor& atol,
              const Tensor& rtol) {
  for (const Tensor* given : {&atol, &rtol}) {
    check(!given->defined() || !given->is_complex(), "{}: tolerances of complex type are not supported", name);
  }
  const Tensor largest = magnitudes.size(-1) == 0 ? sum(magnitudes, {-1}) : amax(magnitudes, {-1});
  const Tensor rounding = largest * default_tolerance(matrices);
  if (!atol.defined()) return unsqueeze(rtol.defined() ? largest * rtol : rounding, -1);
  return unsqueeze(rtol.defined() ? maximum(atol, largest * rtol) : where(atol > 0, atol, rounding), -1);
}

}  // namespace

namespace impl {

TensorSpecs<3> lu_factor_shape(const Tensor& a, bool pivot, bool /*check_errors*/) {
  check_factorable("linalg.lu_factor", a, false);
  check(pivot || !a.device().is_cpu(), "linalg.lu_factor: LU without pivoting is not implemented on the CPU");
  return {column_major(a.sizes(), a.dtype()), {batch_sizes(a, {shorter_side(a)}), DType::Int32}, infos_for(a)};
}

TensorSpec row_order_shape(const Tensor& pivots, int64_t rows) {
  check(pivots.dtype() == DType::Int32 && pivots.dim() > 0 && pivots.size(-1) <= rows,
        "expected int32 pivots for at most {} rows, but got a {} tensor of shape {}", rows, pivots.dtype(),
        pivots.sizes());
  TensorSpec order(pivots.sizes(), DType::Int64);
  order.layout.sizes.back() = rows;
  return order;
}

Tensors<3> unpack_lu(const Tensor& lu, const Tensor& pivots, bool unpack_data, bool unpack_pivots) {
  check_matrices("lu_unpack", lu, "LU_data");
  const int64_t rows = lu.size(-2);
  const int64_t rank = shorter_side(lu);
  Tensors<3> factors;
  for (Tensor& factor : factors) factor = no_elements(lu, lu.dtype());
  if (unpack_pivots) {
    check_pivots("lu_unpack", pivots, lu);
    const Tensor order = _lu_row_order(pivots, rows);
    factors[0] = to(unsqueeze(arange(rows, order.options()), -1) == unsqueeze(order, -2), lu.dtype());
  }
  if (unpack_data) {
    factors[1] = tril(narrow(lu, -1, 0, rank), -1) + eye(rows, rank, lu.options());
    factors[2] = triu(narrow(lu, -2, 0, rank));
  }
  return factors;
}

Tensors<3> lu_decomposition(const Tensor& a, bool pivot) {
  const auto [lu, pivots, info] = linalg_lu_factor_ex(a, pivot, false);
  return lu_unpack(lu, pivots, true, pivot);
}

TensorSpec lu_solve_shape(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool left, bool /*adjoint*/) {
  const Dims sizes = solution_sizes("linalg.lu_solve", lu, b, left);
  check(pivots.dtype() == DType::Int32,
        "linalg.lu_solve: pivots should be a Tensor of scalar type torch.int32, but got {}", pivots.dtype());
  check_pivots("linalg.lu_solve", pivots, lu);
  return left ? column_major(sizes, b.dtype()) : TensorSpec(sizes, b.dtype());
}

Tensors<4> solve_by_lu(const Tensor& a, const Tensor& b, bool left, bool check_errors) {
  check_square("linalg.solve", a);
  const bool vectors = holds_vectors(a, b.info());
  check(left || !vectors, "linalg.solve: Vector broadcasting of the left hand side is not supported for left=False");
  const Tensor matrices = vectors ? unsqueeze(b, -1) : b;
  solution_sizes("linalg.solve", a, matrices, left);
  const auto [lu, pivots, info] = linalg_lu_factor_ex(a);
  if (check_errors) check_info(info, "torch.linalg.solve");
  const Tensor solution = linalg_lu_solve(lu, pivots, matrices, left);
  return {vectors ? squeeze(solution, -1) : solution, lu, pivots, info};
}

Tensors<2> solve_with_info(const Tensor& a, const Tensor& b, bool left, bool check_errors) {
  const Tensors<4> results = _linalg_solve_ex(a, b, left, check_errors);
  return {results[0], results[3]};
}

Tensors<2> invert(const Tensor& a, bool check_errors) {
  check_factorable("linalg.inv", a, true);
  const auto [lu, pivots, info] = linalg_lu_factor_ex(a);
  if (check_errors) check_info(info, "linalg.inv");
  return {linalg_lu_solve(lu, pivots, eye(a.size(-1), a.options())), info};
}

Tensors<3> determinant(const Tensor& a) {
  check_factorable("linalg.det", a, true);
  const auto [lu, pivots, info] = linalg_lu_factor_ex(a);
  return {prod(signed_diagonal(lu, pivots), -1), lu, pivots};
}

Tensors<4> signed_log_determinant(const Tensor& a) {
  check_factorable("linalg.slogdet", a, true);
  const auto [lu, pivots, info] = linalg_lu_factor_ex(a);
  const Tensor diagonal = signed_diagonal(lu, pivots);
  return {prod(sgn(diagonal), -1), sum(log(abs(diagonal)), {-1}), lu, pivots};
}

Tensors<2> sign_and_log_determinant(const Tensor& a) {
  const Tensors<4> results = _linalg_slogdet(a);
  return {results[0], results[1]};
}

Tensor log_determinant(const Tensor& self) {
  const auto [sign, logarithm] = linalg_slogdet(self);
  if (self.is_complex()) return log(sign) + logarithm;
  return where(sign == -1, std::numeric_limits<double>::quiet_NaN(), logarithm);
}

TensorSpec solve_triangular_shape(const Tensor& self, const Tensor& b, bool /*upper*/, bool left,
                                  bool /*unitriangular*/) {
  return column_major(solution_sizes("linalg.solve_triangular", self, b, left), b.dtype());
}

Tensors<2> solve_triangular_and_clone(const Tensor& self, const Tensor& a, bool upper, bool transpose,
                                      bool unitriangular) {
  check_square("triangular_solve", a);
  const Tensor solution = linalg_solve_triangular(transpose ? mT(a) : a, self, upper != transpose, true, unitriangular);
  return {solution, clone(expand(a, batch_sizes(solution, a.sizes().last(2))))};
}

TensorSpecs<2> cholesky_shape(const Tensor& self, bool /*upper*/, bool /*check_errors*/) {
  check_factorable("linalg.cholesky", self, true);
  return {column_major(self.sizes(), self.dtype()), infos_for(self)};
}

Tensor solve_by_cholesky(const Tensor& self, const Tensor& factor, bool upper) {
  solution_sizes("cholesky_solve", factor, self, true);
  const Tensor lower = upper ? mH(factor) : factor;
  return linalg_solve_triangular(mH(lower), linalg_solve_triangular(lower, self, false), true);
}

Tensor invert_by_cholesky(const Tensor& self, bool upper) {
  check_factorable("cholesky_inverse", self, true);
  const Tensor zeros = diagonals(self) == 0;
  if (zeros.numel() > 0) {
    check_info(where(any(zeros, -1), argmax(to(zeros, DType::Int32), -1) + 1, 0), "cholesky_inverse");
  }
  return cholesky_solve(eye(self.size(-1), self.options()), self, upper);
}

TensorSpecs<3> ldl_factor_shape(const Tensor& self, bool /*hermitian*/, bool /*check_errors*/) {
  check_factorable("linalg.ldl_factor", self, true);
  return {column_major(self.sizes(), self.dtype()), {self.sizes().drop_last(1), DType::Int32}, infos_for(self)};
}

TensorSpec ldl_solve_shape(const Tensor& factors, const Tensor& pivots, const Tensor& b, bool /*hermitian*/) {
  const Dims sizes = solution_sizes("linalg.ldl_solve", factors, b, true);
  check(is_integer(pivots.dtype()), "linalg.ldl_solve: Expected pivots to be integers. Got {}", pivots.dtype());
  check_pivots("linalg.ldl_solve", pivots, factors);
  return column_major(sizes, b.dtype());
}

TensorSpecs<2> qr_shape(const Tensor& a, std::string_view mode) {
  check_factorable("linalg.qr", a, false);
  check(mode == "reduced" || mode == "complete" || mode == "r",
        "qr received unrecognized mode '{}' but expected one of 'reduced' (default), 'r', or 'complete'", mode);
  const int64_t inner = mode == "complete" ? a.size(-2) : shorter_side(a);
  return {mode == "r" ? left_out(a.dtype()) : column_major(batch_sizes(a, {a.size(-2), inner}), a.dtype()),
          column_major(batch_sizes(a, {inner, a.size(-1)}), a.dtype())};
}

TensorSpecs<2> reflectors_shape(const Tensor& self) {
  check_factorable("geqrf", self, false);
  return {column_major(self.sizes(), self.dtype()), {batch_sizes(self, {shorter_side(self)}), self.dtype()}};
}

Tensor multiply_reflectors(const Tensor& input, const Tensor& tau) {
  const auto [vectors, weights] = compact_reflectors("linalg.householder_product", input, tau);
  check(
      input.size(-2) >= input.size(-1),
      "linalg.householder_product: input.shape[-2] must be greater than or equal to input.shape[-1], but got shape {}",
      input.sizes());
  return eye(input.size(-2), input.size(-1), input.options()) - matmul(vectors, narrow(weights, -1, 0, input.size(-1)));
}

Tensor apply_reflectors(const Tensor& self, const Tensor& tau, const Tensor& other, bool left, bool transpose) {
  auto [outer, inner] = compact_reflectors("ormqr", self, tau);
  check_matrices("ormqr", other, "other");
  check(other.size(left ? -2 : -1) == self.size(-2) && other.sizes().drop_last(2) == self.sizes().drop_last(2),
        "ormqr: other.shape[{}] must be equal to input.shape[-2], and their batches too, but got shapes {} and {}",
        left ? -2 : -1, other.sizes(), self.sizes());
  if (transpose) outer = mH(std::exchange(inner, mH(outer)));
  return other - (left ? matmul(outer, matmul(inner, other)) : matmul(matmul(other, outer), inner));
}

TensorSpecs<3> least_squares_shape(const Tensor& self, const Tensor& b, double /*rcond*/, std::string_view driver) {
  check_factorable("linalg.lstsq", self, false);
  check(b.dtype() == self.dtype(), "linalg.lstsq: Expected input and other to have the same dtype, but got {} and {}",
        self.dtype(), b.dtype());
  check(b.dim() == self.dim() && b.sizes().drop_last(1) == self.sizes().drop_last(1),
        "linalg.lstsq: input.size(-2) should match other.size(-2), but got shapes {} and {}", self.sizes(), b.sizes());
  check(driver == "gels" || driver == "gelsy" || driver == "gelsd" || driver == "gelss",
        "linalg.lstsq: parameter `driver` should be one of (gels, gelsy, gelsd, gelss), but got {}", driver);
  const DType real = real_dtype(self.dtype());
  return {column_major(batch_sizes(self, {self.size(-1), b.size(-1)}), self.dtype()),
          driver == "gels" ? left_out(DType::Int64) : TensorSpec(batch_sizes(self), DType::Int64),
          driver == "gels" || driver == "gelsy" ? left_out(real)
                                                : TensorSpec(batch_sizes(self, {shorter_side(self)}), real)};
}

Tensors<4> least_squares(const Tensor& self, const Tensor& b, std::optional<double> rcond,
                         std::optional<std::string_view> driver) {
  check(self.dim() >= 2, "linalg.lstsq: input must have at least 2 dimensions, but has shape {}", self.sizes());
  check(b.dim() >= 1, "linalg.lstsq: other must have at least 1 dimension");
  check(b.dim() == self.dim() || b.dim() == self.dim() - 1,
        "linalg.lstsq: input.dim() must be greater or equal to other.dim() and (input.dim() - other.dim()) <= 1, but "
        "got shapes {} and {}",
        self.sizes(), b.sizes());
  const bool vectors = holds_vectors(self, b.info());
  const Tensor targets = vectors ? unsqueeze(b, -1) : b;
  const auto batched = [&](const Tensor& matrices) {
    Dims sizes = broadcast_sizes(self.sizes().drop_last(2), targets.sizes().drop_last(2));
    sizes.append(matrices.sizes().last(2));
    return expand(matrices, sizes);
  };
  const std::string_view method = driver.value_or("gelsy");
  const auto [solution, rank, values] =
      _linalg_lstsq(batched(self), batched(targets), rcond.value_or(default_tolerance(self)), method);

  Tensor residuals = no_elements(self, real_dtype(self.dtype()));
  if (self.size(-2) > self.size(-1) && method != "gelsy" &&
      (self.is_meta() || is_nonzero(all(rank == self.size(-1))))) {
    const Tensor errors = matmul(self, solution) - targets;
    residuals = sum(real(errors * conj(errors)), {-2});
  }
  return {vectors ? squeeze(solution, -1) : solution, residuals, rank, values};
}

TensorSpecs<2> hermitian_eigen_shape(const Tensor& a, std::string_view triangle, bool compute_v) {
  check_factorable("linalg.eigh", a, true);
  check(triangle.size() == 1 && std::string_view("LlUu").find(triangle) != std::string_view::npos,
        "Expected UPLO argument to be 'L' or 'U', but got {}", triangle);
  return {TensorSpec(a.sizes().drop_last(1), real_dtype(a.dtype())),
          compute_v ? column_major(a.sizes(), a.dtype()) : left_out(a.dtype())};
}

TensorSpecs<2> eigen_shape(const Tensor& self, bool compute_v) {
  check_factorable("linalg.eig", self, true);
  const DType dtype = complex_dtype(self.dtype());
  return {TensorSpec(self.sizes().drop_last(1), dtype),
          compute_v ? column_major(self.sizes(), dtype) : left_out(dtype)};
}

TensorSpecs<3> svd_shape(const Tensor& a, bool full_matrices, bool compute_uv, std::optional<std::string_view> driver) {
  check_factorable("linalg.svd", a, false);
  check(!driver || !a.device().is_cpu(), "linalg.svd: keyword argument `driver=` is only supported on CUDA inputs");
  const int64_t rank = shorter_side(a);
  const TensorSpec values(batch_sizes(a, {rank}), real_dtype(a.dtype()));
  if (!compute_uv) return {left_out(a.dtype()), values, left_out(a.dtype())};
  return {column_major(batch_sizes(a, {a.size(-2), full_matrices ? a.size(-2) : rank}), a.dtype()), values,
          column_major(batch_sizes(a, {full_matrices ? a.size(-1) : rank, a.size(-1)}), a.dtype())};
}

Tensors<3> svd_with_v(const Tensor& self, bool some, bool compute_uv) {
  if (compute_uv) {
    const auto [u, values, vh] = linalg_svd(self, !some);
    return {u, values, mH(vh)};
  }
  const Tensor values = linalg_svdvals(self);
  const auto square = [&](int64_t size) { return zeros(batch_sizes(self, {size, size}), self.options()); };
  return {square(self.size(-2)), values, square(self.size(-1))};
}

Tensor pseudoinverse(const Tensor& self, const Tensor& atol, const Tensor& rtol, bool hermitian) {
  check_factorable("linalg.pinv", self, hermitian);
  const auto assemble = [&](const Tensor& left, const Tensor& values, const Tensor& right) {
    const Tensor magnitudes = abs(values);
    const Tensor inverted =
        where(magnitudes > cutoff("linalg.pinv", self, magnitudes, atol, rtol), reciprocal(values), 0);
    return matmul(right * unsqueeze(inverted, -2), mH(left));
  };
  if (hermitian) {
    const auto [values, vectors] = linalg_eigh(self);
    return assemble(vectors, values, vectors);
  }
  const auto [u, values, vh] = linalg_svd(self, false);
  return assemble(u, values, mH(vh));
}

Tensor numerical_rank(const Tensor& input, const Tensor& atol, const Tensor& rtol, bool hermitian) {
  check_factorable("linalg.matrix_rank", input, hermitian);
  const Tensor magnitudes = hermitian ? abs(linalg_eigvalsh(detach(input))) : linalg_svdvals(detach(input));
  return sum(magnitudes > cutoff("linalg.matrix_rank", input, magnitudes, atol, rtol), {-1});
}

}  // namespace impl
}  // namespace rush
