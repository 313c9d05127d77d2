// How each kind of step runs.
#include <bit>

#include "rush/api/binary.h"
#include "rush/api/unary.h"
#include "rush/api/views.h"
#include "rush/core/deferred_storage.h"
#include "rush/cpu/fused.h"
#include "rush/cpu/prepacked.h"
#include "rush/graph/deferred/known_operators.h"
#include "rush/graph/deferred/packed_weights.h"
#include "rush/graph/deferred/plan.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/gpu_executor.h"

namespace rush::deferred {
namespace {

struct Context {
  TensorList tensors(const std::vector<Access>& accesses) const {
    TensorList list;
    for (const Access& access : accesses) {
      list.push_back(access.defined() ? stand_in(access, stand_ins[access.buffer]) : Tensor());
    }
    return list;
  }

  const Program& program;
  const std::vector<Storage>& stand_ins;
  const Executor& executor;
};

/// A step that runs as it would have without the recording.
class PlainAction : public Action {
 public:
  PlainAction(const Context& context, const Step& step)
      : executor_(context.executor),
        op_(step.op),
        fill_(step.fill),
        common_(step.common),
        compute_(step.compute),
        inputs_(context.tensors(step.inputs)),
        outputs_(context.tensors(step.outputs)),
        call_(step, inputs_) {}

  void run(const Recording& recording) override {
    if (op_ == nullptr) return executor_.copy(outputs_[0], inputs_[0]);
    const Value* arguments = call_.values(recording.numbers);
    if (fill_ != nullptr && &executor_ == gpu_executor)
      return GpuExecutor::get().fill(*op_, fill_, arguments, outputs_);
    if (fill_ != nullptr) return fill_(arguments, outputs_.data());
    ElementwisePlan plan(*op_, arguments);
    // The default dtype may have changed since the call.
    plan.common = common_;
    plan.compute = compute_;
    executor_.evaluate(plan, arguments, outputs_[0]);
  }

 private:
  const Executor& executor_;
  const Operator* op_;
  Fill fill_;
  DType common_;
  DType compute_;
  TensorList inputs_;
  TensorList outputs_;
  Call call_;
};

/// Where a fused group's loads and stores are now.
class Addresses {
 public:
  Addresses(const Context& context, const std::vector<Access>& accesses)
      : tensors_(context.tensors(accesses)), addresses_(accesses.size()) {}

  Span<char*> find() {
    for (int64_t i = 0; i < tensors_.size(); ++i) addresses_[i] = tensors_[i].mutable_data<char>();
    return addresses_;
  }

 private:
  TensorList tensors_;
  std::vector<char*> addresses_;
};

class FusedAction : public Action {
 public:
  FusedAction(const Context& context, const LoweredGroup& lowered)
      : addresses_(context, lowered.addresses), kernel_(context.executor.fuse(lowered.group)) {}

  void run(const Recording& recording) override { kernel_->run(addresses_.find(), recording.numbers); }

 private:
  Addresses addresses_;
  std::unique_ptr<FusedKernel> kernel_;
};

/// A product or a convolution, whose result is a matrix that any fused members work on block by block.
class WeightedAction : public Action {
 public:
  void run(const Recording& recording) final {
    if (!tail_) return compute(recording, nullptr);
    tail_->loops.bind(tail_->addresses.find(), recording.numbers);
    const auto finish = [&loops = tail_->loops, this](int64_t row, int64_t rows, int64_t column, int64_t columns) {
      loops.run_rows(row * width_ + column, columns, rows, width_);
    };
    const cpu::Epilogue epilogue(finish);
    compute(recording, &epilogue);
  }

  void add_epilogue(const Context& context, const LoweredGroup& lowered) {
    tail_.emplace(Addresses(context, lowered.addresses), cpu::FusedLoops(lowered.group));
  }

 protected:
  WeightedAction(const Context& context, const Step& step, int64_t width)
      : inputs_(context.tensors(step.inputs)), out_(context.tensors(step.outputs)[0]), width_(width) {}

  virtual void compute(const Recording& recording, const cpu::Epilogue* epilogue) = 0;

  /// Makes a constant input one of those that the packed weight comes from.
  void add_source(const Program& program, const Access& access) {
    recipe_.insert(recipe_.end(), {access.defined(), static_cast<int64_t>(access.dtype), access.layout.offset});
    add_to_recipe(access.layout.sizes);
    add_to_recipe(access.layout.strides);
    if (access.defined()) source_slots_.push_back(program.buffers[access.buffer].home);
  }

  void add_to_recipe(IntSpan words) {
    recipe_.push_back(words.size());
    recipe_.insert(recipe_.end(), words.begin(), words.end());
  }

  /// Null if there are no sources, or if it is not required and not worth packing.
  template <class Packed, class Pack>
  std::shared_ptr<const Packed> find_packed(const Recording& recording, bool is_required, const Pack& pack) {
    if (source_slots_.empty()) return nullptr;
    sources_.clear();
    for (const int slot : source_slots_) sources_.push_back(recording.slots[slot].storage.get());
    const PackedWeight found = find_packed_weight(sources_, recipe_, is_required, [&] {
      const auto packed = std::make_shared<const Packed>(pack());
      return PackedWeight{packed, packed->nbytes()};
    });
    return std::static_pointer_cast<const Packed>(found.packed);
  }

