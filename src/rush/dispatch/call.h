#pragma once

#include <initializer_list>

#include "rush/dispatch/operator.h"

namespace rush {

/// Runs an operator through each layer that has work to do, and then its kernel. There is one Value for each argument.
void call(const Operator& op, const Value* arguments, Results& results);

/// Work that is done around every operator. A layer passes the call on with redispatch() and the keys that remain.
using Layer = void (*)(const Operator& op, KeySet remaining, const Value* arguments, Results& results);

void redispatch(const Operator& op, KeySet remaining, const Value* arguments, Results& results);

/// Layers that see every call on every thread.
extern constinit std::atomic<KeySet> globally_forced_keys;

/// Runs the kernels that are written in Python. Without Python, it throws.
extern constinit Kernel python_kernel_runner;
void python_kernel(const Operator& op, const Value* arguments, Results& results);

/// A static one installs a layer for `keys`.
struct RegisterLayer {
  RegisterLayer(KeySet keys, Layer layer) noexcept;
};

/// A copy of a call's arguments, in which some can be replaced.
class EditedArguments {
 public:
  EditedArguments(const Operator& op, const Value* arguments);
  EditedArguments(const EditedArguments&) = delete;
  EditedArguments& operator=(const EditedArguments&) = delete;

  const Value* values() const { return values_; }
  /// Replaces a Tensor argument, or one tensor of a list.
  void replace(int position, int64_t index, Tensor tensor);
  void set(int position, Value value) { values_[position] = value; }

  /// Replaces each defined tensor in a set of arguments with `convert(tensor)`, unless that is undefined.
  template <class Convert>
  void convert(uint32_t set, const Convert& convert) {
    for_each_argument(set, [&](int position) {
      for (int64_t i = 0; i < values_[position].tensors().size(); ++i) {
        const Tensor& tensor = values_[position].tensors()[i];
        if (!tensor.defined()) continue;
        if (Tensor converted = convert(tensor); converted.defined()) replace(position, i, std::move(converted));
      }
    });
  }

 private:
  Value values_[kMaxArguments];
  SmallVector<TensorList, 1> replacements_;  // By position, once there is one.
  int64_t count_;
};

/// Calls `body(tensor)` for each defined tensor in a set of arguments.
template <class Body>
void for_each_tensor(uint32_t set, const Value* arguments, const Body& body) {
  for_each_argument(set, [&](int position) {
    for (const Tensor& tensor : arguments[position].tensors()) {
      if (tensor.defined()) body(tensor);
    }
  });
}

/// True if a mode or a subclass would see an operator on these tensors. Those know only PyTorch's operators, so a
/// composite then avoids any fused one of our own.
bool is_seen_by_python(std::initializer_list<Value> tensors);

// The typed C++ functions are these calls.
Tensor call_for_tensor(const Operator& op, std::initializer_list<Value> arguments);
Results call_for_results(const Operator& op, std::initializer_list<Value> arguments);

template <size_t N>
Tensors<N> call_for_tuple(const Operator& op, std::initializer_list<Value> arguments) {
  Results results = call_for_results(op, arguments);
  Tensors<N> tuple;
  for (size_t i = 0; i < N; ++i) tuple[i] = std::move(results.tensors[static_cast<int64_t>(i)]);
  return tuple;
}

}  // namespace rush
