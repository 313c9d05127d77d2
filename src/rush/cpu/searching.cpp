// The kernels that look values up among others, group equal ones, or count them into bins.

#include <algorithm>
#include <cmath>

#include "rush/api/binary.h"
#include "rush/api/comparison.h"
#include "rush/api/copies.h"
#include "rush/api/indexing.h"
#include "rush/api/views.h"
#include "rush/core/dtype_switch.h"
#include "rush/cpu/ordering.h"
#include "rush/cpu/parallel.h"
#include "rush/impl/sorting.h"
#include "rush/ops/ordering.h"

namespace rush::cpu {
namespace {

/// Values are looked up this many at a time, so that their loads from the table overlap.
constexpr int64_t kLookupBatch = 64;

/// All the elements of a contiguous tensor.
Row elements_of(const Tensor& tensor) {
  return {tensor.data<char>(), tensor.itemsize(), tensor.numel(), tensor.dtype()};
}

/// For each of `keys`, the number of the table's ascending keys that are below it, or with `right` not above it.
template <class Table>
void count_before(const Table& table, int64_t length, const SortKey* keys, int64_t count, bool right, int64_t* found) {
  std::fill_n(found, count, 0);
  while (length > 0) {
    const int64_t half = (length + 1) / 2;
    for (int64_t i = 0; i < count; ++i) {
      const SortKey probe = table(found[i] + half - 1);
      found[i] += half & -static_cast<int64_t>(right ? probe <= keys[i] : probe < keys[i]);
    }
    length -= half;
  }
}

/// Calls body(first, keys, count) for batches of `values` on several threads.
void for_each_lookup(const Row& values, FunctionRef<void(int64_t, const SortKey*, int64_t)> body) {
  parallel_for(values.count, grain_for(16), [&](int64_t begin, int64_t end) {
    SortKey keys[kLookupBatch];
    for (int64_t first = begin; first < end; first += kLookupBatch) {
      const Row batch = values.part(first, std::min(kLookupBatch, end - first));
      load_keys(batch, false, keys);
      body(first, keys, batch.count);
    }
  });
}

void search_row(const Row& sequence, const Row& values, bool right, char* out, DType out_dtype) {
  // A few values must not pay for a key of every element of a long sequence.
  const bool loads_table = 64 * values.count >= sequence.count;
  const Scratch<SortKey> table(loads_table ? sequence.count : 0);
  if (loads_table) load_keys(sequence, false, table.data());
  const auto load_one = [&](int64_t i) {
    SortKey key = 0;
    load_keys(sequence.part(i, 1), false, &key);
    return key;
  };
  for_each_lookup(values, [&](int64_t first, const SortKey* keys, int64_t count) {
    int64_t found[kLookupBatch];
    if (loads_table) {
      count_before([data = table.data()](int64_t i) { return data[i]; }, sequence.count, keys, count, right, found);
    } else {
      count_before(load_one, sequence.count, keys, count, right, found);
    }
    if (out_dtype == DType::Int64) {
      std::copy_n(found, count, reinterpret_cast<int64_t*>(out) + first);
    } else {
      for (int64_t i = 0; i < count; ++i) reinterpret_cast<int32_t*>(out)[first + i] = static_cast<int32_t>(found[i]);
    }
  });
}

template <class T>
void count_in_bins(const T* values, int64_t count, T low, T high, int64_t bins, int64_t* counts) {
  for (int64_t i = 0; i < count; ++i) {
    if (!(values[i] >= low && values[i] <= high)) continue;
    const T bin = (values[i] - low) * static_cast<T>(bins) / (high - low);
    ++counts[bin < static_cast<T>(bins) ? std::min(static_cast<int64_t>(bin), bins - 1) : bins - 1];
  }
}

}  // namespace

void searchsorted_kernel(const Tensor& sorted_sequence, const Tensor& self, bool /*out_int32*/, bool right,
                         std::optional<std::string_view> side, const Tensor& sorter, const Tensor& out) {
  const DType dtype = comparing_dtype(sorted_sequence, self);
  const Tensor sequences =
      rush::to(sorter.defined() ? rush::gather(sorted_sequence, -1, sorter) : sorted_sequence, dtype);
  const Tensor values = rush::to(self, dtype);
  const int64_t length = sequences.size(-1);
  const int64_t per_row = sequences.dim() == 1 ? values.numel() : values.size(-1);
  const Row all_sequences = elements_of(sequences);
  const Row all_values = elements_of(values);
  const DType out_dtype = out.dtype();
  auto* found = out.mutable_data<char>();
  parallel_for(values.numel() / per_row, grain_for(16 * per_row), [&](int64_t begin, int64_t end) {
    for (int64_t r = begin; r < end; ++r) {
      search_row(all_sequences.part(r * length, length), all_values.part(r * per_row, per_row),
                 right || side == "right", found + r * per_row * itemsize(out_dtype), out_dtype);
    }
  });
}

void isin_kernel(const Tensor& elements, const Tensor& test_elements, bool /*assume_unique*/, bool invert,
                 const Tensor& out) {
  const DType dtype = comparing_dtype(elements, test_elements);
  const int64_t length = test_elements.numel();
  check(length <= kMaxSortLength, "isin() takes at most {} test elements, but got {}", kMaxSortLength, length);
  constexpr int64_t kFewTests = 4;  // A vectorised comparison with each costs less than one search.
  if (length > 0 && length <= kFewTests) {
    const Tensor values = rush::to(elements, dtype);
    const Tensor tests = rush::flatten(rush::to(test_elements, dtype));
    rush::eq_out(out, values, rush::select(tests, 0, 0));
    for (int64_t i = 1; i < length; ++i) rush::bitwise_or_(out, rush::eq(values, rush::select(tests, 0, i)));
    if (invert) rush::logical_not_(out);
    return;
  }
  const Scratch<SortKey> unsorted(length);
  const Scratch<SortKey> table(length);
  const Scratch<int64_t> order(length);
  load_keys(elements_of(rush::to(test_elements, dtype)), false, unsorted.data());
  for (int64_t i = 0; i < length; ++i) order[i] = i;
  sort_positions(unsorted.data(), order.data(), length, table.data());
  for (int64_t i = 0; i < length; ++i) table[i] = unsorted[order[i]];

  const NanTest is_nan(dtype);
  const Tensor values = rush::to(elements, dtype);
  auto* answers = out.mutable_data<bool>();
  for_each_lookup(elements_of(values), [&](int64_t first, const SortKey* keys, int64_t count) {
    int64_t found[kLookupBatch];
    count_before([data = table.data()](int64_t i) { return data[i]; }, length, keys, count, false, found);
    for (int64_t i = 0; i < count; ++i) {
      answers[first + i] = (found[i] < length && table[found[i]] == keys[i] && !is_nan(keys[i])) != invert;
    }
  });
}

Tensors<3> group_rows_kernel(const Tensor& self, bool consecutive, bool return_inverse) {
  check(self.dim() == 2, "expected a matrix, but got shape {}", self.sizes());
  const int64_t count = self.size(0);
  check(count <= kMaxSortLength, "unique() takes at most {} elements, but got {}", kMaxSortLength, count);
  const Scratch<int64_t> order(count);
  const Scratch<bool> starts_group(count + 1);
  for (int64_t i = 0; i < count; ++i) {
    order[i] = i;
    starts_group[i] = i == 0;
  }
  starts_group[count] = true;

  // Each column splits the groups that the earlier ones left, which sorts the rows lexicographically.
  const Scratch<SortKey> keys(count);
  const Scratch<SortKey> spare(consecutive ? 0 : count);
  const NanTest is_nan(self.dtype());
  int64_t groups = std::min<int64_t>(count, 1);
  for (int64_t column = 0; column < self.size(1) && groups < count; ++column) {
    const char* first = self.data<char>() + column * self.stride(1) * self.itemsize();
    load_keys({first, self.stride(0) * self.itemsize(), count, self.dtype()}, false, keys.data());
    for (int64_t begin = 0, end = 1; begin < count; begin = end++) {
      while (!starts_group[end]) ++end;
      if (!consecutive && end - begin > 1) sort_positions(keys.data(), &order[begin], end - begin, spare.data());
      for (int64_t i = begin + 1; i < end; ++i) {
        starts_group[i] = keys[order[i]] != keys[order[i - 1]] || is_nan(keys[order[i]]);
        groups += starts_group[i] ? 1 : 0;
      }
    }
  }

  Tensors<3> results{Tensor::allocate({groups}, DType::Int64),
                     Tensor::allocate({return_inverse ? count : 0}, DType::Int64),
                     Tensor::allocate({groups}, DType::Int64)};
  auto* firsts = results[0].mutable_data<int64_t>();
  auto* inverse = results[1].mutable_data<int64_t>();
  auto* sizes = results[2].mutable_data<int64_t>();
  for (int64_t group = 0, i = 0; group < groups; ++group) {
    const int64_t begin = i;
    do {
      if (return_inverse) inverse[order[i]] = group;
    } while (!starts_group[++i]);
    firsts[group] = order[begin];
    sizes[group] = i - begin;
  }
  return results;
}

Tensor bincount_kernel(const Tensor& self, const Tensor& weights, int64_t minlength) {
  const Tensor wide = rush::to(self, DType::Int64);
  const auto* bins = wide.data<int64_t>();
  const int64_t count = wide.numel();
  int64_t highest = -1;
  for (int64_t i = 0; i < count; ++i) {
    check(bins[i] >= 0, "bincount only supports 1-d non-negative integral inputs. One is {}", bins[i]);
    highest = std::max(highest, bins[i]);
  }
  check(highest < INT64_MAX, "maximum value of input overflowed, it should be < {}", highest);
  const int64_t length = std::max(highest + 1, minlength);
  if (!weights.defined() || count == 0) {
    Tensor counts = rush::zero_(Tensor::allocate({length}, DType::Int64));
    auto* data = counts.mutable_data<int64_t>();
    for (int64_t i = 0; i < count; ++i) ++data[bins[i]];
    return counts;
  }
  const Tensor sums = rush::zero_(Tensor::allocate({length}, DType::Float64));
  rush::index_add_(sums, 0, wide, rush::to(weights, DType::Float64));
  return weights.dtype() == DType::Float32 ? rush::to(sums, DType::Float32) : sums;
}

void histc_kernel(const Tensor& self, int64_t bins, const Scalar& min, const Scalar& max, const Tensor& out) {
  double low = min.to_double();
  double high = max.to_double();
  if (low == high && self.numel() > 0) {
    switch_dtype<float, double>(self.dtype(), "histc", [&]<class T>() {
      const T* values = self.data<T>();
      low = high = values[0];
      for (int64_t i = 1; i < self.numel() && !std::isnan(low); ++i) {
        low = values[i] >= low ? low : values[i];
        high = values[i] <= high ? high : values[i];
      }
    });
  }
  if (low == high) {
    low -= 1;
    high += 1;
  }
  check(std::isfinite(low) && std::isfinite(high), "torch.histc: range of [{}, {}] is not finite", low, high);
  const Tensor counts = rush::zero_(Tensor::allocate({bins}, DType::Int64));
  // Elements near an edge go where PyTorch's float arithmetic puts them, unless that would overflow.
  const bool fits_float = (std::abs(low) + std::abs(high)) * static_cast<double>(bins) < 1e38;
  const Tensor values = fits_float ? self : rush::to(self, DType::Float64);
  switch_dtype<float, double>(values.dtype(), "histc", [&]<class T>() {
    count_in_bins(values.data<T>(), values.numel(), static_cast<T>(low), static_cast<T>(high), bins,
                  counts.mutable_data<int64_t>());
  });
  rush::copy_(out, counts);
}

}  // namespace rush::cpu
