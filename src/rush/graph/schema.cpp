#include "rush/graph/schema.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "rush/graph/parser.h"

namespace rush::ir {
namespace {

Datum default_of(const Argument& argument) {
  const rush::Value& value = argument.default_value;
  if (value.is_none()) return {};
  Datum list = Datum::list();
  switch (argument.type) {
    case ArgumentType::Scalar: return value.number();
    case ArgumentType::Float: return value.get<double>();
    case ArgumentType::Bool: return value.get<bool>();
    case ArgumentType::String: return std::string(value.get<std::string_view>());
    case ArgumentType::DType: return value.get<DType>();
    case ArgumentType::Layout: return value.get<LayoutKind>();
    case ArgumentType::MemoryFormat: return value.get<MemoryFormat>();
    case ArgumentType::IntList: return Datum::list_of(value.list<int64_t>());
    case ArgumentType::FloatList:
      for (const double item : value.list<double>()) list.sequence().items.push_back(item);
      return list;
    case ArgumentType::BoolList:
      for (const bool item : value.list<bool>()) list.sequence().items.push_back(item);
      return list;
    default: return value.is_list() ? list : Datum(value.get<int64_t>());
  }
}

Schema schema_of(const Operator& op) {
  Schema schema = Schema::parse(format("aten::{}", op.schema));
  schema.op = &op;
  for (int64_t i = 0; i < op.arguments.size(); ++i) {
    const Argument& argument = op.arguments[i];
    if (argument.has_default || (argument.is_optional && argument.is_keyword_only)) {
      schema.parameters[i].default_value = default_of(argument);
    }
  }
  return schema;
}

/// Knows every kind from the start, and parses a kind's schemas when they are first asked for.
class Registry {
 public:
  Registry() {
    for (const auto family : {number_builtins(), container_builtins(), text_builtins(), tensor_builtins()}) {
      for (const Builtin& builtin : family) entries_[builtin.kind].builtins.push_back(&builtin);
    }
    for (const auto family : operator_families()) {
      for (const Operator* op : family) entries_[std::string("aten::") + op->name].operators.push_back(op);
    }
  }

  Span<Schema> find(std::string_view kind) {
    const auto found = entries_.find(std::string(kind));
    if (found == entries_.end()) return {};
    Entry& entry = found->second;
    const std::lock_guard lock(mutex_);
    if (entry.schemas.empty()) entry.schemas = parse(entry);
    return entry.schemas;
  }

 private:
  struct Entry {
    SmallVector<const Builtin*, 1> builtins;
    SmallVector<const Operator*, 4> operators;
    std::vector<Schema> schemas;
  };

  static std::vector<Schema> parse(const Entry& entry) {
    std::vector<Schema> schemas;
    for (const Operator* op : entry.operators) schemas.push_back(schema_of(*op));
    for (const Builtin* builtin : entry.builtins) {
      for (std::string_view rest = builtin->signatures; !rest.empty();) {
        const size_t bar = std::min(rest.find(" | "), rest.size());
        schemas.push_back(Schema::parse(format("{}{}", builtin->kind, rest.substr(0, bar))));
        schemas.back().builtin = builtin;
        rest.remove_prefix(std::min(bar + 3, rest.size()));
      }
    }
    return schemas;
  }

  std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
};

// What an argument's conversion costs. The overload whose sum is least wins, and of equals the first.
constexpr int64_t kWidening = 1;
constexpr int64_t kEnumeration = 8;
constexpr int64_t kNumberAsTensor = 32;
constexpr int64_t kUnknown = 64;
constexpr int64_t kTensorAsNumber = 256;
constexpr int64_t kImpossible = 1 << 20;

bool is_loose(const Type& type) { return type.kind() == TypeKind::Any || type.kind() == TypeKind::Union; }
bool is_number(TypeKind kind) { return kind >= TypeKind::Bool && kind <= TypeKind::Number; }

/// One overload, tried on some arguments.
class Match {
 public:
  static constexpr int64_t kDefault = -1;

