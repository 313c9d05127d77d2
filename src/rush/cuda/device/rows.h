#pragma once

#include "rush/cuda/device/arrays.h"
#include "rush/cuda/device/indexer.h"
#include "rush/cuda/device/teams.h"

namespace rush::cuda {

/// How many quads of its row each lane keeps in registers. The rest of a longer row is read again for each pass.
inline constexpr int kKeptQuads = 4;

/// Rows along the middle dimension of [outer, length, inner]. A team works on each.
struct Rows {
  int64_t count;
  int64_t length;
  int64_t outer_stride;
  Divisor inner;
  Teams teams;
  bool takes_quads;
};

}  // namespace rush::cuda
