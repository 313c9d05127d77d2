// Copies and fills on a GPU, and copies between devices.
#include "rush/impl/cuda/copies.h"

#include <algorithm>
#include <cstring>

#include "rush/api/copies.h"
#include "rush/core/thread_state.h"
#include "rush/cuda/allocator.h"
#include "rush/cuda/backend.h"
#include "rush/cuda/device/copies.h"
#include "rush/cuda/driver.h"
#include "rush/cuda/map.h"

namespace rush::cuda {
namespace {

/// Up to this size, a copy that is not to block passes through pinned memory.
constexpr int64_t kMostStagedBytes = 16 << 20;

int64_t byte_count(const Tensor& tensor) { return tensor.numel() * tensor.itemsize(); }

/// The elements are one run of memory, which starts at the first.
bool is_one_run(const Tensor& tensor) {
  return tensor.is_contiguous() || ((tensor.keys() & keys::kReversed) == 0 && tensor.layout().is_dense());
}

/// True if copying the bytes copies the values.
bool have_same_form(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.lazy_bits() != b.lazy_bits() || a.numel() != b.numel()) return false;
  return (a.is_contiguous() && b.is_contiguous()) ||
         (a.sizes() == b.sizes() && a.strides() == b.strides() && is_one_run(a));
}

/// The dtype as which elements are moved unchanged, so that few kernels serve all.
DType moved_dtype(DType dtype) {
  if (is_complex(dtype)) return dtype;
  const int64_t size = itemsize(dtype);
  return size == 1 ? DType::UInt8 : size == 2 ? DType::UInt16 : size == 4 ? DType::UInt32 : DType::UInt64;
}

Tensor as_stored(const Tensor& tensor, DType dtype) { return tensor.alias(tensor.layout(), dtype, 0); }

/// False if the two are not large enough, or are packed along the same dimension.
bool try_transposing(const Tensor& target, const Tensor& source) {
  if (target.sizes() != source.sizes() || target.numel() < kTileSize * kTileSize * 4 || target.is_complex() ||
      ((target.keys() | source.keys()) & keys::kMisaligned) != 0) {
    return false;
  }
  MergedDims dims(target.sizes(), {target.strides(), source.strides()});
  const auto packed_dim = [&](int operand) {
    return std::ranges::find(dims.strides[operand], 1) - dims.strides[operand].begin();
  };
  const int64_t across = packed_dim(0);
  const int64_t down = packed_dim(1);
  if (across == down || std::max(across, down) == dims.sizes.size() || dims.sizes.size() > 8) return false;
  const int64_t rows = std::exchange(dims.sizes[down], 1);
  const int64_t columns = std::exchange(dims.sizes[across], 1);
  if (std::min(rows, columns) < kTileSize / 2) return false;
  const int64_t tiles_across = divide_up(columns, kTileSize);
  const int64_t tiles_down = divide_up(rows, kTileSize);
  const int64_t tiles = tiles_across * tiles_down * (target.numel() / rows / columns);
  constexpr int kThreads = kTileSize * kTileRowsAtOnce;
  launch({"copies.cuh", "transpose", {target.dtype()}}, cover(tiles * kThreads, kThreads),
         TransposeArguments{target.mutable_data(), source.data(), rows, columns, dims.strides[0][down],
                            dims.strides[1][across], tiles_across, tiles_down, tiles,
                            make_indexer<2>(dims.sizes, {dims.strides[0], dims.strides[1]})});
  return true;
}

/// Ignores the lazy bits.
void convert_elements(const Tensor& target, const Tensor& source) {
  if (have_same_form(target, source)) {
    return expect_success(driver.cuMemcpyDtoDAsync(device_pointer(target.mutable_data()), device_pointer(source.data()),
                                                   byte_count(target), current_stream()));
  }
  Map map(target.sizes());
  if (target.dtype() == source.dtype()) {
    const DType dtype = moved_dtype(target.dtype());
    const Tensor to = as_stored(target, dtype);
    const Tensor from = as_stored(source, dtype);
    if (try_transposing(to, from)) return;
    map.add_output(to);
    map.add_input(from);
    return map.run_typed({"Copy<", dtype, ">"});
  }
  if (target.dtype() == DType::Float4E2M1FNx2 || source.dtype() == DType::Float4E2M1FNx2) {
    fail_for_dtype("copy_kernel", DType::Float4E2M1FNx2);
  }
  map.add_output(target);
  map.add_input(source);
  map.run({"Copy<", compute_dtype(source.dtype()), ">"});
}

void apply_in_place(const Tensor& tensor, const char* formula) {
  Map map(tensor.sizes());
  map.add_output(tensor);
  map.add_input(tensor);
  map.run({"Apply<", formula, compute_dtype(tensor.dtype()), ">"});
}

void fill_with_element(const Tensor& self, const char* element) {
  if (self.numel() == 0) return;
  const bool repeats_byte =
      std::all_of(element, element + self.itemsize(), [&](char byte) { return byte == *element; });
  if (repeats_byte && is_one_run(self)) return set_bytes(self.mutable_data(), *element, byte_count(self));
  // Filling an expanded tensor is allowed.
  Layout layout = self.layout();
  for (int64_t d = 0; d < self.dim(); ++d) layout.sizes[d] = layout.strides[d] == 0 ? 1 : layout.sizes[d];
  const Tensor target = self.alias(std::move(layout), moved_dtype(self.dtype()), 0);
  Map map(target.sizes());
  map.add_output(target);
  map.add_constant(element, target.dtype());
  map.run_typed({"Copy<", target.dtype(), ">"});
}

/// Without this a copy passes through the host. A failure to enable it costs nothing else.
void enable_peer_access(int device, int peer) {
  static constinit std::atomic<uint64_t> tried[kMostDevices];
  const uint64_t bit = uint64_t{1} << peer;
  if ((tried[device].fetch_or(bit) & bit) != 0 || !can_access_peer(device, peer)) return;
  CUcontext peer_context = context_of(peer);
  const DeviceScope scope(device);
  driver.cuCtxEnablePeerAccess(peer_context, 0);
}

/// The source's stream does the copy, after the earlier work of the target's stream and before its later work.
void send_to_peer(const Tensor& target, const Tensor& source) {
  const int from = source.device().index;
  const int to = target.device().index;
  // Asking for the addresses runs any deferred work, which must come before the events.
  const CUdeviceptr source_address = device_pointer(source.data());
  const CUdeviceptr target_address = device_pointer(target.mutable_data());
  enable_peer_access(from, to);
  const Event target_is_free(to);
  target_is_free.record(current_stream(to));
  target_is_free.block(from, current_stream(from));
  const DeviceScope scope(from);
  expect_success(driver.cuMemcpyPeerAsync(target_address, context_of(to), source_address, context_of(from),
                                          byte_count(source), current_stream()));
  const Event has_arrived(from);
  has_arrived.record(current_stream());
  has_arrived.block(to, current_stream(to));
}

void send_to_gpu(const Tensor& target, const Tensor& source, bool non_blocking) {
  const DeviceScope scope(target.device().index);
  const void* bytes = source.data();
  const bool is_locked = non_blocking && is_pinned(bytes);
  if (!is_locked && (is_capturing() || (non_blocking && byte_count(source) <= kMostStagedBytes))) {
    return upload(target.mutable_data(), bytes, byte_count(source));
  }
  expect_success(
      driver.cuMemcpyHtoDAsync(device_pointer(target.mutable_data()), bytes, byte_count(source), current_stream()));
  is_locked ? record_pinned_use(bytes) : synchronize_stream();
}

void send_to_host(const Tensor& target, const Tensor& source, bool non_blocking) {
  const DeviceScope scope(source.device().index);
  void* bytes = target.mutable_data();
  if (!non_blocking || !is_pinned(bytes)) return download(bytes, source.data(), byte_count(source));
  expect_success(driver.cuMemcpyDtoHAsync(bytes, device_pointer(source.data()), byte_count(source), current_stream()));
  record_pinned_use(bytes);
}

/// The two have the same form.
void send(const Tensor& target, const Tensor& source, bool non_blocking) {
  for (const Tensor* tensor : {&target, &source}) {
    if (uses_other_streams() && !tensor->device().is_cpu()) note_use(*tensor);
  }
  if (source.device().is_cpu()) return send_to_gpu(target, source, non_blocking);
  if (target.device().is_cpu()) return send_to_host(target, source, non_blocking);
  send_to_peer(target, source);
}

Tensor allocate_with_form(const Tensor& model, Device device) {
  Layout layout = model.layout();
  layout.offset = 0;
  const Tensor tensor = Tensor::allocate(layout, model.dtype(), device);
  return model.lazy_bits() == 0 ? tensor : tensor.alias(layout, model.dtype(), model.lazy_bits());
}

}  // namespace

