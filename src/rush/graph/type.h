#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rush/core/tensor.h"

namespace rush::ir {

/// How deep types may nest, and how many parts one may have when it is written out.
inline constexpr int kMaxTypeDepth = 64;
inline constexpr int64_t kMaxTypeParts = 1 << 16;

enum class TypeKind : uint8_t {
  Any,
  None,
  Bool,
  Int,
  Float,
  Complex,
  Number,
  String,
  Device,
  DType,
  Layout,
  MemoryFormat,
  Function,
  HostObject,
  Tensor,
  List,
  Optional,
  Union,
  Tuple,
  Dict,
  Class,
  Variable,  // The `t` of `t[]`, in a builtin's schema.
};
inline constexpr int kTypeKindCount = static_cast<int>(TypeKind::Variable) + 1;

/// What is known of a tensor. Facts describe, as an example does: nothing relies on them.
struct TensorFacts {
  static constexpr int64_t kUnknownSize = -1;
  static TensorFacts of(const Tensor& tensor);

  std::optional<DType> dtype;
  std::optional<Device> device;
  std::optional<bool> requires_grad;
  std::optional<Dims> sizes;
  std::optional<Dims> strides;
};

/// An immutable type, cheap to copy.
class Type {
 public:
  /// `kind` must be one that needs nothing more said: Tensor, or one before it.
  Type(TypeKind kind = TypeKind::Tensor) : kind_(kind) {}
  /// Throws if the parts do not suit the kind. Unions are flattened, and one of a type and None becomes an Optional.
  static Type make(TypeKind kind, std::vector<Type> parts, std::string name = {}, std::vector<std::string> fields = {});
  static Type tensor(TensorFacts facts);
  static Type list(const Type& element);
  static Type optional(const Type& element);
  static Type tuple(std::vector<Type> items);
  static Type object(std::string class_name);

  TypeKind kind() const { return kind_; }
  Span<Type> parts() const;
  const Type& element() const { return parts()[0]; }
  /// That of a class, a named tuple or a variable.
  const std::string& name() const;
  Span<std::string> fields() const;
  const TensorFacts& facts() const;
  bool has_facts() const { return kind_ == TypeKind::Tensor && details_; }

  bool operator==(const Type& other) const;
  /// Facts about tensors play no part in this.
  bool is_subtype_of(const Type& other) const;
  /// True if a value of this type can be changed in place, or can hold one that can.
  bool is_mutable() const;
  /// As Python spells it: Optional[List[int]].
  std::string annotation() const;

 private:
  struct Details;
  struct Shared : Counted {
    static void destroy(Shared* shared) noexcept;
  };
  const Details& details() const;

  TypeKind kind_;
  Ref<Shared> details_;
};

/// The type of a variable that holds either, or nullopt if only Any or a new Union would do.
std::optional<Type> unify(const Type& a, const Type& b);
/// The same for any number, which falls back on Any. There must be at least one.
Type common_type(Span<Type> types);

/// The spelling of a kind that needs nothing more said.
const char* type_keyword(TypeKind kind);
void append_text(std::string& text, const Type& type);  // int[]?

}  // namespace rush::ir
