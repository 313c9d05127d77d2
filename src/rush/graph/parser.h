#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "rush/graph/ir.h"

namespace rush::ir {

/// Reads the IR's notation. Graphs, schemas and the descriptions of saved models are all made of these pieces.
/// Each function skips the spaces and comments before its piece, and throws an error that names the line.
class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  bool at_end();
  void expect_end();
  bool next_is(std::string_view token);
  /// Consumes `token` if it comes next. A word must come whole.
  bool accept(std::string_view token);
  void expect(std::string_view token);
  /// Reads items and the commas between them, up to and including `close`.
  void read_list(std::string_view close, FunctionRef<void()> read_item);

  std::string_view word();
  /// A word or a string.
  std::string name();
  std::string string();
  int64_t integer();
  Dims integers();
  /// "aten::add"
  std::string kind();
  Type type();
  /// `type` is that of the constant which holds it, if there is one.
  Datum literal(const Type& type = TypeKind::Any);
  std::shared_ptr<Graph> graph();

  [[noreturn]] void reject(const std::string& problem) const;

  /// Types may be variables, and have the marks of aliases and list sizes.
  bool is_schema = false;
  bool invents_tensors = false;
  /// In a saved model, what `@3` refers to. There a constant is exactly what its literal says, whatever its type.
  OptionalSpan<Datum> records;

 private:
  Type unsuffixed_type();
  Type tensor_type(std::optional<DType> dtype);
  Scalar number();
  Datum tensor_literal(const Type& type);
  Datum constructed_literal(std::string_view constructor);

  std::string_view text_;
  size_t position_ = 0;
};

}  // namespace rush::ir
