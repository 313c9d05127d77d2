#pragma once

#include "rush/cuda/device/attention.h"
#include "rush/cuda/device/rows.cuh"

namespace rush::cuda {

/// Scores the keys of one query.
template <class T>
class Scorer {
 public:
  Scorer(const Scoring& scoring, int64_t query, int64_t keys)
      : scoring_(scoring), scale_(static_cast<T>(scoring.scale)) {
    const auto offsets = scoring.queries.offsets(query);
    mask_offset_ = offsets[0];
    logsumexp = static_cast<T*>(scoring.logsumexp) + offsets[1];
    visible = scoring.is_causal ? lesser(scoring.first_position + offsets[2] + 1, keys) : keys;
  }

  T score(T product, int64_t key) const {
    if (key >= visible) return lowest<T>();
    return product * scale_ + scoring_.mask.load_or<T>(mask_offset_ + key * scoring_.mask_stride, 0);
  }

  Quad<T> scores(const Row& row, const void* products, int64_t quad) const {
    Quad<T> values = row.load(static_cast<const T*>(products), quad);
#pragma unroll
    for (int k = 0; k < kQuad; ++k) values.items[k] = score(values.items[k], row.position(quad, k));
    return values;
  }

  T* logsumexp;
  int64_t visible;

 private:
  const Scoring& scoring_;
  T scale_;
  int64_t mask_offset_;
};

template <class Element>
__global__ void __launch_bounds__(kMostTeamThreads)
    attention_weights(const __grid_constant__ WeightArguments arguments) {
  using T = Compute<Element>;
  const Row row(arguments.rows);
  const Scorer<T> scorer(arguments.scoring, row.exists ? row.index : 0, arguments.rows.length);
  const RowValues scores(row, [&](int64_t quad) { return scorer.scores(row, arguments.products, quad); });
  const Exponentials<T> sums = find_exponentials<T>(scores, true);
  if (row.leads()) *scorer.logsumexp = sums.origin + std::log(sums.total);
  const T scale = 1 / sums.total;
  scores.for_each([&](int64_t quad, const Quad<T>& x) {
    row.store(static_cast<Element*>(arguments.weights), quad,
              [&](int k) { return std::exp(x.items[k] - sums.origin) * scale; });
  });
}

/// Finds the weights again, and the gradient of the products, without the scale. It has whole rows, so it does not go
/// by the logsumexp, which another kernel may have found from products that were rounded differently.
template <class Element>
__global__ void __launch_bounds__(kMostTeamThreads)
    attention_weights_backward(const __grid_constant__ WeightArguments arguments) {
  using T = Compute<Element>;
  const Row row(arguments.rows);
  const Scorer<T> scorer(arguments.scoring, row.exists ? row.index : 0, arguments.rows.length);
  const RowValues values(row, [&](int64_t quad) {
    return Quads<T>{scorer.scores(row, arguments.products, quad),
                    row.load(static_cast<const T*>(arguments.weight_gradients), quad)};
  });
  T origin = values.reduce(
      lowest<T>(), [](const Quads<T>& x, int k) { return x.first.items[k]; }, [](T a, T b) { return greater(a, b); });
  if (origin == lowest<T>()) origin = 0;
  const Pair<T> sums = values.sum([=](const Quads<T>& x, int k) {
    const T weight = std::exp(x.first.items[k] - origin);
    return Pair<T>{weight, weight * x.second.items[k]};
  });
  const T scale = sums.first == 0 ? 0 : 1 / sums.first;
  const T mean = sums.second * scale;
  values.for_each([&](int64_t quad, const Quads<T>& x) {
    const auto weight = [&](int k) { return std::exp(x.first.items[k] - origin) * scale; };
    row.store(static_cast<Element*>(arguments.weights), quad, weight);
    row.store(static_cast<Element*>(arguments.product_gradients), quad,
              [&](int k) { return weight(k) * (x.second.items[k] - mean); });
  });
}

/// A weighted sum of values, whose weights are exp(score - origin).
template <class T>
struct PartialAttention {
  T origin;
  T total;
  T sums[kQuad];

