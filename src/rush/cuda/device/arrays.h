#pragma once

// Arrays whose dtype a kernel learns at run time. Those that are small beside its main operand, such as results of
// reductions and parameters, then add nothing to the number of kernels.

#include <cstdint>

#include "rush/core/dtype.h"

namespace rush::cuda {

/// Kernels that stream through memory take this many elements at a time, in one instruction if they are aligned.
inline constexpr int kQuad = 4;

/// Of one of the four floating dtypes, or absent. It is read and written as T, which is its compute type.
struct FloatArray {
  void* data;
  DType dtype;

#ifdef __CUDACC_RTC__
  explicit operator bool() const { return data != nullptr; }

  template <class T>
  T load(int64_t index) const {
    if constexpr (std::is_same_v<T, float>) {
      if (dtype != DType::Float32) {
        const uint16_t bits = static_cast<const uint16_t*>(data)[index];
        return dtype == DType::Float16 ? widen(std::bit_cast<Float16>(bits)) : widen(std::bit_cast<BFloat16>(bits));
      }
    }
    return static_cast<const T*>(data)[index];
  }

  template <class T>
  T load_or(int64_t index, T fallback) const {
    return data != nullptr ? load<T>(index) : fallback;
  }

  /// Does nothing if the array is absent.
  template <class T>
  void store(int64_t index, T value) const {
    if (data == nullptr) return;
    if constexpr (std::is_same_v<T, float>) {
      if (dtype != DType::Float32) {
        static_cast<uint16_t*>(data)[index] = dtype == DType::Float16 ? Float16(value).bits : BFloat16(value).bits;
        return;
      }
    }
    static_cast<T*>(data)[index] = value;
  }
#endif
};

/// Of any dtype that has arithmetic, or absent. It is only written.
struct ResultArray {
  char* data;
  int32_t itemsize;
  DType dtype;

#ifdef __CUDACC_RTC__
  template <class T>
  void store(int64_t index, T value) const {
    if (data != nullptr) store_as(data + index * itemsize, dtype, value);
  }
#endif
};

#ifdef __CUDACC_RTC__
/// `kCount` elements from an address that is aligned for them all, in their compute type.
template <int kCount, class T>
Packet<Compute<T>, kCount> load_packet(const T* address) {
  const auto stored = *reinterpret_cast<const Packet<T, kCount>*>(address);
  Packet<Compute<T>, kCount> values;
#pragma unroll
  for (int k = 0; k < kCount; ++k) values.items[k] = widen(stored.items[k]);
  return values;
}

template <class T, class Value, int kCount>
void store_packet(T* address, const Packet<Value, kCount>& values) {
  Packet<T, kCount> stored;
#pragma unroll
  for (int k = 0; k < kCount; ++k) stored.items[k] = convert<T>(values.items[k]);
  *reinterpret_cast<Packet<T, kCount>*>(address) = stored;
}

/// Copies 1, 2, 4, 8 or 16 bytes, at addresses that are multiples of that.
inline void copy_word(void* target, const void* source, int bytes) {
  using Wide = Packet<uint64_t, 2>;
  if (bytes == 16) {
    *static_cast<Wide*>(target) = *static_cast<const Wide*>(source);
  } else if (bytes == 4) {
    *static_cast<uint32_t*>(target) = *static_cast<const uint32_t*>(source);
  } else if (bytes == 8) {
    *static_cast<uint64_t*>(target) = *static_cast<const uint64_t*>(source);
  } else if (bytes == 2) {
    *static_cast<uint16_t*>(target) = *static_cast<const uint16_t*>(source);
  } else {
    *static_cast<uint8_t*>(target) = *static_cast<const uint8_t*>(source);
  }
}
#endif

}  // namespace rush::cuda
