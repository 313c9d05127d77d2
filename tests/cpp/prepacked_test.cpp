#include "rush/cpu/prepacked.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "rush/api/copies.h"
#include "rush/api/views.h"
#include "rush/cpu/parallel.h"

namespace rush::cpu {
namespace {

/// Small integers, whose products and sums are exact.
Tensor integers(IntSpan sizes, std::mt19937& random) {
  const Tensor tensor = Tensor::allocate(sizes, DType::Float32);
  auto* values = tensor.mutable_data<float>();
  for (int64_t i = 0; i < tensor.numel(); ++i) values[i] = static_cast<float>(static_cast<int>(random() % 5) - 2);
  return tensor;
}

/// In the order of memory.
std::vector<float> values_of(const Tensor& tensor) {
  const Tensor wide = to(tensor, DType::Float32);
  return {wide.data<float>(), wide.data<float>() + wide.numel()};
}

/// An epilogue that gives another result unless it meets each finished element exactly once.
auto doubling_plus_one(const Tensor& out, int64_t width) {
  return [data = out.mutable_data<float>(), width](int64_t row, int64_t rows, int64_t column, int64_t columns) {
    for (int64_t i = row; i < row + rows; ++i) {
      for (int64_t j = column; j < column + columns; ++j) data[i * width + j] = 2 * data[i * width + j] + 1;
    }
  };
}

TEST(PackedMatrix, IsExactAndTellsTheEpilogueOfEachElementOnce) {
  std::mt19937 random(1);
  const int64_t shapes[][3] = {{1, 1, 1},     {5, 9, 7},      {128, 770, 333}, {700, 40, 64},
                               {7, 1600, 90}, {49, 64, 1100}, {1700, 12, 17}};
  for (const auto& [m, k, n] : shapes) {
    const bool is_turned = random() % 2 == 0;
    const Tensor a = is_turned ? t(integers({k, m}, random)) : integers({m, k}, random);
    const Tensor b = is_turned ? integers({k, n}, random) : t(integers({n, k}, random));
    const Tensor bias = integers({n}, random);
    const Tensor exact = Tensor::allocate({m, n}, DType::Float32);
    const auto* left = a.data<float>();
    const auto* right = b.data<float>();
    const IntSpan from = a.strides();
    const IntSpan by = b.strides();
    for (int64_t index = 0; index < m * n; ++index) {
      float sum = bias.data<float>()[index % n];
      for (int64_t p = 0; p < k; ++p)
        sum += left[index / n * from[0] + p * from[1]] * right[p * by[0] + index % n * by[1]];
      exact.mutable_data<float>()[index] = sum;
    }
    for (const DType dtype : {DType::Float64, DType::BFloat16, DType::Float16}) {
      const Tensor out = Tensor::allocate({m, n}, dtype);
      PackedMatrix(to(b, dtype)).multiply(to(a, dtype), to(bias, dtype), out);
      EXPECT_TRUE(values_of(out) == values_of(to(exact, dtype))) << m << 'x' << k << 'x' << n << traits(dtype).name;
    }
    const Tensor out = Tensor::allocate({m, n}, DType::Float32);
    const auto change = doubling_plus_one(out, n);
    const Epilogue epilogue = change;
    PackedMatrix(b).multiply(a, bias, out, &epilogue);
    doubling_plus_one(exact, n)(0, m, 0, n);
    EXPECT_TRUE(values_of(out) == values_of(exact)) << m << 'x' << k << 'x' << n;
  }
}

TEST(PackedMatrix, RefusesAFactorOfAnotherShape) {
  std::mt19937 random(2);
  const PackedMatrix packed(integers({8, 8}, random));
  EXPECT_ANY_THROW(packed.multiply(integers({4, 9}, random), {}, integers({4, 8}, random)));
  EXPECT_ANY_THROW(packed.multiply(integers({4, 8}, random), {}, integers({3, 8}, random)));
}

struct Shape {
  int64_t images, inputs, height, width, outputs, taps, stride, padding, dilation, groups;

