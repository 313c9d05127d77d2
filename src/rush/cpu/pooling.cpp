#include "rush/impl/pooling.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "rush/api/binary.h"
#include "rush/api/copies.h"
#include "rush/core/dtype_switch.h"
#include "rush/cpu/convert.h"
#include "rush/cpu/parallel.h"
#include "rush/cpu/reaches.h"
#include "rush/cpu/separable.h"

namespace rush::cpu {
namespace {

std::optional<Windows> windows_if_any(int64_t rank, IntSpan taps, IntSpan stride, IntSpan padding, IntSpan dilation) {
  return taps.empty() ? std::nullopt : std::optional(pooling_windows(rank, taps, stride, padding, dilation));
}

template <class T>
struct Maximum {
  T value;
  int64_t index;
};

template <class T>
Maximum<T> find_maximum(const T* plane, const Volume& input, Reach depth, Reach height, Reach width) {
  Maximum<T> best{std::is_integral_v<T> ? static_cast<T>(INT64_MIN) : static_cast<T>(-INFINITY), -1};
  if (depth.count == 0 || height.count == 0 || width.count == 0) return best;
  best.index = (depth.first * input.sizes[3] + height.first) * input.sizes[4] + width.first;
  for (int64_t i = 0, z = depth.first; i < depth.count; ++i, z += depth.step) {
    for (int64_t j = 0, y = height.first; j < height.count; ++j, y += height.step) {
      const T* row = plane + z * input.strides[2] + y * input.strides[3];
      const int64_t row_index = (z * input.sizes[3] + y) * input.sizes[4];
      for (int64_t k = 0, x = width.first; k < width.count; ++k, x += width.step) {
        const T value = row[x * input.strides[4]];
        if (value <= best.value) [[likely]] {
          continue;
        }
        if (value > best.value || std::isnan(value)) best = {value, row_index + x};
      }
    }
  }
  return best;
}

/// Takes any windows, one at a time.
template <class T>
void search_windows(const Volume& input, const Volume& output, const std::optional<Windows>& windows,
                    int64_t* indices) {
  std::array<Reaches, 3> reaches;
  for (int d = 0; d < 3; ++d) {
    reaches[d] = find_reaches(input.sizes[2 + d], output.sizes[2 + d], windows ? &(*windows)[d] : nullptr);
  }
  auto* values = reinterpret_cast<T*>(output.data);
  const int64_t cost = 4 * (input.positions() + output.positions());
  parallel_for(input.images() * input.channels(), grain_for(cost), [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      const auto start = [&](const Volume& volume) {
        return plane / input.channels() * volume.strides[0] + plane % input.channels() * volume.strides[1];
      };
      const auto* source = reinterpret_cast<const T*>(input.at(start(input)));
      const int64_t step = *output.position_stride();
      int64_t place = start(output);
      for (const Reach& depth : reaches[0]) {
        for (const Reach& height : reaches[1]) {
          for (const Reach& width : reaches[2]) {
            const Maximum<T> best = find_maximum(source, input, depth, height, width);
            values[place] = best.value;
            if (indices != nullptr) indices[place] = best.index;
            place += step;
          }
        }
      }
    }
  });
}

/// Takes any windows over channels-last floats, a vector of channels at a time.
void search_channels(const Volume& input, const Volume& output, const std::optional<Windows>& windows,
                     int64_t* indices) {
  const auto max_channels = window_kernels(input.itemsize).max_channels;
  for_each_window(input, output, windows ? &*windows : nullptr, [&](const ClippedWindows& run) {
    max_channels(run.pixels, indices != nullptr ? indices + run.target_offset : nullptr, run.positions);
  });
}

/// Averages windows over channels-last floats in one pass. Returns false for other layouts, and for windows so large
/// that a sum in order would lose accuracy.
bool try_averaging_channels(const Volume& input, const Volume& output, const std::optional<Windows>& windows,
                            bool count_padding, std::optional<int64_t> divisor) {
  double taps = 1;
  for (int d = 0; d < 3; ++d) {
    taps *= static_cast<double>(windows ? (*windows)[d].taps : divide_up(input.sizes[2 + d], output.sizes[2 + d]));
  }
  if (taps > 256 || !has_channel_vectors(input, output)) return false;
  const auto mean_channels = window_kernels(input.itemsize).mean_channels;
  for_each_window(input, output, windows ? &*windows : nullptr, [&](const ClippedWindows& run) {
    mean_channels(run.pixels,
                  static_cast<double>(divisor.value_or(count_padding ? run.padded_count : run.pixels.taps.count)));
  });
  return true;
}

/// The index of each element of a plane, as a float, in the layout of the grid.
void load_labels(const Grid& labels, const Volume& block, DType dtype) {
  const Scratch<int32_t> integers(block.positions());
  for (int32_t i = 0; i < block.positions(); ++i) integers[i] = i;
  const Scratch<char> numbers(block.positions() * block.itemsize);
  convert(numbers.data(), dtype, integers.data(), DType::Int32, block.positions());
  labels.load(block.relaid(numbers.data(), 0, 0));
}

/// Takes sliding windows over floats, a vector of outputs at a time. See Note [Patches].
void sweep_windows(const Volume& input, const Volume& output, const Windows& windows, DType dtype, int64_t* indices) {
  const int64_t block = channels_per_sweep(input, output);
  const int64_t blocks = divide_up(input.channels(), block);
  const auto part = [&](const Volume& volume, int64_t task) {
    return volume.slice(0, task / blocks, 1).slice(1, task % blocks * block, block);
  };
  const Patches patches(part(input, 0), output, windows);
  const Taps taps{patches.tap_offsets().data(), patches.tap_offsets().size()};
  const int64_t length = (block - 1) * patches.channel_stride() + patches.sweep_length();
  const auto max_taps = window_kernels(input.itemsize).max_taps;
  const Volume all_indices{reinterpret_cast<char*>(indices), sizeof(int64_t), output.sizes, output.strides};
  std::optional<Grid> labels;
  if (indices != nullptr) load_labels(labels.emplace(patches, -1), part(input, 0), dtype);

  parallel_for(input.images() * blocks, grain_for(length * taps.count), [&](int64_t begin, int64_t end) {
    const Grid grid(patches, -INFINITY);
    const Scratch<char> values(length * input.itemsize + kWindowSlack);
    const Scratch<char> winners(length * input.itemsize + kWindowSlack);
    const Scratch<int64_t> integers(length);
    for (int64_t task = begin; task < end; ++task) {
      grid.load(part(input, task));
      max_taps(values.data(), winners.data(), grid.at(0), labels ? labels->at(0) : nullptr, taps, length);
      copy_volume(part(output, task), patches.swept(values.data(), part(output, task)));
      if (!labels) continue;
      convert(integers.data(), DType::Int64, winners.data(), dtype, length);
      copy_volume(part(all_indices, task), patches.swept(integers.data(), part(all_indices, task)));
    }
  });
}

bool has_even_planes(const Volume& volume) {
  return volume.channels() == 1 || volume.strides[0] == volume.channels() * volume.strides[1];
}

/// For a volume that has_even_planes().
Volume as_one_image(Volume volume) {
  if (volume.channels() == 1) volume.strides[1] = volume.strides[0];
  volume.sizes[1] *= std::exchange(volume.sizes[0], 1);
  return volume;
}

/// A few large windows gain nothing from vectors of outputs.
bool suits_sweep(const Volume& input, const Volume& output, const Windows& windows) {
  const int64_t taps = checked_numel({windows[0].taps, windows[1].taps, windows[2].taps});
  return taps <= std::min(64 * output.positions(), 8 * input.positions());
}

template <class T>
void scatter_planes(const Volume& source, const Volume& indices, const Volume& target, bool accumulate) {
  const int64_t size = target.positions();
  // A task clears its own part of the target, which is then in the cache. That takes a whole channels-last image.
  const int64_t planes = target.position_stride() == 1 ? 1 : target.channels();
  const auto run_task = [&](int64_t task) {
    const auto start = [&](const Volume& volume) {
      const int64_t plane = task * planes;
      return volume.at(plane / target.channels() * volume.strides[0] + plane % target.channels() * volume.strides[1]);
    };
    const auto* values = reinterpret_cast<const T*>(start(source));
    const auto* places = reinterpret_cast<const int64_t*>(start(indices));
    auto* sums = reinterpret_cast<T*>(start(target));
    const auto scatter = [=](int64_t count, int64_t from, int64_t from_step, int64_t by, int64_t by_step,
                             int64_t to_step) {
      for (int64_t i = 0; i < count; ++i) {
        const int64_t place = places[by + i * by_step];
        if (place < 0 || place >= size) [[unlikely]] {
          if (accumulate && place == -1) continue;  // That window held only padding.
          fail("Found an invalid max index: {} (output volumes have {} elements)", int64_t{place}, int64_t{size});
        }
        T& sum = sums[place * planes + i * to_step];
        sum = accumulate ? sum + values[from + i * from_step] : values[from + i * from_step];
      }
    };
    std::memset(sums, 0, planes * size * sizeof(T));
    const int64_t from = *source.position_stride();
    const int64_t by = *indices.position_stride();
    if (planes == 1) return scatter(source.positions(), 0, from, 0, by, 0);
    for (int64_t i = 0; i < source.positions(); ++i) {
      scatter(planes, i * from, source.strides[1], i * by, indices.strides[1], 1);
    }
  };
  parallel_for(target.images() * target.channels() / planes, grain_for(planes * size), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) run_task(task);
  });
}

