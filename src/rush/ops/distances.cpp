// The distance from each row of one matrix to each row of another.

#include <algorithm>
#include <cmath>

#include "rush/api.h"
#include "rush/core/function_ref.h"
#include "rush/impl/linalg.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/gradients/linalg.h"

namespace rush {
namespace {

/// Takes the differences from some of x1's rows to all of x2's, and gives a row of the result for each of the former.
using Reduce = FunctionRef<Tensor(const Tensor& differences, int64_t first_row, int64_t rows)>;

/// Works in bands of rows, so that the differences stay in the cache.
Tensor reduce_differences(const Tensor& x1, const Tensor& x2, Reduce reduce) {
  constexpr int64_t kMostDifferences = 1 << 20;
  const int64_t batches = checked_numel(broadcast_sizes(x1.sizes().drop_last(2), x2.sizes().drop_last(2)));
  const int64_t per_row = checked_numel({batches, x2.size(-2), x2.size(-1)});
  const int64_t total = x1.size(-2);
  const int64_t band = x1.is_meta() || per_row == 0 ? total : std::max<int64_t>(kMostDifferences / per_row, 1);
  TensorList bands;
  for (int64_t first = 0; first < total || bands.empty(); first += band) {
    const int64_t rows = std::min(band, total - first);
    bands.push_back(reduce(unsqueeze(narrow(x1, -2, first, rows), -2) - unsqueeze(x2, -3), first, rows));
  }
  return bands.size() == 1 ? bands[0] : cat(bands, -2);
}

/// grad / distances, and zero where points coincide.
Tensor per_distance(const Tensor& grad, const Tensor& distances) {
  const Tensor coincide = distances == 0;
  return where(coincide, 0, grad / where(coincide, 1, distances));
}

void check_points(const char* name, const Tensor& points) {
  check(points.dim() >= 2, "cdist only supports at least 2D tensors, {} got: {}D", name, points.dim());
  check(kFloatingTypes.contains(points.dtype()), "cdist only supports floating-point dtypes, {} got: {}", name,
        points.dtype());
}

void check_comparable(const Tensor& x1, const Tensor& x2, double p) {
  check_points("X1", x1);
  check_points("X2", x2);
  check(x1.size(-1) == x2.size(-1), "X1 and X2 must have the same number of columns. X1: {} X2: {}", x1.size(-1),
        x2.size(-1));
  check(x1.dtype() == x2.dtype(), "cdist: expected scalar type {} but found {}", x1.dtype(), x2.dtype());
  check(p >= 0, "cdist only supports non-negative p values, but got {}", p);
}

}  // namespace

namespace impl {

Tensor distances_between(const Tensor& x1, const Tensor& x2, double p, std::optional<int64_t> compute_mode) {
  check_comparable(x1, x2, p);
  // Products are faster but cancel badly for points that are close. Mode 1 asks for them, and mode 2 forbids them.
  const int64_t mode = compute_mode.value_or(0);
  check(mode >= 0 && mode <= 2, "cdist: possible modes: 0, 1, 2, but was: {}", mode);
  constexpr int64_t kFewRows = 25;
  if (p == 2 && (mode == 1 || (mode == 0 && std::max(x1.size(-2), x2.size(-2)) > kFewRows)))
    return _euclidean_dist(x1, x2);
  return _cdist_forward(x1, x2, p, compute_mode);
}

TensorSpec cdist_shape(const Tensor& x1, const Tensor& x2, double p, std::optional<int64_t> /*compute_mode*/) {
  check_comparable(x1, x2, p);
  Dims sizes = broadcast_sizes(x1.sizes().drop_last(2), x2.sizes().drop_last(2));
  sizes.append({x1.size(-2), x2.size(-2)});
  return {sizes, x1.dtype()};
}

// |a - b|^2 = (-2a, |a|^2, 1) . (b, 1, |b|^2)
Tensor distances_by_products(const Tensor& x1, const Tensor& x2) {
  const Tensor squares1 = sum(x1 * x1, {-1}, true);
  const Tensor squares2 = sum(x2 * x2, {-1}, true);
  const Tensor left = cat({x1 * -2, squares1, ones_like(squares1)}, -1);
  const Tensor right = cat({x2, ones_like(squares2), squares2}, -1);
  return sqrt_(clamp_min_(matmul(left, mT(right)), 0));
}

TensorSpec pdist_shape(const Tensor& self, double p) {
  check(self.dim() == 2, "pdist only supports 2D tensors, got: {}D", self.dim());
  check(kFloatingTypes.contains(self.dtype()), "pdist only supports floating-point dtypes, got: {}", self.dtype());
  check(p >= 0, "pdist only supports non-negative p values, but got {}", p);
  return {Dims{(checked_numel({self.size(0), self.size(0)}) - self.size(0)) / 2}, self.dtype()};
}

}  // namespace impl

namespace gradients {

Tensor distance_gradient(const Tensor& grad, const Tensor& points, const Tensor& others, const Tensor& distances,
                         double p) {
  if (p == 0) return zeros_like(points);
  return reduce_differences(points, others, [&](const Tensor& differences, int64_t first_row, int64_t rows) {
    const auto band_of = [&](const Tensor& matrices) { return unsqueeze(narrow(matrices, -2, first_row, rows), -1); };
    const auto total = [](const Tensor& slopes, const Tensor& weights) {
      return squeeze(matmul(mT(weights), slopes), -2);
    };
    if (p == 1) return total(sign(differences), band_of(grad));
    if (p == 2) return total(differences, per_distance(band_of(grad), band_of(distances)));
    if (std::isinf(p)) return total(sign(differences) * (abs(differences) == band_of(distances)), band_of(grad));
    const Tensor shares = per_distance(abs(differences), band_of(distances));
    return total(sign(differences) * pow(where(shares == 0, 1, shares), p - 1), band_of(grad));
  });
}

Tensor pair_distance_gradient(const Tensor& grad, const Tensor& points, const Tensor& distances, double p) {
  const int64_t count = points.size(0);
  const Tensor is_pair = triu(ones({count, count}, {DType::Bool, points.device()}), 1);
  const auto as_symmetric = [&](const Tensor& pairs) {
    const Tensor upper = masked_scatter(zeros({count, count}, pairs.options()), is_pair, pairs);
    return upper + t(upper);
  };
  return distance_gradient(as_symmetric(grad), points, points, as_symmetric(distances), p);
}

Tensor euclidean_distance_gradient(const Tensor& grad, const Tensor& points, const Tensor& others,
                                   const Tensor& distances) {
  const Tensor weights = per_distance(grad, distances);
  return points * sum(weights, {-1}, true) - matmul(weights, others);
}

}  // namespace gradients
}  // namespace rush
