#include "rush/cpu/attention.h"

#include "rush/impl/attention.h"
#include "rush/ops/attention.h"

namespace rush::cpu {
namespace {

/// Missing leading dimensions, and those of size 1, are broadcast.
Heads heads_at(const void* data, const Tensor& tensor, int64_t rank = 4) {
  int64_t strides[4] = {0, 0, 0, 1};
  for (int64_t d = 0; d < rank; ++d) {
    const int64_t own = d - rank + tensor.dim();
    strides[d] = own >= 0 && tensor.sizes()[own] != 1 ? tensor.strides()[own] : 0;
  }
  return {static_cast<char*>(const_cast<void*>(data)), tensor.dtype(), strides[0], strides[1], strides[2], strides[3]};
}

Heads to_read(const Tensor& tensor) { return tensor.defined() ? heads_at(tensor.data(), tensor) : Heads{}; }
Heads to_write(const Tensor& tensor) { return heads_at(tensor.mutable_data(), tensor); }

Attention describe(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask, bool is_causal,
                   std::optional<double> scale) {
  return {.batches = query.size(0),
          .heads = query.size(1),
          .group = query.size(1) / key.size(1),
          .queries = query.size(2),
          .keys = key.size(2),
          .width = query.size(3),
          .value_width = value.size(3),
          .scale = attention_scale(query, scale),
          .is_causal = is_causal,
          .query = to_read(query),
          .key = to_read(key),
          .value = to_read(value),
          .mask = to_read(mask)};
}

}  // namespace

void attention_kernel(const Tensor& query, const Tensor& key, const Tensor& value, double /*dropout_p*/, bool is_causal,
                      const Tensor& attn_mask, std::optional<double> scale, const Tensor& output,
                      const Tensor& logsumexp) {
  Attention attention = describe(query, key, value, attn_mask, is_causal, scale);
  attention.output = to_write(output);
  attention.logsumexp = heads_at(logsumexp.mutable_data(), logsumexp, 3);
  RUSH_WITH_ACTIVE_ISA(attend(attention));
}

void attention_backward_kernel(const Tensor& grad_out, const Tensor& query, const Tensor& key, const Tensor& value,
                               const Tensor& out, const Tensor& logsumexp, double /*dropout_p*/, bool is_causal,
                               const Tensor& attn_mask, std::optional<double> scale, const Tensor& grad_query,
                               const Tensor& grad_key, const Tensor& grad_value) {
  Attention attention = describe(query, key, value, attn_mask, is_causal, scale);
  attention.output = to_read(out);
  attention.logsumexp = heads_at(logsumexp.data(), logsumexp, 3);
  const AttentionGradients gradients{to_read(grad_out), to_write(grad_query), to_write(grad_key), to_write(grad_value)};
  RUSH_WITH_ACTIVE_ISA(attend_backward(attention, gradients));
}

}  // namespace rush::cpu
