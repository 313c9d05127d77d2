#pragma once

// Linear maps that treat each spatial axis on its own, as resampling and average pooling do.

#include "rush/core/tensor.h"

namespace rush::cpu {

/// A sparse matrix, made one output at a time.
struct AxisMap {
  /// Adds weight * input to the current output.
  void add(int64_t input, double weight);
  void finish_output() { starts.push_back(inputs.size()); }

  int64_t output_size() const { return starts.size() - 1; }
  bool is_identity() const;
  AxisMap transposed() const;

  int64_t input_size = 0;
  SmallVector<int64_t, 32> starts{0};  // Where each output's terms begin, and the last one's end.
  SmallVector<int64_t, 32> inputs;
  SmallVector<double, 32> weights;
};

// These two take float32 or float64, and a target that is packed in `format`.

/// The source is packed in `format` too.
void map_axis(const Tensor& target, const Tensor& source, int64_t dim, const AxisMap& map, MemoryFormat format);
/// Applies one map to each of the last dimensions, in the cheapest order.
void map_axes(const Tensor& target, const Tensor& source, Span<AxisMap> maps, MemoryFormat format);

/// The format in which a kernel's output is packed.
inline MemoryFormat packed_format(const Tensor& out) {
  if (out.is_contiguous()) return MemoryFormat::Contiguous;
  return out.dim() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
}

}  // namespace rush::cpu
