#include "rush/ops/attention.h"

#include <cmath>

#include "rush/api/attention.h"
#include "rush/api/binary.h"
#include "rush/api/comparison.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/matmul.h"
#include "rush/api/normalization.h"
#include "rush/api/random.h"
#include "rush/api/reductions.h"
#include "rush/api/views.h"
#include "rush/impl/attention.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/differentiation.h"
#include "rush/ops/gradients/attention.h"

namespace rush {
namespace {

void check_operands(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask) {
  check(query.dtype() == key.dtype() && query.dtype() == value.dtype(),
        "Expected query, key, and value to have the same dtype, but got query.dtype: {} key.dtype: {} and "
        "value.dtype: {} instead.",
        query.dtype(), key.dtype(), value.dtype());
  check(is_floating_or_complex(query.dtype()), "attention needs floating-point tensors, but got {}", query.dtype());
  check(query.dim() >= 2 && key.dim() >= 2 && value.dim() >= 2,
        "Expected query, key, and value to all be  at least 2 dimensional, but got query.dim: {} key.dim: {} and "
        "value.dim: {} instead.",
        query.dim(), key.dim(), value.dim());
  if (!mask.defined()) return;
  check(mask.dtype() == DType::Bool || mask.dtype() == DType::Float32 || mask.dtype() == query.dtype(),
        "Expected attn_mask dtype to be bool or float or to match query dtype, but got attn_mask.dtype: {} and  "
        "query.dtype: {} instead.",
        mask.dtype(), query.dtype());
}

void check_causal_is_alone(const Tensor& mask, bool is_causal) {
  check(!is_causal || !mask.defined(),
        "_scaled_dot_product_attention: Explicit attn_mask should not be set when is_causal=True");
}

/// What to add to the scores, in a dtype whose arithmetic is done in the same type as that of `dtype`.
Tensor additive_mask(const Tensor& mask, DType dtype) {
  if (!mask.defined()) return mask;
  if (mask.dtype() == DType::Bool) return where(mask, scalar_tensor(0, TensorOptions(dtype, mask.device())), -INFINITY);
  return compute_dtype(mask.dtype()) == compute_dtype(dtype) ? mask : to(mask, dtype);
}

/// Whether these are batches of heads that the blocked kernel takes.
bool fits_blocks(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask) {
  if (query.dim() != 4 || key.dim() != 4 || value.dim() != 4) return false;
  if (query.numel() == 0 || key.numel() == 0 || value.numel() == 0) return false;
  return key.sizes().first(3) == value.sizes().first(3) && key.size(0) == query.size(0) &&
         query.size(1) % key.size(1) == 0 && key.size(3) == query.size(3) &&
         (!mask.defined() ||
          can_broadcast_to(mask.sizes(), {query.size(0), query.size(1), query.size(2), key.size(2)}));
}

Tensor with_four_dims(Tensor tensor) {
  while (tensor.dim() < 4) tensor = unsqueeze(tensor, 0);
  return tensor;
}

bool can_use_blocks(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask, bool enable_gqa) {
  const int64_t rank = query.dim();
  if (!kFloatingTypes.contains(query.dtype()) || key.dim() != rank || value.dim() != rank) return false;
  if (mask.defined() && (mask.dim() > rank || is_differentiated(mask))) return false;
  const bool heads_broadcast = rank == 2 || key.size(-3) == query.size(-3) || key.size(-3) == 1;
  if (enable_gqa ? rank == 2 : !heads_broadcast) return false;
  return fits_blocks(with_four_dims(query), with_four_dims(key), with_four_dims(value), mask);
}

/// Gives each of `heads` its own copy of the head that its group shares.
Tensor repeat_heads(const Tensor& tensor, int64_t heads) {
  const int64_t shared = tensor.size(-3);
  if (shared == heads || shared == 1) return tensor;
  check(shared > 0 && heads % shared == 0,
        "Number of heads in key and value must divide the number of heads in query, but {} does not divide {}", shared,
        heads);
  Dims sizes(tensor.sizes());
  sizes.insert(sizes.size() - 2, heads / shared);
  return flatten(expand(unsqueeze(tensor, -3), sizes), -4, -3);
}

/// The gradient of repeat_heads(), for four dimensions.
Tensor sum_groups(const Tensor& grad, int64_t shared) {
  return grad.size(1) == shared ? grad : sum(unflatten(grad, 1, {shared, -1}), {2});
}

Tensor attention_weights(const Tensor& query, const Tensor& key, const Tensor& mask, bool is_causal, double scale) {
  // Scaling both factors first keeps their products from overflowing.
  const double root = std::sqrt(std::abs(scale));
  Tensor scores = matmul(query * std::copysign(root, scale), transpose(key, -2, -1) * root);
  if (mask.defined()) {
    check(can_broadcast_to(mask.sizes(), scores.sizes()), "output with shape {} doesn't match the broadcast shape {}",
          scores.sizes(), broadcast_sizes(scores.sizes(), mask.sizes()));
    scores = scores + additive_mask(mask, scores.dtype());
  }
  if (is_causal) {
    const TensorOptions positions(DType::Int64, query.device());
    scores =
        where(arange(key.size(-2), positions) <= unsqueeze(arange(query.size(-2), positions), 1), scores, -INFINITY);
  }
  return _safe_softmax(scores, -1);
}

/// Heads lie as the query's do. If that was made as [batch, position, head, width], joining them needs no copy.
TensorSpec heads_like(const Tensor& tensor, int64_t width) {
  const Dims sizes{tensor.size(0), tensor.size(1), tensor.size(2), width};
  if (tensor.is_contiguous() || tensor.stride(1) >= tensor.stride(2)) return {sizes, tensor.dtype()};
  return TensorSpec::with_layout(Layout::packed_in_order(sizes, {3, 1, 2, 0}), tensor.dtype());
}

}  // namespace

double attention_scale(const Tensor& query, std::optional<double> scale) {
  return scale ? *scale : 1 / std::sqrt(static_cast<double>(query.size(-1)));
}

namespace impl {

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& attn_mask, double dropout_p,
                 bool is_causal, std::optional<double> scale, bool enable_gqa) {
  check_operands(query, key, value, attn_mask);
  const int64_t rank = query.dim();
  if (rank != 4) check_causal_is_alone(attn_mask, is_causal);
  if (dropout_p <= 0 && can_use_blocks(query, key, value, attn_mask, enable_gqa)) {
    const Tensor output = rush::_scaled_dot_product_flash_attention_for_cpu(
        with_four_dims(query), with_four_dims(key), with_four_dims(value), 0, is_causal,
        additive_mask(attn_mask, query.dtype()), scale)[0];
    return rank == 4 ? output : view(output, output.sizes().last(rank));
  }
  return rush::_scaled_dot_product_attention_math(query, key, value, attn_mask, dropout_p, is_causal, Tensor(), scale,
                                                  enable_gqa)[0];
}

Tensors<2> attention_by_parts(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& attn_mask,
                              double dropout_p, bool is_causal, const Tensor& dropout_mask, std::optional<double> scale,
                              bool enable_gqa) {
  check_causal_is_alone(attn_mask, is_causal);
  const auto shared = [&](const Tensor& tensor) { return enable_gqa ? repeat_heads(tensor, query.size(-3)) : tensor; };
  Tensor weights = attention_weights(query, shared(key), attn_mask, is_causal, attention_scale(query, scale));
  if (dropout_p > 0 && dropout_mask.defined()) {
    weights = where(to(dropout_mask, DType::Bool), weights, 0);
    return {rush::matmul(weights, shared(value) / (1 - dropout_p)), weights};
  }
  if (dropout_p > 0) weights = dropout(weights, dropout_p, true);
  return {rush::matmul(weights, shared(value)), weights};
}

TensorSpecs<2> blocked_attention_shape(const Tensor& query, const Tensor& key, const Tensor& value, double dropout_p,
                                       bool /*is_causal*/, const Tensor& attn_mask, std::optional<double> /*scale*/) {
  check_operands(query, key, value, attn_mask);
  check(dropout_p == 0, "flash attention has no dropout on the CPU, but dropout_p is {}", dropout_p);
  check(fits_blocks(query, key, value, attn_mask),
        "flash attention needs non-empty tensors of shape [batch, heads, positions, width] that match each other and "
        "the mask, but got query {}, key {} and value {}",
        query.sizes(), key.sizes(), value.sizes());
  const DType wide = compute_dtype(query.dtype());
  if (attn_mask.defined()) {
    check(compute_dtype(attn_mask.dtype()) == wide, "flash attention cannot add a {} mask to {} scores",
          attn_mask.dtype(), wide);
  }
  return {heads_like(query, value.size(3)),
          TensorSpec::with_layout(Layout::packed_in_order(query.sizes().first(3), {1, 2, 0}), wide)};
}

TensorSpecs<3> blocked_attention_backward_shape(const Tensor& grad_out, const Tensor& query, const Tensor& key,
                                                const Tensor& value, const Tensor& out, const Tensor& logsumexp,
                                                double dropout_p, bool is_causal, const Tensor& attn_mask,
                                                std::optional<double> scale) {
  const TensorSpecs<2> forward = blocked_attention_shape(query, key, value, dropout_p, is_causal, attn_mask, scale);
  const auto check_matches = [](const char* name, const Tensor& tensor, const TensorSpec& spec) {
    check(tensor.sizes() == spec.layout.sizes && tensor.dtype() == spec.dtype,
          "{} must be a {} tensor of shape {}, but is a {} tensor of shape {}", name, spec.dtype,
          IntSpan(spec.layout.sizes), tensor.dtype(), tensor.sizes());
  };
  check_matches("grad_out", grad_out, forward[0]);
  check_matches("out", out, forward[0]);
  check_matches("logsumexp", logsumexp, forward[1]);
  return {heads_like(query, query.size(3)), heads_like(key, key.size(3)), heads_like(value, value.size(3))};
}

}  // namespace impl

