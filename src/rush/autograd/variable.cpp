#include "rush/autograd/variable.h"

#include <mutex>

#include "rush/api/binary.h"
#include "rush/api/copies.h"
#include "rush/api/views.h"
#include "rush/autograd/views.h"
#include "rush/core/deferred_storage.h"
#include "rush/core/thread_state.h"
#include "rush/ops/autocast.h"

namespace rush {
namespace {

constinit const Tensor kNoGrad;
[[maybe_unused]] const auto registration = is_graph_leaf = is_leaf;

class AccumulateGrad final : public Node {
 public:
  explicit AccumulateGrad(const Tensor& leaf) : leaf_(leaf) {
    sequence_number = UINT64_MAX;  // The sooner a gradient is stored, the sooner its buffer is free.
    add_slot(&leaf.info());
  }

  const Tensor& leaf() const { return leaf_; }
  std::string name() const override { return "AccumulateGrad"; }

  void call_tensor_hooks(TensorList& grads) override {
    if (const auto& leaf_hooks = variable_of(leaf_).hooks) call_hooks(leaf_hooks->on_gradient, grads);
  }

  void apply(TensorList& grads, Span<bool> /*wanted*/, TensorList& /*computed*/) override {
    if (!grads[0].defined() || !leaf_.requires_grad()) return;
    check(!variable_of(leaf_).history.node, "leaf variable has been moved into the graph interior");
    {
      const std::unique_lock lock = take_turn();
      // A hook that runs afterwards sees the gradient too, and the second handle keeps the leaf from taking it over.
      const Tensor gradient = hooks ? grads[0] : std::move(grads[0]);
      accumulate_grad(leaf_, gradient);
    }
    if (const auto& leaf_hooks = variable_of(leaf_).hooks) {
      TensorList values = {leaf_};
      call_hooks(leaf_hooks->after_accumulation, values);
    }
  }

 private:
  /// Several threads may run backward into one leaf, and the one that is adding may need the host's lock to finish.
  std::unique_lock<std::mutex> take_turn() {
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) {
      const LongComputation waiting;
      lock.lock();
    }
    return lock;
  }

  void withdraw() noexcept override {
    Variable& variable = *find_variable(leaf_);
    if (variable.accumulator == this) variable.accumulator = nullptr;
  }

  Tensor leaf_;
  std::mutex mutex_;
};

/// Assigning to `.data` can change any of these while an earlier graph keeps the leaf's accumulator.
bool describes(const GradientSpec& spec, const Tensor& leaf) {
  return spec.sizes == leaf.sizes() && spec.dtype == leaf.dtype() && spec.device == leaf.device();
}

void stop_retaining(const Variable& variable) {
  if (variable.retains_grad && variable.history.node) {
    variable.history.node->hooks->slots[variable.history.slot].retainer = nullptr;
  }
}

/// A gradient has its tensor's strides if those are dense, so that an optimizer walks both alike.
Layout gradient_layout(const Tensor& tensor) {
  return tensor.is_contiguous() || !tensor.layout().is_dense() ? Layout::packed(tensor.sizes())
                                                               : tensor.layout().packed_alike();
}

bool has_layout(const Tensor& tensor, const Layout& layout) {
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    if (tensor.sizes()[d] > 1 && tensor.strides()[d] != layout.strides[d]) return false;
  }
  return true;
}

}  // namespace

Variable::~Variable() {
  stop_retaining(*this);
  if (!grad.defined() || find_variable(grad) == nullptr) return;
  // A gradient may have one of its own, and so on: such a chain is freed in a loop, not by recursion.
  static constinit thread_local TensorList* waiting = nullptr;
  if (waiting != nullptr) {
    waiting->push_back(std::move(grad));
    return;
  }
  TensorList gradients;
  const ScopedValue outermost(waiting, &gradients);
  grad = Tensor();
  while (!gradients.empty()) {
    const Tensor next = std::move(gradients.back());
    gradients.pop_back();
  }
}

Variable& variable_of(const Tensor& tensor) {
  if (tensor.impl()->autograd == nullptr) tensor.impl()->autograd = new Variable;
  return *find_variable(tensor);
}

const Edge& history_of(const Tensor& tensor) {
  static constinit const Edge kNoHistory;
  if (tensor.base().defined() && tensor.impl()->history_version != tensor.version()) rebuild_view_history(tensor);
  const Variable* variable = find_variable(tensor);
  return variable != nullptr ? variable->history : kNoHistory;
}

Edge gradient_edge(const Tensor& tensor) {
  if (!tensor.defined() || !tensor.requires_grad()) return {};
  if (const Edge& history = history_of(tensor); history.node) return history;
  if ((tensor.impl()->own_keys() & keys::kAutograd) == 0) return {};  // A view made under no_grad.
  Variable& variable = variable_of(tensor);
  if (variable.accumulator != nullptr && describes(variable.accumulator->slots[0], tensor)) {
    return {Ref<Node>(variable.accumulator)};
  }
  Ref<Node> accumulator = make_ref<AccumulateGrad>(tensor);
  variable.accumulator = accumulator.get();
  return {std::move(accumulator)};
}

Tensor accumulated_leaf(const Node& node) {
  const auto* accumulator = dynamic_cast<const AccumulateGrad*>(&node);
  return accumulator != nullptr ? accumulator->leaf() : Tensor();
}

const Tensor& set_requires_grad(const Tensor& tensor, bool required) {
  if (!is_leaf(tensor)) {
    check(required,
          "you can only change requires_grad flags of leaf variables. detach() gives a tensor that has no history");
    return tensor;
  }
  check(!required || is_floating_or_complex(tensor.dtype()),
        "Only Tensors of floating point and complex dtype can require gradients, but this one is {}",
        traits(tensor.dtype()).name);
  check(!required || !tensor.is_inference() || thread_state.inference_mode,
        "Setting requires_grad=True on inference tensor outside InferenceMode is not allowed.");
  tensor.impl()->set_key(keys::kAutograd, required);
  return tensor;
}

