#pragma once

#include "rush/cpu/correlation.h"

// Note [Winograd]
// Winograd's F(2x2, 3x3), as Lavin and Gray (2016) apply it, finds a 2x2 tile of a 3x3 correlation with 16 products
// rather than 36. Inputs and filters are spread into 16 components, each component is a matrix product over the
// channels, and the results are gathered into the tile. Its coefficients are 1 and 1/2, so it rounds about as little
// as the plain sum, which larger tiles do not. But it subtracts inputs from one another, which would turn an infinity
// into NaN: these functions return false if a result is not finite, and the caller then takes the plain sum.

namespace rush::cpu {

// These depend on the shapes alone. It takes some dozens of tiles to pay for transforming the filters.
bool suits_winograd(const Correlation& pass);
bool suits_winograd_gradient(const Correlation& pass);

bool correlate_by_winograd(const Correlation& pass, const Filters& filters);
/// Fills `sums` with packed filters, taps first.
bool sum_gradient_by_winograd(const Correlation& pass, char* sums);

}  // namespace rush::cpu
