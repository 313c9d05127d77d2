#include "rush/ops/autocast.h"

#include <unordered_map>

#include "rush/api/copies.h"
#include "rush/core/thread_state.h"
#include "rush/dispatch/call.h"

namespace rush {
namespace {

struct Mode {
  bool is_enabled;
  DType half_dtype;
};

/// That of the CPU, and that of GPUs.
constinit thread_local Mode modes[2] = {{false, DType::BFloat16}, {false, DType::Float16}};

/// Unless an operator is Transparent, its parts are hidden from this layer: ours may use a product where PyTorch's has
/// a kernel of full precision.
enum class Policy : uint8_t { Unchanged, Half, Float32, Widest, Transparent, Refused };
using PolicyRow = std::pair<Policy, std::string_view>;

constexpr PolicyRow kCpuPolicies[] = {
    {Policy::Half,
     "_addmm_activation _convolution addbmm addmm baddbmm bmm conv1d conv2d conv3d conv_tbc conv_transpose1d "
     "conv_transpose2d conv_transpose3d linalg_vecdot linear matmul mm prelu scaled_dot_product_attention "},
    {Policy::Float32,
     "_pad_from_self adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d binary_cross_entropy "
     "binary_cross_entropy_with_logits cdist "
     "cholesky cholesky_inverse cholesky_solve cosine_embedding_loss cross_entropy_loss ctc_loss fft_fft fft_fft2 "
     "fft_fftn fft_hfft fft_ifft fft_ifft2 fft_ifftn fft_ihfft fft_irfft fft_irfft2 fft_irfftn fft_rfft fft_rfft2 "
     "fft_rfftn fractional_max_pool2d fractional_max_pool3d geqrf grid_sampler grid_sampler_2d grid_sampler_3d "
     "hinge_embedding_loss huber_loss inverse kl_div l1_loss linalg_cholesky linalg_cholesky_ex linalg_cond linalg_eig "
     "linalg_eigh linalg_eigvals linalg_eigvalsh linalg_householder_product linalg_inv linalg_inv_ex linalg_lstsq "
     "linalg_matrix_rank linalg_qr linalg_solve linalg_svd linalg_svdvals linalg_tensorinv linalg_tensorsolve lu_solve "
     "margin_ranking_loss max_pool3d max_unpool2d max_unpool3d mse_loss multi_margin_loss multilabel_margin_loss "
     "nanquantile nll_loss nll_loss2d nll_loss_nd orgqr ormqr pinverse poisson_nll_loss polar prod qr quantile "
     "reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d replication_pad3d smooth_l1_loss "
     "soft_margin_loss stft svd trace triangular_solve triplet_margin_loss view_as_complex "},
    {Policy::Widest, "cat index_copy stack "},
    {Policy::Transparent, "chain_matmul einsum inner linalg_multi_dot pad tensordot "},
};

constexpr PolicyRow kGpuPolicies[] = {
    {Policy::Half,
     "_addmm_activation _convolution addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc "
     "conv_transpose1d conv_transpose2d conv_transpose3d convolution einsum linalg_multi_dot linalg_vecdot linear "
     "matmul "
     "mm mv prelu scaled_dot_product_attention "},
    {Policy::Float32,
     "_upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d _upsample_nearest_exact2d "
     "_upsample_nearest_exact3d acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss "
     "cosine_similarity cross_entropy_loss cumprod cumsum dist erfinv exp expm1 frobenius_norm group_norm "
     "hinge_embedding_loss huber_loss kl_div l1_loss layer_norm linalg_matrix_norm linalg_norm linalg_vector_norm log "
     "log10 log1p log2 log_softmax logsumexp margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss "
     "native_layer_norm nll_loss nll_loss2d nll_loss_nd norm nuclear_norm pdist poisson_nll_loss pow prod reciprocal "
     "renorm rms_norm rsqrt sinh smooth_l1_loss soft_margin_loss softmax softplus square sum tan triplet_margin_loss "
     "upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d upsample_nearest2d "
     "upsample_nearest3d "
     "upsample_trilinear3d "},
    {Policy::Widest, "addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot vdot "},
    {Policy::Transparent, "inner "},
    {Policy::Refused, "binary_cross_entropy "},
};

using Policies = std::unordered_map<std::string_view, Policy>;

const Policies* by_name(Span<PolicyRow> rows) {
  auto* policies = new Policies;
  for (const auto& [policy, names] : rows) {
    for (size_t start = 0, end = 0; (end = names.find(' ', start)) != std::string_view::npos; start = end + 1) {
      policies->emplace(names.substr(start, end - start), policy);
    }
  }
  return policies;
}

Policy policy_of(const Operator& op, bool on_gpu) {
  static const Policies* const tables[] = {by_name(kCpuPolicies), by_name(kGpuPolicies)};
  if (op.variant != Variant::Functional || !modes[on_gpu].is_enabled) return Policy::Unchanged;
  const auto found = tables[on_gpu]->find(op.origin != nullptr ? op.origin->name : op.name);
  return found != tables[on_gpu]->end() ? found->second : Policy::Unchanged;
}

/// The position of the argument that says what to compute in, or -1.
int dtype_position(const Operator& op) {
  for (int position = 0; position < op.arguments.size(); ++position) {
    if (op.arguments[position].type == ArgumentType::DType) return position;
  }
  return -1;
}

struct ConvertedWeight {
  Tensor weight;  // Keeps the cache's key in use.
  Tensor as_it_was;
  uint64_t write_count = 0;
  Tensor copy;

