# Resizing of signals, images and volumes. Every mode is a linear map along each spatial axis in turn.

# `filter` is an Interpolation. A scale of zero follows from the sizes. The transpose takes a gradient back to the
# input's size.
- func: _resample(Tensor self, int[] output_size, float[] scales, int filter, bool align_corners, bool transposed) -> Tensor
  variants: none
  shape: resample_shape
  cpu: resample_kernel
  widen: true
  derivative:
    self: _resample(grad, self.sizes().last(output_size.size()), scales, filter, align_corners, !transposed)

- func: upsample_nearest1d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: impl::resize_or_scale(input, 1, output_size, scale_factors, Interpolation::Nearest)

- func: upsample_nearest1d(Tensor self, SymInt[1] output_size, float? scales=None) -> Tensor
  variants: function, out
  python_module: nn
  composite: impl::resize_to(self, output_size, {scales}, Interpolation::Nearest)

- func: upsample_nearest2d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: impl::resize_or_scale(input, 2, output_size, scale_factors, Interpolation::Nearest)

- func: upsample_nearest2d(Tensor self, SymInt[2] output_size, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  composite: impl::resize_to(self, output_size, {scales_h, scales_w}, Interpolation::Nearest)

- func: upsample_nearest3d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: impl::resize_or_scale(input, 3, output_size, scale_factors, Interpolation::Nearest)

- func: upsample_nearest3d(Tensor self, SymInt[3] output_size, float? scales_d=None, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  composite: impl::resize_to(self, output_size, {scales_d, scales_h, scales_w}, Interpolation::Nearest)

- func: _upsample_nearest_exact1d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: impl::resize_or_scale(input, 1, output_size, scale_factors, Interpolation::NearestExact)

- func: _upsample_nearest_exact1d(Tensor self, SymInt[1] output_size, float? scales=None) -> Tensor
  variants: function, out
  python_module: nn
  composite: impl::resize_to(self, output_size, {scales}, Interpolation::NearestExact)

- func: _upsample_nearest_exact2d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: impl::resize_or_scale(input, 2, output_size, scale_factors, Interpolation::NearestExact)

- func: _upsample_nearest_exact2d(Tensor self, SymInt[2] output_size, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  composite: impl::resize_to(self, output_size, {scales_h, scales_w}, Interpolation::NearestExact)

- func: _upsample_nearest_exact3d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: impl::resize_or_scale(input, 3, output_size, scale_factors, Interpolation::NearestExact)

- func: _upsample_nearest_exact3d(Tensor self, SymInt[3] output_size, float? scales_d=None, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  composite: impl::resize_to(self, output_size, {scales_d, scales_h, scales_w}, Interpolation::NearestExact)

- func: upsample_linear1d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: impl::resize_or_scale(input, 1, output_size, scale_factors, Interpolation::Linear, align_corners)

- func: upsample_linear1d(Tensor self, SymInt[1] output_size, bool align_corners, float? scales=None) -> Tensor
  variants: function, out
  python_module: nn
  composite: impl::resize_to(self, output_size, {scales}, Interpolation::Linear, align_corners)

- func: upsample_bilinear2d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: impl::resize_or_scale(input, 2, output_size, scale_factors, Interpolation::Linear, align_corners)

- func: upsample_bilinear2d(Tensor self, SymInt[2] output_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  composite: impl::resize_to(self, output_size, {scales_h, scales_w}, Interpolation::Linear, align_corners)

- func: upsample_trilinear3d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: impl::resize_or_scale(input, 3, output_size, scale_factors, Interpolation::Linear, align_corners)

- func: upsample_trilinear3d(Tensor self, SymInt[3] output_size, bool align_corners, float? scales_d=None, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  composite: impl::resize_to(self, output_size, {scales_d, scales_h, scales_w}, Interpolation::Linear, align_corners)

- func: upsample_bicubic2d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: impl::resize_or_scale(input, 2, output_size, scale_factors, Interpolation::Cubic, align_corners)

- func: upsample_bicubic2d(Tensor self, SymInt[2] output_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  composite: impl::resize_to(self, output_size, {scales_h, scales_w}, Interpolation::Cubic, align_corners)

- func: _upsample_bilinear2d_aa.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: impl::resize_or_scale(input, 2, output_size, scale_factors, Interpolation::AntialiasedLinear, align_corners)

- func: _upsample_bilinear2d_aa(Tensor self, SymInt[2] output_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  composite: impl::resize_to(self, output_size, {scales_h, scales_w}, Interpolation::AntialiasedLinear, align_corners)

- func: _upsample_bicubic2d_aa.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: impl::resize_or_scale(input, 2, output_size, scale_factors, Interpolation::AntialiasedCubic, align_corners)

- func: _upsample_bicubic2d_aa(Tensor self, SymInt[2] output_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  composite: impl::resize_to(self, output_size, {scales_h, scales_w}, Interpolation::AntialiasedCubic, align_corners)

- func: _upsample_lanczos2d_aa.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: impl::resize_or_scale(input, 2, output_size, scale_factors, Interpolation::AntialiasedLanczos, align_corners)

- func: _upsample_lanczos2d_aa(Tensor self, SymInt[2] output_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  composite: impl::resize_to(self, output_size, {scales_h, scales_w}, Interpolation::AntialiasedLanczos, align_corners)
