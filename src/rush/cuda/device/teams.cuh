#pragma once

#include "rush/cuda/device/teams.h"

namespace rush::cuda {

template <class T>
T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
T greater(T a, T b) {
  return b > a ? b : a;
}

/// Two sums that are found together.
template <class T>
struct Pair {
  T first;
  T second;

  friend Pair operator+(Pair a, Pair b) { return {a.first + b.first, a.second + b.second}; }
};

/// One thread's view of its team: see Note [Teams]. All the threads of a block call reduce() and scan() together.
class Team {
 public:
  explicit Team(Teams teams)
      : lanes(teams.lanes),
        count(static_cast<int>(blockDim.x >> log2(lanes))),
        lane(static_cast<int>(teams.lie_across ? threadIdx.x >> log2(count) : threadIdx.x & (lanes - 1))),
        index(static_cast<int>(teams.lie_across ? threadIdx.x & (count - 1) : threadIdx.x >> log2(lanes))),
        spacing_(teams.lie_across ? count : 1) {}

  int64_t task() const { return static_cast<int64_t>(blockIdx.x) * count + index; }

  /// Every lane gets the same combination of the lanes' values.
  template <class T, class Combine>
  T reduce(T value, Combine combine) const {
    if (lanes == 1) return value;
    const int span = lanes * spacing_;
#pragma unroll 1
    for (int distance = spacing_; distance < lesser(span, kWarpSize); distance *= 2) {
      T other = shuffle_xor(value, distance);
      // Choosing between references instead would put both in local memory.
      if ((lane_index() & distance) != 0) other = std::exchange(value, other);
      value = combine(value, other);
    }
    if (span <= kWarpSize) return value;
    const int step = greater(spacing_, kWarpSize);
    const T* warps = publish(value) + (static_cast<int>(threadIdx.x) & ~(span - step));
    value = warps[0];
#pragma unroll 1
    for (int offset = step; offset < span; offset += step) value = combine(value, warps[offset]);
    return value;
  }

  template <class T>
  T sum(T value) const {
    return reduce(value, [](const T& a, const T& b) { return a + b; });
  }

  template <class T>
  struct Scanned {
    T before;  // The combination of the earlier lanes' values.
    T total;
  };

  template <class T, class Combine>
  Scanned<T> scan(T value, Combine combine, T identity) const {
    Scanned<T> result = {identity, value};
    if (lanes == 1) return result;
    const int span = lanes * spacing_;
    int last = static_cast<int>(threadIdx.x);  // The team's last thread in this warp.
    if (spacing_ < kWarpSize) {
      const int width = lesser(span, kWarpSize);
      const int place = lane_index() & (width - 1);
#pragma unroll 1
      for (int distance = spacing_; distance < width; distance *= 2) {
        const T earlier = shuffle_up(value, distance);
        if (place >= distance) value = combine(earlier, value);
      }
      const T earlier = shuffle_up(value, spacing_);
      if (place >= spacing_) result.before = earlier;
      last |= width - spacing_;
      if (span <= kWarpSize) return {result.before, shuffle(value, last % kWarpSize)};
    }
    const int step = greater(spacing_, kWarpSize);
    const int first = last & ~(span - step);
    const T* threads = publish(value);
    result.total = identity;
#pragma unroll 1
    for (int thread = first; thread < first + span; thread += step) {
      if (thread == last) result.before = combine(result.total, result.before);
      result.total = combine(result.total, threads[thread]);
    }
    return result;
  }

  const int lanes;
  const int count;  // Of the block's teams.
  const int lane;
  const int index;

 private:
  static int log2(int power) { return 31 - __clz(power); }

  /// The values of all the block's threads.
  template <class T>
  static const T* publish(const T& value) {
    __shared__ T values[kMostTeamThreads];
    __syncthreads();  // Others may still be reading the previous ones.
    values[threadIdx.x] = value;
    __syncthreads();
    return values;
  }

  const int spacing_;  // Between the threads of adjacent lanes.
};

}  // namespace rush::cuda
