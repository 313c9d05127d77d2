#pragma once

#include <cstdint>

#include "rush/cuda/device/indexer.h"

namespace rush::cuda {

/// The three tensors of a convolution y = x * w, of which a kernel makes one from the others. Each is contiguous, with
/// three spatial dimensions.
struct DirectConvolution {
  struct Volume {
    void* data;
    Divisor channels;
    Divisor sizes[3];
  };

  Volume x;
  Volume w;
  Volume y;
  int64_t count;  // Of the result.
  Divisor outputs_per_group;
  Divisor stride[3];
  int64_t padding[3];
  int64_t dilation[3];
};

}  // namespace rush::cuda
