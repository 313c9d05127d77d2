#include "rush/cpu/prepacked.h"

#include "rush/api/copies.h"
#include "rush/cpu/channel_blocks.h"
#include "rush/cpu/parallel.h"
#include "rush/cpu/pixel_products.h"
#include "rush/cpu/reaches.h"
#include "rush/cpu/winograd.h"

namespace rush::cpu {
namespace {

enum class Method : uint8_t { None, Products, Winograd, Depthwise };

/// The pass's shapes, with no data.
Correlation describe(const Tensor& weight, IntSpan input_sizes, IntSpan stride, IntSpan padding, IntSpan dilation,
                     int64_t groups) {
  const int64_t rank = weight.dim() - 2;
  const Windows windows = make_windows(rank, weight.sizes().last(rank), stride, padding, dilation);
  Volume input{nullptr, weight.itemsize(), {input_sizes[0], input_sizes[1], 1, 1, 1}, {}};
  for (int64_t axis = 0; axis < rank; ++axis) input.sizes[5 - rank + axis] = input_sizes[2 + axis];
  Volume output = input;
  output.sizes[1] = weight.size(0);
  for (int d = 0; d < 3; ++d) output.sizes[2 + d] = windows[d].positions(input.sizes[2 + d]);
  return {weight.dtype(), input.channels_last(nullptr), output.channels_last(nullptr), windows, groups};
}

Method choose_method(const Correlation& pass) {
  if (pass.dtype != DType::Float32 || pass.filter_size() == 0 || pass.output.channels() == 0) return Method::None;
  if (pass.inputs_per_group() == 1 && pass.outputs_per_group() == 1 && has_channel_vectors(pass.input, pass.output)) {
    return Method::Depthwise;
  }
  if (suits_spread_filters(pass)) return Method::Winograd;
  return suits_pixel_products(pass) ? Method::Products : Method::None;
}

}  // namespace

bool PackedMatrix::pays(int64_t m, int64_t n, int64_t k, DType dtype) {
  const int64_t fewest_rows = dtype == compute_dtype(dtype) ? 4 : 16;  // A half type is widened on each use.
  return kFloatingTypes.contains(dtype) && m >= fewest_rows && n >= 8 && k >= 8;
}

PackedMatrix::PackedMatrix(const Tensor& b) : dtype_(b.dtype()), k_(b.size(0)), n_(b.size(1)) {
  check(b.dim() == 2 && b.numel() > 0, "only a matrix with elements can be packed, but got shape {}", b.sizes());
  panels_ = std::make_shared<const Scratch<char>>(nbytes());
  pack_factor(panels_->data(), dtype_, {b.data(), b.stride(0), b.stride(1)}, k_, n_);
}

void PackedMatrix::multiply(const Tensor& a, const Tensor& bias, const Tensor& out, const Epilogue* epilogue) const {
  check(a.dim() == 2 && a.size(1) == k_ && out.numel() == a.size(0) * n_ && out.is_contiguous() &&
            (!bias.defined() || bias.numel() == n_),
        "a packed {}x{} matrix cannot multiply one of shape {} into one of shape {}", k_, n_, a.sizes(), out.sizes());
  check(a.dtype() == dtype_ && out.dtype() == dtype_ && (!bias.defined() || bias.dtype() == dtype_),
        "mat1 and mat2 must have the same dtype, but got {} and {}", a.dtype(), dtype_);
  Gemm product{.dtype = dtype_,
               .m = a.size(0),
               .n = n_,
               .k = k_,
               .a = {a.data(), a.stride(0), a.stride(1)},
               .b = {panels_->data()},
               .c = {out.mutable_data(), n_, 1},
               .b_is_packed = true,
               .epilogue = epilogue};
  if (bias.defined()) product.addend = {bias.data(), 0, bias.dim() > 0 ? bias.stride(-1) : 1};
  gemm(product);
}

int64_t PackedMatrix::nbytes() const { return packed_factor_size(dtype_, k_, n_) * itemsize(dtype_); }

struct PackedConvolution::State {
  State(const Correlation& pass, const Tensor& weight, const Tensor& given_bias)
      : shapes(pass), rank(weight.dim() - 2), method(choose_method(pass)), size(packed_size()), packed(size) {
    if (given_bias.defined()) bias = clone(given_bias, MemoryFormat::Contiguous);
    const Volume given = Volume::reading(weight, rank);
    if (method == Method::Depthwise) {
      const int64_t row = given.sizes[4] * given.images();
      copy_volume(given.relaid(packed.data(), {1, 0, given.sizes[3] * row, row, given.images()}), given);
      return;
    }
    taps_first = Tensor::allocate({weight.numel()}, DType::Float32);
    copy_volume(given.channels_last(taps_first.mutable_data()), given);
    if (method == Method::Winograd) {
      spread_filters(packed.data(), pass, filters());
      return;
    }
    const int64_t k = pass.filter_size();
    const int64_t n = pass.outputs_per_group();
    for (int64_t group = 0; group < pass.groups; ++group) {
      pack_factor(packed.data() + group * (size / pass.groups), DType::Float32,
                  {taps_first.data<float>() + group * n * k, 1, k}, k, n);
    }
    taps_first = Tensor();
  }

