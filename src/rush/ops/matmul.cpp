#include "rush/api/matmul.h"

#include "rush/api/binary.h"
#include "rush/api/copies.h"
#include "rush/api/views.h"
#include "rush/dispatch/call.h"
#include "rush/impl/matmul.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/gradients/matmul.h"
#include "rush/ops/promotion.h"

namespace rush {
namespace {

/// The number of rows once the leading dimensions are folded into them.
int64_t folded_rows(const Tensor& tensor) { return checked_numel(tensor.sizes().drop_last(1)); }

Tensor as_matrix(const Tensor& tensor) {
  return tensor.dim() == 2 ? tensor : reshape(tensor, {folded_rows(tensor), tensor.size(-1)});
}

/// All of `left`'s rows times a matrix of `depth` by `columns`.
void check_depth(const Tensor& left, int64_t depth, int64_t columns) {
  if (left.sizes().back() == depth) return;
  fail("mat1 and mat2 shapes cannot be multiplied ({0}x{1} and {2}x{3}): mat1 has {1} columns but mat2 has {2} rows",
       folded_rows(left), left.size(-1), depth, columns);
}

void check_batched_depth(int64_t batches, int64_t depth, int64_t other_batches, int64_t other_depth) {
  check(batches == other_batches && depth == other_depth,
        "Expected size for first two dimensions of batch2 tensor to be: [{}, {}] but got: [{}, {}].", batches, depth,
        other_batches, other_depth);
}

void check_batches(const Tensor& batch1, const Tensor& batch2) {
  check(batch1.dim() == 3, "batch1 must be a 3D tensor, but has shape {}", batch1.sizes());
  check(batch2.dim() == 3, "batch2 must be a 3D tensor, but has shape {}", batch2.sizes());
}

void check_factor_dtypes(const Tensor& left, const Tensor& right) {
  check(left.dtype() == right.dtype(), "expected m1 and m2 to have the same dtype, but got: {} != {}", left.dtype(),
        right.dtype());
}

void check_addmm_dtypes(const Tensor& addend, const Tensor& left, const Tensor& right) {
  check(addend.dtype() == right.dtype(), "self and mat2 must have the same dtype, but got {} and {}", addend.dtype(),
        right.dtype());
  check(left.dtype() == right.dtype(), "mat1 and mat2 must have the same dtype, but got {} and {}", left.dtype(),
        right.dtype());
}

void check_addend(const Tensor& addend, IntSpan sizes) {
  const int64_t missing = sizes.size() - addend.dim();
  check(missing >= 0,
        "the number of sizes provided ({}) must be greater or equal to the number of dimensions in the "
        "tensor ({}): cannot add {} to a product of shape {}",
        sizes.size(), addend.dim(), addend.sizes(), sizes);
  for (int64_t d = sizes.size() - 1; d >= missing; --d) {
    const int64_t size = addend.sizes()[d - missing];
    check(size == sizes[d] || size == 1,
          "The expanded size of the tensor ({}) must match the existing size ({}) at non-singleton dimension {}.  "
          "Target sizes: {}.  Tensor sizes: {}",
          sizes[d], size, d, sizes, addend.sizes());
  }
}

TensorSpec product_of(IntSpan sizes, DType dtype, const char* name) {
  if (dtype == DType::Bool || (dtype >= DType::UInt16 && dtype <= DType::UInt64)) fail_for_dtype(name, dtype);
  return {sizes, dtype};
}

void check_vector(const char* name, const char* argument, const Tensor& tensor) {
  check(tensor.dim() == 1, "{}: Expected 1-D argument {}, but got {}-D", name, argument, tensor.dim());
}

void check_addr_coefficient(const char* name, const Scalar& value, DType dtype) {
  check(!value.is_bool() || dtype == DType::Bool, "Boolean {} only supported for Boolean results.", name);
  check(value.is_integer_or_bool() || is_floating_or_complex(dtype),
        "For integral input tensors, argument {} must not be a floating point number.", name);
}

/// The same as _matmul(), in PyTorch's own operators.
Tensor matmul_by_views(const Tensor& left, const Tensor& right) {
  const Dims sizes = impl::matmul_shape(left, right).layout.sizes;
  if (right.dim() <= 2) return _unsafe_view(matmul(as_matrix(left), right), sizes);
  const IntSpan batch = IntSpan(sizes).drop_last(left.dim() > 1 ? 2 : 1);
  const auto as_batch = [batch](const Tensor& matrices) {
    Dims expanded(batch);
    expanded.append(matrices.sizes().last(2));
    return reshape(expand(matrices, expanded), {checked_numel(batch), matrices.size(-2), matrices.size(-1)});
  };
  return _unsafe_view(bmm(as_batch(left.dim() > 1 ? left : unsqueeze(left, 0)), as_batch(right)), sizes);
}

Tensor conjugate_transpose(const Tensor& tensor) { return conj(transpose(tensor, -2, -1)); }

bool is_column_major(const TensorInfo& matrix) {
  return matrix.dim() == 2 && matrix.stride(0) == 1 && matrix.stride(1) != 1;
}

/// left^T @ right, over all the rows of both.
Tensor sum_of_outer_products(const Tensor& left, const Tensor& right) {
  return mm(t(as_matrix(left)), as_matrix(right));
}

}  // namespace

namespace impl {

TensorSpec mm_shape(const Tensor& self, const Tensor& mat2) {
  check(self.dim() == 2, "self must be a matrix, but has shape {}; matmul() accepts other ranks", self.sizes());
  check(mat2.dim() == 2, "mat2 must be a matrix, but has shape {}; matmul() accepts other ranks", mat2.sizes());
  check_depth(self, mat2.size(0), mat2.size(1));
  check_factor_dtypes(self, mat2);
  return product_of({self.size(0), mat2.size(1)}, self.dtype(), "mm");
}

TensorSpec addmm_shape(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& /*beta*/,
                       const Scalar& /*alpha*/) {
  check_addmm_dtypes(self, mat1, mat2);
  check(mat1.dim() == 2, "mat1 must be a matrix, got {}-D tensor", mat1.dim());
  check(mat2.dim() == 2, "mat2 must be a matrix, got {}-D tensor", mat2.dim());
  check_depth(mat1, mat2.size(0), mat2.size(1));
  check_addend(self, {mat1.size(0), mat2.size(1)});
  return product_of({mat1.size(0), mat2.size(1)}, self.dtype(), "addmm");
}

TensorSpec bmm_shape(const Tensor& self, const Tensor& mat2) {
  check_batches(self, mat2);
  check_batched_depth(self.size(0), self.size(2), mat2.size(0), mat2.size(1));
  check(self.dtype() == mat2.dtype(), "expected scalar type {} but found {}", self.dtype(), mat2.dtype());
  return product_of({self.size(0), self.size(1), mat2.size(2)}, self.dtype(), "bmm");
}

TensorSpec baddbmm_shape(const Tensor& self, const Tensor& batch1, const Tensor& batch2, const Scalar& /*beta*/,
                         const Scalar& /*alpha*/) {
  check(self.dtype() == batch1.dtype(), "Input dtypes must be the same, got: input {}, batch1: {}, batch2: {}",
        self.dtype(), batch1.dtype(), batch2.dtype());
  TensorSpec result = bmm_shape(batch1, batch2);
  check_addend(self, result.layout.sizes);
  return result;
}

Tensor addbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2, const Scalar& beta, const Scalar& alpha) {
  check_batches(batch1, batch2);
  check(batch1.size(0) == batch2.size(0), "batch1 and batch2 must have same number of batches, got {} and {}",
        batch1.size(0), batch2.size(0));
  check(batch1.size(2) == batch2.size(1), "Incompatible matrix sizes for bmm ({}x{} and {}x{})", batch1.size(1),
        batch1.size(2), batch2.size(1), batch2.size(2));
  // The sum over batches is part of one long depth.
  const Tensor right = as_matrix(batch2);
  return rush::addmm(self, reshape(transpose(batch1, 0, 1), {batch1.size(1), right.size(0)}), right, beta, alpha);
}

TensorSpec mv_shape(const Tensor& self, const Tensor& vec) {
  check(self.dim() == 2 && vec.dim() == 1, "vector + matrix @ vector expected, got 1, {}, {}", self.dim(), vec.dim());
  return impl::matmul_shape(self, vec);
}

TensorSpec addmv_shape(const Tensor& self, const Tensor& mat, const Tensor& vec, const Scalar& /*beta*/,
                       const Scalar& /*alpha*/) {
  check(self.dim() <= 1 && mat.dim() == 2 && vec.dim() == 1, "vector + matrix @ vector expected, got {}, {}, {}",
        self.dim(), mat.dim(), vec.dim());
  check(mat.size(1) == vec.size(0) && (self.numel() == mat.size(0) || self.numel() == 1),
        "size mismatch, got input ({}), mat ({}x{}), vec ({})", self.numel(), mat.size(0), mat.size(1), vec.size(0));
  check(self.dtype() == mat.dtype() && mat.dtype() == vec.dtype(),
        "addmv input tensors must have the same dtype, but got {}, {}, and {}", self.dtype(), mat.dtype(), vec.dtype());
  return product_of({mat.size(0)}, self.dtype(), "addmv");
}

TensorSpec dot_shape(const Tensor& self, const Tensor& tensor) {
  check(self.dim() == 1 && tensor.dim() == 1, "1D tensors expected, but got {}D and {}D tensors", self.dim(),
        tensor.dim());
  check(self.dtype() == tensor.dtype(), "dot : expected both vectors to have same dtype, but found {} and {}",
        self.dtype(), tensor.dtype());
  check(self.numel() == tensor.numel(),
        "inconsistent tensor size, expected tensor [{0}] and src [{1}] to have the same number of elements, but got "
        "{0} and {1} elements respectively",
        self.numel(), tensor.numel());
  return product_of({}, self.dtype(), "dot");
}

Tensor matmul(const Tensor& self, const Tensor& other) {
  if (self.dim() == 2 && other.dim() == 2) return rush::mm(self, other);
  if (self.dim() == 2 && other.dim() == 1) return rush::mv(self, other);
  if (self.dim() == 1 && other.dim() == 1) return rush::dot(self, other);
  if (self.dim() == 3 && other.dim() == 3 && self.size(0) == other.size(0)) return rush::bmm(self, other);
  return is_seen_by_python({self, other}) ? matmul_by_views(self, other) : rush::_matmul(self, other);
}

TensorSpec matmul_shape(const Tensor& self, const Tensor& other) {
  check(self.dim() > 0 && other.dim() > 0, "both arguments to matmul need to be at least 1D, but they are {}D and {}D",
        self.dim(), other.dim());
  Dims sizes(self.sizes().drop_last(1));
  if (other.dim() == 1) {
    if (self.size(-1) != other.size(0)) {
      fail("size mismatch, got input ({0}), mat ({0}x{1}), vec ({2})", folded_rows(self), self.size(-1), other.size(0));
    }
  } else if (other.dim() == 2) {
    check_depth(self, other.size(0), other.size(1));
  } else {
    sizes = broadcast_sizes(self.sizes().drop_last(self.dim() > 1 ? 2 : 1), other.sizes().drop_last(2));
    const int64_t batches = checked_numel(sizes);
    check_batched_depth(batches, self.size(-1), batches, other.size(-2));
    if (self.dim() > 1) sizes.push_back(self.size(-2));
  }
  if (other.dim() > 1) sizes.push_back(other.size(-1));
  check_factor_dtypes(self, other);
  return product_of(sizes, self.dtype(), "matmul");
}

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  check(input.dim() > 0 && weight.dim() > 0,
        "both arguments to linear need to be at least 1D, but they are {}D and {}D", input.dim(), weight.dim());
  if (weight.dim() == 2 && (!bias.defined() || bias.dim() == 1)) {
    if (!is_seen_by_python({input, weight, bias})) return rush::_linear(input, weight, bias);
    if (input.dim() == 2 && bias.defined()) return rush::addmm(bias, input, t(weight));
  }
  const Tensor product = rush::matmul(input, t(weight));
  if (!bias.defined()) return product;
  check_addmm_dtypes(bias, input, weight);
  check_addend(bias, product.sizes());
  return product + bias;
}

