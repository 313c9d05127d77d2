#include <cstring>
#include <type_traits>

#include "rush/core/float8.h"
#include "rush/cpu/cast_loop.h"
#include "rush/cpu/simd/bfloat16.h"
#include "rush/cpu/simd/fetching.h"

namespace rush::cpu::RUSH_ISA {
namespace {

/// A bool as stored. Memory from outside may hold any byte, and all but zero are true.
enum class Truth : uint8_t {};

template <class To, class From>
RUSH_SIMD_INLINE To cast(From value) {
  if constexpr (std::is_same_v<To, Truth>) {
    return static_cast<Truth>(value != 0);
  } else if constexpr (std::is_same_v<From, Truth>) {
    return static_cast<To>(static_cast<int32_t>(value != Truth{}));
  } else if constexpr (std::is_same_v<To, uint64_t> && std::is_floating_point_v<From>) {
    // Negative numbers wrap, as they do for the narrower unsigned types, whichever instruction the set has.
    return value < 0 ? static_cast<To>(static_cast<int64_t>(value)) : static_cast<To>(value);
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse)
  }
}

template <class To, class From>
RUSH_SIMD_INLINE void cast_at(char* target, const char* source, int64_t index) {
  const To value = cast<To>(native::load<From>(source + index * sizeof(From)));
  std::memcpy(target + index * sizeof(To), &value, sizeof(To));
}

template <class To, class From>
void cast_each(char* target, const char* source, int64_t count) {
  for (int64_t index = 0; index < count; ++index) cast_at<To, From>(target, source, index);
}

/// At -O2, g++ vectorises only a loop that it knows to fill whole vectors.
template <class To, class From>
void cast_in_chunks(char* __restrict target, const char* __restrict source, int64_t count) {
  constexpr int64_t kChunk = kVectorBytes / (sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  for (; count >= kChunk; count -= kChunk, target += kChunk * sizeof(To), source += kChunk * sizeof(From)) {
    for (int64_t index = 0; index < kChunk; ++index) cast_at<To, From>(target, source, index);
  }
  cast_each<To, From>(target, source, count);
}

template <int... kLane>
RUSH_SIMD_INLINE auto upper_halves(PairBits low, PairBits high, std::integer_sequence<int, kLane...> /*lanes*/) {
  using Words = native::Vector<uint16_t>;
  return __builtin_shufflevector(native::as<Words>(low), native::as<Words>(high), (2 * kLane + 1)...);
}

template <class To, class From>
void cast_half(char* target, const char* source, int64_t count) {
  using Floats = Vec<float>;
  auto* to = reinterpret_cast<To*>(target);
  const auto* from = reinterpret_cast<const From*>(source);
  constexpr int kBoth = 2 * Floats::size;
  const bool fetches = fetches_ahead(count);
#pragma GCC unroll 2
  for (; count >= kBoth; count -= kBoth, to += kBoth, from += kBoth) {
    if (fetches) fetch_ahead(to, to + Floats::size, from, from + Floats::size);
    const Floats low = Floats::load(from);
    const Floats high = Floats::load(from + Floats::size);
    if constexpr (std::is_same_v<To, BFloat16> && kVectorBytes > 16) {
      const auto halves =
          upper_halves(rounded_to_bfloat16(low), rounded_to_bfloat16(high), std::make_integer_sequence<int, kBoth>{});
      std::memcpy(static_cast<void*>(to), &halves, sizeof(halves));
    } else {
      low.store(to);
      high.store(to + Floats::size);
    }
  }
  for (; count >= Floats::size; count -= Floats::size, to += Floats::size, from += Floats::size) {
    Floats::load(from).store(to);
  }
  if (count > 0) Floats::load(from, count).store(to, count);
}

template <class To, class From>
constexpr CastLoop cast_loop() {
  if constexpr (std::is_same_v<To, From>) {
    return nullptr;
  } else if constexpr (HalfType<To> || HalfType<From>) {
    return cast_half<To, From>;
  } else if constexpr (std::is_class_v<To> || std::is_class_v<From> || std::is_same_v<To, uint64_t> ||
                       std::is_same_v<From, uint64_t>) {
    return cast_each<To, From>;  // Too rare to be worth the build time.
  } else {
    return cast_in_chunks<To, From>;
  }
}

constexpr void add(CastLoops& loops, DType target, DType source, CastLoop loop) {
  loops.by_dtypes[static_cast<int>(target)][static_cast<int>(source)] = loop;
}

template <class Stored, class Compute>
constexpr void add_stored_type(CastLoops& loops, DType dtype) {
  add(loops, compute_dtype(dtype), dtype, cast_loop<Compute, Stored>());
  add(loops, dtype, compute_dtype(dtype), cast_loop<Stored, Compute>());
}

template <class Compute>
constexpr void add_compute_type(CastLoops& loops, DType dtype) {
  add(loops, dtype, DType::Bool, cast_loop<Compute, Truth>());
  add(loops, dtype, DType::Int32, cast_loop<Compute, int32_t>());
  add(loops, dtype, DType::Int64, cast_loop<Compute, int64_t>());
  add(loops, dtype, DType::UInt64, cast_loop<Compute, uint64_t>());
  add(loops, dtype, DType::Float32, cast_loop<Compute, float>());
  add(loops, dtype, DType::Float64, cast_loop<Compute, double>());
}

constexpr CastLoops make_cast_loops() {
  CastLoops loops{};
  add_compute_type<Truth>(loops, DType::Bool);
  add_compute_type<int32_t>(loops, DType::Int32);
  add_compute_type<int64_t>(loops, DType::Int64);
  add_compute_type<uint64_t>(loops, DType::UInt64);
  add_compute_type<float>(loops, DType::Float32);
  add_compute_type<double>(loops, DType::Float64);
  add_stored_type<uint8_t, int32_t>(loops, DType::UInt8);
  add_stored_type<int8_t, int32_t>(loops, DType::Int8);
  add_stored_type<int16_t, int32_t>(loops, DType::Int16);
  add_stored_type<uint16_t, int32_t>(loops, DType::UInt16);
  add_stored_type<uint32_t, int64_t>(loops, DType::UInt32);
  add_stored_type<Float16, float>(loops, DType::Float16);
  add_stored_type<BFloat16, float>(loops, DType::BFloat16);
  add_stored_type<Float8E4M3FN, float>(loops, DType::Float8E4M3FN);
  add_stored_type<Float8E4M3FNUZ, float>(loops, DType::Float8E4M3FNUZ);
  add_stored_type<Float8E5M2, float>(loops, DType::Float8E5M2);
  add_stored_type<Float8E5M2FNUZ, float>(loops, DType::Float8E5M2FNUZ);
  add_stored_type<Float8E8M0FNU, float>(loops, DType::Float8E8M0FNU);
  return loops;
}

}  // namespace

constinit const CastLoops kCastLoops = make_cast_loops();

}  // namespace rush::cpu::RUSH_ISA
