#pragma once

// The part of cuBLASLt's binary interface that we call, so that building needs none of its headers.
// The tests compile these lists against NVIDIA's header: see tests/cuda/standin/cublaslt.cpp.

#include <cstddef>
#include <cstdint>

#define RUSH_CUBLASLT_CONSTANTS(X)                  \
  X(CUBLASLT_EPILOGUE_BIAS, 4)                      \
  X(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)           \
  X(CUBLASLT_MATMUL_DESC_EPILOGUE, 7)               \
  X(CUBLASLT_MATMUL_DESC_TRANSA, 3)                 \
  X(CUBLASLT_MATMUL_DESC_TRANSB, 4)                 \
  X(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)    \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)  \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)  \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)  \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)  \
  X(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)  \
  X(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)          \
  X(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6) \
  X(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)      \
  X(CUBLAS_COMPUTE_32F, 68)                         \
  X(CUBLAS_COMPUTE_32F_FAST_TF32, 77)               \
  X(CUBLAS_COMPUTE_64F, 70)                         \
  X(CUBLAS_OP_N, 0)                                 \
  X(CUBLAS_OP_T, 1)                                 \
  X(CUBLAS_STATUS_ALLOC_FAILED, 3)                  \
  X(CUBLAS_STATUS_NOT_SUPPORTED, 15)                \
  X(CUBLAS_STATUS_SUCCESS, 0)                       \
  X(CUDA_C_32F, 4)                                  \
  X(CUDA_C_64F, 5)                                  \
  X(CUDA_R_16BF, 14)                                \
  X(CUDA_R_16F, 2)                                  \
  X(CUDA_R_32F, 0)                                  \
  X(CUDA_R_64F, 1)

// Handles and descriptors are void*, and enumerations are int.
#define RUSH_CUBLASLT_FUNCTIONS(X)                                                                                   \
  X(cublasLtGetStatusString, const char*(int))                                                                       \
  X(cublasLtCreate, int(void**))                                                                                     \
  X(cublasLtMatmulDescCreate, int(void**, int, int))                                                                 \
  X(cublasLtMatmulDescSetAttribute, int(void*, int, const void*, size_t))                                            \
  X(cublasLtMatmulDescDestroy, int(void*))                                                                           \
  X(cublasLtMatrixLayoutCreate, int(void**, int, uint64_t, uint64_t, int64_t))                                       \
  X(cublasLtMatrixLayoutSetAttribute, int(void*, int, const void*, size_t))                                          \
  X(cublasLtMatrixLayoutDestroy, int(void*))                                                                         \
  X(cublasLtMatmulPreferenceCreate, int(void**))                                                                     \
  X(cublasLtMatmulPreferenceSetAttribute, int(void*, int, const void*, size_t))                                      \
  X(cublasLtMatmulPreferenceDestroy, int(void*))                                                                     \
  X(cublasLtMatmulAlgoGetHeuristic, int(void*, void*, void*, void*, void*, void*, void*, int, void*, int*))          \
  X(cublasLtMatmul, int(void*, void*, const void*, const void*, void*, const void*, void*, const void*, const void*, \
                        void*, void*, void*, const void*, void*, size_t, void*))

namespace rush::cuda::cublaslt {

#define RUSH_CONSTANT(name, value) inline constexpr int name = value;
RUSH_CUBLASLT_CONSTANTS(RUSH_CONSTANT)
#undef RUSH_CONSTANT

struct HeuristicResult {
  uint64_t algorithm[8];
  size_t workspace_size;
  int state;
  float waves;
  int reserved[4];
};

}  // namespace rush::cuda::cublaslt
