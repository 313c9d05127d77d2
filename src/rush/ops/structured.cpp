#include "rush/ops/structured.h"

#include "rush/api/copies.h"
#include "rush/api/reductions.h"
#include "rush/core/thread_state.h"
#include "rush/dispatch/call.h"
#include "rush/ops/promotion.h"
#include "rush/ops/recorder.h"
#include "rush/ops/targets.h"

namespace rush {
namespace {

using Specs = SmallVector<TensorSpec, 3>;

bool is_narrow(DType dtype) { return is_half(real_dtype(dtype)); }

uint32_t input_arguments(const Operator& op) {
  return op.variant == Variant::Out ? op.tensor_arguments & ~op.versioned_arguments : op.tensor_arguments;
}

/// The first tensor among the inputs, which decides the dtype check; null in a factory.
const Tensor* leading_tensor(const Operator& op, const Value* arguments) {
  const uint32_t inputs = input_arguments(op);
  const TensorSpan tensors = inputs != 0 ? arguments[__builtin_ctz(inputs)].tensors() : TensorSpan();
  return !tensors.empty() && tensors[0].defined() ? tensors.data() : nullptr;
}

/// Optional tensors, such as weights and masks, have no say.
DType promoted_dtype(const Operator& op, const Value* arguments) {
  Promotion promotion;
  for_each_argument(input_arguments(op), [&](int position) {
    if (op.arguments[position].is_optional) return;
    for (const Tensor& tensor : arguments[position].tensors()) {
      if (tensor.defined()) promotion.add(tensor);
    }
  });
  return promotion.result();
}

void check_dtype(const Operator& op, DType dtype) {
  if (!op.structured->dtypes.contains(dtype)) fail_for_dtype(op.name, dtype);
}

bool must_convert(const Structured& entry, int position, const Tensor& tensor) {
  return (entry.widens && is_narrow(tensor.dtype())) ||
         (((entry.contiguous >> position) & 1U) != 0 && !tensor.is_contiguous());
}

/// The arguments in the layouts and dtypes that the kernel asked for.
class PreparedArguments {
 public:
  PreparedArguments(const Operator& op, const Value* arguments, uint32_t inputs) : op_(op), originals_(arguments) {
    const Structured& entry = *op.structured;
    for_each_argument(entry.widens ? inputs : inputs & entry.contiguous, [&](int position) {
      const TensorSpan tensors = arguments[position].tensors();
      for (int64_t i = 0; i < tensors.size(); ++i) {
        if (tensors[i].defined() && must_convert(entry, position, tensors[i])) convert(position, i, tensors[i]);
      }
    });
  }

  const Value* values() const { return edited_ ? edited_->values() : originals_; }
  /// The half-precision dtype that the inputs were widened from.
  std::optional<DType> narrow_dtype() const { return narrow_dtype_; }

  void copy_back(uint32_t written) const {
    if (!edited_) return;
    for_each_argument(written, [&](int position) {
      const TensorSpan originals = originals_[position].tensors();
      for (int64_t i = 0; i < originals.size(); ++i) {
        const Tensor& used = values()[position].tensors()[i];
        if (used.is_same(originals[i])) continue;
        // Broadcast running statistics cannot be written, but are fine in a mode that only reads them.
        if (!originals[i].layout().repeats_elements() || !equal(originals[i], used)) copy_(originals[i], used);
      }
    });
  }

 private:
  void convert(int position, int64_t index, const Tensor& tensor) {
    if (!edited_) edited_.emplace(op_, originals_);
    const bool widens = op_.structured->widens && is_narrow(tensor.dtype());
    const bool packs = ((op_.structured->contiguous >> position) & 1U) != 0;
    if (widens && !narrow_dtype_) narrow_dtype_ = real_dtype(tensor.dtype());
    edited_->replace(position, index,
                     _to_copy(tensor, widens ? compute_dtype(tensor.dtype()) : tensor.dtype(), false,
                              packs ? MemoryFormat::Contiguous : MemoryFormat::Preserve));
  }

