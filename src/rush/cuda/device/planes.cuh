#pragma once

#include "rush/cuda/device/planes.h"
#include "rush/cuda/device/teams.cuh"

namespace rush::cuda {

/// An element of the target.
struct PlanePlace {
  PlanePlace(const PlaneArguments& arguments, int64_t index) {
    int64_t rest = arguments.inner.divide(index);
    const int64_t inner = index - rest * arguments.inner.value;
#pragma unroll
    for (int axis = 2; axis >= 0; --axis) {
      const int64_t outer = arguments.sizes[axis].divide(rest);
      coordinates[axis] = rest - outer * arguments.sizes[axis].value;
      rest = outer;
    }
    const int64_t plane = rest * arguments.inner.value + inner;
    const int64_t image = arguments.channels.divide(plane);
    source_offset =
        image * arguments.image_stride + (plane - image * arguments.channels.value) * arguments.channel_stride;
  }

  int64_t coordinates[3];
  int64_t source_offset;  // Of its plane.
};

// A filter is made for one output along one axis. That output is the sum of weight(i) / divisor times each input i in
// [begin, end). Neither bound falls as the output rises.

template <class T>
struct BoxFilter {
  BoxFilter(const PlaneArguments& arguments, const PlaneAxis& axis, int64_t output) {
    int64_t padded;
    if (axis.taps == 0) {
      begin = axis.outputs.divide(output * axis.inputs);
      end = axis.outputs.divide((output + 1) * axis.inputs + axis.outputs.value - 1);
      padded = end - begin;
    } else {
      const int64_t start = output * axis.stride - axis.padding;
      begin = start >= 0 ? start : axis.dilation == 1 ? 0 : axis.dilation - 1 - (-start - 1) % axis.dilation;
      end = lesser(start + (axis.taps - 1) * axis.dilation + 1, axis.inputs);
      padded = lesser(axis.taps, axis.inputs + axis.padding - start);
    }
    divisor = static_cast<T>(arguments.averaging == Averaging::Fixed    ? 1
                             : arguments.averaging == Averaging::Inside ? end - begin
                                                                        : padded);
  }

  static T weight(int64_t /*input*/) { return 1; }

  int64_t begin;
  int64_t end;
  T divisor;
};

template <class T>
int64_t index_at(const PlaneAxis& axis, T position) {
  return position > 0 ? lesser(static_cast<int64_t>(lesser<T>(position, 0x1p62)), axis.inputs - 1) : 0;
}

/// In the input, where whole numbers are the centres of elements.
template <class T>
T input_position(const PlaneArguments& arguments, const PlaneAxis& axis, int64_t output) {
  const T half = arguments.is_centred ? T{0.5} : 0;
  return std::fma(static_cast<T>(axis.step), static_cast<T>(output) + half, -half);
}

/// Its positions are floats whatever the dtype, as on the CPU.
template <class T>
struct NearestFilter {
  NearestFilter(const PlaneArguments& arguments, const PlaneAxis& axis, int64_t output)
      : begin(index_at(
            axis, (static_cast<float>(output) + (arguments.is_centred ? 0.5F : 0)) * static_cast<float>(axis.step))),
        end(begin + 1) {}

  static T weight(int64_t /*input*/) { return 1; }

  int64_t begin;
  int64_t end;
  static constexpr T divisor = 1;
};

template <class T>
struct LinearFilter {
  LinearFilter(const PlaneArguments& arguments, const PlaneAxis& axis, int64_t output) {
    const T position = input_position<T>(arguments, axis, output);
    begin = index_at(axis, position);
    end = lesser(begin + 2, axis.inputs);
    fraction = end - begin == 1 ? 0 : lesser<T>(greater<T>(position - static_cast<T>(begin), 0), 1);
  }

  T weight(int64_t input) const { return input == begin ? 1 - fraction : fraction; }

