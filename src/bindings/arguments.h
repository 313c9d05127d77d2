#pragma once

#include "bindings/python.h"
#include "rush/dispatch/operator.h"

namespace rush::python {

/// A call's arguments as vectorcall passes them.
struct PythonArguments {
  PyObject* const* values;
  int64_t positional_count;
  PyObject* keywords = nullptr;  // A tuple of names for the values after the positional ones.
  bool is_method = false;        // The first value is the argument named self, wherever the schema has it.
  bool is_by_schema = false;     // Through torch.ops: any Tensor argument takes a number.

  int64_t keyword_count() const { return keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0; }
};

/// Matches Python arguments to a schema, and holds the Values and whatever they point to.
class ParsedArguments {
 public:
  ParsedArguments() {}  // NOLINT(modernize-use-equals-default): nothing is to be zeroed.
  ~ParsedArguments() {
    if (!tensors_.empty() || !blocks_.empty()) release();
  }
  ParsedArguments(const ParsedArguments&) = delete;
  ParsedArguments& operator=(const ParsedArguments&) = delete;

  /// The first of `overloads` that takes the arguments, or null.
  const Operator* match(Span<const Operator*> overloads, const PythonArguments& call);
  /// Raises the TypeError for arguments that match() refused.
  [[noreturn]] void reject(Span<const Operator*> overloads, const PythonArguments& call);

  const Value* values() const { return values_; }
  /// A factory was passed requires_grad=True.
  bool requires_grad() const { return requires_grad_; }

 private:
  void release() noexcept;
  bool try_overload(const Operator& op, const PythonArguments& call);
  bool read_common(const Operator& op, const Argument& argument, PyObject* object, Value& value);
  bool read_common_list(const Operator& op, const PythonArguments& call, int64_t position);
  bool assign_positional(const Operator& op, const PythonArguments& call, int64_t given);
  bool assign_keyword(const Operator& op, PyObject* keyword, PyObject* object);
  bool assign_out(const Operator& op, PyObject* out);
  bool assign(const Operator& op, int64_t position, PyObject* object);
  bool read(const Operator& op, const Argument& argument, PyObject* object, Value& value);
  bool read_tensors(const Argument& argument, Span<PyObject*> items, Value& value);
  bool read_list(const Argument& argument, Span<PyObject*> items, Value& value);
  std::optional<Scalar> read_number(PyObject* object) const;
  std::optional<double> read_real(PyObject* object) const;

  /// Keeps a tensor that no argument keeps alive.
  const Tensor& hold(Tensor tensor);
  /// Room for items that need no destructor.
  template <class T>
  T* reserve(int64_t count);
  /// Says why an overload does not match, if that is being asked, and returns false.
  template <class... Args>
  bool refuse(const char* pattern, const Args&... arguments) {
    if (explanation_ != nullptr) [[unlikely]] {
      *explanation_ = format(pattern, arguments...);
    }
    return false;
  }

  struct Block {
    void* address;
    size_t nbytes;
  };

  union {
    Value values_[kMaxArguments];
  };
  alignas(8) char arena_[384];
  size_t arena_used_ = 0;
  SmallVector<Block, 1> blocks_;        // What did not fit in the arena.
  SmallVector<TensorSpan, 2> tensors_;  // In the arena or the blocks, and to be destroyed.
  std::string* explanation_ = nullptr;
  uint32_t assigned_ = 0;
  bool is_lenient_ = false;  // Tensors and arrays may stand for numbers.
  bool is_by_schema_ = false;
  bool requires_grad_ = false;
};

}  // namespace rush::python
