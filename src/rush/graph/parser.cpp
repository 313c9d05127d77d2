#include "rush/graph/parser.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "rush/api/factories.h"
#include "rush/graph/schema.h"
#include "rush/graph/text.h"

namespace rush::ir {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word_character(char c) { return is_word({&c, 1}); }

class GraphReader {
 public:
  explicit GraphReader(Parser& parser) : parser_(parser) {}

  std::shared_ptr<Graph> read() {
    parser_.expect("graph");
    read_block(graph_->block(), "return");
    // Numbers that the text gave are kept, so the other values make way.
    int64_t next_number = 0;
    for (const auto& [name, value] : values_) next_number = std::max(next_number, value->number() + 1);
    for (Value* value : named_) value->set_number(next_number++);
    graph_->current_location = {};
    return graph_;
  }

 private:
  struct Definition {
    std::string name;
    std::optional<Type> type;
  };

  Definition read_definition() {
    parser_.expect("%");
    Definition definition{parser_.name()};
    if (parser_.accept(":")) definition.type = parser_.type();
    return definition;
  }

  void define(const Definition& definition, Node& node) {
    Value& value = node.add_output(definition.type.value_or(Type()));
    const std::string& name = definition.name;
    if (!values_.emplace(name, &value).second) parser_.reject(format("%{} is defined twice", spelled(name)));
    if (!std::ranges::all_of(name, is_digit)) {
      named_.push_back(&value.set_name(name));
      return;
    }
    constexpr size_t kMostDigits = 15;
    if (name.empty() || name.size() > kMostDigits || (name[0] == '0' && name.size() > 1)) {
      parser_.reject(format("%{} is not a valid name", spelled(name)));
    }
    value.set_number(std::stoll(name));
  }

  void read_inputs(Node& node) {
    parser_.expect("(");
    parser_.read_list(")", [&] {
      parser_.expect("%");
      const std::string name = parser_.name();
      const auto found = values_.find(name);
      if (found == values_.end()) parser_.reject(format("Cannot find a variable with name '{}'", name));
      node.add_input(*found->second);
    });
  }

  void read_block(Block& block, std::string_view terminator) {
    parser_.expect("(");
    parser_.read_list(")", [&] { define(read_definition(), block.param_node()); });
    parser_.expect(":");
    while (!parser_.accept(terminator)) {
      if (parser_.accept("at")) {
        read_location();
      } else {
        read_node(block);
      }
    }
    read_inputs(block.return_node());
  }

  void read_location() {
    graph_->current_location = {};
    parser_.expect("(");
    if (parser_.accept(")")) return;
    auto location = make_ref<Location>(parser_.string(), 0, 0, "");
    parser_.expect(",");
    location->line = parser_.integer();
    parser_.expect(",");
    location->column = parser_.integer();
    parser_.expect(",");
    location->text = parser_.string();
    parser_.expect(")");
    graph_->current_location = std::move(location);
  }

  void read_node(Block& block) {
    std::vector<Definition> outputs;
    parser_.read_list("=", [&] { outputs.push_back(read_definition()); });
    Node& node = graph_->create(parser_.kind(), {}, 0);
    node.place_before(block.return_node());
    if (parser_.accept("[")) parser_.read_list("]", [&] { read_attribute(node, outputs); });
    read_inputs(node);
    while (parser_.next_is("block")) {
      parser_.word();
      read_block(node.add_block(), "->");
    }
    for (const Definition& output : outputs) define(output, node);
    if (!outputs.empty() && !outputs[0].type) infer_types(node);
  }

  void read_attribute(Node& node, Span<Definition> outputs) {
    constexpr int64_t kMaxAttributes = 256;
    if (node.attributes().size() == kMaxAttributes) parser_.reject("this node has too many attributes");
    const std::string name = parser_.name();
    parser_.expect("=");
    const bool is_typed = node.form() == Form::Constant && name == "value" && outputs.size() == 1 && !parser_.records;
    const Type type = is_typed ? outputs[0].type.value_or(TypeKind::Any) : TypeKind::Any;
    const Datum literal = parser_.literal(type);
    const std::optional<Datum> value = conform(literal, type);
    if (!value) parser_.reject(format("a constant of type {} cannot hold a {}", type, literal.kind_name()));
    node.set_attribute(name, *value);
  }

