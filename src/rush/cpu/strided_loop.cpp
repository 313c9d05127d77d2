#include "rush/cpu/strided_loop.h"

#include <algorithm>
#include <cstdlib>

#include "rush/core/memory.h"
#include "rush/cpu/block_copy.h"
#include "rush/cpu/convert.h"

namespace rush::cpu {
namespace {

constexpr int kMaxOperands = StridedLoop::kMaxOperands;
constexpr int64_t kCacheLine = 64;
/// Fewer elements than this are not worth a call of the body.
constexpr int64_t kShortRun = 8;

/// A block of the two innermost axes that is visited while it is in cache. Columns lie along the first.
struct Tile {
  int64_t rows;
  int64_t columns;
};
// A transposed operand touches one cache line for each column, and uses all of it over the rows.
constexpr Tile kGatheredTile = {32, 64};
// A copy frees the tile from the cache's associativity, so its runs can be long enough for memory to stream.
constexpr Tile kCopiedTile = {64, 256};
constexpr Tile kSidewaysTile = {kShortRun, 512};
constexpr int64_t kMostCrossed = 256;  // Elements in the short axes that a sideways run steps over.
// Rows up to this length cost less to copy together, this many elements at a time, than to visit one by one.
constexpr int64_t kJoinedRowLength = 64;
constexpr int64_t kJoinedElements = 2048;

struct Axis {
  int64_t size;
  int64_t strides[kMaxOperands];
};

/// A loop with its dimensions sorted, innermost first, and merged where every operand allows. It has at least one.
class Walk {
 public:
  Walk(IntSpan sizes, Span<char*> data, Span<Dims> strides, IntSpan order) : data_(data) {
    for (const int64_t d : order) {
      count_ *= sizes[d];
      if (sizes[d] == 1) continue;
      bool continues = !axes_.empty();
      for (int64_t i = 0; continues && i < data.size(); ++i) {
        continues = strides[i][d] == axes_.back().size * axes_.back().strides[i];
      }
      if (continues) {
        axes_.back().size *= sizes[d];
        continue;
      }
      Axis& axis = axes_.emplace_back(Axis{sizes[d], {}});
      for (int64_t i = 0; i < data.size(); ++i) axis.strides[i] = strides[i][d];
    }
    if (axes_.empty()) axes_.emplace_back(Axis{1, {}});
  }

  int64_t count() const { return count_; }

  /// Visits the elements numbered from `begin` to `end`.
  void visit(int64_t begin, int64_t end, StridedLoop::Body body) const {
    char* data[kMaxOperands];
    std::copy(data_.begin(), data_.end(), data);
    Dims position(axes_.size());
    for (int64_t d = 0, rest = begin; rest > 0; rest /= axes_[d++].size) {
      position[d] = rest % axes_[d].size;
      advance(data, d, position[d]);
    }
    while (true) {
      const int64_t run = std::min(axes_[0].size - position[0], end - begin);
      body(data, axes_[0].strides, run);
      begin += run;
      if (begin == end) return;
      for (int64_t d = 1;; ++d) {
        if (position[d - 1] != 0) advance(data, d - 1, -std::exchange(position[d - 1], 0));
        if (position[d] + 1 == axes_[d].size) continue;
        ++position[d];
        advance(data, d, 1);
        break;
      }
    }
  }

  void run(StridedLoop::Body body, int64_t grain, const uint8_t* copyable_sizes) {
    if (!prepare_tiles(copyable_sizes))
      return parallel_for(count_, grain, [&](int64_t begin, int64_t end) { visit(begin, end, body); });
    parallel_for(tile_count(), tiles_in(grain), [&](int64_t begin, int64_t end) { visit_tiles(begin, end, body); });
  }

  int64_t tile_count() const { return count_ / axes_[0].size / axes_[1].size * tiles_across() * tiles_down(); }
  int64_t tiles_in(int64_t elements) const { return std::max<int64_t>(elements / (count_ / tile_count()), 1); }

  /// Says whether a copy has rows that are packed in its target, and so short that they are best copied many at once.
  bool prepare_row_copies(int64_t size) {
    if (axes_.size() < 2 || axes_[0].strides[0] != size || (axes_[0].strides[1] != size && axes_[0].strides[1] != 0))
      return false;
    if (axes_[0].size * size > 8 * kCacheLine || axes_[1].size < kShortRun) return false;
    tile_ = {std::min(kJoinedElements / axes_[0].size, axes_[1].size), axes_[0].size};
    return true;
  }

  void copy_tiles(int64_t begin, int64_t end) const {
    for (int64_t tile = begin; tile < end; ++tile) {
      char* data[kMaxOperands];
      const auto [rows, columns] = find_tile(tile, data);
      copy_block(data[0], axes_[1].strides[0], {data[1], rows, columns, axes_[1].strides[1], axes_[0].strides[1]},
                 axes_[0].strides[0]);
    }
  }

