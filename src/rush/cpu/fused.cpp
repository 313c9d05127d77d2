#include "rush/cpu/fused.h"

#include <algorithm>
#include <cstring>

#include "rush/cpu/convert.h"
#include "rush/cpu/parallel.h"
#include "rush/cpu/reduce.h"
#include "rush/impl/copies.h"

namespace rush::cpu {
namespace {

using Kind = FusedValue::Kind;

constexpr int64_t kBlockBytes = 2048;
constexpr int kMostOperands = 6;

void repeat_element(char* target, const char* element, DType dtype, int64_t count) {
  if (itemsize(dtype) != sizeof(uint32_t)) return convert(target, dtype, itemsize(dtype), element, dtype, 0, count);
  uint32_t bits = 0;
  std::memcpy(&bits, element, sizeof bits);
  std::fill_n(reinterpret_cast<uint32_t*>(target), count, bits);
}

/// Elements [first, first + count) of a load. They are copied to `scratch` unless one run of memory has them all.
LoopOperand load(const FusedValue& value, const char* address, int64_t first, int64_t count, char* scratch) {
  const Layout& layout = value.layout;
  const int64_t size = itemsize(value.dtype);
  const int64_t inner = layout.dim() - 1;
  const bool repeats = layout.strides[inner] == 0;
  if (inner == 0 && !repeats) return {address + first * size, 1};

  int64_t index[kMaxDims];
  for (int64_t d = inner; d >= 0; --d) {
    index[d] = d == 0 ? first : first % layout.sizes[d];
    if (d > 0) first /= layout.sizes[d];
    address += index[d] * layout.strides[d] * size;
  }
  if (index[inner] + count <= layout.sizes[inner]) {
    if (!repeats) return {address, 1};
    repeat_element(scratch, address, value.dtype, kSplatBytes / size);
    return {scratch, 0};
  }
  for (int64_t done = 0; done < count;) {
    const int64_t run = std::min(count - done, layout.sizes[inner] - index[inner]);
    if (repeats) {
      repeat_element(scratch + done * size, address, value.dtype, run);
    } else {
      std::memcpy(scratch + done * size, address, run * size);
    }
    done += run;
    for (int64_t d = inner; d > 0; --d) {
      address += (layout.strides[d - 1] - index[d] * layout.strides[d]) * size;
      index[d] = 0;
      if (++index[d - 1] < layout.sizes[d - 1]) break;
    }
  }
  return {scratch, 1};
}

const Reducer& reducer_of(FusedReduction::Kind kind, DType dtype) {
  const FloatReducers& reducers = float_reducers(dtype);
  if (kind == FusedReduction::Kind::Max) return reducers.max;
  return kind == FusedReduction::Kind::Min ? reducers.min : reducers.sum;
}

template <class T>
void divide(char* sums, int64_t count, int64_t divisor) {
  for (int64_t i = 0; i < count; ++i) reinterpret_cast<T*>(sums)[i] /= static_cast<T>(divisor);
}

}  // namespace

/// One thread's values for one block.
class FusedLoops::Frame {
 public:
  explicit Frame(const FusedLoops& loops)
      : loops_(loops), scratch_(loops.scratch_bytes_), values_(std::ssize(loops.instructions_)) {}

  void compute(int64_t first, int64_t count) {
    LoopOperand* value = values_.data();
    for (const Instruction& instruction : loops_.instructions_) {
      char* scratch = scratch_.data() + instruction.scratch_offset;
      if (instruction.kind == Kind::Number) {
        *value++ = {instruction.splat, 0};
      } else if (instruction.kind == Kind::Load) {
        *value++ = load(instruction, instruction.address, first, count, scratch);
      } else {
        char* out = instruction.target >= 0 ? instruction.address + first * instruction.size : scratch;
        instruction.kind == Kind::Apply ? apply(instruction, out, count) : convert_operand(instruction, out, count);
        *value++ = {out, 1};
      }
    }
  }

  const char* data(int value) const { return values_[value].data; }

 private:
  void apply(const Instruction& instruction, char* out, int64_t count) const {
    LoopOperand operands[kMostOperands];
    for (int64_t i = 0; i < instruction.operands.size(); ++i) operands[i] = values_[instruction.operands[i]];
    instruction.loop(out, operands, count);
  }

  void convert_operand(const Instruction& instruction, char* out, int64_t count) const {
    const LoopOperand source = values_[instruction.operands[0]];
    const Instruction& from = loops_.instructions_[instruction.operands[0]];
    if (source.data == out && from.dtype == instruction.dtype) return;
    convert(out, instruction.dtype, instruction.size, source.data, from.dtype, source.step * from.size, count);
  }

