#pragma once

// Runs graphs of one cuDNN operation, and keeps their execution plans.

#include <cstdint>
#include <utility>

#include "rush/core/function_ref.h"
#include "rush/core/tensor.h"
#include "rush/cuda/cudnn_api.h"

namespace rush::cuda::cudnn {

/// As cudnnGetVersion() gives it: 92900 is 9.29.0. It is 0 if cuDNN is not installed.
int64_t version();

/// A backend descriptor. Attributes are set in a chain, which finish() ends.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int type);
  Descriptor(Descriptor&& other) noexcept : raw_(std::exchange(other.raw_, nullptr)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(raw_, other.raw_);
    return *this;
  }
  ~Descriptor();

  void* raw() const { return raw_; }

  Descriptor& set(int attribute, int type, const void* elements, int64_t count = 1);
  Descriptor& set_integers(int attribute, IntSpan values) {
    return set(attribute, CUDNN_TYPE_INT64, values.data(), values.size());
  }
  Descriptor& set_enumerator(int attribute, int type, int value) { return set(attribute, type, &value); }
  Descriptor& set_descriptor(int attribute, void* value) {
    return set(attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, static_cast<const void*>(&value));
  }
  /// False if cuDNN does not support what is described.
  bool try_finish();
  void* finish();

 private:
  void* raw_ = nullptr;
};

/// What cuDNN calls the tensor at `index` among an operation's operands.
constexpr int64_t identifier_of(int64_t index) { return index + 1; }

/// A tensor that an operation reads or writes.
struct Operand {
  Operand(const void* data, Layout layout, DType dtype) : data(data), layout(std::move(layout)), dtype(dtype) {}
  /// A number on the host, which must outlive the call.
  explicit Operand(const float* number) : Operand(number, {{1, 1, 1, 1}, {1, 1, 1, 1}}, DType::Float32) {
    is_on_host = true;
  }

  const void* data;
  Layout layout;
  DType dtype;
  bool is_on_host = false;
};

/// Owns the descriptors of an operation for as long as its plan lives, since they refer to each other.
class GraphBuilder {
 public:
  GraphBuilder(Span<Operand> operands, SmallVector<Descriptor, 1>& owned) : operands_(operands), owned_(owned) {}

  /// Finishes `descriptor`, and takes it over.
  void* add(Descriptor& descriptor);
  void* operand(int64_t index);
  /// A float32 value that never reaches memory. `index` is past those of the operands.
  void* intermediate(int64_t index, IntSpan sizes);
  /// A graph that becomes part of an operation needs no handle.
  void* graph_of(void* operation, void* handle = nullptr);

 private:
  Span<Operand> operands_;
  SmallVector<Descriptor, 1>& owned_;
};

int data_type(DType dtype);

/// Which engines may be chosen, and how.
struct EngineRules {
  bool allows_tensor_cores;  // For float32, that means TF32.
  bool is_deterministic;
  bool is_timed;  // Runs the likeliest few and keeps the fastest.
};

/// Queues an operation on the current stream. Returns false if no engine takes it, or, with a warning, if cuDNN fails
/// or is not installed. `describe` returns the operation's descriptor, and is only called for a new combination of
/// `settings`, rules and operands' layouts.
bool try_run(IntSpan settings, Span<Operand> operands, const EngineRules& rules,
             FunctionRef<void*(GraphBuilder&)> describe);

}  // namespace rush::cuda::cudnn
