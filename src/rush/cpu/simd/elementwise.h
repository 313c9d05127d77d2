#pragma once

// Turns a formula (see Note [Formulas]) into its inner loops. There are hundreds of these in each instruction set, so
// each holds the formula once, is not unrolled, and leaves its tail to shared code.

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "rush/cpu/elementwise_loop.h"
#include "rush/cpu/simd/bfloat16.h"
#include "rush/cpu/simd/fetching.h"
#include "rush/cpu/simd/math_bessel.h"
#include "rush/cpu/simd/math_special.h"
#include "rush/ops/formulas/formula.h"

namespace rush::cpu::RUSH_ISA {
namespace elementwise {

inline constexpr int kMaxArity = 6;

template <class Formula>
concept Predicate = Formula::kPredicate;
template <class Formula>
concept ScalarOnly = Formula::kScalarOnly;
template <class Formula>
concept Cheap = Formula::kIsCheap;

template <class Formula, class T>
using Result = std::conditional_t<Predicate<Formula>, bool, T>;

/// Masks and indices can be large, so their loops are left to the compiler's vectoriser, with AVX2 too.
template <class Formula, class T>
concept RunsInChunks = !ScalarOnly<Formula> && (std::is_same_v<T, bool> || std::signed_integral<T> ||
                                                (formulas::ComplexNumber<T> && Cheap<Formula> && !Predicate<Formula>));

/// Only for decltype.
template <class Return, class... Operands>
std::index_sequence_for<Operands...> operand_indices(Return (*forward)(Operands...));

template <class T>
RUSH_SIMD_INLINE T load_element(const char* source) {
  if constexpr (std::is_same_v<T, bool>) {
    return *source != 0;
  } else if constexpr (formulas::ComplexNumber<T>) {  // As one piece, it would pass through an integer register.
    return {native::load<typename T::Part>(source), native::load<typename T::Part>(source + sizeof(T) / 2)};
  } else {
    return native::load<T>(source);
  }
}

template <class T>
RUSH_SIMD_INLINE void store_element(char* target, T value) {
  if constexpr (formulas::ComplexNumber<T>) {
    store_element(target, value.real);
    store_element(target + sizeof(T) / 2, value.imag);
  } else {
    std::memcpy(target, &value, sizeof(T));
  }
}

/// Writes a byte of 0 or 1 for each lane.
template <class T>
RUSH_SIMD_INLINE void store_lanes(char* target, Mask<T> mask) {
  constexpr int kGroup = Vec<T>::size < 8 ? Vec<T>::size : 8;
  constexpr uint64_t kOnes = 0x0101010101010101;
  const uint32_t bits = mask.bits();
#pragma GCC unroll 2
  for (int first = 0; first < Vec<T>::size; first += kGroup) {
    const uint64_t own_bit_in_each_byte = (((bits >> first) & 0xffU) * kOnes) & 0x8040201008040201;
    const uint64_t bytes = ((own_bit_in_each_byte + 0x7f * kOnes) >> 7) & kOnes;
    std::memcpy(target + first, &bytes, kGroup);
  }
}

template <class T>
RUSH_SIMD_INLINE void store_lanes(char* target, Vec<T> values) {
  values.store(reinterpret_cast<T*>(target));
}

/// Runs `loop` on one padded vector, so that the last elements take the very instructions that the others took.
template <class T>
[[gnu::noinline]] void run_tail(char* out, const LoopOperand* operands, int64_t count, ElementwiseLoop loop, int arity,
                                int result_size) {
  const int64_t left = count % Vec<T>::size;
  const int64_t done = count - left;
  Vec<T> padded[kMaxArity];
  LoopOperand padded_operands[kMaxArity];
  for (int index = 0; index < arity; ++index) {
    const T* source = reinterpret_cast<const T*>(operands[index].data) + done * operands[index].step;
    padded[index] = Vec<T>::load(source, left, 1);  // No formula has a slow path at 1.
    padded_operands[index] = {reinterpret_cast<const char*>(padded + index), 0};
  }
  Vec<T> results;
  loop(&results, padded_operands, Vec<T>::size);
  native::copy_short<kVectorBytes / 2>(out + done * result_size, &results, left * result_size);
}

template <class Formula, class T, size_t... kOperand>
void vector_loop(void* out, const LoopOperand* operands, int64_t count) {
  static_assert(sizeof...(kOperand) <= kMaxArity);
  const char* sources[] = {operands[kOperand].data...};
  const int64_t steps[] = {operands[kOperand].step * kVectorBytes...};
  auto* target = static_cast<char*>(out);
  for (auto vectors = static_cast<uint64_t>(count) / Vec<T>::size; vectors > 0; --vectors) {
    if (fetches_ahead(count)) fetch_ahead(target, sources[kOperand]...);
    store_lanes<T>(target, Formula::forward(Vec<T>::load(reinterpret_cast<const T*>(sources[kOperand]))...));
    ((sources[kOperand] += steps[kOperand]), ...);
    target += Vec<T>::size * sizeof(Result<Formula, T>);
  }
  if (count % Vec<T>::size != 0) {
    run_tail<T>(static_cast<char*>(out), operands, count, vector_loop<Formula, T, kOperand...>, sizeof...(kOperand),
                sizeof(Result<Formula, T>));
  }
}

template <class Formula, class T, size_t... kOperand>
void scalar_loop(void* out, const LoopOperand* operands, int64_t count) {
  using Out = Result<Formula, T>;
  const char* sources[] = {operands[kOperand].data...};
  const int64_t steps[] = {operands[kOperand].step * int64_t{sizeof(T)}...};
  auto* target = static_cast<char*>(out);

  if constexpr (RunsInChunks<Formula, T>) {  // At -O2, only a loop of known length is vectorised.
    constexpr int64_t kChunk = kSplatBytes / sizeof(T);
    for (; count >= kChunk; count -= kChunk, target += kChunk * sizeof(Out)) {
#if defined(__clang__)
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
      for (int64_t index = 0; index < kChunk; ++index) {
        store_element<Out>(target + index * sizeof(Out),
                           Formula::forward(load_element<T>(sources[kOperand] + index * sizeof(T))...));
      }
      ((sources[kOperand] += kChunk * steps[kOperand]), ...);
    }
  }
  for (; count > 0; --count, target += sizeof(Out)) {
    store_element<Out>(target, Formula::forward(load_element<T>(sources[kOperand])...));
    ((sources[kOperand] += steps[kOperand]), ...);
  }
}

// Note [Narrow loops]
// A cheap formula also has loops under the half and narrow integer dtypes, which widen and round in registers. They
// give the bits that the compute type's loop would. Their streams and result have the narrow type, while a repeated
// operand has the compute type, and an integer one must fit the narrow type. `count` is a multiple of kSplatBytes.

template <class Formula, size_t... kOperand>
void float16_loop(void* out, const LoopOperand* operands, int64_t count) {
  using V = Vec<float>;
  const LoopOperand sources[] = {operands[kOperand]...};
  const auto load = [](LoopOperand source, int64_t at) {
    return source.step != 0 ? V::load(reinterpret_cast<const Float16*>(source.data) + at)
                            : V::load(reinterpret_cast<const float*>(source.data));
  };
  for (int64_t first = 0; first < count; first += 2 * V::size) {
    const V low = Formula::forward(load(sources[kOperand], first)...);
    const V high = Formula::forward(load(sources[kOperand], first + V::size)...);
    low.store(static_cast<Float16*>(out) + first);
    high.store(static_cast<Float16*>(out) + first + V::size);
  }
}

template <class Formula, size_t... kOperand>
void bfloat16_loop(void* out, const LoopOperand* operands, int64_t count) {
  using V = Vec<float>;
  const LoopOperand sources[] = {operands[kOperand]...};
  const auto load = [](LoopOperand source, int64_t at, V& first, V& second) {
    if (source.step == 0) {
      first = second = V::load(reinterpret_cast<const float*>(source.data));
    } else {
      first = first_of_pairs(native::load<PairBits>(source.data + at));
      second = second_of_pairs(native::load<PairBits>(source.data + at));
    }
  };
  for (int64_t at = 0; at < 2 * count; at += kVectorBytes) {
    V first[sizeof...(kOperand)];
    V second[sizeof...(kOperand)];
    (load(sources[kOperand], at, first[kOperand], second[kOperand]), ...);
    const PairBits pairs = make_pairs(Formula::forward(first[kOperand]...), Formula::forward(second[kOperand]...));
    std::memcpy(static_cast<char*>(out) + at, &pairs, kVectorBytes);
  }
}

template <class Formula, class Narrow, size_t... kOperand>
void narrow_integer_loop(void* out, const LoopOperand* operands, int64_t count) {
  using Out = Result<Formula, Narrow>;
  constexpr int64_t kChunk = kVectorBytes / sizeof(Out);
  using Repeated = native::Vector<Narrow, kChunk>;
  const Repeated repeated[] = {Repeated{} + static_cast<Narrow>(native::load<int32_t>(operands[kOperand].data))...};
  const char* sources[] = {operands[kOperand].step != 0 ? operands[kOperand].data
                                                        : reinterpret_cast<const char*>(repeated + kOperand)...};
  const int64_t steps[] = {operands[kOperand].step * int64_t{sizeof(Repeated)}...};
  for (auto* target = static_cast<char*>(out); count > 0; count -= kChunk, target += kVectorBytes) {
#if defined(__clang__)
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
    for (int64_t index = 0; index < kChunk; ++index) {
      const auto result =
          Formula::forward(int32_t{load_element<Narrow>(sources[kOperand] + index * sizeof(Narrow))}...);
      store_element(target + index * sizeof(Out), static_cast<Out>(result));
    }
    ((sources[kOperand] += steps[kOperand]), ...);
  }
}

template <class Formula, size_t... kOperand>
constexpr void add_half_loops(ElementwiseLoops& loops, std::index_sequence<kOperand...> /*operands*/) {
  loops.by_dtype[static_cast<int>(DType::Float16)] = float16_loop<Formula, kOperand...>;
  loops.by_dtype[static_cast<int>(DType::BFloat16)] = bfloat16_loop<Formula, kOperand...>;
}

template <class Formula, size_t... kOperand>
constexpr void add_narrow_integer_loops(ElementwiseLoops& loops, std::index_sequence<kOperand...> /*operands*/) {
  loops.by_dtype[static_cast<int>(DType::UInt8)] = narrow_integer_loop<Formula, uint8_t, kOperand...>;
  loops.by_dtype[static_cast<int>(DType::Int8)] = narrow_integer_loop<Formula, int8_t, kOperand...>;
  loops.by_dtype[static_cast<int>(DType::Int16)] = narrow_integer_loop<Formula, int16_t, kOperand...>;
}

/// x86's baseline does without, and AVX-512 uses AVX2's integer loops.
template <class Formula, uint32_t kComputeTypes>
constexpr void add_narrow_loops(ElementwiseLoops& loops) {
  if constexpr (DTypeSet{kComputeTypes}.contains(DType::Float32) && !Predicate<Formula> && kHasFma) {
    add_half_loops<Formula>(loops, decltype(operand_indices(Formula::template forward<Vec<float>>)){});
  }
  if constexpr (DTypeSet{kComputeTypes}.contains(DType::Int32) && kVectorBytes <= 32 && kHasFma) {
    add_narrow_integer_loops<Formula>(loops, decltype(operand_indices(Formula::template forward<int32_t>)){});
  }
}

template <class Formula, class T, size_t... kOperand>
constexpr ElementwiseLoop vector_loop_for(std::index_sequence<kOperand...> /*operands*/) {
  return vector_loop<Formula, T, kOperand...>;
}

template <class Formula, class T, size_t... kOperand>
constexpr ElementwiseLoop scalar_loop_for(std::index_sequence<kOperand...> /*operands*/) {
  return scalar_loop<Formula, T, kOperand...>;
}

template <class Formula, uint32_t kComputeTypes, DType kDType, class T>
constexpr void add_loop(ElementwiseLoops& loops) {
  if constexpr (DTypeSet{kComputeTypes}.contains(kDType)) {
    ElementwiseLoop& loop = loops.by_dtype[static_cast<int>(kDType)];
    if constexpr (std::is_floating_point_v<T> && !ScalarOnly<Formula>) {
      loop = vector_loop_for<Formula, T>(decltype(operand_indices(Formula::template forward<Vec<T>>)){});
    } else if constexpr (kVectorBytes == 16 || (kVectorBytes == 32 && RunsInChunks<Formula, T>)) {
      loop = scalar_loop_for<Formula, T>(decltype(operand_indices(Formula::template forward<T>)){});
    }
  }
}

}  // namespace elementwise

/// kComputeTypes is a DTypeSet's bits. A loop is null where an older set's is as good.
template <class Formula, uint32_t kComputeTypes>
constexpr ElementwiseLoops make_elementwise_loops() {
  using elementwise::add_loop;
  ElementwiseLoops loops{};
  add_loop<Formula, kComputeTypes, DType::Bool, bool>(loops);
  add_loop<Formula, kComputeTypes, DType::Int32, int32_t>(loops);
  add_loop<Formula, kComputeTypes, DType::Int64, int64_t>(loops);
  add_loop<Formula, kComputeTypes, DType::UInt64, uint64_t>(loops);
  add_loop<Formula, kComputeTypes, DType::Float32, float>(loops);
  add_loop<Formula, kComputeTypes, DType::Float64, double>(loops);
  add_loop<Formula, kComputeTypes, DType::Complex64, formulas::Complex<float>>(loops);
  add_loop<Formula, kComputeTypes, DType::Complex128, formulas::Complex<double>>(loops);
  if constexpr (elementwise::Cheap<Formula>) elementwise::add_narrow_loops<Formula, kComputeTypes>(loops);
  return loops;
}

}  // namespace rush::cpu::RUSH_ISA
