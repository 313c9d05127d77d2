#pragma once

// Note [Sorting on the device]
// An element becomes an item: an unsigned key in the same order, as in Note [Sort keys], joined to its position. No two
// items are equal, so any sort of them is stable, and two sizes of item serve every dtype. Blocks sort tiles in shared
// memory, and longer rows then double their sorted runs with each launch. Both merge along merge paths (Green, McColl
// and Bader, 2012). For a few top elements each tile keeps only its first, and those are sorted again.

#include <cstdint>

#include "rush/cuda/device/indexer.h"

namespace rush::cuda {

inline constexpr int kSortThreads = 256;
inline constexpr int kItemsPerThread = 8;
inline constexpr int kSortTile = kSortThreads * kItemsPerThread;

/// How the bits of an element become its key.
struct KeyFormat {
  uint64_t sign;      // The sign bit, or zero.
  uint64_t infinity;  // The bits of that, or zero for an integer.
  uint64_t reversal;  // Those to flip for a descending order.
  int32_t itemsize;
  bool is_bool;
};

/// The rows lie along the middle dimension of [outer, length, inner], and the results are [outer, wanted, inner].
struct SortArguments {
  const char* elements;
  KeyFormat format;
  int64_t rows;
  int64_t length;
  int64_t wanted;
  Divisor inner;
  char* values;
  int64_t* indices;

  // For this launch.
  const void* source;  // Rows of items; or null, for the elements.
  void* target;        // Rows of items; or null, for the results.
  int64_t source_length;
  Divisor tiles;  // In a row.
  int64_t run;    // The length that a tile is sorted in, or that of the runs to merge.
  int64_t kept;   // Of each sorted run.
};

/// Finds how many of a sorted row's elements come before each of its values.
struct SearchArguments {
  const char* sequences;
  const char* values;
  KeyFormat format;
  int64_t length;
  int64_t count;
  Divisor values_per_row;
  void* places;
  bool is_narrow;  // Whether those are int32.
  bool counts_equals;
};

}  // namespace rush::cuda
