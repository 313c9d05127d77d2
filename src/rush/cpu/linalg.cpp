// Factorisations and solves, by LAPACK. The threads share out a batch's matrices, and a solve's right-hand sides.

#include "rush/ops/linalg.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "rush/api.h"
#include "rush/core/dtype_switch.h"
#include "rush/core/host.h"
#include "rush/cpu/lapack.h"
#include "rush/cpu/parallel.h"
#include "rush/cpu/small_matrices.h"
#include "rush/impl/linalg.h"

namespace rush::cpu {

using namespace linalg;  // NOLINT(google-build-using-namespace)

namespace {

/// The addresses of a tensor's matrices, vectors or numbers, by their place in a batch that it broadcasts to.
class Batch {
 public:
  /// For writing. `rank` is that of one item. A result that was left out has null addresses.
  Batch(const Tensor& tensor, int64_t rank) : Batch(tensor.mutable_data(), tensor, rank, tensor.sizes(), rank) {}
  /// For reading along with the matrices of `leader`.
  Batch(const Tensor& tensor, int64_t rank, const Tensor& leader)
      : Batch(const_cast<void*>(tensor.data()), tensor, rank, leader.sizes(), 2) {}

  template <class T = char>
  T* at(int64_t index) const {
    char* item = data_;
    for (int64_t d = sizes_.size() - 1; d > 0; index /= sizes_[d--]) item += index % sizes_[d] * byte_strides_[d];
    return reinterpret_cast<T*>(sizes_.empty() ? item : item + index * byte_strides_[0]);
  }
  char* operator[](int64_t index) const { return at(index); }

 private:
  Batch(void* data, const Tensor& tensor, int64_t rank, IntSpan sizes, int64_t trailing) {
    if (tensor.numel() == 0) return;
    data_ = static_cast<char*>(data);
    sizes_ = sizes.drop_last(trailing);
    byte_strides_ = broadcast_strides({tensor.sizes().drop_last(rank), tensor.strides().drop_last(rank)}, sizes_);
    for (int64_t& stride : byte_strides_) stride *= tensor.itemsize();
  }

  char* data_ = nullptr;
  Dims sizes_;
  Dims byte_strides_;
};

/// From one column of a packed column-major matrix to the next. LAPACK wants at least 1.
int64_t leading(const Tensor& matrices) { return matrices.dim() < 2 ? 1 : std::max<int64_t>(matrices.size(-2), 1); }

bool has_packed_columns(const Tensor& matrices) {
  return (matrices.size(-2) <= 1 || matrices.stride(-2) == 1) &&
         (matrices.size(-1) <= 1 || matrices.stride(-1) == matrices.size(-2));
}

Tensor new_matrices(const Tensor& like, int64_t rows, int64_t columns) {
  return mT(Tensor::allocate(batch_sizes(like, {columns, rows}), like.dtype()));
}

Tensor column_major_copy(const Tensor& matrices) {
  return copy_(new_matrices(matrices, matrices.size(-2), matrices.size(-1)), matrices);
}

Tensor column_major(const Tensor& matrices) {
  return has_packed_columns(matrices) ? matrices : column_major_copy(matrices);
}

void for_each_task(int64_t count, int64_t cost, FunctionRef<void(int64_t)> body) {
  constexpr int64_t kCallCost = 1000;
  std::optional<LongComputation> region;
  if (cost > kGrain) region.emplace();
  parallel_for(count, grain_for(cost + kCallCost), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) body(index);
  });
}

/// Runs `factor` on each index of the batch, and gives the `info` that it returned for each.
Tensor factor_each(const Tensor& matrices, FunctionRef<int(int64_t)> factor) {
  Tensor info = Tensor::allocate(batch_sizes(matrices), DType::Int32);
  if (matrices.numel() == 0) return zero_(info);
  auto* codes = info.mutable_data<int32_t>();
  for_each_task(info.numel(), matrices.size(-2) * matrices.size(-1) * shorter_side(matrices),
                [&](int64_t index) { codes[index] = factor(index); });
  return info;
}

