#include "rush/cpu/gemm.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "rush/cpu/convert.h"
#include "rush/cpu/parallel.h"

namespace rush::cpu {
namespace {

enum class Order : uint8_t { Rows, Columns, Scattered, Backwards, RowRepeated, ColumnRepeated };

/// A batch of matrices of small integers, whose products are exact. It starts one byte past an aligned address.
class Matrices {
 public:
  Matrices(DType dtype, int64_t batches, int64_t rows, int64_t columns, Order order, std::mt19937& random)
      : dtype_(dtype) {
    const int64_t strides[][2] = {{columns + 1, 1}, {1, rows}, {3 * columns, 2}, {-columns, -1}, {0, 1}, {1, 0}};
    row_stride_ = strides[static_cast<int>(order)][0];
    column_stride_ = strides[static_cast<int>(order)][1];
    batch_stride_ = rows * std::abs(row_stride_) + columns * std::abs(column_stride_);
    origin_ = order == Order::Backwards ? rows * columns : 0;
    std::vector<double> values(batches * batch_stride_ + 1);
    for (double& value : values) value = static_cast<int>(random() % 5) - 2;
    bytes_.resize(1 + values.size() * itemsize(dtype));
    assign(values);
  }

  template <class Matrix>
  Matrix as() {
    return {bytes_.data() + 1 + origin_ * itemsize(dtype_), row_stride_, column_stride_, batch_stride_};
  }
  int64_t index(int64_t batch, int64_t row, int64_t column) const {
    return origin_ + batch * batch_stride_ + row * row_stride_ + column * column_stride_;
  }

  std::vector<double> values() const {
    std::vector<double> values(size());
    convert(values.data(), DType::Float64, bytes_.data() + 1, dtype_, size());
    return values;
  }
  void assign(const std::vector<double>& values) {
    convert(bytes_.data() + 1, dtype_, values.data(), DType::Float64, size());
  }

 private:
  int64_t size() const { return static_cast<int64_t>(bytes_.size() - 1) / itemsize(dtype_); }