const Tensor& grad_of(const Tensor& tensor) {
  const Variable* variable = find_variable(tensor);
  return variable != nullptr ? variable->grad : kNoGrad;
}

void set_grad(const Tensor& tensor, Tensor gradient) {
  if (gradient.defined()) {
    check(!gradient.is_same(tensor), "can't assign Variable as its own grad");
    check(gradient.dtype() == tensor.dtype(),
          "attempting to assign a gradient with dtype '{}' to a tensor with dtype '{}'", gradient.dtype(),
          tensor.dtype());
    check(gradient.device() == tensor.device(),
          "attempting to assign a gradient with device type '{}' to a tensor with device type '{}'", gradient.device(),
          tensor.device());
    check(gradient.sizes() == tensor.sizes(), "attempting to assign a gradient of size '{}' to a tensor of size '{}'",
          gradient.sizes(), tensor.sizes());
  }
  variable_of(tensor).grad = std::move(gradient);
}

void accumulate_grad(const Tensor& tensor, const Tensor& gradient) {
  Variable& variable = variable_of(tensor);
  const bool records = thread_state.records_gradients();
  if (const Tensor total = variable.grad; total.defined()) {
    if (records || total.is_python_subclass()) {
      variable.grad = add(total, gradient);
    } else {
      add_(total, gradient);
    }
    return;
  }
  if (gradient.is_python_subclass()) {
    variable.grad = clone(gradient);
    return;
  }
  Layout layout = gradient.sizes() == tensor.sizes() ? gradient_layout(tensor) : Layout::packed(gradient.sizes());
  if (!records && is_sole_owner(gradient) && gradient.lazy_bits() == 0 && has_layout(gradient, layout)) {
    layout.offset = gradient.storage_offset();
    variable.grad = gradient.alias(std::move(layout));
  } else {
    variable.grad = copy_(Tensor::allocate(layout, gradient.dtype(), gradient.device()), gradient);
  }
}

void retain_grad(const Tensor& tensor) {
  check(tensor.requires_grad(), "can't retain_grad on Tensor that has requires_grad=False");
  const Edge& history = history_of(tensor);
  if (!history.node) return;
  history.node->slot_hooks(history.slot).retainer = tensor.impl();
  variable_of(tensor).retains_grad = true;
}

HookList& gradient_hooks(const Tensor& tensor) {
  check(tensor.requires_grad(), "cannot register a hook on a tensor that doesn't require gradient");
  if (const Edge& history = history_of(tensor); history.node)
    return history.node->slot_hooks(history.slot).tensor_hooks;
  auto& hooks = variable_of(tensor).hooks;
  if (!hooks) hooks = std::make_unique<LeafHooks>();
  return hooks->on_gradient;
}

HookList& accumulation_hooks(const Tensor& leaf) {
  check(is_leaf(leaf), "post accumulate grad hooks cannot be registered on non-leaf tensors");
  gradient_hooks(leaf);
  return variable_of(leaf).hooks->after_accumulation;
}

void set_history(const Tensor& tensor, Edge history) {
  Variable& variable = variable_of(tensor);
  if (variable.retains_grad) [[unlikely]] {
    stop_retaining(variable);
    if (history.node) history.node->slot_hooks(history.slot).retainer = tensor.impl();
    variable.retains_grad = static_cast<bool>(history.node);
  }
  tensor.impl()->set_key(keys::kAutograd, static_cast<bool>(history.node));
  tensor.impl()->history_version = tensor.version();
  variable.history = std::move(history);
}

void detach_in_place(const Tensor& tensor) {
  check(!tensor.base().defined(), "Can't detach views in-place. Use detach() instead.");
  set_history(tensor, {});
}

Tensor detached(const Tensor& tensor) {
  return tensor.is_python_subclass() ? detach(tensor) : tensor.alias(tensor.layout());
}

Tensor untracked_data(const Tensor& tensor) {
  Tensor data = detached(tensor);
  data.separate_version(0);
  data.impl()->is_inference &= thread_state.inference_mode;
  return data;
}

void set_data(const Tensor& tensor, const Tensor& data) {
  check(tensor.is_meta() == data.is_meta(),
        "Attempted to call `variable.set_data(tensor)`, but `variable` and `tensor` have incompatible tensor type: "
        "they are on {} and {}",
        tensor.device(), data.device());
  check(!tensor.requires_grad() || is_floating_or_complex(data.dtype()),
        "data set to a tensor that requires gradients must be floating point or complex dtype");
  // A view that moves to other memory is no longer a view.
  const Tensor base = data.storage() != tensor.storage() ? std::move(tensor.impl()->base) : Tensor();
  tensor.rebind(data.storage(), data.layout(), data.dtype(), data.lazy_bits());
  tensor.impl()->is_inference = data.is_inference();
}

bool is_sole_owner(const Tensor& tensor) {
  const Tensor& base = tensor.base();
  if ((tensor.keys() & (keys::kPython | keys::kForward)) != 0) return false;
  if (tensor.impl()->use_count() > 1 || (base.defined() && base.impl()->use_count() > 1)) return false;
  const int64_t users = tensor.storage()->use_count() - DeferredStorage::recordings(*tensor.storage());
  return users == (base.defined() ? 2 : 1) && tensor.storage()->is_resizable() &&
         tensor.is_inference() == thread_state.inference_mode;
}

}  // namespace rush
