#include "rush/cpu/other_products.h"

#include <algorithm>
#include <utility>

#include "rush/core/memory.h"
#include "rush/cpu/gemm_kernels.h"
#include "rush/cpu/parallel.h"

namespace rush::cpu {
namespace {

/// The same product, or its transpose, with no more rows than columns. Strides that are never used become 1.
Gemm with_few_rows(Gemm product) {
  if (product.m > product.n) {
    std::swap(product.m, product.n);
    product.a = std::exchange(product.b, product.a.transposed()).transposed();
    product.c = product.c.transposed();
  }
  if (product.k == 1) product.b.row_stride = 1;
  if (product.n == 1) product.b.column_stride = 1;
  return product;
}

/// Calls body(batch, row, first_column, end_column) on pieces of rows that cover a batch of matrices.
template <class Body>
void for_each_piece(int64_t batches, int64_t rows, int64_t columns, int64_t grain, const Body& body) {
  parallel_for(batches * rows * columns, grain, [&](int64_t begin, int64_t end) {
    int64_t column = begin % columns;
    int64_t row = begin / columns % rows;
    int64_t batch = begin / columns / rows;
    while (begin < end) {
      const int64_t count = std::min(columns - column, end - begin);
      body(batch, row, column, column + count);
      begin += count;
      column = 0;
      row = row + 1 < rows ? row + 1 : 0;
      batch += row == 0 ? 1 : 0;
    }
  });
}

// One real product, in which b is read where it lies, as a real matrix that is twice as deep or twice as wide. Each row
// of a becomes two. Against a deeper b they are (re, -im) and (im, re) in turn, and give the two parts of a result.
// Against a wider one they are the real and the imaginary parts, and each result is made of four sums.
template <class T>
void multiply_complex_rows(const Gemm& product) {
  const bool is_deeper = product.b.row_stride == 1 && (product.b.column_stride != 1 || product.n < product.k);
  const int64_t m = product.m;
  const int64_t depth = is_deeper ? 2 * product.k : product.k;
  const int64_t width = is_deeper ? product.n : 2 * product.n;
  const Scratch<T> rows(product.batches * 2 * m * depth);
  const Scratch<T> sums(product.batches * 2 * m * width);
  for_each_piece(product.batches, m, product.k, kGrain, [&](int64_t batch, int64_t row, int64_t begin, int64_t end) {
    const InputMatrix a = product.a;
    T* upper = rows.data() + 2 * (batch * m + row) * depth;
    T* lower = upper + depth;
    for (int64_t p = begin; p < end; ++p) {
      const int64_t index = 2 * (batch * a.batch_stride + row * a.row_stride + p * a.column_stride);
      const T real = read_element<T>(a.data, index);
      const T imaginary = read_element<T>(a.data, index + 1);
      if (is_deeper) {
        upper[2 * p] = lower[2 * p + 1] = real;
        upper[2 * p + 1] = -imaginary;
        lower[2 * p] = imaginary;
      } else {
        upper[p] = real;
        lower[p] = imaginary;
      }
    }
  });
  const InputMatrix& b = product.b;
  gemm({.dtype = real_dtype(product.dtype),
        .m = 2 * m,
        .n = width,
        .k = depth,
        .a = {rows.data(), depth, 1, 2 * m * depth},
        .b = {b.data, is_deeper ? 1 : 2 * b.row_stride, is_deeper ? 2 * b.column_stride : 1, 2 * b.batch_stride},
        .c = {sums.data(), width, 1, 2 * m * width},
        .batches = product.batches});
  for_each_piece(product.batches, m, product.n, kGrain, [&](int64_t batch, int64_t row, int64_t begin, int64_t end) {
    const OutputMatrix c = product.c;
    const T* upper = sums.data() + 2 * (batch * m + row) * width;
    const T* lower = upper + width;
    for (int64_t j = begin; j < end; ++j) {
      const int64_t index = 2 * (batch * c.batch_stride + row * c.row_stride + j * c.column_stride);
      write_element<T>(c.data, index, is_deeper ? upper[j] : upper[2 * j] - lower[2 * j + 1]);
      write_element<T>(c.data, index + 1, is_deeper ? lower[j] : upper[2 * j + 1] + lower[2 * j]);
    }
  });
}

/// Four real products, each of which sees every other number.
void multiply_complex_parts(const Gemm& product) {
  Gemm real = product;
  real.dtype = real_dtype(product.dtype);
  const auto part_of = [&]<class Pointer>(const StridedMatrix<Pointer>& matrix, int64_t part) {
    void* data = static_cast<char*>(const_cast<void*>(matrix.data)) + part * itemsize(real.dtype);
    return StridedMatrix<Pointer>{data, 2 * matrix.row_stride, 2 * matrix.column_stride, 2 * matrix.batch_stride};
  };
  for (const int64_t of_a : {0, 1}) {
    for (const int64_t of_b : {0, 1}) {
      real.a = part_of(product.a, of_a);
      real.b = part_of(product.b, of_b);
      real.c = part_of(product.c, of_a ^ of_b);
      if (of_a == 1) real.addend = {real.c.data, real.c.row_stride, real.c.column_stride, real.c.batch_stride};
      if (of_a == 1 && of_b == 1) real.alpha = -1;
      gemm(real);
    }
  }
}

}  // namespace

void multiply_complex(const Gemm& product) {
  const Gemm turned = with_few_rows(product);
  if (turned.k == 0 || (turned.b.row_stride != 1 && turned.b.column_stride != 1))
    return multiply_complex_parts(product);
  (product.dtype == DType::Complex64 ? multiply_complex_rows<float> : multiply_complex_rows<double>)(turned);
}

void multiply_integers(const Gemm& product) {
  // Only a few rows are worth turning, since a b with packed rows suits many.
  const Gemm turned = product.n < 8 ? with_few_rows(product) : product;
  const IntegerPiece multiply = RUSH_WITH_ACTIVE_ISA(integer_piece(itemsize(product.dtype)));
  for_each_piece(turned.batches, turned.m, turned.n, round_up(grain_for(turned.k), 256),
                 [&](auto... piece) { multiply(turned, piece...); });
}

}  // namespace rush::cpu
