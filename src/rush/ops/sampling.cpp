#include "rush/impl/sampling.h"

#include "rush/api/assembly.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/reductions.h"
#include "rush/api/sampling.h"
#include "rush/api/views.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/gradients/sampling.h"

namespace rush::impl {
namespace {

/// `image` gives the batch and the channels, and `size` the spatial sizes of what is sampled.
void check_sampler(const Tensor& image, IntSpan size, const Tensor& grid, int64_t mode, int64_t padding,
                   IntSpan orders) {
  check((image.dim() == 4 || image.dim() == 5) && grid.dim() == image.dim() && size.size() == image.dim() - 2,
        "grid_sampler(): expected 4D or 5D input and grid with same number of dimensions, but got input with sizes {} "
        "and grid with sizes {}",
        image.sizes(), grid.sizes());
  check(grid.size(0) == image.size(0),
        "grid_sampler(): expected grid and input to have same batch size, but got input with sizes {} and grid with "
        "sizes {}",
        image.sizes(), grid.sizes());
  check(grid.size(-1) == size.size(),
        "grid_sampler(): expected grid to have size {} in last dimension, but got grid with sizes {}", size.size(),
        grid.sizes());
  check(checked_numel(size) > 0, "grid_sampler(): expected input to have non-empty spatial dimensions, but got {}",
        size);
  check(grid.dtype() == image.dtype(), "grid_sampler(): expected scalar type {} but found {}", image.dtype(),
        grid.dtype());
  check(mode >= 0 && mode <= 2 && padding >= 0 && padding <= 2,
        "grid_sampler(): interpolation_mode and padding_mode must be 0, 1 or 2, but got {} and {}", mode, padding);
  check(static_cast<SamplerMode>(mode) != SamplerMode::Bicubic || image.dim() == 4,
        "grid_sampler(): bicubic interpolation only supports 4D input");
  check(orders.size() == 3 && orders[0] >= 0 && orders[1] >= 0 && orders[2] >= 0, "expected 3 orders, but got {}",
        orders);
}

TensorSpec resized(const Tensor& image, IntSpan size) {
  Dims sizes(image.sizes().first(2));
  sizes.append(size);
  return {sizes, image.dtype()};
}

}  // namespace

void check_2d_sampler(const Tensor& input) {
  check(input.dim() == 4,
        "grid_sampler(): expected 4D or 5D input (4D for grid_sampler_2d), but got input with sizes {}", input.sizes());
}

void check_3d_sampler(const Tensor& input) {
  check(input.dim() == 5, "grid_sampler(): expected 5D input, but got input with sizes {}", input.sizes());
}

TensorSpec sample_grid_shape(const Tensor& input, const Tensor& grid, int64_t interpolation_mode, int64_t padding_mode,
                             bool /*align_corners*/, IntSpan orders) {
  const IntSpan size = input.dim() > 2 ? input.sizes().drop_first(2) : IntSpan();
  check_sampler(input, size, grid, interpolation_mode, padding_mode, orders);
  return resized(input, grid.sizes().drop_first(1).drop_last(1));
}

TensorSpec spread_on_grid_shape(const Tensor& samples, const Tensor& grid, IntSpan size, int64_t interpolation_mode,
                                int64_t padding_mode, bool /*align_corners*/, IntSpan orders) {
  check_sampler(samples, size, grid, interpolation_mode, padding_mode, orders);
  check(samples.sizes().drop_first(2) == grid.sizes().drop_first(1).drop_last(1),
        "samples of size {} do not suit a grid of size {}", samples.sizes(), grid.sizes());
  return resized(samples, size);
}

Tensors<2> grid_sampler_backward(const Tensor& grad_output, const Tensor& input, const Tensor& grid,
                                 int64_t interpolation_mode, int64_t padding_mode, bool align_corners,
                                 Span<bool> output_mask) {
  check(output_mask.size() == 2, "output_mask must have 2 elements, but has {}", output_mask.size());
  const Dims orders(3, 0);
  sample_grid_shape(input, grid, interpolation_mode, padding_mode, align_corners, orders);
  Tensors<2> results;
  if (output_mask[0]) {
    results[0] = rush::_spread_on_grid(grad_output, grid, input.sizes().drop_first(2), interpolation_mode, padding_mode,
                                       align_corners, orders);
  }
  if (output_mask[1]) {
    results[1] =
        gradients::grid_gradient(grad_output, input, grid, interpolation_mode, padding_mode, align_corners, orders);
  }
  return results;
}

Tensor affine_grid_generator(const Tensor& theta, IntSpan size, bool align_corners) {
  const int64_t rank = size.size() - 2;
  check(rank == 2 || rank == 3, "AffineGridGenerator needs 4d (spatial) or 5d (volumetric) inputs, but got {}", size);
  check(theta.sizes() == IntSpan{size[0], rank, rank + 1},
        "Expected affine matrices of shape {}x{}x{} for {}, but got {}", size[0], rank, rank + 1, size, theta.sizes());
  Dims one_point(rank + 2, 1);
  one_point.front() = size[0];
  one_point.back() = rank;
  const auto column = [&](int64_t index) { return rush::reshape(rush::select(theta, 2, index), one_point); };
  Tensor grid = column(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t count = size[size.size() - 1 - axis];
    const double edge = count <= 1 ? 0 : align_corners ? 1 : 1 - 1 / static_cast<double>(count);
    Dims along(axis + 2, 1);
    along.front() = count;
    grid = grid + rush::view(rush::linspace(Scalar(-edge), Scalar(edge), count, theta.options()), along) * column(axis);
  }
  return grid;
}

}  // namespace rush::impl

namespace rush::gradients {

Tensor grid_gradient(const Tensor& weights, const Tensor& input, const Tensor& grid, int64_t mode, int64_t padding,
                     bool align_corners, IntSpan orders) {
  if (is_half(input.dtype())) {
    return grid_gradient(to(weights, DType::Float32), to(input, DType::Float32), to(grid, DType::Float32), mode,
                         padding, align_corners, orders);
  }
  TensorList parts;
  for (int64_t axis = 0; axis < grid.size(-1); ++axis) {
    Dims higher(orders);
    ++higher[axis];
    parts.push_back(sum(weights * _sample_grid(input, grid, mode, padding, align_corners, higher), IntSpan{1}));
  }
  return stack(parts, -1);
}

}  // namespace rush::gradients
