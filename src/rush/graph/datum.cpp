#include "rush/graph/datum.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <list>
#include <numeric>
#include <unordered_map>

#include "rush/api/copies.h"
#include "rush/graph/function.h"
#include "rush/graph/text.h"

namespace rush::ir {
namespace {

using Tag = Datum::Tag;

template <class T>
struct Box final : Boxed {
  explicit Box(T held) : value(std::move(held)) {}
  T value;
};

// The numbers that PyTorch's IR gives these, in the order of our enumerations.
constexpr int64_t kDTypeCodes[kDTypeCount] = {11, 0, 1,  2,  3,  4,  27, 28, 29, 5, 15,
                                              6,  7, 24, 26, 23, 25, 44, 45, 8,  9, 10};
constexpr int64_t kLayoutCodes[] = {0, 1, 2, 4, 5, 6, 7};
constexpr int64_t kMemoryFormatCodes[] = {0, 1, 2, 3};

std::optional<int64_t> decode(IntSpan codes, int64_t code) {
  const int64_t* found = std::ranges::find(codes, code);
  return found != codes.end() ? found - codes.begin() : std::optional<int64_t>();
}

template <class Enumeration>
Enumeration decode(IntSpan codes, const Datum& datum, Tag tag, const char* name) {
  if (datum.tag() != tag && datum.tag() != Tag::Int) datum.reject(name);
  const std::optional<int64_t> position = decode(codes, datum.to_int());
  if (!position) fail<ErrorKind::Value>("{} is not the number of a {}", datum.to_int(), name);
  return static_cast<Enumeration>(*position);
}

constinit thread_local int nesting_depth = 0;

}  // namespace

void raise(const char* class_name, std::string message) { throw ScriptError(class_name, std::move(message)); }

Nesting::Nesting() {
  if (nesting_depth >= kLimit) raise("RecursionError", format("calls or values are nested more than {} deep", kLimit));
  ++nesting_depth;
}

Nesting::~Nesting() { --nesting_depth; }

void Boxed::destroy(Boxed* boxed) noexcept {
  constexpr int kDeepest = 32;
  static constinit thread_local int depth = 0;
  static constinit thread_local Boxed* postponed = nullptr;
  if (depth == kDeepest) {
    boxed->next_to_free_ = std::exchange(postponed, boxed);
    return;
  }
  ++depth;
  delete boxed;
  while (depth == 1 && postponed != nullptr) delete std::exchange(postponed, postponed->next_to_free_);
  --depth;
}

Datum::Datum(const Scalar& number) : Datum() {
  switch (number.kind()) {
    case Scalar::Kind::Bool: *this = number.to_bool(); break;
    case Scalar::Kind::Int: *this = number.to_int(); break;
    case Scalar::Kind::UInt: raise("OverflowError", format("{} does not fit the 64 bits of an int", number));
    case Scalar::Kind::Double: *this = number.real(); break;
    case Scalar::Kind::Complex: *this = Datum(Tag::Complex, new Box<Scalar>(number));
  }
}

Datum::Datum(std::string text) : Datum(Tag::String, new Box<std::string>(std::move(text))) {}
Datum::Datum(DType dtype) : integer_(kDTypeCodes[static_cast<int>(dtype)]), tag_(Tag::DType) {}
Datum::Datum(LayoutKind layout) : integer_(kLayoutCodes[static_cast<int>(layout)]), tag_(Tag::Layout) {}
Datum::Datum(MemoryFormat format) : integer_(kMemoryFormatCodes[static_cast<int>(format)]), tag_(Tag::MemoryFormat) {}
Datum::Datum(Ref<Dict> dict) : Datum(Tag::Dict, dict.leak()) {}
Datum::Datum(Ref<Object> object) : Datum(Tag::Object, object.leak()) {}
Datum::Datum(Ref<Function> function) : Datum(Tag::Function, function.leak()) {}
Datum::Datum(Ref<HostObject> object) : Datum(Tag::HostObject, object.leak()) {}
Datum::Datum(const Type& type) : Datum(Tag::Type, new Box<Type>(type)) {}

Datum Datum::list(Span<Datum> items) {
  Datum list(Tag::List, new Sequence);
  list.sequence().items.append(items);
  return list;
}

Datum Datum::list_of(IntSpan items) {
  Datum ints = list();
  for (const int64_t item : items) ints.sequence().items.emplace_back(item);
  return ints;
}

Datum Datum::tuple(Span<Datum> items, const Type& type) {
  Datum tuple = list(items);
  tuple.tag_ = Tag::Tuple;
  if (type.kind() == TypeKind::Tuple && !type.name().empty()) tuple.sequence().type = type;
  return tuple;
}

void Datum::retain(const Datum& other) {
  if (tag_ == Tag::Tensor) {
    ::new (&tensor_) Tensor(other.tensor_);
  } else {
    boxed_->retain();
  }
}

void Datum::release() noexcept {
  if (tag_ == Tag::Tensor) {
    tensor_.~Tensor();
  } else if (boxed_->release()) {
    Boxed::destroy(boxed_);
  }
}

const void* Datum::identity() const {
  if (tag_ == Tag::Tensor) return tensor_.impl();
  return tag_ > Tag::Tensor ? boxed_ : nullptr;
}

const char* Datum::kind_name() const {
  constexpr const char* kNames[] = {"NoneType", "bool",   "int",    "dtype",    "layout",   "memory_format",
                                    "float",    "device", "Tensor", "complex",  "str",      "list",
                                    "tuple",    "dict",   "object", "function", "PyObject", "type"};
  return kNames[static_cast<int>(tag_)];
}

void Datum::reject(const char* expected) const {
  fail<ErrorKind::Type>("expected a value of type '{}', but found '{}'", expected, kind_name());
}

Boxed& Datum::boxed(Tag tag, const char* expected) const {
  if (tag_ != tag) reject(expected);
  return *boxed_;
}

Scalar Datum::to_scalar() const {
  if (tag_ == Tag::Bool) return integer_ != 0;
  if (is_int()) return integer_;
  if (tag_ == Tag::Float) return real_;
  if (tag_ == Tag::Tensor) return item(tensor_);
  return static_cast<const Box<Scalar>&>(boxed(Tag::Complex, "number")).value;
}

int64_t Datum::converted_int() const {
  if (!is_tensor() || !is_integer_or_bool(tensor_.dtype())) reject("int");
  return item(tensor_).to_int();
}

bool Datum::converted_bool() const {
  switch (tag_) {
    case Tag::None: return false;
    case Tag::Float:
    case Tag::Complex: return to_scalar().to_bool();
    case Tag::Tensor: return is_nonzero(tensor_);
    case Tag::String: return !string().empty();
    case Tag::List:
    case Tag::Tuple: return !items().empty();
    case Tag::Dict: return dict().size() > 0;
    default: return true;
  }
}

DType Datum::to_dtype() const { return decode<DType>(kDTypeCodes, *this, Tag::DType, "dtype"); }
LayoutKind Datum::to_layout() const { return decode<LayoutKind>(kLayoutCodes, *this, Tag::Layout, "layout"); }
MemoryFormat Datum::to_memory_format() const {
  return decode<MemoryFormat>(kMemoryFormatCodes, *this, Tag::MemoryFormat, "memory_format");
}

Device Datum::to_device() const {
  if (tag_ == Tag::Device) return device_;
  if (!is_string()) reject("device");
  return Device::parse(string());
}

const std::string& Datum::string() const { return static_cast<Box<std::string>&>(boxed(Tag::String, "str")).value; }
Sequence& Datum::sequence() const { return static_cast<Sequence&>(boxed(is_sequence() ? tag_ : Tag::List, "list")); }
Span<Datum> Datum::items() const { return sequence().items; }
Sequence& Datum::mutable_list() const { return static_cast<Sequence&>(boxed(Tag::List, "list")); }
Dict& Datum::dict() const { return static_cast<Dict&>(boxed(Tag::Dict, "dict")); }
Object& Datum::object() const { return static_cast<Object&>(boxed(Tag::Object, "object")); }
Function& Datum::function() const { return static_cast<Function&>(boxed(Tag::Function, "function")); }
HostObject& Datum::host_object() const { return static_cast<HostObject&>(boxed(Tag::HostObject, "PyObject")); }
const Type& Datum::type() const { return static_cast<Box<Type>&>(boxed(Tag::Type, "type")).value; }

struct Dict::Table {
  using Entries = std::list<std::pair<Datum, Datum>>;
  struct Hash {
    size_t operator()(const Datum& key) const {
      check<ErrorKind::Type>(key.tag() != Tag::List && key.tag() != Tag::Dict, "unhashable type: '{}'",
                             key.kind_name());
      return hash_of(key);
    }
  };
  struct Equal {
    bool operator()(const Datum& a, const Datum& b) const { return a.is(b) || equals(a, b); }
  };

