#include "rush/cpu/winograd.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "rush/cpu/parallel.h"
#include "rush/cpu/winograd_kernels.h"

namespace rush::cpu {
namespace {

constexpr int64_t kChannelUnit = 16;
constexpr int64_t kBlockDepth = 128;
/// The output channels for which a component of the inputs is read at one time.
constexpr int64_t kGroupWidth = 64;

const WinogradKernels& kernels() { return RUSH_WITH_ACTIVE_ISA(winograd_kernels()); }

template <int kCount>
std::array<int64_t, kCount> evenly_spaced(int64_t stride) {
  std::array<int64_t, kCount> offsets;
  for (int i = 0; i < kCount; ++i) offsets[i] = i * stride;
  return offsets;
}

/// The gap keeps rows, or the components of a square, from falling on one place in the cache.
constexpr int64_t spaced(int64_t size) { return size | kChannelUnit; }

/// Several stacks of matrices, where a stack has a matrix for each component and a row for each square.
class Components {
 public:
  Components(int64_t rows, int64_t row_stride, int64_t stacks = 1)
      : row_stride_(row_stride),
        cells_(evenly_spaced<kComponents>(spaced(rows * row_stride))),
        memory_(stacks * kComponents * cells_[1]) {}

  Squares squares(int64_t stack = 0, int64_t column = 0) const {
    return {memory_.data() + stack * kComponents * cells_[1] + column, cells_.data(), row_stride_};
  }
  OutputMatrix target(int64_t stack = 0) const { return {squares(stack).data, row_stride_, 1, cells_[1]}; }
  InputMatrix source(int64_t stack = 0, int64_t column = 0) const {
    return {squares(stack, column).data, row_stride_, 1, cells_[1]};
  }

 private:
  int64_t row_stride_;
  std::array<int64_t, kComponents> cells_;
  Scratch<float> memory_;
};

/// The 2x2 tiles of the output. Their rows are counted on from one image to the next.
struct Tiles {
  explicit Tiles(const Volume& output)
      : down(divide_up(output.sizes[3], 2)), across(divide_up(output.sizes[4], 2)), rows(output.images() * down) {}

  int64_t count() const { return rows * across; }

  int64_t down;
  int64_t across;
  int64_t rows;
};

/// The pixels of the input or the output under some rows of tiles, with packed channels. If the tensor has them so,
/// they are used where they lie.
class Band {
 public:
  static Band of_input(const Correlation& pass, int64_t most_rows) {
    return {pass.input, Tiles(pass.output), 4, pass.windows[1].padding, pass.windows[2].padding, most_rows};
  }
  static Band of_output(const Correlation& pass, int64_t most_rows) {
    return {pass.output, Tiles(pass.output), 2, 0, 0, most_rows};
  }
  static bool copies(const Volume& images) { return images.strides[1] != 1; }

  void move_to(int64_t first_row, int64_t end_row) {
    first_row_ = first_row;
    end_row_ = end_row;
  }
  void load() const { copy(0, images_.channels(), true); }
  /// For pixels that lie in place, and will not be read in order.
  void prefetch() const {
    const int64_t bytes = images_.sizes[4] * images_.strides[4] * images_.itemsize;
    if (copies(images_) || images_.strides[4] != images_.channels()) return;
    for (int64_t row = first_row_; row < end_row_; ++row) {
      for (const int64_t y : {2 * (row % tiles_.down), 2 * (row % tiles_.down) + 1}) {
        if (const float* pixels = line(row / tiles_.down, y))
          fetch_now({reinterpret_cast<const char*>(pixels), 1, bytes});
      }
    }
  }
  void store(int64_t first_channel, int64_t channels) const { copy(first_channel, channels, false); }

