#include "rush/cpu/winograd_kernels.h"

#include "rush/cpu/kernels_simd/gemm_tiles.h"

namespace rush::cpu::RUSH_ISA {
namespace {

using V = Vec<float>;

template <int kSize>
struct Line {
  V at[kSize];
};

// Each rule maps a line of kFrom cells to one of kTo. The last two are the transposes of the two before.

struct SpreadInputs {
  static constexpr bool kHasPixels = true;
  static constexpr int kFrom = 4;
  static constexpr int kTo = 4;
  static Line<4> apply(const V* d) { return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]}; }
};

struct SpreadFilters {
  static constexpr bool kHasPixels = false;
  static constexpr int kFrom = 3;
  static constexpr int kTo = 4;
  static Line<4> apply(const V* g) { return {g[0], (g[0] + g[2] + g[1]) * 0.5, (g[0] + g[2] - g[1]) * 0.5, g[2]}; }
};

struct GatherOutputs {
  static constexpr bool kHasPixels = true;
  static constexpr int kFrom = 4;
  static constexpr int kTo = 2;
  static Line<2> apply(const V* m) { return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; }
};

struct GatherFilters {
  static constexpr bool kHasPixels = false;
  static constexpr int kFrom = 4;
  static constexpr int kTo = 3;
  static Line<3> apply(const V* u) {
    return {u[0] + (u[1] + u[2]) * 0.5, (u[1] - u[2]) * 0.5, (u[1] + u[2]) * 0.5 + u[3]};
  }
};

struct SpreadGradients {
  static constexpr bool kHasPixels = true;
  static constexpr int kFrom = 2;
  static constexpr int kTo = 4;
  static Line<4> apply(const V* y) { return {y[0], y[0] + y[1], y[0] - y[1], -y[1]}; }
};

/// The cells of one square.
template <int kSize, bool kIsListed>
class Cells {
 public:
  Cells(const Squares& squares, int64_t index)
      : data_(squares.data + (kIsListed ? 0 : index * squares.stride)),
        cells_(squares.cells),
        places_(squares.places + (kIsListed ? index * kSize * kSize : 0)),
        offset_(squares.offset) {}

  float* at(int row, int column, int64_t channel) const {
    if constexpr (kIsListed) return places_[row * kSize + column] + (offset_ + channel);
    return (data_ + channel) + cells_[row * kSize + column];
  }

 private:
  float* data_;
  const int64_t* cells_;
  float* const* places_;
  int64_t offset_;
};

/// Applies the rule to the rows of each square, and then to its columns.
template <class Rule>
bool transform(const Squares& target, const Squares& source, int64_t squares, int64_t channels, const float* bias) {
  constexpr int kFrom = Rule::kFrom;
  constexpr int kTo = Rule::kTo;
  constexpr bool kIsFinal = kTo < kFrom;
  V total = 0;
  for (int64_t square = 0; square < squares; ++square) {
    const Cells<kFrom, Rule::kHasPixels && !kIsFinal> from(source, square);
    const Cells<kTo, Rule::kHasPixels && kIsFinal> to(target, square);
    for (int64_t channel = 0; channel < channels; channel += V::size) {
      V columns[kTo][kFrom];
      RUSH_UNROLLED_FOR (int i = 0; i < kFrom; ++i) {
        V row[kFrom];
        RUSH_UNROLLED_FOR (int j = 0; j < kFrom; ++j) row[j] = V::load(from.at(i, j, channel));
        const Line<kTo> line = Rule::apply(row);
        RUSH_UNROLLED_FOR (int j = 0; j < kTo; ++j) columns[j][i] = line.at[j];
      }
      const V offset = kIsFinal && bias != nullptr ? V::load(bias + channel) : 0;
      V sum = 0;
      RUSH_UNROLLED_FOR (int j = 0; j < kTo; ++j) {
        const Line<kTo> line = Rule::apply(columns[j]);
        RUSH_UNROLLED_FOR (int i = 0; i < kTo; ++i) {
          if constexpr (kIsFinal) sum += line.at[i];
          (kIsFinal ? line.at[i] + offset : line.at[i]).store(to.at(i, j, channel));
        }
      }
      if constexpr (kIsFinal) total += sum * 0;
    }
  }
  return !any(isnan(total));
}

void multiply_panels(const Gemm& product) {
  const int64_t width = product.b.row_stride;
  Tile<float> tile{.depth = product.k,
                   .a_row_stride = product.a.row_stride,
                   .a_column_stride = product.a.column_stride,
                   .b_row_stride = width,
                   .c_row_stride = product.c.row_stride,
                   .addend_row_stride = product.c.row_stride};
  // The strips of one panel share the fetching of the next.
  const int64_t fetches = divide_up(product.m, kTileRows) * fetches_in_tile(product.k);
  tile.fetch_step =
      fetches > 0 ? at_most(divide_up(product.k * width * int64_t{sizeof(float)}, fetches), kCacheLine) : 0;
  for (int64_t batch = 0; batch < product.batches; ++batch) {
    tile.a = static_cast<const float*>(product.a.data) + batch * product.a.batch_stride;
    for (int64_t column = 0; column < product.n; column += width) {
      const float* panels = static_cast<const float*>(product.b.data) + batch * product.b.batch_stride;
      tile.b = panels + column * product.k;
      tile.c = static_cast<float*>(product.c.data) + batch * product.c.batch_stride + column;
      if (product.addend.data != nullptr) tile.addend = tile.c;
      tile.fetch = reinterpret_cast<const char*>(column + width < product.n ? tile.b + width * product.k
                                                                            : panels + product.b.batch_stride);
      multiply_panel(tile, product.m, at_most(product.n - column, width) / V::size);
    }
  }
}

}  // namespace

const WinogradKernels& winograd_kernels() {
  static constexpr WinogradKernels kKernels{
      kPanelWidth<float>,       transform<SpreadFilters>, transform<SpreadInputs>, transform<SpreadGradients>,
      transform<GatherOutputs>, transform<GatherFilters>, multiply_panels};
  return kKernels;
}

}  // namespace rush::cpu::RUSH_ISA
