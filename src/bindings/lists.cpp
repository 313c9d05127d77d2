// Tensors from Python's numbers and nested sequences, and back.
#include <nanobind/stl/optional.h>

#include "bindings/python.h"
#include "rush/api/copies.h"
#include "rush/autograd/variable.h"
#include "rush/core/thread_state.h"
#include "rush/dispatch/gpu.h"

namespace rush::python {
namespace {

bool is_builtin_number(PyObject* object) { return PyFloat_CheckExact(object) || PyLong_Check(object); }

/// Reads nested data in two passes: for its shape and dtype, and for its values.
class DataReader {
 public:
  explicit DataReader(PyObject* data) : data_(data) {}

  Tensor read(std::optional<DType> dtype) {
    measure();
    if (!dtype) {
      visit(
          data_, 0, [&](PyObject* number) { promote(dtype_of_number(number)); },
          [&](const Tensor& part) { promote(part.dtype()); });
      dtype = inferred_.value_or(default_dtype());
    }
    Tensor result = Tensor::allocate(sizes_, *dtype);
    char* start = result.mutable_data<char>();
    int64_t count = 0;
    const auto store_number = [&](PyObject* object) {
      const Scalar number = number_of(object, *dtype);
      if (is_integer(*dtype) || number.is_complex()) number.check_fits(*dtype);
      number.store(start + count++ * itemsize(*dtype), *dtype);
    };
    const auto store_part = [&](const Tensor& part) {
      Layout layout = Layout::packed(part.sizes());
      layout.offset = std::exchange(count, count + part.numel());
      const NoGrad no_grad;
      const SuppressLayers untracked;
      copy_(result.alias(std::move(layout)), part);
    };
    visit(data_, 0, store_number, store_part);
    return result;
  }

 private:
  static Tensor as_part(PyObject* object) {
    if (is_tensor(object)) return tensor_of(object);
    return is_numpy_array(object) ? tensor_from_array(object, false) : Tensor();
  }

  static bool is_sequence(PyObject* object) {
    if (PyList_Check(object) || PyTuple_Check(object)) return true;
    if (is_text(object)) fail<ErrorKind::Type>("new(): invalid data type '{}'", type_name(object));
    return PySequence_Check(object) != 0 && PyObject_HasAttrString(object, "__len__") != 0;
  }

  /// The shape follows from the first item at each depth.
  void measure() {
    for (nb::object item = nb::borrow(data_); !is_builtin_number(item.ptr());) {
      if (const Tensor part = as_part(item.ptr()); part.defined()) {
        // In a list, a tensor of one element is a number.
        if (!is_tensor(item.ptr()) || part.numel() != 1) sizes_.append(part.sizes());
        return;
      }
      if (!is_sequence(item.ptr())) return;
      if (sizes_.size() == kMaxDims) fail<ErrorKind::Value>("too many dimensions '{}'", type_name(item.ptr()));
      sizes_.push_back(static_cast<int64_t>(nb::len(item)));
      if (sizes_.back() == 0) return;
      item = owned(PySequence_GetItem(item.ptr(), 0));
    }
  }

  template <class OnNumber, class OnPart>
  void visit(PyObject* object, int64_t depth, const OnNumber& on_number, const OnPart& on_part) {
    const IntSpan expected = IntSpan(sizes_).drop_first(depth);
    if (expected.empty() && is_builtin_number(object)) return on_number(object);
    if (const Tensor part = as_part(object); part.defined()) {
      check<ErrorKind::Value>(!expected.empty() || part.numel() == 1,
                              "only one element tensors can be converted to Python scalars, but one has shape {}",
                              part.sizes());
      check<ErrorKind::Value>(expected.empty() || part.sizes() == expected,
                              "expected sequence of shape {} at dim {} (got {})", expected, depth, part.sizes());
      return on_part(part);
    }
    if (expected.empty()) return on_number(object);
    if (!is_sequence(object))
      fail<ErrorKind::Type>("not a sequence: expected one at dim {}, but got {}", depth, type_name(object));
    const nb::object items = owned(PySequence_Tuple(object));
    check<ErrorKind::Value>(PyTuple_GET_SIZE(items.ptr()) == expected[0],
                            "expected sequence of length {} at dim {} (got {})", expected[0], depth,
                            PyTuple_GET_SIZE(items.ptr()));
    for (int64_t i = 0; i < expected[0]; ++i) visit(PyTuple_GET_ITEM(items.ptr(), i), depth + 1, on_number, on_part);
  }

