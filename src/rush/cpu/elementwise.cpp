// The one driver of every element-wise formula. Inner loops only know packed values of a compute type; anything else
// passes through blocks that stay in L1.
#include "rush/ops/elementwise.h"

#include <algorithm>
#include <cstring>

#include "rush/api/copies.h"
#include "rush/core/thread_state.h"
#include "rush/cpu/convert.h"
#include "rush/cpu/elementwise_loop.h"
#include "rush/cpu/fused.h"
#include "rush/cpu/isa.h"
#include "rush/cpu/streaming.h"
#include "rush/cpu/strided_loop.h"

namespace rush::cpu {
namespace {

constexpr int kMaxOperands = 6;
constexpr int64_t kBlockBytes = 4096;
constexpr int64_t kMostTinyRows = 32;

template <class T>
void splat_value(char* buffer, T value) {
  for (size_t offset = 0; offset < kSplatBytes; offset += sizeof(T)) std::memcpy(buffer + offset, &value, sizeof(T));
}

void splat_element(char* buffer, DType dtype, const char* element, DType element_dtype) {
  if (dtype == DType::Float32 && element_dtype == dtype) {
    float value = 0;
    std::memcpy(&value, element, sizeof value);
    return splat_value(buffer, value);
  }
  convert(buffer, dtype, itemsize(dtype), element, element_dtype, 0, kSplatBytes / itemsize(dtype));
}

/// Only the baseline has a loop for every compute type, and a narrow type may have none.
[[gnu::always_inline]] inline ElementwiseLoop newest_loop(const Formula& formula, DType dtype) {
  static const int newest = static_cast<int>(active_isa());
  ElementwiseLoop loop = nullptr;
  for (int isa = newest; loop == nullptr && isa >= 0; --isa)
    loop = formula.loops[isa]->by_dtype[static_cast<int>(dtype)];
  return loop;
}

/// One call of a formula on the CPU. An operand is either a stream of elements or a splat of one value.
class Evaluation {
 public:
  Evaluation(const ElementwisePlan& plan, const Value* arguments, const Tensor& out)
      : plan_(plan), out_(out), count_(static_cast<int>(plan.formula->operands.size())) {
    loop_ = newest_loop(*plan.formula, plan.compute);
    produced_ = plan.formula->rule == PromotionRule::Predicate ? DType::Bool : plan.compute;
    is_direct_ = plan.is_packed && out.is_contiguous() && out.dtype() == produced_;
    for (int i = 0; i < count_; ++i) {
      const Value& value = arguments[plan.formula->operands[i].position];
      if (value.is_tensor() && value.tensor().numel() > 1) {
        streams_[i] = &value.tensor();
        is_direct_ &= value.tensor().dtype() == plan.compute;
        continue;
      }
      streams_[i] = nullptr;
      splat(splats_[i], value);
    }
    if (plan.common != plan.compute && out.numel() >= kSplatBytes && has_narrow_operands()) {
      narrow_loop_ = newest_loop(*plan.formula, plan.common);
    }
  }

  void run() const {
    // Transcendental functions pay for threads sooner.
    const int64_t grain = plan_.formula->rule == PromotionRule::Float ? kGrain / 4 : kGrain;
    if (is_direct_) return run_direct(grain);
    if (is_tiny()) return run_gathered();
    StridedLoop loop(out_.sizes());
    loop.add_output(out_);
    for (int i = 0; i < count_; ++i) {
      if (streams_[i] != nullptr) loop.add_values(*streams_[i]);
    }
    loop.for_each(
        [this](char* const* data, const int64_t* strides, int64_t count) { run_blocks(data, strides, count); }, grain);
  }

 private:
  void splat(char* buffer, const Value& value) const {
    if (value.is_tensor() && value.tensor().dtype() == plan_.compute && plan_.common == plan_.compute) {
      return splat_element(buffer, plan_.compute, value.tensor().data<char>(), plan_.compute);
    }
    const Scalar number =
        value.is_tensor() ? Scalar::load(value.tensor().data(), value.tensor().dtype()) : operand_number(value);
    if (plan_.common == DType::Float32 && (!number.is_integer() || std::abs(number.real()) < 0x1p53)) {
      return splat_value(buffer, static_cast<float>(number.real()));
    }
    // A half tensor equals 0.1 where it holds the half that is nearest to it.
    const bool rounds = plan_.formula->rule == PromotionRule::Predicate && is_floating_or_complex(plan_.common);
    const DType dtype = rounds ? plan_.common : plan_.compute;
    alignas(16) char element[16];
    number.store(element, dtype);
    splat_element(buffer, plan_.compute, element, dtype);
  }

