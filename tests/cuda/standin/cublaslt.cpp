// Stands in for libcublasLt. The real library keeps the descriptors. Its heuristics need a GPU, so the rules here come
// from its header and manual, and the "algorithm" holds the caller to whatever it promised when it asked for one.

#include <cublasLt.h>

#include <complex>
#include <cstring>
#include <vector>

#include "libraries.h"
#include "rush/cuda/cublaslt_api.h"
#include "standin.h"

#define CHECK_CONSTANT(name, value) static_assert(static_cast<int>(name) == (value));
#define CHECK_FUNCTION(name, ...) static_assert(standin::kIsPassedAlike<__VA_ARGS__, decltype(name)>);
RUSH_CUBLASLT_CONSTANTS(CHECK_CONSTANT)
RUSH_CUBLASLT_FUNCTIONS(CHECK_FUNCTION)

namespace {

using namespace standin;
using Ours = rush::cuda::cublaslt::HeuristicResult;
using Theirs = cublasLtMatmulHeuristicResult_t;
using Number = std::complex<double>;

static_assert(sizeof(Ours) == sizeof(Theirs) && offsetof(Ours, algorithm) == offsetof(Theirs, algo) &&
              offsetof(Ours, workspace_size) == offsetof(Theirs, workspaceSize) &&
              offsetof(Ours, state) == offsetof(Theirs, state));

void* real_function(const char* name) {
  static void* const library = loaded(dlopen(RUSH_NVIDIA_ROOT "/cu13/lib/libcublasLt.so.13", RTLD_NOW | RTLD_LOCAL));
  return loaded(dlsym(library, name));
}
#define REAL(name) reinterpret_cast<decltype(&(name))>(real_function(#name))

template <class T, class Getter, class Object, class Attribute>
T read(Getter getter, Object object, Attribute attribute) {
  T value{};
  size_t written = 0;
  if (getter(object, attribute, static_cast<void*>(&value), sizeof(value), &written) != CUBLAS_STATUS_SUCCESS)
    std::abort();
  return value;
}

struct Matrix {
  Matrix(cublasLtMatrixLayout_t layout, const void* data) : data(const_cast<void*>(data)) {
    const auto get = REAL(cublasLtMatrixLayoutGetAttribute);
    type = read<cudaDataType_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_TYPE);
    rows = read<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_ROWS);
    columns = read<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_COLS);
    leading = read<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_LD);
    batches = read<int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
    batch_stride = read<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
  }

  int parts() const { return type == CUDA_C_32F || type == CUDA_C_64F ? 2 : 1; }
  Real part() const {
    if (type == CUDA_R_16F || type == CUDA_R_16BF) return type == CUDA_R_16F ? Real::Float16 : Real::BFloat16;
    return type == CUDA_R_32F || type == CUDA_C_32F ? Real::Float32 : Real::Float64;
  }
  int64_t itemsize() const { return int64_t{parts()} * size_of(part()); }
  int64_t offset(int64_t batch, int64_t row, int64_t column) const {
    return batch * batch_stride + column * leading + row;
  }
  bool is_on_device() const {
    return is_device_memory(data, (offset(batches - 1, rows - 1, columns - 1) + 1) * itemsize());
  }
  Number number(const void* array, int64_t index) const {
    return {load(array, index * parts(), part()), parts() == 2 ? load(array, 2 * index + 1, part()) : 0};
  }

  void* data;
  cudaDataType_t type;
  int64_t rows, columns, leading, batches, batch_stride;
};

