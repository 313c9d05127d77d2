#pragma once

#include "rush/cuda/device/arrays.h"
#include "rush/cuda/device/indexer.h"
#include "rush/cuda/device/teams.h"

namespace rush::cuda {

inline constexpr int kReductionThreads = 256;
inline constexpr int kMostStateBytes = 32;

/// A team makes each output. If there are too few to fill the device, the grid's second dimension splits each into
/// parts, whose states a second launch merges.
struct ReductionShape {
  Indexer<2> kept;     // An output's first element in the inputs, and its place among the results.
  Indexer<1> reduced;  // Its other elements, from the first.
  int64_t outputs;
  int64_t length;
  int64_t part_length;
  const void* inputs[2];
  void* states;  // [outputs, parts]
  Teams teams;
  bool takes_quads;
  bool merges_states;
};

template <class Operands>
struct Reduction {
  ReductionShape shape;
  Operands operands;
};

}  // namespace rush::cuda
