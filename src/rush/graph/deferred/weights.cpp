// The passes for steps with weights: finding them, folding batch norms into them, and the layout that they prefer.
#include <algorithm>
#include <unordered_map>

#include "rush/cpu/prepacked.h"
#include "rush/graph/deferred/known_operators.h"
#include "rush/graph/deferred/passes.h"
#include "rush/ops/structured.h"

namespace rush::deferred {
namespace {

Tensor model_of(const Program& program, const Access& access) {
  if (!access.defined()) return {};
  return stand_in(access, StorageImpl::adopt(nullptr, program.buffers[access.buffer].nbytes, nullptr, nullptr));
}

bool is_constant_float(const Program& program, const Access& access) {
  return !access.defined() || (program.buffers[access.buffer].is_constant && access.dtype == DType::Float32);
}

void find_product(Step& step) {
  const std::optional<Factors> factors = factors_of(*step.op);
  if (!factors) return;
  Access left = step.tensor(factors->left);
  Access right = step.tensor(factors->right);
  const Access bias = factors->bias >= 0 ? step.tensor(factors->bias) : Access();
  const Access& out = step.outputs[0];
  if (right.layout.dim() != 2 || !kFloatingTypes.contains(out.dtype) || !out.layout.is_contiguous()) return;
  if (factors->is_right_transposed) {
    std::ranges::reverse(right.layout.sizes);
    std::ranges::reverse(right.layout.strides);
  }
  const int64_t depth = right.layout.sizes[0];
  const int64_t columns = right.layout.sizes[1];
  const std::optional<Layout> matrix = left.layout.try_view({out.numel() / columns, depth});
  const bool is_scaled = std::ranges::any_of(step.parameters, [](const Parameter& parameter) {
    return parameter.kind == Parameter::Kind::Scalar && !parameter.scalar.equals(1);
  });
  if (depth == 0 || !matrix || is_scaled) return;
  if (bias.defined() && (bias.layout.dim() != 1 || bias.numel() != columns || !bias.layout.is_contiguous())) return;
  left.layout = *matrix;
  step.kind = Step::Kind::Product;
  step.inputs = {std::move(left), std::move(right), bias};
  step.parameters.clear();
}

void find_convolution(const Program& program, Step& step) {
  if (step.op != known_operators().convolution || !step.is_inference || !program.is_pure(step)) return;
  const Access& input = step.tensor(kInput);
  const Access& weight = step.tensor(kWeight);
  if (input.layout.dim() != 4 || step.parameters[kTransposed].plain.get<bool>()) return;
  if (!is_constant_float(program, weight) || !is_constant_float(program, step.tensor(kBias))) return;
  if (!cpu::PackedConvolution::supports(model_of(program, weight), input.layout.sizes, step.list(kStride),
                                        step.list(kPadding), step.list(kDilation),
                                        step.parameters[kGroups].plain.get<int64_t>())) {
    return;
  }
  step.kind = Step::Kind::Convolution;
  step.inputs = {input, weight, step.tensor(kBias)};
}

/// The convolution takes over the norm's result, and the norm, which then has none, is dead.
void fold_batch_norm(const Program& program, Step& convolution, Step& norm) {
  constexpr int kEpsilon = 7;
  const std::vector<Access> parameters{norm.tensor(1), norm.tensor(2), norm.tensor(3), norm.tensor(4)};
  const auto is_constant = [&](const Access& access) { return is_constant_float(program, access); };
  if (convolution.inputs.size() > 3 || norm.tensor(0) != convolution.outputs[0]) return;
  if (!std::ranges::all_of(parameters, is_constant) || !program.is_pure(norm)) return;
  if (program.buffers[norm.outputs[0].buffer].replaces >= 0) return;
  convolution.inputs.insert(convolution.inputs.end(), parameters.begin(), parameters.end());
  convolution.epsilon = norm.parameters[kEpsilon].plain.get<double>();
  convolution.outputs[0] = norm.outputs[0];
  norm.outputs.clear();
}

class LayoutChooser {
 public:
  explicit LayoutChooser(Program& program) : program_(program) {}

