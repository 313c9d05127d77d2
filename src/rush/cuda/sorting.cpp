// The kernels of ops/sorting.yaml. See Note [Sorting on the device].

#include "rush/impl/cuda/sorting.h"

#include <algorithm>
#include <bit>

#include "rush/api/assembly.h"
#include "rush/api/binary.h"
#include "rush/api/comparison.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/indexing.h"
#include "rush/api/reductions.h"
#include "rush/api/scans.h"
#include "rush/api/sorting.h"
#include "rush/api/views.h"
#include "rush/core/function_ref.h"
#include "rush/cuda/arguments.h"
#include "rush/cuda/device/sorting.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/indexing.h"
#include "rush/ops/ordering.h"

namespace rush::cuda {
namespace {

KeyFormat key_format(DType dtype, bool descending) {
  const auto bytes = static_cast<int32_t>(itemsize(dtype));
  const uint64_t top_bit = uint64_t{1} << (8 * bytes - 1);
  KeyFormat format{traits(dtype).is_signed ? top_bit : 0, 0, descending ? 2 * top_bit - 1 : 0, bytes,
                   dtype == DType::Bool};
  if (is_floating(dtype)) Scalar(__builtin_inf()).store(&format.infinity, dtype);
  return format;
}

/// Runs one launch after another, each of which reads the items that the one before made.
class SortPasses {
 public:
  explicit SortPasses(const SortArguments& arguments)
      : arguments_(arguments), item_words_(arguments.format.itemsize == 8 ? 2 : 1), length_(arguments.length) {}

  void run() {
    const int64_t wanted = arguments_.wanted;
    // While that shrinks the rows enough, each tile's first few go on to the next round.
    while (length_ > kSortTile && 4 * wanted <= kSortTile) sort_tiles(kSortTile, wanted, false);
    if (length_ <= kSortTile) {
      const auto run = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length_)));
      return sort_tiles(std::max<int64_t>(run, kItemsPerThread), wanted, true);
    }
    sort_tiles(kSortTile, kSortTile, false);
    for (int64_t run = kSortTile; run < length_; run *= 2) {
      pass("merge_runs", length_ / kSortTile, run, divide_up(wanted, kSortTile) * kSortTile, kSortTile,
           2 * run >= length_ ? 0 : length_);
    }
  }

 private:
  void sort_tiles(int64_t run, int64_t kept, bool is_last) {
    const int64_t tiles = divide_up(length_, run);
    pass("sort_tiles", tiles, run, kept, run, is_last ? 0 : tiles * kept);
  }

  /// With a `next_length` of zero it writes the results.
  void pass(const char* kernel, int64_t tiles, int64_t run, int64_t kept, int64_t tile_length, int64_t next_length) {
    const Tensor target =
        next_length > 0 ? allocate_tensor({arguments_.rows, next_length, item_words_}, DType::Int64) : Tensor();
    arguments_.source = to_read(items_);
    arguments_.target = to_write(target);
    arguments_.source_length = length_;
    arguments_.tiles = tiles;
    arguments_.run = run;
    arguments_.kept = kept;
    launch({"sorting.cuh", kernel, {item_words_ == 2 ? +"WideItem" : +"NarrowItem"}},
           {divide_up(arguments_.rows * tiles * tile_length, kSortTile), kSortThreads}, arguments_);
    items_ = target;
    if (next_length > 0) length_ = next_length;
  }

  SortArguments arguments_;
  int64_t item_words_;
  int64_t length_;  // Of the rows that the next launch reads.
  Tensor items_;
};

/// The first elements of each row in sorted order, as many as `values` has room for.
void sort_rows(const Tensor& self, int64_t dim, bool descending, const Tensor& values, const Tensor& indices) {
  const AroundDim shape(self.sizes(), dim);
  check(shape.length < UINT32_MAX, "cannot order more than {} elements along a dimension, but got {}", UINT32_MAX - 1,
        shape.length);
  const Tensor input = contiguous(self);
  const int64_t rows = shape.outer * shape.inner;
  SortPasses({input.data<char>(), key_format(self.dtype(), descending), rows, shape.length, values.numel() / rows,
              shape.inner, values.mutable_data<char>(), indices.mutable_data<int64_t>()})
      .run();
}

