#include "rush/cpu/window_kernels.h"

#include <cstring>

#include "rush/cpu/kernels_simd/gemm_tiles.h"

namespace rush::cpu::RUSH_ISA {
namespace {

constexpr int kLineVectors = kLineBytes / kVectorBytes;

/// Visits whole vectors that cover `count` >= `lanes` elements. The last may overlap the one before.
template <class Body>
RUSH_SIMD_INLINE void for_each_vector(int64_t count, int64_t lanes, const Body& body) {
  for (int64_t j = 0; j < count; j += lanes) body(at_most(j, count - lanes));
}

// Copies

/// Elements 0, 2, 4, ... of two vectors that share an element, so that nothing is read past the last of them.
struct EverySecond {
  static constexpr int source(int lane, int size) { return 2 * lane < size ? 2 * lane : 2 * lane + 1; }
};

template <class T>
void copy_rows(T* target, int64_t target_stride, const T* source, int64_t source_stride, int64_t rows,
               int64_t columns) {
  using V = Vec<T>;
  if (columns * int64_t{sizeof(T)} == kLineBytes) {
    for (; rows > 0; --rows, target += target_stride, source += source_stride) {
      RUSH_UNROLLED_FOR (int j = 0; j < kLineVectors * V::size; j += V::size) V::load(source + j).store(target + j);
    }
  }
  for (; rows > 0; --rows, target += target_stride, source += source_stride) {
    if (columns < V::size) {
      native::copy_short<kVectorBytes / 2, sizeof(T)>(target, source, columns * sizeof(T));
    } else {
      for_each_vector(columns, V::size, [&](int64_t j) { V::load(source + j).store(target + j); });
    }
  }
}

template <class T>
void copy_every_second(T* target, int64_t target_stride, const T* source, int64_t source_stride, int64_t rows,
                       int64_t columns) {
  using V = Vec<T>;
  for (; rows > 0; --rows, target += target_stride, source += source_stride) {
    for_each_vector(columns, V::size, [&](int64_t j) {
      shuffles::apply<EverySecond>(V::load(source + 2 * j), V::load(source + 2 * j + V::size - 1)).store(target + j);
    });
  }
}

template <class T>
void copy_transposed(T* target, int64_t target_stride, const T* source, int64_t source_stride, int64_t rows,
                     int64_t columns) {
  using V = Vec<T>;
  constexpr int64_t kBand = 64;  // Few enough source lines to stay in the cache until they are used up.
  for (int64_t band = 0; band < columns; band += kBand) {
    for_each_vector(rows, V::size, [&](int64_t row) {
      for (int64_t next = band; next < at_most(band + kBand, columns); next += V::size) {
        const int64_t column = at_most(next, columns - V::size);
        V square[V::size];
        RUSH_UNROLLED_FOR (int j = 0; j < V::size; ++j)
          square[j] = V::load(source + (column + j) * source_stride + row);
        // There are too many runs for the processor to follow them all by itself.
        if (row / V::size % kLineVectors == 0) {
          RUSH_UNROLLED_FOR (int j = 0; j < V::size; ++j)
            __builtin_prefetch(source + (column + j) * source_stride + row + kBand);
        }
        if (next / V::size % kLineVectors == 0 && columns > kBand) {
          RUSH_UNROLLED_FOR (int j = 0; j < V::size; ++j)
            __builtin_prefetch(target + (row + j) * target_stride + column + kBand);
        }
        transpose(square);
        RUSH_UNROLLED_FOR (int i = 0; i < V::size; ++i) square[i].store(target + (row + i) * target_stride + column);
      }
    });
  }
}

/// The same for fewer rows than a vector has lanes.
template <class T>
void copy_few_transposed(T* target, int64_t target_stride, const T* source, int64_t source_stride, int64_t rows,
                         int64_t columns) {
  using V = Vec<T>;
  for_each_vector(columns, V::size, [&](int64_t column) {
    V square[V::size];
    RUSH_UNROLLED_FOR (int j = 0; j < V::size; ++j) square[j] = V::load(source + (column + j) * source_stride, rows);
    transpose(square);
    RUSH_UNROLLED_FOR (int i = 0; i < V::size; ++i) {
      if (i < rows) square[i].store(target + i * target_stride + column);
    }
  });
}

template <class T>
void copy_elements(T* target, OutputMatrix to, const T* source, InputMatrix from, int64_t rows, int64_t columns) {
  for (; rows > 0; --rows, target += to.row_stride, source += from.row_stride) {
    for (int64_t j = 0; j < columns; ++j) {
      std::memcpy(target + j * to.column_stride, source + j * from.column_stride, sizeof(T));
    }
  }
}

template <class T>
void copy_matrices(const OutputMatrix& to, const InputMatrix& from, int64_t batches, int64_t rows, int64_t columns) {
  auto* target = static_cast<T*>(to.data);
  const auto* source = static_cast<const T*>(from.data);
  const bool fills_vectors = to.column_stride == 1 && columns >= Vec<T>::size;
  for (; batches > 0; --batches, target += to.batch_stride, source += from.batch_stride) {
    if (to.column_stride == 1 && from.column_stride == 1) {
      copy_rows(target, to.row_stride, source, from.row_stride, rows, columns);
    } else if (fills_vectors && from.column_stride == 2) {
      copy_every_second(target, to.row_stride, source, from.row_stride, rows, columns);
    } else if (fills_vectors && from.row_stride == 1 && rows >= Vec<T>::size) {
      copy_transposed(target, to.row_stride, source, from.column_stride, rows, columns);
    } else if (fills_vectors && from.row_stride == 1 && rows >= 4) {
      copy_few_transposed(target, to.row_stride, source, from.column_stride, rows, columns);
    } else if (columns < 4) {
      copy_elements(target, to.transposed(), source, from.transposed(), columns, rows);
    } else {
      copy_elements(target, to, source, from, rows, columns);
    }
  }
}

// Panels

/// Columns that are adjacent in the source and share a vector of the panel: one load, of which these lanes count.
struct Piece {
  int64_t offset;
  int32_t column;  // Of the vector.
  int16_t first_lane;
  int16_t end_lane;
};

template <class T>
void gather_piece(T* target, int64_t width, const T* source, const int64_t* rows, int64_t count, Piece piece) {
  using V = Vec<T>;
  const Mask<T> wanted = V::iota() >= piece.first_lane && V::iota() < piece.end_lane;
  target += piece.column;
  source += piece.offset;
  if (piece.first_lane == 0) {
    for (int64_t i = 0; i < count; ++i, target += width) select(wanted, V::load(source + rows[i]), 0).store(target);
  } else {
    for (int64_t i = 0; i < count; ++i, target += width) {
      select(wanted, V::load(source + rows[i]), V::load(target)).store(target);
    }
  }
}

template <class T>
void gather_panel(const Panel& panel, const void* data, const int64_t* rows, const int64_t* columns) {
  using V = Vec<T>;
  auto* target = static_cast<T*>(panel.data);
  const auto* source = static_cast<const T*>(data);
  const int64_t height = panel.rows;
  rows += panel.first_row;
  columns += panel.first_column;

  Piece pieces[kPanelWidth<T>];
  int count = 0;
  for (int32_t j = 0; j < panel.columns; ++j) {
    const auto lane = static_cast<int16_t>(j % V::size);
    if (lane == 0 || columns[j] != columns[j - 1] + 1) pieces[count++] = {columns[j] - lane, j - lane, lane, lane};
    ++pieces[count - 1].end_lane;
  }

  if (count == kTileVectors && panel.columns == kPanelWidth<T>) {
    const T* starts[kTileVectors];
    RUSH_UNROLLED_FOR (int j = 0; j < kTileVectors; ++j) starts[j] = source + pieces[j].offset;
    for (int64_t i = 0; i < height; ++i, target += kPanelWidth<T>) {
      const int64_t row = rows[i];
      RUSH_UNROLLED_FOR (int j = 0; j < kTileVectors; ++j) V::load(starts[j] + row).store(target + j * V::size);
    }
    return;
  }
  constexpr int64_t kBand = 32;
  for (int64_t first = 0; first < height; first += kBand) {
    for (int i = 0; i < count; ++i) {
      gather_piece(target + first * panel.width, panel.width, source, rows + first, at_most(kBand, height - first),
                   pieces[i]);
    }
  }
}

// Loops over taps

template <int kVectors, class T>
RUSH_SIMD_INLINE void sum_vectors(T* target, const T* source, Taps taps, int64_t scale, const T* weights, T start) {
  using V = Vec<T>;
  V sums[kVectors];
  RUSH_UNROLLED_FOR (int j = 0; j < kVectors; ++j) sums[j] = start;
  for (int64_t t = 0; t < taps.count; ++t) {
    const T* row = source + taps.offsets[t] * scale;
    const V weight = weights[t];
    RUSH_UNROLLED_FOR (int j = 0; j < kVectors; ++j) sums[j] = fma(weight, V::load(row + j * V::size), sums[j]);
  }
  RUSH_UNROLLED_FOR (int j = 0; j < kVectors; ++j) sums[j].store(target + j * V::size);
}

/// As sum_taps(), with the offsets multiplied by `scale`. It touches nothing past `count`.
template <class T>
void sum_rows(T* target, const T* source, Taps taps, int64_t scale, const T* weights, T start, int64_t count,
              const void* const* lookahead = nullptr) {
  using V = Vec<T>;
  if (count < V::size) {
    V sum = start;
    for (int64_t t = 0; t < taps.count; ++t)
      sum = fma(weights[t], V::load(source + taps.offsets[t] * scale, count), sum);
    native::copy_short<kVectorBytes / 2, sizeof(T)>(target, &sum, count * sizeof(T));
    return;
  }
  int64_t j = 0;
  for (; j + 8 * V::size <= count; j += 8 * V::size) {
    for (int i = 0; lookahead != nullptr && i < 2; ++i) {
      RUSH_UNROLLED_FOR (int line = 0; line < 8 * kVectorBytes; line += 64) {
        __builtin_prefetch(static_cast<const char*>(lookahead[i]) + j * sizeof(T) + line, 0, 2);
      }
    }
    sum_vectors<8>(target + j, source + j, taps, scale, weights, start);
  }
  for (; count >= 4 * V::size && count - j > 2 * V::size; j += 4 * V::size) {
    j = at_most(j, count - 4 * V::size);
    sum_vectors<4>(target + j, source + j, taps, scale, weights, start);
  }
  for (; j < count; j += V::size) {
    j = at_most(j, count - V::size);
    sum_vectors<1>(target + j, source + j, taps, scale, weights, start);
  }
}

template <class T>
void sum_taps(void* target, const void* source, Taps taps, const void* weights, const void* bias, int64_t count,
              const Lookahead& lookahead) {
  sum_rows(static_cast<T*>(target), static_cast<const T*>(source), taps, 1, static_cast<const T*>(weights),
           bias != nullptr ? *static_cast<const T*>(bias) : T{0}, count, lookahead);
}

template <int kTaps, class T>
void dot_some_taps(T* totals, const T* source, const int64_t* offsets, const T* factors, int64_t count) {
  using V = Vec<T>;
  V sums[kTaps];
  const T* rows[kTaps];
  RUSH_UNROLLED_FOR (int t = 0; t < kTaps; ++t) {
    sums[t] = 0;
    rows[t] = source + offsets[t];
  }
  int64_t j = 0;
  for (; j + V::size <= count; j += V::size) {
    const V factor = V::load(factors + j);
    RUSH_UNROLLED_FOR (int t = 0; t < kTaps; ++t) sums[t] = fma(factor, V::load(rows[t] + j), sums[t]);
  }
  const Mask<T> is_left = V::iota() < count - j;
  RUSH_UNROLLED_FOR (int t = 0; t < kTaps; ++t) {
    totals[t] += horizontal_sum(sums[t] + select(is_left, V::load(factors + j) * V::load(rows[t] + j), 0));
  }
}

template <class T>
void dot_taps(void* sums, const void* data, Taps taps, const void* all_factors, int64_t count) {
  constexpr int64_t kRun = 4096;  // Stays in the cache from one group of taps to the next, and bounds rounding errors.
  auto* totals = static_cast<T*>(sums);
  for (int64_t first = 0; first < count; first += kRun) {
    const T* source = static_cast<const T*>(data) + first;
    const T* factors = static_cast<const T*>(all_factors) + first;
    const int64_t run = at_most(kRun, count - first);
    int64_t t = 0;
    for (; t + 5 <= taps.count; t += 5) dot_some_taps<5>(totals + t, source, taps.offsets + t, factors, run);
    for (; t + 4 <= taps.count; t += 4) dot_some_taps<4>(totals + t, source, taps.offsets + t, factors, run);
    for (; t < taps.count; ++t) dot_some_taps<1>(totals + t, source, taps.offsets + t, factors, run);
  }
}

template <class T>
RUSH_SIMD_INLINE Vec<T> greatest(const T* source, Taps taps) {
  Vec<T> best = -__builtin_inf();
  Mask<T> has_nan = isnan(best);
  for (int64_t t = 0; t < taps.count; ++t) {
    const Vec<T> value = Vec<T>::load(source + taps.offsets[t]);
    best = fast_max(value, best);
    has_nan = has_nan | isnan(value);
  }
  return select(has_nan, __builtin_nan(""), best);
}

template <class T>
void max_taps(void* target, void* winners, const void* data, const void* labels, Taps taps, int64_t count) {
  using V = Vec<T>;
  const auto* source = static_cast<const T*>(data);
  for (int64_t j = 0; j < count; j += V::size) {
    if (labels == nullptr) {
      greatest(source + j, taps).store(static_cast<T*>(target) + j);
      continue;
    }
    V best = -__builtin_inf();
    V winner = -1;
    for (int64_t t = 0; t < taps.count; ++t) {
      const V value = V::load(source + taps.offsets[t] + j);
      const Mask<T> wins = value > best || isnan(value) || winner < 0;
      best = select(wins, value, best);
      winner = select(wins, V::load(static_cast<const T*>(labels) + taps.offsets[t] + j), winner);
    }
    best.store(static_cast<T*>(target) + j);
    winner.store(static_cast<T*>(winners) + j);
  }
}

// Loops over channels

/// Folds the taps of kPixels windows, for kVectors of channels, with a rule's start(), add() and finish().
template <class T, int kPixels, int kVectors, class Rule>
RUSH_SIMD_INLINE void fold_tile(const PixelRun& run, int64_t pixel, int64_t channel, const Rule& rule) {
  using V = Vec<T>;
  V results[kPixels][kVectors];
  RUSH_UNROLLED_FOR (int j = 0; j < kVectors; ++j) {
    RUSH_UNROLLED_FOR (int i = 0; i < kPixels; ++i) results[i][j] = rule.start(channel + j * V::size);
  }
  const T* source = static_cast<const T*>(run.source) + pixel * run.source_step + channel;
  for (int64_t t = 0; t < run.taps.count; ++t) {
    const T* values = source + run.taps.offsets[t];
    RUSH_UNROLLED_FOR (int j = 0; j < kVectors; ++j) {
      RUSH_UNROLLED_FOR (int i = 0; i < kPixels; ++i) {
        const V value = V::load(values + i * run.source_step + j * V::size);
        results[i][j] = rule.add(results[i][j], value, t, channel + j * V::size);
      }
    }
  }
  T* target = static_cast<T*>(run.target) + pixel * run.target_step + channel;
  RUSH_UNROLLED_FOR (int i = 0; i < kPixels; ++i) {
    RUSH_UNROLLED_FOR (int j = 0; j < kVectors; ++j)
      rule.finish(results[i][j]).store(target + i * run.target_step + j * V::size);
  }
}

template <class T, class Rule>
void fold_windows(const PixelRun run, const Rule rule) {  // Copies cannot be changed by the stores.
  constexpr int64_t kLanes = Vec<T>::size;
  constexpr int kPixels = 4;
  const auto visit = [&]<int kRows, int kVectors>(int64_t pixel) {
    int64_t c = 0;
    for (; c + kVectors * kLanes <= run.channels; c += kVectors * kLanes)
      fold_tile<T, kRows, kVectors>(run, pixel, c, rule);
    for (; c < run.channels; c += kLanes) fold_tile<T, kRows, 1>(run, pixel, at_most(c, run.channels - kLanes), rule);
  };
  if (run.count >= kPixels) {
    for_each_vector(run.count, kPixels, [&](int64_t pixel) { visit.template operator()<kPixels, 2>(pixel); });
  } else {
    for (int64_t pixel = 0; pixel < run.count; ++pixel) visit.template operator()<1, 4>(pixel);
  }
}

template <class T>
void sum_channels(const PixelRun& run, const void* weights, const int64_t* rows, const void* bias) {
  using V = Vec<T>;
  struct Rule {
    V start(int64_t c) const { return bias != nullptr ? V::load(bias + c) : 0; }
    V add(V sum, V value, int64_t t, int64_t c) const {
      return fma(V::load(weights + rows[t] * channels + c), value, sum);
    }
    static V finish(V sum) { return sum; }

    const T* weights;
    const int64_t* rows;
    const T* bias;
    int64_t channels;
  };
  fold_windows<T>(run, Rule{static_cast<const T*>(weights), rows, static_cast<const T*>(bias), run.channels});
}

template <class T>
void mean_channels(const PixelRun& run, double divisor) {
  using V = Vec<T>;
  struct Rule {
    static V start(int64_t /*c*/) { return 0; }
    static V add(V sum, V value, int64_t /*t*/, int64_t /*c*/) { return sum + value; }
    V finish(V sum) const { return sum / divisor; }

    T divisor;
  };
  fold_windows<T>(run, Rule{static_cast<T>(divisor)});
}

template <class T>
void max_channels(const PixelRun& run, int64_t* winners, const TapLabels& labels) {
  using V = Vec<T>;
  struct Rule {
    static V start(int64_t /*c*/) { return -__builtin_inf(); }
    // All ones is a NaN, which fast_max() then keeps.
    static V add(V best, V value, int64_t /*t*/, int64_t /*c*/) {
      return V::from_bits(fast_max(value, best).bits() | native::as<typename V::Bits>(isnan(value).lanes));
    }
    static V finish(V best) { return best; }
  };
  if (winners == nullptr) return fold_windows<T>(run, Rule());
  const Taps taps = run.taps;
  for (int64_t pixel = 0; pixel < run.count; ++pixel, winners += run.target_step) {
    const T* source = static_cast<const T*>(run.source) + pixel * run.source_step;
    const int64_t first_label = labels.first + pixel * labels.window_step;
    for_each_vector(run.channels, V::size, [&](int64_t c) {
      V best = -__builtin_inf();
      V winner = taps.count > 0 ? first_label : -1;
      for (int64_t t = 0; t < taps.count; ++t) {
        const V value = V::load(source + taps.offsets[t] + c);
        const Mask<T> wins = value > best || isnan(value);
        best = select(wins, value, best);
        winner = select(wins, first_label + labels.tap_steps[t], winner);
      }
      best.store(static_cast<T*>(run.target) + pixel * run.target_step + c);
      const auto narrow = __builtin_convertvector(winner.lanes, native::Vector<int32_t, V::size>);
      const auto wide = __builtin_convertvector(narrow, native::Vector<int64_t, V::size>);
      std::memcpy(winners + c, &wide, sizeof(wide));
    });
  }
}

// Loops over lines of channels

/// How many lines of sums keep the multipliers busy, and still fit in the registers.
constexpr int kLinesOfSums = kLineVectors == 1 ? 8 : 12 / kLineVectors;

template <class T>
void sum_lines(const LineWindows& shared_windows, const void* filter) {
  using V = Vec<T>;
  const LineWindows windows = shared_windows;
  for (int64_t first = 0; first < windows.count; first += kLinesOfSums) {
    // Past the end, the last window is done again.
    const auto window = [&](int i) { return at_most(first + i, windows.count - 1); };
    const T* weights = static_cast<const T*>(filter);
    const T* starts[kLinesOfSums];
    V sums[kLinesOfSums][kLineVectors];
    RUSH_UNROLLED_FOR (int i = 0; i < kLinesOfSums; ++i) {
      starts[i] = static_cast<const T*>(windows.grid) + windows.starts[window(i)];
      RUSH_UNROLLED_FOR (int j = 0; j < kLineVectors; ++j) sums[i][j] = V::load(weights + j * V::size);
    }
    for (int64_t t = 0; t < windows.taps.count; ++t) {
      weights += kLineVectors * V::size;
      RUSH_UNROLLED_FOR (int j = 0; j < kLineVectors; ++j) {
        const V weight = V::load(weights + j * V::size);
        RUSH_UNROLLED_FOR (int i = 0; i < kLinesOfSums; ++i) {
          sums[i][j] = fma(weight, V::load(starts[i] + windows.taps.offsets[t] + j * V::size), sums[i][j]);
        }
      }
    }
    RUSH_UNROLLED_FOR (int i = 0; i < kLinesOfSums; ++i) {
      T* line = static_cast<T*>(windows.outputs) + window(i) * windows.output_step;
      RUSH_UNROLLED_FOR (int j = 0; j < kLineVectors; ++j) sums[i][j].store(line + j * V::size);
    }
  }
}

template <class T>
void dot_lines(const LineWindows& windows, void* totals) {
  using V = Vec<T>;
  constexpr int kTaps = kLineVectors == 1 ? 9 : 10 / kLineVectors;
  for (int64_t first = 0; first < windows.taps.count; first += kTaps) {
    const T* taps[kTaps];
    V sums[kTaps][kLineVectors];
    RUSH_UNROLLED_FOR (int i = 0; i < kTaps; ++i) {
      taps[i] = static_cast<const T*>(windows.grid) + windows.taps.offsets[at_most(first + i, windows.taps.count - 1)];
      RUSH_UNROLLED_FOR (int j = 0; j < kLineVectors; ++j) sums[i][j] = 0;
    }
    const T* factors = static_cast<const T*>(windows.outputs);
    for (int64_t w = 0; w < windows.count; ++w, factors += windows.output_step) {
      RUSH_UNROLLED_FOR (int j = 0; j < kLineVectors; ++j) {
        const V factor = V::load(factors + j * V::size);
        RUSH_UNROLLED_FOR (int i = 0; i < kTaps; ++i) {
          sums[i][j] = fma(factor, V::load(taps[i] + windows.starts[w] + j * V::size), sums[i][j]);
        }
      }
    }
    RUSH_UNROLLED_FOR (int i = 0; i < kTaps; ++i) {
      if (first + i >= windows.taps.count) break;
      T* line = static_cast<T*>(totals) + (first + i) * kLineVectors * V::size;
      RUSH_UNROLLED_FOR (int j = 0; j < kLineVectors; ++j)
        (V::load(line + j * V::size) + sums[i][j]).store(line + j * V::size);
    }
  }
}

// Sparse maps

/// A sum that starts at -0 keeps the sign of a lone zero.
template <class T>
constexpr T empty_sum(int64_t terms) {
  return terms == 0 ? T{0} : -T{0};
}

template <class T>
T sum_elements(const T* source, Taps taps, const T* weights) {
  T sum = empty_sum<T>(taps.count);
  for (int64_t t = 0; t < taps.count; ++t) sum += weights[t] * source[taps.offsets[t]];
  return sum;
}

template <class T>
void map_axis(void* target_data, const void* source_data, const SparseRows& map, int64_t inner, int64_t begin,
              int64_t end) {
  T* target = static_cast<T*>(target_data) + begin * inner;
  const T* source = static_cast<const T*>(source_data) + begin / map.output_size * map.input_size * inner;
  int64_t output = begin % map.output_size;
  for (; begin < end; ++begin, target += inner) {
    const int64_t first = map.starts[output];
    const Taps taps{map.inputs + first, map.starts[output + 1] - first};
    const T* weights = static_cast<const T*>(map.weights) + first;
    if (inner == 1) {
      *target = sum_elements(source, taps, weights);
    } else {
      sum_rows(target, source, taps, inner, weights, empty_sum<T>(taps.count), inner);
    }
    if (++output < map.output_size) continue;
    output = 0;
    source += map.input_size * inner;
  }
}

template <class T>
constexpr WindowKernels kKernels{copy_matrices<T>, gather_panel<T>, sum_taps<T>,      dot_taps<T>,
                                 max_taps<T>,      sum_channels<T>, mean_channels<T>, max_channels<T>,
                                 sum_lines<T>,     dot_lines<T>,    map_axis<T>};

}  // namespace

const WindowKernels& window_kernels(int64_t itemsize) { return itemsize == 4 ? kKernels<float> : kKernels<double>; }

}  // namespace rush::cpu::RUSH_ISA