  /// See Note [Narrow loops].
  bool has_narrow_operands() const {
    const DType narrow = plan_.common;
    if (plan_.compute != compute_dtype(narrow) || out_.dtype() != (produced_ == DType::Bool ? produced_ : narrow)) {
      return false;
    }
    for (int i = 0; i < count_; ++i) {
      if (streams_[i] != nullptr && streams_[i]->dtype() != narrow) return false;
      if (streams_[i] != nullptr || !is_integer(narrow)) continue;
      const Scalar number = Scalar::load(splats_[i], plan_.compute);
      if (!number.fits(narrow) || (number.real() < 0 && !traits(narrow).is_signed)) return false;
    }
    return true;
  }

  /// Does as much of a run as the narrow loop can, and returns how much that is.
  int64_t run_narrow(char* const* data, const int64_t* strides, int64_t count) const {
    if (count < kSplatBytes || strides[0] != out_.itemsize()) return 0;
    alignas(kSplatBytes) char repeated[kMaxOperands][kSplatBytes];
    LoopOperand operands[kMaxOperands];
    for (int i = 0, stream = 0; i < count_; ++i) {
      operands[i] = {splats_[i], 0};
      if (streams_[i] == nullptr) continue;
      const int64_t stride = strides[++stream];
      if (stride != 0 && stride != itemsize(plan_.common)) return 0;
      if (stride == 0) splat_element(repeated[i], plan_.compute, data[stream], plan_.common);
      operands[i] = stride == 0 ? LoopOperand{repeated[i], 0} : LoopOperand{data[stream], 1};
    }
    count -= count % kSplatBytes;
    narrow_loop_(data[0], operands, count);
    return count;
  }

  void run_direct(int64_t grain) const {
    LoopOperand starts[kMaxOperands];
    for (int i = 0; i < count_; ++i) {
      starts[i] = streams_[i] != nullptr ? LoopOperand{streams_[i]->data<char>(), 1} : LoopOperand{splats_[i], 0};
    }
    char* out = out_.mutable_data<char>();
    if (out_.numel() <= grain) return loop_(out, starts, out_.numel());
    const int64_t size = itemsize(produced_);
    // A line that is read as an operand costs nothing more to write.
    const bool streams = is_worth_streaming(out_.numel() * size) &&
                         std::none_of(starts, starts + count_, [out](LoopOperand start) { return start.data == out; });
    parallel_for(out_.numel(), grain, [&](int64_t begin, int64_t end) {
      const auto produce = [&](char* place, int64_t first, int64_t length) {
        LoopOperand operands[kMaxOperands];
        const int64_t offset = (begin + first) * itemsize(plan_.compute);
        for (int i = 0; i < count_; ++i) operands[i] = {starts[i].data + offset * starts[i].step, starts[i].step};
        loop_(place, operands, length);
      };
      streams ? stream_to(out + begin * size, end - begin, size, produce) : produce(out + begin * size, 0, end - begin);
    });
  }

  /// Too small for a strided loop to earn back the cost of setting it up.
  bool is_tiny() const {
    const int64_t count = out_.numel();
    return count * itemsize(plan_.compute) <= kBlockBytes && out_.dim() > 0 &&
           count <= kMostTinyRows * out_.sizes().back() && out_.is_contiguous() && out_.dtype() == produced_;
  }

  /// Copies an operand's elements from dimension `d` inwards, and returns the end of the copy.
  char* gather(char* target, const char* source, const Tensor& operand, int64_t d) const {
    const int64_t own = d - (out_.dim() - operand.dim());
    const int64_t stride = own < 0 || operand.sizes()[own] == 1 ? 0 : operand.strides()[own] * operand.itemsize();
    const int64_t count = out_.sizes()[d];
    if (d + 1 < out_.dim()) {
      for (int64_t i = 0; i < count; ++i) target = gather(target, source + i * stride, operand, d + 1);
      return target;
    }
    const int64_t size = itemsize(plan_.compute);
    if (stride == size && operand.dtype() == plan_.compute) {
      std::memcpy(target, source, count * size);
    } else {
      convert(target, plan_.compute, size, source, operand.dtype(), stride, count);
    }
    return target + count * size;
  }

