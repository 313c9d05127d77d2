#pragma once

// Pooling and resampling make each element of an output's plane from a box of the same plane of the input.

#include <cstdint>

#include "rush/cuda/device/indexer.h"

namespace rush::cuda {

/// One of depth, height and width. A transposed map reads `outputs` elements and writes `inputs`.
struct PlaneAxis {
  int64_t inputs = 1;
  Divisor outputs{1};
  int64_t source_stride = 0;
  bool is_identity = true;

  // For pooling. Without taps the windows are adaptive.
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  double step = 1;  // For resampling: the inputs for each output.
};

/// What a window's sum is divided by.
enum class Averaging : uint8_t { Inside, WithPadding, Fixed };

struct PlaneArguments {
  // The target is packed as [planes / inner, depth, height, width, inner].
  int64_t count;
  Divisor inner;
  Divisor sizes[3];
  Divisor channels;
  int64_t image_stride;  // These two are the source's.
  int64_t channel_stride;
  PlaneAxis axes[3];
  const void* source;
  void* target;
  int64_t* indices;  // Of maxima, if they are wanted.

  double divisor = 1;
  Averaging averaging;
  bool is_centred;  // Whether an output stands for the middle of its cell, and not for a corner.
  int32_t radius;   // Of a smoothing filter.
};

}  // namespace rush::cuda
