#include "rush/cpu/kernels_simd/gemm_tiles.h"

#include <utility>

namespace rush::cpu::RUSH_ISA {
namespace {

/// sum += a * b. On x86 the instruction is spelled out: g++ would otherwise pass the sums from register to register in
/// an unrolled loop, and spill some on the way.
template <bool kPairs, class T>
RUSH_SIMD_INLINE void accumulate(Vec<T>& sum, Vec<T> a, Vec<T> b) {
#if defined(RUSH_SIMD_AVX512) || defined(RUSH_SIMD_AVX2)
  if constexpr (kPairs) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.lanes) : "v"(a.lanes), "v"(b.lanes));
  } else if constexpr (native::kIsFloat<T>) {
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum.lanes) : "v"(a.lanes), "v"(b.lanes));
  } else {
    asm("vfmadd231pd %2, %1, %0" : "+v"(sum.lanes) : "v"(a.lanes), "v"(b.lanes));
  }
#else
  if constexpr (kPairs) {
    sum = fma(Vec<T>::from_bits(a.bits() & 0xffff0000U), Vec<T>::from_bits(b.bits() & 0xffff0000U), sum);
    sum = fma(Vec<T>::from_bits(a.bits() << 16), Vec<T>::from_bits(b.bits() << 16), sum);
  } else {
    sum = fma(a, b, sum);
  }
#endif
}

/// An element, at any alignment, in every lane. A pair keeps its bits, even those that would be a signalling NaN.
template <bool kPairs, class T>
RUSH_SIMD_INLINE Vec<T> broadcast(const T* source) {
  if constexpr (kPairs) return Vec<T>::from_bits(typename Vec<T>::Bits{} + native::load<uint32_t>(source));
  return native::load<T>(source);
}

template <class T, bool kPairs, int kRows, int kVectors>
void multiply_tile(const Tile<T>& tile) {
  using V = Vec<T>;
  V sums[kRows][kVectors];
  RUSH_UNROLLED_FOR (int i = 0; i < kRows; ++i) {
    RUSH_UNROLLED_FOR (int j = 0; j < kVectors; ++j) sums[i][j] = 0;
  }
  const T* b = tile.b;
  const char* fetch = tile.fetch != nullptr ? tile.fetch : reinterpret_cast<const char*>(b);
  const void* const* starts = tile.runs.starts;
  int64_t skipped = tile.runs.skipped;
  for (int64_t left = tile.depth; left > 0; skipped = 0) {
    const T* rows[kRows];
    int64_t depth = left;
    if (starts == nullptr) {
      RUSH_UNROLLED_FOR (int i = 0; i < kRows; ++i) rows[i] = tile.a + i * tile.a_row_stride;
    } else {
      RUSH_UNROLLED_FOR (int i = 0; i < kRows; ++i) rows[i] = static_cast<const T*>(starts[i]);
      depth = at_most(left, tile.runs.run_length - skipped);
      starts += tile.runs.stride;
    }
    left -= depth;
    int64_t place = skipped;
    const auto step = [&]() __attribute__((always_inline)) {
      V row[kVectors];
      RUSH_UNROLLED_FOR (int j = 0; j < kVectors; ++j) row[j] = V::load(b + j * V::size);
      RUSH_UNROLLED_FOR (int i = 0; i < kRows; ++i) {
        const V factor = broadcast<kPairs>(rows[i] + place);
        RUSH_UNROLLED_FOR (int j = 0; j < kVectors; ++j) accumulate<kPairs>(sums[i][j], factor, row[j]);
      }
      place += tile.a_column_stride;
      b += tile.b_row_stride;
      // Otherwise the compiler keeps a pointer for each row and unrolled step, and runs out of registers.
      asm("" : "+r"(place), "+r"(b));
    };
    for (; depth >= kUnrolledSteps; depth -= kUnrolledSteps) {
      RUSH_UNROLLED_FOR (int i = 0; i < kUnrolledSteps; ++i) {
        if (i * kFetchesPerUnrolled % kUnrolledSteps == 0) {
          __builtin_prefetch(fetch, 0, 2);
          fetch += tile.fetch_step;
        }
        step();
      }
    }
    for (; depth > 0; --depth) step();
  }

  const V alpha = tile.alpha;
  const V beta = tile.beta;
  const T* addend = tile.addend;
  const int64_t addend_stride = tile.addend_row_stride;
  const bool addend_is_column = tile.addend_column_stride == 0;
  const bool relu = tile.activation == Activation::Relu;
  T* c = tile.c;
  const int64_t c_stride = tile.c_row_stride;
  RUSH_UNROLLED_FOR (int i = 0; i < kRows; ++i) {
    V* row = sums[i];
    RUSH_UNROLLED_FOR (int j = 0; j < kVectors; ++j) row[j] *= alpha;
    if (addend != nullptr) {
      if (addend_is_column) {
        RUSH_UNROLLED_FOR (int j = 0; j < kVectors; ++j) row[j] = fma(beta, broadcast<false>(addend), row[j]);
      } else {
        RUSH_UNROLLED_FOR (int j = 0; j < kVectors; ++j) row[j] = fma(beta, V::load(addend + j * V::size), row[j]);
      }
      addend += addend_stride;
    }
    if (relu) {
      RUSH_UNROLLED_FOR (int j = 0; j < kVectors; ++j) row[j] = fast_max(V(0), row[j]);
    }
    RUSH_UNROLLED_FOR (int j = 0; j < kVectors; ++j) row[j].store(c + i * c_stride + j * V::size);
  }
}

