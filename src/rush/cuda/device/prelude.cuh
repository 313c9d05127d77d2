#pragma once

// Note [Device code]
// NVRTC compiles the files of this folder at run time, each after this prelude, with every function a device function.
// A .h file is also included by host code, and holds the arguments of kernels; a .cuh file is for the device alone.
//
// A kernel is a __global__ function template, or function, in rush::cuda with one parameter: a plain struct, declared
// `const __grid_constant__` so that indexing its arrays makes no copy. It may include the other files here and
// ops/formulas/*.h, and use what the prelude has. Of CUDA's own language it may use what the stand-in of the tests
// runs, which tests/cuda/standin/builtins.h lists. Inline PTX belongs in instructions.cuh.

// clang-format off
#include "rush/cuda/device/standard.cuh"
#include "rush/cuda/device/errors.h"
// clang-format on

#include "rush/cuda/device/indexer.h"
#include "rush/cuda/device/philox.h"
#include "rush/cuda/device/threads.cuh"
#include "rush/cuda/device/types.cuh"