Tensors<3> gradients::attention_gradients(const Tensor& grad, const Tensor& query, const Tensor& key,
                                          const Tensor& value, const Tensor& output, const Tensor& logsumexp,
                                          bool is_causal, const Tensor& mask, std::optional<double> scale) {
  if (!is_differentiated(grad) && !is_differentiated(query) && !is_differentiated(key) && !is_differentiated(value)) {
    return _scaled_dot_product_flash_attention_for_cpu_backward(grad, query, key, value, output, logsumexp, 0,
                                                                is_causal, mask, scale);
  }
  const auto widened = [&](const Tensor& tensor) { return repeat_heads(to(tensor, logsumexp.dtype()), query.size(1)); };
  const Tensor queries = widened(query);
  const Tensor keys = widened(key);
  const Tensor wide_grad = widened(grad);
  const double factor = attention_scale(query, scale);
  const Tensor weights = attention_weights(queries, keys, mask, is_causal, factor);
  const Tensor weighted = weights * matmul(wide_grad, transpose(widened(value), -2, -1));
  const Tensor score_grad = (weighted - weights * sum(weighted, {-1}, true)) * factor;
  return {matmul(score_grad, keys), sum_groups(matmul(transpose(score_grad, -2, -1), queries), key.size(1)),
          sum_groups(matmul(transpose(weights, -2, -1), wide_grad), key.size(1))};
}

}  // namespace rush
