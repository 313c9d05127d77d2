#include "rush/cpu/winograd.h"

#include <algorithm>
#include <atomic>

#include "rush/cpu/parallel.h"
#include "rush/cpu/winograd_kernels.h"

namespace rush::cpu {
namespace {

constexpr int64_t kChannelUnit = 16;
constexpr int64_t kBlockDepth = 128;

const WinogradKernels& kernels() { return RUSH_WITH_ACTIVE_ISA(winograd_kernels()); }

template <int kCount>
std::array<int64_t, kCount> evenly_spaced(int64_t stride) {
  std::array<int64_t, kCount> offsets;
  for (int i = 0; i < kCount; ++i) offsets[i] = i * stride;
  return offsets;
}

/// Several stacks of matrices, where a stack has a matrix for each component and a row for each square.
class Components {
 public:
  // The gap keeps the components of a square from falling on one place in the cache.
  Components(int64_t rows, int64_t row_stride, int64_t stacks = 1)
      : row_stride_(row_stride),
        cells_(evenly_spaced<kComponents>((rows * row_stride) | kChannelUnit)),
        memory_(stacks * kComponents * cells_[1] + 1) {}

  Squares squares(int64_t stack = 0, int64_t row = 0, int64_t column = 0) const {
    return {memory_.data() + stack * kComponents * cells_[1] + row * row_stride_ + column, cells_.data(), row_stride_};
  }
  OutputMatrix target(int64_t stack = 0, int64_t column = 0) const {
    return {squares(stack, 0, column).data, row_stride_, 1, cells_[1]};
  }
  InputMatrix source(int64_t stack = 0, int64_t column = 0) const {
    return {squares(stack, 0, column).data, row_stride_, 1, cells_[1]};
  }

 private:
  int64_t row_stride_;
  std::array<int64_t, kComponents> cells_;
  Scratch<float> memory_;
};

Volume tiles_of(Volume output) {
  output.sizes[3] = divide_up(output.sizes[3], 2);
  output.sizes[4] = divide_up(output.sizes[4], 2);
  return output;
}

/// A chunk of images, as channels-last squares that start at every second row and column.
struct Tiling {
  Tiling(const Volume& chunk, const Correlation& pass, const Windows& windows)
      : patches(chunk, tiles_of(pass.output), windows, Patches::Order::ChannelsLast), starts(patches) {}

  Squares squares(const Grid& grid, int64_t first, int64_t channel) const {
    return {reinterpret_cast<float*>(grid.at(channel)), patches.tap_offsets().data(), 0, starts.data() + first};
  }

  Patches patches;
  Positions starts;
};

struct Plan {
  Plan(const Correlation& pass, int64_t tiles_wanted)
      : tiles_per_image(tiles_of(pass.output).positions()),
        chunks(divide_up(pass.input.images(), divide_up(tiles_wanted, tiles_per_image))),
        chunk(divide_up(pass.input.images(), chunks)),
        inputs(pass.input.slice(0, 0, chunk), pass,
               {Window(), Window{4, 2, pass.windows[1].padding}, Window{4, 2, pass.windows[2].padding}}),
        outputs(pass.output.slice(0, 0, chunk), pass, {Window(), Window{2, 2}, Window{2, 2}}) {}

  int64_t multiplies(const Correlation& pass) const {
    return chunk * tiles_per_image * kComponents * pass.input.channels() * pass.output.channels();
  }