  static void infer_types(const Node& node) {
    if (const Datum* constant = node.output().constant()) node.output().set_type(type_of(*constant));
    if (node.form() != Form::Call) return;
    const std::vector<Type> types = resolve(node).results;
    for (int64_t i = 0; i < std::min(std::ssize(types), node.outputs().size()); ++i) node.output(i).set_type(types[i]);
  }

  Parser& parser_;
  std::shared_ptr<Graph> graph_ = Graph::make();
  std::unordered_map<std::string, Value*> values_;
  std::vector<Value*> named_;
};

}  // namespace

void Parser::reject(const std::string& problem) const {
  const std::string_view before = text_.substr(0, position_);
  const size_t line_start = before.rfind('\n') + 1;
  constexpr size_t kContext = 60;
  const size_t start = std::max(line_start, position_ - std::min(position_, kContext));
  const std::string_view excerpt = text_.substr(start, std::min(text_.find('\n', position_) - start, 2 * kContext));
  fail("{}, at line {}, column {}: {}", problem, std::ranges::count(before, '\n') + 1, position_ - line_start + 1,
       quoted(excerpt));
}

bool Parser::at_end() {
  for (; position_ < text_.size(); ++position_) {
    const char c = text_[position_];
    if (c == '#') {
      position_ = std::min(text_.find('\n', position_), text_.size()) - 1;
    } else if (c != ' ' && c != '\n' && c != '\t' && c != '\r') {
      return false;
    }
  }
  return true;
}

void Parser::expect_end() {
  if (!at_end()) reject("expected the end of the text");
}

bool Parser::next_is(std::string_view token) { return !at_end() && text_.substr(position_).starts_with(token); }

bool Parser::accept(std::string_view token) {
  if (!next_is(token)) return false;
  const size_t end = position_ + token.size();
  if (token != "..." && is_word(token) && end < text_.size() && is_word_character(text_[end])) return false;
  position_ = end;
  return true;
}

void Parser::expect(std::string_view token) {
  if (!accept(token)) reject(format("expected '{}'", token));
}

void Parser::read_list(std::string_view close, FunctionRef<void()> read_item) {
  while (!accept(close)) {
    read_item();
    if (!accept(",")) return expect(close);
  }
}

std::string_view Parser::word() {
  at_end();
  const size_t start = position_;
  while (position_ < text_.size() && is_word_character(text_[position_])) ++position_;
  if (position_ == start) reject("expected a name");
  return text_.substr(start, position_ - start);
}

std::string Parser::name() { return next_is("\"") ? string() : std::string(word()); }

std::string Parser::string() {
  const char quote = accept("'") ? '\'' : '"';
  if (quote == '"') expect("\"");
  const auto next = [&] {
    if (position_ == text_.size() || text_[position_] == '\n') reject("this string does not end");
    return text_[position_++];
  };
  std::string result;
  for (char c = next(); c != quote; c = next()) {
    if (c == '\\') {
      c = next();
      if (const size_t escape = std::string_view("\"'\\abfnrtv").find(c); escape != kNowhere) {
        c = "\"'\\\a\b\f\n\r\t\v"[escape];
      } else {
        const char digits[] = {c, next(), next()};
        uint8_t byte = 0;
        const auto [end, error] = std::from_chars(digits, digits + 3, byte, 8);
        if (error != std::errc() || end != digits + 3) reject("this escape is not known");
        c = static_cast<char>(byte);
      }
    }
    result += c;
  }
  return result;
}

Scalar Parser::number() {
  if (accept("complex")) return constructed_literal("complex").to_scalar();
  at_end();
  const char* start = text_.data() + position_;
  const char* limit = text_.data() + text_.size();
  double real = 0;
  const auto [end, error] = std::from_chars(start, limit, real);
  if (error != std::errc())
    reject(error == std::errc::invalid_argument ? "expected a number" : "this number is too big");
  Scalar result = real;
  if (std::all_of(start + (*start == '-' ? 1 : 0), end, is_digit)) {
    int64_t integer = 0;
    uint64_t large = 0;
    const bool fits = std::from_chars(start, end, integer).ec == std::errc();
    if (!fits && std::from_chars(start, end, large).ec != std::errc()) reject("this number is too big");
    result = fits ? Scalar(integer) : Scalar(large);
  }
  position_ += end - start;
  return result;
}