struct Product {
  Product(cublasLtMatmulDesc_t operation, const Matrix& a, const Matrix& b, const Matrix& c, const Matrix& d)
      : a(a), b(b), c(c), d(d) {
    const auto get = REAL(cublasLtMatmulDescGetAttribute);
    compute = read<cublasComputeType_t>(get, operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
    scale = read<cudaDataType_t>(get, operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE);
    transposes_a = read<cublasOperation_t>(get, operation, CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T;
    transposes_b = read<cublasOperation_t>(get, operation, CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T;
    has_bias = read<cublasLtEpilogue_t>(get, operation, CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_BIAS;
    bias = read<const void*>(get, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  }

  int64_t depth() const { return transposes_a ? a.rows : a.columns; }

  /// The rows of the manual's table of types that involve no integers and no float8.
  bool has_supported_types() const {
    if (a.type != b.type || c.type != d.type) return false;
    if (size_of(a.part()) == 2)
      return compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F && (d.type == a.type || d.type == CUDA_R_32F);
    if (scale != a.type || d.type != a.type) return false;
    if (a.part() == Real::Float64) return compute == CUBLAS_COMPUTE_64F;
    return compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  }

  cublasStatus_t check() const {
    for (const Matrix* matrix : {&a, &b, &c, &d}) {
      if (matrix->rows < 1 || matrix->columns < 1 || matrix->leading < matrix->rows || matrix->batch_stride < 0) {
        return refuse(CUBLAS_STATUS_INVALID_VALUE, "a matrix is empty, or its columns overlap");
      }
      if (matrix->batches != d.batches) return refuse(CUBLAS_STATUS_INVALID_VALUE, "the batch counts differ");
    }
    if ((transposes_a ? a.columns : a.rows) != d.rows || (transposes_b ? b.rows : b.columns) != d.columns ||
        (transposes_b ? b.columns : b.rows) != depth() || c.rows != d.rows || c.columns != d.columns) {
      return refuse(CUBLAS_STATUS_INVALID_VALUE, "the matrices' sizes do not match");
    }
    if (!has_supported_types()) return refuse(CUBLAS_STATUS_NOT_SUPPORTED, "cuBLASLt has no such combination of types");
    // The manual promises no algorithm for any epilogue. Refusing some keeps the way around them in use.
    return has_bias && (d.parts() == 2 || d.part() == Real::Float64) ? CUBLAS_STATUS_NOT_SUPPORTED
                                                                     : CUBLAS_STATUS_SUCCESS;
  }

  /// One batch of a factor, with the sums' index innermost.
  std::vector<Number> gather(const Matrix& factor, int64_t batch, int64_t count, bool sums_down_columns) const {
    std::vector<Number> numbers;
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t k = 0; k < depth(); ++k) {
        const Number x =
            factor.number(factor.data, sums_down_columns ? factor.offset(batch, k, i) : factor.offset(batch, i, k));
        numbers.push_back(compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? Number(to_tf32(x.real()), to_tf32(x.imag())) : x);
      }
    }
    return numbers;
  }

  Number times(Number x, Number y) const { return d.parts() == 2 ? x * y : x.real() * y.real(); }

  void run(Number alpha, Number beta) const {
    for (int64_t batch = 0; batch < d.batches; ++batch) {
      const std::vector<Number> left = gather(a, batch, d.rows, transposes_a);
      const std::vector<Number> right = gather(b, batch, d.columns, !transposes_b);
      for (int64_t column = 0; column < d.columns; ++column) {
        for (int64_t row = 0; row < d.rows; ++row) {
          Number sum = 0;
          for (int64_t k = 0, length = depth(); k < length; ++k)
            sum += times(left[row * length + k], right[column * length + k]);
          sum = times(alpha, sum);
          if (beta != 0.0) sum += times(beta, c.number(c.data, c.offset(batch, row, column)));
          if (has_bias) sum += d.number(bias, row);
          const int64_t at = d.offset(batch, row, column) * d.parts();
          store(d.data, at, d.part(), sum.real());
          if (d.parts() == 2) store(d.data, at + 1, d.part(), sum.imag());
        }
      }
    }
  }

  Matrix a, b, c, d;
  cublasComputeType_t compute;
  cudaDataType_t scale;
  bool transposes_a, transposes_b, has_bias;
  const void* bias;
};

struct Algorithm {
  uint32_t alignments[4];
  uint64_t bias_alignment;
  uint64_t workspace_bytes;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

}  // namespace

struct cublasLtContext {
  int device;
};

// NOLINTBEGIN(readability-*): the names are NVIDIA's.
#pragma GCC visibility push(default)
extern "C" {

/// A test sets this to make so many products fail.
int standin_cublaslt_failures = 0;

const char* cublasLtGetStatusString(cublasStatus_t status) { return REAL(cublasLtGetStatusString)(status); }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  if (current_device() < 0) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = new cublasLtContext{current_device()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  return REAL(cublasLtMatmulDescCreate)(operation, compute, scale);
}
cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  return REAL(cublasLtMatrixLayoutCreate)(layout, type, rows, columns, leading);
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preferences) {
  return REAL(cublasLtMatmulPreferenceCreate)(preferences);
}

#define FORWARD(Kind, Attribute)                                                                            \
  cublasStatus_t Kind##Destroy(Kind##_t object) { return REAL(Kind##Destroy)(object); }                     \
  cublasStatus_t Kind##SetAttribute(Kind##_t object, Attribute attribute, const void* value, size_t size) { \
    return REAL(Kind##SetAttribute)(object, attribute, value, size);                                        \
  }
FORWARD(cublasLtMatmulDesc, cublasLtMatmulDescAttributes_t)
FORWARD(cublasLtMatrixLayout, cublasLtMatrixLayoutAttribute_t)
FORWARD(cublasLtMatmulPreference, cublasLtMatmulPreferenceAttributes_t)

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preferences, int wanted, Theirs* results,
                                              int* count) {
  if (handle->device != current_device() || wanted < 1) return CUBLAS_STATUS_INVALID_VALUE;
  const Product product(operation, {a, nullptr}, {b, nullptr}, {c, nullptr}, {d, nullptr});
  *count = 0;
  if (const cublasStatus_t status = product.check(); status != CUBLAS_STATUS_SUCCESS) return status;
  const auto get = REAL(cublasLtMatmulPreferenceGetAttribute);
  const auto most_bytes = read<uint64_t>(get, preferences, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  const Algorithm algorithm{
      {read<uint32_t>(get, preferences, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
       read<uint32_t>(get, preferences, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
       read<uint32_t>(get, preferences, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES),
       read<uint32_t>(get, preferences, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)},
      uint64_t{1} << std::countr_zero(reinterpret_cast<uintptr_t>(product.bias) | 256U),
      product.depth() >= 64 ? std::min<uint64_t>(most_bytes, 4096) : 0};  // As if the sums were split.
  results[0] = {.workspaceSize = algorithm.workspace_bytes, .state = CUBLAS_STATUS_SUCCESS};
  std::memcpy(&results[0].algo, &algorithm, sizeof(algorithm));
  *count = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a_data, cublasLtMatrixLayout_t a, const void* b_data,
                              cublasLtMatrixLayout_t b, const void* beta, const void* c_data, cublasLtMatrixLayout_t c,
                              void* d_data, cublasLtMatrixLayout_t d, const cublasLtMatmulAlgo_t* chosen,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  if (handle->device != current_device()) return refuse(CUBLAS_STATUS_INVALID_VALUE, "the handle is another device's");
  const Product product(operation, {a, a_data}, {b, b_data}, {c, c_data}, {d, d_data});
  if (const cublasStatus_t status = product.check(); status != CUBLAS_STATUS_SUCCESS) return status;
  if (product.d.batches > UINT16_MAX) return refuse(CUBLAS_STATUS_EXECUTION_FAILED, "too many batches for a grid");
  if (standin_cublaslt_failures > 0) {
    --standin_cublaslt_failures;
    return CUBLAS_STATUS_EXECUTION_FAILED;
  }
  Algorithm algorithm{};
  std::memcpy(&algorithm, chosen, sizeof(algorithm));
  const uint32_t* alignment = algorithm.alignments;
  for (const Matrix* matrix : {&product.a, &product.b, &product.c, &product.d}) {
    const int64_t step = matrix->batches > 1 ? matrix->batch_stride * matrix->itemsize() : 0;
    const uint64_t needed = std::max<uint64_t>(*alignment++, matrix->itemsize());
    if (!is_aligned(matrix->data, needed) || step % needed != 0) {
      return refuse(CUBLAS_STATUS_NOT_SUPPORTED, "a matrix is less aligned than the algorithm needs");
    }
    if (!matrix->is_on_device())
      return refuse(CUBLAS_STATUS_EXECUTION_FAILED, "a matrix is not in the device's memory");
  }
  if (product.has_bias && (!is_aligned(product.bias, algorithm.bias_alignment) ||
                           !is_device_memory(product.bias, product.d.rows * product.d.itemsize()))) {
    return refuse(CUBLAS_STATUS_NOT_SUPPORTED, "the bias is misaligned, or is not in the device's memory");
  }
  if (c_data == d_data && c != d)
    return refuse(CUBLAS_STATUS_INVALID_VALUE, "in place, C and D must have one descriptor");
  if (workspace_bytes < algorithm.workspace_bytes || !is_aligned(workspace, 256) ||
      (workspace_bytes > 0 && !is_device_memory(workspace, workspace_bytes))) {
    return refuse(CUBLAS_STATUS_INVALID_VALUE, "the workspace is too small or is misaligned");
  }
  Matrix scales = product.d;
  scales.type = product.scale;
  const auto work = [=, alpha = scales.number(alpha, 0), beta = scales.number(beta, 0)] {
    if (workspace_bytes > 0) std::memset(workspace, 0xff, workspace_bytes);
    product.run(alpha, beta);
  };
  return enqueue(stream, work) ? CUBLAS_STATUS_SUCCESS
                               : refuse(CUBLAS_STATUS_EXECUTION_FAILED, "the stream is another device's");
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-*)
