#include "rush/ops/elementwise.h"

#include <cstdlib>

#include "rush/ops/promotion.h"
#include "rush/ops/targets.h"

namespace rush {

Scalar operand_number(const Value& value) {
  if (value.is_number()) return value.number();
  check(!value.is_none(), "an element-wise formula was given None");
  return value.tag() == Value::Tag::Double ? Scalar(value.get<double>()) : Scalar(value.get<int64_t>());
}

ElementwisePlan::ElementwisePlan(const Operator& op, const Value* arguments) : op_(op), arguments_(arguments) {
  const Elementwise& entry = *op.elementwise;
  if (entry.check != nullptr) entry.check(arguments);
  formula = entry.formulas + (entry.choose != nullptr ? entry.choose(arguments) : 0);
  find_sizes();
  if (!find_uniform_dtype()) find_dtypes();
}

void ElementwisePlan::find_sizes() {
  int64_t full_count = 1;
  for (const Operand operand : formula->operands) {
    if (!arguments_[operand.position].is_tensor()) continue;
    const Tensor& tensor = arguments_[operand.position].tensor();
    is_contiguous_ &= tensor.is_contiguous();
    if (sizes.empty()) {
      sizes.append(tensor.sizes());
      full_count = tensor.numel();
    } else if (tensor.dim() > 0 && tensor.sizes() != sizes) {
      sizes = broadcast_sizes(sizes, tensor.sizes());
      const int64_t count = checked_numel(sizes);
      is_packed &= (full_count == count || full_count == 1) && (tensor.numel() == count || tensor.numel() == 1);
      full_count = count;
    }
  }
  is_packed &= is_contiguous_;
}

bool ElementwisePlan::find_uniform_dtype() {
  const PromotionRule rule = formula->rule;
  if (rule > PromotionRule::Predicate) return false;
  const Tensor* first = nullptr;
  for (const Operand operand : formula->operands) {
    const Value& value = arguments_[operand.position];
    if (value.is_number()) {
      if (value.number().is_complex() || !(std::abs(value.number().real()) < 1e38)) return false;
    } else if (value.is_tensor() && operand.role != OperandRole::Mask) {
      const Tensor& tensor = value.tensor();
      if (tensor.is_wrapped_number() ? tensor.is_complex() : first != nullptr && tensor.dtype() != first->dtype())
        return false;
      if (!tensor.is_wrapped_number()) first = &tensor;
    }
  }
  if (first == nullptr) return false;
  common = compute = first->dtype();
  result = rule == PromotionRule::Predicate ? DType::Bool : common;
  return (common == DType::Float32 || common == DType::Float64) && formula->dtypes.contains(common);
}

void ElementwisePlan::find_dtypes() {
  const PromotionRule rule = formula->rule;
  Promotion promotion;
  bool needs_int64 = false;
  bool selects = false;  // A mask picks among the operands, so numbers are stored as they are.
  for (const Operand operand : formula->operands) {
    selects |= operand.role == OperandRole::Mask;
    if (operand.role > OperandRole::Bound) continue;
    const Value& value = arguments_[operand.position];
    if (value.is_tensor()) {
      promotion.add(value.tensor());
      needs_int64 |= value.tensor().dtype() == DType::Int64;
    } else {
      const Scalar number = operand_number(value);
      promotion.add(number);
      needs_int64 |= number.is_integer() && number.integer_bits() + (1U << 31) > UINT32_MAX;
    }
    if (rule == PromotionRule::Self) break;
  }
  common = promotion.result();
  if (rule == PromotionRule::Float || rule == PromotionRule::FloatReal) common = floating_dtype(common);
  if (rule == PromotionRule::Complex) common = complex_dtype(common);
  if (!formula->dtypes.contains(common)) fail_for_dtype(op_.name, common);
  compute = compute_dtype(common);
  // A narrow tensor is compared with, or divided by, a wide number's true value.
  if (compute == DType::Int32 && needs_int64) compute = DType::Int64;
  const bool is_real = rule == PromotionRule::Real || rule == PromotionRule::FloatReal;
  result = rule == PromotionRule::Predicate ? DType::Bool : is_real ? real_dtype(common) : common;

  for (const Operand operand : formula->operands) {
    const Value& value = arguments_[operand.position];
    if (!value.is_number()) continue;
    const Scalar& number = value.number();
    if (rule == PromotionRule::Self || operand.role == OperandRole::Bound) {
      number.check_fits(common);
    } else if (operand.role == OperandRole::Parameter || selects) {
      if (!number.equals(1)) number.check_fits(is_integer(common) ? common : compute);
    } else if (number.kind() == Scalar::Kind::UInt) {
      number.check_fits(compute);
    }
  }
}

Layout ElementwisePlan::layout() const {
  if (is_contiguous_) return Layout::packed(sizes);
  SmallVector<Dims, 3> strides;
  for (const Operand operand : formula->operands) {
    if (!arguments_[operand.position].is_tensor()) continue;
    const Tensor& tensor = arguments_[operand.position].tensor();
    strides.push_back(broadcast_strides(tensor.layout(), sizes));
  }
  return Layout::packed_in_order(sizes, memory_order(sizes, strides));
}

Tensor ElementwisePlan::allocate(Device device) const {
  return is_contiguous_ ? Tensor::allocate(sizes, result, device) : Tensor::allocate(layout(), result, device);
}

const Tensor& ElementwisePlan::target() const {
  const Tensor& tensor = target_of(op_, arguments_, 0);
  check(formula->rule != PromotionRule::Complex || tensor.dtype() == result,
        "Expected object of scalar type {} but got scalar type {} for argument 'out'", result, tensor.dtype());
  if (check_target(op_, tensor, sizes, result)) tensor.resize(layout());
  return tensor;
}

bool ElementwisePlan::can_write_directly() const {
  const Tensor& target = target_of(op_, arguments_, 0);
  if (target.dtype() != result || (target.numel() > 0 && target.sizes() != sizes)) return false;
  if (target.numel() == 0 && target.storage()->nbytes() > 0) return false;  // Resized, it might overlap an operand.
  for (const Operand operand : formula->operands) {
    const Value& value = arguments_[operand.position];
    if (value.is_tensor() && !is_same_memory(value.tensor(), target) && may_overlap(value.tensor(), target))
      return false;
  }
  return true;
}

void elementwise_meta(const Operator& op, const Value* arguments, Results& results) {
  const ElementwisePlan plan(op, arguments);
  if (op.variant == Variant::Functional) return results.add(plan.allocate(kMeta));
  plan.target();
}

}  // namespace rush
