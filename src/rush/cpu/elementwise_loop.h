#pragma once

#include <cstdint>

#include "rush/core/dtype.h"

namespace rush::cpu {

/// A loop reads a repeated operand from a buffer of this size that is filled with the value: the widest vector.
inline constexpr int64_t kSplatBytes = 64;

/// Packed values of the loop's compute type, at any alignment.
struct LoopOperand {
  const char* data;
  int64_t step;  // 1 to walk along `data`; 0 if it is kSplatBytes of one repeated value.
};

/// Applies one formula to `count` elements. `out` is packed, and is either an operand's very memory or apart from all.
/// It holds the compute type, or bool if the formula is a predicate. Operands beyond the formula's own are ignored.
using ElementwiseLoop = void (*)(void* out, const LoopOperand* operands, int64_t count);

/// The loops of one formula, indexed by compute dtype; null where it has none.
struct ElementwiseLoops {
  ElementwiseLoop by_dtype[kDTypeCount];
};

}  // namespace rush::cpu
