#include "rush/cpu/pixel_products.h"

#include <algorithm>
#include <cstring>

namespace rush::cpu {
namespace {

/// Finds what lies under the windows, in an input with packed channels. A run is one tap, or a whole row of taps.
class WindowRuns {
 public:
  WindowRuns(const Correlation& pass, bool joins_taps)
      : pass_(pass),
        length_(pass.inputs_per_group() * (joins_taps ? pass.windows[2].taps : 1)),
        zeros_(length_ * pass.input.itemsize) {
    std::memset(zeros_.data(), 0, length_ * pass.input.itemsize);
    const auto reach = [&](int d, int64_t tap) { return tap * pass.windows[d].dilation - pass.windows[d].padding; };
    for (int64_t z = 0; z < pass.windows[0].taps; ++z) {
      for (int64_t y = 0; y < pass.windows[1].taps; ++y) {
        for (int64_t x = 0; x < (joins_taps ? 1 : pass.windows[2].taps); ++x) {
          runs_.push_back({reach(0, z), reach(1, y), reach(2, x)});
        }
      }
    }
  }

  int64_t length() const { return length_; }

  void operator()(const RunStarts& request) const {
    const Volume& input = pass_.input;
    const Volume::Extents& sizes = pass_.output.sizes;
    const int64_t stride = pass_.windows[2].stride;
    const int64_t pixel_bytes = input.strides[4] * input.itemsize;
    const char* zeros = zeros_.data();
    const auto is_inside = [&](int dim, int64_t index) { return index >= 0 && index < input.sizes[dim]; };
    int64_t line = request.first_row / sizes[4];
    int64_t column = request.first_row % sizes[4];
    for (int64_t done = 0, count = 0; done < request.rows; done += count, ++line, column = 0) {
      count = std::min(sizes[4] - column, request.rows - done);
      const int64_t plane = line / sizes[3];
      const int64_t origin = plane / sizes[2] * input.strides[0] + request.batch * pass_.inputs_per_group();
      const int64_t first_z = plane % sizes[2] * pass_.windows[0].stride;
      const int64_t first_y = line % sizes[3] * pass_.windows[1].stride;
      for (int64_t r = 0; r < request.runs; ++r) {
        const Run& run = runs_[request.first_run + r];
        const void** starts = request.starts + r * request.rows + done;
        const int64_t z = first_z + run.z;
        const int64_t y = first_y + run.y;
        if (!is_inside(2, z) || !is_inside(3, y)) {
          std::fill_n(starts, count, zeros);
          continue;
        }
        const char* pixels = input.at(origin + z * input.strides[2] + y * input.strides[3]);
        for (int64_t i = 0, x = column * stride + run.x; i < count; ++i, x += stride) {
          starts[i] = is_inside(4, x) ? pixels + x * pixel_bytes : zeros;
        }
      }
    }
  }

 private:
  struct Run {  // From the window's origin.
    int64_t z;
    int64_t y;
    int64_t x;
  };