  int64_t tiles_per_image;
  int64_t chunks;
  int64_t chunk;
  Tiling inputs;
  Tiling outputs;
};

/// Spreads the filters of the `width` outputs from `first_output`, for `depth` inputs from `first_input`.
void spread_filters(const Squares& target, const Correlation& pass, const Filters& filters, int64_t first_output,
                    int64_t width, int64_t first_input, int64_t depth) {
  const int64_t size = pass.filter_size();
  const auto* weights = reinterpret_cast<const float*>(filters.weights) + first_output * size;
  const auto transpose = window_kernels(sizeof(float)).copy_matrices;
  const Scratch<float> band(9 * kChannelUnit * width);
  const auto cells = evenly_spaced<9>(filters.taps_first ? kChannelUnit * width : width);
  for (int64_t done = 0; done < depth; done += kChannelUnit) {
    const int64_t input = first_input + done;
    if (filters.taps_first) {
      transpose({band.data(), width, 1, cells[1]}, {weights + input, 1, size, size / 9}, 9, kChannelUnit, width);
    } else {
      transpose({band.data(), width, 1}, {weights + 9 * input, 1, size}, 1, 9 * kChannelUnit, width);
    }
    kernels().spread_filters({target.at(done), target.cells, target.stride},
                             {band.data(), cells.data(), filters.taps_first ? width : 9 * width}, kChannelUnit, width,
                             nullptr);
  }
}

}  // namespace

bool suits_winograd(const Correlation& pass) {
  const auto is_plain = [](const Window& window) {
    return window.taps == 3 && window.stride == 1 && window.dilation == 1;
  };
  if (pass.dtype != DType::Float32 || pass.groups != 1 || !is_plain(pass.windows[1]) || !is_plain(pass.windows[2])) {
    return false;
  }
  if (pass.windows[0].taps != 1 || pass.windows[0].padding != 0 || pass.input.sizes[2] != 1 ||
      pass.output.sizes[2] != 1) {
    return false;
  }
  const int64_t tiles = tiles_of(pass.output).positions();
  return pass.input.channels() % kChannelUnit == 0 && pass.output.channels() % kChannelUnit == 0 &&
         pass.output.images() * tiles >= 24 && pass.output.positions() >= 3 * tiles;
}

bool suits_winograd_gradient(const Correlation& pass) {
  return suits_winograd(pass) && pass.output.images() * tiles_of(pass.output).positions() >= 96;
}

bool correlate_by_winograd(const Correlation& pass, const Filters& filters) {
  const Plan plan(pass, 96);
  const int64_t inputs = pass.input.channels();
  const int64_t outputs = pass.output.channels();
  const int64_t width = std::min(kernels().panel_width, outputs);
  const int64_t panels = divide_up(outputs, width);
  const auto width_of = [&](int64_t panel) { return std::min(width, outputs - panel * width); };
  const int64_t most_tiles = inputs <= 64 ? 36 : 64;
  const int64_t chunk_tiles = plan.inputs.starts.size();
  const int64_t block = std::min(
      chunk_tiles, divide_up(divide_up(chunk_tiles, divide_up(chunk_tiles, most_tiles)), kTileRows) * kTileRows);

  // With a single block of tiles each filter is used once, straight after it has been spread.
  const bool keeps_filters = plan.chunks > 1 || block < chunk_tiles;
  const Components kept(inputs, width, keeps_filters ? panels : 0);
  parallel_for(keeps_filters ? panels : 0, grain_for(8 * inputs * width), [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel) {
      spread_filters(kept.squares(panel), pass, filters, panel * width, width_of(panel), 0, inputs);
    }
  });

  std::atomic<bool> is_finite = true;
  // A task is a panel of outputs for a block of tiles.
  const auto run_tasks = [&](const Grid& source, const Grid& target, int64_t tiles, int64_t begin, int64_t end) {
    const Components spread(block, inputs);
    const Components products(block, width);
    const Components fresh(kBlockDepth, width, keeps_filters ? 0 : 1);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t panel = task % panels;
      const int64_t first = task / panels * block;
      const int64_t count = std::min(block, tiles - first);
      if (task == begin || panel == 0) {
        kernels().spread_inputs(spread.squares(), plan.inputs.squares(source, first, 0), count, inputs, nullptr);
      }
      for (int64_t input = 0; input < inputs; input += kBlockDepth) {
        const int64_t depth = std::min(kBlockDepth, inputs - input);
        if (!keeps_filters)
          spread_filters(fresh.squares(), pass, filters, panel * width, width_of(panel), input, depth);
        kernels().multiply_panels({.m = count,
                                   .n = width_of(panel),
                                   .k = depth,
                                   .a = spread.source(0, input),
                                   .b = keeps_filters ? kept.source(panel, input * width) : fresh.source(),
                                   .c = products.target(),
                                   .addend = input > 0 ? products.source() : InputMatrix(),
                                   .batches = kComponents});
      }
      const auto* bias =
          filters.bias != nullptr ? reinterpret_cast<const float*>(filters.bias) + panel * width : nullptr;
      if (!kernels().gather_outputs(plan.outputs.squares(target, first, panel * width), products.squares(), count,
                                    width_of(panel), bias)) {
        is_finite = false;
      }
    }
  };
  share_tasks(plan.chunks, plan.multiplies(pass), [&](int64_t first_chunk, int64_t end_chunk) {
    const Grid source(plan.inputs.patches);
    const Grid target(plan.outputs.patches, std::nullopt);
    for (int64_t image = first_chunk * plan.chunk; image < end_chunk * plan.chunk; image += plan.chunk) {
      const Volume images = pass.input.slice(0, image, plan.chunk);
      const int64_t tiles = images.images() * plan.tiles_per_image;
      const int64_t tasks = divide_up(tiles, block) * panels;
      source.load(images);
      // Threads that share a block must each spread its inputs.
      const int64_t grain = tasks >= 4 * available_threads() * panels ? panels : divide_up(tasks, available_threads());
      parallel_for(tasks, grain, [&](int64_t begin, int64_t end) { run_tasks(source, target, tiles, begin, end); });
      target.store(pass.output.slice(0, image, plan.chunk));
    }
  });
  return is_finite;
}

