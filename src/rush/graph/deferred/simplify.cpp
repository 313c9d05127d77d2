// Common and dead steps.
#include <algorithm>
#include <numeric>

#include "rush/graph/deferred/passes.h"

namespace rush::deferred {
namespace {

bool are_alike(const Parameter& a, const Parameter& b) {
  return a.kind == b.kind && a.first == b.first && a.count == b.count && IntSpan(a.items) == b.items &&
         a.plain.tag() == b.plain.tag() && bits_of(a.plain) == bits_of(b.plain) && a.scalar.kind() == b.scalar.kind() &&
         bits_of(a.scalar) == bits_of(b.scalar);
}

bool give_the_same(const Step& a, const Step& b) {
  const auto differ_only_in_buffer = [](const Access& one, Access other) {
    if (one.defined() && other.defined()) other.buffer = one.buffer;
    return one == other;
  };
  return a.kind == b.kind && a.op == b.op && a.inputs == b.inputs &&
         std::ranges::equal(a.parameters, b.parameters, are_alike) &&
         std::ranges::equal(a.outputs, b.outputs, differ_only_in_buffer);
}

}  // namespace

void merge_common_steps(Program& program) {
  std::vector<int> stands_for(program.buffers.size());
  std::iota(stands_for.begin(), stands_for.end(), 0);
  std::vector<SmallVector<const Step*, 3>> readers(program.buffers.size());  // By their newest input.
  for (Step& step : program.steps) {
    int newest = -1;
    for_each_defined(step.inputs, [&](Access& input) {
      input.buffer = stands_for[input.buffer];
      newest = std::max(newest, input.buffer);
    });
    if (newest < 0 || !program.is_pure(step)) continue;
    auto& rivals = readers[newest];
    const auto* earlier = std::ranges::find_if(rivals, [&](const Step* other) { return give_the_same(step, *other); });
    if (earlier == rivals.end()) {
      rivals.push_back(&step);
      continue;
    }
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      if (step.outputs[i].defined()) stands_for[step.outputs[i].buffer] = (*earlier)->outputs[i].buffer;
    }
  }
}

void remove_dead_steps(Program& program) {
  std::vector<bool> is_wanted;
  for (const Buffer& buffer : program.buffers) is_wanted.push_back(buffer.is_output);
  std::vector<Step> kept;
  kept.reserve(program.steps.size());
  for (auto step = program.steps.rbegin(); step != program.steps.rend(); ++step) {
    bool is_live = false;
    for_each_defined(step->outputs, [&](const Access& output) { is_live |= is_wanted[output.buffer]; });
    if (!is_live) continue;
    for_each_defined(step->inputs, [&](const Access& input) { is_wanted[input.buffer] = true; });
    kept.push_back(std::move(*step));
  }
  std::ranges::reverse(kept);
  program.steps = std::move(kept);
}

}  // namespace rush::deferred
