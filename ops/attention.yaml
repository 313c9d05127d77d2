# Scaled dot-product attention.

- func: scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float dropout_p=0.0, bool is_causal=False, *, float? scale=None, bool enable_gqa=False) -> Tensor
  doc: Attention, softmax(query @ key.mT * scale + mask) @ value. A boolean mask is True where attending is allowed.
  python_module: nn
  composite: attention

- func: _scaled_dot_product_attention_math(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float dropout_p=0.0, bool is_causal=False, Tensor? dropout_mask=None, *, float? scale=None, bool enable_gqa=False) -> (Tensor, Tensor)
  composite: attention_by_parts
  widen: true

- func: _scaled_dot_product_flash_attention_for_cpu(Tensor query, Tensor key, Tensor value, float dropout_p=0.0, bool is_causal=False, *, Tensor? attn_mask=None, float? scale=None) -> (Tensor output, Tensor logsumexp)
  shape: blocked_attention_shape
  cpu: attention_kernel
  cuda: attention_kernel
  defers: true
  dtypes: floating
  accepts: reversed, misaligned
  differentiable: output
  derivative:
    query, key, value: attention_gradients(grad, query, key, value, output, logsumexp, is_causal, attn_mask, scale)

- func: _scaled_dot_product_flash_attention_for_cpu_backward(Tensor grad_out, Tensor query, Tensor key, Tensor value, Tensor out, Tensor logsumexp, float dropout_p, bool is_causal, *, Tensor? attn_mask=None, float? scale=None) -> (Tensor grad_query, Tensor grad_key, Tensor grad_value)
  variants: none
  shape: blocked_attention_backward_shape
  cpu: attention_backward_kernel
  cuda: attention_backward_kernel
  defers: true
  dtypes: floating
  accepts: reversed, misaligned
