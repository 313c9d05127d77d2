#pragma once

#include <cstdint>

namespace rush::cpu {

/// A matrix of elements at any alignment. Strides count bytes, and may be zero or negative.
struct StridedBlock {
  const char* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
};

/// Copies the block to packed rows that start `target_stride` bytes apart, and do not overlap it.
void copy_block(char* target, int64_t target_stride, const StridedBlock& source, int64_t itemsize);

}  // namespace rush::cpu
