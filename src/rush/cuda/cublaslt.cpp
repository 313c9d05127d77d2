#include "rush/cuda/cublaslt.h"

#include <memory>
#include <mutex>

#include "rush/core/gpu_settings.h"
#include "rush/cuda/arguments.h"
#include "rush/cuda/backend.h"
#include "rush/cuda/cublaslt_api.h"
#include "rush/cuda/libraries.h"
#include "rush/cuda/plan_cache.h"

namespace rush::cuda {
namespace {

using namespace cublaslt;

constexpr uintptr_t kFullAlignment = 256;  // What the heuristics assume, unless they are told otherwise.
/// Its kernels spread batches along a dimension of the grid that ends at 65,535.
constexpr int64_t kMostBatches = 32768;

struct Functions {
  Functions() {
    const Library file("libcublasLt.so.13");
#define RUSH_BIND(name, ...) file.bind(name, #name);
    RUSH_CUBLASLT_FUNCTIONS(RUSH_BIND)
#undef RUSH_BIND
  }

#define RUSH_DECLARE(name, ...) std::add_pointer_t<__VA_ARGS__> name;
  RUSH_CUBLASLT_FUNCTIONS(RUSH_DECLARE)
#undef RUSH_DECLARE
};

const Functions& library() {
  static const Functions loaded;
  return loaded;
}

/// Leaves the product to our own kernel. If it is the device that has failed, launching that one raises.
struct Refusal {
  int status;
};

void check_status(int status) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) fail<ErrorKind::OutOfMemory>("CUDA out of memory in cuBLASLt");
  if (status != CUBLAS_STATUS_SUCCESS) throw Refusal{status};
}

/// What the first element of every batch is aligned to.
int64_t batch_alignment(const void* data, const BlasMatrix& matrix, DType dtype) {
  return alignment_of(data, kFullAlignment | static_cast<uintptr_t>(matrix.batch_stride * itemsize(dtype)));
}

using Owned = std::unique_ptr<void, int (*)(void*)>;

template <class Create, class... Arguments>
Owned create(Create make, int (*destroy)(void*), Arguments... arguments) {
  void* object = nullptr;
  check_status(make(&object, arguments...));
  return {object, destroy};
}

/// The library insists on each attribute's exact size, so every call names T.
template <class T, class Setter>
void set(Setter setter, const Owned& object, int attribute, std::type_identity_t<T> value) {
  check_status(setter(object.get(), attribute, static_cast<const void*>(&value), sizeof(value)));
}

int data_type(DType dtype) {
  switch (dtype) {
    case DType::Float16: return CUDA_R_16F;
    case DType::BFloat16: return CUDA_R_16BF;
    case DType::Float32: return CUDA_R_32F;
    case DType::Float64: return CUDA_R_64F;
    case DType::Complex64: return CUDA_C_32F;
    case DType::Complex128: return CUDA_C_64F;
    default: fail_for_dtype("addmm_cuda", dtype);
  }
}

int compute_type(DType dtype) {
  if (real_dtype(dtype) == DType::Float64) return CUBLAS_COMPUTE_64F;
  return !is_half(dtype) && gpu_settings.matmul_allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

bool may_round_parts(DType dtype) {
  if (dtype == DType::Float16) return gpu_settings.matmul_allows_float16_reduction;
  return dtype != DType::BFloat16 || gpu_settings.matmul_allows_bfloat16_reduction;
}

Owned describe_matrix(const BlasMatrix& matrix, DType dtype, int64_t rows, int64_t columns, int64_t batches) {
  const Functions& lt = library();
  if (matrix.is_transposed) std::swap(rows, columns);
  Owned layout = create(lt.cublasLtMatrixLayoutCreate, lt.cublasLtMatrixLayoutDestroy, data_type(dtype), rows, columns,
                        matrix.leading);
  if (batches > 1) {
    const auto setter = lt.cublasLtMatrixLayoutSetAttribute;
    set<int32_t>(setter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batches));
    set<int64_t>(setter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
  }
  return layout;
}

Owned describe_operation(const BlasProduct& product) {
  const Functions& lt = library();
  Owned operation = create(lt.cublasLtMatmulDescCreate, lt.cublasLtMatmulDescDestroy,
                           compute_type(product.factor_dtype), data_type(compute_dtype(product.factor_dtype)));
  const auto setter = lt.cublasLtMatmulDescSetAttribute;
  set<int32_t>(setter, operation, CUBLASLT_MATMUL_DESC_TRANSA, product.a.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<int32_t>(setter, operation, CUBLASLT_MATMUL_DESC_TRANSB, product.b.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (product.bias != nullptr) {
    set<uint32_t>(setter, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set<const void*>(setter, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias);
  }
  return operation;
}

Owned describe_preferences(const BlasProduct& product) {
  const Functions& lt = library();
  Owned preferences = create(lt.cublasLtMatmulPreferenceCreate, lt.cublasLtMatmulPreferenceDestroy);
  const auto setter = lt.cublasLtMatmulPreferenceSetAttribute;
  // NVIDIA's advice for Hopper and later, and for the earlier ones.
  const uint64_t mebibytes = current_properties().major >= 9 ? 32 : 4;
  set<uint64_t>(setter, preferences, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, mebibytes << 20);
  if (!may_round_parts(product.result_dtype)) {  // The other schemes round the parts of a split sum to half precision.
    set<uint32_t>(setter, preferences, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                  CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  }
  const auto align = [&](int attribute, const void* data, const BlasMatrix& matrix, DType dtype) {
    set<uint32_t>(setter, preferences, attribute, static_cast<uint32_t>(batch_alignment(data, matrix, dtype)));
  };
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, product.a.data, product.a, product.factor_dtype);
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, product.b.data, product.b, product.factor_dtype);
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, product.c, product.d, product.result_dtype);
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, product.d.data, product.d, product.result_dtype);
  return preferences;
}

struct Plan {
  Plan(const BlasProduct& p, void* handle)
      : operation(describe_operation(p)),
        a(describe_matrix(p.a, p.factor_dtype, p.m, p.k, p.batches)),
        b(describe_matrix(p.b, p.factor_dtype, p.k, p.n, p.batches)),
        d(describe_matrix(p.d, p.result_dtype, p.m, p.n, p.batches)) {
    int count = 0;
    const int status = library().cublasLtMatmulAlgoGetHeuristic(
        handle, operation.get(), a.get(), b.get(), d.get(), d.get(), describe_preferences(p).get(), 1, &choice, &count);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) check_status(status);
    is_supported = status == CUBLAS_STATUS_SUCCESS && count > 0 && choice.state == CUBLAS_STATUS_SUCCESS;
  }

  Owned operation, a, b, d;  // C has d too, which the library asks for when it works in place.
  HeuristicResult choice{};
  bool is_supported;
};

