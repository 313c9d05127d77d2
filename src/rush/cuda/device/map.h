#pragma once

#include <cstdint>

#include "rush/core/dtype.h"
#include "rush/cuda/device/errors.h"
#include "rush/cuda/device/indexer.h"

namespace rush::cuda {

inline constexpr int kMapThreads = 256;

struct MapOperand {
  char* data;           // Null for a constant.
  int64_t constant[2];  // The bytes of one value of `dtype`.
  DType dtype;
};

struct MapHeader {
  int64_t count;  // Of elements.
  ErrorSink errors;
};

/// The host writes these word by word, since the number of operands is only known at run time.
template <int kOperands, int kMostDims>
struct MapArguments {
  MapHeader header;
  MapOperand operands[kOperands];
  Indexer<kOperands, kMostDims> indexer;  // From the number of a thread's first element over kLanes, to bytes.
};

}  // namespace rush::cuda
