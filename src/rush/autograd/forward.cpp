// No operator has a forward formula. Backward computes u -> J^T u with operators, which is linear in u, so
// differentiating that with respect to u gives t -> J t.
#include "rush/autograd/forward.h"

#include <mutex>
#include <vector>

#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/views.h"
#include "rush/autograd/engine.h"
#include "rush/autograd/saved_tensor.h"
#include "rush/autograd/variable.h"
#include "rush/autograd/views.h"
#include "rush/core/thread_state.h"
#include "rush/dispatch/call.h"
#include "rush/ops/targets.h"

namespace rush {
namespace {

struct Level {
  std::atomic<bool> is_active = false;
  std::atomic<int64_t> number = 0;
  std::mutex mutex;
  std::vector<std::weak_ptr<TangentSlot>> slots;
};
constinit Level level;

const Tensor& root_of(const Tensor& tensor) { return tensor.base().defined() ? tensor.base() : tensor; }

bool has_tangent(const Tensor& tensor) {
  const Variable* variable = find_variable(root_of(tensor));
  return variable != nullptr && variable->tangent && variable->tangent->tangent.defined();
}

void attach_slot(const Tensor& tensor, std::shared_ptr<TangentSlot> slot) {
  variable_of(tensor).tangent = std::move(slot);
  tensor.impl()->set_key(keys::kForward, true);
}

std::shared_ptr<TangentSlot> slot_of(const Tensor& root) {
  if (const auto& slot = variable_of(root).tangent; slot && slot->level == level.number) return slot;
  auto slot = std::make_shared<TangentSlot>();
  slot->level = level.number;
  attach_slot(root, slot);
  const std::lock_guard lock(level.mutex);
  if (level.slots.size() == level.slots.capacity())
    std::erase_if(level.slots, [](auto& each) { return each.expired(); });
  level.slots.push_back(slot);
  return slot;
}

/// A tensor that is no view, though it shares the memory and the history of `tensor`.
Tensor unlinked_alias(const Tensor& tensor) {
  const SuppressLayers unlinked(keys::kTracking | keys::kForward);
  return alias(tensor);
}

bool is_laid_out_alike(const Tensor& tangent, const Tensor& primal) {
  return tangent.strides() == primal.strides() && tangent.dtype() == primal.dtype() &&
         tangent.lazy_bits() == primal.lazy_bits();
}

/// Runs an operator on stand-ins for its dual arguments, and finds the tangents of its outputs.
class Linearization {
 public:
  Linearization(const Operator& op, const Value* arguments) : stand_ins_(op, arguments) {
    const bool records = thread_state.records_gradients();
    const GradMode recording(true);
    stand_ins_.convert(op.tensor_arguments, [&](const Tensor& input) {
      const bool has_history = records && input.requires_grad();
      keeps_graph_ |= has_history;
      Tensor tangent = tangent_of(input);
      if (input.is_inference() && !tangent.defined()) return clone(input);  // It could not be saved.
      if (!tangent.defined()) return has_history || !input.requires_grad() ? Tensor() : detached(input);
      keeps_tangent_graph_ |= records && tangent.requires_grad();
      tangents_.push_back(std::move(tangent));
      // It keeps its tangent, for a backward pass that is itself differentiated forwards.
      return inputs_.emplace_back(has_history ? alias(input) : set_requires_grad(detached_with_tangent(input)));
    });
  }

  /// The outputs are to keep their history, since the program is recording too.
  bool keeps_graph() const { return keeps_graph_; }
  EditedArguments& stand_ins() { return stand_ins_; }

  /// One for each output; undefined where it has no gradient.
  TensorList push_forward(TensorSpan outputs) const {
    TensorList differentiable;
    TensorList weights;
    for (const Tensor& output : outputs) {
      if (!output.defined() || !output.requires_grad()) continue;
      differentiable.push_back(output);
      weights.push_back(set_requires_grad(zeros(output.sizes(), output.options())));
    }
    TensorList pulled_back;
    TensorList directions;
    const TensorList gradients = weights.empty() ? TensorList() : grad(differentiable, inputs_, weights, {true, true});
    for (int64_t i = 0; i < gradients.size(); ++i) {
      if (!gradients[i].defined() || !gradients[i].requires_grad()) continue;
      pulled_back.push_back(gradients[i]);
      directions.push_back(tangents_[i]);
    }
    const TensorList pushed =
        pulled_back.empty() ? TensorList(weights.size())
                            : grad(pulled_back, weights, directions, {true, keeps_graph_ || keeps_tangent_graph_});
    TensorList result(outputs.size());
    for (int64_t i = 0, next = 0; i < outputs.size(); ++i) {
      if (!outputs[i].defined() || !outputs[i].requires_grad()) continue;
      const Tensor& tangent = pushed[next++];
      // A pass may hand back the very tensor that it was given, and tangents are written in place.
      const GradMode as_the_pass(keeps_graph_ || keeps_tangent_graph_);
      result[i] = tangent.defined() ? clone(tangent) : zeros(outputs[i].sizes(), outputs[i].options());
    }
    return result;
  }

