#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "rush/core/function_ref.h"
#include "rush/graph/type.h"

namespace rush {
class Generator;
}

namespace rush::ir {

/// An error that Python knows by a class which ErrorKind lacks, such as KeyError, or that a graph raised itself.
class ScriptError : public Error {
 public:
  ScriptError(std::string class_name, std::string message)
      : Error(ErrorKind::Runtime, std::move(message)), class_name_(std::move(class_name)) {}
  const std::string& class_name() const { return class_name_; }

 private:
  std::string class_name_;
};

[[noreturn, gnu::cold]] void raise(const char* class_name, std::string message);

/// Spans one level of a recursion whose depth the input decides, and throws before the stack is at risk.
class Nesting {
 public:
  static constexpr int kLimit = 200;
  Nesting();
  ~Nesting();
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
};

/// The base of what a Datum refers to. A chain of any length is freed without deep recursion.
class Boxed : public Counted, public Pooled {
 public:
  virtual ~Boxed() = default;
  static void destroy(Boxed* boxed) noexcept;

 private:
  Boxed* next_to_free_ = nullptr;
};

struct Sequence;
class Dict;
class Object;
class Function;
class HostObject;

/// Any value that a graph computes with. Copies share a tensor, a list, a dict or an object, as Python's names do.
/// Every accessor checks what the datum holds, so no graph can misread one, whatever its types claim.
class Datum {
 public:
  enum class Tag : uint8_t {
    None,
    Bool,  // From here to MemoryFormat, each is also an int.
    Int,
    DType,
    Layout,
    MemoryFormat,
    Float,
    Device,
    Tensor,
    Complex,  // From here on, each is Boxed.
    String,
    List,
    Tuple,
    Dict,
    Object,
    Function,
    HostObject,
    Type,  // Only as a node's attribute.
  };

  Datum() : integer_(0) {}
  template <std::integral T>
  Datum(T value) : integer_(static_cast<int64_t>(value)), tag_(std::same_as<T, bool> ? Tag::Bool : Tag::Int) {}
  Datum(double value) : real_(value), tag_(Tag::Float) {}
  /// An undefined tensor is None.
  Datum(Tensor tensor) : integer_(0) {
    if (!tensor.defined()) return;
    ::new (&tensor_) Tensor(std::move(tensor));
    tag_ = Tag::Tensor;
  }
  Datum(const Scalar& number);
  Datum(std::string text);
  Datum(const char* text) : Datum(std::string(text)) {}
  Datum(DType dtype);
  Datum(LayoutKind layout);
  Datum(MemoryFormat format);
  Datum(Device device) : integer_(0), tag_(Tag::Device) { device_ = device; }
  Datum(Ref<Dict> dict);
  Datum(Ref<Object> object);
  Datum(Ref<Function> function);
  Datum(Ref<HostObject> object);
  explicit Datum(const Type& type);
  static Datum list(Span<Datum> items = {});
  static Datum list_of(IntSpan items);
  /// `type` matters only if it is that of a named tuple.
  static Datum tuple(Span<Datum> items = {}, const Type& type = {});

  Datum(const Datum& other) : tag_(other.tag_) {
    set_bits(other.bits());
    if (tag_ >= Tag::Tensor) retain(other);
  }
  Datum(Datum&& other) noexcept : tag_(std::exchange(other.tag_, Tag::None)) { set_bits(other.bits()); }
  Datum& operator=(Datum other) noexcept {
    const int64_t old_bits = bits();
    set_bits(other.bits());
    other.set_bits(old_bits);
    std::swap(tag_, other.tag_);
    return *this;
  }
  ~Datum() {
    if (tag_ >= Tag::Tensor) release();
  }

  Tag tag() const { return tag_; }
  bool is_none() const { return tag_ == Tag::None; }
  bool is_int() const { return tag_ >= Tag::Bool && tag_ <= Tag::MemoryFormat; }
  bool is_real() const { return tag_ >= Tag::Bool && tag_ <= Tag::Float; }
  bool is_number() const { return is_real() || tag_ == Tag::Complex; }
  bool is_tensor() const { return tag_ == Tag::Tensor; }
  bool is_string() const { return tag_ == Tag::String; }
  bool is_sequence() const { return tag_ == Tag::List || tag_ == Tag::Tuple; }
  /// Python's `is`, where equal numbers are the same.
  bool is(const Datum& other) const { return tag_ == other.tag_ && (is_none() || bits() == other.bits()); }
  /// The tensor or box that is shared; null for the kinds that share nothing.
  const void* identity() const;
  /// As Python's messages name it: "int", "list".
  const char* kind_name() const;

  // These convert as an operator's arguments do: an int is a float too, and a tensor of one element a number.
  int64_t to_int() const { return is_int() ? integer_ : converted_int(); }
  double to_double() const { return tag_ == Tag::Float ? real_ : to_scalar().to_double(); }
  Scalar to_scalar() const;
  DType to_dtype() const;
  LayoutKind to_layout() const;
  MemoryFormat to_memory_format() const;
  Device to_device() const;
  /// Python's truth.
  bool to_bool() const { return is_int() ? integer_ != 0 : converted_bool(); }