  /// Lists the cells of some of the band's tiles. Those outside the image are all in one pixel, which starts as zeros.
  void locate(float** places, int64_t first_tile, int64_t count) const {
    const int64_t stride = copies(images_) ? images_.channels() : images_.strides[4];
    int64_t column = first_tile % tiles_.across;
    for (int64_t row = first_row_ + first_tile / tiles_.across; count > 0; ++row, column = 0) {
      float* lines[4];
      for (int64_t i = 0; i < span_; ++i) lines[i] = line(row / tiles_.down, 2 * (row % tiles_.down) + i - top_);
      for (; column < tiles_.across && count > 0; ++column, --count) {
        for (int64_t i = 0; i < span_; ++i) {
          for (int64_t j = 0, x = 2 * column - left_; j < span_; ++j, ++x) {
            *places++ = lines[i] != nullptr && x >= 0 && x < images_.sizes[4] ? lines[i] + x * stride : outside_.data();
          }
        }
      }
    }
  }
  bool is_outside(const float* place) const { return place == outside_.data(); }

 private:
  Band(const Volume& images, const Tiles& tiles, int64_t span, int64_t top, int64_t left, int64_t most_rows)
      : images_(images),
        tiles_(tiles),
        span_(span),
        top_(top),
        left_(left),
        outside_(images.channels()),
        memory_(copies(images) ? (2 * most_rows + (most_rows / tiles.down + 2) * (span - 2)) * line_size() : 0) {
    std::fill_n(outside_.data(), images.channels(), 0.0F);
  }

  int64_t line_size() const { return images_.sizes[4] * images_.channels(); }

  float* line(int64_t image, int64_t y) const {
    if (y < 0 || y >= images_.sizes[3]) return nullptr;
    if (!copies(images_))
      return reinterpret_cast<float*>(images_.at(image * images_.strides[0] + y * images_.strides[3]));
    const int64_t overlaps = (image - first_row_ / tiles_.down) * (span_ - 2);
    return memory_.data() + (2 * (image * tiles_.down - first_row_) + overlaps + y + top_) * line_size();
  }

  void copy(int64_t first_channel, int64_t channels, bool inwards) const {
    if (!copies(images_)) return;
    for (int64_t image = first_row_ / tiles_.down; image * tiles_.down < end_row_; ++image) {
      const int64_t first = std::max(2 * std::max<int64_t>(first_row_ - image * tiles_.down, 0) - top_, int64_t{0});
      const int64_t end =
          std::min(2 * std::min(end_row_ - image * tiles_.down, tiles_.down) + span_ - 2 - top_, images_.sizes[3]);
      if (end <= first) continue;
      const Volume pixels = images_.slice(0, image, 1).slice(3, first, end - first);
      const Volume source = pixels.slice(1, first_channel, channels);
      const Volume packed = pixels.channels_last(line(image, first)).slice(1, first_channel, channels);
      inwards ? copy_volume(packed, source) : copy_volume(source, packed);
    }
  }

  const Volume& images_;
  Tiles tiles_;
  int64_t span_;
  int64_t top_;
  int64_t left_;
  int64_t first_row_ = 0;
  int64_t end_row_ = 0;
  Scratch<float> outside_;
  Scratch<float> memory_;
};

Squares listed(float* const* places, int64_t first_channel) { return {.places = places, .offset = first_channel}; }

/// Spreads the filters of the `width` outputs from `first_output`, for `depth` inputs from `first_input`.
void spread_panel(const Squares& target, const Correlation& pass, const Filters& filters, int64_t first_output,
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
    kernels().spread_filters({target.data + done * target.stride, target.cells, target.stride},
                             {band.data(), cells.data(), filters.taps_first ? width : 9 * width}, kChannelUnit, width,
                             nullptr);
  }
}

/// Spread filters lie in the order that they are read: [groups, components, panels, inputs, a panel's outputs].
struct SpreadLayout {
  explicit SpreadLayout(const Correlation& pass)
      : inputs(pass.input.channels()),
        panel_width(std::min(kernels().panel_width, pass.output.channels())),
        group_width(std::min(kGroupWidth, pass.output.channels())),
        component_stride(spaced(inputs * round_up(group_width, panel_width))) {}

  int64_t offset_of(int64_t output) const {
    return output / group_width * kComponents * component_stride + output % group_width * inputs;
  }

