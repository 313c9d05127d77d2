#pragma once

// What the kernels that make several passes over a row share: softmax, layer normalisation and attention's weights.

#include "rush/cuda/device/rows.h"
#include "rush/cuda/device/teams.cuh"

namespace rush::cuda {

template <class T>
using Quad = Packet<T, kQuad>;

/// One lane's share of a row, as a series of quads. If quads cannot be loaded whole, each is four elements a team's
/// width apart, so that each of the four loads is still coalesced.
class Row {
 public:
  explicit Row(const Rows& rows)
      : team(rows.teams),
        index(team.task()),
        exists(index < rows.count),
        length_(exists ? rows.length : 0),
        stride_(rows.inner.value),
        takes_quads_(rows.takes_quads) {
    const int64_t outer = rows.inner.divide(index);
    offset_ = outer * rows.outer_stride + (index - outer * stride_);
  }

  /// Whether this is the lane that writes what the row has only one of.
  bool leads() const { return exists && team.lane == 0; }

  int64_t position(int64_t quad, int k) const {
    return takes_quads_ ? (quad * team.lanes + team.lane) * kQuad + k : (quad * kQuad + k) * team.lanes + team.lane;
  }
  bool holds(int64_t quad, int k = 0) const { return position(quad, k) < length_; }

  /// From an array of rows. Elements past the row's end are zero.
  template <class T>
  Quad<Compute<T>> load(const T* rows, int64_t quad) const {
    return load(rows + offset_, stride_, quad);
  }

  /// From one row that all share, or `fallback` if that is null.
  template <class T>
  Quad<Compute<T>> load_shared(const T* row, int64_t quad, Compute<T> fallback) const {
    return row != nullptr ? load(row, 1, quad) : Quad<Compute<T>>{{fallback, fallback, fallback, fallback}};
  }

  /// Stores `value(k)` for each of the quad's elements.
  template <class T, class Value>
  void store(T* rows, int64_t quad, Value value) const {
    const Quad<decltype(value(0))> values = {{value(0), value(1), value(2), value(3)}};
    if (takes_quads_) return store_packet(rows + offset_ + position(quad, 0), values);
#pragma unroll
    for (int k = 0; k < kQuad; ++k) {
      if (holds(quad, k)) rows[offset_ + position(quad, k) * stride_] = convert<T>(values.items[k]);
    }
  }

  const Team team;
  const int64_t index;
  const bool exists;

 private:
  template <class T>
  Quad<Compute<T>> load(const T* row, int64_t stride, int64_t quad) const {
    if (takes_quads_) return load_packet<kQuad>(row + position(quad, 0));
    Quad<Compute<T>> values;
#pragma unroll
    for (int k = 0; k < kQuad; ++k) values.items[k] = holds(quad, k) ? widen(row[position(quad, k) * stride]) : 0;
    return values;
  }

  int64_t length_;
  int64_t stride_;
  int64_t offset_;
  bool takes_quads_;
};

/// What `load(quad)` gives for each of a lane's quads, kept in registers as far as they go.
template <class Load>
class RowValues {
 public:
  using Values = decltype(std::value_of_type<Load>()(0));

  RowValues(const Row& row, Load load) : row_(row), load_(load) {
#pragma unroll
    for (int quad = 0; quad < kKeptQuads; ++quad) {
      if (row.holds(quad)) kept_[quad] = load(quad);
    }
  }

  /// Calls `body(quad, values)`.
  template <class Body>
  void for_each(Body body) const {
#pragma unroll
    for (int quad = 0; quad < kKeptQuads; ++quad) {
      if (row_.holds(quad)) body(quad, kept_[quad]);
    }
#pragma unroll 1
    for (int64_t quad = kKeptQuads; row_.holds(quad); ++quad) body(quad, load_(quad));
  }

  /// Combines `term(values, k)` over the whole row. All the threads of the block call this together.
  template <class T, class Term, class Combine>
  T reduce(T identity, Term term, Combine combine) const {
    T state = identity;
    for_each([&](int64_t quad, const Values& values) {
#pragma unroll
      for (int k = 0; k < kQuad; ++k) {
        if (row_.holds(quad, k)) state = combine(state, term(values, k));
      }
    });
    return row_.team.reduce(state, combine);
  }

  template <class Term>
  auto sum(Term term) const {
    using T = decltype(term(kept_[0], 0));
    return reduce(T{}, term, [](const T& a, const T& b) { return a + b; });
  }

 private:
  const Row& row_;
  Load load_;
  Values kept_[kKeptQuads];
};

/// Quads of two operands.
template <class T>
struct Quads {
  Quad<T> first;
  Quad<T> second;
};

/// softmax(x) is exp(x - origin) / total.
template <class T>
struct Exponentials {
  T origin;
  T total;
};

/// With `is_safe`, a row of nothing but -inf gets an origin and a total that make its softmax zero instead of NaN.
template <class T, class Values>
Exponentials<T> find_exponentials(const Values& values, bool is_safe) {
  // A NaN that this misses still spoils the total.
  T origin = values.reduce(
      lowest<T>(), [](const Quad<T>& x, int k) { return x.items[k]; }, [](T a, T b) { return greater(a, b); });
  if (is_safe && origin == lowest<T>()) origin = 0;
  const T total = values.sum([=](const Quad<T>& x, int k) { return std::exp(x.items[k] - origin); });
  return {origin, total == 0 ? 1 : total};
}

}  // namespace rush::cuda
