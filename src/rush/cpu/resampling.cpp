#include "rush/impl/resampling.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "rush/api/binary.h"
#include "rush/api/comparison.h"
#include "rush/api/copies.h"
#include "rush/api/unary.h"
#include "rush/cpu/separable.h"
#include "rush/ops/resizing.h"

namespace rush::cpu {
namespace {

/// Keys' cubic, whose slope at a distance of one is `a`.
double cubic(double distance, double a) {
  const double x = std::abs(distance);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

double sinc(double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); }

double smoothing_weight(Interpolation filter, double distance) {
  if (std::abs(distance) >= smoothing_radius(filter)) return 0;
  if (filter == Interpolation::AntialiasedLinear) return 1 - std::abs(distance);
  return filter == Interpolation::AntialiasedCubic ? cubic(distance, -0.5) : sinc(distance) * sinc(distance / 3);
}

/// Positions are rounded to T, because they are in PyTorch: that decides which element is the nearest.
template <class T>
class Sampler {
 public:
  explicit Sampler(const Resizing& axis) : axis_(axis), step_(axis.step<T>()) {}

  AxisMap make_map() const {
    AxisMap map{.input_size = axis_.inputs};
    for (int64_t output = 0; output < axis_.outputs; ++output) {
      add_terms(map, static_cast<T>(output));
      map.finish_output();
    }
    return map;
  }

 private:
  int64_t index_at(double position) const {
    return static_cast<int64_t>(std::clamp(position, 0.0, static_cast<double>(axis_.inputs - 1)));
  }

  /// In the input, where whole numbers are the centres of elements.
  T position_of(T output) const {
    return axis_.align_corners ? step_ * output : std::fma(step_, output + T{0.5}, T{-0.5});
  }

  void add_terms(AxisMap& map, T output) const {
    switch (axis_.filter) {
      case Interpolation::Nearest: return map.add(index_at(output * step_), 1);
      case Interpolation::NearestExact: return map.add(index_at((output + T{0.5}) * step_), 1);
      case Interpolation::Linear: {
        const T position = position_of(output);
        const int64_t left = index_at(position);
        const T fraction = std::clamp<T>(position - static_cast<T>(left), 0, 1);
        map.add(left, 1 - fraction);
        return map.add(std::min(left + 1, axis_.inputs - 1), fraction);
      }
      case Interpolation::Cubic: {
        const double position = position_of(output);
        for (const int offset : {-1, 0, 1, 2}) {
          const double neighbour = std::floor(position) + offset;
          map.add(index_at(neighbour), cubic(neighbour - position, -0.75));
        }
        return;
      }
      default: return add_smoothing_terms(map, output);
    }
  }

  void add_smoothing_terms(AxisMap& map, T output) const {
    const double width = std::max<T>(step_, 1);
    const double reach = smoothing_radius(axis_.filter) * width;
    const double centre = step_ * (output + T{0.5});
    double total = 0;
    for (int64_t input = index_at(centre - reach + 0.5); input <= index_at(centre + reach - 0.5); ++input) {
      map.add(input, smoothing_weight(axis_.filter, (static_cast<double>(input) + 0.5 - centre) / width));
      total += map.weights.back();
    }
    for (int64_t term = map.starts.back(); total != 0 && term < map.weights.size(); ++term) map.weights[term] /= total;
  }

  Resizing axis_;
  T step_;
};

AxisMap make_map(Resizing axis, int64_t rank, DType dtype) {
  axis = axis.simplified(rank, dtype);
  const bool is_single = dtype == DType::Float32 || axis.filter <= Interpolation::NearestExact;
  return is_single ? Sampler<float>(axis).make_map() : Sampler<double>(axis).make_map();
}

/// Makes the weights 16-bit fixed-point numbers, whose sums of products with bytes are exact in float32.
void quantize(AxisMap& map) {
  const double largest = *std::max_element(map.weights.begin(), map.weights.end());
  double unit = 1;
  while (unit < 0x1p22 && std::round(largest * unit * 2) < 0x1p15) unit *= 2;
  for (double& weight : map.weights) weight = std::round(weight * unit) / unit;
}

/// As image libraries do it: the width first, and back to whole bytes after each axis.
void resample_bytes(const Tensor& self, SmallVector<AxisMap, 3>& maps, MemoryFormat format, const Tensor& out) {
  Tensor current = to(self, DType::Float32);
  for (int64_t axis = maps.size() - 1; axis >= 0; --axis) {
    if (maps[axis].is_identity()) continue;
    quantize(maps[axis]);
    Dims sizes(current.sizes());
    sizes[2 + axis] = maps[axis].output_size();
    const Tensor sums = Tensor::allocate(Layout::packed(sizes, format), DType::Float32);
    map_axis(sums, contiguous(current, format), 2 + axis, maps[axis], format);
    current = clamp_(floor_(add_(sums, Tensor::wrap_number(0.5))), Scalar(0), Scalar(255));
  }
  copy_(out, current);
}

}  // namespace

void resample_kernel(const Tensor& self, IntSpan output_size, Span<double> scales, int64_t filter, bool align_corners,
                     bool transposed, const Tensor& out) {
  const int64_t rank = output_size.size();
  SmallVector<AxisMap, 3> maps;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Resizing resizing{(transposed ? out : self).size(2 + axis), (transposed ? self : out).size(2 + axis),
                            scales[axis], static_cast<Interpolation>(filter), align_corners};
    AxisMap map = make_map(resizing, rank, self.dtype());
    maps.push_back(transposed ? map.transposed() : std::move(map));
  }
  const MemoryFormat format = packed_format(out);
  if (self.dtype() == DType::UInt8) return resample_bytes(self, maps, format, out);
  map_axes(out, self, maps, format);
}

}  // namespace rush::cpu