/// Calls solve(index, b, count) on bands of the columns of each of `solutions`, or of the rows if not `left`.
void solve_each(const Tensor& solutions, bool left, FunctionRef<void(int64_t, char*, int64_t)> solve) {
  constexpr int64_t kBand = 128;
  const int64_t size = solutions.size(left ? -2 : -1);
  const int64_t sides = solutions.size(left ? -1 : -2);
  const int64_t bands = (sides + kBand - 1) / kBand;
  const int64_t side_bytes = (left ? size : 1) * solutions.itemsize();
  const Batch matrices(solutions, 2);
  for_each_task(checked_numel(batch_sizes(solutions, {bands})), size * size * std::min(sides, kBand),
                [&](int64_t task) {
                  const int64_t index = bands == 1 ? task : task / bands;
                  const int64_t first = (task - index * bands) * kBand;
                  solve(index, matrices[index] + first * side_bytes, std::min(kBand, sides - first));
                });
}

bool is_small(const Tensor& matrices) {
  return !matrices.is_complex() && std::max(matrices.size(-1), matrices.size(-2)) <= small::kLargestSize;
}

template <class Body>
decltype(auto) with_real_type(const Tensor& tensor, const Body& body) {
  return switch_dtype<float, double>(tensor.dtype(), "linalg", body);
}

/// Calls `body<T>(size)` for small square matrices.
template <class Body>
decltype(auto) with_type_and_size(const Tensor& matrices, const Body& body) {
  return with_real_type(matrices, [&]<class T>() {
    return small::with_size(matrices.size(-1), [&](auto size) { return body.template operator()<T>(size); });
  });
}

/// The iterative routines would print a complaint, or not end.
void check_finite(const Tensor& matrices, const char* name) {
  if (is_nonzero(all(isfinite(matrices)))) return;
  throw LinAlgError(
      format("{}: The algorithm failed to converge because the input matrix contained non-finite values: "
             "the input tensor should not contain infs or NaNs",
             name));
}

void check_row_exchanges(const Tensor& pivots, int64_t rows) {
  for (const int32_t pivot : std::span(pivots.data<int32_t>(), pivots.numel())) {
    check(pivot >= 1 && pivot <= rows, "pivots must lie between 1 and {}, as those from lu_factor() do, but got {}",
          rows, pivot);
  }
}

/// A negative pivot stands for a block of two rows, and comes twice.
void check_block_exchanges(const Tensor& pivots) {
  const int64_t rows = pivots.size(-1);
  const auto* values = pivots.data<int32_t>();
  for (int64_t i = 0; i < pivots.numel(); ++i) {
    const int64_t pivot = values[i];
    const bool is_paired = pivot < 0 && (i + 1) % rows != 0 && values[++i] == pivot;
    check(std::abs(pivot) <= rows && (pivot > 0 || is_paired),
          "linalg.ldl_solve: the pivot {} cannot have come from ldl_factor() of {} rows", pivot, rows);
  }
}

/// For a conjugate pair of eigenvalues, a real geev gives the first vector's real and imaginary parts as two columns.
template <class T>
void unpack_eigenvectors(const T* packed, const T* imaginary_parts, int64_t size, T* vectors) {
  for (int64_t column = 0; column < size; ++column) {
    const T side = imaginary_parts[column];
    const T* real = packed + (side < 0 ? column - 1 : column) * size;
    for (int64_t row = 0; row < size; ++row) {
      *vectors++ = real[row];
      *vectors++ = side == 0 ? 0 : side > 0 ? real[size + row] : -real[size + row];
    }
  }
}

}  // namespace

void lu_factor_kernel(const Tensor& a, bool /*pivot*/, bool check_errors, const Tensor& lu, const Tensor& pivots,
                      const Tensor& info) {
  const LapackRoutine getrf(a.dtype(), "getrf");
  const Batch factors(copy_(lu, a), 2);
  const Batch exchanges(pivots, 1);
  const auto factor_small = [&]<class T>(auto size) {
    return factor_each(a,
                       [&](int64_t i) { return small::factor_lu(factors.at<T>(i), size, exchanges.at<int32_t>(i)); });
  };
  const auto factor = [&](int64_t i) { return getrf(a.size(-2), a.size(-1), factors[i], leading(a), exchanges[i]); };
  copy_(info, is_small(a) && a.size(-1) == a.size(-2) ? with_type_and_size(a, factor_small) : factor_each(a, factor));
  if (check_errors) check_info(info, "linalg.lu_factor");
}

