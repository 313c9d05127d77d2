#pragma once

// An ordinary store first reads its cache line from memory. For a result that no cache could hold, that read is wasted:
// without it a copy on two Zen 3 cores moves 33 GB/s rather than 22.

#include <cstdint>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace rush::cpu {

inline bool is_worth_streaming([[maybe_unused]] int64_t bytes) {
#ifdef __x86_64__
  // These Xeons are a tenth to a third slower past their caches than through them.
  return bytes >= int64_t{32} << 20 && !__builtin_cpu_is("skylake-avx512") && !__builtin_cpu_is("cascadelake");
#else
  return false;
#endif
}

/// Fills `count` packed elements past the caches, where the processor can. `produce(place, first, length)` writes
/// `length` of them, from number `first` on, to `place`.
template <class Produce>
void stream_to(char* target, int64_t count, int64_t itemsize, const Produce& produce) {
  int64_t done = 0;
#ifdef __SSE2__
  constexpr int64_t kVectors = 32;  // So few that reading and writing still overlap.
  alignas(64) __m128i block[kVectors];
  const int64_t length = int64_t{sizeof block} / itemsize;
  const bool is_aligned = reinterpret_cast<uintptr_t>(target) % 64 == 0;
  for (; is_aligned && done + length <= count; done += length) {
    produce(reinterpret_cast<char*>(block), done, length);
    auto* place = reinterpret_cast<__m128i*>(target + done * itemsize);
#pragma GCC unroll 8
    for (int64_t i = 0; i < kVectors; ++i) _mm_stream_si128(place + i, block[i]);
  }
  _mm_sfence();
#endif
  if (done < count) produce(target + done * itemsize, done, count - done);
}

}  // namespace rush::cpu
