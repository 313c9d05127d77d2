#include "rush/impl/sampling.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "rush/core/dtype_switch.h"
#include "rush/cpu/parallel.h"
#include "rush/cpu/patches.h"
#include "rush/ops/gradients/sampling.h"

namespace rush::cpu {
namespace {

/// The weight of each tap as a polynomial in the fraction by which a point passes an element, lowest power first.
constexpr double kNearestWeights[4][4] = {{1}};
constexpr double kLinearWeights[4][4] = {{1, -1}, {0, 1}};
constexpr double kCubicWeights[4][4] = {
    {0, -0.75, 1.5, -0.75}, {1, 0, -2.25, 1.25}, {0, 0.75, 1.5, -1.25}, {0, 0, -0.75, 0.75}};

struct SamplerOptions {
  SamplerMode mode;
  SamplerPadding padding;
  bool align_corners;
  IntSpan orders;
};

/// The elements that one point reads. Those that lie outside are left out.
template <class T, int kCapacity>
struct Footprint {
  int count = 0;
  int64_t offsets[kCapacity];
  T weights[kCapacity];

  void add(int64_t offset, T weight) {
    offsets[count] = offset;
    weights[count++] = weight;
  }
};

template <class T>
class AxisSampler {
 public:
  AxisSampler() = default;
  AxisSampler(const SamplerOptions& options, int64_t order, int64_t size, int64_t stride)
      : mode_(options.mode),
        padding_(options.padding),
        order_(order),
        size_(size),
        stride_(stride),
        low_(options.align_corners ? 0 : -0.5),
        span_(static_cast<T>(options.align_corners ? size - 1 : size)) {
    const bool is_cubic = mode_ == SamplerMode::Bicubic;
    const bool is_nearest = mode_ == SamplerMode::Nearest;
    taps_ = is_cubic ? 4 : is_nearest ? 1 : 2;
    inside_limit_ = taps_ == 2 ? static_cast<T>(size - 1) : 0;
    const auto& table = is_cubic ? kCubicWeights : is_nearest ? kNearestWeights : kLinearWeights;
    for (int tap = 0; tap < taps_; ++tap) {
      for (int64_t power = order; power < 4; ++power) {
        double coefficient = table[tap][power];
        for (int64_t i = 0; i < order; ++i) coefficient *= static_cast<double>(power - i) * span_ / 2;
        polynomials_[power - order][tap] = static_cast<T>(coefficient);
      }
    }
  }

  /// The common case: a linear interpolation, or its derivative, between two elements, which no padding affects.
  struct Between {
    int64_t offsets[2];
    T weights[2];
  };
  bool locate_inside(T coordinate, Between& between) const {
    const T position = position_of(coordinate);
    if (!(position > 0 && position < inside_limit_)) return false;
    const auto left = static_cast<int64_t>(position);
    const T t = position - static_cast<T>(left);
    const auto& c = polynomials_;
    between = {{left * stride_, (left + 1) * stride_}, {c[0][0] + t * c[1][0], c[0][1] + t * c[1][1]}};
    return true;
  }

  Footprint<T, 4> locate(T coordinate) const {
    if (Between between; locate_inside(coordinate, between)) {
      return {2, {between.offsets[0], between.offsets[1]}, {between.weights[0], between.weights[1]}};
    }
    Footprint<T, 4> footprint;
    T position = position_of(coordinate);
    T factor = 1;
    if (mode_ != SamplerMode::Bicubic && padding_ != SamplerPadding::Zeros) {
      const int slope = bring_inside(position);
      if (order_ > 0) factor = static_cast<T>(order_ % 2 == 1 ? slope : slope * slope);
    }
    if (!(std::abs(position) < T{0x1p52})) return footprint;
    auto left = static_cast<int64_t>(mode_ == SamplerMode::Nearest ? std::nearbyint(position) : position);
    if (mode_ != SamplerMode::Nearest && static_cast<T>(left) > position) --left;
    const T t = position - static_cast<T>(left);
    T weights[4];
    for (int tap = 0; tap < 4; ++tap) {
      const auto& c = polynomials_;
      weights[tap] = factor * (c[0][tap] + t * (c[1][tap] + t * (c[2][tap] + t * c[3][tap])));
    }
    for (int tap = 0; tap < taps_; ++tap) {
      int64_t index = left + tap - (taps_ == 4 ? 1 : 0);
      if (index < 0 || index >= size_) {
        if (taps_ != 4 || padding_ == SamplerPadding::Zeros) continue;
        auto moved = static_cast<T>(index);
        bring_inside(moved);
        index = std::min(static_cast<int64_t>(moved), size_ - 1);
      }
      footprint.add(index * stride_, weights[tap]);
    }
    return footprint;
  }

