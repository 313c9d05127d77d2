// One kernel serves every matrix product: matmul's rules for ranks and broadcasting cover those of the others.

#include "rush/impl/matmul.h"

#include "rush/api/binary.h"
#include "rush/api/copies.h"
#include "rush/cpu/gemm.h"
#include "rush/cpu/other_products.h"
#include "rush/cpu/parallel.h"

namespace rush::cpu {
namespace {

using Multiply = void (*)(const Gemm&);

/// What becomes of the product: beta * addend + alpha * product. The addend may be undefined.
struct Sum {
  const Tensor& addend;
  const Scalar& beta;
  const Scalar& alpha;
};

/// The stride along the dimension that is `back` places from the end, as broadcasting sees it.
int64_t stride_from_end(const Tensor& tensor, int64_t back) {
  const int64_t d = tensor.dim() - back;
  return d >= 0 && tensor.sizes()[d] != 1 ? tensor.strides()[d] : 0;
}

struct BatchDim {
  int64_t size;
  int64_t a;  // These four are strides.
  int64_t b;
  int64_t c;
  int64_t addend;

  /// Whether `outer` steps as this dimension would if it went on.
  bool continues_into(const BatchDim& outer) const {
    return outer.a == a * size && outer.b == b * size && outer.c == c * size && outer.addend == addend * size;
  }
};

Gemm moved(Gemm product, int64_t a_bytes, int64_t b_bytes, int64_t c_bytes, int64_t addend_bytes) {
  product.a.data = static_cast<const char*>(product.a.data) + a_bytes;
  product.b.data = static_cast<const char*>(product.b.data) + b_bytes;
  product.c.data = static_cast<char*>(product.c.data) + c_bytes;
  product.addend.data = static_cast<const char*>(product.addend.data) + addend_bytes;
  return product;
}

/// Repeats `product` over `dims`, innermost first. Those that share one b become more rows, if their strides allow.
void multiply_batches(Gemm product, Span<BatchDim> dims, int64_t element_bytes, Multiply multiply) {
  BatchDim rows{product.m, product.a.row_stride, 0, product.c.row_stride, product.addend.row_stride};
  if (!dims.empty() && (rows.size == 1 ? dims[0].b == 0 : rows.continues_into(dims[0]))) {
    if (rows.size == 1) rows = dims[0];
    product.m *= dims[0].size;
    product.a.row_stride = rows.a;
    product.c.row_stride = rows.c;
    product.addend.row_stride = rows.addend;
    dims = dims.drop_first(1);
  }
  if (!dims.empty()) {
    product.batches = dims[0].size;
    product.a.batch_stride = dims[0].a;
    product.b.batch_stride = dims[0].b;
    product.c.batch_stride = dims[0].c;
    product.addend.batch_stride = dims[0].addend;
    dims = dims.drop_first(1);
  }
  int64_t count = 1;
  for (const BatchDim& dim : dims) count *= dim.size;
  // With too few to share out evenly, each uses all the threads in its turn.
  const bool shares_out = count > 1 && count >= int64_t{4} * available_threads();
  const int64_t grain = shares_out ? grain_for(product.batches * product.m * product.n * (product.k / 4 + 1)) : count;
  parallel_for(count, grain, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      Gemm one = product;
      int64_t rest = index;
      for (const BatchDim& dim : dims) {
        const int64_t bytes = rest % dim.size * element_bytes;
        one = moved(one, bytes * dim.a, bytes * dim.b, bytes * dim.c, bytes * dim.addend);
        rest /= dim.size;
      }
      multiply(one);
    }
  });
}

