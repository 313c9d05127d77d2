#include "rush/cpu/attention.h"

#include <cmath>
#include <cstring>

#include "rush/core/memory.h"
#include "rush/cpu/kernels_simd/gemm_tiles.h"
#include "rush/cpu/parallel.h"
#include "rush/cpu/simd/math.h"

// Note [Queries lie across the lanes]
// Scores are computed transposed, with a row for each key. A softmax then runs down the rows, each lane by itself,
// and keys and values are the factors whose elements the tiles broadcast, so neither is ever transposed.

namespace rush::cpu::RUSH_ISA {
namespace {

constexpr int64_t kKeyBlock = 16 * kTileRows;
constexpr int64_t kQueryBlock = 64;  // Of the backward pass.
constexpr int64_t kKeysPerFetch = Vec<float>::size < 16 ? 2 : 1;
constexpr int64_t kMostDecodedRows = 8;

/// The softmax's exponential, for an x that is at most about 0. Weights that are too small to count become zero,
/// since the subnormal products that they would lead to are slow on Intel processors.
template <class T>
RUSH_SIMD_INLINE Vec<T> weight_of(Vec<T> x) {
  const auto [n, remainder] = math::reduce_by_ln2(x, math::kExponentBias<T>);
  const Vec<T> weight = math::exp_near_zero(remainder) * Vec<T>::from_bits(n << math::kFractionBits<T>);
  return select(x < (math::kIsFloat<T> ? -80 : -700), 0, weight);
}

/// What to subtract from scores whose largest is given. If all are masked, their weights must be zeros, not NaN.
template <class T>
RUSH_SIMD_INLINE Vec<T> origin_for(Vec<T> largest) {
  return select(largest == -math::kInfinity, 0, largest);
}

const GemmKernels& kernels_for(const Heads& heads) { return gemm_kernels(heads.dtype); }

/// The rows of a matrix of one head, which usually lie between those of the other heads.
template <class Matrix>
Upcoming memory_of(const Matrix& matrix, DType dtype, int64_t rows, int64_t columns) {
  if (matrix.column_stride != 1) return {};
  return {static_cast<const char*>(matrix.data), rows, columns * itemsize(dtype), matrix.row_stride * itemsize(dtype)};
}

/// Memory for the next steps, which is fetched a row at a time while the exponentials keep the vector units busy.
class FetchQueue {
 public:
  void add(const Upcoming& memory) {
    if (memory.runs > 0 && count_ < kCapacity) queue_[count_++] = memory;
  }
  void clear() { count_ = 0; }

  RUSH_SIMD_INLINE void step() {
    if (count_ == 0) return;
    Upcoming& memory = queue_[count_ - 1];
    fetch_now({memory.data, 1, memory.run_bytes});
    memory.data += memory.stride_bytes;
    if (--memory.runs == 0) --count_;
  }

 private:
  static constexpr int kCapacity = 6;

  Upcoming queue_[kCapacity];  // The last is the most urgent.
  int count_ = 0;
};

/// Working memory for a matrix. Its rows hold whole vectors, and are spaced so as to spread over the cache.
template <class T>
class Block {
 public:
  Block(int64_t rows, int64_t columns)
      : stride_((divide_up(columns, kLine) | (columns > kPanelWidth<T> ? 1 : 0)) * kLine), memory_(rows * stride_) {}

  int64_t stride() const { return stride_; }
  T* row(int64_t index) const { return memory_.data() + index * stride_; }
  InputMatrix matrix(int64_t first_row = 0, int64_t first_column = 0) const {
    return {row(first_row) + first_column, stride_, 1};
  }

  void clear(int64_t rows) const { std::memset(row(0), 0, rows * stride_ * sizeof(T)); }
  void load(DType dtype, const InputMatrix& source, int64_t rows, int64_t columns, int64_t first_row = 0) const {
    gemm_kernels(dtype).pack(row(first_row), stride_, source, rows, columns);
  }
  void store(DType dtype, const OutputMatrix& target, int64_t rows, int64_t columns, int64_t first_row = 0) const {
    gemm_kernels(dtype).finish({.m = rows, .n = columns, .c = target}, matrix(first_row), 1);
  }

 private:
  static constexpr int64_t kLine = 64 / sizeof(T);

