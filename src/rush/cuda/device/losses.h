#pragma once

#include "rush/cuda/device/arrays.h"
#include "rush/cuda/device/errors.h"
#include "rush/cuda/device/indexer.h"

namespace rush::cuda {

/// For the negative log-likelihood of [rows, classes, plane] scores. Any of the arrays may be absent.
struct LikelihoodOperands {
  const void* labels;
  bool has_byte_labels;
  int64_t samples;
  int64_t classes;
  Divisor plane;
  int64_t ignored;
  FloatArray weight;
  FloatArray scores;  // In the backward pass, their gradient.
  FloatArray losses;  // One for each sample. In the backward pass, their gradient.
  FloatArray loss;    // Instead of those.
  FloatArray total_weight;
  bool is_mean;
  ErrorSink errors;
};

}  // namespace rush::cuda
