#include "rush/impl/losses.h"

#include <numbers>

#include "rush/api/activations.h"
#include "rush/api/factories.h"
#include "rush/api/indexing.h"
#include "rush/api/losses.h"
#include "rush/api/normalization.h"
#include "rush/api/scans.h"
#include "rush/api/views.h"
#include "rush/ops/gradients/losses.h"
#include "rush/ops/promotion.h"
#include "rush/ops/value_checks.h"

namespace rush::impl {
namespace {

using gradients::floored_log, gradients::reduced_loss, gradients::weighted;

int64_t class_dim(const Tensor& scores) { return scores.dim() > 1 ? 1 : 0; }

/// The sizes of `scores` without its classes.
Dims sample_sizes(const Tensor& scores) {
  Dims sizes;
  for (int64_t d = 0; d < scores.dim(); ++d) {
    if (d != class_dim(scores)) sizes.push_back(scores.size(d));
  }
  return sizes;
}

void check_class_weights(const Tensor& weight, int64_t classes) {
  if (!weight.defined()) return;
  check(weight.dim() == 1 && weight.numel() == classes,
        "weight tensor should be defined either for all {} classes or no classes but got weight tensor of shape: {}",
        classes, weight.sizes());
}

/// `scores`, with each class multiplied by its weight.
Tensor class_weighted(const Tensor& scores, const Tensor& weight) {
  if (!weight.defined()) return scores;
  Dims sizes;
  for (int64_t d = class_dim(scores); d < scores.dim(); ++d) sizes.push_back(sizes.empty() ? weight.numel() : 1);
  return scores * rush::reshape(weight, sizes);
}

Tensor sum_along(const Tensor& values, int64_t dim, bool keepdim = false) {
  return rush::sum(values, IntSpan{dim}, keepdim);
}

void check_floating(const char* name, const Tensor& self) {
  if (!self.is_floating_point()) fail_for_dtype(name, self.dtype());
}

/// Scores of shape (batch, classes), from those of one sample or of a batch.
Tensor as_rows(const char* name, const Tensor& self) {
  check_floating(name, self);
  check(self.dim() <= 2 && (self.dim() == 0 || self.size(-1) > 0),
        "{}: Expected non-empty vector or matrix with optional 0-dim batch size, but got: {}", name, self.sizes());
  return self.dim() == 2 ? self : rush::reshape(self, {1, self.numel()});
}

/// Sums and products of narrow integers would wrap around.
Tensor as_floating(const Tensor& x) { return rush::to(x, floating_dtype(x.dtype())); }

}  // namespace

TensorSpecs<2> nll_loss_shape(const Tensor& self, const Tensor& target, const Tensor& weight, int64_t reduction,
                              int64_t /*ignore_index*/) {
  check_loss_reduction(reduction);
  check<ErrorKind::Value>(self.dim() > 0, "Expected 1 or more dimensions (got 0)");
  const Dims samples = sample_sizes(self);
  if (self.dim() > 1) {
    const int64_t batch = target.dim() > 0 ? target.size(0) : 0;
    check<ErrorKind::Value>(batch == self.size(0), "Expected input batch_size ({}) to match target batch_size ({}).",
                            self.size(0), batch);
  }
  check(self.dim() > 2 || target.dim() <= 1, "0D or 1D target tensor expected, multi-target not supported: got {}",
        target.sizes());
  check(self.dim() == 1 ? target.numel() == 1 : target.sizes() == IntSpan(samples), "Expected target size {}, got {}",
        IntSpan(samples), target.sizes());
  check(target.dtype() == DType::Int64 || target.dtype() == DType::UInt8,
        "expected scalar type Long for the target's classes, but found {}", target.dtype());
  check_class_weights(weight, self.size(class_dim(self)));
  check(!weight.defined() || weight.dtype() == self.dtype(), "expected scalar type {} for weight, but found {}",
        self.dtype(), weight.defined() ? weight.dtype() : self.dtype());
  const TensorSpec number(IntSpan(), self.dtype());
  return {reduction == kNoReduction ? TensorSpec(samples, self.dtype()) : number, number};
}

TensorSpec nll_loss_backward_shape(const Tensor& grad_output, const Tensor& self, const Tensor& target,
                                   const Tensor& weight, int64_t reduction, int64_t ignore_index,
                                   const Tensor& total_weight) {
  const TensorSpec loss = nll_loss_shape(self, target, weight, reduction, ignore_index)[0];
  check(grad_output.numel() == (reduction == kNoReduction ? target.numel() : 1) && total_weight.numel() == 1,
        "nll_loss_backward: expected a gradient of shape {} and one total weight, but got {} and {}",
        IntSpan(loss.layout.sizes), grad_output.sizes(), total_weight.sizes());
  check(grad_output.dtype() == self.dtype() && total_weight.dtype() == self.dtype(),
        "nll_loss_backward: expected a gradient and a total weight of dtype {}", self.dtype());
  return TensorSpec::like(self);
}

Tensor cross_entropy_loss(const Tensor& self, const Tensor& target, const Tensor& weight, int64_t reduction,
                          int64_t ignore_index, double label_smoothing) {
  check(label_smoothing >= 0 && label_smoothing <= 1, "label_smoothing must be between 0.0 and 1.0. Got: {}",
        label_smoothing);
  const int64_t dim = class_dim(self);
  const int64_t classes = self.size(dim);
  const double share = label_smoothing / static_cast<double>(classes);
  const Tensor log_probabilities = rush::log_softmax(self, dim);

  if (self.sizes() == target.sizes()) {
    check(target.is_floating_point(), "Expected floating point type for target with class probabilities, got {}",
          target.dtype());
    check(ignore_index < 0, "ignore_index is not supported for floating point target");
    check_class_weights(weight, classes);
    const Tensor smoothed = label_smoothing == 0 ? target : target * (1 - label_smoothing) + share;
    return reduced_loss(-sum_along(class_weighted(log_probabilities * smoothed, weight), dim), reduction);
  }

  const auto [loss, total_weight] = rush::nll_loss_forward(log_probabilities, target, weight, reduction, ignore_index);
  if (label_smoothing == 0) return loss;
  const Tensor ignored = rush::reshape(rush::to(target, DType::Int64) == ignore_index, sample_sizes(self));
  Tensor spread = rush::masked_fill(sum_along(class_weighted(log_probabilities, weight), dim), ignored, 0);
  if (reduction != kNoReduction) spread = rush::sum(spread);
  if (reduction == kMeanReduction) spread = spread / total_weight;
  return (1 - label_smoothing) * loss - share * spread;
}

Tensor mse_loss(const Tensor& self, const Tensor& target, int64_t reduction) {
  const Tensor error = self - target;
  check_floating("mse_loss", error);
  return reduced_loss(rush::mul_(error, error), reduction);
}

Tensor smooth_l1_loss(const Tensor& self, const Tensor& target, int64_t reduction, double beta) {
  check(beta >= 0, "smooth_l1_loss does not support negative values for beta, but got {}", beta);
  return reduced_loss(beta == 0 ? rush::abs(self - target) : rush::_huber(self, target, beta, beta), reduction);
}

Tensor huber_loss(const Tensor& self, const Tensor& target, int64_t reduction, double delta) {
  check(delta > 0, "huber_loss does not support non-positive values for delta, but got {}", delta);
  return reduced_loss(rush::_huber(self, target, delta, 1), reduction);
}

Tensor binary_cross_entropy(const Tensor& self, const Tensor& target, const Tensor& weight, int64_t reduction) {
  check_floating("binary_cross_entropy", self);
  check(self.dtype() == target.dtype(), "Found dtype {} but expected {}", target.dtype(), self.dtype());
  check(holds_everywhere((self >= 0) & (self <= 1)), "all elements of input should be between 0 and 1");
  check(holds_everywhere((target >= 0) & (target <= 1)), "all elements of target should be between 0 and 1");
  const Tensor losses = (target - 1) * floored_log(rush::log1p(-self)) - target * floored_log(rush::log(self));
  return reduced_loss(weight.defined() ? rush::mul_(losses, weight) : losses, reduction);
}

Tensor binary_cross_entropy_with_logits(const Tensor& self, const Tensor& target, const Tensor& weight,
                                        const Tensor& pos_weight, int64_t reduction) {
  const Tensor losses = rush::_logistic_loss(self, target, weighted(target, pos_weight));
  return reduced_loss(weight.defined() ? rush::mul_(losses, weight) : losses, reduction);
}

Tensor kl_div(const Tensor& self, const Tensor& target, int64_t reduction, bool log_target) {
  check(self.is_floating_point() && target.is_floating_point(), "kl_div: expected floating inputs, but got {} and {}",
        self.dtype(), target.dtype());
  const Tensor losses = log_target ? rush::exp(target) * (target - self) : rush::xlogy(target, target) - target * self;
  return reduced_loss(losses, reduction);
}

Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, bool log_input, bool full, double eps,
                        int64_t reduction) {
  Tensor losses = log_input ? rush::exp(input) - target * input : input - target * rush::log(input + eps);
  if (full) {
    const Tensor count = rush::clamp_min(target, 1);  // Keeps NaN out of the gradient of the unused terms.
    const Tensor stirling = count * rush::log(count) - count + 0.5 * rush::log(2 * std::numbers::pi * count);
    losses = losses + rush::masked_fill(stirling, target <= 1, 0);
  }
  return reduced_loss(losses, reduction);
}

Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target, double margin,
                           int64_t reduction) {
  check(input1.dim() == input2.dim() && input1.dim() == target.dim(),
        "margin_ranking_loss : All input tensors should have same dimension but got sizes: {}, {} and {}",
        input1.sizes(), input2.sizes(), target.sizes());
  return reduced_loss(rush::clamp_min(margin - target * (as_floating(input1) - input2), 0), reduction);
}

Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target, double margin,
                             int64_t reduction) {
  check(target.dim() <= 1, "0D or 1D target tensor expected, multi-target not supported: got {}", target.sizes());
  check(input1.dim() == target.dim() + 1 && input2.dim() == target.dim() + 1,
        "{}D target tensor expects {}D input tensors, but found inputs with sizes {} and {}.", target.dim(),
        target.dim() + 1, input1.sizes(), input2.sizes());
  const auto squared_norm = [](const Tensor& x) { return sum_along(as_floating(x) * x, -1) + 1e-12F; };
  const Tensor cosine =
      sum_along(as_floating(input1) * input2, -1) / rush::sqrt(squared_norm(input1) * squared_norm(input2));
  const Tensor apart = rush::where(target == -1, rush::clamp_min(cosine - margin, 0), 0);
  return reduced_loss(rush::where(target == 1, 1 - cosine, apart), reduction);
}

Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative, double margin,
                           double p, double eps, bool swap, int64_t reduction) {
  check(anchor.dim() == positive.dim() && anchor.dim() == negative.dim(),
        "The anchor, positive, and negative tensors are expected to have the same number of dimensions, but got: "
        "anchor {}D, positive {}D, and negative {}D inputs",
        anchor.dim(), positive.dim(), negative.dim());
  Tensor far = rush::pairwise_distance(anchor, negative, p, eps);
  if (swap) far = rush::minimum(far, rush::pairwise_distance(positive, negative, p, eps));
  return reduced_loss(rush::clamp_min(margin + rush::pairwise_distance(anchor, positive, p, eps) - far, 0), reduction);
}