  const Correlation& pass_;
  int64_t length_;
  Scratch<char> zeros_;
  SmallVector<Run, 32> runs_;
};

void multiply_pixels(const Correlation& pass, bool joins_taps, const FilterMatrices& filters, const Epilogue* epilogue,
                     int64_t first_row) {
  const Volume& output = pass.output;
  const int64_t m = output.images() * output.positions();
  const int64_t n = pass.outputs_per_group();
  Gemm product{.dtype = pass.dtype,
               .m = m,
               .n = n,
               .k = pass.filter_size(),
               .b = filters.weights,
               .c = {output.data, *output.pixel_stride(), 1, n},
               .addend = {filters.bias, 0, 1, n},
               .batches = pass.groups,
               .b_is_packed = filters.is_packed};
  const auto announce = [&](int64_t row, int64_t rows, int64_t column, int64_t columns) {
    while (rows > 0) {  // Each group is a batch, and has columns of its own.
      const int64_t count = std::min(rows, m - row % m);
      (*epilogue)(first_row + row % m, count, row / m * n + column, columns);
      row += count;
      rows -= count;
    }
  };
  const Epilogue group_epilogue = announce;
  if (epilogue != nullptr) product.epilogue = &group_epilogue;

  if (const std::optional<int64_t> stride = pass.input.pixel_stride(); stride && pass.is_pointwise()) {
    product.a = {pass.input.data, *stride, 1, product.k};
    return gemm(product);
  }
  const WindowRuns runs(pass, joins_taps);
  const RowSource source{runs.length(), runs};
  product.a_source = &source;
  gemm(product);
}

/// How far the windows reach along the width, from the start of the padding.
int64_t reached_width(const Correlation& pass) {
  return (pass.output.sizes[4] - 1) * pass.windows[2].stride + pass.windows[2].span();
}

/// Copies the pass's input to channels-last memory that is `width` wide, from the start of `padding` on.
Correlation with_copied_input(Correlation pass, char* memory, int64_t width, int64_t padding) {
  const Volume source = pass.input;
  pass.input.sizes[4] = width;
  pass.input = pass.input.channels_last(memory);
  pass.windows[2].padding -= padding;
  const Window::Range inside = Window::inside(-padding, 1, width, source.sizes[4]);
  const auto clear = [&](int64_t first, int64_t count) {
    constexpr double kZero = 0;
    const Volume margin = pass.input.slice(4, first, count);
    copy_volume(margin, Volume::repeating(&kZero, margin));
  };
  clear(0, inside.size() > 0 ? inside.begin : width);
  if (inside.size() == 0) return pass;
  clear(inside.end, width);
  copy_volume(pass.input.slice(4, inside.begin, inside.size()), source.slice(4, inside.begin - padding, inside.size()));
  return pass;
}

}  // namespace

bool suits_pixel_products(const Correlation& pass) {
  return pass.dtype != DType::Int64 && pass.output.strides[1] == 1 && pass.outputs_per_group() >= 8;
}

void correlate_by_pixel_products(const Correlation& pass, const FilterMatrices& filters, const Epilogue* epilogue) {
  constexpr int64_t kShortestRun = 24;
  constexpr int64_t kRowsPerChunk = 1024;
  const Volume& input = pass.input;
  const Volume& output = pass.output;
  const Window& across = pass.windows[2];
  // A few channels make runs too short, but the taps of a row follow one another once the padding is in memory.
  const bool joins_taps = pass.groups == 1 && input.channels() < kShortestRun && across.taps > 1 &&
                          across.dilation == 1 && reached_width(pass) <= 4 * (input.sizes[4] + across.taps);
  const int64_t padding = joins_taps ? across.padding : 0;
  const int64_t width = joins_taps ? reached_width(pass) : input.sizes[4];
  const bool copies_input =
      (input.strides[1] != 1 && input.channels() > 1) ||
      (joins_taps && (padding != 0 || width > input.sizes[4] || input.strides[4] != input.channels()));
  const bool copies_output = !output.pixel_stride();
  if (!copies_input && !copies_output) return multiply_pixels(pass, joins_taps, filters, epilogue, 0);

  const int64_t chunks = divide_up(input.images(), divide_up(kRowsPerChunk, output.positions()));
  const int64_t chunk = divide_up(input.images(), chunks);
  const int64_t results = chunk * output.positions() * output.channels();
  const int64_t pixels = checked_numel({chunk, input.sizes[2], input.sizes[3], width});
  share_tasks(divide_up(input.images(), chunk), results * pass.filter_size(), [&](int64_t begin, int64_t end) {
    const Scratch<char> inputs(copies_input ? pixels * input.channels() * input.itemsize : 0);
    const Scratch<char> outputs(copies_output ? results * output.itemsize : 0);
    for (int64_t image = begin * chunk; image < end * chunk; image += chunk) {
      Correlation part = pass;
      part.input = input.slice(0, image, chunk);
      if (copies_input) part = with_copied_input(part, inputs.data(), width, padding);
      const Volume target = output.slice(0, image, chunk);
      part.output = copies_output ? target.channels_last(outputs.data()) : target;
      multiply_pixels(part, joins_taps, filters, epilogue, image * output.positions());
      if (copies_output) copy_volume(target, part.output);
    }
  });
}

}  // namespace rush::cpu
