#pragma once

#include "rush/cpu/correlation.h"

// Note [Winograd]
// Winograd's F(2x2, 3x3), as Lavin and Gray (2016) apply it, finds a 2x2 tile of a 3x3 correlation with 16 products
// rather than 36. Inputs and filters are spread into 16 components, each component is a matrix product over the
// channels, and the results are gathered into the tile. Its coefficients are 1 and 1/2, so it rounds about as little
// as the plain sum, which larger tiles do not. But it subtracts inputs from one another, which would turn an infinity
// into NaN, so a result that is not finite is found again by the plain sum.

namespace rush::cpu {

/// Whether the method can take the pass, and has enough tiles to pay for reading filters that are spread already.
bool suits_spread_filters(const Correlation& pass);
// It takes some dozens of tiles to pay for spreading the filters as well. All three depend on the shapes alone.
bool suits_winograd(const Correlation& pass);
bool suits_winograd_gradient(const Correlation& pass);

/// The floats that spread_filters() writes.
int64_t spread_filters_size(const Correlation& pass);
void spread_filters(float* target, const Correlation& pass, const Filters& filters);

/// `spread` is optional. With an epilogue, the output must be channels-last with no gaps.
void correlate_by_winograd(const Correlation& pass, const Filters& filters, const float* spread = nullptr,
                           const Epilogue* epilogue = nullptr);
/// Fills `sums` with packed filters, taps first. Returns false if they are not all finite, and so not to be used.
bool sum_gradient_by_winograd(const Correlation& pass, char* sums);

}  // namespace rush::cpu
