#include "rush/cpu/separable.h"

#include "rush/api/copies.h"
#include "rush/cpu/convert.h"
#include "rush/cpu/parallel.h"
#include "rush/cpu/window_kernels.h"

namespace rush::cpu {
namespace {

constexpr int64_t kBandRows = 32;

/// Maps packed rows by turning a band of them at a time, so that vectors run across the rows.
void map_rows(char* target, const char* source, int64_t rows, const SparseRows& map, int64_t itemsize) {
  const WindowKernels& kernels = window_kernels(itemsize);
  const int64_t cost = (map.input_size + map.output_size + map.starts[map.output_size] / 4) * kBandRows;
  parallel_for(rows, kBandRows * grain_for(cost), [&](int64_t begin, int64_t end) {
    const Scratch<char> inputs(kBandRows * map.input_size * itemsize);
    const Scratch<char> outputs(kBandRows * map.output_size * itemsize);
    for (int64_t row = begin; row < end; row += kBandRows) {
      const int64_t band = end - row < kBandRows ? end - row : kBandRows;
      kernels.copy_matrices({inputs.data(), band, 1}, {source + row * map.input_size * itemsize, 1, map.input_size}, 1,
                            map.input_size, band);
      kernels.map_axis(outputs.data(), inputs.data(), map, band, 0, map.output_size);
      kernels.copy_matrices({target + row * map.output_size * itemsize, map.output_size, 1}, {outputs.data(), 1, band},
                            1, band, map.output_size);
    }
  });
}

}  // namespace

void map_axis(const Tensor& target, const Tensor& source, int64_t dim, const AxisMap& map, MemoryFormat format) {
  const int64_t terms = map.inputs.size();
  const Scratch<char> weights((terms + 1) * target.itemsize());
  convert(weights.data(), target.dtype(), map.weights.data(), DType::Float64, terms);
  const SparseRows rows{map.input_size, map.output_size(), map.starts.data(), map.inputs.data(), weights.data()};

  const int64_t channels = format == MemoryFormat::Contiguous ? 1 : target.size(1);
  const int64_t inner = checked_numel(target.sizes().drop_first(dim + 1)) * channels;
  constexpr int64_t kLongestTurnedRow = 1 << 15;
  if (inner == 1 && target.numel() >= 8 * rows.output_size && rows.input_size + rows.output_size <= kLongestTurnedRow) {
    return map_rows(target.mutable_data<char>(), source.data<char>(), target.numel() / rows.output_size, rows,
                    target.itemsize());
  }
  const int64_t grain = grain_for((inner / 4 + 1) * (terms / rows.output_size + 1));
  void* to = target.mutable_data();
  const void* from = source.data();
  const auto map_lines = window_kernels(target.itemsize()).map_axis;
  parallel_for(target.numel() / inner, grain,
               [&](int64_t begin, int64_t end) { map_lines(to, from, rows, inner, begin, end); });
}

void AxisMap::add(int64_t input, double weight) {
  if (inputs.size() > starts.back() && inputs.back() == input) {
    weights.back() += weight;
  } else {
    inputs.push_back(input);
    weights.push_back(weight);
  }
}

bool AxisMap::is_identity() const {
  if (output_size() != input_size || inputs.size() != input_size) return false;
  for (int64_t i = 0; i < input_size; ++i) {
    if (starts[i] != i || inputs[i] != i || weights[i] != 1) return false;
  }
  return true;
}

AxisMap AxisMap::transposed() const {
  AxisMap result{.input_size = output_size(), .inputs = inputs, .weights = weights};
  result.starts.resize(input_size + 1, 0);
  for (const int64_t input : inputs) ++result.starts[input + 1];
  for (int64_t i = 0; i < input_size; ++i) result.starts[i + 1] += result.starts[i];
  auto next = result.starts;
  for (int64_t output = 0; output < output_size(); ++output) {
    for (int64_t term = starts[output]; term < starts[output + 1]; ++term) {
      const int64_t place = next[inputs[term]]++;
      result.inputs[place] = output;
      result.weights[place] = weights[term];
    }
  }
  return result;
}

void map_axes(const Tensor& target, const Tensor& source, Span<AxisMap> maps, MemoryFormat format) {
  if (source.numel() == 0) {
    zero_(target);
    return;
  }
  // The last axis may need turning before vectors can work on it, so it takes its turn when the others are at their
  // smallest.
  const int64_t last = maps.size() - 1;
  Dims order;
  if (!maps[last].is_identity()) order.push_back(last);
  for (int64_t axis = last - 1; axis >= 0; --axis) {
    if (maps[axis].is_identity()) continue;
    order.insert(maps[axis].output_size() < maps[axis].input_size ? 0 : order.size(), axis);
  }
  if (order.empty()) {
    copy_(target, source);
    return;
  }
  Tensor current = contiguous(source, format);
  for (const int64_t axis : order) {
    const int64_t dim = target.dim() - maps.size() + axis;
    Dims sizes(current.sizes());
    sizes[dim] = maps[axis].output_size();
    Tensor next = axis == order.back() ? target : Tensor::allocate(Layout::packed(sizes, format), target.dtype());
    map_axis(next, current, dim, maps[axis], format);
    current = std::move(next);
  }
}

}  // namespace rush::cpu
