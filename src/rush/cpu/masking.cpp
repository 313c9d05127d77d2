// The kernels that pick elements by a mask.

#include <bit>
#include <cstring>

#include "rush/api/copies.h"
#include "rush/core/dtype_switch.h"
#include "rush/cpu/parallel.h"
#include "rush/impl/indexing.h"

namespace rush::cpu {
namespace {

/// `tensor` broadcast to `sizes`, and contiguous.
Tensor packed_as(const Tensor& tensor, IntSpan sizes, DType dtype) {
  if (tensor.sizes() == sizes && tensor.dtype() == dtype && tensor.is_contiguous()) return tensor;
  return rush::copy_(Tensor::allocate(sizes, dtype), tensor);
}

/// A mask with one bit for each element. Walking its set bits mispredicts once in 64 elements, whatever their density.
class MaskBits {
 public:
  MaskBits(const Tensor& mask, IntSpan sizes)
      : word_count_((checked_numel(sizes) + 63) / 64),
        chunk_count_((word_count_ + kChunkWords - 1) / kChunkWords),
        words_(word_count_),
        set_before_(chunk_count_ + 1) {
    const Tensor packed = packed_as(mask, sizes, DType::Bool);
    const auto* bytes = packed.data<uint8_t>();
    const int64_t numel = packed.numel();
    parallel_for(chunk_count_, 8, [&](int64_t begin, int64_t end) {
      for (int64_t chunk = begin; chunk < end; ++chunk) {
        int64_t count = 0;
        for (int64_t w = chunk * kChunkWords; w < chunk_end(chunk); ++w) {
          words_[w] = pack(bytes + 64 * w, numel - 64 * w);
          count += std::popcount(words_[w]);
        }
        set_before_[chunk + 1] = count;
      }
    });
    set_before_[0] = 0;
    for (int64_t chunk = 0; chunk < chunk_count_; ++chunk) set_before_[chunk + 1] += set_before_[chunk];
  }

  int64_t count() const { return set_before_[chunk_count_]; }

  /// Calls body(rank, position) for each set element, where `rank` of them come before it.
  template <class Body>
  void for_each(const Body& body) const {
    parallel_for(chunk_count_, 2, [&](int64_t begin, int64_t end) {
      const Body local = body;  // Stores through the body's pointers cannot change a copy of it.
      int64_t rank = set_before_[begin];
      for (int64_t w = begin * kChunkWords, last = chunk_end(end - 1); w < last; ++w) {
        for (uint64_t word = words_[w]; word != 0; word &= word - 1) local(rank++, 64 * w + std::countr_zero(word));
      }
    });
  }

 private:
  static constexpr int64_t kChunkWords = 256;

  int64_t chunk_end(int64_t chunk) const { return chunk + 1 < chunk_count_ ? (chunk + 1) * kChunkWords : word_count_; }

  static uint64_t pack(const uint8_t* bytes, int64_t available) {
    static_assert(std::endian::native == std::endian::little);
    constexpr uint64_t kLowBits = 0x7f7f7f7f7f7f7f7f;
    uint64_t word = 0;
    if (available < 64) {
      for (int64_t i = 0; i < available; ++i) word |= uint64_t{bytes[i] != 0} << i;
      return word;
    }
    for (int i = 0; i < 64; i += 8) {
      uint64_t eight = 0;
      std::memcpy(&eight, bytes + i, 8);
      // Each byte's top bit comes to say whether it is zero, and the product lines those eight bits up.
      const uint64_t top_bits = (((eight & kLowBits) + kLowBits) | eight) & ~kLowBits;
      word |= (top_bits * 0x0002040810204081) >> 56 << i;
    }
    return word;
  }

  int64_t word_count_;
  int64_t chunk_count_;
  Scratch<uint64_t> words_;
  Scratch<int64_t> set_before_;
};

}  // namespace

Tensor nonzero_kernel(const Tensor& self) {
  const IntSpan sizes = self.sizes();
  const MaskBits bits(self, sizes);
  const int64_t count = bits.count();
  // Each column is contiguous, as in PyTorch, because columns go on to be used as indices.
  Tensor result = Tensor::allocate(Layout::packed_in_order({count, sizes.size()}, {0, 1}), DType::Int64);
  if (result.numel() == 0) return result;
  auto* columns = result.mutable_data<int64_t>();
  bits.for_each([=](int64_t rank, uint64_t position) {
    for (int64_t d = sizes.size() - 1; d > 0; --d) {
      const uint64_t size = sizes[d];
      columns[d * count + rank] = static_cast<int64_t>(position % size);
      position /= size;
    }
    columns[rank] = static_cast<int64_t>(position);
  });
  return result;
}

Tensor masked_select_kernel(const Tensor& self, const Tensor& mask) {
  const Dims sizes = broadcast_sizes(self.sizes(), mask.sizes());
  const MaskBits bits(mask, sizes);
  const Tensor source = packed_as(self, sizes, self.dtype());
  Tensor result = Tensor::allocate({bits.count()}, self.dtype());
  switch_itemsize(self.dtype(), [&]<class T>() {
    bits.for_each([to = result.mutable_data<T>(), from = source.data<T>()](int64_t rank, int64_t position) {
      to[rank] = from[position];
    });
  });
  return result;
}

void masked_scatter_kernel(const Tensor& self, const Tensor& mask, const Tensor& source) {
  const MaskBits bits(mask, self.sizes());
  check(source.numel() >= bits.count(), "Number of elements of source < number of ones in mask: {} and {}",
        source.numel(), bits.count());
  const Tensor values = may_overlap(self, source) ? rush::clone(source) : source;
  switch_itemsize(self.dtype(), [&]<class T>() {
    bits.for_each([to = self.mutable_data<T>(), from = values.data<T>()](int64_t rank, int64_t position) {
      to[position] = from[rank];
    });
  });
}

}  // namespace rush::cpu