int64_t Parser::integer() {
  const Scalar value = number();
  if (value.kind() != Scalar::Kind::Int) reject("expected an integer of at most 64 bits");
  return value.to_int();
}

Dims Parser::integers() {
  Dims items;
  expect("[");
  read_list("]", [&] { items.push_back(integer()); });
  return items;
}

std::string Parser::kind() {
  std::string space(word());
  expect("::");
  return space.append("::").append(word());
}

Type Parser::type() {
  const Nesting nesting;
  Type result = unsuffixed_type();
  for (;;) {
    if (is_schema && accept("(")) {
      position_ = std::min(text_.find(')', position_), text_.size());
      expect(")");
    } else if (accept("?")) {
      result = Type::optional(result);
    } else if (accept("[")) {
      if (is_schema && !next_is("]")) integer();
      expect("]");
      result = Type::list(result);
    } else {
      return result;
    }
  }
}

Type Parser::unsuffixed_type() {
  std::vector<Type> parts;
  const auto read_parts = [&](TypeKind kind) {
    expect("(");
    read_list(")", [&] { parts.push_back(type()); });
    return Type::make(kind, std::move(parts));
  };
  if (next_is("(")) return read_parts(TypeKind::Tuple);
  if (next_is("\"")) return Type::object(string());
  if (accept("Dict")) return read_parts(TypeKind::Dict);
  if (accept("Union")) return read_parts(TypeKind::Union);
  if (accept("NamedTuple")) {
    std::string tuple_name = next_is("(") ? "NamedTuple" : name();
    std::vector<std::string> fields;
    expect("(");
    read_list(")", [&] {
      fields.push_back(name());
      expect(":");
      parts.push_back(type());
    });
    return Type::make(TypeKind::Tuple, std::move(parts), std::move(tuple_name), std::move(fields));
  }
  const std::string_view keyword = word();
  if (keyword == "Tensor" && !is_schema) return tensor_type(std::nullopt);
  for (int kind = 0; kind <= static_cast<int>(TypeKind::Tensor); ++kind) {
    if (keyword == type_keyword(static_cast<TypeKind>(kind))) return static_cast<TypeKind>(kind);
  }
  for (int dtype = 0; dtype < kDTypeCount; ++dtype) {
    if (keyword == kDTypeTraits[dtype].legacy_name) return tensor_type(static_cast<DType>(dtype));
  }
  if (keyword == "None") return TypeKind::None;
  if (keyword == "SymInt" || keyword == "DeviceIndex") return TypeKind::Int;
  if (keyword == "SymBool") return TypeKind::Bool;
  if (keyword == "Generator" || keyword == "Storage") return TypeKind::HostObject;
  if (keyword.find('.') != kNowhere) return Type::object(std::string(keyword));
  if (is_schema && keyword[0] >= 'a') return Type::make(TypeKind::Variable, {}, std::string(keyword));
  reject(format("'{}' is not a type", keyword.substr(0, 80)));
}

Type Parser::tensor_type(std::optional<DType> dtype) {
  TensorFacts facts{dtype};
  if (!accept("(")) return Type::tensor(facts);
  Dims sizes;
  bool is_rank_known = true;
  read_list(")", [&] {
    if (accept("...")) {
      is_rank_known = false;
    } else if (accept("*")) {
      sizes.push_back(TensorFacts::kUnknownSize);
    } else if (accept("strides=")) {
      facts.strides = integers();
    } else if (accept("requires_grad=")) {
      facts.requires_grad = integer() != 0;
    } else if (accept("device=")) {
      const std::string device(word());
      facts.device = Device::parse(accept(":") ? format("{}:{}", device, integer()) : device);
    } else {
      sizes.push_back(integer());
    }
  });
  if (is_rank_known) facts.sizes = sizes;
  return Type::tensor(facts);
}

