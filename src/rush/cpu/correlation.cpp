#include "rush/cpu/correlation.h"

#include <algorithm>
#include <cstring>

#include "rush/cpu/channel_blocks.h"
#include "rush/cpu/gemm_kernels.h"
#include "rush/cpu/parallel.h"
#include "rush/cpu/pixel_products.h"
#include "rush/cpu/reaches.h"
#include "rush/cpu/winograd.h"

// Note [The order of a correlation's sums]
// How images are joined into chunks, and chunks into partial sums, follows from the shapes alone. The threads only
// decide whether they share the chunks or each chunk's gemm(), which gives the same bits either way.

namespace rush::cpu {
namespace {

constexpr double kZero = 0;
constexpr int64_t kWideEnough = 256;  // In columns of a product.
constexpr int64_t kMostPartialSums = 1 << 20;
/// A vector unit does about this many multiply-adds in the time of one of parallel_for()'s cheap operations.
constexpr int64_t kMultipliesPerOperation = 4;

/// Small images are joined, so that the product is wide enough to pay for reading the weights.
int64_t images_per_chunk(const Volume& output) {
  if (output.positions() >= kWideEnough) return 1;
  return divide_up(output.images(), divide_up(output.images(), 2 * kWideEnough / output.positions()));
}

/// A few images as a matrix, with a row for each channel and a column for each image and position.
class ChannelMatrix {
 public:
  explicit ChannelMatrix(const Volume& largest)
      : is_direct_(largest.images() == 1 && largest.position_stride() == 1),
        row_stride_(is_direct_ ? largest.strides[1] : largest.images() * largest.positions()),
        memory_(is_direct_ ? 1 : largest.channels() * row_stride_ * largest.itemsize) {}

  /// Whether the images are such a matrix already. If not, they have to be copied to or from locate().
  bool is_direct() const { return is_direct_; }
  int64_t row_stride() const { return row_stride_; }
  Volume locate(const Volume& images) const {
    return is_direct_ ? images : images.relaid(memory_.data(), images.positions(), row_stride_);
  }

 private:
  bool is_direct_;
  int64_t row_stride_;
  Scratch<char> memory_;
};

/// With fewer outputs for each input than a register tile has rows, gemm() would mostly be packing.
bool is_depthwise(const Correlation& pass) {
  return pass.inputs_per_group() == 1 && pass.outputs_per_group() < kTileRows && pass.dtype != DType::Int64;
}

/// So it would with very few outputs for any number of inputs.
bool suits_sweeps(const Correlation& pass) {
  return is_depthwise(pass) ||
         (pass.outputs_per_group() <= 3 && pass.output.positions() >= 64 && pass.dtype != DType::Int64);
}

void fill_with_bias(const Volume& output, const char* bias) {
  copy_volume(output, bias != nullptr ? output.relaid(bias, {0, 1, 0, 0, 0}) : Volume::repeating(&kZero, output));
}

/// What gemm() does for floats, with sums that wrap.
void multiply_patches(const Gemm& product, FunctionRef<const char*(int64_t)> group_grid, IntSpan rows,
                      IntSpan columns) {
  const auto* weights = static_cast<const uint64_t*>(product.a.data);
  const auto* bias = static_cast<const uint64_t*>(product.addend.data);
  for (int64_t channel = 0; channel < product.batches * product.m; ++channel, weights += product.k) {
    const auto* grid = reinterpret_cast<const uint64_t*>(group_grid(channel / product.m));
    uint64_t* sums = static_cast<uint64_t*>(product.c.data) + channel * product.c.row_stride;
    for (int64_t j = 0; j < product.n; ++j) {
      uint64_t sum = bias != nullptr ? bias[channel] : 0;
      for (int64_t i = 0; i < product.k; ++i) sum += weights[i] * grid[rows[i] + columns[j]];
      sums[j] = sum;
    }
  }
}

void correlate_by_products(const Correlation& pass, const Filters& filters) {
  const int64_t chunk = images_per_chunk(pass.output);
  const Patches patches(pass.input.slice(0, 0, chunk), pass.output, pass.windows);
  const Offsets rows = patches.filter_offsets(pass.inputs_per_group(), filters.taps_first);
  const Positions columns(patches);
  const int64_t m = pass.outputs_per_group();
  const int64_t k = pass.filter_size();
  const int64_t group_stride = pass.inputs_per_group() * patches.channel_stride();
  const auto gather = window_kernels(pass.input.itemsize).gather_panel;

  const int64_t multiplies = pass.output.channels() * columns.size() * k;
  share_tasks(divide_up(pass.input.images(), chunk), multiplies, [&](int64_t begin, int64_t end) {
    const Grid grid(patches);
    const ChannelMatrix matrix(pass.output.slice(0, 0, chunk));
    const auto group_grid = [&](int64_t group) { return grid.at(group * group_stride); };
    const auto pack = [&](const Panel& panel) { gather(panel, group_grid(panel.batch), rows.data(), columns.data()); };
    const PanelSource source(pack);
    for (int64_t image = begin * chunk; image < end * chunk; image += chunk) {
      grid.load(pass.input.slice(0, image, chunk));
      const Volume output = pass.output.slice(0, image, chunk);
      const Volume sums = matrix.locate(output);
      const Gemm product{.dtype = pass.dtype,
                         .m = m,
                         .n = output.images() * output.positions(),
                         .k = k,
                         .a = {filters.weights, k, 1, m * k},
                         .c = {sums.data, matrix.row_stride(), 1, m * matrix.row_stride()},
                         .addend = {filters.bias, 1, 0, m},
                         .batches = pass.groups,
                         .b_source = &source};
      pass.dtype == DType::Int64 ? multiply_patches(product, group_grid, rows, columns) : gemm(product);
      if (!matrix.is_direct()) copy_volume(output, sums);
    }
  });
}

/// What both passes need in order to sweep a block of groups. See Note [Patches].
struct Sweeps {
  Sweeps(const Correlation& pass, bool taps_first)
      : pass(pass),
        block(divide_up(channels_per_sweep(pass.input, pass.output), pass.inputs_per_group())),
        blocks(divide_up(pass.groups, block)),
        patches(inputs(0, 0), pass.output, pass.windows),
        offsets(patches.filter_offsets(pass.inputs_per_group(), taps_first)),
        taps{offsets.data(), offsets.size()},
        plane_bytes(patches.channel_stride() * pass.input.itemsize),
        result_bytes(block * pass.outputs_per_group() * plane_bytes + kWindowSlack) {}

