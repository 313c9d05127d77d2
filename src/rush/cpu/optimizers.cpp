#include "rush/impl/optimizers.h"

#include "rush/core/dtype_switch.h"
#include "rush/cpu/optimizer_steps.h"
#include "rush/cpu/parallel.h"

namespace rush {
namespace {

void check_alike(const Tensor& parameter, const Tensor& other) {
  if (!other.defined()) return;
  check(other.sizes() == parameter.sizes() && other.dtype() == parameter.dtype(),
        "a parameter is {} of shape {}, but its gradient or its optimizer's state is {} of shape {}", parameter.dtype(),
        parameter.sizes(), other.dtype(), other.sizes());
  // Others are copied before the step.
  if (!parameter.is_contiguous() || !other.is_contiguous()) return;
  check(!may_overlap(parameter, other) || is_same_memory(parameter, other),
        "a parameter shares a part of its memory with its gradient or its optimizer's state");
}

}  // namespace

void impl::check_sgd_step(const Tensor& self, const Tensor& grad, const Tensor& velocity) {
  for (const Tensor* other : {&grad, &velocity}) check_alike(self, *other);
}

void impl::check_adam_step(const Tensor& self, const Tensor& grad, const Tensor& exp_avg, const Tensor& exp_avg_sq,
                           const Tensor& max_exp_avg_sq) {
  for (const Tensor* other : {&grad, &exp_avg, &exp_avg_sq, &max_exp_avg_sq}) check_alike(self, *other);
}

void cpu::sgd_step_kernel(const Tensor& self, const Tensor& grad, const Tensor& velocity, double decay, double momentum,
                          double dampening, bool nesterov, double step_size) {
  switch_dtype<float, double>(self.dtype(), "SGD", [&]<class T>() {
    T* buffer = velocity.defined() ? velocity.mutable_data<T>() : nullptr;
    const SgdStep<T> step{
        self.mutable_data<T>(), grad.data<T>(), buffer, decay, momentum, dampening, nesterov, step_size};
    parallel_for(self.numel(), grain_for(2),
                 [&](int64_t begin, int64_t end) { RUSH_WITH_ACTIVE_ISA(sgd_step(step, begin, end)); });
  });
}

void cpu::adam_step_kernel(const Tensor& self, const Tensor& grad, const Tensor& exp_avg, const Tensor& exp_avg_sq,
                           const Tensor& max_exp_avg_sq, double beta1, double beta2, double eps, double decay,
                           double shrink, double step_size, double correction) {
  switch_dtype<float, double>(self.dtype(), "Adam", [&]<class T>() {
    T* largest = max_exp_avg_sq.defined() ? max_exp_avg_sq.mutable_data<T>() : nullptr;
    const AdamStep<T> step{self.mutable_data<T>(),
                           grad.data<T>(),
                           exp_avg.mutable_data<T>(),
                           exp_avg_sq.mutable_data<T>(),
                           largest,
                           beta1,
                           beta2,
                           eps,
                           decay,
                           shrink,
                           step_size,
                           correction};
    parallel_for(self.numel(), grain_for(4),
                 [&](int64_t begin, int64_t end) { RUSH_WITH_ACTIVE_ISA(adam_step(step, begin, end)); });
  });
}

}  // namespace rush
