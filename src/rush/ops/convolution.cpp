#include "rush/impl/convolution.h"

#include "rush/api/assembly.h"
#include "rush/api/binary.h"
#include "rush/api/convolution.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/reductions.h"
#include "rush/api/views.h"
#include "rush/core/function_ref.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/gradients/convolution.h"
#include "rush/ops/windows.h"

namespace rush::impl {
namespace {

void check_length(const char* name, IntSpan values, int64_t rank) {
  check(values.size() == 1 || values.size() == rank,
        "expected {0} to be a single integer value or a list of {1} values to match the convolution dimensions, but "
        "got {0}={2}",
        name, rank, values);
}

Windows checked_windows(IntSpan taps, IntSpan stride, IntSpan padding, IntSpan dilation) {
  check_length("stride", stride, taps.size());
  check_length("padding", padding, taps.size());
  check_length("dilation", dilation, taps.size());
  const Windows windows = make_windows(taps.size(), taps, stride, padding, dilation);
  for (const Window& window : windows) {
    check(window.taps > 0, "kernel size should be greater than zero, but got {}", taps);
    check(window.stride > 0, "non-positive stride is not supported, but got {}", stride);
    check(window.padding >= 0, "negative padding is not supported, but got {}", padding);
    check(window.dilation > 0, "dilation should be greater than zero, but got {}", dilation);
  }
  return windows;
}

int64_t spatial_rank(const Tensor& weight) {
  check(weight.dim() >= 3, "weight should have at least three dimensions, but has shape {}", weight.sizes());
  check(weight.dim() <= 5, "convolution takes at most three spatial dimensions, but weight has shape {}",
        weight.sizes());
  return weight.dim() - 2;
}

void check_dtypes(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  check(!bias.defined() || bias.dtype() == input.dtype(), "Input type ({}) and bias type ({}) should be the same",
        input.dtype(), bias.defined() ? bias.dtype() : input.dtype());
  check(weight.dtype() == input.dtype(),
        "expected scalar type {0} but found {1}: Input type ({0}) and weight type ({1}) should be the same",
        input.dtype(), weight.dtype());
}

MemoryFormat convolution_format(const Tensor& input, const Tensor& weight) {
  const MemoryFormat format = input.layout().suggested_format();
  return format != MemoryFormat::Contiguous ? format : weight.layout().suggested_format();
}

/// Checks everything but the spatial sizes.
TensorSpec describe_output(const Tensor& input, const Tensor& weight, const Tensor& bias, IntSpan output_size,
                           bool transposed, int64_t groups) {
  check(groups > 0, "non-positive groups is not supported, but got {}", groups);
  check(weight.size(0) >= groups,
        "Given groups={0}, expected weight to be at least {0} at dimension 0, but got weight of size {1} instead",
        groups, weight.sizes());
  check(weight.size(0) % groups == 0,
        "Given groups={0}, expected weight to be divisible by {0} at dimension 0, but got weight of size {1} instead",
        groups, weight.sizes());
  const int64_t inputs = transposed ? weight.size(0) : weight.size(1) * groups;
  const int64_t outputs = transposed ? weight.size(1) * groups : weight.size(0);
  check(input.size(1) == inputs,
        "Given {}={}, weight of size {}, expected input{} to have {} channels, but got {} channels instead",
        transposed ? +"transposed" : +"groups", transposed ? 1 : groups, weight.sizes(), input.sizes(), inputs,
        input.size(1));
  if (bias.defined()) {
    check(bias.dim() == 1 && bias.size(0) == outputs,
          "Given {}weight of size {}, expected bias to be 1-dimensional with {} elements, but got bias of size {} "
          "instead",
          transposed ? +"transposed=1, " : +"", weight.sizes(), outputs, bias.sizes());
  }
  check_dtypes(input, weight, bias);
  check(input.numel() > 0 || input.size(0) == 0 || inputs == 0,
        "Only zero batch or zero channel inputs are supported, but got input shape: {}", input.sizes());
  Dims sizes{input.size(0), inputs == 0 ? 0 : outputs};
  sizes.append(output_size);
  return {sizes, input.dtype(), convolution_format(input, weight)};
}

Windows convolution_windows(const Tensor& input, const Tensor& weight, IntSpan stride, IntSpan padding,
                            IntSpan dilation) {
  const Windows windows = checked_windows(weight.sizes().last(spatial_rank(weight)), stride, padding, dilation);
  check(input.dim() == weight.dim(),
        "Expected {0}-dimensional input for {0}-dimensional weight {1}, but got {2}-dimensional input of size {3} "
        "instead",
        weight.dim(), weight.sizes(), input.dim(), input.sizes());
  return windows;
}

[[noreturn]] void fail_for_small_input(IntSpan sizes, const Windows& windows) {
  std::string padded;
  std::string spans;
  for (int64_t axis = 0; axis < sizes.size(); ++axis) {
    const Window& window = windows[3 - sizes.size() + axis];
    padded += format(axis == 0 ? "{}" : " x {}", sizes[axis] + 2 * window.padding);
    spans += format(axis == 0 ? "{}" : " x {}", window.span());
  }
  fail(
      "Calculated padded input size per channel: ({}). Kernel size: ({}). Kernel size can't be greater than actual "
      "input size",
      padded, spans);
}

using RealConvolution = FunctionRef<Tensor(const Tensor&, const Tensor&, const Tensor&)>;

/// Extends a convolution of real batches to single images and to complex numbers.
Tensor convolve_any(const char* name, int64_t rank, const Tensor& input, const Tensor& weight, const Tensor& bias,
                    RealConvolution convolve) {
  check(input.dim() == rank + 1 || input.dim() == rank + 2,
        "Expected {}D (unbatched) or {}D (batched) input to {}{}d, but got input of size: {}", rank + 1, rank + 2, name,
        rank, input.sizes());
  if (input.dim() == rank + 1) {
    return rush::squeeze(convolve_any(name, rank, rush::unsqueeze(input, 0), weight, bias, convolve), 0);
  }
  if (!input.is_complex()) return convolve(input, weight, bias);
  check_dtypes(input, weight, bias);
  const auto parts = [](const Tensor& z) {
    return z.defined() ? Tensors<2>{rush::real(z), rush::imag(z)} : Tensors<2>();
  };
  const auto [x, y] = parts(input);
  const auto [u, v] = parts(weight);
  const auto [real_bias, imaginary_bias] = parts(bias);
  return rush::complex(convolve(x, u, real_bias) - convolve(y, v, {}),
                       convolve(x, v, imaginary_bias) + convolve(y, u, {}));
}

Tensor conv(int64_t rank, const Tensor& input, const Tensor& weight, const Tensor& bias, IntSpan stride,
            IntSpan padding, IntSpan dilation, int64_t groups) {
  return convolve_any("conv", rank, input, weight, bias, [&](const Tensor& x, const Tensor& w, const Tensor& b) {
    return rush::convolution(x, w, b, stride, padding, dilation, false, {0}, groups);
  });
}

Tensor conv(int64_t rank, const Tensor& input, const Tensor& weight, const Tensor& bias, IntSpan stride,
            std::string_view padding, IntSpan dilation, int64_t groups) {
  if (padding == "valid") return conv(rank, input, weight, bias, stride, IntSpan{0}, dilation, groups);
  check(padding == "same", "Invalid padding string: '{}'. It should be 'valid' or 'same'", padding);
  return convolve_any("conv", rank, input, weight, bias, [&](const Tensor& x, const Tensor& w, const Tensor& b) {
    const Windows windows = convolution_windows(x, w, stride, {0}, dilation);
    Dims before;
    Dims extra;  // Where the padding is odd, the end gets the element that is over.
    bool is_even = true;
    for (const Window& window : Span<Window>(windows).last(w.dim() - 2)) {
      check(window.stride == 1, "padding='same' is not supported for strided convolutions");
      before.push_back((window.span() - 1) / 2);
      extra.insert(0, (window.span() - 1) % 2);
      extra.insert(0, 0);
      is_even &= extra[1] == 0;
    }
    return rush::convolution(is_even ? x : rush::constant_pad_nd(x, extra), w, b, stride, before, dilation, false, {0},
                             groups);
  });
}

Tensor conv_transpose(int64_t rank, const Tensor& input, const Tensor& weight, const Tensor& bias, IntSpan stride,
                      IntSpan padding, IntSpan output_padding, int64_t groups, IntSpan dilation) {
  const auto convolve = [&](const Tensor& x, const Tensor& w, const Tensor& b) {
    return rush::convolution(x, w, b, stride, padding, dilation, true, output_padding, groups);
  };
  return convolve_any("conv_transpose", rank, input, weight, bias, convolve);
}

/// The blocks of an image of `size`, as im2col() and col2im() take them.
struct Blocks {
  Blocks(IntSpan size, IntSpan kernel_size, IntSpan dilation, IntSpan padding, IntSpan stride) {
    for (const IntSpan values : {size, kernel_size, dilation, padding, stride}) {
      check(values.size() == 2, "It is expected that each of the sizes has 2 elements, but got {}", values);
    }
    for (const int64_t length : size) check(length >= 0 && length < INT64_MAX / 2, "no image has the size {}", size);
    windows = checked_windows(kernel_size, stride, padding, dilation);
    counts = {windows[1].positions(size[0]), windows[2].positions(size[1])};
    check(counts[0] > 0 && counts[1] > 0,
          "Given input with spatial size {}, kernel_size={}, dilation={}, padding={}, calculated shape of the array of "
          "sliding blocks as {}, but its components must be at least one.",
          size, kernel_size, dilation, padding, counts);
  }

