#pragma once

// Products of the types that gemm() does not take. They read only a Gemm's dtype, sizes and three matrices.

#include "rush/core/unaligned.h"
#include "rush/cpu/gemm.h"
#include "rush/cpu/isa.h"

namespace rush::cpu {

/// For complex64 and complex128.
void multiply_complex(const Gemm& product);
/// For any integer type, with sums that wrap.
void multiply_integers(const Gemm& product);

/// Finds the results of one row from column `begin` up to `end`.
using IntegerPiece = void (*)(const Gemm& product, int64_t batch, int64_t row, int64_t begin, int64_t end);
RUSH_DECLARE_PER_ISA(IntegerPiece integer_piece(int64_t itemsize);)

// Any matrix may be misaligned.

template <class T>
T read_element(const void* data, int64_t index) {
  return load_unaligned<T>(static_cast<const char*>(data) + index * int64_t{sizeof(T)});
}

template <class T>
void write_element(void* data, int64_t index, T value) {
  store_unaligned(static_cast<char*>(data) + index * int64_t{sizeof(T)}, value);
}

}  // namespace rush::cpu
