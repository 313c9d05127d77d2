# Resizing of signals, images and volumes. Every mode is a linear map along each spatial axis in turn.

# `filter` is an Interpolation. A scale of zero follows from the sizes. The transpose takes a gradient back to the
# input's size.
- func: _resample(Tensor self, int[] output_size, float[] scales, int filter, bool align_corners, bool transposed) -> Tensor
  variants: none
  shape: resample_shape
  cpu: resample_kernel
  cuda: resample_kernel
  defers: true
  widen: true

- func: upsample_nearest1d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor
  doc: Resizes sequences by repeating or dropping elements.
  python_module: nn
  composite: upsample_nearest1d(input, impl::chosen_size(input, output_size, scale_factors), impl::scale(scale_factors, 0))

- func: upsample_nearest1d(Tensor self, SymInt[1] output_size, float? scales=None) -> Tensor
  variants: function, out
  python_module: nn
  primitive: impl::upsample(self, output_size, {scales}, Interpolation::Nearest)
  derivative:
    self: upsample_nearest1d_backward(grad, output_size, self.sizes(), scales)

- func: upsample_nearest1d_backward(Tensor grad_output, SymInt[1] output_size, SymInt[3] input_size, float? scales=None) -> Tensor
  variants: none
  primitive: impl::upsample_backward(grad_output, input_size, {scales}, Interpolation::Nearest)
  derivative:
    grad_output: upsample_nearest1d(grad, output_size, scales)

- func: upsample_nearest2d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor
  doc: Resizes images by repeating or dropping elements.
  python_module: nn
  composite: upsample_nearest2d(input, impl::chosen_size(input, output_size, scale_factors), impl::scale(scale_factors, 0), impl::scale(scale_factors, 1))

