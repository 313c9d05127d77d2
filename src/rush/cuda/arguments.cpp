#include "rush/cuda/arguments.h"

#include <algorithm>
#include <bit>

#include "rush/api/copies.h"

namespace rush::cuda {
namespace {

constexpr int64_t kWarp = 32;
constexpr int64_t kUsualBlock = 128;
constexpr int64_t kElementsPerLane = int64_t{kKeptQuads} * kQuad;

int64_t power_of_two_from(int64_t count) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count))); }

int64_t resident_threads() {
  const DeviceProperties& device = current_properties();
  return int64_t{device.multiprocessors} * device.threads_per_multiprocessor;
}

}  // namespace

FloatArray floats_to_read(const Tensor& tensor) {
  return tensor.defined() ? FloatArray{const_cast<void*>(tensor.data()), tensor.dtype()} : FloatArray{};
}

FloatArray floats_to_write(const Tensor& tensor) {
  return tensor.defined() ? FloatArray{tensor.mutable_data(), tensor.dtype()} : FloatArray{};
}

ResultArray results_to_write(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {tensor.mutable_data<char>(), static_cast<int32_t>(tensor.itemsize()), tensor.dtype()};
}

bool are_quad_aligned(std::initializer_list<Tensor> tensors) {
  return std::ranges::all_of(tensors, [](const Tensor& tensor) {
    return !tensor.defined() || alignment_of(tensor.data(), 16) >= std::min<int64_t>(kQuad * tensor.itemsize(), 16);
  });
}

int32_t common_word(std::initializer_list<const void*> addresses, IntSpan byte_counts) {
  uint64_t bits = 16;
  for (const void* address : addresses) bits |= reinterpret_cast<uintptr_t>(address);
  for (const int64_t bytes : byte_counts) bits |= static_cast<uint64_t>(bytes);
  return int32_t{1} << std::countr_zero(bits);
}

Tensor with_plain_form(const Tensor& tensor) {
  const bool is_plain = alignment_of(tensor.data(), 16) >= tensor.itemsize() &&
                        std::ranges::all_of(tensor.strides(), [](int64_t stride) { return stride >= 0; });
  return is_plain ? tensor : clone(tensor, MemoryFormat::Contiguous);
}

TeamPlan::TeamPlan(int64_t tasks, int64_t length, int64_t adjacent_tasks, int most_threads) {
  const int64_t side_by_side = power_of_two_from(std::min(adjacent_tasks, kWarp));
  const int64_t most_lanes = most_threads / side_by_side;
  int64_t lanes = power_of_two_from(std::min(divide_up(length, kElementsPerLane), most_lanes));
  // With few tasks, what counts is how soon each one ends.
  while (lanes < most_lanes && lanes * kQuad < length && 4 * tasks * lanes < resident_threads()) lanes *= 2;
  const int64_t threads =
      std::max({lanes * side_by_side, kWarp, power_of_two_from(std::min(tasks * lanes, kUsualBlock))});
  teams = {static_cast<int32_t>(lanes), side_by_side > 1};
  shape = {divide_up(tasks, threads / lanes), threads};
}

int64_t TeamPlan::split(int64_t length) {
  constexpr int64_t kMostParts = 1024;
  constexpr int64_t kLeastPerLane = 2 * kElementsPerLane;
  const int64_t wanted = std::min({resident_threads() / std::max<int64_t>(shape.grid.x * shape.block.x, 1), kMostParts,
                                   length / (teams.lanes * kLeastPerLane)});
  if (wanted <= 1) return length;
  const int64_t round = int64_t{teams.lanes} * kQuad;
  const int64_t part_length = divide_up(divide_up(length, wanted), round) * round;
  shape.grid.y = divide_up(length, part_length);
  return part_length;
}

RowPlan::RowPlan(const AroundDim& shape, bool is_aligned, int most_threads)
    : TeamPlan(shape.outer * shape.inner, shape.length, shape.inner, most_threads),
      rows{shape.outer * shape.inner,
           shape.length,
           shape.length * shape.inner,
           shape.inner,
           teams,
           is_aligned && shape.inner == 1 && shape.length % kQuad == 0} {}

RowPlan::RowPlan(int64_t count, int64_t length, int64_t stride, bool is_aligned)
    : TeamPlan(count, length, 1, kMostTeamThreads),
      rows{count, length, stride, 1, teams, is_aligned && length % kQuad == 0 && stride % kQuad == 0} {}

}  // namespace rush::cuda
