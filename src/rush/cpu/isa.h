#pragma once

#include <cstdint>

// Note [Instruction sets]
// Each file in cpu/kernels_simd/ is compiled once for each set, with RUSH_ISA naming the namespace that it fills.
// An inline function from a shared header may be emitted by several of those objects, and the linker keeps the first
// copy. The build therefore lists objects from the oldest set to the newest: no set gets code that it cannot run.
// For the same reason these files must have no dynamic initialisers, which would run on every processor.

namespace rush::cpu {

/// Baseline is SSE2 on x86-64 and NEON on Arm. Avx2 includes FMA and F16C; Avx512 includes F, BW, DQ and VL.
enum class Isa : uint8_t { Baseline, Avx2, Avx512 };

/// The newest set that this processor runs, or the one that RUSHLIGHT_ISA names. It never changes.
Isa active_isa();
bool is_supported(Isa isa);
const char* isa_name(Isa isa);  // baseline, avx2, avx512
/// Whether the Avx512 set may also use the bfloat16 dot product, and gains by it.
bool has_fast_bfloat16();

/// Throws if RUSHLIGHT_ISA names a set that is unknown or that this processor lacks. Loading the library cannot.
void check_isa_request();

}  // namespace rush::cpu

#ifdef __x86_64__
/// Inside rush::cpu, declares something that each set defines.
#define RUSH_DECLARE_PER_ISA(...) \
  namespace baseline {            \
  __VA_ARGS__                     \
  }                               \
  namespace avx2 {                \
  __VA_ARGS__                     \
  }                               \
  namespace avx512 {              \
  __VA_ARGS__                     \
  }
/// Evaluates a name or a call in the active set: RUSH_WITH_ACTIVE_ISA(sum_row(data, count)).
#define RUSH_WITH_ACTIVE_ISA(...)                                                           \
  (::rush::cpu::active_isa() == ::rush::cpu::Isa::Avx512 ? ::rush::cpu::avx512::__VA_ARGS__ \
   : ::rush::cpu::active_isa() == ::rush::cpu::Isa::Avx2 ? ::rush::cpu::avx2::__VA_ARGS__   \
                                                         : ::rush::cpu::baseline::__VA_ARGS__)
#else
#define RUSH_DECLARE_PER_ISA(...) \
  namespace baseline {            \
  __VA_ARGS__                     \
  }
#define RUSH_WITH_ACTIVE_ISA(...) (::rush::cpu::baseline::__VA_ARGS__)
#endif
