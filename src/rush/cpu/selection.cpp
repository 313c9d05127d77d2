#include "rush/cpu/selection.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "rush/api/copies.h"
#include "rush/core/dtype_switch.h"
#include "rush/core/unaligned.h"
#include "rush/cpu/strided_loop.h"
#include "rush/ops/formulas/complex_math.h"

namespace rush::cpu {
namespace {

/// A longer slice stays a dimension of the walk, which threads can share.
constexpr int64_t kMaxSliceWidth = 16384;
/// Finding the best order for no more elements than these takes longer than visiting them.
constexpr int64_t kFewElements = 4096;
constexpr int64_t kShortRow = 12;
constexpr int64_t kBand = 1024;
/// Slices sit at addresses that the processor cannot predict, so each is requested this many turns ahead.
constexpr int64_t kPrefetchDistance = 4;

/// `count` slices of `width` packed elements. Strides and the step count bytes.
struct Run {
  char* indexed_slice(int64_t i) const {
    return indexed + i * indexed_stride + step * *reinterpret_cast<const int64_t*>(positions + i * position_stride);
  }
  char* value_slice(int64_t i) const { return values + i * value_stride; }
  void prefetch_after(int64_t i) const {
    if (i + kPrefetchDistance < count) __builtin_prefetch(indexed_slice(i + kPrefetchDistance));
  }

  char* values;
  char* indexed;
  const char* positions;
  int64_t value_stride;
  int64_t indexed_stride;
  int64_t position_stride;
  int64_t step;
  int64_t count;
  int64_t width;
  int64_t itemsize;
};

// A Run goes by value, so that stores through its pointers cannot be thought to change it.
using RunLoop = void (*)(Run);

template <bool kWrites, size_t kBytes>
void copy_small_slices(Run run) {
  if (!kWrites && run.value_stride == kBytes && run.position_stride == sizeof(int64_t) && run.indexed_stride == 0) {
    // A gather from one row is mostly loop overhead, unless the strides are constants.
    const auto* positions = reinterpret_cast<const int64_t*>(run.positions);
#pragma GCC unroll 4
    for (int64_t i = 0; i < run.count; ++i) {
      std::memcpy(run.values + i * kBytes, run.indexed + positions[i] * run.step, kBytes);
    }
    return;
  }
  for (int64_t i = 0; i < run.count; ++i) {
    char* indexed = run.indexed_slice(i);
    char* value = run.value_slice(i);
    std::memcpy(kWrites ? indexed : value, kWrites ? value : indexed, kBytes);
  }
}

template <bool kWrites>
void copy_slices(Run run) {
  const int64_t bytes = run.width * run.itemsize;
  switch (bytes) {
    case 1: return copy_small_slices<kWrites, 1>(run);
    case 2: return copy_small_slices<kWrites, 2>(run);
    case 4: return copy_small_slices<kWrites, 4>(run);
    case 8: return copy_small_slices<kWrites, 8>(run);
    case 16: return copy_small_slices<kWrites, 16>(run);
    default: break;
  }
  for (int64_t i = 0; i < run.count; ++i) {
    run.prefetch_after(i);
    char* indexed = run.indexed_slice(i);
    char* value = run.value_slice(i);
    std::memcpy(kWrites ? indexed : value, kWrites ? value : indexed, bytes);
  }
}

template <Combine kCombine, class T>
T combined(T a, T b) {
  if constexpr (kCombine == Combine::Sum) {
    return a + b;
  } else if constexpr (kCombine == Combine::Product) {
    return a * b;
  } else {
    const bool is_nan = b != b;  // NOLINT(misc-redundant-expression)
    return (kCombine == Combine::Max ? b > a : b < a) || is_nan ? b : a;
  }
}

template <Combine kCombine, class T>
void combine_slice(T* __restrict target, const T* __restrict values, int64_t width) {
  // -O2 vectorises only loops of a known length.
  constexpr int64_t kBlock = std::is_floating_point_v<T> ? 16 / sizeof(T) : 1;
  int64_t i = 0;
  for (; i + kBlock <= width; i += kBlock) {
    for (int64_t j = 0; j < kBlock; ++j) target[i + j] = combined<kCombine>(target[i + j], values[i + j]);
  }
  for (; i < width; ++i) target[i] = combined<kCombine>(target[i], values[i]);
}

template <Combine kCombine, class T>
void combine_slices(Run run) {
  if (run.width == 1) {
    for (int64_t i = 0; i < run.count; ++i) {
      T& target = *reinterpret_cast<T*>(run.indexed_slice(i));
      target = combined<kCombine>(target, *reinterpret_cast<const T*>(run.value_slice(i)));
    }
    return;
  }
  for (int64_t i = 0; i < run.count; ++i) {
    run.prefetch_after(i);
    combine_slice<kCombine>(reinterpret_cast<T*>(run.indexed_slice(i)), reinterpret_cast<const T*>(run.value_slice(i)),
                            run.width);
  }
}

template <Combine kCombine>
RunLoop arithmetic_loop(DType dtype) {
  using formulas::Complex;
  // Unsigned arithmetic wraps to the same bits, and is allowed to.
  if (dtype == DType::Int32) return combine_slices<kCombine, uint32_t>;
  if (dtype == DType::Int64) dtype = DType::UInt64;
  return switch_dtype<float, double, uint64_t, Complex<float>, Complex<double>>(
      dtype, "scatter", []<class T>() -> RunLoop { return combine_slices<kCombine, T>; });
}

template <Combine kCombine>
RunLoop extremum_loop(DType dtype) {
  return switch_dtype<float, double, bool, int32_t, int64_t, uint64_t>(
      dtype, "scatter", []<class T>() -> RunLoop { return combine_slices<kCombine, T>; });
}

RunLoop combining_loop(Combine combine, DType dtype) {
  const bool is_bool = dtype == DType::Bool;
  switch (combine) {
    case Combine::Sum: return is_bool ? extremum_loop<Combine::Max>(dtype) : arithmetic_loop<Combine::Sum>(dtype);
    case Combine::Product:
      return is_bool ? extremum_loop<Combine::Min>(dtype) : arithmetic_loop<Combine::Product>(dtype);
    case Combine::Max: return extremum_loop<Combine::Max>(dtype);
    default: return extremum_loop<Combine::Min>(dtype);
  }
}

/// A selection and its values as raw memory, which worker threads may use.
class Walk {
 public:
  Walk(const Selection& selection, const void* indexed, const void* values, const Tensor& value_tensor)
      : sizes_(selection.sizes),
        value_strides_(broadcast_strides(value_tensor.layout(), sizes_)),
        indexed_strides_(selection.strides),
        position_strides_(broadcast_strides(selection.positions.layout(), sizes_)),
        values_(static_cast<const char*>(values)),
        indexed_(static_cast<const char*>(indexed)),
        positions_(selection.positions.data<int64_t>()),
        itemsize_(value_tensor.itemsize()),
        step_(selection.step * itemsize_) {}

