#pragma once

#include "rush/cuda/device/map.h"
#include "rush/cuda/launch.h"

namespace rush::cuda {

/// One launch of device/map.cuh, which runs a body on each element of some operands.
///
/// A small launch finds its operands' dtypes at run time, so that one kernel serves them all. A large one is compiled
/// for its dtypes, and moves up to 16 bytes at a time wherever the innermost dimension is packed or broadcast.
class Map {
 public:
  /// The sizes, and the tensors that are added, must outlive the Map.
  explicit Map(IntSpan sizes) : sizes_(sizes) {}

  // The body knows the operands by the order in which they are added. The first is an output, and sets the order in
  // which elements are visited. An output has the Map's sizes, and an input broadcasts to them.
  void add_output(const Tensor& tensor) { add(tensor, tensor.mutable_data(), true); }
  void add_input(const Tensor& tensor) { add(tensor, tensor.data(), false); }
  /// The body must read it as `dtype`.
  void add_constant(const void* element, DType dtype);

  /// `body` spells a class in `file`, as {"Copy<", dtype, ">"} does.
  void run(Span<TemplateArgument> body, const char* file = "map.cuh");
  /// Compiles for the operands' dtypes however small the launch is.
  void run_typed(Span<TemplateArgument> body, const char* file = "map.cuh") {
    is_typed_ = true;
    run(body, file);
  }

 private:
  struct Operand {
    MapOperand passed;
    const Tensor* tensor;
    bool is_output;
  };

  void add(const Tensor& tensor, const void* data, bool is_output);
  MergedDims merge_dims(int64_t count) const;
  /// How many elements a thread can take at once.
  int choose_lanes(const MergedDims& dims) const;

  IntSpan sizes_;
  SmallVector<Operand, 6> operands_;
  bool is_typed_ = false;
};

}  // namespace rush::cuda
