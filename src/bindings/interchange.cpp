// Tensors that share memory with NumPy arrays, buffers and DLPack. Each protocol is a few C structures with a fixed
// layout, declared here, so the build needs nobody's headers and NumPy is imported only to make an array.
#include <memory>

#include "bindings/python.h"
#include "rush/api/copies.h"
#include "rush/api/views.h"
#include "rush/autograd/variable.h"
#include "rush/core/release_in_turn.h"
#include "rush/core/thread_state.h"

namespace rush::python {
namespace {

/// A tensor whose first element is at `first`. Its storage spans just the bytes in use, and ends the loan.
Tensor borrow_elements(char* first, Layout layout, DType dtype, StorageImpl::Deleter end_loan, void* loan,
                       Device device = kCPU) {
  std::unique_ptr<void, StorageImpl::Deleter> pending(loan, end_loan);
  checked_numel(layout.sizes);
  const auto [begin, end] = layout.extent();
  layout.offset = -begin;
  Storage storage =
      StorageImpl::adopt(first + begin * itemsize(dtype), (end - begin) * itemsize(dtype), end_loan, loan, device);
  std::ignore = pending.release();
  storage->share_outside();
  return Tensor::from_storage(std::move(storage), std::move(layout), dtype);
}

/// The address of the first element, which from now on must not move.
void* lend_elements(const Tensor& tensor) {
  void* first = tensor.mutable_data();
  tensor.storage()->share_outside();
  return first;
}

void release_object(void* object) {
  if (Py_IsInitialized() == 0) return;
  const nb::gil_scoped_acquire lock;  // The last user of a storage may be on any thread.
  Py_DECREF(static_cast<PyObject*>(object));
}

void warn_of_read_only(const char* source) {
  static bool has_warned = false;
  if (std::exchange(has_warned, true)) return;
  warn(
      format("The given {} is not writable, and tensors cannot be read-only. Writing to this tensor is undefined; "
             "copy the data first if you need to. This warning is given once.",
             source));
}

// NumPy's array interface.

struct ArrayInterface {
  static constexpr int kNativeOrder = 0x200;
  static constexpr int kWritable = 0x400;

  int two = 2;
  int rank = 0;
  char kind = 0;
  int itemsize = 0;
  int flags = kNativeOrder | kWritable;
  const int64_t* sizes = nullptr;
  const int64_t* byte_strides = nullptr;
  void* data = nullptr;
  PyObject* description = nullptr;
};
static_assert(sizeof(Py_intptr_t) == sizeof(int64_t));

/// NumPy's letter for the kind of element, or zero if it has no such dtype.
char array_kind(DType dtype) {
  if (dtype == DType::BFloat16 || dtype == DType::Complex32 || is_storage_only(dtype)) return 0;
  if (is_floating_or_complex(dtype)) return is_complex(dtype) ? 'c' : 'f';
  if (dtype == DType::Bool) return 'b';
  return traits(dtype).is_signed ? 'i' : 'u';
}

DType dtype_of_array(nb::handle array, const ArrayInterface& interface) {
  for (int i = 0; i < kDTypeCount; ++i) {
    const auto dtype = static_cast<DType>(i);
    if (array_kind(dtype) == interface.kind && itemsize(dtype) == interface.itemsize) return dtype;
  }
  fail<ErrorKind::Type>(
      "can't convert np.ndarray of type numpy.{}. The only supported types are bool, the integers, float16, float32, "
      "float64, complex64 and complex128.",
      nb::str(array.attr("dtype").attr("type").attr("__name__")).c_str());
}

/// The base of an array that shows a tensor. It holds the storage, since the tensor may be given another.
struct ArrayExport {
  Storage storage;
  Dims sizes;
  Dims byte_strides;
  ArrayInterface interface;

