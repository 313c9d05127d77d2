#pragma once

#include "rush/cuda/device/rows.h"

namespace rush::cuda {

enum class Softmax : uint8_t { Plain, Log, Safe };

struct SoftmaxArguments {
  Rows rows;
  const void* input;  // In the backward pass, the forward pass's result.
  const void* gradient;
  void* output;
  Softmax kind;
};

}  // namespace rush::cuda