  const Tensor& tensor() const {
    if (tag_ != Tag::Tensor) reject("Tensor");
    return tensor_;
  }
  const std::string& string() const;
  /// A list or a tuple.
  Sequence& sequence() const;
  Span<Datum> items() const;
  /// Throws for a tuple.
  Sequence& mutable_list() const;
  Dict& dict() const;
  Object& object() const;
  Function& function() const;
  HostObject& host_object() const;
  const Type& type() const;

  [[noreturn]] void reject(const char* expected) const;

 private:
  Datum(Tag tag, Boxed* adopted) : boxed_(adopted), tag_(tag) {}
  // Whichever member of the union is in use.
  int64_t bits() const {
    int64_t bits = 0;
    std::memcpy(&bits, static_cast<const void*>(this), sizeof bits);
    return bits;
  }
  void set_bits(int64_t bits) { std::memcpy(static_cast<void*>(this), &bits, sizeof bits); }
  void retain(const Datum& other);
  void release() noexcept;
  int64_t converted_int() const;
  bool converted_bool() const;
  Boxed& boxed(Tag tag, const char* expected) const;

  union {
    int64_t integer_;
    double real_;
    Device device_;
    Tensor tensor_;
    Boxed* boxed_;
  };
  Tag tag_ = Tag::None;
};

using Data = SmallVector<Datum, 4>;

struct Sequence final : Boxed {
  Data items;
  Type type;  // A named tuple's. For all others, its name is empty.
};

/// Keeps its keys in the order of their insertion.
class Dict final : public Boxed {
 public:
  Dict();
  ~Dict() override;

  int64_t size() const;
  /// Null if it is absent. Throws TypeError for a key that cannot be hashed.
  const Datum* find(const Datum& key) const;
  void set(const Datum& key, Datum value);
  void erase(const Datum& key);
  void clear();
  /// A copy: key, value, key, value...
  Data entries() const;

 private:
  struct Table;
  Table* table_;
};

/// A module, or an instance of a class. Several threads may read one at a time.
class Object final : public Boxed {
 public:
  enum class Role : uint8_t { Attribute, Constant, Parameter, Buffer, NonPersistentBuffer, Module };
  static constexpr const char* kRoleNames[] = {"attribute", "constant", "parameter", "buffer", "non_persistent_buffer",
                                               "module"};
  static Role parse_role(std::string_view name);

  struct Slot {
    std::string name;
    Datum value;
    Type type;
    Role role = Role::Attribute;
  };

  explicit Object(Type type, std::vector<Slot> slots = {}, std::vector<Slot> methods = {});
  ~Object() override;

  const Type& type() const { return type_; }
  Span<Slot> slots() const { return slots_; }
  /// Null if there is none.
  Slot* find(std::string_view name);
  Slot& at(std::string_view name);
  /// Adds a slot, or replaces the one of that name.
  void define(Slot slot);

  /// Each value is a Function.
  Span<Slot> methods() const { return methods_; }
  Function* find_method(std::string_view name) const;
  Function& method(std::string_view name) const;
  void add_method(std::string name, Ref<Function> function);

 private:
  std::vector<int32_t>::iterator place_in_order(std::string_view name);

  Type type_;
  std::vector<Slot> slots_;
  std::vector<int32_t> in_order_;  // The slots' positions, sorted by name: a ModuleList may have thousands.
  std::vector<Slot> methods_;
};

/// Something of the embedding language's, such as a Python callable.
class HostObject : public Boxed {
 public:
  virtual std::string describe() const = 0;
  virtual Datum call(Span<Datum> arguments) const = 0;
  virtual Generator* generator() const = 0;
};

/// The narrowest type. An empty list holds Tensors, and an empty dict maps str to them.
Type type_of(const Datum& datum);
bool is_instance(const Datum& datum, const Type& type);
/// `datum` as a value of `type`, converted if need be: an int to a float, a list to a tuple, a str to a Device.
std::optional<Datum> conform(const Datum& datum, const Type& type);

/// Python's ==, except that a list can equal a tuple, and that tensors are compared by identity.
bool equals(const Datum& a, const Datum& b);
/// True only if either could stand for the other anywhere: 1 is not 1.0, nor 0.0 -0.0.
bool is_interchangeable(const Datum& a, const Datum& b);
/// The same for data that are equal or interchangeable.
size_t hash_of(const Datum& datum);

/// Calls `visit` for `datum`, and for all that its lists, tuples and dicts hold.
void for_each_part(const Datum& datum, FunctionRef<void(const Datum&)> visit);
/// True if it is a list or a dict, or a tuple with one inside.
bool holds_containers(const Datum& datum);
/// A copy with lists, tuples and dicts of its own, and `convert(leaf)` in place of everything else.
Datum map_leaves(const Datum& datum, FunctionRef<Datum(const Datum&)> convert);

}  // namespace rush::ir
