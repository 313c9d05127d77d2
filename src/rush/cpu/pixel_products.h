#pragma once

// Correlation into channels-last memory, as one matrix product with a row for each output pixel. The register tiles
// read the input's pixels where they lie.

#include "rush/cpu/correlation.h"

namespace rush::cpu {

/// For each group, a matrix with a row for each tap and input channel, and a column for each output channel.
struct FilterMatrices {
  InputMatrix weights;
  bool is_packed;  // By pack_factor().
  const char* bias;
};

/// Whether the output has packed channels, and enough of them in a group to fill most of a vector.
bool suits_pixel_products(const Correlation& pass);

/// With an epilogue, the output must be channels-last with no gaps.
void correlate_by_pixel_products(const Correlation& pass, const FilterMatrices& filters,
                                 const Epilogue* epilogue = nullptr);

}  // namespace rush::cpu
