#pragma once

// The part of nvrtc.h that we call, so that the build does not need NVRTC. The tests check it against NVIDIA's header.

#include <cstddef>

struct _nvrtcProgram;  // NOLINT(bugprone-reserved-identifier)

namespace rush::cuda {

/// `Result` is an enumeration in which 0 is success.
template <class Result>
struct NvrtcApi {
  using Handle = _nvrtcProgram*;

  Result (*nvrtcVersion)(int* major, int* minor);
  const char* (*nvrtcGetErrorString)(Result result);
  Result (*nvrtcGetNumSupportedArchs)(int* count);
  Result (*nvrtcGetSupportedArchs)(int* architectures);
  Result (*nvrtcCreateProgram)(Handle* program, const char* source, const char* name, int header_count,
                               const char* const* header_texts, const char* const* header_names);
  Result (*nvrtcDestroyProgram)(Handle* program);
  Result (*nvrtcAddNameExpression)(Handle program, const char* expression);
  Result (*nvrtcCompileProgram)(Handle program, int option_count, const char* const* options);
  Result (*nvrtcGetProgramLogSize)(Handle program, size_t* size);
  Result (*nvrtcGetProgramLog)(Handle program, char* log);
  Result (*nvrtcGetLoweredName)(Handle program, const char* expression, const char** symbol);
  Result (*nvrtcGetCUBINSize)(Handle program, size_t* size);
  Result (*nvrtcGetCUBIN)(Handle program, char* image);
  Result (*nvrtcGetPTXSize)(Handle program, size_t* size);
  Result (*nvrtcGetPTX)(Handle program, char* image);
};

// clang-format off
#define RUSH_NVRTC_FUNCTIONS(X) \
  X(nvrtcVersion) X(nvrtcGetErrorString) X(nvrtcGetNumSupportedArchs) X(nvrtcGetSupportedArchs) \
  X(nvrtcCreateProgram) X(nvrtcDestroyProgram) X(nvrtcAddNameExpression) X(nvrtcCompileProgram) \
  X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetLoweredName) X(nvrtcGetCUBINSize) \
  X(nvrtcGetCUBIN) X(nvrtcGetPTXSize) X(nvrtcGetPTX)
// clang-format on

}  // namespace rush::cuda