  void run_gathered() const {
    alignas(64) char blocks[kMaxOperands][kBlockBytes];
    LoopOperand operands[kMaxOperands];
    for (int i = 0; i < count_; ++i) {
      const Tensor* stream = streams_[i];
      if (stream == nullptr) {
        operands[i] = {splats_[i], 0};
      } else if (stream->is_contiguous() && stream->numel() == out_.numel() && stream->dtype() == plan_.compute) {
        operands[i] = {stream->data<char>(), 1};
      } else {
        gather(blocks[i], stream->data<char>(), *stream, 0);
        operands[i] = {blocks[i], 1};
      }
    }
    loop_(out_.mutable_data(), operands, out_.numel());
  }

  void run_blocks(char* const* data, const int64_t* strides, int64_t count) const {
    alignas(64) char blocks[kMaxOperands + 1][kBlockBytes];
    const DType compute = plan_.compute;
    const int64_t size = itemsize(compute);
    const bool writes_directly = out_.dtype() == produced_ && (count == 1 || strides[0] == itemsize(produced_));
    int64_t done = narrow_loop_ != nullptr ? run_narrow(data, strides, count) : 0;
    for (int64_t length = 0; done < count; done += length) {
      length = (count - done) * size <= kBlockBytes ? count - done : kBlockBytes / size;
      LoopOperand operands[kMaxOperands];
      for (int i = 0, stream = 0; i < count_; ++i) {
        if (streams_[i] == nullptr) {
          operands[i] = {splats_[i], 0};
          continue;
        }
        const int64_t stride = strides[++stream];
        const char* source = data[stream] + done * stride;
        const DType dtype = streams_[i]->dtype();
        operands[i] = {blocks[i], stride != 0 ? 1 : 0};
        if (stride == 0) {
          splat_element(blocks[i], compute, source, dtype);
        } else if (stride == size && dtype == compute) {
          operands[i].data = source;
        } else {
          convert(blocks[i], compute, size, source, dtype, stride, length);
        }
      }
      char* target = data[0] + done * strides[0];
      char* staged = blocks[kMaxOperands];
      loop_(writes_directly ? target : staged, operands, length);
      if (!writes_directly) convert(target, out_.dtype(), strides[0], staged, produced_, itemsize(produced_), length);
    }
  }

