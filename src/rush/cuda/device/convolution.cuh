#pragma once

// Convolution by its definition, for what cuDNN does not take.

#include "rush/cuda/device/convolution.h"
#include "rush/cuda/device/reductions.cuh"

namespace rush::cuda {

/// An element of a volume.
struct Voxel {
  int64_t outer;
  int64_t channel;
  int64_t place[3];

  static Voxel at(const DirectConvolution::Volume& volume, int64_t index, bool has_channel = true) {
    Voxel voxel = {};
#pragma unroll
    for (int axis = 2; axis >= 0; --axis) {
      const int64_t rest = volume.sizes[axis].divide(index);
      voxel.place[axis] = index - rest * volume.sizes[axis].value;
      index = rest;
    }
    voxel.outer = has_channel ? volume.channels.divide(index) : index;
    if (has_channel) voxel.channel = index - voxel.outer * volume.channels.value;
    return voxel;
  }

  bool is_inside(const DirectConvolution::Volume& volume) const {
    bool inside = true;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) inside &= place[axis] >= 0 && place[axis] < volume.sizes[axis].value;
    return inside;
  }

  template <class T>
  Accumulator<T> load(const DirectConvolution::Volume& volume) const {
    int64_t index = outer * volume.channels.value + channel;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) index = index * volume.sizes[axis].value + place[axis];
    return widen(static_cast<const T*>(volume.data)[index]);
  }
};

/// The element of x that the element `tap` of w joins to the element `output` of y.
inline Voxel input_of(const DirectConvolution& pass, const Voxel& output, const Voxel& tap) {
  Voxel input = {output.outer, pass.outputs_per_group.divide(tap.outer) * pass.w.channels.value + tap.channel, {}};
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    input.place[axis] =
        output.place[axis] * pass.stride[axis].value + tap.place[axis] * pass.dilation[axis] - pass.padding[axis];
  }
  return input;
}

inline int64_t tap_count(const DirectConvolution& pass) {
  return pass.w.sizes[0].value * pass.w.sizes[1].value * pass.w.sizes[2].value;
}

template <class T>
__global__ void convolve(const __grid_constant__ DirectConvolution pass) {
  for (int64_t i = grid_index(); i < pass.count; i += grid_size()) {
    const Voxel output = Voxel::at(pass.y, i);
    Accumulator<T> sum = 0;
    for (int64_t t = 0; t < tap_count(pass); ++t) {
      Voxel tap = Voxel::at(pass.w, t, false);
      tap.outer = output.channel;
      Voxel input = input_of(pass, output, tap);
      if (!input.is_inside(pass.x)) continue;
      for (; tap.channel < pass.w.channels.value; ++tap.channel, ++input.channel)
        sum += input.load<T>(pass.x) * tap.load<T>(pass.w);
    }
    static_cast<T*>(pass.y.data)[i] = convert<T>(sum);
  }
}

template <class T>
__global__ void convolve_transposed(const __grid_constant__ DirectConvolution pass) {
  for (int64_t i = grid_index(); i < pass.count; i += grid_size()) {
    const Voxel input = Voxel::at(pass.x, i);
    const int64_t group = pass.w.channels.divide(input.channel);
    const int64_t outputs = pass.outputs_per_group.value;
    Accumulator<T> sum = 0;
    for (int64_t t = 0; t < tap_count(pass); ++t) {
      Voxel tap = Voxel::at(pass.w, t, false);
      tap.outer = group * outputs;
      tap.channel = input.channel - group * pass.w.channels.value;
      Voxel output = {input.outer, tap.outer, {}};
#pragma unroll
      for (int axis = 0; axis < 3; ++axis) {
        const int64_t start = input.place[axis] + pass.padding[axis] - tap.place[axis] * pass.dilation[axis];
        const int64_t place = start >= 0 ? pass.stride[axis].divide(start) : 0;
        output.place[axis] = place * pass.stride[axis].value == start ? place : -1;
      }
      if (!output.is_inside(pass.y)) continue;
      for (int64_t j = 0; j < outputs; ++j, ++tap.outer, ++output.channel)
        sum += output.load<T>(pass.y) * tap.load<T>(pass.w);
    }
    static_cast<T*>(pass.x.data)[i] = convert<T>(sum);
  }
}

/// An element of w sums over the images and positions of y.
template <class T>
struct FilterGradient : BasicReducer<T, Compute<T>, DirectConvolution> {
  static constexpr int kInputs = 0;

  FilterGradient(const DirectConvolution& pass, int64_t output)
      : FilterGradient::BasicReducer(pass, output), tap(Voxel::at(pass.w, output)) {}

  Compute<T> term(int64_t position) const {
    const DirectConvolution& pass = this->operands;
    Voxel result = Voxel::at(pass.y, position, false);
    result.channel = tap.outer;
    const Voxel input = input_of(pass, result, tap);
    return input.is_inside(pass.x) ? input.load<T>(pass.x) * result.load<T>(pass.y) : 0;
  }

  void finish(Compute<T> sum) const { static_cast<T*>(this->operands.w.data)[this->output] = convert<T>(sum); }

  Voxel tap;
};

}  // namespace rush::cuda
