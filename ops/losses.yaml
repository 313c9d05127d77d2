# Losses, and the distances that they use. `reduction` is 0 for none, 1 for the mean and 2 for the sum.

- func: nll_loss_forward(Tensor self, Tensor target, Tensor? weight, int reduction, SymInt ignore_index) -> (Tensor output, Tensor total_weight)
  variants: none
  shape: nll_loss_shape
  cpu: nll_loss_kernel
  cuda: nll_loss_kernel
  dtypes: floating
  contiguous: all
  differentiable: output
  node: NllLossBackward0
  derivative:
    self: nll_loss_backward(grad, self, target, weight, reduction, ignore_index, total_weight)
    target: none

- func: nll_loss_backward(Tensor grad_output, Tensor self, Tensor target, Tensor? weight, int reduction, SymInt ignore_index, Tensor total_weight) -> Tensor
  variants: none
  shape: nll_loss_backward_shape
  cpu: nll_loss_backward_kernel
  cuda: nll_loss_backward_kernel
  dtypes: floating
  contiguous: grad_output, target, weight
  derivative:
    grad_output: nll_loss_nd(grad, target, weight, reduction, ignore_index)
    self: zeros_alike(grad)
    target: none

- func: nll_loss_nd(Tensor self, Tensor target, Tensor? weight=None, int reduction=Mean, SymInt ignore_index=-100) -> Tensor
  doc: The negated log-probability of each target class, for any number of dimensions.
  python_module: nn
  composite: nll_loss_forward(self, target, weight, reduction, ignore_index)[0]

- func: nll_loss(Tensor self, Tensor target, Tensor? weight=None, int reduction=Mean, SymInt ignore_index=-100) -> Tensor
  doc: The negated log-probability of each target class.
  variants: function, out
  python_module: nn
  composite: nll_loss_nd(self, target, weight, reduction, ignore_index)

- func: nll_loss2d(Tensor self, Tensor target, Tensor? weight=None, int reduction=Mean, SymInt ignore_index=-100) -> Tensor
  doc: The negated log-probability of each pixel's target class.
  variants: function, out
  python_module: nn
  composite: nll_loss_nd(self, target, weight, reduction, ignore_index)

- func: cross_entropy_loss(Tensor self, Tensor target, Tensor? weight=None, int reduction=Mean, SymInt ignore_index=-100, float label_smoothing=0.0) -> Tensor
  doc: The cross-entropy between logits and target classes or probabilities.
  python_module: nn
  composite: cross_entropy_loss
  widen: true

- func: l1_loss(Tensor self, Tensor target, int reduction=Mean) -> Tensor
  doc: The absolute difference from the target.
  python_module: nn
  composite: reduced_loss(abs(self - target), reduction)
  widen: true

- func: mse_loss(Tensor self, Tensor target, int reduction=Mean) -> Tensor
  doc: The squared difference from the target.
  variants: function, out
  python_module: nn
  primitive: mse_loss
  widen: true
  derivative:
    self: unreduced(2 * grad, self - target, reduction)
    target: unreduced(2 * grad, target - self, reduction)

- func: smooth_l1_loss(Tensor self, Tensor target, int reduction=Mean, float beta=1.0) -> Tensor
  doc: The absolute difference from the target, rounded off by a parabola within `beta`.
  variants: function, out
  python_module: nn
  primitive: smooth_l1_loss
  widen: true
  derivative:
    self: smooth_l1_gradient(grad, self, target, reduction, beta)
    target: smooth_l1_gradient(grad, target, self, reduction, beta)

- func: huber_loss(Tensor self, Tensor target, int reduction=Mean, float delta=1.0) -> Tensor
  doc: Half the squared difference from the target, going on as a line past `delta`.
  variants: function, out
  python_module: nn
  primitive: huber_loss
  widen: true
  derivative:
    self: huber_gradient(grad, self, target, reduction, delta, 1)
    target: huber_gradient(grad, target, self, reduction, delta, 1)

- func: _huber(Tensor self, Tensor target, float delta, float divisor) -> Tensor
  variants: none
  formula: Huber on floating
  derivative:
    self: _huber_backward(grad, self, target, delta, divisor)
    target: _huber_backward(grad, target, self, delta, divisor)

- func: _huber_backward(Tensor grad_output, Tensor self, Tensor target, float delta, float divisor) -> Tensor
  variants: none
  formula: HuberBackward on floating
  derivative:
    grad_output: _huber_backward(grad, self, target, delta, divisor)
    self: where(abs(self - target) <= delta, grad * grad_output / divisor, 0)
    target: where(abs(self - target) <= delta, grad * grad_output / -divisor, 0)

