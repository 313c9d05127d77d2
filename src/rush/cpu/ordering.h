#pragma once

#include <cstdint>

#include "rush/core/dtype.h"

// Note [Sort keys]
// Elements of every dtype become unsigned integers in the same order, so one sort and one selection serve them all.
// The two zeros share a key, and so do all NaNs, which come last. Ties always go to the earlier element.

namespace rush::cpu {

using SortKey = uint64_t;

/// Positions are packed into 32 bits while they are sorted.
inline constexpr int64_t kMaxSortLength = UINT32_MAX;

/// Evenly spaced elements, which are bools, integers or real floats.
struct Row {
  Row part(int64_t begin, int64_t length) const { return {data + begin * stride, stride, length, dtype}; }

  const char* data;
  int64_t stride;  // In bytes.
  int64_t count;
  DType dtype;
};

void load_keys(const Row& row, bool descending, SortKey* keys);

/// Tells the ascending keys of NaNs from the others.
class NanTest {
 public:
  explicit NanTest(DType dtype);
  bool operator()(SortKey key) const { return key > last_number_; }

 private:
  SortKey last_number_;
};

// Below, `spare` has room for `count` keys.

/// Rearranges `positions` so that their keys ascend. It is stable, and takes linear time.
void sort_positions(const SortKey* keys, int64_t* positions, int64_t count, SortKey* spare);

/// The position that sorting would put at `rank`, in linear time.
int64_t position_of_rank(const SortKey* keys, int64_t count, int64_t rank, SortKey* spare);

/// Finds the first `k` positions of rows in sorted order. It keeps its working memory from one row to the next.
class RowSorter {
 public:
  RowSorter(int64_t count, int64_t k, bool descending);
  ~RowSorter();
  RowSorter(const RowSorter&) = delete;
  RowSorter& operator=(const RowSorter&) = delete;

  /// The answer lasts until the next call.
  const int64_t* first_positions(const Row& row);

 private:
  const int64_t* first_positions_by_blocks(Row row);
  void sort_first(int64_t count);

  int64_t k_;
  bool descending_;
  int64_t block_ = 0;  // Zero if k is too large a part of the row to gain from blocks.
  int64_t nbytes_;
  SortKey* keys_;
  SortKey* spare_;
  int64_t* positions_;
  int64_t* blocks_;
};

}  // namespace rush::cpu
