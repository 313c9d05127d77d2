#pragma once

// The inner loops of softmax and of the normalisation layers. All memory is packed.

#include <cstdint>
#include <type_traits>

#include "rush/cpu/isa.h"

namespace rush::cpu {

/// Safe gives zeros, rather than NaN, where every score is -infinity.
enum class Softmax : uint8_t { Plain, Safe, Log };

/// The widest strip that the column loops of softmax take.
inline constexpr int64_t kSoftmaxStrip = 256;

/// Layer normalisation of rows, or RMS normalisation if there is no `mean`. Weight and bias may be null.
template <class T>
struct RowNorm {
  int64_t length;
  const T* input;
  const T* weight;
  const T* bias;
  double eps;
  T* output;
  T* mean;
  T* rstd;
};

template <class T>
struct RowNormBackward {
  int64_t length;
  const T* grad;
  const T* input;
  const T* weight;
  const T* mean;
  const T* rstd;
  T* grad_input;  // May be null.
};

/// output = (input - center) * scale + shift + grad * grad_scale, with coefficients for each channel. The last term is
/// left out if `grad` is null.
template <class T>
struct ChannelMap {
  T* output;
  const T* input;
  const T* grad;
  const T* center;
  const T* scale;
  const T* shift;
  const T* grad_scale;

  ChannelMap from(int64_t element, int64_t channel) const {
    return {output + element,    input + element, grad != nullptr ? grad + element : nullptr,
            center + channel,    scale + channel, shift + channel,
            grad_scale + channel};
  }
};

/// The sums of grad and of grad * (input - center).
struct GradientSums {
  double plain;
  double centered;
};

template <class T>
struct NormalizationLoops {
  void (*softmax_rows)(T* output, const T* scores, int64_t rows, int64_t length, Softmax kind);
  void (*softmax_columns)(T* output, const T* scores, int64_t rows, int64_t width, int64_t stride, Softmax kind);
  void (*softmax_backward_rows)(T* grad_input, const T* grad, const T* output, int64_t rows, int64_t length,
                                Softmax kind);
  void (*softmax_backward_columns)(T* grad_input, const T* grad, const T* output, int64_t rows, int64_t width,
                                   int64_t stride, Softmax kind);

  void (*normalize_rows)(RowNorm<T> norm, int64_t begin, int64_t end);
  /// Unless `sums` is null, adds the rows' gradients for the weight to it, and those for the bias after them.
  void (*normalize_rows_backward)(RowNormBackward<T> norm, int64_t begin, int64_t end, T* sums);

  // A plane is one channel's elements, and a pixel is one element of every channel.
  void (*map_planes)(ChannelMap<T> map, int64_t channels, int64_t plane_size);
  void (*map_pixels)(ChannelMap<T> map, int64_t pixels, int64_t channels);
  GradientSums (*sum_plane)(const T* grad, const T* input, T center, int64_t plane_size);
  /// Adds each channel's plain sum to `sums`, and the centered ones after them.
  void (*sum_pixels)(const T* grad, const T* input, const T* center, int64_t pixels, int64_t channels, T* sums);
};

RUSH_DECLARE_PER_ISA(extern const NormalizationLoops<float> kFloatNormalization;
                     extern const NormalizationLoops<double> kDoubleNormalization;)

template <class T>
const NormalizationLoops<T>& normalization_loops() {
  if constexpr (std::is_same_v<T, float>) {
    return RUSH_WITH_ACTIVE_ISA(kFloatNormalization);
  } else {
    return RUSH_WITH_ACTIVE_ISA(kDoubleNormalization);
  }
}

}  // namespace rush::cpu
