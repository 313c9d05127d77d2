// The composites and primitives of ops/statistics.yaml.

#include "rush/impl/statistics.h"

#include "rush/api/assembly.h"
#include "rush/api/binary.h"
#include "rush/api/comparison.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/indexing.h"
#include "rush/api/matmul.h"
#include "rush/api/reductions.h"
#include "rush/api/scans.h"
#include "rush/api/sorting.h"
#include "rush/api/unary.h"
#include "rush/api/views.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/gradients/statistics.h"
#include "rush/ops/indexing.h"
#include "rush/ops/promotion.h"
#include "rush/ops/value_checks.h"

namespace rush::impl {
namespace {

void check_weights(std::string_view name, const Tensor& weights, int64_t observations, bool are_counts) {
  if (!weights.defined()) return;
  check(weights.dim() <= 1, "cov(): expected {0} to have one or fewer dimensions but got {0} with {1} dimensions", name,
        weights.dim());
  check(are_counts ? is_integer(weights.dtype()) : weights.is_floating_point(),
        "cov(): expected {0} to have {1} dtype but got {0} with {2} dtype", name,
        std::string_view(are_counts ? "integral" : "floating point"), weights.dtype());
  check(weights.numel() == observations,
        "cov(): expected {} to have the same numel as there are observations in the input but got {} != {}", name,
        weights.numel(), observations);
  check(!holds_anywhere(weights < 0), "cov(): {} cannot be negative", name);
}

/// The points of a histogram as the rows of a matrix.
Tensor as_points(const Tensor& self, int64_t bin_lists, const Tensor& weight) {
  check(self.dim() >= 2, "torch.histogramdd: input tensor should have at least 2 dimensions, but has shape {}",
        self.sizes());
  if (self.dtype() != DType::Float32 && self.dtype() != DType::Float64) fail_for_dtype("histogramdd", self.dtype());
  check(bin_lists == self.size(-1),
        "histogramdd: The size of bins must be equal to the innermost dimension of the input, but they are {} and {}",
        bin_lists, self.size(-1));
  const IntSpan batch = self.sizes().drop_last(1);
  if (weight.defined()) {
    check(weight.dtype() == self.dtype(),
          "torch.histogramdd: input tensor and weight tensor should have the same dtype, but got {} and {}",
          self.dtype(), weight.dtype());
    check(weight.sizes() == batch,
          "torch.histogramdd: weight should have the same shape as the input tensor excluding its innermost "
          "dimension, but got shapes {} and {}",
          weight.sizes(), self.sizes());
  }
  return rush::reshape(self, {checked_numel(batch), bin_lists});
}

void check_bin_count(int64_t count, int64_t dim) {
  check(count > 0 && count < INT64_MAX, "torch.histogram(): bins must be > 0, but got {} for dimension {}", count, dim);
}

Tensor as_column(const Tensor& x) { return rush::reshape(x, {x.numel(), 1}); }
Tensor as_vector(const Tensor& x) { return x.defined() ? rush::reshape(x, {x.numel()}) : x; }

/// A vector in the shape that broadcasts along `dim`, which counts from the end.
Tensor along(const Tensor& vector, int64_t dim) {
  Dims sizes(-dim, 1);
  sizes[0] = vector.numel();
  return rush::view(vector, sizes);
}

Tensor lefts(const Tensor& x, int64_t dim) { return rush::slice(x, dim, 0, -1); }
Tensor rights(const Tensor& x, int64_t dim) { return rush::slice(x, dim, 1, std::nullopt); }
Tensor steps(const Tensor& x, int64_t dim) { return rights(x, dim) - lefts(x, dim); }

Tensor mean_heights(const Tensor& y, int64_t dim) {
  check(y.dtype() != DType::Bool, "trapezoid: received a bool input for `y`, but bool is not supported");
  const Tensor heights = rush::to(y, floating_dtype(y.dtype()));
  return y.size(dim) == 0 ? y : (lefts(heights, dim) + rights(heights, dim)) / 2;
}

/// The derivative at every sample, from the `slopes` between them. The derivative of a parabola through three samples
/// is linear, and equals each slope at the middle of its interval. `left_share` is how much of two neighbouring
/// intervals the first takes up.
Tensor derivative_from_slopes(const Tensor& slopes, const Tensor& left_share, int64_t dim, int64_t edge_order) {
  const auto first = [dim](const Tensor& x) { return rush::narrow(x, dim, 0, 1); };
  const auto last = [dim](const Tensor& x) { return rush::narrow(x, dim, -1, 1); };
  const Tensor bends = steps(slopes, dim);
  const Tensor rises = left_share.defined() ? bends * left_share : bends / 2;
  const Tensor inside = lefts(slopes, dim) + rises;
  if (edge_order == 1) return rush::cat({first(slopes), inside, last(slopes)}, dim);
  return rush::cat({first(slopes) - first(rises), inside, last(slopes) + (last(bends) - last(rises))}, dim);
}

/// Returns `self` as floating-point numbers.
Tensor check_gradient_arguments(const Tensor& self, int64_t spacings, IntSpan dim, int64_t edge_order) {
  check(self.dtype() != DType::UInt8 && self.dtype() != DType::Bool, "torch.gradient does not support {} input.",
        std::string_view(traits(self.dtype()).name));
  check(spacings == dim.size(), "torch.gradient expected a spacing for each of {} dimensions, but got {}", dim.size(),
        spacings);
  check(edge_order == 1 || edge_order == 2, "torch.gradient only supports edge_order=1 and edge_order=2, but got {}",
        edge_order);
  dim_mask(dim, self.dim());
  for (const int64_t d : dim) {
    check(self.size(d) > edge_order,
          "torch.gradient expected each dimension size to be at least edge_order+1, but got shape {}", self.sizes());
  }
  return rush::to(self, floating_dtype(self.dtype()));
}

}  // namespace

Tensor cov(const Tensor& self, int64_t correction, const Tensor& fweights, const Tensor& aweights) {
  check(self.dim() <= 2, "cov(): expected input to have two or fewer dimensions but got an input with {} dimensions",
        self.dim());
  check(self.dtype() != DType::Bool, "cov(): bool dtype is not supported for input");
  const DType result = floating_dtype(aweights.defined() ? common_dtype(self, aweights) : self.dtype());
  const DType dtype = compute_dtype(result);
  const Tensor x = rush::to(self.dim() < 2 ? rush::reshape(self, {1, self.numel()}) : self, dtype);
  check_weights("fweights", fweights, x.size(1), true);
  check_weights("aweights", aweights, x.size(1), false);

  const TensorOptions real_options(real_dtype(dtype), x.device());
  Tensor weights = fweights.defined() ? rush::to(fweights, real_dtype(dtype)) : rush::ones({x.size(1)}, real_options);
  if (aweights.defined()) weights = weights * rush::to(aweights, real_dtype(dtype));
  const Tensor total = rush::sum(weights);
  check(!(fweights.defined() || aweights.defined()) || !holds_anywhere(total == 0),
        "cov(): weights sum to zero, can't be normalized");
  const Tensor freedom =
      aweights.defined() ? total - correction * rush::sum(weights * aweights) / total : total - correction;
  if (holds_anywhere(freedom <= 0)) {
    warn(format("cov(): degrees of freedom is <= 0. There are {} observations, and the correction is {}", x.size(1),
                correction));
  }
  const Tensor centered = x - rush::sum(x * weights, {1}, true) / total;
  const Tensor products = rush::mm(centered, rush::conj(rush::t(centered * weights)));
  return rush::to(rush::squeeze(products / rush::clamp_min(freedom, 0)), result);
}

Tensor corrcoef(const Tensor& self) {
  const Tensor covariances = impl::cov(self, 1, Tensor(), Tensor());
  if (covariances.dim() == 0) return covariances / covariances;
  const Tensor deviations = rush::sqrt(rush::real(rush::diagonal(covariances)));
  const Tensor ratios = covariances / rush::unsqueeze(deviations, 1) / deviations;
  // Rounding may have carried them past 1.
  const auto clip = [](const Tensor& x) { return rush::clamp(x, Scalar(-1), Scalar(1)); };
  return ratios.is_complex() ? rush::complex(clip(rush::real(ratios)), clip(rush::imag(ratios))) : clip(ratios);
}

TensorList even_edges(const Tensor& self, IntSpan bins, OptionalSpan<double> range, const Tensor& weight,
                      bool /*density*/) {
  const Tensor points = as_points(self, bins.size(), weight);
  check(!range || range->size() == 2 * bins.size(),
        "torch.histogramdd: for a {}-dimensional histogram range should have {} elements, but got {}", bins.size(),
        2 * bins.size(), range ? range->size() : 0);
  TensorList edges;
  for (int64_t d = 0; d < bins.size(); ++d) {
    check_bin_count(bins[d], d);
    double low = range ? (*range)[2 * d] : 0;
    double high = range ? (*range)[2 * d + 1] : 1;
    if (!range && points.numel() > 0 && !points.is_meta()) {
      low = rush::item(rush::amin(rush::select(points, 1, d))).real();
      high = rush::item(rush::amax(rush::select(points, 1, d))).real();
    }
    check(__builtin_isfinite(low) && __builtin_isfinite(high),
          "torch.histogramdd: dimension {}'s range [{}, {}] is not finite", d, low, high);
    check(low <= high, "torch.histogramdd: min should not exceed max, but got min {} max {} for dimension {}", low,
          high, d);
    const double margin = low == high ? 0.5 : 0;
    edges.push_back(rush::linspace(low - margin, high + margin, bins[d] + 1, self.options()));
  }
  return edges;
}

Tensor count_in_bins(const Tensor& self, TensorSpan bins, const Tensor& weight, bool density) {
  const Tensor points = as_points(self, bins.size(), weight);
  const TensorOptions integers(DType::Int64, self.device());
  Dims sizes;
  Tensor cells = rush::zeros({points.size(0)}, integers);
  Tensor is_inside = rush::ones({points.size(0)}, {DType::Bool, self.device()});
  for (const Tensor& edges : bins) {
    check(edges.dtype() == self.dtype() && edges.dim() == 1,
          "torch.histogramdd: bins should be vectors with the same dtype as the input ({}), but got {} of shape {}",
          self.dtype(), edges.dtype(), edges.sizes());
    const int64_t count = edges.numel() - 1;
    check_bin_count(count, sizes.size());
    const Tensor x = rush::contiguous(rush::select(points, 1, sizes.size()));
    // Only the inner edges are searched, so the last bin includes its right edge.
    cells = cells * count + rush::searchsorted(rush::slice(edges, 0, 1, -1), x, false, true);
    is_inside = is_inside & (x >= rush::select(edges, 0, 0)) & (x <= rush::select(edges, 0, -1));
    sizes.push_back(count);
  }
  const Tensor amounts = weight.defined() ? rush::masked_fill(as_vector(weight), ~is_inside, 0) : is_inside;
  const Tensor totals = rush::zeros({checked_numel(sizes)}, {DType::Float64, self.device()});
  Tensor counts = rush::view(rush::index_add_(totals, 0, cells, rush::to(amounts, DType::Float64)), sizes);
  if (density) {
    counts = counts / rush::sum(counts);
    for (int64_t d = 0; d < bins.size(); ++d) counts = counts / along(steps(bins[d], 0), d - bins.size());
  }
  return rush::to(counts, self.dtype(), false, true);
}

Tensors<2> histogram_with_edges(const Tensor& self, const Tensor& bins, const Tensor& weight, bool density) {
  return {count_in_bins(as_column(self), {bins}, as_vector(weight), density), rush::clone(bins)};
}

Tensors<2> histogram_with_count(const Tensor& self, int64_t bins, OptionalSpan<double> range, const Tensor& weight,
                                bool density) {
  const TensorList edges = even_edges(as_column(self), {bins}, range, as_vector(weight), density);
  return {count_in_bins(as_column(self), edges, as_vector(weight), density), edges[0]};
}

Tensor segment_reduce(const Tensor& data, std::string_view reduce, const Tensor& lengths, const Tensor& indices,
                      const Tensor& offsets, int64_t axis, bool unsafe, const std::optional<Scalar>& initial) {
  check(!indices.defined(), "segment_reduce(): indices based reduction is not supported yet.");
  check(lengths.defined() || offsets.defined(), "segment_reduce(): Either lengths or offsets must be defined.");
  if (!data.is_floating_point()) fail_for_dtype("segment_reduce", data.dtype());
  const int64_t size = data.size(axis);
  axis = wrap_dim(axis, data.dim());
  const Tensor& given = offsets.defined() ? offsets : lengths;
  check(is_integer(given.dtype()) && given.dim() == axis + 1 && given.sizes().first(axis) == data.sizes().first(axis),
        "segment_reduce(): expected integer lengths or offsets whose last dimension is axis {} of data of shape {}, "
        "but got {} of shape {}",
        axis, data.sizes(), given.dtype(), given.sizes());
  const Tensor bounds = offsets.defined() ? offsets : rush::constant_pad_nd(rush::cumsum(lengths, axis), {1, 0}, 0);
  if (!unsafe && !offsets.defined()) {
    check(!holds_anywhere(lengths < 0), "segment_reduce(): lengths contains negative value");
    check(!holds_anywhere(rush::select(bounds, axis, -1) != size),
          "segment_reduce(): Expected all rows of lengths along axis to sum to data.size(lengths.dim()-1) = {}", size);
  }
  const Combine combine = parse_combine(reduce);
  const double bound = combine == Combine::Max ? -__builtin_inf() : __builtin_inf();
  const double identity = is_extremum(combine) ? bound : combine == Combine::Product ? 1 : 0;

  const auto against_data = [&](Tensor x) {
    while (x.dim() < data.dim()) x = rush::unsqueeze(x, -1);
    return x;
  };
  // Elements before the first bound or after the last go to two spare segments.
  const Tensor places = rush::expand(rush::arange(0, size, 1, bounds.options()), data.sizes().first(axis + 1));
  const Tensor segments = against_data(rush::searchsorted(bounds, rush::contiguous(places), false, true));
  Dims sizes = data.sizes();
  sizes[axis] = bounds.size(axis) + 1;
  const Tensor totals =
      rush::scatter_reduce(rush::full(sizes, initial.value_or(identity), data.options()), axis,
                           rush::expand(segments, data.sizes()), data, combine == Combine::Mean ? "sum" : reduce, true);
  const Tensor result = rush::clone(rush::slice(totals, axis, 1, -1), MemoryFormat::Contiguous);
  if (combine != Combine::Mean) return result;
  const Tensor counts = against_data(steps(bounds, axis));
  return result / (initial ? rush::clamp_min(counts, 1) : counts);
}

Tensor trapezoid_areas(const Tensor& y, const Tensor& x, int64_t dim) {
  check(x.dtype() != DType::Bool, "trapezoid: received a bool input for `x`, but bool is not supported");
  const Tensor heights = mean_heights(y, dim);
  if (y.size(dim) == 0) return heights;
  dim = sample_dim(y, dim);
  check(x.dim() != 1 || x.numel() == y.size(dim),
        "trapezoid: There must be one `x` value for each sample point, but there are {} and {}", x.numel(),
        y.size(dim));
  Tensor places = x.dim() == 1 ? along(x, dim) : x;
  while (places.dim() < -dim) places = rush::unsqueeze(places, 0);
  // The steps of narrow integers would wrap around.
  const Tensor widths = steps(is_integer(x.dtype()) ? rush::to(places, DType::Int64) : places, dim);
  return rush::to(heights * widths, floating_dtype(common_dtype(y, places)));
}

Tensor trapezoid_areas(const Tensor& y, const Scalar& dx, int64_t dim) {
  check(!dx.is_complex() && !dx.is_bool(), "trapezoid: Currently, we only support dx as a real number, but got {}", dx);
  return mean_heights(y, dim) * dx;
}

Dims one_or_all_dims(const Tensor& self, std::optional<int64_t> dim) {
  if (dim) return {*dim};
  Dims dims;
  for (int64_t d = 0; d < self.dim(); ++d) dims.push_back(d);
  return dims;
}

TensorList gradient_at_coordinates(const Tensor& self, TensorSpan spacing, IntSpan dim, int64_t edge_order) {
  const Tensor y = check_gradient_arguments(self, spacing.size(), dim, edge_order);
  TensorList results;
  for (int64_t i = 0; i < dim.size(); ++i) {
    const int64_t d = sample_dim(y, dim[i]);
    check(spacing[i].sizes() == IntSpan({y.size(d)}),
          "torch.gradient expected each element of spacing to have one dimension, with a coordinate for each of {} "
          "samples, but got shape {}",
          y.size(d), spacing[i].sizes());
    const DType dtype = floating_dtype(common_dtype(self, spacing[i]));
    const Tensor widths = rush::to(steps(along(spacing[i], d), d), dtype);
    const Tensor left_share = lefts(widths, d) / (lefts(widths, d) + rights(widths, d));
    results.push_back(derivative_from_slopes(steps(rush::to(self, dtype), d) / widths, left_share, d, edge_order));
  }
  return results;
}

TensorList gradient_with_steps(const Tensor& self, Span<Scalar> spacing, IntSpan dim, int64_t edge_order) {
  const Tensor y = check_gradient_arguments(self, spacing.size(), dim, edge_order);
  TensorList results;
  for (int64_t i = 0; i < dim.size(); ++i) {
    results.push_back(derivative_from_slopes(steps(y, dim[i]) / spacing[i], Tensor(), dim[i], edge_order));
  }
  return results;
}

TensorList gradient_with_step(const Tensor& self, const Scalar& spacing, IntSpan dim, int64_t edge_order) {
  return gradient_with_steps(self, SmallVector<Scalar, 4>(dim.size(), spacing), dim, edge_order);
}

}  // namespace rush::impl