  Volume inputs(int64_t image, int64_t index) const {
    return pass.input.slice(0, image, 1)
        .slice(1, index * block * pass.inputs_per_group(), block * pass.inputs_per_group());
  }
  int64_t first_output(int64_t index) const { return index * block * pass.outputs_per_group(); }
  Volume outputs(int64_t image, int64_t index) const {
    return pass.output.slice(0, image, 1).slice(1, first_output(index), block * pass.outputs_per_group());
  }
  /// The cost of one block of one image, in cheap operations.
  int64_t cost() const { return first_output(1) * patches.sweep_length() * (taps.count + 4) / kMultipliesPerOperation; }

  const Correlation& pass;
  const int64_t block;
  const int64_t blocks;
  const Patches patches;
  const Offsets offsets;
  const Taps taps;
  const int64_t plane_bytes;
  const int64_t result_bytes;
};

void correlate_depthwise_channels(const Correlation& pass, const Filters& filters) {
  const int64_t channels = pass.input.channels();
  const int64_t size = pass.input.itemsize;
  const Scratch<char> weights(pass.taps() * channels * size);
  window_kernels(size).copy_matrices({weights.data(), channels, 1}, {filters.weights, 1, pass.taps()}, 1, pass.taps(),
                                     channels);
  if (suits_channel_blocks(pass)) return correlate_channel_blocks(pass, weights.data(), filters.bias);
  correlate_channel_vectors(pass, weights.data(), filters.bias);
}

void correlate_pixels(const Correlation& pass, const Filters& filters) {
  const int64_t k = pass.filter_size();
  const bool reorders = !filters.taps_first && pass.taps() > 1 && pass.inputs_per_group() > 1;
  const Scratch<char> taps_first(reorders ? pass.output.channels() * k * pass.input.itemsize : 0);
  if (reorders) {
    const Volume given{const_cast<char*>(filters.weights),
                       pass.input.itemsize,
                       {pass.output.channels(), pass.inputs_per_group(), 1, 1, pass.taps()},
                       {k, pass.taps(), 0, 0, 1}};
    copy_volume(given.channels_last(taps_first.data()), given);
  }
  const InputMatrix weights{reorders ? taps_first.data() : filters.weights, 1, k, pass.outputs_per_group() * k};
  correlate_by_pixel_products(pass, {weights, false, filters.bias});
}

void correlate_by_sweeps(const Correlation& pass, const Filters& filters) {
  const Sweeps sweeps(pass, filters.taps_first);
  const int64_t group_bytes = pass.inputs_per_group() * sweeps.plane_bytes;
  const int64_t size = pass.input.itemsize;
  const int64_t multiplier = pass.outputs_per_group();
  const int64_t length = sweeps.patches.sweep_length();
  const auto sum_taps = window_kernels(size).sum_taps;
  parallel_for(pass.input.images() * sweeps.blocks, grain_for(sweeps.cost()), [&](int64_t begin, int64_t end) {
    const Grid grid(sweeps.patches);
    const Scratch<char> results(sweeps.result_bytes);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t block = task % sweeps.blocks;
      const Volume input = sweeps.inputs(task / sweeps.blocks, block);
      grid.load(input);
      const Volume output = sweeps.outputs(task / sweeps.blocks, block);
      for (int64_t i = 0, channel = sweeps.first_output(block); i < output.channels(); ++i, ++channel) {
        sum_taps(results.data() + i * sweeps.plane_bytes, grid.at(0) + i / multiplier * group_bytes, sweeps.taps,
                 filters.weights + channel * sweeps.taps.count * size,
                 filters.bias != nullptr ? filters.bias + channel * size : nullptr, length,
                 {input.at((sweeps.block + i / multiplier) * input.strides[1]), output.at(i * output.strides[1])});
      }
      copy_volume(output, sweeps.patches.swept(results.data(), output));
    }
  });
}

void correlate_on_grid(const Correlation& pass, const Filters& filters) {
  suits_sweeps(pass) ? correlate_by_sweeps(pass, filters) : correlate_by_products(pass, filters);
}

/// Cuts large images into bands, whose grids stay in the cache.
void correlate_in_bands(const Correlation& pass, const Filters& filters) {
  constexpr int64_t kBandElements = 1 << 18;
  constexpr int64_t kLeastPositions = 2048;
  const Volume& output = pass.output;
  const int64_t channels = is_depthwise(pass) ? 8 : pass.input.channels() + output.channels();
  const int64_t wanted = output.positions() / std::max(kBandElements / channels, kLeastPositions);
  const int axis = output.sizes[2] > 1 ? 0 : output.sizes[3] > 1 ? 1 : 2;
  const Window& window = pass.windows[axis];
  const int64_t size = output.sizes[2 + axis];
  // Bands overlap in the input, so they must be thick beside the window.
  const int64_t bands = std::min(wanted, size / (4 * divide_up(window.span(), window.stride)));
  if (bands < 3) return correlate_on_grid(pass, filters);

  const int64_t thickness = 2 * divide_up(size, 2 * bands);
  const int64_t multiplies = output.images() * output.channels() * output.positions() / bands * pass.filter_size();
  share_tasks(divide_up(size, thickness), multiplies, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * thickness; first < end * thickness; first += thickness) {
      Correlation band = pass;
      band.output = output.slice(2 + axis, first, thickness);
      const int64_t start = first * window.stride - window.padding;
      const int64_t skipped = std::clamp<int64_t>(start, 0, pass.input.sizes[2 + axis] - 1);
      band.input = pass.input.slice(2 + axis, skipped, thickness * window.stride + window.span());
      band.windows[axis].padding = skipped - start;
      correlate_on_grid(band, filters);
    }
  });
}

