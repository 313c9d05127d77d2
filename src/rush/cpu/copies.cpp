#include "rush/impl/copies.h"

#include <cstring>

#include "rush/cpu/convert.h"
#include "rush/cpu/streaming.h"
#include "rush/cpu/strided_loop.h"

namespace rush::cpu {
namespace {

constexpr int64_t kCopyGrain = 2 * kGrain;

void convert_elements(const Tensor& target, const Tensor& source) {
  const DType target_dtype = target.dtype();
  const DType source_dtype = source.dtype();
  if (target.is_contiguous() && source.is_contiguous() && source.numel() == target.numel()) {
    char* to = target.mutable_data<char>();
    const char* from = source.data<char>();
    const int64_t size = itemsize(target_dtype);
    const bool streams = is_worth_streaming(target.numel() * size);
    return parallel_for(target.numel(), kCopyGrain, [&](int64_t begin, int64_t end) {
      const auto produce = [&](char* place, int64_t first, int64_t length) {
        convert(place, target_dtype, from + (begin + first) * itemsize(source_dtype), source_dtype, length);
      };
      streams ? stream_to(to + begin * size, end - begin, size, produce) : produce(to + begin * size, 0, end - begin);
    });
  }
  StridedLoop loop(target.sizes());
  loop.add_output(target);
  loop.add_values(source);
  loop.copy(target_dtype, source_dtype);
}

void negate_in_place(char* element, int64_t stride, int64_t count, DType dtype) {
  const int64_t size = itemsize(dtype);
  if (is_floating(dtype)) {
    for (; count > 0; --count, element += stride) element[size - 1] = static_cast<char>(element[size - 1] ^ 0x80);
    return;
  }
  for (; count > 0; --count, element += stride) {
    uint64_t bits = 0;
    std::memcpy(&bits, element, size);
    bits = -bits;
    std::memcpy(element, &bits, size);
  }
}

/// Conjugates or negates the stored values.
void apply_lazy_bits(const Tensor& tensor, KeySet bits) {
  const bool flips_real = (bits & keys::kNegative) != 0;
  const bool flips_imag = tensor.is_complex() && flips_real != ((bits & keys::kConjugate) != 0);
  if (!flips_real && !flips_imag) return;
  const DType part = real_dtype(tensor.dtype());
  StridedLoop loop(tensor.sizes());
  loop.add_output(tensor);
  loop.for_each([&](char* const* data, const int64_t* strides, int64_t count) {
    if (flips_real) negate_in_place(data[0], strides[0], count, part);
    if (flips_imag) negate_in_place(data[0] + itemsize(part), strides[0], count, part);
  });
}

void fill_with_element(const Tensor& self, const char* element) {
  const DType dtype = self.dtype();
  const int64_t size = self.itemsize();
  if (self.is_contiguous()) {
    char* data = self.mutable_data<char>();
    return parallel_for(self.numel(), kCopyGrain, [&](int64_t begin, int64_t end) {
      convert(data + begin * size, dtype, size, element, dtype, 0, end - begin);
    });
  }
  // Filling an expanded tensor is allowed. Each place is written once, so that no two threads meet.
  Dims sizes(self.sizes());
  for (int64_t d = 0; d < self.dim(); ++d) sizes[d] = self.strides()[d] == 0 ? 1 : sizes[d];
  StridedLoop loop(sizes);
  loop.add(self.mutable_data(), self.strides(), size);
  loop.for_each([&](char* const* data, const int64_t* strides, int64_t count) {
    convert(data[0], dtype, count > 1 ? strides[0] : size, element, dtype, 0, count);
  });
}

}  // namespace

void copy_kernel(const Tensor& self, const Tensor& src) {
  if (self.numel() == 0) return;
  const bool is_in_place = self.dtype() == src.dtype() && is_same_memory(self, src);
  // Negating does not commute with every conversion, so it happens in the source's dtype.
  const bool converts_negated = src.is_neg() && self.dtype() != src.dtype();
  if (!is_in_place && (converts_negated || may_overlap(self, src))) {
    const Tensor aside = Tensor::allocate(src.sizes(), src.dtype());
    copy_kernel(aside, src);
    return copy_kernel(self, aside);
  }
  if (!is_in_place) convert_elements(self, src);
  if (self.lazy_bits() != src.lazy_bits()) apply_lazy_bits(self, self.lazy_bits() ^ src.lazy_bits());
}

void fill_kernel(const Tensor& self, const Scalar& value) {
  alignas(16) char element[16];
  value.store(element, self.dtype());
  fill_with_element(self, element);
}

void zero_kernel(const Tensor& self) {
  alignas(16) const char element[16] = {};
  fill_with_element(self, element);
}

Scalar read_scalar_kernel(const Tensor& self) {
  check(self.numel() > 0, "a Tensor with 0 elements cannot be converted to Scalar");
  return Scalar::load(self.data(), self.dtype());
}

}  // namespace rush::cpu
