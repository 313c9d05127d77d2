#include "rush/cpu/other_products.h"

namespace rush::cpu::RUSH_ISA {
namespace {

/// T is unsigned, so that it wraps. Loops of a fixed length are the ones that the compiler turns into vector code.
template <class T>
struct Wrapping {
  static constexpr int64_t kBlock = 2 * RUSH_VECTOR_BYTES / sizeof(T);

  static T multiply(T a, T b) { return static_cast<T>(1U * a * b); }

  static T dot(const InputMatrix& a, const InputMatrix& b, int64_t a_start, int64_t b_start, int64_t count) {
    T sums[kBlock] = {};
    int64_t p = 0;
    for (; a.column_stride == 1 && b.row_stride == 1 && p + kBlock <= count; p += kBlock) {
      for (int64_t i = 0; i < kBlock; ++i)
        sums[i] += multiply(read_element<T>(a.data, a_start + p + i), read_element<T>(b.data, b_start + p + i));
    }
    T total = 0;
    for (const T sum : sums) total += sum;
    for (; p < count; ++p) {
      total += multiply(read_element<T>(a.data, a_start + p * a.column_stride),
                        read_element<T>(b.data, b_start + p * b.row_stride));
    }
    return total;
  }

  static void multiply_piece(const Gemm& product, int64_t batch, int64_t row, int64_t begin, int64_t end) {
    const InputMatrix a = product.a;
    const InputMatrix b = product.b;
    const OutputMatrix c = product.c;
    const int64_t a_start = batch * a.batch_stride + row * a.row_stride;
    const int64_t c_start = batch * c.batch_stride + row * c.row_stride;
    for (; b.column_stride == 1 && begin + kBlock <= end; begin += kBlock) {
      T sums[kBlock] = {};
      for (int64_t p = 0; p < product.k; ++p) {
        const T factor = read_element<T>(a.data, a_start + p * a.column_stride);
        const int64_t first = batch * b.batch_stride + p * b.row_stride + begin;
        for (int64_t i = 0; i < kBlock; ++i) sums[i] += multiply(factor, read_element<T>(b.data, first + i));
      }
      for (int64_t i = 0; i < kBlock; ++i) write_element(c.data, c_start + (begin + i) * c.column_stride, sums[i]);
    }
    for (; begin < end; ++begin) {
      write_element(c.data, c_start + begin * c.column_stride,
                    dot(a, b, a_start, batch * b.batch_stride + begin * b.column_stride, product.k));
    }
  }
};

}  // namespace

IntegerPiece integer_piece(int64_t itemsize) {
  switch (itemsize) {
    case 1: return Wrapping<uint8_t>::multiply_piece;
    case 2: return Wrapping<uint16_t>::multiply_piece;
    case 4: return Wrapping<uint32_t>::multiply_piece;
    default: return Wrapping<uint64_t>::multiply_piece;
  }
}

}  // namespace rush::cpu::RUSH_ISA
