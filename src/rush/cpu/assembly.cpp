// Kernels that move elements to other places.

#include "rush/impl/assembly.h"

#include <algorithm>
#include <cstring>

#include "rush/core/dtype_switch.h"
#include "rush/cpu/convert.h"
#include "rush/cpu/parallel.h"
#include "rush/cpu/strided_loop.h"
#include "rush/impl/views.h"

namespace rush::cpu {
namespace {

// cat() fills its result a tile at a time, so that narrow inputs write to lines that are still in the first-level
// cache.
constexpr int64_t kTileBytes = 16384;
constexpr int64_t kTilesPerGrain = 16;
// From here on the call to convert(), which knows when memcpy() is slow, costs nothing to speak of.
constexpr int64_t kWideRowBytes = 2048;

/// An input of cat() that is packed as the result is. Seen as a matrix of bytes, the result has it as some columns.
struct Columns {
  const char* data;
  int64_t begin;
  int64_t end;
};

void copy_rows(char* target, int64_t target_stride, const char* source, int64_t source_stride, int64_t rows,
               int64_t width) {
  const auto copy = [=](auto bytes) {
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(target + row * target_stride, source + row * source_stride, bytes);
    }
  };
  if (width >= kWideRowBytes) {
    for (int64_t row = 0; row < rows; ++row) {
      convert(target + row * target_stride, DType::UInt8, source + row * source_stride, DType::UInt8, width);
    }
    return;
  }
  switch (width) {
    case 1: return copy(std::integral_constant<size_t, 1>());
    case 2: return copy(std::integral_constant<size_t, 2>());
    case 4: return copy(std::integral_constant<size_t, 4>());
    case 8: return copy(std::integral_constant<size_t, 8>());
    case 16: return copy(std::integral_constant<size_t, 16>());
    default: return copy(static_cast<size_t>(width));
  }
}

void copy_columns(char* target, int64_t rows, int64_t width, Span<Columns> inputs) {
  const auto copy_tile = [&](int64_t top, int64_t height, int64_t left, int64_t right) {
    const Columns* input =
        std::partition_point(inputs.begin(), inputs.end(), [&](const Columns& columns) { return columns.end <= left; });
    for (; input != inputs.end() && input->begin < right; ++input) {
      const int64_t stride = input->end - input->begin;
      const int64_t begin = std::max(input->begin, left);
      copy_rows(target + top * width + begin, width, input->data + top * stride + (begin - input->begin), stride,
                height, std::min(input->end, right) - begin);
    }
  };
  if (rows * width <= kTileBytes) return copy_tile(0, rows, 0, width);
  if (width <= kTileBytes) {
    const int64_t height = kTileBytes / width;
    return parallel_for(rows, height * kTilesPerGrain, [&](int64_t begin, int64_t end) {
      for (int64_t top = begin; top < end; top += height) copy_tile(top, std::min(height, end - top), 0, width);
    });
  }
  parallel_for(rows * width, kTileBytes * kTilesPerGrain, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin / width; row * width < end; ++row) {
      copy_tile(row, 1, std::max<int64_t>(begin - row * width, 0), std::min(end - row * width, width));
    }
  });
}

/// Copies `input` to the part of `out` that starts at `target`.
void copy_strided(char* target, const Tensor& out, const Tensor& input) {
  StridedLoop loop(input.sizes());
  loop.add(target, out.strides(), out.itemsize());
  loop.add_values(input);
  loop.copy(out.dtype(), input.dtype());
}

/// True if the inputs follow one another in a small result, each as the one block that it already is.
bool is_small_and_end_to_end(TensorSpan tensors, int64_t dim, const Tensor& out) {
  if (dim != 0 || out.numel() * out.itemsize() > kWideRowBytes || !out.is_contiguous()) return false;
  return std::all_of(tensors.begin(), tensors.end(),
                     [&](const Tensor& input) { return input.is_contiguous() && input.dtype() == out.dtype(); });
}

