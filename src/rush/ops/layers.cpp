// The two layers that keep aliasing honest for every operator: tracking and resolving.
#include "rush/api/copies.h"
#include "rush/core/deferred_storage.h"
#include "rush/core/thread_state.h"
#include "rush/dispatch/call.h"
#include "rush/ops/view_layouts.h"

namespace rush {
namespace {

ViewOrigin origin_of_view(const Tensor& parent, bool is_one_of_several) {
  if (thread_state.inference_mode) return ViewOrigin::InferenceMode;
  if (!thread_state.grad_enabled) return ViewOrigin::NoGrad;
  return is_one_of_several ? ViewOrigin::MultipleOutputs : parent.impl()->view_origin;
}

[[gnu::always_inline]] inline void link_view(const Tensor& view, const Tensor& parent, ViewOrigin origin) {
  if (parent.is_inference()) return;
  TensorImpl& impl = *view.impl();
  impl.base = parent.base().defined() ? parent.base() : parent;
  if (parent.is_python_subclass()) impl.own_version = parent.impl()->own_version;  // It may wrap other memory.
  impl.view_origin = origin;
  impl.history_version = view.version();
}

void link_views(const Operator& op, const Tensor& parent, TensorList& views) {
  const ViewOrigin origin = origin_of_view(parent, op.return_type != ReturnType::Tensor);
  for (Tensor& view : views) {
    if (view.is_same(parent)) view = parent.alias(parent.layout());
    link_view(view, parent, origin);
  }
}

/// Autograd follows a write through a view by its layout, which a wrapper subclass need not have passed on. So its
/// views get the layouts that a plain tensor's would have.
[[gnu::noinline]] void lay_out_wrapper_views(const Operator& op, const Value* arguments, const TensorList& views) {
  const Tensor& parent = arguments[0].tensor();
  const SuppressLayers unseen(keys::kAboveKernels | keys::kPython);
  Results expected;
  try {
    const Tensor model = Tensor::allocate(parent.layout(), parent.dtype(), kMeta);
    EditedArguments on_meta(op, arguments);
    on_meta.replace(0, 0, model.alias(parent.layout(), parent.dtype(), parent.lazy_bits()));
    redispatch(op, 0, on_meta.values(), expected);
  } catch (const Error&) {
    expected.tensors.clear();
  }
  for (int64_t i = 0; i < views.size(); ++i) {
    const Tensor& view = views[i];
    if (!view.is_python_subclass() || view.storage()->nbytes() > 0) continue;
    if (i < expected.tensors.size() && expected.tensors[i].sizes() == view.sizes()) {
      view.rebind(view.storage(), expected.tensors[i].layout(), view.dtype(), view.lazy_bits());
    } else {
      view.impl()->view_origin = ViewOrigin::CustomFunction;
    }
  }
}

/// Links each view to its base, and counts each write.
void tracking_layer(const Operator& op, KeySet remaining, const Value* arguments, Results& results) {
  if (op.is_view) {
    redispatch(op, remaining, arguments, results);
    link_views(op, arguments[0].tensor(), results.tensors);
    if (arguments[0].tensor().is_python_subclass()) lay_out_wrapper_views(op, arguments, results.tensors);
    return;
  }
  for_each_tensor(op.versioned_arguments, arguments, [](const Tensor& tensor) {
    check(!tensor.is_inference() || thread_state.inference_mode,
          "Inplace update to inference tensor outside InferenceMode is not allowed. clone() gives a normal tensor");
  });
  const SuppressLayers opaque;
  redispatch(op, remaining, arguments, results);
  for_each_tensor(op.versioned_arguments, arguments, [](const Tensor& tensor) {
    tensor.bump_version();
    // A write through `.data` leaves the storage's version alone. Another thread may have packed the bytes halfway.
    if (tensor.impl()->own_version) DeferredStorage::count_write(*tensor.storage());
  });
}

/// Copies the tensors whose form the kernel does not accept, and copies back those that it writes.
void resolving_layer(const Operator& op, KeySet remaining, const Value* arguments, Results& results) {
  const SuppressLayers opaque;
  EditedArguments resolved(op, arguments);
  resolved.convert(op.tensor_arguments, [&](const Tensor& tensor) {
    return (tensor.keys() & op.layers & keys::kUnresolved) != 0 ? clone(tensor) : Tensor();
  });
  redispatch(op, remaining & ~keys::kUnresolved, resolved.values(), results);
  for_each_argument(op.written_arguments, [&](int position) {
    const TensorSpan originals = arguments[position].tensors();
    for (int64_t i = 0; i < originals.size(); ++i) {
      const Tensor& written = resolved.values()[position].tensors()[i];
      if (written.is_same(originals[i])) continue;
      if (written.sizes() != originals[i].sizes()) originals[i].resize(written.layout());
      copy_(originals[i], written);
    }
  });
}

const RegisterLayer tracking(keys::kTracking, tracking_layer);
const RegisterLayer resolving(keys::kUnresolved, resolving_layer);

}  // namespace

bool has_plain_views(const Tensor& tensor) {
  const ThreadState& state = thread_state;
  const KeySet found = tensor.keys() | state.forced | globally_forced_keys.load(std::memory_order_relaxed);
  const KeySet harmless = keys::kBackends | keys::kUnresolved | (state.grad_enabled ? 0 : keys::kAutograd);
  return (found & ~harmless) == 0 && state.suppressed == 0;
}

Tensor plain_view(const Tensor& parent, Layout layout) {
  Tensor view = parent.alias(std::move(layout));
  link_view(view, parent, origin_of_view(parent, false));
  return view;
}

}  // namespace rush