/// Picks one element of each row. `choose` gets the sorted values, and returns ranks with a size of 1 along `dim`.
void choose_in_rows(const Tensor& self, int64_t dim, const Tensor& values, const Tensor& indices,
                    FunctionRef<Tensor(const Tensor&)> choose) {
  const auto [sorted, order] = sort(alias_as_vector(self), dim);
  const Tensor ranks = choose(sorted);
  gather_out(view(values, ranks.sizes()), sorted, dim, ranks);
  gather_out(view(indices, ranks.sizes()), order, dim, ranks);
}

void find_medians(const Tensor& self, int64_t dim, bool skips_nan, const Tensor& values, const Tensor& indices) {
  choose_in_rows(self, dim, values, indices, [&](const Tensor& sorted) {
    const Tensor numbers = sum(sorted == sorted, {dim}, true);
    // The first NaN ranks just after the numbers.
    const Tensor gives_nan = skips_nan ? numbers == 0 : numbers < sorted.size(dim);
    return where(gives_nan, numbers, floor_divide(numbers - 1, Scalar(2)));
  });
}

/// Whether each slice along `dim` differs from the one before. The first does, and no NaN equals another.
Tensor differs_from_previous(const Tensor& sorted, int64_t dim) {
  const int64_t rest = sorted.size(dim) - 1;
  const Tensor differs = ones(sorted.sizes(), {DType::Bool, sorted.device()});
  ne_out(narrow(differs, dim, 1, rest), narrow(sorted, dim, 1, rest), narrow(sorted, dim, 0, rest));
  return differs;
}

/// Both tensors are contiguous and of one dtype.
void search_rows(const Tensor& sequences, const Tensor& values, bool counts_equals, const Tensor& out) {
  launch({"sorting.cuh", "search_sorted"}, cover(out.numel()),
         SearchArguments{sequences.data<char>(), values.data<char>(), key_format(values.dtype(), false),
                         sequences.size(-1), out.numel(), sequences.dim() == 1 ? values.numel() : values.size(-1),
                         out.mutable_data(), out.dtype() == DType::Int32, counts_equals});
}

}  // namespace

void sort_kernel(const Tensor& self, std::optional<bool> /*stable*/, int64_t dim, bool descending, const Tensor& values,
                 const Tensor& indices) {
  if (values.is_contiguous()) return sort_rows(self, dim, descending, values, indices);
  // The results lie in memory as `self` does.
  Dims order = memory_order(values.sizes(), {Dims(values.strides())});
  std::ranges::reverse(order);
  sort_rows(permute(self, order), std::ranges::find(order, wrap_dim(dim, self.dim())) - order.begin(), descending,
            permute(values, order), permute(indices, order));
}

void topk_kernel(const Tensor& self, int64_t /*k*/, int64_t dim, bool largest, bool /*sorted*/, const Tensor& values,
                 const Tensor& indices) {
  sort_rows(self, dim, largest, values, indices);
}

void kthvalue_kernel(const Tensor& self, int64_t k, int64_t dim, bool /*keepdim*/, const Tensor& values,
                     const Tensor& indices) {
  const auto [smallest, order] = topk(alias_as_vector(self), k, dim, false);
  copy_(values, reshape(narrow(smallest, dim, k - 1, 1), values.sizes()));
  copy_(indices, reshape(narrow(order, dim, k - 1, 1), values.sizes()));
}

void median_kernel(const Tensor& self, int64_t dim, bool /*keepdim*/, const Tensor& values, const Tensor& indices) {
  find_medians(self, dim, false, values, indices);
}

void nanmedian_kernel(const Tensor& self, int64_t dim, bool /*keepdim*/, const Tensor& values, const Tensor& indices) {
  find_medians(self, dim, true, values, indices);
}