  nb::capsule capsule() {
    interface.sizes = sizes.data();
    interface.byte_strides = byte_strides.data();
    return nb::steal<nb::capsule>(owned(PyCapsule_New(&interface, nullptr, nullptr)).release());
  }
};

nb::object to_array(const Tensor& self, bool force) {
  const Tensor tensor = force ? resolve_neg(resolve_conj(to(detach(self), TensorOptions(kCPU)))) : self;
  check<ErrorKind::Type>(tensor.device().is_cpu(),
                         "can't convert {} device type tensor to numpy. Use Tensor.cpu() to copy it to the host first.",
                         tensor.device());
  check(!(tensor.requires_grad() && thread_state.grad_enabled),
        "Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead.");
  check(!tensor.is_conj(),
        "Can't call numpy() on Tensor that has conjugate bit set. Use tensor.resolve_conj().numpy() instead.");
  check(!tensor.is_neg(),
        "Can't call numpy() on Tensor that has negative bit set. Use tensor.resolve_neg().numpy() instead.");
  check<ErrorKind::Type>(array_kind(tensor.dtype()) != 0, "Got unsupported ScalarType {}, which NumPy lacks",
                         tensor.dtype());

  static constinit PyObject* as_array = nullptr;
  if (as_array == nullptr) as_array = nb::object(nb::module_::import_("numpy").attr("asarray")).release().ptr();
  ArrayExport exported{tensor.storage(),
                       tensor.sizes(),
                       tensor.strides(),
                       {.rank = static_cast<int>(tensor.dim()),
                        .kind = array_kind(tensor.dtype()),
                        .itemsize = static_cast<int>(tensor.itemsize()),
                        .data = lend_elements(tensor)}};
  for (int64_t& stride : exported.byte_strides) stride *= tensor.itemsize();
  return nb::handle(as_array)(std::move(exported));
}

Tensor from_numpy(nb::handle array) {
  if (!is_numpy_array(array.ptr())) fail<ErrorKind::Type>("expected np.ndarray (got {})", type_name(array.ptr()));
  return tensor_from_array(array.ptr(), true);
}

// The buffer protocol.

Tensor frombuffer(nb::handle object, DType dtype, int64_t count, int64_t offset, bool requires_grad) {
  check<ErrorKind::Value>(PyObject_CheckBuffer(object.ptr()) != 0, "{} does not implement the Python buffer protocol",
                          type_name(object.ptr()));
  nb::object view = owned(PyMemoryView_FromObject(object.ptr()));  // While it lives, the buffer cannot be resized.
  const Py_buffer& buffer = *PyMemoryView_GET_BUFFER(view.ptr());
  check<ErrorKind::Value>(PyBuffer_IsContiguous(&buffer, 'C') != 0, "the buffer is not contiguous");
  check<ErrorKind::Value>(buffer.len > 0 && count != 0, "both buffer length ({}) and count ({}) must not be 0",
                          buffer.len, count);
  check<ErrorKind::Value>(offset >= 0 && offset < buffer.len,
                          "offset ({} bytes) must be non-negative and less than buffer length ({} bytes)", offset,
                          buffer.len);
  const int64_t available = buffer.len - offset;
  check<ErrorKind::Value>(count > 0 || available % itemsize(dtype) == 0,
                          "buffer length ({} bytes) after offset ({} bytes) must be a multiple of element size ({})",
                          available, offset, itemsize(dtype));
  check<ErrorKind::Value>(count <= available / itemsize(dtype),
                          "requested buffer length ({} * {} bytes) after offset ({} bytes) must not be greater than "
                          "actual buffer length ({} bytes)",
                          count, itemsize(dtype), offset, buffer.len);
  if (buffer.readonly != 0) warn_of_read_only("buffer");
  Layout layout = Layout::packed({count > 0 ? count : available / itemsize(dtype)});
  Tensor tensor = borrow_elements(static_cast<char*>(buffer.buf) + offset, std::move(layout), dtype, release_object,
                                  view.release().ptr());
  if (requires_grad) set_requires_grad(tensor, true);
  return tensor;
}

// DLPack.

struct PackedType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;

  bool operator==(const PackedType&) const = default;
};

struct PackedTensor {
  static constexpr int32_t kCpuDevice = 1;
  static constexpr int32_t kCudaDevice = 2;
  static constexpr int32_t kPinnedHostDevice = 3;