 private:
  /// Says whether the loop is better visited in tiles, and if so brings the tiles' axes to the front.
  bool prepare_tiles(const uint8_t* copyable_sizes) {
    if (axes_.size() < 2 || count_ < kShortRun * kShortRun) return false;
    if (!prepare_transposed_tiles(copyable_sizes) && !prepare_joined_rows(copyable_sizes) &&
        !prepare_sideways_tiles()) {
      return false;
    }
    tile_ = {std::min(tile_.rows, axes_[1].size), std::min(tile_.columns, axes_[0].size)};
    return true;
  }

  /// Visits the tiles numbered from `begin` to `end`.
  void visit_tiles(int64_t begin, int64_t end, StridedLoop::Body body) const {
    int64_t copy_bytes = 1;
    for (int64_t i = 0; i < data_.size(); ++i) copy_bytes += copy_size(i);
    const Scratch<char> copies(copy_bytes);
    const char* copied_from[kMaxOperands] = {};
    for (int64_t tile = begin; tile < end; ++tile) {
      char* data[kMaxOperands];
      const Tile extent = find_tile(tile, data);
      visit_tile(data, extent, copies.data(), copied_from, body);
    }
  }

  /// Points `data` at the tile's corner, and returns its extent.
  Tile find_tile(int64_t tile, char** data) const {
    std::copy(data_.begin(), data_.end(), data);
    // The tiles that share cache lines follow one another.
    for (int64_t d = 2; d < 2 + crossed_axes_; tile /= axes_[d++].size) advance(data, d, tile % axes_[d].size);
    const int64_t column = tile % tiles_across() * tile_.columns;
    const int64_t row = tile / tiles_across() % tiles_down() * tile_.rows;
    advance(data, 0, column);
    advance(data, 1, row);
    for (int64_t d = 2 + crossed_axes_, rest = tile / tiles_across() / tiles_down(); rest > 0;
         rest /= axes_[d++].size) {
      advance(data, d, rest % axes_[d].size);
    }
    return {std::min(tile_.rows, axes_[1].size - row), std::min(tile_.columns, axes_[0].size - column)};
  }

  bool prepare_transposed_tiles(const uint8_t* copyable_sizes) {
    if (axes_[0].size < kShortRun || !find_transposed_axis()) return false;
    tile_ = kGatheredTile;
    for (int64_t i = 0; i < data_.size() && axes_[1].size >= kShortRun; ++i) {
      const uint8_t size = copyable_sizes[i];
      if (size == 0 || axes_[1].strides[i] != size || std::abs(axes_[0].strides[i]) <= size) continue;
      copied_sizes_[i] = size;
      tile_ = kCopiedTile;
    }
    return true;
  }

  /// Short rows become one run if each operand that does not continue from row to row can be copied.
  bool prepare_joined_rows(const uint8_t* copyable_sizes) {
    if (axes_[0].size > kJoinedRowLength || axes_[1].size < kShortRun) return false;
    const auto continues = [&](int64_t i) { return axes_[1].strides[i] == axes_[0].size * axes_[0].strides[i]; };
    for (int64_t i = 0; i < data_.size(); ++i) {
      if (!continues(i) && copyable_sizes[i] == 0) return false;
    }
    for (int64_t i = 0; i < data_.size(); ++i) copied_sizes_[i] = continues(i) ? 0 : copyable_sizes[i];
    tile_ = {kJoinedElements / axes_[0].size, axes_[0].size};
    return true;
  }

  /// Failing that, very short rows are crossed rather than followed, along the first axis that is long.
  bool prepare_sideways_tiles() {
    if (axes_[0].size >= kShortRun) return false;
    int64_t d = 1;
    for (int64_t inner = axes_[0].size; axes_[d].size < 4 * kShortRun; inner *= axes_[d++].size) {
      if (d + 1 == axes_.size() || inner * axes_[d].size > kMostCrossed) return false;
    }
    std::rotate(axes_.begin(), axes_.begin() + d, axes_.begin() + d + 1);
    crossed_axes_ = d - 1;
    tile_ = {kSidewaysTile.rows, d == 1 ? kSidewaysTile.columns : kSidewaysTile.columns / 4};
    return true;
  }

  /// If an operand jumps along the inner axis but is packed along another, makes that one the second and says so.
  bool find_transposed_axis() {
    for (int64_t i = 0; i < data_.size(); ++i) {
      if (std::abs(axes_[0].strides[i]) < kCacheLine) continue;
      for (int64_t d = 1; d < axes_.size(); ++d) {
        const int64_t stride = std::abs(axes_[d].strides[i]);
        if (stride == 0 || stride >= kCacheLine) continue;
        std::swap(axes_[1], axes_[d]);
        return true;
      }
    }
    return false;
  }

