#pragma once

#include <cstdint>
#include <optional>

#include "rush/core/dtype.h"
#include "rush/core/layout.h"

namespace rush {

/// The dimensions that a reduction removes from a tensor of some sizes, which it borrows.
class ReducedDims {
 public:
  /// No list, or an empty one, means all of them. Throws if one is out of range or repeated.
  ReducedDims(IntSpan sizes, const OptionalIntSpan& dims)
      : sizes_(sizes), mask_(dims && !dims->empty() ? dim_mask(*dims, sizes.size()) : kAll) {}

  static ReducedDims one(IntSpan sizes, std::optional<int64_t> dim) {
    return {dim ? uint64_t{1} << wrap_dim(*dim, sizes.size()) : kAll, sizes};
  }
  /// As all() and any() read their argument: an empty list means none of them.
  static ReducedDims exactly(IntSpan sizes, const OptionalIntSpan& dims) {
    return {dims ? dim_mask(*dims, sizes.size()) : kAll, sizes};
  }

  uint64_t mask() const { return mask_; }
  bool contains(int64_t dim) const { return ((mask_ >> dim) & 1U) != 0; }
  /// True if the caller named no dimension.
  bool is_implicit() const { return mask_ == kAll; }

  /// The number of elements that go into each result.
  int64_t count() const {
    uint64_t count = 1;  // It may wrap if another size is zero, but then there is no result.
    for (int64_t d = 0; d < sizes_.size(); ++d) count *= contains(d) ? sizes_[d] : 1;
    return static_cast<int64_t>(count);
  }

  std::optional<int64_t> first_empty() const {
    for (int64_t d = 0; d < sizes_.size(); ++d) {
      if (contains(d) && sizes_[d] == 0) return d;
    }
    return std::nullopt;
  }

  Dims result_sizes(bool keepdim) const {
    Dims sizes;
    for (int64_t d = 0; d < sizes_.size(); ++d) {
      if (!contains(d) || keepdim) sizes.push_back(contains(d) ? 1 : sizes_[d]);
    }
    return sizes;
  }

 private:
  static constexpr uint64_t kAll = ~uint64_t{0};

  ReducedDims(uint64_t mask, IntSpan sizes) : sizes_(sizes), mask_(mask) {}

  IntSpan sizes_;
  uint64_t mask_;
};

/// A contiguous tensor seen as [outer, length, inner] around one dimension.
struct AroundDim {
  AroundDim(IntSpan sizes, int64_t dim) {
    dim = wrap_dim(dim, sizes.size());
    for (int64_t d = 0; d < sizes.size(); ++d) (d < dim ? outer : d == dim ? length : inner) *= sizes[d];
  }

  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

/// The dtype of a sum or a product: the one asked for, or else int64 for integers and bools.
inline DType accumulation_dtype(DType input, std::optional<DType> requested) {
  return requested.value_or(is_integer_or_bool(input) ? DType::Int64 : input);
}

}  // namespace rush
