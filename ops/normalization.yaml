# Softmax and the normalisation layers.

- func: softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor
  doc: Exponentials that are scaled to sum to 1 along `dim`.
  variants: function, method, out
  aliases: special_softmax
  composite: "_softmax(dtype ? to(self, *dtype) : self, dim, false)"

- func: _softmax(Tensor self, int dim, bool half_to_float) -> Tensor
  variants: function, out
  shape: softmax_shape
  cpu: softmax_kernel
  cuda: softmax_kernel
  defers: true
  dtypes: floating
  contiguous: self
  widen: true
  derivative:
    self: _softmax_backward_data(grad, result, dim, self.dtype())

- func: _safe_softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor
  shape: safe_softmax_shape
  cpu: safe_softmax_kernel
  cuda: safe_softmax_kernel
  defers: true
  contiguous: self
  widen: true
  derivative:
    self: _softmax_backward_data(grad, result, dim, grad.dtype())

- func: _softmax_backward_data(Tensor grad_output, Tensor output, int dim, ScalarType input_dtype) -> Tensor
  variants: function, out
  out: out(grad_input)
  shape: softmax_backward_shape
  cpu: softmax_backward_kernel
  cuda: softmax_backward_kernel
  defers: true
  dtypes: floating
  contiguous: all
  widen: true
  derivative:
    grad_output: _softmax_backward_data(to(grad, output.dtype()), output, dim, output.dtype())
    output: grad * (grad_output - sum(grad_output * output, {dim}, true)) - grad_output * sum(grad * output, {dim}, true)

- func: log_softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor
  doc: The logarithm of `softmax`, without overflow.
  variants: function, method, out
  aliases: special_log_softmax
  composite: "_log_softmax(dtype ? to(self, *dtype) : self, dim, false)"

- func: _log_softmax(Tensor self, int dim, bool half_to_float) -> Tensor
  variants: function, out
  shape: softmax_shape
  cpu: log_softmax_kernel
  cuda: log_softmax_kernel
  defers: true
  dtypes: floating
  contiguous: self
  widen: true
  derivative:
    self: _log_softmax_backward_data(grad, result, dim, self.dtype())

- func: _log_softmax_backward_data(Tensor grad_output, Tensor output, int dim, ScalarType input_dtype) -> Tensor
  variants: function, out
  shape: softmax_backward_shape
  cpu: log_softmax_backward_kernel
  cuda: log_softmax_backward_kernel
  defers: true
  dtypes: floating
  contiguous: all
  widen: true
  derivative:
    grad_output: grad - sum(grad * exp(output), {dim}, true)
    output: -sum(grad_output, {dim}, true) * grad * exp(output)

- func: layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None, float eps=1e-05, bool cudnn_enable=True) -> Tensor
  doc: Gives the last dimensions a mean of 0 and a variance of 1, and then scales and shifts them.
  composite: native_layer_norm(input, normalized_shape, weight, bias, eps)[0]

- func: native_layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight, Tensor? bias, float eps) -> (Tensor, Tensor, Tensor)
  doc: Like `layer_norm`, and also returns the means and inverse deviations.
  shape: layer_norm_shapes
  cpu: layer_norm_kernel
  cuda: layer_norm_kernel
  defers: true
  dtypes: floating
  contiguous: all
  widen: true
  differentiable: result0
  derivative:
    input, weight, bias: layer_norm_gradients(grad, input, normalized_shape, result1, result2, weight, eps, grad_input_mask)

- func: native_layer_norm_backward(Tensor grad_out, Tensor input, SymInt[] normalized_shape, Tensor mean, Tensor rstd, Tensor? weight, Tensor? bias, bool[3] output_mask) -> (Tensor, Tensor, Tensor)
  variants: none
  shape: layer_norm_backward_shapes
  cpu: layer_norm_backward_kernel
  cuda: layer_norm_backward_kernel
  defers: true
  dtypes: floating
  contiguous: all
  widen: true

- func: rms_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, float? eps=None) -> Tensor
  doc: Divides the last dimensions by their root mean square, and then scales them.
  composite: rms_norm

- func: _fused_rms_norm(Tensor input, int[] normalized_shape, Tensor? weight, float? eps) -> (Tensor, Tensor)
  shape: rms_norm_shapes
  cpu: rms_norm_kernel
  cuda: rms_norm_kernel
  defers: true
  dtypes: floating
  contiguous: all
  widen: true
  differentiable: result0
  derivative:
    input, weight: rms_norm_gradients(grad, input, normalized_shape, result1, weight, eps, grad_input_mask)

