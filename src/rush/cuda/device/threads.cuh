#pragma once

// What the threads of a one-dimensional block do together, and atomic updates of any element type.

#include "rush/cuda/device/types.cuh"

namespace rush::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr uint32_t kWholeWarp = 0xffffffffU;

inline int lane_index() { return static_cast<int>(threadIdx.x % kWarpSize); }
inline int warp_index() { return static_cast<int>(threadIdx.x / kWarpSize); }
/// A loop over a grid is: for (int64_t i = grid_index(); i < count; i += grid_size()).
inline int64_t grid_index() { return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x; }
inline int64_t grid_size() { return static_cast<int64_t>(gridDim.x) * blockDim.x; }

/// Passes a value of any plain type through `shuffle`, one word at a time.
template <class T, class Shuffle>
T shuffle_words(const T& value, Shuffle shuffle) {
  uint32_t words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (uint32_t& word : words) word = shuffle(word);
  T result;
  memcpy(&result, words, sizeof(T));
  return result;
}

// Every lane of the warp calls these. A lane with nothing to read from keeps its own value.
template <class T>
T shuffle(const T& value, int lane) {
  return shuffle_words(value, [=](uint32_t word) { return __shfl_sync(kWholeWarp, word, lane); });
}
template <class T>
T shuffle_xor(const T& value, int lane_mask) {
  return shuffle_words(value, [=](uint32_t word) { return __shfl_xor_sync(kWholeWarp, word, lane_mask); });
}
template <class T>
T shuffle_up(const T& value, int distance) {
  return shuffle_words(value, [=](uint32_t word) { return __shfl_up_sync(kWholeWarp, word, distance); });
}
template <class T>
T shuffle_down(const T& value, int distance) {
  return shuffle_words(value, [=](uint32_t word) { return __shfl_down_sync(kWholeWarp, word, distance); });
}

/// Combines each run of `width` lanes, a power of two, with `combine(earlier, later)`. They all get the result.
template <class T, class Combine>
T warp_reduce(T value, Combine combine, int width = kWarpSize) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    if (distance >= width) break;
    const T other = shuffle_xor(value, distance);
    const bool is_later = (lane_index() & distance) != 0;
    value = combine(is_later ? other : value, is_later ? value : other);
  }
  return value;
}

/// Every thread of the block, which has whole warps, calls this and gets the result. It may be called again at once.
template <class T, class Combine>
T block_reduce(T value, Combine combine, T identity) {
  __shared__ Item<sizeof(uint64_t) * 2> storage[(sizeof(T) * kWarpSize + 15) / 16];
  static_assert(alignof(T) <= alignof(uint64_t));
  T* partial = reinterpret_cast<T*>(storage);
  value = warp_reduce(value, combine);
  if (blockDim.x == kWarpSize) return value;
  __syncthreads();
  if (lane_index() == 0) partial[warp_index()] = value;
  __syncthreads();
  return warp_reduce(lane_index() < static_cast<int>(blockDim.x / kWarpSize) ? partial[lane_index()] : identity,
                     combine);
}

/// Each lane gets the combination of its own value and those before it.
template <class T, class Combine>
T warp_scan(T value, Combine combine) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const T earlier = shuffle_up(value, distance);
    if (lane_index() >= distance) value = combine(earlier, value);
  }
  return value;
}

/// Replaces a real element of up to 8 bytes with `update(element)`, atomically. One of 1 or 2 bytes is reached through
/// the word that holds it, which is why device memory is handed out in whole words.
template <class T, class Update>
void atomic_update(T* address, Update update) {
  using Word = std::conditional_t<sizeof(T) == 8, unsigned long long, uint32_t>;
  using Bits = std::make_unsigned_t<T>;
  const auto byte = static_cast<int>(reinterpret_cast<uintptr_t>(address) % sizeof(Word));
  Word* word = reinterpret_cast<Word*>(reinterpret_cast<char*>(address) - byte);
  const int shift = sizeof(T) < sizeof(Word) ? 8 * byte : 0;
  const Word others = ~(static_cast<Word>(static_cast<Bits>(-1)) << shift);
  Word seen = *word;
  Word expected;
  do {
    expected = seen;
    const T updated = update(std::bit_cast<T>(static_cast<Bits>(expected >> shift)));
    seen = atomicCAS(word, expected, (expected & others) | static_cast<Word>(std::bit_cast<Bits>(updated)) << shift);
  } while (seen != expected);
}

/// For any dtype that has arithmetic. A complex number's parts are added one after the other.
template <class T>
void atomic_add(T* address, T value) {
  if constexpr (kIsComplex<T>) {
    atomic_add(&address->real, value.real);
    atomic_add(&address->imag, value.imag);
  } else if constexpr (std::is_one_of<T, float, double, int32_t, uint32_t>) {
    atomicAdd(address, value);
  } else if constexpr (sizeof(T) == 8) {
    atomicAdd(reinterpret_cast<unsigned long long*>(address), static_cast<unsigned long long>(value));
  } else if constexpr (std::is_same_v<T, bool>) {
    if (value) *address = true;
  } else {
    atomic_update(address, [=](T old) { return convert<T>(widen(old) + widen(value)); });
  }
}

}  // namespace rush::cuda