 private:
  T position_of(T coordinate) const { return (coordinate + 1) * (span_ / 2) + low_; }

  /// Returns the slope of the move. NaN goes to the first element.
  int bring_inside(T& position) const {
    int slope = 1;
    if (padding_ == SamplerPadding::Reflection && span_ > 0 && (position < low_ || position > low_ + span_)) {
      const T phase = std::fmod(std::abs(position - low_), 2 * span_);
      slope = (position < low_) == (phase < span_) ? -1 : 1;
      position = low_ + (phase < span_ ? phase : 2 * span_ - phase);
    }
    if (position > 0 && position < static_cast<T>(size_ - 1)) return slope;
    position = position > 0 ? static_cast<T>(size_ - 1) : 0;
    return 0;
  }

  SamplerMode mode_;
  SamplerPadding padding_;
  int taps_;
  int64_t order_;
  int64_t size_;
  int64_t stride_;
  T low_;  // The positions of the coordinates -1 and 1 are low_ and low_ + span_.
  T span_;
  T inside_limit_;
  T polynomials_[4][4] = {};  // By power, then tap.
};

/// Pairs the points of a grid with the elements of `image` that they read, a block of points at a time.
template <class T>
class GridSampler {
 public:
  static constexpr int64_t kBlock = 64;
  using Block = std::array<Footprint<T, 16>, kBlock>;

  GridSampler(const Tensor& grid, const Volume& image, const SamplerOptions& options)
      : coordinates_(grid.data<T>()), rank_(grid.size(-1)), points_(grid.numel() / rank_ / image.images()) {
    for (int axis = 0; axis < rank_; ++axis) {
      axes_[axis] = {options, options.orders[axis], image.sizes[4 - axis], image.strides[4 - axis]};
    }
  }

  int64_t points() const { return points_; }

  /// Returns the number of points in the block.
  int64_t locate(Block& block, int64_t image, int64_t first) const {
    const int64_t count = std::min(kBlock, points_ - first);
    const T* point = coordinates_ + (image * points_ + first) * rank_;
    for (int64_t p = 0; p < count; ++p, point += rank_) {
      if (rank_ == 2 ? locate_inside<2>(block[p], point) : locate_inside<3>(block[p], point)) continue;
      const Footprint<T, 4> x = axes_[0].locate(point[0]);
      const Footprint<T, 4> y = axes_[1].locate(point[1]);
      const Footprint<T, 4> z = rank_ == 3 ? axes_[2].locate(point[2]) : Footprint<T, 4>{1, {0}, {1}};
      int taps = 0;
      for (int i = 0; i < z.count; ++i) {
        for (int j = 0; j < y.count; ++j) {
          for (int k = 0; k < x.count; ++k, ++taps) {
            block[p].offsets[taps] = z.offsets[i] + y.offsets[j] + x.offsets[k];
            block[p].weights[taps] = z.weights[i] * y.weights[j] * x.weights[k];
          }
        }
      }
      block[p].count = taps;
    }
    return count;
  }

 private:
  template <int kRank>
  bool locate_inside(Footprint<T, 16>& footprint, const T* point) const {
    typename AxisSampler<T>::Between x;
    typename AxisSampler<T>::Between y;
    typename AxisSampler<T>::Between z{{0}, {1}};
    if (!axes_[0].locate_inside(point[0], x) || !axes_[1].locate_inside(point[1], y)) return false;
    if (kRank == 3 && !axes_[2].locate_inside(point[2], z)) return false;
    footprint.count = 1 << kRank;
#pragma GCC unroll 8
    for (int i = 0; i < 1 << kRank; ++i) {
      footprint.offsets[i] = z.offsets[i / 4] + y.offsets[i / 2 % 2] + x.offsets[i % 2];
      footprint.weights[i] = z.weights[i / 4] * y.weights[i / 2 % 2] * x.weights[i % 2];
    }
    return true;
  }

