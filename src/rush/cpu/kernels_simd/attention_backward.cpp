#include "rush/cpu/kernels_simd/attention_blocks.h"
#include "rush/cpu/parallel.h"

namespace rush::cpu::RUSH_ISA {
namespace {

constexpr int64_t kQueryBlock = 64;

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
    for (int64_t lane = 0; lane < patch.queries; lane += V::size) {
      const V origin = V::load(logsumexp_.row(0) + column + lane);
      const V mean = V::load(mean_gradient_.row(0) + column + lane);
      const auto keep = [&](int64_t offset, V weight) {
        weight.store(weights + lane + offset);
        (weight * scale * (V::load(gradient + lane + offset) - mean)).store(gradient + lane + offset);
      };
      for_each_weight(weights + lane, stride, patch.keys, origin, keep, [&] { fetches_.step(); });
      for (int64_t at = lane + patch.keys * stride; at < rows * stride; at += stride) {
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
  const int64_t parts = at_most(divide_up(kEnoughTasks, tasks), divide_up(a.group * a.queries, 8 * kQueryBlock));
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

void attend_backward(const Attention& attention, const AttentionGradients& gradients) {
  (attention.query.dtype == DType::Float64 ? backward<double> : backward<float>)(attention, gradients);
}

}  // namespace rush::cpu::RUSH_ISA
