#pragma once

#include <type_traits>

#include "rush/core/dtype_switch.h"
#include "rush/cpu/reducer.h"

namespace rush::cpu {

/// The loops of a reduction that is not worth a version for each instruction set. Op has
///   the types Element and State,
///   State identity(),
///   State term(Element x, int64_t index, double parameter) and
///   State combine(State earlier, State later).
template <class Op>
struct ScalarLoops {
  using Element = typename Op::Element;
  using State = typename Op::State;
  /// At -O2, g++ vectorises only a loop of known length. A state that is not a number may depend on the order.
  static constexpr int64_t kLanes = std::is_arithmetic_v<State>      ? 32 / sizeof(State)
                                    : std::is_same_v<State, Element> ? 4  // A complex number.
                                                                     : 1;

  static void fold_rows(void* states, const Block& block) {
    for (int64_t r = 0; r < block.rows; ++r) {
      const auto* row = block.row<Element>(r);
      State total = Op::identity();
      int64_t i = 0;
      if constexpr (kLanes > 1) {
        if (block.columns >= 2 * kLanes) {
          State lanes[kLanes];
#pragma GCC unroll 4
          for (State& lane : lanes) lane = Op::identity();
          for (; i + kLanes <= block.columns; i += kLanes) add_across(lanes, row + i, 0, block.parameter);
#pragma GCC unroll 4
          for (const State lane : lanes) total = Op::combine(total, lane);
        }
      }
      for (; i < block.columns; ++i)
        total = Op::combine(total, Op::term(row[i], block.first_index + i, block.parameter));
      static_cast<State*>(states)[r] = total;
    }
  }

  static void fold_columns(void* states, const Block& block) {
    auto* const totals = static_cast<State*>(states);
    const int64_t columns = block.columns;
    for (int64_t i = 0; i < columns; ++i) totals[i] = Op::identity();
    for (int64_t r = 0; r < block.rows; ++r) {
      const auto* row = block.row<Element>(r);
      const int64_t index = block.first_index + r;
      int64_t i = 0;
      if constexpr (kLanes > 1) {
        for (; i + kLanes <= columns; i += kLanes) add_across(totals + i, row + i, index, block.parameter);
      }
      for (; i < columns; ++i) totals[i] = Op::combine(totals[i], Op::term(row[i], index, block.parameter));
    }
  }

  static void merge(void* states, const void* later, int64_t count) {
    auto* const totals = static_cast<State*>(states);
    for (int64_t i = 0; i < count; ++i) totals[i] = Op::combine(totals[i], static_cast<const State*>(later)[i]);
  }

 private:
  static void add_across(State* __restrict totals, const Element* __restrict row, int64_t index, double parameter) {
#pragma GCC unroll 4
    for (int64_t k = 0; k < kLanes; ++k) totals[k] = Op::combine(totals[k], Op::term(row[k], index, parameter));
  }
};

/// `kDType` may be another name for the bits of Op's elements.
template <class Op, DType kDType = dtype_of<typename Op::Element>()>
inline constexpr Reducer kScalarReducer{kDType, sizeof(typename Op::State), ScalarLoops<Op>::fold_rows,
                                        ScalarLoops<Op>::fold_columns, ScalarLoops<Op>::merge};

}  // namespace rush::cpu