  int64_t positions(int64_t size) const { return (size + 2 * padding - (taps - 1) * dilation - 1) / stride + 1; }
  Tensor output() const {
    const Dims sizes{images, outputs, positions(height), positions(width)};
    return Tensor::allocate(Layout::packed(sizes, MemoryFormat::ChannelsLast), DType::Float32);
  }
  PackedConvolution pack(const Tensor& input, const Tensor& weight, const Tensor& bias) const {
    return {weight, bias, input.sizes(), {stride}, {padding}, {dilation}, groups};
  }
};

Tensor plain_convolution(const Shape& s, const Tensor& input, const Tensor& weight, const Tensor& bias) {
  const Tensor out = s.output();
  auto* result = out.mutable_data<float>();
  const auto* pixels = input.data<float>();
  const auto* weights = weight.data<float>();
  const int64_t depth = s.inputs / s.groups;
  const int64_t across = out.size(3);
  const int64_t down = out.size(2);
  for (int64_t index = 0; index < out.numel(); ++index) {
    const int64_t output = index % s.outputs;
    const int64_t pixel = index / s.outputs;
    const int64_t plane = pixel / across / down * s.inputs + output / (s.outputs / s.groups) * depth;
    float sum = bias.data<float>()[output];
    for (int64_t tap = 0; tap < s.taps * s.taps; ++tap) {
      const int64_t y = pixel / across % down * s.stride + tap / s.taps * s.dilation - s.padding;
      const int64_t x = pixel % across * s.stride + tap % s.taps * s.dilation - s.padding;
      if (y < 0 || y >= s.height || x < 0 || x >= s.width) continue;
      for (int64_t c = 0; c < depth; ++c) {
        sum +=
            pixels[((plane + c) * s.height + y) * s.width + x] * weights[(output * depth + c) * s.taps * s.taps + tap];
      }
    }
    result[index] = sum;
  }
  return out;
}

constexpr Shape kShapes[] = {
    {1, 3, 45, 38, 24, 7, 2, 3, 1, 1},   {5, 3, 32, 32, 16, 4, 4, 0, 1, 1}, {2, 1, 9, 30, 9, 3, 1, 4, 1, 1},
    {1, 32, 21, 26, 48, 3, 1, 1, 1, 1},  {1, 80, 7, 7, 144, 3, 1, 1, 1, 1}, {7, 16, 6, 8, 16, 3, 1, 0, 1, 1},
    {1, 16, 2, 150, 80, 3, 1, 2, 1, 1},  {2, 50, 14, 9, 70, 3, 2, 1, 1, 1}, {1, 130, 5, 5, 33, 3, 1, 2, 2, 1},
    {3, 40, 11, 10, 100, 1, 1, 0, 1, 1}, {2, 64, 9, 9, 32, 1, 2, 0, 1, 1},  {2, 12, 8, 9, 27, 3, 1, 1, 1, 3},
    {2, 43, 13, 17, 43, 3, 1, 1, 1, 43}, {1, 16, 9, 4, 16, 5, 2, 2, 1, 16}, {1, 24, 40, 30, 24, 3, 2, 1, 1, 24},
    {3, 16, 1, 1, 16, 1, 1, 0, 1, 2},
};

TEST(PackedConvolution, IsExactAndTellsTheEpilogueOfEachElementOnce) {
  std::mt19937 random(3);
  for (const Shape& s : kShapes) {
    const Tensor input = integers({s.images, s.inputs, s.height, s.width}, random);
    const Tensor weight = integers({s.outputs, s.inputs / s.groups, s.taps, s.taps}, random);
    const Tensor bias = integers({s.outputs}, random);
    const Tensor exact = plain_convolution(s, input, weight, bias);
    doubling_plus_one(exact, s.outputs)(0, exact.numel() / s.outputs, 0, s.outputs);
    const PackedConvolution packed = s.pack(input, weight, bias);
    for (const MemoryFormat format : {MemoryFormat::Contiguous, MemoryFormat::ChannelsLast}) {
      const Tensor out = s.output();
      const auto change = doubling_plus_one(out, s.outputs);
      const Epilogue epilogue = change;
      packed.run(contiguous(input, format), out, &epilogue);
      EXPECT_TRUE(values_of(out) == values_of(exact)) << "shape " << &s - kShapes;
    }
  }
}

TEST(PackedConvolution, TakesOtherSizesThanItWasBuiltFor) {
  std::mt19937 random(4);
  for (const Shape& built : kShapes) {
    const Tensor weight = integers({built.outputs, built.inputs / built.groups, built.taps, built.taps}, random);
    const Tensor bias = integers({built.outputs}, random);
    const auto packed =
        built.pack(integers({built.images, built.inputs, built.height, built.width}, random), weight, bias);
    Shape s = built;
    s.images = 2;
    s.height = s.taps;
    s.width = s.taps + 4;
    const Tensor input = integers({s.images, s.inputs, s.height, s.width}, random);
    const Tensor out = s.output();
    packed.run(input, out);
    EXPECT_TRUE(values_of(out) == values_of(plain_convolution(s, input, weight, bias))) << "shape " << &built - kShapes;
    EXPECT_ANY_THROW(packed.run(input, built.output()));
  }
}

TEST(PackedConvolution, KeepsAnInfinityThatWinogradWouldTurnIntoNaN) {
  std::mt19937 random(5);
  const Shape s{2, 16, 9, 10, 32, 3, 1, 1, 1, 1};
  const Tensor input = integers({s.images, s.inputs, s.height, s.width}, random);
  const Tensor weight = integers({s.outputs, s.inputs, 3, 3}, random);
  const Tensor bias = integers({s.outputs}, random);
  input.mutable_data<float>()[input.numel() - 35] = INFINITY;
  const Tensor out = s.output();
  s.pack(input, weight, bias).run(input, out);
  const std::vector<float> exact = values_of(plain_convolution(s, input, weight, bias));
  int64_t infinities = 0;
  for (int64_t i = 0; i < out.numel(); ++i) {
    const float value = out.data<float>()[i];
    ASSERT_TRUE(value == exact[i] || (std::isnan(value) && std::isnan(exact[i]))) << i;
    infinities += std::isinf(value) ? 1 : 0;
  }
  EXPECT_GT(infinities, 100);
}

TEST(PackedConvolution, GivesTheSameBitsAtAnyThreadCount) {
  std::mt19937 random(6);
  const auto noise = [&](IntSpan sizes) {
    const Tensor tensor = Tensor::allocate(sizes, DType::Float32);
    for (int64_t i = 0; i < tensor.numel(); ++i)
      tensor.mutable_data<float>()[i] = std::normal_distribution<float>()(random);
    return tensor;
  };
  const int threads = thread_count();
  for (const Shape& s : kShapes) {
    const Tensor input = noise({s.images, s.inputs, s.height, s.width});
    const auto packed = s.pack(input, noise({s.outputs, s.inputs / s.groups, s.taps, s.taps}), {});
    const auto run_on = [&](int count) {
      set_thread_count(count);
      const Tensor out = s.output();
      packed.run(input, out);
      return values_of(out);
    };
    const std::vector<float> alone = run_on(1);
    for (const int count : {2, 5}) EXPECT_TRUE(run_on(count) == alone) << "shape " << &s - kShapes << " on " << count;
  }
  set_thread_count(threads);
}

}  // namespace
}  // namespace rush::cpu
