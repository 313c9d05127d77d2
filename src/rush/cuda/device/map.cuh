#pragma once

// The one kernel of all element-wise work: formulas, copies, fills and fused groups. See cuda/map.h.

#include "rush/cuda/device/formulas.cuh"
#include "rush/cuda/device/map.h"

namespace rush::cuda {

using namespace formulas;  // For the names in a kernel's template arguments.

// How an operand is stored, besides the element types.
struct Constant {};
/// An operand of any dtype, or a constant, as its MapOperand says.
struct Any {};

template <int kIndex, class First, class... Rest>
struct TypeAt : TypeAt<kIndex - 1, Rest...> {};
template <class First, class... Rest>
struct TypeAt<0, First, Rest...> {
  using Type = First;
};

template <class T, int kLanes>
struct Values {
  T of[kLanes];
};

/// One thread's kLanes neighbouring elements of each operand.
template <int kWidth, int kMostDims, class... Stored>
class Elements {
 public:
  static constexpr int kLanes = kWidth;
  static constexpr int kOperands = sizeof...(Stored);
  using Arguments = MapArguments<kOperands, kMostDims>;

  Elements(const Arguments& arguments, int64_t index)
      : arguments_(arguments),
        offsets_(arguments.indexer.offsets(index)),
        left_(kLanes == 1 ? 1 : arguments.header.count - index * kLanes) {}

  template <int kOperand, class T>
  Values<T, kLanes> read() const {
    using Type = typename TypeAt<kOperand, Stored...>::Type;
    const MapOperand& operand = arguments_.operands[kOperand];
    const char* address = operand.data + offsets_[kOperand];
    if constexpr (std::is_same_v<Type, Constant>) {
      return repeat(constant<T>(operand));
    } else if constexpr (std::is_same_v<Type, Any>) {
      return repeat(operand.data == nullptr ? constant<T>(operand) : load_as<T>(address, operand.dtype));
    } else if constexpr (kLanes == 1) {
      return repeat(convert<T>(load(reinterpret_cast<const Type*>(address))));
    } else {
      const auto* items = reinterpret_cast<const Type*>(address);
      if (arguments_.indexer.dims[0].strides[kOperand] == 0) return repeat(convert<T>(load(items)));
      Packet<Type, kLanes> packet;
      if (left_ >= kLanes) {
        packet = *reinterpret_cast<const Packet<Type, kLanes>*>(address);
      } else {  // The lanes past the end repeat the first, so that they report no error of their own.
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) packet.items[lane] = items[lane < left_ ? lane : 0];
      }
      Values<T, kLanes> values;
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) values.of[lane] = convert<T>(load(packet.items + lane));
      return values;
    }
  }

  template <int kOperand, class T>
  void write(const Values<T, kLanes>& values) const {
    using Type = typename TypeAt<kOperand, Stored...>::Type;
    const MapOperand& operand = arguments_.operands[kOperand];
    char* address = operand.data + offsets_[kOperand];
    if constexpr (std::is_same_v<Type, Any>) {
      store_as(address, operand.dtype, values.of[0]);
    } else if constexpr (kLanes == 1) {
      *reinterpret_cast<Type*>(address) = convert<Type>(values.of[0]);
    } else {
      Packet<Type, kLanes> packet;
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) packet.items[lane] = convert<Type>(values.of[lane]);
      if (left_ >= kLanes) {
        *reinterpret_cast<Packet<Type, kLanes>*>(address) = packet;
        return;
      }
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        if (lane < left_) reinterpret_cast<Type*>(address)[lane] = packet.items[lane];
      }
    }
  }

 private:
  /// Any byte but 0 is true.
  template <class Type>
  static Type load(const Type* item) {
    if constexpr (std::is_same_v<Type, bool>) {
      return *reinterpret_cast<const uint8_t*>(item) != 0;
    } else {
      return *item;
    }
  }

  template <class T>
  static T constant(const MapOperand& operand) {
    T value;
    memcpy(&value, operand.constant, sizeof(T));
    return value;
  }

  template <class T>
  static Values<T, kLanes> repeat(T value) {
    Values<T, kLanes> values;
#pragma unroll
    for (T& lane : values.of) lane = value;
    return values;
  }

  const Arguments& arguments_;
  typename Indexer<kOperands, kMostDims>::Offsets offsets_;
  int64_t left_;
};

/// Only integer division and the formulas that may branch call check().
template <class Formula, class T>
inline constexpr bool kMayFail = std::is_integral_v<T> || requires { Formula::kScalarOnly; };

template <class Formula, class T, int kLanes, class... Operands>
auto evaluate_lanes(const Operands&... operands) {
  Values<decltype(evaluate<Formula, T>(operands.of[0]...)), kLanes> results;
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) results.of[lane] = evaluate<Formula, T>(operands.of[lane]...);
  return results;
}

template <class To, class From, int kLanes>
Values<To, kLanes> convert_lanes(const Values<From, kLanes>& values) {
  Values<To, kLanes> results;
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) results.of[lane] = convert<To>(values.of[lane]);
  return results;
}

/// Operand 0 is the formula's value at the others.
template <class Formula, class T>
struct Apply {
  static constexpr bool kReports = kMayFail<Formula, T>;

  template <class Access, class... Loaded>
  static void run(const Access& elements, const Loaded&... loaded) {
    constexpr int kNext = sizeof...(Loaded) + 1;
    if constexpr (kNext < Access::kOperands) {
      run(elements, loaded..., elements.template read<kNext, T>());
    } else {
      elements.template write<0>(evaluate_lanes<Formula, T, Access::kLanes>(loaded...));
    }
  }
};

/// Operand 0 is operand 1, by way of T, which need not be a compute type.
template <class T>
struct Copy {
  static constexpr bool kReports = false;

  template <class Access>
  static void run(const Access& elements) {
    elements.template write<0>(elements.template read<1, T>());
  }
};

template <class Body, int kLanes, int kMostDims, class... Stored>
__global__ void __launch_bounds__(kMapThreads)
    map(const __grid_constant__ MapArguments<sizeof...(Stored), kMostDims> arguments) {
  if constexpr (Body::kReports) formula_errors() = arguments.header.errors;
  for (int64_t index = grid_index(); index * kLanes < arguments.header.count; index += grid_size()) {
    Body::run(Elements<kLanes, kMostDims, Stored...>(arguments, index));
  }
}

}  // namespace rush::cuda
