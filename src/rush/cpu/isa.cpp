#include "rush/cpu/isa.h"

#include <cstdlib>
#include <string_view>

#include "rush/core/error.h"

namespace rush::cpu {
namespace {

std::string_view requested_name() {
  const char* name = std::getenv("RUSHLIGHT_ISA");
  return name == nullptr ? "" : name;
}

Isa choose_isa() {
  Isa newest = Isa::Baseline;
  for (const Isa isa : {Isa::Baseline, Isa::Avx2, Isa::Avx512}) {
    if (!is_supported(isa)) break;
    newest = isa;
    if (requested_name() == isa_name(isa)) break;
  }
  return newest;
}

}  // namespace

bool is_supported(Isa isa) {
#ifdef __x86_64__
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (isa == Isa::Avx2) return avx2;
#ifdef RUSH_EMULATE_AVX512
  if (isa == Isa::Avx512) return avx2;
#else
  if (isa == Isa::Avx512) {
    return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  }
#endif
#endif
  return isa == Isa::Baseline;
}

bool has_fast_bfloat16() {
#if defined(RUSH_EMULATE_AVX512)
  return true;
#elif defined(__x86_64__)
  // Intel's processors have the instruction too, but take longer over it than over the two multiply-adds.
  return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
#else
  return false;
#endif
}

const char* isa_name(Isa isa) { return isa == Isa::Avx512 ? "avx512" : isa == Isa::Avx2 ? "avx2" : "baseline"; }

Isa active_isa() {
  static const Isa isa = choose_isa();
  return isa;
}

void check_isa_request() {
  check<ErrorKind::Value>(requested_name().empty() || requested_name() == isa_name(active_isa()),
                          "RUSHLIGHT_ISA is '{}', but must be baseline, avx2 or avx512, and this processor stops at {}",
                          requested_name(), isa_name(active_isa()));
}

}  // namespace rush::cpu
