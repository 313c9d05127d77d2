# Connectionist temporal classification: the probability of a label sequence, summed over its alignments with the frames.

- func: ctc_loss.IntList(Tensor log_probs, Tensor targets, int[] input_lengths, int[] target_lengths, int blank=0, int reduction=Mean, bool zero_infinity=False) -> Tensor
  doc: The negative log-likelihood of each target sequence, over all its alignments with the input.
  composite: ctc_loss
  widen: true

- func: ctc_loss.Tensor(Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, int blank=0, int reduction=Mean, bool zero_infinity=False) -> Tensor
  composite: ctc_loss

- func: _ctc_loss(Tensor log_probs, Tensor targets, int[] input_lengths, int[] target_lengths, int blank=0, bool zero_infinity=False) -> (Tensor, Tensor)
  shape: ctc_loss_shape
  cpu: ctc_loss_kernel
  dtypes: floating
  contiguous: all
  widen: true
  differentiable: result0
  derivative:
    log_probs: _ctc_loss_backward(grad, log_probs, targets, input_lengths, target_lengths, result0, result1, blank, zero_infinity)

# As in PyTorch, the gradient takes log_probs to be normalised: it is that of the logits which they came from.
- func: _ctc_loss_backward(Tensor grad, Tensor log_probs, Tensor targets, int[] input_lengths, int[] target_lengths, Tensor neg_log_likelihood, Tensor log_alpha, int blank, bool zero_infinity=False) -> Tensor
  variants: none
  shape: ctc_loss_backward_shape
  cpu: ctc_loss_backward_kernel
  dtypes: floating
  contiguous: all
  widen: true
