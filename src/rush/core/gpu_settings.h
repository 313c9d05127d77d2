#pragma once

namespace rush {

/// The process-wide switches of torch.backends.cuda and torch.backends.cudnn.
struct GpuSettings {
  bool matmul_allows_tf32 = false;
  bool matmul_allows_float16_reduction = true;
  bool matmul_allows_bfloat16_reduction = true;
  bool cudnn_is_enabled = true;
  bool cudnn_allows_tf32 = true;
  bool cudnn_benchmarks = false;
  bool cudnn_is_deterministic = false;
  bool attention_uses_cudnn = true;
  bool is_deterministic = false;  // torch.use_deterministic_algorithms()
};

extern constinit GpuSettings gpu_settings;

}  // namespace rush
