#pragma once

#include "rush/cuda/device/rows.h"

namespace rush::cuda {

inline constexpr int kScanThreads = 256;

/// If there are too few rows to fill the device, the grid's second dimension splits each into parts. A first launch,
/// without an output, then finds their totals.
struct ScanArguments {
  Rows rows;
  int64_t part_length;
  const void* input;
  void* output;
  int64_t* indices;  // Of running extremes.
  void* totals;      // [rows, parts]
  bool seeks_largest;
};

}  // namespace rush::cuda