/// `tensor`, copied if need be so that its positions are evenly spaced.
Tensor with_even_positions(const Tensor& tensor, int64_t rank) {
  return Volume::reading(tensor, rank).position_stride() ? tensor : contiguous(tensor);
}

/// For each output position, the product of the counts along the axes.
Tensor window_sizes(Span<Reaches> axes, bool count_padding, DType dtype) {
  Dims sizes;
  for (const Reaches& reaches : axes) sizes.push_back(reaches.size());
  const Tensor table = Tensor::allocate(sizes, DType::Float64);
  auto* products = table.mutable_data<double>();
  products[0] = 1;
  int64_t filled = 1;
  for (int64_t axis = axes.size() - 1; axis >= 0; filled *= sizes[axis--]) {
    for (int64_t output = sizes[axis] - 1; output >= 0; --output) {
      const auto count =
          static_cast<double>(count_padding ? axes[axis][output].padded_count : axes[axis][output].count);
      for (int64_t i = 0; i < filled; ++i) products[output * filled + i] = products[i] * count;
    }
  }
  return to(table, dtype);
}

}  // namespace

void max_pool_kernel(const Tensor& self, IntSpan output_size, IntSpan kernel_size, IntSpan stride, IntSpan padding,
                     IntSpan dilation, bool with_indices, const Tensor& values, const Tensor& indices) {
  if (is_integer(self.dtype()) && self.dtype() != DType::Int64) {
    if (self.dtype() == DType::UInt64) fail_for_dtype("max_pool", self.dtype());
    const Tensor wide = Tensor::allocate(values.layout(), DType::Int64);
    max_pool_kernel(to(self, DType::Int64), output_size, kernel_size, stride, padding, dilation, with_indices, wide,
                    indices);
    copy_(values, wide);
    return;
  }
  const int64_t rank = output_size.size();
  const Volume input = Volume::reading(self, rank);
  const Volume output = Volume::writing(values, rank);
  const std::optional<Windows> windows = windows_if_any(rank, kernel_size, stride, padding, dilation);
  int64_t* places = with_indices ? indices.mutable_data<int64_t>() : nullptr;
  // The vector kernels number the elements of a plane in float32.
  const bool takes_vectors = self.is_floating_point() && input.positions() <= (1 << 24);
  if (takes_vectors && has_channel_vectors(input, output)) return search_channels(input, output, windows, places);
  if (takes_vectors && windows && suits_sweep(input, output, *windows)) {
    // Joining the images lets one sweep take the small planes of several.
    const bool joins = has_even_planes(input) && has_even_planes(output);
    return sweep_windows(joins ? as_one_image(input) : input, joins ? as_one_image(output) : output, *windows,
                         self.dtype(), places);
  }
  switch_dtype<float, double, int64_t>(self.dtype(), "max_pool",
                                       [&]<class T>() { search_windows<T>(input, output, windows, places); });
}

