#pragma once

#include "rush/cuda/device/rows.h"

namespace rush::cuda {

/// For layer normalisation and, without a mean, for RMS normalisation. The backward pass reads the statistics.
struct RowNormArguments {
  Rows rows;
  const void* input;
  const void* gradient;
  const void* weight;
  const void* bias;
  void* output;
  FloatArray mean;
  FloatArray inverse_deviation;
  double eps;
};

/// The statistics that batch and group normalisation divide by.
struct Statistics {
  FloatArray mean;
  FloatArray inverse_deviation;
  FloatArray variance;  // Instead of the inverse deviation, in evaluation mode.
  double eps;
};

struct MomentOperands {
  Statistics statistics;
  FloatArray running_mean;
  FloatArray running_variance;
  double momentum;
  int64_t length;
  bool spares_constants;  // Whether the inverse of a deviation of zero is zero.
};

/// For the sums of the gradient, and of its product with the normalised input.
struct GradientSumOperands {
  Statistics statistics;
  FloatArray sums;
  FloatArray products;
  Divisor outputs_per_statistic;  // Or zero if each position has its own, as a row has in layer normalisation.
};

inline constexpr int kChannelThreads = 256;
inline constexpr int kChannelSteps = 4;

/// For batch and group normalisation, in either direction. The tensors are packed as [outer, channels, inner].
struct ChannelNormArguments {
  int64_t count;
  Divisor inner;
  Divisor channels;
  Divisor sample_size;
  Divisor group_size;  // In channels.
  int64_t groups;      // Zero in batch normalisation, whose statistics are the same for every sample.
  const void* input;
  const void* gradient;  // Null in the forward pass.
  void* output;
  Statistics statistics;
  FloatArray weight;
  FloatArray bias;
  // For each statistic, in the backward pass, unless the statistics were given. A group's include the weights.
  FloatArray gradient_sums;
  FloatArray gradient_products;
  double inverse_length;
  bool takes_quads;
};

}  // namespace rush::cuda