  int64_t taps() const { return windows[1].taps * windows[2].taps; }

  /// For each tap, visits what it reads of [..., channels, height, width] and its place in [..., rows, blocks].
  void pair_up(const Tensor& images, const Tensor& columns,
               FunctionRef<void(const Tensor&, const Tensor&)> visit) const {
    const int64_t last = images.dim() - 1;
    for (int64_t tap = 0; tap < taps(); ++tap) {
      Layout pixels = images.layout();
      Layout places = columns.layout();
      places.offset += tap * columns.stride(-2);
      places.strides[last - 2] *= taps();
      places.strides.insert(last - 1, counts[1] * columns.stride(-1));
      for (const int axis : {0, 1}) {
        const Window& window = windows[1 + axis];
        const int64_t d = last - 1 + axis;
        const int64_t index = axis == 0 ? tap / windows[2].taps : tap % windows[2].taps;
        const int64_t start = index * window.dilation - window.padding;
        const Window::Range range = Window::inside(start, window.stride, counts[axis], pixels.sizes[d]);
        pixels.offset += (start + range.begin * window.stride) * pixels.strides[d];
        pixels.strides[d] *= window.stride;
        pixels.sizes[d] = range.size();
        places.offset += range.begin * places.strides[d];
      }
      places.sizes = pixels.sizes;
      if (checked_numel(pixels.sizes) > 0) visit(images.alias(pixels), columns.alias(places));
    }
  }

