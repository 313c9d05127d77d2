#pragma once

#include <string>

#include "rush/dispatch/operator.h"

namespace rush {

/// What the core asks of the CUDA back end, which is a library of its own: see docs/gpu.md.
struct Gpu {
  /// Runs an operator that has a `cpu` kernel or a formula.
  void (*run)(const Operator& op, Device device, const Value* arguments, Results& results);
  /// Copies between a GPU and another device. `source` broadcasts.
  void (*copy)(const Tensor& target, const Tensor& source, bool non_blocking);
  /// Moves the bytes of a CPU storage that nothing else has seen to page-locked memory.
  void (*pin)(StorageImpl& storage, bool keeps_values);
};

/// Loads and starts the back end on first use. Throws, with the reason, if there is no GPU to use.
const Gpu& gpu();

/// What `pin_memory=True` does to a factory's result, which is nothing unless there is a GPU.
void pin_new_tensor(const Tensor& tensor);

/// The device with its index, which for a GPU is by default the thread's current one. Other kinds have no index.
Device resolve_device(Device device);

/// The folders in which the host language finds its packages, separated by colons. NVIDIA's may be among those.
extern std::string (*package_folders)();

}  // namespace rush
