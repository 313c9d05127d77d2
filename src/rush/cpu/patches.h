#pragma once

#include <array>
#include <cstdint>

#include "rush/core/tensor.h"
#include "rush/cpu/gemm_kernels.h"
#include "rush/cpu/window_kernels.h"
#include "rush/ops/windows.h"

// Note [Patches]
// Convolution and pooling first copy a few images, or a few channels, into a padded grid. There, what a window's tap
// reads for an output is at tap_offset + position_offset, with no bounds to test. A strided axis is dealt into one
// grid for each phase, so that neighbouring outputs read neighbouring elements, and a vector of them is one load.
// The copy is about as large as its source, and takes care of every input layout as well.

namespace rush::cpu {

/// Elements of 4 or 8 bytes, as [images, channels, depth, height, width]. Strides count elements.
struct Volume {
  using Extents = std::array<int64_t, 5>;

  /// The last `rank` dimensions are spatial. Before them are the channels and, optionally, the images.
  static Volume reading(const Tensor& tensor, int64_t rank) { return of(tensor, tensor.data(), rank); }
  static Volume writing(const Tensor& tensor, int64_t rank) { return of(tensor, tensor.mutable_data(), rank); }
  /// Every element of `like`'s sizes is the one at `element`.
  static Volume repeating(const void* element, const Volume& like) { return like.relaid(element, {}); }

  int64_t images() const { return sizes[0]; }
  int64_t channels() const { return sizes[1]; }
  int64_t positions() const { return sizes[2] * sizes[3] * sizes[4]; }
  /// The step from each position to the next, if it is always the same.
  std::optional<int64_t> position_stride() const;
  /// The same, going on from each image to the next.
  std::optional<int64_t> pixel_stride() const;

  char* at(int64_t offset) const { return data + offset * itemsize; }
  /// Up to `count` indices along `dim`, from `first` on.
  Volume slice(int64_t dim, int64_t first, int64_t count, int64_t step = 1) const;
  /// The same sizes in other memory.
  Volume relaid(const void* memory, const Extents& new_strides) const {
    return {static_cast<char*>(const_cast<void*>(memory)), itemsize, sizes, new_strides};
  }
  /// The same sizes in other memory, with the positions packed.
  Volume relaid(const void* memory, int64_t image_stride, int64_t channel_stride) const {
    return relaid(memory, {image_stride, channel_stride, sizes[3] * sizes[4], sizes[4], 1});
  }
  /// The same sizes in other memory, packed with the channels last.
  Volume channels_last(const void* memory) const {
    const int64_t row = sizes[4] * channels();
    return relaid(memory, {positions() * channels(), 1, sizes[3] * row, row, channels()});
  }

  char* data;
  int64_t itemsize;
  Extents sizes;
  Extents strides;

 private:
  static Volume of(const Tensor& tensor, const void* data, int64_t rank);
};

/// The two have the same sizes.
void copy_volume(const Volume& target, const Volume& source);

using Offsets = SmallVector<int64_t, 32>;

/// The layout of a grid. See Note [Patches].
class Patches {
 public:
  enum class Order : uint8_t { Planar, ChannelsLast };

  /// Has room for the images and channels of `input`, and for windows at the positions of `output`.
  Patches(const Volume& input, const Volume& output, const Windows& windows, Order order = Order::Planar);

  int64_t image_stride() const { return strides_[0]; }
  int64_t channel_stride() const { return strides_[1]; }
  /// In row-major order of the taps.
  const Offsets& tap_offsets() const { return tap_offsets_; }
  /// For each channel and tap, or for each tap and channel.
  Offsets filter_offsets(int64_t channels, bool taps_first) const;

  // A planar grid can also be swept as one long row, at the price of some results that belong to no output.
  /// How many elements of a channel's grid it takes to pass every output position.
  int64_t sweep_length() const;
  /// Where the results of such sweeps are, if they too are channel_stride() apart. `like` gives the sizes.
  Volume swept(const void* results, const Volume& like) const { return like.relaid(results, strides_); }

 private:
  friend class Grid;
  friend class Positions;

  struct Axis {
    int64_t outputs;
    int64_t phases;      // Tap t reads phase t % phases.
    int64_t shift;       // In a phase's grid, from one of its taps to the next,
    int64_t advance;     // and from one output to the next.
    int64_t input_step;  // In the input, from one element of the grid to the next.
    int64_t phase_stride;
  };

  Windows windows_;
  std::array<Axis, 3> axes_;
  Volume::Extents sizes_;  // Of one phase's grid.
  Volume::Extents strides_;
  int64_t itemsize_;
  int64_t size_;
  Offsets tap_offsets_;
};

/// The offset in a grid of each image and output position.
class Positions {
 public:
  explicit Positions(const Patches& patches);

  const int64_t* data() const { return offsets_.data(); }
  int64_t size() const { return size_; }

 private:
  int64_t size_;
  Scratch<int64_t> offsets_;
};

/// One thread's memory for a grid.
class Grid {
 public:
  /// A grid that will only be stored needs no padding.
  explicit Grid(const Patches& patches, std::optional<double> padding = 0);

  /// Every input has the same spatial sizes, so the padding stays as it is.
  void load(const Volume& input) const { copy(input, true); }
  void store(const Volume& output) const { copy(output, false); }
  char* at(int64_t offset) const { return memory_.data() + kWindowSlack + offset * patches_.itemsize_; }

 private:
  void copy(const Volume& images, bool inwards) const;

  const Patches& patches_;
  Scratch<char> memory_;
};

/// How many channels of one image to sweep at a time.
int64_t channels_per_sweep(const Volume& input, const Volume& output);

}  // namespace rush::cpu
