// Runs backward on the calling thread. A pass keeps all its state to itself, so passes may nest and share nodes.
#include "rush/autograd/engine.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "rush/api/binary.h"
#include "rush/api/comparison.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/reductions.h"
#include "rush/api/views.h"
#include "rush/autograd/saved_tensor.h"
#include "rush/autograd/variable.h"
#include "rush/core/thread_state.h"
#include "rush/dispatch/call.h"
#include "rush/ops/recorder.h"

namespace rush {
namespace {

Tensor sum_to_sizes(const Tensor& gradient, IntSpan sizes) {
  const int64_t lead = gradient.dim() - sizes.size();
  Dims dims;
  for (int64_t d = 0; d < gradient.dim(); ++d) {
    if (d < lead || (sizes[d - lead] == 1 && gradient.size(d) != 1)) dims.push_back(d);
  }
  if (dims.size() == lead) return sum(gradient, OptionalIntSpan(dims));
  return view(sum(gradient, OptionalIntSpan(dims), true), sizes);
}

void add_gradient(Tensor& total, Tensor gradient) {
  if (!total.defined()) {
    total = std::move(gradient);
    return;
  }
  // Under vmap the other term may be a whole batch.
  const bool is_plain = !thread_state.grad_enabled && !total.is_python_subclass() && !gradient.is_python_subclass();
  const auto can_overwrite = [&](const Tensor& tensor) {
    return is_plain && tensor.is_contiguous() && is_sole_owner(tensor);
  };
  if (can_overwrite(gradient)) std::swap(total, gradient);
  if (can_overwrite(total)) {
    add_(total, gradient);
  } else {
    total = add(total, gradient);
  }
}

void apply_and_inspect(Node& node, TensorList& grads, Span<bool> wanted, TensorList& computed) {
  try {
    node.apply(grads, wanted, computed);
    const NoGrad no_grad;
    for (int64_t i = 0; anomaly_detection.checks_nan && i < computed.size(); ++i) {
      if (!wanted[i] || !computed[i].defined() || computed[i].is_meta()) continue;
      check(!is_nonzero(any(isnan(computed[i]))), "Function '{}' returned nan values in its {}th output.", node.name(),
            i);
    }
  } catch (const std::exception&) {
    const bool has_origin = node.hooks && !node.hooks->origin.empty();
    warn(format("Error detected in {}. {}{}", node.name(),
                has_origin ? "Traceback of forward call that caused the error:\n"
                           : "No forward pass information available: anomaly detection was off when it ran.",
                has_origin ? node.hooks->origin : ""));
    throw;
  }
}

/// The node that a pass starts from. Its edges lead to the outputs.
class Root final : public Node {
 public:
  Root(TensorSpan outputs, TensorSpan grads) {
    check(grads.empty() || grads.size() == outputs.size(), "got {} tensors and {} gradients", outputs.size(),
          grads.size());
    for (int64_t i = 0; i < outputs.size(); ++i) {
      const Tensor& output = outputs[i];
      check(static_cast<bool>(edges.emplace_back(gradient_edge(output)).node),
            "element {} of tensors does not require grad and does not have a grad_fn", i);
      grads_.push_back(grads.empty() || !grads[i].defined() ? implicit_gradient(output) : checked(grads[i], output, i));
    }
  }

  std::string name() const override { return "GraphRoot"; }
  void apply(TensorList& /*grads*/, Span<bool> /*wanted*/, TensorList& computed) override {
    computed = std::move(grads_);
  }

 private:
  static Tensor implicit_gradient(const Tensor& output) {
    check(output.numel() == 1, "grad can be implicitly created only for scalar outputs, but one has shape {}",
          output.sizes());
    check(output.is_floating_point(), "grad can be implicitly created only for real scalar outputs but got {}",
          traits(output.dtype()).name);
    if (is_seen_by_python({output})) {
      const SuppressLayers constant(keys::kDifferentiation);
      return ones_like(output, {}, MemoryFormat::Preserve);  // A subclass gets gradients of its own class.
    }
    return fill_(Tensor::allocate(output.sizes(), output.dtype(), output.device()), Scalar(1));
  }
  static const Tensor& checked(const Tensor& gradient, const Tensor& output, int64_t index) {
    check(gradient.sizes() == output.sizes(),
          "Mismatch in shape: grad_output[{0}] has a shape of torch.Size({1}) and output[{0}] has a shape of "
          "torch.Size({2}).",
          index, gradient.sizes(), output.sizes());
    check(gradient.is_complex() == output.is_complex(),
          "For complex Tensors, both grad_output and output are required to have the same dtype, but grad_output[{0}] "
          "is {1} and output[{0}] is {2}",
          index, gradient.dtype(), output.dtype());
    return gradient;
  }

  TensorList grads_;
};

class Pass;
constinit thread_local Pass* current_pass = nullptr;
constinit std::atomic<int64_t> next_pass_id = 0;

class Pass {
 public:
  Pass(TensorSpan outputs, TensorSpan grads, BackwardOptions options)
      : root_(make_ref<Root>(outputs, grads)), options_(options) {}