  /// Visits the elements in any order, on any thread.
  void read(RunLoop loop) { run(loop, checked_numel(sizes_) <= kFewElements); }

  /// Visits the values that go to one element in row-major order. Threads divide a dimension along which the indexed
  /// tensor has a stride, so no two of them meet.
  void update(RunLoop loop) {
    const int64_t count = checked_numel(sizes_);
    int64_t split = 0;
    while (split < sizes_.size() && (indexed_strides_[split] == 0 || sizes_[split] == 1)) ++split;
    if (count <= kFewElements || split == sizes_.size()) return run(loop, true);
    if (count <= kGrain) return update_along(split, loop);

    const int64_t size = sizes_[split];
    const int64_t share = (size + available_threads() - 1) / available_threads();
    // Threads that wrote to the same cache lines would be slower than one.
    const int64_t stride_bytes = __builtin_llabs(indexed_strides_[split]) * itemsize_;
    const int64_t least = (256 + stride_bytes - 1) / stride_bytes;
    parallel_for(size, share > least ? share : least,
                 [&](int64_t begin, int64_t end) { part(split, begin, end).update_along(split, loop); });
  }

 private:
  Walk part(int64_t dim, int64_t begin, int64_t end) const {
    Walk part = *this;
    part.sizes_[dim] = end - begin;
    part.values_ += begin * value_strides_[dim] * itemsize_;
    part.indexed_ += begin * indexed_strides_[dim] * itemsize_;
    part.positions_ += begin * position_strides_[dim];
    return part;
  }

  /// No two places along `dim` meet, so where the rows are short, runs go along it instead, a cached band at a time.
  void update_along(int64_t dim, RunLoop loop) {
    const int64_t last = sizes_.size() - 1;
    const bool has_short_rows = checked_numel(IntSpan(sizes_).drop_first(dim + 1)) < kShortRow;
    if (dim == last || !has_short_rows || indexed_strides_[last] != 0) return run(loop, true);
    for (int64_t begin = 0; begin < sizes_[dim]; begin += kBand) {
      Walk band = part(dim, begin, std::min(begin + kBand, sizes_[dim]));
      for (Dims* dims : {&band.sizes_, &band.value_strides_, &band.indexed_strides_, &band.position_strides_}) {
        std::rotate(dims->begin() + dim, dims->begin() + dim + 1, dims->end());
      }
      band.run(loop, true);
    }
  }

