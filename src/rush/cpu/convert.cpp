#include "rush/cpu/convert.h"

#include <cstring>
#include <utility>

#include "rush/cpu/cast_loop.h"

namespace rush::cpu {
namespace {

constexpr int64_t kWidestItem = 16;
constexpr int64_t kBlock = 512;  // Elements. Two blocks of the widest real type take a quarter of L1.

/// Elements at a fixed distance, in bytes, from one another.
template <class Byte>
struct Run {
  Byte* data;
  DType dtype;
  int64_t stride;

  bool is_packed() const { return stride == itemsize(dtype); }
  Run from(int64_t index) const { return {data + index * stride, dtype, stride}; }
  Run real() const { return {data, real_dtype(dtype), stride}; }
  Run imag() const { return {data + itemsize(dtype) / 2, real_dtype(dtype), stride}; }
  /// A packed complex run as twice as many real numbers.
  Run parts() const { return {data, real_dtype(dtype), stride / 2}; }
};
using Target = Run<char>;
using Source = Run<const char>;

template <int kSize>
void copy_items(Target target, Source source, int64_t count) {
#pragma GCC unroll 4
  for (int64_t index = 0; index < count; ++index) {
    std::memcpy(target.data + index * target.stride, source.data + index * source.stride, kSize);
  }
}

void copy_strided(Target target, Source source, int64_t count) {
  switch (itemsize(target.dtype)) {
    case 1: return copy_items<1>(target, source, count);
    case 2: return copy_items<2>(target, source, count);
    case 4: return copy_items<4>(target, source, count);
    case 8: return copy_items<8>(target, source, count);
    default: return copy_items<kWidestItem>(target, source, count);
  }
}

/// For a source that is packed, but backwards.
template <class Item, int... kLane>
void copy_reversed(Target target, Source source, int64_t count, std::integer_sequence<int, kLane...> /*lanes*/) {
  using Vector [[gnu::vector_size(kWidestItem)]] = Item;
  constexpr int kLanes = sizeof...(kLane);
  int64_t done = 0;
  for (; done + kLanes <= count; done += kLanes) {
    Vector items;
    std::memcpy(&items, source.from(done + kLanes - 1).data, sizeof(items));
    items = __builtin_shufflevector(items, items, (kLanes - 1 - kLane)...);
    std::memcpy(target.from(done).data, &items, sizeof(items));
  }
  copy_items<sizeof(Item)>(target.from(done), source.from(done), count - done);
}

void copy_reversed_bytes(Target target, Source source, int64_t count) {
  int64_t done = 0;
  for (; done + 8 <= count; done += 8) {
    uint64_t bytes = 0;
    std::memcpy(&bytes, source.from(done + 7).data, sizeof(bytes));
    bytes = __builtin_bswap64(bytes);
    std::memcpy(target.data + done, &bytes, sizeof(bytes));
  }
  copy_items<1>(target.from(done), source.from(done), count - done);
}

template <class Item>
uint64_t repeat(const char* value) {
  Item item;
  std::memcpy(&item, value, sizeof(Item));
  return item * (UINT64_MAX / static_cast<Item>(-1));
}

/// The target is packed and has at least kWidestItem bytes.
void fill_bytes(char* target, int64_t bytes, const char* value, int64_t size) {
  using Pattern [[gnu::vector_size(kWidestItem)]] = uint64_t;
  Pattern pattern{};
  switch (size) {
    case 1: pattern += repeat<uint8_t>(value); break;
    case 2: pattern += repeat<uint16_t>(value); break;
    case 4: pattern += repeat<uint32_t>(value); break;
    case 8: pattern += repeat<uint64_t>(value); break;
    default: std::memcpy(&pattern, value, kWidestItem);
  }
  if (bytes > 256 && pattern[0] == pattern[1] && pattern[0] == repeat<uint8_t>(value)) {
    std::memset(target, *value, bytes);
    return;
  }
#pragma GCC unroll 4
  for (int64_t at = 0; at < bytes - kWidestItem; at += kWidestItem) std::memcpy(target + at, &pattern, kWidestItem);
  std::memcpy(target + bytes - kWidestItem, &pattern, kWidestItem);
}

/// On AMD's Zen, glibc's memcpy() is seven times slower if the target is 1 to 31 bytes further into its page than the
/// source. That is just where a shift by a few elements puts it, since large tensors all start at the same place in a
/// page.
void copy_bytes(char* target, const char* source, int64_t bytes) {
  constexpr int64_t kLine = 64;
  const uintptr_t lead = (reinterpret_cast<uintptr_t>(target) - reinterpret_cast<uintptr_t>(source)) % 4096;
  if (lead > 0 && lead < 32) {
    for (; bytes > kLine; target += kLine, source += kLine, bytes -= kLine) std::memcpy(target, source, kLine);
  }
  std::memcpy(target, source, bytes);
}

void copy(Target target, Source source, int64_t count) {
  const int64_t bytes = count * target.stride;
  if (!target.is_packed() || bytes < kWidestItem) return copy_strided(target, source, count);
  if (source.stride == 0) return fill_bytes(target.data, bytes, source.data, target.stride);
  if (source.stride == -target.stride) {
    if (target.stride == 1) return copy_reversed_bytes(target, source, count);
    if (target.stride == 2) return copy_reversed<uint16_t>(target, source, count, std::make_integer_sequence<int, 8>{});
    if (target.stride == 4) return copy_reversed<uint32_t>(target, source, count, std::make_integer_sequence<int, 4>{});
  }
  if (!source.is_packed()) return copy_strided(target, source, count);
  copy_bytes(target.data, source.data, bytes);
}

const CastLoops& cast_loops() {
  static const CastLoops& loops = RUSH_WITH_ACTIVE_ISA(kCastLoops);
  return loops;
}

/// Goes by way of the two compute dtypes, so that the number of loops is not the square of the number of dtypes.
void convert_real(Target target, Source source, int64_t count) {
  CastLoop loops[3];
  int hops = 0;
  DType reached = source.dtype;
  for (const DType next : {compute_dtype(source.dtype), compute_dtype(target.dtype), target.dtype}) {
    if (next == reached) continue;
    loops[hops] = cast_loops().find(next, reached);
    if (loops[hops++] == nullptr) fail_for_dtype("copy_kernel", DType::Float4E2M1FNx2);
    reached = next;
  }
  if (hops == 1 && target.is_packed() && source.is_packed()) return loops[0](target.data, source.data, count);

  alignas(64) char buffers[2][kBlock * sizeof(double)];
  for (int64_t done = 0; done < count; done += kBlock) {
    const int64_t length = count - done < kBlock ? count - done : kBlock;
    const char* from = source.from(done).data;
    if (!source.is_packed()) {
      copy_strided({buffers[1], source.dtype, itemsize(source.dtype)}, source.from(done), length);
      from = buffers[1];
    }
    for (int hop = 0; hop < hops; ++hop) {
      char* to = hop == hops - 1 && target.is_packed() ? target.from(done).data : buffers[hop % 2];
      loops[hop](to, from, length);
      from = to;
    }
    if (!target.is_packed()) copy_strided(target.from(done), {from, target.dtype, itemsize(target.dtype)}, length);
  }
}

void convert_run(Target target, Source source, int64_t count);

void complex_to_bool(Target target, Source source, int64_t count) {
  convert_real(target, source.real(), count);
  char has_imag[kBlock];
  for (int64_t done = 0; done < count; done += kBlock) {
    const int64_t length = count - done < kBlock ? count - done : kBlock;
    convert_real({has_imag, DType::Bool, 1}, source.from(done).imag(), length);
    for (int64_t index = 0; index < length; ++index) {
      if (has_imag[index] != 0) *target.from(done + index).data = 1;
    }
  }
}

/// Gives each real number an imaginary part whose bits are all zero.
template <class Part>
void append_zeros(Target target, Source source, int64_t count) {
#pragma GCC unroll 4
  for (int64_t index = 0; index < count; ++index) {
    Part parts[2] = {};
    std::memcpy(parts, source.from(index).data, sizeof(Part));
    std::memcpy(target.from(index).data, parts, sizeof(parts));
  }
}

void convert_complex(Target target, Source source, int64_t count) {
  if (target.dtype == DType::Bool) return complex_to_bool(target, source, count);
  if (!is_complex(target.dtype)) return convert_run(target, source.real(), count);
  if (is_complex(source.dtype) && target.is_packed() && source.is_packed()) {
    return convert_real(target.parts(), source.parts(), 2 * count);
  }
  if (target.dtype == DType::Complex64 && source.dtype == DType::Float32)
    return append_zeros<uint32_t>(target, source, count);
  if (target.dtype == DType::Complex128 && source.dtype == DType::Float64)
    return append_zeros<uint64_t>(target, source, count);
  static constexpr char kZero[kWidestItem] = {};
  convert_run(target.real(), source.real(), count);
  convert_run(target.imag(), is_complex(source.dtype) ? source.imag() : Source{kZero, target.imag().dtype, 0}, count);
}

void convert_run(Target target, Source source, int64_t count) {
  if (target.dtype == source.dtype) return copy(target, source, count);
  if (source.stride == 0) {
    char value[kWidestItem];
    convert_run({value, target.dtype, itemsize(target.dtype)}, {source.data, source.dtype, itemsize(source.dtype)}, 1);
    return copy(target, {value, target.dtype, 0}, count);
  }
  if (is_complex(target.dtype) || is_complex(source.dtype)) return convert_complex(target, source, count);
  convert_real(target, source, count);
}

}  // namespace

void convert(void* target, DType target_dtype, int64_t target_stride, const void* source, DType source_dtype,
             int64_t source_stride, int64_t count) {
  if (count <= 0) return;
  // Strided copies come here once for each row, which may be short.
  if (target_stride == itemsize(target_dtype) && source_stride == itemsize(source_dtype)) {
    auto* to = static_cast<char*>(target);
    const auto* from = static_cast<const char*>(source);
    if (target_dtype == source_dtype) return copy_bytes(to, from, count * source_stride);
    if (const CastLoop loop = cast_loops().find(target_dtype, source_dtype)) return loop(to, from, count);
  }
  convert_run({static_cast<char*>(target), target_dtype, target_stride},
              {static_cast<const char*>(source), source_dtype, source_stride}, count);
}

}  // namespace rush::cpu
