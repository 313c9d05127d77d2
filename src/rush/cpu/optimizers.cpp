#include "rush/impl/optimizers.h"

#include "rush/core/dtype_switch.h"
#include "rush/cpu/adam.h"
#include "rush/cpu/parallel.h"

namespace rush {

void impl::check_adam_step(const Tensor& self, const Tensor& grad, const Tensor& exp_avg, const Tensor& exp_avg_sq,
                           const Tensor& max_exp_avg_sq) {
  for (const Tensor* other : {&grad, &exp_avg, &exp_avg_sq, &max_exp_avg_sq}) {
    if (!other->defined()) continue;
    check(other->sizes() == self.sizes() && other->dtype() == self.dtype(),
          "Adam: a parameter is {} of shape {}, but its gradient or state is {} of shape {}", self.dtype(),
          self.sizes(), other->dtype(), other->sizes());
  }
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