  int64_t inputs;
  int64_t panel_width;
  int64_t group_width;
  int64_t component_stride;
};

float plain_sum(const Correlation& pass, const Filters& filters, int64_t image, int64_t y, int64_t x, int64_t output) {
  const Volume& input = pass.input;
  const auto* weights = reinterpret_cast<const float*>(filters.weights) + output * pass.filter_size();
  float sum = filters.bias != nullptr ? reinterpret_cast<const float*>(filters.bias)[output] : 0;
  for (int64_t tap = 0; tap < 9; ++tap) {
    const int64_t row = y + tap / 3 - pass.windows[1].padding;
    const int64_t column = x + tap % 3 - pass.windows[2].padding;
    const bool is_inside = row >= 0 && row < input.sizes[3] && column >= 0 && column < input.sizes[4];
    const int64_t pixel = image * input.strides[0] + row * input.strides[3] + column * input.strides[4];
    for (int64_t c = 0; c < input.channels() && !std::isnan(sum); ++c) {
      const float value = is_inside ? *reinterpret_cast<const float*>(input.at(pixel + c * input.strides[1])) : 0;
      float weight = 0;  // It may be misaligned.
      std::memcpy(&weight, weights + (filters.taps_first ? tap * input.channels() + c : 9 * c + tap), sizeof(float));
      sum += value * weight;
    }
  }
  return sum;
}

/// A few dozen tiles are enough to pay for reading the filters, and more push their components out of the cache.
int64_t most_tiles_in_block(const Correlation& pass) { return pass.input.channels() <= 64 ? 36 : 66; }

/// One thread's work on the forward pass.
class TileWorker {
 public:
  TileWorker(const Correlation& pass, const Filters& filters, const float* spread_filters, int64_t most_rows)
      : pass_(pass),
        filters_(filters),
        spread_filters_(spread_filters),
        layout_(pass),
        tiles_(pass.output),
        width_(spread_filters != nullptr ? layout_.group_width : layout_.panel_width),
        block_(std::min(most_rows * tiles_.across, most_tiles_in_block(pass))),
        input_(Band::of_input(pass, most_rows)),
        output_(Band::of_output(pass, most_rows)),
        places_(block_ * kComponents),
        spread_(block_, spaced(layout_.inputs)),
        products_(block_, width_),
        fresh_filters_(kBlockDepth, width_, spread_filters != nullptr ? 0 : 1) {}

  void run(int64_t first_row, int64_t end_row, int64_t first_output, int64_t end_output) {
    input_.move_to(first_row, end_row);
    output_.move_to(first_row, end_row);
    input_.load();
    const int64_t tiles = (end_row - first_row) * tiles_.across;
    const int64_t block = even_piece(tiles, block_, kTileRows);
    for (int64_t first = 0; first < tiles; first += block) {
      const int64_t count = std::min(block, tiles - first);
      input_.locate(places_.data(), first, count);
      kernels().spread_inputs(spread_.squares(), listed(places_.data(), 0), count, layout_.inputs, nullptr);
      output_.locate(places_.data(), first, count);
      for (int64_t output = first_output; output < end_output; output += width_) {
        const int64_t width = std::min(width_, end_output - output);
        multiply(count, output, width);
        const auto* bias = filters_.bias != nullptr ? reinterpret_cast<const float*>(filters_.bias) + output : nullptr;
        if (!kernels().gather_outputs(listed(places_.data(), output), products_.squares(), count, width, bias)) {
          mend(first_row * tiles_.across + first, count, output, width);
        }
      }
    }
    output_.store(first_output, end_output - first_output);
  }

 private:
  void multiply(int64_t tiles, int64_t output, int64_t width) const {
    Gemm product{.m = tiles, .n = width, .k = layout_.inputs, .c = products_.target(), .batches = kComponents};
    if (spread_filters_ != nullptr) {
      product.a = spread_.source();
      product.b = {spread_filters_ + layout_.offset_of(output), layout_.panel_width, 1, layout_.component_stride};
      return kernels().multiply_panels(product);
    }
    for (int64_t input = 0; input < layout_.inputs; input += kBlockDepth) {
      product.k = std::min(kBlockDepth, layout_.inputs - input);
      spread_panel(fresh_filters_.squares(), pass_, filters_, output, width, input, product.k);
      product.a = spread_.source(0, input);
      product.b = fresh_filters_.source();
      if (input > 0) product.addend = products_.source();
      kernels().multiply_panels(product);
    }
  }

