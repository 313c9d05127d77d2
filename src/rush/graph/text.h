#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "rush/graph/ir.h"

// Graphs as text, in PyTorch's notation. What is printed can be parsed, except what it shows in <angle brackets>.

namespace rush::ir {

/// Letters, digits, underscores and dots, and at least one of them.
bool is_word(std::string_view text);
/// In double quotes, with escapes for quotes, backslashes, control characters and bytes that are not UTF-8.
std::string quoted(std::string_view text);
/// A word as it is, and any other name quoted.
std::string spelled(std::string_view name);
/// As Python's repr() has it: the shortest digits that read back the same.
std::string float_text(double value);

/// Numbers the tensors, objects and functions of a model that is being saved.
class Records {
 public:
  virtual int64_t number_of(const Datum& datum) = 0;

 protected:
  ~Records() = default;
};

struct PrintOptions {
  bool shows_locations = true;
  /// With these, nothing is left out: the text refers to them, and gives locations in full.
  Records* records = nullptr;
};

std::string to_text(const Graph& graph, const PrintOptions& options = {});
std::string to_text(const Node& node, const PrintOptions& options = {});
std::string to_text(const Datum& datum, const PrintOptions& options = {});

/// A tensor that is printed as <Tensor> is refused, or with `invents_tensors` becomes zeros of its type.
std::shared_ptr<Graph> parse_graph(std::string_view text, bool invents_tensors = false);
Type parse_type(std::string_view text);

}  // namespace rush::ir