  int64_t tiles_across() const { return (axes_[0].size + tile_.columns - 1) / tile_.columns; }
  int64_t tiles_down() const { return (axes_[1].size + tile_.rows - 1) / tile_.rows; }

  /// The distance between the rows of an operand's copy. Long ones are padded, or they would share a few cache sets.
  int64_t copy_stride(int64_t operand) const {
    const int64_t bytes = tile_.columns * copied_sizes_[operand];
    return tile_.columns > kJoinedRowLength && bytes % (8 * kCacheLine) == 0 ? bytes + kCacheLine : bytes;
  }
  int64_t copy_size(int64_t operand) const {
    return (tile_.rows * copy_stride(operand) + kCacheLine - 1) & -kCacheLine;
  }

  /// `copied_from` remembers which whole tile each copy holds, since a broadcast operand has the same one again and
  /// again.
  void visit_tile(char** data, Tile extent, char* copies, const char** copied_from, StridedLoop::Body body) const {
    const bool is_whole = extent.rows == tile_.rows && extent.columns == tile_.columns;
    Axis across = axes_[0];
    Axis down = axes_[1];
    bool is_one_run = true;
    for (int64_t i = 0; i < data_.size(); ++i) {
      if (const int64_t size = copied_sizes_[i]; size != 0) {
        if (!is_whole || copied_from[i] != data[i]) {
          copy_block(copies, copy_stride(i), {data[i], extent.rows, extent.columns, down.strides[i], across.strides[i]},
                     size);
        }
        copied_from[i] = is_whole ? data[i] : nullptr;
        data[i] = copies;
        across.strides[i] = size;
        down.strides[i] = copy_stride(i);
        copies += copy_size(i);
      }
      is_one_run &= down.strides[i] == extent.columns * across.strides[i];
    }
    if (is_one_run) return body(data, across.strides, extent.rows * extent.columns);
    for (int64_t row = 0; row < extent.rows; ++row) {
      body(data, across.strides, extent.columns);
      for (int64_t i = 0; i < data_.size(); ++i) data[i] += down.strides[i];
    }
  }

  void advance(char** data, int64_t d, int64_t steps) const {
    for (int64_t i = 0; i < data_.size(); ++i) data[i] += steps * axes_[d].strides[i];
  }

  Span<char*> data_;
  SmallVector<Axis, 5> axes_;
  int64_t count_ = 1;
  Tile tile_ = {};
  int64_t crossed_axes_ = 0;                 // Short axes, from the third on, that lie inside the first in memory.
  uint8_t copied_sizes_[kMaxOperands] = {};  // The item size of each operand whose tiles are copied, and 0 for others.
};

}  // namespace

void StridedLoop::add_output(const Tensor& tensor) {
  add(tensor.mutable_data(), broadcast_strides(tensor.layout(), sizes_), tensor.itemsize());
}

void StridedLoop::add_input(const Tensor& tensor) {
  add(tensor.data(), broadcast_strides(tensor.layout(), sizes_), tensor.itemsize());
}

void StridedLoop::add_values(const Tensor& tensor) {
  add_input(tensor);
  copyable_sizes_[data_.size() - 1] = static_cast<uint8_t>(tensor.itemsize());
}

void StridedLoop::add(const void* data, IntSpan strides, int64_t itemsize) {
  check(data_.size() < kMaxOperands, "a loop takes at most {} operands", kMaxOperands);
  data_.push_back(static_cast<char*>(const_cast<void*>(data)));
  for (int64_t& stride : strides_.emplace_back(strides)) {
    if (__builtin_mul_overflow(stride, itemsize, &stride)) stride = 0;  // Nothing can ever step that far.
  }
}

void StridedLoop::for_each(Body body, int64_t grain) const {
  Walk(sizes_, data_, strides_, memory_order(sizes_, strides_)).run(body, grain, copyable_sizes_);
}

void StridedLoop::copy(DType target_dtype, DType source_dtype) const {
  Walk walk(sizes_, data_, strides_, memory_order(sizes_, strides_));
  if (walk.count() > 0 && target_dtype == source_dtype && walk.prepare_row_copies(itemsize(target_dtype))) {
    return parallel_for(walk.tile_count(), walk.tiles_in(kGrain),
                        [&](int64_t begin, int64_t end) { walk.copy_tiles(begin, end); });
  }
  const auto body = [=](char* const* data, const int64_t* strides, int64_t count) {
    convert(data[0], target_dtype, strides[0], data[1], source_dtype, strides[1], count);
  };
  walk.run(body, kGrain, copyable_sizes_);
}

void StridedLoop::for_each_in_order(Body body) const {
  Dims order;
  for (int64_t d = sizes_.size() - 1; d >= 0; --d) order.push_back(d);
  const Walk walk(sizes_, data_, strides_, order);
  if (walk.count() > 0) walk.visit(0, walk.count(), body);
}

}  // namespace rush::cpu
