// Element-wise work: the driver of device/map.cuh, and the operators with a formula.
#include "rush/cuda/map.h"

#include <algorithm>
#include <cstring>

#include "rush/api/copies.h"
#include "rush/core/thread_state.h"
#include "rush/cuda/backend.h"
#include "rush/dispatch/call.h"
#include "rush/ops/elementwise.h"

namespace rush::cuda {
namespace {

/// Below this, a launch takes as long as the launch itself, whatever the kernel.
constexpr int64_t kFewestTypedElements = 4096;
constexpr int64_t kPacketBytes = 16;
constexpr int64_t kMostArgumentBytes = 32764;

/// A recording's tensors are all on one device. It keeps a wrapped number as a number.
bool can_wait(const Operator& op, const Value* arguments) {
  bool is_on_gpu = true;
  for_each_tensor(op.tensor_arguments, arguments,
                  [&](const Tensor& tensor) { is_on_gpu &= !tensor.device().is_cpu() || tensor.is_wrapped_number(); });
  return is_on_gpu;
}

}  // namespace

void evaluate_formula(const ElementwisePlan& plan, const Value* arguments, const Tensor& out) {
  // A half tensor equals 0.1 where it holds the half that is nearest to it.
  const bool rounds = plan.formula->rule == PromotionRule::Predicate && is_floating_or_complex(plan.common) &&
                      plan.common != plan.compute;
  TensorList rounded;
  rounded.reserve(plan.formula->operands.size());
  Map map(out.sizes());
  map.add_output(out);
  for (const Operand operand : plan.formula->operands) {
    const Value& value = arguments[operand.position];
    if (value.is_tensor() && !value.tensor().device().is_cpu()) {
      const Tensor& tensor = value.tensor();
      const bool must_round = rounds && tensor.numel() == 1 && tensor.dtype() != plan.common;
      map.add_input(must_round ? rounded.emplace_back(_to_copy(tensor, plan.common)) : tensor);
      continue;
    }
    Scalar number =
        value.is_tensor() ? Scalar::load(value.tensor().data(), value.tensor().dtype()) : operand_number(value);
    alignas(16) char element[16];
    if (rounds) {
      number.store(element, plan.common);
      number = Scalar::load(element, plan.common);
    }
    number.store(element, plan.compute);
    map.add_constant(element, plan.compute);
  }
  map.run({"Apply<", plan.formula->name, plan.compute, ">"});
}

void Map::add(const Tensor& tensor, const void* data, bool is_output) {
  check((tensor.keys() & keys::kMisaligned) == 0,
        "a CUDA tensor's address must be a multiple of the size of its elements");
  is_typed_ |= is_storage_only(tensor.dtype());
  operands_.push_back({{static_cast<char*>(const_cast<void*>(data)), {}, tensor.dtype()}, &tensor, is_output});
}

void Map::add_constant(const void* element, DType dtype) {
  std::memcpy(operands_.emplace_back(Operand{{nullptr, {}, dtype}, nullptr, false}).passed.constant, element,
              itemsize(dtype));
}

MergedDims Map::merge_dims(int64_t count) const {
  const bool is_packed = std::ranges::all_of(operands_, [&](const Operand& operand) {
    const Tensor* tensor = operand.tensor;
    return tensor == nullptr || tensor->numel() == 1 || (tensor->numel() == count && tensor->is_contiguous());
  });
  if (is_packed) {
    MergedDims dims;
    dims.sizes.push_back(count);
    for (const Operand& operand : operands_) {
      const bool walks = operand.tensor != nullptr && operand.tensor->numel() > 1;
      dims.strides.emplace_back().push_back(walks ? operand.tensor->itemsize() : 0);
    }
    return dims;
  }
  const Dims order = memory_order(sizes_, {Dims(operands_[0].tensor->strides())});
  Dims sizes;
  SmallVector<Dims, 6> strides;
  SmallVector<IntSpan, 6> spans;
  for (const int64_t d : order) sizes.insert(0, sizes_[d]);
  for (const Operand& operand : operands_) {
    Dims& ordered = strides.emplace_back(sizes.size(), 0);
    if (operand.tensor == nullptr) continue;
    const Dims own = broadcast_strides(operand.tensor->layout(), sizes_);
    for (int64_t i = 0; i < order.size(); ++i)
      ordered[order.size() - 1 - i] = own[order[i]] * operand.tensor->itemsize();
  }
  for (const Dims& operand : strides) spans.push_back(operand);
  return {sizes, spans};
}

int Map::choose_lanes(const MergedDims& dims) const {
  int64_t widest = 1;
  for (int64_t i = 0; i < operands_.size(); ++i) {
    if (dims.strides[i][0] != 0) widest = std::max(widest, itemsize(operands_[i].passed.dtype));
  }
  const int lanes = widest <= 2 ? 8 : widest == 4 ? 4 : 2;
  if (dims.sizes.size() > 1 && dims.sizes[0] % lanes != 0) return 1;
  for (int64_t i = 0; i < operands_.size(); ++i) {
    const Operand& operand = operands_[i];
    const Dims& strides = dims.strides[i];
    if (strides[0] == 0 && !operand.is_output) continue;
    if (strides[0] != itemsize(operand.passed.dtype)) return 1;
    auto low_bits = reinterpret_cast<int64_t>(operand.passed.data);
    for (const int64_t stride : IntSpan(strides).drop_first(1)) low_bits |= stride;
    if (low_bits % std::min(kPacketBytes, strides[0] * lanes) != 0) return 1;
  }
  return lanes;
}

void Map::run(Span<TemplateArgument> body, const char* file) {
  const int64_t count = operands_[0].tensor->numel();
  if (count == 0) return;
  const MergedDims dims = merge_dims(count);
  const bool is_large = count >= kFewestTypedElements;
  const int lanes = is_large ? choose_lanes(dims) : 1;
  const int64_t most_dims = dims.sizes.size() <= 4 ? 4 : 8 * divide_up(dims.sizes.size(), 8);

  // The layout of MapArguments, which has no padding.
  const int64_t dim_bytes = sizeof(Divisor) + operands_.size() * sizeof(int64_t);
  const int64_t nbytes =
      sizeof(MapHeader) + operands_.size() * sizeof(MapOperand) + sizeof(int64_t) + most_dims * dim_bytes;
  check(nbytes <= kMostArgumentBytes, "a CUDA kernel cannot take {} operands with {} strided dimensions",
        operands_.size(), dims.sizes.size());
  const Scratch<char> scratch(nbytes);
  char* bytes = scratch.data();
  char* end = bytes;
  const auto append = [&](const auto& value) {
    std::memcpy(end, &value, sizeof(value));
    end += sizeof(value);
  };
  append(MapHeader{count, error_sink()});
  for (const Operand& operand : operands_) append(operand.passed);
  append(dims.sizes.size());
  for (int64_t d = 0; d < dims.sizes.size(); ++d) {
    const int64_t step = d == 0 ? lanes : 1;
    append(Divisor(divide_up(dims.sizes[d], step)));
    for (const Dims& strides : dims.strides) append(strides[d] * step);
  }
  std::memset(end, 0, bytes + nbytes - end);

  SmallVector<TemplateArgument, 16> parameters(body);
  parameters.append({lanes, most_dims});
  for (const Operand& operand : operands_) {
    parameters.push_back(!is_large && !is_typed_     ? TemplateArgument("Any")
                         : operand.tensor == nullptr ? TemplateArgument("Constant")
                                                     : TemplateArgument(operand.passed.dtype));
  }
  launch_with_bytes({file, "map", parameters}, cover(divide_up(count, lanes), kMapThreads), bytes, nbytes);
}

void elementwise_kernel(const Operator& op, const Value* arguments, Results& results) {
  const SuppressLayers opaque;
  const ElementwisePlan plan(op, arguments);
  const auto evaluate = [&](const Tensor& out) {
    if (out.numel() == 0) return;
    Recorder* recorder = thread_state.recorder;
    if (recorder != nullptr && can_wait(op, arguments) && recorder->record_formula(op, plan, arguments, out)) return;
    const Immediately at_once;
    evaluate_formula(plan, arguments, out);
  };
  if (op.variant == Variant::Functional) return evaluate(results.tensors.emplace_back(plan.allocate(current_device())));
  if (plan.can_write_directly()) return evaluate(plan.target());
  const Tensor aside = plan.allocate(current_device());
  evaluate(aside);
  copy_(plan.target(), aside);
}

}  // namespace rush::cuda
