#include "rush/cpu/patches.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "rush/cpu/parallel.h"

namespace rush::cpu {
namespace {

struct CopyAxis {
  int64_t size = 1;
  int64_t target_stride = 0;
  int64_t source_stride = 0;
};

/// The target's innermost axis first, then the source's, with those that continue each other merged.
std::array<CopyAxis, 5> copy_axes(const Volume& target, const Volume& source) {
  std::array<CopyAxis, 5> sorted;
  int count = 0;
  for (int d = 4; d >= 0; --d) {
    if (target.sizes[d] == 1) continue;
    int place = count++;
    for (; place > 0 && sorted[place - 1].target_stride > target.strides[d]; --place) sorted[place] = sorted[place - 1];
    sorted[place] = {target.sizes[d], target.strides[d], source.strides[d]};
  }
  std::array<CopyAxis, 5> axes{sorted[0]};
  int last = 0;
  for (int i = 1; i < count; ++i) {
    CopyAxis& inner = axes[last];
    if (sorted[i].target_stride == inner.size * inner.target_stride &&
        sorted[i].source_stride == inner.size * inner.source_stride) {
      inner.size *= sorted[i].size;
    } else {
      axes[++last] = sorted[i];
    }
  }
  for (int i = 2; i <= last; ++i) {
    if (axes[i].source_stride == 1) std::swap(axes[1], axes[i]);
  }
  return axes;
}

/// Replaces each offset with `count` of them, which add step(0), step(1) and so on.
template <class Step>
void subdivide(Offsets& offsets, int64_t count, const Step& step) {
  const int64_t before = offsets.size();
  offsets.resize(before * count);
  int64_t* data = offsets.data();
  for (int64_t i = before - 1; i >= 0; --i) {
    const int64_t start = data[i];
    for (int64_t j = 0; j < count; ++j) data[i * count + j] = start + step(j);
  }
}

}  // namespace

Volume Volume::of(const Tensor& tensor, const void* data, int64_t rank) {
  Volume volume{static_cast<char*>(const_cast<void*>(data)), tensor.itemsize(), {1, 1, 1, 1, 1}, {}};
  const int64_t leading = tensor.dim() - rank;
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    const int64_t place = d < leading ? d + 2 - leading : d + 5 - tensor.dim();
    volume.sizes[place] = tensor.sizes()[d];
    volume.strides[place] = tensor.strides()[d];
  }
  return volume;
}

std::optional<int64_t> Volume::position_stride() const {
  int64_t stride = 1;
  int64_t count = 1;
  for (int d = 4; d >= 2; count *= sizes[d--]) {
    if (sizes[d] == 1) continue;
    if (count == 1) stride = strides[d];
    if (strides[d] != count * stride) return std::nullopt;
  }
  return stride;
}

std::optional<int64_t> Volume::pixel_stride() const {
  if (positions() == 1) return strides[0];
  const std::optional<int64_t> stride = position_stride();
  return stride && (images() == 1 || strides[0] == positions() * *stride) ? stride : std::nullopt;
}

Volume Volume::slice(int64_t dim, int64_t first, int64_t count, int64_t step) const {
  Volume part = *this;
  part.data = at(first * strides[dim]);
  part.sizes[dim] = std::min(count, step == 1 ? sizes[dim] - first : divide_up(sizes[dim] - first, step));
  part.strides[dim] *= step;
  return part;
}

void copy_volume(const Volume& target, const Volume& source) {
  if (target.images() * target.channels() * target.positions() == 0) return;
  const std::array<CopyAxis, 5> axes = copy_axes(target, source);
  const auto copy = window_kernels(target.itemsize).copy_matrices;
  const int64_t batches = axes[2].size;
  const auto copy_some = [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t outer = begin / batches;
      const int64_t index[] = {begin % batches, outer % axes[3].size, outer / axes[3].size};
      const auto offset = [&](int64_t CopyAxis::* stride) {
        return index[0] * axes[2].*stride + index[1] * axes[3].*stride + index[2] * axes[4].*stride;
      };
      const int64_t count = std::min(end - begin, batches - index[0]);
      copy({target.at(offset(&CopyAxis::target_stride)), axes[1].target_stride, axes[0].target_stride,
            axes[2].target_stride},
           {source.at(offset(&CopyAxis::source_stride)), axes[1].source_stride, axes[0].source_stride,
            axes[2].source_stride},
           count, axes[1].size, axes[0].size);
      begin += count;
    }
  };
  parallel_for(batches * axes[3].size * axes[4].size, grain_for(axes[0].size * axes[1].size), copy_some);
}