void copy_kernel(const Tensor& self, const Tensor& src) {
  if (self.numel() == 0) return;
  const bool is_in_place = self.dtype() == src.dtype() && is_same_memory(self, src);
  // Negating does not commute with every conversion, so it happens in the source's dtype.
  const bool converts_negated = src.is_neg() && self.dtype() != src.dtype();
  if (!is_in_place && (converts_negated || may_overlap(self, src))) {
    const Tensor aside = Tensor::allocate(src.sizes(), src.dtype(), src.device());
    copy_kernel(aside, src);
    return copy_kernel(self, aside);
  }
  if (!is_in_place) convert_elements(self, src);
  const KeySet changed = self.lazy_bits() ^ src.lazy_bits();
  if ((changed & keys::kNegative) != 0) apply_in_place(self, "Neg");
  if ((changed & keys::kConjugate) != 0 && self.is_complex()) apply_in_place(self, "ConjPhysical");
}

void fill_kernel(const Tensor& self, const Scalar& value) {
  alignas(16) char element[16];
  value.store(element, self.dtype());
  fill_with_element(self, element);
}

void zero_kernel(const Tensor& self) {
  alignas(16) const char element[16] = {};
  fill_with_element(self, element);
}

Scalar read_scalar_kernel(const Tensor& self) {
  check(self.numel() > 0, "a Tensor with 0 elements cannot be converted to Scalar");
  alignas(16) char element[16];
  download(element, self.data(), self.itemsize());
  return Scalar::load(element, self.dtype());
}

