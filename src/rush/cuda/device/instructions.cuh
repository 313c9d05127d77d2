#pragma once

// The only place for inline PTX. The stand-in of the tests has a file of its own for these functions.

#include "rush/cuda/device/standard.cuh"

namespace rush::cuda::instructions {

inline float from_float16(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

inline uint16_t to_float16(float value) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

inline uint16_t to_bfloat16(float value) {
#if __CUDA_ARCH__ >= 800
  uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const uint32_t wide = __float_as_uint(value);
  return value != value ? 0x7fffU : (wide + 0x7fffU + ((wide >> 16) & 1U)) >> 16;
#endif
}

/// The bytes that the launch asked for, aligned to 16.
inline void* dynamic_shared_memory() {
  extern __shared__ __align__(16) char bytes[];
  return bytes;
}

}  // namespace rush::cuda::instructions
