#include "rush/impl/convolution.h"

#include <algorithm>
#include <numeric>

#include "rush/api/copies.h"
#include "rush/cpu/aligned_tensor.h"
#include "rush/cpu/correlation.h"

namespace rush::cpu {
namespace {

/// The outputs `first`, `first + stride` and so on of a transposed convolution get their values through the same few
/// taps, so they are an unstrided correlation with those taps in reverse.
struct Phase {
  Phase(const Window& forward, int64_t first) {
    const int64_t common = std::gcd(forward.stride, forward.dilation);
    tap_step = forward.stride / common;
    const auto reach = [&](int64_t tap) { return tap * forward.dilation - forward.padding - first; };
    last_tap = forward.taps - 1;
    while (last_tap >= 0 && reach(last_tap) % forward.stride != 0) --last_tap;
    window = {.taps = last_tap < 0 ? 0 : last_tap / tap_step + 1,
              .padding = reach(last_tap) / forward.stride,
              .dilation = forward.dilation / common};
  }

  Window window;
  int64_t last_tap;
  int64_t tap_step;
};

/// `weight` is [input channels, outputs per group, taps...], and has been cut down to this phase before `axis`.
void correlate_phases(const Correlation& pass, const Volume& weight, const char* bias, int axis, char* filters) {
  if (axis == 3) {
    const int64_t inputs = pass.inputs_per_group();
    const int64_t group_size = pass.outputs_per_group() * pass.filter_size();
    // With one input each, the groups are just more filters.
    const int64_t step = inputs == 1 ? pass.groups : 1;
    for (int64_t group = 0; group < pass.groups; group += step) {
      const Volume source = weight.slice(0, group * inputs, step * inputs);
      const int64_t row = source.sizes[4] * inputs;
      const Volume::Extents taps_first{inputs == 1 ? group_size : 1, pass.filter_size(), source.sizes[3] * row, row,
                                       inputs};
      copy_volume(source.relaid(filters + group * group_size * weight.itemsize, taps_first), source);
    }
    return correlate(pass, {filters, bias, true});
  }
  const int dim = 2 + axis;
  const Window& forward = pass.windows[axis];
  for (int64_t first = 0; first < std::min(forward.stride, pass.output.sizes[dim]); ++first) {
    const Phase phase(forward, first);
    Correlation part = pass;
    part.windows[axis] = phase.window;
    part.output = pass.output.slice(dim, first, INT64_MAX, forward.stride);
    Volume taps = weight;
    taps.data = weight.at(phase.last_tap * weight.strides[dim]);
    taps.sizes[dim] = phase.window.taps;
    taps.strides[dim] *= -phase.tap_step;
    correlate_phases(part, taps, bias, axis + 1, filters);
  }
}

/// A phase is scattered over a plane, but in channels-last memory it is made of whole pixels. So a few images at a time
/// are turned, once for all the phases.
void correlate_phases_by_pixels(const Correlation& pass, const Volume& weight, const char* bias, char* filters) {
  constexpr int64_t kChunkElements = 1 << 20;
  const int64_t input_size = pass.input.channels() * pass.input.positions();
  const int64_t output_size = pass.output.channels() * pass.output.positions();
  const int64_t chunk = even_piece(pass.input.images(), divide_up(kChunkElements, input_size + output_size), 1);
  const Scratch<char> inputs(chunk * input_size * weight.itemsize);
  const Scratch<char> outputs(chunk * output_size * weight.itemsize);
  for (int64_t image = 0; image < pass.input.images(); image += chunk) {
    const Volume input = pass.input.slice(0, image, chunk);
    const Volume output = pass.output.slice(0, image, chunk);
    Correlation part = pass;
    part.input = input.channels_last(inputs.data());
    part.output = output.channels_last(outputs.data());
    copy_volume(part.input, input);
    correlate_phases(part, weight, bias, 0, filters);
    copy_volume(output, part.output);
  }
}

void correlate_transposed(const Correlation& pass, Volume weight, const char* bias) {
  const int64_t inputs = weight.sizes[0];
  const int64_t bytes = inputs * weight.channels() * weight.positions() * weight.itemsize;
  const Scratch<char> filters(bytes);
  std::optional<Scratch<char>> turned;
  if (pass.inputs_per_group() >= 8) {
    // After one large transpose, each phase copies whole runs of input channels.
    const int64_t row = weight.sizes[4] * inputs;
    const Volume inputs_last = weight.relaid(turned.emplace(bytes).data(),
                                             {1, weight.positions() * inputs, weight.sizes[3] * row, row, inputs});
    copy_volume(inputs_last, weight);
    weight = inputs_last;
  }
  const bool scatters = pass.windows[2].stride > 1 && pass.output.strides[1] != 1;
  if (scatters && pass.inputs_per_group() >= 8 && pass.outputs_per_group() >= 8 && pass.dtype != DType::Int64) {
    return correlate_phases_by_pixels(pass, weight, bias, filters.data());
  }
  correlate_phases(pass, weight, bias, 0, filters.data());
}

void convolve(const Tensor& any_input, const Tensor& any_weight, const Tensor& any_bias, IntSpan stride,
              IntSpan padding, IntSpan dilation, bool transposed, int64_t groups, const Tensor& out) {
  const Tensor input = aligned(any_input);
  const Tensor bias = aligned(any_bias);
  // Groups of many channels go through matrix products, which take any alignment.
  const bool has_wide_groups = input.size(1) > groups && out.size(1) >= kTileRows * groups;
  const Tensor weight = out.is_floating_point() && has_wide_groups ? any_weight : aligned(any_weight);
  const int64_t rank = weight.dim() - 2;
  const Correlation pass{out.dtype(), Volume::reading(input, rank), Volume::writing(out, rank),
                         make_windows(rank, weight.sizes().last(rank), stride, padding, dilation), groups};
  const char* biases = bias.defined() ? bias.data<char>() : nullptr;
  if (const DType wide = is_integer(out.dtype()) ? DType::Int64 : compute_dtype(out.dtype()); wide != out.dtype()) {
    if (is_half(out.dtype()) && !transposed && weight.is_contiguous() &&
        try_pointwise(pass, {weight.data<char>(), biases}))
      return;
    const auto widen = [wide](const Tensor& tensor) { return tensor.defined() ? to(tensor, wide) : tensor; };
    const Tensor sums = Tensor::allocate(out.layout().packed_alike(), wide);
    convolve(widen(input), widen(weight), widen(bias), stride, padding, dilation, transposed, groups, sums);
    copy_(out, sums);
    return;
  }
  if (transposed) return correlate_transposed(pass, Volume::reading(weight, rank), biases);
  if (weight.is_contiguous()) return correlate(pass, {weight.data<char>(), biases});
  const MemoryFormat format = weight.layout().suggested_format();
  const Tensor packed = contiguous(weight, format);
  correlate(pass, {packed.data<char>(), biases, format != MemoryFormat::Contiguous});
}

}  // namespace

void convolution_kernel(const Tensor& input, const Tensor& weight, const Tensor& bias, IntSpan stride, IntSpan padding,
                        IntSpan dilation, bool transposed, IntSpan /*output_padding*/, int64_t groups,
                        const Tensor& out) {
  convolve(input, weight, bias, stride, padding, dilation, transposed, groups, out);
}

void sized_convolution_kernel(const Tensor& input, const Tensor& weight, const Tensor& bias, IntSpan /*output_size*/,
                              IntSpan stride, IntSpan padding, IntSpan dilation, bool transposed, int64_t groups,
                              const Tensor& out) {
  convolve(input, weight, bias, stride, padding, dilation, transposed, groups, out);
}

void convolution_weight_gradient_kernel(const Tensor& grad_output, const Tensor& input, IntSpan weight_size,
                                        IntSpan stride, IntSpan padding, IntSpan dilation, int64_t groups,
                                        MemoryFormat /*memory_format*/, const Tensor& out) {
  const int64_t rank = out.dim() - 2;
  const Correlation pass{out.dtype(), Volume::reading(input, rank), Volume::reading(grad_output, rank),
                         make_windows(rank, weight_size.last(rank), stride, padding, dilation), groups};
  find_filter_gradient(pass, Volume::writing(out, rank));
}

}  // namespace rush::cpu
