#pragma once

// Helpers for ops/fft.yaml.

#include <optional>
#include <string_view>

#include "rush/core/tensor.h"

namespace rush::impl {

/// One of the six transforms. The side that is not real holds just half of a Hermitian spectrum or signal.
struct Transform {
  enum class RealSide : uint8_t { Neither, Input, Output };

  const char* name;
  RealSide real_side;
  bool is_forward;
};

inline constexpr Transform kFft{"fft", Transform::RealSide::Neither, true};
inline constexpr Transform kIfft{"ifft", Transform::RealSide::Neither, false};
inline constexpr Transform kRfft{"rfft", Transform::RealSide::Input, true};
inline constexpr Transform kIrfft{"irfft", Transform::RealSide::Output, false};
inline constexpr Transform kHfft{"hfft", Transform::RealSide::Output, true};
inline constexpr Transform kIhfft{"ihfft", Transform::RealSide::Input, false};

Tensor fourier(const Transform& transform, const Tensor& self, OptionalIntSpan s, OptionalIntSpan dim,
               std::optional<std::string_view> norm);
Tensor fourier_1d(const Transform& transform, const Tensor& self, std::optional<int64_t> n, int64_t dim,
                  std::optional<std::string_view> norm);

}  // namespace rush::impl

namespace rush::gradients {

/// Cuts `x` short along `dim`, or extends it with zeros.
Tensor resize_signal(const Tensor& x, int64_t dim, int64_t length);
Tensor fft_c2r_backward(const Tensor& grad, IntSpan dim, int64_t normalization);

}  // namespace rush::gradients
