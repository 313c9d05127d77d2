#pragma once

#include "rush/cuda/arguments.h"
#include "rush/cuda/device/reduce.h"

namespace rush::cuda {

/// Runs a reducer of device/reduce.cuh. Results are numbered in the row-major order of the dimensions that are kept,
/// and a result's elements in the order in which they lie in memory.
class ReductionPlan {
 public:
  /// Reduces the dimensions of `input` whose bits are set in `dims`. `second_input` has the same layout.
  ReductionPlan(const Tensor& input, uint64_t dims, const Tensor& second_input = Tensor());
  /// For a reducer that loads its own inputs.
  ReductionPlan(int64_t outputs, int64_t length);

  /// `reducer` names a template in `file`, whose argument is `dtype`'s type.
  template <class Operands>
  void run(const char* file, const char* reducer, DType dtype, const Operands& operands) const {
    const int64_t parts = launch_.grid.y;
    const Workspace states(parts > 1 ? shape_.outputs * parts * kMostStateBytes : 0);
    Reduction<Operands> arguments{shape_, operands};
    arguments.shape.states = states.data();
    launch({file, "reduce", {reducer, dtype}}, launch_, arguments);
    if (parts == 1) return;
    const LaunchShape merging = turn_to_merging(arguments.shape);
    launch({file, "reduce", {reducer, dtype}}, merging, arguments);
  }

 private:
  void divide_work(int64_t adjacent_outputs);
  LaunchShape turn_to_merging(ReductionShape& shape) const;

  ReductionShape shape_{};
  LaunchShape launch_;
};

}  // namespace rush::cuda
