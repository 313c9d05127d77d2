#include "rush/graph/deferred/plan.h"

#include <algorithm>

#include "rush/core/deferred_storage.h"

namespace rush::deferred {
namespace {

std::string name_of(const Step& step) {
  if (step.kind == Step::Kind::Copy) return "copy";
  if (step.kind == Step::Kind::Convolution) return step.inputs.size() > 3 ? "convolution * batch_norm" : "convolution";
  if (step.kind != Step::Kind::Fused) return step.op->name;
  std::string name;
  for (const Step& member : step.members) name += (name.empty() ? "" : " + ") + name_of(member);
  return name;
}

std::string describe(const Program& program, const Step& step) {
  std::string line = name_of(step) + " ->";
  for_each_defined(step.outputs, [&](const Access& output) {
    const int next = program.buffers[output.buffer].becomes;
    if (next >= 0 && std::ranges::find(step.outputs, next, &Access::buffer) != step.outputs.end()) return;
    const bool is_channels_last = !output.layout.is_contiguous() && output.layout.dim() == 4 &&
                                  output.layout.is_contiguous(MemoryFormat::ChannelsLast);
    line += format(" {}{}{}", output.dtype, IntSpan(output.layout.sizes), is_channels_last ? " channels-last" : "");
  });
  return line + "\n";
}

/// A GPU writes some megabytes in the time that the host takes to launch a kernel.
bool is_bound_by_launches(const Program& program) {
  constexpr int64_t kFewestSteps = 3;
  constexpr int64_t kMostBytesPerStep = 8 << 20;
  int64_t written = 0;
  for (const Step& step : program.steps) {
    for_each_defined(step.outputs, [&](const Access& output) { written += output.numel() * itemsize(output.dtype); });
  }
  return std::ssize(program.steps) >= kFewestSteps && written <= kMostBytesPerStep * std::ssize(program.steps);
}

void optimise(Program& program) {
  merge_common_steps(program);
  remove_dead_steps(program);
  if (program.device.is_cpu()) {
    find_weighted_steps(program);
    choose_layouts(program);
    remove_dead_steps(program);
  }
  fuse_steps(program);
  write_in_place(program);
}

}  // namespace

Plan::Plan(Program program) : device_(program.device) {
  optimise(program);
  const MemoryPlan memory = plan_memory(program);
  arena_bytes_ = memory.arena_bytes;
  stages_.resize(program.steps.size());

  std::vector<Storage> stand_ins(program.buffers.size());
  for (int index = 0; index < std::ssize(stand_ins); ++index) {
    const Buffer& buffer = program.buffers[index];
    const Lifetime& lifetime = memory.lifetimes[index];
    if (lifetime.first_step < 0 || buffer.becomes >= 0) continue;
    stand_ins[index] = StorageImpl::adopt(nullptr, buffer.nbytes, nullptr, nullptr, buffer.device);
    stages_[lifetime.first_step].placements.push_back({stand_ins[index], buffer.home, lifetime.offset});
    if (buffer.is_constant) stages_[lifetime.last_step].spent_slots.push_back(buffer.home);
  }
  for (int index = 0; index < std::ssize(stand_ins); ++index) stand_ins[index] = stand_ins[program.owner_of(index)];

  for (size_t index = 0; index < stages_.size(); ++index) {
    stages_[index].action = make_action(program, program.steps[index], stand_ins);
    description += describe(program, program.steps[index]);
  }
  description += format("temporaries: {} bytes\n", arena_bytes_);
  if (!device_.is_cpu() && is_bound_by_launches(program)) replayer_ = GpuExecutor::get().make_replayer();
}

void Plan::place(const Stage& stage, const Recording& recording, char* temporaries) {
  for (const Placement& placement : stage.placements) {
    char* memory = temporaries + placement.offset;
    if (placement.home >= 0) {
      StorageImpl& home = *recording.slots[placement.home].storage;
      DeferredStorage::restore_memory(home);
      memory = DeferredStorage::memory(home);
    }
    DeferredStorage::point_at(*placement.stand_in, memory);
  }
}

/// So backward frees the saved tensors as it goes, as it does without a recording.
void Plan::release(const Stage& stage, const Recording& recording) {
  for (const int slot : stage.spent_slots) {
    StorageImpl& spent = *recording.slots[slot].storage;
    if (spent.use_count() == 1) DeferredStorage::drop_memory(spent);
  }
}

void Plan::replay(const Recording& recording, char* temporaries) {
  std::vector<int64_t> key;
  for (const Stage& stage : stages_) {
    place(stage, recording, temporaries);
    for (const Placement& placement : stage.placements)
      key.push_back(static_cast<int64_t>(placement.stand_in->address()));
  }
  for (const Scalar& number : recording.numbers) {
    key.push_back(static_cast<int64_t>(number.kind()));
    key.push_back(bits_of(number));
  }
  replayer_->run(key, [&] {
    for (const Stage& stage : stages_) stage.action->run(recording);
  });
  for (const Stage& stage : stages_) release(stage, recording);
}

void Plan::run(const Recording& recording) {
  const Storage arena = StorageImpl::create(arena_bytes_, device_);
  if (replayer_) return replay(recording, arena->write());
  for (const Stage& stage : stages_) {
    place(stage, recording, arena->write());
    stage.action->run(recording);
    release(stage, recording);
  }
}

}  // namespace rush::deferred
