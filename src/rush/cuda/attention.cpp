// Attention takes one of three ways. A few queries, as in generation, have a kernel of our own, which needs no plan for
// each new number of keys. Half precision without a mask goes to cuDNN's flash attention. Everything else is two matrix
// products around a softmax, for as many queries at a time as a bounded amount of memory holds.

#include "rush/impl/cuda/attention.h"

#include <algorithm>
#include <bit>

#include "rush/api/copies.h"
#include "rush/api/views.h"
#include "rush/core/gpu_settings.h"
#include "rush/cuda/arguments.h"
#include "rush/cuda/cudnn.h"
#include "rush/cuda/device/attention.h"
#include "rush/cuda/matmul.h"
#include "rush/ops/attention.h"

namespace rush::cuda {
namespace {

using namespace cudnn;

constexpr int64_t kMostDecodedQueries = 4;
constexpr int64_t kWidestDecodedHead = int64_t{kQuad} * kMostTeamThreads;

/// Tensors are [batch, head, position, width].
struct Attention {
  int64_t queries() const { return query.size(2); }
  int64_t keys() const { return key.size(2); }

  Tensor query, key, value, mask;
  double scale;
  bool is_causal;
};

Attention prepare(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask, bool is_causal,
                  std::optional<double> scale) {
  return {with_plain_form(query),        with_plain_form(key),
          with_plain_form(value),        mask.defined() ? with_plain_form(mask) : mask,
          attention_scale(query, scale), is_causal};
}

/// For `count` queries of each head, from `first`. `logsumexp` is undefined if it is not to be written.
Scoring describe_scoring(const Attention& attention, int64_t first, int64_t count, const Tensor& logsumexp) {
  Dims sizes(attention.query.sizes().first(3));
  sizes.push_back(attention.keys());
  const Dims mask_strides = attention.mask.defined() ? broadcast_strides(attention.mask.layout(), sizes) : Dims(4, 0);
  FloatArray mask = floats_to_read(attention.mask);
  if (mask.data != nullptr)
    mask.data = static_cast<char*>(mask.data) + first * mask_strides[2] * attention.mask.itemsize();
  const Tensor own = logsumexp.defined() && first > 0 ? narrow(logsumexp, 2, first, count) : logsumexp;
  return {
      make_indexer<3, 3>({sizes[0], sizes[1], count},
                         {IntSpan(mask_strides).first(3), own.defined() ? own.strides() : IntSpan{0, 0, 0}, {0, 0, 1}}),
      first,
      mask,
      mask_strides[3],
      to_write(own),
      attention.scale,
      attention.is_causal};
}

/// Whether the rows are packed, and each starts at a multiple of `elements`.
bool has_aligned_rows(const Tensor& heads, int64_t elements) {
  for (int64_t d = 0; d < 3; ++d) {
    if (heads.size(d) > 1 && heads.stride(d) % elements != 0) return false;
  }
  return heads.stride(3) == 1 && heads.size(3) % elements == 0 &&
         alignment_of(heads.data(), 16) >= std::min<int64_t>(elements * heads.itemsize(), 16);
}

void decode(const Attention& attention, const Tensor& output, const Tensor& logsumexp) {
  const auto with_packed_rows = [](const Tensor& heads) { return heads.stride(3) == 1 ? heads : contiguous(heads); };
  const auto describe = [](const void* data, const Tensor& heads) {
    return DecodeArguments::Heads{const_cast<void*>(data), heads.stride(0), heads.stride(1), heads.stride(2),
                                  heads.size(3)};
  };
  const Tensor query = with_packed_rows(attention.query);
  const Tensor key = with_packed_rows(attention.key);
  const Tensor value = with_packed_rows(attention.value);
  const auto lanes = std::bit_ceil(static_cast<uint64_t>(divide_up(std::max(key.size(3), value.size(3)), kQuad)));
  const uint64_t threads = std::clamp<uint64_t>(
      lanes * std::bit_ceil(static_cast<uint64_t>(divide_up(attention.keys(), kQuad))), 32, kMostTeamThreads);
  launch({"attention.cuh", "attend_to_all", {query.dtype()}}, {logsumexp.numel(), static_cast<int64_t>(threads)},
         DecodeArguments{
             describe_scoring(attention, 0, attention.queries(), logsumexp), describe(query.data(), query),
             describe(key.data(), key), describe(value.data(), value), describe(output.mutable_data(), output),
             attention.queries(), query.size(1), query.size(1) / key.size(1), attention.keys(),
             static_cast<int32_t>(lanes),
             has_aligned_rows(query, kQuad) && has_aligned_rows(key, kQuad) && has_aligned_rows(value, kQuad)});
}

/// Some queries of every head. Those of the heads that share their keys are the rows of one matrix.
class QueryBlock {
 public:
  QueryBlock(const Attention& attention, int64_t first, int64_t count)
      : attention_(attention),
        first_(first),
        count_(count),
        keys_(attention.is_causal ? std::min(attention.keys(), first + count) : attention.keys()) {}

