#include <cmath>

#include "rush/cpu/kernels_simd/attention_blocks.h"
#include "rush/cpu/parallel.h"

namespace rush::cpu::RUSH_ISA {
namespace {

constexpr int64_t kMostDecodedRows = 8;

/// Some of one head's queries.
struct Queries {
  int64_t batch;
  int64_t head;
  int64_t begin;
  int64_t end;
};

/// Attends with a block of one head's queries at a time, keeping a running softmax as the keys go by.
template <class T>
class BlockedForward {
  using V = Vec<T>;
  static constexpr int64_t kWidth = kPanelWidth<T>;

 public:
  BlockedForward(const Attention& attention, int64_t panels)
      : attention_(attention),
        queries_(panels * attention.width, kWidth),
        sums_(panels * attention.value_width, kWidth),
        largest_(panels, kWidth),
        totals_(panels, kWidth),
        keys_(kKeyBlock, attention.width),
        values_(kKeyBlock, attention.value_width),
        scores_(kKeyBlock, kWidth) {}

  void run(const Queries& task, const Queries& next_task) {
    const Attention& a = attention_;
    const int64_t batch = task.batch;
    const int64_t head = task.head;
    const int64_t begin = task.begin;
    const int64_t end = task.end;
    const int64_t panels = divide_up(end - begin, kWidth);
    const auto patch_of = [&](int64_t panel, int64_t first_key) {
      const int64_t first = begin + panel * kWidth;
      const int64_t count = at_most(end - first, kWidth);
      return Patch{batch, head,      first,
                   count, first_key, at_most(visible_keys(a, first + count) - first_key, kKeyBlock)};
    };
    for (int64_t panel = 0; panel < panels; ++panel) {
      const Patch patch = patch_of(panel, 0);
      queries_.load(a.query.dtype, a.query.at(batch, head, patch.first_query).transposed(), a.width, patch.queries,
                    panel * a.width);
    }
    fetches_.clear();
    fetch_keys(next_task, 0);
    fetch_queries(a.query, next_task, a.width);
    fetch_queries(a.output, task, a.value_width);
    for (int64_t first_key = 0; first_key < visible_keys(a, end); first_key += kKeyBlock) {
      const int64_t count = at_most(visible_keys(a, end) - first_key, kKeyBlock);
      keys_.load(a.key.dtype, a.key.at(batch, head / a.group, first_key), count, a.width);
      values_.load(a.value.dtype, a.value.at(batch, head / a.group, first_key), count, a.value_width);
      if (first_key + count < visible_keys(a, end)) fetch_keys(task, first_key + count);
      for (int64_t panel = 0; panel < panels; ++panel) {
        if (const Patch patch = patch_of(panel, first_key); patch.keys > 0) absorb(patch, panel);
      }
    }
    for (int64_t panel = 0; panel < panels; ++panel) finish(patch_of(panel, 0), panel);
  }

 private:
  void fetch_queries(const Heads& heads, const Queries& task, int64_t width) {
    fetches_.add(memory_of(heads.at(task.batch, task.head, task.begin), heads.dtype, task.end - task.begin, width));
  }

  void fetch_keys(const Queries& task, int64_t first) {
    const Attention& a = attention_;
    const int64_t count = task.end > 0 ? at_most(visible_keys(a, task.end) - first, kKeyBlock) : 0;
    fetches_.add(memory_of(a.value.at(task.batch, task.head / a.group, first), a.value.dtype, count, a.value_width));
    fetches_.add(memory_of(a.key.at(task.batch, task.head / a.group, first), a.key.dtype, count, a.width));
  }