  /// See Note [Winograd].
  void mend(int64_t first_tile, int64_t tiles, int64_t first_output, int64_t width) const {
    for (int64_t cell = 0; cell < 4 * tiles; ++cell) {
      float* pixel = places_[cell];
      if (output_.is_outside(pixel)) continue;
      const int64_t row = (first_tile + cell / 4) / tiles_.across;
      const int64_t y = 2 * (row % tiles_.down) + cell % 4 / 2;
      const int64_t x = 2 * ((first_tile + cell / 4) % tiles_.across) + cell % 2;
      for (int64_t output = first_output; output < first_output + width; ++output) {
        if (!std::isfinite(pixel[output])) pixel[output] = plain_sum(pass_, filters_, row / tiles_.down, y, x, output);
      }
    }
  }

  const Correlation& pass_;
  const Filters& filters_;
  const float* spread_filters_;  // If null, each is spread just before its one use.
  const SpreadLayout layout_;
  const Tiles tiles_;
  const int64_t width_;
  const int64_t block_;
  Band input_;
  Band output_;
  Scratch<float*> places_;
  Components spread_;
  Components products_;
  Components fresh_filters_;
};

/// Into how many bands the rows of tiles are cut. A copy reads two rows of pixels twice, so it wants thicker ones.
int64_t count_bands(const Correlation& pass, const Tiles& tiles) {
  const int64_t block = most_tiles_in_block(pass);
  if (tiles.count() <= block) return 1;
  const bool copies = Band::copies(pass.input) || Band::copies(pass.output);
  const int64_t rows = copies ? std::max<int64_t>(128 / tiles.across, 2) : std::max<int64_t>(block / tiles.across, 1);
  const int64_t bands = divide_up(tiles.rows, rows);
  const int64_t shared = std::min(round_up(bands, available_threads()), tiles.rows);
  return tiles.count() >= 4 * kTileRows * shared ? shared : bands;
}

}  // namespace

bool suits_spread_filters(const Correlation& pass) {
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
  const Tiles tiles(pass.output);
  return pass.input.channels() % kChannelUnit == 0 && pass.output.channels() % kChannelUnit == 0 &&
         tiles.count() >= 12 && pass.output.positions() >= 3 * tiles.down * tiles.across;
}

bool suits_winograd(const Correlation& pass) { return suits_spread_filters(pass) && Tiles(pass.output).count() >= 24; }

bool suits_winograd_gradient(const Correlation& pass) {
  return suits_spread_filters(pass) && Tiles(pass.output).count() >= 96;
}

int64_t spread_filters_size(const Correlation& pass) {
  const SpreadLayout layout(pass);
  return layout.offset_of(round_up(pass.output.channels(), layout.group_width));
}

void spread_filters(float* target, const Correlation& pass, const Filters& filters) {
  const SpreadLayout layout(pass);
  const auto cells = evenly_spaced<kComponents>(layout.component_stride);
  const int64_t outputs = pass.output.channels();
  const int64_t width = layout.panel_width;
  parallel_for(divide_up(outputs, width), grain_for(8 * layout.inputs * width), [&](int64_t begin, int64_t end) {
    for (int64_t output = begin * width; output < end * width; output += width) {
      spread_panel({target + layout.offset_of(output), cells.data(), width}, pass, filters, output,
                   std::min(width, outputs - output), 0, layout.inputs);
    }
  });
}