  void* data;
  int32_t device_type;
  int32_t device_index;
  int32_t rank;
  PackedType type;
  const int64_t* sizes;
  const int64_t* strides;  // Null if the elements are packed in row-major order.
  uint64_t byte_offset;
};

struct UnversionedPack {
  static constexpr const char* kName = "dltensor";
  static constexpr const char* kUsedName = "used_dltensor";

  PackedTensor tensor{};
  void* context = nullptr;
  void (*deleter)(UnversionedPack*) = nullptr;
};

struct VersionedPack {
  static constexpr const char* kName = "dltensor_versioned";
  static constexpr const char* kUsedName = "used_dltensor_versioned";
  static constexpr uint64_t kReadOnly = 1;
  static constexpr uint64_t kCopied = 2;

  uint32_t major_version = 1;
  uint32_t minor_version = 1;
  void* context = nullptr;
  void (*deleter)(VersionedPack*) = nullptr;
  uint64_t flags = 0;
  PackedTensor tensor{};
};

PackedType packed_type(DType dtype) {
  const auto scalar = [&](uint8_t code) { return PackedType{code, static_cast<uint8_t>(8 * itemsize(dtype)), 1}; };
  switch (dtype) {
    case DType::Bool: return scalar(6);
    case DType::BFloat16: return scalar(4);
    case DType::Float8E4M3FN: return scalar(10);
    case DType::Float8E4M3FNUZ: return scalar(11);
    case DType::Float8E5M2: return scalar(12);
    case DType::Float8E5M2FNUZ: return scalar(13);
    case DType::Float8E8M0FNU: return scalar(14);
    case DType::Float4E2M1FNx2: return {17, 4, 2};
    default:
      if (is_integer(dtype)) return scalar(traits(dtype).is_signed ? 0 : 1);
      return scalar(is_complex(dtype) ? 5 : 2);
  }
}

DType dtype_of_pack(PackedType type) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (packed_type(static_cast<DType>(i)) == type) return static_cast<DType>(i);
  }
  fail("Unsupported DLPack type: code {}, {} bits, {} lanes", type.code, type.bits, type.lanes);
}

/// Memory may have been lent on any number of times.
template <class Pack>
void delete_pack(void* address) {
  release_in_turn<Pack>(static_cast<Pack*>(address), [](Pack* pack) {
    if (pack->deleter != nullptr) pack->deleter(pack);
  });
}

template <class Pack>
nb::object make_capsule(const Tensor& tensor, const Pack& header) {
  struct Export {
    Pack pack;
    Storage storage;
    Layout layout;
  };
  void* first = lend_elements(tensor);
  auto* exported = new Export{header, tensor.storage(), tensor.layout()};
  Pack& pack = exported->pack;
  pack.tensor = {.data = first,
                 .device_type = tensor.device().is_cpu() ? PackedTensor::kCpuDevice : PackedTensor::kCudaDevice,
                 .device_index = tensor.device().is_cpu() ? 0 : tensor.device().index,
                 .rank = static_cast<int32_t>(tensor.dim()),
                 .type = packed_type(tensor.dtype()),
                 .sizes = exported->layout.sizes.data(),
                 .strides = exported->layout.strides.data()};
  pack.context = exported;
  pack.deleter = [](Pack* self) { delete static_cast<Export*>(self->context); };
  return owned(PyCapsule_New(&pack, Pack::kName, [](PyObject* capsule) {
    // A consumer renames the capsule, and calls the deleter in its own time.
    if (PyCapsule_IsValid(capsule, Pack::kName) != 0) delete_pack<Pack>(PyCapsule_GetPointer(capsule, Pack::kName));
  }));
}

nb::object to_dlpack(const Tensor& tensor, bool is_versioned, bool is_copy) {
  if (!is_versioned) return make_capsule(tensor, UnversionedPack{});
  return make_capsule(tensor, VersionedPack{.flags = is_copy ? VersionedPack::kCopied : 0});
}

