// Fusion. A step joins the groups that make its inputs, and the whole moves down to its place. That is sound as long as
// a group is open: no step outside it has read its results, or overwritten its inputs.
#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "rush/graph/deferred/known_operators.h"
#include "rush/graph/deferred/passes.h"
#include "rush/ops/reduced_dims.h"

namespace rush::deferred {
namespace {

constexpr int64_t kMostMembers = 32;
constexpr int64_t kShortestRun = 8;  // The eager driver is faster on shorter ones, and on transposed operands.

bool is_head(const Step& step) { return step.kind == Step::Kind::Product || step.kind == Step::Kind::Convolution; }

bool can_be_member(const Step& step) {
  // Such a predicate rounds its numbers to half precision first.
  const bool rounds_operands =
      step.kind == Step::Kind::Formula && step.formula->rule == PromotionRule::Predicate && step.common != step.compute;
  if (!step.is_elementwise() || rounds_operands) return false;
  return std::ranges::all_of(step.inputs, [&](const Access& input) {
    const Layout walk = walk_of(input, step.outputs[0]);
    return walk.strides.back() <= 1 && (walk.dim() == 1 || walk.sizes.back() >= kShortestRun);
  });
}

/// How many elements go into each result, if the step reduces runs of its input's memory.
std::optional<int64_t> reduced_length(const Step& step) {
  if (step.kind != Step::Kind::Kernel || !reduction_kind_of(*step.op)) return std::nullopt;
  const Access& input = step.inputs[0];
  const Access& out = step.outputs[0];
  const bool is_float = out.dtype == DType::Float32 || out.dtype == DType::Float64;
  if (!is_float || input.dtype != out.dtype || !input.layout.is_contiguous() || !out.layout.is_contiguous()) return {};
  const ReducedDims dims(input.layout.sizes, step.list(1));
  int64_t length = 1;
  for (int64_t d = input.layout.dim() - 1; d >= 0 && (dims.contains(d) || input.layout.sizes[d] == 1); --d) {
    length *= input.layout.sizes[d];
  }
  return length == dims.count() && length >= kShortestRun ? std::optional(length) : std::nullopt;
}

class Fuser {
 public:
  explicit Fuser(Program& program)
      : program_(program),
        groups_(program.steps.size()),
        maker_(program.buffers.size(), -1),
        readers_(program.buffers.size()),
        place_(program.steps.size()) {}

  void run() {
    std::iota(place_.begin(), place_.end(), 0);
    for (int index = 0; index < std::ssize(groups_); ++index) add(index);
    const std::vector<int> reads = program_.count_reads();
    std::vector<Step> steps;
    for (const Group& group : groups_) {
      if (group.members.size() == 1) steps.push_back(std::move(program_.steps[group.members[0]]));
      if (group.members.size() > 1) steps.push_back(fused_step(group, reads));
    }
    program_.steps = std::move(steps);
  }

 private:
  struct Group {
    std::vector<int> members;
    bool is_open = false;
    bool has_head = false;
  };

  void add(int index) {
    const Step& step = program_.steps[index];
    const bool is_pure = program_.is_pure(step);
    const bool is_member = is_pure && can_be_member(step);
    Group& group = groups_[index];
    group = {{index}, is_member || (is_pure && is_head(step)), is_head(step)};
    if (is_member || (is_pure && program_.device.is_cpu() && reduced_length(step))) {
      std::vector<int> makers;
      for (const Access& input : step.inputs) {
        if (maker_[input.buffer] >= 0) makers.push_back(place_[maker_[input.buffer]]);
      }
      std::ranges::sort(makers, std::greater());
      for (const int maker : makers) {
        if (can_join(step, group, maker)) join(index, maker);
      }
    }
    const auto close = [&](int other) {
      if (other >= 0 && place_[other] != index) groups_[place_[other]].is_open = false;
    };
    for_each_defined(step.inputs, [&](const Access& input) {
      close(maker_[input.buffer]);
      readers_[input.buffer].push_back(index);
    });
    for_each_defined(step.outputs, [&](const Access& output) {
      maker_[output.buffer] = index;
      if (const int replaced = program_.buffers[output.buffer].replaces; replaced >= 0) {
        std::ranges::for_each(readers_[replaced], close);
      }
    });
  }

  bool can_join(const Step& step, const Group& own, int place) const {
    const Group& other = groups_[place];
    if (!other.is_open || std::ssize(own.members) + std::ssize(other.members) > kMostMembers) return false;
    if (other.has_head && (own.has_head || !step.is_elementwise())) return false;
    for (const Access& input : step.inputs) {
      const int maker = maker_[input.buffer];
      if (maker < 0 || place_[maker] != place) continue;
      if (!program_.covers(input) || input.dtype != program_.steps[maker].outputs[0].dtype) return false;
      if (step.is_elementwise() && !is_in_step(input, step.outputs[0])) return false;
    }
    return !overwrites_too_soon(own, other) && !overwrites_too_soon(other, own);
  }

  /// True if, run block by block, `writers` would change elements that `readers` have yet to read.
  bool overwrites_too_soon(const Group& writers, const Group& readers) const {
    for (const int writer : writers.members) {
      const Step& writing = program_.steps[writer];
      const int replaced = program_.buffers[writing.outputs[0].buffer].replaces;
      for (const int reader : replaced >= 0 ? readers.members : std::vector<int>()) {
        const Step& reading = program_.steps[reader];
        for (const Access& input : reading.inputs) {
          if (input.buffer != replaced) continue;
          if (!reading.is_elementwise() || !writing.is_elementwise() || !is_in_step(input, reading.outputs[0]) ||
              itemsize(input.dtype) != itemsize(writing.outputs[0].dtype)) {
            return true;
          }
        }
      }
    }
    return false;
  }