  const T* coordinates_;
  int64_t rank_;
  int64_t points_;
  AxisSampler<T> axes_[3];
};

template <int kChannels, class T>
void read_channels(T* samples, int64_t samples_stride, const T* planes, int64_t plane_stride,
                   const Footprint<T, 16>* footprints, int64_t count) {
  for (int64_t p = 0; p < count; ++p) {
    const Footprint<T, 16>& footprint = footprints[p];
    T sums[kChannels] = {};
    const auto add_tap = [&](int i) {
      const T* element = planes + footprint.offsets[i];
#pragma GCC unroll 4
      for (int c = 0; c < kChannels; ++c) sums[c] += footprint.weights[i] * element[c * plane_stride];
    };
    if (footprint.count == 4) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) add_tap(i);
    } else {
      for (int i = 0; i < footprint.count; ++i) add_tap(i);
    }
#pragma GCC unroll 4
    for (int c = 0; c < kChannels; ++c) samples[c * samples_stride + p] = sums[c];
  }
}

template <class T>
void sample(const Volume& input, const GridSampler<T>& sampler, T* out) {
  constexpr int64_t kBlock = GridSampler<T>::kBlock;
  constexpr std::array kReaders{read_channels<1, T>, read_channels<2, T>, read_channels<3, T>, read_channels<4, T>};
  const int64_t points = sampler.points();
  const int64_t channels = input.channels();
  const int64_t blocks = divide_up(points, kBlock);
  const int64_t grain = grain_for(kBlock * (40 + 4 * channels));
  parallel_for(input.images() * blocks, grain, [&](int64_t begin, int64_t end) {
    typename GridSampler<T>::Block block;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t image = task / blocks;
      const int64_t first = task % blocks * kBlock;
      const int64_t count = sampler.locate(block, image, first);
      for (int64_t channel = 0; channel < channels; channel += 4) {
        const char* planes = input.at(image * input.strides[0] + channel * input.strides[1]);
        const auto read = kReaders[std::min<int64_t>(channels - channel, 4) - 1];
        read(out + (image * channels + channel) * points + first, points, reinterpret_cast<const T*>(planes),
             input.strides[1], block.data(), count);
      }
    }
  });
}

/// A plane belongs to one task, so its sums are always made in the same order.
template <class T>
void spread(const T* samples, const GridSampler<T>& sampler, const Volume& out) {
  constexpr int64_t kChannels = 16;
  const int64_t points = sampler.points();
  const int64_t bands = divide_up(out.channels(), kChannels);
  parallel_for(out.images() * bands, grain_for(points * 100), [&](int64_t begin, int64_t end) {
    typename GridSampler<T>::Block block;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first_plane = task / bands * out.channels() + task % bands * kChannels;
      const int64_t planes = std::min(kChannels, out.channels() - task % bands * kChannels);
      std::memset(out.at(first_plane * out.positions()), 0, planes * out.positions() * sizeof(T));
      for (int64_t first = 0; first < points; first += GridSampler<T>::kBlock) {
        const int64_t count = sampler.locate(block, task / bands, first);
        for (int64_t plane = first_plane; plane < first_plane + planes; ++plane) {
          auto* sums = reinterpret_cast<T*>(out.at(plane * out.positions()));
          for (int64_t p = 0; p < count; ++p) {
            const T value = samples[plane * points + first + p];
            for (int i = 0; i < block[p].count; ++i) sums[block[p].offsets[i]] += block[p].weights[i] * value;
          }
        }
      }
    }
  });
}

SamplerOptions sampler_options(int64_t mode, int64_t padding, bool align_corners, IntSpan orders) {
  return {static_cast<SamplerMode>(mode), static_cast<SamplerPadding>(padding), align_corners, orders};
}

}  // namespace

void sample_grid_kernel(const Tensor& input, const Tensor& grid, int64_t interpolation_mode, int64_t padding_mode,
                        bool align_corners, IntSpan orders, const Tensor& out) {
  const Volume image = Volume::reading(input, input.dim() - 2);
  switch_dtype<float, double>(input.dtype(), "grid_sampler", [&]<class T>() {
    const GridSampler<T> sampler(grid, image, sampler_options(interpolation_mode, padding_mode, align_corners, orders));
    sample(image, sampler, out.mutable_data<T>());
  });
}

void spread_on_grid_kernel(const Tensor& samples, const Tensor& grid, IntSpan size, int64_t interpolation_mode,
                           int64_t padding_mode, bool align_corners, IntSpan orders, const Tensor& out) {
  const Volume image = Volume::writing(out, size.size());
  switch_dtype<float, double>(out.dtype(), "grid_sampler", [&]<class T>() {
    const GridSampler<T> sampler(grid, image, sampler_options(interpolation_mode, padding_mode, align_corners, orders));
    spread(samples.data<T>(), sampler, image);
  });
}

}  // namespace rush::cpu