  /// How many queries to take at a time.
  static int64_t size_for(const Attention& attention) {
    constexpr int64_t kShareOfMemory = 128;
    constexpr int64_t kCausalQueries = 512;  // A block skips the keys that come after its last query.
    const int64_t bytes = attention.query.size(0) * attention.query.size(1) * attention.keys() *
                          itemsize(compute_dtype(attention.query.dtype()));
    const int64_t most = std::max<int64_t>(current_properties().total_bytes / kShareOfMemory / bytes, 1);
    return attention.is_causal ? std::min(most, kCausalQueries) : most;
  }

  Tensor own(const Tensor& heads) const { return narrow(heads, 2, first_, count_); }
  Tensor rows(const Tensor& heads) const { return reshape(own(heads), matrix_sizes(heads.size(3))); }
  /// The keys or values that some of these queries see.
  Tensor seen(const Tensor& heads) const { return narrow(heads, 2, 0, keys_); }

  /// Room for a number for each query and key.
  Tensor allocate_scores(DType dtype) const {
    return narrow(allocate_tensor(matrix_sizes(row_stride()), dtype), 3, 0, keys_);
  }

  /// The products of the rows of `heads` with the keys or values.
  Tensor products(const Tensor& query_rows, const Tensor& heads) const {
    Tensor scores = allocate_scores(compute_dtype(heads.dtype()));
    multiply(scores, query_rows, transpose(seen(heads), 2, 3));
    return scores;
  }

  /// Sets these queries' rows of `target` to `factor` times the weighted sums of `heads`.
  void weigh(const Tensor& target, const Tensor& weights, const Tensor& heads, double factor) const {
    if (target.size(1) == heads.size(1)) return multiply(own(target), weights, seen(heads), factor);
    const Tensor sums = allocate_tensor(matrix_sizes(target.size(3)), target.dtype());
    multiply(sums, weights, seen(heads), factor);
    copy_(own(target), view(sums, own(target).sizes()));
  }

  void run(const char* kernel, const Tensor& logsumexp, WeightArguments arguments) const {
    const RowPlan plan(attention_.query.size(0) * attention_.query.size(1) * count_, keys_, row_stride(), true);
    arguments.rows = plan.rows;
    arguments.scoring = describe_scoring(attention_, first_, count_, logsumexp);
    launch({"attention.cuh", kernel, {attention_.query.dtype()}}, plan.shape, arguments);
  }

 private:
  static constexpr int64_t kRowAlignment = 8;  // The fast kernels of cuBLASLt need rows that start every 16 bytes.

  int64_t row_stride() const { return divide_up(keys_, kRowAlignment) * kRowAlignment; }
  Dims matrix_sizes(int64_t columns) const {
    const int64_t shared_heads = attention_.key.size(1);
    return {attention_.query.size(0), shared_heads, attention_.query.size(1) / shared_heads * count_, columns};
  }