bool sum_gradient_by_winograd(const Correlation& pass, char* sums) {
  const Plan plan(pass, 2 * kBlockDepth);
  const int64_t inputs = pass.input.channels();
  const int64_t outputs = pass.output.channels();
  const int64_t width = std::min(kernels().panel_width, inputs);
  const int64_t panels = divide_up(inputs, width);
  const auto width_of = [&](int64_t panel) { return std::min(width, inputs - panel * width); };
  const int64_t block = std::min(plan.inputs.starts.size(), outputs <= 64 ? kBlockDepth / 2 : kBlockDepth);
  const auto filter_cells = evenly_spaced<9>(inputs);

  std::atomic<bool> is_finite = true;
  const PartialSums partial_sums(sums, plan.chunks, outputs * pass.filter_size(), pass.dtype);
  const int64_t parts = partial_sums.parts();
  share_tasks(parts, plan.chunks / parts * plan.multiplies(pass), [&](int64_t first_part, int64_t end_part) {
    const Grid source(plan.inputs.patches);
    const Grid gradient(plan.outputs.patches);
    const Components totals(outputs, width, panels);
    const auto add_tiles = [&](int64_t tiles, bool is_first, int64_t first_panel, int64_t end_panel) {
      const Components factors(block, outputs | kChannelUnit);
      const Components spread(block, width);
      for (int64_t first = 0; first < tiles; first += block) {
        const int64_t count = std::min(block, tiles - first);
        kernels().spread_gradients(factors.squares(), plan.outputs.squares(gradient, first, 0), count, outputs,
                                   nullptr);
        for (int64_t panel = first_panel; panel < end_panel; ++panel) {
          kernels().spread_inputs(spread.squares(), plan.inputs.squares(source, first, panel * width), count,
                                  width_of(panel), nullptr);
          kernels().multiply_panels({.m = outputs,
                                     .n = width_of(panel),
                                     .k = count,
                                     .a = factors.source().transposed(),
                                     .b = spread.source(),
                                     .c = totals.target(panel),
                                     .addend = is_first && first == 0 ? InputMatrix() : totals.source(panel),
                                     .batches = kComponents});
        }
      }
    };
    for (int64_t part = first_part; part < end_part; ++part) {
      for (int64_t index = part; index < plan.chunks; index += parts) {
        const Volume images = pass.input.slice(0, index * plan.chunk, plan.chunk);
        source.load(images);
        gradient.load(pass.output.slice(0, index * plan.chunk, plan.chunk));
        parallel_for(panels, divide_up(panels, available_threads()), [&](int64_t begin, int64_t end) {
          add_tiles(images.images() * plan.tiles_per_image, index == part, begin, end);
          for (int64_t panel = begin; index + parts >= plan.chunks && panel < end; ++panel) {
            auto* filters = reinterpret_cast<float*>(partial_sums.at(part)) + panel * width;
            if (!kernels().gather_filters({filters, filter_cells.data(), 9 * inputs}, totals.squares(panel), outputs,
                                          width_of(panel), nullptr)) {
              is_finite = false;
            }
          }
        });
      }
    }
  });
  partial_sums.add_up();
  return is_finite;
}

}  // namespace rush::cpu
