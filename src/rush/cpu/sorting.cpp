// The kernels that put rows in order, or pick an element by its place in that order.

#include "rush/impl/sorting.h"

#include <cstring>

#include "rush/core/dtype_switch.h"
#include "rush/cpu/ordering.h"
#include "rush/cpu/strided_loop.h"
#include "rush/ops/indexing.h"

namespace rush::cpu {
namespace {

/// Some rows that one thread handles, and the results that they go to.
class RowBatch {
 public:
  /// What is the same for every batch. Strides are along the rows, in bytes.
  struct Shape {
    int64_t length;
    int64_t stride;
    int64_t value_stride;
    int64_t index_stride;
    DType dtype;
  };

  RowBatch(const Shape& shape, char* const* data, const int64_t* strides, int64_t count)
      : shape_(shape), data_(data), strides_(strides), count_(count) {}

  int64_t count() const { return count_; }
  int64_t length() const { return shape_.length; }
  Row row(int64_t r) const { return {data_[0] + r * strides_[0], shape_.stride, shape_.length, shape_.dtype}; }

  /// Row r's results are its elements at `positions`, and those positions.
  void store(int64_t r, const int64_t* positions, int64_t count) const {
    const Shape shape = shape_;
    const char* source = row(r).data;
    char* values = data_[1] + r * strides_[1];
    char* indices = data_[2] + r * strides_[2];
    switch_itemsize(shape.dtype, [=]<class T>() {
      for (int64_t i = 0; i < count; ++i) {
        const int64_t position = positions[i];
        std::memcpy(values + i * shape.value_stride, source + position * shape.stride, sizeof(T));
        std::memcpy(indices + i * shape.index_stride, &position, sizeof(position));
      }
    });
  }

 private:
  const Shape& shape_;
  char* const* data_;
  const int64_t* strides_;
  int64_t count_;
};

/// `values` and `indices` have the sizes of `self`, except that `dim` has another or is gone.
/// `cost` is the number of cheap operations for each element.
void for_each_batch(const Tensor& self, int64_t dim, const Tensor& values, const Tensor& indices, int64_t cost,
                    FunctionRef<void(const RowBatch&)> body) {
  dim = wrap_dim(dim, self.dim());
  const Tensor input = alias_as_vector(self);
  const int64_t length = input.size(dim);
  check(length <= kMaxSortLength, "cannot order more than {} elements along a dimension, but got {}", kMaxSortLength,
        length);
  Dims sizes = input.sizes();
  sizes.erase(dim);
  StridedLoop loop(sizes);
  const auto add = [&](const void* data, const Tensor& tensor) {
    Dims strides = tensor.strides();
    int64_t along_row = 0;
    if (tensor.dim() == input.dim()) {
      along_row = strides[dim] * tensor.itemsize();
      strides.erase(dim);
    }
    loop.add(data, strides, tensor.itemsize());
    return along_row;
  };
  const RowBatch::Shape shape{length, add(input.data(), input), add(values.mutable_data(), values),
                              add(indices.mutable_data(), indices), self.dtype()};
  loop.for_each(
      [&](char* const* data, const int64_t* strides, int64_t count) { body(RowBatch(shape, data, strides, count)); },
      grain_for(length * cost));
}

/// Picks one element of each row: `choose` gets its ascending keys and twice as much spare room.
void choose_in_rows(const Tensor& self, int64_t dim, const Tensor& values, const Tensor& indices,
                    FunctionRef<int64_t(const SortKey* keys, int64_t count, SortKey* spare)> choose) {
  for_each_batch(self, dim, values, indices, 8, [&](const RowBatch& batch) {
    const Scratch<SortKey> keys(3 * batch.length());
    for (int64_t r = 0; r < batch.count(); ++r) {
      load_keys(batch.row(r), false, keys.data());
      const int64_t position = choose(keys.data(), batch.length(), keys.data() + batch.length());
      batch.store(r, &position, 1);
    }
  });
}

void find_medians(const Tensor& self, int64_t dim, bool skips_nan, const Tensor& values, const Tensor& indices) {
  const NanTest is_nan(self.dtype());
  choose_in_rows(self, dim, values, indices, [&](const SortKey* keys, int64_t count, SortKey* spare) {
    int64_t numbers = 0;
    for (int64_t i = 0; i < count; ++i) numbers += is_nan(keys[i]) ? 0 : 1;
    // The first NaN ranks just after the numbers.
    const bool gives_nan = skips_nan ? numbers == 0 : numbers < count;
    return position_of_rank(keys, count, gives_nan ? numbers : (numbers - 1) / 2, spare);
  });
}

}  // namespace

void topk_kernel(const Tensor& self, int64_t /*k*/, int64_t dim, bool largest, bool /*sorted*/, const Tensor& values,
                 const Tensor& indices) {
  const int64_t k = alias_as_vector(values).size(dim);
  const int64_t cost = 64 * k <= alias_as_vector(self).size(dim) ? 1 : 16;
  for_each_batch(self, dim, values, indices, cost, [&](const RowBatch& batch) {
    RowSorter sorter(batch.length(), k, largest);
    for (int64_t r = 0; r < batch.count(); ++r) batch.store(r, sorter.first_positions(batch.row(r)), k);
  });
}

void sort_kernel(const Tensor& self, std::optional<bool> /*stable*/, int64_t dim, bool descending, const Tensor& values,
                 const Tensor& indices) {
  topk_kernel(self, alias_as_vector(self).size(dim), dim, descending, true, values, indices);
}

void kthvalue_kernel(const Tensor& self, int64_t k, int64_t dim, bool /*keepdim*/, const Tensor& values,
                     const Tensor& indices) {
  choose_in_rows(self, dim, values, indices, [k](const SortKey* keys, int64_t count, SortKey* spare) {
    return position_of_rank(keys, count, k - 1, spare);
  });
}

void median_kernel(const Tensor& self, int64_t dim, bool /*keepdim*/, const Tensor& values, const Tensor& indices) {
  find_medians(self, dim, false, values, indices);
}

void nanmedian_kernel(const Tensor& self, int64_t dim, bool /*keepdim*/, const Tensor& values, const Tensor& indices) {
  find_medians(self, dim, true, values, indices);
}

/// The last occurrence of the smallest of the most frequent values. No NaN equals another.
void mode_kernel(const Tensor& self, int64_t dim, bool /*keepdim*/, const Tensor& values, const Tensor& indices) {
  const NanTest is_nan(self.dtype());
  choose_in_rows(self, dim, values, indices, [&](const SortKey* keys, int64_t count, SortKey* spare) {
    auto* order = reinterpret_cast<int64_t*>(spare + count);
    for (int64_t i = 0; i < count; ++i) order[i] = i;
    sort_positions(keys, order, count, spare);
    int64_t best = order[0];
    for (int64_t i = 1, run = 1, longest = 1; i < count && !is_nan(keys[order[i]]); ++i) {
      run = keys[order[i]] == keys[order[i - 1]] ? run + 1 : 1;
      if (run > longest) {
        longest = run;
        best = order[i];
      }
    }
    return best;
  });
}

}  // namespace rush::cpu