Tensor multi_margin_loss(const Tensor& self, const Tensor& target, const Scalar& p, const Scalar& margin,
                         const Tensor& weight, int64_t reduction) {
  const Tensor scores = as_rows("multi_margin_loss", self);
  check(p.to_double() == 1 || p.to_double() == 2, "only p == 1 and p == 2 supported, but got {}", p.to_double());
  check(target.dim() <= 1 && target.numel() == scores.size(0), "inconsistent target size, expected {} but got {}",
        scores.size(0), target.sizes());
  check_class_weights(weight, scores.size(1));
  const Tensor column = rush::reshape(target, {scores.size(0), 1});
  const Tensor gaps = rush::relu(margin - rush::gather(scores, 1, column) + scores);
  Tensor losses = sum_along(rush::scatter(p.to_double() == 1 ? gaps : gaps * gaps, 1, column, 0), 1) / scores.size(1);
  if (weight.defined()) losses = losses * rush::index_select(weight, 0, target);
  return reduced_loss(rush::reshape(losses, target.sizes()), reduction);
}

Tensor multilabel_margin_loss(const Tensor& self, const Tensor& target, int64_t reduction) {
  const Tensor scores = as_rows("multilabel_margin_loss", self);
  const int64_t classes = scores.size(1);
  check(target.dim() == 2 ? target.sizes() == self.sizes() : self.dim() < 2 && target.numel() == classes,
        "inconsistent target size: {} for input of size: {}", target.sizes(), self.sizes());
  check(holds_everywhere((target >= -1) & (target < classes)), "target is out of range for {} classes", classes);

  const Tensor labels = rush::reshape(target, scores.sizes());
  const Tensor is_listed = rush::cumprod(labels >= 0, 1);
  const Tensor positions = labels * is_listed;
  const Tensor is_label = rush::scatter_add(rush::zeros_like(is_listed), 1, positions, is_listed) > 0;
  // Pairs of a label and a class, for only as many labels as the longest list has.
  const bool is_known = !self.is_meta() && self.numel() > 0;
  const int64_t longest = is_known ? rush::item(rush::max(sum_along(is_listed, 1))).to_int() : classes;
  const auto per_label = [&](const Tensor& x) { return rush::unsqueeze(rush::narrow(x, 1, 0, longest), 2); };
  const Tensor gaps = rush::relu(1 - per_label(rush::gather(scores, 1, positions)) + rush::unsqueeze(scores, 1));
  const Tensor counted = rush::masked_fill(gaps, per_label(is_listed == 0) | rush::unsqueeze(is_label, 1), 0);
  const Tensor losses = sum_along(sum_along(counted, 2), 1) / classes;
  return reduced_loss(self.dim() == 2 ? losses : rush::select(losses, 0, 0), reduction);
}

Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, double p, double eps, bool keepdim) {
  return rush::linalg_vector_norm(x1 - x2 + eps, p, IntSpan{-1}, keepdim);
}

Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, int64_t dim, double eps) {
  const DType dtype = rush::result_type(x1, x2);
  check(is_floating(dtype), "expected common dtype to be floating point, yet common dtype is {}", dtype);
  check(eps >= 0, "eps must be non-negative, got: {}", eps);
  const TensorList both = rush::broadcast_tensors({rush::to(x1, dtype), rush::to(x2, dtype)});
  const auto direction = [&](const Tensor& x) {
    return x / rush::clamp_min(rush::linalg_vector_norm(x, 2, IntSpan{dim}, true), eps);
  };
  return sum_along(direction(both[0]) * direction(both[1]), dim);
}

}  // namespace rush::impl
