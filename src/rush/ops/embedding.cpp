#include "rush/api/assembly.h"
#include "rush/api/comparison.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/indexing.h"
#include "rush/api/reductions.h"
#include "rush/api/views.h"
#include "rush/dispatch/call.h"
#include "rush/impl/indexing.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/gradients/indexing.h"
#include "rush/ops/indexing.h"

namespace rush {
namespace {

enum BagMode : uint8_t { kSum, kMean, kMax };

void check_indices(const char* name, const Tensor& indices) {
  check(is_index_dtype(indices),
        "Expected tensor for argument '{}' to have one of the following scalar types: Long, Int; but got {} instead",
        name, indices.dtype());
}

/// How often each of 0 to `size` - 1 is among the indices.
Tensor count_each(const Tensor& indices, int64_t size) {
  const TensorOptions options(DType::Int64, indices.device());
  const Tensor flat = flatten(indices);
  return index_add_(zeros({size}, options), 0, flat, expand(ones({1}, options), flat.sizes()));
}

/// Divides each index's row by the number of times that the index occurs.
Tensor divide_by_frequency(const Tensor& rows, const Tensor& indices, int64_t num_weights) {
  return rows / embedding(unsqueeze(count_each(indices, num_weights), 1), indices);
}

void check_offsets(const Tensor& offsets, int64_t index_count) {
  if (offsets.numel() == 0 || offsets.is_meta()) return;
  const int64_t first = item(select(offsets, 0, 0)).to_int();
  const int64_t last = item(select(offsets, 0, -1)).to_int();
  check(first == 0,
        "offsets[0] has to be 0, i.e., the first sequence in the mini-batch has to start from position 0. However, "
        "got {}",
        first);
  check(last <= index_count, "offsets[-1] can not be greater than input's length {} but got offsets[-1] of {}",
        index_count, last);
  check(!is_nonzero(any(slice(offsets, 0, 1) < slice(offsets, 0, 0, -1))), "embedding_bag: offsets must not decrease");
}

/// For each bag and column, the first of `rows` that holds the maximum; one past the last row if the bag is empty.
Tensor first_maximum(const Tensor& rows, const Tensor& bag_of_row, int64_t bag_count) {
  const Dims sizes{bag_count, rows.size(1)};
  const int64_t count = rows.size(0);
  const Tensor maxima = index_reduce(zeros(sizes, rows.options()), 0, bag_of_row, rows, "amax", false);
  const Tensor is_smaller = (rows != index_select(maxima, 0, bag_of_row)) & (rows == rows);
  const Tensor numbers = expand(unsqueeze(arange(0, count, 1, bag_of_row.options()), 1), rows.sizes());
  return index_reduce(full(sizes, count, numbers.options()), 0, bag_of_row, masked_fill(numbers, is_smaller, count),
                      "amin");
}

}  // namespace

Tensor gradients::embedding_double_backward(const Tensor& grad, const Tensor& indices, int64_t padding_idx,
                                            bool scale_grad_by_freq) {
  Tensor rows = embedding(grad, indices);
  if (scale_grad_by_freq) rows = divide_by_frequency(rows, indices, grad.size(0));
  return padding_idx < 0 ? rows : masked_fill(rows, unsqueeze(indices == padding_idx, -1), Scalar(0));
}

namespace impl {

TensorSpec embedding_shape(const Tensor& weight, const Tensor& indices, int64_t /*padding_idx*/,
                           bool /*scale_grad_by_freq*/, bool /*sparse*/) {
  check(weight.dim() == 2, "'weight' must be 2-D, but has shape {}", weight.sizes());
  check_indices("indices", indices);
  Dims sizes = indices.sizes();
  sizes.push_back(weight.size(1));
  return {sizes, weight.dtype()};
}

Tensor embedding_dense_backward(const Tensor& grad_output, const Tensor& indices, int64_t num_weights,
                                int64_t padding_idx, bool scale_grad_by_freq) {
  check_indices("indices", indices);
  const Tensor flat = rush::flatten(indices);
  const int64_t width = grad_output.size(-1);
  Tensor rows = rush::reshape(grad_output, {flat.numel(), width});
  if (scale_grad_by_freq) rows = divide_by_frequency(rows, flat, num_weights);
  Tensor result = rush::index_add_(rush::zeros({num_weights, width}, rows.options()), 0, flat, rows);
  if (padding_idx >= 0 && padding_idx < num_weights) rush::zero_(rush::select(result, 0, padding_idx));
  return result;
}

void embedding_renorm_(const Tensor& self, const Tensor& indices, double max_norm, double norm_type) {
  check(self.dim() == 2, "embedding_renorm_: expected a 2-dimensional tensor, but got shape {}", self.sizes());
  check_indices("indices", indices);
  // A row that is named twice is given the same values twice.
  const Tensor flat = rush::flatten(indices);
  const Tensor rows = rush::to(rush::index(self, {flat}), compute_dtype(self.dtype()));
  const Tensor norms = rush::linalg_vector_norm(rows, norm_type, {1}, true);
  const Tensor scaled = rush::where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows);
  rush::index_put_(self, {flat}, rush::to(scaled, self.dtype()));
}

TensorSpec sum_rows_shape(const Tensor& table, const Tensor& sources, const Tensor& targets, const Tensor& weights,
                          int64_t count) {
  check_indices("indices", sources);
  check_indices("indices", targets);
  check(table.dim() == 2 && sources.dim() == 1 && targets.sizes() == sources.sizes(),
        "expected a matrix and two vectors of one length, but got shapes {}, {} and {}", table.sizes(), sources.sizes(),
        targets.sizes());
  check(!weights.defined() || (weights.sizes() == sources.sizes() && weights.dtype() == table.dtype()),
        "expected {} weights of {}", sources.numel(), table.dtype());
  return {{count, table.size(1)}, table.dtype()};
}

Tensors<4> embedding_bag(const Tensor& weight, const Tensor& indices, const Tensor& offsets, bool scale_grad_by_freq,
                         int64_t mode, bool sparse, const Tensor& per_sample_weights, bool include_last_offset,
                         std::optional<int64_t> padding_idx) {
  check(weight.dim() == 2, "weight has to be a 2D Tensor, but got Tensor of dimension {}", weight.dim());
  check(indices.dim() == 1 || indices.dim() == 2, "input has to be a 1D or 2D Tensor, but got Tensor of dimension {}",
        indices.dim());
  check(offsets.dim() == 1, "offsets has to be a 1D Tensor, but got Tensor of dimension {}", offsets.dim());
  check_indices("offsets", offsets);
  if (!weight.is_floating_point()) fail_for_dtype("embedding_bag", weight.dtype());
  check(mode >= kSum && mode <= kMax, "embedding_bag: mode must be 0 (sum), 1 (mean) or 2 (max), but is {}", mode);
  check(!include_last_offset || offsets.numel() > 0, "include_last_offset: number of offset should be at least 1");
  check_offsets(offsets, indices.numel());
  const int64_t vocabulary = weight.size(0);
  check(!padding_idx || (*padding_idx >= -vocabulary && *padding_idx < vocabulary),
        "padding_idx must be within the number of embeddings, -{0} through {0} - 1, but got {1}", vocabulary,
        padding_idx.value_or(0));
  const int64_t padding = padding_idx ? *padding_idx + (*padding_idx < 0 ? vocabulary : 0) : -1;

  const Tensor flat = rush::flatten(indices);
  Tensor factors;
  if (per_sample_weights.defined()) {
    check(mode == kSum, "embedding_bag: per_sample_weights only supported with mode='sum'");
    check(per_sample_weights.dtype() == weight.dtype() && per_sample_weights.numel() == flat.numel(),
          "embedding_bag: expected per_sample_weights to be {} with {} elements, but got {} with {}", weight.dtype(),
          flat.numel(), per_sample_weights.dtype(), per_sample_weights.numel());
    factors = rush::flatten(per_sample_weights);
  }
  const auto look_up_rows = [&] {
    const Tensor rows =
        rush::to(rush::embedding(weight, flat, padding, scale_grad_by_freq, sparse), compute_dtype(weight.dtype()));
    return factors.defined() ? rows * rush::unsqueeze(factors, 1) : rows;
  };

  // Padding, and whatever follows the last offset, goes to one more bag, which is dropped.
  const int64_t bag_count = offsets.numel() - (include_last_offset ? 1 : 0);
  const TensorOptions counting(DType::Int64, flat.device());
  const Tensor lengths =
      rush::diff(rush::slice(offsets, 0, 1), 1, 0, rush::zeros({1}, counting), rush::full({1}, flat.numel(), counting));
  const Tensor offset2bag = flat.is_meta() ? rush::empty(flat.sizes(), counting)
                                           : rush::repeat_interleave(lengths, std::optional(flat.numel()));
  const Tensor bags = padding_idx ? rush::masked_fill(offset2bag, flat == padding, bag_count) : offset2bag;
  const auto without_last = [&](const Tensor& tensor) { return rush::narrow(tensor, 0, 0, bag_count); };
  const Tensor bag_size = without_last(padding_idx ? count_each(bags, bag_count + 1) : lengths);

  const int64_t width = weight.size(1);
  if (mode == kMax) {
    const Tensor rows = look_up_rows();
    const Tensor chosen = without_last(first_maximum(rush::detach(rows), bags, bag_count + 1));
    const Tensor maxima = rush::gather(rush::cat({rows, rush::zeros({1, width}, rows.options())}), 0, chosen);
    const Tensor max_indices = rush::take(rush::cat({flat, rush::zeros({1}, flat.options())}), chosen);
    return {rush::to(maxima, weight.dtype()), offset2bag, bag_size, max_indices};
  }
  // The kernel gives a plain dense gradient, and adds in the weights' own precision, which only suits short sums.
  constexpr int64_t kLongBag = 4096;
  const bool has_plain_gradient = !(sparse || scale_grad_by_freq) || !weight.requires_grad();
  const bool takes_kernel = has_plain_gradient && !is_half(weight.dtype()) && weight.is_contiguous() &&
                            weight.device().is_cpu() && !is_seen_by_python({weight, flat, offsets, factors}) &&
                            !rush::is_nonzero(rush::any(bag_size > kLongBag));
  Tensor sums;
  if (takes_kernel) {
    sums = rush::_sum_rows(weight, flat, bags, factors, bag_count + 1);
  } else {
    const Tensor rows = look_up_rows();
    sums = rush::index_add(rush::zeros({bag_count + 1, width}, rows.options()), 0, bags, rows);
  }
  sums = without_last(sums);
  const Tensor result = mode == kSum ? rush::clone(sums) : sums / rush::unsqueeze(rush::clamp_min(bag_size, 1), 1);
  return {rush::to(result, weight.dtype()), offset2bag, bag_size, rush::clone(bag_size)};
}

}  // namespace impl
}  // namespace rush
