#pragma once

#include <vector>

#include "rush/cpu/elementwise_loop.h"
#include "rush/ops/fused_group.h"
#include "rush/ops/recorder.h"

namespace rush::cpu {

/// Runs a fused group through the eager inner loops, a block at a time, so that what is not stored stays in L1.
class FusedLoops final : public FusedKernel {
 public:
  explicit FusedLoops(const FusedGroup& group);

  void run(Span<char*> addresses, Span<Scalar> numbers) override;

  // For an epilogue, which is told of the elements piece by piece.
  void bind(Span<char*> addresses, Span<Scalar> numbers);
  /// Does `rows` runs of `length` elements, which start `row_stride` apart. Any thread may call it.
  void run_rows(int64_t first, int64_t length, int64_t rows, int64_t row_stride) const;

 private:
  struct Instruction : FusedValue {
    ElementwiseLoop loop = nullptr;
    int64_t size = 0;  // Of an element.
    int64_t scratch_offset = 0;
    char* address = nullptr;  // What it loads or stores.
    alignas(16) char splat[kSplatBytes] = {};
  };
  class Frame;

  void assign_scratch();
  void run_reduction(char* target) const;

  std::vector<Instruction> instructions_;
  std::optional<FusedReduction> reduction_;
  int64_t count_;
  int64_t block_length_ = 0;
  int64_t scratch_bytes_ = 0;
};

ElementwiseLoop find_loop(const Formula& formula, DType compute);
/// `out` is not empty.
void evaluate_formula(const ElementwisePlan& plan, const Value* arguments, const Tensor& out);

extern const Executor kExecutor;

}  // namespace rush::cpu
