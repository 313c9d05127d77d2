// The one driver of every element-wise formula. Inner loops only know packed values of a compute type; anything else
// passes through blocks that stay in L1.
#include "rush/ops/elementwise.h"

#include <algorithm>
#include <cstring>

#include "rush/api/copies.h"
#include "rush/cpu/convert.h"
#include "rush/cpu/elementwise_loop.h"
#include "rush/cpu/fused.h"
#include "rush/cpu/isa.h"
#include "rush/cpu/strided_loop.h"

namespace rush::cpu {
namespace {

constexpr int kMaxOperands = 6;
constexpr int64_t kBlockBytes = 2048;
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

/// One call of a formula on the CPU. An operand is either a stream of elements or a splat of one value.
class Evaluation {
 public:
  Evaluation(const ElementwisePlan& plan, const Value* arguments, const Tensor& out)
      : plan_(plan), out_(out), count_(static_cast<int>(plan.formula->operands.size())) {
    loop_ = find_loop(*plan.formula, plan.compute);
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

  void run_direct(int64_t grain) const {
    LoopOperand starts[kMaxOperands];
    for (int i = 0; i < count_; ++i) {
      starts[i] = streams_[i] != nullptr ? LoopOperand{streams_[i]->data<char>(), 1} : LoopOperand{splats_[i], 0};
    }
    char* out = out_.mutable_data<char>();
    if (out_.numel() <= grain) return loop_(out, starts, out_.numel());
    parallel_for(out_.numel(), grain, [&](int64_t begin, int64_t end) {
      LoopOperand operands[kMaxOperands];
      for (int i = 0; i < count_; ++i) {
        operands[i] = {starts[i].data + begin * starts[i].step * itemsize(plan_.compute), starts[i].step};
      }
      loop_(out + begin * itemsize(produced_), operands, end - begin);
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
    for (int64_t done = 0, length = 0; done < count; done += length) {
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
  int count_;
  DType produced_;  // What the loop writes.
  bool is_direct_;  // The loop can run over the operands as they are.
};

}  // namespace

ElementwiseLoop find_loop(const Formula& formula, DType compute) {
  // Only the baseline has every loop.
  for (auto isa = static_cast<int>(active_isa());; --isa) {
    if (const ElementwiseLoop loop = formula.loops[isa]->by_dtype[static_cast<int>(compute)]) return loop;
  }
}

void evaluate_formula(const ElementwisePlan& plan, const Value* arguments, const Tensor& out) {
  Evaluation(plan, arguments, out).run();
}

void elementwise_kernel(const Operator& op, const Value* arguments, Results& results) {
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

}  // namespace rush::cpu
