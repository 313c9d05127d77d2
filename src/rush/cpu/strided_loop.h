#pragma once

#include <cstdint>

#include "rush/core/function_ref.h"
#include "rush/core/tensor.h"
#include "rush/cpu/parallel.h"

namespace rush::cpu {

/// Walks several strided operands of one shape together, and hands them to a kernel one run of elements at a time.
/// It is not a template: the kernel's inner loop is the only code that is compiled for each type.
class StridedLoop {
 public:
  static constexpr int kMaxOperands = 8;
  /// Gets each operand's first element in the run, and its stride in bytes, in the order in which they were added.
  using Body = FunctionRef<void(char* const* data, const int64_t* strides, int64_t count)>;

  explicit StridedLoop(IntSpan sizes) : sizes_(sizes) {}

  /// A tensor is broadcast to the loop's sizes.
  void add_output(const Tensor& tensor);
  void add_input(const Tensor& tensor);
  /// An input of which the body reads the run's elements and nothing else. It may then be given a packed copy of them,
  /// which makes transposed tensors and short rows several times faster.
  void add_values(const Tensor& tensor);
  /// `strides` has one entry for each size, and counts elements.
  void add(const void* data, IntSpan strides, int64_t itemsize);

  /// Visits each element once, in the order that suits memory, on several threads past `grain` elements.
  void for_each(Body body, int64_t grain = kGrain) const;
  /// Visits the elements in row-major order, on this thread.
  void for_each_in_order(Body body) const;
  /// Copies the second operand to the first, as convert() would.
  void copy(DType target_dtype, DType source_dtype) const;

 private:
  Dims sizes_;
  SmallVector<char*, kMaxOperands> data_;
  SmallVector<Dims, 3> strides_;               // In bytes.
  uint8_t copyable_sizes_[kMaxOperands] = {};  // The item size of each operand from add_values(), and 0 for others.
};

}  // namespace rush::cpu
