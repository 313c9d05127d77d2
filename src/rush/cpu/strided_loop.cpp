#include "rush/cpu/strided_loop.h"

#include <algorithm>
#include <cstdlib>

namespace rush::cpu {
namespace {

constexpr int kMaxOperands = StridedLoop::kMaxOperands;
// A tile of a transposed operand touches one cache line for each column, and uses all of it over the rows.
constexpr int64_t kTileColumns = 64;
constexpr int64_t kTileRows = 32;
constexpr int64_t kCacheLine = 64;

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

  /// If an operand jumps along the inner axis but is packed along another, makes that one the second and says so.
  bool prepare_tiles() {
    if (axes_[0].size < 2 * kTileColumns) return false;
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

  /// A band is kTileRows of the second axis, across all of the first.
  int64_t bands_per_plane() const { return (axes_[1].size + kTileRows - 1) / kTileRows; }
  int64_t band_count() const { return count_ / axes_[0].size / axes_[1].size * bands_per_plane(); }

  void visit_band(int64_t band, StridedLoop::Body body) const {
    char* data[kMaxOperands];
    std::copy(data_.begin(), data_.end(), data);
    const int64_t first_row = band % bands_per_plane() * kTileRows;
    const int64_t rows = std::min(kTileRows, axes_[1].size - first_row);
    advance(data, 1, first_row);
    for (int64_t d = 2, rest = band / bands_per_plane(); rest > 0; rest /= axes_[d++].size) {
      advance(data, d, rest % axes_[d].size);
    }
    for (int64_t column = 0; column < axes_[0].size; column += kTileColumns) {
      for (int64_t row = 0; row < rows; ++row) {
        body(data, axes_[0].strides, std::min(kTileColumns, axes_[0].size - column));
        advance(data, 1, 1);
      }
      advance(data, 1, -rows);
      advance(data, 0, kTileColumns);
    }
  }

 private:
  void advance(char** data, int64_t d, int64_t steps) const {
    for (int64_t i = 0; i < data_.size(); ++i) data[i] += steps * axes_[d].strides[i];
  }

  Span<char*> data_;
  SmallVector<Axis, 5> axes_;
  int64_t count_ = 1;
};

}  // namespace

void StridedLoop::add_output(const Tensor& tensor) {
  add(tensor.mutable_data(), broadcast_strides(tensor.layout(), sizes_), tensor.itemsize());
}

void StridedLoop::add_input(const Tensor& tensor) {
  add(tensor.data(), broadcast_strides(tensor.layout(), sizes_), tensor.itemsize());
}

void StridedLoop::add(const void* data, IntSpan strides, int64_t itemsize) {
  check(data_.size() < kMaxOperands, "a loop takes at most {} operands", kMaxOperands);
  data_.push_back(static_cast<char*>(const_cast<void*>(data)));
  for (int64_t& stride : strides_.emplace_back(strides)) stride *= itemsize;
}

void StridedLoop::for_each(Body body, int64_t grain) const {
  Walk walk(sizes_, data_, strides_, memory_order(sizes_, strides_));
  if (walk.count() == 0) return;
  if (!walk.prepare_tiles()) {
    return parallel_for(walk.count(), grain, [&](int64_t begin, int64_t end) { walk.visit(begin, end, body); });
  }
  const int64_t bands_per_grain = std::max<int64_t>(grain / (walk.count() / walk.band_count()), 1);
  parallel_for(walk.band_count(), bands_per_grain, [&](int64_t begin, int64_t end) {
    for (int64_t band = begin; band < end; ++band) walk.visit_band(band, body);
  });
}

void StridedLoop::for_each_in_order(Body body) const {
  Dims order;
  for (int64_t d = sizes_.size() - 1; d >= 0; --d) order.push_back(d);
  const Walk walk(sizes_, data_, strides_, order);
  if (walk.count() > 0) walk.visit(0, walk.count(), body);
}

}  // namespace rush::cpu
