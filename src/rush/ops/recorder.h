#pragma once

// Note [Deferred execution]
// Inside run_deferred(), operators check their arguments, allocate their results and record gradients as ever, but a
// kernel's driver may hand the arithmetic to the thread's Recorder. Only the contents of storages are then pending.
// Reading such a storage, or writing one that the recording uses, flushes the recording: it is optimised as a whole and
// run. graph/deferred/ has the recorder and the optimiser.

#include <memory>

#include "rush/core/function_ref.h"
#include "rush/core/thread_state.h"
#include "rush/dispatch/operator.h"

namespace rush {

class ElementwisePlan;
class FusedKernel;
struct FusedGroup;

/// A structured operator's kernel.
using Fill = void (*)(const Value* arguments, const Tensor* outputs);

/// Each of these returns false if the caller must do the work at once. No output is empty or overlaps an input, except
/// that a formula may write an operand's very memory.
class Recorder {
 public:
  virtual bool record_formula(const Operator& op, const ElementwisePlan& plan, const Value* arguments,
                              const Tensor& out) = 0;
  virtual bool record_copy(const Tensor& target, const Tensor& source) = 0;
  virtual bool record_kernel(const Operator& op, Fill fill, const Value* arguments, TensorSpan outputs) = 0;
  virtual void flush() = 0;

 protected:
  ~Recorder() = default;
};

/// How a back end does the work of a recording.
struct Executor {
  void (*evaluate)(const ElementwisePlan& plan, const Value* arguments, const Tensor& out);
  void (*copy)(const Tensor& target, const Tensor& source);
  std::unique_ptr<FusedKernel> (*fuse)(const FusedGroup& group);
};

/// While this is null, no work on a GPU is deferred.
extern constinit const Executor* gpu_executor;

enum class Phase : uint8_t { Forward, Backward };

/// Runs `body` with deferred execution. However it ends, its work is done when the outermost call does.
extern void (*run_deferred)(Phase phase, FunctionRef<void()> body);

/// Spans a kernel, which holds addresses and so needs the operators that it calls to act at once.
struct Immediately : ScopedValue<Recorder*> {
  Immediately() : ScopedValue(thread_state.recorder, nullptr) {}
};

inline void record_or_fill(const Operator& op, Fill fill, const Value* arguments, TensorSpan outputs) {
  Recorder* recorder = thread_state.recorder;
  if (recorder == nullptr) return fill(arguments, outputs.data());
  if (recorder->record_kernel(op, fill, arguments, outputs)) return;
  const Immediately at_once;
  fill(arguments, outputs.data());
}

}  // namespace rush
