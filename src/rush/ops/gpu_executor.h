#pragma once

#include "rush/ops/recorder.h"

namespace rush {

/// Remembers the runs of one plan on a GPU.
class Replayer {
 public:
  virtual ~Replayer() = default;
  /// Calls `launch`, or repeats with one call to the driver what that did for an equal `key`. The key has all the
  /// addresses and numbers that its work depends on.
  virtual void run(IntSpan key, FunctionRef<void()> launch) = 0;
};

/// What `gpu_executor` points to. It does not fuse reductions.
struct GpuExecutor : Executor {
  static const GpuExecutor& get() { return static_cast<const GpuExecutor&>(*gpu_executor); }

  /// Runs a kernel, which may yet find that it must hand its work to the CPU.
  void (*fill)(const Operator& op, Fill fill, const Value* arguments, TensorSpan outputs);
  /// The thread's stream. A recording runs on the one that it was made for, whichever thread needs its results.
  void* (*current_stream)(Device device);
  void (*run_on)(Device device, void* stream, FunctionRef<void()> body);
  std::unique_ptr<Replayer> (*make_replayer)();
};

}  // namespace rush