  const Attention& attention_;
  int64_t first_;
  int64_t count_;
  int64_t keys_;
};

void attend_in_blocks(const Attention& attention, const Tensor& output, const Tensor& logsumexp) {
  const int64_t size = QueryBlock::size_for(attention);
  for (int64_t first = 0; first < attention.queries(); first += size) {
    const QueryBlock block(attention, first, std::min(size, attention.queries() - first));
    const Tensor products = block.products(block.rows(attention.query), attention.key);
    const Tensor weights = is_half(output.dtype()) ? block.allocate_scores(output.dtype()) : products;
    block.run("attention_weights", logsumexp, {.products = products.data(), .weights = weights.mutable_data()});
    block.weigh(output, weights, attention.value, 1);
  }
}

struct Gradients {
  Tensor output, query, key, value;
};

void attend_in_blocks_backward(const Attention& attention, const Gradients& gradients) {
  const int64_t size = QueryBlock::size_for(attention);
  const DType dtype = attention.query.dtype();
  // Several blocks add up their parts of these two before they are rounded.
  const bool is_single =
      size >= attention.queries() && (!attention.is_causal || attention.keys() <= attention.queries());
  const auto sums_for = [&](const Tensor& result) {
    return is_single ? result : zero_(allocate_tensor(result.sizes(), compute_dtype(dtype)));
  };
  const Tensor key_sums = sums_for(gradients.key);
  const Tensor value_sums = sums_for(gradients.value);
  for (int64_t first = 0; first < attention.queries(); first += size) {
    const QueryBlock block(attention, first, std::min(size, attention.queries() - first));
    const Tensor queries = block.rows(attention.query);
    const Tensor incoming = block.rows(gradients.output);
    const Tensor products = block.products(queries, attention.key);
    const Tensor weight_gradients = block.products(incoming, attention.value);
    const Tensor weights = is_half(dtype) ? block.allocate_scores(dtype) : products;
    const Tensor product_gradients = is_half(dtype) ? block.allocate_scores(dtype) : weight_gradients;
    block.run("attention_weights_backward", Tensor(),
              {.products = products.data(),
               .weights = weights.mutable_data(),
               .weight_gradients = weight_gradients.data(),
               .product_gradients = product_gradients.mutable_data()});
    block.weigh(gradients.query, product_gradients, attention.key, attention.scale);
    const auto add_to = [&](const Tensor& sums, const Tensor& scores, const Tensor& rows, double factor) {
      const Tensor part = block.seen(sums);
      multiply(part, transpose(scores, 2, 3), rows, factor, is_single ? Tensor() : part);
    };
    add_to(key_sums, product_gradients, queries, attention.scale);
    add_to(value_sums, weights, incoming, 1);
  }
  if (is_single) return;
  copy_(gradients.key, key_sums);
  copy_(gradients.value, value_sums);
}

/// cuDNN does not say what it makes of a query whose keys are all masked, where we promise zeros.
bool suits_library(const Attention& attention) {
  constexpr int64_t kLeastVersion = 92900;
  return gpu_settings.cudnn_is_enabled && gpu_settings.attention_uses_cudnn && is_half(attention.query.dtype()) &&
         !attention.mask.defined() && attention.queries() > kMostDecodedQueries && attention.keys() > 1 &&
         attention.scale > 0 && attention.key.size(3) % 8 == 0 && attention.value.size(3) % 8 == 0 &&
         version() >= kLeastVersion;
}

/// One direction of cuDNN's attention, with its operands.
class LibraryAttention {
 public:
  struct Names {
    int descriptor, scale, subgraph, subgraph_input, subgraph_output;
  };

  LibraryAttention(const Attention& attention, const Names& names)
      : attention_(attention), names_(names), scale_(static_cast<float>(attention.scale)) {}

  void read(int attribute, const Tensor& heads) {
    const bool repeats = heads.layout().repeats_elements();
    inputs_.push_back(has_aligned_rows(heads, 8) && !repeats ? heads : clone(heads, MemoryFormat::Contiguous));
    add(attribute, inputs_.back().data(), inputs_.back());
  }

  /// Three dimensions get a fourth. Strides must be positive and aligned, even along a dimension of size 1.
  void add(int attribute, const void* data, const Tensor& tensor) {
    Layout layout{tensor.sizes(), tensor.strides()};
    layout.sizes.resize(4, 1);
    layout.strides.resize(4, 1);
    for (int64_t d = 2; d >= 0; --d) {
      if (layout.sizes[d] == 1) layout.strides[d] = layout.sizes[d + 1] * layout.strides[d + 1];
    }
    attributes_.push_back(attribute);
    operands_.emplace_back(data, std::move(layout), tensor.dtype());
  }

  bool try_run() {
    attributes_.push_back(names_.scale);
    operands_.emplace_back(&scale_);
    if (attention_.is_causal) operands_.emplace_back(&kHidden);
    const EngineRules rules{.allows_tensor_cores = true, .is_deterministic = gpu_settings.is_deterministic};
    return cudnn::try_run({names_.descriptor, attention_.is_causal}, operands_, rules, [&](GraphBuilder& graph) {
      Descriptor operation(names_.descriptor);
      for (int64_t i = 0; i < attributes_.size(); ++i) operation.set_descriptor(attributes_[i], graph.operand(i));
      if (attention_.is_causal) hide_later_keys(graph, operation);
      return graph.add(operation);
    });
  }

 private:
  static constexpr float kHidden = -__builtin_inff();

  /// A score stays where its row is at least its column.
  void hide_later_keys(GraphBuilder& graph, Descriptor& operation) const {
    const int64_t before = operands_.size();
    const int64_t after = before + 1;
    const Dims sizes{attention_.query.size(0), attention_.query.size(1), attention_.queries(), attention_.keys()};
    Descriptor band(CUDNN_BACKEND_OPERATION_DIAGONAL_BAND_MASK_DESCRIPTOR);
    band.set_descriptor(CUDNN_ATTR_OPERATION_DIAGONAL_BAND_MASK_XDESC, graph.intermediate(before, sizes))
        .set_descriptor(CUDNN_ATTR_OPERATION_DIAGONAL_BAND_MASK_BDESC, graph.operand(operands_.size() - 1))
        .set_descriptor(CUDNN_ATTR_OPERATION_DIAGONAL_BAND_MASK_YDESC, graph.intermediate(after, sizes))
        .set_enumerator(CUDNN_ATTR_OPERATION_DIAGONAL_BAND_MASK_COMPARISON_MODE, CUDNN_TYPE_POINTWISE_MODE,
                        CUDNN_POINTWISE_CMP_GE);
    operation.set_descriptor(names_.subgraph, graph.graph_of(graph.add(band)))
        .set_integers(names_.subgraph_input, {identifier_of(before)})
        .set_integers(names_.subgraph_output, {identifier_of(after)});
  }