  bool serves(DType target) const {
    return copy.defined() && copy.dtype() == target && weight.storage() == as_it_was.storage() &&
           weight.storage()->write_count() == write_count && is_same_memory(weight, as_it_was) &&
           copy.requires_grad() == thread_state.records_gradients() &&
           copy.is_inference() == thread_state.inference_mode;
  }
};

constinit thread_local bool is_cache_enabled = true;
// A thread's end must not free tensors, since it does not hold the host's lock.
constinit thread_local std::unordered_map<const TensorImpl*, ConvertedWeight>* cache = nullptr;

/// Any other layer must see each conversion.
bool is_plain_weight(const Tensor& tensor) {
  const KeySet keys = tensor.keys() | (thread_state.forced & ~(keys::kAutocast | keys::kProfiler));
  return (keys & ~(keys::kBackends | keys::kMisaligned)) == keys::kAutograd && !tensor.base().defined() &&
         is_graph_leaf(tensor);
}

Tensor converted(const Tensor& tensor, DType target) {
  if (!is_cache_enabled || tensor.dtype() != DType::Float32 || !is_plain_weight(tensor)) return to(tensor, target);
  if (cache == nullptr) cache = new std::unordered_map<const TensorImpl*, ConvertedWeight>;
  if (const ConvertedWeight& known = (*cache)[tensor.impl()]; known.serves(target)) return known.copy;
  Tensor copy = to(tensor, target);
  const ConvertedWeight stale = std::exchange(
      (*cache)[tensor.impl()], {tensor, tensor.alias(tensor.layout()), tensor.storage()->write_count(), copy});
  return copy;
}

void autocast_layer(const Operator& op, KeySet remaining, const Value* arguments, Results& results) {
  bool on_gpu = false;
  for_each_tensor(op.tensor_arguments, arguments,
                  [&](const Tensor& tensor) { on_gpu |= tensor.device().type == DeviceType::CUDA; });
  const auto is_eligible = [&](const Tensor& tensor) {
    return tensor.device().type == (on_gpu ? DeviceType::CUDA : DeviceType::CPU) &&
           (is_half(tensor.dtype()) || tensor.dtype() == DType::Float32);
  };
  const Policy policy = policy_of(op, on_gpu);
  check(policy != Policy::Refused,
        "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast. Use "
        "binary_cross_entropy_with_logits or BCEWithLogitsLoss, without the sigmoid");
  if (policy == Policy::Transparent) return redispatch(op, remaining, arguments, results);
  const SuppressLayers inside(keys::kAutocast);
  if (policy == Policy::Unchanged) return redispatch(op, remaining, arguments, results);

  DType target = policy == Policy::Float32 ? DType::Float32 : modes[on_gpu].half_dtype;
  if (policy == Policy::Widest) {
    std::optional<DType> widest;
    for_each_tensor(op.tensor_arguments, arguments, [&](const Tensor& tensor) {
      if (is_eligible(tensor)) widest = promote_types(widest.value_or(tensor.dtype()), tensor.dtype());
    });
    target = widest.value_or(target);
  }
  EditedArguments cast(op, arguments);
  // A reduction that can be told its dtype needs no copy.
  if (const int position = on_gpu ? dtype_position(op) : -1; policy == Policy::Float32 && position >= 0) {
    if (arguments[position].is_none() && is_eligible(arguments[0].tensor())) cast.set(position, target);
    return call(op, cast.values(), results);
  }
  cast.convert(op.tensor_arguments, [&](const Tensor& tensor) {
    return is_eligible(tensor) && tensor.dtype() != target ? converted(tensor, target) : Tensor();
  });
  call(op, cast.values(), results);  // The copies may need other layers than the originals did.
}

const RegisterLayer registration(keys::kAutocast, autocast_layer);

}  // namespace

bool (*is_graph_leaf)(const Tensor&) = nullptr;

bool is_autocast_enabled(bool on_gpus) {
  return (thread_state.forced & keys::kAutocast) != 0 && modes[on_gpus].is_enabled;
}

void set_autocast_enabled(bool enabled, bool on_gpus) {
  modes[on_gpus].is_enabled = enabled;
  const bool is_needed = modes[0].is_enabled || modes[1].is_enabled;
  thread_state.forced = is_needed ? thread_state.forced | keys::kAutocast : thread_state.forced & ~keys::kAutocast;
}

bool is_autocast_cache_enabled() { return is_cache_enabled; }
void set_autocast_cache_enabled(bool enabled) { is_cache_enabled = enabled; }
void clear_autocast_cache() { delete std::exchange(cache, nullptr); }

DType autocast_dtype(bool on_gpus) { return modes[on_gpus].half_dtype; }

void set_autocast_dtype(DType dtype, bool on_gpus) {
  check(is_half(dtype), "autocast takes bfloat16 or float16, not {}", traits(dtype).name);
  modes[on_gpus].half_dtype = dtype;
}

}  // namespace rush
