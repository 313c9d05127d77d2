#pragma once

#include <string>

#include "rush/graph/datum.h"

// The calls in a graph that are not in the operator table: Python's own functions, and the facts about a tensor.

namespace rush::ir {

/// A call's arguments, borrowed from the caller's registers.
class Inputs {
 public:
  Inputs(Span<const Datum*> items) : items_(items) {}
  int64_t size() const { return items_.size(); }
  const Datum& operator[](int64_t index) const { return *items_[index]; }
  /// Copies of those from `first` on.
  Data copies(int64_t first = 0) const;

 private:
  Span<const Datum*> items_;
};

enum class BuiltinEffect : uint8_t {
  None,     // The result shares nothing with the arguments.
  Shares,   // The result may be, or hold, a part of an argument.
  Writes,   // It shares, and it changes its first argument.
  Speaks,   // It prints, warns or raises.
  Outside,  // It reads or changes the thread's modes, or gradients.
};

struct Builtin {
  const char* kind;
  /// Schemas without the name, between bars. They give types: `run` goes by what its arguments really are.
  const char* signatures;
  Datum (*run)(const Inputs& inputs);
  BuiltinEffect effect = BuiltinEffect::None;
};

Span<Builtin> number_builtins();
Span<Builtin> container_builtins();
Span<Builtin> text_builtins();
Span<Builtin> tensor_builtins();

/// What the embedding language does better. The defaults suit a plain C++ program.
struct TextHooks {
  void (*print)(const std::string& line);
  std::string (*describe)(const Tensor& tensor);
};
extern TextHooks text_hooks;

// What the builtins of one family need from another. Each has Python's meaning.
bool is_less(const Datum& a, const Datum& b);
/// `a + b` and `a * b` where one is a list, a tuple or a str.
Datum concatenate(const Datum& a, const Datum& b);
Datum repeat(const Datum& sequence, int64_t count);
/// A str's characters, each as a str.
Data characters_of(const std::string& text);
int64_t character_count(std::string_view text);
std::string_view character_at(std::string_view text, int64_t position);
Datum item_of(const Datum& container, const Datum& key);
/// What iterating over a list, a tuple, a str, a dict or a tensor gives.
Data items_of(const Datum& iterable);

}  // namespace rush::ir