  void absorb(const Patch& patch, int64_t panel) {
    const int64_t value_width = attention_.value_width;
    const int64_t stride = scores_.stride();
    const int64_t keys = patch.keys;
    const bool is_first = patch.first_key == 0;
    T* sums = sums_.row(panel * value_width);
    compute_scores(attention_, patch, keys_.matrix(), queries_.matrix(panel * attention_.width), scores_.row(0),
                   stride);

    for (int64_t lane = 0; lane < patch.queries; lane += V::size) {
      T* scores = scores_.row(0) + lane;
      const V earlier = is_first ? V(-math::kInfinity) : V::load(largest_.row(panel) + lane);
      // A NaN that this misses still reaches the total.
      V largest = earlier;
      V largest_of_rest = earlier;
      for (int64_t key = 0; 2 * key < keys; ++key) {
        largest = fast_max(V::load(scores + key * stride), largest);
        largest_of_rest = fast_max(V::load(scores + (keys - 1 - key) * stride), largest_of_rest);
      }
      largest = fast_max(largest, largest_of_rest);
      const V origin = origin_for(largest);
      V total = 0;
      const auto keep = [&](int64_t offset, V weight) {
        weight.store(scores + offset);
        total += weight;
      };
      for_each_weight(scores, stride, keys, origin, keep, [&] { fetches_.step(); });
      if (!is_first) {
        const V fade = weight_of(earlier - origin);
        total = fma(fade, V::load(totals_.row(panel) + lane), total);
        scale_column(sums + lane, fade);
      }
      largest.store(largest_.row(panel) + lane);
      total.store(totals_.row(panel) + lane);
    }
    multiply(values_.matrix().transposed(), scores_.matrix(), sums, stride, value_width, keys, patch.queries,
             !is_first);
  }

  void scale_column(T* sums, V factor) const {
    const int64_t stride = sums_.stride();
    for (int64_t left = attention_.value_width; left > 0; --left, sums += stride) (V::load(sums) * factor).store(sums);
  }

  void finish(const Patch& patch, int64_t panel) const {
    const Attention& a = attention_;
    for (int64_t lane = 0; lane < patch.queries; lane += V::size) {
      V total = V::load(totals_.row(panel) + lane);
      total = select(total == 0, 1, total);
      scale_column(sums_.row(panel * a.value_width) + lane, 1 / total);
      (origin_for(V::load(largest_.row(panel) + lane)) + log(total)).store(totals_.row(panel) + lane);
    }
    const auto target = [&](const Heads& heads) {
      return heads.at<OutputMatrix>(patch.batch, patch.head, patch.first_query);
    };
    totals_.store(a.logsumexp.dtype, target(a.logsumexp).transposed(), 1, patch.queries, panel);
    const InputMatrix sums = sums_.matrix(panel * a.value_width).transposed();
    if (const OutputMatrix output = target(a.output); a.output.dtype == a.logsumexp.dtype &&
                                                      output.column_stride == 1 && a.value_width % V::size == 0 &&
                                                      output.row_stride >= a.value_width) {
      return kernels_for(a.output).pack(output.data, output.row_stride, sums, patch.queries, a.value_width);
    }
    values_.load(a.logsumexp.dtype, sums, patch.queries, a.value_width);
    values_.store(a.output.dtype, target(a.output), patch.queries, a.value_width);
  }

