#pragma once

// The kernels of every operator that takes a tensor of indices.

#include "rush/cuda/device/arrays.h"
#include "rush/cuda/device/reductions.cuh"
#include "rush/cuda/device/selection.h"

namespace rush::cuda {

inline void report_index(const SelectionArguments& arguments, int64_t index) {
  const IndexRule rule = arguments.rule;
  const bool is_pooling = rule == IndexRule::Unpool || rule == IndexRule::Maximum;
  const char* pattern = "index {} is out of bounds for dimension {} with size {}";
  if (rule == IndexRule::Lookup) pattern = "index out of range in self: an index is {}, but dimension {} has size {}";
  if (rule == IndexRule::Flat) pattern = "out of range: tried to access index {} on a tensor of {} elements";
  if (is_pooling) pattern = "Found an invalid max index: {} (output volumes have {} elements)";
  const int64_t second = is_pooling || rule == IndexRule::Flat ? arguments.size : arguments.dim;
  if (is_pooling || rule == IndexRule::Gather) {
    arguments.errors.check(false, pattern, index, second, arguments.size);
  } else {
    arguments.errors.check<ErrorKind::Index>(false, pattern, index, second, arguments.size);
  }
}

/// The offset that an index adds; or kNowhere, after a report, if it is out of range.
inline int64_t follow_index(const SelectionArguments& arguments, int64_t index_offset) {
  if (arguments.indices == nullptr) return 0;
  const char* address = arguments.indices + index_offset;
  const int64_t index = arguments.has_narrow_indices ? *reinterpret_cast<const int32_t*>(address)
                                                     : *reinterpret_cast<const int64_t*>(address);
  if (arguments.rule == IndexRule::Offset) return index == kNowhere ? kNowhere : index * arguments.step;
  const int64_t position = index < 0 && arguments.rule <= IndexRule::Flat ? index + arguments.size : index;
  if (position >= 0 && position < arguments.size) return position * arguments.step;
  if (index != -1 || arguments.rule != IndexRule::Maximum) report_index(arguments, index);
  return kNowhere;
}

/// Reads, writes or locates. An element that cannot be read is zero, so that it is a valid index for the next operator.
__global__ void move_selection(const __grid_constant__ SelectionArguments arguments) {
  for (int64_t i = grid_index(); i < arguments.count; i += grid_size()) {
    const auto offsets = arguments.indexer.offsets(i);
    const int64_t jump = follow_index(arguments, offsets[2]);
    char* value = arguments.values + offsets[1];
    if (arguments.transfer >= Transfer::Locate) {
      auto& located = *reinterpret_cast<int64_t*>(value);
      const int64_t earlier = arguments.transfer == Transfer::LocateMore ? located : 0;
      located = jump == kNowhere || earlier == kNowhere ? kNowhere : earlier + offsets[0] + jump;
    } else if (jump != kNowhere) {
      char* element = arguments.indexed + offsets[0] + jump;
      const bool reads = arguments.transfer == Transfer::Read;
      copy_word(reads ? value : element, reads ? element : value, arguments.word_bytes);
    } else if (arguments.transfer == Transfer::Read) {
#pragma unroll 1
      for (int byte = 0; byte < arguments.word_bytes; ++byte) value[byte] = 0;
    }
  }
}

template <class T>
T combine_values(Transfer transfer, T old, T value) {
  using Wrapping = Accumulator<T>;
  if (transfer == Transfer::Sum) return static_cast<T>(static_cast<Wrapping>(old) + static_cast<Wrapping>(value));
  if (transfer == Transfer::Product) return static_cast<T>(static_cast<Wrapping>(old) * static_cast<Wrapping>(value));
  if constexpr (!kIsComplex<T>) {
    if (transfer != Transfer::Write) return beats(value, old, transfer == Transfer::Max) ? value : old;
  }
  return value;
}

/// T is a compute type. Complex numbers can only be added.
template <class T>
__global__ void combine_atomically(const __grid_constant__ SelectionArguments arguments) {
  for (int64_t i = grid_index(); i < arguments.count; i += grid_size()) {
    const auto offsets = arguments.indexer.offsets(i);
    const int64_t jump = follow_index(arguments, offsets[2]);
    if (jump == kNowhere) continue;
    auto* element = reinterpret_cast<T*>(arguments.indexed + offsets[0] + jump);
    const T value = *reinterpret_cast<const T*>(arguments.values + offsets[1]);
    if (arguments.transfer == Transfer::Sum) {
      atomic_add(element, value);
    } else if constexpr (!kIsComplex<T>) {
      atomic_update(element, [&](T old) { return combine_values(arguments.transfer, old, value); });
    }
  }
}

/// The thread at the first of some equal indices takes in all their values, in their original order, and rounds once.
template <class T>
__global__ void combine_sorted(const __grid_constant__ SelectionArguments arguments) {
  const auto* indices = reinterpret_cast<const int64_t*>(arguments.indices);
  for (int64_t i = grid_index(); i < arguments.count; i += grid_size()) {
    const auto offsets = arguments.indexer.offsets(i);
    const int64_t first = offsets[2] / 8;
    if (first > 0 && indices[first - 1] == indices[first]) continue;
    const int64_t jump = follow_index(arguments, offsets[2]);
    if (jump == kNowhere) continue;
    // With the end known beforehand, the loads of several values can be under way at once.
    const auto is_equal = [&](int64_t other) {
      return other < arguments.index_count && indices[other] == indices[first];
    };
    int64_t last = first;
    int64_t leap = 1;
    for (; is_equal(last + leap); leap *= 2) last += leap;
    for (leap /= 2; leap > 0; leap /= 2) last += is_equal(last + leap) ? leap : 0;

    auto* element = reinterpret_cast<T*>(arguments.indexed + offsets[0] + jump);
    Compute<T> result = widen(*element);
#pragma unroll 8
    for (int64_t term = first; term <= last; ++term) {
      const char* value = arguments.values + offsets[1] + arguments.order[term] * arguments.value_step;
      result = combine_values(arguments.transfer, result, widen(*reinterpret_cast<const T*>(value)));
    }
    *element = convert<T>(result);
  }
}

}  // namespace rush::cuda
