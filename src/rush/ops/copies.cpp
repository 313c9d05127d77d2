#include "rush/api/copies.h"

#include "rush/core/thread_state.h"
#include "rush/dispatch/gpu.h"
#include "rush/impl/copies.h"
#include "rush/ops/gradients/copies.h"
#include "rush/ops/recorder.h"
#include "rush/ops/targets.h"

namespace rush {

Tensor gradients::zeros_alike(const Tensor& like) {
  return zero_(Tensor::allocate(like.sizes(), like.dtype(), like.device()));
}

namespace impl {
namespace {

void check_rebindable(const Tensor& self, const char* action) {
  check(!self.requires_grad() || !thread_state.records_gradients(), "cannot {} variables that require grad", action);
  check(!self.is_inference() || thread_state.inference_mode,
        "Inplace update to inference tensor outside InferenceMode is not allowed. clone() gives a normal tensor");
}

void rebind(const Tensor& self, const Storage& storage, Layout layout, KeySet lazy_bits) {
  check_rebindable(self, "call set_() on");
  const bool is_wrapper = self.is_python_subclass() && self.storage()->nbytes() == 0;
  check<ErrorKind::NotImplemented>(!is_wrapper || (thread_state.suppressed & keys::kPython) != 0,
                                   "set_() cannot reach the tensors inside a wrapper subclass");
  check(storage->device().type == self.device().type,
        "Attempted to set the storage of a tensor on device \"{}\" to a storage on different device \"{}\"",
        self.device(), storage->device());
  const bool changes_storage = storage != self.storage();
  self.rebind(storage, std::move(layout), self.dtype(), lazy_bits);
  if (changes_storage) self.impl()->base = {};
  self.bump_version();
}

}  // namespace

void check_copy(const Tensor& self, const Tensor& src) {
  if (!can_broadcast_to(src.sizes(), self.sizes())) {
    fail("output with shape {} doesn't match the broadcast shape {}", self.sizes(),
         broadcast_sizes(self.sizes(), src.sizes()));
  }
}

void copy_across_devices(const Tensor& self, const Tensor& src, bool non_blocking) {
  check_copy(self, src);
  check_writable(self);
  if (self.is_meta()) return;
  check<ErrorKind::NotImplemented>(!src.is_meta(), "Cannot copy out of meta tensor; no data!");
  if (src.is_complex() && !self.is_complex() && self.dtype() != DType::Bool) {
    warn("Casting complex values to real discards the imaginary part");
  }
  if (self.device() != src.device()) return gpu().copy(self, src, non_blocking);
  if (thread_state.recorder == nullptr || !thread_state.recorder->record_copy(self, src)) _copy_(self, src);
}

Tensor to_copy(const Tensor& self, const TensorOptions& options, bool non_blocking,
               std::optional<MemoryFormat> memory_format) {
  const DType dtype = options.dtype.value_or(self.dtype());
  const Device device = options.device.value_or(self.device());
  const MemoryFormat format = memory_format.value_or(MemoryFormat::Preserve);
  Layout layout =
      format == MemoryFormat::Preserve ? self.layout().packed_alike() : Layout::packed(self.sizes(), format);
  for (int64_t& stride : layout.strides) stride = stride < 0 ? -stride : stride;  // Of a dimension of size 1.
  Tensor result = Tensor::allocate(layout, dtype, device);
  // Only into pinned memory can a GPU copy without blocking.
  if (non_blocking && device.is_cpu() && self.device().type == DeviceType::CUDA) gpu().pin(*result.storage(), false);
  copy_across_devices(result, self, non_blocking);
  return result;
}

Tensor clone(const Tensor& self, std::optional<MemoryFormat> memory_format) {
  return to_copy(self, {}, false, memory_format);
}

Tensor contiguous(const Tensor& self, MemoryFormat memory_format) {
  if (memory_format == MemoryFormat::Contiguous ? self.is_contiguous() : self.is_contiguous(memory_format)) return self;
  check(memory_format != MemoryFormat::Preserve, "preserve memory format is unsupported by the contiguous operator");
  return rush::clone(self, memory_format);
}

Tensor convert(const Tensor& self, const TensorOptions& options, bool non_blocking, bool copy,
               std::optional<MemoryFormat> memory_format) {
  const MemoryFormat format = memory_format.value_or(MemoryFormat::Preserve);
  const bool is_unchanged =
      options.dtype.value_or(self.dtype()) == self.dtype() &&
      (!options.device ||
       (options.device->type == self.device().type && resolve_device(*options.device) == self.device())) &&
      (format == MemoryFormat::Preserve || (format == self.layout().suggested_format() && self.is_contiguous(format)));
  return is_unchanged && !copy ? self : _to_copy(self, options, non_blocking, memory_format);
}

void check_fill(const Tensor& self, const Scalar& value) { value.check_fits(self.dtype()); }

void fill_with_tensor(const Tensor& self, const Tensor& value) {
  check(value.dim() == 0, "fill_ only supports 0-dimension value tensor but got tensor with {} dimensions.",
        value.dim());
  copy_(self, value);
}

Scalar item(const Tensor& self) {
  check(self.numel() == 1, "a Tensor with {} elements cannot be converted to Scalar", self.numel());
  check(!self.is_meta(), "Tensor.item() cannot be called on meta tensors");
  return _local_scalar_dense(self);
}

bool is_nonzero(const Tensor& self) {
  check(self.numel() != 0, "Boolean value of Tensor with no values is ambiguous");
  check(self.numel() == 1, "Boolean value of Tensor with more than one value is ambiguous");
  return rush::item(self).to_bool();
}

void resize(const Tensor& self, IntSpan size, std::optional<MemoryFormat> memory_format) {
  if (self.sizes() == size && !memory_format) return;
  check(!self.requires_grad() || (thread_state.suppressed & keys::kAutograd) != 0,
        "cannot resize variables that require grad");
  check_rebindable(self, "resize");
  self.resize(Layout::packed(size, memory_format.value_or(MemoryFormat::Contiguous)));
  self.bump_version();
}

void resize_as(const Tensor& self, const Tensor& the_template, std::optional<MemoryFormat> memory_format) {
  if (memory_format == MemoryFormat::Preserve) memory_format = the_template.layout().suggested_format();
  resize(self, the_template.sizes(), memory_format);
}

void set_empty(const Tensor& self) { rebind(self, StorageImpl::create(0, self.device()), Layout::packed({0}), 0); }

void set_to_tensor(const Tensor& self, const Tensor& source) {
  check(self.dtype() == source.dtype(), "Could not set tensor of type {} to a tensor of type {}", source.dtype(),
        self.dtype());
  rebind(self, source.storage(), source.layout(), source.lazy_bits());
}

void set_to_storage(const Tensor& self, const Storage& source) {
  rebind(self, source, Layout::packed({source->nbytes() / self.itemsize()}), 0);
}

void set_to_strided_storage(const Tensor& self, const Storage& source, int64_t storage_offset, IntSpan size,
                            IntSpan stride) {
  check(storage_offset >= 0, "Tensor: invalid storage offset {}", storage_offset);
  Layout layout = Layout::packed(size);
  layout.offset = storage_offset;
  if (!stride.empty()) layout.strides = stride;
  check(layout.strides.size() == size.size(), "unequal size length ({}) and stride length ({})", size.size(),
        stride.size());
  const auto [begin, end] = layout.extent();
  int64_t needed = 0;
  if (begin != end && !__builtin_mul_overflow(end, self.itemsize(), &needed) && needed > source->nbytes()) {
    source->resize(needed);
  }
  rebind(self, source, std::move(layout), 0);
}

}  // namespace impl
}  // namespace rush