void row_order_kernel(const Tensor& pivots, int64_t rows, const Tensor& out) {
  check_row_exchanges(pivots, rows);
  const auto* pivot = pivots.data<int32_t>();
  auto* order = out.mutable_data<int64_t>();
  for (const int64_t* end = order + out.numel(); order != end; order += rows) {
    std::iota(order, order + rows, 0);
    for (int64_t row = 0; row < pivots.size(-1); ++row) std::swap(order[row], order[*pivot++ - 1]);
  }
}

void lu_solve_kernel(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool left, bool adjoint,
                     const Tensor& out) {
  const LapackRoutine getrs(lu.dtype(), "getrs");
  const int64_t size = lu.size(-1);
  const Tensor packed_lu = column_major(lu);
  const Tensor packed_pivots = contiguous(pivots);
  check_row_exchanges(packed_pivots, size);
  const Batch factors(packed_lu, 2, out);
  const Batch exchanges(packed_pivots, 1, out);
  // X A = B is A^H X^H = B^H, and then the shape rule has made X row-major.
  copy_(out, left ? b : conj(b));
  const char operation = adjoint == left ? 'C' : 'N';
  const Tensor columns = left ? out : mT(out);
  if (is_small(lu)) {
    with_type_and_size(lu, [&]<class T>(auto small_size) {
      solve_each(columns, true, [&](int64_t i, char* sides, int64_t count) {
        const T* matrix = factors.at<T>(i);
        const int32_t* order = exchanges.at<int32_t>(i);
        for (T* side = reinterpret_cast<T*>(sides); count > 0; --count, side += size) {
          if (operation == 'N') {
            small::solve_lu(matrix, small_size, order, side);
          } else {
            small::solve_transposed_lu(matrix, small_size, order, side);
          }
        }
      });
    });
    return;
  }
  solve_each(columns, true, [&](int64_t i, char* sides, int64_t count) {
    getrs(operation, size, count, factors[i], size, exchanges[i], sides, size);
  });
  if (!left && out.is_complex()) conj_physical_(out);
}

void solve_triangular_kernel(const Tensor& self, const Tensor& b, bool upper, bool left, bool unitriangular,
                             const Tensor& out) {
  // A row-major matrix is its column-major transpose.
  const bool transposes = !has_packed_columns(self);
  const Tensor packed = transposes ? column_major(mT(self)) : self;
  const TriangularSolver trsm(self.dtype(), left, upper != transposes, transposes, unitriangular);
  const Batch triangles(packed, 2, out);
  const int64_t size = self.size(-1);
  solve_each(copy_(out, b), left, [&](int64_t i, char* sides, int64_t count) {
    trsm(left ? size : count, left ? count : size, triangles[i], size, sides, leading(out));
  });
}

void cholesky_kernel(const Tensor& self, bool upper, bool check_errors, const Tensor& factor, const Tensor& info) {
  const LapackRoutine potrf(self.dtype(), "potrf");
  const int64_t size = self.size(-1);
  const int64_t diagonal_bytes = (size + 1) * self.itemsize();
  const Batch factors(copy_(factor, self), 2);
  const auto factor_one = [&](int64_t i) {
    const int code = potrf(upper ? 'U' : 'L', size, factors[i], size);
    // OpenBLAS takes a NaN for a positive number.
    for (int row = 0; code == 0 && row < size; ++row) {
      if (!(Scalar::load(factors[i] + row * diagonal_bytes, self.dtype()).real() > 0)) return row + 1;
    }
    return code;
  };
  const auto factor_small = [&]<class T>(auto small_size) {
    return factor_each(self, [&](int64_t i) { return small::factor_cholesky(factors.at<T>(i), small_size, upper); });
  };
  copy_(info, is_small(self) ? with_type_and_size(self, factor_small) : factor_each(self, factor_one));
  if (check_errors) check_info(info, "linalg.cholesky");
  upper ? tril_(mT(factor)) : triu_(mT(factor));
}

