#include "rush/autograd/views.h"

#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/views.h"
#include "rush/autograd/engine.h"
#include "rush/autograd/variable.h"
#include "rush/core/thread_state.h"

namespace rush {
namespace {

Tensor toggle_lazy_bits(Tensor tensor, KeySet bits) {
  if ((bits & keys::kConjugate) != 0) tensor = _conj(tensor);
  return (bits & keys::kNegative) != 0 ? _neg_view(tensor) : tensor;
}

/// The history of a base after a write through one of its views. Only the view's part of the gradient goes through
/// the node of the write; the rest passes unchanged.
class CopySlices final : public Node {
 public:
  CopySlices(const Tensor& view, Edge write, int64_t written_edge)
      : base_(view.base().info()), view_(view.info()), write_(std::move(write)), written_edge_(written_edge) {
    edges = write_.node->edges;
    edges[written_edge] = gradient_edge(view.base());
    add_slot(&base_);
  }

  std::string name() const override { return "CopySlices"; }

  void apply(TensorList& grads, Span<bool> wanted, TensorList& computed) override {
    if (!grads[0].defined()) return;
    const Tensor whole = copy_(buffer_for(grads[0]), grads[0]);
    const Tensor part = replay_view(whole, view_, whole.storage_offset() - base_.storage_offset());

    TensorList part_grads(write_.node->slots.size());
    part_grads[write_.slot] = clone(part, MemoryFormat::Contiguous);
    write_.node->apply(part_grads, wanted, computed);
    if (!wanted[written_edge_]) return;
    Tensor& overwritten = computed[written_edge_];
    if (overwritten.defined()) {
      copy_(part, conform_gradient(std::move(overwritten), write_.node->slots[write_.slot], *this, written_edge_));
    } else {
      zero_(part);
    }
    overwritten = resolve_neg(resolve_conj(whole));
  }

  // A graph of this node's backward may lead to the write's node directly.
  void release_saved() override {
    if (write_.node->use_count() == 1) write_.node->release_saved();
  }

 private:
  /// Under vmap the gradient is a whole batch, and only an operator on it can make room for that.
  Tensor buffer_for(const Tensor& grad) const {
    if (!grad.is_python_subclass()) return allocate_alike(base_);
    return toggle_lazy_bits(new_empty_strided(grad, base_.sizes(), base_.strides()), base_.lazy_bits());
  }

  TensorInfo base_;
  TensorInfo view_;
  Edge write_;
  int64_t written_edge_;
};

/// A base that was rebound to other memory says nothing about the view any more. Wrappers never share a storage.
bool has_lost_base(const Tensor& view) {
  return view.base().storage() != view.storage() && !view.base().is_python_subclass();
}

void check_origin(const Tensor& view, const char* change) {
  const ViewOrigin origin = view.impl()->view_origin;
  if (origin == ViewOrigin::Ordinary) return;
  if (origin == ViewOrigin::NoGrad || origin == ViewOrigin::InferenceMode) {
    fail("A view was created in {} mode and {} modified inplace {}. Take the view and write to it in the same mode",
         origin == ViewOrigin::NoGrad ? "no_grad" : "inference", change,
         origin == ViewOrigin::NoGrad ? "with grad mode enabled" : "in normal mode");
  }
  const Variable* variable = find_variable(view);
  const std::string subject = variable != nullptr && variable->history.node
                                  ? format("Output {} of {}", variable->history.slot, variable->history.node->name())
                                  : "This tensor";
  fail("{} is a view and {} modified inplace. {}; clone() it first", subject, change,
       origin == ViewOrigin::MultipleOutputs
           ? "This view is the output of a function that returns multiple views"
           : "This view was created inside a custom Function, whose backward the write would bypass");
}

}  // namespace

Tensor replay_view(const Tensor& base, const TensorInfo& view, int64_t shift) {
  Tensor stored = toggle_lazy_bits(base, base.lazy_bits());
  Layout layout = view.layout();
  const bool joins_parts = view.is_complex() && !base.is_complex();
  if (base.is_complex() && !view.is_complex()) {
    stored = view_as_real(stored);
    shift *= 2;
  } else if (joins_parts) {
    for (int64_t& stride : layout.strides) stride *= 2;
    layout.offset *= 2;
    layout.sizes.push_back(2);
    layout.strides.push_back(1);
  }
  const Tensor part = as_strided(stored, layout.sizes, layout.strides, layout.offset + shift);
  return toggle_lazy_bits(joins_parts ? view_as_complex(part) : part, view.lazy_bits());
}

Tensor allocate_alike(const TensorInfo& model) {
  Layout layout = model.layout();
  // An even offset stays even, which a complex view of real numbers needs.
  layout.offset -= layout.extent().begin & ~int64_t{1};
  return Tensor::allocate(layout, model.dtype(), model.device()).alias(layout, model.dtype(), model.lazy_bits());
}

void check_in_place(const Tensor& tensor) {
  if (const Tensor& base = tensor.base(); base.defined()) {
    check_origin(tensor, "is being");
    check(!tensor.requires_grad() || !is_leaf(base),
          "a view of a leaf Variable that requires grad is being used in an in-place operation.");
  }
  check(!tensor.requires_grad() || !is_leaf(tensor),
        "a leaf Variable that requires grad is being used in an in-place operation.");
}

void rebase_history(const Tensor& tensor, Edge history, int64_t written_edge) {
  if (tensor.base().defined() && has_lost_base(tensor)) tensor.impl()->base = {};
  if (!tensor.base().defined()) return set_history(tensor, std::move(history));
  set_history(tensor.base(), {make_ref<CopySlices>(tensor, std::move(history), written_edge)});
  tensor.impl()->history_version = tensor.version() - 1;
  if (const Variable* variable = find_variable(tensor); variable != nullptr && variable->retains_grad) {
    rebuild_view_history(tensor);
  }
}

void rebuild_view_history(const Tensor& view) {
  const Tensor& base = view.base();
  if (!base.requires_grad() || has_lost_base(view)) return;
  check_origin(view, "its base or another view of its base has been");
  const ScopedValue<ThreadState> recording(thread_state, {.suppressed = keys::kPython});
  Tensor source = base;
  if (base.is_python_subclass()) {  // It may have no memory to take a view of.
    source = allocate_alike(base.info());
    set_history(source, gradient_edge(base));
  }
  const Tensor replayed = replay_view(source, view.info(), source.storage_offset() - base.storage_offset());
  set_history(view, history_of(replayed));
}

}  // namespace rush