/// The last occurrence of the smallest of the most frequent values.
void mode_kernel(const Tensor& self, int64_t dim, bool /*keepdim*/, const Tensor& values, const Tensor& indices) {
  choose_in_rows(self, dim, values, indices, [&](const Tensor& sorted) {
    Dims sizes(sorted.dim(), 1);
    sizes[wrap_dim(dim, sorted.dim())] = sorted.size(dim);
    const Tensor ranks = view(arange(sorted.size(dim), {DType::Int64, self.device()}), sizes);
    const Tensor run_starts = cummax(differs_from_previous(sorted, dim), dim)[1];
    return argmax(ranks - run_starts, dim, true);
  });
}

void searchsorted_kernel(const Tensor& sorted_sequence, const Tensor& self, bool /*out_int32*/, bool right,
                         std::optional<std::string_view> side, const Tensor& sorter, const Tensor& out) {
  const DType dtype = comparing_dtype(sorted_sequence, self);
  search_rows(to(sorter.defined() ? gather(sorted_sequence, -1, sorter) : sorted_sequence, dtype), to(self, dtype),
              right || side == "right", out);
}

void isin_kernel(const Tensor& elements, const Tensor& test_elements, bool /*assume_unique*/, bool invert,
                 const Tensor& out) {
  constexpr int64_t kFew = 16;
  const DType dtype = comparing_dtype(elements, test_elements);
  const Tensor values = to(elements, dtype);
  const Tensor candidates = flatten(to(test_elements, dtype));
  if (candidates.numel() <= kFew) {
    any_out(out, unsqueeze(values, -1) == candidates, -1);
  } else {
    const Tensor table = sort(candidates)[0];
    const Tensor places = allocate_tensor(values.sizes(), DType::Int64);
    search_rows(narrow(table, 0, 0, table.numel() - 1), values, false, places);  // So every place is an element.
    eq_out(out, take(table, places), values);
  }
  if (invert) logical_not_(out);
}

Tensors<3> group_rows_kernel(const Tensor& self, bool consecutive, bool return_inverse) {
  check(self.dim() == 2, "expected a matrix, but got shape {}", self.sizes());
  const int64_t count = self.size(0);
  const auto positions = [](int64_t length) { return allocate_tensor({length}, DType::Int64); };
  if (count == 0) return {positions(0), positions(0), positions(0)};
  Tensor order = arange(count, {DType::Int64, self.device()});
  // Stable sorts, from the last column to the first, leave the rows in lexicographic order.
  for (int64_t column = self.size(1) - 1; column >= 0 && !consecutive; --column) {
    order = take(order, sort(take(select(self, 1, column), order))[1]);
  }
  const Tensor starts_group = any(differs_from_previous(consecutive ? self : index_select(self, 0, order), 0), 1);
  fill_(narrow(starts_group, 0, 0, 1), Scalar(true));  // Even if there are no columns.
  const Tensor starts = flatten(nonzero(starts_group));
  const Tensor inverse = positions(return_inverse ? count : 0);
  if (return_inverse) scatter_(inverse, 0, order, cumsum(starts_group, 0) - 1);
  const Tensor ends = cat({narrow(starts, 0, 1, starts.numel() - 1), full({1}, count, starts.options())});
  return {take(order, starts), inverse, ends - starts};
}

Tensor bincount_kernel(const Tensor& self, const Tensor& weights, int64_t minlength) {
  const Tensor bins = to(self, DType::Int64);
  if (bins.numel() == 0) return zeros({minlength}, bins.options());
  const int64_t lowest = item(amin(bins)).to_int();
  const int64_t highest = item(amax(bins)).to_int();
  check(lowest >= 0, "bincount only supports 1-d non-negative integral inputs. One is {}", lowest);
  check(highest < INT64_MAX, "maximum value of input overflowed, it should be < {}", highest);
  const Tensor terms =
      weights.defined() ? to(weights, DType::Float64) : expand(ones({1}, bins.options()), bins.sizes());
  const Tensor sums = index_add_(zeros({std::max(highest + 1, minlength)}, terms.options()), 0, bins, terms);
  return weights.defined() && weights.dtype() == DType::Float32 ? to(sums, DType::Float32) : sums;
}

}  // namespace rush::cuda
