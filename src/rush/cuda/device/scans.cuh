#pragma once

#include "rush/cuda/device/reductions.cuh"
#include "rush/cuda/device/scans.h"

namespace rush::cuda {

template <class T>
struct RunningSum {
  using State = Accumulator<T>;

  bool seeks_largest;

  static State identity() { return 0; }
  static State term(Compute<T> x, int64_t /*position*/) { return x; }
  static State combine(State earlier, State later) { return earlier + later; }
};

template <class T>
struct RunningProduct : RunningSum<T> {
  using State = Accumulator<T>;

  static State identity() { return 1; }
  static State combine(State earlier, State later) { return earlier * later; }
};

template <class T>
struct RunningLogSumExp : RunningSum<T> {
  using State = Compute<T>;

  static State identity() { return lowest<State>(); }
  static State combine(State a, State b) {
    if (a == b && std::isinf(a)) return a;
    return (a < b ? b : a) + std::log1p(std::exp(-std::abs(a - b)));
  }
};

/// The last of equals wins.
template <class T>
struct RunningExtreme {
  using State = Located<Compute<T>>;

  bool seeks_largest;

  static State identity() { return {-1, 0}; }
  static State term(Compute<T> x, int64_t position) { return {position, x}; }
  State combine(State earlier, State later) const {
    if (later.index < 0 || (earlier.index >= 0 && beats(earlier.value, later.value, seeks_largest))) later = earlier;
    return later;
  }
};

/// Each lane scans four consecutive elements, and the team then scans the lanes' totals.
template <template <class> class ScannerOf, class T>
__global__ void __launch_bounds__(kScanThreads) scan(const __grid_constant__ ScanArguments arguments) {
  using Scanner = ScannerOf<T>;
  using State = typename Scanner::State;
  static_assert(sizeof(State) <= kMostStateBytes);
  const Rows& rows = arguments.rows;
  Scanner scanner;
  scanner.seeks_largest = arguments.seeks_largest;
  const auto combine = [&](const State& earlier, const State& later) { return scanner.combine(earlier, later); };
  const Team team(rows.teams);
  const int64_t row = team.task();
  const int64_t stride = rows.inner.value;
  const int64_t outer = rows.inner.divide(row);
  const int64_t offset = outer * rows.outer_stride + (row - outer * stride);
  const int64_t begin = blockIdx.y * arguments.part_length;
  const int64_t block_end = lesser(begin + arguments.part_length, rows.length);
  const int64_t end = row < rows.count ? block_end : 0;
  const auto* input = static_cast<const T*>(arguments.input);
  auto* output = static_cast<T*>(arguments.output);
  auto* totals = static_cast<State*>(arguments.totals);

  State carry = scanner.identity();
  if (output != nullptr && blockIdx.y > 0) {
    const int64_t share = (blockIdx.y + team.lanes - 1) / team.lanes;
    const int64_t last = end > 0 ? lesser<int64_t>((team.lane + 1) * share, blockIdx.y) : 0;
    for (int64_t part = team.lane * share; part < last; ++part) carry = combine(carry, totals[row * gridDim.y + part]);
    carry = team.reduce(carry, combine);
  }
#pragma unroll 1
  for (int64_t start = begin; start < block_end; start += kQuad * team.lanes) {
    const int64_t first = start + kQuad * team.lane;
    const int64_t at = offset + first * stride;
    const bool is_whole = rows.takes_quads && first < end;
    Packet<Compute<T>, kQuad> values;
    if (is_whole) values = load_packet<kQuad>(input + at);
    State states[kQuad];
#pragma unroll
    for (int k = 0; k < kQuad; ++k) {
      states[k] = first + k < end ? scanner.term(is_whole ? values.items[k] : widen(input[at + k * stride]), first + k)
                                  : scanner.identity();
      if (k > 0) states[k] = combine(states[k - 1], states[k]);
    }
    const auto lanes = team.scan(states[kQuad - 1], combine, scanner.identity());
    const State before = combine(carry, lanes.before);
    carry = combine(carry, lanes.total);
    if (output == nullptr) continue;
#pragma unroll
    for (int k = 0; k < kQuad; ++k) {
      if (first + k >= end) break;
      const State state = combine(before, states[k]);
      if constexpr (std::is_same_v<State, Located<Compute<T>>>) {
        values.items[k] = state.value;
        arguments.indices[at + k * stride] = state.index;
      } else {
        values.items[k] = static_cast<Compute<T>>(state);
      }
      if (!is_whole) output[at + k * stride] = convert<T>(values.items[k]);
    }
    if (is_whole) store_packet(output + at, values);
  }
  if (output == nullptr && end > 0 && team.lane == 0) totals[row * gridDim.y + blockIdx.y] = carry;
}

}  // namespace rush::cuda
