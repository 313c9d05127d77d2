#pragma once

#include <cstdint>

#include "rush/core/dtype.h"
#include "rush/cpu/isa.h"

namespace rush::cpu {

/// Converts `count` packed elements, at any alignment.
using CastLoop = void (*)(char* target, const char* source, int64_t count);

/// Loops exist between a real dtype and its compute dtype, and between any two real compute dtypes. Others are null.
struct CastLoops {
  CastLoop by_dtypes[kDTypeCount][kDTypeCount];

  constexpr CastLoop find(DType target, DType source) const {
    return by_dtypes[static_cast<int>(target)][static_cast<int>(source)];
  }
};

RUSH_DECLARE_PER_ISA(extern const CastLoops kCastLoops;)

}  // namespace rush::cpu