  Entries entries;
  std::unordered_map<Datum, Entries::iterator, Hash, Equal> places;
};

Dict::Dict() : table_(new Table) {}
Dict::~Dict() { delete table_; }
int64_t Dict::size() const { return std::ssize(table_->entries); }

const Datum* Dict::find(const Datum& key) const {
  const auto found = table_->places.find(key);
  return found != table_->places.end() ? &found->second->second : nullptr;
}

void Dict::set(const Datum& key, Datum value) {
  const auto [place, is_new] = table_->places.try_emplace(key);
  if (is_new) place->second = table_->entries.emplace(table_->entries.end(), key, Datum());
  place->second->second = std::move(value);
}

void Dict::erase(const Datum& key) {
  if (const auto place = table_->places.extract(key)) table_->entries.erase(place.mapped());
}

void Dict::clear() {
  table_->places.clear();
  table_->entries.clear();
}

Data Dict::entries() const {
  Data flat;
  for (const auto& [key, value] : table_->entries) flat.append({key, value});
  return flat;
}

Object::Role Object::parse_role(std::string_view name) {
  const auto* found = std::ranges::find(kRoleNames, name);
  check<ErrorKind::Value>(found != std::end(kRoleNames), "'{}' is not a role that a slot can have", name);
  return static_cast<Role>(found - kRoleNames);
}

Object::Object(Type type, std::vector<Slot> slots, std::vector<Slot> methods)
    : type_(std::move(type)), slots_(std::move(slots)), methods_(std::move(methods)) {
  check<ErrorKind::Type>(type_.kind() == TypeKind::Class, "an object cannot be of type {}", type_);
  in_order_.resize(slots_.size());
  std::iota(in_order_.begin(), in_order_.end(), 0);
  const auto name_at = [this](int32_t position) { return std::string_view(slots_[position].name); };
  std::ranges::sort(in_order_, {}, name_at);
  const auto twin = std::ranges::adjacent_find(in_order_, {}, name_at);
  if (twin != in_order_.end()) fail("an object cannot have two slots named {}", quoted(name_at(*twin)));
}

Object::~Object() = default;

std::vector<int32_t>::iterator Object::place_in_order(std::string_view name) {
  return std::ranges::partition_point(in_order_, [&](int32_t position) { return slots_[position].name < name; });
}

Object::Slot* Object::find(std::string_view name) {
  constexpr size_t kMostScanned = 32;  // Most names differ in length, so up to here a scan is quicker.
  if (slots_.size() <= kMostScanned) {
    const auto found = std::ranges::find(slots_, name, &Slot::name);
    return found != slots_.end() ? &*found : nullptr;
  }
  const auto place = place_in_order(name);
  return place != in_order_.end() && slots_[*place].name == name ? &slots_[*place] : nullptr;
}

Object::Slot& Object::at(std::string_view name) {
  Slot* slot = find(name);
  if (slot == nullptr) raise("AttributeError", format("'{}' object has no attribute '{}'", type_.name(), name));
  return *slot;
}

void Object::define(Slot slot) {
  if (Slot* existing = find(slot.name)) return std::swap(*existing, slot);
  const auto place = place_in_order(slot.name);
  slots_.push_back(std::move(slot));
  in_order_.insert(place, static_cast<int32_t>(slots_.size()) - 1);
}

Function* Object::find_method(std::string_view name) const {
  const auto found = std::ranges::find(methods_, name, &Slot::name);
  return found != methods_.end() ? &found->value.function() : nullptr;
}

Function& Object::method(std::string_view name) const {
  Function* function = find_method(name);
  if (function == nullptr) raise("AttributeError", format("'{}' object has no method '{}'", type_.name(), name));
  return *function;
}

void Object::add_method(std::string name, Ref<Function> function) {
  const auto found = std::ranges::find(methods_, name, &Slot::name);
  Slot& slot = found != methods_.end() ? *found : methods_.emplace_back();
  slot.name = std::move(name);
  slot.value = std::move(function);
}

namespace {

/// The common type of every `step`th item from `first`.
Type type_of_items(Span<Datum> items, int64_t first, int64_t step, const Type& if_none) {
  if (items.empty()) return if_none;
  Type common = type_of(items[first]);
  for (int64_t i = first + step; i < items.size(); i += step) common = common_type({common, type_of(items[i])});
  return common;
}

Datum dict_of(Span<Datum> entries) {
  auto dict = make_ref<Dict>();
  for (int64_t i = 0; i < entries.size(); i += 2) dict->set(entries[i], entries[i + 1]);
  return dict;
}

/// The type of the item at `index` of a list, a tuple or a dict's entries.
const Type& item_type(const Type& container, int64_t index) {
  return container.parts()[index % container.parts().size()];
}

bool are_instances(Span<Datum> items, const Type& container) {
  for (int64_t i = 0; i < items.size(); ++i) {
    if (!is_instance(items[i], item_type(container, i))) return false;
  }
  return true;
}

std::optional<Datum> conform_container(const Datum& datum, const Type& type) {
  const bool is_dict = type.kind() == TypeKind::Dict;
  if (is_dict ? datum.tag() != Tag::Dict : !datum.is_sequence()) return std::nullopt;
  Data items = is_dict ? datum.dict().entries() : datum.sequence().items;
  if (type.kind() == TypeKind::Tuple && items.size() != type.parts().size()) return std::nullopt;
  for (int64_t i = 0; i < items.size(); ++i) {
    std::optional<Datum> item = conform(items[i], item_type(type, i));
    if (!item) return std::nullopt;
    items[i] = std::move(*item);
  }
  if (is_dict) return dict_of(items);
  return type.kind() == TypeKind::List ? Datum::list(items) : Datum::tuple(items, type);
}

bool are_equal_numbers(const Datum& a, const Datum& b) {
  if (a.is_int() && b.is_int()) return a.to_int() == b.to_int();
  const Scalar x = a.to_scalar();
  const Scalar y = b.to_scalar();
  if (x.real() != y.real() || x.imag() != y.imag()) return false;
  // Converting a long int to a float rounds it.
  const Datum& integer = a.is_int() ? a : b;
  return !integer.is_int() || (x.real() < 0x1p63 && static_cast<int64_t>(x.real()) == integer.to_int());
}

}  // namespace

Type type_of(const Datum& datum) {
  const Nesting nesting;
  switch (datum.tag()) {
    case Tag::None: return TypeKind::None;
    case Tag::Bool: return TypeKind::Bool;
    case Tag::Int: return TypeKind::Int;
    case Tag::DType: return TypeKind::DType;
    case Tag::Layout: return TypeKind::Layout;
    case Tag::MemoryFormat: return TypeKind::MemoryFormat;
    case Tag::Float: return TypeKind::Float;
    case Tag::Device: return TypeKind::Device;
    case Tag::Tensor: return TypeKind::Tensor;
    case Tag::Complex: return TypeKind::Complex;
    case Tag::String: return TypeKind::String;
    case Tag::List: return Type::list(type_of_items(datum.items(), 0, 1, TypeKind::Tensor));
    case Tag::Tuple: {
      if (datum.sequence().type.kind() == TypeKind::Tuple) return datum.sequence().type;
      std::vector<Type> items;
      for (const Datum& item : datum.items()) items.push_back(type_of(item));
      return Type::tuple(std::move(items));
    }
    case Tag::Dict: {
      const Data entries = datum.dict().entries();
      return Type::make(TypeKind::Dict, {type_of_items(entries, 0, 2, TypeKind::String),
                                         type_of_items(entries, 1, 2, TypeKind::Tensor)});
    }
    case Tag::Object: return datum.object().type();
    case Tag::Function: return TypeKind::Function;
    case Tag::HostObject: return TypeKind::HostObject;
    default: return TypeKind::Any;
  }
}

bool is_instance(const Datum& datum, const Type& type) {
  switch (type.kind()) {
    case TypeKind::Any: return true;
    case TypeKind::Tensor: return datum.is_tensor();
    case TypeKind::Int: return datum.is_int();
    case TypeKind::Number: return datum.is_number();
    case TypeKind::Optional: return datum.is_none() || is_instance(datum, type.element());
    case TypeKind::Union:
      return std::ranges::any_of(type.parts(), [&](const Type& member) { return is_instance(datum, member); });
    case TypeKind::List: return datum.tag() == Tag::List && are_instances(datum.items(), type);
    case TypeKind::Dict: return datum.tag() == Tag::Dict && are_instances(datum.dict().entries(), type);
    case TypeKind::Tuple:
      return datum.tag() == Tag::Tuple && datum.items().size() == type.parts().size() &&
             (type.name().empty() || type.name() == datum.sequence().type.name()) && are_instances(datum.items(), type);
    case TypeKind::Class: return datum.tag() == Tag::Object && datum.object().type().name() == type.name();
    default: return !datum.is_sequence() && datum.tag() != Tag::Dict && type_of(datum).kind() == type.kind();
  }
}

std::optional<Datum> conform(const Datum& datum, const Type& type) {
  if (is_instance(datum, type)) return datum;
  const bool is_int = datum.tag() == Tag::Int;
  switch (type.kind()) {
    case TypeKind::Optional:
    case TypeKind::Union:
      for (const Type& member : type.parts()) {
        if (std::optional<Datum> converted = conform(datum, member)) return converted;
      }
      return std::nullopt;
    case TypeKind::List:
    case TypeKind::Tuple:
    case TypeKind::Dict: return conform_container(datum, type);
    default: break;
  }
  const bool wants_number = type.kind() >= TypeKind::Bool && type.kind() <= TypeKind::Number;
  if (wants_number && datum.is_tensor() && datum.tensor().dim() == 0) return conform(datum.to_scalar(), type);
  if (type.kind() == TypeKind::Bool && is_int && (datum.to_int() | 1) == 1) return datum.to_bool();
  if (type.kind() == TypeKind::Float && datum.is_real()) return datum.to_double();
  if (type.kind() == TypeKind::Complex && datum.is_real()) return Scalar::complex(datum.to_double(), 0);
  if (type.kind() == TypeKind::Device && datum.is_string()) return datum.to_device();
  if (type.kind() == TypeKind::DType && is_int) return datum.to_dtype();
  if (type.kind() == TypeKind::Layout && is_int) return datum.to_layout();
  if (type.kind() == TypeKind::MemoryFormat && is_int) return datum.to_memory_format();
  return std::nullopt;
}

bool equals(const Datum& a, const Datum& b) {
  if (a.is_number() && b.is_number()) return are_equal_numbers(a, b);
  if (a.is_string() && b.is_string()) return a.string() == b.string();
  if (a.is(b)) return true;
  const Nesting nesting;
  const auto are_equal = [](const Datum& x, const Datum& y) { return x.is(y) || equals(x, y); };
  if (a.is_sequence() && b.is_sequence()) return std::ranges::equal(a.items(), b.items(), are_equal);
  if (a.tag() != Tag::Dict || b.tag() != Tag::Dict || a.dict().size() != b.dict().size()) return false;
  const Data entries = a.dict().entries();
  for (int64_t i = 0; i < entries.size(); i += 2) {
    const Datum* value = b.dict().find(entries[i]);
    if (value == nullptr || !are_equal(entries[i + 1], *value)) return false;
  }
  return true;
}

bool is_interchangeable(const Datum& a, const Datum& b) {
  if (a.is(b) || a.tag() != b.tag()) return a.is(b);
  const Nesting nesting;
  switch (a.tag()) {
    case Tag::String: return a.string() == b.string();
    case Tag::Type: return a.type() == b.type();
    case Tag::List:
    case Tag::Tuple:
      return a.sequence().type == b.sequence().type && std::ranges::equal(a.items(), b.items(), is_interchangeable);
    default: return false;
  }
}

size_t hash_of(const Datum& datum) {
  if (datum.is_number()) {
    const Scalar number = datum.to_scalar();
    return std::hash<double>()(number.real()) * 1000003 + std::hash<double>()(number.imag());
  }
  if (datum.is_string()) return std::hash<std::string>()(datum.string());
  if (!datum.is_sequence()) return datum.tag() == Tag::Type ? 0 : std::hash<const void*>()(datum.identity());
  const Nesting nesting;
  size_t hash = 0;
  for (const Datum& item : datum.items()) hash = hash * 1000003 + hash_of(item);
  return hash;
}

void for_each_part(const Datum& datum, FunctionRef<void(const Datum&)> visit) {
  visit(datum);
  if (!datum.is_sequence() && datum.tag() != Tag::Dict) return;
  const Nesting nesting;
  for (const Datum& item : datum.is_sequence() ? datum.sequence().items : datum.dict().entries()) {
    for_each_part(item, visit);
  }
}

bool holds_containers(const Datum& datum) {
  bool found = false;
  for_each_part(datum,
                [&](const Datum& part) { found |= part.tag() == Datum::Tag::List || part.tag() == Datum::Tag::Dict; });
  return found;
}

Datum map_leaves(const Datum& datum, FunctionRef<Datum(const Datum&)> convert) {
  if (!datum.is_sequence() && datum.tag() != Tag::Dict) return convert(datum);
  const Nesting nesting;
  Data items = datum.is_sequence() ? datum.sequence().items : datum.dict().entries();
  for (Datum& item : items) item = map_leaves(item, convert);
  if (datum.tag() == Tag::Dict) return dict_of(items);
  return datum.tag() == Tag::List ? Datum::list(items) : Datum::tuple(items, datum.sequence().type);
}

}  // namespace rush::ir