  DType dtype_;
  int64_t row_stride_;
  int64_t column_stride_;
  int64_t batch_stride_;
  int64_t origin_;
  std::vector<char> bytes_;
};

/// Multiplies random matrices of the product's sizes, in random layouts. The gaps in c must keep their values.
void expect_exact(Gemm product, std::mt19937& random) {
  const DType result_dtype = product.wide_result ? compute_dtype(product.dtype) : product.dtype;
  const auto order = [&](unsigned choices) { return static_cast<Order>(random() % (random() % 2 == 0 ? 2 : choices)); };
  Matrices a(product.dtype, product.batches, product.m, product.k, order(6), random);
  Matrices b(product.dtype, product.batches, product.k, product.n, order(6), random);
  Matrices c(result_dtype, product.batches, product.m, product.n, order(4), random);
  Matrices other(result_dtype, product.batches, product.m, product.n, static_cast<Order>(random() % 6), random);
  Matrices& addend = random() % 4 == 0 ? c : other;
  product.a = a.as<InputMatrix>();
  product.b = b.as<InputMatrix>();
  product.c = c.as<OutputMatrix>();
  const bool has_addend = random() % 4 != 0;
  if (has_addend) product.addend = addend.as<InputMatrix>();

  const std::vector<double> left = a.values();
  const std::vector<double> right = b.values();
  const std::vector<double> added = addend.values();
  std::vector<double> exact = c.values();
  for (int64_t batch = 0; batch < product.batches; ++batch) {
    for (int64_t i = 0; i < product.m; ++i) {
      for (int64_t j = 0; j < product.n; ++j) {
        double sum = 0;
        for (int64_t p = 0; p < product.k; ++p) sum += left[a.index(batch, i, p)] * right[b.index(batch, p, j)];
        sum = product.alpha * sum + (has_addend ? product.beta * added[addend.index(batch, i, j)] : 0);
        exact[c.index(batch, i, j)] = product.activation == Activation::Relu ? std::fmax(sum, 0) : sum;
      }
    }
  }
  Matrices rounded = c;
  rounded.assign(exact);

  gemm(product);
  ASSERT_TRUE(c.values() == rounded.values())
      << traits(product.dtype).name << ' ' << product.batches << " of " << product.m << 'x' << product.k << 'x'
      << product.n << ", strides " << product.a.column_stride << ' ' << product.b.column_stride << ' '
      << product.c.column_stride << ' ' << product.addend.column_stride;
}

std::vector<float> noise(int64_t count) {
  std::mt19937 random(count);
  std::vector<float> values(count);
  for (float& value : values) value = std::uniform_real_distribution<float>()(random);
  return values;
}

std::vector<float> multiply(const std::vector<float>& a, const std::vector<float>& b, int64_t m, int64_t k, int64_t n,
                            bool b_by_columns) {
  std::vector<float> c(m * n, NAN);
  const InputMatrix right = b_by_columns ? InputMatrix{b.data(), 1, k} : InputMatrix{b.data(), n, 1};
  gemm({DType::Float32, m, n, k, {a.data(), k, 1}, right, {c.data(), n, 1}});
  return c;
}

TEST(Gemm, IsExactForAnyShapeLayoutAndEpilogue) {
  std::mt19937 random(1);
  const auto size = [&] {
    const unsigned limits[] = {2, 5, 9, 35, 70, 300, 1000};
    return static_cast<int64_t>(random() % limits[random() % 7] + (random() % 20 == 0 ? 0 : 1));
  };
  const DType dtypes[] = {DType::Float32, DType::Float64, DType::Float16, DType::BFloat16};
  for (int trial = 0; trial < 3000 && !HasFailure(); ++trial) {
    Gemm product{.dtype = dtypes[trial % 4], .m = size(), .n = size(), .k = size()};
    product.batches = random() % 4 == 0 ? 3 : 1;
    if (product.batches * product.m * product.n * (product.k + 20) > 3'000'000) continue;
    product.alpha = random() % 2 == 0 ? 1 : -0.5;
    product.beta = static_cast<double>(random() % 3);
    product.activation = random() % 4 == 0 ? Activation::Relu : Activation::None;
    product.wide_result = random() % 4 == 0;
    expect_exact(product, random);
  }
}

TEST(Gemm, IsExactAcrossBlocksAndSlices) {
  std::mt19937 random(2);
  const int64_t shapes[][3] = {{1600, 20, 17}, {50, 600, 1100}, {1, 40000, 1},
                               {3, 33000, 6},  {35, 17000, 7},  {2, 9, 9000}};
  for (const auto& [m, k, n] : shapes) {
    for (int trial = 0; trial < 8; ++trial) {
      const DType dtype = trial % 2 == 0 ? DType::Float32 : DType::BFloat16;
      expect_exact({.dtype = dtype, .m = m, .n = n, .k = k, .alpha = 2, .batches = trial / 6 + 1}, random);
    }
  }
}

TEST(Gemm, GivesTheSameBitsAtAnyThreadCount) {
  const int threads = thread_count();
  const int64_t shapes[][3] = {{1, 900, 701}, {7, 500, 303}, {130, 500, 77}, {1, 200000, 1}, {40, 13000, 20}};
  for (const auto& [m, k, n] : shapes) {
    const std::vector<float> a = noise(m * k);
    const std::vector<float> b = noise(k * n + 1);
    for (const bool b_by_columns : {false, true}) {
      set_thread_count(1);
      const std::vector<float> alone = multiply(a, b, m, k, n, b_by_columns);
      for (const int count : {2, 3, 7}) {
        set_thread_count(count);
        EXPECT_TRUE(multiply(a, b, m, k, n, b_by_columns) == alone) << m << 'x' << k << 'x' << n << " on " << count;
      }
    }
  }
  set_thread_count(threads);
}

TEST(Gemm, KeepsItsAccuracyOverALongDepth) {
  constexpr int64_t kDepth = 2'000'000;
  const std::vector<float> values = noise(2 * kDepth);
  for (const bool b_by_columns : {false, true}) {
    double exact = 0;
    for (int64_t p = 0; p < kDepth; ++p) exact += double{values[p]} * values[b_by_columns ? p : 2 * p];
    EXPECT_NEAR(multiply(values, values, 2, kDepth, 2, b_by_columns)[0], exact, 1e-6 * exact);
  }
}

TEST(Gemm, IgnoresNaNInTheAddendWhenBetaIsZero) {
  for (const int64_t size : {2, 50}) {
    const std::vector<float> ones(size * size, 1);
    std::vector<float> c(size * size, NAN);
    const InputMatrix square{ones.data(), size, 1};
    gemm({DType::Float32, size, size, size, square, square, {c.data(), size, 1}, {c.data(), size, 1}, 1, 0});
    EXPECT_TRUE(c == std::vector<float>(size * size, static_cast<float>(size)));
  }
}

TEST(Gemm, TakesBFromAPanelSource) {
  constexpr int64_t kRows = 41;
  constexpr int64_t kDepth = 700;
  constexpr int64_t kColumns = 333;
  const std::vector<float> a = noise(kRows * kDepth);
  const std::vector<float> b = noise(kDepth * kColumns);
  const auto fill = [&](const Panel& panel) {
    for (int64_t i = 0; i < panel.rows; ++i) {
      std::memcpy(static_cast<float*>(panel.data) + i * panel.width,
                  &b[(panel.first_row + i) * kColumns + panel.first_column], panel.columns * sizeof(float));
    }
  };
  const PanelSource source = fill;
  std::vector<float> c(kRows * kColumns);
  Gemm product{DType::Float32, kRows, kColumns, kDepth, {a.data(), kDepth, 1}, {}, {c.data(), kColumns, 1}};
  product.b_source = &source;
  gemm(product);
  EXPECT_TRUE(c == multiply(a, b, kRows, kDepth, kColumns, false));
}

}  // namespace
}  // namespace rush::cpu