  void run() {
    for (Step& step : std::exchange(program_.steps, {})) {
      const std::vector<Access> recorded = step.outputs;
      if (program_.is_pure(step)) adapt(step);
      const std::vector<Access> chosen = step.outputs;
      program_.steps.push_back(std::move(step));
      for (size_t i = 0; i < recorded.size(); ++i) {
        if (chosen[i].buffer == recorded[i].buffer) continue;
        program_.steps.push_back({.kind = Step::Kind::Copy, .inputs = {chosen[i]}, .outputs = {recorded[i]}});
      }
    }
  }

 private:
  /// A buffer's contents as they were recorded, and the same in another layout.
  struct Twin {
    Access recorded;
    Access relaid;
  };

  void adapt(Step& step) {
    if (step.kind == Step::Kind::Convolution) {
      use_twin(step.inputs[0]);
      relay(step.outputs[0], Layout::packed(step.outputs[0].layout.sizes, MemoryFormat::ChannelsLast));
    } else if (step.is_elementwise()) {
      std::optional<Layout> followed;
      for (Access& input : step.inputs) {
        if (use_twin(input) && IntSpan(input.layout.sizes) == step.outputs[0].layout.sizes) followed = input.layout;
      }
      if (followed) relay(step.outputs[0], *followed);
    } else if (step.kind == Step::Kind::Kernel && takes_channels_last(*step.op)) {
      adapt_kernel(step);
    }
  }

  /// A kernel fills only the layouts that its shape rule gives for its inputs.
  void adapt_kernel(Step& step) {
    bool has_changed = false;
    TensorList models;
    for (Access& input : step.inputs) {
      has_changed |= use_twin(input);
      models.push_back(model_of(program_, input));
    }
    if (!has_changed) return;
    std::vector<TensorSpec> specs(step.outputs.size());
    step.op->structured->shape(Call(step, std::move(models)).values({}), specs.data());
    for (size_t i = 0; i < specs.size(); ++i) {
      const Layout& layout = specs[i].layout;
      if (step.outputs[i].defined())
        relay(step.outputs[i], layout.strides.empty() ? Layout::packed(layout.sizes) : layout);
    }
  }

  bool use_twin(Access& input) const {
    const auto twin = twins_.find(input.buffer);
    if (twin == twins_.end() || twin->second.recorded != input) return false;
    input = twin->second.relaid;
    return true;
  }

  void relay(Access& output, const Layout& layout) {
    const Access wanted{output.buffer, output.dtype, layout};
    if (is_in_step(wanted, output)) {
      output.layout = layout;
      return;
    }
    const Buffer& buffer = program_.buffers[output.buffer];
    const Access relaid{program_.add_buffer({buffer.nbytes, buffer.device}), output.dtype, layout};
    twins_[output.buffer] = {output, relaid};
    output = relaid;
  }

  Program& program_;
  std::unordered_map<int, Twin> twins_;
};

}  // namespace

void find_weighted_steps(Program& program) {
  const std::vector<int> reads = program.count_reads();
  std::vector<Step*> convolution_of(program.buffers.size());
  for (Step& step : program.steps) {
    if (step.kind != Step::Kind::Kernel) continue;
    find_product(step);
    find_convolution(program, step);
    if (step.kind == Step::Kind::Convolution) convolution_of[step.outputs[0].buffer] = &step;
    if (step.op != known_operators().batch_norm) continue;
    const int input = step.tensor(0).buffer;
    if (convolution_of[input] != nullptr && reads[input] == 1) fold_batch_norm(program, *convolution_of[input], step);
  }
}

void choose_layouts(Program& program) {
  const auto is_convolution = [](const Step& step) { return step.kind == Step::Kind::Convolution; };
  if (std::ranges::any_of(program.steps, is_convolution)) LayoutChooser(program).run();
}

}  // namespace rush::deferred
