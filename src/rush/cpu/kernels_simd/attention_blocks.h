#pragma once

// What attention's forward and backward passes share.

#include <cstring>

#include "rush/core/memory.h"
#include "rush/cpu/attention.h"
#include "rush/cpu/kernels_simd/gemm_tiles.h"
#include "rush/cpu/simd/math.h"

// Note [Queries lie across the lanes]
// Scores are computed transposed, with a row for each key. A softmax then runs down the rows, each lane by itself,
// and keys and values are the factors whose elements the tiles broadcast, so neither is ever transposed.

namespace rush::cpu::RUSH_ISA {

inline constexpr int64_t kKeyBlock = 16 * kTileRows;

/// The softmax's exponential, in place, for values that are at most about 0. Weights that are too small to count become
/// zero, since the subnormal products that they would lead to are slow on Intel processors.
/// Each is a long chain of dependent steps, so several go through them side by side.
template <class T, int kCount>
RUSH_SIMD_INLINE void exponentiate(Vec<T> (&values)[kCount]) {
  using V = Vec<T>;
  math::Reduced<T> parts[kCount];
  V series[kCount];
  RUSH_UNROLLED_FOR (int i = 0; i < kCount; ++i) {
    parts[i] = math::reduce_by_ln2(values[i], math::kExponentBias<T>);
    const V power = V::from_bits(parts[i].n << math::kFractionBits<T>);
    const Mask<T> is_negligible = values[i] < (math::kIsFloat<T> ? -80 : -700);
    values[i] = select(is_negligible, 0, power);
    parts[i].remainder = select(is_negligible, 0, parts[i].remainder);
  }
  RUSH_UNROLLED_FOR (int i = 0; i < kCount; ++i) series[i] = math::exp_near_zero(parts[i].remainder);
  RUSH_UNROLLED_FOR (int i = 0; i < kCount; ++i) values[i] *= series[i];
}

template <class T>
RUSH_SIMD_INLINE Vec<T> weight_of(Vec<T> x) {
  Vec<T> values[] = {x};
  exponentiate(values);
  return values[0];
}

/// Calls use(offset, weight) with exp(score - origin) for a column of vectors, and between() now and then.
template <class T, class Use, class Between>
RUSH_SIMD_INLINE void for_each_weight(const T* scores, int64_t stride, int64_t rows, Vec<T> origin, const Use& use,
                                      const Between& between) {
  constexpr int kTogether = 4;
  int64_t offset = 0;
  for (; rows >= kTogether; rows -= kTogether, offset += kTogether * stride) {
    Vec<T> weights[kTogether];
    RUSH_UNROLLED_FOR (int i = 0; i < kTogether; ++i) weights[i] = Vec<T>::load(scores + offset + i * stride) - origin;
    exponentiate(weights);
    RUSH_UNROLLED_FOR (int i = 0; i < kTogether; ++i) use(offset + i * stride, weights[i]);
    between();
  }
  for (; rows > 0; --rows, offset += stride) use(offset, weight_of(Vec<T>::load(scores + offset) - origin));
}

/// What to subtract from scores whose largest is given. If all are masked, their weights must be zeros, not NaN.
template <class T>
RUSH_SIMD_INLINE Vec<T> origin_for(Vec<T> largest) {
  return select(largest == -math::kInfinity, 0, largest);
}

inline const GemmKernels& kernels_for(const Heads& heads) { return gemm_kernels(heads.dtype); }

/// The rows of a matrix of one head, which usually lie between those of the other heads.
template <class Matrix>
Upcoming memory_of(const Matrix& matrix, DType dtype, int64_t rows, int64_t columns) {
  if (matrix.column_stride != 1) return {};
  return {static_cast<const char*>(matrix.data), rows, columns * itemsize(dtype), matrix.row_stride * itemsize(dtype)};
}

/// Memory for the next steps, which is fetched a few rows at a time while the exponentials keep the vector units busy.
class FetchQueue {
 public:
  void add(const Upcoming& memory) {
    if (memory.runs > 0 && count_ < kCapacity) queue_[count_++] = memory;
  }
  void clear() { count_ = 0; }

  RUSH_SIMD_INLINE void step() {
    if (count_ == 0) return;
    Upcoming& memory = queue_[count_ - 1];
    // About eight lines, or sixteen beside vectors that are twice as wide.
    const int64_t runs = at_most(memory.runs, (memory.run_bytes > 128 ? 1 : 2) * kVectorBytes / 16);
    fetch_now({memory.data, runs, memory.run_bytes, memory.stride_bytes});
    memory.data += runs * memory.stride_bytes;
    memory.runs -= runs;
    if (memory.runs == 0) --count_;
  }

