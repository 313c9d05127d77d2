#include "rush/impl/alignment.h"

#include <algorithm>
#include <cmath>

#include "rush/api/alignment.h"
#include "rush/api/comparison.h"
#include "rush/api/copies.h"
#include "rush/api/reductions.h"
#include "rush/api/views.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/indexing.h"
#include "rush/ops/loss_reduction.h"

namespace rush::impl {
namespace {

Dims read_lengths(const char* name, const Tensor& lengths) {
  check(is_integer(lengths.dtype()), "{} must be integral, but got {}", name, lengths.dtype());
  const Tensor numbers = rush::contiguous(rush::to(lengths, kCPU, DType::Int64));
  return IntSpan(numbers.data<int64_t>(), numbers.data<int64_t>() + numbers.numel());
}

}  // namespace

TensorSpecs<2> ctc_loss_shape(const Tensor& log_probs, const Tensor& targets, IntSpan input_lengths,
                              IntSpan target_lengths, int64_t blank, bool /*zero_infinity*/) {
  check(log_probs.dim() == 3, "Expected log_probs of shape (time, batch, classes), but got {}", log_probs.sizes());
  check(log_probs.numel() > 0, "log_probs tensor must not be empty");
  check(targets.dim() == 1 || targets.dim() == 2, "Expected 1 or 2 dimensions in targets, but got {}", targets.sizes());
  check(is_index_dtype(targets), "Expected targets to have scalar type Long or Int, but got {}", targets.dtype());
  const int64_t batch = log_probs.size(1);
  check(blank >= 0 && blank < log_probs.size(2), "blank must be in label range, but got {} for {} classes", blank,
        log_probs.size(2));
  check(input_lengths.size() == batch, "input_lengths must be of size batch_size, {}", batch);
  check(target_lengths.size() == batch, "target_lengths must be of size batch_size, {}", batch);
  int64_t longest = 0;
  int64_t total = 0;
  for (int64_t i = 0; i < batch; ++i) {
    check(input_lengths[i] >= 0, "Expected input_lengths to have value at least 0, but got value {}", input_lengths[i]);
    check(input_lengths[i] <= log_probs.size(0), "Expected input_lengths to have value at most {}, but got value {}",
          log_probs.size(0), input_lengths[i]);
    check(target_lengths[i] >= 0, "Expected target_lengths to have value at least 0, but got value {}",
          target_lengths[i]);
    check(target_lengths[i] <= targets.size(-1),
          "Expected tensor to have size at least {} at dimension {}, but got size {} for argument #2 'targets'",
          target_lengths[i], targets.dim() - 1, targets.size(-1));
    longest = std::max(longest, target_lengths[i]);
    total += target_lengths[i];
  }
  const int64_t expected = targets.dim() == 1 ? total : batch;
  check(targets.size(0) == expected,
        "Expected tensor to have size {} at dimension 0, but got size {} for argument #2 'targets'", expected,
        targets.size(0));
  return {TensorSpec({batch}, log_probs.dtype()),
          TensorSpec({batch, log_probs.size(0), 2 * longest + 1}, log_probs.dtype())};
}

TensorSpec ctc_loss_backward_shape(const Tensor& grad, const Tensor& log_probs, const Tensor& targets,
                                   IntSpan input_lengths, IntSpan target_lengths, const Tensor& neg_log_likelihood,
                                   const Tensor& log_alpha, int64_t blank, bool zero_infinity) {
  const auto [losses, table] = ctc_loss_shape(log_probs, targets, input_lengths, target_lengths, blank, zero_infinity);
  const auto fits = [](const Tensor& tensor, const TensorSpec& spec) {
    return tensor.sizes() == spec.layout.sizes && tensor.dtype() == spec.dtype;
  };
  check(fits(grad, losses) && fits(neg_log_likelihood, losses) && fits(log_alpha, table),
        "grad, neg_log_likelihood and log_alpha must have the sizes and dtype that _ctc_loss gives");
  return TensorSpec::like(log_probs);
}

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, IntSpan input_lengths, IntSpan target_lengths,
                int64_t blank, int64_t reduction, bool zero_infinity) {
  check_loss_reduction(reduction);
  const bool is_batched = log_probs.dim() != 2;
  Tensor losses = rush::_ctc_loss(is_batched ? log_probs : rush::unsqueeze(log_probs, 1),
                                  is_index_dtype(targets) ? targets : rush::to(targets, DType::Int64), input_lengths,
                                  target_lengths, blank, zero_infinity)[0];
  if (zero_infinity) losses = rush::masked_fill(losses, losses == INFINITY, Scalar(0));
  if (reduction == kNoReduction) return is_batched ? losses : rush::squeeze(losses, 0);
  if (reduction != kMeanReduction) return rush::sum(losses);
  const Tensor counts = Tensor::allocate({target_lengths.size()}, DType::Int64);
  std::ranges::transform(target_lengths, counts.mutable_data<int64_t>(), [](int64_t n) { return n > 0 ? n : 1; });
  return rush::mean(losses / rush::to(counts, losses));
}

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, int64_t blank, int64_t reduction, bool zero_infinity) {
  return rush::ctc_loss(log_probs, targets, read_lengths("input_lengths", input_lengths),
                        read_lengths("target_lengths", target_lengths), blank, reduction, zero_infinity);
}

}  // namespace rush::impl