  int64_t begin;
  int64_t end;
  T fraction;
  static constexpr T divisor = 1;
};

/// Keys' cubic, whose slope at a distance of one is `a`.
template <class T>
T cubic(T distance, T a) {
  const T x = std::abs(distance);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

/// Neighbours beyond an edge repeat the element at that edge.
template <class T>
struct CubicFilter {
  CubicFilter(const PlaneArguments& arguments, const PlaneAxis& axis, int64_t output) : axis(axis) {
    const T position = input_position<T>(arguments, axis, output);
    left = std::floor(position);
    begin = index_at(axis, left - 1);
    end = index_at(axis, left + 2) + 1;
#pragma unroll
    for (int k = 0; k < 4; ++k) weights[k] = cubic<T>(position - left - static_cast<T>(k - 1), -0.75);
  }

  T weight(int64_t input) const {
    T sum = 0;
#pragma unroll
    for (int k = 0; k < 4; ++k) sum += index_at(axis, left + static_cast<T>(k - 1)) == input ? weights[k] : 0;
    return sum;
  }

  const PlaneAxis& axis;
  int64_t begin;
  int64_t end;
  T left;
  T weights[4];
  static constexpr T divisor = 1;
};

/// A triangle, a cubic or Lanczos's window, by its radius, which widens when it shrinks an image.
template <class T>
struct SmoothingFilter {
  SmoothingFilter(const PlaneArguments& arguments, const PlaneAxis& axis, int64_t output)
      : radius(arguments.radius),
        width(greater<T>(static_cast<T>(axis.step), 1)),
        centre(static_cast<T>(axis.step) * (static_cast<T>(output) + T{0.5})) {
    begin = index_at(axis, centre - radius * width + T{0.5});
    end = index_at(axis, centre + radius * width - T{0.5}) + 1;
    for (int64_t input = begin; input < end; ++input) divisor += weight(input);
    if (divisor == 0) divisor = 1;
  }

  T weight(int64_t input) const {
    const T distance = std::abs((static_cast<T>(input) + T{0.5} - centre) / width);
    if (distance >= radius) return 0;
    if (radius < 3) return radius == 1 ? 1 - distance : cubic<T>(distance, -0.5);
    const T angle = static_cast<T>(std::numbers::pi) * distance;
    return angle == 0 ? 1 : std::sin(angle) / angle * (std::sin(angle / 3) / (angle / 3));
  }

  int radius;
  T width;
  T centre;
  int64_t begin;
  int64_t end;
  T divisor = 0;
};

/// The source's elements along one axis that go into a coordinate of the target.
template <class T, class Filter, bool kIsTransposed>
struct Terms {
  Terms(const PlaneArguments& arguments, const PlaneAxis& axis, int64_t output)
      : is_identity(axis.is_identity), filter(arguments, axis, output) {
    begin = is_identity ? output : filter.begin;
    end = is_identity ? output + 1 : filter.end;
  }

  T weight(int64_t input) const { return is_identity ? 1 : filter.weight(input); }
  T divisor() const { return is_identity ? 1 : filter.divisor; }

  bool is_identity;
  Filter filter;
  int64_t begin;
  int64_t end;
};

/// A gradient gathers from the outputs that read its input, which needs no atomics and so repeats exactly.
template <class T, class Filter>
struct Terms<T, Filter, true> {
  Terms(const PlaneArguments& arguments, const PlaneAxis& axis, int64_t input)
      : arguments(arguments), axis(axis), input(input), begin(input), end(input + 1) {
    if (axis.is_identity) return;
    const int64_t outputs = axis.outputs.value;
    // Any guess would do, and this one is seldom more than a filter's width out.
    begin = lesser(static_cast<int64_t>(static_cast<float>(input) *
                                        (static_cast<float>(outputs) / static_cast<float>(axis.inputs))),
                   outputs);
    while (begin > 0 && Filter(arguments, axis, begin - 1).end > input) --begin;
    while (begin < outputs && Filter(arguments, axis, begin).end <= input) ++begin;
    end = begin;
    while (end < outputs && Filter(arguments, axis, end).begin <= input) ++end;
  }

  T weight(int64_t output) const {
    if (axis.is_identity) return 1;
    const Filter filter(arguments, axis, output);
    return filter.weight(input) / filter.divisor;
  }
  static T divisor() { return 1; }

  const PlaneArguments& arguments;
  const PlaneAxis& axis;
  int64_t input;
  int64_t begin;
  int64_t end;
};

template <class Element, template <class> class Filter, bool kIsTransposed>
__global__ void filter_planes(const __grid_constant__ PlaneArguments arguments) {
  using T = Compute<Element>;
  using Axis = Terms<T, Filter<T>, kIsTransposed>;
  const PlaneAxis* axes = arguments.axes;
  for (int64_t i = grid_index(); i < arguments.count; i += grid_size()) {
    const PlanePlace place(arguments, i);
    const Axis depth(arguments, axes[0], place.coordinates[0]);
    const Axis height(arguments, axes[1], place.coordinates[1]);
    const Axis width(arguments, axes[2], place.coordinates[2]);
    const Element* plane = static_cast<const Element*>(arguments.source) + place.source_offset;
    T total = 0;
    for (int64_t z = depth.begin; z < depth.end; ++z) {
      T sheet = 0;
      for (int64_t y = height.begin; y < height.end; ++y) {
        const Element* row = plane + z * axes[0].source_stride + y * axes[1].source_stride;
        T line = 0;
        for (int64_t x = width.begin; x < width.end; ++x)
          line += width.weight(x) * widen(row[x * axes[2].source_stride]);
        sheet += height.weight(y) * line;
      }
      total += depth.weight(z) * sheet;
    }
    const T divisor = depth.divisor() * height.divisor() * width.divisor() * static_cast<T>(arguments.divisor);
    static_cast<Element*>(arguments.target)[i] = convert<Element>(total / divisor);
  }
}

/// The first of equals wins, and the last NaN. A window that holds only padding has the index -1.
template <class Element>
__global__ void max_pool(const __grid_constant__ PlaneArguments arguments) {
  using T = Compute<Element>;
  const PlaneAxis* axes = arguments.axes;
  for (int64_t i = grid_index(); i < arguments.count; i += grid_size()) {
    const PlanePlace place(arguments, i);
    const BoxFilter<float> depth(arguments, axes[0], place.coordinates[0]);
    const BoxFilter<float> height(arguments, axes[1], place.coordinates[1]);
    const BoxFilter<float> width(arguments, axes[2], place.coordinates[2]);
    const Element* plane = static_cast<const Element*>(arguments.source) + place.source_offset;
    T best = lowest<T>();
    int64_t best_index = -1;
    for (int64_t z = depth.begin; z < depth.end; z += axes[0].dilation) {
      for (int64_t y = height.begin; y < height.end; y += axes[1].dilation) {
        const Element* row = plane + z * axes[0].source_stride + y * axes[1].source_stride;
        const int64_t row_index = (z * axes[1].inputs + y) * axes[2].inputs;
        for (int64_t x = width.begin; x < width.end; x += axes[2].dilation) {
          const T value = widen(row[x * axes[2].source_stride]);
          if (value > best || std::isnan(value) || best_index < 0) {
            best = value;
            best_index = row_index + x;
          }
        }
      }
    }
    static_cast<Element*>(arguments.target)[i] = convert<Element>(best);
    if (arguments.indices != nullptr) arguments.indices[i] = best_index;
  }
}

}  // namespace rush::cuda
