// Norms, powers and exponentials of matrices, and the products of torch.linalg.

#include <algorithm>
#include <cmath>
#include <vector>

#include "rush/api.h"
#include "rush/impl/linalg.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/linalg.h"

namespace rush {

using namespace linalg;  // NOLINT(google-build-using-namespace)

namespace {

/// The dimensions of the rows and of the columns.
Dims matrix_dims(const Tensor& self, IntSpan dim) {
  check_matrices("linalg.matrix_norm", self);
  check(dim.size() == 2, "linalg.matrix_norm: dim must be a 2-tuple. Got {}", dim);
  Dims dims{wrap_dim(dim[0], self.dim()), wrap_dim(dim[1], self.dim())};
  check(dims[0] != dims[1], "linalg.matrix_norm: dims must be different. Got {}", dim);
  return dims;
}

/// They run along the dimension of the rows, and the columns' has size 1.
Tensor singular_values_along(const Tensor& self, IntSpan dims, std::optional<DType> dtype) {
  check_inexact("linalg.matrix_norm", self.dtype());
  check(
      !dtype || (is_complex(*dtype) == self.is_complex() && promote_types(self.dtype(), *dtype) == *dtype),
      "linalg.matrix_norm: the dtype of the input ({}) should be convertible without narrowing to the specified dtype",
      self.dtype());
  const Tensor values = linalg_svdvals(movedim(to(self, dtype.value_or(self.dtype())), dims, {-2, -1}));
  return movedim(unsqueeze(values, -1), {-2, -1}, dims);
}

void check_norm_dims(const Tensor& self, OptionalIntSpan dim, bool has_order) {
  if (dim) {
    check(dim->size() == 1 || dim->size() == 2, "linalg.norm: If dim is specified, it must be of length 1 or 2. Got {}",
          *dim);
  } else {
    check(!has_order || self.dim() == 1 || self.dim() == 2,
          "linalg.norm: If dim is not specified but ord is, the input must be 1D or 2D. Got {}D.", self.dim());
  }
}

template <class Order>
Tensor condition_by_inverse(const Tensor& self, const Order& order) {
  check_square("linalg.cond", self);
  const auto [inverse, info] = linalg_inv_ex(self);
  if (self.numel() == 0) return zeros(info.sizes(), {real_dtype(self.dtype()), self.device()});
  return where(info == 0, linalg_matrix_norm(self, order) * linalg_matrix_norm(inverse, order), INFINITY);
}

/// The Taylor series of exp, for matrices whose norm is at most 1, by Horner's rule in their fourth power.
Tensor exponential_series(const Tensor& matrices) {
  const Tensor square = matmul(matrices, matrices);
  const Tensor powers[] = {eye(matrices.size(-1), matrices.options()), matrices, square, matmul(square, matrices)};
  const Tensor fourth = matmul(square, square);
  Tensor total;
  for (int degree = real_dtype(matrices.dtype()) == DType::Float64 ? 19 : 11; degree >= 0; --degree) {
    const double coefficient = 1 / std::tgamma(degree + 1);
    if (!total.defined()) {
      total = powers[3] * coefficient;
      continue;
    }
    if (degree % 4 == 3) total = matmul(fourth, total);
    add_(total, powers[degree % 4], coefficient);
  }
  return total;
}

/// Multiplies matrices in the order that needs the least arithmetic.
class Chain {
 public:
  explicit Chain(TensorSpan matrices) : matrices_(matrices), best_(matrices.size() * matrices.size()) {
    for (int64_t last = 1; last < matrices.size(); ++last) {
      for (int64_t first = last - 1; first >= 0; --first) {
        const double area = static_cast<double>(matrices[first].size(0)) * static_cast<double>(matrices[last].size(1));
        best(first, last).cost = INFINITY;
        for (int64_t cut = first; cut < last; ++cut) {
          const double cost =
              best(first, cut).cost + best(cut + 1, last).cost + area * static_cast<double>(matrices[cut].size(1));
          if (cost < best(first, last).cost) best(first, last) = {cost, cut};
        }
      }
    }
  }

  Tensor product(int64_t first, int64_t last) {
    if (first == last) return matrices_[first];
    return mm(product(first, best(first, last).cut), product(best(first, last).cut + 1, last));
  }

 private:
  struct Plan {
    double cost = 0;
    int64_t cut = 0;  // The last matrix of the left factor.
  };

  Plan& best(int64_t first, int64_t last) { return best_[first * matrices_.size() + last]; }