template <class Pack>
Tensor consume_capsule(PyObject* capsule) {
  auto* pack = static_cast<Pack*>(PyCapsule_GetPointer(capsule, Pack::kName));
  if constexpr (std::is_same_v<Pack, VersionedPack>) {
    check(pack->major_version == 1, "DLPack version {} is not supported", pack->major_version);
    if ((pack->flags & Pack::kReadOnly) != 0) warn_of_read_only("DLPack tensor");
  }
  const PackedTensor& packed = pack->tensor;
  const bool is_on_gpu = packed.device_type == PackedTensor::kCudaDevice;
  check(is_on_gpu || packed.device_type == PackedTensor::kCpuDevice ||
            packed.device_type == PackedTensor::kPinnedHostDevice,
        "Unsupported device_type {}: only DLPack tensors on the CPU or a CUDA device can be taken", packed.device_type);
  const Device device = is_on_gpu ? Device::with_index(DeviceType::CUDA, packed.device_index) : kCPU;
  const DType dtype = dtype_of_pack(packed.type);
  Layout layout = Layout::packed(IntSpan(packed.sizes, packed.sizes + packed.rank));
  if (packed.strides != nullptr) layout.strides = IntSpan(packed.strides, packed.strides + packed.rank);
  PyCapsule_SetName(capsule, Pack::kUsedName);
  return borrow_elements(static_cast<char*>(packed.data) + packed.byte_offset, std::move(layout), dtype,
                         delete_pack<Pack>, pack, device);
}

Tensor from_dlpack(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), VersionedPack::kName) != 0) return consume_capsule<VersionedPack>(capsule.ptr());
  check(PyCapsule_IsValid(capsule.ptr(), UnversionedPack::kName) != 0,
        "from_dlpack received an invalid capsule. A DLPack capsule can be consumed only once.");
  return consume_capsule<UnversionedPack>(capsule.ptr());
}

void bind(nb::module_& module) {
  nb::class_<ArrayExport>(module, "_ArrayExport").def_prop_ro("__array_struct__", &ArrayExport::capsule);
  nb::cpp_function_def(to_array, nb::scope(reinterpret_cast<PyObject*>(tensor_type)), nb::name("numpy"),
                       nb::is_method(), nb::kw_only(), nb::arg("force") = false);
  module.def("from_numpy", from_numpy, nb::arg("ndarray").none());
  module.def("frombuffer", frombuffer, nb::arg("buffer"), nb::kw_only(), nb::arg("dtype"), nb::arg("count") = -1,
             nb::arg("offset") = 0, nb::arg("requires_grad") = false);
  module.def("_to_dlpack", to_dlpack);
  module.def("_from_dlpack", from_dlpack);
}

const Binding binding(bind);

}  // namespace

Tensor tensor_from_array(PyObject* array, bool must_share) {
  const nb::handle source(array);
  nb::object capsule = source.attr("__array_struct__");  // It keeps the array alive.
  const auto* interface = static_cast<const ArrayInterface*>(PyCapsule_GetPointer(capsule.ptr(), nullptr));
  if (interface == nullptr) nb::raise_python_error();
  const DType dtype = dtype_of_array(source, *interface);

  Layout layout;
  bool has_whole_strides = true;
  for (int d = 0; d < interface->rank; ++d) {
    const int64_t size = interface->sizes[d];
    const int64_t byte_stride = interface->byte_strides[d];
    has_whole_strides &= size <= 1 || byte_stride % interface->itemsize == 0;
    layout.sizes.push_back(size);
    layout.strides.push_back(size > 1 || byte_stride >= 0 ? byte_stride / interface->itemsize : 1);
  }
  const bool is_native = (interface->flags & ArrayInterface::kNativeOrder) != 0;
  if (!must_share && !(is_native && has_whole_strides)) {
    return tensor_from_array(source.attr("astype")(source.attr("dtype").attr("newbyteorder")("=")).ptr(), true);
  }
  check<ErrorKind::Value>(is_native, "given numpy array has byte order different from the native byte order");
  check<ErrorKind::Value>(has_whole_strides,
                          "given numpy array strides not a multiple of the element byte size. Copy the array first.");
  if (must_share && (interface->flags & ArrayInterface::kWritable) == 0) warn_of_read_only("NumPy array");
  return borrow_elements(static_cast<char*>(interface->data), std::move(layout), dtype, release_object,
                         capsule.release().ptr());
}

}  // namespace rush::python
