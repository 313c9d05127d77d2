// The checks, composites and derivatives of ops/fft.yaml.

#include "rush/impl/fft.h"

#include "rush/api/assembly.h"
#include "rush/api/comparison.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/fft.h"
#include "rush/api/unary.h"
#include "rush/api/views.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/gradients/fft.h"
#include "rush/ops/promotion.h"
#include "rush/ops/value_checks.h"

namespace rush::gradients {

Tensor resize_signal(const Tensor& x, int64_t dim, int64_t length) {
  if (length <= x.size(dim)) return length == x.size(dim) ? x : narrow(x, dim, 0, length);
  Dims padding(2 * (x.dim() - wrap_dim(dim, x.dim())), 0);
  padding.back() = length - x.size(dim);
  return constant_pad_nd(x, padding, 0);
}

Tensor fft_c2r_backward(const Tensor& grad, IntSpan dim, int64_t normalization) {
  const Tensor half = _fft_r2c(grad, dim, normalization, true);
  // A frequency counts twice if it also stands for a mirror image other than itself.
  const int64_t last = wrap_dim(dim.back(), grad.dim());
  const Tensor bins = arange(0, half.size(last), 1, {DType::Int64, grad.device()});
  Dims along_last(grad.dim() - last, 1);
  along_last[0] = half.size(last);
  return half * view(((bins > 0) & (2 * bins < grad.size(last))) + 1, along_last);
}

}  // namespace rush::gradients

namespace rush::impl {
namespace {

using gradients::resize_signal;

// The primitives' `normalization`.
constexpr int64_t kUnscaled = 0;
constexpr int64_t kByRoot = 1;
constexpr int64_t kByCount = 2;

int64_t normalization_for(std::optional<std::string_view> norm, bool is_forward) {
  if (norm == "ortho") return kByRoot;
  check(!norm || norm == "forward" || norm == "backward",
        R"(Invalid normalization mode: "{}". It must be "backward", "forward" or "ortho")", norm.value_or(""));
  return (norm == "forward") == is_forward ? kByCount : kUnscaled;
}

void check_points(int64_t count) { check(count > 0, "Invalid number of data points ({}) specified", count); }

void check_primitive(const Tensor& self, IntSpan dim, int64_t normalization, bool takes_complex) {
  const DType part = real_dtype(self.dtype());
  check((part == DType::Float32 || part == DType::Float64) && self.is_complex() == takes_complex,
        "Unsupported dtype {}", self.dtype());
  check(normalization >= kUnscaled && normalization <= kByCount, "Invalid normalization mode: {}", normalization);
  dim_mask(dim, self.dim());
  for (const int64_t d : dim) check_points(self.size(d));
}

/// The dimensions that the arguments name: by default the last ones, as many as there are sizes, or all.
Dims transformed_dims(const Tensor& self, OptionalIntSpan s, OptionalIntSpan dim) {
  check(!s || !dim || s->size() == dim->size(), "When given, dim and shape arguments must have the same length");
  const int64_t count = dim ? dim->size() : s ? s->size() : self.dim();
  check(dim || count <= self.dim(), "Got shape with {} values but input tensor only has {} dimensions.", count,
        self.dim());
  Dims dims;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t d = wrap_dim(dim ? (*dim)[i] : i - count, self.dim());
    for (const int64_t earlier : dims) check(d != earlier, "FFT dims must be unique, but {} appears twice", d);
    dims.push_back(d);
  }
  return dims;
}

/// The frequencies that have from `begin` up to `end` cycles in n samples.
Tensor frequencies(int64_t begin, int64_t end, int64_t n, double d, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(default_dtype());
  check(is_floating_or_complex(dtype), "fftfreq requires a floating point or complex dtype, but got {}", dtype);
  return rush::to(rush::arange(begin, end, 1, {DType::Float64, options.device}) / (static_cast<double>(n) * d), dtype);
}

Tensor roll_by_halves(const Tensor& self, OptionalIntSpan dim, int64_t sign) {
  const Dims dims = dim ? Dims(*dim) : transformed_dims(self, std::nullopt, std::nullopt);
  if (dims.empty()) return rush::clone(self);
  Dims shifts;
  for (const int64_t d : dims) shifts.push_back(sign * (self.size(d) / 2));
  return rush::roll(self, shifts, dims);
}

/// How the short-time transforms cut a signal into frames.
struct Framing {
  Framing(std::string_view name, int64_t n_fft, std::optional<int64_t> hop_length, std::optional<int64_t> win_length,
          const Tensor& given, const TensorOptions& options)
      : hop(hop_length.value_or(n_fft / 4)), window_length(win_length.value_or(n_fft)) {
    check(hop > 0, "{}: expected hop_length > 0, but got hop_length={}", name, hop);
    check(window_length > 0 && window_length <= n_fft,
          "{}: expected 0 < win_length <= n_fft, but got win_length={} and n_fft={}", name, window_length, n_fft);
    if (!given.defined()) {
      warn(
          format("{}: A window was not provided, so a rectangular one is used, which leaks between frequencies. "
                 "Pass window=torch.ones(n_fft) if that is intended",
                 name));
    } else {
      check(given.sizes() == IntSpan({window_length}),
            "{}: expected a 1D window tensor of size equal to win_length={}, but got window with size {}", name,
            window_length, given.sizes());
    }
    const int64_t spare = n_fft - window_length;
    margins = {spare / 2, spare - spare / 2};
    window = given.defined() ? given : rush::ones({window_length}, options);
    if (spare > 0) window = rush::constant_pad_nd(window, margins, 0);
  }

