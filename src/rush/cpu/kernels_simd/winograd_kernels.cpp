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
  static constexpr int kFrom = 4;
  static constexpr int kTo = 4;
  static Line<4> apply(const V* d) { return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]}; }
};

struct SpreadFilters {
  static constexpr int kFrom = 3;
  static constexpr int kTo = 4;
  static Line<4> apply(const V* g) { return {g[0], (g[0] + g[2] + g[1]) * 0.5, (g[0] + g[2] - g[1]) * 0.5, g[2]}; }
};

struct GatherOutputs {
  static constexpr int kFrom = 4;
  static constexpr int kTo = 2;
  static Line<2> apply(const V* m) { return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; }
};

struct GatherFilters {
  static constexpr int kFrom = 4;
  static constexpr int kTo = 3;
  static Line<3> apply(const V* u) {
    return {u[0] + (u[1] + u[2]) * 0.5, (u[1] - u[2]) * 0.5, (u[1] + u[2]) * 0.5 + u[3]};
  }
};

struct SpreadGradients {
  static constexpr int kFrom = 2;
  static constexpr int kTo = 4;
  static Line<4> apply(const V* y) { return {y[0], y[0] + y[1], y[0] - y[1], -y[1]}; }
};

/// Applies the rule to the rows of each square, and then to its columns.
template <class Rule>
bool transform(const Squares& target, const Squares& source, int64_t squares, int64_t channels, const float* bias) {
  constexpr int kFrom = Rule::kFrom;
  constexpr int kTo = Rule::kTo;
  constexpr bool kIsFinal = kTo < kFrom;
  const int64_t* const from_cells = source.cells;
  const int64_t* const to_cells = target.cells;
  V total = 0;
  for (int64_t square = 0; square < squares; ++square) {
    const float* from = source.at(square);
    float* to = target.at(square);
    for (int64_t channel = 0; channel < channels; channel += V::size, from += V::size, to += V::size) {
      V columns[kTo][kFrom];
      RUSH_UNROLLED_FOR (int i = 0; i < kFrom; ++i) {
        V row[kFrom];
        RUSH_UNROLLED_FOR (int j = 0; j < kFrom; ++j) row[j] = V::load(from + from_cells[i * kFrom + j]);
        const Line<kTo> line = Rule::apply(row);
        RUSH_UNROLLED_FOR (int j = 0; j < kTo; ++j) columns[j][i] = line.at[j];
      }
      const V offset = kIsFinal && bias != nullptr ? V::load(bias + channel) : 0;
      V sum = 0;
      RUSH_UNROLLED_FOR (int j = 0; j < kTo; ++j) {
        const Line<kTo> line = Rule::apply(columns[j]);
        RUSH_UNROLLED_FOR (int i = 0; i < kTo; ++i) {
          if constexpr (kIsFinal) sum += line.at[i];
          (kIsFinal ? line.at[i] + offset : line.at[i]).store(to + to_cells[i * kTo + j]);
        }
      }
      if constexpr (kIsFinal) total += sum * 0;
    }
  }
  return !any(isnan(total));
}

void multiply_panels(const Gemm& product) {
  for (int64_t batch = 0; batch < product.batches; ++batch) {
    float* c = static_cast<float*>(product.c.data) + batch * product.c.batch_stride;
    const Tile<float> tile{.depth = product.k,
                           .a = static_cast<const float*>(product.a.data) + batch * product.a.batch_stride,
                           .a_row_stride = product.a.row_stride,
                           .a_column_stride = product.a.column_stride,
                           .b = static_cast<const float*>(product.b.data) + batch * product.b.batch_stride,
                           .b_row_stride = product.b.row_stride,
                           .c = c,
                           .c_row_stride = product.c.row_stride,
                           .addend = product.addend.data != nullptr ? c : nullptr,
                           .addend_row_stride = product.c.row_stride};
    multiply_panel(tile, product.m, product.n / V::size);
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
