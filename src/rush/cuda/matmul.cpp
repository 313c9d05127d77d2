// One function serves every matrix product: matmul's rules for ranks and broadcasting cover those of the others.

#include "rush/cuda/matmul.h"

#include "rush/api/binary.h"
#include "rush/api/copies.h"
#include "rush/api/views.h"
#include "rush/cuda/arguments.h"
#include "rush/cuda/cublaslt.h"
#include "rush/cuda/device/matmul.h"
#include "rush/impl/cuda/matmul.h"

namespace rush::cuda {
namespace {

/// A tensor's layout as [batches, rows, columns], if it has one when it is broadcast to `sizes`.
std::optional<Layout> as_batches(const Tensor& tensor, IntSpan sizes, IntSpan shape) {
  return Layout{sizes, broadcast_strides(tensor.layout(), sizes), tensor.storage_offset()}.try_view(shape);
}

/// BLAS is column-major, so it is given the transpose of each of our matrices, and finds b' a'.
std::optional<BlasMatrix> as_blas(const Tensor& tensor, IntSpan sizes, IntSpan shape) {
  const std::optional<Layout> layout = as_batches(tensor, sizes, shape);
  if (!layout || alignment_of(tensor.data(), 16) < tensor.itemsize()) return std::nullopt;
  const int64_t batch_stride = shape[0] > 1 ? layout->strides[0] : 0;
  for (const int inner : {2, 1}) {
    const int outer = 3 - inner;
    const int64_t leading = shape[outer] > 1 ? layout->strides[outer] : shape[inner];
    const bool is_packed = shape[inner] == 1 || layout->strides[inner] == 1;
    if (is_packed && leading >= shape[inner] && leading <= INT32_MAX && batch_stride >= 0) {
      return BlasMatrix{tensor.data(), leading, batch_stride, inner == 1};
    }
  }
  return std::nullopt;
}

/// One of the operands, with the sizes that it broadcasts to and the [batches, rows, columns] that it is seen as.
struct Operand {
  Operand(Tensor tensor, IntSpan batch_sizes, int64_t rows, int64_t columns, int64_t batches)
      : tensor(std::move(tensor)),
        sizes(batch_sizes),
        shape{batches, checked_numel(batch_sizes) / batches * rows, columns} {
    sizes.append({rows, columns});
  }

  std::optional<BlasMatrix> try_blas() const { return as_blas(tensor, sizes, shape); }

  bool is_row_major() const {
    const std::optional<BlasMatrix> matrix = try_blas();
    return matrix && !matrix->is_transposed;
  }

  /// Copies the tensor if need be, with its repetitions only if need be.
  BlasMatrix blas() {
    for (const bool repeats : {false, true}) {
      if (const std::optional<BlasMatrix> matrix = try_blas()) return *matrix;
      tensor = clone(repeats ? expand(tensor, sizes) : tensor, MemoryFormat::Contiguous);
    }
    return try_blas().value_or(BlasMatrix{tensor.data(), shape[2], shape[1] * shape[2]});
  }