  int64_t hop;
  int64_t window_length;
  Dims margins;   // The zeros on either side of the window.
  Tensor window;  // As long as a frame.
};

/// Lays frames `hop` apart, and sums where they overlap.
Tensor overlap_add(const Tensor& frames, int64_t hop) {
  Dims sizes = frames.sizes().drop_last(1);
  sizes.back() = frames.size(-1) + checked_numel({hop, frames.size(-2) - 1});
  return rush::unfold_backward(frames, sizes, sizes.size() - 1, frames.size(-1), hop);
}

void check_signal(const Tensor& self) {
  check(is_floating_or_complex(self.dtype()), "stft: expected a tensor of floating point or complex values, but got {}",
        self.dtype());
  check(self.dim() == 1 || self.dim() == 2, "stft: expected a 1D or 2D tensor, but got shape {}", self.sizes());
}

}  // namespace

void check_fft_c2c(const Tensor& self, IntSpan dim, int64_t normalization, bool /*forward*/) {
  check_primitive(self, dim, normalization, true);
}

void check_fft_r2c(const Tensor& self, IntSpan dim, int64_t normalization, bool /*onesided*/) {
  check_primitive(self, dim, normalization, false);
  check(!dim.empty(), "rfftn must transform at least one axis");
}

void check_fft_c2r(const Tensor& self, IntSpan dim, int64_t normalization, int64_t last_dim_size) {
  check_primitive(self, dim, normalization, true);
  check(!dim.empty(), "irfftn must transform at least one axis");
  check_points(last_dim_size);
}

Tensor fourier(const Transform& transform, const Tensor& self, OptionalIntSpan s, OptionalIntSpan dim,
               std::optional<std::string_view> norm) {
  const std::string_view name = transform.name;
  const bool takes_real = transform.real_side == Transform::RealSide::Input;
  const bool gives_real = transform.real_side == Transform::RealSide::Output;
  check(!takes_real || !self.is_complex(), "{} expects a real input tensor, but got {}", name, self.dtype());
  const DType dtype = floating_dtype(self.dtype());
  check(dtype == compute_dtype(dtype), "Unsupported dtype {}", dtype);
  const Dims dims = transformed_dims(self, s, dim);
  check(!dims.empty() || !(takes_real || gives_real), "{}n must transform at least one axis", name);
  const int64_t normalization = normalization_for(norm, transform.is_forward);

  Tensor x = rush::to(self, takes_real ? dtype : complex_dtype(dtype));
  int64_t points = 0;
  for (int64_t i = 0; i < dims.size(); ++i) {
    const bool is_halved = gives_real && i == dims.size() - 1;
    const int64_t present = self.size(dims[i]);
    points = s && (*s)[i] != -1 ? (*s)[i] : is_halved ? 2 * (present - 1) : present;
    check_points(points);
    x = resize_signal(x, dims[i], is_halved ? points / 2 + 1 : points);
  }
  // The real primitives each go one way, and conjugation turns them round.
  if (gives_real) return _fft_c2r(transform.is_forward ? rush::conj(x) : x, dims, normalization, points);
  if (!takes_real) return _fft_c2c(x, dims, normalization, transform.is_forward);
  const Tensor half = _fft_r2c(x, dims, normalization, true);
  return transform.is_forward ? half : rush::conj_physical(half);
}

Tensor fourier_1d(const Transform& transform, const Tensor& self, std::optional<int64_t> n, int64_t dim,
                  std::optional<std::string_view> norm) {
  if (n) check_points(*n);
  return fourier(transform, self, {n.value_or(-1)}, {dim}, norm);
}

Tensor fftfreq(int64_t n, double d, const TensorOptions& options) {
  const int64_t negative = checked_numel({n}) / 2;
  return rush::cat({frequencies(0, n - negative, n, d, options), frequencies(-negative, 0, n, d, options)});
}

Tensor rfftfreq(int64_t n, double d, const TensorOptions& options) {
  return frequencies(0, checked_numel({n}) / 2 + 1, n, d, options);
}

Tensor fftshift(const Tensor& self, OptionalIntSpan dim) { return roll_by_halves(self, dim, 1); }
Tensor ifftshift(const Tensor& self, OptionalIntSpan dim) { return roll_by_halves(self, dim, -1); }