  /// With `is_complete` the types are a node's, one for each parameter. Otherwise the last ones go with `keywords`.
  Match(const Schema& schema, Span<Type> types, Span<Keyword> keywords, bool is_complete) : schema(&schema) {
    const int64_t positional_count = types.size() - keywords.size();
    const Span<Parameter> parameters = schema.parameters;
    sources.resize(parameters.size(), kDefault);
    for (int64_t i = 0; i < positional_count; ++i) {
      if (i >= parameters.size() || (parameters[i].is_keyword_only && !is_complete)) {
        cost += schema.is_variadic ? 0 : kImpossible;
        break;
      }
      if (!is_complete && takes_separate_ints(i, types.first(positional_count).drop_first(i))) {
        gathered = sources[i] = i;
        for (const Type& item : types.first(positional_count).drop_first(i)) cost += cost_of(item, TypeKind::Int);
        break;
      }
      pass(i, i, types[i]);
    }
    for (int64_t i = 0; i < keywords.size(); ++i) {
      const std::string_view name = keywords[i].name;
      const Parameter* found = std::ranges::find(parameters, name, &Parameter::name);
      if (found == parameters.end() && name == "input") found = std::ranges::find(parameters, "self", &Parameter::name);
      if (found == parameters.end() || sources[found - parameters.begin()] != kDefault) {
        cost += kImpossible;
      } else {
        pass(found - parameters.begin(), positional_count + i, types[positional_count + i]);
      }
    }
    for (int64_t i = 0; i < parameters.size(); ++i) {
      if (sources[i] == kDefault && (is_complete || !parameters[i].default_value)) cost += kImpossible;
    }
    if (schema.op != nullptr && schema.op->variant == Variant::Out) cost += kWidening;
  }

  bool is_viable() const { return cost < kImpossible; }

  std::vector<Type> results() const {
    std::vector<Type> types;
    for (const Type& type : schema->results) types.push_back(substituted(type));
    return types;
  }

  const Schema* schema;
  int64_t cost = 0;
  Dims sources;           // For each parameter, which argument it takes.
  int64_t gathered = -1;  // The list parameter that takes all positional arguments from its own on, as in view(2, 3).

 private:
  bool takes_separate_ints(int64_t position, Span<Type> given) const {
    const Span<Parameter> parameters = schema->parameters;
    if (schema->op == nullptr || schema->op->arguments[position].type != ArgumentType::IntList) return false;
    if (given.size() == 1 && schema->op->arguments[position].list_size > 0) return false;  // That one fills the list.
    const bool is_last = position + 1 == parameters.size() || parameters[position + 1].is_keyword_only;
    const bool is_first = position == (parameters[0].name == "self" ? 1 : 0);
    return is_first && is_last && (given[0].kind() == TypeKind::Int || given[0].kind() == TypeKind::Number);
  }

  void pass(int64_t position, int64_t source, const Type& given) {
    sources[position] = source;
    const bool fills_list = schema->op != nullptr && schema->op->arguments[position].list_size > 0;
    int64_t least = cost_of(given, schema->parameters[position].type);
    if (fills_list) least = std::min(least, kWidening + cost_of(given, TypeKind::Int));
    cost += least;
  }

  int64_t cost_of(const Type& given, const Type& wanted) {
    if (wanted.kind() == TypeKind::Variable) {
      std::optional<Type>& bound = variable(wanted);
      if (bound) return given.is_subtype_of(*bound) ? 0 : cost_of(given, Type(*bound));
      bound = given.has_facts() ? Type() : given;
      return 0;
    }
    if (wanted.kind() == TypeKind::Any || is_loose(given)) return kUnknown;
    if (wanted.kind() == TypeKind::Optional) {
      if (given.kind() == TypeKind::None) return 0;
      return cost_of(given.kind() == TypeKind::Optional ? given.element() : given, wanted.element());
    }
    if (given.kind() == TypeKind::Optional) return kWidening + cost_of(given.element(), wanted);
    if (wanted.kind() == TypeKind::List) return cost_as_list(given, wanted.element());
    if (wanted.kind() == TypeKind::Dict && given.kind() == TypeKind::Dict) {
      return cost_of(given.parts()[0], wanted.parts()[0]) + cost_of(given.parts()[1], wanted.parts()[1]);
    }
    if (given.is_subtype_of(wanted)) return wanted.kind() == TypeKind::Int && given != wanted ? kEnumeration : 0;
    return conversion_cost(given.kind(), wanted.kind());
  }