- func: binary_cross_entropy(Tensor self, Tensor target, Tensor? weight=None, int reduction=Mean) -> Tensor
  doc: The cross-entropy between probabilities and targets from 0 to 1.
  variants: function, out
  python_module: nn
  primitive: binary_cross_entropy
  widen: true
  derivative:
    self: unreduced(grad, weighted(binary_cross_entropy_slope(self, target), weight), reduction)
    target: unreduced(grad, weighted(floored_log(log1p(-self)) - floored_log(log(self)), weight), reduction)

- func: binary_cross_entropy_with_logits(Tensor self, Tensor target, Tensor? weight=None, Tensor? pos_weight=None, int reduction=Mean) -> Tensor
  doc: The cross-entropy between the sigmoids of logits and targets from 0 to 1.
  primitive: binary_cross_entropy_with_logits
  widen: true
  derivative:
    self: unreduced(grad, weighted(logistic_slope(self, target, weighted(target, pos_weight)), weight), reduction)
    target: unreduced(grad, weighted(log_sigmoid(-self) - weighted(log_sigmoid(self), pos_weight), weight), reduction)

- func: _logistic_loss(Tensor self, Tensor target, Tensor positive) -> Tensor
  variants: none
  formula: LogisticLoss on floating
  derivative:
    self: grad * _logistic_loss_slope(self, target, positive)
    target: grad * log_sigmoid(-self)
    positive: -grad * log_sigmoid(self)

- func: _logistic_loss_slope(Tensor self, Tensor target, Tensor positive) -> Tensor
  variants: none
  formula: LogisticLossSlope on floating
  derivative:
    self: grad * (1 - target + positive) * sigmoid(self) * sigmoid(-self)
    target: -grad * sigmoid(self)
    positive: -grad * sigmoid(-self)

- func: soft_margin_loss(Tensor self, Tensor target, int reduction=Mean) -> Tensor
  doc: The logistic loss log(1 + exp(-target * x)), for targets of 1 and -1.
  variants: function, out
  python_module: nn
  composite: reduced_loss(-log_sigmoid(self * target), reduction)
  widen: true

- func: kl_div(Tensor self, Tensor target, int reduction=Mean, *, bool log_target=False) -> Tensor
  doc: The terms of the Kullback-Leibler divergence of the target from the log-probabilities in the input.
  composite: kl_div
  widen: true

- func: poisson_nll_loss(Tensor input, Tensor target, bool log_input, bool full, float eps, int reduction) -> Tensor
  doc: The negative log-likelihood of counts under Poisson rates.
  composite: poisson_nll_loss
  widen: true

- func: hinge_embedding_loss(Tensor self, Tensor target, float margin=1.0, int reduction=Mean) -> Tensor
  doc: The input where the target is 1, and what it lacks of `margin` where that is -1.
  composite: reduced_loss(where(target != 1, clamp_min(margin - self, 0), 0) + where(target != -1, self, 0), reduction)
  widen: true

- func: margin_ranking_loss(Tensor input1, Tensor input2, Tensor target, float margin=0.0, int reduction=Mean) -> Tensor
  doc: What target * (input1 - input2) lacks of `margin`.
  composite: margin_ranking_loss
  widen: true

- func: cosine_embedding_loss(Tensor input1, Tensor input2, Tensor target, float margin=0.0, int reduction=Mean) -> Tensor
  doc: One minus the cosine where the target is 1, and its excess over `margin` where that is -1.
  composite: cosine_embedding_loss
  widen: true

- func: triplet_margin_loss(Tensor anchor, Tensor positive, Tensor negative, float margin=1.0, float p=2, float eps=1e-06, bool swap=False, int reduction=Mean) -> Tensor
  doc: What the negative lacks of being `margin` further from the anchor than the positive is.
  composite: triplet_margin_loss
  widen: true

- func: multi_margin_loss(Tensor self, Tensor target, Scalar p=1, Scalar margin=1, Tensor? weight=None, int reduction=Mean) -> Tensor
  doc: What the target class's score lacks of leading each other class by `margin`.
  variants: function, out
  python_module: nn
  composite: multi_margin_loss
  widen: true

- func: multilabel_margin_loss(Tensor self, Tensor target, int reduction=Mean) -> Tensor
  doc: What each target class's score lacks of leading each other class by 1.
  variants: function, out
  python_module: nn
  composite: multilabel_margin_loss
  widen: true

- func: pairwise_distance(Tensor x1, Tensor x2, float p=2, float eps=1e-06, bool keepdim=False) -> Tensor
  doc: The p-norm of x1 - x2 + eps along the last dimension.
  composite: pairwise_distance
  widen: true

- func: cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08) -> Tensor
  doc: The cosine of the angle between the vectors along `dim`.
  composite: cosine_similarity
  widen: true