template <class T, bool kPairs, int... kShape>
RUSH_SIMD_INLINE auto tile_function(int64_t shape, std::integer_sequence<int, kShape...> /*shapes*/) {
  static constexpr void (*kFunctions[])(const Tile<T>&) = {
      multiply_tile<T, kPairs, kShape / kTileVectors + 1, kShape % kTileVectors + 1>...};
  return kFunctions[shape];
}

template <bool kPairs, class T>
RUSH_SIMD_INLINE void multiply_tile(const Tile<T>& tile, int64_t rows, int64_t vectors) {
  tile_function<T, kPairs>((rows - 1) * kTileVectors + vectors - 1,
                           std::make_integer_sequence<int, kTileRows * kTileVectors>{})(tile);
}

/// Fetches memory into the second-level cache in equal steps, so that it arrives behind the arithmetic.
class Prefetcher {
 public:
  Prefetcher(const Upcoming& memory, int64_t steps) : memory_(memory) {
    if (memory.runs == 0) return;
    runs_per_step_ = divide_up(memory.runs, steps);
    piece_bytes_ = runs_per_step_ > 1 ? memory.run_bytes : divide_up(memory.run_bytes, steps / memory.runs);
  }

  /// Turns to other memory of the same shape, or of fewer runs.
  void aim(const void* data, int64_t most_runs) {
    memory_.data = static_cast<const char*>(data);
    memory_.runs = at_most(memory_.runs, most_runs);
  }

  /// Fetches one step's share at once.
  RUSH_SIMD_INLINE void step() {
    for (int64_t i = 0; i < runs_per_step_ && memory_.runs > 0; ++i) fetch_piece();
  }

  /// Leaves what it can of the share to a tile, which spreads it out. A burst from main memory would hold up its loads.
  template <class T>
  RUSH_SIMD_INLINE void step(Tile<T>& tile, int64_t fetch_step) {
    for (int64_t i = 1; i < runs_per_step_ && memory_.runs > 0; ++i) fetch_piece();
    tile.fetch_step = memory_.runs > 0 ? fetch_step : 0;
    tile.fetch = memory_.runs > 0 ? take_piece() : nullptr;
  }

  /// The step with which a tile of this depth gets through a piece.
  int64_t fetch_step(int64_t depth) const {
    const int64_t fetches = fetches_in_tile(depth);
    return fetches < 2 ? 0 : at_most(divide_up(piece_bytes_, fetches - 1), kCacheLine);
  }

 private:
  RUSH_SIMD_INLINE const char* take_piece() {
    const char* piece = memory_.data + offset_;
    offset_ += piece_bytes_;
    if (offset_ >= memory_.run_bytes) {
      offset_ = 0;
      memory_.data += memory_.stride_bytes;
      --memory_.runs;
    }
    return piece;
  }

  RUSH_SIMD_INLINE void fetch_piece() {
    const char* piece = take_piece();
    for (int64_t done = 0; done < piece_bytes_; done += kCacheLine) __builtin_prefetch(piece + done, 0, 2);
    __builtin_prefetch(piece + piece_bytes_ - 1, 0, 2);
  }

  Upcoming memory_;
  int64_t runs_per_step_ = 0;
  int64_t piece_bytes_ = 0;
  int64_t offset_ = 0;
};

/// The last columns of a strip, which end inside a vector.
template <bool kPairs, class T>
void multiply_ragged_tile(const Gemm& product, const Tile<T>& tile, int64_t rows, int64_t columns) {
  alignas(kVectorBytes) T sums[kTileRows * kPanelWidth<T>];
  Tile<T> plain = tile;
  plain.c = sums;
  plain.c_row_stride = kPanelWidth<T>;
  plain.addend = nullptr;
  plain.alpha = 1;
  plain.activation = Activation::None;
  multiply_tile<kPairs>(plain, rows, columns / Vec<T>::size + 1);
  Gemm part = product;
  part.m = rows;
  part.n = columns;
  part.c.data = tile.c;
  part.addend.data = tile.addend;
  gemm_kernels(product.dtype).finish(part, {sums, kPanelWidth<T>, 1}, 1);
}

}  // namespace

