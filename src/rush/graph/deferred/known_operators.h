#pragma once

// What the optimiser knows about particular operators. Any other kernel is opaque to it.

#include <optional>

#include "rush/dispatch/operator.h"
#include "rush/ops/fused_group.h"

namespace rush::deferred {

struct KnownOperators {
  const Operator* convolution;
  const Operator* batch_norm;
};

const KnownOperators& known_operators();

enum ConvolutionArgument : uint8_t { kInput, kWeight, kBias, kStride, kPadding, kDilation, kTransposed, kGroups = 8 };

/// Which arguments of a matrix product are which.
struct Factors {
  int left;
  int right;
  int bias = -1;
  bool is_right_transposed = false;
};

std::optional<Factors> factors_of(const Operator& op);
/// For a reduction that can end a fused group. Its first two arguments are the tensor and the dimensions.
std::optional<FusedReduction::Kind> reduction_kind_of(const Operator& op);
/// True if the kernel is as fast on channels-last images as on contiguous ones.
bool takes_channels_last(const Operator& op);

}  // namespace rush::deferred