Tensor stft(const Tensor& self, int64_t n_fft, std::optional<int64_t> hop_length, std::optional<int64_t> win_length,
            const Tensor& window, bool normalized, std::optional<bool> onesided, std::optional<bool> return_complex,
            std::optional<bool> align_to_window) {
  check_signal(self);
  const bool has_complex = self.is_complex() || (window.defined() && window.is_complex());
  check(has_complex || return_complex.has_value(),
        "stft requires the return_complex parameter be given for real inputs");
  check(!has_complex || onesided != true, "Cannot have onesided output if window or input is complex");
  check(n_fft > 0 && n_fft <= self.size(-1), "stft: expected 0 < n_fft <= {}, but got n_fft={}", self.size(-1), n_fft);
  const Framing framing("stft", n_fft, hop_length, win_length, window, {real_dtype(self.dtype()), self.device()});

  const Tensor signal = align_to_window == true ? rush::constant_pad_nd(self, framing.margins, 0) : self;
  const Tensor frames = rush::unfold(signal, -1, n_fft, framing.hop) * framing.window;
  const int64_t normalization = normalized ? kByRoot : kUnscaled;
  const Tensor spectra = has_complex ? _fft_c2c(frames, {self.dim()}, normalization, true)
                                     : _fft_r2c(frames, {self.dim()}, normalization, onesided.value_or(true));
  const Tensor result = rush::transpose(spectra, -2, -1);
  return return_complex.value_or(true) ? result : rush::view_as_real(result);
}

Tensor centered_stft(const Tensor& self, int64_t n_fft, std::optional<int64_t> hop_length,
                     std::optional<int64_t> win_length, const Tensor& window, bool center, std::string_view pad_mode,
                     bool normalized, std::optional<bool> onesided, std::optional<bool> return_complex,
                     std::optional<bool> align_to_window) {
  check_signal(self);
  check(!center || !align_to_window.has_value(), "stft align_to_window should only be set when center = false");
  const Tensor signal =
      center ? rush::squeeze(rush::pad(rush::unsqueeze(self, 0), {n_fft / 2, n_fft / 2}, pad_mode), 0) : self;
  return impl::stft(signal, n_fft, hop_length, win_length, window, normalized, onesided, return_complex,
                    align_to_window);
}

Tensor istft(const Tensor& self, int64_t n_fft, std::optional<int64_t> hop_length, std::optional<int64_t> win_length,
             const Tensor& window, bool center, bool normalized, std::optional<bool> onesided,
             std::optional<int64_t> length, bool return_complex) {
  check(self.is_complex(),
        "istft requires a complex-valued input tensor matching the output from stft with return_complex=True.");
  check((self.dim() == 2 || self.dim() == 3) && self.numel() > 0,
        "istft: expected a 2D or 3D tensor that is not empty, but got shape {}", self.sizes());
  const bool is_onesided = onesided.value_or(self.size(-2) != n_fft);
  const int64_t bins = is_onesided ? n_fft / 2 + 1 : n_fft;
  check(self.size(-2) == bins, "istft: expected the frequency dimension to have size {} for n_fft={}, but got {}", bins,
        n_fft, self.size(-2));
  check(!return_complex || !is_onesided, "Cannot have onesided output if window or input is complex");
  check(return_complex || !window.defined() || !window.is_complex(),
        "Complex windows are incompatible with return_complex=False");
  const Framing framing("istft", n_fft, hop_length, win_length, window, {real_dtype(self.dtype()), self.device()});
  check(framing.hop <= framing.window_length, "istft: expected 0 < hop_length <= win_length, but got {} and {}",
        framing.hop, framing.window_length);

  const Tensor spectra = rush::transpose(self, -2, -1);
  const int64_t last = self.dim() - 1;
  const int64_t normalization = normalized ? kByRoot : kByCount;
  const Tensor frames = return_complex
                            ? _fft_c2c(spectra, {last}, normalization, false)
                            : _fft_c2r(resize_signal(spectra, last, n_fft / 2 + 1), {last}, normalization, n_fft);
  const Tensor summed = overlap_add(frames * framing.window, framing.hop);
  const Tensor weights = rush::expand(framing.window * framing.window, {self.size(-1), n_fft});

  const int64_t start = center ? n_fft / 2 : 0;
  const int64_t wanted = checked_numel({length.value_or(summed.size(-1) - 2 * start)});
  const int64_t available = wanted < summed.size(-1) - start ? wanted : summed.size(-1) - start;
  const Tensor envelope = rush::narrow(overlap_add(weights, framing.hop), -1, start, available);
  check(!holds_anywhere(rush::abs(envelope) < 1e-11),
        "istft: window overlap add min is zero: the windows leave part of the signal uncovered");
  if (available < wanted) {
    warn(format("istft: The length of signal is shorter than the length parameter, so {} zeros are added to its end",
                wanted - available));
  }
  return resize_signal(rush::narrow(summed, -1, start, available) / envelope, -1, wanted);
}

}  // namespace rush::impl
