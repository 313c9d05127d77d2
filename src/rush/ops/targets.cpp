#include "rush/ops/targets.h"

#include "rush/api/copies.h"
#include "rush/core/thread_state.h"
#include "rush/dispatch/call.h"

namespace rush {
namespace {

bool records_gradient(const Operator& op, const Value* arguments) {
  bool found = false;
  for_each_tensor(op.tensor_arguments, arguments, [&](const Tensor& tensor) { found |= tensor.requires_grad(); });
  return found && thread_state.records_gradients();
}

}  // namespace

void check_writable(const Tensor& target) {
  if (target.is_contiguous()) return;
  check(!target.layout().repeats_elements(),
        "unsupported operation: more than one element of the written-to tensor refers to a single memory location: "
        "it has shape {} and strides {}. clone() it before writing to it",
        target.sizes(), target.strides());
}

bool check_target(const Operator& op, const Tensor& target, IntSpan sizes, DType dtype) {
  check(can_cast(dtype, target.dtype()), "result type {} can't be cast to the desired output type {}", dtype,
        target.dtype());
  check_writable(target);
  if (target.sizes() == sizes) return false;
  check(op.variant == Variant::Out, "output with shape {} doesn't match the broadcast shape {}", target.sizes(), sizes);
  if (target.numel() != 0) {
    warn(
        format("An output with one or more elements was resized since it had shape {}, which does not match the "
               "required output shape {}. To reuse a tensor as `out`, call resize_(0) on it first",
               target.sizes(), sizes));
  }
  return true;
}

void check_out_needs_no_gradient(const Operator& op, const Value* arguments) {
  check(!records_gradient(op, arguments),
        "{}(): functions with out=... arguments don't support automatic differentiation, but one of the arguments "
        "requires grad.",
        op.name);
}

void copying_kernel(const Operator& op, const Value* arguments, Results& /*results*/) {
  EditedArguments edited(op, arguments);
  const Tensor& first_target = target_of(op, arguments, 0);
  if (op.variant == Variant::Out) {
    if (op.origin->layers == 0 || (op.origin->layers & keys::kAutograd) != 0)
      check_out_needs_no_gradient(op, arguments);
    complete_options(op, first_target, edited);
  } else if (records_gradient(op, arguments)) {
    // The parts of a composite may save what is about to be overwritten.
    edited.convert(op.tensor_arguments, [&](const Tensor& tensor) {
      return tensor.storage() == first_target.storage() ? clone(tensor) : Tensor();
    });
  }
  Results computed;
  call(*op.origin, edited.values(), computed);
  for (int64_t i = 0; i < computed.tensors.size(); ++i) {
    const Tensor& result = computed.tensors[i];
    const Tensor& target = target_of(op, arguments, i);
    check(result.device() == target.device(), "Expected out tensor to have device {}, but got {} instead",
          result.device(), target.device());
    if (check_target(op, target, result.sizes(), result.dtype())) target.resize(result.layout().packed_alike());
    copy_(target, result);
  }
}

void complete_options(const Operator& op, const Tensor& out, EditedArguments& arguments) {
  // A real result of complex inputs, such as a norm, says nothing of the dtype to compute in.
  bool drops_imaginary = false;
  for_each_tensor(op.tensor_arguments, arguments.values(),
                  [&](const Tensor& tensor) { drops_imaginary |= tensor.is_complex() && !out.is_complex(); });
  for (int position = 0; position < op.first_out_argument(); ++position) {
    const Argument& argument = op.arguments[position];
    if (!arguments.values()[position].is_none()) continue;
    if (argument.type == ArgumentType::DType && std::string_view(argument.name) == "dtype" && !drops_imaginary) {
      arguments.set(position, out.dtype());
    }
    if (position == op.device_argument) arguments.set(position, out.device());
  }
}

void relayout_kernel(const Operator& op, const Value* arguments, Results& /*results*/) {
  Results computed;
  call(*op.origin, arguments, computed);
  const Tensor& view = computed.tensors[0];
  arguments[0].tensor().rebind(view.storage(), view.layout(), view.dtype(), view.lazy_bits());
}

void alias_kernel(const Operator& op, const Value* arguments, Results& results) {
  call(*op.origin, arguments, results);
}

}  // namespace rush
