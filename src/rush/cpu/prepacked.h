#pragma once

// Weights that are laid out once for the kernels, for graphs that multiply by them again and again.
// Both classes are safe to use from several threads, and give the same bits at any thread count.

#include <cstdint>
#include <memory>

#include "rush/core/tensor.h"
#include "rush/cpu/gemm.h"

namespace rush::cpu {

/// The right-hand factor of a matrix product. It copies the values, and keeps no hold on the tensor.
class PackedMatrix {
 public:
  /// Whether an m x k by k x n product is faster packed. With very few rows, gemm() reads the weight where it lies.
  static bool pays(int64_t m, int64_t n, int64_t k, DType dtype);

  /// `b` is k x n with any strides and no zero size, in a floating type. Half types stay in half precision.
  explicit PackedMatrix(const Tensor& b);

  /// out = a @ b + bias, where `a` is m x k with any strides, `bias` is undefined or n elements, and `out` is a
  /// contiguous tensor of m x n elements that overlaps neither. All have b's dtype.
  void multiply(const Tensor& a, const Tensor& bias, const Tensor& out, const Epilogue* epilogue = nullptr) const;

  int64_t nbytes() const;

 private:
  DType dtype_;
  int64_t k_;
  int64_t n_;
  std::shared_ptr<const Scratch<char>> panels_;
};

/// A convolution that is not transposed, with its weight and bias. It copies their values.
class PackedConvolution {
 public:
  /// The arguments are those of convolution(), and must be valid for it.
  static bool supports(const Tensor& weight, IntSpan input_sizes, IntSpan stride, IntSpan padding, IntSpan dilation,
                       int64_t groups);

  /// The bias may be undefined. `input_sizes` choose the method; run() takes other batch and spatial sizes too.
  PackedConvolution(const Tensor& weight, const Tensor& bias, IntSpan input_sizes, IntSpan stride, IntSpan padding,
                    IntSpan dilation, int64_t groups);

  /// `input` has any strides, and is read fastest if channels-last. `out` is channels-last and does not overlap it.
  /// The epilogue sees it as a matrix with a row for each image and position, and a column for each channel.
  void run(const Tensor& input, const Tensor& out, const Epilogue* epilogue = nullptr) const;

  int64_t nbytes() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace rush::cpu
