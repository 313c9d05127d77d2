#include "rush/cpu/normalization_loops.h"

#include "rush/cpu/simd/math.h"
#include "rush/cpu/simd/rows.h"

namespace rush::cpu::RUSH_ISA {
namespace {

constexpr double kLowest = -__builtin_inf();

// Softmax looks for the largest score without regard to NaN, which reaches every result through the sum.

/// What is subtracted from the scores.
template <class T>
RUSH_SIMD_INLINE Vec<T> softmax_shift(Vec<T> largest, Softmax kind) {
  return kind == Softmax::Safe ? select(largest == kLowest, 0, largest) : largest;
}

/// The largest score adds 1 to the total, so that is 0 only where a safe softmax has no finite score.
template <class T>
RUSH_SIMD_INLINE Vec<T> softmax_scale(Vec<T> total) {
  return select(total == 0, 0, 1 / total);
}

template <class T>
void softmax_rows(T* output, const T* scores, int64_t rows, int64_t length, Softmax kind) {
  using V = Vec<T>;
  const auto larger = [](V a, V b) { return fast_max(b, a); };
  for (; rows > 0; --rows, output += length, scores += length) {
    const V lanes = fold_vectors<T, 4>(
        0, length, V(kLowest), [=](auto place) RUSH_INLINE_BODY { return place.load(scores, kLowest); }, larger);
    const V shift = softmax_shift(V(shuffles::fold<V::size / 2>(lanes, larger)), kind);
    const double total = sum_over<T, 1>(length, [=](auto place) RUSH_INLINE_BODY {
      const V power = exp(place.load(scores, kLowest) - shift);
      place.store(output, power);
      return power;
    });
    if (kind == Softmax::Log) {
      const V log_total = __builtin_log(total);
      for_each_vector<T>(
          0, length, [=](auto place) RUSH_INLINE_BODY { place.store(output, place.load(scores) - shift - log_total); });
    } else {
      const V scale = softmax_scale(V(total));
      for_each_vector<T>(0, length,
                         [=](auto place) RUSH_INLINE_BODY { place.store(output, place.load(output) * scale); });
    }
  }
}

/// Calls body(place, offset of the row, number of the vector) for each vector of a strip, row by row.
template <class T, class Body>
RUSH_SIMD_INLINE void for_each_in_strip(int64_t rows, int64_t width, int64_t stride, Body body) {
  for (int64_t row = 0; row < rows; ++row) {
    for_each_vector<T>(0, width, [&](auto place) RUSH_INLINE_BODY {
      body(place, row * stride, static_cast<uint64_t>(place.index) / Vec<T>::size);
    });
  }
}

template <class T>
void softmax_columns(T* output, const T* scores, int64_t rows, int64_t width, int64_t stride, Softmax kind) {
  using V = Vec<T>;
  V shifts[kSoftmaxStrip / V::size];
  V totals[kSoftmaxStrip / V::size];
  const int64_t vectors = (width + V::size - 1) / V::size;
  for (int64_t k = 0; k < vectors; ++k) {
    shifts[k] = kLowest;
    totals[k] = 0;
  }
  for_each_in_strip<T>(rows, width, stride, [&](auto place, int64_t row, uint64_t k) RUSH_INLINE_BODY {
    shifts[k] = fast_max(place.load(scores + row), shifts[k]);
  });
  for (int64_t k = 0; k < vectors; ++k) shifts[k] = softmax_shift(shifts[k], kind);
  for_each_in_strip<T>(rows, width, stride, [&](auto place, int64_t row, uint64_t k) RUSH_INLINE_BODY {
    const V shifted = place.load(scores + row) - shifts[k];
    const V power = exp(shifted);
    totals[k] += power;
    place.store(output + row, kind == Softmax::Log ? shifted : power);
  });
  for (int64_t k = 0; k < vectors; ++k) totals[k] = kind == Softmax::Log ? log(totals[k]) : softmax_scale(totals[k]);
  for_each_in_strip<T>(rows, width, stride, [&](auto place, int64_t row, uint64_t k) RUSH_INLINE_BODY {
    const V x = place.load(output + row);
    place.store(output + row, kind == Softmax::Log ? x - totals[k] : x * totals[k]);
  });
}

template <class T>
RUSH_SIMD_INLINE Vec<T> softmax_gradient(Vec<T> grad, Vec<T> output, Vec<T> total, Softmax kind) {
  return kind == Softmax::Log ? fma(exp(output), -total, grad) : output * (grad - total);
}

template <class T>
void softmax_backward_rows(T* grad_input, const T* grad, const T* output, int64_t rows, int64_t length, Softmax kind) {
  for (; rows > 0; --rows, grad_input += length, grad += length, output += length) {
    const Vec<T> total = sum_over<T, 2>(length, [=](auto place) RUSH_INLINE_BODY {
      return kind == Softmax::Log ? place.load(grad) : place.load(grad) * place.load(output);
    });
    for_each_vector<T>(0, length, [=](auto place) RUSH_INLINE_BODY {
      place.store(grad_input, softmax_gradient(place.load(grad), place.load(output), total, kind));
    });
  }
}

template <class T>
void softmax_backward_columns(T* grad_input, const T* grad, const T* output, int64_t rows, int64_t width,
                              int64_t stride, Softmax kind) {
  Vec<T> totals[kSoftmaxStrip / Vec<T>::size];
  for (int64_t k = 0; k * Vec<T>::size < width; ++k) totals[k] = 0;
  for_each_in_strip<T>(rows, width, stride, [&](auto place, int64_t row, uint64_t k) RUSH_INLINE_BODY {
    totals[k] += kind == Softmax::Log ? place.load(grad + row) : place.load(grad + row) * place.load(output + row);
  });
  for_each_in_strip<T>(rows, width, stride, [&](auto place, int64_t row, uint64_t k) RUSH_INLINE_BODY {
    place.store(grad_input + row, softmax_gradient(place.load(grad + row), place.load(output + row), totals[k], kind));
  });
}

/// `otherwise` stands for a parameter that is null.
template <class T, class Place>
RUSH_SIMD_INLINE Vec<T> load_or(const T* parameter, Place place, double otherwise) {
  return parameter != nullptr ? place.load(parameter) : Vec<T>(otherwise);
}

template <class T>
void normalize_rows(RowNorm<T> norm, int64_t begin, int64_t end) {
  using V = Vec<T>;
  const int64_t length = norm.length;
  const T* const weight = norm.weight;
  const T* const bias = norm.bias;
  for (int64_t row = begin; row < end; ++row) {
    const T* input = norm.input + row * length;
    T* output = norm.output + row * length;
    Moments moments{};
    if (norm.mean != nullptr) {
      moments = row_moments(input, length);
      norm.mean[row] = length > 0 ? static_cast<T>(moments.mean) : 0;
    } else {
      moments.squares =
          sum_over<T>(length, [=](auto place) RUSH_INLINE_BODY { return place.load(input) * place.load(input); });
    }
    norm.rstd[row] = static_cast<T>(1 / __builtin_sqrt(moments.squares / static_cast<double>(length) + norm.eps));
    const V mean = moments.mean;
    const V rstd = norm.rstd[row];
    for_each_vector<T>(0, length, [=](auto place) RUSH_INLINE_BODY {
      place.store(output,
                  fma((place.load(input) - mean) * rstd, load_or(weight, place, 1), load_or(bias, place, -0.0)));
    });
  }
}

template <class T>
void normalize_rows_backward(RowNormBackward<T> norm, int64_t begin, int64_t end, T* sums) {
  using V = Vec<T>;
  const int64_t length = norm.length;
  const T* const weight = norm.weight;
  for (int64_t row = begin; row < end; ++row) {
    const T* grad = norm.grad + row * length;
    const T* input = norm.input + row * length;
    const V mean = norm.mean != nullptr ? norm.mean[row] : 0;
    const V rstd = norm.rstd[row];
    const auto normalized = [=](auto place) RUSH_INLINE_BODY { return (place.load(input) - mean) * rstd; };
    const auto weighted = [=](auto place) RUSH_INLINE_BODY { return place.load(grad) * load_or(weight, place, 1); };
    if (sums != nullptr) {
      for_each_vector<T>(0, length, [=](auto place) RUSH_INLINE_BODY {
        const V incoming = place.load(grad);
        place.store(sums, fma(incoming, normalized(place), place.load(sums)));
        place.store(sums + length, incoming + place.load(sums + length));
      });
    }
    if (norm.grad_input == nullptr) continue;
    const auto [plain, projected] = two_sums_over<T>(length, [=](auto place) RUSH_INLINE_BODY {
      const V term = weighted(place);
      return Two<V>{term, term * normalized(place)};
    });
    const V offset = norm.mean != nullptr ? plain / static_cast<double>(length) : 0;
    const V slope = -projected / static_cast<double>(length);
    T* grad_input = norm.grad_input + row * length;
    for_each_vector<T>(0, length, [=](auto place) RUSH_INLINE_BODY {
      place.store(grad_input, fma(normalized(place), slope, weighted(place) - offset) * rstd);
    });
  }
}

template <class T>
void map_planes(ChannelMap<T> map, int64_t channels, int64_t plane_size) {
  using V = Vec<T>;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const ChannelMap<T> plane = map.from(channel * plane_size, channel);
    const V center = *plane.center;
    const V scale = *plane.scale;
    const V shift = *plane.shift;
    const V grad_scale = plane.grad != nullptr ? *plane.grad_scale : 0;
    for_each_vector<T>(0, plane_size, [=](auto place) RUSH_INLINE_BODY {
      const V mapped = fma(place.load(plane.input) - center, scale, shift);
      place.store(plane.output, plane.grad != nullptr ? fma(place.load(plane.grad), grad_scale, mapped) : mapped);
    });
  }
}

template <class T>
void map_pixels(ChannelMap<T> map, int64_t pixels, int64_t channels) {
  for (int64_t number = 0; number < pixels; ++number) {
    const ChannelMap<T> pixel = map.from(number * channels, 0);
    for_each_vector<T>(0, channels, [=](auto place) RUSH_INLINE_BODY {
      Vec<T> mapped =
          fma(place.load(pixel.input) - place.load(pixel.center), place.load(pixel.scale), place.load(pixel.shift));
      if (pixel.grad != nullptr) mapped = fma(place.load(pixel.grad), place.load(pixel.grad_scale), mapped);
      place.store(pixel.output, mapped);
    });
  }
}

template <class T>
GradientSums sum_plane(const T* grad, const T* input, T center, int64_t plane_size) {
  const auto [plain, centered] = two_sums_over<T>(plane_size, [=](auto place) RUSH_INLINE_BODY {
    const Vec<T> incoming = place.load(grad);
    return Two<Vec<T>>{incoming, incoming * (place.load(input) - center)};
  });
  return {plain, centered};
}

template <class T>
void sum_pixels(const T* grad, const T* input, const T* center, int64_t pixels, int64_t channels, T* sums) {
  using V = Vec<T>;
  constexpr int64_t kBatch = 16;  // Pixels that are summed in registers.
  for (; pixels > 0; pixels -= kBatch, grad += kBatch * channels, input += kBatch * channels) {
    const int64_t end = (pixels < kBatch ? pixels : kBatch) * channels;
    for_each_vector<T>(0, channels, [=](auto place) RUSH_INLINE_BODY {
      const V middle = place.load(center);
      V plain = 0;
      V centered = 0;
      for (int64_t at = 0; at < end; at += channels) {
        const V incoming = place.load(grad + at);
        plain += incoming;
        centered = fma(incoming, place.load(input + at) - middle, centered);
      }
      place.store(sums, place.load(sums) + plain);
      place.store(sums + channels, place.load(sums + channels) + centered);
    });
  }
}

template <class T>
constexpr NormalizationLoops<T> kLoops{
    .softmax_rows = softmax_rows<T>,
    .softmax_columns = softmax_columns<T>,
    .softmax_backward_rows = softmax_backward_rows<T>,
    .softmax_backward_columns = softmax_backward_columns<T>,
    .normalize_rows = normalize_rows<T>,
    .normalize_rows_backward = normalize_rows_backward<T>,
    .map_planes = map_planes<T>,
    .map_pixels = map_pixels<T>,
    .sum_plane = sum_plane<T>,
    .sum_pixels = sum_pixels<T>,
};

}  // namespace

constinit const NormalizationLoops<float> kFloatNormalization = kLoops<float>;
constinit const NormalizationLoops<double> kDoubleNormalization = kLoops<double>;

}  // namespace rush::cpu::RUSH_ISA
