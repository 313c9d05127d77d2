#pragma once

// Note [Teams]
// Reductions, scans and row-wise kernels give each task, such as a row, to a team of a block's threads: its lanes.
// Where a task's elements are adjacent in memory, so are its lanes. Where adjacent elements belong to adjacent tasks,
// the teams lie across each other instead. Either way a warp reads adjacent elements, and one kernel serves both.
// Values combine in an order that only the shape and the device decide, so results repeat from run to run.

#include <cstdint>

namespace rush::cuda {

inline constexpr int kMostTeamThreads = 512;

/// How a block is divided. Its size and `lanes` are powers of two.
struct Teams {
  int32_t lanes;
  bool lie_across;
};

}  // namespace rush::cuda