  TensorSpan matrices_;
  std::vector<Plan> best_;
};

}  // namespace

namespace impl {

Tensor numbered_matrix_norm(const Tensor& self, const Scalar& ord, IntSpan dim, bool keepdim,
                            std::optional<DType> dtype) {
  const Dims dims = matrix_dims(self, dim);
  const double order = std::abs(ord.to_double());
  check(order == 1 || order == 2 || std::isinf(order), "linalg.matrix_norm: Order {} not supported.", ord);
  const Tensor candidates = order == 2 ? singular_values_along(self, dims, dtype)
                                       : linalg_vector_norm(self, 1, {dims[order == 1 ? 0 : 1]}, true, dtype);
  if (ord.real() < 0) return amin(candidates, dims, keepdim);
  // An empty matrix has the norm 0.
  return candidates.numel() == 0 ? sum(candidates, dims, keepdim) : amax(candidates, dims, keepdim);
}

Tensor named_matrix_norm(const Tensor& self, std::string_view ord, IntSpan dim, bool keepdim,
                         std::optional<DType> dtype) {
  const Dims dims = matrix_dims(self, dim);
  if (ord == "fro") return linalg_vector_norm(self, 2, dims, keepdim, dtype);
  check(ord == "nuc", "linalg.matrix_norm: Order {} not supported.", ord);
  return sum(singular_values_along(self, dims, dtype), dims, keepdim);
}

Tensor vector_or_matrix_norm(const Tensor& self, const std::optional<Scalar>& ord, OptionalIntSpan dim, bool keepdim,
                             std::optional<DType> dtype) {
  check_norm_dims(self, dim, ord.has_value());
  if (ord && (dim ? dim->size() : self.dim()) == 2) {
    return linalg_matrix_norm(self, *ord, dim.value_or(IntSpan{0, 1}), keepdim, dtype);
  }
  return linalg_vector_norm(self, ord.value_or(2), dim, keepdim, dtype);
}

Tensor named_norm(const Tensor& self, std::string_view ord, OptionalIntSpan dim, bool keepdim,
                  std::optional<DType> dtype) {
  check_norm_dims(self, dim, true);
  return linalg_matrix_norm(self, ord, dim.value_or(IntSpan{0, 1}), keepdim, dtype);
}

Tensor numbered_condition(const Tensor& self, const std::optional<Scalar>& p) {
  check_matrices("linalg.cond", self);
  const Scalar order = p.value_or(2);
  const double magnitude = std::abs(order.to_double());
  check(magnitude == 1 || magnitude == 2 || std::isinf(magnitude), "linalg.cond got an invalid norm type: {}", order);
  if (magnitude != 2) return condition_by_inverse(self, order);
  const Tensor values = linalg_svdvals(self);
  if (values.size(-1) == 0) return sum(values, {-1});
  const Tensor largest = select(values, -1, 0);
  const Tensor smallest = select(values, -1, -1);
  return order.equals(2) ? largest / smallest : smallest / largest;
}

Tensor named_condition(const Tensor& self, std::string_view p) {
  check(p == "fro" || p == "nuc", "linalg.cond got an invalid norm type: {}", p);
  if (p == "fro") return condition_by_inverse(self, p);
  check_square("linalg.cond", self);
  const Tensor values = linalg_svdvals(self);
  return sum(values, {-1}) * sum(reciprocal(values), {-1});
}

// exp(A) = exp(A / 2^s)^(2^s), where each matrix has an s of its own.
Tensor exponential_of_matrices(const Tensor& self) {
  check_square("linalg.matrix_exp", self);
  check_inexact("linalg.matrix_exp", self.dtype(), true);
  if (self.is_meta() || self.numel() == 0) return empty(self.sizes(), self.options());
  if (self.size(-1) == 1) return exp(self);
  const Tensor norms = linalg_matrix_norm(self, 1, {-2, -1}, true);
  const Tensor halvings = where(isfinite(norms), clamp_min(ceil(log2(norms)), 0), 0);
  Tensor result = exponential_series(self * exp2(-halvings));
  for (int64_t done = 0, most = item(max(halvings)).to_int(); done < most; ++done) {
    result = where(halvings > done, matmul(result, result), result);
  }
  return result;
}

Tensor power_of_matrices(const Tensor& self, int64_t n) {
  check_square("linalg.matrix_power", self);
  // The identity stays connected to self, with a gradient of zero.
  if (n == 0) return copy_(clone(self, MemoryFormat::Contiguous), eye(self.size(-1), self.options()));
  if (n == 1) return clone(self, MemoryFormat::Contiguous);
  Tensor square = n < 0 ? linalg_inv(self) : self;
  Tensor result;
  for (auto bits = n < 0 ? -static_cast<uint64_t>(n) : static_cast<uint64_t>(n); bits != 0; bits >>= 1) {
    if ((bits & 1U) != 0) result = result.defined() ? matmul(result, square) : square;
    if (bits > 1) square = matmul(square, square);
  }
  return result;
}

Tensor multiply_chain(TensorSpan tensors) {
  const int64_t count = tensors.size();
  check(count >= 2, "multi_dot(): expected at least 2 tensors but got {}", count);
  TensorList matrices(tensors);
  if (tensors.front().dim() == 1) matrices.front() = unsqueeze(tensors.front(), 0);
  if (tensors.back().dim() == 1) matrices.back() = unsqueeze(tensors.back(), 1);
  for (int64_t i = 0; i < count; ++i) {
    check(matrices[i].dim() == 2, "multi_dot(): tensor {} must be {} but got {}D", i,
          i == 0 || i == count - 1 ? "1D or 2D" : "2D", tensors[i].dim());
    if (i == 0) continue;
    check(matrices[i - 1].size(1) == matrices[i].size(0),
          "multi_dot(): tensors {} and {} with shapes {} and {} cannot be multiplied", i - 1, i, tensors[i - 1].sizes(),
          tensors[i].sizes());
  }
  Tensor product = Chain(matrices).product(0, count - 1);
  if (tensors.back().dim() == 1) product = squeeze(product, 1);
  return tensors.front().dim() == 1 ? squeeze(product, 0) : product;
}

Tensor multiply_matrix_chain(TensorSpan matrices) {
  check(!matrices.empty(), "chain_matmul(): Expected one or more matrices");
  for (const Tensor& matrix : matrices) {
    check(matrix.dim() == 2, "chain_matmul(): Expected matrices, but got a tensor of shape {}", matrix.sizes());
  }
  return matrices.size() == 1 ? clone(matrices[0]) : linalg_multi_dot(matrices);
}

Tensor invert_tensor(const Tensor& self, int64_t ind) {
  check(ind > 0 && ind <= self.dim(), "Expected a strictly positive integer for 'ind', at most {}, but got {}",
        self.dim(), ind);
  const int64_t rows = checked_numel(self.sizes().first(ind));
  Dims sizes(self.sizes().drop_first(ind));
  check(rows == checked_numel(sizes),
        "Expected self to satisfy the requirement prod(self.shape[ind:]) == prod(self.shape[:ind]), but got {} != {}",
        checked_numel(sizes), rows);
  sizes.append(self.sizes().first(ind));
  return reshape(linalg_inv(reshape(self, {rows, rows})), sizes);
}

Tensor solve_tensor(const Tensor& self, const Tensor& other, OptionalIntSpan dims) {
  Dims last;
  for (int64_t d = dims ? -dims->size() : 0; d < 0; ++d) last.push_back(d);
  const Tensor moved = dims ? movedim(self, *dims, last) : self;
  const IntSpan sizes = moved.sizes().drop_first(std::min(other.dim(), self.dim()));
  const int64_t count = checked_numel(sizes);
  check(count == other.numel() && self.numel() == checked_numel({count, count}),
        "Expected self to satisfy the requirement prod(self.shape[other.ndim:]) == prod(self.shape[:other.ndim]), but "
        "got shapes {} and {}",
        moved.sizes(), other.sizes());
  return reshape(linalg_solve(reshape(moved, {count, count}), flatten(other)), sizes);
}

Tensor dot_products(const Tensor& x, const Tensor& y, int64_t dim) {
  check_inexact("linalg.vecdot", x.dtype(), true);
  check(x.dtype() == y.dtype(), "linalg.vecdot: Expected x and y to have the same dtype, but found {} and {}",
        x.dtype(), y.dtype());
  return sum(conj(x) * y, {dim});
}

Tensor cross_products(const Tensor& self, const Tensor& other, int64_t dim) {
  check(self.dim() == other.dim(),
        "linalg.cross: inputs must have the same number of dimensions, but have shapes {} and {}", self.sizes(),
        other.sizes());
  check(self.size(dim) == 3 && other.size(dim) == 3,
        "linalg.cross: inputs dimension {} must have length 3. Got {} and {}", dim, self.size(dim), other.size(dim));
  check(self.dtype() == other.dtype(), "linalg.cross: Found dtype {} but expected {}", other.dtype(), self.dtype());
  const TensorList a = unbind(self, dim);
  const TensorList b = unbind(other, dim);
  return stack({a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]}, dim);
}

Tensor cross_products_along_first_triple(const Tensor& self, const Tensor& other, std::optional<int64_t> dim) {
  const int64_t first = std::find(self.sizes().begin(), self.sizes().end(), 3) - self.sizes().begin();
  check(dim || first < self.dim(), "no dimension of size 3 in input of shape {}", self.sizes());
  return linalg_cross(self, other, dim.value_or(first));
}

Tensor rising_powers(const Tensor& x, std::optional<int64_t> columns) {
  const Tensor bases = x.dim() == 0 ? unsqueeze(x, 0) : x;
  const int64_t count = columns.value_or(bases.size(-1));
  check(count > 1, "linalg.vander: N must be greater than 1, but is {}", count);
  Dims sizes(bases.sizes());
  sizes.push_back(count - 1);
  return constant_pad_nd(cumprod(expand(unsqueeze(bases, -1), sizes), -1), {1, 0}, 1);
}

Tensor vandermonde(const Tensor& x, std::optional<int64_t> columns, bool increasing) {
  check(x.dim() == 1, "x must be a one-dimensional tensor, but has shape {}", x.sizes());
  const int64_t count = columns.value_or(x.size(0));
  check(count >= 0, "N must be non-negative, but is {}", count);
  const Tensor powers = narrow(linalg_vander(x, std::max<int64_t>(count, 2)), 1, 0, count);
  return increasing ? powers : flip(powers, {1});
}

}  // namespace impl
}  // namespace rush
