#include "rush/cpu/channel_blocks.h"

#include <cstring>

#include "rush/cpu/parallel.h"

namespace rush::cpu {
namespace {

int64_t channels_in_block(const Correlation& pass) { return kLineBytes / pass.input.itemsize; }

bool has_small_planes(const Correlation& pass, int64_t most_positions) {
  return pass.dtype != DType::Int64 && pass.inputs_per_group() == 1 && pass.outputs_per_group() == 1 &&
         pass.groups >= channels_in_block(pass) && pass.input.positions() <= most_positions &&
         pass.output.positions() <= most_positions;
}

struct Blocks {
  explicit Blocks(const Correlation& pass)
      : pass(pass),
        width(channels_in_block(pass)),
        count(divide_up(pass.groups, width)),
        patches(of(pass.input, 0, 0), pass.output, pass.windows, Patches::Order::ChannelsLast),
        positions(patches) {}

  Volume of(const Volume& images, int64_t image, int64_t block) const {
    return images.slice(0, image, 1).slice(1, block * width, width);
  }
  /// Whether a block of the output is whole lines that are evenly spaced.
  bool is_lines(const Volume& block) const {
    return block.channels() == width && block.strides[1] == 1 && block.position_stride();
  }
  /// A block of the output in other memory, where it is such lines.
  Volume as_lines(const Volume& block, char* memory) const {
    return of(pass.output, 0, 0).channels_last(memory).slice(1, 0, block.channels());
  }
  LineWindows windows(const Grid& grid, const Volume& lines) const {
    return {lines.data,       *lines.position_stride(), grid.at(0),
            positions.data(), positions.size(),         {patches.tap_offsets().data(), pass.taps()}};
  }
  /// Of one block of one image, in cheap operations.
  int64_t cost() const { return width * positions.size() * (pass.taps() + 4) / 4; }

  const Correlation& pass;
  const int64_t width;
  const int64_t count;
  const Patches patches;
  const Positions positions;
};

}  // namespace

bool suits_channel_blocks(const Correlation& pass) {
  // A small window over channels-last memory is read in place, as it takes no longer than the copy.
  if (pass.input.strides[1] == 1) return pass.taps() > 9 && has_small_planes(pass, 4096);
  return has_small_planes(pass, 1024);
}

bool suits_channel_block_gradient(const Correlation& pass) {
  return has_small_planes(pass, pass.input.strides[1] == 1 ? 4096 : 1024);
}

void correlate_channel_blocks(const Correlation& pass, const char* weights, const char* bias) {
  const Blocks blocks(pass);
  const int64_t size = pass.input.itemsize;
  const auto sum_lines = window_kernels(size).sum_lines;
  parallel_for(pass.input.images() * blocks.count, grain_for(blocks.cost()), [&](int64_t begin, int64_t end) {
    const Grid grid(blocks.patches);
    const Scratch<char> results(blocks.positions.size() * kLineBytes);
    const Scratch<char> filter((1 + pass.taps()) * kLineBytes);
    std::memset(filter.data(), 0, (1 + pass.taps()) * kLineBytes);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t block = task % blocks.count;
      const Volume output = blocks.of(pass.output, task / blocks.count, block);
      const int64_t bytes = output.channels() * size;
      if (bias != nullptr) std::memcpy(filter.data(), bias + block * kLineBytes, bytes);
      for (int64_t tap = 0; tap < pass.taps(); ++tap) {
        std::memcpy(filter.data() + (1 + tap) * kLineBytes, weights + tap * pass.groups * size + block * kLineBytes,
                    bytes);
      }
      grid.load(blocks.of(pass.input, task / blocks.count, block));
      const Volume lines = blocks.is_lines(output) ? output : blocks.as_lines(output, results.data());
      sum_lines(blocks.windows(grid, lines), filter.data());
      if (!blocks.is_lines(output)) copy_volume(output, lines);
    }
  });
}

void sum_channel_block_gradient(const Correlation& pass, char* sums) {
  const Blocks blocks(pass);
  const int64_t size = pass.input.itemsize;
  const WindowKernels& kernels = window_kernels(size);
  parallel_for(blocks.count, grain_for(pass.input.images() * blocks.cost()), [&](int64_t begin, int64_t end) {
    const Grid grid(blocks.patches);
    const Scratch<char> factors(blocks.positions.size() * kLineBytes);
    const Scratch<char> totals(pass.taps() * kLineBytes);
    std::memset(factors.data(), 0, blocks.positions.size() * kLineBytes);
    for (int64_t block = begin; block < end; ++block) {
      std::memset(totals.data(), 0, pass.taps() * kLineBytes);
      for (int64_t image = 0; image < pass.input.images(); ++image) {
        grid.load(blocks.of(pass.input, image, block));
        const Volume output = blocks.of(pass.output, image, block);
        const Volume lines = blocks.as_lines(output, factors.data());
        copy_volume(lines, output);
        kernels.dot_lines(blocks.windows(grid, lines), totals.data());
      }
      kernels.copy_matrices({sums + block * pass.taps() * kLineBytes, pass.taps(), 1}, {totals.data(), 1, blocks.width},
                            1, blocks.of(pass.output, 0, block).channels(), pass.taps());
    }
  });
}

}  // namespace rush::cpu
