#pragma once

#include <cstdint>

#include "rush/core/dtype.h"
#include "rush/cpu/isa.h"

namespace rush::cpu {

/// The distances from one point to several others, in float32 or float64.
struct DistanceRow {
  DType dtype;
  double p;
  int64_t coordinates;
  int64_t count;
  const void* point;
  const void* others;  // A row for each coordinate, and a column for each point.
  int64_t others_stride;
  void* distances;
};

RUSH_DECLARE_PER_ISA(void measure_distances(const DistanceRow& row);)

}  // namespace rush::cpu