/// Describes the tensors' matrices to `multiply`. A vector is a row on the left, and a column on the right.
void multiply_tensors(const Tensor& a, const Tensor& b, bool transposes_b, const Sum& sum, const Tensor& out,
                      Multiply multiply) {
  const int64_t row_dims = a.dim() > 1 ? 1 : 0;
  const int64_t column_dims = b.dim() > 1 ? 1 : 0;
  const int64_t matrix_dims = row_dims + column_dims;
  const auto like_result = [&]<class Pointer>(Pointer data, const Tensor& tensor) {
    return StridedMatrix<Pointer>{data, row_dims * stride_from_end(tensor, 1 + column_dims),
                                  column_dims * stride_from_end(tensor, 1)};
  };
  const InputMatrix right{b.data(), b.strides()[b.dim() - 1 - column_dims], b.strides().back()};
  Gemm product{.dtype = out.dtype(),
               .m = row_dims == 1 ? a.sizes()[a.dim() - 2] : 1,
               .n = column_dims == 1 ? out.sizes().back() : 1,
               .k = a.sizes().back(),
               .a = {a.data(), stride_from_end(a, 2), a.strides().back()},
               .b = transposes_b ? right.transposed() : right,
               .c = like_result(out.mutable_data(), out),
               .alpha = sum.alpha.real(),
               .beta = sum.beta.real()};
  if (sum.addend.defined()) product.addend = like_result(sum.addend.data(), sum.addend);
  if (out.dim() == matrix_dims) return multiply(product);

  SmallVector<BatchDim, 4> dims;
  for (int64_t back = 1; back <= out.dim() - matrix_dims; ++back) {
    const BatchDim dim{out.size(-matrix_dims - back), stride_from_end(a, 2 + back), stride_from_end(b, 2 + back),
                       stride_from_end(out, matrix_dims + back),
                       sum.addend.defined() ? stride_from_end(sum.addend, matrix_dims + back) : 0};
    if (!dims.empty() && dims.back().continues_into(dim)) {
      dims.back().size *= dim.size;
    } else if (dim.size > 1) {
      dims.push_back(dim);
    }
  }
  multiply_batches(product, dims, out.itemsize(), multiply);
}

/// The dtypes that gemm() does not take are multiplied in one that holds them, and scaled and summed afterwards.
void multiply_converted(const Tensor& a, const Tensor& b, bool transposes_b, const Sum& sum, const Tensor& out) {
  // An integer coefficient need only fit in int64, and then wraps with the sums.
  const DType wide = !is_integer(out.dtype()) ? compute_dtype(out.dtype())
                     : sum.addend.defined()   ? DType::Int64
                                              : out.dtype();
  const auto coefficient = [wide](const Scalar& value) {
    value.check_fits(wide);
    return is_integer(wide) ? Scalar(value.to_int()) : value;
  };
  const Tensor result = out.dtype() == wide ? out : Tensor::allocate(out.sizes(), wide);
  const Multiply multiply = is_complex(wide) ? multiply_complex : is_integer(wide) ? multiply_integers : gemm;
  multiply_tensors(to(a, wide), to(b, wide), transposes_b, {Tensor(), 1, 1}, result, multiply);
  if (!sum.alpha.equals(1)) mul_(result, coefficient(sum.alpha));
  if (sum.addend.defined() && !sum.beta.equals(0)) add_(result, to(sum.addend, wide), coefficient(sum.beta));
  if (!result.is_same(out)) copy_(out, result);
}

void multiply(const Tensor& a, const Tensor& b, bool transposes_b, const Sum& sum, const Tensor& out) {
  if (!kFloatingTypes.contains(out.dtype())) return multiply_converted(a, b, transposes_b, sum, out);
  multiply_tensors(a, b, transposes_b, sum, out, gemm);
}

}  // namespace

void matmul_kernel(const Tensor& self, const Tensor& other, const Tensor& out) {
  multiply(self, other, false, {Tensor(), 1, 1}, out);
}

void add_matmul_kernel(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta,
                       const Scalar& alpha, const Tensor& out) {
  for (const Scalar* coefficient : {&beta, &alpha}) {
    if (!coefficient->is_integer_or_bool()) coefficient->check_fits(compute_dtype(out.dtype()));
  }
  multiply(mat1, mat2, false, {self, beta, alpha}, out);
}

void linear_kernel(const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& out) {
  multiply(input, weight, true, {bias, 1, 1}, out);
}

}  // namespace rush::cpu