  /// Takes the trailing dimensions that are packed on both sides out of the walk, and returns their elements' number.
  int64_t fold_slices() {
    int64_t width = 1;
    for (int64_t d = sizes_.size() - 1; d >= 0; --d) {
      if (sizes_[d] == 1) continue;
      const bool is_packed = position_strides_[d] == 0 && value_strides_[d] == width && indexed_strides_[d] == width;
      if (!is_packed || sizes_[d] == 0 || width * sizes_[d] > kMaxSliceWidth) break;
      width *= std::exchange(sizes_[d], 1);
    }
    return width;
  }

  void run(RunLoop loop, bool in_order) {
    const int64_t width = fold_slices();
    StridedLoop walk(sizes_);
    walk.add(values_, value_strides_, itemsize_);
    walk.add(indexed_, indexed_strides_, itemsize_);
    walk.add(positions_, position_strides_, sizeof(int64_t));
    const auto body = [&](char* const* data, const int64_t* strides, int64_t count) {
      Run run{data[0], data[1], data[2], strides[0], strides[1], strides[2], step_, count, width, itemsize_};
      if (strides[2] == 0 && strides[0] == width * itemsize_ && strides[1] == strides[0]) {
        run.width *= std::exchange(run.count, 1);
      }
      loop(run);
    };
    if (in_order) return walk.for_each_in_order(body);
    walk.for_each(body, grain_for(width + 1));
  }

