#pragma once

// Products of the types that gemm() does not take. They read only a Gemm's dtype, sizes and three matrices.

#include "rush/cpu/gemm.h"

namespace rush::cpu {

/// For complex64 and complex128.
void multiply_complex(const Gemm& product);
/// For any integer type, with sums that wrap.
void multiply_integers(const Gemm& product);

}  // namespace rush::cpu