  Windows windows;
  Dims counts;
};

void check_blocks_input(const char* name, const Tensor& self, int64_t unbatched_dims) {
  check((self.dim() == unbatched_dims || self.dim() == unbatched_dims + 1) &&
            checked_numel(self.sizes().last(unbatched_dims)) > 0,
        "Expected {}D or {}D (batch mode) tensor with possibly 0 batch size and other non-zero dimensions for input, "
        "but got: {}",
        unbatched_dims, unbatched_dims + 1, self.sizes());
  if (is_integer(self.dtype())) fail_for_dtype(name, self.dtype());
}

}  // namespace

TensorSpec convolution_shape(const Tensor& input, const Tensor& weight, const Tensor& bias, IntSpan stride,
                             IntSpan padding, IntSpan dilation, bool transposed, IntSpan output_padding,
                             int64_t groups) {
  const Windows windows = convolution_windows(input, weight, stride, padding, dilation);
  const int64_t rank = weight.dim() - 2;
  if (transposed) check_length("output_padding", output_padding, rank);
  Dims sizes;
  bool fits = true;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Window& window = windows[3 - rank + axis];
    const int64_t size = input.size(2 + axis);
    if (transposed) {
      const int64_t extra = for_axis(output_padding, axis);
      check(extra >= 0, "negative output_padding is not supported, but got {}", output_padding);
      check(extra < window.stride || extra < window.dilation,
            "output padding must be smaller than either stride or dilation, but got output_padding={}, stride={} and "
            "dilation={}",
            output_padding, stride, dilation);
      sizes.push_back(checked_numel({size, window.stride}) - window.stride + window.span() - 2 * window.padding +
                      extra);
    } else {
      sizes.push_back(window.positions(size));
    }
    fits &= sizes.back() > 0;
  }
  if (fits) return describe_output(input, weight, bias, sizes, transposed, groups);
  describe_output(input, weight, bias, Dims(rank, 1), transposed, groups);  // Wrong channels are the likelier mistake.
  if (!transposed) fail_for_small_input(input.sizes().last(rank), windows);
  fail("Given input size per channel: {}. Calculated output size per channel: {}. Output size is too small",
       input.sizes().last(rank), sizes);
}

