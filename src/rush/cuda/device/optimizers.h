#pragma once

#include <cstdint>

namespace rush::cuda {

/// The first `quads` quads of every tensor are aligned. ops/optimizers.yaml describes the rest.
struct AdamArguments {
  int64_t count;
  int64_t quads;
  void* parameter;
  const void* gradient;
  void* mean;
  void* square;
  void* largest_square;  // Null without AMSGrad.
  double new_share1, beta2, new_share2, eps, decay, shrink, step_size, inverse_correction;
};

struct SgdArguments {
  int64_t count;
  int64_t quads;
  void* parameter;
  const void* gradient;
  void* velocity;  // Null without momentum.
  double decay, momentum, new_share, step_size;
  bool nesterov;
};

}  // namespace rush::cuda