// The two below fill `sums` with packed filters, taps first.

void sum_depthwise_gradient(const Correlation& pass, char* sums) {
  const Sweeps sweeps(pass, true);
  const int64_t filter_bytes = pass.taps() * pass.input.itemsize;
  const int64_t multiplier = pass.outputs_per_group();
  const int64_t length = sweeps.patches.sweep_length();
  const auto dot_taps = window_kernels(pass.input.itemsize).dot_taps;
  std::memset(sums, 0, pass.output.channels() * filter_bytes);
  parallel_for(sweeps.blocks, grain_for(pass.input.images() * sweeps.cost()), [&](int64_t begin, int64_t end) {
    const Grid grid(sweeps.patches);
    const Scratch<char> factors(sweeps.result_bytes);
    std::memset(factors.data(), 0, sweeps.result_bytes);
    for (int64_t block = begin; block < end; ++block) {
      for (int64_t image = 0; image < pass.input.images(); ++image) {
        grid.load(sweeps.inputs(image, block));
        const Volume output = sweeps.outputs(image, block);
        copy_volume(sweeps.patches.swept(factors.data(), output), output);
        for (int64_t i = 0, channel = sweeps.first_output(block); i < output.channels(); ++i, ++channel) {
          dot_taps(sums + channel * filter_bytes, grid.at(0) + i / multiplier * sweeps.plane_bytes, sweeps.taps,
                   factors.data() + i * sweeps.plane_bytes, length);
        }
      }
    }
  });
}

