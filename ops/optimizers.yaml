# One optimizer step for one parameter, in a single pass over memory.

# `decay` is added to the gradient as a multiple of the parameter, and `shrink` multiplies the parameter.
# `step_size` and `correction`, which divides the root of the second moment, hold the bias corrections.
- func: _adam_step_(Tensor(a!) self, Tensor grad, Tensor(b!) exp_avg, Tensor(c!) exp_avg_sq, Tensor(d!)? max_exp_avg_sq, float beta1, float beta2, float eps, float decay, float shrink, float step_size, float correction) -> Tensor(a!)
  python_module: nn
  check: check_adam_step(self, grad, exp_avg, exp_avg_sq, max_exp_avg_sq)
  cpu: adam_step_kernel
  cuda: adam_step_kernel
  dtypes: floating
  contiguous: all
  widen: true

# Without `velocity` there is no momentum.
- func: _sgd_step_(Tensor(a!) self, Tensor grad, Tensor(b!)? velocity, float decay, float momentum, float dampening, bool nesterov, float step_size) -> Tensor(a!)
  python_module: nn
  check: check_sgd_step(self, grad, velocity)
  cpu: sgd_step_kernel
  cuda: sgd_step_kernel
  dtypes: floating
  contiguous: all
  widen: true