  /// Limits the pass to what leads to `inputs`. Their gradients are either accumulated or returned by run().
  void restrict_to(TensorSpan inputs, bool accumulates) {
    accumulates_ = accumulates;
    for (const Tensor& input : inputs) {
      check(input.defined() && input.requires_grad(), "One of the differentiated Tensors does not require grad");
      if (accumulates) retain_grad(input);
      targets_.push_back({gradient_edge(input)});
    }
  }

  TensorList run() {
    const ScopedValue<Pass*> current(current_pass, this);
    ThreadState state = thread_state;
    state.grad_enabled = options_.create_graph;
    state.suppressed &= keys::kForward | keys::kPython;
    const ScopedValue<ThreadState> restore(thread_state, state);
    discover();
    captured_.resize(targets_.size());
    ready_.push_back({0, 0});
    if (state.recorder != nullptr ||
        std::ranges::any_of(tasks_, [](const Task& task) { return task.node->is_deferred; })) {
      run_deferred(Phase::Backward, [this] { execute_all(); });
    } else {
      execute_all();
    }
    // NOLINTNEXTLINE(modernize-loop-convert): a callback may add others.
    for (size_t i = 0; i < callbacks.size(); ++i) std::function(std::move(callbacks[i]))();
    return std::move(captured_);
  }

  bool reaches(const Node& node) {
    const int32_t index = table_entry(&node);
    return index >= 0 && tasks_[index].is_reachable && is_wanted(tasks_[index]);
  }

  const int64_t id = next_pass_id++;
  Node* running = nullptr;
  std::vector<std::function<void()>> callbacks;

 private:
  struct Task {
    Node* node;
    int32_t first_link = 0;     // In links_, which has the task that each edge leads to, or -1.
    int32_t first_target = -1;  // In targets_.
    int32_t waiting_for = 0;
    bool leads_on = false;  // One of its edges leads to a wanted gradient.
    bool is_reachable = false;
    TensorList grads;
  };
  struct Target {
    Edge edge;
    int32_t next = -1;  // Another target on the same node.
  };

  bool is_wanted(const Task& task) const { return targets_.empty() || task.leads_on || task.first_target >= 0; }

  /// The place of `node` in an open-addressing table of task numbers.
  int32_t& table_entry(const Node* node) {
    const uint64_t hash = reinterpret_cast<uintptr_t>(node) * 0x9e3779b97f4a7c15;
    for (uint64_t i = hash >> 32;; ++i) {
      int32_t& entry = table_[static_cast<int64_t>(i) & (table_.size() - 1)];
      if (entry < 0 || tasks_[entry].node == node) return entry;
    }
  }

  /// The node's task, which is made if need be.
  int32_t task_of(Node* node) {
    if (2 * tasks_.size() >= table_.size()) {
      table_ = SmallVector<int32_t, 128>(std::max<int64_t>(4 * table_.size(), 128), -1);
      for (int32_t index = 0; index < tasks_.size(); ++index) table_entry(tasks_[index].node) = index;
    }
    int32_t& entry = table_entry(node);
    if (entry < 0) {
      entry = static_cast<int32_t>(tasks_.size());
      tasks_.push_back({node, static_cast<int32_t>(links_.size())});
      links_.resize(links_.size() + node->edges.size(), -1);
    }
    return entry;
  }

  /// Walks the graph depth first, counting each node's incoming edges and finding the nodes that matter.
  void discover() {
    task_of(root_.get());
    for (int32_t i = 0; i < targets_.size(); ++i) {
      Node* node = targets_[i].edge.node.get();
      if (node == nullptr) continue;
      const int32_t task = task_of(node);
      targets_[i].next = std::exchange(tasks_[task].first_target, i);
    }
    struct Frame {
      int32_t task;
      int32_t edge;
    };
    SmallVector<Frame, 64> stack = {{0, 0}};
    while (!stack.empty()) {
      const auto [parent, edge] = stack.back();
      const Node& node = *tasks_[parent].node;
      if (edge == node.edges.size()) {
        stack.pop_back();
        if (!stack.empty()) tasks_[stack.back().task].leads_on |= is_wanted(tasks_[parent]);
        continue;
      }
      ++stack.back().edge;
      if (!node.edges[edge].node) continue;
      const int32_t child = task_of(node.edges[edge].node.get());
      links_[tasks_[parent].first_link + edge] = child;
      if (tasks_[child].waiting_for++ == 0) {
        tasks_[child].is_reachable = true;
        stack.push_back({child, 0});
      } else {
        tasks_[parent].leads_on |= is_wanted(tasks_[child]);
      }
    }
  }

  static void retain(const Node& node, const TensorList& grads) {
    for (int64_t slot = 0; slot < node.hooks->slots.size(); ++slot) {
      TensorImpl* retainer = node.hooks->slots[slot].retainer;
      if (retainer == nullptr || !grads[slot].defined()) continue;
      const Tensor tensor{Ref(retainer)};
      const Tensor& before = grad_of(tensor);
      variable_of(tensor).grad =
          before.defined() ? add(before, grads[slot]) : clone(grads[slot], MemoryFormat::Contiguous);
    }
  }