- func: _fused_rms_norm_backward(Tensor grad_out, Tensor input, int[] normalized_shape, Tensor rstd, Tensor? weight, bool[2] output_mask) -> (Tensor, Tensor)
  variants: none
  shape: rms_norm_backward_shapes
  cpu: rms_norm_backward_kernel
  cuda: rms_norm_backward_kernel
  defers: true
  dtypes: floating
  contiguous: all
  widen: true

- func: batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, bool training, float momentum, float eps, bool cudnn_enabled) -> Tensor
  doc: Normalises each channel, by the batch's statistics in training and otherwise by the running ones.
  composite: batch_norm

- func: native_batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)
  doc: Like `batch_norm`, and also returns the batch's means and inverse deviations.
  variants: function, out
  out: out(out, save_mean, save_invstd)
  shape: batch_norm_shapes
  cpu: batch_norm_kernel
  cuda: batch_norm_kernel
  defers: true
  dtypes: floating
  contiguous: weight, bias, running_mean, running_var
  writes: running_mean, running_var
  widen: true
  differentiable: result0
  derivative:
    input, weight, bias: batch_norm_gradients(grad, input, weight, running_mean, running_var, result1, result2, training, eps, grad_input_mask)

- func: native_batch_norm_backward(Tensor grad_out, Tensor input, Tensor? weight, Tensor? running_mean, Tensor? running_var, Tensor? save_mean, Tensor? save_invstd, bool train, float eps, bool[3] output_mask) -> (Tensor, Tensor, Tensor)
  variants: none
  shape: batch_norm_backward_shapes
  cpu: batch_norm_backward_kernel
  cuda: batch_norm_backward_kernel
  defers: true
  dtypes: floating
  contiguous: weight, running_mean, running_var, save_mean, save_invstd
  widen: true

- func: _native_batch_norm_legit(Tensor input, Tensor? weight, Tensor? bias, Tensor(a!) running_mean, Tensor(b!) running_var, bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)
  composite: native_batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps)

- func: _native_batch_norm_legit.no_stats(Tensor input, Tensor? weight, Tensor? bias, bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)
  composite: native_batch_norm(input, weight, bias, Tensor(), Tensor(), training, momentum, eps)

- func: _native_batch_norm_legit_no_training(Tensor input, Tensor? weight, Tensor? bias, Tensor running_mean, Tensor running_var, float momentum, float eps) -> (Tensor, Tensor, Tensor)
  composite: native_batch_norm(input, weight, bias, running_mean, running_var, false, momentum, eps)

- func: batch_norm_update_stats(Tensor input, Tensor? running_mean, Tensor? running_var, float momentum) -> (Tensor, Tensor)
  doc: The mean and variance of each channel, which also move the running ones.
  primitive: batch_norm_update_stats
  writes: running_mean, running_var
  derivative: none

- func: instance_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, bool use_input_stats, float momentum, float eps, bool cudnn_enabled) -> Tensor
  doc: Normalises each channel of each sample.
  composite: instance_norm

- func: group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, float eps=1e-05, bool cudnn_enabled=True) -> Tensor
  doc: Normalises each group of channels of each sample.
  composite: group_norm

- func: native_group_norm(Tensor input, Tensor? weight, Tensor? bias, SymInt N, SymInt C, SymInt HxW, int group, float eps) -> (Tensor, Tensor, Tensor)
  doc: Like `group_norm`, and also returns the means and inverse deviations.
  shape: group_norm_shapes
  cpu: group_norm_kernel
  cuda: group_norm_kernel
  defers: true
  dtypes: floating
  contiguous: weight, bias
  widen: true
  derivative:
    input, weight, bias: group_norm_gradients({grad0, grad1, grad2}, input, result1, result2, weight, N, C, HxW, group, eps, grad_input_mask)

- func: native_group_norm_backward(Tensor grad_out, Tensor input, Tensor mean, Tensor rstd, Tensor? weight, SymInt N, SymInt C, SymInt HxW, int group, bool[3] output_mask) -> (Tensor, Tensor, Tensor)
  variants: none
  shape: group_norm_backward_shapes
  cpu: group_norm_backward_kernel
  cuda: group_norm_backward_kernel
  defers: true
  dtypes: floating
  contiguous: mean, rstd, weight
  widen: true