 private:
  EditedArguments stand_ins_;
  TensorList inputs_;
  TensorList tangents_;
  bool keeps_graph_ = false;
  bool keeps_tangent_graph_ = false;
};

/// Computes the new value aside, where backward may keep what it needs, and then overwrites `self` and its tangent.
void differentiate_write(const Operator& op, const Tensor& self, Linearization& linearization) {
  EditedArguments& stand_ins = linearization.stand_ins();
  Results computed;
  {
    const GradMode recording(true);
    stand_ins.convert(op.tensor_arguments, [&](const Tensor& input) {
      if (input.storage() != self.storage()) return Tensor();
      Tensor copy = clone(input);
      if (const Tensor tangent = tangent_of(input); tangent.defined()) set_tangent(copy, clone(tangent));
      return copy;
    });
    call(op.origin != nullptr ? *op.origin : op, stand_ins.values(), computed);
  }
  const Tensor written = op.origin != nullptr ? computed.tensors[0] : stand_ins.values()[0].tensor();
  check_target(op, self, written.sizes(), written.dtype());
  const Tensor tangent = linearization.push_forward({written})[0];
  if (tangent.defined() && op.origin != nullptr) set_tangent(written, clone(tangent));
  copy_(self, linearization.keeps_graph() ? written : detached(written));
  if (is_floating_or_complex(self.dtype())) set_tangent(self, tangent);
}

void forward_layer(const Operator& op, KeySet remaining, const Value* arguments, Results& results) {
  const SuppressLayers differentiated_here(keys::kForward);
  bool has_tangents = false;
  for_each_tensor(op.tensor_arguments, arguments, [&](const Tensor& input) { has_tangents |= has_tangent(input); });
  if (!has_tangents) return redispatch(op, remaining, arguments, results);
  // What is saved is read again at once, which for a checkpoint would mean running it within itself.
  const ScopedValue<SavedTensorHooks*> unpacked(saved_tensor_hooks, nullptr);
  Linearization linearization(op, arguments);
  check<ErrorKind::NotImplemented>(
      op.variant == Variant::Functional || (op.variant == Variant::InPlace && arguments[0].is_tensor()),
      "Trying to use forward AD with {} that does not support it because it is an out= function", op.name);
  if (op.variant == Variant::InPlace) {
    const Tensor& self = arguments[0].tensor();
    if (op.origin == nullptr || !op.origin->is_view) return differentiate_write(op, self, linearization);
    // Only the layout changes, and tangent_of() goes by the layout.
    return redispatch(op, remaining, arguments, results);
  }
  {
    const GradMode recording(true);
    call(op, linearization.stand_ins().values(), results);
  }
  const TensorList tangents = linearization.push_forward(results.tensors);
  for (int64_t i = 0; i < tangents.size(); ++i) {
    if (!tangents[i].defined()) continue;
    if (!linearization.keeps_graph()) results.tensors[i] = detached(results.tensors[i]);
    set_tangent(results.tensors[i], tangents[i]);
  }
}

const RegisterLayer forward(keys::kForward, forward_layer);

}  // namespace

void enter_dual_level() {
  check(!level.is_active.exchange(true), "Nested forward mode AD is not supported at the moment");
  ++level.number;
}

void exit_dual_level() {
  check(level.is_active.exchange(false), "Trying to exit a forward AD level, but none was entered");
  std::unique_lock lock(level.mutex);
  const auto slots = std::exchange(level.slots, {});
  lock.unlock();
  for (const auto& each : slots) {
    if (const auto slot = each.lock()) slot->tangent = {};
  }
}

bool is_in_dual_level() { return level.is_active; }

Tensor make_dual(const Tensor& primal, const Tensor& tangent) {
  check(is_in_dual_level(),
        "Trying to create a dual Tensor for forward AD but no level exists, make sure to enter_dual_level() first.");
  check(
      !tangent_of(primal).defined(),
      "Making a dual Tensor based on a Tensor that already has a forward gradient at the same level is not supported.");
  check(!tangent_of(tangent).defined(),
        "Setting a forward grad that itself has a forward gradient at the same level is not supported.");
  // Elements that share memory may still move apart.
  Tensor dual = primal.layout().repeats_elements() ? clone(primal) : unlinked_alias(primal);
  set_tangent(dual, tangent);
  return dual;
}

Tensor primal_of(const Tensor& dual) { return tangent_of(dual).defined() ? unlinked_alias(dual) : dual; }

Tensor tangent_of(const Tensor& tensor) {
  if (!has_tangent(tensor)) return {};
  const Variable* variable = find_variable(root_of(tensor));
  const Tensor whole = variable->tangent->tangent;
  const int64_t primal_offset = variable->tangent->primal_offset;
  if (is_laid_out_alike(whole, tensor) && whole.sizes() == tensor.sizes() && tensor.storage_offset() == primal_offset) {
    return whole;
  }
  return replay_view(whole, tensor.info(), whole.storage_offset() - primal_offset);
}

void set_tangent(const Tensor& tensor, const Tensor& tangent) {
  check(!tangent.defined() || tangent.sizes() == tensor.sizes(),
        "Trying to set a forward gradient that has a different size than that of the original Tensor, {} and {}",
        tangent.defined() ? tangent.sizes() : IntSpan(), tensor.sizes());
  const SuppressLayers untracked(keys::kForward);
  const Tensor& root = root_of(tensor);
  const std::shared_ptr<TangentSlot> slot = slot_of(root);
  if (!slot->tangent.defined()) {
    const bool can_keep = root.is_same(tensor) && tangent.defined() && is_laid_out_alike(tangent, tensor);
    slot->primal_offset = root.storage_offset();
    slot->tangent = can_keep ? tangent : zero_(allocate_alike(root.info()));
    if (can_keep) return;
  }
  const Tensor target = tangent_of(tensor);
  if (tangent.defined()) {
    copy_(target, tangent);
  } else {
    zero_(target);
  }
}

Tensor detached_with_tangent(const Tensor& tensor) {
  Tensor result = detached(tensor);
  if (is_in_dual_level()) attach_slot(result, slot_of(root_of(tensor)));
  return result;
}

}  // namespace rush