  void execute_all() {
    while (!ready_.empty()) {
      std::pop_heap(ready_.begin(), ready_.end());
      const int32_t index = ready_.back().second;
      ready_.pop_back();
      host.check_interrupt();
      execute(tasks_[index]);
    }
  }

  void execute(Task& task) {
    Node& node = *(running = task.node);
    TensorList grads = std::move(task.grads);
    grads.resize(node.slots.size());
    node.call_tensor_hooks(grads);
    if (node.hooks) retain(node, grads);
    if (!accumulates_) {
      for (int32_t i = task.first_target; i >= 0; i = targets_[i].next) captured_[i] = grads[targets_[i].edge.slot];
    }
    if (!task.leads_on && !(accumulates_ && (targets_.empty() || node.edges.empty()))) return;

    const int32_t* links = links_.data() + task.first_link;
    SmallVector<bool, 8> wanted;
    for (int64_t edge = 0; edge < node.edges.size(); ++edge) {
      wanted.push_back(links[edge] >= 0 && is_wanted(tasks_[links[edge]]));
    }
    if (node.hooks) call_hooks(node.hooks->before, grads);
    TensorList computed(node.edges.size());
    if (anomaly_detection.describe_caller.load(std::memory_order_relaxed) == nullptr || &node == root_.get()) {
      node.apply(grads, wanted, computed);
    } else {
      apply_and_inspect(node, grads, wanted, computed);
    }
    if (!options_.retain_graph) node.release_saved();
    conform(node, wanted, computed);
    if (node.hooks) {
      call_hooks(node.hooks->after, computed, grads);
      conform(node, wanted, computed);
    }
    grads.clear();
    for (int64_t edge = 0; edge < node.edges.size(); ++edge) {
      if (wanted[edge]) deliver(links[edge], node.edges[edge].slot, std::move(computed[edge]));
    }
  }

  static void conform(const Node& node, Span<bool> wanted, TensorList& computed) {
    for (int64_t i = 0; i < computed.size(); ++i) {
      const Edge& edge = node.edges[i];
      if (!wanted[i] || !computed[i].defined()) continue;
      computed[i] = conform_gradient(std::move(computed[i]), edge.node->slots[edge.slot], node, i);
    }
  }

  void deliver(int32_t index, int64_t slot, Tensor gradient) {
    Task& task = tasks_[index];
    if (gradient.defined()) {
      task.grads.resize(task.node->slots.size());
      add_gradient(task.grads[slot], std::move(gradient));
    }
    if (--task.waiting_for > 0) return;
    ready_.push_back({task.node->sequence_number, index});
    std::push_heap(ready_.begin(), ready_.end());
  }

  Ref<Node> root_;  // Keeps the whole graph alive.
  BackwardOptions options_;
  bool accumulates_ = true;
  SmallVector<Target, 4> targets_;
  TensorList captured_;
  SmallVector<Task, 16> tasks_;
  SmallVector<int32_t, 64> links_;
  SmallVector<int32_t, 128> table_;
  SmallVector<std::pair<uint64_t, int32_t>, 8> ready_;
};

}  // namespace

Tensor conform_gradient(Tensor gradient, const GradientSpec& spec, const Node& source, int64_t edge) {
  if (gradient.sizes() != spec.sizes) {
    if (!can_broadcast_to(spec.sizes, gradient.sizes())) {
      fail("Function {} returned an invalid gradient at index {} - got {} but expected shape compatible with {}",
           source.name(), edge, gradient.sizes(), spec.sizes);
    }
    gradient = sum_to_sizes(gradient, spec.sizes);
  }
  if (gradient.dtype() != spec.dtype) {
    gradient = to(gradient.is_complex() && !is_complex(spec.dtype) ? real(gradient) : gradient, spec.dtype);
  }
  if (gradient.device() != spec.device) {
    check(gradient.dim() == 0, "Function {} returned an invalid gradient at index {} - expected device {} but got {}",
          source.name(), edge, spec.device, gradient.device());
    gradient = to(gradient, spec.device, spec.dtype);
  }
  return gradient;
}

void backward(TensorSpan outputs, TensorSpan grads, BackwardOptions options, TensorSpan inputs) {
  Pass pass(outputs, grads, options);
  pass.restrict_to(inputs, true);
  pass.run();
}

TensorList grad(TensorSpan outputs, TensorSpan inputs, TensorSpan grads, BackwardOptions options) {
  check(!inputs.empty(), "`inputs` argument to `grad()` cannot be empty.");
  Pass pass(outputs, grads, options);
  pass.restrict_to(inputs, false);
  return pass.run();
}

int64_t current_backward_id() { return current_pass != nullptr ? current_pass->id : -1; }

Node* current_node() { return current_pass != nullptr ? current_pass->running : nullptr; }

bool backward_reaches(const Node& node) {
  check(current_pass != nullptr, "_will_engine_execute_node should only be called during the backward pass");
  return current_pass->reaches(node);
}

void call_after_backward(std::function<void()> callback) {
  check(current_pass != nullptr, "Final callbacks can only be installed during backward pass.");
  current_pass->callbacks.push_back(std::move(callback));
}

}  // namespace rush