  const Attention& attention_;
  Names names_;
  float scale_;
  TensorList inputs_;
  SmallVector<int, 12> attributes_;
  SmallVector<Operand, 12> operands_;
};

bool try_library(const Attention& attention, const Tensor& output, const Tensor& logsumexp) {
  if (!suits_library(attention) || !has_aligned_rows(output, 8)) return false;
  LibraryAttention call(attention,
                        {CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR, CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC,
                         CUDNN_ATTR_OPERATION_SDPA_FWD_SUBGRAPH, CUDNN_ATTR_OPERATION_SDPA_FWD_SUBGRAPH_INPUT_UID,
                         CUDNN_ATTR_OPERATION_SDPA_FWD_SUBGRAPH_OUTPUT_UID});
  const Tensor statistics =
      allocate_tensor(logsumexp.sizes(), DType::Float32);  // Contiguous, as NVIDIA's own front end has it.
  call.read(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, attention.query);
  call.read(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, attention.key);
  call.read(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, attention.value);
  call.add(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, output.mutable_data(), output);
  call.add(CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC, statistics.mutable_data(), statistics);
  if (!call.try_run()) return false;
  copy_(logsumexp, statistics);
  return true;
}

bool try_library_backward(const Attention& attention, const Tensor& output, const Tensor& logsumexp,
                          const Gradients& gradients) {
  if (!suits_library(attention)) return false;
  LibraryAttention call(attention,
                        {CUDNN_BACKEND_OPERATION_SDPA_BWD_DESCRIPTOR, CUDNN_ATTR_OPERATION_SDPA_BWD_SCALEDESC,
                         CUDNN_ATTR_OPERATION_SDPA_BWD_SUBGRAPH, CUDNN_ATTR_OPERATION_SDPA_BWD_SUBGRAPH_INPUT_UID,
                         CUDNN_ATTR_OPERATION_SDPA_BWD_SUBGRAPH_OUTPUT_UID});
  const Tensor statistics = contiguous(with_plain_form(logsumexp));
  call.read(CUDNN_ATTR_OPERATION_SDPA_BWD_QDESC, attention.query);
  call.read(CUDNN_ATTR_OPERATION_SDPA_BWD_KDESC, attention.key);
  call.read(CUDNN_ATTR_OPERATION_SDPA_BWD_VDESC, attention.value);
  call.read(CUDNN_ATTR_OPERATION_SDPA_BWD_ODESC, with_plain_form(output));
  call.read(CUDNN_ATTR_OPERATION_SDPA_BWD_DODDESC, gradients.output);
  call.add(CUDNN_ATTR_OPERATION_SDPA_BWD_STATSDESC, statistics.data(), statistics);
  call.add(CUDNN_ATTR_OPERATION_SDPA_BWD_DQDESC, gradients.query.mutable_data(), gradients.query);
  call.add(CUDNN_ATTR_OPERATION_SDPA_BWD_DKDESC, gradients.key.mutable_data(), gradients.key);
  call.add(CUDNN_ATTR_OPERATION_SDPA_BWD_DVDESC, gradients.value.mutable_data(), gradients.value);
  return call.try_run();
}

}  // namespace

void attention_kernel(const Tensor& query, const Tensor& key, const Tensor& value, double /*dropout_p*/, bool is_causal,
                      const Tensor& attn_mask, std::optional<double> scale, const Tensor& output,
                      const Tensor& logsumexp) {
  const Attention attention = prepare(query, key, value, attn_mask, is_causal, scale);
  if (attention.queries() <= kMostDecodedQueries && std::max(key.size(3), value.size(3)) <= kWidestDecodedHead) {
    return decode(attention, output, logsumexp);
  }
  if (!try_library(attention, output, logsumexp)) attend_in_blocks(attention, output, logsumexp);
}

void attention_backward_kernel(const Tensor& grad_out, const Tensor& query, const Tensor& key, const Tensor& value,
                               const Tensor& out, const Tensor& logsumexp, double /*dropout_p*/, bool is_causal,
                               const Tensor& attn_mask, std::optional<double> scale, const Tensor& grad_query,
                               const Tensor& grad_key, const Tensor& grad_value) {
  const Attention attention = prepare(query, key, value, attn_mask, is_causal, scale);
  const Gradients gradients{with_plain_form(grad_out), grad_query, grad_key, grad_value};
  if (!try_library_backward(attention, out, logsumexp, gradients)) attend_in_blocks_backward(attention, gradients);
}

}  // namespace rush::cuda
