#include "rush/graph/type.h"

#include <algorithm>

#include "rush/graph/text.h"

namespace rush::ir {

struct Type::Details : Shared {
  std::vector<Type> parts;
  std::string name;
  std::vector<std::string> fields;
  TensorFacts facts;
  int depth = 0;
  int64_t weight = 1;
};

namespace {

bool same_dims(const std::optional<Dims>& a, const std::optional<Dims>& b) {
  return a && b ? IntSpan(*a) == IntSpan(*b) : !a && !b;
}

bool same_facts(const TensorFacts& a, const TensorFacts& b) {
  return a.dtype == b.dtype && a.device == b.device && a.requires_grad == b.requires_grad &&
         same_dims(a.sizes, b.sizes) && same_dims(a.strides, b.strides);
}

bool is_same(const Type& a, const Type& b, bool compares_facts) {
  if (a.kind() != b.kind() || a.name() != b.name() || a.parts().size() != b.parts().size()) return false;
  if (a.kind() == TypeKind::Tensor) return !compares_facts || same_facts(a.facts(), b.facts());
  for (int64_t i = 0; i < a.parts().size(); ++i) {
    if (!is_same(a.parts()[i], b.parts()[i], compares_facts)) return false;
  }
  return std::ranges::equal(a.fields(), b.fields());
}

void add_members(std::vector<Type>& members, const Type& type) {
  if (type.kind() == TypeKind::Union || type.kind() == TypeKind::Optional) {
    for (const Type& part : type.parts()) add_members(members, part);
    if (type.kind() == TypeKind::Optional) add_members(members, TypeKind::None);
    return;
  }
  constexpr size_t kMaxMembers = 64;
  for (const Type& member : members) {
    if (is_same(member, type, false)) return;
  }
  check(members.size() < kMaxMembers, "a Union may have at most {} members", kMaxMembers);
  members.push_back(type);
}

void check_parts(TypeKind kind, size_t count, bool has_name, size_t field_count) {
  bool is_valid = !has_name && field_count == 0;
  switch (kind) {
    case TypeKind::List:
    case TypeKind::Optional: is_valid &= count == 1; break;
    case TypeKind::Union: is_valid &= count > 0; break;
    case TypeKind::Dict: is_valid &= count == 2; break;
    case TypeKind::Tuple: is_valid |= has_name && field_count == count; break;
    case TypeKind::Class:
    case TypeKind::Variable: is_valid = has_name && count == 0 && field_count == 0; break;
    default: is_valid &= count == 0;
  }
  check<ErrorKind::Value>(is_valid, "this kind of type cannot be made of {} types, {} field names and {} name", count,
                          field_count, has_name ? "a" : "no");
}

void append_facts(std::string& text, const TensorFacts& facts) {
  text += facts.dtype ? traits(*facts.dtype).legacy_name : "Tensor";
  if (!facts.sizes && !facts.device && !facts.requires_grad) return;
  text += facts.sizes ? "(" : "(...";
  const auto add = [&](const std::string& item) { text += text.back() == '(' ? item : ", " + item; };
  for (const int64_t size : facts.sizes.value_or(Dims())) add(size < 0 ? "*" : std::to_string(size));
  if (facts.strides && !facts.strides->empty()) add(format("strides={}", *facts.strides));
  if (facts.requires_grad) add(*facts.requires_grad ? "requires_grad=1" : "requires_grad=0");
  if (facts.device) add(format("device={}", *facts.device));
  text += ')';
}

}  // namespace

TensorFacts TensorFacts::of(const Tensor& tensor) {
  return {tensor.dtype(), tensor.device(), tensor.requires_grad(), Dims(tensor.sizes()), Dims(tensor.strides())};
}

void Type::Shared::destroy(Shared* shared) noexcept { delete static_cast<Details*>(shared); }

const Type::Details& Type::details() const {
  static const Details& none = *new Details;
  return details_ ? static_cast<const Details&>(*details_) : none;
}

Type Type::make(TypeKind kind, std::vector<Type> parts, std::string name, std::vector<std::string> fields) {
  check_parts(kind, parts.size(), !name.empty(), fields.size());
  if (kind <= TypeKind::Tensor) return kind;
  if (kind == TypeKind::Union || kind == TypeKind::Optional) {
    std::vector<Type> members;
    for (const Type& part : parts) add_members(members, part);
    if (kind == TypeKind::Optional) add_members(members, TypeKind::None);
    if (members.size() == 1) return members[0];
    if (std::ranges::count(members, TypeKind::Any, &Type::kind) > 0) return TypeKind::Any;
    const bool is_optional = members.size() == 2 && std::erase(members, Type(TypeKind::None)) > 0;
    kind = is_optional ? TypeKind::Optional : TypeKind::Union;
    parts = std::move(members);
  }
  Type type(kind);
  auto* details = new Details;
  type.details_ = Ref<Shared>::adopt(details);
  for (const Type& part : parts) {
    details->depth = std::max(details->depth, part.details().depth + 1);
    details->weight += part.details().weight;
  }
  check(details->depth <= kMaxTypeDepth, "types may be nested at most {} deep", kMaxTypeDepth);
  check(details->weight <= kMaxTypeParts, "a type may have at most {} parts", kMaxTypeParts);
  details->parts = std::move(parts);
  details->name = std::move(name);
  details->fields = std::move(fields);
  return type;
}

Type Type::tensor(TensorFacts facts) {
  Type type;
  if (same_facts(facts, {})) return type;
  check<ErrorKind::Value>(!facts.sizes || facts.sizes->size() <= kMaxDims, "a tensor has at most {} dimensions",
                          kMaxDims);
  check<ErrorKind::Value>(!facts.strides || (facts.sizes && facts.sizes->size() == facts.strides->size()),
                          "a tensor type needs as many sizes as strides");
  if (facts.sizes) {
    for (int64_t& size : *facts.sizes) size = std::max(size, TensorFacts::kUnknownSize);
    if (facts.sizes->empty()) facts.strides = Dims();
  }
  auto* details = new Details;
  type.details_ = Ref<Shared>::adopt(details);
  details->facts = std::move(facts);
  return type;
}

Type Type::list(const Type& element) { return make(TypeKind::List, {element}); }
Type Type::optional(const Type& element) { return make(TypeKind::Optional, {element}); }
Type Type::tuple(std::vector<Type> items) { return make(TypeKind::Tuple, std::move(items)); }
Type Type::object(std::string class_name) { return make(TypeKind::Class, {}, std::move(class_name)); }

Span<Type> Type::parts() const { return details().parts; }
const std::string& Type::name() const { return details().name; }
Span<std::string> Type::fields() const { return details().fields; }
const TensorFacts& Type::facts() const { return details().facts; }

bool Type::operator==(const Type& other) const { return is_same(*this, other, true); }

bool Type::is_subtype_of(const Type& other) const {
  const auto is_below_other = [&](const Type& part) { return part.is_subtype_of(other); };
  if (other.kind_ == TypeKind::Any) return true;
  if (kind_ == TypeKind::Union) return std::ranges::all_of(parts(), is_below_other);
  if (kind_ == TypeKind::Optional) return is_below_other(element()) && is_below_other(TypeKind::None);
  switch (other.kind_) {
    case TypeKind::Optional: return kind_ == TypeKind::None || is_subtype_of(other.element());
    case TypeKind::Union: return std::ranges::any_of(other.parts(), [&](const Type& to) { return is_subtype_of(to); });
    case TypeKind::Number: return kind_ >= TypeKind::Int && kind_ <= TypeKind::Number;
    case TypeKind::Int: return kind_ == TypeKind::Int || (kind_ >= TypeKind::DType && kind_ <= TypeKind::MemoryFormat);
    case TypeKind::Tuple:
      return kind_ == TypeKind::Tuple && (other.name().empty() || std::ranges::equal(fields(), other.fields())) &&
             std::ranges::equal(parts(), other.parts(), &Type::is_subtype_of);
    default: return is_same(*this, other, false);
  }
}

bool Type::is_mutable() const {
  switch (kind_) {
    case TypeKind::Optional:
    case TypeKind::Union:
    case TypeKind::Tuple: return std::ranges::any_of(parts(), &Type::is_mutable);
    default: return kind_ == TypeKind::Any || kind_ >= TypeKind::HostObject;
  }
}

std::string Type::annotation() const {
  if (!name().empty()) return name();
  if (kind_ == TypeKind::Number) return "number";
  if (kind_ <= TypeKind::Tensor) return type_keyword(kind_);
  constexpr const char* kGenerics[] = {"List[", "Optional[", "Union[", "Tuple[", "Dict["};
  std::string text = kGenerics[static_cast<int>(kind_) - static_cast<int>(TypeKind::List)];
  for (const Type& part : parts()) text += (&part == parts().begin() ? "" : ", ") + part.annotation();
  return text + (parts().empty() ? "()]" : "]");
}

std::optional<Type> unify(const Type& a, const Type& b) {
  if (a == b) return a;
  if (a.kind() == TypeKind::Tensor && b.kind() == TypeKind::Tensor) return Type();
  if (a.kind() == TypeKind::Tuple && b.kind() == TypeKind::Tuple && a.parts().size() == b.parts().size()) {
    std::vector<Type> items;
    for (int64_t i = 0; i < a.parts().size(); ++i) {
      const std::optional<Type> item = unify(a.parts()[i], b.parts()[i]);
      if (!item) return std::nullopt;
      items.push_back(*item);
    }
    if (a.name() != b.name()) return Type::tuple(std::move(items));
    return Type::make(TypeKind::Tuple, std::move(items), a.name(), {a.fields().begin(), a.fields().end()});
  }
  if (a.is_subtype_of(b)) return b;
  if (b.is_subtype_of(a)) return a;
  if (a.kind() == TypeKind::None) return Type::optional(b);
  if (b.kind() == TypeKind::None) return Type::optional(a);
  if (a.kind() != TypeKind::Optional && b.kind() != TypeKind::Optional) return std::nullopt;
  const auto present = [](const Type& type) { return type.kind() == TypeKind::Optional ? type.element() : type; };
  const std::optional<Type> element = unify(present(a), present(b));
  return element ? Type::optional(*element) : element;
}

Type common_type(Span<Type> types) {
  Type common = types[0];
  for (const Type& type : types) {
    const bool are_numbers = common.is_subtype_of(TypeKind::Number) && type.is_subtype_of(TypeKind::Number);
    common = unify(common, type).value_or(are_numbers ? TypeKind::Number : TypeKind::Any);
  }
  return common;
}

const char* type_keyword(TypeKind kind) {
  constexpr const char* kKeywords[] = {"Any",     "NoneType",     "bool",     "int",      "float",
                                       "complex", "Scalar",       "str",      "Device",   "ScalarType",
                                       "Layout",  "MemoryFormat", "Function", "PyObject", "Tensor"};
  return kKeywords[static_cast<int>(kind)];
}

void append_text(std::string& text, const Type& type) {
  switch (type.kind()) {
    case TypeKind::Tensor: return append_facts(text, type.facts());
    case TypeKind::List: text += format("{}[]", type.element()); return;
    case TypeKind::Optional: text += format("{}?", type.element()); return;
    case TypeKind::Variable: text += type.name(); return;
    // Without a dot, a class's name could pass for a keyword.
    case TypeKind::Class:
      text += type.name().find('.') != std::string::npos ? spelled(type.name()) : quoted(type.name());
      return;
    case TypeKind::Union: text += "Union"; break;
    case TypeKind::Dict: text += "Dict"; break;
    case TypeKind::Tuple: text += type.name().empty() ? "" : "NamedTuple " + spelled(type.name()); break;
    default: text += type_keyword(type.kind()); return;
  }
  text += '(';
  for (int64_t i = 0; i < type.parts().size(); ++i) {
    if (i > 0) text += ", ";
    if (!type.fields().empty()) text += spelled(type.fields()[i]) + " : ";
    append_text(text, type.parts()[i]);
  }
  text += ')';
}

}  // namespace rush::ir
