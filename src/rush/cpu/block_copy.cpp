// Copying is bound by memory, so 16-byte vectors, which every processor has, are as good as wider ones.
#include "rush/cpu/block_copy.h"

#include <cstring>
#include <utility>

namespace rush::cpu {
namespace {

constexpr int kRegisterBytes = 16;
constexpr int kCacheLine = 64;

/// The low (0) or high (1) halves of two vectors, a lane from each in turn.
template <int kHigh, class Vector, int... kLane>
Vector interleave(Vector a, Vector b, std::integer_sequence<int, kLane...> /*lanes*/) {
  constexpr int kLanes = sizeof...(kLane);
  return __builtin_shufflevector(a, b, (kLane / 2 + kHigh * kLanes / 2 + kLane % 2 * kLanes)...);
}

/// Interleaving the two halves of a square, log2(side) times over, transposes it.
template <class Item>
[[gnu::always_inline]] inline void transpose_square(char* target, int64_t target_stride, const char* source,
                                                    int64_t source_stride) {
  using Vector [[gnu::vector_size(kRegisterBytes)]] = Item;
  constexpr int kSide = kRegisterBytes / sizeof(Item);
  Vector rows[2][kSide];
  int current = 0;
#pragma GCC unroll 16
  for (int row = 0; row < kSide; ++row) std::memcpy(&rows[0][row], source + row * source_stride, kRegisterBytes);
#pragma GCC unroll 4
  for (; (1 << current) < kSide; ++current) {
#pragma GCC unroll 8
    for (int row = 0; row < kSide / 2; ++row) {
      const Vector upper = rows[current % 2][row];
      const Vector lower = rows[current % 2][row + kSide / 2];
      rows[1 - current % 2][2 * row] = interleave<0>(upper, lower, std::make_integer_sequence<int, kSide>{});
      rows[1 - current % 2][2 * row + 1] = interleave<1>(upper, lower, std::make_integer_sequence<int, kSide>{});
    }
  }
#pragma GCC unroll 16
  for (int row = 0; row < kSide; ++row)
    std::memcpy(target + row * target_stride, &rows[current % 2][row], kRegisterBytes);
}

template <int kSize>
void copy_one_by_one(char* target, int64_t target_stride, StridedBlock source) {
  for (int64_t column = 0; column < source.columns; ++column) {
    const char* from = source.data + column * source.column_stride;
#pragma GCC unroll 4
    for (int64_t row = 0; row < source.rows; ++row) {
      std::memcpy(target + row * target_stride + column * kSize, from + row * source.row_stride, kSize);
    }
  }
}

/// The source's columns are packed.
template <class Item>
void copy_transposed(char* target, int64_t target_stride, StridedBlock source) {
  constexpr int64_t kSize = sizeof(Item);
  constexpr int64_t kSide = kRegisterBytes / kSize;
  constexpr int64_t kAhead = 8;
  const int64_t stride = source.column_stride;
  const int64_t rows = source.rows - source.rows % kSide;
  const int64_t columns = source.columns - source.columns % kSide;
  for (int64_t column = 0; column < columns; column += kSide) {
    const char* from = source.data + column * stride;
    // The columns are too short for the hardware to see what comes next.
    for (int64_t ahead = kAhead; ahead < kAhead + kSide && column + ahead < columns; ++ahead) {
      for (int64_t at = 0; at < rows * kSize; at += kCacheLine) __builtin_prefetch(from + ahead * stride + at, 0, 2);
    }
    for (int64_t row = 0; row < rows; row += kSide) {
      transpose_square<Item>(target + row * target_stride + column * kSize, target_stride, from + row * kSize, stride);
    }
  }
  copy_one_by_one<kSize>(target + rows * target_stride, target_stride,
                         {source.data + rows * kSize, source.rows - rows, columns, kSize, stride});
  copy_one_by_one<kSize>(target + columns * kSize, target_stride,
                         {source.data + columns * stride, source.rows, source.columns - columns, kSize, stride});
}

/// Each row of the source is packed, or is one repeated value, and fills at least a register.
template <class Item, bool kRepeats>
void copy_rows(char* target, int64_t target_stride, StridedBlock source) {
  using Vector [[gnu::vector_size(kRegisterBytes)]] = Item;
  const int64_t last = source.columns * int64_t{sizeof(Item)} - kRegisterBytes;
  for (int64_t row = 0; row < source.rows; ++row, target += target_stride, source.data += source.row_stride) {
    Item first;
    std::memcpy(&first, source.data, sizeof(first));
    const Vector repeated = Vector{} + first;
    const auto copy_at = [&](int64_t at) {
      std::memcpy(target + at, kRepeats ? static_cast<const void*>(&repeated) : source.data + at, kRegisterBytes);
    };
    for (int64_t at = 0; at < last; at += kRegisterBytes) copy_at(at);
    copy_at(last);
  }
}

template <class Item>
void copy_items(char* target, int64_t target_stride, const StridedBlock& source) {
  constexpr int64_t kSize = sizeof(Item);
  if (source.columns * kSize >= kRegisterBytes) {
    if (source.column_stride == kSize) return copy_rows<Item, false>(target, target_stride, source);
    if (source.column_stride == 0) return copy_rows<Item, true>(target, target_stride, source);
    if (source.row_stride == kSize) return copy_transposed<Item>(target, target_stride, source);
  }
  copy_one_by_one<kSize>(target, target_stride, source);
}

}  // namespace

void copy_block(char* target, int64_t target_stride, const StridedBlock& source, int64_t itemsize) {
  switch (itemsize) {
    case 1: return copy_items<uint8_t>(target, target_stride, source);
    case 2: return copy_items<uint16_t>(target, target_stride, source);
    case 4: return copy_items<uint32_t>(target, target_stride, source);
    case 8: return copy_items<uint64_t>(target, target_stride, source);
    default: return copy_one_by_one<16>(target, target_stride, source);
  }
}

}  // namespace rush::cpu
