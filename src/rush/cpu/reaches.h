#pragma once

// Windows that are clipped to an image where it lies, for the kernels that make no padded copy.

#include "rush/core/function_ref.h"
#include "rush/cpu/patches.h"

namespace rush::cpu {

/// What one output reads along one axis, leaving out the padding.
struct Reach {
  int64_t first;
  int64_t count;
  int64_t step;
  int64_t first_tap;
  int64_t padded_count;
};
using Reaches = SmallVector<Reach, 16>;

/// Without a window they adapt: each takes every input that its share of the axis touches.
Reaches find_reaches(int64_t inputs, int64_t outputs, const Window* window);

/// What some neighbouring outputs in a row read. Each list has an entry for every tap that is inside the image.
struct ClippedWindows {
  PixelRun pixels;
  int64_t target_offset;
  int64_t first_tap;  // Tap i is number first_tap + tap_steps[i] of the whole window.
  const int64_t* tap_steps;
  TapLabels positions;  // In the image.
  int64_t padded_count;
};

/// Whether both have packed channels, and enough of them to fill a vector.
inline bool has_channel_vectors(const Volume& input, const Volume& output) {
  return input.strides[1] == 1 && output.strides[1] == 1 && input.channels() >= 16;
}

/// Visits every image and output position, on several threads. Null `windows` adapt.
/// The epilogue is told of whole rows of the output, with a row of its own for each position.
void for_each_window(const Volume& input, const Volume& output, const Windows* windows,
                     FunctionRef<void(const ClippedWindows&)> visit, const Epilogue* epilogue = nullptr);

}  // namespace rush::cpu
