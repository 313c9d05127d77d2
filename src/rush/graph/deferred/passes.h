#pragma once

// The optimiser, in the order in which it runs.

#include "rush/graph/deferred/program.h"

namespace rush::deferred {

/// Makes a step's readers use an earlier, equal step's results.
void merge_common_steps(Program& program);
void remove_dead_steps(Program& program);

/// Turns the kernels that multiply by one matrix into Product steps, and those that convolve with a constant weight
/// into Convolution steps, with any batch norm after them folded in.
void find_weighted_steps(Program& program);
/// Keeps the results of Convolution steps channels-last, and what follows from them. A copy restores the recorded
/// layout wherever something needs it.
void choose_layouts(Program& program);

/// Gathers formulas and copies into Fused steps.
void fuse_steps(Program& program);
/// Lets element-wise steps write over an operand that they are the last to read.
void write_in_place(Program& program);

/// When a buffer is used, and where it is if it has no home.
struct Lifetime {
  int first_step = -1;
  int last_step = -1;
  int64_t offset = 0;
};

struct MemoryPlan {
  std::vector<Lifetime> lifetimes;  // By buffer.
  int64_t arena_bytes = 0;
};

MemoryPlan plan_memory(const Program& program);

/// The layout that gives `input`'s element for each place in the memory of `output`, with as few dimensions as can be.
Layout walk_of(const Access& input, const Access& output);
/// True if each element of `input` is at the same place in its buffer as the element of `output` that it goes into.
bool is_in_step(const Access& input, const Access& output);

/// A Fused step's element-wise members and reduction.
struct LoweredGroup {
  FusedGroup group;
  std::vector<Access> addresses;
};

LoweredGroup lower_group(const Step& fused);

}  // namespace rush::deferred
