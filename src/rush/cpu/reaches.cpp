#include "rush/cpu/reaches.h"

#include <algorithm>

#include "rush/cpu/parallel.h"

namespace rush::cpu {
namespace {

/// The lists of ClippedWindows. They depend only on its extent, which most windows share with the one before.
struct TapLists {
  void fit(const Reach& depth, const Reach& height, const Reach& width, const Volume& input, const Windows& windows) {
    if (counts == std::array{depth.count, height.count, width.count}) return;
    counts = {depth.count, height.count, width.count};
    for (Offsets* list : {&offsets, &tap_steps, &position_steps}) list->clear();
    for (int64_t i = 0, z = 0; i < depth.count; ++i, z += depth.step) {
      for (int64_t j = 0, y = 0; j < height.count; ++j, y += height.step) {
        for (int64_t k = 0, x = 0; k < width.count; ++k, x += width.step) {
          offsets.push_back(z * input.strides[2] + y * input.strides[3] + x * input.strides[4]);
          tap_steps.push_back((i * windows[1].taps + j) * windows[2].taps + k);
          position_steps.push_back((z * input.sizes[3] + y) * input.sizes[4] + x);
        }
      }
    }
  }

  std::array<int64_t, 3> counts{};
  Offsets offsets;
  Offsets tap_steps;
  Offsets position_steps;
};

}  // namespace

Reaches find_reaches(int64_t inputs, int64_t outputs, const Window* window) {
  Reaches reaches;
  reaches.reserve(outputs);
  for (int64_t output = 0; output < outputs; ++output) {
    if (window == nullptr) {
      const int64_t first = output * inputs / outputs;
      const int64_t count = divide_up((output + 1) * inputs, outputs) - first;
      reaches.push_back({first, count, 1, 0, count});
    } else {
      const int64_t start = output * window->stride - window->padding;
      const Window::Range taps = Window::inside(start, window->dilation, window->taps, inputs);
      reaches.push_back({start + taps.begin * window->dilation, taps.size(), window->dilation, taps.begin,
                         std::min(window->taps, inputs + window->padding - start)});
    }
  }
  return reaches;
}

void for_each_window(const Volume& input, const Volume& output, const Windows* windows,
                     FunctionRef<void(const ClippedWindows&)> visit, const Epilogue* epilogue) {
  const Windows taps = windows != nullptr ? *windows : Windows();
  std::array<Reaches, 3> reaches;
  int64_t row_cost = input.channels() * output.sizes[4];
  for (int d = 0; d < 3; ++d) {
    reaches[d] = find_reaches(input.sizes[2 + d], output.sizes[2 + d], windows != nullptr ? &taps[d] : nullptr);
    row_cost *= std::max<int64_t>(reaches[d].front().count, 1);
  }
  const int64_t stride = taps[2].stride;
  Offsets run_lengths{1};
  for (int64_t x = 1; x < output.sizes[4]; ++x) {
    const Reach& last = reaches[2][x - 1];
    const Reach& next = reaches[2][x];
    const bool is_alike = next.first == last.first + stride && next.count == last.count &&
                          next.first_tap == last.first_tap && next.padded_count == last.padded_count;
    is_alike ? void(++run_lengths.back()) : run_lengths.push_back(1);
  }
  const int64_t rows = output.sizes[2] * output.sizes[3];
  parallel_for(output.images() * rows, grain_for(row_cost / 2), [&](int64_t begin, int64_t end) {
    TapLists lists;
    for (int64_t row = begin; row < end; ++row) {
      const int64_t image = row / rows;
      const int64_t z = row % rows / output.sizes[3];
      const int64_t y = row % output.sizes[3];
      const Reach& depth = reaches[0][z];
      const Reach& height = reaches[1][y];
      const int64_t source =
          image * input.strides[0] + depth.first * input.strides[2] + height.first * input.strides[3];
      int64_t target = image * output.strides[0] + z * output.strides[2] + y * output.strides[3];
      int64_t x = 0;
      for (const int64_t count : run_lengths) {
        const Reach& width = reaches[2][x];
        lists.fit(depth, height, width, input, taps);
        visit({{output.at(target),
                input.at(source + width.first * input.strides[4]),
                {lists.offsets.data(), lists.offsets.size()},
                input.channels(),
                count,
                output.strides[4],
                stride * input.strides[4]},
               target,
               (depth.first_tap * taps[1].taps + height.first_tap) * taps[2].taps + width.first_tap,
               lists.tap_steps.data(),
               {(depth.first * input.sizes[3] + height.first) * input.sizes[4] + width.first, stride,
                lists.position_steps.data()},
               depth.padded_count * height.padded_count * width.padded_count});
        x += count;
        target += count * output.strides[4];
      }
      if (epilogue != nullptr) (*epilogue)(row* output.sizes[4], output.sizes[4], 0, output.channels());
    }
  });
}

}  // namespace rush::cpu
