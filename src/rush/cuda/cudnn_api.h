#pragma once

// The part of cuDNN 9's graph interface that we call, so that building needs none of its headers.
// The tests compile these lists against NVIDIA's header: see tests/cuda/standin/cudnn.cpp.

#include <cstddef>
#include <cstdint>

#define RUSH_CUDNN_CONSTANTS(X)                                         \
  X(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, 100)                              \
  X(CUDNN_ATTR_CONVOLUTION_CONV_MODE, 101)                              \
  X(CUDNN_ATTR_CONVOLUTION_DILATIONS, 102)                              \
  X(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 103)                         \
  X(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 104)                          \
  X(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 105)                           \
  X(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 106)                           \
  X(CUDNN_ATTR_ENGINECFG_ENGINE, 300)                                   \
  X(CUDNN_ATTR_ENGINEHEUR_MODE, 200)                                    \
  X(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, 201)                         \
  X(CUDNN_ATTR_ENGINEHEUR_RESULTS, 202)                                 \
  X(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, 1303)                             \
  X(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 401)                       \
  X(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, 400)                              \
  X(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 402)                      \
  X(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, 800)                              \
  X(CUDNN_ATTR_OPERATIONGRAPH_OPS, 801)                                 \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, 706)               \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, 707)                \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, 708)           \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, 710)                  \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, 711)                  \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, 709)                   \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, 712)             \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, 713)              \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, 714)         \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, 715)                \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, 717)                \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, 716)                 \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 700)                \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 701)                 \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, 702)            \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, 703)                    \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, 704)                    \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, 705)                    \
  X(CUDNN_ATTR_OPERATION_DIAGONAL_BAND_MASK_BDESC, 3005)                \
  X(CUDNN_ATTR_OPERATION_DIAGONAL_BAND_MASK_COMPARISON_MODE, 3007)      \
  X(CUDNN_ATTR_OPERATION_DIAGONAL_BAND_MASK_XDESC, 3000)                \
  X(CUDNN_ATTR_OPERATION_DIAGONAL_BAND_MASK_YDESC, 3006)                \
  X(CUDNN_ATTR_OPERATION_SDPA_BWD_DKDESC, 2860)                         \
  X(CUDNN_ATTR_OPERATION_SDPA_BWD_DODDESC, 2862)                        \
  X(CUDNN_ATTR_OPERATION_SDPA_BWD_DQDESC, 2859)                         \
  X(CUDNN_ATTR_OPERATION_SDPA_BWD_DVDESC, 2861)                         \
  X(CUDNN_ATTR_OPERATION_SDPA_BWD_KDESC, 2852)                          \
  X(CUDNN_ATTR_OPERATION_SDPA_BWD_ODESC, 2854)                          \
  X(CUDNN_ATTR_OPERATION_SDPA_BWD_QDESC, 2851)                          \
  X(CUDNN_ATTR_OPERATION_SDPA_BWD_SCALEDESC, 2856)                      \
  X(CUDNN_ATTR_OPERATION_SDPA_BWD_STATSDESC, 2855)                      \
  X(CUDNN_ATTR_OPERATION_SDPA_BWD_SUBGRAPH, 2867)                       \
  X(CUDNN_ATTR_OPERATION_SDPA_BWD_SUBGRAPH_INPUT_UID, 2868)             \
  X(CUDNN_ATTR_OPERATION_SDPA_BWD_SUBGRAPH_OUTPUT_UID, 2869)            \
  X(CUDNN_ATTR_OPERATION_SDPA_BWD_VDESC, 2853)                          \
  X(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, 2801)                          \
  X(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, 2803)                          \
  X(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, 2800)                          \
  X(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, 2805)                      \
  X(CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC, 2804)                      \
  X(CUDNN_ATTR_OPERATION_SDPA_FWD_SUBGRAPH, 2811)                       \
  X(CUDNN_ATTR_OPERATION_SDPA_FWD_SUBGRAPH_INPUT_UID, 2812)             \
  X(CUDNN_ATTR_OPERATION_SDPA_FWD_SUBGRAPH_OUTPUT_UID, 2813)            \
  X(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, 2802)                          \
  X(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 900)                              \
  X(CUDNN_ATTR_TENSOR_DATA_TYPE, 901)                                   \
  X(CUDNN_ATTR_TENSOR_DIMENSIONS, 902)                                  \
  X(CUDNN_ATTR_TENSOR_IS_BY_VALUE, 908)                                 \
  X(CUDNN_ATTR_TENSOR_IS_VIRTUAL, 907)                                  \
  X(CUDNN_ATTR_TENSOR_STRIDES, 903)                                     \
  X(CUDNN_ATTR_TENSOR_UNIQUE_ID, 906)                                   \
  X(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, 1001)                        \
  X(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, 1000)                           \
  X(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, 1003)                            \
  X(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, 1)                            \
  X(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 3)                              \
  X(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, 4)                             \
  X(CUDNN_BACKEND_ENGINE_DESCRIPTOR, 2)                                 \
  X(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, 5)                         \
  X(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, 15)                        \
  X(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, 12)   \
  X(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, 11) \
  X(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, 10)         \
  X(CUDNN_BACKEND_OPERATION_DIAGONAL_BAND_MASK_DESCRIPTOR, 44)          \
  X(CUDNN_BACKEND_OPERATION_SDPA_BWD_DESCRIPTOR, 43)                    \
  X(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR, 41)                    \
  X(CUDNN_BACKEND_TENSOR_DESCRIPTOR, 17)                                \
  X(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, 16)                          \
  X(CUDNN_CROSS_CORRELATION, 1)                                         \
  X(CUDNN_DATA_BFLOAT16, 9)                                             \
  X(CUDNN_DATA_DOUBLE, 1)                                               \
  X(CUDNN_DATA_FLOAT, 0)                                                \
  X(CUDNN_DATA_HALF, 2)                                                 \
  X(CUDNN_HEUR_MODE_A, 3)                                               \
  X(CUDNN_HEUR_MODE_FALLBACK, 2)                                        \
  X(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, 1)                        \
  X(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, 4)                           \
  X(CUDNN_NUMERICAL_NOTE_TENSOR_CORE, 0)                                \
  X(CUDNN_POINTWISE_CMP_GE, 303)                                        \
  X(CUDNN_STATUS_NOT_SUPPORTED, 3000)                                   \
  X(CUDNN_STATUS_SUCCESS, 0)                                            \
  X(CUDNN_TYPE_BACKEND_DESCRIPTOR, 15)                                  \
  X(CUDNN_TYPE_BOOLEAN, 2)                                              \
  X(CUDNN_TYPE_CONVOLUTION_MODE, 7)                                     \
  X(CUDNN_TYPE_DATA_TYPE, 1)                                            \
  X(CUDNN_TYPE_DOUBLE, 5)                                               \
  X(CUDNN_TYPE_FLOAT, 4)                                                \
  X(CUDNN_TYPE_HANDLE, 0)                                               \
  X(CUDNN_TYPE_HEUR_MODE, 8)                                            \
  X(CUDNN_TYPE_INT64, 3)                                                \
  X(CUDNN_TYPE_NUMERICAL_NOTE, 11)                                      \
  X(CUDNN_TYPE_POINTWISE_MODE, 14)                                      \
  X(CUDNN_TYPE_VOID_PTR, 6)

// Handles and descriptors are void*, and enumerations are int.
#define RUSH_CUDNN_FUNCTIONS(X)                                               \
  X(cudnnGetVersion, size_t())                                                \
  X(cudnnGetErrorString, const char*(int))                                    \
  X(cudnnGetLastErrorString, void(char*, size_t))                             \
  X(cudnnCreate, int(void**))                                                 \
  X(cudnnSetStream, int(void*, void*))                                        \
  X(cudnnBackendCreateDescriptor, int(int, void**))                           \
  X(cudnnBackendDestroyDescriptor, int(void*))                                \
  X(cudnnBackendSetAttribute, int(void*, int, int, int64_t, const void*))     \
  X(cudnnBackendGetAttribute, int(void*, int, int, int64_t, int64_t*, void*)) \
  X(cudnnBackendFinalize, int(void*))                                         \
  X(cudnnBackendExecute, int(void*, void*, void*))

namespace rush::cuda::cudnn {

#define RUSH_CONSTANT(name, value) inline constexpr int name = value;
RUSH_CUDNN_CONSTANTS(RUSH_CONSTANT)
#undef RUSH_CONSTANT

}  // namespace rush::cuda::cudnn
