// The kernels of ops/losses.yaml and ops/optimizers.yaml.

#include "rush/api/copies.h"
#include "rush/cuda/device/losses.h"
#include "rush/cuda/device/optimizers.h"
#include "rush/cuda/reduce.h"
#include "rush/impl/cuda/losses.h"
#include "rush/impl/cuda/optimizers.h"
#include "rush/ops/loss_reduction.h"

namespace rush::cuda {
namespace {

LikelihoodOperands describe_targets(const Tensor& scores, const Tensor& target, const Tensor& weight, int64_t reduction,
                                    int64_t ignore_index) {
  const int64_t batch = scores.dim() > 1 ? scores.size(0) : 1;
  return {.labels = target.data(),
          .has_byte_labels = target.dtype() == DType::UInt8,
          .samples = target.numel(),
          .classes = scores.size(scores.dim() > 1 ? 1 : 0),
          .plane = batch == 0 ? 0 : target.numel() / batch,
          .ignored = ignore_index,
          .weight = floats_to_read(weight),
          .is_mean = reduction == kMeanReduction,
          .errors = error_sink()};
}

void sum_likelihoods(const LikelihoodOperands& operands, DType dtype) {
  ReductionPlan(1, operands.samples).run("losses.cuh", "SumLikelihoods", compute_dtype(dtype), operands);
}

template <class Step>
void take_step(const char* name, DType dtype, const Step& step) {
  launch({"optimizers.cuh", "optimizer_step", {dtype, name}}, cover(step.quads > 0 ? step.quads : step.count), step);
}

int64_t aligned_quads(std::initializer_list<Tensor> tensors) {
  return are_quad_aligned(tensors) ? tensors.begin()->numel() / kQuad : 0;
}

}  // namespace

void nll_loss_kernel(const Tensor& self, const Tensor& target, const Tensor& weight, int64_t reduction,
                     int64_t ignore_index, const Tensor& output, const Tensor& total_weight) {
  LikelihoodOperands operands = describe_targets(self, target, weight, reduction, ignore_index);
  operands.scores = floats_to_read(self);
  (reduction == kNoReduction ? operands.losses : operands.loss) = floats_to_write(output);
  operands.total_weight = floats_to_write(total_weight);
  sum_likelihoods(operands, self.dtype());
}

void nll_loss_backward_kernel(const Tensor& grad_output, const Tensor& self, const Tensor& target, const Tensor& weight,
                              int64_t reduction, int64_t ignore_index, const Tensor& total_weight, const Tensor& out) {
  LikelihoodOperands operands = describe_targets(self, target, weight, reduction, ignore_index);
  const bool recounts = operands.is_mean && is_half(self.dtype());  // Half precision cannot count a large batch.
  const Tensor divisor = recounts ? allocate_tensor(IntSpan(), DType::Float32) : total_weight;
  operands.total_weight = floats_to_read(divisor);
  if (recounts) sum_likelihoods(operands, self.dtype());
  operands.scores = floats_to_write(zero_(out));
  (reduction == kNoReduction ? operands.losses : operands.loss) = floats_to_read(grad_output);
  launch({"losses.cuh", "likelihood_backward", {compute_dtype(self.dtype())}}, cover(operands.samples), operands);
}

void adam_step_kernel(const Tensor& self, const Tensor& grad, const Tensor& exp_avg, const Tensor& exp_avg_sq,
                      const Tensor& max_exp_avg_sq, double beta1, double beta2, double eps, double decay, double shrink,
                      double step_size, double correction) {
  take_step(
      "AdamArguments", self.dtype(),
      AdamArguments{self.numel(), aligned_quads({self, grad, exp_avg, exp_avg_sq, max_exp_avg_sq}), self.mutable_data(),
                    grad.data(), exp_avg.mutable_data(), exp_avg_sq.mutable_data(), to_write(max_exp_avg_sq), 1 - beta1,
                    beta2, 1 - beta2, eps, decay, shrink, step_size, 1 / correction});
}

void sgd_step_kernel(const Tensor& self, const Tensor& grad, const Tensor& velocity, double decay, double momentum,
                     double dampening, bool nesterov, double step_size) {
  take_step("SgdArguments", self.dtype(),
            SgdArguments{self.numel(), aligned_quads({self, grad, velocity}), self.mutable_data(), grad.data(),
                         to_write(velocity), decay, momentum, 1 - dampening, step_size, nesterov});
}

}  // namespace rush::cuda