  int64_t cost_as_list(const Type& given, const Type& element) {
    if (given.kind() == TypeKind::List) return cost_of(given.element(), element);
    if (given.kind() != TypeKind::Tuple) return kImpossible;
    if (given.parts().empty()) return kWidening;
    if (element.kind() == TypeKind::Variable) return kWidening + cost_of(common_type(given.parts()), element);
    int64_t most = 0;
    for (const Type& item : given.parts()) most = std::max(most, cost_of(item, element));
    return kWidening + most;
  }

  int64_t conversion_cost(TypeKind given, TypeKind wanted) const {
    if (given == TypeKind::Tensor && is_number(wanted)) return kTensorAsNumber;
    if (is_number(given) && wanted == TypeKind::Tensor && schema->op != nullptr) return kNumberAsTensor;
    if (is_number(given) && is_number(wanted)) {
      if (given == TypeKind::Number || (given == TypeKind::Int && wanted == TypeKind::Bool)) return kEnumeration;
      return given < wanted ? kWidening : kImpossible;
    }
    if (given == TypeKind::Int && wanted >= TypeKind::DType && wanted <= TypeKind::MemoryFormat) return kEnumeration;
    return given == TypeKind::String && wanted == TypeKind::Device ? kWidening : kImpossible;
  }

  /// Builtins have two variables at most: `k`, and `t` or `v`.
  std::optional<Type>& variable(const Type& type) { return variables_[type.name() == "k" ? 0 : 1]; }

  Type substituted(const Type& type) const {
    if (type.kind() == TypeKind::Variable) return variables_[type.name() == "k" ? 0 : 1].value_or(TypeKind::Any);
    if (type.parts().empty()) return type;
    std::vector<Type> parts;
    for (const Type& part : type.parts()) parts.push_back(substituted(part));
    return Type::make(type.kind(), std::move(parts));
  }

