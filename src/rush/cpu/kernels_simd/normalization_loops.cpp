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

constexpr int kHeadroom = 64;

/// exp(x) * 2^kHeadroom, for an x that is not positive. The factor cancels in a softmax. It keeps the smallest results
/// normal numbers, which are cheaper to make than exp()'s.
template <class T>
RUSH_SIMD_INLINE Vec<T> raised_exp(Vec<T> x) {
  const auto [n, r] = math::reduce_by_ln2(x, math::kExponentBias<T> + kHeadroom);
  const Vec<T> power = math::exp_near_zero(r) * Vec<T>::from_bits(n << math::kFractionBits<T>);
  return select(x < (math::kIsFloat<T> ? -104 : -746), 0, power);
}

/// What the sum of raised_exp() over a line comes to: the term to subtract for a logarithm, or else the factor.
/// The sum is 0 only where a safe softmax has no finite score.
template <class T>
[[gnu::noinline]] Vec<T> softmax_normalizer(Vec<T> total, Softmax kind) {
  static_assert(kHeadroom == 64);
  return kind == Softmax::Log ? log(total * 0x1p-64) : select(total == 0, 0, 1 / total);
}

/// Short rows take each pass in batches, so that one's long chain of dependent steps overlaps the next one's.
template <class T>
constexpr int64_t batch_for(int64_t length) {
  return length <= 256 ? Vec<T>::size : 1;
}

template <class T>
void softmax_rows(T* output, const T* scores, int64_t rows, int64_t length, Softmax kind) {
  using V = Vec<T>;
  const auto larger = [](V a, V b) { return fast_max(b, a); };
  T shifts[V::size] = {};
  T totals[V::size] = {};
  for (int64_t count = 0; rows > 0; rows -= count, output += count * length, scores += count * length) {
    count = rows < batch_for<T>(length) ? rows : batch_for<T>(length);
    for (int64_t r = 0; r < count; ++r) {
      const auto score = [row = scores + r * length](auto place) RUSH_INLINE_BODY { return place.load(row, kLowest); };
      const V lanes = fold_vectors<T, 4>(0, length, V(kLowest), score, larger);
      shifts[r] = softmax_shift(V(shuffles::fold<V::size / 2>(lanes, larger)), kind)[0];
    }
    for (int64_t r = 0; r < count; ++r) {
      totals[r] = static_cast<T>(sum_over<T, 1>(length, [=, shift = V(shifts[r])](auto place) RUSH_INLINE_BODY {
        __builtin_prefetch(scores + (r + count < rows ? r + count : r) * length + place.index);
        const V shifted = place.load(scores + r * length, kLowest) - shift;
        const V power = raised_exp(shifted);
        place.store(output + r * length, kind == Softmax::Log ? shifted : power);
        return power;
      }));
    }
    // The spare lanes hold a harmless number.
    softmax_normalizer(V::load(totals, count, 1), kind).store(totals);
    for (int64_t r = 0; r < count; ++r) {
      for_each_vector<T>(0, length, [kind, row = output + r * length, by = V(totals[r])](auto place) RUSH_INLINE_BODY {
        place.store(row, kind == Softmax::Log ? place.load(row) - by : place.load(row) * by);
      });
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
    const V power = raised_exp(shifted);
    totals[k] += power;
    place.store(output + row, kind == Softmax::Log ? shifted : power);
  });
  for (int64_t k = 0; k < vectors; ++k) totals[k] = softmax_normalizer(totals[k], kind);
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
void find_row_statistics(const RowNorm<T>& norm, int64_t row) {
  const T* input = norm.input + row * norm.length;
  Moments moments{};
  if (norm.mean != nullptr) {
    moments = row_moments(input, norm.length);
    norm.mean[row] = norm.length > 0 ? static_cast<T>(moments.mean) : 0;
  } else {
    const auto square = [=](auto place) RUSH_INLINE_BODY { return place.load(input) * place.load(input); };
    moments.squares = sum_over<T>(norm.length, square);
  }
  norm.rstd[row] = static_cast<T>(1 / __builtin_sqrt(moments.squares / static_cast<double>(norm.length) + norm.eps));
}

template <class T>
void normalize_rows(RowNorm<T> norm, int64_t begin, int64_t end) {
  using V = Vec<T>;
  const T* const weight = norm.weight;
  const T* const bias = norm.bias;
  for (int64_t row = begin, measured = begin; row < end; ++row) {
    // Statistics run a row ahead, so that nothing waits for their division and root.
    for (; measured < end && measured <= row + 1; ++measured) find_row_statistics(norm, measured);
    const T* input = norm.input + row * norm.length;
    T* output = norm.output + row * norm.length;
    const V mean = norm.mean != nullptr ? norm.mean[row] : 0;
    const V rstd = norm.rstd[row];
    const T* upcoming = row + 2 < end ? input + 2 * norm.length : input;
    const auto normalized = [=](auto place) RUSH_INLINE_BODY {
      __builtin_prefetch(upcoming + place.index);  // This pass would otherwise leave the loads idle.
      return (place.load(input) - mean) * rstd;
    };
    if (weight != nullptr && bias != nullptr) {
      for_each_vector<T>(0, norm.length, [=](auto place) RUSH_INLINE_BODY {
        place.store(output, fma(normalized(place), place.load(weight), place.load(bias)));
      });
    } else {
      for_each_vector<T>(0, norm.length, [=](auto place) RUSH_INLINE_BODY {
        place.store(output, fma(normalized(place), load_or(weight, place, 1), load_or(bias, place, -0.0)));
      });
    }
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
