#pragma once

#include <cstdint>

#include "rush/core/dtype.h"

namespace rush::cpu {

/// Copies `count` elements, converting them as Tensor.to() does. Strides count bytes and may be negative, or zero for
/// the source. Either side may have any alignment. The two must not overlap.
void convert(void* target, DType target_dtype, int64_t target_stride, const void* source, DType source_dtype,
             int64_t source_stride, int64_t count);

/// The same for packed elements.
inline void convert(void* target, DType target_dtype, const void* source, DType source_dtype, int64_t count) {
  convert(target, target_dtype, itemsize(target_dtype), source, source_dtype, itemsize(source_dtype), count);
}

}  // namespace rush::cpu
