#pragma once

#include <cstdint>

#include "rush/core/dtype.h"
#include "rush/cuda/device/errors.h"
#include "rush/cuda/device/philox.h"

namespace rush::cuda {

struct PairArguments {
  uint64_t* target;
  uint64_t first;
  uint64_t second;
};

/// Evenly spaced numbers. Each half is measured from its own end, so both ends are exact.
struct EvenSteps {
  double start;
  double end;
  double step;
};

struct TableArguments {
  char* out;
  DType dtype;
  int64_t itemsize;
  int64_t count;
  EvenSteps real;
  EvenSteps imag;
  double base;
  uint64_t first_integer;
  uint64_t integer_step;
};

struct RandomArguments {
  void* out;
  int64_t count;
  Philox philox;
  double parameters[2];
  uint64_t first_integer;
  uint64_t integer_range;  // 0 is all 2^64.
  const void* probabilities;
  ErrorSink errors;
};

}  // namespace rush::cuda
