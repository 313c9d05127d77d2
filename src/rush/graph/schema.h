#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rush/dispatch/operator.h"
#include "rush/graph/builtins.h"
#include "rush/graph/ir.h"

namespace rush::ir {

struct Parameter {
  std::string name;
  Type type;
  std::optional<Datum> default_value;
  bool is_keyword_only = false;
};

/// One overload of an operator or of a builtin.
struct Schema {
  /// Throws unless `text` is a schema, such as "aten::relu(Tensor self) -> Tensor".
  static Schema parse(std::string text);

  std::string text;
  std::string kind;
  std::string overload;
  std::vector<Parameter> parameters;
  bool is_variadic = false;  // It takes any further arguments.
  std::vector<Type> results;
  std::vector<std::string> result_names;
  // At most one of these is set.
  const Operator* op = nullptr;
  const Builtin* builtin = nullptr;
};

/// They live for ever.
Span<Schema> schemas_of(std::string_view kind);

struct Resolution {
  /// Null if nothing takes the inputs, or if it is dynamic.
  const Schema* schema = nullptr;
  /// Only the values can tell which overload is meant.
  bool is_dynamic = false;
  std::vector<Type> results;
};

/// What a node of Form::Call calls.
Resolution resolve(const Node& node);
/// The same, but throws an error that lists the overloads if nothing takes the inputs.
Resolution resolve_or_fail(const Node& node);
bool matches(const Node& node, const Schema& schema);
/// The node's input for a parameter, or null if the schema has none of that name.
Value* named_input(const Node& node, const Schema& schema, std::string_view name);

struct Keyword {
  std::string name;
  Value* value;
};

/// Inserts the call of the overload that suits the arguments best, with its defaults. Several results come as a tuple,
/// and none as None.
Value& insert_call(Graph& graph, std::string_view kind, Span<Value*> arguments, Span<Keyword> keywords = {},
                   std::optional<std::string_view> overload = {});

/// Runs an overload, and adds its results. There is one input for each parameter.
void invoke(const Schema& schema, const Inputs& inputs, Data& results);
/// Chooses the overload by the values and runs it. Several results come as a tuple.
Datum invoke_dynamically(std::string_view kind, const Inputs& inputs);
/// invoke() for a row of the operator table.
void invoke_operator(const Operator& op, const Inputs& inputs, Data& results);

}  // namespace rush::ir