/// The gradient of a 1x1 filter is a plain product too. Returns false for any other, and for small images that are
/// better joined.
bool try_pointwise_gradient(const Correlation& pass, char* sums) {
  const Volume& input = pass.input;
  const Volume& output = pass.output;
  if (!pass.is_pointwise() || pass.groups != 1 || !input.position_stride() || !output.position_stride()) return false;
  const bool joins = input.pixel_stride() && output.pixel_stride();
  if (!joins && input.positions() < kWideEnough / 2) return false;
  const int64_t pixels = input.positions() * (joins ? input.images() : 1);
  const int64_t chunks = joins ? 1 : input.images();
  const auto matrix_of = [&](const Volume& images, int64_t image) {
    const int64_t stride = joins ? *images.pixel_stride() : *images.position_stride();
    return InputMatrix{images.at(image * images.strides[0]), images.strides[1], stride};
  };
  const int64_t m = output.channels();
  const int64_t n = input.channels();
  const PartialSums partial_sums(sums, chunks, m * n, pass.dtype);
  const int64_t parts = partial_sums.parts();
  share_tasks(parts, chunks / parts * m * n * pixels, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      char* target = partial_sums.at(part);
      for (int64_t image = part; image < chunks; image += parts) {
        gemm({pass.dtype,
              m,
              n,
              pixels,
              matrix_of(output, image),
              matrix_of(input, image).transposed(),
              {target, n, 1},
              {image == part ? nullptr : target, n, 1}});
      }
    }
  });
  partial_sums.add_up();
  return true;
}

void sum_gradient_by_products(const Correlation& pass, char* sums) {
  const int64_t chunk = images_per_chunk(pass.output);
  const int64_t chunks = divide_up(pass.input.images(), chunk);
  // The sum runs over positions here, so the channels are what a vector holds.
  const Patches patches(pass.input.slice(0, 0, chunk), pass.output, pass.windows, Patches::Order::ChannelsLast);
  const Positions rows(patches);
  const Offsets columns = patches.filter_offsets(pass.inputs_per_group(), true);
  const int64_t m = pass.outputs_per_group();
  const int64_t n = pass.filter_size();
  const int64_t count = pass.output.channels() * n;
  const auto gather = window_kernels(pass.input.itemsize).gather_panel;

  const PartialSums partial_sums(sums, chunks, count, pass.dtype);
  const int64_t parts = partial_sums.parts();
  share_tasks(parts, chunks / parts * count * rows.size(), [&](int64_t begin, int64_t end) {
    const Grid grid(patches);
    const ChannelMatrix matrix(pass.output.slice(0, 0, chunk));
    const auto pack = [&](const Panel& panel) {
      gather(panel, grid.at(panel.batch * pass.inputs_per_group()), rows.data(), columns.data());
    };
    const PanelSource source(pack);
    for (int64_t part = begin; part < end; ++part) {
      char* target = partial_sums.at(part);
      for (int64_t index = part; index < chunks; index += parts) {
        grid.load(pass.input.slice(0, index * chunk, chunk));
        const Volume output = pass.output.slice(0, index * chunk, chunk);
        const Volume factors = matrix.locate(output);
        if (!matrix.is_direct()) copy_volume(factors, output);
        gemm({.dtype = pass.dtype,
              .m = m,
              .n = n,
              .k = output.images() * output.positions(),
              .a = {factors.data, matrix.row_stride(), 1, m * matrix.row_stride()},
              .c = {target, n, 1, m * n},
              .addend = {index == part ? nullptr : target, n, 1, m * n},
              .batches = pass.groups,
              .b_source = &source});
      }
    }
  });
  partial_sums.add_up();
}

}  // namespace

bool Correlation::is_pointwise() const {
  for (int d = 0; d < 3; ++d) {
    const Window& window = windows[d];
    if (window.taps != 1 || window.stride != 1 || window.padding != 0) return false;
    if (input.sizes[2 + d] != output.sizes[2 + d]) return false;
  }
  return true;
}

