#pragma once

// Single passes of a filter over images. Convolutions, their transposes and their gradients are all made of these.

#include "rush/cpu/patches.h"

namespace rush::cpu {

/// Relates each output to the inputs under its window, in its own group of channels. Whatever a window reads outside
/// the input is zero, so the padding may be negative and the output any size.
struct Correlation {
  DType dtype;  // float32 or float64. correlate() also takes int64.
  Volume input;
  Volume output;
  Windows windows;
  int64_t groups;

  int64_t taps() const { return windows[0].taps * windows[1].taps * windows[2].taps; }
  int64_t inputs_per_group() const { return input.channels() / groups; }
  int64_t outputs_per_group() const { return output.channels() / groups; }
  int64_t filter_size() const { return inputs_per_group() * taps(); }
  /// Whether each output reads just the input at its own position.
  bool is_pointwise() const;
};

/// One packed filter for each output channel.
struct Filters {
  const char* weights;
  const char* bias = nullptr;
  bool taps_first = false;  // A filter is [taps, channels] rather than [channels, taps].
};

/// Writes the output.
void correlate(const Correlation& pass, const Filters& filters);

/// A 1x1 filter over evenly spaced positions is a plain matrix product, and this one takes the half types too.
/// Returns false for any other filter, and for small images that are better joined.
bool try_pointwise(const Correlation& pass, const Filters& filters);

/// Reads the output as a gradient, and writes that of the weights, which is [outputs, inputs per group, taps...].
void find_filter_gradient(const Correlation& pass, const Volume& gradient);

/// A depthwise pass between tensors that satisfy has_channel_vectors(). The weights are [taps, channels].
/// With an epilogue, the output must have no gaps.
void correlate_channel_vectors(const Correlation& pass, const void* weights, const char* bias,
                               const Epilogue* epilogue = nullptr);

// What the methods share.

/// Runs tasks that each use the thread pool themselves if it is free.
void share_tasks(int64_t tasks, int64_t multiplies_each, FunctionRef<void(int64_t, int64_t)> body);

/// Room for threads to sum chunks of images apart, in a number of parts that follows from the shapes alone.
class PartialSums {
 public:
  PartialSums(char* total, int64_t chunks, int64_t count, DType dtype);

  int64_t parts() const { return parts_; }
  char* at(int64_t part) const { return parts_ == 1 ? total_ : memory_.data() + part * count_ * itemsize(dtype_); }
  void add_up() const;

 private:
  char* total_;
  int64_t count_;
  DType dtype_;
  int64_t parts_;
  Scratch<char> memory_;
};

}  // namespace rush::cpu