Patches::Patches(const Volume& input, const Volume& output, const Windows& windows, Order order)
    : windows_(windows), sizes_(input.sizes), itemsize_(input.itemsize), tap_offsets_{0} {
  for (int d = 0; d < 3; ++d) {
    const Window& window = windows[d];
    Axis& axis = axes_[d];
    axis = {.outputs = output.sizes[2 + d], .phases = 1, .shift = window.dilation, .advance = 1, .input_step = 1};
    if (axis.outputs == 1) {
      axis.shift = 1;
      axis.input_step = window.dilation;
    } else if (order == Order::ChannelsLast && window.stride <= window.taps) {
      axis.advance = window.stride;  // Vectors run along the channels, and the copy wants the input's rows whole.
    } else if (window.stride > 1) {
      const int64_t common = std::gcd(window.stride, window.dilation);
      axis.phases = std::min(window.taps, window.stride / common);
      axis.shift = window.dilation / common;
      axis.input_step = window.stride;
    }
    if (axis.shift > axis.outputs * axis.advance) {
      // Taps this far apart share no elements, and a grid for each leaves out what lies between them.
      axis = {.outputs = axis.outputs, .phases = window.taps, .advance = 1, .input_step = window.stride};
    }
    sizes_[2 + d] = (axis.outputs - 1) * axis.advance + (window.taps - 1) / axis.phases * axis.shift + 1;
  }
  checked_numel({checked_numel(sizes_), axes_[0].phases, axes_[1].phases, axes_[2].phases, 2 * itemsize_});

  size_ = 1;
  for (const int d : order == Order::Planar ? std::array{4, 3, 2, 0, 1} : std::array{1, 4, 3, 2, 0}) {
    strides_[d] = std::exchange(size_, size_ * sizes_[d]);
  }
  for (int d = 2; d >= 0; --d) axes_[d].phase_stride = std::exchange(size_, size_ * axes_[d].phases);
  for (int d = 0; d < 3; ++d) {
    const Axis& axis = axes_[d];
    subdivide(tap_offsets_, windows[d].taps, [&](int64_t tap) {
      return tap % axis.phases * axis.phase_stride + tap / axis.phases * axis.shift * strides_[2 + d];
    });
  }
}

Offsets Patches::filter_offsets(int64_t channels, bool taps_first) const {
  Offsets offsets = taps_first ? tap_offsets_ : Offsets{0};
  subdivide(offsets, channels, [stride = channel_stride()](int64_t channel) { return channel * stride; });
  if (!taps_first) subdivide(offsets, tap_offsets_.size(), [taps = tap_offsets_.data()](int64_t t) { return taps[t]; });
  return offsets;
}

int64_t Patches::sweep_length() const {
  return (axes_[0].outputs - 1) * strides_[2] + (axes_[1].outputs - 1) * strides_[3] + axes_[2].outputs;
}

Positions::Positions(const Patches& patches)
    : size_(patches.sizes_[0] * patches.axes_[0].outputs * patches.axes_[1].outputs * patches.axes_[2].outputs),
      offsets_(size_) {
  int64_t* offsets = offsets_.data();
  int64_t filled = 1;
  offsets[0] = 0;
  const auto repeat = [&](int64_t times, int64_t step) {
    for (int64_t i = 1, count = filled; i < times; ++i) {
      for (int64_t j = 0; j < count; ++j) offsets[i * count + j] = offsets[j] + i * step;
    }
    filled *= times;
  };
  for (int d = 2; d >= 0; --d) repeat(patches.axes_[d].outputs, patches.axes_[d].advance * patches.strides_[2 + d]);
  repeat(patches.sizes_[0], patches.image_stride());
}

Grid::Grid(const Patches& patches, std::optional<double> padding)
    : patches_(patches), memory_(patches.size_ * patches.itemsize_ + 2 * kWindowSlack) {
  const int64_t bytes = patches.size_ * patches.itemsize_ + 2 * kWindowSlack;
  char* memory = memory_.data();
  if (!padding) return;
  if (padding == 0) {
    std::memset(memory, 0, bytes);
    return;
  }
  Scalar(*padding).store(memory, patches.itemsize_ == 4 ? DType::Float32 : DType::Float64);
  for (int64_t done = patches.itemsize_; done < bytes; done *= 2) {
    std::memcpy(memory + done, memory, std::min(done, bytes - done));
  }
}

void Grid::copy(const Volume& images, bool inwards) const {
  const auto copy_phases = [&](const auto& self, int d, const Volume& grid, const Volume& pixels) -> void {
    if (d == 3) return inwards ? copy_volume(grid, pixels) : copy_volume(pixels, grid);
    const Patches::Axis& axis = patches_.axes_[d];
    for (int64_t phase = 0; phase < axis.phases; ++phase) {
      const int64_t start = phase * patches_.windows_[d].dilation - patches_.windows_[d].padding;
      const Window::Range range = Window::inside(start, axis.input_step, grid.sizes[2 + d], pixels.sizes[2 + d]);
      if (range.size() == 0) continue;
      Volume part = grid.slice(2 + d, range.begin, range.size());
      part.data = part.at(phase * axis.phase_stride);
      self(self, d + 1, part,
           pixels.slice(2 + d, start + range.begin * axis.input_step, range.size(), axis.input_step));
    }
  };
  const Volume whole{memory_.data() + kWindowSlack, images.itemsize, patches_.sizes_, patches_.strides_};
  copy_phases(copy_phases, 0, whole.slice(0, 0, images.images()).slice(1, 0, images.channels()), images);
}

int64_t channels_per_sweep(const Volume& input, const Volume& output) {
  constexpr int64_t kElementsInCache = 2048;
  // A channels-last tensor is transposed on the way, which takes a vector of channels.
  const int64_t least = input.strides[1] == 1 || output.strides[1] == 1 ? 16 : 1;
  return std::min(input.channels(), least * divide_up(kElementsInCache, least * input.positions()));
}

}  // namespace rush::cpu