 private:
  static constexpr int kCapacity = 8;

  Upcoming queue_[kCapacity];  // The last is the most urgent.
  int count_ = 0;
};

/// Working memory for a matrix. Its rows hold whole vectors, and are spaced so as to spread over the cache.
template <class T>
class Block {
 public:
  Block(int64_t rows, int64_t columns)
      : stride_((divide_up(columns, kLine) | (columns > kPanelWidth<T> ? 1 : 0)) * kLine), memory_(rows * stride_) {}

  int64_t stride() const { return stride_; }
  T* row(int64_t index) const { return memory_.data() + index * stride_; }
  InputMatrix matrix(int64_t first_row = 0, int64_t first_column = 0) const {
    return {row(first_row) + first_column, stride_, 1};
  }

  void clear(int64_t rows) const { std::memset(row(0), 0, rows * stride_ * sizeof(T)); }
  void load(DType dtype, const InputMatrix& source, int64_t rows, int64_t columns, int64_t first_row = 0) const {
    gemm_kernels(dtype).pack(row(first_row), stride_, source, rows, columns);
  }
  void store(DType dtype, const OutputMatrix& target, int64_t rows, int64_t columns, int64_t first_row = 0) const {
    gemm_kernels(dtype).finish({.m = rows, .n = columns, .c = target}, matrix(first_row), 1);
  }

 private:
  static constexpr int64_t kLine = 64 / sizeof(T);

  int64_t stride_;
  Scratch<T> memory_;
};

/// c = a @ b, or c += a @ b, where the rows of b and c hold whole vectors.
template <class T>
void multiply(const InputMatrix& a, const InputMatrix& b, T* c, int64_t c_stride, int64_t rows, int64_t depth,
              int64_t columns, bool accumulates) {
  for (int64_t column = 0; column < columns; column += kPanelWidth<T>) {
    const Tile<T> tile{depth,
                       static_cast<const T*>(a.data),
                       a.row_stride,
                       a.column_stride,
                       static_cast<const T*>(b.data) + column,
                       b.row_stride,
                       c + column,
                       c_stride,
                       accumulates ? c + column : nullptr,
                       c_stride};
    multiply_panel(tile, rows, divide_up(at_most(columns - column, kPanelWidth<T>), Vec<T>::size));
  }
}

/// Up to a panel's width of one head's queries, against up to kKeyBlock keys.
struct Patch {
  int64_t batch;
  int64_t head;
  int64_t first_query;
  int64_t queries;
  int64_t first_key;
  int64_t keys;
};

/// How many keys, from the first, the queries before `end` see.
inline int64_t visible_keys(const Attention& attention, int64_t end) {
  return attention.is_causal ? at_most(end, attention.keys) : attention.keys;
}

/// The scaled and masked scores, with a row for each key. `queries` has a column for each query.
template <class T>
void compute_scores(const Attention& attention, const Patch& patch, const InputMatrix& keys, const InputMatrix& queries,
                    T* scores, int64_t stride) {
  using V = Vec<T>;
  Tile<T> tile{attention.width,
               static_cast<const T*>(keys.data),
               keys.row_stride,
               1,
               static_cast<const T*>(queries.data),
               queries.row_stride,
               scores,
               stride};
  tile.alpha = static_cast<T>(attention.scale);
  if (const Heads& mask = attention.mask; mask.data != nullptr) {
    const InputMatrix source = mask.at(patch.batch, patch.head, patch.first_query, patch.first_key).transposed();
    if (source.column_stride == 0 && itemsize(mask.dtype) == sizeof(T)) {
      tile.addend = static_cast<const T*>(source.data);
      tile.addend_row_stride = source.row_stride;
      tile.addend_column_stride = 0;
    } else {
      kernels_for(mask).pack(scores, stride, source, patch.keys, patch.queries);
      tile.addend = scores;
      tile.addend_row_stride = stride;
    }
  }
  multiply_panel(tile, patch.keys, divide_up(patch.queries, V::size));

  for (int64_t key = patch.keys - 1; attention.is_causal && key >= 0; --key) {
    const int64_t hidden = at_most(patch.first_key + key - patch.first_query, patch.queries);
    if (hidden <= 0) break;
    for (int64_t lane = 0; lane < hidden; lane += V::size) {
      T* score = scores + key * stride + lane;
      select(V::iota() < hidden - lane, -math::kInfinity, V::load(score)).store(score);
    }
  }
}

/// About what a query costs, in the thread pool's terms.
inline int64_t query_cost(const Attention& a) { return a.keys * (a.width + a.value_width) / 4; }

}  // namespace rush::cpu::RUSH_ISA