  TensorList inputs_;
  Tensor out_;

 private:
  struct Tail {
    Addresses addresses;
    cpu::FusedLoops loops;
  };

  int64_t width_;
  std::optional<Tail> tail_;
  std::vector<int> source_slots_;
  std::vector<StorageImpl*> sources_;
  std::vector<int64_t> recipe_;
};

class ProductAction : public WeightedAction {
 public:
  ProductAction(const Context& context, const Step& step)
      : WeightedAction(context, step, step.inputs[1].layout.sizes[1]) {
    const Tensor& right = inputs_[1];
    if (step.is_inference && context.program.buffers[step.inputs[1].buffer].is_constant &&
        cpu::PackedMatrix::pays(inputs_[0].size(0), right.size(1), right.size(0), right.dtype())) {
      add_source(context.program, step.inputs[1]);
    }
  }

 private:
  void compute(const Recording& recording, const cpu::Epilogue* epilogue) override {
    const Tensor& left = inputs_[0];
    const Tensor& right = inputs_[1];
    const Tensor& bias = inputs_[2];
    if (const auto packed =
            find_packed<cpu::PackedMatrix>(recording, false, [&] { return cpu::PackedMatrix(right); })) {
      return packed->multiply(left, bias, out_, epilogue);
    }
    cpu::gemm({.dtype = out_.dtype(),
               .m = left.size(0),
               .n = right.size(1),
               .k = right.size(0),
               .a = {left.data(), left.stride(0), left.stride(1)},
               .b = {right.data(), right.stride(0), right.stride(1)},
               .c = {out_.mutable_data(), right.size(1), 1},
               .addend = {bias.defined() ? bias.data() : nullptr, 0, 1},
               .epilogue = epilogue});
  }
};

class ConvolutionAction : public WeightedAction {
 public:
  ConvolutionAction(const Context& context, const Step& step)
      : WeightedAction(context, step, step.outputs[0].layout.sizes[1]),
        stride_(step.list(kStride)),
        padding_(step.list(kPadding)),
        dilation_(step.list(kDilation)),
        groups_(step.parameters[kGroups].plain.get<int64_t>()),
        epsilon_(step.epsilon) {
    for (size_t i = kWeight; i < step.inputs.size(); ++i) add_source(context.program, step.inputs[i]);
    for (const IntSpan words : {IntSpan(stride_), IntSpan(padding_), IntSpan(dilation_), inputs_[kInput].sizes()}) {
      add_to_recipe(words);
    }
    add_to_recipe({groups_, std::bit_cast<int64_t>(epsilon_)});
  }

 private:
  void compute(const Recording& recording, const cpu::Epilogue* epilogue) override {
    find_packed<cpu::PackedConvolution>(recording, true, [this] {
      return pack();
    })->run(inputs_[kInput], out_, epilogue);
  }

  cpu::PackedConvolution pack() const {
    Tensor weight = inputs_[kWeight];
    Tensor bias = inputs_[kBias];
    if (inputs_.size() > 3) {
      const Tensor& gain = inputs_[3];
      const Tensor& shift = inputs_[4];
      const Tensor& mean = inputs_[5];
      Tensor scale = rsqrt(inputs_[6] + epsilon_);
      if (gain.defined()) scale = scale * gain;
      weight = weight * reshape(scale, {-1, 1, 1, 1});
      bias = (bias.defined() ? bias - mean : -mean) * scale;
      if (shift.defined()) bias = bias + shift;
    }
    return {weight, bias, inputs_[kInput].sizes(), stride_, padding_, dilation_, groups_};
  }

  Dims stride_;
  Dims padding_;
  Dims dilation_;
  int64_t groups_;
  double epsilon_;
};

std::unique_ptr<WeightedAction> make_weighted_action(const Context& context, const Step& step) {
  if (step.kind == Step::Kind::Product) return std::make_unique<ProductAction>(context, step);
  if (step.kind == Step::Kind::Convolution) return std::make_unique<ConvolutionAction>(context, step);
  return nullptr;
}

}  // namespace

std::unique_ptr<Action> make_action(const Program& program, const Step& step, const std::vector<Storage>& stand_ins) {
  const Context context{program, stand_ins, program.device.is_cpu() ? cpu::kExecutor : *gpu_executor};
  const bool is_fused = step.kind == Step::Kind::Fused;
  if (std::unique_ptr<WeightedAction> action = make_weighted_action(context, is_fused ? step.members[0] : step)) {
    if (is_fused) action->add_epilogue(context, lower_group(step));
    return action;
  }
  if (is_fused) return std::make_unique<FusedAction>(context, lower_group(step));
  return std::make_unique<PlainAction>(context, step);
}

}  // namespace rush::deferred
