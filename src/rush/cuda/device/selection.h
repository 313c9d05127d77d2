#pragma once

#include <cstdint>

#include "rush/cuda/device/errors.h"
#include "rush/cuda/device/indexer.h"

namespace rush::cuda {

/// Which indices an operator takes, and what it says of the others. Operators differ in both, as PyTorch's do.
enum class IndexRule : uint8_t {
  Subscript,  // Negative ones count from the end.
  Flat,       // The same, among all the elements of a tensor.
  Copy,
  Gather,
  Lookup,
  Unpool,
  Maximum,  // As Unpool, but -1 stands for a window that held only padding, and is skipped.
  Offset,   // They are offsets that were checked when they were found, or kNowhere.
};

inline constexpr int64_t kNowhere = -0x7fffffffffffffff - 1;

enum class Transfer : uint8_t {
  Read,
  Write,
  Locate,      // The values become the elements' offsets.
  LocateMore,  // Those offsets are added to the values.
  Sum,
  Product,
  Max,
  Min,
};

/// Pairs elements of an indexed tensor with values. Every stride is in bytes.
struct SelectionArguments {
  Indexer<3> indexer;  // The indexed tensor at index zero, the values and the indices.
  int64_t count;
  char* indexed;
  char* values;
  const char* indices;  // If null, they are all zero.
  int64_t size;         // Of the indexed dimension.
  int64_t step;
  int64_t dim;
  ErrorSink errors;
  int32_t word_bytes;  // For reading and writing.
  bool has_narrow_indices;
  IndexRule rule;
  Transfer transfer;

  // For combine_sorted(), whose indices are a sorted vector of int64, along which the indexer does not move the values.
  const int64_t* order;  // Where each came from.
  int64_t index_count;
  int64_t value_step;
};

}  // namespace rush::cuda