  static DType dtype_of_number(PyObject* object) {
    if (PyLong_Check(object)) return PyBool_Check(object) ? DType::Bool : DType::Int64;
    if (PyFloat_CheckExact(object)) return default_dtype();
    const std::optional<Scalar> number = as_number(object);
    if (!number) {
      if (is_sequence(object)) fail<ErrorKind::Type>("must be real number, not {}", type_name(object));
      fail("Could not infer dtype of {}", type_name(object));
    }
    // A NumPy scalar keeps its own dtype.
    if (!nb::hasattr(object, "__array__")) return number->natural_dtype();
    return tensor_from_array(nb::object(nb::handle(object).attr("__array__")()).ptr(), false).dtype();
  }

  static Scalar number_of(PyObject* object, DType dtype) {
    if (PyFloat_CheckExact(object)) return PyFloat_AS_DOUBLE(object);
    if (!PyLong_Check(object) || !is_floating_or_complex(dtype)) {
      if (const std::optional<Scalar> number = as_number(object)) return *number;
    }
    const double value = PyFloat_AsDouble(object);
    if (PyErr_Occurred() != nullptr) nb::raise_python_error();
    return value;
  }

  void promote(DType dtype) { inferred_ = !inferred_ || inferred_ == dtype ? dtype : promote_types(*inferred_, dtype); }

  PyObject* data_;
  Dims sizes_;
  std::optional<DType> inferred_;
};

PyObject* nest(const char* data, const Tensor& tensor, int64_t depth) {
  if (depth == tensor.dim()) return wrap(Scalar::load(data, tensor.dtype()));
  const int64_t step = tensor.numel() > 0 ? tensor.strides()[depth] * tensor.itemsize() : 0;
  nb::object list = owned(PyList_New(tensor.sizes()[depth]));
  for (int64_t i = 0; i < tensor.sizes()[depth]; ++i)
    PyList_SET_ITEM(list.ptr(), i, nest(data + i * step, tensor, depth + 1));
  return list.release().ptr();
}

/// The device that was asked for; otherwise the data's own, unless another is the default.
Device target_device(nb::handle data, nb::handle device) {
  if (device.is_none()) {
    const Device preferred = thread_state.default_device;
    return is_tensor(data.ptr()) && preferred.is_cpu() ? tensor_of(data.ptr()).device() : preferred;
  }
  const std::optional<Device> named = as_device(device.ptr());
  if (!named) fail<ErrorKind::Type>("argument 'device' must be torch.device, not {}", type_name(device.ptr()));
  return *named;
}

Tensor make_tensor(nb::handle data, std::optional<DType> dtype, nb::handle device, bool requires_grad,
                   bool pin_memory) {
  const Tensor tensor = tensor_from_data(data.ptr(), dtype, target_device(data, device));
  if (pin_memory) pin_new_tensor(tensor);
  return set_requires_grad(tensor, requires_grad);
}

Tensor as_tensor(nb::handle data, std::optional<DType> dtype, nb::handle device) {
  const TensorOptions options(dtype, target_device(data, device));
  if (is_tensor(data.ptr())) return to(tensor_of(data.ptr()), options);
  if (is_numpy_array(data.ptr())) return to(tensor_from_array(data.ptr(), false), options);
  return tensor_from_data(data.ptr(), dtype, *options.device);
}

const Binding binding([](nb::module_& module) {
  module.def("tensor", make_tensor, nb::arg("data").none(), nb::kw_only(), nb::arg("dtype") = nb::none(),
             nb::arg("device") = nb::none(), nb::arg("requires_grad") = false, nb::arg("pin_memory") = false);
  module.def("as_tensor", as_tensor, nb::arg("data").none(), nb::arg("dtype") = nb::none(),
             nb::arg("device") = nb::none());
});

}  // namespace

Tensor tensor_from_data(PyObject* data, std::optional<DType> dtype, Device device) {
  const NoGrad no_grad;
  if (is_tensor(data)) return _to_copy(tensor_of(data), {dtype, device});
  if (is_numpy_array(data)) return _to_copy(tensor_from_array(data, false), {dtype, device});
  return to(DataReader(data).read(dtype), TensorOptions(device));
}

PyObject* tensor_to_list(const Tensor& tensor) {
  const NoGrad no_grad;
  const SuppressLayers unseen(tensor.is_python_subclass() ? 0 : keys::kPython);
  // Making a list can run the garbage collector, and with it code that resizes the tensor.
  const Tensor values =
      tensor.device().type == DeviceType::CUDA ? _to_copy(tensor, kCPU) : clone(tensor, MemoryFormat::Contiguous);
  return nest(values.data<char>(), values, 0);
}

}  // namespace rush::python