  Tensor tensor;
  Dims sizes;
  Dims shape;
};

/// Whether every batch has the same matrix.
bool is_shared(const Tensor& factor) {
  for (int64_t d = 0; d + 2 < factor.dim(); ++d) {
    if (factor.size(d) > 1 && factor.stride(d) != 0) return false;
  }
  return true;
}

/// Whether the addend is a row that the library can add as it stores the result.
bool is_bias(const Tensor& addend, const Scalar& beta, const Tensor& out) {
  return beta.equals(1) && !out.is_complex() && addend.dim() > 0 && addend.numel() == out.size(-1) &&
         addend.size(-1) == out.size(-1) && addend.is_contiguous() && alignment_of(addend.data(), 16) == 16;
}

/// `out` is contiguous, or at least row-major with one stride between batches. False if the library has no algorithm.
bool try_library(const Tensor& out, const Tensor& a, const Tensor& b, const Scalar& alpha, const Tensor& addend,
                 const Scalar& beta) {
  const IntSpan batch_sizes = out.sizes().drop_last(2);
  const int64_t m = out.size(-2);
  const int64_t n = out.size(-1);
  const int64_t k = a.size(-1);
  int64_t batches = checked_numel(batch_sizes);
  // Batches that share their right factor become more rows. That is worth a copy of a left factor smaller than it.
  if (batches > 1 && is_shared(b) && Operand(out, batch_sizes, m, n, 1).is_row_major() &&
      (m < n || Operand(a, batch_sizes, m, k, 1).try_blas() || !Operand(a, batch_sizes, m, k, batches).try_blas())) {
    batches = 1;
  }
  Operand left(a, batch_sizes, m, k, batches);
  Operand right = is_shared(b) ? Operand(b.alias({{k, n}, b.strides().last(2), b.storage_offset()}), {}, k, n, 1)
                               : Operand(b, batch_sizes, k, n, batches);
  Operand result(out, batch_sizes, m, n, batches);
  BlasMatrix target = result.blas();
  target.data = out.mutable_data();
  BlasProduct product{a.dtype(),    out.dtype(), n,      result.shape[1], k,       batches,
                      right.blas(), left.blas(), target, target.data,     nullptr, alpha};
  if (!addend.defined()) return try_blas_product(product);

  if (batches == 1 && is_bias(addend, beta, out) && !addend.is_same(out)) {
    product.bias = addend.data();
    if (try_blas_product(product)) return true;
    product.bias = nullptr;
  }
  const std::optional<BlasMatrix> given = Operand(addend, batch_sizes, m, n, batches).try_blas();
  const bool is_like_result = given && !given->is_transposed && given->leading == product.d.leading &&
                              given->batch_stride == product.d.batch_stride;
  if (is_like_result) {
    product.c = given->data;
  } else {
    copy_(out, addend);
  }
  product.beta = beta;
  return try_blas_product(product);
}

/// Integers are multiplied as 64 bits without a sign, whose wrapping is right for every narrower type too.
void multiply_plainly(const Tensor& out, const Tensor& a, const Tensor& b, const Scalar& alpha, const Tensor& addend,
                      const Scalar& beta) {
  const DType wide = is_integer(out.dtype()) ? DType::Int64 : compute_dtype(out.dtype());
  const IntSpan batch_sizes = out.sizes().drop_last(2);
  const int64_t batches = checked_numel(batch_sizes);
  const auto widened = [&](const Tensor& factor) {
    const Operand operand(with_plain_form(to(factor, wide)), batch_sizes, factor.size(-2), factor.size(-1), batches);
    return reshape(expand(operand.tensor, operand.sizes), operand.shape);
  };
  const auto describe = [](const Tensor& factor) {
    return PlainProductArguments::Factor{factor.data(), factor.stride(0), factor.stride(1), factor.stride(2)};
  };
  const Tensor left = widened(a);
  const Tensor right = widened(b);
  const Tensor result = allocate_tensor(out.sizes(), wide);
  const int64_t row_tiles = divide_up(out.size(-2), kProductTile);
  const int64_t column_tiles = divide_up(out.size(-1), kProductTile);
  const int64_t tiles = batches * row_tiles * column_tiles;
  constexpr int kThreads = kProductTile * kProductTile;
  launch({"matmul.cuh", "plain_product", {wide == DType::Int64 ? DType::UInt64 : wide}},
         cover(tiles * kThreads, kThreads),
         PlainProductArguments{describe(left), describe(right), result.mutable_data(), out.size(-2), out.size(-1),
                               a.size(-1), tiles, row_tiles, column_tiles});
  const auto coefficient = [wide](const Scalar& value) {
    return wide == DType::Int64 ? Scalar(value.to_int()) : value;
  };
  if (!alpha.equals(1)) mul_(result, coefficient(alpha));
  if (addend.defined()) add_(result, to(addend, wide), coefficient(beta));
  copy_(out, result);
}

/// A vector is a row on the left, and a column on the right.
void multiply_any_rank(const Tensor& out, const Tensor& a, const Tensor& b, const Scalar& alpha, const Tensor& addend,
                       const Scalar& beta) {
  if (a.dim() > 1 && b.dim() > 1) return multiply(out, a, b, alpha, addend, beta);
  const int64_t dim = b.dim() == 1 ? -1 : -2;
  const Tensor wider_addend = addend.defined() && addend.dim() > 0 ? unsqueeze(addend, dim) : addend;
  multiply_any_rank(unsqueeze(out, dim), dim == -2 ? unsqueeze(a, 0) : a, dim == -1 ? unsqueeze(b, 1) : b, alpha,
                    wider_addend, beta);
}

}  // namespace

void multiply(const Tensor& out, const Tensor& a, const Tensor& b, const Scalar& alpha, const Tensor& addend,
              const Scalar& beta) {
  if (addend.defined() && beta.equals(0)) return multiply(out, a, b, alpha);  // Even its NaNs are ignored.
  const DType dtype = out.dtype();
  if (dtype == DType::Complex32 || is_storage_only(dtype)) {
    const auto widened = [&](const Tensor& tensor) {
      return tensor.defined() ? to(tensor, compute_dtype(dtype)) : tensor;
    };
    const Tensor result = allocate_tensor(out.sizes(), compute_dtype(dtype));
    multiply(result, widened(a), widened(b), alpha, widened(addend), beta);
    copy_(out, result);
    return;
  }
  if (is_integer_or_bool(dtype) || a.size(-1) == 0) return multiply_plainly(out, a, b, alpha, addend, beta);
  const IntSpan batch_sizes = out.sizes().drop_last(2);
  const Operand target(out, batch_sizes, out.size(-2), out.size(-1), checked_numel(batch_sizes));
  const Tensor result = target.is_row_major() ? out : allocate_tensor(out.sizes(), dtype);
  if (!try_library(result, a, b, alpha, addend, beta)) return multiply_plainly(out, a, b, alpha, addend, beta);
  if (!result.is_same(out)) copy_(out, result);
}

void matmul_kernel(const Tensor& self, const Tensor& other, const Tensor& out) {
  multiply_any_rank(out, self, other, 1, Tensor(), 1);
}

void add_matmul_kernel(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta,
                       const Scalar& alpha, const Tensor& out) {
  for (const Scalar* coefficient : {&beta, &alpha}) {
    if (!coefficient->is_integer_or_bool()) coefficient->check_fits(compute_dtype(out.dtype()));
  }
  multiply_any_rank(out, mat1, mat2, alpha, self, beta);
}

void linear_kernel(const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& out) {
  multiply_any_rank(out, input, weight.dim() == 2 ? transpose(weight, 0, 1) : weight, 1, bias, 1);
}

}  // namespace rush::cuda