  const FusedLoops& loops_;
  Scratch<char> scratch_;
  SmallVector<LoopOperand, 48> values_;
};

FusedLoops::FusedLoops(const FusedGroup& group) : reduction_(group.reduction), count_(group.count) {
  int64_t widest = 1;
  for (const FusedValue& value : group.values) {
    Instruction& instruction = instructions_.emplace_back(Instruction{value});
    instruction.size = itemsize(value.dtype);
    widest = std::max(widest, instruction.size);
    if (value.kind == Kind::Apply) instruction.loop = find_loop(*value.formula, group.values[value.operands[0]].dtype);
  }
  block_length_ = kBlockBytes / widest;
  assign_scratch();
}

/// A value's block is free for another after the last instruction that reads it.
void FusedLoops::assign_scratch() {
  const int count = static_cast<int>(instructions_.size());
  std::vector<int> last_use(count);
  for (int i = 0; i < count; ++i) {
    for (const int operand : instructions_[i].operands) last_use[operand] = i;
  }
  if (reduction_) last_use[reduction_->operand] = count;
  std::vector<int> busy_until;
  for (int i = 0; i < count; ++i) {
    if (instructions_[i].kind == Kind::Number || instructions_[i].target >= 0) continue;
    const auto block = std::ranges::find_if(busy_until, [i](int until) { return until < i; }) - busy_until.begin();
    if (block == std::ssize(busy_until)) busy_until.push_back(0);
    busy_until[block] = last_use[i];
    instructions_[i].scratch_offset = block * kBlockBytes;
  }
  scratch_bytes_ = std::ssize(busy_until) * kBlockBytes;
}

void FusedLoops::bind(Span<char*> addresses, Span<Scalar> numbers) {
  for (Instruction& instruction : instructions_) {
    if (instruction.kind == Kind::Number) {
      alignas(16) char element[16];
      (instruction.source >= 0 ? numbers[instruction.source] : instruction.constant).store(element, instruction.dtype);
      repeat_element(instruction.splat, element, instruction.dtype, kSplatBytes / instruction.size);
    } else if (const int index = instruction.kind == Kind::Load ? instruction.source : instruction.target; index >= 0) {
      instruction.address = addresses[index];
    }
  }
}

void FusedLoops::run_rows(int64_t first, int64_t length, int64_t rows, int64_t row_stride) const {
  if (length == row_stride) length *= std::exchange(rows, 1);
  Frame frame(*this);
  for (; rows > 0; --rows, first += row_stride) {
    for (int64_t done = 0; done < length; done += block_length_) {
      frame.compute(first + done, std::min(block_length_, length - done));
    }
  }
}

void FusedLoops::run(Span<char*> addresses, Span<Scalar> numbers) {
  bind(addresses, numbers);
  if (reduction_) return run_reduction(addresses[reduction_->target]);
  parallel_for(count_, kGrain / 4, [this](int64_t begin, int64_t end) { run_rows(begin, end - begin, 1, 0); });
}

/// A block is several short rows, or one piece of a long row. The pieces' results are then reduced in their turn.
void FusedLoops::run_reduction(char* target) const {
  const FusedReduction& reduction = *reduction_;  // NOLINT(bugprone-unchecked-optional-access)
  const DType dtype = instructions_[reduction.operand].dtype;
  const Reducer& reducer = reducer_of(reduction.kind, dtype);
  const int64_t length = reduction.length;
  const int64_t rows = count_ / length;
  const int64_t rows_per_block = std::max<int64_t>(1, block_length_ / length);
  const int64_t pieces = (length + block_length_ - 1) / block_length_;
  const Tensor partial = pieces > 1 ? Tensor::allocate({rows, pieces}, dtype) : Tensor();
  char* states = pieces > 1 ? partial.mutable_data<char>() : target;

  const int64_t blocks = (rows + rows_per_block - 1) / rows_per_block * pieces;
  parallel_for(blocks, grain_for(4 * block_length_), [&](int64_t begin, int64_t end) {
    Frame frame(*this);
    for (int64_t block = begin; block < end; ++block) {
      const int64_t row = block / pieces * rows_per_block;
      const int64_t piece = block % pieces;
      const int64_t height = std::min(rows_per_block, rows - row);
      const int64_t width = std::min(block_length_, length - piece * block_length_);
      frame.compute(row * length + piece * block_length_, height * width);
      reducer.fold_rows(states + (row * pieces + piece) * reducer.state_size,
                        {frame.data(reduction.operand), height, width, width, 0, 0});
    }
  });
  if (pieces > 1) {
    const int64_t size = reducer.state_size;
    reduce(partial, 0b10, reducer, [&](void* results, int64_t count, int64_t first, int64_t step) {
      convert(target + first * size, dtype, step * size, results, dtype, size, count);
    });
  }
  if (reduction.kind != FusedReduction::Kind::Mean) return;
  (dtype == DType::Float32 ? divide<float> : divide<double>)(target, rows, length);
}

const Executor kExecutor = {
    .evaluate = evaluate_formula,
    .copy = copy_kernel,
    .fuse = [](const FusedGroup& group) -> std::unique_ptr<FusedKernel> { return std::make_unique<FusedLoops>(group); },
};

}  // namespace rush::cpu