void correlate_by_winograd(const Correlation& pass, const Filters& filters, const float* spread,
                           const Epilogue* epilogue) {
  const Tiles tiles(pass.output);
  if (spread == nullptr && tiles.count() > most_tiles_in_block(pass)) {
    const Scratch<float> memory(spread_filters_size(pass));
    spread_filters(memory.data(), pass, filters);
    return correlate_by_winograd(pass, filters, memory.data(), epilogue);
  }
  const int64_t outputs = pass.output.channels();
  const int64_t bands = count_bands(pass, tiles);
  // Threads that share a band must each spread its inputs.
  const int64_t unit = spread != nullptr ? kGroupWidth : kernels().panel_width;
  const int64_t part_width = round_up(divide_up(outputs, divide_up(available_threads(), bands)), unit);
  const int64_t parts = divide_up(outputs, part_width);
  const int64_t cost = tiles.count() / bands * part_width * pass.input.channels() * 4;
  const auto first_pixel = [&](int64_t row) {
    return row / tiles.down * pass.output.positions() + 2 * (row % tiles.down) * pass.output.sizes[4];
  };
  parallel_for(bands * parts, grain_for(cost), [&](int64_t begin, int64_t end) {
    TileWorker worker(pass, filters, spread, divide_up(tiles.rows, bands));
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first_row = task / parts * tiles.rows / bands;
      const int64_t end_row = (task / parts + 1) * tiles.rows / bands;
      const int64_t output = task % parts * part_width;
      const int64_t width = std::min(part_width, outputs - output);
      worker.run(first_row, end_row, output, output + width);
      if (epilogue == nullptr) continue;
      (*epilogue)(first_pixel(first_row), first_pixel(end_row) - first_pixel(first_row), output, width);
    }
  });
}

bool sum_gradient_by_winograd(const Correlation& pass, char* sums) {
  const Tiles tiles(pass.output);
  const int64_t inputs = pass.input.channels();
  const int64_t outputs = pass.output.channels();
  const int64_t width = std::min(kernels().panel_width, inputs);
  const int64_t panels = divide_up(inputs, width);
  const auto width_of = [&](int64_t panel) { return std::min(width, inputs - panel * width); };
  const int64_t most_tiles = outputs <= 64 ? kBlockDepth / 2 : kBlockDepth;
  const int64_t band_rows = even_piece(tiles.rows, std::max<int64_t>(2 * most_tiles / tiles.across, 2), 1);
  const int64_t bands = divide_up(tiles.rows, band_rows);
  const int64_t block = even_piece(band_rows * tiles.across, most_tiles, 1);
  const auto filter_cells = evenly_spaced<9>(inputs);

  std::atomic<bool> is_finite = true;
  const PartialSums partial_sums(sums, bands, outputs * pass.filter_size(), pass.dtype);
  const int64_t parts = partial_sums.parts();
  share_tasks(parts, tiles.count() / parts * kComponents * inputs * outputs, [&](int64_t first_part, int64_t end_part) {
    Band source = Band::of_input(pass, band_rows);
    Band gradient = Band::of_output(pass, band_rows);
    const Components totals(outputs, width, panels);
    const auto add_tiles = [&](int64_t band_tiles, bool is_first, int64_t first_panel, int64_t end_panel) {
      const Scratch<float*> places(block * kComponents);
      const Components factors(block, spaced(outputs));
      const Components spread(block, width);
      for (int64_t first = 0; first < band_tiles; first += block) {
        const int64_t count = std::min(block, band_tiles - first);
        gradient.locate(places.data(), first, count);
        kernels().spread_gradients(factors.squares(), listed(places.data(), 0), count, outputs, nullptr);
        source.locate(places.data(), first, count);
        for (int64_t panel = first_panel; panel < end_panel; ++panel) {
          kernels().spread_inputs(spread.squares(), listed(places.data(), panel * width), count, width_of(panel),
                                  nullptr);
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
      const int64_t first_band = part * bands / parts;
      const int64_t end_band = (part + 1) * bands / parts;
      for (int64_t band = first_band; band < end_band; ++band) {
        const int64_t rows = std::min(band_rows, tiles.rows - band * band_rows);
        for (Band* pixels : {&source, &gradient}) {
          pixels->move_to(band * band_rows, band * band_rows + rows);
          pixels->load();
          pixels->prefetch();
        }
        parallel_for(panels, divide_up(panels, available_threads()), [&](int64_t begin, int64_t end) {
          add_tiles(rows * tiles.across, band == first_band, begin, end);
          for (int64_t panel = begin; band + 1 == end_band && panel < end; ++panel) {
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