- func: upsample_nearest2d(Tensor self, SymInt[2] output_size, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  primitive: impl::upsample(self, output_size, {scales_h, scales_w}, Interpolation::Nearest)
  derivative:
    self: upsample_nearest2d_backward(grad, output_size, self.sizes(), scales_h, scales_w)

- func: upsample_nearest2d_backward(Tensor grad_output, SymInt[2] output_size, SymInt[4] input_size, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: none
  primitive: impl::upsample_backward(grad_output, input_size, {scales_h, scales_w}, Interpolation::Nearest)
  derivative:
    grad_output: upsample_nearest2d(grad, output_size, scales_h, scales_w)

- func: upsample_nearest3d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor
  doc: Resizes volumes by repeating or dropping elements.
  python_module: nn
  composite: upsample_nearest3d(input, impl::chosen_size(input, output_size, scale_factors), impl::scale(scale_factors, 0), impl::scale(scale_factors, 1), impl::scale(scale_factors, 2))

- func: upsample_nearest3d(Tensor self, SymInt[3] output_size, float? scales_d=None, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  primitive: impl::upsample(self, output_size, {scales_d, scales_h, scales_w}, Interpolation::Nearest)
  derivative:
    self: upsample_nearest3d_backward(grad, output_size, self.sizes(), scales_d, scales_h, scales_w)

- func: upsample_nearest3d_backward(Tensor grad_output, SymInt[3] output_size, SymInt[5] input_size, float? scales_d=None, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: none
  primitive: impl::upsample_backward(grad_output, input_size, {scales_d, scales_h, scales_w}, Interpolation::Nearest)
  derivative:
    grad_output: upsample_nearest3d(grad, output_size, scales_d, scales_h, scales_w)

- func: _upsample_nearest_exact1d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: _upsample_nearest_exact1d(input, impl::chosen_size(input, output_size, scale_factors), impl::scale(scale_factors, 0))

- func: _upsample_nearest_exact1d(Tensor self, SymInt[1] output_size, float? scales=None) -> Tensor
  variants: function, out
  python_module: nn
  primitive: impl::upsample(self, output_size, {scales}, Interpolation::NearestExact)
  derivative:
    self: _upsample_nearest_exact1d_backward(grad, output_size, self.sizes(), scales)

- func: _upsample_nearest_exact1d_backward(Tensor grad_output, SymInt[1] output_size, SymInt[3] input_size, float? scales=None) -> Tensor
  variants: none
  primitive: impl::upsample_backward(grad_output, input_size, {scales}, Interpolation::NearestExact)
  derivative:
    grad_output: _upsample_nearest_exact1d(grad, output_size, scales)

- func: _upsample_nearest_exact2d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: _upsample_nearest_exact2d(input, impl::chosen_size(input, output_size, scale_factors), impl::scale(scale_factors, 0), impl::scale(scale_factors, 1))

- func: _upsample_nearest_exact2d(Tensor self, SymInt[2] output_size, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  primitive: impl::upsample(self, output_size, {scales_h, scales_w}, Interpolation::NearestExact)
  derivative:
    self: _upsample_nearest_exact2d_backward(grad, output_size, self.sizes(), scales_h, scales_w)

- func: _upsample_nearest_exact2d_backward(Tensor grad_output, SymInt[2] output_size, SymInt[4] input_size, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: none
  primitive: impl::upsample_backward(grad_output, input_size, {scales_h, scales_w}, Interpolation::NearestExact)
  derivative:
    grad_output: _upsample_nearest_exact2d(grad, output_size, scales_h, scales_w)

- func: _upsample_nearest_exact3d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: _upsample_nearest_exact3d(input, impl::chosen_size(input, output_size, scale_factors), impl::scale(scale_factors, 0), impl::scale(scale_factors, 1), impl::scale(scale_factors, 2))

- func: _upsample_nearest_exact3d(Tensor self, SymInt[3] output_size, float? scales_d=None, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  primitive: impl::upsample(self, output_size, {scales_d, scales_h, scales_w}, Interpolation::NearestExact)
  derivative:
    self: _upsample_nearest_exact3d_backward(grad, output_size, self.sizes(), scales_d, scales_h, scales_w)

- func: _upsample_nearest_exact3d_backward(Tensor grad_output, SymInt[3] output_size, SymInt[5] input_size, float? scales_d=None, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: none
  primitive: impl::upsample_backward(grad_output, input_size, {scales_d, scales_h, scales_w}, Interpolation::NearestExact)
  derivative:
    grad_output: _upsample_nearest_exact3d(grad, output_size, scales_d, scales_h, scales_w)

- func: upsample_linear1d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor
  doc: Resizes sequences by linear interpolation.
  python_module: nn
  composite: upsample_linear1d(input, impl::chosen_size(input, output_size, scale_factors), align_corners, impl::scale(scale_factors, 0))

- func: upsample_linear1d(Tensor self, SymInt[1] output_size, bool align_corners, float? scales=None) -> Tensor
  variants: function, out
  python_module: nn
  primitive: impl::upsample(self, output_size, {scales}, Interpolation::Linear, align_corners)
  derivative:
    self: upsample_linear1d_backward(grad, output_size, self.sizes(), align_corners, scales)

- func: upsample_linear1d_backward(Tensor grad_output, SymInt[1] output_size, SymInt[3] input_size, bool align_corners, float? scales=None) -> Tensor
  variants: none
  primitive: impl::upsample_backward(grad_output, input_size, {scales}, Interpolation::Linear, align_corners)
  derivative:
    grad_output: upsample_linear1d(grad, output_size, align_corners, scales)

- func: upsample_bilinear2d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor
  doc: Resizes images by linear interpolation.
  python_module: nn
  composite: upsample_bilinear2d(input, impl::chosen_size(input, output_size, scale_factors), align_corners, impl::scale(scale_factors, 0), impl::scale(scale_factors, 1))

- func: upsample_bilinear2d(Tensor self, SymInt[2] output_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  primitive: impl::upsample(self, output_size, {scales_h, scales_w}, Interpolation::Linear, align_corners)
  derivative:
    self: upsample_bilinear2d_backward(grad, output_size, self.sizes(), align_corners, scales_h, scales_w)

- func: upsample_bilinear2d_backward(Tensor grad_output, SymInt[2] output_size, SymInt[4] input_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: none
  primitive: impl::upsample_backward(grad_output, input_size, {scales_h, scales_w}, Interpolation::Linear, align_corners)
  derivative:
    grad_output: upsample_bilinear2d(grad, output_size, align_corners, scales_h, scales_w)

- func: upsample_trilinear3d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor
  doc: Resizes volumes by linear interpolation.
  python_module: nn
  composite: upsample_trilinear3d(input, impl::chosen_size(input, output_size, scale_factors), align_corners, impl::scale(scale_factors, 0), impl::scale(scale_factors, 1), impl::scale(scale_factors, 2))

- func: upsample_trilinear3d(Tensor self, SymInt[3] output_size, bool align_corners, float? scales_d=None, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  primitive: impl::upsample(self, output_size, {scales_d, scales_h, scales_w}, Interpolation::Linear, align_corners)
  derivative:
    self: upsample_trilinear3d_backward(grad, output_size, self.sizes(), align_corners, scales_d, scales_h, scales_w)

- func: upsample_trilinear3d_backward(Tensor grad_output, SymInt[3] output_size, SymInt[5] input_size, bool align_corners, float? scales_d=None, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: none
  primitive: impl::upsample_backward(grad_output, input_size, {scales_d, scales_h, scales_w}, Interpolation::Linear, align_corners)
  derivative:
    grad_output: upsample_trilinear3d(grad, output_size, align_corners, scales_d, scales_h, scales_w)

- func: upsample_bicubic2d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor
  doc: Resizes images by cubic interpolation.
  python_module: nn
  composite: upsample_bicubic2d(input, impl::chosen_size(input, output_size, scale_factors), align_corners, impl::scale(scale_factors, 0), impl::scale(scale_factors, 1))

- func: upsample_bicubic2d(Tensor self, SymInt[2] output_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  primitive: impl::upsample(self, output_size, {scales_h, scales_w}, Interpolation::Cubic, align_corners)
  derivative:
    self: upsample_bicubic2d_backward(grad, output_size, self.sizes(), align_corners, scales_h, scales_w)

- func: upsample_bicubic2d_backward(Tensor grad_output, SymInt[2] output_size, SymInt[4] input_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: none
  primitive: impl::upsample_backward(grad_output, input_size, {scales_h, scales_w}, Interpolation::Cubic, align_corners)
  derivative:
    grad_output: upsample_bicubic2d(grad, output_size, align_corners, scales_h, scales_w)

- func: _upsample_bilinear2d_aa.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: _upsample_bilinear2d_aa(input, impl::chosen_size(input, output_size, scale_factors), align_corners, impl::scale(scale_factors, 0), impl::scale(scale_factors, 1))

- func: _upsample_bilinear2d_aa(Tensor self, SymInt[2] output_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  primitive: impl::upsample(self, output_size, {scales_h, scales_w}, Interpolation::AntialiasedLinear, align_corners)
  derivative:
    self: _upsample_bilinear2d_aa_backward(grad, output_size, self.sizes(), align_corners, scales_h, scales_w)

- func: _upsample_bilinear2d_aa_backward(Tensor grad_output, SymInt[2] output_size, SymInt[4] input_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: none
  primitive: impl::upsample_backward(grad_output, input_size, {scales_h, scales_w}, Interpolation::AntialiasedLinear, align_corners)
  derivative:
    grad_output: _upsample_bilinear2d_aa(grad, output_size, align_corners, scales_h, scales_w)

- func: _upsample_bicubic2d_aa.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: _upsample_bicubic2d_aa(input, impl::chosen_size(input, output_size, scale_factors), align_corners, impl::scale(scale_factors, 0), impl::scale(scale_factors, 1))

- func: _upsample_bicubic2d_aa(Tensor self, SymInt[2] output_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  primitive: impl::upsample(self, output_size, {scales_h, scales_w}, Interpolation::AntialiasedCubic, align_corners)
  derivative:
    self: _upsample_bicubic2d_aa_backward(grad, output_size, self.sizes(), align_corners, scales_h, scales_w)

- func: _upsample_bicubic2d_aa_backward(Tensor grad_output, SymInt[2] output_size, SymInt[4] input_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: none
  primitive: impl::upsample_backward(grad_output, input_size, {scales_h, scales_w}, Interpolation::AntialiasedCubic, align_corners)
  derivative:
    grad_output: _upsample_bicubic2d_aa(grad, output_size, align_corners, scales_h, scales_w)

- func: _upsample_lanczos2d_aa.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor
  python_module: nn
  composite: _upsample_lanczos2d_aa(input, impl::chosen_size(input, output_size, scale_factors), align_corners, impl::scale(scale_factors, 0), impl::scale(scale_factors, 1))

- func: _upsample_lanczos2d_aa(Tensor self, SymInt[2] output_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: function, out
  python_module: nn
  primitive: impl::upsample(self, output_size, {scales_h, scales_w}, Interpolation::AntialiasedLanczos, align_corners)
  derivative:
    self: _upsample_lanczos2d_aa_backward(grad, output_size, self.sizes(), align_corners, scales_h, scales_w)

- func: _upsample_lanczos2d_aa_backward(Tensor grad_output, SymInt[2] output_size, SymInt[4] input_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor
  variants: none
  primitive: impl::upsample_backward(grad_output, input_size, {scales_h, scales_w}, Interpolation::AntialiasedLanczos, align_corners)
  derivative:
    grad_output: _upsample_lanczos2d_aa(grad, output_size, align_corners, scales_h, scales_w)