  const Attention& attention_;
  // These four have a part for each panel, with a column for each of its queries.
  Block<T> queries_;
  Block<T> sums_;
  Block<T> largest_;
  Block<T> totals_;
  Block<T> keys_;
  Block<T> values_;
  Block<T> scores_;
  FetchQueue fetches_;
};

/// Turns a row of scores into unnormalised weights, in place. Returns their total, and the origin in `origin`.
template <class T>
T exponentiate_row(T* scores, const T* mask, int64_t visible, int64_t keys, T scale, T& origin) {
  using V = Vec<T>;
  V largest = -math::kInfinity;
  for (int64_t key = 0; key < keys; key += V::size) {
    V score = V::load(scores + key) * scale;
    if (mask != nullptr) score += V::load(mask + key);
    if (key + V::size > visible) score = select(V::iota() < visible - key, score, -math::kInfinity);
    score.store(scores + key);
    largest = fast_max(score, largest);
  }
  origin = origin_for(V(horizontal_max(largest)))[0];
  V total = 0;
  for (int64_t key = 0; key < keys; key += V::size) {
    const V weight = weight_of(V::load(scores + key) - origin);
    weight.store(scores + key);
    total += weight;
  }
  return horizontal_sum(total);
}

/// With too few queries to fill the lanes, as in generating a token, the keys and values are read once where they lie.
/// The queries of `heads_together` heads, which must share their keys, are the rows of one product.
template <class T>
void decode(const Attention& a, int64_t heads_together, int64_t begin, int64_t end) {
  const int64_t rows = heads_together * a.queries;
  const int64_t keys = visible_keys(a, a.queries);
  const Block<T> queries(rows, a.width);
  const Block<T> scores(rows, keys);
  const Block<T> mask(1, keys);
  const Block<T> sums(rows, a.value_width);
  for (int64_t task = begin; task < end; ++task) {
    const int64_t batch = task * heads_together / a.heads;
    const int64_t first_head = task * heads_together % a.heads;
    for (int64_t i = 0; i < heads_together; ++i) {
      queries.load(a.query.dtype, a.query.at(batch, first_head + i, 0), a.queries, a.width, i * a.queries);
    }
    scores.clear(rows);
    kernels_for(a.key).add_dot_products({rows,
                                         keys,
                                         a.width,
                                         queries.matrix(),
                                         a.key.at(batch, first_head / a.group, 0).transposed(),
                                         {scores.row(0), scores.stride(), 1}});
    T totals[kMostDecodedRows];
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t head = first_head + row / a.queries;
      const int64_t query = row % a.queries;
      if (a.mask.data != nullptr) mask.load(a.mask.dtype, a.mask.at(batch, head, query), 1, keys);
      T origin = 0;
      const T total = exponentiate_row(scores.row(row), a.mask.data != nullptr ? mask.row(0) : nullptr,
                                       visible_keys(a, query + 1), keys, static_cast<T>(a.scale), origin);
      totals[row] = total == 0 ? 1 : total;
      *static_cast<T*>(a.logsumexp.at<OutputMatrix>(batch, head, query).data) = origin + std::log(totals[row]);
    }
    sums.clear(rows);
    kernels_for(a.value).add_scaled_rows({rows,
                                          a.value_width,
                                          keys,
                                          scores.matrix(),
                                          a.value.at(batch, first_head / a.group, 0),
                                          {sums.row(0), sums.stride(), 1}});
    for (int64_t row = 0; row < rows; ++row) {
      const auto target = a.output.at<OutputMatrix>(batch, first_head + row / a.queries, row % a.queries);
      kernels_for(a.output).finish({.m = 1, .n = a.value_width, .c = target, .alpha = 1 / totals[row]},
                                   sums.matrix(row), 1);
    }
  }
}

template <class T>
void forward(const Attention& a) {
  if (2 * a.queries <= at_most(Vec<T>::size, 2 * kMostDecodedRows) && a.key.column_stride == 1 &&
      a.value.column_stride == 1) {
    int64_t together = at_most(kMostDecodedRows / a.queries, a.group);
    while (a.group % together != 0) --together;
    return parallel_for(a.batches * a.heads / together, grain_for((together * a.queries + 4) * query_cost(a)),
                        [&](int64_t begin, int64_t end) { decode<T>(a, together, begin, end); });
  }
  // Longer blocks copy the keys less often, and shorter ones are shared out more evenly.
  int64_t length = 512;
  while (length > 64 && a.batches * a.heads * divide_up(a.queries, length) < int64_t{4} * available_threads())
    length /= 2;
  const int64_t blocks = divide_up(a.queries, length);
  length = at_most(length, a.queries);
  const int64_t tasks = a.batches * a.heads * blocks;
  const auto task_at = [&](int64_t index) {
    if (index == tasks) return Queries{};
    // Under a causal mask the last queries take longest, so they go first.
    const int64_t first = (blocks - 1 - index % blocks) * length;
    return Queries{index / blocks / a.heads, index / blocks % a.heads, first, at_most(first + length, a.queries)};
  };
  parallel_for(tasks, grain_for(length * query_cost(a)), [&](int64_t begin, int64_t end) {
    BlockedForward<T> worker(a, divide_up(length, kPanelWidth<T>));
    for (int64_t index = begin; index < end; ++index) worker.run(task_at(index), task_at(index + 1));
  });
}

}  // namespace

void attend(const Attention& attention) {
  (attention.query.dtype == DType::Float64 ? forward<double> : forward<float>)(attention);
}

}  // namespace rush::cpu::RUSH_ISA
