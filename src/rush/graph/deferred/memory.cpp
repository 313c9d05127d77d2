// Where buffers live.
#include <algorithm>
#include <map>

#include "rush/graph/deferred/passes.h"

namespace rush::deferred {
namespace {

constexpr int64_t kAlignment = 256;  // What GPU libraries ask for.

std::vector<Lifetime> find_lifetimes(const Program& program) {
  std::vector<Lifetime> lifetimes(program.buffers.size());
  for (int index = 0; index < std::ssize(program.steps); ++index) {
    const auto use = [&](const Access& access) {
      Lifetime& lifetime = lifetimes[access.buffer];
      if (lifetime.first_step < 0) lifetime.first_step = index;
      lifetime.last_step = index;
    };
    for_each_defined(program.steps[index].inputs, use);
    for_each_defined(program.steps[index].outputs, use);
  }
  return lifetimes;
}

/// True if the members have done with each element of `buffer` by the time `writer` stores that element.
bool can_overwrite(Span<Step> members, const Step& writer, const Access& operand) {
  const Access& out = writer.outputs[0];
  if (operand.dtype != out.dtype) return false;
  for (const Step& member : members) {
    for (const Access& input : member.inputs) {
      if (input.buffer != operand.buffer) continue;
      if (&member > &writer || !member.is_elementwise() || input.dtype != out.dtype) return false;
      if (!is_in_step(input, member.outputs[0])) return false;
    }
  }
  return true;
}

/// Hands out the lowest offsets that are free.
class Arena {
 public:
  int64_t take(int64_t nbytes) {
    nbytes = std::max(kAlignment, (nbytes + kAlignment - 1) / kAlignment * kAlignment);
    int64_t offset = 0;
    for (const auto& [begin, end] : taken_) {
      if (begin - offset >= nbytes) break;
      offset = end;
    }
    taken_[offset] = offset + nbytes;
    size = std::max(size, offset + nbytes);
    return offset;
  }

  void give_back(int64_t offset) { taken_.erase(offset); }

  int64_t size = 0;

 private:
  std::map<int64_t, int64_t> taken_;
};

}  // namespace

void write_in_place(Program& program) {
  const std::vector<Lifetime> lifetimes = find_lifetimes(program);
  for (int index = 0; index < std::ssize(program.steps); ++index) {
    const Step& step = program.steps[index];
    const Span<Step> members = step.members.empty() ? Span<Step>(&step, &step + 1) : Span<Step>(step.members);
    for (const Step& writer : members) {
      const bool is_stored = std::ranges::find(step.outputs, writer.outputs[0]) != step.outputs.end();
      if (!writer.is_elementwise() || !is_stored) continue;
      const int target = writer.outputs[0].buffer;
      const Buffer& result = program.buffers[target];
      if (result.is_mutable || result.replaces >= 0) continue;
      const auto is_spent = [&](const Access& operand) {
        if (!operand.defined() || operand.buffer == target) return false;
        const Buffer& buffer = program.buffers[operand.buffer];
        // A result of these members that is stored is read later, so the only one that can end here is a head's.
        return buffer.home < 0 && buffer.becomes < 0 && buffer.nbytes == result.nbytes &&
               lifetimes[operand.buffer].last_step == index && can_overwrite(members, writer, operand);
      };
      for (const std::vector<Access>* operands : {&step.outputs, &step.inputs}) {
        const auto spent = std::ranges::find_if(*operands, is_spent);
        if (spent == operands->end()) continue;
        program.buffers[spent->buffer].becomes = target;
        break;
      }
    }
  }
}

MemoryPlan plan_memory(const Program& program) {
  MemoryPlan plan{find_lifetimes(program)};
  std::vector<Lifetime>& lifetimes = plan.lifetimes;
  std::vector<std::vector<int>> starting(program.steps.size());
  std::vector<std::vector<int>> ending(program.steps.size());
  for (int buffer = 0; buffer < std::ssize(lifetimes); ++buffer) {
    Lifetime& owner = lifetimes[program.owner_of(buffer)];
    if (lifetimes[buffer].first_step >= 0) owner.first_step = std::min(owner.first_step, lifetimes[buffer].first_step);
  }
  for (int buffer = 0; buffer < std::ssize(lifetimes); ++buffer) {
    if (lifetimes[buffer].first_step < 0 || program.buffers[buffer].home >= 0) continue;
    if (program.buffers[buffer].becomes >= 0) continue;
    starting[lifetimes[buffer].first_step].push_back(buffer);
    ending[lifetimes[buffer].last_step].push_back(buffer);
  }
  Arena arena;
  for (size_t index = 0; index < starting.size(); ++index) {
    for (const int buffer : starting[index]) lifetimes[buffer].offset = arena.take(program.buffers[buffer].nbytes);
    for (const int buffer : ending[index]) arena.give_back(lifetimes[buffer].offset);
  }
  plan.arena_bytes = arena.size;
  return plan;
}

}  // namespace rush::deferred
