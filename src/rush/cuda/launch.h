#pragma once

// Compiles and launches the kernels of cuda/device: see Note [Device code].

#include <concepts>
#include <initializer_list>

#include "rush/core/tensor.h"
#include "rush/cuda/context.h"
#include "rush/cuda/device/errors.h"
#include "rush/cuda/device/indexer.h"
#include "rush/cuda/device/philox.h"

namespace rush {
class Generator;
}

namespace rush::cuda {

/// The dtype's element type in device code.
const char* type_name(DType dtype);

struct TemplateArgument {
  enum class Kind : uint8_t { Type, Integer, Bool, Text };

  /// The dtype's element type: bool, int8_t, Float16, BFloat16, float, Complex32, Complex<double> and so on.
  TemplateArgument(DType dtype) : bits(static_cast<uint64_t>(dtype)), kind(Kind::Type) {}
  template <std::integral T>
  TemplateArgument(T value)
      : bits(static_cast<uint64_t>(value)), kind(std::same_as<T, bool> ? Kind::Bool : Kind::Integer) {}
  /// Source text, read inside rush::cuda. It must last for ever, as a literal does: the cache keeps its address.
  /// Text that ends with "<" opens an inner list of arguments, and ">" closes it.
  TemplateArgument(const char* text) : bits(reinterpret_cast<uintptr_t>(text)), kind(Kind::Text) {}

  uint64_t bits;
  Kind kind;
};

/// Such as {"reductions.cuh", "reduce_rows", {self.dtype(), "Sum", 4}}. Both strings must last for ever too.
struct KernelName {
  const char* file;  // In cuda/device.
  const char* function;
  Span<TemplateArgument> arguments;
};

struct Extent {
  Extent(int64_t x = 1, int64_t y = 1, int64_t z = 1) : x(x), y(y), z(z) {}

  int64_t x;
  int64_t y;
  int64_t z;
};

struct LaunchShape {
  Extent grid;  // At most 2^31 - 1 by 65535 by 65535.
  Extent block;
  int shared_bytes = 0;  // For instructions::dynamic_shared_memory().
};

constexpr int64_t divide_up(int64_t count, int64_t group) { return (count + group - 1) / group; }

/// For a kernel that loops over its grid: a thread for each of `count` items, up to many times what fills the device.
LaunchShape cover(int64_t count, int block = 256);

void launch_with_bytes(const KernelName& name, const LaunchShape& shape, const void* arguments, size_t nbytes);

/// Puts a kernel on the current stream, unless the grid is empty. The first launch of each name compiles it, or finds
/// it in the cache on disk; later ones cost a hash of a few words. `arguments` is the kernel's one parameter.
template <class Arguments>
void launch(const KernelName& name, const LaunchShape& shape, const Arguments& arguments) {
  static_assert(std::is_trivially_copyable_v<Arguments> && sizeof(Arguments) <= 4096);
  launch_with_bytes(name, shape, &arguments, sizeof(Arguments));
}

/// Reports in the name of the operator that is running. See Note [Errors on the device].
ErrorSink error_sink();

/// Takes `steps` steps of every sequence from a generator, or from the current device's default one for null.
Philox draw_philox(Generator* generator, uint64_t steps = 1);

/// Runs the whole operator on the CPU instead, on copies of its arguments, and warns once. `what` completes "has no
/// CUDA kernel for", as in "complex tensors". A kernel calls this before it writes to any argument.
[[noreturn]] void fall_back_to_cpu(const char* what);

/// Dimensions for an Indexer: innermost first, without those of size 1, and merged wherever every operand allows.
/// There is at least one. Each of `strides` has one for each size, as broadcast_strides() gives, in any unit.
struct MergedDims {
  MergedDims() = default;
  MergedDims(IntSpan sizes, Span<IntSpan> strides);

  Dims sizes;
  SmallVector<Dims, 4> strides;  // By operand.
};

/// Falls back to the CPU if more than kMostDims dimensions remain.
template <int kOperands, int kMostDims = 8>
Indexer<kOperands, kMostDims> make_indexer(IntSpan sizes, Span<IntSpan> strides) {
  const MergedDims merged(sizes, strides);
  if (merged.sizes.size() > kMostDims) fall_back_to_cpu("tensors with so many strided dimensions");
  Indexer<kOperands, kMostDims> indexer{merged.sizes.size()};
  for (int64_t d = 0; d < merged.sizes.size(); ++d) {
    indexer.dims[d].size = merged.sizes[d];
    for (int i = 0; i < kOperands; ++i) indexer.dims[d].strides[i] = merged.strides[i][d];
  }
  return indexer;
}

}  // namespace rush::cuda
