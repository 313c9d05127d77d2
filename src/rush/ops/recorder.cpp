#include "rush/ops/recorder.h"

namespace rush {

constinit const Executor* gpu_executor = nullptr;
void (*run_deferred)(Phase, FunctionRef<void()>) = [](Phase /*phase*/, FunctionRef<void()> body) { body(); };

}  // namespace rush
