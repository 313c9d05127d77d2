#pragma once

#include <unordered_map>
#include <vector>

#include "rush/graph/deferred/program.h"

namespace rush::deferred {

/// A storage that a recording uses.
struct Slot {
  Storage storage;
  bool is_fresh = false;  // What it held before the recording is not read.
  bool is_written = false;
  bool is_new = false;  // It is fresh, and has never held anything.
};

const Tensor& first_defined(TensorSpan outputs);

/// Deferred work. All of it but the storages and the formulas' numbers is a string of words, which is cheap to write,
/// and is the key under which its plan is cached.
class Recording {
 public:
  /// Whether an argument of this type can be written down.
  static bool can_hold(ArgumentType type);

  void add_formula(const Operator& op, const ElementwisePlan& plan, const Value* arguments, const Tensor& out);
  void add_copy(const Tensor& target, const Tensor& source);
  void add_kernel(const Operator& op, Fill fill, const Value* arguments, TensorSpan outputs, bool is_inference);
  /// Ends the words with which storages are still wanted.
  void close();
  Program decode() const;

  bool uses(const StorageImpl& storage) const { return slot_numbers_.contains(&storage); }
  /// Makes the storages ordinary again and the recording empty. The caller drops the result when it holds no lock.
  std::vector<Slot> clear();

  std::vector<int64_t> words;
  std::vector<Slot> slots;
  std::vector<Scalar> numbers;
  Device device;
  void* stream = nullptr;  // On a GPU.
  int64_t step_count = 0;
  int64_t input_bytes = 0;

 private:
  template <class... Words>
  void put(Words... values);
  void begin_step(Step::Kind kind, const Tensor& output);
  void put_arguments(const Operator& op, const Value* arguments, bool has_open_numbers);
  void put_number(const Scalar& number);
  void put_tensor(const Tensor& tensor, bool is_output);

  std::unordered_map<const StorageImpl*, int> slot_numbers_;
};

}  // namespace rush::deferred