  void join(int index, int place) {
    Group& group = groups_[index];
    const Group other = std::exchange(groups_[place], {});
    for (const int member : other.members) place_[member] = index;
    group.members.insert(group.members.end(), other.members.begin(), other.members.end());
    group.has_head |= other.has_head;
  }

  Step fused_step(Group group, const std::vector<int>& reads) {
    // A head reads nothing that the group makes, so it can go first.
    std::ranges::sort(group.members, {}, [&](int member) { return is_head(program_.steps[member]) ? -1 : member; });
    Step fused{Step::Kind::Fused};
    for (const int member : group.members) fused.members.push_back(std::move(program_.steps[member]));
    std::unordered_map<int, int> reads_within;
    for (const Step& member : fused.members) {
      for_each_defined(member.inputs, [&](const Access& input) {
        const auto made_here = reads_within.find(input.buffer);
        made_here != reads_within.end() ? void(++made_here->second) : fused.inputs.push_back(input);
      });
      reads_within[member.outputs[0].buffer] = 0;
    }
    for (const Step& member : fused.members) {
      const Access& output = member.outputs[0];
      if (is_head(member) || reads[output.buffer] > reads_within[output.buffer]) fused.outputs.push_back(output);
    }
    return fused;
  }

  Program& program_;
  std::vector<Group> groups_;              // By the step in whose place the group runs.
  std::vector<int> maker_;                 // The step that last wrote each buffer.
  std::vector<std::vector<int>> readers_;  // By buffer.
  std::vector<int> place_;                 // Of each step's group.
};

class Lowering {
 public:
  explicit Lowering(const Step& fused) : fused_(fused) {}

  LoweredGroup run() {
    result_.group.count = fused_.members[0].outputs[0].numel();
    for (const Step& member : fused_.members) {
      if (member.is_elementwise()) add_member(member);
      if (const std::optional<int64_t> length = reduced_length(member)) {
        result_.group.reduction = {*reduction_kind_of(*member.op), made_.at(member.inputs[0].buffer), *length,
                                   address(member.outputs[0])};
      }
    }
    return std::move(result_);
  }

 private:
  using Kind = FusedValue::Kind;

  void add_member(const Step& member) {
    const Access& out = member.outputs[0];
    int value = 0;
    if (member.kind == Step::Kind::Copy) {
      value = add({.kind = Kind::Convert, .dtype = out.dtype, .operands = {read(member.inputs[0], out)}});
    } else {
      const bool is_predicate = member.formula->rule == PromotionRule::Predicate;
      FusedValue applied{.kind = Kind::Apply, .dtype = is_predicate ? DType::Bool : member.compute};
      applied.formula = member.formula;
      for (const Operand operand : member.formula->operands) applied.operands.push_back(read(member, operand));
      value = converted(add(std::move(applied)), out.dtype);
    }
    made_[out.buffer] = value;
    if (std::ranges::find(fused_.outputs, out) != fused_.outputs.end())
      result_.group.values[value].target = address(out);
  }

  int read(const Step& member, Operand operand) {
    const Parameter& parameter = member.parameters[operand.position];
    if (parameter.kind == Parameter::Kind::Tensor) {
      return converted(read(member.inputs[parameter.first], member.outputs[0]), member.compute);
    }
    if (parameter.kind == Parameter::Kind::Number) return add({Kind::Number, member.compute, parameter.first});
    return add({Kind::Number, member.compute, -1, operand_number(parameter.plain)});
  }

  int read(const Access& input, const Access& out) {
    if (const auto made = made_.find(input.buffer); made != made_.end()) return made->second;
    return add({.kind = Kind::Load, .dtype = input.dtype, .source = address(input), .layout = walk_of(input, out)});
  }

  int converted(int value, DType dtype) {
    if (result_.group.values[value].dtype == dtype) return value;
    return add({.kind = Kind::Convert, .dtype = dtype, .operands = {value}});
  }

  int add(FusedValue value) {
    result_.group.values.push_back(std::move(value));
    return static_cast<int>(result_.group.values.size()) - 1;
  }

  int address(const Access& access) {
    result_.addresses.push_back(access);
    return static_cast<int>(result_.addresses.size()) - 1;
  }

  const Step& fused_;
  LoweredGroup result_;
  std::unordered_map<int, int> made_;  // The value that each buffer has.
};

}  // namespace

Layout walk_of(const Access& input, const Access& output) {
  const Dims& sizes = output.layout.sizes;
  const Dims strides = broadcast_strides(input.layout, sizes);
  Dims order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](int64_t d) { return output.layout.strides[d]; });
  Layout walk;
  for (const int64_t d : order) {
    if (sizes[d] == 1) continue;
    if (walk.dim() > 0 && walk.strides.back() == strides[d] * sizes[d]) {
      walk.sizes.back() *= sizes[d];
      walk.strides.back() = strides[d];
    } else {
      walk.sizes.push_back(sizes[d]);
      walk.strides.push_back(strides[d]);
    }
  }
  return walk.dim() > 0 ? walk : Layout::packed({1});
}

bool is_in_step(const Access& input, const Access& output) {
  const Layout walk = walk_of(input, output);
  return input.layout.offset == 0 && walk.dim() == 1 && walk.strides[0] == 1;
}

void fuse_steps(Program& program) { Fuser(program).run(); }

LoweredGroup lower_group(const Step& fused) { return Lowering(fused).run(); }

}  // namespace rush::deferred