  alignas(kSplatBytes) char splats_[kMaxOperands][kSplatBytes];
  const Tensor* streams_[kMaxOperands];
  const ElementwisePlan& plan_;
  const Tensor& out_;
  ElementwiseLoop loop_ = nullptr;
  ElementwiseLoop narrow_loop_ = nullptr;
  int count_;
  DType produced_;  // What the loop writes.
  bool is_direct_;  // The loop can run over the operands as they are.
};

/// The operand whose sizes and dtype a simple call's result has; null if the formula takes a mask.
const Tensor* leading_operand(const Formula& formula, const Value* arguments) {
  const Tensor* leader = nullptr;
  for (const Operand operand : formula.operands) {
    if (operand.role == OperandRole::Mask) return nullptr;
    const Value& value = arguments[operand.position];
    if (!value.is_tensor() || value.tensor().is_wrapped_number()) continue;
    if (leader == nullptr || value.tensor().dim() > leader->dim()) leader = &value.tensor();
  }
  return leader;
}

/// Points `operand` at the value's elements, which may be put in `block`. False unless the value is an ordinary number,
/// or is packed, has the leader's dtype and has its last few sizes.
template <class T>
[[gnu::always_inline]] inline bool read_simple_operand(const Value& value, const Tensor& leader, char* block,
                                                       LoopOperand& operand) {
  operand = {block, 0};
  const auto read_number = [block](const Scalar& number) {
    const double real = number.real();
    splat_value(block, static_cast<T>(real));
    return !number.is_complex() && std::abs(real) < 0x1p53;
  };
  if (!value.is_tensor()) return value.is_number() && read_number(value.number());
  const Tensor& tensor = value.tensor();
  if (tensor.is_wrapped_number()) return read_number(Scalar::load(tensor.data(), tensor.dtype()));
  if (!tensor.is_contiguous()) return false;
  if (&tensor != &leader && (tensor.dtype() != leader.dtype() || tensor.sizes() != leader.sizes().last(tensor.dim()))) {
    return false;
  }
  const T* data = tensor.data<T>();
  if (tensor.numel() == leader.numel()) {
    operand = {reinterpret_cast<const char*>(data), 1};
  } else if (tensor.numel() == 1) {
    T only = 0;
    std::memcpy(&only, data, sizeof only);
    splat_value(block, only);
  } else {
    const int64_t bytes = leader.numel() * int64_t{sizeof(T)};
    const int64_t row_bytes = tensor.numel() * int64_t{sizeof(T)};
    if (bytes > kBlockBytes || bytes > kMostTinyRows * row_bytes) return false;
    for (int64_t at = 0; at < bytes; at += row_bytes) std::memcpy(block + at, data, row_bytes);
    operand.step = 1;
  }
  return true;
}

template <class T>
[[gnu::always_inline]] inline bool try_simple_call(const Elementwise& entry, const Formula& formula,
                                                   const Value* arguments, const Tensor& leader, Results& results) {
  alignas(64) char blocks[kMaxOperands][kBlockBytes];
  LoopOperand operands[kMaxOperands];
  for (int64_t i = 0; i < formula.operands.size(); ++i) {
    if (!read_simple_operand<T>(arguments[formula.operands[i].position], leader, blocks[i], operands[i])) return false;
  }
  if (entry.check != nullptr) entry.check(arguments);
  const DType dtype = formula.rule == PromotionRule::Predicate ? DType::Bool : leader.dtype();
  const Tensor& out = results.tensors.emplace_back(Tensor::allocate(leader.sizes(), dtype));
  newest_loop(formula, leader.dtype())(out.mutable_data(), operands, leader.numel());
  return true;
}

/// A plan costs more than the arithmetic of a small call, and one on packed floats needs none.
bool try_without_plan(const Elementwise& entry, const Value* arguments, Results& results) {
  if (thread_state.recorder != nullptr) return false;
  const Formula& formula = entry.formulas[entry.choose != nullptr ? entry.choose(arguments) : 0];
  const Tensor* leader = formula.rule <= PromotionRule::Predicate ? leading_operand(formula, arguments) : nullptr;
  if (leader == nullptr || leader->numel() == 0 || leader->numel() > kGrain / 4) return false;
  if (!formula.dtypes.contains(leader->dtype())) return false;
  if (leader->dtype() == DType::Float32) return try_simple_call<float>(entry, formula, arguments, *leader, results);
  return leader->dtype() == DType::Float64 && try_simple_call<double>(entry, formula, arguments, *leader, results);
}

[[gnu::noinline]] void run_with_plan(const Operator& op, const Value* arguments, Results& results) {
  const ElementwisePlan plan(op, arguments);
  const auto evaluate = [&](const Tensor& out) {
    if (out.numel() == 0) return;
    Recorder* recorder = thread_state.recorder;
    if (recorder == nullptr || !recorder->record_formula(op, plan, arguments, out))
      evaluate_formula(plan, arguments, out);
  };
  if (op.variant == Variant::Functional) return evaluate(results.tensors.emplace_back(plan.allocate(kCPU)));
  if (plan.can_write_directly()) return evaluate(plan.target());
  const Tensor aside = plan.allocate(kCPU);
  evaluate(aside);
  copy_(plan.target(), aside);
}

}  // namespace

ElementwiseLoop find_loop(const Formula& formula, DType compute) { return newest_loop(formula, compute); }

void evaluate_formula(const ElementwisePlan& plan, const Value* arguments, const Tensor& out) {
  Evaluation(plan, arguments, out).run();
}

void elementwise_kernel(const Operator& op, const Value* arguments, Results& results) {
  if (op.variant == Variant::Functional && try_without_plan(*op.elementwise, arguments, results)) return;
  run_with_plan(op, arguments, results);
}

}  // namespace rush::cpu
