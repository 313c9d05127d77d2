// Copies of one tensor with its elements in other places: flips, rolls, shuffles and diagonals.

#include "rush/api/assembly.h"
#include "rush/api/copies.h"
#include "rush/api/reductions.h"
#include "rush/api/views.h"
#include "rush/impl/assembly.h"
#include "rush/impl/views.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/gradients/assembly.h"

namespace rush {
namespace {

Tensor roll_dim(const Tensor& self, int64_t shift, int64_t dim) {
  const int64_t size = self.size(dim);
  const int64_t cut = -(shift % size);
  return cat({impl::slice(self, dim, cut, size, 1), impl::slice(self, dim, 0, cut, 1)}, dim);
}

/// An uninitialised tensor of `sizes`, in the memory format that `self` resembles.
Tensor allocate_in_format_of(const Tensor& self, IntSpan sizes) {
  return Tensor::allocate(Layout::packed(sizes, self.layout().suggested_format()), self.dtype(), self.device());
}

/// The sizes of a batch of images like `self`, with these last three.
Dims image_sizes(const Tensor& self, IntSpan last) {
  Dims sizes(self.sizes().drop_last(3));
  sizes.append(last);
  return sizes;
}

// These two view (..., C, H * r, W * r) and (..., C * r * r, H, W) as the same (..., C, H, r, W, r).
Tensor fine_blocks(const Tensor& images, int64_t r) {
  return impl::view(images, image_sizes(images, {images.size(-3), images.size(-2) / r, r, images.size(-1) / r, r}));
}

Tensor coarse_blocks(const Tensor& images, int64_t r) {
  const Dims sizes = image_sizes(images, {images.size(-3) / (r * r), r, r, images.size(-2), images.size(-1)});
  return movedim(impl::view(images, sizes), {-4, -3}, {-3, -1});
}

int64_t checked_product(int64_t a, int64_t b) { return checked_numel({a, b}); }

void check_diff_extension(const Tensor& self, const Tensor& extension, int64_t dim) {
  check(extension.dim() == self.dim(), "diff expects prepend or append to be the same dimension as input");
  for (int64_t d = 0; d < self.dim(); ++d) {
    check(d == dim || extension.size(d) == self.size(d),
          "diff expects the shape of tensor to prepend or append to match that of input except along the "
          "differencing dimension; input.size({0}) = {1}, but got tensor.size({0}) = {2}",
          d, self.size(d), extension.size(d));
  }
}

}  // namespace

namespace impl {

Tensor flip(const Tensor& self, IntSpan dims) {
  const uint64_t mask = dim_mask(dims, self.dim());
  Tensor result = Tensor::allocate(self.layout().packed_alike(), self.dtype(), self.device());
  if (result.numel() == 0) return result;
  Layout reversed = self.layout();
  for (int64_t d = 0; d < self.dim(); ++d) {
    if (((mask >> d) & 1U) == 0) continue;
    reversed.offset += (reversed.sizes[d] - 1) * reversed.strides[d];
    reversed.strides[d] = -reversed.strides[d];
  }
  rush::copy_(result, self.alias(std::move(reversed)));
  return result;
}

Tensor fliplr(const Tensor& self) {
  check(self.dim() >= 2, "Input must be >= 2-d.");
  return rush::flip(self, {1});
}

Tensor flipud(const Tensor& self) {
  check(self.dim() >= 1, "Input must be >= 1-d.");
  return rush::flip(self, {0});
}

Tensor rot90(const Tensor& self, int64_t k, IntSpan dims) {
  check(dims.size() == 2, "expected total rotation dims == 2, but got dims = {}", dims.size());
  check(self.dim() >= 2, "expected total dims >= 2, but got total dims = {}", self.dim());
  check(wrap_dim(dims[0], self.dim()) != wrap_dim(dims[1], self.dim()),
        "expected rotation dims to be different, but got dim0 = {} and dim1 = {}", dims[0], dims[1]);
  switch (k & 3) {
    case 0: return gradients::copied(self);
    case 1: return rush::flip(rush::transpose(self, dims[0], dims[1]), {dims[0]});
    case 2: return rush::flip(self, dims);
    default: return rush::flip(rush::transpose(self, dims[0], dims[1]), {dims[1]});
  }
}

Tensor roll(const Tensor& self, IntSpan shifts, IntSpan dims) {
  check(!shifts.empty(), "`shifts` required");
  if (dims.empty() && shifts.size() == 1)
    return impl::view(impl::roll(impl::reshape(self, {self.numel()}), shifts, {0}), self.sizes());
  check(shifts.size() == dims.size(), "shifts and dimensions must align. shifts: {}, dims:{}", shifts.size(),
        dims.size());
  if (self.numel() == 0) return rush::clone(self);
  Tensor result = self;
  for (int64_t i = 0; i < dims.size(); ++i) result = roll_dim(result, shifts[i], dims[i]);
  return result;
}

Tensor pixel_shuffle(const Tensor& self, int64_t upscale_factor) {
  const int64_t r = upscale_factor;
  check(self.dim() >= 3,
        "pixel_shuffle expects input to have at least 3 dimensions, but got input with {} dimension(s)", self.dim());
  check(r > 0, "pixel_shuffle expects a positive upscale_factor, but got {}", r);
  const int64_t area = checked_product(r, r);
  check(self.size(-3) % area == 0,
        "pixel_shuffle expects its input's 'channel' dimension to be divisible by the square of upscale_factor, but "
        "input.size(-3)={} is not divisible by {}",
        self.size(-3), area);
  Tensor result = allocate_in_format_of(
      self,
      image_sizes(self, {self.size(-3) / area, checked_product(self.size(-2), r), checked_product(self.size(-1), r)}));
  if (result.numel() > 0) rush::copy_(fine_blocks(result, r), coarse_blocks(self, r));
  return result;
}

Tensor pixel_unshuffle(const Tensor& self, int64_t downscale_factor) {
  const int64_t r = downscale_factor;
  check(self.dim() >= 3,
        "pixel_unshuffle expects input to have at least 3 dimensions, but got input with {} dimension(s)", self.dim());
  check(r > 0, "pixel_unshuffle expects a positive downscale_factor, but got {}", r);
  for (const int64_t d : {-2, -1}) {
    check(
        self.size(d) % r == 0,
        "pixel_unshuffle expects {} to be divisible by downscale_factor, but input.size({})={} is not divisible by {}",
        std::string_view(d == -2 ? "height" : "width"), d, self.size(d), r);
  }
  Tensor result = allocate_in_format_of(
      self, image_sizes(self, {checked_numel({self.size(-3), r, r}), self.size(-2) / r, self.size(-1) / r}));
  if (result.numel() > 0) rush::copy_(coarse_blocks(result, r), fine_blocks(self, r));
  return result;
}

Tensor channel_shuffle(const Tensor& self, int64_t groups) {
  check(self.dim() > 2, "channel_shuffle expects input with > 2 dims, but got input with sizes {}", self.sizes());
  check(groups > 0, "Number of groups to divide channels in must be positive. Value of groups:{}", groups);
  check(self.size(1) % groups == 0, "Number of channels must be divisible by groups. Got {} channels and {} groups.",
        self.size(1), groups);
  Tensor result = allocate_in_format_of(self, self.sizes());
  const int64_t group_size = self.size(1) / groups;
  rush::copy_(impl::unflatten(result, 1, {group_size, groups}),
              impl::transpose(impl::unflatten(self, 1, {groups, group_size}), 1, 2));
  return result;
}

Tensor diag(const Tensor& self, int64_t diagonal) {
  check(self.dim() == 1 || self.dim() == 2, "diag(): Supports 1D or 2D tensors. Got {}D", self.dim());
  return self.dim() == 1 ? impl::diag_embed(self, diagonal, 0, 1) : gradients::copied(rush::diagonal(self, diagonal));
}

Tensor diag_embed(const Tensor& self, int64_t offset, int64_t dim1, int64_t dim2) {
  const int64_t row = wrap_dim(dim1, self.dim() + 1);
  const int64_t column = wrap_dim(dim2, self.dim() + 1);
  check(row != column, "diagonal dimensions cannot be identical {}, {}", dim1, dim2);
  int64_t side = 0;
  check(!(offset < 0 ? __builtin_sub_overflow(self.size(-1), offset, &side)
                     : __builtin_add_overflow(self.size(-1), offset, &side)),
        "Storage size calculation overflowed with offset={}", offset);
  Dims sizes(self.sizes().drop_last(1));
  sizes.insert(row < column ? row : column, side);
  sizes.insert(row < column ? column : row, side);
  return rush::diagonal_backward(self, sizes, offset, row, column);
}

void fill_diagonal(const Tensor& self, const Scalar& fill_value, bool wrap) {
  check(self.dim() > 1, "dimensions must larger than 1");
  if (wrap && self.dim() == 2) {
    // The diagonal starts again under each square, after a gap of one row.
    const int64_t width = self.size(1);
    for (int64_t top = 0; width > 0 && top < self.size(0); top += width + 1) {
      rush::fill_(rush::diagonal(self, -top), fill_value);
    }
    return;
  }
  Tensor line = self;
  for (const int64_t size : self.sizes().drop_first(1)) {
    check(self.dim() == 2 || size == self.size(0), "all dimensions of input must be of equal length, but got {}",
          self.sizes());
    line = rush::diagonal(line);
  }
  rush::fill_(line, fill_value);
}

Tensor trace(const Tensor& self) {
  check(self.dim() == 2, "trace: expected a matrix, but got tensor with dim {}", self.dim());
  return rush::sum(rush::diagonal(self));
}

Tensor diff(const Tensor& self, int64_t n, int64_t dim, const Tensor& prepend, const Tensor& append) {
  check(self.dim() > 0, "diff expects input to be at least one-dimensional");
  check(n >= 0, "order must be non-negative but got {}", n);
  dim = wrap_dim(dim, self.dim());
  TensorList parts;
  for (const Tensor& part : {prepend, self, append}) {
    if (!part.defined()) continue;
    check_diff_extension(self, part, dim);
    parts.push_back(part);
  }
  if (n == 0) return gradients::copied(self);
  Tensor result = parts.size() > 1 ? rush::cat(parts, dim) : self;
  do {
    const Tensor later = rush::slice(result, dim, 1);
    const Tensor earlier = rush::slice(result, dim, 0, -1);
    result = result.dtype() == DType::Bool ? later != earlier : later - earlier;
  } while (--n > 0 && result.size(dim) > 0);
  return result;
}

}  // namespace impl

TensorSpec gradients::matrices_like(const Tensor& self, std::string_view name) {
  check(self.dim() >= 2, "{}: input tensor must have at least 2 dimensions", name);
  return TensorSpec::like(self);
}

}  // namespace rush
