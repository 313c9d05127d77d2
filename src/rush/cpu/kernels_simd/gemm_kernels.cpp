#include "rush/cpu/gemm_kernels.h"

#include <cstring>

#include "rush/cpu/kernels_simd/gemm_tiles.h"

namespace rush::cpu::RUSH_ISA {
namespace {

// S is a type as stored, and T the type that it is computed in.
template <class S>
using Compute = std::conditional_t<HalfType<S>, float, S>;
template <class S>
using VecFor = Vec<Compute<S>>;

template <class S>
RUSH_SIMD_INLINE Compute<S> read(const S* source) {
  return native::load<S>(source);
}

template <class S>
[[gnu::noinline]] VecFor<S> gather(const S* source, int64_t stride, int64_t count) {
  Compute<S> lanes[VecFor<S>::size] = {};
  for (int64_t lane = 0; lane < count; ++lane) lanes[lane] = read(source + lane * stride);
  return VecFor<S>::load(lanes);
}

template <class S>
[[gnu::noinline]] void scatter(VecFor<S> value, S* target, int64_t stride, int64_t count) {
  S lanes[VecFor<S>::size];
  value.store(lanes);
  for (int64_t lane = 0; lane < count; ++lane) std::memcpy(target + lane * stride, lanes + lane, sizeof(S));
}

/// The first `count` elements or a whole vector, whichever is less. Other lanes are zero.
template <class S>
RUSH_SIMD_INLINE VecFor<S> load_some(const S* source, int64_t stride, int64_t count) {
  using V = VecFor<S>;
  if (stride != 1) return gather(source, stride, at_most(count, V::size));
  return count >= V::size ? V::load(source) : V::load(source, count);
}

// Packing

template <class S>
void pack_by_rows(Compute<S>* panels, int64_t width, const S* source, int64_t row_stride, int64_t column_stride,
                  int64_t rows, int64_t columns) {
  using V = VecFor<S>;
  if (column_stride == 1 && columns <= width && columns % V::size == 0) {
    for (; rows > 0; --rows, source += row_stride, panels += width) {
      for (int64_t j = 0; j < columns; j += V::size) V::load(source + j).store(panels + j);
    }
    return;
  }
  // A few rows at a time keep both the reads and the writes in long runs.
  constexpr int64_t kBand = 8;
  for (int64_t band = 0; band < rows; band += kBand) {
    const int64_t band_end = at_most(band + kBand, rows);
    for (int64_t first = 0; first < columns; first += width) {
      const int64_t count = at_most(columns - first, width);
      if (column_stride == 1 && count == kPanelWidth<Compute<S>>) {
        for (int64_t row = band; row < band_end; ++row) {
          RUSH_UNROLLED_FOR (int64_t j = 0; j < kPanelWidth<Compute<S>>; j += V::size) {
            V::load(source + row * row_stride + first + j).store(panels + first * rows + row * width + j);
          }
        }
        continue;
      }
      const int64_t whole = column_stride == 1 ? count - count % V::size : 0;
      for (int64_t row = band; row < band_end; ++row) {
        const S* from = source + row * row_stride + first * column_stride;
        Compute<S>* to = panels + first * rows + row * width;
        int64_t j = 0;
        for (; j < whole; j += V::size) V::load(from + j).store(to + j);
        for (; j < count; j += V::size) load_some(from + j * column_stride, column_stride, count - j).store(to + j);
      }
    }
  }
}

/// Fills one vector of each row from up to a vector's worth of packed columns.
template <class S>
void pack_by_columns(Compute<S>* target, int64_t width, const S* source, int64_t column_stride, int64_t rows,
                     int64_t columns) {
  using V = VecFor<S>;
  int64_t row = 0;
  for (; columns >= V::size && row + V::size <= rows; row += V::size) {
    V square[V::size];
    RUSH_UNROLLED_FOR (int j = 0; j < V::size; ++j) square[j] = V::load(source + j * column_stride + row);
    transpose(square);
    RUSH_UNROLLED_FOR (int i = 0; i < V::size; ++i) square[i].store(target + (row + i) * width);
  }
  for (; row < rows; row += V::size) {
    const int64_t count = at_most(rows - row, V::size);
    V square[V::size];
    RUSH_UNROLLED_FOR (int j = 0; j < V::size; ++j) {
      square[j] = j < columns ? V::load(source + j * column_stride + row, count) : V(0);
    }
    transpose(square);
    RUSH_UNROLLED_FOR (int i = 0; i < V::size; ++i) {
      if (i < count) square[i].store(target + (row + i) * width);
    }
  }
}

template <class S>
void pack(void* panels, int64_t width, const InputMatrix& matrix, int64_t rows, int64_t columns) {
  auto* target = static_cast<Compute<S>*>(panels);
  const auto* source = static_cast<const S*>(matrix.data);
  const int64_t stride = matrix.column_stride;
  if (stride == 1 || matrix.row_stride != 1) {
    return pack_by_rows(target, width, source, matrix.row_stride, stride, rows, columns);
  }
  for (int64_t first = 0; first < columns; first += width, target += width * rows) {
    // A wide panel is filled a band at a time, so that its lines stay in the cache until they are full.
    const int64_t band = width > kPanelWidth<Compute<S>> ? 128 : rows;
    const int64_t end = at_most(first + width, columns);
    for (int64_t row = 0; row < rows; row += band) {
      for (int64_t j = first; j < end; j += VecFor<S>::size) {
        pack_by_columns(target + row * width + (j - first), width, source + j * stride + row, stride,
                        at_most(band, rows - row), columns - j);
      }
    }
  }
}

// Packing for the bfloat16 instructions. See Note [Pairs of bfloat16].

#if RUSH_VECTOR_BYTES == 64
using Pairs = Vec<float>;

/// The pairs from the first `count` elements of a packed column.
RUSH_SIMD_INLINE Pairs pairs_down(const BFloat16* source, int64_t count) {
  if (count >= int64_t{2} * Pairs::size) return native::load<Pairs::Native>(source);
  Pairs::Native pairs{};
  if (count > 0) native::copy_short<kVectorBytes / 2, 2>(&pairs, source, 2 * count);
  return pairs;
}

/// The pairs from the first two of `rows` rows, for `count` columns.
RUSH_SIMD_INLINE Pairs pairs_across(const BFloat16* source, const InputMatrix& matrix, int64_t rows, int64_t count) {
  const Pairs low = rows > 0 ? load_some(source, matrix.column_stride, count) : 0;
  const Pairs high = rows > 1 ? load_some(source + matrix.row_stride, matrix.column_stride, count) : 0;
  return Pairs::from_bits((low.bits() >> 16) | high.bits());
}

/// Pairs up the rows of a matrix, a square of pairs at a time. The target has panels, or a row for each column.
template <bool kMakesPanels>
void pack_pairs(void* target, int64_t width, const InputMatrix& matrix, int64_t rows, int64_t columns) {
  constexpr int64_t kSize = Pairs::size;
  const int64_t pairs = divide_up(rows, 2);
  const bool reads_down = matrix.row_stride == 1;
  for (int64_t column = 0; column < columns; column += kSize) {
    float* const origin = static_cast<float*>(target) +
                          (kMakesPanels ? (column - column % width) * pairs + column % width : column * width);
    for (int64_t pair = 0; pair < pairs; pair += kSize) {
      const auto* source =
          static_cast<const BFloat16*>(matrix.data) + 2 * pair * matrix.row_stride + column * matrix.column_stride;
      Pairs square[kSize];
      for (int64_t i = 0; i < kSize; ++i) {
        square[i] =
            reads_down
                ? pairs_down(source + i * matrix.column_stride, column + i < columns ? rows - 2 * pair : 0)
                : pairs_across(source + 2 * i * matrix.row_stride, matrix, rows - 2 * (pair + i), columns - column);
      }
      if (reads_down == kMakesPanels) transpose(square);
      const int64_t lines = at_most(kMakesPanels ? pairs - pair : columns - column, kSize);
      for (int64_t i = 0; i < lines; ++i) square[i].store(origin + i * width + pair * (kMakesPanels ? width : 1));
    }
  }
}

void pack_rows_of_pairs(void* target, int64_t width, const InputMatrix& matrix, int64_t rows, int64_t columns) {
  pack_pairs<false>(target, width, matrix.transposed(), columns, rows);  // NOLINT(readability-suspicious-call-argument)
}

constexpr PairKernels kPairKernels{pack_rows_of_pairs, pack_pairs<true>, multiply_packed<float, true>};
#endif

// Finishing sums, for any layout

template <class S>
RUSH_SIMD_INLINE void finish_vector(const Gemm& product, VecFor<S> sum, int64_t batch, int64_t row, int64_t column) {
  using V = VecFor<S>;
  const auto address = [&](auto* data, const auto& matrix) {
    return data + batch * matrix.batch_stride + row * matrix.row_stride + column * matrix.column_stride;
  };
  const int64_t count = at_most(product.n - column, V::size);
  sum *= product.alpha;
  if (const InputMatrix& addend = product.addend; addend.data != nullptr && product.beta != 0) {
    const S* source = address(static_cast<const S*>(addend.data), addend);
    const V values = addend.column_stride == 0 ? V(read(source)) : load_some(source, addend.column_stride, count);
    sum = fma(V(product.beta), values, sum);
  }
  if (product.activation == Activation::Relu) sum = fast_max(V(0), sum);
  S* target = address(static_cast<S*>(product.c.data), product.c);
  if (product.c.column_stride != 1) {
    scatter(sum, target, product.c.column_stride, count);
  } else if (count >= V::size) {
    sum.store(target);
  } else {
    sum.store(target, count);
  }
}

template <class S>
void finish(const Gemm& shared_product, const InputMatrix& sums, int64_t parts) {
  using V = VecFor<S>;
  const Gemm product = shared_product;  // A copy cannot be changed by the stores, so it stays in registers.
  const bool only_converts = parts == 1 && product.alpha == 1 && product.addend.data == nullptr &&
                             product.activation == Activation::None && product.c.column_stride == 1;
  const int64_t copied = only_converts ? product.n - product.n % V::size : 0;
  for (int64_t row = 0; row < product.m; ++row) {
    S* target = static_cast<S*>(product.c.data) + row * product.c.row_stride;
    const Compute<S>* source = static_cast<const Compute<S>*>(sums.data) + row * sums.row_stride;
    for (int64_t column = 0; column < copied; column += V::size) V::load(source + column).store(target + column);
    for (int64_t column = copied; column < product.n; column += V::size) {
      V sum = V::load(source + column);
      for (int64_t part = 1; part < parts; ++part) sum += V::load(source + part * sums.batch_stride + column);
      finish_vector<S>(product, sum, 0, row, column);
    }
  }
}

// Products with few rows, which read b once and where it lies

// Note [Streams]
// These wait for memory, so the lines of b that are read together are taken from far apart. Each is then the head of
// one long run, which the processor fetches ahead by itself. Four neighbouring columns of 768 floats were read at
// 10.6 GB/s by a Zen 3 core, and four that lay a quarter of the matrix apart at 16.5.
template <class S>
constexpr int64_t kStreamLead = (kVectorBytes == 64 ? 16 : 4) * kCacheLine / sizeof(S);

/// Adds each vector's lanes to one of four totals.
template <class T>
RUSH_SIMD_INLINE void add_lane_sums(T* totals, int64_t spacing, const Vec<T> (&sums)[kDotColumns]) {
  using V = Vec<T>;
  using shuffles::apply;
  using shuffles::SwapLanes;
  using shuffles::ZipBlocks;
  const auto pair = [](V x, V y) { return apply<ZipBlocks<1, 0>>(x, y) + apply<ZipBlocks<1, 1>>(x, y); };
  const V low = pair(sums[0], sums[1]);
  const V high = pair(sums[2], sums[3]);
  if constexpr (V::size == 2) {
    RUSH_UNROLLED_FOR (int j = 0; j < kDotColumns; ++j) totals[j * spacing] += (j < 2 ? low : high)[j % 2];
  } else {
    V all = apply<ZipBlocks<2, 0>>(low, high) + apply<ZipBlocks<2, 1>>(low, high);
    if constexpr (V::size > 8) all += apply<SwapLanes<8>>(all, all);
    if constexpr (V::size > 4) all += apply<SwapLanes<4>>(all, all);
    RUSH_UNROLLED_FOR (int j = 0; j < kDotColumns; ++j) totals[j * spacing] += all[j];
  }
}

constexpr int kDotRows = kTileVectors == 4 ? 4 : 3;

template <class S, int kRows>
void add_dot_tile(const ThinProduct& product, const Compute<S>* a, const S* b, Compute<S>* totals) {
  using V = VecFor<S>;
  const int64_t a_stride = product.a.row_stride;
  const int64_t spacing = product.n / kDotColumns;
  const int64_t b_stride = spacing * product.b.column_stride;
  V sums[kRows][kDotColumns];
  RUSH_UNROLLED_FOR (int i = 0; i < kRows; ++i) {
    RUSH_UNROLLED_FOR (int j = 0; j < kDotColumns; ++j) sums[i][j] = 0;
  }
  const auto add = [&](auto load) __attribute__((always_inline)) {
    V rows[kRows];
    RUSH_UNROLLED_FOR (int i = 0; i < kRows; ++i) rows[i] = load(a + i * a_stride);
    RUSH_UNROLLED_FOR (int j = 0; j < kDotColumns; ++j) {
      const V column = load(b + j * b_stride);
      RUSH_UNROLLED_FOR (int i = 0; i < kRows; ++i) sums[i][j] = fma(rows[i], column, sums[i][j]);
    }
  };
  int64_t left = product.k;
  for (; left >= V::size; left -= V::size, a += V::size, b += V::size) {
    RUSH_UNROLLED_FOR (int j = 0; j < kDotColumns; ++j) __builtin_prefetch(b + j * b_stride + kStreamLead<S>);
    add([](const auto* source) { return V::load(source); });
  }
  if (left > 0) add([left](const auto* source) { return V::load(source, left); });
  RUSH_UNROLLED_FOR (int i = 0; i < kRows; ++i) add_lane_sums(totals + i * product.sums.row_stride, spacing, sums[i]);
}

template <class S>
Compute<S> dot(const Compute<S>* a, const S* b, int64_t count) {
  using V = VecFor<S>;
  V sums[4] = {0, 0, 0, 0};
  int64_t p = 0;
  for (; p + 4 * V::size <= count; p += 4 * V::size) {
    RUSH_UNROLLED_FOR (int j = 0; j < 4; ++j) {
      sums[j] = fma(V::load(a + p + j * V::size), V::load(b + p + j * V::size), sums[j]);
    }
  }
  for (; p < count; p += V::size)
    sums[0] = fma(load_some(a + p, 1, count - p), load_some(b + p, 1, count - p), sums[0]);
  return horizontal_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

template <class S>
void add_dot_products(const ThinProduct& product) {
  using T = Compute<S>;
  static constexpr decltype(&add_dot_tile<S, 1>) kTiles[] = {add_dot_tile<S, 1>, add_dot_tile<S, 2>, add_dot_tile<S, 3>,
                                                             add_dot_tile<S, kDotRows>};
  const auto* a = static_cast<const T*>(product.a.data);
  const auto* b = static_cast<const S*>(product.b.data);
  auto* sums = static_cast<T*>(product.sums.data);
  const int64_t b_stride = product.b.column_stride;
  for (int64_t column = 0; column < product.n / kDotColumns; ++column) {
    for (int64_t row = 0, rows = 0; row < product.m; row += rows) {
      rows = strip_height(product.m - row, kDotRows);
      kTiles[rows - 1](product, a + row * product.a.row_stride, b + column * b_stride,
                       sums + row * product.sums.row_stride + column);
    }
  }
  for (int64_t column = product.n - product.n % kDotColumns; column < product.n; ++column) {
    for (int64_t row = 0; row < product.m; ++row) {
      sums[row * product.sums.row_stride + column] +=
          dot(a + row * product.a.row_stride, b + column * b_stride, product.k);
    }
  }
}

template <int kRows, int kVectors, class S>
RUSH_SIMD_INLINE void add_outer_product(VecFor<S> (&sums)[kRows][kVectors], const Compute<S>* a, int64_t a_row_stride,
                                        const S* b) {
  using V = VecFor<S>;
  V row[kVectors];
  RUSH_UNROLLED_FOR (int j = 0; j < kVectors; ++j) row[j] = V::load(b + j * V::size);
  RUSH_UNROLLED_FOR (int i = 0; i < kRows; ++i) {
    const V factor = read(a + i * a_row_stride);
    RUSH_UNROLLED_FOR (int j = 0; j < kVectors; ++j) sums[i][j] = fma(factor, row[j], sums[i][j]);
  }
}

/// Sweeps along `depth` rows of b that are `spacing` apart, for `columns` that are a multiple of the panel's width.
template <class S, int kRows>
void add_scaled_band(const ThinProduct& product, const Compute<S>* a, const S* b, Compute<S>* totals, int64_t depth,
                     int64_t spacing, int64_t columns, int64_t ahead) {
  using V = VecFor<S>;
  const int64_t a_stride = product.a.row_stride;
  const int64_t b_stride = spacing * product.b.row_stride;
  const int64_t totals_stride = product.sums.row_stride;
  for (int64_t column = 0; column < columns; column += kPanelWidth<Compute<S>>) {
    V sums[kRows][kTileVectors];
    RUSH_UNROLLED_FOR (int i = 0; i < kRows; ++i) {
      RUSH_UNROLLED_FOR (int j = 0; j < kTileVectors; ++j) sums[i][j] = 0;
    }
    const S* row = b + column;
    for (int64_t p = 0; p < depth; ++p, row += b_stride) {
      RUSH_UNROLLED_FOR (int64_t j = 0; j < kPanelWidth<Compute<S>>; j += kCacheLine / sizeof(S)) {
        __builtin_prefetch(row + ahead + j);
      }
      add_outer_product(sums, a + p * spacing, a_stride, row);
    }
    RUSH_UNROLLED_FOR (int i = 0; i < kRows; ++i) {
      RUSH_UNROLLED_FOR (int j = 0; j < kTileVectors; ++j) {
        Compute<S>* total = totals + i * totals_stride + column + j * V::size;
        (V::load(total) + sums[i][j]).store(total);
      }
    }
  }
}

template <class S>
void add_scaled_rows(const ThinProduct& product) {
  using T = Compute<S>;
  using V = Vec<T>;
  static constexpr decltype(&add_scaled_band<S, 1>) kBands[kTileRows] = {add_scaled_band<S, 1>, add_scaled_band<S, 2>,
                                                                         add_scaled_band<S, 3>, add_scaled_band<S, 4>,
                                                                         add_scaled_band<S, 5>, add_scaled_band<S, 6>};
  const int64_t b_stride = product.b.row_stride;
  // Each band is a pass over the sums. Several rows of those need more rows in a band than make good streams, so
  // then a band's rows are neighbours, and the next band is fetched meanwhile.
  const bool is_narrow = b_stride <= 4 * kPanelWidth<T>;
  const bool streams = product.m == 1;
  const int64_t height = streams ? (is_narrow ? 8 : 4) : (is_narrow ? 32 : 8);
  const int64_t bands = divide_up(product.k, height);
  const int64_t spacing = streams ? bands : 1;
  const int64_t ahead = streams ? kStreamLead<S> : height * b_stride;
  const int64_t whole = product.n - product.n % kPanelWidth<T>;
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t first = streams ? band : band * height;
    const int64_t depth = streams ? divide_up(product.k - first, spacing) : at_most(product.k - first, height);
    const T* a = static_cast<const T*>(product.a.data) + first;
    const S* b = static_cast<const S*>(product.b.data) + first * b_stride;
    auto* sums = static_cast<T*>(product.sums.data);
    for (int64_t row = 0, rows = 0; row < product.m; row += rows) {
      rows = strip_height(product.m - row, kTileRows);
      kBands[rows - 1](product, a + row * product.a.row_stride, b, sums + row * product.sums.row_stride, depth, spacing,
                       whole, ahead);
    }
    for (int64_t column = whole; column < product.n; column += V::size) {
      for (int64_t row = 0; row < product.m; ++row) {
        V sum = 0;
        for (int64_t p = 0; p < depth * spacing; p += spacing) {
          const V factor = read(a + row * product.a.row_stride + p);
          sum = fma(factor, load_some(b + p * b_stride + column, 1, product.n - column), sum);
        }
        T* total = sums + row * product.sums.row_stride + column;
        (V::load(total) + sum).store(total);
      }
    }
  }
}

template <class S>
void multiply_small(const Gemm& product, int64_t first_batch, int64_t end_batch) {
  using V = VecFor<S>;
  const InputMatrix& a = product.a;
  const InputMatrix& b = product.b;
  V panel[kMostSmallDepth];
  for (int64_t batch = first_batch; batch < end_batch; ++batch) {
    for (int64_t column = 0; column < product.n; column += V::size) {
      const S* source = static_cast<const S*>(b.data) + batch * b.batch_stride + column * b.column_stride;
      const int64_t columns = product.n - column;
      if (b.column_stride != 1 && b.row_stride == 1) {
        pack_by_columns(reinterpret_cast<Compute<S>*>(panel), V::size, source, b.column_stride, product.k, columns);
      } else {
        for (int64_t p = 0; p < product.k; ++p)
          panel[p] = load_some(source + p * b.row_stride, b.column_stride, columns);
      }
      for (int64_t row = 0; row < product.m; ++row) {
        const S* factors = static_cast<const S*>(a.data) + batch * a.batch_stride + row * a.row_stride;
        V sum = 0;
        for (int64_t p = 0; p < product.k; ++p) sum = fma(V(read(factors + p * a.column_stride)), panel[p], sum);
        finish_vector<S>(product, sum, batch, row, column);
      }
    }
  }
}

template <class S>
constexpr GemmKernels kKernels = {.lanes = VecFor<S>::size,
                                  .panel_width = kPanelWidth<Compute<S>>,
                                  .pack = pack<S>,
                                  .multiply_packed = multiply_packed<Compute<S>>,
                                  .add_dot_products = add_dot_products<S>,
                                  .add_scaled_rows = add_scaled_rows<S>,
                                  .finish = finish<S>,
                                  .multiply_small = multiply_small<S>};

}  // namespace

const PairKernels* pair_kernels() {
#if RUSH_VECTOR_BYTES == 64
  return has_fast_bfloat16() ? &kPairKernels : nullptr;
#else
  return nullptr;
#endif
}

const GemmKernels& gemm_kernels(DType dtype) {
  switch (dtype) {
    case DType::Float16: return kKernels<Float16>;
    case DType::BFloat16: return kKernels<BFloat16>;
    case DType::Float32: return kKernels<float>;
    case DType::Float64: return kKernels<double>;
    default: fail_for_dtype("gemm", dtype);
  }
}

}  // namespace rush::cpu::RUSH_ISA