  int64_t packed_size() const {
    if (method == Method::Depthwise) return shapes.groups * shapes.taps();
    if (method == Method::Winograd) return spread_filters_size(shapes);
    return shapes.groups * packed_factor_size(DType::Float32, shapes.filter_size(), shapes.outputs_per_group());
  }
  const char* bias_data() const { return bias.defined() ? bias.data<char>() : nullptr; }
  Filters filters() const { return {taps_first.data<char>(), bias_data(), true}; }

  Correlation shapes;
  int64_t rank;
  Method method;
  int64_t size;
  Scratch<float> packed;
  Tensor bias;
  Tensor taps_first;  // Winograd's method needs the plain filters for results that are not finite.
};

bool PackedConvolution::supports(const Tensor& weight, IntSpan input_sizes, IntSpan stride, IntSpan padding,
                                 IntSpan dilation, int64_t groups) {
  return weight.dim() >= 3 && weight.dim() <= 5 && input_sizes.size() == weight.dim() &&
         choose_method(describe(weight, input_sizes, stride, padding, dilation, groups)) != Method::None;
}

PackedConvolution::PackedConvolution(const Tensor& weight, const Tensor& bias, IntSpan input_sizes, IntSpan stride,
                                     IntSpan padding, IntSpan dilation, int64_t groups) {
  check(supports(weight, input_sizes, stride, padding, dilation, groups) && weight.size(1) * groups == input_sizes[1] &&
            (!bias.defined() || (bias.dtype() == weight.dtype() && bias.numel() == weight.size(0))),
        "a {} weight of size {} cannot be packed for an input of size {} and groups={}", weight.dtype(), weight.sizes(),
        input_sizes, groups);
  state_ =
      std::make_shared<const State>(describe(weight, input_sizes, stride, padding, dilation, groups), weight, bias);
}

void PackedConvolution::run(const Tensor& input, const Tensor& out, const Epilogue* epilogue) const {
  const State& state = *state_;
  Correlation pass = state.shapes;
  bool fits = input.dim() == state.rank + 2 && out.dim() == input.dim() && input.dtype() == pass.dtype &&
              out.dtype() == pass.dtype && input.size(1) == pass.input.channels() &&
              out.size(1) == pass.output.channels() && out.size(0) == input.size(0);
  if (fits) {
    if (out.numel() == 0) return;
    pass.input = Volume::reading(input, state.rank);
    pass.output = Volume::writing(out, state.rank);
    for (int d = 0; d < 3; ++d) fits &= pass.output.sizes[2 + d] == pass.windows[d].positions(pass.input.sizes[2 + d]);
    fits &= input.numel() > 0 && pass.output.strides[1] == 1 &&
            (out.numel() == out.size(1) || pass.output.pixel_stride() == out.size(1));
  }
  check(fits,
        "a packed convolution from {} to {} channels cannot take a {} input of size {} to an output of size {} and "
        "strides {}",
        state.shapes.input.channels(), state.shapes.output.channels(), input.dtype(), input.sizes(), out.sizes(),
        out.strides());

  if (state.method == Method::Winograd)
    return correlate_by_winograd(pass, state.filters(), state.packed.data(), epilogue);
  if (state.method == Method::Products) {
    const InputMatrix weights{state.packed.data(), 0, 0, state.size / pass.groups};
    return correlate_by_pixel_products(pass, {weights, true, state.bias_data()}, epilogue);
  }
  if (suits_channel_blocks(pass)) {
    correlate_channel_blocks(pass, reinterpret_cast<const char*>(state.packed.data()), state.bias_data());
    // The blocks are too narrow for an epilogue, and the images small enough for a second pass.
    const int64_t pixels = epilogue != nullptr ? out.numel() / pass.groups : 0;
    return parallel_for(pixels, grain_for(pass.groups),
                        [&](int64_t begin, int64_t end) { (*epilogue)(begin, end - begin, 0, pass.groups); });
  }
  const Scratch<float> turned(pass.input.strides[1] == 1 ? 0 : input.numel());
  if (pass.input.strides[1] != 1) {
    copy_volume(pass.input.channels_last(turned.data()), pass.input);
    pass.input = pass.input.channels_last(turned.data());
  }
  correlate_channel_vectors(pass, state.packed.data(), state.bias_data(), epilogue);
}

int64_t PackedConvolution::nbytes() const {
  int64_t floats = state_->size;
  for (const Tensor* tensor : {&state_->bias, &state_->taps_first}) floats += tensor->defined() ? tensor->numel() : 0;
  return floats * int64_t{sizeof(float)};
}

}  // namespace rush::cpu
