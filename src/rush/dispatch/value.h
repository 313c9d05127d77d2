#pragma once

#include <optional>
#include <string_view>

#include "rush/core/tensor.h"

namespace rush {

class Generator;

/// One argument of a call. It borrows what it refers to, so making one costs no allocation and no reference count.
class Value {
 public:
  enum class Tag : uint8_t { None, Tensor, Number, Int, Double, List, Device, Pointer };

  constexpr Value() : integer_(0) {}
  /// An undefined tensor is None.
  Value(const Tensor& tensor) : pointer_(&tensor), tag_(tensor.defined() ? Tag::Tensor : Tag::None) {}
  constexpr Value(const Scalar& number) : pointer_(&number), tag_(Tag::Number) {}
  template <class T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  constexpr Value(T value) : integer_(static_cast<int64_t>(value)), tag_(Tag::Int) {}
  constexpr Value(double value) : real_(value), tag_(Tag::Double) {}
  template <class T>
  constexpr Value(Span<T> items)
      : pointer_(items.data()), size_(static_cast<uint32_t>(items.size())), tag_(Tag::List) {}
  constexpr Value(std::string_view text) : Value(Span<char>(text)) {}
  constexpr Value(Device device) : device_(device), tag_(Tag::Device) {}
  Value(Generator* generator) : pointer_(generator), tag_(generator != nullptr ? Tag::Pointer : Tag::None) {}
  Value(const Storage& storage) : pointer_(&storage), tag_(Tag::Pointer) {}
  template <class T>
  Value(const std::optional<T>& value) : Value(value ? Value(*value) : Value()) {}

  constexpr bool is_none() const { return tag_ == Tag::None; }
  constexpr bool is_tensor() const { return tag_ == Tag::Tensor; }
  /// A Scalar argument is one, and so may be a Tensor argument of an element-wise operator.
  constexpr bool is_number() const { return tag_ == Tag::Number; }
  constexpr bool is_list() const { return tag_ == Tag::List; }
  constexpr Tag tag() const { return tag_; }

  // The schema says which of these applies.
  const Tensor& tensor() const { return *static_cast<const Tensor*>(pointer_); }
  const Tensor& optional_tensor() const { return is_tensor() ? tensor() : kNoTensor; }
  const Scalar& number() const { return *static_cast<const Scalar*>(pointer_); }
  template <class T>
  Span<T> list() const {
    return Span<T>(static_cast<const T*>(pointer_), static_cast<const T*>(pointer_) + size_);
  }
  Generator* generator() const { return is_none() ? nullptr : static_cast<Generator*>(const_cast<void*>(pointer_)); }
  const Storage& storage() const { return *static_cast<const Storage*>(pointer_); }

  /// An int, float, bool, enumeration, Device, str or Scalar.
  template <class T>
  T get() const {
    if constexpr (std::is_same_v<T, double>) {
      return real_;
    } else if constexpr (std::is_same_v<T, Device>) {
      return device_;
    } else if constexpr (std::is_same_v<T, std::string_view>) {
      return {static_cast<const char*>(pointer_), size_};
    } else if constexpr (std::is_same_v<T, Scalar>) {
      return number();
    } else {
      return static_cast<T>(integer_);
    }
  }
  template <class T>
  std::optional<T> optional() const {
    return is_none() ? std::optional<T>() : get<T>();
  }
  template <class T>
  OptionalSpan<T> optional_list() const {
    return is_none() ? OptionalSpan<T>() : list<T>();
  }

  /// The tensors in a Tensor or Tensor[] argument. Those in a list may be undefined.
  TensorSpan tensors() const {
    if (is_tensor()) return TensorSpan(&tensor(), &tensor() + 1);
    return is_list() ? list<Tensor>() : TensorSpan();
  }

  static const Tensor kNoTensor;

 private:
  union {
    int64_t integer_;
    double real_;
    const void* pointer_;
    Device device_;
  };
  uint32_t size_ = 0;
  Tag tag_ = Tag::None;
};

/// What a call returns: its tensors in order, or one number. Arguments that it writes and returns are left out.
struct Results {
  TensorList tensors;
  Scalar number;

  void add(Tensor tensor) { tensors.emplace_back(std::move(tensor)); }
  void add(TensorList list) { tensors = std::move(list); }
  template <size_t N>
  void add(Tensors<N> tuple) {
    for (Tensor& tensor : tuple) add(std::move(tensor));
  }
  void add(const Scalar& value) { number = value; }
  void add(DType dtype) { number = static_cast<int>(dtype); }
};

}  // namespace rush
