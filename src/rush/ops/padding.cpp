#include "rush/api/assembly.h"
#include "rush/api/binary.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/core/function_ref.h"
#include "rush/impl/assembly.h"
#include "rush/ops/gradients/assembly.h"

namespace rush {
namespace {

int64_t inward(int64_t amount) { return amount < 0 ? -amount : 0; }
int64_t outward(int64_t amount) { return amount > 0 ? amount : 0; }

/// What is added before and after one dimension of `size` elements.
struct Margins {
  int64_t dim;
  int64_t size;
  int64_t before;
  int64_t after;

  int64_t padded_size() const { return before + size + after; }
  int64_t cropped_size() const { return size - inward(before) - inward(after); }
};

using MarginList = SmallVector<Margins, 3>;

MarginList margins_of(IntSpan sizes, IntSpan pad) {
  check(pad.size() % 2 == 0, "Padding length must be divisible by 2, but the padding is {}", pad);
  check(pad.size() <= 2 * sizes.size(),
        "Padding length should be less than or equal to two times the input dimension but got padding length {} and "
        "input of dimension {}",
        pad.size(), sizes.size());
  constexpr int64_t kLimit = INT64_MAX / 4;
  MarginList margins;
  for (int64_t i = 0; i < pad.size(); i += 2) {
    const int64_t dim = sizes.size() - 1 - i / 2;
    for (const int64_t amount : {sizes[dim], pad[i], pad[i + 1]}) {
      check(amount > -kLimit && amount < kLimit, "Storage size calculation overflowed with sizes={} and padding={}",
            sizes, pad);
    }
    margins.push_back({dim, sizes[dim], pad[i], pad[i + 1]});
  }
  return margins;
}

Dims padded_sizes(IntSpan sizes, const MarginList& margins) {
  Dims result(sizes);
  for (const Margins& margin : margins) result[margin.dim] = margin.padded_size();
  return result;
}

/// Keeps `length` elements of dimension `dim`, `step` apart.
void restrict_dim(Layout& layout, int64_t dim, int64_t start, int64_t length, int64_t step = 1) {
  layout.offset += start * layout.strides[dim];
  layout.sizes[dim] = length;
  layout.strides[dim] *= step;
}

/// Along one dimension, `length` elements of the result from `start` on are the input's from `source` on, `step` apart.
struct Run {
  int64_t start;
  int64_t length;
  int64_t source;
  int64_t step;
};

/// The middle and the two margins. They may be empty, or stick out of a result that is cropped.
std::array<Run, 3> runs_of(const Margins& margins, std::string_view mode) {
  const auto [dim, size, before, after] = margins;
  const Run middle{before, size, 0, 1};
  const int64_t end = before + size;
  if (mode == "reflect") return {middle, Run{0, before, before, -1}, Run{end, after, size - 2, -1}};
  if (mode == "replicate") return {middle, Run{0, before, 0, 0}, Run{end, after, size - 1, 0}};
  // Circular padding wraps around what cropping leaves.
  return {middle, Run{0, before, size - inward(after) - before, 1}, Run{end, after, inward(before), 1}};
}

/// Cuts a padded tensor into blocks that are each a strided view of the input, and calls `body(padded, input)` on them.
void for_each_block(const Layout& padded, const Layout& input, Span<Margins> margins, std::string_view mode,
                    FunctionRef<void(const Layout&, const Layout&)> body) {
  if (margins.empty()) return body(padded, input);
  const Margins& margin = margins.front();
  for (const Run& run : runs_of(margin, mode)) {
    const int64_t skipped = inward(run.start);
    const int64_t length = run.length - skipped - outward(run.start + run.length - margin.padded_size());
    if (length <= 0) continue;
    Layout target = padded;
    Layout source = input;
    restrict_dim(target, margin.dim, run.start + skipped, length);
    restrict_dim(source, margin.dim, run.source + skipped * run.step, length, length > 1 ? run.step : 1);
    for_each_block(target, source, margins.drop_first(1), mode, body);
  }
}

MarginList checked_margins(IntSpan sizes, IntSpan pad, std::string_view mode) {
  check<ErrorKind::NotImplemented>(mode == "reflect" || mode == "replicate" || mode == "circular",
                                   "Unrecognised padding mode {}", mode);
  MarginList margins = margins_of(sizes, pad);
  const int64_t rank = margins.size() + 1;
  for (int64_t d = sizes.size() > rank ? 1 : 0; d < sizes.size(); ++d) {
    check(sizes[d] > 0 || mode == "circular",
          "Expected {}D or {}D (batch mode) tensor with possibly 0 batch size and other non-zero dimensions for input, "
          "but got: {}",
          rank, rank + 1, sizes);
  }
  for (const Margins& margin : margins) {
    const int64_t widest = margin.before > margin.after ? margin.before : margin.after;
    if (mode == "circular") {
      check(margin.cropped_size() >= 0, "Negative padding value is resulting in an empty dimension");
      check(widest <= margin.cropped_size(), "Padding value causes wrapping around more than once.");
      continue;
    }
    check(mode != "reflect" || widest < margin.size,
          "Padding size should be less than the corresponding input dimension, but got: padding ({}, {}) at dimension "
          "{} of input {}",
          margin.before, margin.after, margin.dim, sizes);
    check(margin.padded_size() > 0, "input of shape {} is too small. Calculated output size {} at dimension {}", sizes,
          margin.padded_size(), margin.dim);
  }
  return margins;
}

}  // namespace

namespace impl {

Tensor pad_in_mode(const Tensor& self, IntSpan pad, std::string_view mode, std::optional<double> value) {
  if (mode == "constant") return rush::constant_pad_nd(self, pad, value.value_or(0.0));
  const int64_t dims = margins_of(self.sizes(), pad).size();
  check(value.value_or(0.0) == 0, R"(Padding mode "{}" doesn't take in value argument)", mode);
  check<ErrorKind::NotImplemented>(
      dims >= 1 && dims <= 3 && (self.dim() == dims + 1 || self.dim() == dims + 2),
      "Padding size {} is not supported for {}D input tensor. Mode \"{}\" pads the last one, two or three dimensions, "
      "after a channel dimension and optionally a batch dimension",
      pad.size(), self.dim(), mode);
  return rush::_pad_from_self(self, pad, mode);
}

Tensor constant_pad_nd(const Tensor& self, IntSpan pad, const Scalar& value) {
  const MarginList margins = margins_of(self.sizes(), pad);
  Layout kept = self.layout();
  bool grows = false;
  for (const Margins& margin : margins) {
    check(margin.cropped_size() >= 0,
          "The input size {}, plus negative padding {} and {} resulted in a negative output size, which is invalid. "
          "Check dimension {} of your input.",
          margin.size, margin.before, margin.after, margin.dim);
    restrict_dim(kept, margin.dim, margin.cropped_size() > 0 ? inward(margin.before) : 0, margin.cropped_size());
    grows |= margin.before > 0 || margin.after > 0;
  }
  const Tensor source = self.alias(std::move(kept));
  if (!grows) return rush::clone(source);

  Layout inside = Layout::packed(padded_sizes(self.sizes(), margins), self.layout().suggested_format());
  Tensor result = Tensor::allocate(inside, self.dtype(), self.device());
  rush::fill_(result, value);
  for (const Margins& margin : margins) restrict_dim(inside, margin.dim, outward(margin.before), margin.cropped_size());
  rush::copy_(result.alias(std::move(inside)), source);
  return result;
}

Tensor pad_from_self(const Tensor& self, IntSpan pad, std::string_view mode) {
  const MarginList margins = checked_margins(self.sizes(), pad, mode);
  const bool keeps_format = mode != "circular" && self.dim() == margins.size() + 2;
  const Layout layout = Layout::packed(padded_sizes(self.sizes(), margins),
                                       keeps_format ? self.layout().suggested_format() : MemoryFormat::Contiguous);
  Tensor result = Tensor::allocate(layout, self.dtype(), self.device());
  for_each_block(layout, self.layout(), margins, mode, [&](const Layout& padded, const Layout& input) {
    rush::copy_(result.alias(padded), self.alias(input));
  });
  return result;
}

Tensor pad_from_self_backward(const Tensor& grad_output, IntSpan input_sizes, IntSpan pad, std::string_view mode) {
  const MarginList margins = checked_margins(input_sizes, pad, mode);
  const Dims expected = padded_sizes(input_sizes, margins);
  check(grad_output.sizes() == expected, "expected a gradient of shape {}, but got {}", expected, grad_output.sizes());
  Tensor result = rush::zeros(input_sizes, grad_output.options());
  for_each_block(grad_output.layout(), result.layout(), margins, mode, [&](const Layout& padded, const Layout& input) {
    Layout distinct = input;
    for (const Margins& margin : margins) {
      if (distinct.strides[margin.dim] == 0) distinct.sizes[margin.dim] = 1;
    }
    rush::add_(result.alias(distinct), rush::sum_to_size(grad_output.alias(padded), distinct.sizes));
  });
  return result;
}

}  // namespace impl

Tensor gradients::pad_dims(const Tensor& self, IntSpan padding, int64_t dims, std::string_view mode) {
  check(padding.size() == 2 * dims, "padding size is expected to be {}, but got: {}", 2 * dims, padding.size());
  check(self.dim() == dims + 1 || self.dim() == dims + 2,
        "Expected {}D or {}D (batch mode) tensor with possibly 0 batch size and other non-zero dimensions for input, "
        "but got: {}",
        dims + 1, dims + 2, self.sizes());
  return _pad_from_self(self, padding, mode);
}

}  // namespace rush