Datum Parser::tensor_literal(const Type& type) {
  const TensorFacts& facts = type.facts();
  const bool is_described = facts.dtype && facts.sizes && std::ranges::count(*facts.sizes, -1) == 0;
  if (accept("<Tensor>")) {
    if (!invents_tensors) reject("the text lacks this tensor's values; pass parse_tensor_constants=True to get zeros");
    if (!is_described) reject("this tensor's type must give its dtype and sizes");
    return zeros(*facts.sizes, *facts.dtype);
  }
  std::vector<Scalar> elements;
  expect("{");
  read_list("}", [&] { elements.push_back(number()); });
  const bool is_bare_number = !is_described && elements.size() == 1;
  if (!is_bare_number && (!is_described || checked_numel(*facts.sizes) != std::ssize(elements))) {
    reject("this tensor's type must give its dtype, and sizes that suit its elements");
  }
  const Tensor tensor = is_described ? Tensor::allocate(*facts.sizes, *facts.dtype)
                                     : Tensor::allocate(IntSpan(), facts.dtype.value_or(elements[0].dtype()));
  char* next = tensor.mutable_data<char>();
  for (const Scalar& element : elements) element.store(std::exchange(next, next + tensor.itemsize()), tensor.dtype());
  return tensor;
}

Datum Parser::constructed_literal(std::string_view constructor) {
  const Nesting nesting;
  expect("(");
  Datum result;
  if (constructor == "complex") {
    const double real = number().real();
    expect(",");
    result = Scalar::complex(real, number().real());
  } else if (constructor == "device") {
    result = Device::parse(string());
  } else if (constructor == "type") {
    result = Datum(type());
  } else if (constructor == "dict") {
    result = make_ref<Dict>();
    read_list(")", [&] {
      const Datum key = literal();
      expect(":");
      result.dict().set(key, literal());
    });
    return result;
  } else {
    const Datum code = integer();
    result = constructor == "dtype"    ? Datum(code.to_dtype())
             : constructor == "layout" ? Datum(code.to_layout())
                                       : Datum(code.to_memory_format());
  }
  expect(")");
  return result;
}

Datum Parser::literal(const Type& type) {
  const Nesting nesting;
  const auto read_items = [&](Datum sequence, std::string_view close) {
    read_list(close, [&] { sequence.sequence().items.push_back(literal()); });
    return sequence;
  };
  if (accept("None")) return {};
  if (accept("True")) return true;
  if (accept("False")) return false;
  if (next_is("\"") || next_is("'")) return string();
  if (accept("[")) return read_items(Datum::list(), "]");
  if (accept("(")) return read_items(Datum::tuple(), ")");
  if (next_is("{") || next_is("<Tensor>")) return tensor_literal(type);
  if (next_is("<")) reject("the text only names this value, and cannot give it");
  if (accept("@")) {
    const int64_t number = integer();
    if (!records || number < 0 || number >= records->size()) reject(format("@{} is not an earlier record", number));
    return (*records)[number];
  }
  for (const std::string_view constructor : {"complex", "device", "dict", "dtype", "layout", "memory_format", "type"}) {
    if (!next_is(std::string(constructor) + "(")) continue;
    expect(constructor);
    return constructed_literal(constructor);
  }
  if (at_end() || is_digit(text_[position_]) || next_is("-") || next_is("inf") || next_is("nan")) return number();
  const Type prefix = this->type();
  if (next_is("{")) return tensor_literal(prefix);
  if (prefix.kind() != TypeKind::Tuple || !accept("(")) return Datum(prefix);
  Datum tuple = read_items(Datum::tuple({}, prefix), ")");
  if (tuple.items().size() != prefix.parts().size()) reject("this named tuple has the wrong number of items");
  return tuple;
}

std::shared_ptr<Graph> Parser::graph() { return GraphReader(*this).read(); }

std::shared_ptr<Graph> parse_graph(std::string_view text, bool invents_tensors) {
  Parser parser(text);
  parser.invents_tensors = invents_tensors;
  std::shared_ptr<Graph> graph = parser.graph();
  parser.expect_end();
  return graph;
}

Type parse_type(std::string_view text) {
  Parser parser(text);
  Type type = parser.type();
  parser.expect_end();
  return type;
}

}  // namespace rush::ir