  const Operator& op_;
  const Value* originals_;
  std::optional<EditedArguments> edited_;
  std::optional<DType> narrow_dtype_;
};

Layout layout_of(const TensorSpec& spec) {
  return spec.layout.strides.empty() ? Layout::packed(spec.layout.sizes) : spec.layout;
}

Tensor allocate(const TensorSpec& spec, DType dtype, Device device) {
  if (spec.layout.strides.empty()) return Tensor::allocate(spec.layout.sizes, dtype, device);
  return Tensor::allocate(spec.layout, dtype, device);
}

Device result_device(const Operator& op, const Value* arguments) {
  if (op.device_argument >= 0 && !arguments[op.device_argument].is_none()) {
    return arguments[op.device_argument].get<Device>();
  }
  Device device;
  for_each_tensor(op.tensor_arguments, arguments, [&](const Tensor& tensor) {
    if (device.is_cpu()) device = tensor.device();
  });
  return device;
}

Specs describe_results(const Operator& op, const Value* arguments) {
  const Structured& entry = *op.structured;
  if (entry.check != nullptr) entry.check(arguments);
  Specs specs(op.return_count);
  const Tensor* leading = leading_tensor(op, arguments);
  if (entry.shape != nullptr) {
    entry.shape(arguments, specs.data());
  } else if (leading != nullptr) {
    specs[0] = (entry.contiguous & 1U) != 0
                   ? TensorSpec::like(*leading)
                   : TensorSpec::with_layout(leading->layout().packed_alike(), leading->dtype());
  }
  check_dtype(op, leading != nullptr ? leading->dtype() : specs[0].dtype);
  return specs;
}

/// True if the kernel can fill `target` itself.
bool can_fill(const Operator& op, const Value* arguments, const Tensor& target, const TensorSpec& spec) {
  const Structured& entry = *op.structured;
  if (target.dtype() != spec.dtype || (entry.widens && is_narrow(spec.dtype))) return false;
  if ((target.keys() & keys::kUnresolved) != 0) return false;  // What a kernel accepts, it accepts of its inputs.
  const bool updates_self = entry.updates && op.variant == Variant::InPlace;
  const bool has_layout =
      spec.layout.strides.empty() ? target.is_contiguous() : target.strides() == spec.layout.strides;
  if (!has_layout && (!updates_self || (entry.contiguous & 1U) != 0)) return false;
  int overlaps = 0;  // The target overlaps itself, once.
  for_each_tensor(op.tensor_arguments, arguments, [&](const Tensor& other) { overlaps += may_overlap(target, other); });
  return overlaps <= 1 && (updates_self || op.variant == Variant::Out);
}

/// As in PyTorch, a kernel's result is cast into `out` only if it joins a list, is a truth value, or has a dtype
/// argument.
void check_out_dtype(const Operator& op, const Tensor& out, DType dtype) {
  if (out.dtype() == dtype || dtype == DType::Bool) return;
  for (const Argument& argument : op.arguments) {
    if (argument.type == ArgumentType::DType || argument.type == ArgumentType::TensorList) return;
  }
  fail("Expected out tensor to have dtype {}, but got {} instead", dtype, out.dtype());
}

void fill(const Operator& op, const Value* arguments, const TensorList& outputs) {
  bool has_elements = false;
  for (const Tensor& output : outputs) has_elements |= output.defined() && output.numel() > 0;
  if (!has_elements) return;
  const Structured& entry = *op.structured;
  const uint32_t inputs = input_arguments(op) & (entry.updates ? ~1U : ~0U);
  if (entry.updates && !outputs[0].is_same(arguments[0].tensor())) copy_(outputs[0], arguments[0].tensor());
  const PreparedArguments prepared(op, arguments, inputs);
  record_or_fill(op, entry.fill, prepared.values(), outputs);
  prepared.copy_back(op.written_arguments & ~op.versioned_arguments);
}

void run_structured(const Operator& op, const Value* arguments, Results& results) {
  const Specs specs = describe_results(op, arguments);
  const Device device = result_device(op, arguments);
  const bool is_functional = op.variant == Variant::Functional;
  const bool widens = op.structured->widens && !device.is_meta();

  TensorList& outputs = results.tensors;
  for (int64_t i = 0; i < specs.size(); ++i) {
    const TensorSpec& spec = specs[i];
    Tensor& output = outputs.emplace_back();
    if (!spec.is_defined) continue;
    if (!is_functional) {
      const Tensor& target = target_of(op, arguments, i);
      if (op.variant == Variant::Out) check_out_dtype(op, target, spec.dtype);
      if (target.sizes() == spec.layout.sizes && can_fill(op, arguments, target, spec)) output = target;
    }
    const DType dtype = widens && is_narrow(spec.dtype) ? compute_dtype(spec.dtype) : spec.dtype;
    if (!output.defined()) output = allocate(spec, dtype, device);
  }
  // Targets are checked before anything is written, but resized last: one of them may also be an input.
  uint32_t to_resize = 0;
  for (int64_t i = 0; !is_functional && i < specs.size(); ++i) {
    if (specs[i].is_defined && check_target(op, target_of(op, arguments, i), specs[i].layout.sizes, specs[i].dtype)) {
      to_resize |= 1U << i;
    }
  }
  if (!device.is_meta()) fill(op, arguments, outputs);

  for (int64_t i = 0; i < specs.size(); ++i) {
    if (!specs[i].is_defined) continue;
    if (outputs[i].dtype() != specs[i].dtype) outputs[i] = _to_copy(outputs[i], specs[i].dtype);
    if (is_functional) continue;
    const Tensor& target = target_of(op, arguments, i);
    if (((to_resize >> i) & 1U) != 0) target.resize(layout_of(specs[i]));
    if (!outputs[i].is_same(target)) copy_(target, outputs[i]);
  }
  if (!is_functional) outputs.clear();
}

/// What run_structured() comes to for one new result.
void run_functional(const Operator& op, const Value* arguments, Results& results) {
  const Structured& entry = *op.structured;
  if (entry.check != nullptr) entry.check(arguments);
  TensorSpec spec;
  entry.shape(arguments, &spec);
  const Tensor* leading = leading_tensor(op, arguments);
  check_dtype(op, leading != nullptr ? leading->dtype() : spec.dtype);
  if (!spec.is_defined) return results.add(Tensor());
  const Device device = result_device(op, arguments);
  const bool widens = entry.widens && is_narrow(spec.dtype) && !device.is_meta();
  Tensor& output =
      results.tensors.emplace_back(allocate(spec, widens ? compute_dtype(spec.dtype) : spec.dtype, device));
  if (!device.is_meta()) fill(op, arguments, results.tensors);
  if (widens) output = _to_copy(output, spec.dtype);
}

}  // namespace

void structured_kernel(const Operator& op, const Value* arguments, Results& results) {
  const SuppressLayers opaque;
  if (op.variant == Variant::Functional && op.return_count == 1 && op.structured->shape != nullptr) {
    return run_functional(op, arguments, results);
  }
  if (op.variant != Variant::Out) return run_structured(op, arguments, results);
  EditedArguments completed(op, arguments);
  complete_options(op, target_of(op, arguments, 0), completed);
  run_structured(op, completed.values(), results);
}

void checking_kernel(const Operator& op, const Value* arguments, Results& /*results*/) {
  if (op.structured->check != nullptr) op.structured->check(arguments);
  if (const Tensor* leading = leading_tensor(op, arguments)) check_dtype(op, leading->dtype());
}

void prepared_kernel(const Operator& op, const Value* arguments, Results& results) {
  const bool is_composite = op.derivative == nullptr;
  const SuppressLayers opaque(is_composite ? 0 : keys::kAboveKernels);
  checking_kernel(op, arguments, results);
  const PreparedArguments prepared(op, arguments, input_arguments(op));
  op.structured->function(op, prepared.values(), results);
  prepared.copy_back(op.written_arguments);

  const std::optional<DType> narrow = prepared.narrow_dtype();
  if (!narrow) return;
  // A result keeps its width if the caller asked for a dtype, or if a wider tensor would have promoted the others.
  for (int position = 0; position < op.arguments.size(); ++position) {
    if (op.arguments[position].type == ArgumentType::DType && !arguments[position].is_none()) return;
  }
  const DType promoted = promoted_dtype(op, arguments);
  if (is_floating_or_complex(promoted) && !is_narrow(promoted)) return;
  for (Tensor& result : results.tensors) {
    if (!result.defined() || real_dtype(result.dtype()) != DType::Float32) continue;
    result = to(result, result.is_complex() ? complex_dtype(*narrow) : *narrow);
  }
}

}  // namespace rush