PlanKey key_of(const BlasProduct& product) {
  PlanKey key{current_device().index,
              static_cast<int64_t>(product.factor_dtype),
              static_cast<int64_t>(product.result_dtype),
              compute_type(product.factor_dtype),
              may_round_parts(product.result_dtype),
              product.m,
              product.n,
              product.k,
              product.batches,
              alignment_of(product.c, kFullAlignment),
              product.bias != nullptr ? alignment_of(product.bias, kFullAlignment) : 0};
  for (const BlasMatrix* matrix : {&product.a, &product.b, &product.d}) {
    key.append(
        {matrix->leading, matrix->batch_stride, matrix->is_transposed, alignment_of(matrix->data, kFullAlignment)});
  }
  return key;
}

struct State {
  std::mutex mutex;  // A plan's bias pointer is set anew for each call.
  void* handles[kMostDevices] = {};
  PlanCache<Plan> plans;
};

bool try_planned_product(const BlasProduct& product) {
  const Functions& lt = library();
  static State& state = *new State;  // Never destroyed: the library may be unloaded first.
  const std::lock_guard lock(state.mutex);
  void*& handle = state.handles[current_device().index];
  if (handle == nullptr) check_status(lt.cublasLtCreate(&handle));
  const Plan& plan = state.plans.find(key_of(product), [&] { return Plan(product, handle); });
  if (!plan.is_supported) return false;

  if (product.bias != nullptr) {
    set<const void*>(lt.cublasLtMatmulDescSetAttribute, plan.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                     product.bias);
  }
  alignas(16) double alpha[2];
  alignas(16) double beta[2];
  product.alpha.store(alpha, compute_dtype(product.factor_dtype));
  product.beta.store(beta, compute_dtype(product.factor_dtype));
  const auto bytes = static_cast<int64_t>(plan.choice.workspace_size);
  const Workspace workspace(bytes);
  check_status(lt.cublasLtMatmul(handle, plan.operation.get(), alpha, product.a.data, plan.a.get(), product.b.data,
                                 plan.b.get(), beta, product.c, plan.d.get(), const_cast<void*>(product.d.data),
                                 plan.d.get(), plan.choice.algorithm, workspace.data(), bytes, current_stream()));
  return true;
}

/// Up to kMostBatches of the product, from batch `first`.
BlasProduct part_of(BlasProduct product, int64_t first) {
  const auto advance = [first](const void*& data, const BlasMatrix& matrix, DType dtype) {
    data = static_cast<const char*>(data) + first * matrix.batch_stride * itemsize(dtype);
  };
  advance(product.a.data, product.a, product.factor_dtype);
  advance(product.b.data, product.b, product.factor_dtype);
  advance(product.c, product.d, product.result_dtype);
  advance(product.d.data, product.d, product.result_dtype);
  product.batches = std::min(product.batches - first, kMostBatches);
  return product;
}

}  // namespace

bool try_blas_product(const BlasProduct& product) {
  if (product.m > INT32_MAX || product.n > INT32_MAX || product.k > INT32_MAX) return false;
  int64_t done = 0;
  try {
    while (done < product.batches && try_planned_product(part_of(product, done))) done += kMostBatches;
  } catch (const Refusal& refusal) {
    warn_once(format("cuBLASLt failed ({}), so a slower kernel takes its place",
                     std::string_view(library().cublasLtGetStatusString(refusal.status))));
  }
  if (done >= product.batches) return true;
  // Starting again could add to some batches twice.
  check(done == 0 || product.beta.equals(0), "cuBLASLt took only {} of {} batches", done, product.batches);
  return false;
}

}  // namespace rush::cuda