TensorSpec sized_convolution_shape(const Tensor& input, const Tensor& weight, const Tensor& bias, IntSpan output_size,
                                   IntSpan stride, IntSpan padding, IntSpan dilation, bool transposed, int64_t groups) {
  convolution_windows(input, weight, stride, padding, dilation);
  check(output_size.size() == weight.dim() - 2, "output_size {} does not suit a weight of size {}", output_size,
        weight.sizes());
  return describe_output(input, weight, bias, output_size, transposed, groups);
}

TensorSpec convolution_weight_gradient_shape(const Tensor& grad_output, const Tensor& input, IntSpan weight_size,
                                             IntSpan stride, IntSpan padding, IntSpan dilation, int64_t groups,
                                             MemoryFormat memory_format) {
  const int64_t dims = weight_size.size();
  check(dims >= 3 && dims <= 5 && input.dim() == dims && grad_output.dim() == dims && groups > 0 &&
            input.size(0) == grad_output.size(0) && input.size(1) == checked_numel({weight_size[1], groups}) &&
            (grad_output.size(1) == weight_size[0] || input.size(1) == 0) && weight_size[0] % groups == 0,
        "grad_output of size {} does not suit an input of size {}, a weight of size {} and groups={}",
        grad_output.sizes(), input.sizes(), weight_size, groups);
  checked_windows(weight_size.drop_first(2), stride, padding, dilation);
  check_dtypes(input, grad_output, {});
  return {weight_size, input.dtype(), memory_format};
}

Tensors<3> convolution_backward(const Tensor& grad_output, const Tensor& input, const Tensor& weight,
                                OptionalIntSpan /*bias_sizes*/, IntSpan stride, IntSpan padding, IntSpan dilation,
                                bool transposed, IntSpan /*output_padding*/, int64_t groups, Span<bool> output_mask) {
  check(output_mask.size() == 3, "output_mask must have 3 elements, but has {}", output_mask.size());
  convolution_windows(input, weight, stride, padding, dilation);
  Tensors<3> gradients;
  if (output_mask[0]) {
    gradients[0] = input.numel() == 0 ? rush::zeros_like(input)
                                      : rush::_sized_convolution(grad_output, weight, {}, input.sizes().drop_first(2),
                                                                 stride, padding, dilation, !transposed, groups);
  }
  if (output_mask[1]) {
    gradients[1] = rush::_convolution_weight_gradient(transposed ? input : grad_output,
                                                      transposed ? grad_output : input, weight.sizes(), stride, padding,
                                                      dilation, groups, weight.layout().suggested_format());
  }
  if (output_mask[2]) {
    gradients[2] = input.size(1) == 0 ? rush::zeros({weight.size(0)}, weight.options())
                                      : rush::sum(grad_output, IntSpan{0, 2, 3, 4}.first(weight.dim() - 1));
  }
  return gradients;
}

#define RUSH_DEFINE_CONVOLUTIONS(rank)                                                                                 \
  Tensor conv##rank##d(const Tensor& input, const Tensor& weight, const Tensor& bias, IntSpan stride, IntSpan padding, \
                       IntSpan dilation, int64_t groups) {                                                             \
    return conv(rank, input, weight, bias, stride, padding, dilation, groups);                                         \
  }                                                                                                                    \
  Tensor conv##rank##d(const Tensor& input, const Tensor& weight, const Tensor& bias, IntSpan stride,                  \
                       std::string_view padding, IntSpan dilation, int64_t groups) {                                   \
    return conv(rank, input, weight, bias, stride, padding, dilation, groups);                                         \
  }                                                                                                                    \
  Tensor conv_transpose##rank##d(const Tensor& input, const Tensor& weight, const Tensor& bias, IntSpan stride,        \
                                 IntSpan padding, IntSpan output_padding, int64_t groups, IntSpan dilation) {          \
    return conv_transpose(rank, input, weight, bias, stride, padding, output_padding, groups, dilation);               \
  }
