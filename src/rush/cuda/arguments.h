#pragma once

// Describes tensors to kernels, and divides the work among threads.

#include <initializer_list>

#include "rush/cuda/device/rows.h"
#include "rush/cuda/launch.h"
#include "rush/ops/reduced_dims.h"

namespace rush::cuda {

/// Uninitialised elements on the current device.
inline Tensor allocate_tensor(IntSpan sizes, DType dtype) { return Tensor::allocate(sizes, dtype, current_device()); }

// An undefined tensor is absent.
inline const void* to_read(const Tensor& tensor) { return tensor.defined() ? tensor.data() : nullptr; }
inline void* to_write(const Tensor& tensor) { return tensor.defined() ? tensor.mutable_data() : nullptr; }
FloatArray floats_to_read(const Tensor& tensor);
FloatArray floats_to_write(const Tensor& tensor);
ResultArray results_to_write(const Tensor& tensor);

/// The largest power of two, up to `most`, that divides the address.
inline int64_t alignment_of(const void* address, uintptr_t most) {
  return int64_t{1} << __builtin_ctzll(reinterpret_cast<uintptr_t>(address) | most);
}

/// Whether the first quad of each tensor can be loaded whole.
bool are_quad_aligned(std::initializer_list<Tensor> tensors);

/// The widest word, of up to 16 bytes, that divides these addresses and numbers of bytes.
int32_t common_word(std::initializer_list<const void*> addresses, IntSpan byte_counts);

/// `tensor` itself, or a contiguous copy if it has a negative stride or is not aligned to its elements' size.
Tensor with_plain_form(const Tensor& tensor);

/// See Note [Teams].
struct TeamPlan {
  /// For `tasks` of `length` elements, of which `adjacent_tasks` lie side by side; 1 if a task's own elements do.
  TeamPlan(int64_t tasks, int64_t length, int64_t adjacent_tasks, int most_threads);

  /// Cuts the tasks into parts along the grid's second dimension, if that helps to fill the device. Returns the length
  /// of a part, which is a whole number of quads for each lane.
  int64_t split(int64_t length);

  Teams teams;
  LaunchShape shape;
};

/// The rows of tensors that are packed as `shape`, with how to launch a kernel that has a team for each.
struct RowPlan : TeamPlan {
  RowPlan(const AroundDim& shape, bool is_aligned, int most_threads = kMostTeamThreads);
  /// `count` rows of adjacent elements, each `stride` past the one before.
  RowPlan(int64_t count, int64_t length, int64_t stride, bool is_aligned);

  Rows rows;
};

}  // namespace rush::cuda