/// Keeps the elements whose column minus row is at least `lowest` and less than `limit`, and zeroes the rest.
void keep_band(const Tensor& self, int64_t lowest, int64_t limit, const Tensor& out) {
  const int64_t height = self.size(-2);
  const int64_t width = self.size(-1);
  const int64_t item = self.itemsize();
  const char* source = self.data<char>();
  char* target = out.mutable_data<char>();
  parallel_for(self.numel() / width, grain_for(width), [&](int64_t first, int64_t last) {
    for (int64_t i = first, row = first % height; i < last; ++i, row = row + 1 < height ? row + 1 : 0) {
      const int64_t begin = std::clamp<int64_t>(row + lowest, 0, width) * item;
      const int64_t end = std::clamp<int64_t>(row + limit, 0, width) * item;
      const int64_t offset = i * width * item;
      if (begin > 0) std::memset(target + offset, 0, begin);
      std::memcpy(target + offset + begin, source + offset + begin, end - begin);
      if (end < width * item) std::memset(target + offset + end, 0, width * item - end);
    }
  });
}

int64_t clamp_diagonal(const Tensor& self, int64_t diagonal) {
  return std::clamp(diagonal, -self.size(-2), self.size(-1));
}

}  // namespace

void cat_kernel(TensorSpan tensors, int64_t dim, const Tensor& out) {
  dim = wrap_dim(dim, out.dim());
  char* target = out.mutable_data<char>();
  if (is_small_and_end_to_end(tensors, dim, out)) {
    for (const Tensor& input : tensors) {
      if (input.numel() > 0) target = std::copy_n(input.data<char>(), input.numel() * input.itemsize(), target);
    }
    return;
  }
  const MemoryFormat format = out.is_contiguous() ? MemoryFormat::Contiguous : out.layout().suggested_format();
  // Sizes of 1 can make a channels-last result contiguous too, and then its strides are not those of a contiguous one.
  int64_t inner = out.strides()[dim];
  if (format == MemoryFormat::Contiguous) inner = checked_numel(out.sizes().drop_first(dim + 1));
  const int64_t step = inner * out.itemsize();
  SmallVector<Columns, 8> packed;
  int64_t width = 0;
  for (const Tensor& input : tensors) {
    if (input.numel() == 0) continue;
    const int64_t begin = std::exchange(width, width + input.sizes()[dim] * step);
    const bool is_packed = format == MemoryFormat::Contiguous ? input.is_contiguous() : input.is_contiguous(format);
    if (is_packed && input.dtype() == out.dtype()) {
      packed.push_back({input.data<char>(), begin, width});
    } else {
      copy_strided(target + begin, out, input);
    }
  }
  if (!packed.empty()) copy_columns(target, out.numel() * out.itemsize() / width, width, packed);
}

void tril_kernel(const Tensor& self, int64_t diagonal, const Tensor& out) {
  keep_band(self, -self.size(-2), clamp_diagonal(self, diagonal) + 1, out);
}

void triu_kernel(const Tensor& self, int64_t diagonal, const Tensor& out) {
  keep_band(self, clamp_diagonal(self, diagonal), self.size(-1), out);
}

void add_strided_kernel(const Tensor& values, int64_t length, IntSpan stride, int64_t offset, const Tensor& out) {
  char* target = out.mutable_data<char>();
  std::memset(target, 0, length * out.itemsize());
  if (values.numel() == 0) return;
  StridedLoop loop(values.sizes());
  loop.add(target + offset * out.itemsize(), stride, out.itemsize());
  loop.add_input(values);
  const int parts = values.is_complex() ? 2 : 1;
  switch_dtype<float, double>(real_dtype(values.dtype()), "_add_strided", [&]<class T>() {
    loop.for_each_in_order([&](char* const* data, const int64_t* strides, int64_t count) {
      for (int part = 0; part < parts; ++part) {
        for (int64_t i = 0; i < count; ++i) {
          reinterpret_cast<T*>(data[0] + i * strides[0])[part] += reinterpret_cast<T*>(data[1] + i * strides[1])[part];
        }
      }
    });
  });
}

}  // namespace rush::cpu