  std::optional<Type> variables_[2];
};

std::optional<Match> best_match(std::string_view kind, Span<Type> types, Span<Keyword> keywords, bool is_complete,
                                std::optional<std::string_view> overload) {
  std::optional<Match> best;
  for (const Schema& schema : schemas_of(kind)) {
    if (overload && (schema.overload != *overload || schema.op == nullptr)) continue;
    Match match(schema, types, keywords, is_complete);
    if (match.is_viable() && (!best || match.cost < best->cost)) best = std::move(match);
    if (best && best->cost == 0) break;
  }
  return best;
}

/// If loose types leave open what is called, the type of its result.
std::optional<Type> dynamic_result(std::string_view kind, Span<Type> types) {
  if (std::ranges::none_of(types, is_loose)) return std::nullopt;
  const Schema* first = nullptr;
  bool is_open = false;
  std::vector<Type> results;
  for (const Schema& schema : schemas_of(kind)) {
    const Match match(schema, types, {}, false);
    if (!match.is_viable()) continue;
    first = first != nullptr ? first : &schema;
    results.push_back(schema.results.size() == 1 ? match.results()[0] : TypeKind::Any);
    is_open |= schema.op != first->op || schema.builtin != first->builtin || results.back() != results[0];
  }
  return is_open ? common_type(results) : std::optional<Type>();
}

[[noreturn]] void reject_arguments(std::string_view kind, Span<Type> types, Span<Keyword> keywords) {
  check<ErrorKind::Type>(!schemas_of(kind).empty(), "there is no operator or builtin {}", kind);
  std::string given;
  for (int64_t i = 0; i < types.size(); ++i) {
    const int64_t keyword = i - (types.size() - keywords.size());
    given += (i > 0 ? ", " : "") + (keyword >= 0 ? keywords[keyword].name + "=" : "") + types[i].annotation();
  }
  std::string listing;
  for (const Schema& schema : schemas_of(kind)) listing += "\n  " + schema.text;
  fail<ErrorKind::Type>("Arguments for call are not valid: {} cannot take ({}). It has these variants:{}", kind, given,
                        listing);
}

std::vector<Type> types_of(Span<Value*> values) {
  std::vector<Type> types;
  for (const Value* value : values) types.push_back(value->type());
  return types;
}

Type tuple_of_results(const Schema& schema, std::vector<Type> results) {
  if (schema.result_names.size() != results.size()) return Type::tuple(std::move(results));
  const std::string name = "torch.return_types." + schema.kind.substr(schema.kind.find("::") + 2);
  return Type::make(TypeKind::Tuple, std::move(results), name, schema.result_names);
}

Value& insert_default(Graph& graph, const Parameter& parameter, const Datum& value) {
  if (!value.is_sequence()) return graph.insert_constant(value);
  const Type& type = parameter.type;
  return graph.insert_constant(value, type.kind() == TypeKind::Optional ? type.element() : type);
}

}  // namespace

Data Inputs::copies(int64_t first) const {
  Data data;
  for (const Datum* item : items_.drop_first(first)) data.push_back(*item);
  return data;
}

Schema Schema::parse(std::string text) {
  Schema schema{std::move(text)};
  Parser parser(schema.text);
  parser.is_schema = true;
  schema.kind = parser.kind();
  if (const size_t dot = schema.kind.find('.'); dot != std::string::npos) {
    schema.overload = schema.kind.substr(dot + 1);
    schema.kind.resize(dot);
  }
  bool is_keyword_only = false;
  parser.expect("(");
  parser.read_list(")", [&] {
    if (parser.accept("*")) {
      is_keyword_only = true;
    } else if (parser.accept("...")) {
      schema.is_variadic = true;
    } else {
      Parameter& parameter = schema.parameters.emplace_back();
      parameter.type = parser.type();
      parameter.name = parser.word();
      parameter.is_keyword_only = is_keyword_only;
      if (!parser.accept("=")) return;
      // The table knows what its own words stand for.
      for (const char* word : {"Mean", "contiguous_format", "float", "long", "preserve_format", "strided"}) {
        if (parser.accept(word)) return;
      }
      parameter.default_value = parser.literal();
    }
  });
  parser.expect("->");
  const auto read_result = [&] {
    schema.results.push_back(parser.type());
    if (!parser.at_end() && !parser.next_is(",") && !parser.next_is(")")) {
      schema.result_names.emplace_back(parser.word());
    }
  };
  if (parser.accept("(")) {
    parser.read_list(")", read_result);
  } else {
    read_result();
  }
  parser.expect_end();
  return schema;
}

Span<Schema> schemas_of(std::string_view kind) {
  static Registry& registry = *new Registry;
  return registry.find(kind);
}

Resolution resolve(const Node& node) {
  const std::vector<Type> types = types_of(node.inputs());
  std::optional<std::string_view> overload;
  if (const Datum* name = node.find_attribute("overload")) {
    overload = name->string();
  } else if (const std::optional<Type> result = dynamic_result(node.kind(), types)) {
    return {nullptr, true, {*result}};
  }
  if (const std::optional<Match> match = best_match(node.kind(), types, {}, true, overload)) {
    return {match->schema, false, match->results()};
  }
  return {};
}

Resolution resolve_or_fail(const Node& node) {
  Resolution resolution = resolve(node);
  if (resolution.schema == nullptr && !resolution.is_dynamic)
    reject_arguments(node.kind(), types_of(node.inputs()), {});
  return resolution;
}

bool matches(const Node& node, const Schema& schema) {
  if (node.kind() != schema.kind) return false;
  const Match match(schema, types_of(node.inputs()), {}, true);
  if (match.cost == 0 || !match.is_viable()) return match.is_viable();
  // With conversions, only the overload that runs is a match.
  const Schema* own = node.form() == Form::Call ? resolve(node).schema : nullptr;
  return own != nullptr && std::ranges::equal(own->parameters, schema.parameters, [](const auto& a, const auto& b) {
           return a.type.is_subtype_of(b.type);
         });
}

Value* named_input(const Node& node, const Schema& schema, std::string_view name) {
  const auto found = std::ranges::find(schema.parameters, name, &Parameter::name);
  return found != schema.parameters.end() ? &node.input(found - schema.parameters.begin()) : nullptr;
}

Value& insert_call(Graph& graph, std::string_view kind, Span<Value*> arguments, Span<Keyword> keywords,
                   std::optional<std::string_view> overload) {
  Values given(arguments);
  for (const Keyword& keyword : keywords) given.push_back(keyword.value);
  const std::vector<Type> types = types_of(given);
  if (const std::optional<Type> result = keywords.empty() && !overload ? dynamic_result(kind, types) : std::nullopt) {
    return graph.insert(graph.create(kind, given)).output().set_type(*result);
  }
  const std::optional<Match> match = best_match(kind, types, keywords, false, overload);
  if (!match) reject_arguments(kind, types, keywords);

  const Schema& schema = *match->schema;
  Values inputs;
  for (int64_t i = 0; i < match->sources.size(); ++i) {
    const Parameter& parameter = schema.parameters[i];
    if (i == match->gathered) {
      Node& list = graph.insert(graph.create("prim::ListConstruct", arguments.drop_first(i)));
      inputs.push_back(&list.output().set_type(Type::list(TypeKind::Int)));
    } else if (match->sources[i] == Match::kDefault) {
      inputs.push_back(&insert_default(graph, parameter, parameter.default_value.value_or(Datum())));
    } else {
      inputs.push_back(given[match->sources[i]]);
    }
  }
  if (schema.is_variadic) inputs.append(arguments.drop_first(std::min(inputs.size(), arguments.size())));

  Node& node = graph.insert(graph.create(kind, inputs, 0));
  const std::vector<Type> results = match->results();
  for (const Type& type : results) node.add_output(type);
  if (schema.op != nullptr && resolve(node).schema != &schema) node.set_attribute("overload", schema.overload);
  if (results.size() <= 1) return results.empty() ? graph.insert_constant({}) : node.output();
  Node& tuple = graph.insert(graph.create("prim::TupleConstruct", node.outputs()));
  return tuple.output().set_type(tuple_of_results(schema, results));
}

void invoke(const Schema& schema, const Inputs& inputs, Data& results) {
  if (schema.op != nullptr) return invoke_operator(*schema.op, inputs, results);
  Datum result = schema.builtin->run(inputs);
  if (!schema.results.empty()) results.push_back(std::move(result));
}

Datum invoke_dynamically(std::string_view kind, const Inputs& inputs) {
  std::vector<Type> types;
  for (int64_t i = 0; i < inputs.size(); ++i) types.push_back(type_of(inputs[i]));
  const std::optional<Match> match = best_match(kind, types, {}, false, {});
  if (!match) reject_arguments(kind, types, {});
  const Schema& schema = *match->schema;
  Data arguments = inputs.copies();
  if (match->gathered >= 0) {
    const Datum list = Datum::list(Span<Datum>(arguments).drop_first(match->gathered));
    arguments.resize(match->gathered);
    arguments.push_back(list);
  }
  while (arguments.size() < std::ssize(schema.parameters)) {
    arguments.push_back(schema.parameters[arguments.size()].default_value.value_or(Datum()));
  }
  SmallVector<const Datum*, 8> pointers;
  for (const Datum& argument : arguments) pointers.push_back(&argument);
  Data results;
  invoke(schema, Inputs(pointers), results);
  if (results.size() <= 1) return results.empty() ? Datum() : results[0];
  return Datum::tuple(results, tuple_of_results(schema, schema.results));
}

}  // namespace rush::ir