bool try_pointwise(const Correlation& pass, const Filters& filters) {
  const Volume& input = pass.input;
  const Volume& output = pass.output;
  if (!pass.is_pointwise()) return false;
  const std::optional<int64_t> from = input.position_stride();
  const std::optional<int64_t> to = output.position_stride();
  if (!from || !to || pass.groups != 1 || pass.dtype == DType::Int64) return false;

  Gemm product{.dtype = pass.dtype,
               .m = output.channels(),
               .n = output.positions(),
               .k = input.channels(),
               .a = {filters.weights, input.channels(), 1},
               .b = {input.data, input.strides[1], *from, input.strides[0]},
               .c = {output.data, output.strides[1], *to, output.strides[0]},
               .addend = {filters.bias, 1, 0},
               .batches = input.images()};
  if (product.n == 1) {
    product.b.column_stride = input.strides[0];
    product.c.column_stride = output.strides[0];
  }
  if (input.strides[0] == product.n * product.b.column_stride &&
      output.strides[0] == product.n * product.c.column_stride) {
    product.n *= std::exchange(product.batches, 1);
  }
  if (product.batches > 1 && product.n < kWideEnough / 2) return false;
  gemm(product);
  return true;
}

void correlate_channel_vectors(const Correlation& pass, const void* weights, const char* bias,
                               const Epilogue* epilogue) {
  const int64_t channels = pass.input.channels();
  const auto sum_channels = window_kernels(pass.input.itemsize).sum_channels;
  const auto sum = [&](const ClippedWindows& windows) {
    const char* first_weights = static_cast<const char*>(weights) + windows.first_tap * channels * pass.input.itemsize;
    sum_channels(windows.pixels, first_weights, windows.tap_steps, bias);
  };
  for_each_window(pass.input, pass.output, &pass.windows, sum, epilogue);
}

void share_tasks(int64_t tasks, int64_t multiplies_each, FunctionRef<void(int64_t, int64_t)> body) {
  const int64_t threads = available_threads();
  const bool is_balanced = tasks % threads == 0 || tasks >= 3 * threads;
  parallel_for(tasks, is_balanced ? grain_for(multiplies_each / kMultipliesPerOperation) : tasks, body);
}

PartialSums::PartialSums(char* total, int64_t chunks, int64_t count, DType dtype)
    : total_(total),
      count_(count),
      dtype_(dtype),
      parts_(std::min(chunks, std::clamp<int64_t>(kMostPartialSums / count, 1, 16))),
      memory_(parts_ == 1 ? 1 : parts_ * count * itemsize(dtype)) {}

void PartialSums::add_up() const {
  if (parts_ == 1) return;
  const Scratch<char> ones(parts_ * itemsize(dtype_));
  for (int64_t part = 0; part < parts_; ++part) Scalar(1).store(ones.data() + part * itemsize(dtype_), dtype_);
  gemm({dtype_, 1, count_, parts_, {ones.data(), parts_, 1}, {memory_.data(), count_, 1}, {total_, count_, 1}});
}

void correlate(const Correlation& pass, const Filters& filters) {
  if (pass.filter_size() == 0) return fill_with_bias(pass.output, filters.bias);
  if (suits_channel_blocks(pass) ||
      (is_depthwise(pass) && pass.outputs_per_group() == 1 && has_channel_vectors(pass.input, pass.output))) {
    return correlate_depthwise_channels(pass, filters);
  }
  if (suits_winograd(pass)) return correlate_by_winograd(pass, filters);
  if (suits_pixel_products(pass) && pass.output.positions() > 1) return correlate_pixels(pass, filters);
  if (!try_pointwise(pass, filters)) correlate_in_bands(pass, filters);
}

void find_filter_gradient(const Correlation& pass, const Volume& gradient) {
  if (pass.output.images() * pass.output.positions() == 0 || pass.input.positions() == 0)
    return fill_with_bias(gradient, nullptr);
  const Scratch<char> sums(gradient.images() * pass.filter_size() * gradient.itemsize);
  if (suits_channel_block_gradient(pass)) {
    sum_channel_block_gradient(pass, sums.data());
  } else if (is_depthwise(pass)) {
    sum_depthwise_gradient(pass, sums.data());
  } else if (!try_pointwise_gradient(pass, sums.data()) &&
             !(suits_winograd_gradient(pass) && sum_gradient_by_winograd(pass, sums.data()))) {
    sum_gradient_by_products(pass, sums.data());
  }
  copy_volume(gradient, gradient.channels_last(sums.data()));
}

}  // namespace rush::cpu