RUSH_DEFINE_CONVOLUTIONS(1)
RUSH_DEFINE_CONVOLUTIONS(2)
RUSH_DEFINE_CONVOLUTIONS(3)
#undef RUSH_DEFINE_CONVOLUTIONS

Tensor im2col(const Tensor& self, IntSpan kernel_size, IntSpan dilation, IntSpan padding, IntSpan stride) {
  const Blocks blocks({self.size(-2), self.size(-1)}, kernel_size, dilation, padding, stride);
  check_blocks_input("im2col", self, 3);
  Dims sizes(self.sizes().drop_last(3));
  sizes.append({checked_numel({self.size(-3), blocks.taps()}), checked_numel(blocks.counts)});
  const bool has_padding = padding[0] != 0 || padding[1] != 0;
  Tensor columns = has_padding ? rush::zeros(sizes, self.options()) : rush::empty(sizes, self.options());
  blocks.pair_up(self, columns, [](const Tensor& pixels, const Tensor& places) { rush::copy_(places, pixels); });
  return columns;
}

Tensor col2im(const Tensor& self, IntSpan output_size, IntSpan kernel_size, IntSpan dilation, IntSpan padding,
              IntSpan stride) {
  const Blocks blocks(output_size, kernel_size, dilation, padding, stride);
  check_blocks_input("col2im", self, 2);
  check(self.size(-2) % blocks.taps() == 0,
        "Expected size of input's dimension 1 to be divisible by the product of kernel_size, but got input.size(1)={} "
        "and kernel_size={}.",
        self.size(-2), kernel_size);
  check(self.size(-1) == checked_numel(blocks.counts),
        "Given output_size={}, kernel_size={}, dilation={}, padding={}, stride={}, expected size of input's dimension "
        "2 to match the calculated number of sliding blocks {} * {} = {}, but got input.size(2)={}.",
        output_size, kernel_size, dilation, padding, stride, blocks.counts[0], blocks.counts[1],
        checked_numel(blocks.counts), self.size(-1));
  Dims sizes(self.sizes().drop_last(2));
  sizes.append({self.size(-2) / blocks.taps(), output_size[0], output_size[1]});
  Tensor images = rush::zeros(sizes, self.options());
  blocks.pair_up(images, self, [](const Tensor& pixels, const Tensor& places) { rush::add_(pixels, places); });
  return images;
}

}  // namespace rush::impl

namespace rush::gradients {

Tensors<3> convolution_double_backward(const Tensors<3>& grads, const Tensor& grad_output, const Tensor& input,
                                       const Tensor& weight, IntSpan stride, IntSpan padding, IntSpan dilation,
                                       bool transposed, IntSpan output_padding, int64_t groups, Span<bool> wanted) {
  const auto& [for_input, for_weight, for_bias] = grads;
  const auto backward = [&](const Tensor& x, const Tensor& w, int which) {
    return convolution_backward(grad_output, x, w, std::nullopt, stride, padding, dilation, transposed, output_padding,
                                groups, {which == 0, which == 1, false})[which];
  };
  Tensors<3> results;
  const auto add_term = [&sum = results[0]](const Tensor& term) { sum = sum.defined() ? sum + term : term; };
  const auto add_convolution = [&](const Tensor& x, const Tensor& w) {
    add_term(convolution(x, w, {}, stride, padding, dilation, transposed, output_padding, groups));
  };
  if (wanted[0] && for_input.defined()) add_convolution(for_input, weight);
  if (wanted[0] && for_weight.defined()) add_convolution(input, for_weight);
  if (wanted[0] && for_bias.defined()) {
    add_term(expand(reshape(for_bias, IntSpan{-1, 1, 1, 1}.first(weight.dim() - 1)), grad_output.sizes()));
  }
  if (wanted[1] && for_weight.defined()) results[1] = backward(input, for_weight, 0);
  if (wanted[2] && for_input.defined()) results[2] = backward(for_input, weight, 1);
  return results;
}

}  // namespace rush::gradients