  Dims sizes_;
  Dims value_strides_;
  Dims indexed_strides_;
  Dims position_strides_;
  const char* values_;
  const char* indexed_;
  const int64_t* positions_;
  int64_t itemsize_;
  int64_t step_;
};

bool all_below(const Tensor& positions, int64_t size) {
  std::atomic<bool> any_outside = false;
  const auto scan = [&](const void* data, int64_t stride, int64_t count) {
    // The sign bit is set if a position is negative or past the last.
    using Pair = uint64_t __attribute__((vector_size(16)));
    const uint64_t last = size - 1;
    Pair signs = {};
    int64_t i = 0;
    for (; stride == sizeof(int64_t) && i + 4 <= count; i += 4) {
      const auto low = load_unaligned<Pair>(static_cast<const uint64_t*>(data) + i);
      const auto high = load_unaligned<Pair>(static_cast<const uint64_t*>(data) + i + 2);
      signs |= low | (last - low) | high | (last - high);
    }
    for (; i < count; ++i) {
      const uint64_t position = *reinterpret_cast<const uint64_t*>(static_cast<const char*>(data) + i * stride);
      signs |= position | (last - position);
    }
    if (static_cast<int64_t>(signs[0] | signs[1]) < 0) any_outside.store(true, std::memory_order_relaxed);
  };
  if (positions.is_contiguous() && positions.numel() <= kGrain) {
    scan(positions.data(), sizeof(int64_t), positions.numel());
  } else {
    StridedLoop loop(positions.sizes());
    loop.add_input(positions);
    loop.for_each([&](char* const* data, const int64_t* strides, int64_t count) { scan(data[0], strides[0], count); });
  }
  return !any_outside;
}

/// True if some element seems to receive so many terms that adding them one by one in float would cost accuracy.
/// It counts a sample of the destinations, in buckets that unrelated ones may share.
bool has_long_sums(const Selection& selection) {
  constexpr int64_t kLongSum = 4096;
  constexpr int64_t kSampling = 17;  // A prime, so that it keeps in step with few patterns of indices.
  constexpr int kBucketBits = 14;
  const Dims position_strides = broadcast_strides(selection.positions.layout(), selection.sizes);
  Dims sizes = selection.sizes;
  int64_t most_terms = 1;
  for (int64_t d = 0; d < sizes.size(); ++d) {
    if (selection.strides[d] == 0) {
      most_terms *= sizes[d];
    } else if (position_strides[d] == 0 && sizes[d] > 0) {
      sizes[d] = 1;  // Every element of a slice receives as many as the first.
    }
  }
  if (most_terms <= kLongSum) return false;

  uint8_t counts[1 << kBucketBits] = {};
  const auto* positions = selection.positions.data<char>();
  StridedLoop loop(sizes);
  loop.add(positions, position_strides, sizeof(int64_t));
  loop.add(positions, selection.strides, 1);  // Only for its distance from the start, and never read.
  bool is_long = false;
  int64_t next = 0;
  loop.for_each_in_order([&](char* const* data, const int64_t* strides, int64_t count) {
    for (; next < count && !is_long; next += kSampling) {
      const int64_t position = *reinterpret_cast<const int64_t*>(data[0] + next * strides[0]);
      const uint64_t offset = data[1] - positions + next * strides[1] + position * selection.step;
      is_long = ++counts[(offset * 0x9e3779b97f4a7c15) >> (64 - kBucketBits)] > kLongSum / kSampling;
    }
    next -= count;
  });
  return is_long;
}

DType accumulator_dtype(const Selection& selection, DType dtype, Combine combine) {
  const DType compute = compute_dtype(dtype);
  if (combine != Combine::Sum || real_dtype(compute) != DType::Float32 || !has_long_sums(selection)) return compute;
  return is_complex(compute) ? DType::Complex128 : DType::Float64;
}

}  // namespace

Tensor checked_positions(const Tensor& index, int64_t dim, int64_t size, const IndexRule& rule) {
  if (index.layout().repeats_elements() && index.numel() > 0) {
    Layout distinct = index.layout();
    for (int64_t d = 0; d < distinct.dim(); ++d) {
      if (distinct.strides[d] == 0) distinct.sizes[d] = 1;
    }
    const Tensor positions = checked_positions(index.alias(std::move(distinct)), dim, size, rule);
    return positions.alias(
        {index.sizes(), broadcast_strides(positions.layout(), index.sizes()), positions.storage_offset()});
  }
  if (index.dtype() == DType::Int64 && all_below(index, size)) return index;

  Tensor positions = Tensor::allocate(index.sizes(), DType::Int64);
  rush::copy_(positions, index);
  auto* data = positions.mutable_data<int64_t>();
  const int64_t lowest = rule.counts_from_end ? -size : 0;
  for (int64_t i = 0, count = positions.numel(); i < count; ++i) {
    const int64_t position = data[i];
    if (position < lowest || position >= size) throw Error(rule.error, format(rule.message, position, dim, size));
    data[i] = position + (position < 0 ? size : 0);
  }
  return positions;
}

void read_selection(const Selection& selection, const Tensor& indexed, const Tensor& values) {
  Walk(selection, indexed.data(), values.mutable_data(), values).read(copy_slices<false>);
}

void write_selection(const Selection& selection, const Tensor& indexed, const Tensor& values) {
  Walk(selection, indexed.mutable_data(), values.data(), values).update(copy_slices<true>);
}

void combine_selection(const Selection& selection, const Tensor& indexed, const Tensor& values, Combine combine) {
  if (is_storage_only(indexed.dtype())) fail_for_dtype("scatter", indexed.dtype());
  const DType compute = accumulator_dtype(selection, indexed.dtype(), combine);
  const RunLoop loop = combining_loop(combine, compute);
  const Tensor wide_values = values.dtype() == compute ? values : rush::to(values, compute);
  const auto combine_into = [&](const Tensor& target) {
    Walk(selection, target.mutable_data(), wide_values.data(), wide_values).update(loop);
  };
  if (indexed.dtype() == compute) return combine_into(indexed);

  // The totals are kept in a wider twin with the same strides. Of a large one only the selected elements are ever
  // touched, so updating a few rows of a table takes neither time nor pages for the rest.
  Layout layout = indexed.layout();
  const Layout::Extent extent = layout.extent();
  layout.offset -= extent.begin;
  const Tensor twin = Tensor::allocate({extent.end - extent.begin}, compute).alias(std::move(layout));
  if (checked_numel(selection.sizes) >= indexed.numel() / 4 && !indexed.layout().repeats_elements()) {
    rush::copy_(twin, indexed);
    combine_into(twin);
    rush::copy_(indexed, twin);
    return;
  }
  const Tensor narrow = Tensor::allocate(selection.sizes, indexed.dtype());
  read_selection(selection, indexed, narrow);
  const Tensor wide = rush::to(narrow, compute);
  write_selection(selection, twin, wide);
  combine_into(twin);
  read_selection(selection, twin, wide);
  rush::copy_(narrow, wide);
  write_selection(selection, indexed, narrow);
}

}  // namespace rush::cpu
