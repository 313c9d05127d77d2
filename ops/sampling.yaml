# Reading images and volumes at arbitrary points. The modes are 0 bilinear, 1 nearest and 2 bicubic, and the paddings
# 0 zeros, 1 border and 2 reflection.

- func: grid_sampler(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners) -> Tensor
  doc: Reads images or volumes at the coordinates in `grid`, which run from -1 to 1.
  composite: "input.dim() == 5 ? grid_sampler_3d(input, grid, interpolation_mode, padding_mode, align_corners) : grid_sampler_2d(input, grid, interpolation_mode, padding_mode, align_corners)"

- func: grid_sampler_2d(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners) -> Tensor
  doc: Reads images at the coordinates in `grid`, which run from -1 to 1.
  check: check_2d_sampler(input)
  primitive: _sample_grid(input, grid, interpolation_mode, padding_mode, align_corners, {0, 0, 0})
  derivative:
    input, grid: grid_sampler_2d_backward(grad, input, grid, interpolation_mode, padding_mode, align_corners, grad_input_mask.first(2))

- func: grid_sampler_2d_backward(Tensor grad_output, Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners, bool[2] output_mask) -> (Tensor, Tensor)
  variants: none
  composite: grid_sampler_backward

- func: grid_sampler_3d(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners) -> Tensor
  doc: Reads volumes at the coordinates in `grid`, which run from -1 to 1.
  check: check_3d_sampler(input)
  primitive: _sample_grid(input, grid, interpolation_mode, padding_mode, align_corners, {0, 0, 0})
  derivative:
    input, grid: grid_sampler_3d_backward(grad, input, grid, interpolation_mode, padding_mode, align_corners, grad_input_mask.first(2))

- func: grid_sampler_3d_backward(Tensor grad_output, Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners, bool[2] output_mask) -> (Tensor, Tensor)
  variants: none
  composite: grid_sampler_backward

# Samples the derivative of the interpolated input that has the given orders in x, y and z.
- func: _sample_grid(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners, int[] orders) -> Tensor
  variants: none
  shape: sample_grid_shape
  cpu: sample_grid_kernel
  dtypes: floating
  contiguous: grid
  widen: true
  derivative:
    input: _spread_on_grid(grad, grid, input.sizes().drop_first(2), interpolation_mode, padding_mode, align_corners, orders)
    grid: grid_gradient(grad, input, grid, interpolation_mode, padding_mode, align_corners, orders)

# The transpose of _sample_grid.
- func: _spread_on_grid(Tensor samples, Tensor grid, int[] size, int interpolation_mode, int padding_mode, bool align_corners, int[] orders) -> Tensor
  variants: none
  shape: spread_on_grid_shape
  cpu: spread_on_grid_kernel
  dtypes: floating
  contiguous: all
  widen: true
  derivative:
    samples: _sample_grid(grad, grid, interpolation_mode, padding_mode, align_corners, orders)
    grid: grid_gradient(samples, grad, grid, interpolation_mode, padding_mode, align_corners, orders)

- func: affine_grid_generator(Tensor theta, SymInt[] size, bool align_corners) -> Tensor
  doc: The grid of coordinates that the affine maps `theta` give, for `grid_sampler`.
  composite: affine_grid_generator
  widen: true
