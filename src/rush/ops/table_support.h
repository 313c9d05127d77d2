#pragma once

// What the generated tables are written with.

#include "rush/api/copies.h"
#include "rush/core/thread_state.h"
#include "rush/cpu/elementwise_loop.h"
#include "rush/cpu/isa.h"
#include "rush/dispatch/call.h"
#include "rush/dispatch/derivative.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/elementwise.h"
#include "rush/ops/gradients/copies.h"
#include "rush/ops/promotion.h"
#include "rush/ops/recorder.h"
#include "rush/ops/structured.h"
#include "rush/ops/targets.h"

#ifdef __x86_64__
#define RUSH_LOOPS(table, index) \
  {cpu::baseline::table + (index), cpu::avx2::table + (index), cpu::avx512::table + (index)}
#else
#define RUSH_LOOPS(table, index) {cpu::baseline::table + (index)}
#endif

namespace rush {

/// Reads the four arguments dtype, layout, device and pin_memory.
inline TensorOptions unbox_options(const Value* values) {
  check<ErrorKind::NotImplemented>(values[1].is_none() || values[1].get<LayoutKind>() == LayoutKind::Strided,
                                   "only the strided layout is supported");
  return {values[0].optional<DType>(), values[2].optional<Device>()};
}

/// An element-wise operand as a tensor, even if it was passed as a number.
class AsTensor {
 public:
  explicit AsTensor(const Value& value)
      : wrapped_(value.is_number() ? Tensor::wrap_number(value.number()) : Tensor()), value_(value) {}
  operator const Tensor&() const { return value_.is_tensor() ? value_.tensor() : wrapped_; }

 private:
  Tensor wrapped_;
  const Value& value_;
};

inline void store_specs(TensorSpec spec, TensorSpec* specs) { *specs = std::move(spec); }

template <size_t N>
void store_specs(TensorSpecs<N> described, TensorSpec* specs) {
  for (TensorSpec& spec : described) *specs++ = std::move(spec);
}

}  // namespace rush