void scatter_planes_kernel(const Tensor& self, const Tensor& indices, IntSpan output_size, bool accumulate,
                           const Tensor& out) {
  if (self.numel() == 0) {
    zero_(out);
    return;
  }
  const int64_t rank = output_size.size();
  const Tensor values = with_even_positions(self, rank);
  const Tensor places = with_even_positions(indices, rank);
  switch_dtype<float, double>(self.dtype(), "max_unpool", [&]<class T>() {
    scatter_planes<T>(Volume::reading(values, rank), Volume::reading(places, rank), Volume::writing(out, rank),
                      accumulate);
  });
}

void avg_pool_kernel(const Tensor& self, IntSpan output_size, IntSpan kernel_size, IntSpan stride, IntSpan padding,
                     bool count_include_pad, std::optional<int64_t> divisor_override, bool transposed,
                     const Tensor& out) {
  if (self.numel() == 0) {
    zero_(out);
    return;
  }
  const int64_t rank = output_size.size();
  const std::optional<Windows> windows = windows_if_any(rank, kernel_size, stride, padding, {1});
  if (!transposed && self.is_floating_point() &&
      try_averaging_channels(Volume::reading(self, rank), Volume::writing(out, rank), windows, count_include_pad,
                             divisor_override)) {
    return;
  }
  SmallVector<Reaches, 3> reaches;
  SmallVector<AxisMap, 3> sums;
  constexpr int64_t kLongestFloatSum = 256;  // An axis is summed in order, so its error grows with its length.
  bool needs_double = self.dtype() == DType::Int64;
  for (int64_t dim = -rank; dim < 0; ++dim) {
    AxisMap map{.input_size = (transposed ? out : self).size(dim)};
    reaches.push_back(
        find_reaches(map.input_size, (transposed ? self : out).size(dim), windows ? &(*windows)[3 + dim] : nullptr));
    for (const Reach& reach : reaches.back()) {
      for (int64_t i = 0; i < reach.count; ++i) map.add(reach.first + i, 1);
      map.finish_output();
    }
    sums.push_back(transposed ? map.transposed() : std::move(map));
    needs_double |= sums.back().inputs.size() > kLongestFloatSum * sums.back().output_size();
  }
  if (needs_double && self.dtype() != DType::Float64) {
    const Tensor means = Tensor::allocate(Layout::packed(out.sizes(), packed_format(out)), DType::Float64);
    avg_pool_kernel(to(self, DType::Float64), output_size, kernel_size, stride, padding, count_include_pad,
                    divisor_override, transposed, means);
    copy_(out, means);
    return;
  }
  const Tensor divisor = divisor_override ? Tensor::wrap_number(*divisor_override)
                                          : window_sizes(reaches, count_include_pad, self.dtype());
  map_axes(out, transposed ? div(self, divisor) : self, sums, packed_format(out));
  if (!transposed) div_(out, divisor);
}

}  // namespace rush::cpu