  /// Moves to an origin that is no lower.
  void rebase(T higher) {
    const T factor = origin == higher ? 1 : std::exp(origin - higher);
    origin = higher;
    total *= factor;
#pragma unroll
    for (T& sum : sums) sum *= factor;
  }

  friend PartialAttention operator+(PartialAttention a, PartialAttention b) {
    a.rebase(greater(a.origin, b.origin));
    b.rebase(a.origin);
    a.total += b.total;
#pragma unroll
    for (int k = 0; k < kQuad; ++k) a.sums[k] += b.sums[k];
    return a;
  }
};

/// Each team takes four keys at a time, with a lane for each quad of their width. The teams' sums meet at the end.
template <class Element>
__global__ void __launch_bounds__(kMostTeamThreads) attend_to_all(const __grid_constant__ DecodeArguments arguments) {
  using T = Compute<Element>;
  using Heads = DecodeArguments::Heads;
  const Team team({arguments.lanes, false});
  const int column = team.lane * kQuad;
  const int64_t line = arguments.queries.divide(blockIdx.x);
  const int64_t batch = arguments.heads.divide(line);
  const int64_t head = line - batch * arguments.heads.value;
  const int64_t shared_head = arguments.group.divide(head);
  const int64_t position = blockIdx.x - line * arguments.queries.value;
  const auto address = [&](const Heads& heads, int64_t which, int64_t row) {
    return static_cast<Element*>(heads.data) + batch * heads.batch_stride + which * heads.head_stride +
           row * heads.row_stride + column;
  };
  const auto load = [&](const Heads& heads, int64_t which, int64_t row) {
    const Element* elements = address(heads, which, row);
    if (arguments.takes_quads && column < heads.width) return load_packet<kQuad>(elements);
    Quad<T> values;
#pragma unroll
    for (int k = 0; k < kQuad; ++k) values.items[k] = column + k < heads.width ? widen(elements[k]) : 0;
    return values;
  };

  const Scorer<T> scorer(arguments.scoring, blockIdx.x, arguments.keys);
  const Quad<T> query = load(arguments.query, head, position);
  PartialAttention<T> partial = {lowest<T>(), 0, {}};
#pragma unroll 1
  for (int64_t start = 0; start < scorer.visible; start += kQuad * team.count) {
    const int64_t first = start + kQuad * team.index;
    Quad<T> scores = {};
    Quad<T> values[kQuad] = {};
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      if (first + j >= scorer.visible) continue;
      const Quad<T> key = load(arguments.key, shared_head, first + j);
      values[j] = load(arguments.value, shared_head, first + j);
#pragma unroll
      for (int k = 0; k < kQuad; ++k) scores.items[j] += query.items[k] * key.items[k];
    }
    scores = team.reduce(scores, [](Quad<T> a, const Quad<T>& b) {
#pragma unroll
      for (int j = 0; j < kQuad; ++j) a.items[j] += b.items[j];
      return a;
    });
    T origin = partial.origin;
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      scores.items[j] = scorer.score(scores.items[j], first + j);
      origin = greater(origin, scores.items[j]);
    }
    partial.rebase(origin);
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      const T weight = scores.items[j] == lowest<T>() ? 0 : std::exp(scores.items[j] - origin);
      partial.total += weight;
#pragma unroll
      for (int k = 0; k < kQuad; ++k) partial.sums[k] += weight * values[j].items[k];
    }
  }
  partial = Team({team.count, true}).sum(partial);
  if (team.index != 0) return;
  // A query that sees no key gives zeros.
  const bool is_blind = partial.total == 0;
  if (team.lane == 0) *scorer.logsumexp = is_blind ? 0 : partial.origin + std::log(partial.total);
  Element* output = address(arguments.output, head, position);
#pragma unroll
  for (int k = 0; k < kQuad; ++k) {
    if (column + k < arguments.output.width)
      output[k] = convert<Element>(is_blind ? 0 : partial.sums[k] / partial.total);
  }
}

}  // namespace rush::cuda