TensorSpec linear_shape(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  check(input.dim() > 0 && weight.dim() == 2, "cannot apply a weight of shape {} to an input of shape {}",
        weight.sizes(), input.sizes());
  check_depth(input, weight.size(1), weight.size(0));
  if (bias.defined()) check_addmm_dtypes(bias, input, weight);
  check_factor_dtypes(input, weight);
  TensorSpec result = product_of(input.sizes(), input.dtype(), "linear");
  result.layout.sizes.back() = weight.size(0);
  if (bias.defined()) check_addend(bias, result.layout.sizes);
  return result;
}

Tensor bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight, const Tensor& bias) {
  check(input1.dim() == input2.dim(), "bilinear(): input dimensions do not match: got {} and {}", input1.dim(),
        input2.dim());
  for (int64_t d = 0; d < input1.dim() - 1; ++d) {
    check(input1.size(d) == input2.size(d), "bilinear(): input batch dimensions do not match at dim {}: got {} and {}",
          d, input1.size(d), input2.size(d));
  }
  check(weight.dim() == 3, "bilinear(): weight must have 3 dimensions, but has shape {}", weight.sizes());
  const char* mismatch = "bilinear(): {} size does not match weight size: got {} but expected {}";
  check(input1.size(-1) == weight.size(1), mismatch, "input1", input1.size(-1), weight.size(1));
  check(input2.size(-1) == weight.size(2), mismatch, "input2", input2.size(-1), weight.size(2));
  if (bias.defined()) check(bias.size(0) == weight.size(0), mismatch, "bias", bias.size(0), weight.size(0));

  Dims sizes(input2.sizes().drop_last(1));
  sizes.append(weight.sizes().first(2));
  const Tensor matrices = reshape(rush::linear(input2, as_matrix(weight)), sizes);
  const Tensor product = squeeze(rush::matmul(matrices, unsqueeze(input1, -1)), -1);
  return bias.defined() ? product + bias : product;
}