void ldl_factor_kernel(const Tensor& self, bool hermitian, bool check_errors, const Tensor& ld, const Tensor& pivots,
                       const Tensor& info) {
  const LapackRoutine sytrf(self.dtype(), "sytrf", hermitian ? "hetrf" : "sytrf");
  const Batch factors(copy_(ld, tril(self)), 2);
  const Batch exchanges(pivots, 1);
  copy_(info, factor_each(
                  self, [&](int64_t i) { return sytrf('L', self.size(-1), factors[i], leading(self), exchanges[i]); }));
  if (check_errors) check_info(info, "linalg.ldl_factor");
}

void ldl_solve_kernel(const Tensor& ld, const Tensor& pivots, const Tensor& b, bool hermitian, const Tensor& out) {
  const LapackRoutine sytrs(ld.dtype(), "sytrs", hermitian ? "hetrs" : "sytrs");
  const int64_t size = ld.size(-1);
  const Tensor packed_ld = column_major(ld);
  const Tensor packed_pivots = contiguous(to(pivots, DType::Int32));
  check_block_exchanges(packed_pivots);
  const Batch factors(packed_ld, 2, out);
  const Batch exchanges(packed_pivots, 1, out);
  solve_each(copy_(out, b), true, [&](int64_t i, char* sides, int64_t count) {
    sytrs('L', size, count, factors[i], size, exchanges[i], sides, size);
  });
}

void reflectors_kernel(const Tensor& self, const Tensor& packed, const Tensor& tau) {
  const LapackRoutine geqrf(self.dtype(), "geqrf");
  const Batch matrices(copy_(packed, self), 2);
  const Batch scales(tau, 1);
  const int64_t rows = self.size(-2);
  const int64_t columns = self.size(-1);
  const bool is_own = is_small(self);
  factor_each(self, [&](int64_t i) {
    if (!is_own) return geqrf(rows, columns, matrices[i], leading(self), scales[i]);
    with_real_type(self, [&]<class T>() { small::factor_qr(matrices.at<T>(i), rows, columns, scales.at<T>(i)); });
    return 0;
  });
}

void qr_kernel(const Tensor& a, std::string_view mode, const Tensor& q, const Tensor& r) {
  const auto [packed, tau] = geqrf(a);
  tril_(mT(copy_(r, narrow(packed, -2, 0, r.size(-2)))));
  if (mode == "r") return;
  const LapackRoutine orgqr(a.dtype(), "orgqr", "ungqr");
  const int64_t rank = shorter_side(a);
  copy_(narrow(q, -1, 0, rank), narrow(packed, -1, 0, rank));
  const Batch matrices(q, 2);
  const Batch scales(tau, 1);
  const int64_t rows = q.size(-2);
  const int64_t columns = q.size(-1);
  const bool is_own = is_small(q);
  factor_each(q, [&](int64_t i) {
    if (!is_own) return orgqr(rows, columns, rank, matrices[i], leading(q), scales[i]);
    with_real_type(
        q, [&]<class T>() { small::multiply_reflectors(matrices.at<T>(i), rows, columns, rank, scales.at<T>(i)); });
    return 0;
  });
}

void least_squares_kernel(const Tensor& self, const Tensor& b, double rcond, std::string_view driver,
                          const Tensor& solution, const Tensor& rank, const Tensor& singular_values) {
  const int64_t rows = self.size(-2);
  const int64_t columns = self.size(-1);
  if (driver == "gelsd" || driver == "gelss") check_finite(self, "linalg.lstsq");
  const LapackRoutine routine(self.dtype(), driver);
  // The solutions replace the right-hand sides. Without one of those, LAPACK would not find the rank.
  const int64_t count = std::max<int64_t>(b.size(-1), 1);
  const Tensor sides = zero_(new_matrices(self, std::max(rows, columns), count));
  copy_(narrow(narrow(sides, -2, 0, rows), -1, 0, b.size(-1)), b);
  const Tensor work = column_major_copy(self);
  const Tensor ranks = zeros(batch_sizes(self), DType::Int32);
  const Batch matrices(work, 2);
  const Batch targets(sides, 2);
  const Batch found(ranks, 0);
  const Batch values(singular_values, 1);
  const Tensor info = factor_each(self, [&](int64_t i) {
    if (driver == "gels") return routine('N', rows, columns, count, matrices[i], rows, targets[i], leading(sides));
    const Scratch<int> order(columns);
    std::fill_n(order.data(), columns, 0);
    const auto solve = [&](auto cutoff) {
      void* extra = driver == "gelsy" ? static_cast<void*>(order.data()) : values[i];
      return routine(rows, columns, count, matrices[i], rows, targets[i], leading(sides), extra, cutoff, found[i]);
    };
    return real_dtype(self.dtype()) == DType::Float64 ? solve(rcond) : solve(static_cast<float>(rcond));
  });
  check_info(info, format("linalg.lstsq with {}", driver));
  copy_(solution, narrow(narrow(sides, -2, 0, columns), -1, 0, b.size(-1)));
  if (driver != "gels") copy_(rank, ranks);
}

