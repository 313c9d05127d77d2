// Common and dead steps.
#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "rush/graph/deferred/passes.h"

namespace rush::deferred {
namespace {

/// All that decides a step's results.
std::vector<int64_t> identity_of(const Step& step) {
  std::vector<int64_t> words{static_cast<int64_t>(step.kind), std::bit_cast<int64_t>(step.op)};
  const auto add_access = [&](const Access& access, int buffer) {
    words.insert(words.end(), {buffer, static_cast<int64_t>(access.dtype), access.layout.offset, access.layout.dim()});
    words.insert(words.end(), access.layout.sizes.begin(), access.layout.sizes.end());
    words.insert(words.end(), access.layout.strides.begin(), access.layout.strides.end());
  };
  for (const Parameter& parameter : step.parameters) {
    const Value& plain = parameter.plain;
    const bool is_double = plain.tag() == Value::Tag::Double;
    words.insert(words.end(), {static_cast<int64_t>(parameter.kind), parameter.first, parameter.count,
                               static_cast<int64_t>(plain.tag()),
                               is_double ? std::bit_cast<int64_t>(plain.get<double>()) : plain.get<int64_t>(),
                               std::bit_cast<int64_t>(parameter.scalar.real())});
    if (parameter.scalar.is_integer()) words.push_back(static_cast<int64_t>(parameter.scalar.integer_bits()));
    words.insert(words.end(), parameter.items.begin(), parameter.items.end());
  }
  for (const Access& input : step.inputs) add_access(input, input.buffer);
  for (const Access& output : step.outputs) add_access(output, output.defined() ? 0 : -1);
  return words;
}

}  // namespace

void merge_common_steps(Program& program) {
  std::vector<int> stands_for(program.buffers.size());
  std::iota(stands_for.begin(), stands_for.end(), 0);
  std::map<std::vector<int64_t>, const Step*> seen;
  for (Step& step : program.steps) {
    for_each_defined(step.inputs, [&](Access& input) { input.buffer = stands_for[input.buffer]; });
    if (!program.is_pure(step)) continue;
    const auto [earlier, is_first] = seen.try_emplace(identity_of(step), &step);
    for (size_t i = 0; !is_first && i < step.outputs.size(); ++i) {
      if (step.outputs[i].defined()) stands_for[step.outputs[i].buffer] = earlier->second->outputs[i].buffer;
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