Tensor outer(const Tensor& self, const Tensor& vec2) {
  check_vector("outer", "self", self);
  check_vector("outer", "vec2", vec2);
  return unsqueeze(self, 1) * vec2;
}

Tensor addr(const Tensor& self, const Tensor& vec1, const Tensor& vec2, const Scalar& beta, const Scalar& alpha) {
  check_vector("addr", "vec1", vec1);
  check_vector("addr", "vec2", vec2);
  check_addend(self, {vec1.size(0), vec2.size(0)});
  const DType dtype = promote_types(self.dtype(), common_dtype(vec1, vec2));
  check_addr_coefficient("beta", beta, dtype);
  check_addr_coefficient("alpha", alpha, dtype);
  const DType wide = compute_dtype(dtype);
  const auto scaled = [&](const Tensor& tensor, const Scalar& coefficient) {
    coefficient.check_fits(wide);
    return to(tensor, wide) * (dtype == DType::Bool ? Scalar(coefficient.to_bool()) : coefficient);
  };
  const Tensor product = rush::outer(scaled(vec1, alpha), to(vec2, wide));
  // A beta of zero also drops any NaN in self.
  return to(beta.equals(0) ? product : add_(product, scaled(self, beta)), dtype);
}

}  // namespace impl

namespace gradients {

Tensor left_factor_gradient(const Tensor& grad, const TensorInfo& left, const Tensor& right) {
  if (right.dim() == 1) return unsqueeze(grad, -1) * conj(right);
  if (right.dim() == 2 && is_column_major(left)) return t(mm(conj(right), t(grad)));
  return matmul(left.dim() == 1 && right.dim() > 2 ? unsqueeze(grad, -2) : grad, conjugate_transpose(right));
}

Tensor right_factor_gradient(const Tensor& grad, const Tensor& left, const TensorInfo& right) {
  if (right.dim() == 1) return mv(conjugate_transpose(as_matrix(left)), reshape(grad, {grad.numel()}));
  if (is_column_major(right)) return t(sum_of_outer_products(grad, conj(left)));
  if (right.dim() == 2) return sum_of_outer_products(conj(left), grad);
  if (left.dim() == 1) return unsqueeze(conj(left), -1) * unsqueeze(grad, -2);
  return matmul(conjugate_transpose(left), grad);
}

Tensor linear_weight_gradient(const Tensor& grad, const Tensor& input, const TensorInfo& weight) {
  return is_column_major(weight) ? t(sum_of_outer_products(conj(input), grad))
                                 : sum_of_outer_products(grad, conj(input));
}

Tensor times_coefficient(const Tensor& grad, const Scalar& coefficient) {
  return coefficient.equals(1) ? grad : grad * coefficient.conj();
}

}  // namespace gradients
}  // namespace rush
