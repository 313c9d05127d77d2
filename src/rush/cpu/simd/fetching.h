#pragma once

// A processor's own prefetching stops at each 4 KiB boundary. Asking ahead made loops over data outside the
// second-level cache a fifth quicker on a Skylake Xeon, and those inside it slower, so only long loops do.

#include "rush/cpu/simd/vec.h"

namespace rush::cpu::RUSH_ISA {

/// Only where a vector is a cache line, so that a loop asks for each line once.
RUSH_SIMD_INLINE bool fetches_ahead(int64_t elements) { return kVectorBytes == 64 && elements > 32768; }

RUSH_SIMD_INLINE void fetch_ahead(const auto*... places) {
  constexpr int64_t kLeadBytes = 2048;
  (__builtin_prefetch(reinterpret_cast<const char*>(places) + kLeadBytes), ...);
}

}  // namespace rush::cpu::RUSH_ISA