void copy_between_devices(const Tensor& target, const Tensor& source, bool non_blocking) {
  if (target.numel() == 0) return;
  const SuppressLayers opaque;
  const Immediately at_once;
  if (source.device().is_cpu() && source.dim() == 0 && target.lazy_bits() == 0) {
    // As a kernel's argument, one number needs no waiting, and a CUDA graph can hold it.
    const Tensor element = Tensor::allocate(IntSpan(), target.dtype());
    _copy_(element, source);
    const DeviceScope scope(target.device().index);
    if (uses_other_streams()) note_use(target);
    fill_with_element(target, element.data<char>());
    // After a blocking copy, any stream may read the target.
    if (!non_blocking && uses_other_streams() && !is_capturing()) synchronize_stream();
    return;
  }
  if (have_same_form(target, source)) return send(target, source, non_blocking);
  // Whatever converting and reordering there is happens on a GPU, where that can be.
  if (target.device().is_cpu() && is_one_run(target)) {
    const Tensor staged = allocate_with_form(target, source.device());
    _copy_(staged, source);
    return send(target, staged, non_blocking);
  }
  const Tensor packed = is_one_run(source) ? source : clone(source, MemoryFormat::Contiguous);
  const Tensor arrived = allocate_with_form(packed, target.device());
  send(arrived, packed, non_blocking);
  _copy_(target, arrived);
  if (!non_blocking && source.device().is_cpu() && uses_other_streams()) {
    synchronize_stream(target.device().index, current_stream(target.device().index));
  }
}

}  // namespace rush::cuda