  int64_t stride_;
  Scratch<T> memory_;
};

/// c = a @ b, or c += a @ b, where the rows of b and c hold whole vectors.
template <class T>
void multiply(const InputMatrix& a, const InputMatrix& b, T* c, int64_t c_stride, int64_t rows, int64_t depth,
              int64_t columns, bool accumulates) {
  for (int64_t column = 0; column < columns; column += kPanelWidth<T>) {
    const Tile<T> tile{depth,
                       static_cast<const T*>(a.data),
                       a.row_stride,
                       a.column_stride,
                       static_cast<const T*>(b.data) + column,
                       b.row_stride,
                       c + column,
                       c_stride,
                       accumulates ? c + column : nullptr,
                       c_stride};
    multiply_panel(tile, rows, divide_up(at_most(columns - column, kPanelWidth<T>), Vec<T>::size));
  }
}

/// Up to a panel's width of one head's queries, against up to kKeyBlock keys.
struct Patch {
  int64_t batch;
  int64_t head;
  int64_t first_query;
  int64_t queries;
  int64_t first_key;
  int64_t keys;
};

/// How many keys, from the first, the queries before `end` see.
int64_t visible_keys(const Attention& attention, int64_t end) {
  return attention.is_causal ? at_most(end, attention.keys) : attention.keys;
}

/// The scaled and masked scores, with a row for each key. `queries` has a column for each query.
template <class T>
void compute_scores(const Attention& attention, const Patch& patch, const InputMatrix& keys, const InputMatrix& queries,
                    T* scores, int64_t stride) {
  using V = Vec<T>;
  Tile<T> tile{attention.width,
               static_cast<const T*>(keys.data),
               keys.row_stride,
               1,
               static_cast<const T*>(queries.data),
               queries.row_stride,
               scores,
               stride};
  tile.alpha = static_cast<T>(attention.scale);
  if (const Heads& mask = attention.mask; mask.data != nullptr) {
    const InputMatrix source = mask.at(patch.batch, patch.head, patch.first_query, patch.first_key).transposed();
    if (source.column_stride == 0 && itemsize(mask.dtype) == sizeof(T)) {
      tile.addend = static_cast<const T*>(source.data);
      tile.addend_row_stride = source.row_stride;
      tile.addend_column_stride = 0;
    } else {
      kernels_for(mask).pack(scores, stride, source, patch.keys, patch.queries);
      tile.addend = scores;
      tile.addend_row_stride = stride;
    }
  }
  multiply_panel(tile, patch.keys, divide_up(patch.queries, V::size));

  for (int64_t key = patch.keys - 1; attention.is_causal && key >= 0; --key) {
    const int64_t hidden = at_most(patch.first_key + key - patch.first_query, patch.queries);
    if (hidden <= 0) break;
    for (int64_t lane = 0; lane < hidden; lane += V::size) {
      T* score = scores + key * stride + lane;
      select(V::iota() < hidden - lane, -math::kInfinity, V::load(score)).store(score);
    }
  }
}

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
    for (int64_t first_key = 0; first_key < visible_keys(a, end); first_key += kKeyBlock) {
      const int64_t count = at_most(visible_keys(a, end) - first_key, kKeyBlock);
      keys_.load(a.key.dtype, a.key.at(batch, head / a.group, first_key), count, a.width);
      values_.load(a.value.dtype, a.value.at(batch, head / a.group, first_key), count, a.value_width);
      fetches_.clear();
      if (first_key + count < visible_keys(a, end)) {
        fetch_keys(task, first_key + count);
      } else {
        fetch_keys(next_task, 0);
        fetch_queries(a.query, next_task, a.width);
        fetch_queries(a.output, task, a.value_width);
      }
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
      for (int64_t key = 0; key < keys; ++key) {
        const V weight = weight_of(V::load(scores + key * stride) - origin);
        weight.store(scores + key * stride);
        total += weight;
        if (key % kKeysPerFetch == 0) fetches_.step();
      }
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

/// About what a query costs, in the thread pool's terms.
int64_t query_cost(const Attention& a) { return a.keys * (a.width + a.value_width) / 4; }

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
  int64_t length = 256;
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

/// Recomputes the weights block by block from their logsumexp, for the heads that share one head of keys.
template <class T>
class Backward {
  using V = Vec<T>;

 public:
  Backward(const Attention& attention, const AttentionGradients& gradients)
      : attention_(attention),
        gradients_(gradients),
        keys_(attention.keys, attention.width),
        values_(attention.keys, attention.value_width),
        key_gradient_(attention.keys, attention.width),
        value_gradient_(attention.keys, attention.value_width),
        queries_(kQueryBlock, attention.width),
        output_gradient_(kQueryBlock, attention.value_width),
        query_gradient_(kQueryBlock, attention.width),
        query_columns_(attention.width, kQueryBlock),
        output_columns_(attention.value_width, kQueryBlock),
        output_gradient_columns_(attention.value_width, kQueryBlock),
        logsumexp_(1, kQueryBlock),
        mean_gradient_(1, kQueryBlock),
        weights_(kKeyBlock, kQueryBlock),
        score_gradient_(kKeyBlock, kQueryBlock) {}

  /// Takes every parts-th block of queries. The keys' and values' gradients from those stay here until stored.
  void run(int64_t batch, int64_t key_head, int64_t part, int64_t parts) {
    const Attention& a = attention_;
    const DType dtype = a.query.dtype;
    for (int64_t first = 0; first < a.keys; first += kKeyBlock) {
      const int64_t count = at_most(a.keys - first, kKeyBlock);
      fetch_now(memory_of(a.key.at(batch, key_head, first), dtype, count, a.width));
      fetch_now(memory_of(a.value.at(batch, key_head, first), dtype, count, a.value_width));
      keys_.load(dtype, a.key.at(batch, key_head, first), count, a.width, first);
      values_.load(dtype, a.value.at(batch, key_head, first), count, a.value_width, first);
    }
    key_gradient_.clear(a.keys);
    value_gradient_.clear(a.keys);
    const int64_t blocks = divide_up(a.queries, kQueryBlock);
    const auto block_at = [&](int64_t index) {
      const int64_t first = index % blocks * kQueryBlock;
      return Patch{batch, key_head * a.group + index / blocks, first, at_most(a.queries - first, kQueryBlock), 0, 0};
    };
    for (int64_t index = part; index < a.group * blocks; index += parts) {
      Patch block = block_at(index);
      load_queries(block);
      fetch_after(block, index + parts < a.group * blocks ? block_at(index + parts) : Patch{});
      for (const int64_t end = visible_keys(a, block.first_query + block.queries); block.first_key < end;
           block.first_key += kKeyBlock) {
        block.keys = at_most(end - block.first_key, kKeyBlock);
        accumulate(block);
      }
      query_gradient_.store(dtype, gradients_.query.at<OutputMatrix>(batch, block.head, block.first_query),
                            block.queries, a.width);
    }
  }

  void store(DType dtype, const OutputMatrix& keys, const OutputMatrix& values) const {
    const auto store_rows = [&](const Block<T>& sums, OutputMatrix target, int64_t width) {
      for (int64_t first = 0; first < attention_.keys; first += kKeyBlock) {
        const int64_t count = at_most(attention_.keys - first, kKeyBlock);
        fetch_now(memory_of(target, dtype, count, width));
        sums.store(dtype, target, count, width, first);
        target.data = static_cast<char*>(target.data) + count * target.row_stride * itemsize(dtype);
      }
    };
    store_rows(key_gradient_, keys, attention_.width);
    store_rows(value_gradient_, values, attention_.value_width);
  }

 private:
  void fetch_after(const Patch& block, const Patch& next) {
    const auto add = [&](const Heads& heads, const Patch& patch, int64_t width) {
      fetches_.add(memory_of(heads.at(patch.batch, patch.head, patch.first_query), heads.dtype, patch.queries, width));
    };
    fetches_.clear();
    add(attention_.output, next, attention_.value_width);
    add(gradients_.output, next, attention_.value_width);
    add(attention_.query, next, attention_.width);
    add(gradients_.query, block, attention_.width);
  }

  void load_queries(const Patch& block) const {
    const Attention& a = attention_;
    const DType dtype = a.query.dtype;
    const auto source = [&](const Heads& heads) { return heads.at(block.batch, block.head, block.first_query); };
    queries_.load(dtype, source(a.query), block.queries, a.width);
    output_gradient_.load(dtype, source(gradients_.output), block.queries, a.value_width);
    query_columns_.load(dtype, source(a.query).transposed(), a.width, block.queries);
    output_columns_.load(dtype, source(a.output).transposed(), a.value_width, block.queries);
    output_gradient_columns_.load(dtype, source(gradients_.output).transposed(), a.value_width, block.queries);
    logsumexp_.load(a.logsumexp.dtype, source(a.logsumexp).transposed(), 1, block.queries);
    for (int64_t lane = 0; lane < block.queries; lane += V::size) {
      V mean = 0;
      for (int64_t i = 0; i < a.value_width; ++i) {
        mean = fma(V::load(output_columns_.row(i) + lane), V::load(output_gradient_columns_.row(i) + lane), mean);
      }
      mean.store(mean_gradient_.row(0) + lane);
    }
  }

  /// Fills one panel of the weights and of the scores' gradient. The keys past the patch's are hidden from all of it.
  void differentiate_softmax(const Patch& patch, int64_t column, int64_t rows) {
    const int64_t stride = weights_.stride();
    T* weights = weights_.row(0) + column;
    T* gradient = score_gradient_.row(0) + column;
    compute_scores(attention_, patch, keys_.matrix(patch.first_key), query_columns_.matrix(0, column), weights, stride);
    multiply(values_.matrix(patch.first_key), output_gradient_columns_.matrix(0, column), gradient, stride, patch.keys,
             attention_.value_width, patch.queries, false);
    const V scale = attention_.scale;
    const int64_t visible_end = patch.keys * stride;
    for (int64_t lane = 0; lane < patch.queries; lane += V::size) {
      const V origin = V::load(logsumexp_.row(0) + column + lane);
      const V mean = V::load(mean_gradient_.row(0) + column + lane);
      int64_t at = lane;
      for (; at < visible_end; at += stride) {
        const V weight = weight_of(V::load(weights + at) - origin);
        weight.store(weights + at);
        (weight * scale * (V::load(gradient + at) - mean)).store(gradient + at);
        fetches_.step();
      }
      for (; at < rows * stride; at += stride) {
        V(0).store(weights + at);
        V(0).store(gradient + at);
      }
    }
  }

  void accumulate(const Patch& block) {
    const Attention& a = attention_;
    for (int64_t column = 0; column < block.queries; column += kPanelWidth<T>) {
      Patch patch = block;
      patch.first_query += column;
      patch.queries = at_most(block.queries - column, kPanelWidth<T>);
      const int64_t visible = visible_keys(a, patch.first_query + patch.queries) - block.first_key;
      patch.keys = visible < 0 ? 0 : at_most(visible, block.keys);
      differentiate_softmax(patch, column, block.keys);
    }
    multiply(weights_.matrix(), output_gradient_.matrix(), value_gradient_.row(block.first_key),
             value_gradient_.stride(), block.keys, block.queries, a.value_width, true);
    multiply(score_gradient_.matrix(), queries_.matrix(), key_gradient_.row(block.first_key), key_gradient_.stride(),
             block.keys, block.queries, a.width, true);
    multiply(score_gradient_.matrix().transposed(), keys_.matrix(block.first_key), query_gradient_.row(0),
             query_gradient_.stride(), block.queries, block.keys, a.width, block.first_key > 0);
  }

  const Attention& attention_;
  const AttentionGradients& gradients_;
  // A row for each key.
  Block<T> keys_;
  Block<T> values_;
  Block<T> key_gradient_;
  Block<T> value_gradient_;
  // A row for each query of the block.
  Block<T> queries_;
  Block<T> output_gradient_;
  Block<T> query_gradient_;
  // A column for each.
  Block<T> query_columns_;
  Block<T> output_columns_;
  Block<T> output_gradient_columns_;
  Block<T> logsumexp_;
  Block<T> mean_gradient_;  // Of the weights, as the weights weigh it.
  Block<T> weights_;
  Block<T> score_gradient_;
  FetchQueue fetches_;
};

template <class T>
void backward(const Attention& a, const AttentionGradients& gradients) {
  const int64_t key_heads = a.heads / a.group;
  const int64_t tasks = a.batches * key_heads;
  const auto result = [&](const Heads& heads, int64_t task) {
    return heads.at<OutputMatrix>(task / key_heads, task % key_heads, 0);
  };
  // A few heads give the threads too little to share, so their queries are dealt into parts, by the shapes alone.
  constexpr int64_t kEnoughTasks = 8;
  const int64_t parts = at_most(divide_up(kEnoughTasks, tasks), divide_up(a.group * a.queries, 4 * kQueryBlock));
  const int64_t key_room = round_up(a.width, Vec<T>::size);
  const Block<T> sums(parts > 1 ? tasks * parts * a.keys : 0, key_room + a.value_width);
  const auto sums_of = [&](int64_t index, int64_t column) {
    return OutputMatrix{sums.row(index * a.keys) + column, sums.stride(), 1};
  };
  parallel_for(tasks * parts, grain_for(2 * a.group * a.queries * query_cost(a) / parts),
               [&](int64_t begin, int64_t end) {
                 Backward<T> worker(a, gradients);
                 for (int64_t index = begin; index < end; ++index) {
                   const int64_t task = index / parts;
                   worker.run(task / key_heads, task % key_heads, index % parts, parts);
                   if (parts == 1)
                     worker.store(a.key.dtype, result(gradients.key, task), result(gradients.value, task));
                   if (parts > 1) worker.store(a.logsumexp.dtype, sums_of(index, 0), sums_of(index, key_room));
                 }
               });
  parallel_for(parts > 1 ? 2 * tasks : 0, grain_for(parts * a.keys * a.width), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const bool is_key = index % 2 == 0;
      const Gemm total{.m = a.keys,
                       .n = is_key ? a.width : a.value_width,
                       .c = result(is_key ? gradients.key : gradients.value, index / 2)};
      const InputMatrix first{sums_of(index / 2 * parts, is_key ? 0 : key_room).data, sums.stride(), 1,
                              a.keys * sums.stride()};
      kernels_for(a.key).finish(total, first, parts);
    }
  });
}

}  // namespace

void attend(const Attention& attention) {
  (attention.query.dtype == DType::Float64 ? forward<double> : forward<float>)(attention);
}

void attend_backward(const Attention& attention, const AttentionGradients& gradients) {
  (attention.query.dtype == DType::Float64 ? backward<double> : backward<float>)(attention, gradients);
}

}  // namespace rush::cpu::RUSH_ISA
