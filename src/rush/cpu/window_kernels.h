#pragma once

// The single-threaded, typed loops under convolution, pooling and resampling. Offsets and strides count elements.

#include <cstdint>

#include "rush/cpu/gemm.h"
#include "rush/cpu/isa.h"

namespace rush::cpu {

/// gather_panel() and the loops over taps may read this many bytes past what they use, and gather_panel() before it.
inline constexpr int64_t kWindowSlack = 64;

/// Where the rows that are to be combined start.
struct Taps {
  const int64_t* offsets;
  int64_t count;
};

/// Output o is the sum of weights[i] * input[inputs[i]], for i from starts[o] up to starts[o + 1].
struct SparseRows {
  int64_t input_size;
  int64_t output_size;
  const int64_t* starts;
  const int64_t* inputs;
  const void* weights;
};

/// Evenly spaced windows of one shape over packed channels, of which there must be a vector's worth.
struct PixelRun {
  void* target;
  const void* source;
  Taps taps;
  int64_t channels;
  int64_t count;
  int64_t target_step;
  int64_t source_step;
};

inline constexpr int64_t kLineBytes = 64;

/// Windows over a grid whose every position holds kLineBytes of channels. Each has such a line of `outputs`.
struct LineWindows {
  void* outputs;
  int64_t output_step;
  const void* grid;
  const int64_t* starts;
  int64_t count;
  Taps taps;
};

/// Tap t of window w is known as first + w * window_step + tap_steps[t].
struct TapLabels {
  int64_t first;
  int64_t window_step;
  const int64_t* tap_steps;
};

/// Memory to fetch while computing, as much from each place as is being written.
using Lookahead = const void* [2];

struct WindowKernels {
  /// Moves bits unchanged, so it serves any type of this size.
  void (*copy_matrices)(const OutputMatrix& target, const InputMatrix& source, int64_t batches, int64_t rows,
                        int64_t columns);
  /// Fills a panel of the matrix whose element (i, j) is source[rows[i] + columns[j]].
  void (*gather_panel)(const Panel& panel, const void* source, const int64_t* rows, const int64_t* columns);

  /// target[j] = bias + the sum over t of weights[t] * source[taps.offsets[t] + j]. The bias may be null.
  void (*sum_taps)(void* target, const void* source, Taps taps, const void* weights, const void* bias, int64_t count,
                   const Lookahead& lookahead);
  /// sums[t] += the sum over j of factors[j] * source[taps.offsets[t] + j]
  void (*dot_taps)(void* sums, const void* source, Taps taps, const void* factors, int64_t count);
  /// target[j] = the greatest source[taps.offsets[t] + j]: the first of equals, or the last NaN. Writes whole vectors.
  /// If there are `labels`, laid out as the source is, that element's goes to winners[j]. Negative ones mark padding.
  void (*max_taps)(void* target, void* winners, const void* source, const void* labels, Taps taps, int64_t count);

  /// For each window, target[c] = bias[c] + the sum over t of weights[rows[t] * channels + c] * source[offsets[t] + c]
  void (*sum_channels)(const PixelRun& run, const void* weights, const int64_t* rows, const void* bias);
  /// The same with no weights, and divided.
  void (*mean_channels)(const PixelRun& run, double divisor);
  /// As max_taps(). The `winners` are optional, and laid out as the target is.
  void (*max_channels)(const PixelRun& run, int64_t* winners, const TapLabels& labels);

  /// Writes the outputs. The filter is a line of biases, and then a line of weights for each tap.
  void (*sum_lines)(const LineWindows& windows, const void* filter);
  /// Adds to a line of sums for each tap what lies under it, times the outputs.
  void (*dot_lines)(const LineWindows& windows, void* sums);

  /// Maps the middle axis of a contiguous [outer, input_size, inner]. Computes lines [begin, end) of the
  /// outer * output_size in the target.
  void (*map_axis)(void* target, const void* source, const SparseRows& map, int64_t inner, int64_t begin, int64_t end);
};

RUSH_DECLARE_PER_ISA(const WindowKernels& window_kernels(int64_t itemsize);)

/// For float (4) or double (8).
inline const WindowKernels& window_kernels(int64_t itemsize) { return RUSH_WITH_ACTIVE_ISA(window_kernels(itemsize)); }

}  // namespace rush::cpu