void hermitian_eigen_kernel(const Tensor& a, std::string_view triangle, bool compute_v, const Tensor& eigenvalues,
                            const Tensor& eigenvectors) {
  const LapackRoutine syevd(a.dtype(), "syevd", "heevd");
  const int64_t size = a.size(-1);
  const bool upper = triangle == "U" || triangle == "u";
  const Tensor work = compute_v ? copy_(eigenvectors, a) : column_major_copy(a);
  check_finite(upper ? tril_(mT(work)) : triu_(mT(work)), "linalg.eigh");
  const Batch matrices(work, 2);
  const Batch values(eigenvalues, 1);
  const auto factor = [&](int64_t i) {
    return syevd(compute_v ? 'V' : 'N', upper ? 'U' : 'L', size, matrices[i], size, values[i]);
  };
  check_info(factor_each(a, factor), "linalg.eigh");
}

void eigen_kernel(const Tensor& self, bool compute_v, const Tensor& eigenvalues, const Tensor& eigenvectors) {
  const LapackRoutine geev(self.dtype(), "geev");
  const int64_t size = self.size(-1);
  const char job = compute_v ? 'V' : 'N';
  const Tensor work = column_major_copy(self);
  check_finite(work, "linalg.eig");
  const Batch matrices(work, 2);
  const Batch values(eigenvalues, 1);
  const Batch vectors(eigenvectors, 2);
  void* const no_left_vectors = nullptr;
  const Tensor info = factor_each(self, [&](int64_t i) {
    if (self.is_complex())
      return geev('N', job, size, matrices[i], size, values[i], no_left_vectors, 1, vectors[i], size);
    return with_real_type(self, [&]<class T>() {
      const Scratch<T> real(size);
      const Scratch<T> imaginary(size);
      const Scratch<T> packed(compute_v ? size * size : 1);
      const int code = geev('N', job, size, matrices[i], size, real.data(), imaginary.data(), no_left_vectors, 1,
                            packed.data(), size);
      if (code != 0) return code;
      T* value = values.at<T>(i);
      for (int64_t j = 0; j < size; ++j) {
        *value++ = real[j];
        *value++ = imaginary[j];
      }
      if (compute_v) unpack_eigenvectors(packed.data(), imaginary.data(), size, vectors.at<T>(i));
      return 0;
    });
  });
  check_info(info, "linalg.eig");
}

void svd_kernel(const Tensor& a, bool full_matrices, bool compute_uv, std::optional<std::string_view> /*driver*/,
                const Tensor& u, const Tensor& singular_values, const Tensor& vh) {
  if (a.numel() == 0) {
    for (const Tensor* basis : {&u, &vh}) copy_(*basis, eye(basis->size(-2), basis->size(-1), a.options()));
    return;
  }
  const LapackRoutine gesdd(a.dtype(), "gesdd");
  const Tensor work = column_major_copy(a);
  check_finite(work, "linalg.svd");
  const Batch matrices(work, 2);
  const Batch left(u, 2);
  const Batch values(singular_values, 1);
  const Batch right(vh, 2);
  const char job = !compute_uv ? 'N' : full_matrices ? 'A' : 'S';
  const Tensor info = factor_each(a, [&](int64_t i) {
    return gesdd(job, a.size(-2), a.size(-1), matrices[i], leading(a), values[i], left[i], leading(u), right[i],
                 leading(vh));
  });
  check_info(info, "linalg.svd");
}

}  // namespace rush::cpu
