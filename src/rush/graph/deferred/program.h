#pragma once

// What a recording is decoded into, and what the optimiser rewrites: kernels in a line, on buffers of known size.

#include <optional>
#include <vector>

#include "rush/ops/fused_group.h"
#include "rush/ops/recorder.h"

namespace rush::deferred {

/// One version of a storage's contents: a step that writes all of a storage starts a new buffer. So a buffer that is
/// not mutable has one value for all its life, and steps that use only such buffers can be merged, moved and dropped.
struct Buffer {
  int64_t nbytes = 0;
  Device device;
  int home = -1;  // The recording's slot whose memory it is. The others share the plan's arena.
  /// The input whose memory it overwrites, after all that read the input have run.
  int replaces = -1;
  int becomes = -1;          // The buffer that is computed in its place.
  bool is_input = false;     // It has contents before the first step.
  bool is_constant = false;  // An input whose storage no step writes.
  bool is_output = false;    // Something still refers to it after the last step.
  bool is_mutable = false;   // A step writes a part of it.
};

/// A tensor on a buffer, or None.
struct Access {
  bool defined() const { return buffer >= 0; }
  bool operator==(const Access& other) const;
  int64_t numel() const { return checked_numel(layout.sizes); }
  /// True if it has each of the buffer's bytes once.
  bool covers(int64_t nbytes) const;

  int buffer = -1;
  DType dtype = DType::Float32;
  Layout layout;
};

/// An operator's argument. Its tensors are among the step's inputs.
struct Parameter {
  enum class Kind : uint8_t { Plain, Tensor, Tensors, Scalar, Number, List };

  Kind kind = Kind::Plain;
  /// Tensor and Tensors: which inputs. Number: which of the recording's numbers. List: `count` items.
  int first = 0;
  int count = 0;
  Value plain;
  Scalar scalar;
  Dims items;  // The list's bytes.
};

struct Step {
  enum class Kind : uint8_t {
    Formula,
    Copy,
    Kernel,
    Product,      // Inputs: a matrix, a matrix and an optional bias. The output is contiguous.
    Convolution,  // Prepacked. Inputs: those of convolution(), and any of a batch norm after it but the first.
    Fused,        // Formulas and copies, perhaps after a product or a convolution, or before a reduction.
  };

  /// The tensor for an argument, which may be None.
  const Access& tensor(int position) const;
  IntSpan list(int position) const { return parameters[position].items; }
  bool is_elementwise() const { return kind == Kind::Formula || kind == Kind::Copy; }

  Kind kind;
  bool is_inference = false;  // No gradient is involved, so its weights are likely to stay as they are.
  const Operator* op = nullptr;
  Fill fill = nullptr;
  const Formula* formula = nullptr;
  DType common = DType::Float32;
  DType compute = DType::Float32;
  double epsilon = 0;  // Of a convolution's batch norm.
  std::vector<Parameter> parameters;
  std::vector<Access> inputs;
  std::vector<Access> outputs;
  std::vector<Step> members;
};

struct Program {
  int add_buffer(const Buffer& buffer);
  bool covers(const Access& access) const { return access.covers(buffers[access.buffer].nbytes); }
  /// The last of the buffers that are computed in one another's place, whose memory they all use.
  int owner_of(int buffer) const;
  /// True if none of the step's buffers is mutable.
  bool is_pure(const Step& step) const;
  /// For each buffer, how many inputs of steps it is, and one more if it is an output of the program.
  std::vector<int> count_reads() const;

  Device device;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
};

/// Calls `body(access)` for each of `accesses` that is not None.
template <class Accesses, class Body>
void for_each_defined(Accesses& accesses, const Body& body) {
  for (auto& access : accesses) {
    if (access.defined()) body(access);
  }
}

// For comparing numbers exactly: these tell -0.0 from 0.0, and make NaN equal to itself.
int64_t bits_of(const Scalar& number);
int64_t bits_of(const Value& plain);

/// A tensor with that layout and no memory, on a storage that can be pointed at some.
Tensor stand_in(const Access& access, const Storage& storage);

/// A step's parameters as the values of a call.
class Call {
 public:
  Call(const Step& step, TensorList inputs);

  /// They last until the next call.
  const Value* values(Span<Scalar> numbers);

 private:
  std::vector<Parameter> parameters_;
  TensorList inputs_;
  std::vector<Value> values_;
};

}  // namespace rush::deferred
