#pragma once

// The kernel of every reduction. A reducer is made for one output, from its Operands and that output's place, and has:
//
//   Element, kInputs         Up to two inputs, of one layout, which the kernel loads for it
//   State, identity()
//   term(x, y, position)     The state of one element alone. x and y come from the inputs, in their compute type
//   combine(a, b)            Which must not depend on which of the two came first
//   finish(state)            Writes the results

#include "rush/cuda/device/reduce.h"
#include "rush/cuda/device/teams.cuh"

namespace rush::cuda {

/// Takes in `kWidth` elements at `begin`, at `begin + step` and so on.
template <int kWidth, class Reducer>
typename Reducer::State reduce_elements(const Reducer& reducer, const ReductionShape& shape, int64_t first_offset,
                                        int64_t begin, int64_t end, int64_t step) {
  using Element = typename Reducer::Element;
  constexpr int kLoads = 4;  // Under way at once, which hides their latency.
  auto state = reducer.identity();
#pragma unroll 1
  for (int64_t start = begin; start < end; start += kLoads * step) {
    Packet<Compute<Element>, kWidth> values[kLoads][Reducer::kInputs];
#pragma unroll
    for (int load = 0; load < kLoads; ++load) {
      const int64_t position = start + load * step;
      if (position >= end) break;
      const int64_t offset = first_offset + shape.reduced.offsets(position)[0];
#pragma unroll
      for (int input = 0; input < Reducer::kInputs; ++input) {
        values[load][input] = load_packet<kWidth>(static_cast<const Element*>(shape.inputs[input]) + offset);
      }
    }
    auto batch = reducer.identity();  // Sums of similar size lose less to rounding.
#pragma unroll
    for (int load = 0; load < kLoads; ++load) {
      const int64_t position = start + load * step;
      if (position >= end) break;
#pragma unroll
      for (int k = 0; k < kWidth; ++k) {
        batch = reducer.combine(
            batch, reducer.term(values[load][0].items[k], values[load][Reducer::kInputs - 1].items[k], position + k));
      }
    }
    state = reducer.combine(state, batch);
  }
  return state;
}

template <template <class> class ReducerOf, class T>
__global__ void __launch_bounds__(kReductionThreads)
    reduce(const __grid_constant__ Reduction<typename ReducerOf<T>::Operands> arguments) {
  using Reducer = ReducerOf<T>;
  using State = typename Reducer::State;
  static_assert(sizeof(State) <= kMostStateBytes);
  const ReductionShape& shape = arguments.shape;
  const Team team(shape.teams);
  const int64_t output = team.task();
  const bool has_output = output < shape.outputs;
  const auto offsets = shape.kept.offsets(has_output ? output : 0);
  const Reducer reducer(arguments.operands, offsets[1]);
  const int64_t begin = blockIdx.y * shape.part_length;
  const int64_t end = has_output ? lesser(begin + shape.part_length, shape.length) : begin;
  auto* states = static_cast<State*>(shape.states);

  State state = reducer.identity();
  if (shape.merges_states) {
    for (int64_t part = team.lane; part < end; part += team.lanes)
      state = reducer.combine(state, states[output * shape.length + part]);
  } else if constexpr (Reducer::kInputs == 0) {
    for (int64_t position = begin + team.lane; position < end; position += team.lanes)
      state = reducer.combine(state, reducer.term(position));
  } else if (shape.takes_quads) {
    state = reduce_elements<kQuad>(reducer, shape, offsets[0], begin + kQuad * team.lane, end, kQuad * team.lanes);
  } else {
    state = reduce_elements<1>(reducer, shape, offsets[0], begin + team.lane, end, team.lanes);
  }
  state = team.reduce(state, [&](const State& a, const State& b) { return reducer.combine(a, b); });
  if (!has_output || team.lane != 0) return;
  if (gridDim.y == 1) return reducer.finish(state);
  states[output * gridDim.y + blockIdx.y] = state;
}

/// The mean of some numbers, and the sum of their squared distances from it.
template <class T>
struct Moments {
  T count;
  T mean;
  T squares;

  static Moments of(T x) { return {1, x, x - x}; }  // An infinity has no spread, not even zero.

  /// The formula of Chan, Golub and LeVeque.
  friend Moments operator+(const Moments& a, const Moments& b) {
    if (a.count == 0) return b;
    if (b.count == 0) return a;
    const T count = a.count + b.count;
    const T distance = b.mean - a.mean;
    const T shift = distance * (b.count / count);
    return {count, a.mean + shift, a.squares + b.squares + distance * shift * a.count};
  }
};

/// What most reducers have in common. Unless they say otherwise, their states add up from zero.
template <class ElementType, class StateType, class OperandsType>
struct BasicReducer {
  using Element = ElementType;
  using State = StateType;
  using Operands = OperandsType;
  static constexpr int kInputs = 1;

  BasicReducer(const Operands& operands, int64_t output) : operands(operands), output(output) {}

  static State identity() { return State{}; }
  static State combine(const State& a, const State& b) { return a + b; }

  const Operands& operands;
  int64_t output;
};

}  // namespace rush::cuda