// A strip of a stays in the first-level cache while the panels stream past it from the second.
template <class T, bool kPairs>
void multiply_packed(const Gemm& product, const RunTable& runs, const Upcoming& upcoming) {
  constexpr int64_t kEpilogueElements = 2048;
  constexpr int64_t kWidth = kPanelWidth<T>;
  constexpr int64_t kSize = sizeof(T);
  const auto* a = static_cast<const T*>(product.a.data);
  const auto* addend = product.beta == 0 ? nullptr : static_cast<const T*>(product.addend.data);
  Tile<T> tile{.depth = product.k,
               .a_row_stride = product.a.row_stride,
               .a_column_stride = product.a.column_stride,
               .b_row_stride = product.b.row_stride,
               .c_row_stride = product.c.row_stride,
               .addend_row_stride = product.addend.row_stride,
               .addend_column_stride = product.addend.column_stride,
               .alpha = static_cast<T>(product.alpha),
               .beta = static_cast<T>(product.beta),
               .activation = product.activation,
               .runs = runs};
  const int64_t panels = divide_up(product.n, kWidth);
  Prefetcher next_block(upcoming, panels * divide_up(product.m, kTileRows));
  const int64_t fetch_step = next_block.fetch_step(product.k);
  const bool fetches_a = runs.starts == nullptr && tile.a_column_stride == 1;
  const Prefetcher any_strip({nullptr, fetches_a ? kTileRows : 0, product.k * kSize, tile.a_row_stride * kSize},
                             panels);

  for (int64_t row = 0, rows = 0, announced = 0; row < product.m; row += rows) {
    rows = strip_height(product.m - row, kTileRows);
    if (runs.starts != nullptr) {
      tile.runs.starts = runs.starts + row;
    } else {
      tile.a = a + row * tile.a_row_stride;
    }
    Prefetcher next_strip = any_strip;
    if (fetches_a) next_strip.aim(tile.a + rows * tile.a_row_stride, product.m - row - rows);
    for (int64_t column = 0; column < product.n; column += kWidth) {
      const int64_t columns = at_most(product.n - column, kWidth);
      tile.b = static_cast<const T*>(product.b.data) + column * product.k;
      tile.c = static_cast<T*>(product.c.data) + row * tile.c_row_stride + column;
      if (addend != nullptr) tile.addend = addend + row * tile.addend_row_stride + column * tile.addend_column_stride;
      for (int64_t i = 0; product.k >= 32 && i < rows; ++i) {
        RUSH_UNROLLED_FOR (int64_t j = kWidth - 1; j >= 0; j -= kCacheLine / kSize) {
          __builtin_prefetch(tile.c + i * tile.c_row_stride + j, 1);
        }
      }
      next_strip.step();
      next_block.step(tile, fetch_step);
      if (columns % Vec<T>::size == 0) {
        multiply_tile<kPairs>(tile, rows, columns / Vec<T>::size);
      } else {
        multiply_ragged_tile<kPairs>(product, tile, rows, columns);
      }
    }
    const int64_t done = row + rows;
    if (product.epilogue != nullptr && (done == product.m || (done - announced) * product.n >= kEpilogueElements)) {
      (*product.epilogue)(announced, done - announced, 0, product.n);
      announced = done;
    }
  }
}

template <class T>
void multiply_panel(Tile<T> tile, int64_t rows, int64_t vectors) {
  while (rows > 0) {
    const int64_t height = strip_height(rows, kTileRows);
    multiply_tile<false>(tile, height, vectors);
    rows -= height;
    tile.a += height * tile.a_row_stride;
    tile.c += height * tile.c_row_stride;
    if (tile.addend != nullptr) tile.addend += height * tile.addend_row_stride;
    tile.fetch += fetches_in_tile(tile.depth) * tile.fetch_step;
  }
}
template void multiply_panel(Tile<float>, int64_t, int64_t);
template void multiply_panel(Tile<double>, int64_t, int64_t);
template void multiply_packed<float>(const Gemm&, const RunTable&, const Upcoming&);
template void multiply_packed<double>(const Gemm&, const RunTable&, const Upcoming&);
#if RUSH_VECTOR_BYTES == 64
template void multiply_packed<float, true>(const Gemm&, const RunTable&, const Upcoming&);
#endif

}  // namespace rush::cpu::RUSH_ISA
